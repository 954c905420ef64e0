"""Local search for a tracked person: each joint is scored only in a window around its predicted
position, at rotations near that of its predicted bone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts import anatomy
from mvps.evidence.parts.classifier import FLOOR, Classifier, scan_classifier
from mvps.evidence.parts.foreground import FOREGROUND_WEIGHT
from mvps.evidence.parts.peaks import find_peak_cells
from mvps.evidence.parts.planes import TILE_COLUMNS, TILE_ROWS, Grid, Planes
from mvps.evidence.parts.scoring import (
    Margins,
    ViewCandidates,
    compute_unary_score,
    score_candidates,
)
from mvps.evidence.parts.shape_context import ROTATIONS
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_MAX_CANDIDATE_COUNT = 8  # for each joint
_WINDOW_ROWS = 2 * TILE_ROWS  # of a window, which is a tile wide: 0.4 by 0.8 m
_MAX_END_SHIFT = 2.0  # cells of relative motion between a bone's ends
_ORIENTED, _UPRIGHT, _STICK = range(3)


class PackedClassifiers(NamedTuple):
    """A skeleton's classifiers, concatenated for a kernel.

    ``spans`` (J, 3, 4) has, for each of a joint's three classifiers, its first row of
    ``addresses`` and of ``words``, its rotations and its trees. ``limb`` (J,) is the joint's
    pair of free limbs, or -1, and ``axes`` (J, J) maps joints to their part axes.
    """

    addresses: Array
    words: Array
    spans: Array
    order: Array
    parents: Array
    flip_indices: Array
    limb: Array
    arm: Array
    axes: Array

    @classmethod
    def pack(
        cls, classifiers: Mapping[str, Classifier], skeleton: Skeleton, grid: Grid
    ) -> PackedClassifiers:
        names = [anatomy.get_classifier_names(skeleton, j) for j in range(len(skeleton.joints))]
        used = {name: classifiers[name] for triple in names for name in triple if name}
        sizes = np.array([(c.rotations, len(c.leaf)) for c in used.values()])
        rows = np.column_stack([sizes.prod(axis=1), sizes[:, 1]])
        spans = dict(zip(used, np.hstack([rows.cumsum(axis=0) - rows, sizes]), strict=True))
        limb = np.full(len(names), -1)
        for index, joints in enumerate(anatomy.find_free_limbs(skeleton)):
            limb[joints] = limb[skeleton.twins[joints]] = index
        return cls(
            np.concatenate([np.concatenate(c.get_addresses(grid)) for c in used.values()]),
            np.concatenate([c.words for c in used.values()]),
            np.array([[spans[name] if name else [0] * 4 for name in triple] for triple in names]),
            skeleton.order,
            np.array(skeleton.parents),
            skeleton.twins,
            limb,
            anatomy.get_arm_mask(skeleton),
            anatomy.compute_part_axes(skeleton, np.eye(len(names))),
        )


def run_local_search(
    packed: PackedClassifiers,
    planes: Planes,
    inside: Array,
    anchors: Array,
    foreground: Array | None,
    candidate_count: int,
) -> ViewCandidates:
    """``anchors`` (J, 2) are the predicted cells; ``inside`` marks cells within the image."""
    candidates = ViewCandidates.empty(len(anchors), min(candidate_count, _MAX_CANDIDATE_COUNT))
    foreground = np.empty((0, *inside.shape), np.float32) if foreground is None else foreground
    _search_windows(
        packed,
        planes.data,
        planes.grid.stride,
        inside,
        anchors,
        packed.axes @ anchors,
        foreground,
        candidates,
    )
    return candidates


@jit_no_allocation
def _compute_window_corner(inside: Array, x: float, y: float) -> tuple[int, int]:
    """The top left cell of the window around (x, y), clamped to the crop."""
    left, top = round(x - (TILE_COLUMNS - 1) / 2), round(y - (_WINDOW_ROWS - 1) / 2)
    left = min(max(left, 0), inside.shape[1] - TILE_COLUMNS)
    return left, min(max(top, 0), len(inside) - _WINDOW_ROWS)


@jit_no_allocation
def _mark_rotations(rotation_mask: Array, dx: float, dy: float) -> None:
    """Mark the rotations that a part along (dx, dy) can have after its ends shift."""
    length, step = math.hypot(dx, dy), 2 * math.pi / ROTATIONS
    max_angle = max(math.asin(min(_MAX_END_SHIFT / length, 1)) + step / 2, 1.5 * step)
    for rotation in range(ROTATIONS):
        projection = dx * math.cos(rotation * step) + dy * math.sin(rotation * step)
        is_reachable = length <= _MAX_END_SHIFT or projection >= length * math.cos(max_angle)
        rotation_mask[rotation] |= is_reachable


@kernel
def _score_window(
    packed: PackedClassifiers,
    span: Array,
    data: Array,
    stride: int,
    corner: tuple[int, int],
    rotation_mask: Array,
) -> Array:
    """One classifier's margins (rotations, rows, columns)."""
    first_address, first_word, rotations, trees = span[0], span[1], span[2], span[3]
    addresses = packed.addresses[first_address : first_address + rotations * trees]
    rotated_addresses = addresses.reshape(rotations, trees, addresses.shape[1])
    words, cell = packed.words[first_word : first_word + trees], corner[1] * stride + corner[0]
    out = np.empty((rotations, _WINDOW_ROWS, TILE_COLUMNS), np.float32)
    cell_mask = np.empty((_WINDOW_ROWS, TILE_COLUMNS), np.bool_)
    out.fill(FLOOR)
    cell_mask.fill(True)
    scan_classifier(
        data,
        cell,
        stride,
        out.shape[2],
        rotated_addresses,
        words,
        cell_mask,
        rotation_mask,
        0.0,
        out,
    )
    return out


