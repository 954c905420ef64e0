"""The detector's loss, validation and training."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from deep.detector.composites import Composites, CompositeSampler
from deep.detector.network import (
    REFERENCE_SIDE,
    PersonDetector,
    compute_cell_centres,
    decode_outputs,
    save_detector,
)
from deep.distillation.dataset import Canvases, TrainingSet
from deep.distillation.optimization import Budget, enable_mixed_precision, optimize

_SIGMA, _MIN_SIGMA = 0.05, 5.0  # of the score's Gaussian: crop sides; pixels
_IGNORED_RADIUS = 0.2  # crop sides around a person of whom too little is visible
_OFFSET_WEIGHT, _SIDE_WEIGHT, _UP_WEIGHT = 20.0, 10.0, 3.0
_BACKBONE_RATE, _HEAD_RATE = 4e-4, 1.5e-3
_MIN_SCORE, _MATCH_RADIUS = 0.25, 0.15  # of a detection; crop sides from the label
_VALIDATION_COUNT = 128  # images


def compute_detection_loss(outputs: Tensor, batch: Composites) -> Tensor:
    """Cross-entropy against a Gaussian at each centre, and L1 on the box under that Gaussian."""
    cells = compute_cell_centres(outputs)
    centres, sides = batch.boxes[..., :2, None, None], batch.boxes[..., 2, None, None]
    squared_distances = (cells - centres).square().sum(2)
    sigmas = (_SIGMA * sides).clamp(min=_MIN_SIGMA)
    gaussians = (-0.5 * squared_distances / sigmas**2).exp() * batch.is_positive[..., None, None]
    target, person = gaussians.max(1)
    boxes = batch.boxes.gather(1, person.flatten(1)[..., None].expand(-1, -1, 5))
    centre, side, up = boxes.mT.unflatten(2, target.shape[1:]).split([2, 1, 2], 1)
    # A large person covers more cells, but counts little more than a small one.
    person_weight = (_MIN_SIGMA / (_SIGMA * side[:, 0])).clamp(max=1) ** 1.5
    is_near = squared_distances < (_IGNORED_RADIUS * sides) ** 2
    is_ignored = (is_near & batch.is_ignored[..., None, None]).any(1)
    weight = torch.where(target > 0.01, person_weight, batch.background_weight * ~is_ignored)
    score_loss = functional.binary_cross_entropy_with_logits(
        outputs[:, 0], target, weight, reduction="sum"
    )
    up_errors = (outputs[:, 4:] - up.nan_to_num()).abs() * up.isfinite()
    errors = (
        _OFFSET_WEIGHT * (outputs[:, 1:3] - (centre - cells) / side).abs().mean(1)
        + _SIDE_WEIGHT * (outputs[:, 3] - (side[:, 0] / REFERENCE_SIDE).log()).abs()
        + _UP_WEIGHT * up_errors.mean(1)
    )
    box_loss = (errors * target.square() * person_weight).sum()
    return (score_loss + box_loss) / batch.is_positive.sum().clamp(min=1)


def count_matches(outputs: Tensor, batch: Composites) -> Tensor:
    """The counts of people, of those detected, of detections, and of those on a person."""
    scores, boxes = decode_outputs(outputs)
    is_peak = (scores == functional.max_pool2d(scores, 3, 1, 1)) & (scores > _MIN_SCORE)
    distances = (boxes[:, None, :2] - batch.boxes[..., :2, None, None]).norm(dim=2)
    is_match = (distances < _MATCH_RADIUS * batch.boxes[..., 2, None, None]) & is_peak[:, None]
    is_detected = is_match.flatten(2).any(2) & batch.is_positive
    is_correct = (is_match & (batch.is_positive | batch.is_ignored)[..., None, None]).any(1)
    return torch.stack([m.sum() for m in (batch.is_positive, is_detected, is_peak, is_correct)])


def train_detector(
    detector: PersonDetector,
    training_set: TrainingSet,
    budget: Budget,
    output_path: Path,
    log: Callable[[str], None],
) -> None:
    """Writes ``detector`` to ``output_path`` at each report."""
    sampler = CompositeSampler(training_set.canvases, training_set.backgrounds)
    held_out = Canvases(*map(torch.cat, zip(*training_set.validation.values(), strict=True)))
    held_out = held_out._replace(sampling_weight=1 / held_out.background_weight)  # mostly photos
    validation_sampler = CompositeSampler(held_out, training_set.backgrounds)
    validation = [
        validation_sampler.draw_batch(budget.batch_size)
        for _ in range(-(-_VALIDATION_COUNT // budget.batch_size))
    ]
    detector.to(sampler.device).train()
    # The first layers' features are general already, and their gradients cost the most.
    for module in (detector.backbone.embedder, detector.backbone.stages[0]):
        module.requires_grad_(False)
    detector.trained_on = training_set.provenance

    def predict(batch: Composites) -> Tensor:
        with enable_mixed_precision(sampler.device):
            return detector(batch.images.permute(0, 2, 3, 1))

    def compute_losses() -> Iterator[Tensor]:
        while True:
            batch = sampler.draw_batch(budget.batch_size)
            yield compute_detection_loss(predict(batch), batch)

    @torch.no_grad()
    def report(progress: str) -> None:
        detector.eval()
        counts = torch.stack([count_matches(predict(b), b) for b in validation]).sum(0)
        detector.train()
        recall, precision = (counts[1::2] / counts[::2].clamp(min=1)).tolist()
        log(f"detector {progress}; recall {recall:.3f}, precision {precision:.3f}")
        save_detector(output_path, detector)

    learning_rates = [
        (module, _BACKBONE_RATE if module is detector.backbone else _HEAD_RATE)
        for module in detector.children()
    ]
    optimize(learning_rates, compute_losses(), budget.seconds, report)
    detector.eval()
