"""One camera, no calibration: the pose of the most certain person in each image."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from deep.prediction import ABSENT_ENTROPY, Prediction, Predictor
from deep.samples import compute_crop_square, crop_square
from deep.variants import SPAN
from mvps.runtime.arrays import Array

_WINDOW_SIDES = 1.15, 0.75, 0.5, 0.33  # of the search windows, in heights of the image
_MAX_WINDOW_COUNT = 12  # windows in a row or a column
_REFINEMENT_COUNT = 2
_MAX_UNCERTAINTY_RISE = 0.15  # since the last search, above which the search is repeated
_MIN_SEARCH_INTERVAL = 10  # frames


class MonocularPose(NamedTuple):
    """The ``crop`` that was used, and ``points`` (J, 2) in the pixels of the whole image."""

    crop: Array
    points: Array
    pose: Array
    pose_uncertainty: float
    joint_uncertainty: Array


def track_person(
    predictor: Predictor, images: Iterable[Array]
) -> Iterator[tuple[Array, MonocularPose]]:
    """Each of a video's images with its person. Without a person, the uncertainty is high."""
    square, search_index, max_uncertainty = None, 0, np.inf
    for index, image in enumerate(images):
        if square is not None:
            result, uncertainty, square = _process_crop(predictor, image, square)
            in_view = result.joint_uncertainty.min() < ABSENT_ENTROPY
            if index - search_index >= _MIN_SEARCH_INTERVAL and (
                uncertainty > max_uncertainty or not in_view
            ):
                square = None
        if square is None:
            square = _search_image(predictor, image)
            for _ in range(_REFINEMENT_COUNT + 1):
                result, uncertainty, square = _process_crop(predictor, image, square)
            search_index, max_uncertainty = index, uncertainty + _MAX_UNCERTAINTY_RISE
        yield image, result


def _search_image(predictor: Predictor, image: Array) -> tuple[Array, float]:
    extent, squares, crops = np.array(image.shape[1::-1]), [], []
    height = max(extent[1], extent[0] / 3)
    for side in height * np.array(_WINDOW_SIDES):
        counts = (
            np.ceil((extent - side).clip(0) / side * 2.5).clip(0, _MAX_WINDOW_COUNT).astype(int) + 1
        )
        zoom = min(predictor.size / side, 1)
        resized = cv2.resize(
            image, np.ceil(extent * zoom).astype(int), interpolation=cv2.INTER_AREA
        )
        for cell in np.ndindex(*counts):
            offset = (cell - (counts - 1) / 2) / np.maximum(counts - 1, 1) * (extent - side)
            squares.append((centre := extent / 2 + offset, side))
            crops.append(crop_square(resized, centre * zoom, side * zoom, predictor.size))
    return squares[int(predictor.get_uncertainty(predictor(crops)).argmin())]


def _process_crop(
    predictor: Predictor, image: Array, square: tuple[Array, float]
) -> tuple[MonocularPose, float, tuple[Array, float]]:
    """The pose in ``square``, its uncertainty, and the square that is centred on that pose."""
    centre, side = square
    crop = crop_square(image, centre, side, predictor.size)
    uncertainty = predictor.get_uncertainty(batch := predictor([crop]))[0]
    prediction = Prediction(*(field[0] for field in batch))
    points = centre + (prediction.points - 0.5) * side
    result = MonocularPose(
        crop,
        points,
        prediction.fused,
        float(prediction.pose_uncertainty),
        prediction.joint_uncertainty,
    )
    if (in_view := prediction.joint_uncertainty < ABSENT_ENTROPY).sum() > 3:
        planar = prediction.fused[:, :2]
        scale = np.sqrt(points[in_view].var(axis=0).sum() / planar[in_view].var(axis=0).sum())
        scale = np.clip(scale, 0.7 * side / SPAN, 1.4 * side / SPAN)
        projected = (planar - planar[in_view].mean(axis=0)) * scale + points[in_view].mean(axis=0)
        square = compute_crop_square(np.where(in_view[:, None], points, projected), float(scale))
    return result, float(uncertainty), (square[0], min(square[1], 3.0 * max(image.shape)))
