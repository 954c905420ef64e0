"""MRP-Net learns from the labels, and from the teacher's heatmaps of every joint."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from deep import heatmaps
from deep.checkpoint import save_network
from deep.distillation.augmentation import resize_images
from deep.distillation.batches import CropBatch, CropSampler
from deep.distillation.dataset import TrainingSet
from deep.distillation.optimization import (
    Budget,
    compute_masked_mean,
    enable_mixed_precision,
    optimize,
)
from deep.distillation.teacher import Teacher, compute_label_maps
from deep.distillation.validation import format_validation_scores
from deep.network import MRPNet
from deep.skeleton import JOINT_COUNT

_LABEL_FRACTION = 0.3  # of a labelled joint's target; the rest is the teacher's heatmap
_POSE_WEIGHT, _REPROJECTION_WEIGHT = 2.0, 4.0
_CONVOLUTION_RATE, _DENSE_RATE = 2e-3, 8e-4
_REPLAY_DELAY = 8  # batches


def _run_network(network: MRPNet, images: Tensor) -> tuple[Tensor, Tensor]:
    """The heatmaps, and the encoder's output."""
    with enable_mixed_precision(images.device):
        encoded, decoded = network.extract_features(images.permute(0, 2, 3, 1))
        return network.compute_heatmaps(decoded), encoded.float()


def _compute_mean_distance(points: Tensor, expected: Tensor) -> Tensor:
    distances = (points - expected.nan_to_num()).norm(dim=-1)
    return compute_masked_mean(distances, expected[..., 0].isfinite())


def compute_student_loss(network: MRPNet, batch: CropBatch, teacher_maps: Tensor | None) -> Tensor:
    log_maps, encoded = _run_network(network, batch.images)
    targets, mask = compute_label_maps(batch, log_maps.shape[-1])
    if teacher_maps is not None:
        label_fraction = torch.where(batch.absent, 1.0, _LABEL_FRACTION * mask)
        targets = teacher_maps.lerp(targets, label_fraction[..., None, None])
        mask = torch.ones_like(mask)
    count = log_maps.shape[1]
    cross_entropy = -(targets[:, :count] * log_maps).sum((2, 3))
    pose, projected = network.regression(encoded)
    body_maps = log_maps[:, :JOINT_COUNT].detach()
    points, confidence = heatmaps.soft_argmax(body_maps), heatmaps.compute_confidence(body_maps)
    return (
        compute_masked_mean(cross_entropy, mask[:, :count])
        + _POSE_WEIGHT * _compute_mean_distance(pose, batch.pose)
        + _REPROJECTION_WEIGHT * _compute_mean_distance(projected, batch.points[:, :JOINT_COUNT])
        + _compute_mean_distance(network.fusion(pose.detach(), points, confidence), batch.pose)
    )


def _draw_batches(
    sampler: CropSampler, teacher: Teacher | None, batch_size: int, size: int
) -> Iterator[tuple[CropBatch, Tensor | None]]:
    """The teacher costs more than the student, so each batch is used again later, mirrored."""
    replay: deque[tuple[CropBatch, Tensor]] = deque()
    while True:
        batch, maps = sampler.draw_batch(batch_size), None
        if teacher is not None:
            maps = resize_images(teacher(batch.images).exp(), size // 4)
            maps /= maps.sum((2, 3), keepdim=True)
        batch = batch._replace(images=resize_images(batch.images, size))
        yield batch, maps
        if maps is not None:
            replay.append((sampler.mirror_batch(batch), maps[:, sampler.flip_indices].flip(3)))
        if len(replay) > _REPLAY_DELAY:
            yield replay.popleft()


def train_student(
    network: MRPNet,
    teacher: Teacher | None,
    training_set: TrainingSet,
    budget: Budget,
    output_path: Path,
    log: Callable[[str], None],
) -> None:
    """Writes ``network`` to ``output_path`` at each report. ``teacher`` must be frozen."""
    sampler, size = CropSampler(training_set), network.metadata.variant.size
    network.to(sampler.device).train()
    network.metadata.level, network.metadata.trained_on = "joint", training_set.provenance

    def compute_losses() -> Iterator[Tensor]:
        for batch, teacher_maps in _draw_batches(sampler, teacher, budget.batch_size, size):
            batch = batch._replace(images=sampler.augment_colours(batch.images))
            yield compute_student_loss(network, batch, teacher_maps)

    def predict(images: Tensor) -> Tensor:
        return _run_network(network, resize_images(images, size))[0]

    def report(progress: str) -> None:
        scores = format_validation_scores(network, predict, training_set.validation)
        log(f"student {progress}; {scores}")
        save_network(output_path, network)

    learning_rates = [
        *((part, _CONVOLUTION_RATE) for part in (network.backbone, network.localisation)),
        *((part, _DENSE_RATE) for part in (network.neck, network.regression, network.fusion)),
    ]
    optimize(learning_rates, compute_losses(), budget.seconds, report)
    network.eval()
