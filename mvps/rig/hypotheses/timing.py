"""Views that are not synchronised: a time offset, another frame rate, or dropped frames.

Views are aligned one at a time with those already aligned, from a table of costs by frame and lag.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from mvps.core.statistics import compute_median
from mvps.rig.hypotheses.context import MIN_FIT_FRAME_COUNT, Candidate, Changes, Context, Finding
from mvps.rig.hypotheses.lags import compute_lag_table, estimate_search_reach, get_frame_step
from mvps.rig.hypotheses.poses import fit_rotation
from mvps.rig.sample import compute_mean, select_evenly
from mvps.rig.validation import TIMING_THRESHOLDS, is_improvement, select_held_out
from mvps.rig.views import UNBOUNDED, TimeSegment
from mvps.runtime.arrays import Array

TimeMap: TypeAlias = tuple[TimeSegment, ...]

_ANCHOR_COUNT, _TEST_FRAME_COUNT = 64, 144
_PARAMETER_PENALTY = 3.0  # in log error summed over the anchors, for a rate or a jump
_MIN_VIEW_GAIN = 0.04  # in mean log error, that an offset must add to a rotation
_SHORT_TAKE_MARGIN, _LONG_LAG_MARGIN = 4.0, 2.0  # on the ratio by which the error must fall
_MIN_RUN_LENGTH = 6  # anchors with one lag
_MIN_OVERLAP = 35  # frames that two views must share after an offset
_MAX_RATE, _MAX_DRIFT = 2.6, 0.08
_FINE_STEPS, _FINE_REACH = (0.25, 0.05), 8  # frames, and steps on each side
_MIN_FRACTION = 0.12  # of a frame; a smaller one is within the fit's error
_MAX_MINOR_OFFSET = 1.5  # frames: free-running cameras differ by up to one however they are cut


def propose_time_maps(context: Context) -> Iterator[Candidate]:
    views = sorted(context.active_views, key=lambda view: context.view_errors[view])
    views, reach = sorted(views) if len(views) == 2 else views, estimate_search_reach(context)
    time_maps = _align_views(context, views, reach)
    inserting = [
        v for v, m in time_maps.items() if any(b.offset > a.offset for a, b in pairwise(m))
    ]
    if inserting:  # more likely, the reference dropped frames
        reordered = [inserting[0], *(view for view in views if view != inserting[0])]
        alternative = _align_views(context, reordered, reach)
        counts = [sum(len(m) > 1 for m in maps.values()) for maps in (time_maps, alternative)]
        if counts[1] <= counts[0]:
            views, time_maps = reordered, alternative
    if all(len(time_map) == 1 and time_map[0].rate == 1 for time_map in time_maps.values()):
        offsets = np.array([time_maps[view][0].offset for view in sorted(time_maps)])
        offsets = _round_offsets(context, offsets - find_majority_offset(offsets))
        time_maps = {
            v: (TimeSegment(o),) for v, o in zip(sorted(views), offsets.tolist(), strict=True)
        }
    changes = {v: {"time_map": m} for v, m in time_maps.items() if m != context.views[v].time_map}
    for view in list(changes):
        if _is_explained_by_rotation(context, changes, view):
            del changes[view]
    time_maps = {v: m if v in changes else context.views[v].time_map for v, m in time_maps.items()}
    if changes:
        findings = tuple(
            _describe_time_map(context, v, views[0], time_maps) for v in sorted(changes)
        )
        yield Candidate(changes, findings, len(changes))


def find_majority_offset(offsets: Array) -> float:
    """The offset that most cameras share to within a frame; of equals, the first camera's."""
    distances = np.abs(offsets - offsets[:, None])
    ranks = distances.sum(axis=1).round(6), (distances > 0).sum(axis=1), (distances > 1).sum(axis=1)
    return float(offsets[np.lexsort(ranks)[0]])


def _is_explained_by_rotation(context: Context, changes: Changes, view: int) -> bool:
    """Under steady motion, a calibration error mimics a time offset."""
    unshifted = context.apply_changes({v: change for v, change in changes.items() if v != view})
    if (
        not unshifted.consensus.systematic[view]
        or (rotation := fit_rotation(unshifted, view)) is None
    ):
        return False
    rotated, shift = unshifted.apply_changes(rotation), {view: changes[view]}
    rigs = rotated, unshifted.apply_changes(shift), rotated.apply_changes(shift)
    costs = np.array([rig.evaluation.anchor_costs[:, view] for rig in rigs])
    return not (compute_mean((costs[0] - costs[1:]).T) > (0, _MIN_VIEW_GAIN)).any()


