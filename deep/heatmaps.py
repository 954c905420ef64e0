"""Heatmaps (N, J, H, H), each a distribution over cells, held as logarithms."""

import math

import torch
from torch import Tensor

SIGMA = 1 / 40  # crops: the width of a labelled joint's Gaussian


def _compute_cell_centres(cell_count: int, like: Tensor) -> Tensor:
    return (torch.arange(cell_count, dtype=like.dtype, device=like.device) + 0.5) / cell_count


def normalise_logits(logits: Tensor) -> Tensor:
    return logits.flatten(2).log_softmax(-1).view(logits.shape)


def make_gaussians(points: Tensor, cell_count: int) -> Tensor:
    """The heatmaps of joints at ``points`` (N, J, 2)."""
    x, y = (((_compute_cell_centres(cell_count, points) - points[..., None]) / SIGMA) ** 2).unbind(
        2
    )
    return normalise_logits(-0.5 * (y[..., :, None] + x[..., None, :]))


def soft_argmax(heatmaps: Tensor) -> Tensor:
    mass = heatmaps.exp()
    return torch.stack([mass.sum(2), mass.sum(3)], dim=2) @ _compute_cell_centres(
        mass.shape[-1], mass
    )


def compute_confidence(heatmaps: Tensor) -> Tensor:
    """Each map's peak (N, J)."""
    return heatmaps.flatten(2).amax(-1).exp()


def compute_entropy(heatmaps: Tensor) -> Tensor:
    """Joint uncertainty (N, J): 0 for a single cell and 1 for a flat map."""
    return -(heatmaps.exp() * heatmaps).sum((2, 3)) / math.log(heatmaps[0, 0].numel())


def compute_label_entropy(cell_count: int) -> float:
    """The entropy of a label."""
    return float(compute_entropy(make_gaussians(torch.full((1, 1, 2), 0.5), cell_count)))


def locate_peaks(heatmaps: Tensor) -> Tensor:
    """The mean position (N, J, 2) within two cells of each maximum, which ignores other modes."""
    is_peak = (heatmaps == heatmaps.amax((2, 3), keepdim=True)).float()
    is_distant = torch.nn.functional.max_pool2d(is_peak, 5, 1, 2) == 0
    return soft_argmax(normalise_logits(heatmaps.masked_fill(is_distant, -1e4)))
