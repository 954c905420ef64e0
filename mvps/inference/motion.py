"""Measurements of one person's poses (T, J, 3) over time."""

from collections.abc import Sequence

import numpy as np

from mvps.core.statistics import compute_median
from mvps.runtime.arrays import Array

_MIN_TRIANGULATED_FRACTION = 0.2  # of the joints, to fix a person's position
_TRANSLATION_JOINT_COUNT = 7
TRUNK_JOINTS = "left_shoulder", "right_shoulder", "left_hip", "right_hip"


def compute_lengths(vectors: Array) -> Array:
    """Return the norms of ``vectors`` (..., 3), several times faster than ``np.linalg.norm``."""
    return np.asarray(np.sqrt(np.einsum("...d,...d->...", vectors, vectors)))


def find_triangulated_rows(view_count: Array) -> Array:
    """Return the mask of the rows in which two views fix the person's position."""
    return np.asarray((view_count >= 2).mean(axis=1) >= _MIN_TRIANGULATED_FRACTION)


def compute_translation(poses: Array) -> Array:
    """Return the whole body's displacement (T, 3) since the first frame: the cumulative median
    step of a few joints. Zero for a skeleton with too few joints to separate it from theirs."""
    stride = poses.shape[1] // _TRANSLATION_JOINT_COUNT + 1
    steps = np.diff(poses[:, ::stride], axis=0, prepend=np.nan)
    return np.nan_to_num(compute_median(steps, axis=1)).cumsum(axis=0) * (steps.shape[1] > 2)


def compute_trunk_twist(poses: Array, names: Sequence[str]) -> Array:
    """Return the angle (T,) between the shoulder and hip axes in degrees; NaN where unknown."""
    if not set(TRUNK_JOINTS) <= set(names):
        return np.full(len(poses), np.nan)
    trunk = poses[:, [names.index(name) for name in TRUNK_JOINTS]]
    shoulders, hips = trunk[:, 0] - trunk[:, 1], trunk[:, 2] - trunk[:, 3]
    sine, cosine = compute_lengths(np.cross(shoulders, hips)), (shoulders * hips).sum(axis=1)
    return np.asarray(np.degrees(np.arctan2(sine, cosine)))


def compute_moving_average(values: Array, radius: int) -> Array:
    """Return the mean along the first axis over ``radius`` rows on each side, fewer at the ends."""
    sums, index = np.zeros((len(values) + 1, *values.shape[1:])), np.arange(len(values))
    np.cumsum(values, axis=0, out=sums[1:])
    start, stop = np.maximum(index - radius, 0), np.minimum(index + radius + 1, len(values))
    return np.asarray(((sums[stop] - sums[start]).T / (stop - start)).T)
