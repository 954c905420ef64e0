"""The public function: it loads the take, selects the method and converts the unit."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT
from mvps.core.take import Take
from mvps.io.calibration import load_calibration
from mvps.io.files import PathLike
from mvps.io.frames import Frames
from mvps.io.names import find_camera, format_names
from mvps.io.sources import Views
from mvps.io.take_directory import load_take, load_uncalibrated_take
from mvps.rig.calibration.board.calibrate import calibrate_from_board
from mvps.rig.calibration.board.recordings import (
    Recording,
    find_footage,
    load_loose_take,
    open_intrinsic_recordings,
)
from mvps.rig.calibration.board.specification import Board
from mvps.rig.calibration.people.calibrate import calibrate_from_people
from mvps.rig.calibration.result import CalibrationResult
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

_LENSES = "auto", "standard", "fisheye"
_HEIGHT_RANGE = 0.5, 2.5  # metres
_MAX_CAMERA_COUNT = 64


def calibrate_cameras(
    take: Take | PathLike,
    board: Board | None = None,
    *,
    height: float | None = None,
    size: tuple[int, int] | None = None,
    intrinsics: PathLike | Sequence[Camera] | None = None,
    lens: str = "auto",
    unit: str = "m",
    views: Views = None,
    frames: Frames = None,
    fps: float | None = None,
    trial: str | None = None,
    progress: Progress | None = None,
) -> CalibrationResult:
    """Calibrate a take's cameras from a ``board`` or, without one, from the people in it.

    ``take`` is a directory, of which ``views``, ``frames``, ``fps`` and ``trial`` select as in
    :func:`mvps.load_take`, or a take, whose calibration is ignored. For people, ``height`` is the
    main person's in metres, and ``size`` the images' (width, height) where there is no footage.
    ``intrinsics`` are kept fixed: cameras, a calibration file or, for a board, a directory with
    each camera's own footage of it. ``lens`` is "auto", "standard" or "fisheye", for a board.
    """
    _check_options(board, height, size, lens, unit)
    progress = progress or Progress()
    path = Path(intrinsics) if isinstance(intrinsics, str | os.PathLike) else None
    has_own_footage = bool(board and path and path.is_dir() and find_footage(path))
    lenses: Sequence[Camera] = () if isinstance(intrinsics, str | os.PathLike) else intrinsics or ()
    calibration = None if has_own_footage else path
    if not isinstance(take, Take):
        progress.start_stage("Reading the take")
        evidence = "pixels" if board else "auto"
        loose = (
            load_loose_take(Path(take), frames, fps) if board and views is trial is None else None
        )
        if loose is None and calibration is not None:
            # Loading fits the intrinsics to footage of another size or orientation.
            take = load_take(
                take,
                calibration,
                views,
                frames,
                None,
                fps,
                evidence,
                trial=trial,
                require_pose=False,
            )
            lenses, calibration = take.cameras, None
        else:
            take = loose or load_uncalibrated_take(take, views, frames, fps, evidence, trial=trial)
    elif not (views is frames is fps is trial is None):
        raise InputError("views, frames, fps and trial need a directory: pass them to load_take")
    if len(take.cameras) > _MAX_CAMERA_COUNT:
        raise InputError(
            f"calibration takes at most {_MAX_CAMERA_COUNT} cameras, got {len(take.cameras)}"
        )
    if calibration is not None:
        lenses = load_calibration(calibration, require_pose=False).cameras
    take = replace(take, cameras=tuple(_set_size(camera, size) for camera in take.cameras))
    fixed = [_find_lens(camera, lenses) if lenses else None for camera in take.cameras]
    if board is None:
        result = calibrate_from_people(take, fixed, height, progress)
    else:
        recordings: Sequence[Recording | None] = [None] * len(take.cameras)
        if path is not None and has_own_footage:
            recordings = open_intrinsic_recordings(path, take.cameras, take.notes)
        result = calibrate_from_board(take, board, fixed, recordings, lens, progress)
    scale = 1 / METRES_PER_UNIT[unit]
    return replace(
        result,
        cameras=tuple(camera.scaled(scale) for camera in result.cameras),
        points=scale * result.points,
        unit=unit,
        notes=(*take.notes, *result.notes),
    )


def _check_options(
    board: Board | None, height: float | None, size: tuple[int, int] | None, lens: str, unit: str
) -> None:
    if unit not in METRES_PER_UNIT:
        raise InputError(f"unit must be m, cm or mm, got {unit!r}")
    if lens not in _LENSES:
        raise InputError(f"lens must be one of {', '.join(_LENSES)}, got {lens!r}")
    if board is None and lens == "fisheye":
        raise InputError("a fisheye lens needs a board, or intrinsics from one")
    if board is not None and height is not None:
        raise InputError("height is for a calibration from people: a board gives the scale itself")
    if height is not None and not _HEIGHT_RANGE[0] <= height <= _HEIGHT_RANGE[1]:
        raise InputError(
            f"height must be from {_HEIGHT_RANGE[0]} to {_HEIGHT_RANGE[1]} metres, got {height:g}"
        )
    if size is not None and (len(size) != 2 or min(size) < 1):
        raise InputError(f"size must be a positive (width, height), got {size}")


def _set_size(camera: Camera, size: tuple[int, int] | None) -> Camera:
    if size is None:
        return camera
    if camera.size is not None and camera.size != tuple(size):
        raise InputError(
            f"size is {size[0]}x{size[1]}, but camera {camera.name} is "
            f"{camera.size[0]}x{camera.size[1]}: omit it"
        )
    return replace(camera, size=(size[0], size[1]))


def _find_lens(camera: Camera, lenses: Sequence[Camera]) -> Camera:
    names = [lens.name for lens in lenses]
    if (index := find_camera(camera.name, names)) is None:
        raise InputError(f"intrinsics have no camera {camera.name}, only {format_names(names)}")
    lens = lenses[index]
    if lens.size and camera.size and lens.size != camera.size:
        raise InputError(
            f"the intrinsics of {camera.name} are for {lens.size[0]}x{lens.size[1]}, but its "
            f"images are {camera.size[0]}x{camera.size[1]}"
        )
    return replace(lens, name=camera.name, size=camera.size or lens.size)
