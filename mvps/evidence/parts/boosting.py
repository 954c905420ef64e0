"""Gentle AdaBoost on byte features, with small complete trees.

Node n of a tree sends a sample to node 2n + 2 if its feature is above the threshold, else to
2n + 1. Splits minimise weighted squared error (Gini), on histograms.
"""

from typing import NamedTuple

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_fastmath, kernel

DEPTH = 3
NODES, LEAVES = 2**DEPTH - 1, 2**DEPTH
LEAF_UNIT = 1 / 256  # margin per step of an int8 leaf
_BIN_COUNT = 64
_LANE_COUNT = 16  # features whose histograms are filled and searched in one vector
MAX_LOG_WEIGHT = 4.5  # bounds the influence of a mislabelled sample


class Trees(NamedTuple):
    """``feature`` and ``threshold`` are (trees, NODES); ``leaf`` is (trees, LEAVES)."""

    feature: Array
    threshold: Array
    leaf: Array


def fit_boosted_trees(
    values: Array,
    is_positive: Array,
    prior: Array,
    margin: Array,
    tree_count: int,
    rng: np.random.Generator,
    *,
    shrinkage: float = 0.35,
    features_per_tree: int = 320,
    samples_per_tree: int = 12000,
    max_log_weight: float = MAX_LOG_WEIGHT,
) -> Trees:
    """Fit int8 ``values`` (features, samples) to boolean labels.

    ``prior`` is each sample's weight at a margin of 0, and ``margin`` what earlier trees gave it.
    A tree's splits are chosen on a random subset of features and a weighted draw of samples.
    Its leaves are fitted to all samples.
    """
    sign = np.where(is_positive, 1.0, -1.0).astype(np.float32)
    prior, margin = prior.astype(np.float32), margin.astype(np.float32)
    fitted = Trees(
        np.empty((tree_count, NODES), np.int64),
        np.empty((tree_count, NODES), np.int8),
        np.empty((tree_count, LEAVES), np.int8),
    )
    for feature, threshold, leaf in zip(*fitted, strict=True):
        weight = prior * np.exp(np.minimum(-sign * margin, max_log_weight))
        sample_indices, sample_weight = _resample(weight, samples_per_tree, rng.random())
        feature_indices = rng.choice(
            len(values), min(features_per_tree, len(values)), replace=False
        )
        _fit_tree(
            values, feature_indices, sample_indices, sample_weight, is_positive, feature, threshold
        )
        leaf_indices = find_leaves(values, feature, threshold)
        total = np.bincount(leaf_indices, weight, LEAVES) + 1e-4 * weight.sum()
        mean = np.bincount(leaf_indices, weight * sign, LEAVES) / total
        leaf[:] = np.rint(shrinkage * mean / LEAF_UNIT).clip(-127, 127)
        margin += (leaf * np.float32(LEAF_UNIT))[leaf_indices]
    return fitted


@kernel
def compute_margins(fitted: Trees, values: Array) -> Array:
    """The summed votes for each column of ``values``: about half the log odds."""
    votes = np.zeros(values.shape[1])
    for t in range(len(fitted.leaf)):
        votes += fitted.leaf[t][find_leaves(values, fitted.feature[t], fitted.threshold[t])]
    return votes * LEAF_UNIT


@kernel
def find_leaves(values: Array, feature: Array, threshold: Array) -> Array:
    """The leaf that each sample reaches."""
    leaf_indices = np.empty(values.shape[1], np.int64)
    for i in range(len(leaf_indices)):
        node = 0
        for _ in range(DEPTH):
            node = 2 * node + 1 + (values[feature[node], i] > threshold[node])
        leaf_indices[i] = node - NODES
    return leaf_indices


@kernel
def _resample(weight: Array, count: int, phase: float) -> tuple[Array, Array]:
    """Systematic resampling; samples heavier than one step are kept with their own weight."""
    step = weight.sum() / count if count < len(weight) else 0.0
    sample_indices = np.empty(len(weight), np.uint32)
    resampled_weight = np.empty(len(weight), np.float32)
    sample_count, remainder = 0, phase * step
    for i in range(len(weight)):
        remainder += min(weight[i], step)
        if remainder >= step:
            remainder -= step
            sample_indices[sample_count], resampled_weight[sample_count] = i, max(weight[i], step)
            sample_count += 1
    return sample_indices[:sample_count], resampled_weight[:sample_count]


