"""Edge orientations and colour, pooled once into byte planes.

A shape-context bin at any position and rotation is then one byte of one plane. Each channel is
pooled at three widths, for the three rings of the log-polar descriptor. The finest is kept at
every second pixel, as four interleaved planes, so that all planes share one grid of cells.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mvps.evidence.parts.pooling import pool_channels
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, kernel

CELL = 4  # pixels between scored positions
CELL_ORIGIN = 0.5  # the pixel at the centre of cell 0
REACH = 16  # cells of padding: how far from its part a feature may lie
TILE_ROWS, TILE_COLUMNS = 4, 16  # cells that are scored together

ORIENTATIONS = 8  # over 180 degrees: an edge's sign is ignored
MAGNITUDE, LIGHTNESS, GREEN_RED, BLUE_YELLOW, SKIN, FIGURE = range(ORIENTATIONS, ORIENTATIONS + 6)
CHANNELS = FIGURE + 1
PLANES_PER_CHANNEL = 6  # four of the inner ring, one of the middle, one of the outer

_CONTRAST_FLOOR = 5.0  # Lab levels: weaker gradients are not raised to full contrast
_COLOUR_BINS = 8 * 16 * 16
_BYTE_MIDPOINT, _BYTE_RANGE = np.float32(128), np.float32(250)  # of a byte's levels
# Unused rows after each plane. Planes that lie a power of two apart compete for the same few sets
# of the processor's cache, which halves the speed of the classifiers.
_PADDING_ROWS = 5


@dataclass(frozen=True)
class Grid:
    """Where cells lie in flat storage. Neighbouring rows and planes share their padding."""

    rows: int
    columns: int

    @property
    def stride(self) -> int:
        return self.columns + REACH

    @property
    def plane(self) -> int:
        return (self.rows + REACH + _PADDING_ROWS) * self.stride

    @property
    def origin(self) -> int:
        return REACH * self.stride + REACH


@dataclass(frozen=True, eq=False)
class Planes:
    """Flat int8 ``data``, laid out by ``grid``."""

    data: Array
    grid: Grid

    def get_colour(self, x: Array, y: Array) -> Array:
        """The Lab colour (..., 3) around whole cells, in the planes' levels."""
        planes = np.array([LIGHTNESS, GREEN_RED, BLUE_YELLOW]) * PLANES_PER_CHANNEL + 4
        cell = self.grid.origin + y * self.grid.stride + x
        return self.data[cell[..., None] + planes * self.grid.plane]


def pixels_to_cells(pixels: Array) -> Array:
    return (pixels - CELL_ORIGIN) / CELL


def cells_to_pixels(cells: Array) -> Array:
    return cells * CELL + CELL_ORIGIN


