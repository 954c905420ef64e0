"""Pooling each channel at the three widths of the descriptor's rings, into bytes.

One kernel does it all: OpenCV's filters take longer to set up than to run on a crop's channel.
"""

import math

import cv2
import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation, kernel

_NARROW_TAPS, _HALVING_TAPS, _WIDE_TAPS = (
    tuple(cv2.getGaussianKernel(size, sigma, cv2.CV_32F).ravel())
    for size, sigma in ((3, 0), (5, 0), (9, 2))
)


@kernel
def pool_channels(channels: Array, edge_count: int, planes: Array) -> None:
    """Fill ``planes`` (C, 6, rows or more, columns or more) from ``channels`` (C, 2 rows,
    2 columns), of which the first ``edge_count`` are edge channels."""
    _, height, width = channels.shape
    line = np.empty(width + len(_WIDE_TAPS), np.float32)
    inner, half_height = np.empty_like(channels[0]), np.empty((height // 2, width), np.float32)
    middle = np.empty((height // 2, width // 2), np.float32)
    outer = np.empty_like(middle)
    for c in range(len(channels)):
        _blur_plane(channels[c], _NARROW_TAPS, line, inner)
        _blur_plane(inner, _HALVING_TAPS, line, half_height)
        for y in range(height // 2):
            for x in range(width // 2):
                outer[y, x] = half_height[y, 2 * x]
        _blur_plane(outer, _NARROW_TAPS, line, middle)
        _blur_plane(middle, _WIDE_TAPS, line, outer)
        _store_rings(inner, middle, outer, c < edge_count, planes[c])


@jit_no_allocation
def _blur_plane(source: Array, taps: tuple[float, ...], line: Array, out: Array) -> None:
    """Mirrored at the borders. An ``out`` of half the height gets every second row."""
    height, width = source.shape
    radius, step = len(taps) // 2, height // len(out)
    for y in range(len(out)):
        for x in range(width):
            total = np.float32(0)
            for k in range(len(taps)):
                row = abs(height - 1 - abs(height - 1 - abs(step * y + k - radius)))
                total += taps[k] * source[np.uint64(row), x]
            line[np.uint64(radius + x)] = total
        for k in range(1, radius + 1):
            line[radius - k] = line[radius + k]
            line[radius + width - 1 + k] = line[radius + width - 1 - k]
        for x in range(width):
            total = np.float32(0)
            for k in range(len(taps)):
                total += taps[k] * line[np.uint64(x + k)]
            out[y, x] = total


@jit_inline
def _quantise_level(value: float, is_edge: bool) -> np.int8:
    # The square root spreads weak edges over more levels.
    level = np.float32(150) * math.sqrt(abs(value)) - np.float32(127) if is_edge else value
    level = level if level < np.float32(127) else np.float32(127)
    return np.int8(level if level > np.float32(-127) else np.float32(-127))


@jit_no_allocation
def _store_rings(inner: Array, middle: Array, outer: Array, is_edge: bool, planes: Array) -> None:
    rows, columns = middle.shape
    for y in range(rows):
        for half in range(2):
            for x in range(columns):
                planes[2 * half, y, x] = _quantise_level(inner[2 * y + half, 2 * x], is_edge)
                planes[2 * half + 1, y, x] = _quantise_level(
                    inner[2 * y + half, 2 * x + 1], is_edge
                )
        for x in range(columns):
            planes[4, y, x] = _quantise_level(middle[y, x], is_edge)
            planes[5, y, x] = _quantise_level(outer[y, x], is_edge)
