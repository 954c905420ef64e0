"""Unary and pairwise scores of one view's candidates, for the multi-view model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mvps.evidence.parts.classifier import FLOOR
from mvps.evidence.parts.shape_context import ROTATIONS
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation

# Weights of the margins across views. The upright classifiers hold a prior on poses, which
# every view would count again, so they weigh less here than in the single-view model.
_JOINT_WEIGHT, _UPRIGHT_WEIGHT, _STICK_WEIGHT = 0.4, 0.12, 0.6
_SELECTION_UPRIGHT_WEIGHT = (
    0.3  # the upright classifiers' weight where one view chooses its candidates
)
# A torso's outline scores weakly as an arm in every view, while a real arm scores strongly in some
# and not in others. So an arm's score has slope 1/2 up to this value, and slope 2 above it.
_ARM_SCORE_KNEE = 2.0


class ViewCandidates(NamedTuple):
    """One person in one view. ``score`` (J, K) and ``link`` (J, K, K) are as in Candidates;
    ``cells`` (J, K, 2) stand for the rays, and ``rotation`` (J, K) is each one's best.
    ``pose`` (J, 2) are the cells of the single-view optimum."""

    cells: Array
    score: Array
    link: Array
    rotation: Array
    pose: Array

    @classmethod
    def empty(cls, joint_count: int, candidate_count: int) -> ViewCandidates:
        return cls(
            np.zeros((joint_count, candidate_count, 2)),
            np.full((joint_count, candidate_count), -np.inf, np.float32),
            np.zeros((joint_count, candidate_count, candidate_count), np.float32),
            np.zeros((joint_count, candidate_count), np.int64),
            np.zeros((joint_count, 2), np.int64),
        )


class Margins(NamedTuple):
    """Of a joint's classifiers, on the cells from ``corner`` (x, y) on: ``oriented`` (rotations,
    rows, columns) and ``upright``, the better of its own upright one and its mirror joint's.
    Its bone's ``stick`` starts at ``stick_corner``, and has no rotations if there is none."""

    oriented: Array
    upright: Array
    corner: tuple[int, int]
    stick: Array
    stick_corner: tuple[int, int]


@jit_inline
def _quantise_direction(dx: float, dy: float) -> int:
    return round(math.atan2(dy, dx) * ROTATIONS / (2 * math.pi)) % ROTATIONS


@jit_inline
def _get_stick_score(margins: Margins, rotation: int, x: float, y: float) -> float:
    """What the bone's classifier adds at the nearest cell that it scored."""
    (left, top), (_, rows, columns) = margins.stick_corner, margins.stick.shape
    row, column = min(max(round(y) - top, 0), rows - 1), min(max(round(x) - left, 0), columns - 1)
    return float(_STICK_WEIGHT * (margins.stick[rotation, row, column] - FLOOR))


@jit_inline
def compute_unary_score(margins: Margins, column: int, row: int, x: float, y: float) -> float:
    """The score of one cell of the margins, given the joint's parent at (x, y)."""
    max_margin = margins.oriented[0, row, column]
    for rotation in range(ROTATIONS):
        max_margin = max(max_margin, margins.oriented[rotation, row, column])
    value = _JOINT_WEIGHT * max_margin + _SELECTION_UPRIGHT_WEIGHT * margins.upright[row, column]
    if len(margins.stick):
        dx, dy = margins.corner[0] + column - x, margins.corner[1] + row - y
        value += _get_stick_score(margins, _quantise_direction(dx, dy), x + dx / 2, y + dy / 2)
    return float(value)


@jit_no_allocation
def score_candidates(
    margins: Margins, joint: int, parent: int, is_arm: bool, peak_values: Array, out: ViewCandidates
) -> None:
    """Score the joint's cells with finite ``peak_values``, and each pair with a parent's cell.

    A pair's score is the stick margin at its midpoint and the joint's, at the rotation it implies.
    """
    oriented, (left, top), cells = margins.oriented, margins.corner, out.cells
    for b in range(len(peak_values)):
        if peak_values[b] == -np.inf:
            break
        x, y = cells[joint, b, 0], cells[joint, b, 1]
        column, row, best_rotation = round(x) - left, round(y) - top, 0
        for rotation in range(ROTATIONS):
            if oriented[rotation, row, column] > oriented[best_rotation, row, column]:
                best_rotation = rotation
        max_margin, upright = oriented[best_rotation, row, column], margins.upright[row, column]
        out.score[joint, b] = _JOINT_WEIGHT * (max_margin - FLOOR) + _UPRIGHT_WEIGHT * (
            upright - FLOOR
        )
        out.rotation[joint, b] = best_rotation
        for a in range(len(peak_values) if len(margins.stick) else 0):
            dx, dy = x - cells[parent, a, 0], y - cells[parent, a, 1]
            rotation = _quantise_direction(dx, dy)
            stick_score = _get_stick_score(margins, rotation, x - dx / 2, y - dy / 2)
            total = (
                _JOINT_WEIGHT * (oriented[rotation, row, column] - max_margin)
                + stick_score
                + out.score[joint, b]
            )
            if is_arm:
                total = min(total, _ARM_SCORE_KNEE) / 2 + 2 * max(total - _ARM_SCORE_KNEE, 0)
            out.link[joint, a, b] = total - out.score[joint, b]
