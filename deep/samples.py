"""Examples, and the augmented batches that are drawn from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from deep.skeleton import BODY17, JOINT_COUNT, PELVIS, convert_to_body17
from deep.variants import MARGIN, SPAN
from mvps.core.labelled import LabelledImage
from mvps.runtime.arrays import Array
from mvps.training.crops import (
    augment_colours,
    estimate_scale,
    sample_background_crop,
    warp_image,
    warp_onto_background,
)

_CLOSE_UP_FRACTION, _TRUNCATED_FRACTION, _OCCLUDED_FRACTION = 0.07, 0.06, 0.12


class Example(NamedTuple):
    """An image, its ``points`` (J, 2) in pixels and its ``pose`` (J, 3), NaN where unknown.

    ``weight`` (J,) is each joint's loss weight, and ``absent`` (J,) marks out-of-view joints.
    """

    image: Array
    pixels_per_metre: float
    points: Array
    pose: Array
    weight: Array
    absent: Array

    @classmethod
    def from_labelled(cls, labelled: LabelledImage) -> Example:
        points = convert_to_body17(labelled.joints, labelled.joint_names)
        pose = np.full((JOINT_COUNT, 3), np.nan)
        if labelled.pose is not None:
            pose = convert_to_body17(labelled.pose, labelled.joint_names)
        is_labelled, absent = np.isfinite(points[:, 0]), np.zeros(JOINT_COUNT, bool)
        if labelled.outside is not None:
            absent = is_labelled & (
                convert_to_body17(labelled.outside[:, None], labelled.joint_names)[:, 0] > 0.5
            )
        labels = points, pose - pose[PELVIS], 1.0 * (is_labelled & ~absent), absent
        return cls(labelled.image, estimate_scale(labelled), *labels)


class Batch(NamedTuple):
    """Examples' fields, stacked; ``points`` are in crops."""

    images: Tensor
    points: Tensor
    pose: Tensor
    weight: Tensor
    absent: Tensor

    @classmethod
    def from_examples(cls, crops: Sequence[Example], device: torch.device) -> Batch:
        images, _, *labels, absent = (np.array(field) for field in zip(*crops, strict=True))
        labels[0] = (labels[0] + 0.5) / images.shape[1]
        fields = images, *(label.astype(np.float32) for label in labels), absent
        return cls(*(torch.from_numpy(field).to(device) for field in fields))


def compute_crop_square(points: Array, pixels_per_metre: float) -> tuple[Array, float]:
    """The centre and the side, in pixels, of the square that a person's crop shows."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    return (low + high) / 2, max(SPAN * pixels_per_metre, MARGIN * float((high - low).max()))


def crop_square(image: Array, centre: Array, side: float, size: int) -> Array:
    """The square around ``centre``, at ``size`` pixels."""
    zoom = size / side
    matrix = np.column_stack([zoom * np.eye(2), (size - 1) / 2 - zoom * centre])
    return warp_image(image, matrix, size)


def crop_example(example: Example, size: int, square: tuple[Array, float] | None = None) -> Example:
    """The person's crop without jitter, or that of another centre and side."""
    centre, side = square or compute_crop_square(example.points, example.pixels_per_metre)
    return example._replace(
        image=crop_square(example.image, centre, side, size),
        pixels_per_metre=example.pixels_per_metre * size / side,
        points=(example.points - centre) * size / side + (size - 1) / 2,
    )


def make_unlabelled_example(image: Array, absent: bool = False) -> Example:
    """A crop without labels. In a background, every joint is ``absent``."""
    unknown = np.full((JOINT_COUNT, 3), np.nan)
    labels = unknown[:, :2], unknown, np.zeros(JOINT_COUNT), np.full(JOINT_COUNT, absent)
    return Example(image, len(image) / SPAN, *labels)


