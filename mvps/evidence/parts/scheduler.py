"""Chooses between local and full search for each tracked person in a frame."""

import numpy as np

from mvps.runtime.arrays import Array

_FULL_SEARCH_INTERVAL = 0.3  # seconds; a full search recovers joints outside the local window
_MAX_DISPLACEMENT = 0.2  # metres per frame; a faster joint may leave the local window
_MIN_LOCAL_SEARCH_FPS = 18  # at a lower frame rate, too many joints leave it
_MAX_SPREAD = 0.3  # metres: the spread of a joint that was unobserved for 0.18 s


class SearchScheduler:
    def __init__(self) -> None:
        self._previous_poses: Array | None = None
        self._last_full_search_time = self._last_timestamp = -np.inf

    def select_local_search(self, timestamp: float, poses: Array, spread: Array) -> Array:
        """Which predicted ``poses`` (T, J, 3), with ``spread`` (T, J), allow local search."""
        previous, self._previous_poses = (
            poses[:0] if self._previous_poses is None else self._previous_poses,
            poses,
        )
        displacement = np.linalg.norm(poses[:, None] - previous, axis=-1).max(axis=-1)
        use_local_search = (displacement < _MAX_DISPLACEMENT).any(axis=1) & (
            timestamp - self._last_full_search_time < _FULL_SEARCH_INTERVAL
        )
        use_local_search &= (spread.max(axis=1) < _MAX_SPREAD) & (
            timestamp - self._last_timestamp < 1 / _MIN_LOCAL_SEARCH_FPS
        )
        self._last_timestamp = timestamp
        if not use_local_search.any():
            self._last_full_search_time = timestamp
        return np.asarray(use_local_search)
