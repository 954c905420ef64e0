"""Scores on the held-out canvases."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from deep import heatmaps
from deep.distillation.augmentation import convert_canvases
from deep.distillation.dataset import CANVAS_SIZE, CROP_SIZE, LIMBS, Canvases

_BATCH_SIZE = 64


def select_crops(canvases: Tensor) -> Tensor:
    """The crops at the centres of ``canvases``, as images."""
    margin = (CANVAS_SIZE - CROP_SIZE) // 2
    return convert_canvases(canvases[:, margin:-margin, margin:-margin])


def compute_limb_pcp(points: Tensor, expected: Tensor) -> float:
    """Strict, person-centric PCP over the limbs whose ends are labelled in ``expected``."""
    ends = torch.tensor(LIMBS, device=points.device)
    errors = (points - expected).norm(dim=-1)[:, ends].amax(-1)
    lengths = (expected[:, ends[:, 0]] - expected[:, ends[:, 1]]).norm(dim=-1)
    return float(100 * (errors <= lengths / 2).sum() / lengths.isfinite().sum())


@torch.no_grad()
def format_validation_scores(
    model: nn.Module, predict: Callable[[Tensor], Tensor], validation: Mapping[str, Canvases]
) -> str:
    """The limb PCP of each source. ``predict`` maps images to heatmaps."""
    was_training, scores = model.training, []
    model.eval()
    for name, canvases in validation.items():
        batches = canvases.images.split(_BATCH_SIZE)
        points = torch.cat([heatmaps.locate_peaks(predict(select_crops(b))) for b in batches])
        expected = canvases.points[:, 0, : points.shape[1]] + 0.5
        scores.append(f"{name} {compute_limb_pcp(points, expected):.1f}")
    model.train(was_training)
    return "limb PCP: " + ", ".join(scores)
