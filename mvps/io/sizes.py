"""Fitting a camera to footage and keypoints that were resized, rotated or cropped, as far as
image sizes and metadata determine it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from mvps.core.camera import COEFFICIENTS, Camera
from mvps.io.names import find_camera, format_names
from mvps.io.rig import decompose_rq
from mvps.io.sync import FileClip
from mvps.runtime.arrays import Array
from mvps.runtime.errors import CalibrationWarning, InputError, WarningNote

Size: TypeAlias = tuple[int, int]
Rotate: TypeAlias = str | int | Mapping[str, int] | None

# Encoders pad the right and the bottom to whole blocks (1080 to 1088), which moves no pixel.
_MACROBLOCK_SIZE = 16
_ASPECT_TOLERANCE = 0.01
# Log ratios between an image's size and twice its principal point.
_CENTRED_TOLERANCE, _RESIZED_THRESHOLD = np.log(1.15), np.log(1.25)
_ROTATE_HINT = "pass --rotate {0}=90 if it is rotated clockwise, or {0}=270 if anticlockwise"


class CameraFit(NamedTuple):
    """The ``camera`` for the footage, which is ``scale`` times the calibrated size.
    ``keypoint_origin`` is added to keypoints that were detected in a crop of that footage."""

    camera: Camera
    scale: tuple[float, float] = 1.0, 1.0
    keypoint_origin: tuple[float, float] = 0.0, 0.0


def parse_rotations(rotate: Rotate, names: Sequence[str]) -> dict[int, int]:
    """Degrees clockwise by camera, from "cam1=90,cam2=270", a mapping, or one number for all."""
    if isinstance(rotate, Mapping):
        rotate = ",".join(f"{name}={degrees}" for name, degrees in rotate.items())
    rotations: dict[int, int] = {}
    for item in filter(None, map(str.strip, str(rotate or "").split(","))):
        label, _, degrees = map(str.strip, item.rpartition("="))
        if not re.fullmatch(r"[-+]?(0|90|180|270)", degrees):
            raise InputError(f"rotate takes 90, 180 or 270, or CAMERA=DEGREES, not {item!r}")
        camera = find_camera(label, names) if label else None
        if label and camera is None:
            raise InputError(f"rotate: no camera {label!r}; there are {format_names(names)}")
        cameras = range(len(names)) if camera is None else [camera]
        rotations |= dict.fromkeys(cameras, int(degrees) % 360)
    return rotations


def fit_camera(
    camera: Camera,
    clip: FileClip | None,
    notes: list[str],
    rotation: int | None = None,
    crop_origin: tuple[float, float] | None = None,
    ignores_rotation_tag: bool = False,
) -> CameraFit:
    """``rotation`` is the user's, in degrees clockwise. ``crop_origin`` is where the keypoints'
    images start in the calibrated image, if they are known to be a crop."""
    keypoint_origin = 0.0, 0.0
    if crop_origin is not None and clip is not None and clip.size == camera.size:
        keypoint_origin = crop_origin  # the detector cropped; the video is whole
    elif crop_origin is not None:
        matrix = camera.matrix - np.outer([*crop_origin, 0], [0, 0, 1])
        size = _rotate_size(clip.size, rotation or 0) if clip else camera.size
        camera = replace(camera, matrix=matrix, size=size)
    elif camera.size and _is_size_transposed(camera, clip):
        camera = replace(camera, size=camera.size[::-1])
        text = (
            f"The size of camera {camera.name} is read as (height, width), not (width, height), "
            "to match its principal point."
        )
        notes.append(WarningNote(text, CalibrationWarning))
    if clip is None:
        return CameraFit(rotate_camera(camera, rotation or 0))
    tag = getattr(clip, "rotation", 0)
    is_calibrated_as_stored = ignores_rotation_tag or (tag % 180 and _is_rotated(camera, clip.size))
    if rotation is None and tag and is_calibrated_as_stored:
        rotation = tag
        notes.append(
            f"{clip.path.name} is displayed rotated by {tag} degrees, and was calibrated as it is "
            "stored: the calibration is rotated too."
        )
    rotation = rotation or 0
    fitted, (x, y) = _fit_size(camera, clip, _rotate_size(clip.size, rotation), notes)
    scale = (y, x) if rotation % 180 else (x, y)
    return CameraFit(rotate_camera(fitted, rotation), scale, keypoint_origin)


def rotate_camera(camera: Camera, degrees: int) -> Camera:
    """The camera whose images are this one's, rotated clockwise by a multiple of 90 degrees."""
    if not degrees:
        return camera
    if camera.size is None:
        raise InputError(f"camera {camera.name} has no size, so --rotate needs its footage")
    image_rotation = np.array([[0, -1, camera.size[1] - 1], [1, 0, 0], [0, 0, 1]])
    matrix, roll = decompose_rq(image_rotation @ camera.matrix)
    terms = camera.distortion
    if not camera.fisheye and len(terms) > 2:
        # The tangential and thin-prism terms are vectors in the image plane.
        terms = np.pad(terms, (0, COEFFICIENTS - len(terms)))
        vectors = [[3, 8, 9], [2, 10, 11]]
        terms[vectors] = roll[:2, :2] @ terms[vectors]
        terms = terms[: len(camera.distortion)]
    pose = roll @ camera.rotation, roll @ camera.translation
    rotated = Camera(camera.name, matrix, terms, *pose, camera.size[::-1], camera.fisheye)
    return rotate_camera(rotated, degrees - 90)


