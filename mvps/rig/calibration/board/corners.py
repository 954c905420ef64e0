"""A board's corners in footage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeAlias

import cv2
import numpy as np

from mvps.core.statistics import compute_median
from mvps.core.take import Clip
from mvps.rig.calibration.board.charuco import CharucoPattern, identify_charuco
from mvps.rig.calibration.board.checkerboard import CheckerPattern, identify_checkerboard
from mvps.rig.calibration.board.recordings import Recording
from mvps.rig.calibration.board.specification import Board
from mvps.runtime.arrays import Array
from mvps.runtime.progress import Progress
from mvps.runtime.threads import map_in_threads

Pattern: TypeAlias = CharucoPattern | CheckerPattern

_MIN_CORNER_COUNT = 5
_IDENTIFICATION_IMAGE_COUNT = 60
_THOROUGH_SEARCH_COUNT = 50  # for a board that is absent, in each recording
_DISTINCT_DISTANCE = 0.02  # corner displacement between distinct poses, in sizes of the board


def identify_pattern(recordings: Sequence[Recording], board: Board) -> Pattern | None:
    """From images that are spread over the recordings and over time."""
    image_count = -(-_IDENTIFICATION_IMAGE_COUNT // len(recordings))
    readers = []
    for index, (clip, frames) in enumerate(recordings):
        positions = (np.arange(image_count) + index / len(recordings)) * len(frames) / image_count
        readers.append(_read_grey_images(clip, frames[np.unique(positions.astype(int))]))
    images = (next(reader, None) for _ in range(image_count) for reader in readers)
    identify = identify_charuco if board.kind == "charuco" else identify_checkerboard
    return identify((image for image in images if image is not None), board)


def build_corner_grid(pattern: Pattern) -> Array:
    """The inner corners (K, 3) in squares from the board's centre, row by row."""
    y, x = np.indices((pattern.squares[1] - 1, pattern.squares[0] - 1)).reshape(2, -1)
    return np.column_stack([x - x.mean(), y - y.mean(), 0 * x])


def detect_corners(
    recordings: Sequence[Recording], pattern: Pattern, progress: Progress
) -> list[Array]:
    """Each recording's corners (F, K, 2), NaN where unknown or too few to give a pose."""
    progress.start_stage("Detecting the board", sum(len(frames) for _, frames in recordings))
    grid, symmetries, counter = build_corner_grid(pattern), pattern.list_symmetries(), count(1)

    def detect_in_recording(recording: Recording) -> Array:
        detector = pattern.create_detector()
        corners = np.full((len(recording.frames), len(grid), 2), np.nan)
        previous, thorough_interval = corners[0], -(-len(corners) // _THOROUGH_SEARCH_COUNT)
        for index, image in enumerate(_read_grey_images(*recording)):
            progress.update(next(counter))
            if image is None:
                continue
            found, expected = corners[index], previous[np.isfinite(previous[:, 0])]
            if len(expected):
                found = detector.detect_near(image, expected)
            if _count_corners(found) < max(len(expected), 1):
                is_thorough = bool(len(expected)) or index % thorough_interval == 0
                found = max(found, detector.detect(image, is_thorough), key=_count_corners)
            if _determines_pose(grid[np.isfinite(found[:, 0])], len(grid)):
                orders = (found[order] for order in symmetries)
                corners[index] = min(orders, key=lambda c: np.nansum(np.abs(c - previous)))
            previous = corners[index]
        return corners

    return list(map_in_threads(detect_in_recording, recordings))


def estimate_velocities(corners: Array, frames: Array) -> Array:
    """Pixels per frame (F, K, 2); 0 where unknown, and for unrelated photographs."""
    velocities = np.zeros_like(corners)
    steps = np.diff(corners, axis=0) / np.diff(frames)[:, None, None]
    speeds, changes = (
        compute_median(np.linalg.norm(values, axis=-1).ravel())
        for values in (steps, np.diff(steps, axis=0))
    )
    if changes < 1.3 * speeds:  # independent positions give 1.73
        padded = np.pad(steps, [(1, 1), (0, 0), (0, 0)], constant_values=np.nan)
        velocities = np.nan_to_num(compute_median(np.stack([padded[1:], padded[:-1]]), axis=0))
    return velocities


def select_distinct_poses(corners: Array, max_count: int) -> Array:
    """Indices into ``corners`` (F, V, K, 2), without repetitions of a resting board."""
    sizes = np.linalg.norm(
        np.fmax.reduce(corners, axis=2) - np.fmin.reduce(corners, axis=2), axis=-1
    )
    indices: list[int] = []
    for index in np.flatnonzero(np.isfinite(sizes).any(axis=1)):
        if indices:
            distances = compute_median(
                np.linalg.norm(corners[index] - corners[indices[-1]], axis=-1)
            )
            if (np.isnan(sizes[index]) | (distances < _DISTINCT_DISTANCE * sizes[index])).all():
                continue
        indices.append(int(index))
    positions = np.linspace(0, len(indices) - 1, min(len(indices), max_count)).round()
    return np.array(indices, int)[positions.astype(int)]


def _count_corners(corners: Array) -> int:
    return int(np.isfinite(corners[:, 0]).sum())


def _determines_pose(grid: Array, corner_count: int) -> bool:
    """A homography needs two corners off the fullest row, and off the fullest column."""
    if len(grid) < min(_MIN_CORNER_COUNT, corner_count):
        return False
    fullest = max(np.unique(grid[:, axis], return_counts=True)[1].max() for axis in (0, 1))
    return bool(len(grid) - fullest >= 2 and np.linalg.matrix_rank(grid - grid[0]) == 2)


def _read_grey_images(clip: Clip, frames: Array) -> Iterator[Array | None]:
    for image in clip.read(frames.tolist()):
        yield None if image is None else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
