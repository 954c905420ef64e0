"""MRP-Net's own pseudo-labels, scored by each branch against the other on the mirrored image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from deep import heatmaps
from deep.prediction import ABSENT_ENTROPY, Predictor
from deep.samples import Example, make_unlabelled_example
from deep.skeleton import BODY17, PELVIS
from deep.variants import SPAN
from mvps.adapt.keyframes import Predictions, PseudoLabels
from mvps.core.poses import Poses
from mvps.core.take import ASSUMED_FPS
from mvps.runtime.arrays import Array


def predict_pseudo_labels(predictor: Predictor, crops: Sequence[Array], level: str) -> Predictions:
    """Algorithm 1's line 4 for the ``pose`` level, and Algorithm 3's for the ``joint`` level."""
    plain, mirrored = predictor(crops), predictor(crops, mirrored=True)
    distance = np.linalg.norm(plain.points - mirrored.projected, axis=-1)
    if level == "pose":
        distance += np.linalg.norm(plain.projected - mirrored.points, axis=-1)
        scores, is_absent = -distance.mean(axis=1, keepdims=True), np.zeros(distance.shape, bool)
    else:
        scores = -plain.joint_uncertainty * distance
        is_absent = plain.joint_uncertainty > ABSENT_ENTROPY
    # A label must be better than the prediction that it trains. The product of the two heatmaps
    # keeps only their common modes, where the mean of two soft-argmaxes lies between all modes.
    product = heatmaps.normalise_logits(torch.from_numpy(plain.heatmaps + mirrored.heatmaps))
    points = heatmaps.soft_argmax(product).numpy()
    pose = _move_to_points(
        (plain.fused + mirrored.fused) / 2, points, (plain.points + mirrored.points) / 2
    )
    confidence, rows = (plain.confidence + mirrored.confidence) / 2, np.arange(len(crops))
    poses = Poses(pose, confidence, rows, 0 * rows, BODY17.joints, ASSUMED_FPS)
    return Predictions(poses, points * predictor.size - 0.5, scores, is_absent)


def _move_to_points(pose: Array, points: Array, old_points: Array) -> Array:
    """``pose`` (N, J, 3), moved in the image plane as its ``old_points`` move to ``points``."""
    shift = SPAN * (points - old_points)
    return pose + np.pad(shift - shift[:, PELVIS, None], [(0, 0), (0, 0), (0, 1)])


def make_examples(crops: Sequence[Array], labels: PseudoLabels) -> list[Example]:
    """Every crop, with its trusted joints weighted by their confidence."""
    assert labels.points is not None and labels.absent is not None
    weights = labels.trusted * labels.poses.confidence
    rows = zip(crops, labels.points, labels.poses.joints, weights, labels.absent, strict=True)
    return [Example(*make_unlabelled_example(crop)[:2], *rest) for crop, *rest in rows]
