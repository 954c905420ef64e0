"""Key-frames and pseudo-labels, for any evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvps.core.poses import Poses
from mvps.runtime.arrays import Array

KEY_FRAME_FRACTION = 0.1
MIN_FRAME_COUNT = 30
_MAX_CROP_COUNT = 300  # people times views in the sample; it bounds the time for any take
_REJECTED_FRACTION = 0.25  # of each person's samples of each joint
_THRESHOLD_RANGE = 0.3, 0.7  # below the first is never trusted, and above the second always


@dataclass(frozen=True, eq=False)
class PseudoLabels:
    """A sample of a take's estimated ``poses``, and which joints (rows, J) are ``trusted``.

    ``everybody`` is the whole estimate, so that other people are not learned as background. Labels
    from single images also have ``points`` (rows, J, 2), and the joints that are surely ``absent``.
    """

    poses: Poses
    trusted: Array
    everybody: Poses
    points: Array | None = None
    absent: Array | None = None


class Predictions(NamedTuple):
    """A model's ``poses`` and ``points`` for single images, and confidence ``scores``: (rows, 1)
    for whole poses or (rows, J) for joints. ``hidden`` joints are predicted to be out of view."""

    poses: Poses
    points: Array
    scores: Array
    hidden: Array


class PseudoLabelCache:
    """Holds the best ``fraction`` of a model's predictions, refreshed ``every`` so many steps."""

    def __init__(self, predict: Callable[[], Predictions], fraction: float, every: int) -> None:
        self._predict, self._fraction, self.every = predict, fraction, every
        self._period = -1
        self._labels: PseudoLabels | None = None

    def at(self, step: int) -> PseudoLabels:
        if self._labels is None or step // self.every != self._period:
            poses, points, scores, hidden = self._predict()
            best = select_key_frames(scores, self._fraction)
            self._period = step // self.every
            self._labels = PseudoLabels(poses, best & ~hidden, poses, points, hidden & ~best)
        return self._labels


def sample_poses(poses: Poses, view_count: int) -> Poses:
    """The poses that adaptation scores and learns from."""
    return poses.select(
        select_diverse_rows(poses, max(_MAX_CROP_COUNT // view_count, MIN_FRAME_COUNT))
    )


def select_diverse_rows(poses: Poses, count: int) -> Array:
    """At most ``count`` ascending row indices that cover the take's people, times and poses."""
    rows = np.flatnonzero(np.isfinite(poses.joints[..., 0]).mean(axis=1) > 0.7)
    rows = rows[:: 1 + len(rows) // (20 * count)]  # bounds the cost
    if len(rows) <= count:
        return rows
    joints = poses.joints[rows]
    shape = np.nan_to_num(joints - np.nanmean(joints, axis=1, keepdims=True)).reshape(len(rows), -1)
    time = 2 * poses.frame[rows, None] / (np.ptp(poses.frame[rows]) + 1)
    features = np.hstack([shape, time, poses.person[rows, None]])
    # Seeds of k-means++: each next row is drawn by its distance from those already selected.
    from sklearn.cluster import kmeans_plusplus

    return np.unique(rows[kmeans_plusplus(features, count, random_state=0)[1]])


def select_key_frames(scores: Array, fraction: float = KEY_FRAME_FRACTION) -> Array:
    """A mask of the best ``fraction`` of the rows; for each column if there are several."""
    rank = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0)
    return np.asarray(rank < np.ceil(fraction * len(scores)))


def select_trusted_joints(poses: Poses, probabilities: Array) -> Array:
    """The joints (rows, J) to learn from, given the ``probabilities`` that they are correct.

    The track's own confidence counts as much, since a joint that only the temporal prior resolved
    is the most informative. Each person and joint has its own threshold, so that difficult ones
    are represented.
    """
    confidence = (probabilities + poses.confidence) / 2 * np.isfinite(poses.joints[..., 0])
    trusted = np.zeros(confidence.shape, bool)
    for person in np.unique(poses.person):
        person_confidence = confidence[poses.person == person]
        trusted[poses.person == person] = person_confidence >= np.quantile(
            person_confidence, _REJECTED_FRACTION, axis=0
        ).clip(*_THRESHOLD_RANGE)
    return trusted
