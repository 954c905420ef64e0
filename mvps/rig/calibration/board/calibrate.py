"""Cameras from a board: each camera's intrinsics, their poses, then one adjustment of all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.core.take import Take
from mvps.geometry.points import normalise_vectors
from mvps.io.names import format_camera_names
from mvps.rig.bundle_adjustment import BundleResult, Parameter, adjust_bundle
from mvps.rig.calibration.board.corners import (
    Pattern,
    build_corner_grid,
    detect_corners,
    estimate_velocities,
    identify_pattern,
    select_distinct_poses,
)
from mvps.rig.calibration.board.extrinsics import compute_normals, connect_cameras, place_boards
from mvps.rig.calibration.board.intrinsics import (
    INTRINSICS,
    build_board_prior,
    fit_intrinsics,
    locate_boards,
)
from mvps.rig.calibration.board.recordings import Recording, select_frames
from mvps.rig.calibration.board.specification import Board, format_square_mismatch
from mvps.rig.calibration.lenses import unfold_distortion
from mvps.rig.calibration.result import (
    CalibrationResult,
    CameraQuality,
    Finding,
    grade_value,
    measure_camera,
)
from mvps.rig.calibration.world import estimate_up_from_cameras, move_to_world
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

_MAX_OFFSET = 10.0  # seconds
_MAX_CORNER_COUNT = 8000  # of all board poses in the adjustment
_POSE_COUNT_RANGE = 100, 300
_MIN_POSE_COUNT = 5
_MAX_SHIFT_UPDATES = 4
_MAX_SUBFRAME_OFFSET = 0.7  # frames; a camera with a larger offset is read again
_SUBFRAME_GAIN = 0.5  # fraction of the error that offsets of less than a frame must reach
_BLUR_SPEED = 0.5  # image diagonals a second at which a corner's error is 1.4 times the usual
_RESTING_SECONDS, _RESTING_DISTANCE = 1.0, 1.0  # and pixels
_MAX_FLOOR_TILT = np.radians(30)  # from the vertical that the cameras suggest
_ERROR_LIMITS = 0.0007, 0.002  # of the image's diagonal: 1 and 3 px at 1280x720
_SCALE_LIMITS = 0.01, 0.03
_FOCAL_LIMITS = 0.03, 0.08  # standard deviations
_ROTATION_LIMITS = 3.0, 6.0  # degrees of standard deviation


@dataclass(frozen=True)
class _RigFit:
    """The adjustment of the distinct board poses, their ``pixels`` (G, K, V, 2), which are
    synchronised, and the cameras' time ``offsets`` (V,). ``is_resting`` is (G,)."""

    bundle: BundleResult
    pixels: Array
    offsets: Array
    is_resting: Array


def calibrate_from_board(
    take: Take,
    board: Board,
    intrinsics: Sequence[Camera | None],
    intrinsic_recordings: Sequence[Recording | None],
    lens: str,
    progress: Progress,
) -> CalibrationResult:
    """For each view, ``intrinsics`` are fixed if given; else they are fitted to its own recording
    of the board if given; else to the take. The result is in metres."""
    if take.footage is None or None in take.footage:
        raise InputError(
            f"{take.name}: a board needs footage of each camera: add videos/ or images/"
        )
    frames = select_frames(take.frames, take.fps)
    recordings = [Recording(clip, frames) for clip in take.footage if clip is not None]
    separate = [recording for recording in intrinsic_recordings if recording is not None]
    progress.start_stage("Identifying the board")
    if (pattern := identify_pattern(recordings + separate, board)) is None:
        raise InputError(
            f"{take.name}: no {board} was found: check --board and --squares, and film the board "
            "sharply, with squares of at least 25 pixels"
        )
    corners = detect_corners(recordings + separate, pattern, progress)
    _check_corners(corners, [c.name for c in take.cameras], intrinsic_recordings, pattern, board)

    progress.start_stage("Fitting the cameras")
    grid, separate_corners = build_corner_grid(pattern), iter(corners[len(recordings) :])
    cameras, free, lens_qualities, findings = [], [], {}, []
    for view, camera in enumerate(take.cameras):
        fitted, is_separate = intrinsics[view], intrinsic_recordings[view] is not None
        if fitted is None:
            assert camera.size is not None
            own = next(separate_corners) if is_separate else corners[view]
            fit = fit_intrinsics(camera.name, camera.size, own, grid, lens)
            fitted = fit.cameras[0]
            if len(fit.points) < _MIN_POSE_COUNT:
                message = (
                    f"The intrinsics of {camera.name} rest on fewer than {_MIN_POSE_COUNT} poses "
                    "of the board: move and tilt it, or pass --intrinsics."
                )
                findings.append(Finding("doubtful", message))
            if is_separate:
                fitted = unfold_distortion(fitted)
                lens_qualities[view] = measure_camera(fitted, own, fit.errors, 0, fit.deviations[0])
        cameras.append(fitted)
        free.append(INTRINSICS if intrinsics[view] is None and not is_separate else Parameter.NONE)
    rig = _fit_rig(
        cameras, free, recordings, corners[: len(recordings)], pattern, take.fps, progress
    )
    result = _build_result(rig, free, lens_qualities, pattern, board)
    return replace(result, findings=(*findings, *result.findings))


