"""Detections in images that were mirrored, rotated, resized or cropped after the calibration."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np

from mvps.core.camera import Camera
from mvps.rig.hypotheses.context import Candidate, Changes, Context, Finding
from mvps.rig.views import IDENTITY_TRANSFORM
from mvps.runtime.arrays import Array

# The x sign, the y sign and the transpose that undo each fault, with its kind and description.
_ORIENTATIONS = (
    ((-1, 1, 0), "mirrored", "mirrored left to right"),
    ((1, -1, 0), "mirrored", "mirrored top to bottom, as when y points up"),
    ((-1, -1, 0), "rotated", "180"),
    ((1, -1, 1), "rotated", "90"),
    ((-1, 1, 1), "rotated", "270"),
)
_SCALES = 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1.0, 4 / 3, 3 / 2, 2.0, 3.0, 4.0
_CROP_CORNERS = 0.0, 0.04, 0.08, 0.14, 0.22, 0.35  # focal lengths
_MIN_SCALE_RATIO = 1.18  # between common resolutions; a smaller one mimics a rotated camera
_SCALE_TOLERANCE = 0.004  # within which a fitted scale is rounded to a simple fraction


def propose_orientations(context: Context) -> Iterator[Candidate]:
    for views in _select_untransformed(context, context.view_groups):
        names = context.format_views(views)
        for (x_sign, y_sign, transpose), kind, description in _ORIENTATIONS:
            if (
                transpose and context.sample.is_from_footage
            ):  # its size is checked when it is loaded
                continue
            changes = {}
            for view in views:
                shift = (_get_image_size(context.cameras[view]) - 1) * [x_sign < 0, y_sign < 0]
                changes[view] = {"pixel_transform": (x_sign, y_sign, *shift.tolist(), transpose)}
            cause = f"The images of {names} are {description}."
            remedy = "Turn off the mirroring in the recording or detection software."
            if kind == "rotated":
                cause = f"The images of {names} are rotated clockwise by {description} degrees."
                values = ",".join(f"{context.cameras[v].name}={description}" for v in views)
                remedy = f"Pass --rotate {values}."
            finding = Finding(kind, views, cause, "This run corrected the coordinates.", remedy)
            yield Candidate(changes, (finding,))


def propose_resizing(context: Context) -> Iterator[Candidate]:
    def scale_views(views: tuple[int, ...], log_scale: Array) -> Changes:
        scale = float(np.exp(log_scale[0]))  # about the image's corner, which is at -0.5
        shift = (scale - 1) / 2
        return {view: {"pixel_transform": (scale, scale, shift, shift, 0)} for view in views}

    def describe_resizing(views: tuple[int, ...], description: str, size: str) -> tuple[Finding]:
        cause = f"The keypoints of {context.format_views(views)} are {description}."
        remedy = "Detect in images of the calibrated size."
        if len(views) == len(context.active_views):
            remedy = f"Pass --keypoint-size {size}."
        return (Finding("resized", views, cause, "This run corrected their scale.", remedy),)

    if context.sample.is_from_footage:
        return
    for views in _select_untransformed(context, context.fitting_groups):
        build_changes = partial(scale_views, views)
        fitted = context.fit_parameters(views, build_changes, np.log(_SCALES)[:, None])
        if fitted is None:
            continue
        scale = float(np.exp(fitted[0]))
        if 1 / _MIN_SCALE_RATIO < scale < _MIN_SCALE_RATIO:
            continue
        if abs((simple := Fraction(scale).limit_denominator(9)) / scale - 1) < _SCALE_TOLERANCE:
            scale = float(simple)
        size = "{:.0f}x{:.0f}".format(*_get_image_size(context.cameras[views[0]]) / scale)
        description = f"from images of {1 / scale:.3g} times the calibrated size"
        yield Candidate(
            build_changes(np.log([scale])), describe_resizing(views, description, size), 1
        )


def propose_cropping(context: Context) -> Iterator[Candidate]:
    """Only a crop that several views share: in one view, it looks like a rotated camera."""
    if context.sample.is_from_footage:
        return
    focal = context.cameras[0].focal

    def shift_views(views: tuple[int, ...], corner: Array) -> Changes:
        x, y = (focal * corner).tolist()
        return {view: {"pixel_transform": (1.0, 1.0, x, y, 0)} for view in views}

    for views in _select_untransformed(context, context.fitting_groups[:1]):
        build_changes, starts = partial(shift_views, views), product(_CROP_CORNERS, repeat=2)
        if (corner := context.fit_parameters(views, build_changes, starts)) is None:
            continue
        finding = Finding(
            "cropped",
            views,
            f"The keypoints of {context.format_views(views)} are relative to a crop whose top left "
            f"corner is at about ({focal * corner[0]:.0f}, {focal * corner[1]:.0f}).",
            "This run corrected the coordinates.",
            "Add the crop's corner to the keypoints, or detect in whole images.",
        )
        yield Candidate(build_changes(corner), (finding,), 2)


def _select_untransformed(context: Context, groups: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """A view has one pixel transform at most."""
    is_free = [view.pixel_transform == IDENTITY_TRANSFORM for view in context.views]
    return [views for views in groups if all(is_free[view] for view in views)]


def _get_image_size(camera: Camera) -> Array:
    return np.asarray(camera.size or np.rint(2 * camera.matrix[:2, 2]), float)
