"""Greedy selection among a frame's person hypotheses, using each image location once."""

import numpy as np

from mvps.core.statistics import argsort_descending
from mvps.evidence.protocol import Candidates, Factors
from mvps.geometry.points import compute_joint_distance
from mvps.inference.multiview import Solution, Tree
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation, kernel

_MIN_SEPARATION = 0.3  # metres; joints on one ray but further apart belong to two people
_MAX_OCCLUDED_FRACTION = 0.4  # of a person's joints; above it, the view shows the other person


@jit_inline
def _is_ray_claimed(
    candidates: Candidates,
    solution: Solution,
    other: int,
    joint: int,
    v: int,
    ray: Array,
    radius: float,
) -> bool:
    k = solution.selection[other, joint, v]
    if k < 0:
        return False
    squared_distance = 0.0
    for axis in range(3):
        squared_distance += (candidates.ray[other, joint, v, k, axis] - ray[axis]) ** 2
    return squared_distance < radius * radius


@jit_no_allocation
def _compute_person_score(
    tree: Tree,
    factors: Factors,
    candidates: Candidates,
    solution: Solution,
    p: int,
    accepted: Array,
) -> float:
    """Sum the support above the threshold over all views but the best, because a single view cannot
    confirm a person."""
    _, joint_count, view_count = solution.selection.shape
    total = best = 0.0
    for v in range(view_count):
        support, occluded_count = 0.0, 0
        for j in range(joint_count):
            k = solution.selection[p, j, v]
            if k >= 0:
                ray = candidates.ray[p, j, v, k]
                radius = factors.overlap_sigmas * candidates.sigma[p, j, v, k]
                is_claimed = is_duplicate = False
                for other in accepted:
                    for joint in (j, tree.flip_indices[j]):
                        if _is_ray_claimed(candidates, solution, other, joint, v, ray, radius):
                            distance = compute_joint_distance(
                                solution.joints[p], j, solution.joints[other], joint
                            )
                            is_claimed, is_duplicate = (
                                True,
                                is_duplicate or not distance > _MIN_SEPARATION,
                            )
                support += 0.0 if is_claimed else solution.view_score[p, j, v] / joint_count
                occluded_count += is_claimed and not is_duplicate
        # Joints that only line up with another person's are neutral.
        support += (
            factors.min_view_support * occluded_count / joint_count
            if occluded_count <= _MAX_OCCLUDED_FRACTION * joint_count
            else 0.0
        )
        total += max(support - factors.min_view_support, 0.0)
        best = max(best, support - factors.min_view_support)
    return total - best


@kernel
def select_people(
    tree: Tree, factors: Factors, candidates: Candidates, solution: Solution
) -> Array:
    """Return each hypothesis's score, excluding image locations that higher-scoring people claim;
    NaN for a rejected hypothesis."""
    person_count = len(candidates.track)
    accepted, count = np.empty(person_count, np.int64), 0
    person_score = np.empty(person_count)
    for p in range(person_count):
        person_score[p] = _compute_person_score(
            tree, factors, candidates, solution, p, accepted[:0]
        )
    for p in argsort_descending(person_score):
        person_score[p] = _compute_person_score(
            tree, factors, candidates, solution, p, accepted[:count]
        )
        if person_score[p] > (
            factors.new_person_threshold
            if candidates.track[p] < 0
            else factors.tracked_person_threshold
        ):
            accepted[count], count = p, count + 1
        else:
            person_score[p] = np.nan
    return person_score