def _check_corners(
    corners: list[Array],
    names: list[str],
    separate: Sequence[Recording | None],
    pattern: Pattern,
    board: Board,
) -> None:
    labels = names + [
        f"{name} (--intrinsics)" for name, own in zip(names, separate, strict=True) if own
    ]
    if missing := [
        label for label, own in zip(labels, corners, strict=True) if np.isnan(own).all()
    ]:
        raise InputError(
            f"the {board} was not found in {format_camera_names(missing)}: film it closer and "
            "sharper, or select the other cameras with --views"
        )
    # A ChArUco board with fewer rows is the beginning of one with more.
    columns, rows = pattern.squares
    is_detected = np.isfinite(np.concatenate(corners)[..., 0]).any(axis=0).reshape(rows - 1, -1)
    if not is_detected[-1].any():
        row_count = np.flatnonzero(is_detected.any(axis=1)).max() + 2
        raise InputError(format_square_mismatch(board, columns, row_count))


def _fit_rig(
    cameras: list[Camera],
    free: list[Parameter],
    recordings: list[Recording],
    corners: list[Array],
    pattern: Pattern,
    fps: float,
    progress: Progress,
) -> _RigFit:
    grid, frames = build_corner_grid(pattern), recordings[0].frames
    stride = int(np.median(np.diff(frames))) if len(frames) > 1 else 1
    boards = [
        locate_boards(camera, own, grid) for camera, own in zip(cameras, corners, strict=True)
    ]
    max_shift = min(int(_MAX_OFFSET * fps / stride), len(frames) // 2)
    cameras, shifts = connect_cameras(cameras, boards, grid, pattern.list_symmetries(), max_shift)
    offsets, applied = stride * shifts.astype(float), np.zeros(len(cameras), int)
    unshifted = np.stack(corners, axis=1)
    for iteration in range(_MAX_SHIFT_UPDATES):
        changed = np.flatnonzero(np.abs(offsets - applied) > _MAX_SUBFRAME_OFFSET)
        if len(changed):
            applied[changed] = offsets[changed].round()
            shifted = [Recording(recordings[view].clip, frames + applied[view]) for view in changed]
            for view, own in zip(changed, detect_corners(shifted, pattern, progress), strict=True):
                corners[view] = own
            progress.start_stage("Fitting the cameras")
        elif iteration >= 1 + applied.any():
            break
        timed = [flags | Parameter.TIME_OFFSET for flags in free]
        fit = _adjust_rig(cameras, timed, np.stack(corners, axis=1), frames, pattern, fps)
        cameras, offsets = list(fit.bundle.cameras), applied + fit.offsets
    if np.abs(offsets).max() < 1:
        # With a board that moves in circles, such offsets and the geometry can replace each other.
        # Frames are paired whole in later takes, so that model is preferred, and the difference
        # between the two is added to the uncertainty.
        synchronous = _adjust_rig(cameras, free, unshifted, frames, pattern, fps)
        if fit.bundle.noise > _SUBFRAME_GAIN * synchronous.bundle.noise:
            deviations = synchronous.bundle.deviations
            ratios = [
                a.focal / b.focal for a, b in zip(synchronous.bundle.cameras, cameras, strict=True)
            ]
            deviations[:, 6] = np.hypot(deviations[:, 6], np.log(ratios) / 2)
            return synchronous
    return replace(fit, offsets=offsets)


def _adjust_rig(
    cameras: list[Camera],
    free: list[Parameter],
    corners: Array,
    frames: Array,
    pattern: Pattern,
    fps: float,
) -> _RigFit:
    """``corners`` (F, V, K, 2) are synchronised to within about a frame."""
    grid = build_corner_grid(pattern)
    velocities = np.stack([estimate_velocities(own, frames) for own in corners.swapaxes(0, 1)], 1)
    pose_count = int(np.clip(_MAX_CORNER_COUNT // len(grid), *_POSE_COUNT_RANGE))
    rows = select_distinct_poses(corners, pose_count)
    boards = np.stack([locate_boards(c, corners[rows, v], grid) for v, c in enumerate(cameras)], 1)
    points, orders = place_boards(cameras, boards, corners[rows], pattern.list_symmetries())
    pixels, velocities = (
        np.take_along_axis(values[rows], orders[..., None], axis=2).swapaxes(1, 2)
        for values in (corners, velocities)
    )
    diagonals = np.array([np.hypot(*camera.size or (1, 1)) for camera in cameras])
    speeds = np.linalg.norm(velocities, axis=-1) * fps / diagonals
    prior = build_board_prior(cameras, pixels)
    bundle = adjust_bundle(
        cameras,
        pixels,
        [free[0] & INTRINSICS, *(flags | Parameter.POSE for flags in free[1:])],
        1 / np.hypot(1, speeds / _BLUR_SPEED),
        prior=prior,
        velocities=velocities,
        points=points,
        rigid=True,
        max_steps=10,
    )
    later = np.searchsorted(frames, frames[rows] + _RESTING_SECONDS * fps).clip(0, len(frames) - 1)
    distances = np.linalg.norm(corners[later] - corners[rows], axis=-1).reshape(len(rows), -1)
    is_lasting = (frames[later] - frames[rows] >= _RESTING_SECONDS * fps) | (len(rows) == 1)
    is_resting = is_lasting & (compute_median(distances) < _RESTING_DISTANCE)
    pixels = pixels + bundle.time_offsets[:, None] * velocities
    return _RigFit(bundle, pixels, bundle.time_offsets, is_resting)


def _build_result(
    rig: _RigFit,
    free: list[Parameter],
    lens_qualities: dict[int, CameraQuality],
    pattern: Pattern,
    board: Board,
) -> CalibrationResult:
    bundle, findings, qualities = rig.bundle, list[Finding](), []
    cameras = [
        unfold_distortion(c) if flags else c for c, flags in zip(bundle.cameras, free, strict=True)
    ]
    notes = [f"The board is a {board}: {pattern}."]
    for view, camera in enumerate(cameras):
        quality = measure_camera(
            camera,
            rig.pixels[:, :, view],
            bundle.errors[..., view],
            rig.offsets[view],
            bundle.deviations[view],
        )
        if separate := lens_qualities.get(view):
            quality = replace(
                quality,
                coverage=quality.coverage | separate.coverage,
                focal_deviation=separate.focal_deviation,
            )
        qualities.append(quality)
        findings += _grade_camera(camera, quality)
        if quality.focal_deviation and (regions := quality.list_uncovered_regions()):
            notes.append(
                f"The distortion of {camera.name} is extrapolated at the {', '.join(regions)}."
            )
    scale_error = _measure_scale_error(cameras, rig.pixels, pattern)
    if len(cameras) > 1:
        message = f"The triangulated squares differ from their true size by {scale_error:+.1%}."
        findings += grade_value(abs(scale_error), _SCALE_LIMITS, message)
    origin, up, note = _choose_world_frame(cameras, rig, build_corner_grid(pattern))
    points = bundle.points[np.isfinite(bundle.points[..., 0])]
    world_cameras, points = move_to_world(cameras, points, origin, up, board.square_mm / 1000)
    return CalibrationResult(
        world_cameras,
        "m",
        "board",
        tuple(qualities),
        points,
        scale_error,
        tuple(findings),
        (*notes, note),
    )


def _grade_camera(camera: Camera, quality: CameraQuality) -> list[Finding]:
    name, diagonal = camera.name, np.hypot(*camera.size or (1, 1))
    return [
        *grade_value(
            quality.error / diagonal,
            _ERROR_LIMITS,
            f"The error of {name} is {quality.error:.1f} px: check that the board is flat and "
            "sharp, that the camera is fixed and synchronised, and any given intrinsics.",
        ),
        *grade_value(
            quality.focal_deviation,
            _FOCAL_LIMITS,
            f"The focal length of {name} is uncertain by {quality.focal_deviation:.0%}: film the "
            "board closer and tilted in several directions, or pass --intrinsics.",
        ),
        *grade_value(
            quality.rotation_deviation,
            _ROTATION_LIMITS,
            f"The rotation of {name} is uncertain by {quality.rotation_deviation:.1f} degrees: "
            "film the board in more positions that it shares with other cameras.",
        ),
    ]


def _measure_scale_error(cameras: list[Camera], pixels: Array, pattern: Pattern) -> float:
    """The median side of the squares whose corners are triangulated one by one, minus 1."""
    if len(cameras) < 2:
        return np.nan
    points = adjust_bundle(cameras, pixels, Parameter.NONE).points
    points = points.reshape(len(points), pattern.squares[1] - 1, -1, 3)
    sides = [np.linalg.norm(np.diff(points, axis=axis), axis=-1).ravel() for axis in (1, 2)]
    return float(compute_median(np.concatenate(sides)) - 1)


def _choose_world_frame(
    cameras: list[Camera], rig: _RigFit, grid: Array
) -> tuple[Array, Array, str]:
    """The origin, the vertical, and a note. The floor is the lowest level board that rests."""
    up, boards = estimate_up_from_cameras(cameras), rig.bundle.points
    centres, normals = boards.mean(axis=1), compute_normals(boards, grid)
    normals *= np.sign(normals @ up)[:, None]
    directions = normalise_vectors(
        np.array([camera.centre for camera in cameras]) - centres[:, None]
    )
    is_below = (np.einsum("gvd,gd->gv", directions, normals) > 0).all(axis=1)
    is_floor = rig.is_resting & is_below & (normals @ up > np.cos(_MAX_FLOOR_TILT))
    if is_floor.any():
        index = np.where(is_floor, centres @ up, np.inf).argmin()
        return centres[index], normals[index], "z is up, and 0 where the board lies flat."
    note = (
        "The floor is unknown, as the board never lies flat: z is only as vertical as the cameras "
        "are level, and the origin is at the board's median position."
    )
    return compute_median(centres, axis=0), up, note
