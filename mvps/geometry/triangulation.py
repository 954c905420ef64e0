"""The point closest to weighted rays, with errors measured as angles.

For rays from centres c along unit directions d, that point solves
``sum(w (I - d d')) X = sum(w (I - d d') c)``. A first solution gives each camera's distance; a
second, with weights divided by its square, minimises angles and so errors in the images.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from mvps.core.camera import Camera
from mvps.core.lens import BLOCK, undistort_block
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.jit import jit_inline, kernel

# The matrix's xx, xy, xz, yy, yz and zz, then the right-hand side.
Sums: TypeAlias = tuple[float, float, float, float, float, float, float, float, float]
NO_RAYS: Sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@jit_inline
def add_ray(
    sums: Sums, cx: float, cy: float, cz: float, dx: float, dy: float, dz: float, weight: float
) -> Sums:
    """The normal equations with one more ray, from centre c along the unit direction d."""
    wx, wy, wz = weight * dx, weight * dy, weight * dz
    projection = cx * dx + cy * dy + cz * dz
    return (
        sums[0] + weight - wx * dx,
        sums[1] - wx * dy,
        sums[2] - wx * dz,
        sums[3] + weight - wy * dy,
        sums[4] - wy * dz,
        sums[5] + weight - wz * dz,
        sums[6] + weight * cx - wx * projection,
        sums[7] + weight * cy - wy * projection,
        sums[8] + weight * cz - wz * projection,
    )


@jit_inline
def solve_intersection(sums: Sums) -> tuple[float, float, float]:
    """The point closest to the rays; NaN for fewer than two, or for parallel ones."""
    xx, xy, xz, yy, yz, zz, x, y, z = sums
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    determinant, trace = xx * a + xy * b + xz * c, xx + yy + zz
    # Rounding alone leaves a singular matrix a relative determinant near 1e-16.
    scale = 1 / (determinant if determinant > 1e-13 * trace * trace * trace else np.nan)
    return (
        scale * (a * x + b * y + c * z),
        scale * (b * x + d * y + e * z),
        scale * (c * x + e * y + f * z),
    )


def triangulate(cameras: Sequence[Camera], pixels: Array, weights: Array | None = None) -> Array:
    """Pixels (V, ..., 2), as the V cameras saw them, to world points (..., 3).

    ``weights`` (V, ...) or (V,) multiply the squared errors. A view is ignored where its pixel
    or weight is NaN or its weight is 0; a point left with fewer than two views is NaN.
    """
    pixels = _validate_pixels(cameras, pixels)
    if weights is None:
        flat_weights = np.empty((0, 0))
    else:
        weights = np.asarray(weights, float)
        if weights.shape not in (pixels.shape[:1], pixels.shape[:-1]):
            raise InputError(f"weights must have shape {pixels.shape[:-1]}, got {weights.shape}")
        if (weights < 0).any():
            raise InputError("weights must not be negative")
        if weights.ndim == 1:
            weights = np.repeat(weights, pixels[0].size // 2)
        flat_weights = np.ascontiguousarray(weights).reshape(len(pixels), -1)
    points = _triangulate_blocks(
        *_pack_cameras(tuple(cameras)), pixels.reshape(len(pixels), -1, 2), flat_weights
    )
    return points.reshape(*pixels.shape[1:-1], 3)


def reprojection_error(cameras: Sequence[Camera], pixels: Array, points: Array) -> Array:
    """Distances (V, ...) in pixels between ``pixels`` (V, ..., 2) and projected points (..., 3).

    NaN where either is unknown, or where the camera cannot see the point.
    """
    pixels = _validate_pixels(cameras, pixels)
    shape = (*pixels.shape[1:-1], 3)
    if np.shape(points) != shape:
        raise InputError(f"points must have shape {shape}, got {np.shape(points)}")
    projected = np.array([camera.project(points) for camera in cameras])
    return np.asarray(np.linalg.norm(projected - pixels, axis=-1))


def _validate_pixels(cameras: Sequence[Camera], pixels: Array) -> Array:
    pixels = np.ascontiguousarray(pixels, float)
    if not cameras or pixels.ndim < 2 or len(pixels) != len(cameras) or pixels.shape[-1] != 2:
        raise InputError(
            f"pixels of {len(cameras)} cameras must have shape ({len(cameras)}, ..., 2), "
            f"got {pixels.shape}"
        )
    return pixels


@lru_cache(maxsize=16)
def _pack_cameras(cameras: tuple[Camera, ...]) -> tuple[Array, Array, Array]:
    return (
        np.array([camera.lens for camera in cameras], float),
        np.array([camera.rotation for camera in cameras], float),
        np.array([camera.centre for camera in cameras], float),
    )


@kernel
def _triangulate_blocks(
    lenses: Array, rotations: Array, centres: Array, pixels: Array, weights: Array
) -> Array:
    """Block by block, with every inner loop over contiguous rows so that it vectorises."""
    view_count, point_count = pixels.shape[:2]
    points = np.empty((point_count, 3))
    workspace, rays = np.empty((5, BLOCK)), np.empty((view_count, 4 * BLOCK))
    sums, estimates = np.empty(9 * BLOCK), np.empty(3 * BLOCK)
    for start in range(0, point_count, BLOCK):
        count = min(BLOCK, point_count - start)
        for view in range(view_count):
            undistort_block(lenses[view], pixels[view, start : start + count], workspace)
            for i in range(count):
                workspace[2, i] = weights[view, start + i] if len(weights) else 1.0
            _cast_rays(rotations[view], workspace, count, rays[view])
        for angular in (False, True):
            sums[:] = 0.0
            for view in range(view_count):
                if angular:
                    _divide_by_distance(centres[view], estimates, count, rays[view])
                _accumulate_rays(centres[view], rays[view], count, sums)
            for i in range(count):
                estimates[i], estimates[BLOCK + i], estimates[2 * BLOCK + i] = solve_intersection(
                    _load_sums(sums, i)
                )
        for i in range(count):
            for axis in range(3):
                points[start + i, axis] = estimates[axis * BLOCK + i]
    return points


@kernel
def _cast_rays(rotation: Array, workspace: Array, count: int, rays: Array) -> None:
    """Rows of normalised x, y and weight to rows of world direction and weight; 0 if unseen."""
    (a, b, c), (d, e, f), (g, h, k) = rotation[0], rotation[1], rotation[2]
    for i in range(count):
        x, y, weight = workspace[0, i], workspace[1, i], workspace[2, i]
        is_observed = (x == x) & (weight > 0)
        x, y = (x if is_observed else 0.0), (y if is_observed else 0.0)
        z = 1 / math.sqrt(x * x + y * y + 1)
        rays[i] = z * (a * x + d * y + g)
        rays[BLOCK + i] = z * (b * x + e * y + h)
        rays[2 * BLOCK + i] = z * (c * x + f * y + k)
        rays[3 * BLOCK + i] = weight if is_observed else 0.0


@kernel
def _divide_by_distance(centre: Array, estimates: Array, count: int, rays: Array) -> None:
    cx, cy, cz = centre
    for i in range(count):
        x, y, z = estimates[i] - cx, estimates[BLOCK + i] - cy, estimates[2 * BLOCK + i] - cz
        rays[3 * BLOCK + i] /= x * x + y * y + z * z


@kernel
def _accumulate_rays(centre: Array, rays: Array, count: int, sums: Array) -> None:
    cx, cy, cz = centre
    for i in range(count):
        dx, dy, dz, weight = rays[i], rays[BLOCK + i], rays[2 * BLOCK + i], rays[3 * BLOCK + i]
        updated = add_ray(_load_sums(sums, i), cx, cy, cz, dx, dy, dz, weight)
        sums[i], sums[BLOCK + i], sums[2 * BLOCK + i] = updated[:3]
        sums[3 * BLOCK + i], sums[4 * BLOCK + i], sums[5 * BLOCK + i] = updated[3:6]
        sums[6 * BLOCK + i], sums[7 * BLOCK + i], sums[8 * BLOCK + i] = updated[6:]


@jit_inline
def _load_sums(sums: Array, i: int) -> Sums:
    return (
        sums[i],
        sums[BLOCK + i],
        sums[2 * BLOCK + i],
        sums[3 * BLOCK + i],
        sums[4 * BLOCK + i],
        sums[5 * BLOCK + i],
        sums[6 * BLOCK + i],
        sums[7 * BLOCK + i],
        sums[8 * BLOCK + i],
    )
