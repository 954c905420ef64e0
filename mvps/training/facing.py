"""Training the classifiers of the facing direction."""

from __future__ import annotations

from functools import partial

import numpy as np

from mvps.evidence.parts.anatomy import FACING_AXES, FACING_KINDS
from mvps.evidence.parts.classifier import Classifier
from mvps.training.classifiers import build_samples, compute_sample_margins, fit_trees
from mvps.training.crops import JOINTS, Crops
from mvps.training.stage import StageTrainers
from mvps.training.targets import sample_facing_features

_MIN_COMPONENT = 0.4  # of the unit facing vector; a smaller one is ambiguous


def build_facing_trainers() -> StageTrainers:
    return {
        f"{name}/{kind}": partial(fit_facing_stage, kind=kind, axis=axis)
        for kind in FACING_KINDS
        for axis, name in enumerate(FACING_AXES)
    }


def fit_facing_stage(
    previous: Classifier | None,
    crops: Crops,
    tree_count: int,
    rng: np.random.Generator,
    *,
    kind: str,
    axis: int,
) -> Classifier | None:
    """Add trees that predict the sign of ``crops.facing[:, axis]`` around joints of one kind."""
    positions = crops.joints[:, [j for j, name in enumerate(JOINTS) if name.endswith(kind)]]
    positions = np.tile(positions, (1, 2, 1))
    positions += rng.normal(0, 0.7, positions.shape)
    is_distinct = np.abs(crops.facing[:, axis, None]) > _MIN_COMPONENT
    samples = build_samples(crops, positions, np.zeros(positions.shape[:2], int), is_distinct)
    is_positive = crops.facing[samples[:, 0], axis] > 0
    if is_positive.all() or not is_positive.any():
        return previous
    margin = compute_sample_margins(previous, crops, samples)
    prior = 1 / np.bincount(is_positive)[is_positive * 1]
    features = sample_facing_features(rng)
    stage = fit_trees(
        crops,
        features,
        1,
        samples,
        is_positive=is_positive,
        prior=prior,
        margin=margin,
        tree_count=tree_count,
        rng=rng,
    )
    return previous.concatenate(stage) if previous else stage
