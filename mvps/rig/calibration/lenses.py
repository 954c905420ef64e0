"""Lenses before and after fitting: the initial guess, and distortion where nothing was observed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array

TYPICAL_FOCAL = 0.85  # times the image's longer side: a field of view of 61 degrees
_CORNER_MARGIN = 1.05
_K3_INCREMENTS = np.geomspace(1e-4, 1e3, 72)


def build_initial_camera(name: str, size: tuple[int, int], focal: float | None = None) -> Camera:
    """A camera at the origin, without distortion, whose principal point is the image's centre."""
    focal, (x, y) = focal or TYPICAL_FOCAL * max(size), (np.array(size) - 1) / 2
    matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    return Camera(name, matrix, np.zeros(4), np.eye(3), np.zeros(3), size)


def unfold_distortion(camera: Camera) -> Camera:
    """Raise k3 just enough that the distortion is invertible out to the image's corners.

    A polynomial that was fitted in the middle of the image can turn back before its border. The
    highest coefficient changes the middle least. An invertible camera is returned as it is.
    """
    if camera.size is None or camera.fisheye:
        return camera
    centre = camera.matrix[:2, 2]
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * camera.size
    corners = centre + _CORNER_MARGIN * (corners - centre)
    distortion: Array = np.r_[camera.distortion, np.zeros(5)][:5]
    unfolded = camera
    for increment in _K3_INCREMENTS:
        if np.isfinite(unfolded.undistort(corners)).all():
            return unfolded
        unfolded = replace(camera, distortion=distortion + increment * np.eye(5)[4])
    return camera