@jit_no_allocation
def _add_foreground(margins: Array, foreground: Array, corner: tuple[int, int]) -> None:
    for rotation in range(len(margins)):
        for y in range(margins.shape[1]):
            for x in range(margins.shape[2]):
                margins[rotation, y, x] += (
                    FOREGROUND_WEIGHT * foreground[corner[1] + y, corner[0] + x]
                )


@kernel
def _search_windows(
    packed: PackedClassifiers,
    data: Array,
    stride: int,
    inside: Array,
    anchors: Array,
    axes: Array,
    foreground: Array,
    out: ViewCandidates,
) -> None:
    values = np.empty((1, _WINDOW_ROWS, TILE_COLUMNS), np.float32)
    window_inside = np.empty((_WINDOW_ROWS, TILE_COLUMNS), np.bool_)
    rotation_mask = np.empty(ROTATIONS, np.bool_)
    for j in packed.order:
        parent, mirror_joint, spans = packed.parents[j], packed.flip_indices[j], packed.spans
        x, y = anchors[j, 0], anchors[j, 1]
        parent_x, parent_y = anchors[parent, 0], anchors[parent, 1]
        corner = left, top = _compute_window_corner(inside, x, y)
        stick_corner = _compute_window_corner(inside, (x + parent_x) / 2, (y + parent_y) / 2)
        rotation_mask.fill(True)
        joint_upright = upright = _score_window(
            packed, spans[j, _UPRIGHT], data, stride, corner, rotation_mask
        )[0]
        if mirror_joint != j:
            upright = _score_window(
                packed, spans[mirror_joint, _UPRIGHT], data, stride, corner, rotation_mask
            )[0]
        rotation_mask.fill(False)
        _mark_rotations(rotation_mask, axes[j, 0], axes[j, 1])
        if spans[j, _STICK, 2]:
            _mark_rotations(rotation_mask, x - parent_x, y - parent_y)
        oriented = _score_window(packed, spans[j, _ORIENTED], data, stride, corner, rotation_mask)
        stick = _score_window(packed, spans[j, _STICK], data, stride, stick_corner, rotation_mask)
        if len(foreground) and packed.limb[j] >= 0:
            _add_foreground(oriented, foreground[packed.limb[j]], corner)
            _add_foreground(stick, foreground[packed.limb[j]], stick_corner)
        margins = Margins(oriented, upright, corner, stick, stick_corner)
        for row in range(_WINDOW_ROWS):
            for column in range(TILE_COLUMNS):
                upright[row, column] = max(upright[row, column], joint_upright[row, column])
                values[0, row, column] = compute_unary_score(
                    margins, column, row, parent_x, parent_y
                )
                window_inside[row, column] = inside[top + row, left + column]
        cells, peak_values = find_peak_cells(values, window_inside, out.score.shape[1])
        for k in range(cells.shape[1]):
            out.cells[j, k, 0], out.cells[j, k, 1] = cells[0, k, 0] + left, cells[0, k, 1] + top
        out.pose[j, 0], out.pose[j, 1] = round(out.cells[j, 0, 0]), round(out.cells[j, 0, 1])
        score_candidates(margins, j, parent, packed.arm[j], peak_values[0], out)
