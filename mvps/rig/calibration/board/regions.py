"""Image operations that both board detectors use."""

from __future__ import annotations

import cv2
import numpy as np

from mvps.runtime.arrays import Array

_MAX_HALF_WINDOW = 11  # pixels
_CRITERIA = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.005


def crop_region(image: Array, points: Array, margin: float) -> tuple[Array, Array]:
    """The box around ``points`` (N, 2), widened by ``margin`` times its size, and its origin."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = margin * (high - low).max() + 8
    left, top = (low - padding).clip(0).astype(int)
    right, bottom = (high + padding).astype(int)
    return image[top:bottom, left:right], np.array([left, top])


def shrink_image(image: Array, max_side: float) -> tuple[Array, float]:
    """The image reduced by a whole factor to at most ``max_side``, and the scale."""
    scale = 1 / np.ceil(max(image.shape) / max_side)
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return image, float(scale)


def refine_corners(image: Array, corners: Array, half_window: float) -> Array:
    """Sub-pixel positions (N, 2), from the gradients within ``half_window`` pixels."""
    size = int(np.clip(half_window, 2, _MAX_HALF_WINDOW))
    initial = np.array(corners.reshape(-1, 1, 2), np.float32)
    refined = cv2.cornerSubPix(image, initial, (size, size), (-1, -1), _CRITERIA)
    return np.asarray(refined.reshape(-1, 2), float)
