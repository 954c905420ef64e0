"""Zero-lag smoothing of one person's joint trajectories.

Each trajectory minimises its squared ray residuals, its squared acceleration and its bones' length
errors. The acceleration weight is lowered where the previous iteration found high acceleration,
which preserves fast motion. Precisions are (xx, xy, xz, yy, yz, zz); lengths are metres.
"""

import math
from typing import NamedTuple

import numpy as np

from mvps.geometry.points import compute_joint_distance
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_BASE_ACCELERATION = 3.0  # m/s^2; the acceleration's standard deviation for a joint at rest
_ACCELERATION_DURATION = 0.03  # seconds; the acceleration's correlation time
_ACCELERATION_WINDOW = 0.07  # seconds on either side over which acceleration is averaged
_ITERATION_COUNT = 3
_INTERPOLATION_SIGMA = 0.1  # metres; the error of an unobserved joint's interpolated position
_SPIKE_WINDOW = 0.2  # seconds on each side; an excursion that returns within it is a spike
_SPIKE_SIGMAS = 3.0
_MIN_JUMP_FRACTION = 0.7  # of the excursion that a spike covers in one frame; real motion is slower
_SPIKE_SAMPLE_COUNT = 7  # frames sampled from that window
_BANDWIDTH = 7  # acceleration couples coordinates two frames, or six unknowns, apart


class Path(NamedTuple):
    """T frames of ``points`` (T, J, 3) and their ``precision`` (T, J, 6), 0 if unobserved.

    Where a joint is not triangulated, its prior is at ``offset`` (T, J, 3) from its ``anchor`` (J,)
    joint, or from the origin where that is -1. ``order`` lists anchors first.
    """

    timestamps: Array
    points: Array
    precision: Array
    is_triangulated: Array
    offset: Array
    anchor: Array
    order: Array


class Bones(NamedTuple):
    """Each bone's ``ends`` (B, 2), its ``length`` and that length's standard deviation."""

    ends: Array
    length: Array
    tolerance: Array


