"""One camera's intrinsics, and the board's poses in front of it."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.rig.bundle_adjustment import BundleResult, CameraPrior, Parameter, adjust_bundle
from mvps.rig.calibration.board.corners import select_distinct_poses
from mvps.rig.calibration.lenses import build_initial_camera
from mvps.runtime.arrays import Array

INTRINSICS = ~(Parameter.POSE | Parameter.TIME_OFFSET)
_MAX_POSE_COUNT = 60
_INITIAL_POSE_COUNT = 8
_INITIAL_FOCALS = np.geomspace(0.25, 16, 13)  # times the image's longer side
_WIDE_ANGLE_K1 = -0.15  # below it, a fisheye model is tried too; an ideal fisheye has -1/3
_FISHEYE_GAIN = 0.85  # fraction of the standard model's error that it must reach
_PRINCIPAL_POINT_DEVIATION = 0.02  # of the image's longer side
_INDEPENDENT_FRACTION = 0.25  # of the corners: those of one image share blur and bending


def build_board_prior(cameras: list[Camera], pixels: Array) -> CameraPrior:
    """The prior, in squares. It restrains the distortion where the board did not go."""
    side = np.median([max(camera.size or (1, 1)) / camera.focal for camera in cameras])
    return CameraPrior(
        rotation=1.0,
        aim=1e3,
        distance=1.0,
        focal=1.0,
        aspect=0.005,
        principal_point=_PRINCIPAL_POINT_DEVIATION * side,
        radial=(0.3, 0.2, 0.1),
        time_offset=5.0,
        independent_points=_INDEPENDENT_FRACTION * np.isfinite(pixels).any(axis=(2, 3)).sum(),
        lenses=[build_initial_camera(c.name, c.size or (1, 1), c.focal) for c in cameras],
    )


def locate_boards(camera: Camera, corners: Array, grid: Array) -> Array:
    """All corners (F, K, 3) in the camera's frame, from the detected ``corners`` (F, K, 2)."""
    boards, identity = np.full((len(corners), *grid.shape), np.nan), np.eye(3)
    for board, points in zip(boards, camera.undistort(corners), strict=True):
        if (is_known := np.isfinite(points[:, 0])).sum() >= 4:
            arguments = grid[is_known], points[is_known], identity, None
            is_solved, *pose = cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_IPPE)
            if is_solved and np.isfinite(pose).all():
                rotation_vector, translation = cv2.solvePnPRefineLM(*arguments, *pose)
                board[:] = grid @ cv2.Rodrigues(rotation_vector)[0].T + translation.ravel()
    return boards


def fit_intrinsics(
    name: str, size: tuple[int, int], corners: Array, grid: Array, lens: str
) -> BundleResult:
    """From ``corners`` (F, K, 2). ``lens`` is "standard", "fisheye" or "auto"."""
    corners = corners[select_distinct_poses(corners[:, None], _MAX_POSE_COUNT)]
    result = _fit_lens_model(name, size, corners, grid, lens == "fisheye")
    if lens == "auto" and result.cameras[0].distortion[0] < _WIDE_ANGLE_K1:
        fisheye = _fit_lens_model(name, size, corners, grid, True)
        if _average_errors(fisheye.errors) < _FISHEYE_GAIN * _average_errors(result.errors):
            return fisheye
    return result


def _fit_lens_model(
    name: str, size: tuple[int, int], corners: Array, grid: Array, fisheye: bool
) -> BundleResult:
    sample = corners[:: -(-len(corners) // _INITIAL_POSE_COUNT)]

    def measure_error(camera: Camera) -> float:
        errors = np.linalg.norm(
            camera.project(locate_boards(camera, sample, grid)) - sample, axis=-1
        )
        return float(np.fmin(errors, 20)[np.isfinite(sample[..., 0])].mean())

    cameras = (build_initial_camera(name, size, focal * max(size)) for focal in _INITIAL_FOCALS)
    camera = min((replace(camera, fisheye=fisheye) for camera in cameras), key=measure_error)
    pixels = corners[:, :, None]
    # The poses are solved again with the fitted lens, which corrects flipped ones.
    for free in (Parameter.FOCAL | Parameter.K1, INTRINSICS):
        result = adjust_bundle(
            [camera],
            pixels,
            free,
            prior=build_board_prior([camera], pixels),
            points=locate_boards(camera, corners, grid),
            rigid=True,
            max_steps=8,
        )
        camera = result.cameras[0]
    return result


def _average_errors(errors: Array) -> float:
    """The mean without the worst 5%, which are misdetections."""
    known = np.sort(errors[np.isfinite(errors)])
    return float(known[: len(known) * 19 // 20].mean())
