"""Whether permuted keypoints take their footage with them. It needs no model of the subject: a
camera's own keypoints lie where its image differs from the median image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from mvps.core.take import Take
from mvps.rig.correction import RigCorrection, apply_rig_correction
from mvps.rig.faults import Fault
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_FRAME_COUNT, _MIN_FRAME_COUNT = 16, 5
_MAX_FRAME_INDEX = 500  # among frames with detections, since a video is decoded from its start
_IMAGE_SIDE = 480  # pixels along the longer side, at which images are compared
_MIN_COLOUR_CHANGE = 12  # levels by which a foreground pixel differs from the median
_MIN_GAIN = 0.1  # fraction of the keypoints that one pairing must explain beyond the other
_MIN_STANDARD_ERRORS = 3.0
_MESSAGES = {
    1: "The footage is exchanged as the keypoints are.",
    -1: "The footage is named correctly: only the keypoints are exchanged.",
    0: "The footage does not show whether it is exchanged too, and was assumed to be: if only the "
    "keypoints are misnamed, the poses are right but the report draws them on the wrong views.",
}


def pair_footage(
    take: Take, correction: RigCorrection, faults: list[Fault]
) -> tuple[RigCorrection, list[Fault]]:
    """The correction and the faults, amended for the footage of any permuted keypoints."""
    views = [i for i, view in enumerate(correction.views) if view.source_view not in (i, -1)]
    if not views:
        return correction, faults
    unpermuted = correction.update_views({view: {"footage_view": view} for view in views})
    takes = [apply_rig_correction(take, option) for option in (correction, unpermuted)]
    sign = _compare_pairings(takes, views)
    return unpermuted if sign < 0 else correction, [
        replace(f, message=f"{f.message} {_MESSAGES[sign]}") if f.kind == "exchanged" else f
        for f in faults
    ]


def _compare_pairings(takes: Sequence[Take], views: list[int]) -> int:
    """1 if the first take's footage clearly shows the keypoints, -1 if the second's, else 0."""
    keypoints = takes[0].keypoints
    assert keypoints is not None
    frames = np.intersect1d(takes[0].frames, keypoints.frame[np.isin(keypoints.view, views)])
    frames = frames[: _MAX_FRAME_INDEX : min(len(frames), _MAX_FRAME_INDEX) // _FRAME_COUNT + 1]
    try:
        first, second = (
            np.array([_compute_foreground_fractions(take, view, frames) for view in views])
            for take in takes
        )
    except InputError:  # unreadable footage, which the report names
        return 0
    is_finite = np.isfinite(first - second)
    gains = np.sum(first - second, axis=0, where=is_finite) / is_finite.sum(axis=0).clip(1)
    if len(gains := gains[is_finite.any(axis=0)]) < _MIN_FRAME_COUNT:
        return 0
    min_gain = max(_MIN_GAIN, _MIN_STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains)))
    return int(np.sign(gains.mean())) if abs(gains.mean()) >= min_gain else 0


def _compute_foreground_fractions(take: Take, view: int, frames: Array) -> Array:
    """For each frame, the fraction of the view's keypoints that are on foreground pixels; NaN
    where there is no keypoint or no image."""
    assert take.keypoints is not None
    fractions, thumbnails = np.full(len(frames), np.nan), {}
    single_view = replace(take, footage=take.footage and take.footage[view : view + 1])
    for index, (image,) in enumerate(single_view.images(frames)):
        if image is not None:
            zoom = _IMAGE_SIDE / max(image.shape[:2])
            thumbnails[index] = cv2.resize(image, None, None, zoom, zoom, cv2.INTER_AREA)
    if len(thumbnails) < _MIN_FRAME_COUNT:
        return fractions
    background = np.median(list(thumbnails.values()), axis=0)
    for index, image in thumbnails.items():
        points, _, views = take.keypoints.in_frames([frames[index]])
        points = points[(views == view)[:, None] & (points[..., 2] > 0)]
        x, y = (zoom * points[:, :2].T).clip(-1, _IMAGE_SIDE).astype(int)
        inside = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
        change = abs(image[y[inside], x[inside]] - background[y[inside], x[inside]]).max(axis=1)
        fractions[index] = (
            (change > _MIN_COLOUR_CHANGE).sum() / len(points) if len(points) else np.nan
        )
    return fractions
