"""The correction of one view, and how it maps frame numbers and pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array

UNBOUNDED = 2**53  # a frame number beyond any take's, exact in JSON
IDENTITY_TRANSFORM = (1.0, 1.0, 0.0, 0.0, 0.0)


class TimeSegment(NamedTuple):
    """For ``start <= n < stop``, the take's frame n is the view's frame ``offset + rate * n``."""

    offset: float = 0.0
    rate: float = 1.0
    start: int = -UNBOUNDED
    stop: int = UNBOUNDED


class RotationChange(NamedTuple):
    """For the take's frames ``start <= n < stop``, the camera is rotated about its centre."""

    rotation_vector: tuple[float, ...]
    start: int
    stop: int


@dataclass(frozen=True)
class ViewCorrection:
    """``source_view`` indexes the view whose files belong to this camera; -1 excludes it.

    ``camera`` replaces the calibrated one. ``pixel_transform`` (x scale, y scale, x shift, y shift,
    transpose) maps a keypoint to the calibrated image; a transpose of 1 first swaps x and y.
    A frame outside every segment of ``time_map`` is missing, as are the view's own frames in the
    half-open ``skipped_ranges``. ``footage_view`` replaces ``source_view`` for the footage.
    """

    source_view: int
    camera: Camera | None = None
    pixel_transform: tuple[float, ...] = IDENTITY_TRANSFORM
    time_map: tuple[TimeSegment, ...] = (TimeSegment(),)
    skipped_ranges: tuple[tuple[int, int], ...] = ()
    rotation_change: RotationChange | None = None
    footage_view: int | None = None

    @property
    def is_mirrored(self) -> bool:
        x_scale, y_scale, _, _, transpose = self.pixel_transform
        return (x_scale * y_scale < 0) != bool(transpose)

    def map_frames(self, frames: Array) -> Array:
        """The view's fractional frame for each frame of the take; NaN where it has none."""
        mapped = np.full(len(frames), np.nan)
        for offset, rate, start, stop in self.time_map:
            inside = (frames >= start) & (frames < stop)
            mapped[inside] = offset + rate * frames[inside]
        if self.skipped_ranges:
            bounds = np.ravel(self.skipped_ranges)
            mapped[np.searchsorted(bounds, np.rint(mapped), "right") % 2 == 1] = np.nan
        return mapped

    def map_pixels(self, camera: Camera, pixels: Array, frames: Array) -> Array:
        """Keypoints (F, ..., 2) of the take's ``frames`` (F,), as ``camera`` would image them."""
        if self.pixel_transform != IDENTITY_TRANSFORM:
            *affine, transpose = self.pixel_transform
            pixels = (pixels[..., ::-1] if transpose else pixels) * affine[:2] + affine[2:]
        if self.rotation_change is not None:
            rotation_vector, start, stop = self.rotation_change
            inside, pixels = (frames >= start) & (frames < stop), pixels.copy()
            rays = rotate_about_centre(camera, rotation_vector).rays(pixels[inside])
            pixels[inside] = camera.project_rays(rays)
        return pixels


def rotate_about_centre(camera: Camera, rotation_vector: Array | tuple[float, ...]) -> Camera:
    """``rotation_vector`` is in the camera's frame."""
    rotation = cv2.Rodrigues(np.array(rotation_vector, float))[0]
    return replace(
        camera, rotation=rotation @ camera.rotation, translation=rotation @ camera.translation
    )
