"""Lens kernels. A lens is (fx, fy, cx, cy, skew, fisheye, fold radius, 12 coefficients)."""

import math

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, kernel

BLOCK = 256  # pixels undistorted together: few enough to stay in the first-level cache
_BLOCK_STEPS = 8
_UNCONVERGED_DIVISOR = 64  # 1 pixel in this many is cheaper to solve alone than by a block step


@jit_inline
def _get_coefficients(lens: Array) -> tuple[float, ...]:
    """The coefficients as plain numbers, which a vectorised loop can keep in registers."""
    first_half = lens[7], lens[8], lens[9], lens[10], lens[11], lens[12]
    return first_half + (lens[13], lens[14], lens[15], lens[16], lens[17], lens[18])


@jit_inline
def _distort_standard(coefficients: tuple[float, ...], x: float, y: float) -> tuple[float, ...]:
    """OpenCV's standard model: the distorted x and y, then their Jacobian row by row."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = coefficients
    r2 = x * x + y * y
    inverse_denominator = 1 / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) * inverse_denominator
    slope = (
        k1 + r2 * (2 * k2 + r2 * 3 * k3) - gain * (k4 + r2 * (2 * k5 + r2 * 3 * k6))
    ) * inverse_denominator
    gain += 2 * (p1 * y + p2 * x)
    x_by_r2 = x * slope + p2 + s1 + 2 * r2 * s2
    y_by_r2 = y * slope + p1 + s3 + 2 * r2 * s4
    return (
        x * gain + r2 * (p2 + s1 + r2 * s2),
        y * gain + r2 * (p1 + s3 + r2 * s4),
        gain + 2 * x * (p2 + x_by_r2),
        2 * (x * p1 + y * x_by_r2),
        2 * (y * p2 + x * y_by_r2),
        gain + 2 * y * (p1 + y_by_r2),
    )


@jit_inline
def _distort_fisheye(coefficients: tuple[float, ...], angle: float) -> tuple[float, float]:
    """OpenCV's fisheye model: the distorted radius of a ray at that angle, and its slope."""
    k1, k2, k3, k4 = coefficients[:4]
    a2 = angle * angle
    return (
        angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))),
        1 + a2 * (3 * k1 + a2 * (5 * k2 + a2 * (7 * k3 + a2 * 9 * k4))),
    )


@jit_inline
def _distort_normalised(lens: Array, x: float, y: float) -> tuple[float, float]:
    if lens[5]:
        r = math.sqrt(x * x + y * y)
        gain = _distort_fisheye(_get_coefficients(lens), math.atan(r))[0] / r if r > 1e-12 else 1.0
        return x * gain, y * gain
    standard = _distort_standard(_get_coefficients(lens), x, y)
    return standard[0], standard[1]


@kernel
def compute_fold_radius(lens: Array) -> float:
    """The normalised radius past which the polynomial is no longer monotonic."""
    radius, extent = 0.0, 0.0
    for step in range(1, 1571):
        next_radius = math.tan(step * 1e-3)
        distorted = (
            _distort_normalised(lens, next_radius, 0.0)[0]
            - _distort_normalised(lens, -next_radius, 0.0)[0]
        )
        if not distorted > extent:
            break
        radius, extent = next_radius, distorted
    return radius


@kernel
def distort_points(lens: Array, local: Array) -> Array:
    """Camera-frame points (N, 3) to pixels (N, 2); NaN behind the camera and past the fold."""
    pixels = np.full((len(local), 2), np.nan)
    for i in range(len(local)):
        x, y = local[i, 0] / local[i, 2], local[i, 1] / local[i, 2]
        if local[i, 2] > 0 and x * x + y * y <= lens[6] ** 2:
            x, y = _distort_normalised(lens, x, y)
            pixels[i, 0] = lens[0] * x + lens[4] * y + lens[2]
            pixels[i, 1] = lens[1] * y + lens[3]
    return pixels


@kernel
def undistort_pixel(lens: Array, column: float, row: float) -> tuple[float, float]:
    """One pixel to normalised coordinates by Newton's method; NaN where no ray projects to it."""
    target_y = (row - lens[3]) / lens[1]
    target_x = (column - lens[2] - lens[4] * target_y) / lens[0]
    if not math.isfinite(target_x):
        return np.nan, np.nan
    x, y, step = target_x, target_y, 1e-7
    for _ in range(30):
        radius = math.sqrt(x * x + y * y)
        if radius > lens[6]:
            x, y = x * 0.95 * lens[6] / radius, y * 0.95 * lens[6] / radius
        distorted_x, distorted_y = _distort_normalised(lens, x, y)
        residual_x, residual_y = target_x - distorted_x, target_y - distorted_y
        if (abs(residual_x) + abs(residual_y)) * lens[0] < 1e-6:
            return x, y
        a, c = _distort_normalised(lens, x + step, y)
        b, d = _distort_normalised(lens, x, y + step)
        a, b, c, d = a - distorted_x, b - distorted_x, c - distorted_y, d - distorted_y
        scale = step / (a * d - b * c)
        x, y = (
            x + scale * (d * residual_x - b * residual_y),
            y + scale * (a * residual_y - c * residual_x),
        )
    return np.nan, np.nan


