"""EasyMocap's calibration: intri.yml and extri.yml, in OpenCV's YAML."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from mvps.core.camera import Camera
from mvps.io.files import read_text, resolve_child, wrap_read_errors
from mvps.io.rig import build_camera
from mvps.runtime.errors import InputError


def read_easymocap(path: Path) -> list[Camera]:
    """``path`` is either file; the other is in the same directory."""
    intrinsics_path, extrinsics_path = (
        resolve_child(path.parent, path.name.lower().replace(source, target))
        for target, source in (("intri", "extri"), ("extri", "intri"))
    )
    if intrinsics_path == extrinsics_path:
        raise InputError(f"{path}: a YAML calibration must be EasyMocap's intri.yml and extri.yml")
    intrinsics, extrinsics = _read_values(intrinsics_path), _read_values(extrinsics_path)
    cameras = []
    for name in (key.removeprefix("K_") for key in intrinsics if key.startswith("K_")):
        if f"T_{name}" not in extrinsics:  # it has intrinsics only
            continue
        with wrap_read_errors(path, "an EasyMocap calibration"):
            size = intrinsics.get(f"W_{name}"), intrinsics.get(f"H_{name}")
            camera = build_camera(
                name,
                intrinsics[f"K_{name}"],
                intrinsics[f"D_{name}" if f"D_{name}" in intrinsics else f"dist_{name}"],
                extrinsics[f"R_{name}" if f"R_{name}" in extrinsics else f"Rot_{name}"],
                extrinsics[f"T_{name}"],
                None if None in size else size,
            )
        cameras.append(camera)
    return cameras


def _read_values(path: Path) -> dict[str, Any]:
    """The file's matrices and numbers, by key. OpenCV's own parser crashes on some damage."""
    import yaml

    with wrap_read_errors(path, "OpenCV's YAML"):
        text = re.sub(r"(?m)^%YAML.*", "", read_text(path))  # OpenCV's directive is invalid
        try:
            document = yaml.load(text.expandtabs(), yaml.BaseLoader)  # only text and containers
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            raise ValueError(f"line {mark.line + 1}: {problem}" if mark else error) from error
        if not isinstance(document, dict):
            raise ValueError("it contains no matrices")
        return {
            key: [float(cell) for cell in value["data"]] if isinstance(value, dict) else value
            for key, value in document.items()
            if not isinstance(value, list)
        }
