"""Finding people coarsely in 3D, anywhere in the space that two or more views share.

A peak in one view's scan gives a ray and a rough distance. The positions along it that the
other views confirm are the proposals, which the engine verifies by a full search.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mvps.core.camera import Camera
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.motion import MotionDetector
from mvps.evidence.parts.scanner import Scanner
from mvps.evidence.protocol import Mapper
from mvps.runtime.arrays import Array

Images: TypeAlias = Sequence[Array | None]

_INTERVAL_RANGE = 0.5, 2.0  # seconds between searches: for small spaces, and for the largest
_PIXELS_PER_SECOND = 8e5  # that a view's search may scan, between those bounds
_MAX_BACKOFF_FACTOR = 8  # the interval doubles up to this factor while no motion is detected
_INITIAL_PROPOSAL_COUNT, _PROPOSAL_COUNT = 24, 3  # for the first search, and for later ones
_REJECTION_LIFETIME = 20.0  # seconds for which a rejected proposal is remembered
_RETRY_MARGIN = 1.5  # score increase at which it is proposed again
_RETRY_DELAY = 1.0  # seconds until one per search is retried regardless; doubles each time
_BODY_RADIUS, _BODY_HALF_HEIGHT = 0.35, 1.0  # metres around a torso that exclude another
_PEAK_RADIUS = 0.3  # metres across the line of sight
_MIN_SCORE = 3.0  # margin above the floor, summed over all views but the best
_SPAN_FACTOR, _FOCUS_FACTOR = 1.3, 2.0  # search range, in rig spans or in distances to its focus


def _compute_search_ranges(cameras: Sequence[Camera]) -> Array:
    """How far each camera searches: across the rig, and well past where the cameras aim."""
    centres = np.array([camera.centre for camera in cameras])
    optical_axes = np.array([c.rays(np.divide(c.size or (0, 0), 2)) for c in cameras])
    projectors = np.eye(3) - optical_axes[:, :, None] * optical_axes[:, None]
    focus = np.linalg.lstsq(
        projectors.reshape(-1, 3), (projectors @ centres[..., None]).ravel(), rcond=1e-3
    )[0]
    focus_depths = ((focus - centres) * optical_axes).sum(axis=1)
    span = np.linalg.norm(centres[:, None] - centres, axis=-1).max()
    # Cameras that do not converge share space for as far as their parallax lasts.
    return np.where(
        focus_depths > 0.05 * span,
        np.maximum(_SPAN_FACTOR * span, _FOCUS_FACTOR * focus_depths),
        np.inf,
    )


class PersonDetector:
    """Proposes torsos. Cameras are in metres."""

    def __init__(
        self, cameras: Sequence[Camera], up: Array, classifier: Classifier, mapper: Mapper = map
    ) -> None:
        self._up, self._classifier, self._map = up, classifier, mapper
        self._centres = np.array([camera.centre for camera in cameras])
        self._scanners = [
            Scanner(camera, [other for other in cameras if other is not camera], up, search_range)
            for camera, search_range in zip(cameras, _compute_search_ranges(cameras), strict=True)
        ]
        pixels = np.mean([scanner.pixel_count for scanner in self._scanners])
        self._interval = np.clip(pixels / _PIXELS_PER_SECOND, *_INTERVAL_RANGE)
        self._motion_detectors = [
            MotionDetector(s.panorama.camera, s.max_distance) for s in self._scanners
        ]
        self._last_search_time, self._last_check_time, self._backoff_factor = -np.inf, -np.inf, 1
        self._tracked_count = 0
        # Rows (x, y, z, score, timestamp, retry delay) of proposals that started no track.
        self._rejected = np.empty((0, 6))

    def detect_new_people(
        self, images: Images, timestamp: float, tracked_torsos: Array, poses: Array
    ) -> Array:
        """If a search is due, torsos (N, 3) other than those of the tracked ``poses`` (P, J, 3)."""
        is_tracked = self._is_within_body(self._rejected[:, None, :3], tracked_torsos).any(axis=1)
        self._rejected = self._rejected[
            ~is_tracked & (timestamp - self._rejected[:, 4] < _REJECTION_LIFETIME)
        ]
        interval, elapsed = (
            self._interval / (1 if len(tracked_torsos) else 2),
            timestamp - self._last_search_time,
        )
        if timestamp - self._last_check_time < interval:
            return np.empty((0, 3))
        self._last_check_time, detectors = timestamp, self._motion_detectors
        has_lost_track, self._tracked_count = (
            len(tracked_torsos) < self._tracked_count,
            len(tracked_torsos),
        )
        thumbnails = list(map(MotionDetector.compute_thumbnail, detectors, images))
        views = list(zip(detectors, thumbnails, strict=True))
        if has_lost_track or any(
            detector.detect_motion(thumbnail, poses) for detector, thumbnail in views
        ):
            self._backoff_factor = 1
        elif elapsed < self._backoff_factor * interval:
            return np.empty((0, 3))
        else:
            self._backoff_factor = min(2 * self._backoff_factor, _MAX_BACKOFF_FACTOR)
        for detector, thumbnail in views:
            detector.set_reference(thumbnail, poses)
        self._last_search_time = timestamp
        positions, scores = self.propose(
            images,
            tracked_torsos,
            _INITIAL_PROPOSAL_COUNT if elapsed > _REJECTION_LIFETIME else _PROPOSAL_COUNT,
        )
        is_repeat = self._is_within_body(self._rejected[:, :3], positions[:, None])
        delay = 2 * (is_repeat * self._rejected[:, 5]).max(axis=1, initial=_RETRY_DELAY / 2)
        proposals = np.column_stack([positions, scores, np.full(len(scores), timestamp), delay])
        self._rejected = np.concatenate([self._rejected, proposals])
        return positions

    def propose(self, images: Images, tracked_torsos: Array, max_count: int) -> tuple[Array, Array]:
        """Up to ``max_count`` torsos (N, 3) other than ``tracked_torsos``, and their scores."""
        scanners = self._scanners
        levels = list(self._map(lambda s, image: s.scan(self._classifier, image), scanners, images))
        points = np.concatenate(list(map(Scanner.find_peaks, scanners, levels)))
        votes = np.array(
            list(
                self._map(
                    lambda s, view_levels: s.compute_votes(view_levels, points), scanners, levels
                )
            )
        )
        is_confirmed = votes.sum(axis=0) - votes.max(axis=0) >= _MIN_SCORE
        points, votes = points[is_confirmed], votes[:, is_confirmed]
        directions = points - self._centres[:, None]
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)

        def suppress_votes(torso: Array) -> None:
            """A torso accounts for the votes along the lines of sight through it."""
            ray_distance = np.linalg.norm(
                np.cross(directions, torso - self._centres[:, None]), axis=-1
            )
            votes[ray_distance < _PEAK_RADIUS] *= 0.3
            votes[:, self._is_within_body(points, torso)] = 0

        for torso in tracked_torsos:
            suppress_votes(torso)
        selected: list[Array] = []
        has_retried = False
        while len(points) and len(selected) < max_count:
            scores = votes.sum(axis=0) - votes.max(axis=0)
            position, score = points[scores.argmax()], scores.max()
            if score < _MIN_SCORE:
                break
            previous_scores, previous_times, delay = self._rejected[
                self._is_within_body(self._rejected[:, :3], position), 3:
            ].T
            is_new = (score > previous_scores + _RETRY_MARGIN).all()
            # A rejected person may have been occluded, or in an unusual pose.
            if is_new or (
                not has_retried and (previous_times + delay <= self._last_search_time).all()
            ):
                selected.append(np.append(position, score))
                has_retried |= not is_new
            suppress_votes(position)
        table = np.reshape(selected, (-1, 4))
        return table[:, :3], table[:, 3]

    def compute_view_score(self, view: int, image: Array | None) -> float:
        """The margin of the best person that one view finds alone, in the space that it shares."""
        scanner = self._scanners[view]
        levels = scanner.scan(self._classifier, image)
        return float(scanner.compute_votes(levels, scanner.find_peaks(levels)).max(initial=0))

    def _is_within_body(self, points: Array, torso: Array) -> Array:
        """Whether points lie within the body around a torso."""
        offset = points - torso
        height = offset @ self._up
        radial_distance = np.linalg.norm(offset - height[..., None] * self._up, axis=-1)
        return np.asarray((radial_distance < _BODY_RADIUS) & (np.abs(height) < _BODY_HALF_HEIGHT))
