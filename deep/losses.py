"""Every loss, written to be minimised. A loss that applies to no joint is None."""

from __future__ import annotations

import torch
from torch import Tensor

from deep import heatmaps
from deep.network import Output
from deep.samples import Batch

_DISAGREEMENT_MARGIN = 0.5  # crops between the branches, on a background


def _compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor | None:
    """Weights are normalised, so that a loss does not fall when confidence does."""
    return (values * weight).sum() / weight.sum() if weight.any() else None


def compute_mean_distance(predicted: Tensor, labels: Tensor, weight: Tensor) -> Tensor | None:
    is_labelled = labels.isfinite().all(-1)
    return _compute_weighted_mean(
        (predicted - labels.nan_to_num()).norm(dim=-1), weight * is_labelled
    )


def compute_heatmap_loss(output: Output, batch: Batch) -> Tensor | None:
    """L_h: the divergence from the labels' Gaussians."""
    expected = heatmaps.make_gaussians(batch.points.nan_to_num(), output.heatmaps.shape[-1])
    return _compute_weighted_mean(
        (expected.exp() * (expected - output.heatmaps)).sum((2, 3)), batch.weight
    )


def compute_pose_loss(output: Output, batch: Batch) -> Tensor | None:
    """L_p, in metres."""
    return compute_mean_distance(output.pose, batch.pose, batch.weight)


def compute_reprojection_loss(output: Output, batch: Batch) -> Tensor | None:
    """Trains the camera's scale and shift, and the pose from 2D labels."""
    return compute_mean_distance(output.projected, batch.points, batch.weight)


def compute_agreement_loss(output: Output, batch: Batch) -> Tensor:
    """U."""
    return output.pose_uncertainty.mean()


def compute_disagreement_loss(output: Output, batch: Batch) -> Tensor:
    """Raises U, as far as a margin."""
    return torch.relu(_DISAGREEMENT_MARGIN - output.pose_uncertainty).mean()


def compute_in_view_loss(output: Output, batch: Batch) -> Tensor | None:
    """Lowers the entropy of joints in view, as far as a label's."""
    excess = output.joint_uncertainty - heatmaps.compute_label_entropy(output.heatmaps.shape[-1])
    return _compute_weighted_mean(excess.relu(), batch.weight > 0)


def compute_out_of_view_loss(output: Output, batch: Batch) -> Tensor | None:
    """Raises the entropy of absent joints."""
    return _compute_weighted_mean(1 - output.joint_uncertainty, batch.absent)
