"""A camera's update as a vector of 16 parameters, its prior, and the projection's derivatives.

0:3   rotation vector w in the camera's frame: R = exp(w) R0
3:6   displacement of the centre, in the world
6, 7  log factors on both focal lengths, and on the vertical one
8:10  displacement of the principal point, in focal lengths
10:15 increments of k1, k2, k3, p1 and p2
15    time offset, in frames
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mvps.core.camera import COEFFICIENTS, Camera
from mvps.runtime.arrays import Array

PARAMETER_COUNT = 16
_PARAMETER_SIZES = 3, 3, 1, 1, 2, 1, 1, 1, 2, 1  # for each member of Parameter
_STANDARD_COEFFICIENTS = [0, 1, 4, 2, 3]  # indices of k1, k2, k3, p1 and p2 in OpenCV's order
_FISHEYE_COEFFICIENTS = [0, 1, 2]


class Parameter(enum.Flag):
    """The parameters of a camera to fit, in the vector's order."""

    NONE = 0
    ROTATION = enum.auto()
    CENTRE = enum.auto()
    FOCAL = enum.auto()
    ASPECT = enum.auto()
    PRINCIPAL_POINT = enum.auto()
    K1 = enum.auto()
    K2 = enum.auto()
    K3 = enum.auto()
    TANGENTIAL = enum.auto()
    TIME_OFFSET = enum.auto()
    POSE = ROTATION | CENTRE


@dataclass(frozen=True)
class CameraPrior:
    """Standard deviations of the update; the defaults suit a rough calibration in metres.

    The pose's prior fixes the world's frame and scale. It is stated at the points, since at the
    camera it would let a long lens displace them with a small rotation.
    """

    rotation: float = 0.01  # radians, about the points
    aim: float = 0.05  # world units by which the rays are displaced at the points
    distance: float = 0.005  # fraction of the distance to the points
    focal: float = 0.2  # fraction
    aspect: float = 0.01  # fraction
    principal_point: float = 0.05  # focal lengths
    radial: tuple[float, float, float] = (0.2, 0.1, 0.05)
    tangential: float = 0.002
    time_offset: float = 1.0  # frames
    independent_points: float = 100  # the data counts as this many at most: errors are correlated
    lenses: Sequence[Camera] | None = None  # the intrinsics' means; by default the initial values


def build_free_mask(cameras: Sequence[Camera], free: Parameter | Sequence[Parameter]) -> Array:
    """(V, 16): whether each parameter is fitted. A fisheye has no tangential coefficients."""
    flags = [free] * len(cameras) if isinstance(free, Parameter) else free
    mask = np.array([[member in flag for member in Parameter] for flag in flags])
    mask = np.repeat(mask, _PARAMETER_SIZES, axis=1)
    mask[[camera.fisheye for camera in cameras], 13:15] = False
    return mask


def build_prior_matrices(
    cameras: Sequence[Camera], target: Array, prior: CameraPrior
) -> tuple[Array, Array]:
    """Matrices (V, 16, 16) and means (V, 16): ``matrix @ (parameters - mean)`` is in standard
    deviations. ``target`` (3,) is the position of the points."""
    deviations = [prior.rotation] * 3 + [1.0] * 3 + [prior.focal, prior.aspect]
    deviations += [prior.principal_point] * 2 + [*prior.radial] + [prior.tangential] * 2
    matrices = np.tile(np.diag(1 / np.r_[deviations, prior.time_offset]), (len(cameras), 1, 1))
    means = np.zeros((len(cameras), PARAMETER_COUNT))
    for view, camera in enumerate(cameras):
        offset = camera.centre - target
        distance = np.linalg.norm(offset)
        along = np.outer(offset, offset) / distance**2
        precision = (np.eye(3) - along) / prior.aim + along / (prior.distance * distance)
        by_rotation = np.cross(np.eye(3), offset) @ -camera.rotation.T
        matrices[view, 3:6, :6] = precision @ np.hstack([by_rotation, np.eye(3)])
        if prior.lenses is not None:
            means[view, 6:15] = _compute_lens_update(camera, prior.lenses[view])
    return matrices, means


