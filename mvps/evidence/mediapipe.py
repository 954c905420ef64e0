"""MediaPipe's pose landmark network on person crops: 33 joints, with heels and toes.

The network is read from the installed ``mediapipe`` package, which is never imported, and runs on
LiteRT. That is twice as fast as MediaPipe's own graph, and exposes the heat maps, whose height
predicts a joint's error much better than its ``visibility`` does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mvps.core.take import Take
from mvps.evidence.cropped import check_skeleton
from mvps.evidence.heatmaps.estimator import PEAK_COUNT
from mvps.evidence.heatmaps.peaks import find_peaks
from mvps.evidence.heatmaps.person_detector import SearchLevel, resize_image, suppress_duplicates
from mvps.evidence.heatmaps.regions import CropFormat, Region, compute_angle
from mvps.evidence.heatmaps.source import open_estimator
from mvps.evidence.heatmaps.tflite import run_tflite_model
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.protocol import Mapper, Options, Source
from mvps.evidence.registry import MEDIAPIPE_LANDMARK_MODEL, find_mediapipe_models
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, format_install_hint, import_extra

_SKELETON = SKELETONS["mediapipe33"]
_CROP = CropFormat(256, 256, span=2.5, margin=1.25, torso_span=1.8)  # as it was trained
_STRIDE = 4  # crop pixels per heat-map cell
_LANDMARK_OUTPUTS = 0, 1, 3  # without the segmentation mask, which costs a quarter of the time
_MIN_PERSON_PROBABILITY = 0.5
# The regressed landmarks are imprecise but belong to one person, so peaks near them are preferred.
_NEAR_RADIUS, _NEAR_BONUS = 3, 1.5  # cells; logits
_FULL_RESPONSE = 0.85  # the heat-map value of a clearly visible joint
_DETECTOR_MODEL, _DETECTOR_SIZE = "pose_detection/pose_detection.tflite", 224
_ANCHORS_PER_CELL = {8: 2, 16: 2, 32: 6}  # by stride
_SIDE_PER_RADIUS = 2.1


class CloseUpDetector:
    """MediaPipe's person detector on the whole image. It finds large people by their heads, in
    any orientation, which complements our detector."""

    def detect_regions(self, image: Array, level: SearchLevel) -> list[Region]:
        if level != SearchLevel.COARSE:
            return []
        resized = resize_image(image, _DETECTOR_SIZE)
        rgb = np.full((_DETECTOR_SIZE, _DETECTOR_SIZE, 3), -1, np.float32)
        rgb[: resized.shape[0], : resized.shape[1]] = resized[..., ::-1] / 127.5 - 1
        boxes, logits = run_tflite_model(_locate_model(_DETECTOR_MODEL), (0, 1), rgb)
        rows = np.flatnonzero(logits > 0)
        # A face box precedes two points: the hips, and the top of the circle around the body.
        points = boxes[rows, 4:8].reshape(-1, 2, 2) + _build_anchors()[rows, None]
        regions = [
            Region(
                hips[0], hips[1], _SIDE_PER_RADIUS * math.dist(hips, top), compute_angle(top - hips)
            )
            for hips, top in points * max(image.shape) / _DETECTOR_SIZE
        ]
        return suppress_duplicates(list(zip(logits[rows, 0], regions, strict=True)))


@dataclass(frozen=True, eq=False)
class MediaPipeEstimator:
    """A PoseEstimator."""

    peak_count: int = PEAK_COUNT
    mapper: Mapper = map
    skeleton = _SKELETON
    region_detectors = (CloseUpDetector(),)

    @property
    def crop(self) -> CropFormat:
        return _CROP

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        return np.array(list(self.mapper(self._estimate_crop, crops)))

    def _estimate_crop(self, crop: Array) -> Array:
        rgb = cv2.cvtColor(crop, cv2.COLOR_BGR2RGB) * np.float32(1 / 255)
        path = _locate_model(MEDIAPIPE_LANDMARK_MODEL)
        landmarks, person_probability, logits = run_tflite_model(path, _LANDMARK_OUTPUTS, rgb)
        count = len(_SKELETON.joints)  # auxiliary points follow the joints
        if person_probability < _MIN_PERSON_PROBABILITY:
            return np.full((count, self.peak_count, 3), np.nan)
        landmarks, logits = landmarks.reshape(-1, 5), logits.transpose(2, 0, 1)
        return decode_outputs(landmarks[:count], logits[:count], self.peak_count)


def open_mediapipe(take: Take, options: Options) -> Source:
    return open_estimator(take, options, load_mediapipe(options))


def load_mediapipe(options: Options) -> MediaPipeEstimator:
    check_skeleton(options, _SKELETON)
    if options.model is not None:
        raise InputError(f"--evidence mediapipe uses its own model, not {options.model}")
    _locate_model(MEDIAPIPE_LANDMARK_MODEL)
    return MediaPipeEstimator(options.parameters.candidate_count or PEAK_COUNT, options.mapper)


def decode_outputs(landmarks: Array, logits: Array, peak_count: int) -> Array:
    """Peaks (J, K, 3) from x, y, z and the logits of visibility and presence (J, 5), and heat-map
    logits (J, rows, columns)."""
    joint = np.arange(len(logits))[:, None]
    window = np.arange(-_NEAR_RADIUS, _NEAR_RADIUS + 1)
    near = np.rint(landmarks[:, :2, None] / _STRIDE).astype(int) + window
    columns, rows = near.clip(0, logits.shape[-1] - 1).swapaxes(0, 1)
    preferred = logits.copy()
    preferred[joint[..., None], rows[:, :, None], columns[:, None]] += _NEAR_BONUS
    cells, _ = find_peaks(preferred, peak_count)
    x, y = np.moveaxis(np.rint(cells).astype(int), -1, 0)
    confidence = (1 / (1 + np.exp(-logits[joint, y, x])) / _FULL_RESPONSE) ** 2
    confidence *= landmarks[:, 4:] > 0
    confidence[:, 1:] = np.minimum(confidence[:, 1:], confidence[:, :1])
    return np.concatenate([_STRIDE * cells, confidence[..., None]], axis=-1)


@cache
def _build_anchors() -> Array:
    """The x and y (2254, 2) in input pixels from which each of the detector's rows is offset."""
    grids = (
        (stride * (np.indices((_DETECTOR_SIZE // stride,) * 2).T + 0.5)).reshape(-1, 2).repeat(n, 0)
        for stride, n in _ANCHORS_PER_CELL.items()
    )
    return np.concatenate(list(grids))


@cache
def _locate_model(name: str) -> Path:
    import_extra("ai_edge_litert.interpreter", "mediapipe")
    if (directory := find_mediapipe_models()) is None:
        raise InputError(f"MediaPipe 0.10.14 is missing: {format_install_hint('mediapipe')}")
    return directory / name
