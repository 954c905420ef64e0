"""What surrounds rendered people: backgrounds, floors and furniture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mvps.io.images import read_image
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.appearance import sample_fabric_colour, sample_smooth_noise
from mvps.synthetic.figure import rotate_poses
from mvps.synthetic.raster import Surface, apply_gain

_IMAGE_SUFFIXES = ".jpg", ".jpeg", ".png"
_CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)]) / 2
_EDGE = np.array([0, 0.01, 0.2, 0.4, 0.6, 0.8, 0.99])  # close points keep the corners sharp


def load_backgrounds(folder: str | Path) -> list[Array]:
    """Every JPEG and PNG under a directory, as BGR images. They should show no people."""
    paths = sorted(Path(folder).rglob("[!.]*"))
    images = [read_image(path) for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES]
    if not images:
        raise InputError(f"{folder}: no JPEG or PNG images in it")
    return images


def sample_paint_colour(rng: Generator) -> Array:
    """The colour of a wall, a floor or furniture: mostly muted, often wood."""
    if rng.random() < 0.25:
        return np.array([0.5, 0.75, 1]) * rng.normal(1, 0.05, 3) * rng.uniform(90, 215)
    muted = rng.random()
    return sample_fabric_colour(rng) * (1 - muted) + muted * rng.uniform(70, 225)


def draw_surface(rng: Generator, size: int, panels: int, lines: int) -> Array:
    """A square of plain paint, with panels (doors, mats) and lines (markings, cables)."""
    base = sample_paint_colour(rng)
    image = np.tile(base.astype(np.uint8), (size, size, 1))
    for shape in range(panels + lines):
        colour = (base + rng.uniform(0.2, 1) * (sample_paint_colour(rng) - base)).tolist()
        start = rng.integers(-size // 8, size, 2)
        if shape < panels:
            end = start + (size * rng.uniform(0.1, 0.7, 2) ** 2).astype(int)
            cv2.rectangle(image, start.tolist(), end.tolist(), colour, rng.choice([-1, -1, 2]))
        else:
            step = rng.normal(0, size / 2, 2) * [(1, 0), (0, 1), (1, 1)][rng.integers(3)]
            ends = (start - step).astype(int).tolist(), (start + step).astype(int).tolist()
            cv2.line(image, *ends, colour, int(rng.integers(1, 5)), cv2.LINE_AA)
    grain = sample_smooth_noise(rng, image.shape, size // 3, size // int(rng.choice([3, 30])))
    gain = 1 + 0.07 * sample_smooth_noise(rng, image.shape, 4, 4) + rng.uniform(0, 0.04) * grain
    return cv2.convertScaleAbs(apply_gain(image, gain.astype(np.float32)))


def sample_background(rng: Generator, backgrounds: Sequence[Array], size: int) -> Array:
    """A square cut from a photo, or a drawn wall: always so where there are no photos."""
    if not len(backgrounds) or rng.random() < 0.15:
        return draw_surface(rng, size, int(rng.integers(3, 30)), int(rng.integers(8)))
    photo = backgrounds[int(rng.integers(len(backgrounds)))]
    side = max(int(min(photo.shape[:2]) * rng.uniform(0.5, 1)), 1)
    top, left = (rng.integers(extent - side + 1) for extent in photo.shape[:2])
    crop = photo[top : top + side, left : left + side]
    method = cv2.INTER_AREA if side > size else cv2.INTER_CUBIC
    crop = cv2.resize(crop, (size, size), interpolation=method)
    return cv2.flip(crop, 1) if rng.random() < 0.5 else crop


def build_box(rng: Generator, base: Array, extent: Sequence[float], colour: Array) -> Surface:
    """An upright box, with the middle of its underside at ``base``."""
    steps = np.diff(_CORNERS, axis=0)[:, None] * _EDGE[:, None]
    outline = (_CORNERS[:4, None] + steps).reshape(-1, 2) * extent[:2]
    heights = np.array([0, *np.linspace(0, 0.99, 8), 1, 1, 1]) * extent[2]
    points = np.empty((len(heights), len(outline), 3))
    points[..., :2] = outline * np.array([0, *[1] * 9, 0.98, 0])[:, None, None]
    points[..., 2] = heights[:, None]
    return points + base, colour * (1 + 0.04 * sample_smooth_noise(rng, points.shape, 5, 9))[
        ..., None
    ]


def build_furniture(rng: Generator, position: Array, kind: str | None = None) -> list[Surface]:
    """A pole, a crate, a table or shelves, standing at ``position`` (3,)."""
    kind = kind or rng.choice(["pole", "crate", "table", "shelves"])
    colour = sample_paint_colour(rng)
    width, depth = rng.uniform(0.5, 1.3), rng.uniform(0.3, 0.6)
    blocks: list[tuple[tuple[float, float, float], tuple[float, float, float]]] = []
    if kind == "pole":
        thickness = rng.uniform(0.025, 0.16)
        blocks.append(((0, 0, 0), (thickness, thickness, rng.uniform(1.3, 3))))
    elif kind == "crate":
        blocks.append(((0, 0, 0), (0.7 * width, depth, rng.uniform(0.3, 1))))
    else:
        height = rng.uniform(0.68, 0.92) if kind == "table" else rng.uniform(1.1, 1.9)
        levels = [height] if kind == "table" else np.linspace(0.1, height, 4).tolist()
        blocks += [((0, 0, level), (width, depth, 0.035)) for level in levels]
        blocks += [((x * width, y * depth, 0), (0.04, 0.04, height)) for x, y in _CORNERS[:4]]
    boxes = [build_box(rng, np.array(base), extent, colour) for base, extent in blocks]
    angle = rng.uniform(0, np.pi)
    return [(rotate_poses(points, angle) + position, colours) for points, colours in boxes]
