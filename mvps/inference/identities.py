"""Identities over a whole take: drop false tracks, and split or link the rest by body build."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.core.statistics import compute_median
from mvps.inference.joining import Rows
from mvps.inference.motion import compute_lengths, find_triangulated_rows
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import read_rows

_MIN_TRACK_SECONDS = 0.3  # triangulated, if the take continues without the track
_MIN_TWO_VIEW_SECONDS = 0.7  # two views of different people can agree for this long by chance,
_MIN_TWO_VIEW_DISTANCE, _MIN_FRAMES = 1.5, 5  # but not over these metres and frames
_MIN_ABSENCE = 0.3  # seconds without triangulation in which another person may take a track over
_MIN_BUILD_SECONDS = 0.5  # of triangulation, to measure a build
_MAX_SAMPLE_COUNT = 100  # frames from which a build is measured
_LONG_BONE_FRACTION = 0.4  # of the longest bone; shorter ones are too noisy to compare
_WIDTH_JOINTS = "left_shoulder", "left_hip"  # whose distance to the mirror joint is compared too
# Standard deviations of a log length: the overall size, and one bone relative to that size.
_POPULATION_SIGMAS = np.array([0.06, 0.045])
_POSTURE_SIGMAS = np.array([0.012, 0.018])  # between long measurements of one person
_ONE_SECOND_SIGMAS = np.array([0.02, 0.025])  # in addition, for one second of measurement
_SPLIT_SIGMAS = 4.0  # of difference in size
_MIN_SPLIT_SECONDS = 1.0
_MIN_LINK_ODDS = 3.5  # merging two people is worse than giving one person two identities
_MIN_LINK_MARGIN = 1.0  # log odds over the second-best person
_LINK_RADIUS, _MAX_HIDDEN_SPEED = 0.5, 3.0  # metres, and metres per second of absence


class _Segment(NamedTuple):
    """Consecutive ``rows`` of one person: the triangulated ``seconds``, the log bone lengths
    ``build``, and the ``times`` (2,) and ``positions`` (2, 3) of the first and last rows."""

    rows: Array
    seconds: float
    build: Array
    times: Array
    positions: Array


def link_identities(skeleton: Skeleton, tracked: Rows, timestamps: Array) -> list[Array]:
    """Return each person's ascending rows, in order of first appearance."""
    tracks = list(_select_real_tracks(tracked, timestamps))
    segments = [s for track in tracks for s in _split_track(skeleton, tracked, timestamps, *track)]
    segments.sort(key=lambda segment: segment.rows[0])
    people: list[_Segment] = []
    measured: list[int] = []
    for segment in segments:
        is_measured = segment.seconds >= _MIN_BUILD_SECONDS
        odds = np.array([_score_link(people[p], segment) for p in measured if is_measured])
        second, best = np.sort(np.append(odds, [-np.inf, -np.inf]))[-2:]
        # The more people a take has, the likelier it is that two of them have one build.
        min_odds = _MIN_LINK_ODDS + np.log(max(len(segments) - 1, 1)) / 2
        if best > max(min_odds, second + _MIN_LINK_MARGIN):
            person = measured[odds.argmax()]
            people[person] = _merge_segments(people[person], segment)
        else:
            measured += [len(people)] * is_measured
            people.append(segment)
    return [person.rows for person in people]


