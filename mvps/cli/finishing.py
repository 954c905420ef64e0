"""From an estimate to a stored result: scores, run.json, images and the report."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from mvps import __version__
from mvps.cli.job import INPUT_OPTIONS, OUTPUT_OPTIONS, TAKE_OPTIONS, Job, TakeIdentity
from mvps.cli.locations import save_locations
from mvps.cli.output_directory import find_unused_name, list_recorded_files, read_record
from mvps.cli.results import write_result
from mvps.cli.scoring import Scoring
from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.info import convert_to_json
from mvps.io.files import Writer
from mvps.io.npz import remove_absolute_paths, write_poses
from mvps.report.images import render_images
from mvps.report.measures import Residuals, summarise_people
from mvps.report.page import render_report
from mvps.report.record import FORMAT_VERSION, RunRecord


@dataclass(frozen=True)
class Estimate:
    """``take`` has the rig as corrected. ``files`` are the tracks and whatever was learned."""

    poses: Poses
    take: Take
    residuals: Residuals
    files: Mapping[str, bytes | Writer] = field(default_factory=dict)
    is_resmoothed: bool = False


def describe_inputs(
    job: Job, identity: TakeIdentity, take: Take, fingerprint: str, directory: Path
) -> dict[str, Any]:
    """The keys of run.json that name the inputs. A path is reduced to its last component."""
    options = {key: _reduce_paths(value) for key, value in asdict(job).items()}
    options["skeleton"] = job.skeleton and os.path.basename(job.skeleton)
    loading = "dataset", "evidence", "offsets", *INPUT_OPTIONS, *TAKE_OPTIONS
    effective = {
        "views": [camera.name for camera in take.cameras],
        "fps": take.fps,
        "unit": take.unit,
        "smooth": job.smooth or "auto",
        "out": _reduce_paths(directory),
    }
    return {
        "name": take.name,
        "source": identity.name if identity.paths else "a rendered scene",
        "source_id": identity.digest,
        "location_id": save_locations(job, identity),
        "inputs": fingerprint,
        "in_take": identity.paths == (directory.resolve(),),
        "loaded_with": {key: options[key] for key in loading},
        "settings": {k: v for k, v in options.items() if k not in OUTPUT_OPTIONS} | effective,
    }


def store_estimate(
    directory: Path,
    estimate: Estimate,
    input_keys: Mapping[str, Any],
    scoring: Scoring,
    input_paths: Collection[Path] = (),
) -> tuple[RunRecord, str | None]:
    """Write the result. Return its record, and the name of the earlier result's archive."""
    take, info = estimate.take, estimate.poses.info
    poses = replace(estimate.poses, info=convert_to_json(remove_absolute_paths(info)))
    record = _build_record(poses, estimate, input_keys, scoring)
    recorded = list_recorded_files(read_record(directory))
    images = render_images(take, poses, record)
    record["notes"] += remove_absolute_paths(images.notes)
    record["images"], image_files = [], {}
    for image, content in images.frames:
        # The report refers to the file, so its name must be final.
        image["file"] = find_unused_name(directory, image["file"], recorded)
        record["images"].append(image)
        image_files[image["file"]] = content
    contents: dict[str, bytes | Writer] = {
        "poses.npz": partial(write_poses, poses),
        "report.html": render_report(record, poses, estimate.residuals),
        "overlay.png": images.overlay,
        **estimate.files,
        **image_files,
    }
    archive = write_result(directory, record, poses, contents, input_paths, estimate.is_resmoothed)
    return record, archive


def _build_record(
    poses: Poses, estimate: Estimate, input_keys: Mapping[str, Any], scoring: Scoring
) -> RunRecord:
    take, people = estimate.take, summarise_people(poses)
    record: dict[str, Any] = {"program": "mvps", "version": __version__, **input_keys}
    record |= {
        "format_version": FORMAT_VERSION,
        "frame_range": [take.frames[0], take.frames[-1] + 1],
        "scores": scoring.scores,
        "people": people,
        "diagnostics": {
            "frames": len(take.frames),
            "frames_with_people": len(np.unique(poses.frame)),
            "identities": len(people),
            "reprojection": estimate.residuals.summarise([c.name for c in take.cameras]),
        },
    }
    for key, value in poses.info.items():
        record[key] = {**record.get(key, {}), **value} if isinstance(value, dict) else value
    record["rig"] = [asdict(camera) for camera in take.cameras]
    record["notes"] = [*poses.info.get("notes", ()), *scoring.notes]
    return cast(RunRecord, convert_to_json(remove_absolute_paths(record)))


def _reduce_paths(value: object) -> object:
    if isinstance(value, tuple):
        return [_reduce_paths(item) for item in value]
    return os.path.basename(os.path.abspath(value)) if isinstance(value, Path) else value
