"""report.html: one page that needs no network, and by default holds no footage."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from mvps.core.poses import Poses
from mvps.export.overlay import compute_grid_shape
from mvps.geometry.vertical import format_up_axis
from mvps.report import summary
from mvps.report.measures import BoneLength, Residuals, measure_bones
from mvps.report.page_data import build_page_data
from mvps.report.record import ImageRecord, RunRecord
from mvps.report.rendering import read_asset, render_template

# In dependency order.
_SCRIPT_MODULES = "data state scene scene_input player series charts panels gallery main".split()
_MAX_PEOPLE = 6  # in the table of bones
_MAX_BONE_VARIATION = 0.1  # of a bone's length: a larger deviation is marked
_MAX_ANGLE_ROWS = 4000  # in the default page: fitting them takes as long as tracking them
_MIN_PCP = 80  # a lower score is shown beside the verdict
_MAX_LINKED_RANGES = 4  # for each reason


class _BoneTable(NamedTuple):
    """``rows`` have a length, or None, for each of ``people``."""

    people: list[int]
    rows: dict[str, list[BoneLength | None]]
    scale: float
    decimals: int


def render_report(
    record: RunRecord,
    poses: Poses,
    residuals: Residuals,
    embedded_images: Mapping[str, bytes] | None = None,
) -> bytes:
    """The page refers to image files beside it, or else holds ``embedded_images``, by file name."""
    quality, images = record.get("quality", {}), list_images(record)
    if embedded_images is None:
        image_urls = {image["file"]: f"./{quote(image['file'])}" for image in images}
    else:
        image_urls = {name: _encode_data_url(name, data) for name, data in embedded_images.items()}
    ranges = [
        r for reason in quality.get("reasons", ()) for r in reason["frames"][:_MAX_LINKED_RANGES]
    ]
    linked_frames = [*(image["frame"] for image in images), *(start for start, _ in ranges)]
    max_angle_rows = _MAX_ANGLE_ROWS if embedded_images is None else math.inf
    adaptation = record.get("adaptation", {})
    key_frames = adaptation.get("appearance", {}).get("key_frames", ())
    settings = {key: value for key, value in record["settings"].items() if value is not None}
    # Version 0.1.0 stored paths under these keys.
    paths = {"take", "root", "calibration", "model", "truth", "out", "skeleton"} & settings.keys()
    settings |= {k: re.split(r"[/\\]", v)[-1] for k in paths if isinstance(v := settings[k], str)}
    return render_template(
        "report.html",
        scripts=[_read_plotting_library(), _bundle_scripts()],
        data=build_page_data(record, poses, residuals, linked_frames, max_angle_rows),
        record=record,
        summary=summary,
        quality=quality,
        min_pcp=_MIN_PCP,
        max_linked_ranges=_MAX_LINKED_RANGES,
        images=[image for image in images if image["file"] in image_urls],
        image_urls=image_urls,
        has_embedded_footage=bool(embedded_images),
        bones=_build_bone_table(record, poses),
        max_bone_variation=_MAX_BONE_VARIATION,
        adaptation=adaptation,
        key_frames=sorted({frame for frame, _ in key_frames}),
        settings=settings | {"up": format_up_axis(record["up"]), "mvps": record["version"]},
    )


def list_images(record: RunRecord) -> list[ImageRecord]:
    if "images" in record:
        return record["images"]
    # A result of version 0.1.0 has one image, of a frame that it does not record.
    row_count, column_count = compute_grid_shape(len(record["rig"]))
    overlay: ImageRecord = {
        "file": "overlay.png",
        "title": "Best",
        "reason": "The highest confidence.",
        "frame": -1,
        "person": None,
        "joints": [],
        "rows": row_count,
        "columns": column_count,
    }
    return [overlay]


def _encode_data_url(name: str, content: bytes) -> str:
    subtype = "png" if name.endswith(".png") else "jpeg"
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def _read_plotting_library() -> Markup:
    """uPlot fails to load where the browser's language is not a valid tag, as under LANG=C."""
    licence, code = (
        read_asset(f"vendor/uplot/{name}") for name in ("LICENSE", "uPlot.iife.min.js")
    )
    return Markup(f'/*\n{licence}*/\n{{ const navigator = {{ language: "en" }};\n{code}}}')


def _bundle_scripts() -> Markup:
    """Browsers load no modules from file URLs, so the modules are joined into one scope."""
    source = "\n".join(str(read_asset(f"scripts/{name}.js")) for name in _SCRIPT_MODULES)
    source = re.sub(r"^import [^;]*;\n|^export ", "", source, flags=re.MULTILINE)
    return Markup(f'"use strict";\n{{\n{source}}}')


def _build_bone_table(record: RunRecord, poses: Poses) -> _BoneTable:
    people = [entry["person"] for entry in record["people"][:_MAX_PEOPLE]]
    lengths = [measure_bones(poses, person) for person in people]
    limbs = dict.fromkeys(limb for bones in lengths for limb in bones)
    longest = max((bone.mean for bones in lengths for bone in bones.values()), default=0)
    scale = 1000 if poses.unit == "m" else 1
    decimals = max(2 - math.floor(math.log10(scale * longest or 1)), 0)
    rows = {limb: [bones.get(limb) for bones in lengths] for limb in limbs}
    return _BoneTable(people, rows, scale, decimals)
