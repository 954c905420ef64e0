"""Footage of a board that is not laid out as a take: one camera's, or loose photographs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.take import ASSUMED_FPS, Clip, Take
from mvps.io.files import VIDEO_SUFFIXES, list_entries, list_subdirectories, resolve_child
from mvps.io.frames import END, Frames, FrameSet
from mvps.io.images import IMAGE_SUFFIXES, ImageDirectory
from mvps.io.names import find_camera, format_names
from mvps.io.video import Video
from mvps.rig.calibration.lenses import build_initial_camera
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 300, 2000  # frames of a camera
_MIN_SAMPLE_RATE = 4  # frames a second, at which a hand-held board's motion is still smooth
_MAX_PADDING = 15  # pixels that an encoder adds at the right and the bottom
_CAMERA_LABEL = re.compile(r"(?i)cam(?:era)?[-_ ]?\d+")


class Recording(NamedTuple):
    """The ``frames`` of a ``clip`` to search."""

    clip: Clip
    frames: Array


def select_frames(frames: Array, fps: float) -> Array:
    step = min(-(-len(frames) // _SAMPLE_COUNT), int(fps / _MIN_SAMPLE_RATE))
    return frames[:: max(step, -(-len(frames) // _MAX_SAMPLE_COUNT))]


def find_footage(directory: Path) -> dict[str, Path | list[Path]]:
    """By label, each video, each subdirectory's images, or else the loose images of each camera."""
    for parent in (
        resolve_child(directory, "videos"),
        resolve_child(directory, "images"),
        directory,
    ):
        footage: dict[str, Path | list[Path]] = {
            p.stem: p for p in list_entries(parent, VIDEO_SUFFIXES)
        }
        if footage:
            return footage
        for child in list_subdirectories(parent):
            if videos := list_entries(child, VIDEO_SUFFIXES):
                footage |= {child.name: videos[0]} if len(videos) == 1 else {}
            elif images := list_entries(child, IMAGE_SUFFIXES):
                footage[child.name] = images
        loose = defaultdict(list)
        for path in list_entries(parent, IMAGE_SUFFIXES):
            label = _CAMERA_LABEL.search(path.stem)
            loose[label[0] if label else directory.resolve().name].append(path)
        if footage or loose:
            return footage or dict(loose)
    return {}


def load_loose_take(directory: Path, frames: Frames, fps: float | None) -> Take | None:
    """A take of one camera, or of photographs outside ``images/``, which are paired in order.
    None for any other directory."""
    footage = find_footage(directory)
    is_loose = not resolve_child(directory, "images").is_dir() and all(
        isinstance(files, list) for files in footage.values()
    )
    if not footage or (len(footage) > 1 and not is_loose):
        return None
    notes: list[str] = []
    clips = {label: _open_clip(files, notes) for label, files in footage.items()}
    if len({len(clip.frames) for clip in clips.values()}) > 1:
        counts = format_names([f"{label} {len(clip.frames)}" for label, clip in clips.items()])
        raise InputError(
            f"{directory}: the cameras have unequal numbers of images ({counts}): number the "
            "images by frame, in images/<camera>/"
        )
    first, selected = next(iter(clips.values())), FrameSet.parse(frames)
    if not len(numbers := first.frames[selected.contains(first.frames)]):
        raise InputError(f"{directory}: no frame in {selected}")
    cameras = tuple(build_initial_camera(label, clip.size) for label, clip in clips.items())
    fps = fps or first.fps or ASSUMED_FPS
    return Take(
        directory.resolve().name, cameras, numbers, fps, None, tuple(clips.values()), notes=notes
    )


def open_intrinsic_recordings(
    directory: Path, cameras: Sequence[Camera], notes: list[str]
) -> list[Recording | None]:
    """Each camera's own footage in ``directory``, or None."""
    names, footage = [camera.name for camera in cameras], find_footage(directory)
    recordings: list[Recording | None] = [None] * len(cameras)
    for label, files in footage.items():
        if (view := find_camera(label, names)) is None:
            continue
        if recordings[view] is not None:
            raise InputError(f"{directory}: camera {names[view]} has more than one recording")
        clip = _open_clip(files, notes)
        if not np.allclose(
            clip.size, size := cameras[view].size or clip.size, atol=_MAX_PADDING, rtol=0
        ):
            raise InputError(
                f"{clip.path}: {clip.size[0]}x{clip.size[1]}, but the take's camera {names[view]} "
                f"is {size[0]}x{size[1]}: film the intrinsics in the take's video mode"
            )
        recordings[view] = Recording(clip, select_frames(clip.frames, clip.fps or 0))
    if not any(recordings):
        raise InputError(f"{directory}: no video or images of the cameras {format_names(names)}")
    return recordings


def _open_clip(files: Path | list[Path], notes: list[str]) -> Video | ImageDirectory:
    if isinstance(files, Path):
        return Video(files, END, notes)
    return ImageDirectory(dict(enumerate(files)))
