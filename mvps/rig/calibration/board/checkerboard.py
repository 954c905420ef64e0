"""Checking a checkerboard's size, and detecting its corners in a consistent order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import cv2
import numpy as np

from mvps.rig.calibration.board.regions import crop_region, refine_corners, shrink_image
from mvps.rig.calibration.board.specification import Board, format_square_mismatch
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_Finder: TypeAlias = Callable[[Array, tuple[int, int]], tuple[bool, Array]]

# A finder and the longer side, in pixels, to which it needs the image reduced. A global threshold
# is several times faster than an adaptive one, and the last finder tolerates blur and inversion.
_find_by_global_threshold = partial(cv2.findChessboardCorners, flags=0)
_QUICK_SEARCH = ((_find_by_global_threshold, 1280),)
_THOROUGH_SEARCH = (
    (cv2.findChessboardCorners, 640),
    (_find_by_global_threshold, 2560),
    (cv2.findChessboardCornersSB, 1280),
)
_CROP_SQUARE_SIZE = 40  # pixels, at most, when the board's position is known
_WINDOW_FRACTION = 0.3  # half the refinement's window, in the shortest corner distance
_MIN_IMAGE_SIZE = 20
_MEASUREMENT_SIZE = 1280
_MEASUREMENT_INTERVAL = 3  # images without the pattern
_VOTE_COUNT = 3  # images with the pattern that are measured


@dataclass(frozen=True)
class CheckerPattern:
    """``squares`` is (columns, rows). It has no state, so it is its own detector."""

    squares: tuple[int, int]

    def __str__(self) -> str:
        return f"{self.squares[0] - 1}x{self.squares[1] - 1} inner corners"

    def list_symmetries(self) -> list[Array]:
        """The corner orders that a detection cannot tell apart."""
        columns, rows = self.squares
        grid = np.arange((columns - 1) * (rows - 1)).reshape(rows - 1, columns - 1)
        step = 4 if (columns + rows) % 2 else 1 if columns == rows else 2
        return [np.rot90(grid, turns).ravel() for turns in range(0, 4, step)]

    def create_detector(self) -> CheckerPattern:
        return self

    def detect_near(self, image: Array, points: Array) -> Array:
        """The corners (K, 2), or NaN, of a board that is near ``points`` (N, 2)."""
        crop, origin = crop_region(image, points, 0.15 + 1.5 / (max(self.squares) - 2))
        max_side = _CROP_SQUARE_SIZE * (max(self.squares) + 4)
        searches = [(finder, max_side) for finder, _ in _THOROUGH_SEARCH[::2]]
        return np.asarray(self._find_corners(crop, searches) + origin)

    def detect(self, image: Array, is_thorough: bool = True) -> Array:
        return self._find_corners(image, _THOROUGH_SEARCH if is_thorough else _QUICK_SEARCH)

    def _find_corners(self, image: Array, searches: Sequence[tuple[_Finder, int]]) -> Array:
        columns, rows = self.squares[0] - 1, self.squares[1] - 1
        for find, max_side in searches:
            small, scale = shrink_image(image, max_side)
            if min(small.shape) > _MIN_IMAGE_SIZE:
                is_found, corners = find(small, (columns, rows))
                if is_found:
                    break
        else:
            return np.full((columns * rows, 2), np.nan)
        grid = _orient_grid((corners.reshape(rows, columns, 2) + 0.5) / scale - 0.5, image)
        spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=-1).min() for axis in (0, 1))
        return refine_corners(image, grid.reshape(-1, 2), _WINDOW_FRACTION * spacing)


def _orient_grid(grid: Array, image: Array) -> Array:
    """Order the corners (rows, columns, 2) clockwise, from a dark square if the ends differ."""
    across, down = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
    if across[0] * down[1] < across[1] * down[0]:
        grid = grid[::-1]
    x, y = np.moveaxis((grid[:-1, :-1] + grid[1:, 1:]) / 2, -1, 0).round().astype(int)
    values, is_odd = image[y, x], np.indices(x.shape).sum(axis=0) % 2 == 1
    return grid if values[~is_odd].mean() < values[is_odd].mean() else grid[::-1, ::-1]


def identify_checkerboard(images: Iterable[Array], board: Board) -> CheckerPattern | None:
    """The pattern, if the grey ``images`` show it. Raise if they show one of another size.

    A part of a larger board also fits the pattern, so the grid's size is measured too.
    """
    pattern, expected = CheckerPattern(board.squares), tuple(sorted(board.squares))
    sizes, match_count = Counter[tuple[int, ...]](), 0
    for index, image in enumerate(images):
        is_match = bool(np.isfinite(pattern.detect(image)).all())
        if is_match or index % _MEASUREMENT_INTERVAL == 0:
            sizes.update(filter(None, [_measure_squares(image)]))
        match_count += is_match
        if match_count >= _VOTE_COUNT:
            break
    for size, count in sizes.most_common():
        # A board that is partly hidden looks smaller.
        is_larger = size[0] * size[1] > expected[0] * expected[1]
        if not match_count or (is_larger and count > max(sizes[expected], match_count / 2)):
            raise InputError(format_square_mismatch(board, *size))
    return pattern if match_count else None


def _measure_squares(image: Array) -> tuple[int, ...] | None:
    """The sorted square counts of a board of any size. The search can add a row at the board's
    edge, so the finder that accepts only a whole board confirms them."""
    image = shrink_image(image, _MEASUREMENT_SIZE)[0]
    is_found, _, grid = cv2.findChessboardCornersSBWithMeta(image, (3, 3), cv2.CALIB_CB_LARGER)
    if is_found:
        for counts in np.subtract(grid.shape, [(0, 0), (0, 1), (1, 0), (1, 1)]).tolist():
            if min(counts) >= 3 and cv2.findChessboardCorners(image, counts)[0]:
                return tuple(sorted(count + 1 for count in counts))
    return None
