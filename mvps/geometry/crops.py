"""Upright, undistorted images from a camera's frame: a person's crop, and a panorama."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_with_gil

_STEP = 8  # pixels between exactly projected points of a map; the rest are interpolated
_MAX_ELEVATION = np.radians(75)  # upright is undefined at a panorama's poles


def compute_upright_axes(forward: Array, up: Array) -> Array:
    """Rows right, down and forward, such that ``up`` points up the image."""
    forward = forward / math.hypot(*forward)
    right = _compute_cross_product(forward, up)
    if math.hypot(*right) < 1e-6:  # looking straight down, the roll is arbitrary
        right = _compute_cross_product(forward, np.eye(3)[np.abs(forward).argmin()])
    right /= math.hypot(*right)
    return np.array([right, _compute_cross_product(forward, right), forward])


def _compute_cross_product(first: Array, second: Array) -> Array:
    """NumPy's is slow on a single pair."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x], float)


@lru_cache(8)
def _build_lattice(size: tuple[int, int]) -> Array:
    x, y = ((np.arange(-(-extent // _STEP) + 2) - 0.5) * _STEP - 0.5 for extent in size)
    return np.stack(np.meshgrid(x, y), axis=-1)


@jit_with_gil
def _measure_map(coarse: Array, steps: Array) -> tuple[float, float, float, float]:
    """The minimum x and y of a map, then the maximum. Fills in the ``steps`` along its rows."""
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for row in range(len(coarse)):
        for n in range(coarse.shape[1]):
            x, y = coarse[row, n, 0], coarse[row, n, 1]
            if x == x:
                left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
            if n:
                dx, dy = x - coarse[row, n - 1, 0], y - coarse[row, n - 1, 1]
                steps[row, n - 1] = math.sqrt(dx * dx + dy * dy)
    return left, top, right, bottom


@jit_with_gil
def _rescale_map(coarse: Array, left: int, top: int, scale: float, out: Array) -> None:
    """The map into a scaled part of the image, within the range that OpenCV can remap."""
    for row in range(len(coarse)):
        for n in range(coarse.shape[1]):
            for axis in range(2):
                position = (coarse[row, n, axis] - (top if axis else left) + 0.5) * scale - 0.5
                out[row, n, axis] = min(max(position, -3e4), 3e4) if position == position else -1


@jit_with_gil
def _compute_rays(pixels: Array, centre: float, focal: float, axes: Array, out: Array) -> None:
    for n in range(len(pixels)):
        x, y = pixels[n, 0] - centre, pixels[n, 1] - centre
        length = math.sqrt(x * x + y * y + focal * focal)
        for k in range(3):
            out[n, k] = (x * axes[0, k] + y * axes[1, k] + focal * axes[2, k]) / length


@dataclass(frozen=True, eq=False)
class Warp:
    """The source of each output pixel, as a coarse map into one camera's image."""

    coarse: Array
    size: tuple[int, int]

    @classmethod
    def of(cls, camera: Camera, rays: Callable[[Array], Array], size: tuple[int, int]) -> Warp:
        """``rays`` maps output pixels (..., 2) to directions in the world."""
        return cls(camera.project_rays(rays(_build_lattice(size))).astype(np.float32), size)

    def apply(self, image: Array) -> Array:
        """The warped image. Pixels outside ``image`` replicate its border."""
        width, height = self.size
        steps = np.empty_like(self.coarse[:, 1:, 0])
        bounds, steps = _measure_map(self.coarse, steps), np.sort(steps, axis=None)
        if not (finite_count := np.count_nonzero(steps == steps)):
            return np.zeros((height, width, 3), np.uint8)
        left, top, right, bottom = (
            int(min(max(bound, 0), extent - 1))
            for bound, extent in zip(bounds, 2 * image.shape[1::-1], strict=True)
        )
        region = image[top : bottom + 2, left : right + 2]
        # Halve first, or shrinking would alias.
        halvings = int(math.log2(max(steps[finite_count // 2] / _STEP, 1)) + 0.3)
        halvings = min(halvings, int(math.log2(min(region.shape[:2]))))
        for _ in range(halvings):
            rows, columns = region.shape[0] // 2, region.shape[1] // 2
            region = cv2.resize(region[: 2 * rows, : 2 * columns], (columns, rows))
        _rescale_map(self.coarse, left, top, 0.5**halvings, coarse := np.empty_like(self.coarse))
        fine = cv2.resize(coarse, None, fx=_STEP, fy=_STEP)
        fine = fine[_STEP : _STEP + height, _STEP : _STEP + width]
        return cv2.remap(region, fine, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Crop:
    """An ideal square camera at ``camera``'s centre, aimed at a person, with rotation ``axes``."""

    camera: Camera
    axes: Array
    focal: float
    size: int

    @classmethod
    def around(
        cls, camera: Camera, point: Array, up: Array, pixels_per_metre: float, size: int
    ) -> Crop:
        direction = point - camera.centre
        focal = pixels_per_metre * math.hypot(*direction)
        return cls(camera, compute_upright_axes(direction, up), focal, size)

    def rays(self, pixels: Array) -> Array:
        """The crop's pixels (..., 2) to unit directions in the world."""
        flat = np.ascontiguousarray(pixels, float).reshape(-1, 2)
        rays = np.empty((len(flat), 3))
        _compute_rays(flat, (self.size - 1) / 2, float(self.focal), self.axes, rays)
        return rays.reshape(*np.shape(pixels)[:-1], 3)

    def project(self, points: Array) -> Array:
        """World points (..., 3) to the crop's pixels."""
        local = (points - self.camera.centre) @ self.axes.T
        return np.asarray(self.focal * local[..., :2] / local[..., 2:] + (self.size - 1) / 2)

    @cached_property
    def _warp(self) -> Warp:
        return Warp.of(self.camera, self.rays, (self.size, self.size))

    def cut(self, image: Array) -> Array:
        return self._warp.apply(image)

    def filmed(self, pixels: Array) -> Array:
        """Whether the camera's image holds each of the crop's pixels (..., 2)."""
        if self.camera.holds(self._warp.coarse).all():
            return np.ones(pixels.shape[:-1], bool)
        return self.camera.holds(self.camera.project_rays(self.rays(pixels)))


class Panorama:
    """A camera's view in Mercator's projection about ``up``.

    People in it are upright and undistorted, whatever the lens, tilt or roll. A person's
    size depends only on their distance along the ground: one unit of angle spans that distance.
    """

    def __init__(self, camera: Camera, up: Array) -> None:
        assert camera.size is not None
        self.camera = camera
        x, y = (np.linspace(0, extent - 1, 24) for extent in camera.size)
        rays = camera.rays(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
        rays = rays[np.isfinite(rays[:, 0])]
        right = compute_upright_axes(rays.mean(axis=0), up)[0]
        self._axes = np.array([right, -up, np.cross(up, right)])
        self.filmed, _ = self.locate(camera.centre + rays)  # angles of a grid over the image

    def locate(self, points: Array) -> tuple[Array, Array]:
        """World points (..., 3) to Mercator's angles (..., 2), and distances along the ground."""
        x, y, z = np.moveaxis((points - self.camera.centre) @ self._axes.T, -1, 0)
        distance = np.hypot(x, z)
        slope = (y / np.maximum(distance, 1e-9)).clip(
            -np.tan(_MAX_ELEVATION), np.tan(_MAX_ELEVATION)
        )
        return np.stack([np.arctan2(x, z), np.arcsinh(slope)], axis=-1), distance

    def rays(self, angles: Array) -> Array:
        """Directions (..., 3) that cover one unit along the ground."""
        bearing, height = angles[..., 0], angles[..., 1]
        return np.stack([np.sin(bearing), np.sinh(height), np.cos(bearing)], axis=-1) @ self._axes

    def warp(self, corner: Array, extent: Array, pixels_per_radian: float) -> Warp:
        """The part of the panorama from angles ``corner`` to ``corner + extent``."""
        width, height = np.ceil(extent * pixels_per_radian).astype(int)

        def rays(pixels: Array) -> Array:
            return self.rays(corner + (pixels + 0.5) / pixels_per_radian)

        return Warp.of(self.camera, rays, (width, height))
