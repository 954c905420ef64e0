"""Amin et al.'s Eq. 2 for one person: all views at once, as one tree over 3D states.

The tree is solved exactly. The factors between mirror joints (hip and shoulder width, and
repulsion) would close loops, so each side is solved in alternation, conditioned on the other.
"""

import math
from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.evidence.protocol import Body, Candidates, Expected, Factors
from mvps.geometry.triangulation import solve_intersection
from mvps.inference.max_product import compute_max_marginals, find_best_states
from mvps.inference.states import States, accumulate_rays, grow_states
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation, kernel

_ALTERNATION_COUNT = 3  # conditional solves of one side given the other, per starting side
_MIN_MODE_SEPARATION = 4.0  # standard errors; a more distant state is a separate mode


class Tree(NamedTuple):
    """A skeleton's topology as arrays, for kernels."""

    order: Array
    parents: Array
    flip_indices: Array
    is_left: Array

    @classmethod
    def from_skeleton(cls, skeleton: Skeleton) -> "Tree":
        is_left = np.array([name.startswith("left_") for name in skeleton.joints])
        return cls(skeleton.order, np.array(skeleton.parents), skeleton.twins, is_left)


class PersonCandidates(NamedTuple):
    """One person's slice of the Candidates fields with the same names."""

    ray: Array
    sigma: Array
    score: Array


class Solution(NamedTuple):
    """The best poses of P people: ``joints`` (P, J, 3), and ``selection`` (P, J, V), the index of
    each view's selected candidate or -1.

    ``error`` (P, J): the triangulation's standard deviation; NaN with fewer than two rays.
    ``score_margin`` (P, J): the best score minus the best with the joint in another mode.
    ``view_score`` (P, J, V): the selected candidate's score plus its link's.
    ``view_count`` (P, J): the number of views with a selected candidate.
    ``side_vote`` (P, J): the sum of the selected candidates' ``Candidates.side``.
    ``precision`` (P, J, 6): the inverse covariance, as xx, xy, xz, yy, yz and zz.
    ``residual`` (P, J): the root-mean-square distance of the selected rays from the joint.
    ``rejected_count`` (P, J): the number of views that have candidates but no selection.
    """

    joints: Array
    selection: Array
    error: Array
    score_margin: Array
    view_score: Array
    view_count: Array
    side_vote: Array
    precision: Array
    residual: Array
    rejected_count: Array


@jit_inline
def _compute_state_distance(point: Array, a: int, s: int, b: int, t: int) -> float:
    x, y = point[a, s, 0] - point[b, t, 0], point[a, s, 1] - point[b, t, 1]
    return math.sqrt(x * x + y * y + (point[a, s, 2] - point[b, t, 2]) ** 2)


@jit_inline
def _compute_bone_cost(distance: float, length: float, spread: float, factors: Factors) -> float:
    if np.isnan(distance):
        return factors.missing_bone_cost
    if np.isnan(length):
        return 0.0
    return factors.bones * min(
        0.5 * ((distance - length) / spread) ** 2, 2 * factors.missing_bone_cost
    )


@kernel
def compute_edge_tables(
    tree: Tree, states: States, link: Array, length: Array, spread: Array, factors: Factors
) -> Array:
    """Return edge scores (J, parent state, child state): link scores minus the bone cost."""
    state_count = states.unary.shape[1]
    edge = np.empty((len(tree.order), state_count, state_count), np.float32)
    _fill_edge_tables(tree, states, link, length, spread, factors, edge)
    return edge


@jit_no_allocation
def _fill_edge_tables(
    tree: Tree,
    states: States,
    link: Array,
    length: Array,
    spread: Array,
    factors: Factors,
    edge: Array,
) -> None:
    selection = states.selection
    for j in tree.order[1:]:
        parent = tree.parents[j]
        for s in range(states.size[parent]):
            for t in range(states.size[j]):
                distance = _compute_state_distance(states.point, parent, s, j, t)
                score = -_compute_bone_cost(distance, length[j], spread[j], factors)
                for v in range(selection.shape[2]):
                    if selection[parent, s, v] >= 0 and selection[j, t, v] >= 0:
                        score += link[j, v, selection[parent, s, v], selection[j, t, v]]
                edge[j, s, t] = score


