"""Costs by lag, and the cheap probes that decide whether timing is searched at all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvps.rig.hypotheses.context import MIN_FIT_FRAME_COUNT, Context
from mvps.rig.sample import compute_block_medians, compute_mean
from mvps.rig.views import TimeSegment
from mvps.runtime.arrays import Array

PROBE_SECONDS = 0.08  # the lag at which sparse detections are compared
_MAX_LAG = 1000  # frames
_PROBE_BLOCK_LENGTH = 8  # sample frames
_MIN_PROBE_GAIN = 0.3  # in log error, for a block to suggest another lag
_MIN_BLOCK_COST_RISE = 0.9  # over the best block's, for a block to suggest a lag beyond the probes
_MIN_DISTANT_RISE = 0.05  # at the farthest probes, for lag 0 to be a minimum at all
_MIN_PROBED_FRACTION = 0.3  # of the distant probes, which sparse detections lack
_MIN_SINGLE_GAIN = 0.5  # in log error, for one frame to suggest another lag
_MAX_FOOTAGE_ERROR = 0.18  # pose radii
_MIN_PROBE_STANDARD_ERRORS = 2.0
_MIN_VIEW_GAIN = 0.04  # in mean log error, below which an offset is not worth a search


def compute_probe_lag(fps: float) -> int:
    return max(round(PROBE_SECONDS * fps), 1)


def get_frame_step(context: Context) -> int:
    return int(np.gcd.reduce(np.diff(context.sample.take.frames)))


def compute_lag_table(
    context: Context, view: int, partners: Sequence[int], anchors: Array, view_frames: Array
) -> Array:
    unmapped = replace(context.views[view], time_map=(TimeSegment(),))
    return context.compute_cost_table(view, unmapped, partners, anchors, view_frames)


def estimate_search_reach(context: Context) -> int:
    """The frames within which a better lag may lie, from a few probes; 0 without a sign of one.

    In synchronised views, the error rises about equally at a lag and at its opposite.
    """
    sample, views = context.sample, context.active_views
    if len(sample.frames) < MIN_FIT_FRAME_COUNT:
        return 0
    # More detections in footage are costly, and its fractional offsets cannot be applied.
    is_costly, lag, consensus = (
        sample.is_from_footage,
        compute_probe_lag(sample.take.fps),
        context.consensus,
    )
    if (
        consensus.outliers.any()
        or not consensus.agreeing.any()
        or (context.has_gross_error and not is_costly)
    ):
        return _MAX_LAG
    lags = get_frame_step(context) * np.array([0, 1, -1, lag, -lag, 4 * lag, -4 * lag])
    ranked_views, reach = sorted(views, key=lambda view: context.view_errors[view]), 0
    for view in ranked_views if is_costly else ranked_views[1:]:
        partners = [v for v in ranked_views if v != view][: None if is_costly else 1]
        mapped = context.views[view].map_frames(sample.frames)[:, None] + lags
        table = compute_lag_table(context, view, partners, sample.frames, mapped)
        rises = table[:, 1:] - table[:, :1]
        if np.isfinite(rises[:, 4:]).mean() > _MIN_PROBED_FRACTION and _has_unsynchronised_block(
            table
        ):
            return _MAX_LAG
        # Sparse detections are too few for statistics, and may catch one fast movement only.
        vote_count = (rises[:, 2:4] < -_MIN_SINGLE_GAIN).sum(axis=0).max()
        has_votes = vote_count >= (1 if len(views) == 2 else 3)
        if is_costly and (has_votes or context.view_errors[view] > _MAX_FOOTAGE_ERROR):
            return _MAX_LAG
        shift = _estimate_shift(rises[:, 2:4]) * lag
        if shift > lag / 2:
            return _MAX_LAG
        if shift > 0.6 if is_costly else shift or _estimate_shift(rises[:, :2]):
            reach = 2 * lag
    return reach


def _has_unsynchronised_block(table: Array) -> bool:
    """Whether lag 0, the first column, is no clear minimum in some part of the take."""
    rises = table[:, 1:] - table[:, :1]
    medians = compute_block_medians(np.c_[table[:, 0], rises], len(rises) // _PROBE_BLOCK_LENGTH)
    is_poor = medians[:, 0] > np.fmin.reduce(medians[:, 0]) + _MIN_BLOCK_COST_RISE
    distant_rises = [compute_mean(half[:, -2:]).mean() for half in np.array_split(rises, 2)]
    has_better_lag = (medians[:, 1:] < -_MIN_PROBE_GAIN).any()
    return bool(
        has_better_lag or is_poor.sum() >= 2 or np.less(distant_rises, _MIN_DISTANT_RISE).any()
    )


def _estimate_shift(rises: Array) -> float:
    """From the rises of the cost (F, 2) at opposite lags: the distance of their parabola's vertex,
    as a fraction of the lag; 0 if it is insignificant or gains little."""
    sides = [rise[np.isfinite(rise)] for rise in rises.T]
    if min(map(len, sides)) < 3:
        return 0.0
    low, high = sorted(float(side.mean()) for side in sides)
    standard_error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))
    is_significant = high - low > _MIN_PROBE_STANDARD_ERRORS * standard_error
    has_gain = (high - low) ** 2 > 8 * _MIN_VIEW_GAIN * (high + low)
    return (high - low) / max(2 * (high + low), 1e-9) if is_significant and has_gain else 0.0
