"""The TOML calibration of Anipose, Pose2Sim and Caliscope."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mvps.core.camera import Camera
from mvps.io.files import PathLike, read_head, read_text, wrap_read_errors, write_files
from mvps.io.limits import MAX_SMALL_FILE_BYTES
from mvps.io.rig import Calibration, build_camera
from mvps.runtime.errors import InputError

_CAMERA_KEYS = {"matrix", "distortions", "rotation", "translation"}
_CALISCOPE_KEYS = {"cam_id", "port"}  # the second up to version 0.6


def read_toml(path: Path, require_pose: bool = True) -> Calibration:
    """The cameras in the file's order, with the unit where ``[metadata]`` has one."""
    with wrap_read_errors(path, "a TOML calibration"):
        document = _lowercase_keys(tomllib.loads(read_text(path)))
        cameras, skipped, is_caliscope = [], [], path.stem.lower().startswith("camera_array")
        for key, value in document.get("cameras", document).items():
            table = _lowercase_keys(value) if isinstance(value, dict) else {}
            name = str(table.get("name", "")).strip() or key
            has_camera_id = bool(_CALISCOPE_KEYS & table.keys())
            is_caliscope |= has_camera_id
            if not require_pose and "matrix" in table and not _has_pose(table):
                table |= {"rotation": np.zeros(3), "translation": np.zeros(3)}
            if table.get("ignore") is True or (has_camera_id and not _has_pose(table)):
                skipped.append(name)
            elif _CAMERA_KEYS & table.keys():
                cameras.append(_parse_camera(name, table, "easymocap" in path.stem.lower()))
        metadata = _lowercase_keys(document.get("metadata", {}))
        unit, warning = metadata.get("unit"), str(metadata.get("warning", ""))
        return Calibration(tuple(cameras), unit, path, (), tuple(skipped), is_caliscope, warning)


def contains_cameras(path: Path) -> bool:
    """Whether a TOML file is a calibration, not a tool's settings."""
    return bool(re.search(rb"(?im)^[ \t]*matrix *=", read_head(path, MAX_SMALL_FILE_BYTES)))


def save_calibration(cameras: Sequence[Camera], path: PathLike, unit: str | None = None) -> None:
    """Write Anipose's TOML, with the unit, which that format lacks, under ``[metadata]``."""
    write_files({Path(path): encode_calibration(cameras, unit)})


def encode_calibration(
    cameras: Sequence[Camera], unit: str | None = None, warning: str = ""
) -> bytes:
    """``warning`` is repeated by every run that uses the calibration."""
    # Slow to import, and only needed here: cv2.Rodrigues loses precision near 180 degrees.
    from scipy.spatial.transform import Rotation

    tables: dict[str, dict[str, Any]] = {}
    for index, camera in enumerate(cameras):
        terms = np.pad(camera.distortion, (0, max(0, 4 - len(camera.distortion))))
        # Zero-padded, since aniposelib sorts these keys as strings.
        tables[f"cam_{index:0{len(str(len(cameras)))}}"] = {
            "name": camera.name,
            "size": camera.size and [int(side) for side in camera.size],
            "matrix": camera.matrix.astype(float).tolist(),
            "distortions": terms.astype(float).tolist(),
            "rotation": Rotation.from_matrix(camera.rotation).as_rotvec().tolist(),
            "translation": camera.translation.astype(float).tolist(),
            "fisheye": bool(camera.fisheye),
        }
    tables["metadata"] = {"unit": unit, "warning": warning or None}
    lines = []
    for title, table in tables.items():
        values = {k: json.dumps(v, ensure_ascii=False) for k, v in table.items() if v is not None}
        lines += [f"[{title}]", *(f"{key} = {value}" for key, value in values.items()), ""]
    return "\n".join(lines).encode(errors="replace")


def _lowercase_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {(k if isinstance(v, dict) else k.lower()): v for k, v in table.items()}


def _has_pose(table: dict[str, Any]) -> bool:
    return all(str(table.get(key, "null")) != "null" for key in ("rotation", "translation"))


def _parse_camera(name: str, table: dict[str, Any], is_from_easymocap: bool) -> Camera:
    if missing := sorted(_CAMERA_KEYS - table.keys()):
        raise InputError(f"camera {name} has no {' or '.join(missing)}")
    if (fisheye := table.get("fisheye", False)) not in (True, False):
        raise InputError(f"camera {name}: fisheye must be true or false, not {fisheye!r}")
    values = (table[key] for key in ("matrix", "distortions", "rotation", "translation"))
    matrix, distortion, rotation, translation = values
    camera = build_camera(
        name, matrix, distortion, rotation, translation, table.get("size"), bool(fisheye)
    )
    if camera.size is not None:
        # Pose2Sim's converter writes twice the principal point where EasyMocap gives no size.
        size = np.array(table["size"], float).ravel()
        is_derived = np.allclose(size, 2 * camera.matrix[:2, 2], rtol=1e-6)
        if is_derived and (is_from_easymocap or (size % 1).any()):
            return replace(camera, size=None)
    return camera
