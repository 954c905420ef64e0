"""Training images for the detector: people of all sizes, pasted over backgrounds."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from deep.detector.network import MAX_SIDE, MIN_SIDE, STRIDE
from deep.distillation.augmentation import (
    Augmenter,
    convert_canvases,
    sample_images,
    transform_points,
)
from deep.distillation.dataset import CANVAS_EXTENT, JOINT_INDEX, Canvases
from deep.variants import MARGIN, SPAN

IMAGE_SIZE = 192
_MIN_VISIBLE_JOINTS = 5
_DECOY_FRACTION = 0.25  # of the layers show a background, so that a pasted edge is no cue


class _Layer(NamedTuple):
    """The range of crop sides in pixels, and the canvas's downsampling against aliasing."""

    min_side: float
    max_side: float
    downsampling: int
    probability: float


_LAYERS = (
    _Layer(1.3 * MAX_SIDE, 3 * MAX_SIDE, 1, 0.35),
    _Layer(130, MAX_SIDE, 1, 1.0),
    _Layer(75, 140, 2, 0.9),
    _Layer(50, 100, 2, 0.9),
    _Layer(MIN_SIDE, 64, 4, 0.9),
)


class Composites(NamedTuple):
    """``boxes`` (N, P, 5) are as ``decode_outputs`` gives them; up is NaN where unknown.

    A person who is neither ``is_positive`` nor ``is_ignored`` (N, P) is not in the image.
    ``background_weight`` (N, H, W) is lower in cells that may show unlabelled people.
    """

    images: Tensor
    boxes: Tensor
    is_positive: Tensor
    is_ignored: Tensor
    background_weight: Tensor


class CompositeSampler(Augmenter):
    def __init__(self, canvases: Canvases, backgrounds: Tensor) -> None:
        super().__init__(backgrounds)
        self._canvases, self._grid = canvases, IMAGE_SIZE * self.make_grid(IMAGE_SIZE)[None]

    def draw_batch(self, count: int) -> Composites:
        images = self.draw_backgrounds(count, IMAGE_SIZE)
        weight = torch.ones_like(images[:, :1])
        people: list[tuple[Tensor, Tensor]] = []
        opacities: list[Tensor] = []
        for layer in _LAYERS:
            pixels, alpha, points, scales, layer_weight = self._draw_layer(layer, count)
            # A layer whose mean colour matches its surroundings stands out less than a person.
            difference = ((images - pixels) * alpha).mean((2, 3), keepdim=True)
            difference /= alpha.mean((2, 3), keepdim=True).clamp(min=1e-6)
            pixels += difference * self.draw_uniform(-0.2, 1, count, 1, 1, 1).relu()
            images, weight = images.lerp_(pixels, alpha), weight.lerp_(layer_weight, alpha)
            opacities = [
                opacity * (1 - _sample_at(alpha, earlier))
                for opacity, (earlier, _) in zip(opacities, people, strict=True)
            ]
            opacities.append(_sample_at(alpha, points))
            people.append((points, scales))
        points, scales = (torch.cat(column, 1) for column in zip(*people, strict=True))

        # Letterbox padding.
        limit = self.draw_uniform(0, IMAGE_SIZE / 2, count, 1, 1, 2)
        limit = limit + IMAGE_SIZE * self.draw_mask(0.85, count, 1, 1, 2)
        images = self.augment_colours(images).masked_fill_((self._grid > limit).any(-1)[:, None], 0)
        is_visible = (torch.cat(opacities, 1) > 0.4) & (points < limit).all(-1)
        boxes = compute_boxes(points + IMAGE_SIZE / 2, is_visible, scales)
        visible_count = is_visible.sum(-1)
        # The limbs of a person who is too large for this scale are background.
        visible_count *= boxes[..., 2] < 1.3 * MAX_SIDE
        is_positive = (visible_count >= _MIN_VISIBLE_JOINTS) & (boxes[..., 2] > 0.8 * MIN_SIDE)
        weight = functional.avg_pool2d(weight, STRIDE)[:, 0]
        return Composites(images, boxes, is_positive, (visible_count > 0) & ~is_positive, weight)

    def _draw_layer(self, layer: _Layer, count: int) -> tuple[Tensor, ...]:
        """Pixels, opacity, joints (from the image's centre), pixels per metre, and the weight."""
        indices = torch.multinomial(self._canvases.sampling_weight, count, replacement=True)
        canvases = self._canvases.select(indices)
        side = self.draw_uniform(math.log(layer.min_side), math.log(layer.max_side), count).exp()
        rotation = self.draw_rotations(count, uniform_fraction=0.15)[0]
        centre = self.draw_uniform(-0.45, 0.45, count, 1, 1, 2) * IMAGE_SIZE
        grid = transform_points(self._grid - centre, rotation.mT / side[:, None, None])
        grid *= 2 / CANVAS_EXTENT
        sources, decoy_count = convert_canvases(canvases.images), int(_DECOY_FRACTION * count)
        decoys = torch.rand(count, device=self.device).argsort()[:decoy_count]
        if layer.downsampling > 1:
            sources = functional.avg_pool2d(sources, layer.downsampling)
        sources[decoys] = self.draw_backgrounds(max(decoy_count, 1), sources.shape[-1])
        masks = self.draw_cutout_masks(canvases, 0.09, 0.8)
        masks *= self.draw_mask(layer.probability, count, 1, 1, 1)
        points = transform_points(canvases.points, rotation * side[:, None, None]) + centre
        weight = canvases.background_weight.index_fill(0, decoys, 1)
        return (
            sample_images(sources, grid),
            sample_images(masks, grid, "zeros"),
            points.index_fill(0, decoys, torch.nan),
            canvases.scales * side[:, None],
            weight[:, None, None, None],
        )


def _sample_at(alpha: Tensor, points: Tensor) -> Tensor:
    """The opacity at ``points`` (N, P, J, 2); 0 where they are NaN or outside the image."""
    return sample_images(alpha, (points * 2 / IMAGE_SIZE).nan_to_num(9.0), "zeros")[:, 0]


def compute_boxes(points: Tensor, is_visible: Tensor, scales: Tensor) -> Tensor:
    """The box (..., 5) around the visible ones of ``points`` (..., J, 2)."""
    low = points.masked_fill(~is_visible[..., None], 1e4).amin(-2)
    high = points.masked_fill(~is_visible[..., None], -1e4).amax(-2)
    side = torch.maximum(SPAN * scales, MARGIN * (high - low).amax(-1))
    pelvis, thorax, nose = (points[..., JOINT_INDEX[n], :] for n in ("pelvis", "thorax", "nose"))
    up = functional.normalize(torch.where(pelvis.isnan(), nose - thorax, thorax - pelvis), dim=-1)
    return torch.cat([(low + high) / 2, side[..., None], up], -1)