def _align_views(context: Context, views: Sequence[int], reach: int) -> dict[int, TimeMap]:
    """Time maps that synchronise the ``views`` with the first."""
    sample = context.sample
    # A brief movement shows in too few of the sample's frames, so each view is tested on more.
    frames = select_evenly(sample.shared_frames, _TEST_FRAME_COUNT)
    held_out = np.concatenate([f[select_held_out(len(f))] for f in (frames, sample.frames)])
    anchors = select_evenly(np.setdiff1d(sample.shared_frames, held_out), _ANCHOR_COUNT)
    for index, view in enumerate(views[1:], 1):
        partners, current = views[:index], context.views[view].time_map
        time_map = _fit_coarse_map(context, view, partners, anchors, reach)
        time_map = _refine_map(context, view, partners, anchors, time_map)
        mapped = [_map_frames(context, view, m, frames) for m in (current, time_map)]
        table = compute_lag_table(context, view, partners, frames, np.column_stack(mapped))
        # In a short take, and at a lag that is long beside it, poses can match by chance.
        frame_count = len(sample.shared_frames)
        lag = np.nan_to_num(compute_median(np.abs(mapped[1] - mapped[0]))) / get_frame_step(context)
        margin = _SHORT_TAKE_MARGIN / frame_count + _LONG_LAG_MARGIN * (lag / frame_count) ** 2
        thresholds = tuple(t._replace(min_ratio=t.min_ratio + margin) for t in TIMING_THRESHOLDS)
        if is_improvement(table[:, :1], table[:, 1:], thresholds):
            context = context.apply_changes({view: {"time_map": time_map}})
    return {view: context.views[view].time_map for view in views}


