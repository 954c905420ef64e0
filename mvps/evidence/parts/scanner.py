"""Scanning one view's panorama for whole people, wherever a second view could confirm them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from mvps.core.camera import Camera
from mvps.evidence.parts.classifier import FLOOR, Classifier
from mvps.evidence.parts.model import SEARCH_PIXELS_PER_METRE
from mvps.evidence.parts.planes import cells_to_pixels, compute_planes, pixels_to_cells
from mvps.geometry.crops import Panorama, Warp
from mvps.runtime.arrays import Array

_MIN_PIXELS_PER_METRE = 20.0  # in the footage: a person under 35 pixels tall has no limbs
_LEVELS_PER_OCTAVE = 4  # scans for each doubling of the distance; they share one warp
_LEVEL_RATIO = 2 ** (1 / _LEVELS_PER_OCTAVE)
_DISTANCES = 0.6 * _LEVEL_RATIO ** np.arange(32)  # metres along the ground, up to 130
# The search starts at this fraction of the distance to the nearest other camera, or at the limit.
_MIN_BASELINE_FRACTION, _MAX_NEAR_LIMIT = 0.3, 1.1
_MIN_PARALLAX = np.radians(7)
_MARGIN = np.array([0.6, 1.2])  # metres of a person, beside and above the torso's middle
_MAX_PIXELS = 8e6  # in one scan, which bounds its memory
_MAX_PEAK_COUNT = 150
_DEPTH_FACTORS = np.exp(np.linspace(-0.3, 0.3, 31))  # of the distance that a peak's size suggests
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def can_resolve_people(camera: Camera, points: Array) -> Array:
    """Whether people at world points (..., 3) would be in the image, and large enough."""
    distance = np.linalg.norm(points - camera.centre, axis=-1)
    return np.asarray(camera.sees(points) & (distance * _MIN_PIXELS_PER_METRE < camera.focal))


class Level(NamedTuple):
    """Margins above the floor for people at one ``distance``, on cells from ``corner`` on."""

    distance: float
    corner: Array
    votes: Array


class Scanner:
    """One view's search, up to ``search_range`` metres. ``pixel_count`` is its size, and
    ``max_distance`` the greatest distance that it scans."""

    def __init__(
        self, camera: Camera, others: Sequence[Camera], up: Array, search_range: float
    ) -> None:
        self.panorama = panorama = Panorama(camera, up)
        self._octaves: list[tuple[Array, Array, Warp]] = []
        baseline = min((np.linalg.norm(c.centre - camera.centre) for c in others), default=np.inf)
        min_distance = min(_MIN_BASELINE_FRACTION * float(baseline), _MAX_NEAR_LIMIT)
        for distances in _DISTANCES[::-1].reshape(-1, _LEVELS_PER_OCTAVE):
            offsets = distances[:, None, None] * panorama.rays(panorama.filmed)
            is_in_range = (distances > min_distance) & (distances < search_range)
            is_shared = _compute_shared_mask(camera, others, offsets) & is_in_range[:, None]
            if is_shared.any():
                used = np.flatnonzero(is_shared.any(axis=1))
                distances = distances[max(used[0] - 1, 0) : used[-1] + 2]
                angles, margin = panorama.filmed[is_shared.any(axis=0)], _MARGIN / distances[-1]
                corner, extent = angles.min(axis=0) - margin, np.ptp(angles, axis=0) + 2 * margin
                scale = SEARCH_PIXELS_PER_METRE * distances
                distances = distances[extent.prod() * scale**2 < _MAX_PIXELS]
                if len(distances):
                    warp = panorama.warp(corner, extent, SEARCH_PIXELS_PER_METRE * distances[0])
                    self._octaves.append((distances, corner, warp))
        self.max_distance = max((d[0] for d, _, _ in self._octaves), default=_DISTANCES[0])
        self.pixel_count = sum(
            np.prod(w.size) * ((d / d[0]) ** 2).sum() for d, _, w in self._octaves
        )

    def scan(self, classifier: Classifier, image: Array | None) -> list[Level]:
        levels = []
        for distances, corner, warp in self._octaves if image is not None else []:
            panorama_image = warp.apply(image)  # type: ignore[arg-type]
            for distance in distances:
                zoom = distance / distances[0]
                planes = compute_planes(cv2.resize(panorama_image, None, fx=zoom, fy=zoom))
                levels.append(Level(distance, corner, classifier.score(planes)[0] - FLOOR))
        return levels

    def find_peaks(self, levels: list[Level]) -> Array:
        """Points (N, 3) along the rays of the strongest local maxima."""
        peaks = [np.empty((0, 4))]
        for distance, corner, votes in levels:
            y, x = np.nonzero((votes > 0) & (votes == cv2.dilate(votes, _NEIGHBOURHOOD)))
            pixels = cells_to_pixels(np.column_stack([x, y])) + 0.5
            angles = corner + pixels / (SEARCH_PIXELS_PER_METRE * distance)
            peaks.append(np.column_stack([votes[y, x], distance * self.panorama.rays(angles)]))
        table = np.concatenate(peaks)
        offsets = table[np.argsort(-table[:, 0])[:_MAX_PEAK_COUNT], 1:]
        points = self.panorama.camera.centre + offsets[:, None] * _DEPTH_FACTORS[:, None]
        return np.asarray(points.reshape(-1, 3))

    def compute_votes(self, levels: list[Level], points: Array) -> Array:
        """This view's vote for a torso at each point (N, 3), with tolerance for body size."""
        point_votes = np.zeros(len(points), np.float32)
        angles, distances = self.panorama.locate(points)
        point_levels = np.log(np.maximum(distances, 1e-9)) / np.log(_LEVEL_RATIO)
        for distance, corner, votes in levels:
            level_error = np.abs(point_levels - np.log(distance) / np.log(_LEVEL_RATIO))
            indices = np.flatnonzero(level_error < 1.5)
            pixels = (angles[indices] - corner) * SEARCH_PIXELS_PER_METRE * distance
            dilated = (votes + cv2.dilate(votes, _NEIGHBOURHOOD)) / 2
            sampled = map_coordinates(dilated, pixels_to_cells(pixels - 0.5).T[::-1], order=1)
            point_votes[indices] = np.maximum(
                point_votes[indices], sampled * np.minimum(1, 1.5 - level_error[indices])
            )
        return point_votes * self.panorama.camera.sees(points)


def _compute_shared_mask(camera: Camera, others: Sequence[Camera], offsets: Array) -> Array:
    """Whether another camera, from a different enough angle, resolves points of this one."""
    points, is_shared = camera.centre + offsets, np.zeros(offsets.shape[:-1], bool)
    for other in others:
        other_offsets = points - other.centre
        lengths = np.linalg.norm(offsets, axis=-1) * np.linalg.norm(other_offsets, axis=-1)
        has_parallax = (offsets * other_offsets).sum(axis=-1) < np.cos(_MIN_PARALLAX) * lengths
        is_shared |= has_parallax & can_resolve_people(other, points)
    return is_shared & (np.linalg.norm(offsets, axis=-1) * _MIN_PIXELS_PER_METRE < camera.focal)
