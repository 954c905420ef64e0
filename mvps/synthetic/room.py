"""A box-shaped room with textured walls, seen through any lens."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array
from mvps.runtime.jit import kernel
from mvps.synthetic.raster import Canvas
from mvps.synthetic.scenery import draw_surface, sample_background

_RAY_SPACING = 4  # pixels between exactly undistorted rays


def render_wall_texture(rng: Generator, backgrounds: Sequence[Array], side: int) -> Array:
    """One image (8 side, 3 side) of the four walls, the ceiling and, in three rows, the floor."""
    walls = [
        np.hstack([sample_background(rng, backgrounds, side) for _ in range(3)]) for _ in range(4)
    ]
    ceiling = np.tile(draw_surface(rng, side, 3, 3), (1, 3, 1))
    return np.vstack([*walls, ceiling, draw_surface(rng, 3 * side, 8, 12)])


@kernel
def _trace_rays(rays: Array, eye: Array, extent: Array, side: int) -> tuple[Array, Array]:
    """For each ray, its texture coordinates and its depth; -1 and 0 for a NaN ray."""
    lookup = np.full((rays.shape[0], rays.shape[1], 2), -1, np.float32)
    depth = np.zeros(rays.shape[:2], np.float32)
    low = np.array([-extent[0], -extent[1], 0.0])
    hit = np.empty(3)
    for y in range(rays.shape[0]):
        for x in range(rays.shape[1]):
            ray, nearest, face = rays[y, x], np.inf, -1
            for axis in range(3):
                wall = extent[axis] if ray[axis] > 0 else low[axis]
                distance = (wall - eye[axis]) / ray[axis]
                if 0 < distance < nearest:
                    nearest, face = distance, 2 * axis + (ray[axis] < 0)
            if face < 0:
                continue
            for axis in range(3):
                hit[axis] = (eye[axis] + nearest * ray[axis] - low[axis]) / (
                    extent[axis] - low[axis]
                )
            across = hit[1] if face < 2 else hit[0]
            down = 1 - hit[2] if face < 4 else hit[1] * (3 if face == 5 else 1)
            lookup[y, x, 0] = across * (3 * side - 1)
            lookup[y, x, 1] = face * side + down * (side - 1)
            depth[y, x] = nearest
    return lookup, depth


def render_room(camera: Camera, size: tuple[int, int], extent: Array, texture: Array) -> Canvas:
    """The room from inside. ``extent`` is half its width, half its length and its height."""
    cells = [-(-pixels // _RAY_SPACING) for pixels in size]
    x, y = ((np.arange(n) + 0.5) * pixels / n - 0.5 for n, pixels in zip(cells, size, strict=True))
    coarse = camera.rays(np.stack(np.meshgrid(x, y), axis=-1)).astype(np.float32)
    lookup, depth = _trace_rays(cv2.resize(coarse, size), camera.centre, extent, len(texture) // 8)
    image = cv2.remap(texture, lookup[..., 0], lookup[..., 1], cv2.INTER_LINEAR)
    return Canvas(camera, image, depth)
