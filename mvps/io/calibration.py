"""Finding a calibration, and reading it in whichever format it has."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from mvps.core.poses import METRES_PER_UNIT
from mvps.io import opencap, panoptic, qualisys, voxelpose
from mvps.io.anipose import contains_cameras, read_toml
from mvps.io.easymocap import read_easymocap
from mvps.io.files import (
    PathLike,
    get_natural_key,
    list_entries,
    list_subdirectories,
    read_json,
    wrap_read_errors,
)
from mvps.io.limits import MAX_CAMERAS, check_limit
from mvps.io.names import format_names
from mvps.io.projection import find_projection_files, read_projections
from mvps.io.rig import Calibration
from mvps.runtime.errors import InputError, MissingCalibrationError

_FORMATS = "calibration.toml, intri.yml with extri.yml, calibration*.json, or P0.txt, P1.txt, ..."


def load_calibration(path: PathLike, *, require_pose: bool = True) -> Calibration:
    """Read a calibration file, or the one calibration that a directory contains.

    Without ``require_pose``, a TOML camera that has only intrinsics gets the identity pose.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such calibration file")
    if path.is_dir():
        if (file := find_calibration(path)) is None:
            raise MissingCalibrationError(
                f"{path}: no calibration: add {_FORMATS}, or pass --calibration"
            )
        path = file
    with wrap_read_errors(path, "a calibration"):
        calibration = _read_calibration(path, require_pose)
        check_limit(len(calibration.cameras), MAX_CAMERAS, "cameras")
        cameras = sorted(calibration.cameras, key=lambda camera: get_natural_key(camera.name))
    if not cameras and calibration.skipped:
        raise InputError(
            f"{path}: every camera ({format_names(calibration.skipped)}) is ignored or has no "
            "rotation and translation: complete the extrinsic calibration"
        )
    if not cameras:
        raise InputError(f"{path}: contains no cameras")
    name, count = Counter(calibration.names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} cameras are named {name}")
    if calibration.unit not in (None, *METRES_PER_UNIT):
        raise InputError(f"{path}: the unit must be m, cm or mm, not {calibration.unit!r}")
    file_order = calibration.file_order or tuple(calibration.names)
    return replace(calibration, cameras=tuple(cameras), file_order=file_order)


def find_calibration(directory: Path, is_pose2sim: bool = False) -> Path | None:
    """The one calibration in a directory, or else in a subdirectory with "calib" in its name.

    Pose2Sim reads the newest TOML file of any name, so there no name takes priority.
    """
    children = list_calibration_directories(directory)
    standard = [child for child in children if child.name.lower() == "calibration"]
    for group in ([directory], standard, children):
        paths = [path for parent in group for path in _select_preferred(parent, is_pose2sim)]
        if len(paths) > 1:
            names = format_names([str(path.relative_to(directory)) for path in paths])
            raise InputError(
                f"{directory}: several calibrations ({names}): choose one with --calibration"
            )
        if paths:
            return paths[0]
    return next(iter(opencap.find_calibration_files(directory)), None)


def list_calibration_directories(directory: Path) -> list[Path]:
    return [child for child in list_subdirectories(directory) if "calib" in child.name.lower()]


def list_calibration_files(directory: Path) -> list[Path]:
    """Each file that looks like a calibration; the first of a format that has several files."""
    paths = [path for path in list_entries(directory, {".toml"}) if contains_cameras(path)]
    paths += [path for path in list_entries(directory, {".json"}) if "calib" in path.stem.lower()]
    paths += [p for p in list_entries(directory, {".yml", ".yaml"}) if p.stem.lower() == "intri"]
    return paths + find_projection_files(directory)[:1] + list_entries(directory, {qualisys.SUFFIX})


def _select_preferred(directory: Path, is_pose2sim: bool) -> list[Path]:
    """The directory's calibrations that no other one there supersedes."""
    paths = list_calibration_files(directory)
    if any(path.suffix.lower() == ".toml" and "easymocap" in path.stem.lower() for path in paths):
        paths = [path for path in paths if path.stem.lower() != "intri"]  # converted by Pose2Sim
    paths = [path for path in paths if not path.stem.startswith("kcalibration")]  # Kinects'
    # Pose2Sim converts Qualisys's file to a TOML, which may since have been refined.
    paths = [path for path in paths if not path.name.lower().endswith(qualisys.SUFFIX)] or paths
    if not paths:  # a file with a calibration's name and no camera is reported when it is read
        return [path for path in list_entries(directory, {".toml"}) if "calib" in path.stem.lower()]
    if is_pose2sim:
        return paths
    # TOML and JSON files can have any name, and a conventional one takes priority.
    fixed_names = [path for path in paths if path.suffix.lower() not in (".toml", ".json")]
    free_names = [path for path in paths if path not in fixed_names]
    standard = [path for path in free_names if path.stem.lower() == "calibration"]
    similar = [path for path in free_names if re.search("(?i)calib|^camera_array$", path.stem)]
    return (standard or similar) + fixed_names or free_names


def _read_calibration(path: Path, require_pose: bool) -> Calibration:
    suffix, unit = path.suffix.lower(), None
    if suffix == ".toml":
        return read_toml(path, require_pose)
    if path.name.lower().endswith(qualisys.SUFFIX):
        return qualisys.read_qualisys(path)
    if suffix in (".yml", ".yaml"):
        cameras = read_easymocap(path)
    elif path.name == opencap.CALIBRATION_NAME:
        cameras, unit = opencap.read_opencap(path), opencap.UNIT
    elif suffix == ".txt" and path in find_projection_files(path.parent):
        cameras = read_projections(path.parent)
    elif suffix != ".json":
        raise InputError(f"{path}: not a known calibration: expected {_FORMATS}")
    else:
        with wrap_read_errors(path, "a Panoptic or VoxelPose calibration"):
            if "cameras" in (document := read_json(path)):
                cameras, unit = panoptic.parse_panoptic(document), panoptic.UNIT
            else:
                cameras, unit = voxelpose.parse_voxelpose(document), voxelpose.UNIT
    return Calibration(tuple(cameras), unit, path)