@jit_inline
def _compute_mirror_cost(
    states: States,
    person_candidates: PersonCandidates,
    body: Body,
    factors: Factors,
    j: int,
    s: int,
    mirror: int,
    t: int,
) -> float:
    cost = 0.0
    if np.isfinite(body.width[j]):
        distance = _compute_state_distance(states.point, j, s, mirror, t)
        cost += _compute_bone_cost(distance, body.width[j], body.width_spread[j], factors)
    for v in range(states.selection.shape[2]):
        a, b = states.selection[j, s, v], states.selection[mirror, t, v]
        if a >= 0 and b >= 0:
            squared_distance = 0.0
            for axis in range(3):
                squared_distance += (
                    person_candidates.ray[j, v, a, axis] - person_candidates.ray[mirror, v, b, axis]
                ) ** 2
            overlap = max(
                0,
                1
                - squared_distance
                / (factors.overlap_sigmas * person_candidates.sigma[j, v, a]) ** 2,
            )
            min_score = min(person_candidates.score[j, v, a], person_candidates.score[mirror, v, b])
            cost += overlap * (factors.overlap_cost + factors.overlap_score_weight * min_score)
    return cost


@jit_no_allocation
def compute_pose_score(
    tree: Tree,
    states: States,
    edge: Array,
    person_candidates: PersonCandidates,
    body: Body,
    factors: Factors,
    assignment: Array,
) -> tuple[float, float]:
    """Return an assignment's tree score and the cost of its mirror-joint factors."""
    score = cost = 0.0
    for j in tree.order:
        score += states.unary[j, assignment[j]]
        if tree.parents[j] >= 0:
            score += edge[j, assignment[tree.parents[j]], assignment[j]]
        if tree.is_left[j] and tree.flip_indices[j] != j:
            mirror = tree.flip_indices[j]
            cost += _compute_mirror_cost(
                states,
                person_candidates,
                body,
                factors,
                j,
                assignment[j],
                mirror,
                assignment[mirror],
            )
    return score, cost


@jit_no_allocation
def _subtract_mirror_costs(
    tree: Tree,
    states: States,
    person_candidates: PersonCandidates,
    body: Body,
    factors: Factors,
    assignment: Array,
    free_side: int,
    unary: Array,
) -> None:
    """Subtract from ``unary`` each joint's cost given its mirror joint's assigned state.
    ``free_side`` selects the joints: 1 for left, 0 for right, -1 for both."""
    for j in tree.order:
        mirror = tree.flip_indices[j]
        if free_side != 1 - tree.is_left[j] and mirror != j:
            for s in range(states.size[j]):
                unary[j, s] -= _compute_mirror_cost(
                    states, person_candidates, body, factors, j, s, mirror, assignment[mirror]
                )


@kernel
def find_best_pose(
    tree: Tree,
    states: States,
    edge: Array,
    person_candidates: PersonCandidates,
    body: Body,
    factors: Factors,
) -> Array:
    """Return each joint's state index in the highest-scoring pose."""
    initial = best = find_best_states(tree.order, tree.parents, states.size, states.unary, edge)
    score, cost = compute_pose_score(tree, states, edge, person_candidates, body, factors, best)
    best_score = score - cost
    for start in range(2 if cost > factors.max_mirror_cost else 0):
        assignment = initial
        for iteration in range(_ALTERNATION_COUNT):
            free_side, unary = (start + iteration) % 2, states.unary.copy()
            _subtract_mirror_costs(
                tree, states, person_candidates, body, factors, assignment, free_side, unary
            )
            for j in tree.order:
                if iteration and free_side != tree.is_left[j] and tree.flip_indices[j] != j:
                    unary[j].fill(-np.inf)  # clamp the fixed side, or it collapses onto the other
                    unary[j, assignment[j]] = 0
            assignment = find_best_states(tree.order, tree.parents, states.size, unary, edge)
            score, cost = compute_pose_score(
                tree, states, edge, person_candidates, body, factors, assignment
            )
            if score - cost > best_score:
                best, best_score = assignment, score - cost
    return best


@jit_no_allocation
def _compute_standard_error(matrix: tuple[float, float, float, float, float, float]) -> float:
    variance = (
        solve_intersection((*matrix, 1.0, 0.0, 0.0))[0]
        + solve_intersection((*matrix, 0.0, 1.0, 0.0))[1]
    )
    return math.sqrt(variance + solve_intersection((*matrix, 0.0, 0.0, 1.0))[2])


