"""The detect-and-crop loop: everybody's 2D pose in each view of one frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mvps.evidence.heatmaps.estimator import PoseEstimator
from mvps.evidence.heatmaps.flow import MAX_TEMPLATE_AGE, Template, cut_grey_crop, propagate_peaks
from mvps.evidence.heatmaps.person_detector import (
    DETECTOR_SPAN,
    SearchLevel,
    load_person_detector,
    suppress_duplicates,
)
from mvps.evidence.heatmaps.regions import Region, RegionFitter
from mvps.evidence.heatmaps.scheduler import Images, SearchScheduler
from mvps.evidence.keypoints.detections import select_core_joints
from mvps.evidence.protocol import Mapper
from mvps.runtime.arrays import Array

TRACK_TIMEOUT = 0.3  # seconds after which a person's last position no longer predicts a crop
_MIN_CONFIDENCE = 0.03  # of a peak
VISIBLE_CONFIDENCE = 0.25  # of a joint that the image shows; below it, the model guesses
_SCORED_JOINT_COUNT = 6  # the most confident core joints: a person may be mostly out of view
_MIN_PERSON_SCORE = 0.25  # their mean confidence
_MIN_NEW_PERSON_SCORE = 0.4
_RECROP_SHIFT, _RECROP_RATIO = 0.15, 1.45  # a pose further than this from its crop gets a new one
_COVERED_SHIFT, _COVERED_RATIO = 0.08, 1.7  # a detected region this near a pose's shows that pose
_PART_RATIO = 1.5  # a region smaller by this factor, on a person's axis, shows a part of them
_HALF_BODY_LENGTH = 0.4  # region sides
_MATCH_SHIFT, _MATCH_RATIO = 0.1, 1.3  # between a prediction and the same person's previous pose
_DUPLICATE_DISTANCE = 0.03  # region sides between the same joint of two poses


class Detection(NamedTuple):
    """One person in one view. ``peaks`` (J, K, 3) are x, y and confidence in the image, best
    first, and (NaN, NaN, 0) where absent. ``region`` frames the pose, and ``template`` is the
    estimate that it comes from."""

    view: int
    peaks: Array
    region: Region
    score: float
    template: Template


class PoseDetector:
    """Estimates poses in the predicted regions, and searches for other people when it is due."""

    def __init__(self, estimator: PoseEstimator, mapper: Mapper = map) -> None:
        self.estimator, self.mapper = estimator, mapper
        self.fitter = RegionFitter(estimator.skeleton, estimator.crop)
        self._core_joints = select_core_joints(estimator.skeleton)
        self.scheduler = SearchScheduler()
        self._previous: list[Detection] = []

    def detect_poses(
        self, images: Images, timestamp: float, predictions: Sequence[tuple[int, Region]]
    ) -> list[Detection]:
        """The detections, sorted by view. ``predictions`` are the view and region of each tracked
        person. Successive calls must have rising timestamps."""
        propagated = list(
            self.mapper(partial(self._propagate_pose, images, timestamp), predictions)
        )
        remaining = [p for p, d in zip(predictions, propagated, strict=True) if d is None]
        estimated = self.estimate_poses(images, timestamp, remaining)
        detections = _add_distinct([], [*filter(None, propagated + estimated)])
        if self.scheduler.start_frame(images, timestamp, _group_regions(detections, len(images))):
            for level in SearchLevel:
                proposals = self._search_views(images, level, detections)
                detections += self.estimate_new_poses(images, timestamp, proposals, detections)
        self._previous = detections
        return sorted(detections, key=lambda detection: detection.view)

    def estimate_poses(
        self, images: Images, timestamp: float, regions: Sequence[tuple[int, Region]]
    ) -> list[Detection | None]:
        """The pose in each view's region, or None where it shows no person."""
        if not regions:
            return []
        crop = self.estimator.crop
        crops = list(self.mapper(lambda pair: pair[1].cut_crop(images[pair[0]], crop), regions))
        all_peaks = self.estimator.estimate_peaks(crops)
        detections = []
        for (view, region), peaks in zip(regions, all_peaks, strict=True):
            image = images[view]
            assert image is not None
            template = Template(region, cut_grey_crop(region, image, crop), peaks, timestamp)
            detections.append(self._create_detection(view, image, template, peaks))
        return detections

    def _propagate_pose(
        self, images: Images, timestamp: float, prediction: tuple[int, Region]
    ) -> Detection | None:
        """The previous frame's pose in the predicted region, if optical flow can follow it."""
        view, region = prediction
        matches = [
            previous.template
            for previous in self._previous
            if previous.view == view and previous.region.is_near(region, _MATCH_SHIFT, _MATCH_RATIO)
        ]
        if len(matches) != 1 or (image := images[view]) is None:
            return None
        if timestamp - matches[0].timestamp > MAX_TEMPLATE_AGE:
            return None
        peaks = propagate_peaks(matches[0], image, self.estimator.crop)
        return None if peaks is None else self._create_detection(view, image, matches[0], peaks)

    def _search_views(
        self, images: Images, level: SearchLevel, detections: list[Detection]
    ) -> list[tuple[int, Region]]:
        """The person detector's regions in the views that need that level."""
        known = _group_regions(detections, len(images))
        views = self.scheduler.select_views(level, images, known)
        detected = self.mapper(
            partial(self._detect_regions, level=level), [images[v] for v in views]
        )
        scale = max(self.estimator.crop.span / DETECTOR_SPAN, 1)
        return [
            (view, region._replace(side=scale * region.side))
            for view, regions in zip(views, detected, strict=True)
            for region in regions
        ]

    def _detect_regions(self, image: Array, level: SearchLevel) -> list[Region]:
        detectors = *getattr(self.estimator, "region_detectors", ()), load_person_detector()
        regions = [region for each in detectors for region in each.detect_regions(image, level)]
        return suppress_duplicates([(-rank, region) for rank, region in enumerate(regions)])

    def estimate_new_poses(
        self,
        images: Images,
        timestamp: float,
        regions: Sequence[tuple[int, Region]],
        known: list[Detection],
    ) -> list[Detection]:
        """The poses in approximate regions, other than the ``known`` ones. A pose that its crop
        framed badly is estimated a second time."""
        regions = [
            (view, region)
            for view, region in regions
            if not any(d.view == view and _is_covered(region, d.region) for d in known)
        ]
        detections, reframed = list[Detection](), list[Detection]()
        for (_, region), first in zip(
            regions, self.estimate_poses(images, timestamp, regions), strict=True
        ):
            if first is not None and not any(_is_duplicate(first, d) for d in known):
                is_framed = region.is_near(first.region, _RECROP_SHIFT, _RECROP_RATIO)
                (detections if is_framed else reframed).append(first)
        retries = self.estimate_poses(
            images, timestamp, [(first.view, first.region) for first in reframed]
        )
        detections += [
            second if second is not None and second.score > first.score else first
            for first, second in zip(reframed, retries, strict=True)
        ]
        confirmed = [d for d in detections if d.score >= _MIN_NEW_PERSON_SCORE]
        return _add_distinct(known, confirmed)[len(known) :]

    def _create_detection(
        self, view: int, image: Array | None, template: Template, crop_peaks: Array
    ) -> Detection | None:
        transform = template.region.compute_transform(self.estimator.crop)
        peaks = np.empty(crop_peaks.shape, np.float32)
        peaks[..., :2] = crop_peaks[..., :2] @ transform[:, :2].T + transform[:, 2]
        peaks[..., 2] = np.minimum(crop_peaks[..., 2], 1)
        is_valid = (peaks[..., 2] > _MIN_CONFIDENCE) & is_inside(image, peaks[..., :2])
        peaks[~(is_valid & is_valid[:, :1])] = np.nan, np.nan, 0
        confidence = peaks[:, 0, 2]
        score = float(np.sort(confidence[self._core_joints])[-_SCORED_JOINT_COUNT:].mean())
        if score < _MIN_PERSON_SCORE:
            return None
        pixels = np.where(confidence[:, None] > VISIBLE_CONFIDENCE, peaks[:, 0, :2], np.nan)
        fitted = self.fitter.fit_region(pixels)
        return None if fitted is None else Detection(view, peaks, fitted, score, template)


