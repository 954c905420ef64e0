"""A take's files, and the camera that each belongs to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mvps.io.files import get_natural_key, index_files_by_frame, wrap_read_errors
from mvps.io.images import IMAGE_SUFFIXES
from mvps.io.names import contains_words, find_camera, format_names, strip_detector_suffix
from mvps.io.rig import Calibration
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

Views: TypeAlias = str | Sequence[str | int] | None


def get_file_label(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


@dataclass(frozen=True)
class Sources:
    """A take's files: for each camera a video or a directory of images, and its keypoints.

    The other fields come from a tool's project. ``labels`` name a path's camera where its own name
    does not. ``fallback_order`` orders the paths that are paired with the calibration's cameras if
    their names do not match. By camera name, ``crop_origins`` are where cropped footage starts in
    the calibrated image, and ``timestamps`` are each frame's seconds, from ``timestamps_name``.
    ``frame_offsets`` are the frames by which a keypoint directory's camera is ahead.
    ``default_fps`` applies where no video gives a rate, and ``configured_fps`` overrides theirs.
    ``name_joints`` gives the names of so many unnamed joints, or None.
    """

    directory: Path
    calibration: Calibration
    footage: Sequence[Path]
    keypoints: Sequence[Path] = ()
    list_images: Callable[[Path], Mapping[int, Path]] = field(
        default_factory=lambda: partial(index_files_by_frame, suffixes=IMAGE_SUFFIXES)
    )
    labels: Mapping[Path, str] = field(default_factory=dict)
    fallback_order: Callable[[Sequence[Path]], Sequence[Path]] | None = None
    crop_origins: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    timestamps: Mapping[str, Array] = field(default_factory=dict)
    timestamps_name: str = ""
    frame_offsets: Mapping[Path, int] = field(default_factory=dict)
    default_fps: float | None = None
    configured_fps: float | None = None
    name_joints: Callable[[int, list[str]], tuple[str, ...] | None] | None = None
    notes: Sequence[str] = ()


class ViewSelection(NamedTuple):
    """The indices of the cameras that the user named, in that order, and the ``labels`` of those
    whose files have another name."""

    cameras: list[int] | None = None
    labels: Mapping[int, str] = {}


def sort_naturally(paths: Sequence[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: get_natural_key(path.name))


def parse_views(views: Views, calibration: Calibration) -> ViewSelection:
    if views is None:
        return ViewSelection()
    items = views.split(",") if isinstance(views, str) else [str(view) for view in views]
    cameras, labels = [], {}
    for item in filter(None, map(str.strip, items)):
        name, _, label = map(str.strip, item.partition("="))
        camera = find_camera(name, calibration.names)
        if camera is None:
            raise InputError(
                f"{calibration.path}: no camera {name!r}; it has {format_names(calibration.names)}"
            )
        if camera in cameras:
            raise InputError(f"views name camera {calibration.names[camera]} twice")
        cameras.append(camera)
        if label:
            labels[camera] = strip_detector_suffix(label)
    return ViewSelection(cameras, labels)


def assign_files(
    paths: Sequence[Path], sources: Sources, selection: ViewSelection, notes: list[str]
) -> dict[int, Path]:
    """Each camera's file. A file of no known camera is an error unless views are selected."""
    calibration, names = sources.calibration, sources.calibration.names
    cameras = {path: _find_file_camera(path, sources, selection) for path in paths}
    if skipped := [path for path, camera in cameras.items() if (camera or 0) >= len(names)]:
        cameras = {path: camera for path, camera in cameras.items() if path not in skipped}
        notes.append(
            f"Not used, because {calibration.path.name} ignores the camera or gives it no pose: "
            f"{format_names([path.name for path in skipped])}."
        )
    is_same_count = len(cameras) == len(calibration.file_order) and not selection.labels
    if None in cameras.values() and is_same_count and sources.fallback_order:
        pairs = list(
            zip(calibration.file_order, sources.fallback_order(list(cameras)), strict=True)
        )
        cameras = {path: names.index(name) for name, path in pairs}
        text = format_names([f"{name}={path.name}" for name, path in pairs])
        notes.append(f"Cameras and files are paired in order, as their names differ: {text}.")
    assigned: dict[int, Path] = {}
    for path, camera in cameras.items():
        if camera is None and selection.cameras is None:
            raise InputError(
                f"{path}: no such camera in {calibration.path.name}, which has "
                f"{format_names(names)}: pair cameras with files as --views CAMERA=FILE,..."
                + ("" if is_same_count else ", or exclude it with --views CAMERA,...")
            )
        if camera is None or (selection.cameras is not None and camera not in selection.cameras):
            continue
        if assigned.setdefault(camera, path) != path:
            raise InputError(
                f"{assigned[camera]} and {path} are both camera {names[camera]}: "
                "choose with --trial and the part of the name that the intended files share"
            )
    return assigned


def _find_file_camera(path: Path, sources: Sources, selection: ViewSelection) -> int | None:
    """An index into the calibration's names, followed by those of its skipped cameras."""
    file_label, calibration = get_file_label(path), sources.calibration
    label = sources.labels.get(path, file_label)
    with wrap_read_errors(path, "a camera's file"):
        for camera, part in sorted(selection.labels.items(), key=lambda item: -len(item[1])):
            if any(contains_words(strip_detector_suffix(s), part) for s in (file_label, label)):
                return camera
        match = find_camera(label, [*calibration.names, *calibration.skipped])
    return None if match in selection.labels else match
