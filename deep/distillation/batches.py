"""Augmented crops for the pose networks: jittered, truncated, occluded and crowded."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from deep.distillation.augmentation import (
    Augmenter,
    compute_depth,
    convert_canvases,
    sample_images,
    transform_points,
)
from deep.distillation.dataset import CANVAS_EXTENT, CROP_SIZE, JOINT_INDEX, Canvases, TrainingSet
from deep.skeleton import HEATMAP_FLIP_INDICES, JOINT_COUNT

_NEGATIVE_STRIDE = 32  # every such crop shows no person


class CropBatch(NamedTuple):
    """``points`` (N, J, 2) are 0 to 1 across the crop; NaN where unlabelled or ``absent``."""

    images: Tensor
    points: Tensor
    pose: Tensor
    absent: Tensor


class CropSampler(Augmenter):
    """Draws crops of CROP_SIZE pixels, before colour augmentation."""

    def __init__(self, training_set: TrainingSet) -> None:
        super().__init__(training_set.backgrounds)
        self._canvases, self._grid = training_set.canvases, self.make_grid(CROP_SIZE)[None]
        self.flip_indices = torch.tensor(HEATMAP_FLIP_INDICES, device=self.device)

    def draw_batch(self, count: int) -> CropBatch:
        weights = self._canvases.sampling_weight
        canvases = self._canvases.select(torch.multinomial(weights, count, replacement=True))
        rotation, is_mirrored = self.draw_rotations(count, uniform_fraction=0.12)
        is_misplaced = self.draw_mask(0.3, count, 1, 1)  # also children and close-ups
        log_zoom = torch.where(
            is_misplaced,
            self.draw_uniform(-0.55, 0.6, count, 1, 1),
            self.draw_normal(0.12, count, 1, 1),
        )
        linear = rotation * (log_zoom + self.draw_normal(0.06, count, 2, 1)).exp()
        shift = self.draw_normal(0.04, count, 1, 2) * (1 + is_misplaced)
        # A crop may be centred on the whole of a person whose legs are out of view.
        has_no_legs = canvases.absent[:, JOINT_INDEX["left_knee"], None]
        offset = has_no_legs * self.draw_uniform(-0.1, 0.22, count, 1).relu()
        shift = shift - (linear[..., 1] * offset)[:, None]
        points = canvases.points[:, 0] @ linear.mT + shift
        pose = torch.cat([canvases.pose[..., :2] @ rotation.mT, canvases.pose[..., 2:]], -1)

        frame = self._draw_frame_bounds(count)
        grid = self._grid.maximum(frame[:, None, None, 0]).minimum(frame[:, None, None, 1])
        canvas_grid = transform_points(grid - shift[:, None], torch.linalg.inv_ex(linear)[0])
        backgrounds = self.draw_backgrounds(count, CROP_SIZE)
        images = self._composite(canvases, canvas_grid, backgrounds)
        images, is_covered = self._occlude(images, points, backgrounds.roll(1, 0))
        is_black = (compute_depth(self._grid, frame) < 0) & self.draw_mask(0.4, count, 1, 1)
        images = images.masked_fill_(is_black[:, None], 0)
        absent = (
            canvases.absent | is_covered | (compute_depth(points[:, None], frame)[:, 0] < -0.01)
        )

        images[1::_NEGATIVE_STRIDE] = backgrounds[1::_NEGATIVE_STRIDE]
        absent[1::_NEGATIVE_STRIDE], pose[1::_NEGATIVE_STRIDE] = True, torch.nan
        points = torch.where(absent[..., None], torch.nan, points + 0.5)
        is_mirrored = is_mirrored[:, None, None]
        return CropBatch(
            images,
            torch.where(is_mirrored, points[:, self.flip_indices], points),
            torch.where(is_mirrored, pose[:, self.flip_indices[:JOINT_COUNT]], pose),
            torch.where(is_mirrored[..., 0], absent[:, self.flip_indices], absent),
        )

    def mirror_batch(self, batch: CropBatch) -> CropBatch:
        points, pose = (
            batch.points[:, self.flip_indices],
            batch.pose[:, self.flip_indices[:JOINT_COUNT]],
        )
        points[..., 0], pose[..., 0] = 1 - points[..., 0], -pose[..., 0]
        return CropBatch(batch.images.flip(3), points, pose, batch.absent[:, self.flip_indices])

    def _draw_frame_bounds(self, count: int) -> Tensor:
        """The part (N, 2, 2) of each crop that lies inside the camera's frame."""
        # For the left, top, right and bottom: the probability, and the range of the distance.
        edges = (0.04, 0.03, 0.4), (0.04, 0.15, 0.45), (0.04, 0.03, 0.4), (0.12, -0.05, 0.45)
        distances = [
            torch.where(
                self.draw_mask(probability, count), self.draw_uniform(low, high, count), 0.5
            )
            for probability, low, high in edges
        ]
        bounds = torch.stack(distances, -1).view(count, 2, 2)
        bounds[:, 0] *= -1
        return bounds

    def _composite(self, canvases: Canvases, grid: Tensor, backgrounds: Tensor) -> Tensor:
        """Photos are cropped tightly, so the rest is replicated, reflected or replaced."""
        count, sources = len(grid), convert_canvases(canvases.images)
        mode = self.draw_uniform(0, 1, count, 1, 1, 1)
        low, high = canvases.bounds[:, None, None].unbind(3)
        reflected = 2 * grid.maximum(low).minimum(high) - grid
        images = sample_images(
            sources, torch.where(mode < 0.2, reflected, grid) * 2 / CANVAS_EXTENT
        )
        cutouts = self.draw_cutout_masks(canvases, 0.1, 0.4)
        cutout_alpha = sample_images(cutouts, grid * 2 / CANVAS_EXTENT, "zeros")
        feather = self.draw_uniform(0.005, 0.08, count, 1, 1)
        alpha = (1 + compute_depth(grid, canvases.bounds) / feather).clamp_(0, 1)[:, None]
        alpha = torch.where(mode > 0.75, cutout_alpha, alpha).masked_fill_(mode < 0.4, 1)

        # A bystander is another crop's person, moved aside, and behind or in front.
        distance = (
            self.draw_uniform(0.2, 0.5, count, 1, 1) * self.draw_normal(1, count, 1, 1).sign()
        )
        offset = torch.stack([distance, self.draw_normal(0.08, count, 1, 1)], -1)
        tight_cutouts = self.draw_cutout_masks(canvases, 0.06, 0.1)
        tight_alpha = sample_images(tight_cutouts, grid * 2 / CANVAS_EXTENT, "zeros")
        layers = torch.cat([images, tight_alpha], 1).roll(1, 0)
        bystanders = sample_images(layers, 2 * (self._grid + offset), "zeros")
        bystander_alpha = bystanders[:, 3:] * self.draw_mask(0.25, count, 1, 1, 1)
        bystander_alpha *= 1 - tight_alpha * self.draw_mask(0.7, count, 1, 1, 1)
        return backgrounds.lerp(images, alpha).lerp_(bystanders[:, :3], bystander_alpha)

    def _occlude(self, images: Tensor, points: Tensor, textures: Tensor) -> tuple[Tensor, Tensor]:
        """The occluded images, and the mask of the joints that lie well behind a desk.

        Joints behind a small ellipse keep their labels, so that heatmaps learn their spread.
        """
        count = len(images)
        offsets = self._grid - self.draw_uniform(-0.3, 0.3, count, 1, 1, 2)
        offsets = offsets / self.draw_uniform(0.03, 0.17, count, 1, 1, 2)
        is_occluded = (offsets.square().sum(-1) < 1) & self.draw_mask(0.3, count, 1, 1)
        slope = self.draw_normal(0.15, count, 1, 1)
        top = self.draw_uniform(-0.05, 0.3, count, 1, 1) + self.draw_mask(0.93, count, 1, 1) * 9
        is_occluded |= self._grid[..., 1] > top + slope * self._grid[..., 0]
        is_covered = points[..., 1] > (top + slope * points[:, None, :, 0])[:, 0] + 0.04
        return torch.where(is_occluded[:, None], textures, images), is_covered
