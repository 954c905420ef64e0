"""A calibrated camera, with OpenCV's standard and fisheye lens models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvps.runtime.arrays import Array

COEFFICIENTS = 12  # distortion terms of the standard lens model


@dataclass(frozen=True, eq=False)
class Camera:
    """``x_cam = rotation @ X + translation``; x points right, y down and z forward.

    ``matrix`` is the 3x3 K. ``distortion`` is in OpenCV's order: (k1, k2, p1, p2, k3, k4, k5, k6,
    s1, s2, s3, s4) or any start of it, or (k1, k2, k3, k4) for a fisheye. ``size`` is (width,
    height), or None where the calibration does not give it.
    """

    name: str
    matrix: Array
    distortion: Array
    rotation: Array
    translation: Array
    size: tuple[int, int] | None = None
    fisheye: bool = False

    def __repr__(self) -> str:
        size = f"{self.size[0]}x{self.size[1]}, " if self.size else ""
        lens = f"{'fisheye, ' * self.fisheye}focal length {self.focal:.0f} px"
        place = ", ".join(f"{value:.4g}" for value in self.centre)
        return f"<Camera {self.name!r}: {size}{lens}, at ({place})>"

    @property
    def centre(self) -> Array:
        """Where the camera is, in the world."""
        return -self.rotation.T @ self.translation

    @property
    def focal(self) -> float:
        """Pixels per radian on the optical axis."""
        return float(np.sqrt(abs(self.matrix[0, 0] * self.matrix[1, 1])))

    @property
    def extrinsic(self) -> Array:
        """The 3x4 ``[rotation | translation]``."""
        return np.column_stack([self.rotation, self.translation])

    @cached_property
    def lens(self) -> Array:
        """The intrinsics, packed as the kernels of :mod:`mvps.core.lens` take them."""
        # Imported on use, here and below: Numba takes longer to import than a take to load.
        from mvps.core.lens import compute_fold_radius

        (fx, skew, cx), (_, fy, cy) = self.matrix[:2]
        terms = np.pad(self.distortion, (0, COEFFICIENTS - len(self.distortion)))
        lens = np.array([fx, fy, cx, cy, skew, self.fisheye, np.inf, *terms], dtype=float)
        lens[6] = compute_fold_radius(lens)
        return lens

    def project(self, points: Array) -> Array:
        """World points (..., 3) to pixels (..., 2); NaN where the lens cannot see them."""
        return self.project_rays(np.asarray(points, float) - self.centre)

    def project_rays(self, directions: Array) -> Array:
        """World directions (..., 3) from the camera's centre to pixels (..., 2)."""
        from mvps.core.lens import distort_points

        local = np.asarray(directions, float).reshape(-1, 3) @ self.rotation.T
        return distort_points(self.lens, local).reshape(*np.shape(directions)[:-1], 2)

    def undistort(self, pixels: Array) -> Array:
        """Pixels (..., 2) to normalised coordinates ``x_cam[:2] / x_cam[2]``."""
        from mvps.core.lens import undistort_pixels

        flat = np.ascontiguousarray(pixels, float).reshape(-1, 2)
        return undistort_pixels(self.lens, flat).reshape(np.shape(pixels))

    def rays(self, pixels: Array) -> Array:
        """Pixels (..., 2) to unit directions (..., 3) in the world."""
        normalised = self.undistort(pixels)
        local = np.concatenate([normalised, np.ones_like(normalised[..., :1])], axis=-1)
        return local @ self.rotation / np.linalg.norm(local, axis=-1, keepdims=True)

    def sees(self, points: Array) -> Array:
        """Whether world points (..., 3) fall inside the image; anywhere in front, with no size."""
        return self.holds(self.project(points))

    def holds(self, pixels: Array) -> Array:
        """Whether pixels (..., 2) lie in the image."""
        if self.size is None:
            return np.isfinite(pixels[..., 0])
        x, y, (width, height) = pixels[..., 0], pixels[..., 1], self.size
        return np.asarray((x >= -0.5) & (y >= -0.5) & (x < width - 0.5) & (y < height - 0.5))

    def scaled(self, factor: float) -> Camera:
        """The same camera in a world whose lengths are multiplied by ``factor``."""
        return replace(self, translation=self.translation * factor)
