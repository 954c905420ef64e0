"""One boosting stage of a classifier, on new crops and newly mined negatives.

Negatives are drawn from all windows in proportion to their boosting weight, so hard ones come
up often, yet the stage is an unbiased step of AdaBoost over every window. Taking only the worst
false alarms would cost recall on the arms.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mvps.evidence.parts.boosting import MAX_LOG_WEIGHT, Trees, compute_margins, fit_boosted_trees
from mvps.evidence.parts.classifier import FLOOR, Classifier
from mvps.evidence.parts.planes import Planes
from mvps.evidence.parts.shape_context import compute_addresses, quantise_rotation, read_features
from mvps.runtime.arrays import Array
from mvps.runtime.jit import kernel
from mvps.training.crops import Crops

_NEGATIVES_PER_CROP = 10
_MAX_MINING_CROPS = 4000
_ROTATION_STRIDE = 4  # scanning for negatives dominates the cost of training
_EXCLUSION_CELLS, _EXCLUSION_ROTATIONS = 2.0, 2  # a window this close to a label is not a negative


@dataclass(frozen=True, eq=False)
class Target:
    """A classifier's candidate features and labelled instances.

    ``positions`` and ``axes`` are (crops, instances, 2), NaN where absent.
    ``is_positive_instance`` marks the positives, but no negative is mined near any instance.
    ``is_subject`` (instances,) marks those of the crop's central person.
    """

    features: Array
    rotations: int
    positions: Array
    axes: Array
    is_positive_instance: Array
    is_subject: Array


def build_samples(crops: Crops, positions: Array, rotation: Array, mask: Array) -> Array:
    """Rows (crop, x, y, rotation) for the ``positions`` (crops, instances, 2) in ``mask``."""
    limits = (crops.grid.columns - 0.5, crops.grid.rows - 0.5)
    crop, instance = np.nonzero(mask & ((positions > -0.5) & (positions < limits)).all(-1))
    cells = np.rint(positions[crop, instance]).astype(np.int64)
    return np.column_stack([crop, cells, rotation[crop, instance]])


def fit_trees(
    crops: Crops,
    features: Array,
    rotations: int,
    samples: Array,
    *,
    is_positive: Array,
    prior: Array,
    margin: Array,
    tree_count: int,
    rng: np.random.Generator,
) -> Classifier:
    """Boost new trees on ``samples`` of (crop, x, y, rotation)."""
    addresses = compute_addresses(features, crops.grid, rotations)
    values = read_features(crops.planes, crops.grid.stride, addresses, samples)
    fitted = fit_boosted_trees(values, is_positive, prior, margin, tree_count, rng)
    return Classifier(features[fitted.feature], fitted.threshold, fitted.leaf, rotations)


def compute_sample_margins(classifier: Classifier | None, crops: Crops, samples: Array) -> Array:
    """The margin, with no floor, at each of the ``samples`` (crop, x, y, rotation)."""
    if classifier is None:
        return np.zeros(len(samples))
    addresses = classifier.get_addresses(crops.grid).reshape(classifier.rotations, -1)
    values = read_features(crops.planes, crops.grid.stride, addresses, samples)
    rows = np.arange(len(values)).reshape(classifier.threshold.shape)
    return compute_margins(Trees(rows, classifier.threshold, classifier.leaf), values)


def fit_boosting_stage(
    previous: Classifier | None,
    *,
    target: Target,
    crops: Crops,
    tree_count: int,
    rng: np.random.Generator,
) -> Classifier | None:
    """``previous`` with more trees; unchanged if these crops do not show the part."""
    rotation = quantise_rotation(target.axes) % target.rotations
    is_positive_instance = target.is_positive_instance & np.isfinite(target.axes).all(-1)
    positives = build_samples(crops, target.positions, rotation, is_positive_instance)
    # Where the subject's part is unlabelled, it could be mined as a negative.
    is_labelled = (np.isfinite(target.positions + target.axes).all(-1) | ~target.is_subject).all(
        axis=1
    )
    mining_crops = rng.permutation(np.flatnonzero(is_labelled | (crops.source < 0)))
    mining_crops = np.sort(mining_crops[:_MAX_MINING_CROPS])
    if not len(positives) or not len(mining_crops):
        return previous
    mined = []
    for crop in mining_crops:
        scores = _score_rotation_sample(previous, target.rotations, crops.get_planes(crop), rng)
        mined.append(
            _mine_negatives(scores, target.positions[crop], rotation[crop], crop, rng.random())
        )
    negatives = np.concatenate(mined)
    scanned_count = scores[::_ROTATION_STRIDE].size * len(mining_crops)
    positive_margins = np.maximum(compute_sample_margins(previous, crops, positives), FLOOR)
    samples = np.concatenate([positives, negatives[:, :4].astype(np.int64)])
    stage = fit_trees(
        crops,
        target.features,
        target.rotations,
        samples,
        is_positive=np.arange(len(samples)) < len(positives),
        prior=np.append(
            np.full(len(positives), 1 / len(positives)), negatives[:, 5] / scanned_count
        ),
        margin=np.append(positive_margins, negatives[:, 4]),
        tree_count=tree_count,
        rng=rng,
    )
    return previous.concatenate(stage) if previous else stage


def _score_rotation_sample(
    classifier: Classifier | None, rotation_count: int, planes: Planes, rng: np.random.Generator
) -> Array:
    """Margins at every _ROTATION_STRIDE-th rotation from a random one; FLOOR at the others."""
    grid = planes.grid
    mask = np.zeros(rotation_count, bool)
    mask[rng.integers(min(_ROTATION_STRIDE, rotation_count)) :: _ROTATION_STRIDE] = True
    if classifier is not None:
        return classifier.score(planes, rotation_mask=mask)
    scores = np.full((rotation_count, grid.rows, grid.stride), FLOOR, np.float32)
    scores[mask, :, : grid.columns] = 0
    return scores


@kernel
def _mine_negatives(
    scores: Array, positions: Array, instance_rotations: Array, crop: int, phase: float
) -> Array:
    """Rows (crop, x, y, rotation, margin, windows represented). Overwrites ``scores``."""
    rotations, rows, stride = scores.shape
    for i in range(len(positions)):
        centre_x, centre_y = positions[i]
        if np.isfinite(centre_x + centre_y):
            for y in range(max(0, int(centre_y) - 3), min(rows, int(centre_y) + 4)):
                for x in range(max(0, int(centre_x) - 3), min(stride, int(centre_x) + 4)):
                    if (x - centre_x) ** 2 + (y - centre_y) ** 2 < _EXCLUSION_CELLS**2:
                        for r in range(
                            instance_rotations[i] - _EXCLUSION_ROTATIONS,
                            instance_rotations[i] + _EXCLUSION_ROTATIONS + 1,
                        ):
                            scores[r % rotations, y, x] = FLOOR
    flat = scores.ravel()
    active = np.flatnonzero(flat > FLOOR)
    weight = np.exp(np.minimum(flat[active], np.float32(MAX_LOG_WEIGHT)))
    cumulative = np.cumsum(weight)
    mined = np.zeros((min(_NEGATIVES_PER_CROP, len(active)), 6))
    for n in range(len(mined)):
        step = cumulative[-1] / len(mined)
        # A phase for each draw: evenly spaced draws would all fall in one column of the grid.
        threshold = (n + (phase + 0.618034 * n) % 1) * step
        index = min(np.searchsorted(cumulative, threshold), len(active) - 1)
        window = active[index]
        mined[n, :4] = crop, window % stride, window // stride % rows, window // (stride * rows)
        mined[n, 4], mined[n, 5] = flat[window], step / weight[index]
    return mined