def apply_parameters(camera: Camera, parameters: Array) -> Camera:
    """The updated camera; the same object for a zero update."""
    if parameters[:6].any():
        rotation = cv2.Rodrigues(parameters[:3])[0] @ camera.rotation
        translation = -rotation @ (camera.centre + parameters[3:6])
        camera = replace(camera, rotation=rotation, translation=translation)
    if parameters[6:15].any():
        matrix, distortion = _apply_lens_update(camera, parameters)
        length = 4 if camera.fisheye else max(len(camera.distortion), 5)
        camera = replace(camera, matrix=matrix, distortion=distortion[:length])
    return camera


def project_with_jacobians(
    camera: Camera, parameters: Array, points: Array
) -> tuple[Array, Array, Array]:
    """Project ``points`` (N, 3) with the updated camera: pixels (N, 2), NaN behind the camera, and
    their derivatives by the points (N, 2, 3) and by the parameters (N, 2, 16)."""
    jacobian = np.zeros((len(points), 2, PARAMETER_COUNT))
    if not len(points):
        return np.empty((0, 2)), np.empty((0, 2, 3)), jacobian
    matrix, distortion = _apply_lens_update(camera, parameters)
    rotation_vector, zero = parameters[:3].copy(), np.zeros(3)
    offsets = points - (camera.centre + parameters[3:6])
    local = (offsets @ camera.rotation.T)[None]
    if camera.fisheye:
        pixels, columns = cv2.fisheye.projectPoints(
            local, rotation_vector, zero, matrix, distortion[:4]
        )
        order = [*range(8, 14), *range(4), *(4 + i for i in _FISHEYE_COEFFICIENTS)]
    else:
        terms = distortion if distortion[5:].any() else distortion[:5]
        pixels, columns = cv2.projectPoints(local, rotation_vector, zero, matrix, terms)
        order = [*range(10), *(10 + i for i in _STANDARD_COEFFICIENTS)]
    # By rotation, translation, fx, fy, cx, cy and the coefficients.
    columns, pixels = columns[:, order].reshape(len(points), 2, -1), pixels.reshape(-1, 2)
    if matrix[0, 1]:  # OpenCV ignores the skew
        shear = matrix[0, 1] / matrix[1, 1]
        pixels[:, 0] += shear * (pixels[:, 1] - matrix[1, 2])
        columns[:, 0] += shear * columns[:, 1]
        columns[:, 0, 9] = 0
    rotation = cv2.Rodrigues(rotation_vector)[0] @ camera.rotation
    by_point = (columns[..., 3:6].reshape(-1, 3) @ rotation).reshape(-1, 2, 3)
    jacobian[..., :3], jacobian[..., 3:6] = columns[..., :3], -by_point
    jacobian[..., 7] = columns[..., 7] * matrix[1, 1]
    jacobian[..., 6] = columns[..., 6] * matrix[0, 0] + jacobian[..., 7]
    jacobian[..., 8:10] = columns[..., 8:10] * camera.focal
    jacobian[..., 10 : columns.shape[-1]] = columns[..., 10:]
    pixels[offsets @ rotation[2] <= 0] = np.nan
    return pixels, by_point, jacobian


def _get_coefficient_indices(camera: Camera) -> list[int]:
    return _FISHEYE_COEFFICIENTS if camera.fisheye else _STANDARD_COEFFICIENTS


def _pad_distortion(camera: Camera) -> Array:
    return np.concatenate([camera.distortion, np.zeros(COEFFICIENTS - len(camera.distortion))])


def _apply_lens_update(camera: Camera, parameters: Array) -> tuple[Array, Array]:
    matrix = np.array(camera.matrix, float)
    matrix[:, :2] *= np.exp([parameters[6], parameters[6] + parameters[7]])
    matrix[:2, 2] += camera.focal * parameters[8:10]
    distortion, indices = _pad_distortion(camera), _get_coefficient_indices(camera)
    distortion[indices] += parameters[10 : 10 + len(indices)]
    return matrix, distortion


def _compute_lens_update(camera: Camera, target: Camera) -> Array:
    """The parameters 6:15 that give ``camera`` the intrinsics of ``target``."""
    horizontal, vertical = np.log(np.diag(target.matrix)[:2] / np.diag(camera.matrix)[:2])
    principal_point = (target.matrix - camera.matrix)[:2, 2] / camera.focal
    increments = (_pad_distortion(target) - _pad_distortion(camera))[
        _get_coefficient_indices(camera)
    ]
    padding = np.zeros(5 - len(increments))
    return np.r_[horizontal, vertical - horizontal, principal_point, increments, padding]
