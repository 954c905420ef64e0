"""Draw surfaces through a camera, with a depth buffer.

A surface is a closed tube: a grid of points (rings, sides, 3) with a BGR colour at each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, kernel
from mvps.synthetic.figure import FIGURE, UP

Surface: TypeAlias = tuple[Array, Array]
FAR = 1e3  # metres: the depth of a background
_NEAR = 0.25  # metres: anything closer to the lens is cut away
_BONES = np.array(FIGURE.bones)


@dataclass(frozen=True, eq=False)
class Light:
    """One lamp towards ``direction``, over an even sky. ``sheen`` is in grey levels and
    ``shadow`` is the fraction of light that a shadow takes from the floor."""

    direction: Array
    ambient: float
    lamp: float
    sheen: float
    shadow: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Light:
        """From diffuse ceiling light to hard sun."""
        lamp = rng.uniform(0.25, 0.75)
        direction = normalise_vectors(np.append(rng.normal(0, 0.8, 2), rng.uniform(0.5, 1.3)))
        ambient = rng.uniform(0.9, 1.1) - 0.65 * lamp
        return cls(direction, ambient, lamp, rng.uniform(6, 36), lamp * rng.uniform(0.1, 0.7))


@kernel
def _shade_points(points: Array, colours: Array, eye: Array, lamp: Array, power: Array) -> Array:
    """Lit B, G, R and the distance from ``eye``, for each point."""
    rings, sides = points.shape[:2]
    lit = np.empty((rings, sides, 4))
    for i in range(rings):
        for j in range(sides):
            ax, ay, az = _subtract_points(
                points[max(i - 1, 0), j], points[min(i + 1, rings - 1), j]
            )
            bx, by, bz = _subtract_points(points[i, j - 1], points[i, (j + 1) % sides])
            vx, vy, vz = _subtract_points(points[i, j], eye)
            nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            distance = math.sqrt(vx * vx + vy * vy + vz * vz)
            scale = 1 / (math.sqrt(nx * nx + ny * ny + nz * nz) + 1e-12)
            frontal = (nx * vx + ny * vy + nz * vz) * scale / distance
            direct = max((nx * lamp[0] + ny * lamp[1] + nz * lamp[2]) * scale + 0.2, 0.0) / 1.2
            gain = power[0] * (0.8 + 0.17 * nz * scale + 0.2 * abs(frontal)) + power[1] * direct
            for channel in range(3):
                lit[i, j, channel] = min(colours[i, j, channel] * gain + power[2] * direct**2, 255)
            lit[i, j, 3] = distance
    return lit


@jit_inline
def _subtract_points(start: Array, end: Array) -> tuple[float, float, float]:
    return end[0] - start[0], end[1] - start[1], end[2] - start[2]


@kernel
def rasterise(pixels: Array, lit: Array, layer: Array, depth: Array) -> None:
    """Fill a grid's triangles, from ``pixels`` (R, S, 2) and ``lit`` (R, S, 4: colour and depth),
    into a BGRA ``layer`` where they are nearer than ``depth``."""
    rings, sides = pixels.shape[:2]
    for i in range(rings - 1):
        for j in range(sides):
            k = (j + 1) % sides
            for m, n in ((i, k), (i + 1, j)):  # the corner off the quad's diagonal
                x0, y0 = pixels[i, j, 0], pixels[i, j, 1]
                x1, y1 = pixels[i + 1, k, 0], pixels[i + 1, k, 1]
                x2, y2 = pixels[m, n, 0], pixels[m, n, 1]
                area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
                if not abs(area) > 1e-9 or lit[i, j, 3] < _NEAR:
                    continue
                left, right = max(min(x0, x1, x2), 0), min(max(x0, x1, x2), depth.shape[1] - 1)
                top, bottom = max(min(y0, y1, y2), 0), min(max(y0, y1, y2), depth.shape[0] - 1)
                for y in range(math.ceil(top), math.floor(bottom) + 1):
                    for x in range(math.ceil(left), math.floor(right) + 1):
                        b = ((x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)) / area
                        c = ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
                        a = 1 - b - c
                        z = a * lit[i, j, 3] + b * lit[i + 1, k, 3] + c * lit[m, n, 3]
                        if min(a, b, c) < -1e-9 or z >= depth[y, x]:
                            continue
                        depth[y, x], layer[y, x, 3] = z, 255
                        for h in range(3):
                            value = a * lit[i, j, h] + b * lit[i + 1, k, h] + c * lit[m, n, h]
                            layer[y, x, h] = max(value, 0.0) + 0.5


def apply_gain(image: Array, gain: Array) -> Array:
    """A BGR image times a float32 ``gain`` (H, W). Broadcasting over 3 channels is far slower."""
    return np.asarray(image * cv2.merge([gain] * 3))


@dataclass(frozen=True, eq=False)
class Canvas:
    """A camera's BGR ``image`` and the ``depth`` of each pixel: float32 metres from the lens."""

    camera: Camera
    image: Array
    depth: Array

    def draw(
        self, surfaces: Sequence[Surface], light: Light, blur_kernel: Array | None = None
    ) -> None:
        """Draw one object, anti-aliased. ``blur_kernel`` is a kernel of motion blur."""
        pixels = [self.camera.project(points) for points, _ in surfaces]
        window = self._compute_window(
            np.concatenate([p[::2, ::2].reshape(-1, 2) for p in pixels]), 8
        )
        if window is None:
            return
        image, depth = self.image[window], self.depth[window]
        size = depth.shape[::-1]
        fine_depth = cv2.resize(depth, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        fine = np.zeros((*fine_depth.shape, 4), np.uint8)
        corner = np.array([window[1].start, window[0].start]) - 0.25
        power, eye = np.array([light.ambient, light.lamp, light.sheen]), self.camera.centre
        for (points, colours), surface_pixels in zip(surfaces, pixels, strict=True):
            lit = _shade_points(points, colours, eye, light.direction, power)
            rasterise(2 * (surface_pixels - corner), lit, fine, fine_depth)
        layer = cv2.resize(fine, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        depth[:] = fine_depth[::2, ::2]
        occlusion = self._compute_ambient_occlusion(depth, fine[::2, ::2, 3] > 0, light)
        layer *= cv2.merge([occlusion, occlusion, occlusion, np.ones_like(occlusion)])
        if blur_kernel is not None:
            layer = cv2.filter2D(layer, -1, blur_kernel)
        image[:] = apply_gain(image, 1 - layer[..., 3] / 255) + cv2.cvtColor(
            layer, cv2.COLOR_BGRA2BGR
        )

    def _compute_ambient_occlusion(self, depth: Array, drawn: Array, light: Light) -> Array:
        """How much light is left beside nearer parts of the same object, away from the lamp."""
        if not drawn.any():
            return np.ones_like(depth)
        radius = min(0.035 * self.camera.focal / float(depth[drawn].mean()), 30)  # 3.5 cm in pixels
        side = 2 * int(radius) + 3
        light_direction = (self.camera.rotation @ light.direction)[:2]
        x, y = (side // 2 - 0.8 * radius * light_direction).round().astype(int).tolist()
        mask = drawn.astype(np.float32)
        total, count = (cv2.blur(v, (side, side), anchor=(x, y)) for v in (depth * mask, mask))
        behind = depth - total / (count + 1e-6)
        return 1 - 0.35 * np.clip((behind - 0.012) / 0.07, 0, 1) * mask * (count > 0.01)

    def cast_shadow(self, pose: Array, light: Light) -> None:
        """Darken the floor (z = 0) under a figure."""
        cast = pose - pose[:, 2:] * light.direction / light.direction[2]
        ends = self.camera.project(cast)
        distance = np.linalg.norm(cast.mean(axis=0) - self.camera.centre)
        width = int(np.clip(0.1 * self.camera.focal / distance, 2, 60))  # a limb's, in pixels
        window = self._compute_window(ends, 2 * width)
        if window is None or not (np.abs(ends) < 1e5).all():
            return
        mask = np.zeros(self.depth[window].shape, np.uint8)
        lines = (ends - (window[1].start, window[0].start)).round().astype(np.int32)[_BONES]
        cv2.polylines(mask, list(lines), False, (255,), width)
        soft = cv2.blur(mask, (2 * width, width)) * np.float32(light.shadow / 255)
        soft *= self.depth[window] > np.linalg.norm(cast - self.camera.centre, axis=1).min() - 0.3
        self.image[window] = apply_gain(self.image[window], 1 - soft)

    def covers(self, joints: Array, body_depth: Array | float) -> Array:
        """Whether joints (J, 3) are out of frame, or occluded by over ``body_depth`` metres."""
        is_in_frame = self.camera.sees(joints)
        x, y = np.where(is_in_frame, self.camera.project(joints).T, 0).round().astype(int)
        distance = np.linalg.norm(joints - self.camera.centre, axis=-1)
        return ~is_in_frame | (self.depth[y, x] < distance - body_depth)

    def _compute_window(self, pixels: Array, margin: int) -> tuple[slice, slice] | None:
        x, y = pixels[np.isfinite(pixels[:, 0])].T
        if not len(x):
            return None
        rows, columns = (
            slice(int(max(v.min() - margin, 0)), int(min(v.max() + margin, limit)))
            for v, limit in zip((y, x), self.depth.shape, strict=True)
        )
        return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def build_look_at_camera(
    eye: Array, target: Array, focal: float, size: tuple[int, int], name: str = "", roll: float = 0
) -> Camera:
    """A pinhole camera at ``eye`` with ``target`` at its centre, upright but for ``roll``."""
    forward = normalise_vectors(target - eye)
    right = normalise_vectors(np.cross(forward, UP))
    right = np.cos(roll) * right + np.sin(roll) * np.cross(forward, right)
    rotation = np.array([right, np.cross(forward, right), forward])
    matrix = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    return Camera(name, matrix, np.zeros(5), rotation, -rotation @ eye, size)
