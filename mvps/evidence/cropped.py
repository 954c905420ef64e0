"""Any single-person 2D detector as evidence: it receives an upright crop of each person."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.core.take import Take
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.evidence.heatmaps.source import open_estimator
from mvps.evidence.keypoints.source import find_skeleton
from mvps.evidence.protocol import Options, Source
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

Detect: TypeAlias = Callable[[Array], Array | None]

_SPAN = 2.5  # metres across the crop of an adult, which holds raised arms
_MARGIN = 1.25


def open_cropped(
    take: Take, options: Options, detect: Detect, skeleton: Skeleton | str, size: int = 256
) -> Source:
    """``detect`` gets a BGR crop (size, size, 3) with a person in its middle. It returns x and y
    in the crop's pixels and a confidence for each joint of ``skeleton`` (J, 3), or None."""
    skeleton = find_skeleton(skeleton)
    check_skeleton(options, skeleton)
    estimator = FunctionEstimator(detect, skeleton, CropFormat(size, size, _SPAN, _MARGIN))
    return open_estimator(take, options, estimator)


@dataclass(frozen=True, eq=False)
class FunctionEstimator:
    """A PoseEstimator that calls ``detect`` on one crop at a time."""

    detect: Detect
    skeleton: Skeleton
    crop: CropFormat

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        return np.array([self._estimate_points(crop) for crop in crops])[:, :, None]

    def _estimate_points(self, crop: Array) -> Array:
        shape = len(self.skeleton.joints), 3
        if (points := self.detect(crop)) is None:
            return np.full(shape, np.nan)
        if np.shape(points) != shape:
            raise InputError(f"the detector must return {shape} or None, not {np.shape(points)}")
        return np.asarray(points, float)


def check_skeleton(options: Options, skeleton: Skeleton) -> None:
    if options.skeleton is not None and find_skeleton(options.skeleton).joints != skeleton.joints:
        raise InputError(f"this detector's skeleton is {skeleton.name}, not {options.skeleton}")