def is_inside(image: Array | None, pixels: Array) -> Array:
    """Whether each of ``pixels`` (..., 2) lies in the image; False for NaN."""
    if image is None:
        return np.zeros(pixels.shape[:-1], bool)
    x, y, (height, width) = pixels[..., 0], pixels[..., 1], image.shape[:2]
    return (x >= -0.5) & (y >= -0.5) & (x < width - 0.5) & (y < height - 0.5)


def _is_covered(region: Region, person: Region) -> bool:
    """Whether a detected region shows a known person, or only a part of them."""
    x, y = (region.x - person.x) / person.side, (region.y - person.y) / person.side
    cosine, sine = math.cos(person.angle), math.sin(person.angle)
    across, along = abs(x * cosine + y * sine), abs(y * cosine - x * sine)
    is_on_axis = across < _COVERED_SHIFT and along < _HALF_BODY_LENGTH
    is_part = is_on_axis and _PART_RATIO * region.side < person.side
    return is_part or region.is_near(person, _COVERED_SHIFT, _COVERED_RATIO)


def _group_regions(detections: list[Detection], view_count: int) -> list[list[Region]]:
    return [[d.region for d in detections if d.view == view] for view in range(view_count)]


def _add_distinct(known: list[Detection], detections: list[Detection]) -> list[Detection]:
    """``known``, and the best pose of each other person. Overlapping crops can show one person."""
    kept = list(known)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if not any(_is_duplicate(detection, other) for other in kept):
            kept.append(detection)
    return kept


def _is_duplicate(first: Detection, second: Detection) -> bool:
    if first.view != second.view:
        return False
    distance = np.hypot(*(first.peaks[:, 0, :2] - second.peaks[:, 0, :2]).T)
    near_count = np.count_nonzero(distance < _DUPLICATE_DISTANCE * first.region.side)
    return bool(2 * near_count > np.count_nonzero(np.isfinite(distance)))
