"""Frame differencing in one view, ignoring the tracked people."""

from __future__ import annotations

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array

_PIXELS_PER_METRE = 10.0  # of the farthest person, in the thumbnails that are compared
_DIFFERENCE_THRESHOLD = 15  # grey levels, in the colour that differs most
_MIN_AREA = 0.1  # square metres at that distance: a fifth of a person
_BODY_RADIUS = 0.3  # metres by which a body reaches beyond its joints


class MotionDetector:
    """Compares thumbnails that resolve people up to ``max_distance`` metres away."""

    def __init__(self, camera: Camera, max_distance: float) -> None:
        self._camera = camera
        self._downscale = max(int(camera.focal / (_PIXELS_PER_METRE * max_distance)), 1)
        self._reference: tuple[Array, Array] | None = None

    def set_reference(self, thumbnail: Array | None, poses: Array) -> None:
        self._reference = None if thumbnail is None else (thumbnail, poses)

    def detect_motion(self, thumbnail: Array | None, poses: Array) -> bool:
        """Whether it differs from the reference away from both frames' ``poses`` (P, J, 3)."""
        if thumbnail is None or self._reference is None:
            return thumbnail is not None
        changed = cv2.absdiff(thumbnail, self._reference[0]).max(axis=2) > _DIFFERENCE_THRESHOLD
        mask, camera = changed.view(np.uint8), self._camera
        for pose in (*poses, *self._reference[1]):
            pixels = camera.project(pose) / self._downscale
            pixels = pixels[(np.abs(pixels) < 1e4).all(axis=1)]
            if len(pixels):
                distance = np.nanmax(np.linalg.norm(pose - camera.centre, axis=1))
                width = int(
                    np.clip(2 * _BODY_RADIUS * camera.focal / distance / self._downscale, 1, 1e4)
                )
                hull = cv2.convexHull(pixels.astype(np.int32))
                cv2.polylines(cv2.fillConvexPoly(mask, hull, 0), [hull], True, 0, width)
        return bool(mask.sum() > _MIN_AREA * _PIXELS_PER_METRE**2)

    def compute_thumbnail(self, image: Array | None) -> Array | None:
        if image is None:
            return None
        rows, columns = (max(extent // self._downscale, 1) for extent in image.shape[:2])
        divisible = image[: rows * self._downscale, : columns * self._downscale]
        return cv2.resize(divisible, (columns, rows), interpolation=cv2.INTER_AREA)
