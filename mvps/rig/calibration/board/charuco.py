"""Identifying a ChArUco board's dictionary, polarity and layout, and detecting its corners."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product, tee
from typing import Any, NamedTuple

import cv2
import numpy as np

from mvps.rig.calibration.board.regions import crop_region, refine_corners, shrink_image
from mvps.rig.calibration.board.specification import Board, format_square_mismatch
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

# OpenCV's dictionaries of 50, 100 and 250 markers are the beginnings of those of 1000.
_DICTIONARIES = (
    "4X4_1000 5X5_1000 6X6_1000 7X7_1000 ARUCO_ORIGINAL APRILTAG_36h11 APRILTAG_16h5 "
    "APRILTAG_25h9 APRILTAG_36h10 ARUCO_MIP_36h12"
).split()
_MIN_MARKER_COUNT = 4
_MAX_COLUMN_COUNT = 40  # searched for, besides the user's counts
_LAYOUT_TOLERANCE = 0.15  # squares
_VOTE_COUNT = 3  # images that must agree on a layout
_SEARCH_SIZE = 1920  # pixels of the longer side in which markers are located
_WINDOW_FRACTION = 0.7  # half the refinement's window, in margins between a marker and its square
_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class _Markers(NamedTuple):
    """``ids`` (N,) and ``corners`` (N, 4, 2), in the printed marker's order even if mirrored."""

    ids: Array
    corners: Array
    is_mirrored: bool


class _Layout(NamedTuple):
    """Markers fill the squares with ``(column + row) % 2 == parity``, row by row."""

    column_count: int
    parity: int

    def locate_markers(self, ids: Array) -> Array:
        """The (column, row) of each id."""
        row, column = np.divmod(2 * ids + self.parity * (self.column_count % 2), self.column_count)
        shift = (row + self.parity) % 2 if self.column_count % 2 == 0 else 0
        return np.column_stack([column + shift, row])


@dataclass(frozen=True)
class CharucoPattern:
    """A board as it is printed: ``squares`` is (columns, rows)."""

    squares: tuple[int, int]
    dictionary: str
    is_inverted: bool
    is_legacy: bool
    marker_fraction: float

    def __str__(self) -> str:
        traits = [f"DICT_{self.dictionary}", f"{self.squares[0]} columns"]
        traits += ["white on black"] * self.is_inverted + ["legacy pattern"] * self.is_legacy
        return ", ".join(traits)

    def list_symmetries(self) -> list[Array]:
        return [np.arange((self.squares[0] - 1) * (self.squares[1] - 1))]

    def create_detector(self) -> CharucoDetector:
        return CharucoDetector(self)


