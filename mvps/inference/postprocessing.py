"""From per-frame people to finished tracks: identities, sides, depth, smoothing and confidence."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # submodules load on first use

from mvps.inference.confidence import compute_track_features, predict_confidence
from mvps.inference.depth import correct_single_view_depth
from mvps.inference.engine import People
from mvps.inference.identities import link_identities
from mvps.inference.sides import correct_sides
from mvps.inference.tracks import Tracks
from mvps.inference.trajectory import MAX_GAP_SECONDS, Trajectory, smooth_trajectory
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import iterate_blocks, read_rows
from mvps.runtime.errors import InputError

WINDOW = 10_000  # frames of one person that are processed at once
_WINDOW_MARGIN = 5.0  # seconds of context on each side of a window


class SmoothedTracks(NamedTuple):
    """One row per person and frame; ``frame_index`` indexes the tracked frames."""

    frame_index: Array
    person: Array
    joints: Array
    confidence: Array
    expected_error: Array


class Span(NamedTuple):
    """One ``person``'s tracked ``rows`` between two long gaps, and every ``frame_index`` from the
    first row's to the last's."""

    person: int
    rows: Array
    frame_index: Array


def describe_filter(smooth: str | float, fps: float) -> str:
    """Return a description of the filter for a methods section. Raise if ``smooth`` is invalid."""
    if smooth == "auto":
        return "adaptive zero-lag smoothing spline with outlier rejection and bone lengths"
    if smooth == "none":
        return "none"
    if isinstance(smooth, str) or not 0 < smooth < fps / 2:
        raise InputError(
            f"smooth must be auto, none or a cut-off under {fps / 2:g} Hz, "
            f"half the frame rate, got {smooth!r}"
        )
    return f"second-order Butterworth at {smooth:g} Hz, run forwards and backwards"


def smooth_tracks(tracks: Tracks, smooth: str | float = "auto") -> SmoothedTracks:
    """Return the finished tracks, with identities from 0.

    Only the result is held in memory: the rows may be on disk, and are read by windows."""
    spans = find_spans(tracks)
    lengths = [len(span.frame_index) for span in spans]
    frame_index = np.concatenate([np.empty(0, np.int64), *(span.frame_index for span in spans)])
    order = np.argsort(frame_index, kind="stable")
    person = np.repeat(np.array([span.person for span in spans], np.int64), lengths)[order]
    shape = len(frame_index), len(tracks.skeleton.joints)
    result = SmoothedTracks(
        frame_index[order], person, np.empty((*shape, 3)), *np.empty((2, *shape), np.float32)
    )
    for span, rows in zip(spans, np.split(order.argsort(), np.cumsum(lengths)), strict=False):
        for indices, trajectory, window in iterate_windows(tracks, span, smooth == "auto"):
            features = compute_track_features(tracks, trajectory)
            confidence, expected_error = predict_confidence(
                "track", features, trajectory.joints, trajectory.view_count
            )
            result.joints[rows[indices]] = trajectory.joints[window]
            result.confidence[rows[indices]] = confidence[window]
            result.expected_error[rows[indices]] = expected_error[window]
        for joint in range(0 if isinstance(smooth, str) else shape[1]):
            result.joints[rows, joint] = _apply_butterworth(
                result.joints[rows, joint], tracks.timestamps[span.frame_index], float(smooth)
            )
    non_empty = np.flatnonzero(result.confidence.any(axis=1))
    for block in iterate_blocks(result.joints, len(non_empty)) if len(non_empty) < shape[0] else ():
        for column in result:
            column[block] = column[non_empty[block]]
    return SmoothedTracks(*(column[: len(non_empty)] for column in result))


def find_spans(tracks: Tracks) -> list[Span]:
    """Split each person's rows at the gaps that are too long to fill."""
    spans, frame_index = [], tracks.rows.frame_index
    for person, rows in enumerate(link_identities(tracks.skeleton, tracks.rows, tracks.timestamps)):
        gaps = np.flatnonzero(np.diff(tracks.timestamps[frame_index[rows]]) > MAX_GAP_SECONDS)
        for part in np.split(rows, gaps + 1):
            spans.append(
                Span(person, part, np.arange(frame_index[part[0]], frame_index[part[-1]] + 1))
            )
    return spans


def iterate_windows(
    tracks: Tracks, span: Span, smooth: bool
) -> Iterator[tuple[Array, Trajectory, slice]]:
    """Yield each window's indices into the span, its trajectory with margins, and the slice of
    that trajectory without them."""
    timestamps, count = tracks.timestamps[span.frame_index], len(span.frame_index)
    centres = np.array([camera.centre for camera in tracks.cameras])
    observed_indices = tracks.rows.frame_index[span.rows] - span.frame_index[0]
    for indices in np.array_split(np.arange(count), count // WINDOW + 1):
        limits = timestamps[indices[[0, -1]]] + [-_WINDOW_MARGIN, _WINDOW_MARGIN]
        start, stop = np.searchsorted(timestamps, limits)
        # A frame in a gap takes the next observed row, with no views.
        next_row = np.searchsorted(observed_indices, np.arange(start, stop))
        rows = slice(next_row[0], next_row[-1] + 1)
        people = People(*(_read_column(column, span.rows[rows]) for column in tracks.rows.people))
        times = timestamps[observed_indices[rows]]
        correct_sides(tracks.skeleton, tracks.body, centres, people, times, tracks.tells_sides)
        correct_single_view_depth(tracks.skeleton, centres, people, times)
        if (is_gap := observed_indices[next_row] != np.arange(start, stop)).any():
            people = People(*(column[next_row - next_row[0]] for column in people))
            people.view_count[is_gap] = 0
        trajectory = smooth_trajectory(
            tracks.skeleton, tracks.body, people, timestamps[start:stop], smooth
        )
        yield indices, trajectory, slice(indices[0] - start, indices[-1] + 1 - start)


def _read_column(column: Array, rows: Array) -> Array:
    """Read rows as 64-bit values, so that each kernel has one signature."""
    return read_rows(column, rows).astype(column.dtype.kind + "8", copy=False)


def _apply_butterworth(path: Array, timestamps: Array, cutoff: float) -> Array:
    """Filter each run of finite frames in place. Skipped frame numbers are interpolated first."""
    if len(timestamps) < 3 or 2 * cutoff >= (rate := 1 / np.diff(timestamps).min()):
        return path
    sections = _design_butterworth(cutoff, rate)
    ticks = ((timestamps - timestamps[0]) * rate).round().astype(int)
    edges = np.flatnonzero(np.diff(np.isfinite(path[:, 0]), prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        run = ticks[start:stop] - ticks[start]
        uniform = [np.interp(np.arange(run[-1] + 1), run, axis) for axis in path[start:stop].T]
        padding = min(run[-1], int(3 * rate / cutoff))
        path[start:stop] = scipy.signal.sosfiltfilt(sections, uniform, padlen=padding)[:, run].T
    return path


@lru_cache(1)
def _design_butterworth(cutoff: float, rate: float) -> Array:
    return np.asarray(scipy.signal.butter(2, cutoff, fs=rate, output="sos"))