@jit_no_fastmath
def _fit_tree(
    values: Array,
    feature_indices: Array,
    sample_indices: Array,
    weight: Array,
    is_positive: Array,
    feature: Array,
    threshold: Array,
) -> None:
    group_count = -(-len(feature_indices) // _LANE_COUNT)
    # Padding lanes stay zero, so they never split.
    bins = np.zeros((group_count, len(sample_indices), _LANE_COUNT), np.uint8)
    for f in range(len(feature_indices)):
        row, column = values[feature_indices[f]], bins[f // _LANE_COUNT, :, f % _LANE_COUNT]
        for i in range(len(sample_indices)):
            column[i] = (row[sample_indices[i]] + 128) >> 2
    # The third axis is the class, then the bin.
    histograms = np.zeros((group_count, NODES, 2 * _BIN_COUNT, _LANE_COUNT), np.float32)
    node, members = np.zeros(len(sample_indices), np.int64), np.empty(len(sample_indices), np.int64)
    sizes = np.zeros(NODES + LEAVES, np.int64)
    gains, splits = np.empty(_LANE_COUNT, np.float32), np.empty(_LANE_COUNT, np.int32)
    for n in range(NODES):
        if n % 2 or n == 0:
            # Only the smaller child is counted; its sibling is the parent minus that.
            smaller_node, count = n + (n > 0 and sizes[n + 1] < sizes[n]), 0
            for i in range(len(sample_indices)):
                members[count] = i
                count += node[i] == smaller_node
            for g in range(group_count):
                node_histogram = histograms[g, smaller_node]
                parent_histogram = histograms[g, n // 2]
                sibling_histogram = histograms[g, 2 * n + 1 - smaller_node]
                _fill_histogram(
                    bins[g], members[:count], sample_indices, weight, is_positive, node_histogram
                )
                for b in range(2 * _BIN_COUNT if n else 0):
                    for k in range(_LANE_COUNT):
                        sibling_histogram[b, k] = max(
                            parent_histogram[b, k] - node_histogram[b, k], np.float32(0)
                        )
        best_gain, best, best_bin = -1.0, 0, 0
        for g in range(group_count):
            _find_best_splits(histograms[g, n], gains, splits)
            for k in range(min(_LANE_COUNT, len(feature_indices) - g * _LANE_COUNT)):
                if gains[k] > best_gain:
                    best_gain, best, best_bin = gains[k], g * _LANE_COUNT + k, splits[k]
        feature[n], threshold[n] = feature_indices[best], 4 * best_bin + 3 - 128
        for i in range(len(sample_indices)):
            if node[i] == n:
                node[i] = 2 * n + 1 + (bins[best // _LANE_COUNT, i, best % _LANE_COUNT] > best_bin)
                sizes[node[i]] += 1


@jit_no_fastmath
def _fill_histogram(
    bins: Array,
    members: Array,
    sample_indices: Array,
    weight: Array,
    is_positive: Array,
    histogram: Array,
) -> None:
    flat = histogram.ravel()
    for i in members:
        start = np.uint64(is_positive[sample_indices[i]] * _BIN_COUNT * _LANE_COUNT)
        sample, increment = np.uint64(i), weight[i]
        for k in range(_LANE_COUNT):
            flat[start + np.uint64(bins[sample, k] * _LANE_COUNT + k)] += increment


@jit_no_fastmath
def _find_best_splits(histogram: Array, best: Array, split: Array) -> None:
    """For each lane, the gain of its best split and the last bin below that."""
    total, signed = np.zeros(_LANE_COUNT, np.float32), np.zeros(_LANE_COUNT, np.float32)
    below, signed_below = np.zeros(_LANE_COUNT, np.float32), np.zeros(_LANE_COUNT, np.float32)
    for b in range(_BIN_COUNT):
        for k in range(len(best)):
            total[k] += histogram[_BIN_COUNT + b, k] + histogram[b, k]
            signed[k] += histogram[_BIN_COUNT + b, k] - histogram[b, k]
    best[:], split[:] = 0, 0
    for b in range(_BIN_COUNT - 1):
        for k in range(len(best)):
            epsilon = np.float32(1e-5) * total[k] + np.float32(1e-30)  # avoids division by zero
            below[k] += histogram[_BIN_COUNT + b, k] + histogram[b, k]
            signed_below[k] += histogram[_BIN_COUNT + b, k] - histogram[b, k]
            above = signed[k] - signed_below[k]
            gain = signed_below[k] * signed_below[k] / (below[k] + epsilon)
            gain += above * above / (total[k] - below[k] + epsilon)
            split[k] = b if gain > best[k] else split[k]
            best[k] = gain if gain > best[k] else best[k]
