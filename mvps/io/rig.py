"""The type that every calibration format is read into, and the checks that they share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mvps.core.camera import COEFFICIENTS, Camera
from mvps.io.limits import MAX_PIXELS, check_limit
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_MAGNITUDE = 1e30  # products of such values do not overflow


@dataclass(frozen=True)
class Calibration:
    """Cameras in natural order of name, in their file's unit; ``unit`` if the file names it.

    ``file_order`` has their names as the file orders them, and ``skipped`` the names of cameras
    that the file disables or gives no pose. ``ignores_rotation_tags`` is True if it describes the
    frames as a video stores them, not as they are displayed. ``warning`` is a doubt that was
    recorded when it was made, such as an assumed scale.
    """

    cameras: tuple[Camera, ...]
    unit: str | None
    path: Path
    file_order: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    ignores_rotation_tags: bool = False
    warning: str = ""

    @property
    def names(self) -> list[str]:
        return [camera.name for camera in self.cameras]


def build_camera(
    name: str,
    matrix: Any,
    distortion: Any,
    rotation: Any,
    translation: Any,
    size: Any = None,
    fisheye: bool = False,
) -> Camera:
    """A camera from a file's values. ``rotation`` is a Rodrigues vector or a matrix."""

    def parse_numbers(field: str, value: Any, *counts: int) -> Array:
        try:
            array = np.array(value, float).ravel()
        except (ValueError, TypeError):
            array = np.array([np.nan])
        if array.size not in counts or not (np.abs(array) < _MAX_MAGNITUDE).all():
            expected = " or ".join(map(str, counts if len(counts) < 3 else ["4, 5, 8, 12", 14]))
            raise InputError(f"camera {name}: its {field} must be {expected} finite numbers")
        return array

    matrix = parse_numbers("matrix", matrix, 9).reshape(3, 3)
    if not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1]) or np.diag(matrix).min() <= 0:
        raise InputError(
            f"camera {name}: its matrix must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]], "
            "with positive focal lengths"
        )
    distortion = parse_numbers("distortion", distortion, 0, 1, 2, 4, 5, 8, 12, 14)
    term_count = 4 if fisheye else COEFFICIENTS
    if distortion[term_count:].any():
        raise InputError(f"camera {name}: its lens model has only {term_count} distortion terms")
    rotation = parse_numbers("rotation", rotation, 3, 9)
    rotation = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    # The tolerance admits a matrix that was printed with three decimals.
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > 5e-3 or np.linalg.det(rotation) < 0:
        raise InputError(f"camera {name}: its rotation matrix is not a rotation")
    left, _, right = np.linalg.svd(rotation)
    translation = parse_numbers("translation", translation, 3)
    if size is not None:
        width, height = (round(side) for side in parse_numbers("size", size, 2))
        check_limit(width * height, MAX_PIXELS, f"pixels of camera {name}")
        size = (width, height) if min(width, height) > 0 else None
    return Camera(name, matrix, distortion[:term_count], left @ right, translation, size, fisheye)


def decompose_rq(matrix: Array) -> tuple[Array, Array]:
    """A 3x3 matrix as an upper triangle with a positive diagonal times an orthogonal matrix."""
    orthogonal, triangle = np.linalg.qr(matrix[::-1].T)
    triangle, orthogonal = triangle.T[::-1, ::-1], orthogonal.T[::-1]
    signs = np.sign(np.diag(triangle))
    return triangle * signs, orthogonal * signs[:, None]
