"""Region proposals for a frame: the tracked people, and new detections."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts import anatomy
from mvps.evidence.parts.person_detector import Images, PersonDetector
from mvps.evidence.protocol import Expected
from mvps.runtime.arrays import Array

_LOST_TRACK_TIMEOUT = 0.3  # seconds for which a lost person is searched for at their last position
_TORSO_HEIGHTS = {
    "neck": 0.33,
    "shoulder": 0.25,
    "torso_top": 0.25,
    "hip": -0.25,
    "torso_bottom": -0.25,
}


class Regions(NamedTuple):
    """P possible people. The first are the ``tracks``, as rows of Expected; the rest are new.

    ``poses`` (P, J, 3) are their known joints, and ``centres`` (P, 3) the centres of their crops.
    """

    tracks: Array
    poses: Array
    centres: Array


class Spotter:
    """Proposes the regions to crop. Without a ``search`` it detects no new people."""

    def __init__(self, skeleton: Skeleton, up: Array, search: PersonDetector | None) -> None:
        self._up, self._search, self._torso_mask = up, search, anatomy.get_torso_mask(skeleton)
        self._upright_torso = np.full((len(skeleton.joints), 3), np.nan)
        for kind, height in _TORSO_HEIGHTS.items():
            self._upright_torso[anatomy.find_joints_of_kind(skeleton, kind)] = height * up

    def spot(self, images: Images, seconds: float, expected: Expected) -> Regions:
        has_torso = np.isfinite(expected.joints[:, self._torso_mask, 0]).any(axis=1)
        tracks = np.flatnonzero(has_torso & (expected.unseen_seconds <= _LOST_TRACK_TIMEOUT))
        poses = expected.joints[tracks]
        observed_poses = poses[expected.unseen_seconds[tracks] == 0]
        tracked_torsos = np.nanmean(observed_poses[:, self._torso_mask], axis=1)
        torsos = (
            self._search.detect_new_people(images, seconds, tracked_torsos, observed_poses)
            if self._search
            else tracked_torsos[:0]
        )
        return Regions(
            tracks,
            np.concatenate([poses, torsos[:, None] + self._upright_torso]),
            np.concatenate([compute_pose_centres(poses, self._up), torsos - 0.25 * self._up]),
        )


def compute_pose_centres(poses: Array, up: Array) -> Array:
    """The middle (P, 3) of each pose's extent in height, above the mean of its joints."""
    mean = np.nanmean(poses, axis=1)
    height = (poses - mean[:, None]) @ up
    middle = (np.nanmin(height, axis=1) + np.nanmax(height, axis=1)) / 2
    return np.asarray(mean + middle[:, None] * up)