class CharucoDetector:
    """Detects one camera's images in order. A two-sided board's back shows the mirror image."""

    def __init__(self, pattern: CharucoPattern) -> None:
        columns, rows = pattern.squares
        self._pattern, self._is_mirrored = pattern, False
        self._locator = _MarkerLocator(pattern.dictionary, columns * rows // 2)
        dictionary = _load_dictionary(pattern.dictionary)
        dictionary = cv2.aruco.Dictionary(
            dictionary.bytesList[: columns * rows // 2],
            dictionary.markerSize,
            dictionary.maxCorrectionBits,
        )
        board = cv2.aruco.CharucoBoard(pattern.squares, 1.0, pattern.marker_fraction, dictionary)
        board.setLegacyPattern(pattern.is_legacy)
        options = cv2.aruco.CharucoParameters()
        options.tryRefineMarkers = True
        self._detector = cv2.aruco.CharucoDetector(board, options, _create_marker_options())
        self._corner_count = (columns - 1) * (rows - 1)

    def detect_near(self, image: Array, points: Array) -> Array:
        """The corners (K, 2), NaN where missing, of a board that is near ``points`` (N, 2)."""
        crop, origin = crop_region(image, points, 0.25 + 1.5 / (max(self._pattern.squares) - 2))
        crop = 255 - crop if self._pattern.is_inverted else crop
        crop = cv2.flip(crop, 1) if self._is_mirrored else crop
        found, ids, markers, _ = self._detector.detectBoard(crop)
        corners = np.full((self._corner_count, 2), np.nan)
        if ids is not None and len(ids):
            # Refined again, since OpenCV's releases differ by half a pixel.
            side = np.median(
                np.linalg.norm(np.diff(np.reshape(markers, (-1, 4, 2)), axis=1), axis=-1)
            )
            margin = side * (1 / self._pattern.marker_fraction - 1) / 2
            corners[ids.ravel()] = refine_corners(crop, found, _WINDOW_FRACTION * margin)
        if self._is_mirrored:
            corners[:, 0] = crop.shape[1] - 1 - corners[:, 0]
        return np.asarray(corners + origin)

    def detect(self, image: Array, is_thorough: bool = True) -> Array:
        """The search for markers is always thorough, as it is fast."""
        small, scale = shrink_image(image, _SEARCH_SIZE)
        markers = self._locator.locate(255 - small if self._pattern.is_inverted else small)
        if len(markers.ids) < 2:
            return np.full((self._corner_count, 2), np.nan)
        self._is_mirrored = markers.is_mirrored
        return self.detect_near(image, markers.corners.reshape(-1, 2) / scale)


def identify_charuco(images: Iterable[Array], board: Board) -> CharucoPattern | None:
    """The pattern that the grey ``images`` show, or None. Raise if its size is wrong."""
    shrunk = (shrink_image(image, _SEARCH_SIZE)[0] for image in images)
    marker_count = max(board.squares[0] * board.squares[1], 100)  # a larger board must show too
    for name, own_images in zip(_DICTIONARIES, tee(shrunk, len(_DICTIONARIES)), strict=True):
        locator, votes, measurements = _MarkerLocator(name, marker_count), Counter[Any](), []
        for image, is_inverted in ((i, flag) for i in own_images for flag in (False, True)):
            markers = locator.locate(255 - image if is_inverted else image)
            if fit := _fit_layout(markers, board):
                votes[fit[0], is_inverted] += 1
                measurements.append((fit[0], *fit[1:]))
                if max(votes.values()) == _VOTE_COUNT:
                    break
        if votes:
            layout, is_inverted = votes.most_common(1)[0][0]
            fractions, row_counts = np.array([m[1:] for m in measurements if m[0] == layout]).T
            squares = _check_squares(board, layout, int(row_counts.max()))
            fraction = (
                board.marker_mm / board.square_mm if board.marker_mm else np.median(fractions)
            )
            return CharucoPattern(squares, name, is_inverted, not layout.parity, float(fraction))
    return None


def _check_squares(board: Board, layout: _Layout, row_count: int) -> tuple[int, int]:
    """``row_count`` rows were seen. Only a legacy pattern of even height has parity 0."""
    for columns, rows in (board.squares, board.squares[::-1]):
        if (
            columns == layout.column_count
            and rows >= row_count
            and (layout.parity or rows % 2 == 0)
        ):
            return columns, rows
    raise InputError(format_square_mismatch(board, layout.column_count, row_count))


def _fit_layout(markers: _Markers, board: Board) -> tuple[_Layout, float, int] | None:
    """The layout that most markers fit, the markers' size in squares, and the rows in use."""
    if len(markers.ids) < _MIN_MARKER_COUNT:
        return None
    best, best_count = None, max(_MIN_MARKER_COUNT, 0.7 * len(markers.ids)) - 0.5
    for column_count, parity in product([*board.squares, *range(2, _MAX_COLUMN_COUNT)], (1, 0)):
        layout = _Layout(column_count, parity)
        cells = layout.locate_markers(markers.ids).astype(float)
        homography = cv2.findHomography(
            markers.corners.mean(axis=1), cells, cv2.RANSAC, _LAYOUT_TOLERANCE, maxIters=30
        )[0]
        if homography is None:
            continue
        offsets = cv2.perspectiveTransform(markers.corners, homography) - cells[:, None]
        half_sides = offsets * _CORNER_SIGNS
        half_side = np.median(half_sides)
        is_inlier = np.abs(half_sides - half_side).max(axis=(1, 2)) < _LAYOUT_TOLERANCE
        if 0.15 < half_side < 0.5 and is_inlier.sum() > best_count:
            best_count = is_inlier.sum()
            best = layout, 2 * float(half_side), int(cells[is_inlier, 1].max()) + 1
        if best_count == len(markers.ids):
            break
    return best


class _MarkerLocator:
    """Finds a dictionary's first ``marker_count`` markers and their mirror images in one pass."""

    def __init__(self, name: str, marker_count: int) -> None:
        dictionary, convert = _load_dictionary(name), cv2.aruco.Dictionary
        codes, size = dictionary.bytesList[:marker_count], dictionary.markerSize
        mirrored = [
            convert.getByteListFromBits(
                convert.getBitsFromByteList(code[None], size)[:, ::-1].copy()
            )
            for code in codes
        ]
        both = cv2.aruco.Dictionary(np.concatenate([codes, *mirrored]), size, 0)
        self._detector = cv2.aruco.ArucoDetector(both, _create_marker_options())
        self._marker_count = len(codes)

    def locate(self, image: Array) -> _Markers:
        corners, ids, _ = self._detector.detectMarkers(image)
        if ids is None or not len(ids):
            return _Markers(np.empty(0, int), np.empty((0, 4, 2)), False)
        sides, ids = np.divmod(ids.ravel(), self._marker_count)
        is_mirrored = bool(sides.mean() > 0.5)
        corners = np.reshape(corners, (-1, 4, 2))[:, [1, 0, 3, 2] if is_mirrored else slice(None)]
        is_kept = sides == is_mirrored
        return _Markers(ids[is_kept], corners[is_kept].astype(float), is_mirrored)


def _load_dictionary(name: str) -> Any:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{name}"))


def _create_marker_options() -> Any:
    options = cv2.aruco.DetectorParameters()
    options.adaptiveThreshWinSizeMin = options.adaptiveThreshWinSizeMax = 13
    return options
