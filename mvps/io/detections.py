"""The type that every keypoint format is read into."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvps.io.limits import MAX_DETECTIONS, MAX_FRAMES, MAX_JOINTS, check_limit
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import iterate_blocks, read_rows
from mvps.runtime.errors import InputError

_MAX_FILLED_GAP = 1000  # frames after a detection that count as covered without one


@dataclass(frozen=True, eq=False)
class Detections:
    """One camera's ``points`` (N, J, 3) and their ``frame`` (N,).

    ``covered_frames`` are the frames that the detector processed, with or without a detection.
    """

    points: Array
    frame: Array
    covered_frames: Array
    joint_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        check_limit(self.points.shape[1], MAX_JOINTS, "joints")
        # Trackers pad every frame to the total number of individuals.
        is_present = np.empty(len(self.frame), bool)
        for block in iterate_blocks(self.points):
            is_present[block] = np.isfinite(read_rows(self.points, block)[..., 0]).any(axis=1)
        counts = np.unique(self.frame[is_present], return_counts=True)[1]
        check_limit(counts.max(initial=0), MAX_DETECTIONS, "detections in one frame")


def infer_covered_frames(frames: Array) -> Array:
    """The frames that a detector processed, for a format that omits those without detections.

    Only the start of a long gap is filled, so that cost does not grow with the frame numbers.
    """
    if not len(frames := np.unique(frames)):
        return frames
    check_limit(int(np.ptp(frames)) + 1, MAX_FRAMES, "frames from the first to the last")
    step = max(1, np.gcd.reduce(frames - frames[0]))
    counts = np.append(np.diff(frames) // step, 1).clip(max=_MAX_FILLED_GAP)
    offsets = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(np.repeat(frames, counts) + step * offsets)


def has_keypoints(values: Any) -> bool:
    """False for an absent, empty, all-zero or all-NaN person, whose length means nothing."""
    for value in values or ():  # noqa: SIM110 (a generator is slower here)
        if value and value == value:
            return True
    return False


@np.errstate(over="raise")
def stack_detections(people: Sequence[Any], joint_count: int = 0) -> Array:
    """Each person's x, y and confidence, flat or in rows, as (N, ``joint_count``, 3).

    Detectors write an undetected joint as (0, 0).
    """
    if not people:
        return np.empty((0, 0, 3), np.float32)
    try:
        groups = [np.array(people, np.float32)]
    except ValueError:  # their shapes differ
        groups = [np.array([values], np.float32) for values in people]
    for row in (group[0] for group in groups):
        if row.size % 3 or row.shape[1:] not in ((), (3,)) or not row.ndim:
            raise InputError(f"{row.size} numbers are not a list of x, y and confidence")
    counts = {group[0].size // 3 for group in groups} | ({joint_count} if joint_count else set())
    if len(counts) > 1:
        raise InputError(f"some people have {min(counts)} joints and others {max(counts)}")
    points = np.concatenate(groups, axis=None).reshape(len(people), -1, 3)
    points[(points[..., 0] == 0) & (points[..., 1] == 0), 2] = 0
    return points