def compute_planes(image: Array) -> Planes:
    """The planes of a BGR image, which is first extended to a whole number of tiles."""
    bottom_padding = -image.shape[0] % (TILE_ROWS * CELL)
    right_padding = -image.shape[1] % (TILE_COLUMNS * CELL)
    if bottom_padding or right_padding:
        image = cv2.copyMakeBorder(image, 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE)
    lab = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2Lab))
    gradient = _compute_gradient(*lab)
    contrast = cv2.blur(cv2.pyrDown(gradient[0]), (7, 7))
    lightness, green_red, blue_yellow = (cv2.resize(plane, None, fx=0.5, fy=0.5) for plane in lab)
    channels = np.empty((CHANNELS, *contrast.shape), np.float32)
    _fill_edge_channels(gradient, contrast, channels)
    _fill_colour_channels(lightness, green_red, blue_yellow, channels)

    grid = Grid(image.shape[0] // CELL, image.shape[1] // CELL)
    data = np.zeros(grid.origin + CHANNELS * PLANES_PER_CHANNEL * grid.plane, np.int8)
    planes = data[grid.origin :].reshape(CHANNELS, PLANES_PER_CHANNEL, -1, grid.stride)
    pool_channels(channels, MAGNITUDE + 1, planes)
    return Planes(data, grid)


@jit_inline
def _compute_derivatives(plane: Array, y: int, x: int, gain: int) -> tuple[np.float32, np.float32]:
    """At (x + 1, y)."""
    horizontal = np.float32(plane[y, x + 2]) - np.float32(plane[y, x])
    vertical = np.float32(plane[y + 1, x + 1]) - np.float32(plane[y - 1, x + 1])
    return np.float32(gain) * horizontal, np.float32(gain) * vertical


@kernel
def _compute_gradient(lightness: Array, green_red: Array, blue_yellow: Array) -> Array:
    """Magnitude, and the cosine and sine of twice the direction, from the structure tensor."""
    height, width = lightness.shape
    out = np.zeros((3, height, width), np.float32)
    for y in range(1, height - 1):
        for x in range(width - 2):
            a, b = _compute_derivatives(lightness, y, x, 1)
            c, d = _compute_derivatives(green_red, y, x, 2)
            e, f = _compute_derivatives(blue_yellow, y, x, 2)
            xx, yy = np.float32(a * a + c * c + e * e), np.float32(b * b + d * d + f * f)
            xy = np.float32(a * b + c * d + e * f)
            energy = xx + yy + np.float32(1e-3)
            out[0, y, x + 1] = math.sqrt(energy)
            out[1, y, x + 1] = (xx - yy) / energy
            out[2, y, x + 1] = (xy + xy) / energy
    return out


@kernel
def _fill_edge_channels(gradient: Array, contrast: Array, channels: Array) -> None:
    """Contrast-normalised votes for each orientation, summed over 2x2 pixels."""
    height, width = contrast.shape
    votes = np.empty(2 * width, np.float32)
    gain = np.empty(width, np.float32)
    half, zero = np.float32(0.5), np.float32(0)
    for y in range(height):
        for x in range(width):
            gain[x] = np.float32(1) / (contrast[y, x] + np.float32(_CONTRAST_FLOOR))
        for k in range(ORIENTATIONS + 1):
            angle = 2 * math.pi * k / ORIENTATIONS
            cosine, sine, bias = np.float32(math.cos(angle)), np.float32(math.sin(angle)), -half
            if k == MAGNITUDE:
                cosine, sine, bias = zero, zero, np.float32(0.2)
            votes[:] = 0
            for row in range(2 * y, 2 * y + 2):
                for x in range(2 * width):
                    response = cosine * gradient[1, row, x] + sine * gradient[2, row, x] + bias
                    votes[x] += gradient[0, row, x] * (response if response > zero else zero)
            for x in range(width):
                channels[k, y, x] = (votes[2 * x] + votes[2 * x + 1]) * gain[x]


@kernel
def _fill_colour_channels(
    lightness: Array, green_red: Array, blue_yellow: Array, channels: Array
) -> None:
    """Lab, a skin hue, and how much more often a colour is at the centre than around it."""
    height, width = lightness.shape
    bins, scale = np.empty((height, width), np.uint16), np.float32(1 / 7)
    for y in range(height):
        for x in range(width):
            a, b = np.float32(green_red[y, x]), np.float32(blue_yellow[y, x])
            hue = 16 * _quantise_chroma(scale * (a - np.float32(75.5)))
            hue += _quantise_chroma(scale * (b - np.float32(75.5)))
            bins[y, x] = (lightness[y, x] >> 5) * 256 + hue
        for x in range(width):
            channels[LIGHTNESS, y, x] = np.float32(lightness[y, x]) - _BYTE_MIDPOINT
        for x in range(width):
            a, b = (
                np.float32(green_red[y, x]) - _BYTE_MIDPOINT,
                np.float32(blue_yellow[y, x]) - _BYTE_MIDPOINT,
            )
            channels[GREEN_RED, y, x] = np.float32(3) * a
            channels[BLUE_YELLOW, y, x] = np.float32(3) * b
            a, b = (a - np.float32(15)) / np.float32(9), (b - np.float32(18)) / np.float32(12)
            channels[SKIN, y, x] = _BYTE_RANGE / (
                np.float32(1) + a * a + b * b
            ) - _BYTE_RANGE / np.float32(2)
    horizontal, figure = np.empty(width, np.float32), np.zeros((_COLOUR_BINS, 2), np.float32)
    for x in range(width):
        horizontal[x] = math.exp(-0.5 * ((x / width - 0.5) / 0.07) ** 2)
    for y in range(height):
        vertical = np.float32(math.exp(-0.5 * ((y / height - 0.5) / 0.2) ** 2))
        for x in range(width):
            figure[bins[y, x], 0] += horizontal[x] * vertical
            figure[bins[y, x], 1] += np.float32(1)
    for n in range(_COLOUR_BINS):
        figure[n, 0] = _BYTE_RANGE * (
            math.sqrt(figure[n, 0] / (figure[n, 1] + np.float32(4))) - 0.5
        )
    for y in range(height):
        for x in range(width):
            channels[FIGURE, y, x] = figure[bins[y, x], 0]


@jit_inline
def _quantise_chroma(level: np.float32) -> np.int32:
    return np.int32(min(max(level, np.float32(0)), np.float32(15)))
