"""The per-view person detector: one image in, oriented regions out. It needs no calibration."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import starmap

import cv2
import numpy as np

from mvps.evidence.heatmaps.regions import Region
from mvps.evidence.heatmaps.session import MODEL_DIRECTORY, OnnxModel, load_onnx_model
from mvps.runtime.arrays import Array

DETECTOR_SPAN = 2.1  # metres that a detected region covers on an adult
_MAX_UPSCALING = 2
_MIN_SCORE = 0.25
_MAX_REGION_COUNT = 32  # per image and level
_DUPLICATE_SHIFT, _DUPLICATE_RATIO = 0.12, 2.0


class SearchLevel(IntEnum):
    """The passes of a search, in order. The later ones run less often."""

    COARSE = 0
    MEDIUM = 1
    ROTATED = 2  # the network finds only people who are roughly upright
    FINE = 3


# Pixels on the image's longer side.
_LEVEL_SIZES = dict(zip(SearchLevel, [(256, 128), (512,), (256,), (1024,)], strict=True))


@dataclass(frozen=True, eq=False)
class RegionDetector:
    model: OnnxModel

    def detect_regions(self, image: Array, level: SearchLevel) -> list[Region]:
        """The people in a BGR image, best first."""
        scored, resized = [], image
        for size in _LEVEL_SIZES[level]:
            if level == SearchLevel.COARSE or size <= _MAX_UPSCALING * max(image.shape):
                resized = resize_image(resized, size)
                scale = max(image.shape) / max(resized.shape)
                for turns in (1, 2, 3) if level == SearchLevel.ROTATED else (0,):
                    scored += self._detect_rotated(resized, turns, scale)
        return suppress_duplicates(scored)

    def _detect_rotated(self, image: Array, turns: int, scale: float) -> list[tuple[float, Region]]:
        """Scores and regions from ``image`` rotated anticlockwise by quarter ``turns``. ``scale``
        is the size of the original over that of ``image``."""
        rotated = np.ascontiguousarray(np.rot90(image, turns))
        multiple = int(self.model.metadata["size_multiple"])
        bottom, right = (-extent % multiple for extent in rotated.shape[:2])
        padded = cv2.copyMakeBorder(rotated, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
        (scores,), (boxes,) = self.model.run(padded[None], ["scores", "boxes"])
        is_peak = (scores > _MIN_SCORE) & (scores >= cv2.dilate(scores, None))
        x, y, side, up_x, up_y = boxes[:, is_peak].astype(float)
        # As complex numbers, relative to the centre, each turn is undone by a factor of i.
        offset = (x - rotated.shape[1] / 2 + 1j * (y - rotated.shape[0] / 2)) * 1j**turns
        x, y = offset.real + image.shape[1] / 2, offset.imag + image.shape[0] / 2
        angle = np.arctan2(up_x, -up_y) + turns * math.pi / 2
        rows = np.column_stack([scale * x - 0.5, scale * y - 0.5, scale * side, angle]).tolist()
        return list(zip(scores[is_peak].tolist(), starmap(Region, rows), strict=True))


def suppress_duplicates(scored_regions: list[tuple[float, Region]]) -> list[Region]:
    """The best region of each person, best first."""
    regions: list[Region] = []
    for _, region in sorted(scored_regions, reverse=True):
        if not any(region.is_near(kept, _DUPLICATE_SHIFT, _DUPLICATE_RATIO) for kept in regions):
            regions.append(region)
    return regions[:_MAX_REGION_COUNT]


def resize_image(image: Array, size: int) -> Array:
    """The image with its longer side at ``size`` pixels, without aliasing."""
    scale = size / max(image.shape[:2])
    height, width = (max(round(scale * extent), 1) for extent in image.shape[:2])
    # Halving is several times faster than INTER_AREA at an arbitrary ratio.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


@cache
def load_person_detector() -> RegionDetector:
    return RegionDetector(load_onnx_model(MODEL_DIRECTORY / "detector.onnx"))
