"""The interface of a single-person 2D pose model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from mvps.core.skeleton import Skeleton
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.runtime.arrays import Array

PEAK_COUNT = 3  # candidates per joint and view, unless ModelParameters.candidate_count is set


class PoseEstimator(Protocol):
    """An optional attribute ``region_detectors`` adds person detectors, which run first."""

    @property
    def skeleton(self) -> Skeleton: ...

    @property
    def crop(self) -> CropFormat: ...

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        """For N BGR crops, the K best positions of each joint of the person nearest the centre.

        Returns (N, J, K, 3): x and y in crop pixels and a confidence from 0 to 1, best first. A
        joint that is not detected has a confidence of 0 or NaN.
        """
