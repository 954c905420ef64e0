"""When the person detector runs, and at which resolutions. It is skipped while tracks hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from mvps.evidence.heatmaps.person_detector import SearchLevel
from mvps.evidence.heatmaps.regions import Region
from mvps.runtime.arrays import Array

Images: TypeAlias = Sequence[Array | None]
ViewRegions: TypeAlias = Sequence[Sequence[Region]]

_MIN_INTERVAL = 0.1  # seconds between searches, after a person is lost or motion starts
_MAX_INTERVAL = 0.8  # to which it doubles while the motion continues
_STATIC_INTERVAL = 4.0  # seconds between searches while only the tracked people move
_EMPTY_INTERVAL = 0.3  # and at most while no person is tracked
_LEVEL_INTERVALS = 0.0, 1.0, 1.0, 4.0  # seconds between searches at each SearchLevel
_LEVEL_FRAME_COUNT = (
    12  # and frames, after the first level, which bounds the cost of a sparse sample
)
_SMALL_PERSON = 1 / 4  # region side over the image's longer side; others may be smaller
_THUMBNAIL_SIZE = 128
_MIN_DIFFERENCE = 20  # grey levels
_MIN_MOVING_PIXELS = 8  # of a thumbnail: about one person at the detector's smallest size


class SearchScheduler:
    """Searches when a person is lost, or when something moves outside the tracked regions."""

    def __init__(self) -> None:
        self.search_time = self._check_time = -math.inf
        self._interval, self._tracked_count, self._frame_count = _MIN_INTERVAL, 0, 0
        self._level_searches = [(-math.inf, -math.inf)] * len(_LEVEL_INTERVALS)  # time and frame
        self._is_retry = False  # whether the previous search started no track
        self._references: dict[int, tuple[Array, Sequence[Region]]] = {}

    def request_search(self) -> None:
        """Make the next frame's search unconditional."""
        self.search_time = -math.inf

    def defer_levels(self) -> None:
        """Use the later levels only for views without people, until they are due again."""
        self._level_searches = [(-math.inf, self._frame_count)] * len(SearchLevel)

    def start_frame(self, images: Images, timestamp: float, tracked: ViewRegions) -> bool:
        """Whether to search this frame. ``tracked`` has each view's regions in which a tracked
        person was confirmed."""
        self._frame_count += 1
        if not self._is_search_due(images, timestamp, tracked):
            return False
        self._is_retry = math.isfinite(self.search_time) and not self._tracked_count
        self.search_time = timestamp
        for view, image in enumerate(images):
            if image is not None:
                self._references[view] = _create_thumbnail(image), tracked[view]
        return True

    def select_views(self, level: SearchLevel, images: Images, regions: ViewRegions) -> list[int]:
        """The views to search at a level, given the people confirmed so far."""
        views = {view: image for view, image in enumerate(images) if image is not None}
        if level == SearchLevel.COARSE:
            return list(views)
        previous_time, previous_frame = self._level_searches[level]
        is_due = (
            self.search_time - previous_time >= _LEVEL_INTERVALS[level]
            and self._frame_count - previous_frame >= _LEVEL_FRAME_COUNT
        )
        if is_due:
            self._level_searches[level] = self.search_time, self._frame_count
        if level == SearchLevel.FINE:
            return [v for v in views if is_due and _has_small_people(views[v], regions[v])]
        # Where one view shows a person and another does not, the other may have missed them.
        if level == SearchLevel.ROTATED:
            return [view for view in views if (is_due or any(regions)) and not regions[view]]
        if is_due or (any(regions) and self._is_retry):
            return list(views)
        return [view for view in views if any(regions) and not regions[view]]

    def _is_search_due(self, images: Images, timestamp: float, tracked: ViewRegions) -> bool:
        previous_count, self._tracked_count = self._tracked_count, sum(map(len, tracked))
        if self._tracked_count < previous_count:
            self._interval = _MIN_INTERVAL
            return True
        elapsed = timestamp - self.search_time
        if elapsed >= (_STATIC_INTERVAL if self._tracked_count else _EMPTY_INTERVAL):
            return True
        if elapsed < self._interval or timestamp - self._check_time < _MIN_INTERVAL:
            return False
        self._check_time = timestamp
        for view, image in enumerate(images):
            if image is not None and self._detect_motion(view, image, tracked[view]):
                self._interval = min(2 * self._interval, _MAX_INTERVAL)
                return True
        self._interval = _MIN_INTERVAL
        return False

    def _detect_motion(self, view: int, image: Array, regions: Sequence[Region]) -> bool:
        """Whether the view changed since its last search, outside the regions of then and now."""
        thumbnail = _create_thumbnail(image)
        if view not in self._references or self._references[view][0].shape != thumbnail.shape:
            return True
        reference, reference_regions = self._references[view]
        mask = (cv2.absdiff(thumbnail, reference) > _MIN_DIFFERENCE).view(np.uint8)
        scale = thumbnail.shape[1] / image.shape[1]
        for region in (*regions, *reference_regions):
            x, y, side = (scale * value for value in region[:3])
            cv2.ellipse(mask, ((x, y), (0.8 * side, 1.1 * side), math.degrees(region.angle)), 0, -1)
        return cv2.countNonZero(mask) >= _MIN_MOVING_PIXELS


def _has_small_people(image: Array, regions: Sequence[Region]) -> bool:
    """Also true without any tracked person, when the size of people is unknown."""
    return min((region.side for region in regions), default=0) < _SMALL_PERSON * max(image.shape)


def _create_thumbnail(image: Array) -> Array:
    size = [max(extent * _THUMBNAIL_SIZE // max(image.shape), 1) for extent in image.shape[1::-1]]
    # Averaging 16 samples suppresses sensor noise without reading every pixel.
    sampled = cv2.resize(image, (2 * size[0], 2 * size[1]))
    return cv2.cvtColor(cv2.resize(sampled, size), cv2.COLOR_BGR2GRAY)