def check_keypoint_size(size: str | None) -> None:
    pattern = r"(?i)footage|calibration|[1-9]\d{0,5}x[1-9]\d{0,5}"
    if size is not None and not re.fullmatch(pattern, size):
        raise InputError(f"keypoint size must be footage, calibration or WxH, not {size!r}")


def fit_keypoints(points: Array, fit: CameraFit, size: str | None) -> Array:
    """Points (..., 3) that were detected in images of ``size``, in the fitted camera's pixels."""
    camera, size = fit.camera, (size or "").lower()
    if not size and fit.scale != (1, 1):
        raise InputError(
            f"the footage of camera {camera.name} is not the calibrated size, so the scale of its "
            "keypoints is unknown: pass --keypoint-size footage or --keypoint-size calibration"
        )
    if any(fit.keypoint_origin):
        points = points + np.array([*fit.keypoint_origin, 0], np.float32)
    if size in ("", "footage"):
        return points
    if size == "calibration":
        scale = np.array(fit.scale)
    elif camera.size is None:
        raise InputError(f"camera {camera.name} has no size to scale its keypoints to")
    else:
        scale = np.divide(camera.size, [int(side) for side in size.split("x")])
    # The image's corner is at -0.5 in pixels, and at 0 in normalised coordinates.
    corner_offset = 0 if size == "1x1" else 0.5
    return np.asarray(points * [*scale, 1] + [*(corner_offset * scale - 0.5), 0], np.float32)


def _fit_size(
    camera: Camera, clip: FileClip, size: Size, notes: list[str]
) -> tuple[Camera, tuple[float, float]]:
    """The camera for images of ``size``, the clip's before rotation, and its scale factors."""
    path, actual = clip.path, f"{clip.size[0]}x{clip.size[1]}"
    hint = _ROTATE_HINT.format(camera.name) if size == clip.size else "omit it from --rotate"
    hint = hint if _is_rotated(camera, size) else ""
    if camera.size is None:
        if _is_resized(camera, size):
            x, y = camera.matrix[:2, 2]
            raise InputError(
                f"{path}: {actual}, but camera {camera.name} seems calibrated at about "
                f"{2 * x:.0f}x{2 * y:.0f}: "
                + (hint or "state the calibrated size in the calibration, or use the original")
            )
        return replace(camera, size=size), (1.0, 1.0)
    if size == camera.size:
        return camera, (1.0, 1.0)
    calibrated = f"{camera.size[0]}x{camera.size[1]}"
    mismatch = f"{actual}, but camera {camera.name} was calibrated at {calibrated}"
    if all(map(_is_padded, size, camera.size)):
        notes.append(f"{path.name} is {mismatch}: assuming an encoder's padding.")
        return replace(camera, size=size), (1.0, 1.0)
    x, y = np.divide(size, camera.size).tolist()
    if abs(x / y - 1) > _ASPECT_TOLERANCE:
        raise InputError(f"{path}: {mismatch}: {hint or 'it is cropped or from another camera'}")
    text = f"{path.name} is {mismatch}: assuming that it was resized, the calibration is scaled."
    notes.append(WarningNote(text, CalibrationWarning))
    resize = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return replace(camera, matrix=resize @ camera.matrix, size=size), (x, y)


def _rotate_size(size: Size, degrees: int) -> Size:
    return size[::-1] if degrees % 180 else size


def _is_padded(length_a: int, length_b: int) -> bool:
    is_aligned = max(length_a, length_b) % 8 == 0
    return length_a == length_b or (abs(length_a - length_b) < _MACROBLOCK_SIZE and is_aligned)


def _compare_with_principal_point(camera: Camera, size: Size) -> Array:
    """Log ratios (2,) of twice the principal point to ``size``; infinite if it is not positive."""
    implied_size = 2 * camera.matrix[:2, 2]
    return np.log(implied_size / size) if implied_size.min() > 0 else np.full(2, np.inf)


def _is_size_transposed(camera: Camera, clip: FileClip | None) -> bool:
    """Whether the principal point is central only if the size is (height, width)."""
    assert camera.size is not None
    if clip is not None and not all(map(_is_padded, clip.size, camera.size[::-1])):
        return False
    as_stated, transposed = (
        np.abs(_compare_with_principal_point(camera, size))
        for size in (camera.size, camera.size[::-1])
    )
    return bool(transposed.max() < _CENTRED_TOLERANCE < as_stated.min())


def _is_rotated(camera: Camera, size: Size) -> bool:
    """Whether one of the two is portrait and the other landscape, with similar aspect ratios."""
    if camera.size is None and not _is_resized(camera, size):
        return False
    width, height = camera.size or camera.matrix[:2, 2]
    camera_aspect, image_aspect = np.log(width / height), np.log(size[0] / size[1])
    difference = abs(camera_aspect - image_aspect)
    return bool(abs(camera_aspect + image_aspect) < min(difference, _CENTRED_TOLERANCE))


def _is_resized(camera: Camera, size: Size) -> bool:
    """Whether the principal point is the centre of a clearly larger, smaller or rotated image."""
    upright, rotated = (_compare_with_principal_point(camera, s) for s in (size, size[::-1]))
    if not np.isfinite(upright).all() or np.abs(upright).min() <= _RESIZED_THRESHOLD:
        return False
    return bool(min(np.ptp(upright), np.ptp(rotated)) < _CENTRED_TOLERANCE)
