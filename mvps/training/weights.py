"""Learning the weights of the pictorial structure's terms, as a structured SVM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.model import score_parts
from mvps.evidence.parts.spatial import Spatial
from mvps.evidence.parts.structure import Structure
from mvps.runtime.arrays import Array
from mvps.training.crops import Crops
from mvps.training.targets import compute_observer_joints

_BATCH_SIZE = 16
_LEARNING_RATE = 0.04
_LOSS_START, _LOSS_END = 1.2, 3.0  # cells from the label, over which a joint's loss rises to 1
_MARGIN = 1.0  # required for each unit of loss


def learn_weights(
    spatial: Spatial,
    classifiers: Mapping[str, Classifier],
    crops: Crops,
    indices: Array,
    parallel: Parallel,
) -> Spatial:
    """Averaged subgradient steps over crops that the classifiers have not seen."""
    skeleton = spatial.skeleton
    truth = compute_observer_joints(crops, skeleton)
    indices = indices[np.isfinite(truth[indices]).all(axis=(1, 2))]

    def compute_subgradient(model: Spatial, crop: int) -> Array:
        planes = crops.get_planes(crop)
        structure = Structure(model, score_parts(classifiers, skeleton, planes), crops.grid)
        distance = np.linalg.norm(structure.positions - truth[crop, :, None], axis=-1)
        loss = ((distance - _LOSS_START) / (_LOSS_END - _LOSS_START)).clip(0, 1)
        # Labels may lie beyond the model's reach, so the truth is the best pose near them.
        target, violator = (
            structure.find_best_layout(-4 * _MARGIN * loss),
            structure.find_best_layout(_MARGIN * loss),
        )
        return structure.compute_terms(target) - structure.compute_terms(violator)

    history = [spatial.weight]
    for batch in (
        np.array_split(indices, max(1, len(indices) // _BATCH_SIZE)) if len(indices) else []
    ):
        model = replace(spatial, weight=history[-1])
        step = np.mean(
            parallel(delayed(compute_subgradient)(model, crop) for crop in batch), axis=0
        )
        step = (step + step[skeleton.twins]) / 2
        history.append(np.maximum(history[-1] + _LEARNING_RATE * step, 0.05))
    return replace(spatial, weight=np.mean(history[len(history) // 2 :], axis=0))
