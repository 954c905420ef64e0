"""Algorithm 2: the fusion network learns last, from the frozen branches' outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from deep import kinematics, losses
from deep.adaptation import step_optimizers
from deep.network import MRPNet
from deep.prediction import Predictor
from deep.samples import Batch, Cropper, Example
from deep.schedule import Schedule

ADAPTATION_CROPS = 400  # enough for a network that was only fine-tuned
_DEFAULT_RATES = {"source": 1e-3, "target": 1e-3}
# At higher rates, a few crops with noisy single-view pseudo-labels cause forgetting.
SELF_TRAINING_RATES = {"source": 1e-5, "target": 1e-4}
_BATCH_SIZE, _EPOCH_COUNT = 64, 20
_CHUNK_SIZE = 64  # crops that are held at a time
_ROLL_SIGMA, _POSE_NOISE = (
    0.15,
    0.03,
)  # radians; metres on the regressed pose, so that it is not memorised


def train_fusion(
    network: MRPNet,
    source: Sequence[Example],
    target: Sequence[Example],
    cropper: Cropper,
    crop_count: int,
    schedule: Schedule,
    rates: Mapping[str, float] = _DEFAULT_RATES,
) -> None:
    """Train on ``crop_count`` crops each of ``source`` and of the pseudo-labelled ``target``.

    Only ``schedule.seed`` and ``schedule.quiet`` are used.
    """
    predictor, rng = Predictor(network), np.random.default_rng(schedule.seed)
    datasets = {"source": source, "target": [example for example in target if example.weight.any()]}
    inputs = {
        kind: _predict_inputs(predictor, examples, cropper, crop_count, rng, network.device)
        for kind, examples in datasets.items()
        if len(examples)
    }
    parameters = list(network.fusion.requires_grad_(True).parameters())
    optimizers = {kind: torch.optim.Adam(parameters, rates[kind], fused=True) for kind in inputs}
    schedule = replace(
        schedule, steps=-(-_EPOCH_COUNT * crop_count // _BATCH_SIZE), checkpoint=None
    )
    for _, rng in schedule.run("fusion", network, optimizers):
        for kind, columns in inputs.items():
            pose, points, confidence, labels, weight = _draw_batch(columns, rng)
            fused = network.fusion(pose, points, confidence)
            step_optimizers({optimizers[kind]: losses.compute_mean_distance(fused, labels, weight)})


def _predict_inputs(
    predictor: Predictor,
    examples: Sequence[Example],
    cropper: Cropper,
    count: int,
    rng: Generator,
    device: torch.device,
) -> list[Tensor]:
    parts = []
    for start in range(0, count, _CHUNK_SIZE):
        crops = cropper.draw(examples, min(_CHUNK_SIZE, count - start), rng)
        prediction, batch = (
            predictor([crop.image for crop in crops]),
            Batch.from_examples(crops, device),
        )
        inputs = (
            torch.from_numpy(x).to(device)
            for x in (prediction.pose, prediction.points, prediction.confidence)
        )
        parts.append([*inputs, batch.pose, batch.weight])
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def _draw_batch(columns: list[Tensor], rng: Generator) -> list[Tensor]:
    """A batch of the stored inputs, rolled, and mirrored with probability 0.5."""
    rows = torch.from_numpy(rng.integers(len(columns[0]), size=_BATCH_SIZE))
    pose, points, confidence, labels, weight = (column[rows] for column in columns)
    if rng.random() < 0.5:
        pose, labels = kinematics.mirror_pose(pose), kinematics.mirror_pose(labels)
        points, flip_indices = kinematics.mirror_points(points), kinematics.FLIP_INDICES
        confidence, weight = confidence[:, flip_indices], weight[:, flip_indices]
    angles = pose.new_tensor(rng.normal(0, _ROLL_SIGMA, (_BATCH_SIZE, 1)) * (0, 0, 1))
    roll = kinematics.build_rotations(torch.stack([angles.cos(), angles.sin()], dim=-1))
    pose = pose + pose.new_tensor(rng.normal(0, _POSE_NOISE, pose.shape))
    return [pose @ roll, points @ roll[:, :2, :2], confidence, labels @ roll, weight]
