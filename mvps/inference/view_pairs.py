"""The rays of each person's two best views, kept for decisions that need the whole track."""

from typing import NamedTuple

import numpy as np

from mvps.evidence.protocol import Candidates
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation


class ViewPairs(NamedTuple):
    """For P people, the two views ``view`` (P, 2), ascending, with the most selected candidates.

    ``ray`` (P, J, 2, 3) and ``sigma`` (P, J, 2) are the candidate that the evidence labels as that
    joint, NaN if there is none. ``side`` (P, J, 2) is 1 where the solution uses that ray, -1 where
    it uses the mirror joint's, and 0 where it uses neither.
    """

    view: Array
    ray: Array
    sigma: Array
    side: Array


def extract_view_pairs(candidates: Candidates, selection: Array) -> ViewPairs:
    """Return the view pairs of a solution's ``selection`` (P, J, V)."""
    shape = (*selection.shape[:2], 2)
    arrays = (
        np.empty((shape[0], 2), np.int16),
        np.empty((*shape, 3), np.float32),
        np.empty(shape, np.float32),
        np.empty(shape, np.int8),
    )
    _fill_view_pairs(
        candidates.ray, candidates.sigma, candidates.score, candidates.side, selection, *arrays
    )
    return ViewPairs(*arrays)


@jit_no_allocation
def _fill_view_pairs(
    ray: Array,
    sigma: Array,
    score: Array,
    side: Array,
    selection: Array,
    pair_view: Array,
    pair_ray: Array,
    pair_sigma: Array,
    pair_side: Array,
) -> None:
    person_count, joint_count, view_count, slot_count = score.shape
    for p in range(person_count):
        first = second = first_count = second_count = -1
        for v in range(view_count):
            count = 0
            for j in range(joint_count):
                count += selection[p, j, v] >= 0
            if count > first_count:
                first, first_count, second, second_count = v, count, first, first_count
            elif count > second_count:
                second, second_count = v, count
        pair_view[p, 0], pair_view[p, 1] = min(first, second), max(first, second)
        for i in range(2):
            v = pair_view[p, i]
            for j in range(joint_count):
                slot = selection[p, j, v]
                pair_side[p, j, i] = 0 if slot < 0 else -1 if side[p, j, v, slot] < 0 else 1
                if pair_side[p, j, i] <= 0:
                    slot, best_score = -1, 0.0
                    for k in range(slot_count):
                        if side[p, j, v, k] > 0 and score[p, j, v, k] > best_score:
                            slot, best_score = k, score[p, j, v, k]
                pair_sigma[p, j, i] = sigma[p, j, v, slot] if slot >= 0 else np.nan
                for axis in range(3):
                    pair_ray[p, j, i, axis] = ray[p, j, v, slot, axis] if slot >= 0 else np.nan
