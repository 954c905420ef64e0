"""Reprojection residuals of matched rays, and their split into noise and systematic error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.rig.matching import compute_radius
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation

_ROBUST_SCALE = 0.2  # fraction of the radius at which a ray has half of its weight
_MIN_JOINT_COUNT = 4  # to separate a pose's shift from its noise


class Residuals(NamedTuple):
    """Triangulated ``points`` (F, J, 3), and for each ray the ``vectors`` (F, J, V, 3) from it to
    its point, as fractions of the pose's angular ``radius`` (F, V). NaN where there is no ray."""

    points: Array
    vectors: Array
    radius: Array

    def compute_distances(self, cameras: Sequence[Camera]) -> Array:
        """(F, V): the median distance between a view's rays and the points, in the world's unit."""
        centres = np.array([camera.centre for camera in cameras])
        depths = np.linalg.norm(self.points[:, :, None] - centres, axis=-1)
        lengths = np.linalg.norm(self.vectors, axis=-1) * depths
        return np.asarray(compute_median(lengths, axis=1) * self.radius)


class ErrorSplit(NamedTuple):
    """For each frame and view (F, V): the ``total`` residual, the ``shifts`` (F, V, 3) common to
    the pose's joints, and the ``noise`` that is left without them."""

    total: Array
    shifts: Array
    noise: Array


def compute_residuals(
    cameras: Sequence[Camera], pixels: Array, is_robust: bool = True
) -> Residuals:
    """Triangulate ``pixels`` (F, J, V, 2). ``is_robust`` lowers the weight of outlying rays."""
    rays = np.stack([camera.rays(pixels[:, :, v]) for v, camera in enumerate(cameras)], axis=2)
    radius = compute_radius(rays.swapaxes(1, 2)) + 1 / np.array([c.focal for c in cameras])
    residuals = Residuals(np.empty((*rays.shape[:2], 3)), np.empty(rays.shape), radius)
    centres = np.array([camera.centre for camera in cameras], float)
    _triangulate_rays(centres, rays, 4 if is_robust else 2, residuals, np.empty(len(cameras)))
    return residuals


def split_errors(residuals: Residuals) -> ErrorSplit:
    vectors = residuals.vectors
    counts = np.isfinite(vectors[..., 0]).sum(axis=1)
    counts = np.where(counts >= _MIN_JOINT_COUNT, counts, np.nan)
    shifts = compute_median(vectors, axis=1)
    total = compute_median(np.linalg.norm(vectors, axis=-1), axis=1) + 0 * counts
    noise = compute_median(np.linalg.norm(vectors - shifts[:, None], axis=-1), axis=1)
    return ErrorSplit(total, shifts, noise * counts / (counts - 1))


@jit_no_allocation
def _triangulate_rays(
    centres: Array, rays: Array, round_count: int, residuals: Residuals, weights: Array
) -> None:
    """Least squares on angles. The second round corrects for depth; later ones are robust."""
    for f in range(rays.shape[0]):
        for j in range(rays.shape[1]):
            ray, point, vectors = rays[f, j], residuals.points[f, j], residuals.vectors[f, j]
            count = 0
            for v in range(len(centres)):
                weights[v] = ray[v, 0] == ray[v, 0]
                count += ray[v, 0] == ray[v, 0]
            for round_index in range(round_count):
                xx = xy = xz = yy = yz = zz = bx = by = bz = 0.0
                for v in range(len(centres)):
                    w, x, y, z, c = weights[v], ray[v, 0], ray[v, 1], ray[v, 2], centres[v]
                    if w > 0:
                        along = x * c[0] + y * c[1] + z * c[2]
                        xx, yy, zz = xx + w - w * x * x, yy + w - w * y * y, zz + w - w * z * z
                        xy, xz, yz = xy - w * x * y, xz - w * x * z, yz - w * y * z
                        bx, by = bx + w * (c[0] - along * x), by + w * (c[1] - along * y)
                        bz += w * (c[2] - along * z)
                a0, a1, a2 = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
                a3, a4, a5 = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
                scale = 1 / (xx * a0 + xy * a1 + xz * a2) if count >= 2 else np.nan
                point[0] = scale * (a0 * bx + a1 * by + a2 * bz)
                point[1] = scale * (a1 * bx + a3 * by + a4 * bz)
                point[2] = scale * (a2 * bx + a4 * by + a5 * bz)
                for v in range(len(centres)):
                    depth = square = 0.0
                    for axis in range(3):
                        depth += (point[axis] - centres[v, axis]) ** 2
                    depth, radius = math.sqrt(depth), residuals.radius[f, v]
                    for axis in range(3):
                        direction = (point[axis] - centres[v, axis]) / depth
                        vectors[v, axis] = (direction - ray[v, axis]) / radius
                        square += vectors[v, axis] ** 2
                    loss = _ROBUST_SCALE**2 + (square if round_index else 0.0)
                    weights[v] = 1 / (loss * (depth * radius) ** 2) if square == square else 0.0
