"""Moving a pose by optical flow, which replaces the network for a few frames of slow motion."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from mvps.evidence.heatmaps.regions import CropFormat, Region
from mvps.runtime.arrays import Array

MAX_TEMPLATE_AGE = 0.13  # seconds
_WINDOW = 1 / 14  # of the crop's height: about the width of a thigh
_MAX_DISPLACEMENT = 0.04  # of the crop's height: 9 cm on an adult
_MAX_RESIDUAL = 0.65  # mean grey-level difference in a window, over the crop's standard deviation
_MIN_TRACKED_FRACTION = 0.8
_TERMINATION = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05


class Template(NamedTuple):
    """A ``grey_crop`` of ``region``, and the network's ``peaks`` (J, K, 3) in its pixels."""

    region: Region
    grey_crop: Array
    peaks: Array
    timestamp: float


def cut_grey_crop(region: Region, image: Array, crop: CropFormat) -> Array:
    """Without supersampling, which costs more than the flow and which its window replaces."""
    return cv2.cvtColor(region.warp_image(image, crop), cv2.COLOR_BGR2GRAY)


def propagate_peaks(template: Template, image: Array, crop: CropFormat) -> Array | None:
    """The template's peaks moved into a later image, in the same crop's pixels. None if any joint
    moved far or changed its appearance. Flow starts from the template, so it cannot drift."""
    before, after = template.grey_crop, cut_grey_crop(template.region, image, crop)
    is_detected = template.peaks[:, 0, 2] > 0
    start = template.peaks[is_detected, 0, :2].astype(np.float32)
    window = round(_WINDOW * crop.height)
    end, status, residual = cv2.calcOpticalFlowPyrLK(
        before, after, start, None, winSize=(window, window), maxLevel=2, criteria=_TERMINATION
    )
    # A window without texture has no flow. Its joint stays, since nothing visible moved there.
    is_tracked = status[:, 0] > 0
    displacement = np.where(is_tracked[:, None], end - start, 0)
    contrast = cv2.meanStdDev(before)[1].item()
    if (
        is_tracked.mean() < _MIN_TRACKED_FRACTION
        or np.hypot(*displacement.T).max() > _MAX_DISPLACEMENT * crop.height
        or residual[is_tracked].max() > _MAX_RESIDUAL * contrast
    ):
        return None
    peaks = template.peaks.copy()
    peaks[is_detected, :, :2] += displacement[:, None]
    return peaks
