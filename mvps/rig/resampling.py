"""One view's detections at arbitrary frame numbers, whole or fractional."""

from __future__ import annotations

import numpy as np

from mvps.core.take import Keypoints
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import read_rows
from mvps.runtime.jit import jit_no_allocation

_MAX_DISPLACEMENT = 1.0  # between consecutive frames, as a fraction of the pose's mean radius


class ViewDetections:
    """An index over one view's rows of ``keypoints``, restricted to ``joint_indices``."""

    def __init__(
        self, keypoints: Keypoints, view: int, joint_indices: Array | slice = slice(None)
    ) -> None:
        self._points, self._joint_indices = keypoints.points, joint_indices
        self.rows = np.flatnonzero(keypoints.view == view)
        self.frames = keypoints.frame[self.rows]

    def read_frames(self, frames: Array) -> Array:
        """x, y and confidence (F, D, J, 3), padded with NaN. A NaN frame has no detection."""
        numbers = np.nan_to_num(frames, nan=-(2.0**62)).astype(np.int64)
        start = np.searchsorted(self.frames, numbers)
        counts = np.searchsorted(self.frames, numbers, "right") - start
        frame_index, rank = np.nonzero(np.arange(counts.max(initial=0)) < counts[:, None])
        points = read_rows(self._points, self.rows[start[frame_index] + rank])
        points = points[:, self._joint_indices]
        padded = np.full((len(frames), counts.max(initial=1), *points.shape[1:]), np.nan)
        padded[frame_index, rank] = points
        return padded

    def interpolate_frames(self, frames: Array, is_quadratic: bool = True) -> Array:
        """:meth:`read_frames` at fractional frames, from the nearest one and its neighbours.

        Without ``is_quadratic`` only the central difference is added. That never averages noise
        away, so a comparison of time offsets does not favour half frames.
        """
        nearest = np.rint(frames)
        points, fraction = self.read_frames(nearest), np.nan_to_num(frames - nearest)
        if not fraction.any():
            return points
        before, after = (self._compute_displacements(points, nearest + step) for step in (-1, 1))
        forward = np.where(np.isnan(after), -before, after)
        backward = np.where(np.isnan(before), -after, before)
        fraction = fraction[:, None, None, None]
        change = fraction * (forward - backward) + is_quadratic * fraction**2 * (forward + backward)
        points[..., :2] += np.nan_to_num(change / 2)
        return points

    def _compute_displacements(self, points: Array, frames: Array) -> Array:
        displacements = np.full((*points.shape[:3], 2), np.nan)
        _match_nearest_poses(points, self.read_frames(frames), displacements)
        return displacements


@jit_no_allocation
def _match_nearest_poses(points: Array, others: Array, displacements: Array) -> None:
    """Fill in each pose's displacement to the nearest pose of ``others`` in the same frame."""
    joint_count = points.shape[2]
    for f in range(points.shape[0]):
        for d in range(points.shape[1]):
            pose = points[f, d]
            sum_x = sum_y = sum_squares = count = 0.0
            for j in range(joint_count):
                if pose[j, 0] == pose[j, 0]:
                    sum_x, sum_y, count = sum_x + pose[j, 0], sum_y + pose[j, 1], count + 1
                    sum_squares += pose[j, 0] ** 2 + pose[j, 1] ** 2
            variance = sum_squares / count - (sum_x**2 + sum_y**2) / count**2
            min_square = _MAX_DISPLACEMENT**2 * variance if count > 1 else np.inf
            for other_index in range(others.shape[1] if count else 0):
                other = others[f, other_index]
                total = shared_count = 0.0
                for j in range(joint_count):
                    square = (other[j, 0] - pose[j, 0]) ** 2 + (other[j, 1] - pose[j, 1]) ** 2
                    if square == square:
                        total, shared_count = total + square, shared_count + 1
                if total < min_square * shared_count:
                    min_square = total / shared_count
                    for j in range(joint_count):
                        for axis in range(2):
                            displacements[f, d, j, axis] = other[j, axis] - pose[j, axis]
