"""What Pose2Sim's Config.toml and its output directories determine about a take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mvps.core.joint_orders import JOINT_ORDERS
from mvps.io import qualisys
from mvps.io.files import (
    index_files_by_frame,
    index_names_by_frame,
    iterate_entries,
    list_entries,
    record_input_paths,
    resolve_child,
    wrap_read_errors,
)
from mvps.io.frames import FrameSet
from mvps.io.images import IMAGE_SUFFIXES
from mvps.io.names import format_names
from mvps.io.projects import Project
from mvps.io.rig import Calibration
from mvps.io.sources import Sources, sort_naturally
from mvps.runtime.errors import InputError

SYNC_DIRECTORY = "pose-sync"
_POSE_MODELS = {
    "halpe26": "HALPE_26 HALPE_26_LOWER BODY_WITH_FEET LOWER_BODY",
    "coco133": "COCO_133 COCO_133_WRIST WHOLE_BODY WHOLE_BODY_WRIST",
    "coco17": "COCO_17 BODY",
    "coco18": "COCO COCO_18",
    "body25": "BODY_25",
    "body25b": "BODY_25B",
    "body135": "BODY_135",
    "halpe68": "HALPE_68",
    "halpe136": "HALPE_136",
    "mediapipe33": "BLAZEPOSE",
    "mpii15": "MPII",
    "hand21": "HAND HAND_21",
    "animal17": "ANIMAL ANIMAL2D_17",
}


def apply_pose2sim_settings(sources: Sources, project: Project) -> Sources:
    notes, config_name = list(sources.notes), project.path.name
    if frame_offsets := _find_frame_offsets(sources):
        shifts = format_names([f"{path.name} {shift:+}" for path, shift in frame_offsets.items()])
        notes.append(f"Frames are shifted as Pose2Sim synchronised them: {shifts}.")
    if project.get_setting("project", "multi_person", kind=bool) is False:
        # Keeping one identity would discard the subject's frames after any break in the track.
        notes.append(
            f"multi_person = false in {config_name} is not applied: everybody is tracked, "
            "and --person main exports one person."
        )
    sources = replace(
        sources,
        calibration=_apply_binning(sources.calibration, project, notes),
        list_images=partial(_list_images, sources.keypoints),
        frame_offsets=frame_offsets,
        configured_fps=_get_positive_number(project, "project", "frame_rate"),
        notes=notes,
    )
    if not project.is_pose2sim:
        return sources
    return replace(
        sources, fallback_order=sort_naturally, name_joints=partial(_name_joints, project)
    )


def get_frame_range(project: Project, notes: list[str]) -> FrameSet | None:
    if not (bounds := project.get_setting("project", "frame_range", kind=list)):
        return None
    with wrap_read_errors(project.path, "a project's settings: its frame_range"):
        if len(bounds) != 2 or not all(str(bound).isdecimal() for bound in bounds):
            raise InputError(f"frame_range must be [start, stop], not {bounds}")
        frames = FrameSet.parse(tuple(map(int, bounds)))
    notes.append(f"frame_range in {project.path.name} selects frames {frames}.")
    return frames


def _get_positive_number(project: Project, *keys: str) -> float | None:
    """A setting that is a number, quoted or not; None if it is absent or "auto"."""
    value = project.get_setting(*keys, kind=object)
    if value is None or str(value).strip().lower() in ("auto", "from_video", ""):
        return None
    with suppress(ValueError):
        if 0 < (number := float(str(value))) < np.inf:
            return number
    raise InputError(f"{project.path}: {keys[-1]} must be a positive number, not {value!r}")


def _find_frame_offsets(sources: Sources) -> dict[Path, int]:
    """Pose2Sim copies ``pose/`` to ``pose-sync/`` under shifted numbers. Reading the shifts from
    there, instead of the copies, synchronises the footage too."""
    offsets, sync_directory = {}, resolve_child(sources.directory, SYNC_DIRECTORY)
    for path in sources.keypoints:
        if shifted := index_names_by_frame(sync_directory / path.name, {".json"}):
            record_input_paths(sync_directory / path.name)
            offsets[path] = max(index_names_by_frame(path, {".json"}), default=0) - max(shifted)
    return offsets if any(offsets.values()) else {}


def _apply_binning(calibration: Calibration, project: Project, notes: list[str]) -> Calibration:
    """Qualisys calibrates the whole sensor, also where the video was recorded with binning."""
    if not calibration.path.name.lower().endswith(qualisys.SUFFIX):
        return calibration
    factor = _get_positive_number(project, "calibration", "convert", "qualisys", "binning_factor")
    if factor is None or factor == 1:
        return calibration
    notes.append(f"The calibration is scaled by binning_factor {factor:g} in {project.path.name}.")
    cameras = [
        replace(
            camera,
            matrix=camera.matrix / [[factor], [factor], [1]],
            size=camera.size and (round(camera.size[0] / factor), round(camera.size[1] / factor)),
        )
        for camera in calibration.cameras
    ]
    return replace(calibration, cameras=tuple(cameras))


def _list_images(keypoint_paths: Sequence[Path], directory: Path) -> Mapping[int, Path]:
    """Images by frame number: their index in natural order where Pose2Sim has named keypoint
    files ``<image stem>_<index>.json``, and otherwise the number in their names."""
    for keypoint_path in keypoint_paths:
        if file := next(iterate_entries(keypoint_path, {".json"}), None):
            stem, _, index = file.stem.rpartition("_")
            if index.isdecimal() and any(
                (directory / f"{stem}{spelling}").is_file()
                for suffix in IMAGE_SUFFIXES
                for spelling in (suffix, suffix.upper())
            ):
                return dict(enumerate(list_entries(directory, IMAGE_SUFFIXES)))
    return index_files_by_frame(directory, IMAGE_SUFFIXES)


def _name_joints(project: Project, joint_count: int, notes: list[str]) -> tuple[str, ...] | None:
    model = project.get_setting("pose", "pose_model")
    key = next((k for k, names in _POSE_MODELS.items() if model.upper() in names.split()), "")
    if len(JOINT_ORDERS.get(key, ())) == joint_count:
        return JOINT_ORDERS[key]
    with wrap_read_errors(project.path, "a project's settings: its custom skeleton"):
        tree = project.get_setting("pose", model, kind=dict)
        names = dict(_iterate_tree(tree)) if tree and not key else {}
    if names and max(names) < joint_count and len(set(names.values())) == len(names):
        return tuple(names.get(index, f"joint_{index}") for index in range(joint_count))
    notes.append(
        f"pose_model = {model!r} in {project.path.name} does not name {joint_count} joints, "
        "so it is not applied."
    )
    return None


def _iterate_tree(node: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """A custom skeleton's joints. One that is not detected has the id "None"."""
    if isinstance(node.get("id"), int):
        yield node["id"], str(node["name"])
    for child in node.get("children", ()):
        yield from _iterate_tree(child)