class Cropper(NamedTuple):
    """Draws crops of ``size`` pixels. With ``hiding``, some are truncated or occluded."""

    size: int
    backgrounds: Sequence[Array]
    occludes: bool = False

    def draw(self, examples: Sequence[Example], count: int, rng: Generator) -> list[Example]:
        return [self.augment(examples[i], rng) for i in rng.integers(len(examples), size=count)]

    def draw_backgrounds(self, count: int, rng: Generator) -> list[Example]:
        images = (sample_background_crop(self.backgrounds, self.size, rng) for _ in range(count))
        return [
            make_unlabelled_example(augment_colours(image, rng), absent=True) for image in images
        ]

    def augment(self, example: Example, rng: Generator) -> Example:
        image, scale, points, pose, weight, absent = example
        centre, side = compute_crop_square(points, scale)
        draw = rng.random() if self.occludes else 1.0
        if draw < _CLOSE_UP_FRACTION:
            centre, side = _draw_close_up(points, centre, side, rng)
        zoom = self.size / side * np.exp(rng.normal(0, 0.1))
        degrees = rng.normal(0, 30 if rng.random() < 0.1 else 7)
        rotation = np.eye(3)
        rotation[:2, :2] = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
        if rng.random() < 0.5:
            rotation[:, 0] *= -1
            points, pose, weight, absent = (x[BODY17.twins] for x in (points, pose, weight, absent))
        linear = zoom * rotation[:2, :2]
        shift = (self.size - 1) / 2 - linear @ centre + rng.normal(0, 0.035 * self.size, 2)
        matrix, points = np.column_stack([linear, shift]), points @ linear.T + shift
        crop = warp_onto_background(image, matrix, self.size, self.backgrounds, self.size / 12, rng)
        is_absent = (np.abs(points - (self.size - 1) / 2) > self.size / 2).any(axis=1)
        if _CLOSE_UP_FRACTION <= draw < _CLOSE_UP_FRACTION + _TRUNCATED_FRACTION:
            is_absent |= _truncate_crop(crop, points, rng)
        elif draw < _CLOSE_UP_FRACTION + _TRUNCATED_FRACTION + _OCCLUDED_FRACTION and len(
            self.backgrounds
        ):
            is_absent |= _occlude_crop(
                crop, points, sample_background_crop(self.backgrounds, self.size, rng), rng
            )
        labels = points, pose @ rotation.T, weight * ~is_absent, absent | is_absent
        return Example(augment_colours(crop, rng), scale * zoom, *labels)


def _draw_close_up(
    points: Array, centre: Array, side: float, rng: Generator
) -> tuple[Array, float]:
    """A smaller square around a joint."""
    joint = rng.choice(points[np.isfinite(points[:, 0])])
    return centre + (joint - centre) * rng.uniform(0.4, 1), side * rng.uniform(0.45, 0.75)


def _truncate_crop(crop: Array, points: Array, rng: Generator) -> Array:
    """Simulate a frame's edge on one side. Returns the mask of the joints beyond it."""
    axis, sign = [(1, 1), (1, 1), (1, -1), (0, 1), (0, -1)][rng.integers(5)]
    coordinates = points[:, axis] if sign > 0 else len(crop) - 1 - points[:, axis]
    edge = int(np.clip(np.nanquantile(coordinates, rng.uniform(0.5, 0.95)), 1, len(crop) - 1))
    lines = crop.swapaxes(0, 1 - axis)[::sign]
    lines[edge:] = lines[edge] * (rng.random() < 0.7)
    return np.asarray(coordinates > edge + 1)


def _occlude_crop(crop: Array, points: Array, texture: Array, rng: Generator) -> Array:
    """Paste a polygon of ``texture`` near a joint. Returns the mask of the joints under it."""
    centre = rng.choice(points[np.isfinite(points[:, 0])]) + rng.normal(0, 0.05 * len(crop), 2)
    bearings = np.linspace(0, 2 * np.pi, rng.integers(4, 10), endpoint=False) + rng.random()
    radii = rng.uniform(0.1, 0.25, 2) * len(crop) * rng.uniform(0.8, 1.1, (len(bearings), 1))
    outline = (centre + radii * np.column_stack([np.cos(bearings), np.sin(bearings)])).astype("i4")
    inside = cv2.fillPoly(np.zeros(crop.shape[:2], np.uint8), [outline], (1,)) > 0
    crop[inside] = texture[inside]
    positions = np.nan_to_num(points, nan=-1e3).tolist()
    return np.array([cv2.pointPolygonTest(outline, p, True) > 0.02 * len(crop) for p in positions])
