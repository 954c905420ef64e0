"""The one held-out test that every correction of the rig must pass."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mvps.runtime.arrays import Array

MIN_HELD_OUT_COUNT = 4  # frames
_BLOCK_COUNT = 24
MIN_STANDARD_ERRORS = 3.0
_DEFAULT_DEVIATION = 0.3  # of one frame's log error, where too few frames measure it
_MAX_BONE_VARIATION_RATIO, _BONE_VARIATION_SLACK = 1.15, 0.015


class Threshold(NamedTuple):
    """The error must fall by the factor ``min_ratio`` and by ``min_difference``, to ``max_error``
    or less. Errors are in pose radii."""

    min_ratio: float
    min_difference: float
    max_error: float = math.inf

    def is_met(self, before: Array | float, after: Array | float) -> Array:
        minimum = np.maximum(self.min_ratio * after, after + self.min_difference)
        return np.asarray((before > minimum) & (after <= self.max_error))


# One threshold of a set suffices. A detector's bias differs between views, and a free camera can
# absorb 25 mm of it. So a change of geometry must gain more than that, or leave very little error.
_PRECISE_ERROR = 0.04
GEOMETRY_THRESHOLDS = (
    Threshold(1.75, 0.06),
    Threshold(2.3, 0.012),
    Threshold(1.5, 0.012, _PRECISE_ERROR),
)
# One or two parameters cannot absorb that bias in three or more views.
LENS_THRESHOLDS = (
    Threshold(1.43, 0.06),
    Threshold(1.6, 0.012),
    Threshold(1.2, 0.005, _PRECISE_ERROR),
)
# With two views, a free camera absorbs all of it.
TWO_VIEW_THRESHOLDS = Threshold(1.43, 0.08), Threshold(3.0, 0.012), Threshold(1.7, 0.015, 0.032)
TIMING_THRESHOLDS = (Threshold(1.08, 0.002),)


def select_held_out(frame_count: int) -> Array:
    """A mask over rising frames. Neighbouring frames repeat each other's errors, so blocks of them
    alternate between fitting and testing."""
    return np.asarray(
        np.arange(frame_count) * min(_BLOCK_COUNT, frame_count) // frame_count % 2 == 1
    )


def is_improvement(
    costs_before: Array,
    costs_after: Array,
    thresholds: tuple[Threshold, ...],
    bone_variations: tuple[float, float] = (0.0, 0.0),
    is_fitted: bool = True,
    min_standard_errors: float = MIN_STANDARD_ERRORS,
) -> bool:
    """A paired test on log errors (F, V) of the changed views, over the held-out frames.

    Rays that meet prove little with two cameras, so the ``bone_variations`` before and after must
    not rise either. Unless the change ``is_fitted`` to some frames, all are held out.
    """
    held_out = select_held_out(len(costs_before))[:, None] | (not is_fitted)
    is_compared = held_out & np.isfinite(costs_before - costs_after) & (costs_before != costs_after)
    counts = is_compared.sum(axis=1)
    if (frame_count := np.count_nonzero(counts)) < (MIN_HELD_OUT_COUNT if is_fitted else 1):
        return False
    before, after = (
        np.sum(costs, axis=1, where=is_compared)[counts > 0] / counts[counts > 0]
        for costs in (costs_before, costs_after)
    )
    gains = before - after
    error_before, error_after = math.exp(before.mean()), math.exp(after.mean())
    deviation = gains.std(ddof=1) if frame_count >= MIN_HELD_OUT_COUNT else _DEFAULT_DEVIATION
    return bool(
        gains.mean() > min_standard_errors * deviation / math.sqrt(frame_count)
        and any(threshold.is_met(error_before, error_after) for threshold in thresholds)
        and bone_variations[1]
        <= _MAX_BONE_VARIATION_RATIO * bone_variations[0] + _BONE_VARIATION_SLACK
    )
