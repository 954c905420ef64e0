"""One frame's detections as rays, and the ray geometry used by association."""

import math
from typing import NamedTuple

import numpy as np

from mvps.core.lens import BLOCK, undistort_block
from mvps.geometry.ray_pairs import solve_closest_approach
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_NOMINAL_CONFIDENCE = 0.8  # at which a keypoint has the detector's nominal noise
_MIN_CONFIDENCE = 0.2  # below which the noise scale is constant
_BORDER_WIDTH = 0.51  # pixels


class Rig(NamedTuple):
    """The cameras as arrays, for kernels. ``pixel_angle`` (V,) is in radians, and ``image_size``
    (V, 2) is inf where unknown."""

    lenses: Array
    rotations: Array
    centres: Array
    pixel_angle: Array
    image_size: Array


class Rays(NamedTuple):
    """N detections: ``camera`` (N,), ``origin`` (N, 3), and for each joint a unit ``direction`` (N,
    J, 3), a ``weight`` (N, J) from 0 (not detected) to 1, and a ``noise_scale`` (N, J)."""

    camera: Array
    origin: Array
    direction: Array
    weight: Array
    noise_scale: Array


@kernel
def cast_rays(rig: Rig, points: Array, view: Array) -> Rays:
    """Convert x, y and confidence (N, J, 3), float32, to rays."""
    count, joint_count = points.shape[:2]
    origin, direction = np.empty((count, 3)), np.empty((count, joint_count, 3))
    weight, noise_scale = np.empty((count, joint_count)), np.empty((count, joint_count))
    pixels, work = np.empty((BLOCK, 2)), np.empty((5, BLOCK))
    for n in range(count):
        lens, rotation = rig.lenses[view[n]], rig.rotations[view[n]]
        for axis in range(3):
            origin[n, axis] = rig.centres[view[n], axis]
        for start in range(0, joint_count, BLOCK):
            size = min(BLOCK, joint_count - start)
            for i in range(size):
                is_detected = points[n, start + i, 2] > 0
                for axis in range(2):  # the principal point is the cheapest to undistort
                    pixels[i, axis] = points[n, start + i, axis] if is_detected else lens[2 + axis]
            undistort_block(lens, pixels[:size], work)
            for i in range(size):
                j, x, y = start + i, work[0, i], work[1, i]
                z = 1 / math.sqrt(x * x + y * y + 1)
                confidence = min(points[n, j, 2], 1.0) if points[n, j, 2] > 0 and z > 0 else 0.0
                for axis in range(2):
                    # Top-down detectors clamp a joint outside the image to its last row or column.
                    border_distance = min(
                        abs(pixels[i, axis]),
                        abs(pixels[i, axis] + 0.5 - rig.image_size[view[n], axis]),
                    )
                    confidence *= border_distance > _BORDER_WIDTH
                weight[n, j] = math.sqrt(confidence)
                noise_scale[n, j] = _NOMINAL_CONFIDENCE / max(confidence, _MIN_CONFIDENCE)
                for axis in range(3):
                    component = x * rotation[0, axis] + y * rotation[1, axis] + rotation[2, axis]
                    direction[n, j, axis] = z * component if confidence else 0.0
    return Rays(view, origin, direction, weight, noise_scale)


@jit_no_allocation
def compute_squared_residual(
    origin: Array, direction: Array, n: int, j: int, x: float, y: float, z: float
) -> float:
    """Return the squared distance from a point to the ray of detection n's joint j."""
    x, y, z = x - origin[n, 0], y - origin[n, 1], z - origin[n, 2]
    depth = max(x * direction[n, j, 0] + y * direction[n, j, 1] + z * direction[n, j, 2], 0.0)
    return x * x + y * y + z * z - depth * depth


@jit_no_allocation
def compute_closest_approach(
    origin: Array, direction: Array, a: int, i: int, b: int, k: int
) -> tuple[float, float, float]:
    """Return two rays' squared distance, inf behind a camera, and the depth along each."""
    cosine = baseline_a = baseline_b = squared_baseline = 0.0
    for axis in range(3):
        baseline = origin[b, axis] - origin[a, axis]
        cosine += direction[a, i, axis] * direction[b, k, axis]
        baseline_a += baseline * direction[a, i, axis]
        baseline_b += baseline * direction[b, k, axis]
        squared_baseline += baseline * baseline
    distance, s, t = solve_closest_approach(cosine, baseline_a, baseline_b, squared_baseline)
    return (max(distance, 0.0) if s > 0 and t > 0 else np.inf), s, t