@kernel
def undistort_block(lens: Array, pixels: Array, workspace: Array) -> None:
    """Pixels (N <= BLOCK, 2) to normalised x and y, in rows 0 and 1 of ``workspace``.

    ``workspace`` is (5, BLOCK). Newton steps run over the whole block without a branch, so that
    they vectorise. The pixels that do not converge are solved one by one.
    """
    count, xs, ys, squared_steps = len(pixels), workspace[0], workspace[1], workspace[4]
    fx, fy, cx, cy, skew, fold = lens[0], lens[1], lens[2], lens[3], lens[4], lens[6]
    # Newton's method squares the error, so what a step of 1e-5 leaves is under 1e-5 px.
    tolerance = min(1e-5, 1e-2 / abs(fx)) ** 2
    for i in range(count):
        ys[i] = (pixels[i, 1] - cy) / fy
        xs[i] = (pixels[i, 0] - cx - skew * ys[i]) / fx
    if lens[5]:
        _undistort_fisheye(_get_coefficients(lens), workspace, count, tolerance)
    else:
        _undistort_standard(_get_coefficients(lens), workspace, count, tolerance)
    for i in range(count):
        if not (squared_steps[i] <= tolerance and xs[i] ** 2 + ys[i] ** 2 <= fold**2):
            xs[i], ys[i] = undistort_pixel(lens, pixels[i, 0], pixels[i, 1])


@kernel
def _undistort_standard(
    coefficients: tuple[float, ...], workspace: Array, count: int, tolerance: float
) -> None:
    """In place on rows 0 and 1; row 4 receives the square of the last step."""
    xs, ys, target_xs, target_ys, squared_steps = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
    )
    for i in range(count):
        target_xs[i], target_ys[i] = xs[i], ys[i]
    for _ in range(_BLOCK_STEPS):
        unconverged_count = 0
        for i in range(count):
            distorted_x, distorted_y, a, b, c, d = _distort_standard(coefficients, xs[i], ys[i])
            residual_x, residual_y = target_xs[i] - distorted_x, target_ys[i] - distorted_y
            scale = 1 / (a * d - b * c)
            step_x, step_y = (
                scale * (d * residual_x - b * residual_y),
                scale * (a * residual_y - c * residual_x),
            )
            xs[i] += step_x
            ys[i] += step_y
            squared_steps[i] = step_x * step_x + step_y * step_y
            unconverged_count += squared_steps[i] > tolerance
        if unconverged_count <= count // _UNCONVERGED_DIVISOR:
            break


@kernel
def _undistort_fisheye(
    coefficients: tuple[float, ...], workspace: Array, count: int, tolerance: float
) -> None:
    """As :func:`_undistort_standard`, by solving for each ray's angle."""
    xs, ys, radii, angles, squared_steps = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
    )
    for i in range(count):
        angles[i] = radii[i] = math.sqrt(xs[i] * xs[i] + ys[i] * ys[i])
    for _ in range(_BLOCK_STEPS):
        unconverged_count = 0
        for i in range(count):
            distorted, slope = _distort_fisheye(coefficients, angles[i])
            step = (radii[i] - distorted) / slope
            angles[i] += step
            squared_steps[i] = step * step
            unconverged_count += squared_steps[i] > tolerance
        if unconverged_count <= count // _UNCONVERGED_DIVISOR:
            break
    for i in range(count):
        gain = math.tan(angles[i]) / radii[i] if 0 < angles[i] < math.pi / 2 else np.nan
        xs[i] *= gain
        ys[i] *= gain


@kernel
def undistort_pixels(lens: Array, pixels: Array) -> Array:
    """Pixels (N, 2) to normalised coordinates (N, 2)."""
    normalised, workspace = np.empty((len(pixels), 2)), np.empty((5, BLOCK))
    for start in range(0, len(pixels), BLOCK):
        block = pixels[start : start + BLOCK]
        undistort_block(lens, block, workspace)
        for i in range(len(block)):
            normalised[start + i, 0], normalised[start + i, 1] = workspace[0, i], workspace[1, i]
    return normalised