@jit_no_allocation
def _write_solution(
    centres: Array,
    tree: Tree,
    candidates: Candidates,
    p: int,
    states: States,
    assignment: Array,
    marginal: Array,
    solution: Solution,
) -> None:
    for j in tree.order:
        s, parent = assignment[j], tree.parents[j]
        x, y, z = states.point[j, s, 0], states.point[j, s, 1], states.point[j, s, 2]
        solution.joints[p, j, 0], solution.joints[p, j, 1], solution.joints[p, j, 2] = x, y, z
        selection = states.selection[j, s]
        matrix = accumulate_rays(
            centres, candidates.ray[p, j], candidates.sigma[p, j], selection, x, y, z
        )[:6]
        for i in range(6):
            solution.precision[p, j, i] = matrix[i]
        error = solution.error[p, j] = _compute_standard_error(matrix)
        margin, squared_residual = np.inf, 0.0
        for t in range(states.size[j]):
            distance = _compute_state_distance(states.point, j, s, j, t)
            if t != s and not distance < _MIN_MODE_SEPARATION * error:
                margin = min(margin, marginal[j, s] - marginal[j, t])
        solution.score_margin[p, j] = margin
        for v, k in enumerate(selection):
            solution.selection[p, j, v] = k
            if k < 0:
                has_candidate = False
                for score in candidates.score[p, j, v]:
                    has_candidate |= score > 0
                solution.rejected_count[p, j] += has_candidate
                continue
            solution.view_count[p, j] += 1
            solution.side_vote[p, j] += candidates.side[p, j, v, k]
            solution.view_score[p, j, v] = candidates.score[p, j, v, k]
            parent_slot = solution.selection[p, parent, v] if parent >= 0 else -1
            if parent_slot >= 0:
                solution.view_score[p, j, v] += candidates.link[p, j, v, parent_slot, k]
            depth = 0.0
            for axis in range(3):
                offset = states.point[j, s, axis] - centres[v, axis]
                depth += offset * candidates.ray[p, j, v, k, axis]
                squared_residual += offset * offset
            squared_residual -= depth * depth
        solution.residual[p, j] = math.sqrt(abs(squared_residual) / solution.view_count[p, j])


@kernel
def solve_poses(
    centres: Array,
    tree: Tree,
    body: Body,
    factors: Factors,
    candidates: Candidates,
    expected: Expected,
) -> Solution:
    """Return the best pose of each person hypothesis, for cameras at ``centres`` (V, 3)."""
    person_count, joint_count, view_count, _ = candidates.score.shape
    shape = person_count, joint_count
    solution = Solution(
        np.empty((*shape, 3)),
        np.empty((*shape, view_count), np.int16),
        np.empty(shape),
        np.empty(shape),
        np.zeros((*shape, view_count), np.float32),
        np.zeros(shape, np.int64),
        np.zeros(shape, np.int64),
        np.empty((*shape, 6)),
        np.empty(shape),
        np.zeros(shape, np.int64),
    )
    no_prediction, length = np.full((joint_count, 3), np.nan), np.empty(joint_count)
    for p in range(person_count):
        track = candidates.track[p]
        person_candidates = PersonCandidates(
            candidates.ray[p], candidates.sigma[p], candidates.score[p]
        )
        for j in range(joint_count):
            length[j] = (
                body.length[j] * candidates.size[p] if track < 0 else expected.lengths[track, j]
            )
        prediction = no_prediction if track < 0 else expected.joints[track]
        spread = length if track < 0 else expected.spread[track]  # unused without a prediction
        states = grow_states(centres, candidates, p, prediction, spread, factors)
        edge = compute_edge_tables(
            tree, states, candidates.link[p], length, body.length_spread, factors
        )
        assignment = find_best_pose(tree, states, edge, person_candidates, body, factors)
        unary = states.unary.copy()
        _subtract_mirror_costs(
            tree, states, person_candidates, body, factors, assignment, -1, unary
        )
        marginal = compute_max_marginals(tree.order, tree.parents, states.size, unary, edge)
        _write_solution(centres, tree, candidates, p, states, assignment, marginal, solution)
    return solution
