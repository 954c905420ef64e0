"""Which 2D poses show one person, for cameras that are approximately calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mvps.core.camera import Camera
from mvps.geometry.triangulation import triangulate
from mvps.rig.calibration.people.correspondence import MIN_MATCH_SCORE, TOLERANCE, score_matches
from mvps.rig.calibration.people.tracklets import ViewPoses
from mvps.runtime.arrays import Array

_FLIP_PENALTY = 0.8  # factor on the score of a pose whose left and right are exchanged
_PAIRS_PER_VIEW = 2  # view pairs that propose 3D poses, for each view


def associate_poses(cameras: Sequence[Camera], views: Sequence[ViewPoses]) -> tuple[Array, Array]:
    """Group the poses of synchronised ``views``. Return each group's frame index (G,) and its
    slot in each view (G, V), or -1. The second half of a view's slots are the flipped first half.

    View pairs propose 3D poses. The proposal with the most support in all views takes its 2D poses,
    and so on, in all frames at once.
    """
    proposals = np.concatenate(
        [_propose_poses(cameras, views, pair) for pair in _select_view_pairs(views)], axis=1
    )
    pose_counts = np.array([view.sizes.shape[1] // 2 for view in views])
    frame_count, slot_count = len(proposals), 2 * pose_counts.max()
    scores = np.zeros((frame_count, proposals.shape[1], len(views), slot_count), np.float32)
    for index, (camera, view) in enumerate(zip(cameras, views, strict=True)):
        view_scores = _score_projections(camera, proposals[:, :, None], view)
        view_scores[..., pose_counts[index] :] *= _FLIP_PENALTY
        scores[:, :, index, : view_scores.shape[-1]] = view_scores
    scores[scores < MIN_MATCH_SCORE] = 0
    frames, groups = np.arange(frame_count), []
    for _ in range(pose_counts.max() + 1):
        support = scores.max(axis=3)
        totals = support.sum(axis=2) * ((support > 0).sum(axis=2) >= 2)
        best = scores[frames, totals.argmax(axis=1)] * (totals.max(axis=1) > 0)[:, None, None]
        groups.append(slots := np.where(best.any(axis=2), best.argmax(axis=2), -1))
        rows, columns = np.nonzero(slots >= 0)
        taken, counts = slots[rows, columns], pose_counts[columns]
        scores[rows, :, columns, taken] = scores[
            rows, :, columns, (taken + counts) % (2 * counts)
        ] = 0
    members = np.stack(groups, axis=1)
    rows, columns = np.nonzero((members >= 0).any(axis=2))
    return rows, members[rows, columns]


def _select_view_pairs(views: Sequence[ViewPoses]) -> list[tuple[int, int]]:
    """For each view, the pairs that most often have poses in the same frames, spread over views."""
    is_occupied = np.array([(view.tracklets >= 0).any(axis=1) for view in views], float)
    overlaps, use_counts = is_occupied @ is_occupied.T, np.zeros(len(views))
    remaining = list(combinations(range(len(views)), 2))
    pairs: list[tuple[int, int]] = []
    while remaining and len(pairs) < _PAIRS_PER_VIEW * len(views):
        pair = max(remaining, key=lambda pair: overlaps[pair] / (1 + use_counts[[*pair]].sum()))
        remaining.remove(pair)
        pairs.append(pair)
        use_counts[[*pair]] += 1
    return pairs


def _propose_poses(
    cameras: Sequence[Camera], views: Sequence[ViewPoses], pair: tuple[int, int]
) -> Array:
    """3D poses (F, P, J, 3): each pose of the first view with its best match in the second."""
    first, second = (views[index] for index in pair)
    unflipped = first.pixels[:, : first.sizes.shape[1] // 2, None]
    pixels = np.stack(np.broadcast_arrays(unflipped, second.pixels[:, None]))
    points = triangulate([cameras[index] for index in pair], pixels)
    best = _score_projections(cameras[pair[1]], points, second).argmax(axis=2)
    return np.take_along_axis(points, best[:, :, None, None, None], axis=2)[:, :, 0]


def _score_projections(camera: Camera, points: Array, view: ViewPoses) -> Array:
    """Scores (F, C, P) of ``points`` (F, C, P or 1, J, 3) against the view's poses."""
    residuals = camera.project(points).astype(np.float32) - view.pixels[:, None]
    tolerances = TOLERANCE * view.sizes[:, None, :, None]
    return score_matches((residuals[..., 0] ** 2 + residuals[..., 1] ** 2) / tolerances**2)
