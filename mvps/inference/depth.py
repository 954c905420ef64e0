"""A person's distance from the only camera that sees them, from their apparent size."""

import numpy as np
import scipy  # submodules load on first use

from mvps.core.skeleton import Skeleton
from mvps.core.statistics import compute_median
from mvps.inference.engine import People
from mvps.inference.motion import compute_lengths, find_triangulated_rows
from mvps.runtime.arrays import Array

_MIN_FRAMES = 5  # triangulated, to measure the bones
_LONG_BONE_FRACTION = 0.6  # of the longest bone; shorter ones give a noisy size
_MIN_VISIBLE_FRACTION = 0.6  # of those bones
_SIZE_SIGMA = 0.04  # relative error of the distance that the apparent size gives
_SIZE_CORRELATION_TIME = 0.3  # seconds for which that error lasts
_BIAS_TIME = 1.0  # seconds for which a posture's foreshortening lasts
_TRIANGULATION_SIGMA = 0.15  # metres; the median range shifts as joints appear and disappear
_ACCELERATION_DENSITY = 1.0  # m^2/s^3, of a body's white-noise acceleration


def correct_single_view_depth(
    skeleton: Skeleton, centres: Array, people: People, timestamps: Array
) -> None:
    """Move the joints of the rows that only one view observed along their rays, in place."""
    is_anchored = find_triangulated_rows(people.view_count)
    ray_counts = (people.pair_side != 0).sum(axis=1)
    view = people.pair_view[np.arange(len(timestamps)), ray_counts.argmax(axis=1)]
    is_single = ~is_anchored & people.view_count.any(axis=1)
    if not is_single.any() or is_anchored.sum() < _MIN_FRAMES or not skeleton.bones:
        return
    parent, child = np.array(skeleton.bones).T
    lengths = compute_lengths(people.joints[:, parent] - people.joints[:, child])
    is_measured = np.minimum(people.view_count[:, parent], people.view_count[:, child]) >= 2
    length = compute_median(np.where(is_measured, lengths, np.nan), axis=0)
    is_long = length >= _LONG_BONE_FRACTION * np.nanmax(length, initial=0)
    parent, child, length = parent[is_long], child[is_long], length[is_long]
    for v in np.unique(view[is_single]):
        rows = is_single & (view == v)
        is_observed = (people.view_count >= np.where(is_anchored, 2, 1)[:, None]) & (
            rows | is_anchored
        )[:, None]
        offsets = np.where(is_observed[..., None], people.joints - centres[v], np.nan)
        ranges = compute_lengths(offsets)
        directions, distance = offsets / ranges[..., None], compute_median(ranges)
        # Foreshortening only shrinks a bone, so the larger apparent sizes are the informative ones.
        scales = compute_lengths(directions[:, parent] - directions[:, child]) / length
        scale = compute_median(np.where(scales >= compute_median(scales)[:, None], scales, np.nan))
        has_scale = (scale > 0) & (np.isfinite(scales).mean(axis=1) >= _MIN_VISIBLE_FRACTION)
        if (is_anchored & has_scale).sum() < _MIN_FRAMES:
            continue
        bias = _extrapolate_bias(timestamps, distance * scale, is_anchored & has_scale)
        measured = np.where(is_anchored, distance, bias / np.where(has_scale, scale, np.nan))
        weight = np.gradient(timestamps) / _SIZE_CORRELATION_TIME / (_SIZE_SIGMA * measured) ** 2
        weight[is_anchored] = _TRIANGULATION_SIGMA**-2
        estimate = _smooth_series(timestamps, np.nan_to_num(measured), np.nan_to_num(weight))
        factor = np.nan_to_num(estimate / distance, nan=1)[rows, None, None]
        people.joints[rows] = centres[v] + factor * (people.joints[rows] - centres[v])


def _extrapolate_bias(timestamps: Array, values: Array, is_known: Array) -> Array:
    """Interpolate ``values``, reverting to their median away from the known ones."""
    times, values = timestamps[is_known], values[is_known]
    median = np.median(values)
    after = np.searchsorted(times, timestamps).clip(1, len(times) - 1)
    gap = np.minimum(abs(timestamps - times[after - 1]), abs(times[after] - timestamps))
    return np.asarray(
        median + np.interp(timestamps, times, values - median) * np.exp(-gap / _BIAS_TIME)
    )


def _smooth_series(timestamps: Array, values: Array, weights: Array) -> Array:
    """Return the smoothing spline through weighted ``values``, at their timestamps."""
    intervals = np.diff(timestamps)
    before, after = 1 / intervals[:-1], 1 / intervals[1:]
    stencil = before, -before - after, after
    stiffness = 2 / ((intervals[:-1] + intervals[1:]) * _ACCELERATION_DENSITY)
    band = np.zeros((3, len(values)))
    band[0] = weights
    for i in range(3):
        for k in range(i, 3):
            band[k - i, i : i + len(stiffness)] += stiffness * stencil[i] * stencil[k]
    return np.asarray(scipy.linalg.solveh_banded(band, weights * values, lower=True))