def _fit_coarse_map(
    context: Context, view: int, partners: Sequence[int], anchors: Array, reach: int
) -> TimeMap:
    """The best of a constant lag, a line and a sequence of constant lags, in whole frames."""
    step = get_frame_step(context)
    frame_count = len(context.sample.shared_frames)
    reach = min(reach, frame_count // 2, max(frame_count - _MIN_OVERLAP, frame_count // 4))
    lags = step * np.arange(-reach, reach + 1)
    table = compute_lag_table(
        context, view, partners, anchors, anchors[:, None] + lags.astype(float)
    )
    # Lags differ in which anchors they can compare, so each anchor is set against its median.
    is_compared = np.isfinite(table)
    table = np.nan_to_num(table - compute_median(table)[:, None]) + 1e-6 * np.abs(lags)
    # The other models must win where the best constant lag applies, and not by a longer overlap.
    is_compared = is_compared[:, table.sum(axis=0).argmin()]
    if is_compared.sum() < MIN_FIT_FRAME_COUNT / 2:
        return context.views[view].time_map
    table, anchors = table[is_compared], anchors[is_compared]
    rows, totals = np.arange(len(anchors)), table.sum(axis=0)

    first, second = np.triu_indices(len(anchors), len(anchors) // 8 + 1)
    best_lags = lags[table.argmin(axis=1)]
    slopes = (best_lags[second] - best_lags[first]) / (anchors[second] - anchors[first])
    lines = best_lags[first, None] + slopes[:, None] * (anchors - anchors[first, None])
    columns = np.rint(lines / step).astype(np.int64) + reach
    is_inside = (columns >= 0) & (columns < len(lags))
    line_totals = np.sum(table[rows, columns.clip(0, len(lags) - 1)], axis=1, where=is_inside)
    line_totals[(1 + slopes < 1 / _MAX_RATE) | (1 + slopes > _MAX_RATE) | (slopes == 0)] = np.inf

    path, path_total = _find_lag_path(table)
    # A fractional lag alternates between its neighbours, and in an occlusion any lag may fit best.
    if np.ptp(path) <= 1 or np.diff(path).min() < 0 < np.diff(path).max():
        path_total = np.inf
    line_total = line_totals.min(initial=np.inf) + _PARAMETER_PENALTY
    if totals.min() <= min(line_total, path_total) + 1e-9:
        return (TimeSegment(float(lags[totals.argmin()])),)
    if line_total <= path_total:
        line = line_totals.argmin()
        offset = lines[line, 0] - slopes[line] * anchors[0]
        return (TimeSegment(float(offset), float(1 + slopes[line])),)
    segments = [TimeSegment(float(lags[path[0]]))]
    for index in np.flatnonzero(np.diff(path)).tolist():
        before, after = segments[-1], TimeSegment(float(lags[path[index + 1]]))
        gap = max(int(before.offset - after.offset), 0)
        bounds = anchors[max(index - 2, 0)] - gap, anchors[min(index + 3, len(anchors) - 1)] + gap
        first_view, second_view = (
            replace(context.views[view], time_map=(TimeSegment(s.offset),)) for s in (before, after)
        )
        stop, start = context.find_change_frame(
            view, partners, (first_view, second_view), bounds, gap
        )
        segments[-1:] = before._replace(stop=stop), after._replace(start=start)
    return tuple(segments)


def _find_lag_path(table: Array) -> tuple[Array, float]:
    """Viterbi's path through (anchors, lags), with a penalty for each change of lag."""
    totals, columns, pointers = table[0], np.arange(table.shape[1]), []
    for costs in table[1:]:
        jump_total = totals.min() + _PARAMETER_PENALTY
        pointers.append(np.where(totals <= jump_total, columns, totals.argmin()))
        totals = np.minimum(totals, jump_total) + costs
    path = [totals.argmin()]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    runs = np.split(path[::-1], np.flatnonzero(np.diff(path[::-1])) + 1)
    long_runs = [run for run in runs if len(run) >= _MIN_RUN_LENGTH] or runs
    column, merged = long_runs[0][0], []
    for run in runs:  # the anchors within a gap match some lag by chance
        column = run[0] if len(run) >= _MIN_RUN_LENGTH else column
        merged += [column] * len(run)
    jump_count = np.count_nonzero(np.diff(merged))
    total = table[np.arange(len(table)), merged].sum() + _PARAMETER_PENALTY * jump_count
    return np.array(merged), float(total)


def _refine_map(
    context: Context, view: int, partners: Sequence[int], anchors: Array, time_map: TimeMap
) -> TimeMap:
    """To a fraction of a frame, by a grid search over the shifts at the first and last anchor."""
    fractions = (anchors - anchors[0]) / np.ptp(anchors)
    grid, rows = np.arange(-_FINE_REACH, _FINE_REACH + 1), np.arange(len(anchors))
    first, last = (shifts.ravel() for shifts in np.meshgrid(grid, grid))
    columns = (
        np.rint(first[:, None] + (last - first)[:, None] * fractions).astype(int) + _FINE_REACH
    )
    for step in _FINE_STEPS if get_frame_step(context) == 1 else ():
        mapped = _map_frames(context, view, time_map, anchors)[:, None] + step * grid
        table = compute_lag_table(context, view, partners, anchors, mapped)
        table[np.isnan(table).any(axis=1)] = 0
        has_rate = time_map[0].rate != 1
        penalty = np.inf if len(time_map) > 1 else _PARAMETER_PENALTY * (not has_rate)
        totals = table[rows, columns].sum(axis=1) + np.where(first != last, penalty, 0)
        best = (totals + 1e-6 * (np.abs(first) + np.abs(last))).argmin()
        slope = float(step * (last - first)[best] / np.ptp(anchors))
        shift = float(step * first[best] - slope * anchors[0])
        time_map = tuple(s._replace(offset=s.offset + shift, rate=s.rate + slope) for s in time_map)
    if time_map[0].rate != 1:
        return time_map
    offsets = _round_offsets(context, np.array([segment.offset for segment in time_map])).tolist()
    return tuple(s._replace(offset=o) for s, o in zip(time_map, offsets, strict=True))


def _round_offsets(context: Context, offsets: Array) -> Array:
    """Footage cannot be interpolated, so it takes the nearest frame."""
    is_whole = context.sample.is_from_footage | (np.abs(offsets - np.rint(offsets)) < _MIN_FRACTION)
    return np.where(is_whole, np.rint(offsets), offsets.round(2)) + 0.0


def _map_frames(context: Context, view: int, time_map: TimeMap, frames: Array) -> Array:
    return replace(context.views[view], time_map=time_map).map_frames(frames)


def _describe_time_map(
    context: Context, view: int, reference: int, time_maps: Mapping[int, TimeMap]
) -> Finding:
    name, time_map, fps = context.format_views([view]), time_maps[view], context.sample.take.fps
    offset, rate, _, stop = time_map[0]
    if stop != UNBOUNDED:
        jumps = "; ".join(
            f"{'drops' if b.offset < a.offset else 'inserts'} {abs(b.offset - a.offset):g} "
            f"at about frame {a.stop}"
            for a, b in pairwise(time_map)
        )
        cause = f"The frames of {name} are numbered without regard to time: it {jumps}."
        remedy = "Record with timestamps, or number the frames by their times."
        return Finding("dropped_frames", (view,), cause, "This run corrected the numbers.", remedy)
    if rate != 1:
        reference_name = context.format_views([reference])
        cause = (
            f"The frame rate of {name} is {rate:.4f} times that of {reference_name}: "
            f"{rate * fps:.4g} fps, if the other has {fps:.4g} fps."
        )
        if abs(rate - 1) < _MAX_DRIFT:
            cause += " Its clock drifts, or it drops single frames."
        action = f"This run corrected that, and the result has the frames of {reference_name}."
        remedy = "Check that --fps is that camera's rate."
        return Finding("frame_rate", (view,), cause, action, remedy)
    offsets = ",".join(
        f"{context.cameras[v].name}={segments[0].offset:g}"
        for v, segments in sorted(time_maps.items())
        if segments[0].offset and segments == (TimeSegment(segments[0].offset),)
    )
    cause = f"The files of {name} have a time offset of {offset:g} frames from the other cameras'."
    remedy = f"Trim them, or pass --offsets {offsets}."
    is_minor = abs(offset) <= _MAX_MINOR_OFFSET
    return Finding("out_of_step", (view,), cause, "This run corrected it.", remedy, is_minor)