def _select_real_tracks(tracked: Rows, timestamps: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each track's rows and their triangulation mask, unless it is too short to be real."""
    frame_index, people = tracked
    order = np.argsort(people.person, kind="stable")
    starts = np.flatnonzero(np.diff(people.person[order])) + 1
    for rows in np.split(order, starts) if len(frame_index) else ():
        view_count = read_rows(people.view_count, rows)
        is_triangulated = find_triangulated_rows(view_count)
        count = is_triangulated.sum()
        min_seconds = _MIN_TRACK_SECONDS if view_count.max() > 2 else _MIN_TWO_VIEW_SECONDS
        window = timestamps[frame_index[rows[0]]] + np.array([-min_seconds, min_seconds])
        is_real = count >= np.diff(np.searchsorted(timestamps, window))[0] / 2
        if not is_real and count >= _MIN_FRAMES:
            poses = read_rows(people.joints, rows[is_triangulated])
            steps = np.nan_to_num(compute_median(np.diff(poses, axis=0), axis=1))
            # The median step ignores a single jump between two unrelated coincidences.
            is_real = compute_lengths(np.median(steps, axis=0)) * count >= _MIN_TWO_VIEW_DISTANCE
        if is_real:
            yield rows, is_triangulated


def _split_track(
    skeleton: Skeleton, tracked: Rows, timestamps: Array, rows: Array, is_triangulated: Array
) -> list[_Segment]:
    """Split a track after each absence across which the body's size changes."""
    times, anchored = timestamps[tracked.frame_index[rows]], np.flatnonzero(is_triangulated)
    starts = anchored[1:][np.diff(times[anchored]) > _MIN_ABSENCE]
    segments: list[_Segment] = []
    for part in np.split(np.arange(len(rows)), starts):
        segment = _measure_segment(
            skeleton, tracked, rows[part], times[part], is_triangulated[part]
        )
        if segments and not _has_other_size(segments[-1], segment):
            segment = _merge_segments(segments.pop(), segment)
        segments.append(segment)
    # A brief segment that contradicts the rest of its track was a false match between views.
    min_seconds = min(_MIN_SPLIT_SECONDS, max(segment.seconds for segment in segments))
    return [segment for segment in segments if segment.seconds >= min_seconds]


def _measure_segment(
    skeleton: Skeleton, tracked: Rows, rows: Array, times: Array, is_triangulated: Array
) -> _Segment:
    anchored = rows[is_triangulated]
    sample = np.append(anchored[:: len(anchored) // _MAX_SAMPLE_COUNT + 1], anchored[-1])
    poses = read_rows(tracked.people.joints, sample)
    poses[read_rows(tracked.people.view_count, sample) < 2] = np.nan
    lengths = compute_lengths(poses - poses[:, list(skeleton.parents)])
    # Mirror bones are pooled, because sides are not settled yet.
    length = compute_median(np.concatenate([lengths, lengths[:, skeleton.twins]]), axis=0)
    prior, index = np.array(skeleton.lengths), np.arange(len(length))
    is_long = prior >= _LONG_BONE_FRACTION * np.nanmax(prior, initial=0)
    is_wide = np.isin(skeleton.joints, _WIDTH_JOINTS)
    widths = compute_lengths(poses[:, is_wide] - poses[:, skeleton.twins[is_wide]])
    length = np.append(length[is_long & (skeleton.twins >= index)], compute_median(widths, axis=0))
    seconds = len(anchored) * float(np.diff(times).min()) if len(times) > 1 else 0.0
    build = np.log(np.where(length > 0, length, np.nan))
    return _Segment(rows, seconds, build, times[[0, -1]], compute_median(poses[[0, -1]], axis=1))


def _merge_segments(first: _Segment, second: _Segment) -> _Segment:
    seconds = first.seconds + second.seconds
    build = first.build + (second.build - first.build) * second.seconds / (seconds or 1)
    return _Segment(
        np.concatenate([first.rows, second.rows]),
        seconds,
        np.where(np.isnan(build), np.fmax(first.build, second.build), build),
        np.array([first.times[0], second.times[1]]),
        np.array([first.positions[0], second.positions[1]]),
    )


def _compare_builds(first: _Segment, second: _Segment) -> tuple[Array, Array]:
    """Return the difference in size and then in each bone, and its variance for one person."""
    difference = second.build - first.build
    difference = difference[np.isfinite(difference)]
    size = difference.mean() if len(difference) else np.nan
    variance = 2 * _POSTURE_SIGMAS**2
    variance += _ONE_SECOND_SIGMAS**2 * (1 / first.seconds + 1 / second.seconds)
    return np.append(size, difference - size), np.repeat(variance, [1, len(difference)])


def _has_other_size(first: _Segment, second: _Segment) -> bool:
    if min(first.seconds, second.seconds) < _MIN_BUILD_SECONDS:
        return False
    difference, variance = _compare_builds(first, second)
    return bool(difference[0] ** 2 > _SPLIT_SIGMAS**2 * variance[0])


def _score_link(person: _Segment, segment: _Segment) -> float:
    """Return the log likelihood ratio that ``segment`` is the return of ``person``."""
    absence = segment.times[0] - person.times[1]
    distance = compute_lengths(segment.positions[0] - person.positions[1])
    if absence <= 0 or distance > _LINK_RADIUS + _MAX_HIDDEN_SPEED * absence:
        return -np.inf
    difference, variance = _compare_builds(person, segment)
    other = variance + np.repeat(2 * _POPULATION_SIGMAS**2, [1, len(difference) - 1])
    odds = np.log(other / variance) - difference**2 * (1 / variance - 1 / other)
    return float(np.nansum(odds) / 2)
