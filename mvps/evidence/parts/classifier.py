"""A boosted classifier, scored densely over (rotation, y, x)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mvps.evidence.parts.boosting import DEPTH, LEAF_UNIT, NODES
from mvps.evidence.parts.planes import TILE_COLUMNS, TILE_ROWS, Grid, Planes
from mvps.evidence.parts.shape_context import compute_addresses, mirror_features
from mvps.evidence.parts.tile import TILE, add_votes
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_with_gil, kernel

FLOOR = -1.0  # lower bound on margins, so that an occluded part has a bounded cost
_CASCADE_STEP = 16  # trees between two tests for rejecting a tile
_MIN_NEIGHBOUR_MARGIN = 0.5  # in the soft cascade, odd rotations need this at an adjacent one
_REJECTION_RISE, _REJECTION_TREES = 2.5, 128  # the threshold's rise, and the trees it spans


@dataclass(frozen=True, eq=False)
class Classifier:
    """Trees whose nodes are ``features`` (trees, NODES, 4), for ``rotations`` (1 or 16)."""

    features: Array
    threshold: Array
    leaf: Array
    rotations: int
    _addresses: dict[Grid, Array] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def words(self) -> Array:
        """Thresholds and leaves, as :func:`add_votes` takes them."""
        table = np.concatenate([self.threshold, self.leaf], axis=1)
        return np.repeat(table, 4, axis=1).view(np.int32)

    def mirror(self) -> Classifier:
        """The upright classifier of the same part on the other side."""
        return replace(self, features=mirror_features(self.features))

    def concatenate(self, other: Classifier) -> Classifier:
        """This classifier's trees, then those of ``other``."""
        return Classifier(
            np.concatenate([self.features, other.features]),
            np.concatenate([self.threshold, other.threshold]),
            np.concatenate([self.leaf, other.leaf]),
            self.rotations,
        )

    def compute_margin(self, planes: Planes, x: int, y: int) -> float:
        """The upright margin at one cell, with no floor."""
        addresses, cell = self.get_addresses(planes.grid), y * planes.grid.stride + x
        return _compute_margin(planes.data, cell, addresses, self.threshold, self.leaf)

    def get_addresses(self, grid: Grid) -> Array:
        """Each node's address (rotations, trees, NODES), relative to cell (0, 0)."""
        if grid not in self._addresses:
            self._addresses[grid] = compute_addresses(self.features, grid, self.rotations)
        return self._addresses[grid]

    def score(
        self, planes: Planes, cell_mask: Array | None = None, rotation_mask: Array | None = None
    ) -> Array:
        """Margins (rotations, rows, stride), at least FLOOR, as is the padding.

        A tile of cells is rejected once all its running margins are below FLOOR. Given
        ``cell_mask`` (rows, stride), only tiles with a marked cell are scored, by a soft cascade:
        a tile below a rising threshold keeps its partial margins. ``rotation_mask`` selects
        rotations.
        """
        grid = planes.grid
        scores = np.full((self.rotations, grid.rows, grid.stride), FLOOR, np.float32)
        rejection_rise = 0.0 if cell_mask is None else _REJECTION_RISE
        cell_mask = np.ones(scores.shape[1:], bool) if cell_mask is None else cell_mask
        addresses = self.get_addresses(grid)
        rotation_mask = np.ones(self.rotations, bool) if rotation_mask is None else rotation_mask
        scan_classifier(
            planes.data,
            0,
            grid.stride,
            grid.columns,
            addresses,
            self.words,
            cell_mask,
            rotation_mask,
            rejection_rise,
            scores,
        )
        return scores


@jit_with_gil
def _compute_margin(
    data: Array, cell: int, addresses: Array, threshold: Array, leaf: Array
) -> float:
    votes = 0
    for tree in range(len(leaf)):
        node = 0
        for _ in range(DEPTH):
            node = 2 * node + 1 + (data[addresses[0, tree, node] + cell] > threshold[tree, node])
        votes += leaf[tree, node - NODES]
    return votes * LEAF_UNIT


@kernel
def scan_classifier(
    data: Array,
    first_cell: int,
    stride: int,
    columns: int,
    addresses: Array,
    words: Array,
    cell_mask: Array,
    rotation_mask: Array,
    rejection_rise: float,
    out: Array,
) -> None:
    """Raise ``out`` (rotations, rows, ``columns`` or more) to the margins of the cells from
    ``first_cell`` on, at the rotations that ``rotation_mask`` marks."""
    rotations, rows, width = out.shape
    sums, flat = np.empty(TILE, np.int16), out.ravel()
    best_margins = np.zeros(rotations, np.float32)
    floor, unit = np.float32(FLOOR), np.float32(LEAF_UNIT)
    for top in range(0, rows, TILE_ROWS):
        for left in range(0, columns, TILE_COLUMNS):
            is_requested = False
            for y in range(top, top + TILE_ROWS):
                for x in range(left, left + TILE_COLUMNS):
                    is_requested |= cell_mask[np.uint64(y), np.uint64(x)]
            for n in range(rotations if is_requested else 0):
                rotation = 2 * n % rotations + 2 * n // rotations  # the even ones first
                neighbour_margin = max(
                    best_margins[rotation - 1], best_margins[(rotation + 1) % rotations]
                )
                if not rotation_mask[rotation] or (
                    rejection_rise and rotation % 2 and neighbour_margin < _MIN_NEIGHBOUR_MARGIN
                ):
                    continue
                sums.fill(0)
                rotated_addresses, best = addresses[rotation], floor
                cell = first_cell + top * stride + left
                for first in range(0, len(words), _CASCADE_STEP):
                    stop = min(first + _CASCADE_STEP, len(words))
                    best = unit * add_votes(
                        data, cell, stride, rotated_addresses, words, first, stop, sums
                    )
                    if best < floor + rejection_rise * min(stop / _REJECTION_TREES, 1):
                        break
                best_margins[rotation] = best
                for y in range(TILE_ROWS if best > floor else 0):
                    start = np.uint64((rotation * rows + top + y) * width + left)
                    for x in range(TILE_COLUMNS):
                        margin = unit * np.float32(sums[np.uint64(y * TILE_COLUMNS + x)])
                        flat[start + np.uint64(x)] = margin if margin > floor else floor