@jit_no_allocation
def _compute_median_in_place(values: Array, count: int) -> float:
    """Return the median of the first ``count`` values, which are sorted in place."""
    for i in range(1, count):
        for k in range(i, 0, -1):
            values[k - 1], values[k] = min(values[k - 1], values[k]), max(values[k - 1], values[k])
    return (values[(count - 1) // 2] + values[count // 2]) / 2


@kernel
def detect_spikes(timestamps: Array, points: Array, error: Array) -> Array:
    """Return the mask (T, J) of outliers: points that are far from the local median, relative to
    ``error`` (NaN to skip a point), and are reached by a jump in an otherwise slow window."""
    frame_count, joint_count = error.shape
    is_spike, values = np.zeros((frame_count, joint_count), np.bool_), np.empty(_SPIKE_SAMPLE_COUNT)
    rows, centre = np.empty(_SPIKE_SAMPLE_COUNT, np.int64), np.empty((1, 3))
    interval = (timestamps[-1] - timestamps[0]) / max(frame_count - 1, 1)
    stride = (
        max(int(_SPIKE_WINDOW / (_SPIKE_SAMPLE_COUNT // 2) / interval + 0.5), 1)
        if frame_count > 2
        else 1
    )
    for j in range(joint_count if interval <= _SPIKE_WINDOW else 0):
        path = points[:, j]
        for t in range(frame_count):
            half_window = stride * min(
                _SPIKE_SAMPLE_COUNT // 2, t // stride, (frame_count - 1 - t) // stride
            )
            count, inlier_count, limit = 0, 0, _SPIKE_SIGMAS * error[t, j]
            for row in range(t - half_window, t + half_window + 1, stride):
                if error[row, j] > 0:
                    rows[count], count = row, count + 1
                    inlier_count += compute_joint_distance(path, row, path, t) < limit
            if count < 3 or 2 * inlier_count > count or not limit > 0:
                continue
            for axis in range(3):
                for i in range(count):
                    values[i] = path[rows[i], axis]
                centre[0, axis] = _compute_median_in_place(values, count)
            deviation, jump = compute_joint_distance(path, t, centre, 0), 0.0
            for row in range(t - half_window, t + half_window):
                jump = max(jump, compute_joint_distance(path, row, path, row + 1))
            for i in range(count - 1):
                values[i] = compute_joint_distance(path, rows[i], path, rows[i + 1])
            typical_step = _SPIKE_SIGMAS * _compute_median_in_place(values, count - 1)
            is_spike[t, j] = math.hypot(limit, typical_step) < deviation < jump / _MIN_JUMP_FRACTION
    return is_spike


@jit_no_allocation
def solve_banded(band: Array, rhs: Array) -> None:
    """Solve a positive definite system in place; ``band[i, k]`` is the matrix at (i, i + k).

    Both have _BAND - 1 spare rows of zeros, which keep the loops' lengths fixed."""
    size = len(rhs) - _BANDWIDTH + 1
    for i in range(size):
        inverse = 1 / band[i, 0]
        for k in range(1, _BANDWIDTH):
            factor = band[i, k] * inverse
            rhs[i + k] -= factor * rhs[i]
            for m in range(_BANDWIDTH - k):
                band[i + k, m] -= factor * band[i, k + m]
        band[i, 0] = inverse
    for i in range(size - 1, -1, -1):
        total = rhs[i]
        for k in range(1, _BANDWIDTH):
            total -= band[i, k] * rhs[i + k]
        rhs[i] = total * band[i, 0]


@jit_no_allocation
def _add_position_term(
    band: Array, rhs: Array, t: int, matrix: tuple[float, ...], x: float, y: float, z: float
) -> None:
    """Add a quadratic term that attracts frame t to a point."""
    (xx, xy, xz, yy, yz, zz), i = matrix, 3 * t
    band[i, 0] += xx
    band[i, 1] += xy
    band[i, 2] += xz
    band[i + 1, 0] += yy
    band[i + 1, 1] += yz
    band[i + 2, 0] += zz
    rhs[i] += xx * x + xy * y + xz * z
    rhs[i + 1] += xy * x + yy * y + yz * z
    rhs[i + 2] += xz * x + yz * y + zz * z


@jit_no_allocation
def _add_observation_terms(path: Path, estimate: Array, j: int, band: Array, rhs: Array) -> None:
    p, points, offset, anchor = path.precision, path.points, path.offset, path.anchor[j]
    for t in range(len(points)):
        m = p[t, j, 0], p[t, j, 1], p[t, j, 2], p[t, j, 3], p[t, j, 4], p[t, j, 5]
        trace = m[0] + m[3] + m[5]
        if trace > 0:
            _add_position_term(band, rhs, t, m, points[t, j, 0], points[t, j, 1], points[t, j, 2])
        if not path.is_triangulated[t, j]:
            # The prior acts only along a single ray, whose precision is (I - dd') * trace / 2.
            w = _INTERPOLATION_SIGMA**-2
            s = -2 * w / trace if trace > 0 else 0.0
            m = w + s * m[0], s * m[1], s * m[2], w + s * m[3], s * m[4], w + s * m[5]
            x, y, z = offset[t, j, 0], offset[t, j, 1], offset[t, j, 2]
            if anchor >= 0:
                x, y, z = (
                    x + estimate[t, anchor, 0],
                    y + estimate[t, anchor, 1],
                    z + estimate[t, anchor, 2],
                )
            _add_position_term(band, rhs, t, m, x, y, z)


@jit_no_allocation
def _add_bone_terms(
    path: Path, bones: Bones, estimate: Array, j: int, band: Array, rhs: Array
) -> None:
    """Add each bone's linearised length constraint, weighted by its other end's precision."""
    p = path.precision
    for b in range(len(bones.length)):
        if bones.ends[b, 0] != j and bones.ends[b, 1] != j:
            continue
        k = bones.ends[b, 0] + bones.ends[b, 1] - j
        for t in range(len(estimate)):
            x, y, z = estimate[t, k, 0], estimate[t, k, 1], estimate[t, k, 2]
            dx, dy, dz = estimate[t, j, 0] - x, estimate[t, j, 1] - y, estimate[t, j, 2] - z
            squared_length, variance = dx * dx + dy * dy + dz * dz, bones.tolerance[b] ** 2
            if path.is_triangulated[t, k]:
                variance += 1 / (p[t, k, 0] + p[t, k, 3] + p[t, k, 5])
            elif k != path.anchor[j] or path.is_triangulated[t, j]:
                variance += _INTERPOLATION_SIGMA**2
            if squared_length > 0:
                s, w = bones.length[b] / math.sqrt(squared_length), 1 / (variance * squared_length)
                m = w * dx * dx, w * dx * dy, w * dx * dz, w * dy * dy, w * dy * dz, w * dz * dz
                _add_position_term(band, rhs, t, m, x + s * dx, y + s * dy, z + s * dz)


@jit_no_allocation
def _add_acceleration_terms(
    path: Path, estimate: Array, j: int, adapt: bool, cumulative: Array, band: Array
) -> None:
    timestamps, frame_count = path.timestamps, len(path.timestamps)
    half_window = max(
        int(_ACCELERATION_WINDOW * (frame_count - 1) / (timestamps[-1] - timestamps[0]) + 0.5), 1
    )
    for t in range(1, frame_count - 1):  # running sum of squared accelerations
        before, after = timestamps[t] - timestamps[t - 1], timestamps[t + 1] - timestamps[t]
        cumulative[t] = cumulative[t - 1]
        for axis in range(3 * adapt):
            change = (estimate[t + 1, j, axis] - estimate[t, j, axis]) / after
            change -= (estimate[t, j, axis] - estimate[t - 1, j, axis]) / before
            cumulative[t] += (2 * change / (before + after)) ** 2
    for t in range(1, frame_count - 1):
        first, last = max(t - half_window - 1, 0), min(t + half_window, frame_count - 2)
        variance = _BASE_ACCELERATION**2 + (cumulative[last] - cumulative[first]) / (last - first)
        a, c = 1 / (timestamps[t] - timestamps[t - 1]), 1 / (timestamps[t + 1] - timestamps[t])
        b, w = (
            -a - c,
            2 / ((timestamps[t + 1] - timestamps[t - 1]) * _ACCELERATION_DURATION * variance),
        )
        for i in range(3 * t - 3, 3 * t):
            band[i, 0] += w * a * a
            band[i, 3] += w * a * b
            band[i, 6] += w * a * c
            band[i + 3, 0] += w * b * b
            band[i + 3, 3] += w * b * c
            band[i + 6, 0] += w * c * c


@kernel
def smooth_path(path: Path, bones: Bones, estimate: Array) -> None:
    """Refine ``estimate`` (T, J, 3) in place, starting from the points or their interpolation."""
    frame_count = len(path.timestamps)
    band, rhs = (
        np.empty((3 * frame_count + _BANDWIDTH - 1, _BANDWIDTH)),
        np.empty(3 * frame_count + _BANDWIDTH - 1),
    )
    cumulative = np.zeros(frame_count)
    for iteration in range(_ITERATION_COUNT):
        for j in path.order:
            band.fill(0.0)
            rhs.fill(0.0)
            _add_observation_terms(path, estimate, j, band, rhs)
            if iteration:
                _add_bone_terms(path, bones, estimate, j, band, rhs)
            if frame_count > 2:
                _add_acceleration_terms(path, estimate, j, iteration > 0, cumulative, band)
            solve_banded(band, rhs)
            for t in range(frame_count):
                for axis in range(3):
                    estimate[t, j, axis] = rhs[3 * t + axis]
