"""A joint's states: tuples of at most one candidate per view, each with a 3D point.

Tuples grow from nearly intersecting ray pairs and from the predicted position, so their number is
polynomial in the number of views. A state's unary holds Eq. 2's part scores and its correspondence
and appearance factors.
"""

import math
from typing import NamedTuple

import numpy as np

from mvps.evidence.protocol import Candidates, Factors
from mvps.geometry.ray_pairs import solve_closest_approach
from mvps.geometry.triangulation import NO_RAYS, Sums, add_ray, solve_intersection
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation, kernel

_GATE_SIGMAS = 3.0  # a ray with a larger residual does not observe the point
_MAX_COLOUR_COST = 1.0  # a view may show another side of the limb, or an occluder
_MIN_RAY_SINE = 0.03  # more nearly parallel rays do not constrain depth
_MAX_PREDICTION_SIGMAS = 5.0  # the temporal cost is constant beyond this distance
_SUFFICIENT_VIEW_COUNT = 8  # once a tuple has more views, distant view pairs are skipped
_RESERVED_STATE_COUNT = 2  # "absent" and "at the prediction" are never evicted


class States(NamedTuple):
    """Each joint uses ``size`` (J,) of the N states. ``selection`` (J, N, V) is each view's
    candidate index or -1; ``point`` (J, N, 3) is NaN for the absent state."""

    size: Array
    selection: Array
    point: Array
    unary: Array


@jit_inline
def _compute_angular_residual(
    centres: Array, ray: Array, v: int, k: int, x: float, y: float, z: float
) -> float:
    """Return the squared sine of the angle between a ray and the direction to a point."""
    x, y, z = x - centres[v, 0], y - centres[v, 1], z - centres[v, 2]
    depth = x * ray[v, k, 0] + y * ray[v, k, 1] + z * ray[v, k, 2]
    return 1 - depth * depth / (x * x + y * y + z * z) if depth > 0 else 1.0


@jit_inline
def _triangulate_pair(
    centres: Array, ray: Array, sigma: Array, a: int, i: int, b: int, k: int, gate: float
) -> tuple[float, float, float]:
    """Return the variance-weighted point of closest approach of two rays; NaN if their distance
    exceeds ``gate`` sigmas or the point is behind a camera."""
    ax, ay, az = ray[a, i, 0], ray[a, i, 1], ray[a, i, 2]
    bx, by, bz = ray[b, k, 0], ray[b, k, 1], ray[b, k, 2]
    x, y = centres[b, 0] - centres[a, 0], centres[b, 1] - centres[a, 1]
    z = centres[b, 2] - centres[a, 2]
    cosine = ax * bx + ay * by + az * bz
    baseline_a, baseline_b = x * ax + y * ay + z * az, x * bx + y * by + z * bz
    _, s, t = solve_closest_approach(cosine, baseline_a, baseline_b, 0.0)
    gx, gy, gz = x + t * bx - s * ax, y + t * by - s * ay, z + t * bz - s * az
    variance_a, variance_b = (s * sigma[a, i]) ** 2, (t * sigma[b, k]) ** 2
    is_within_gate = gx * gx + gy * gy + gz * gz < gate**2 * (variance_a + variance_b)
    fraction = variance_a / (variance_a + variance_b)
    if not (is_within_gate and s > 0 and t > 0 and 1 - cosine * cosine > _MIN_RAY_SINE**2):
        fraction = np.nan
    return (
        centres[a, 0] + s * ax + fraction * gx,
        centres[a, 1] + s * ay + fraction * gy,
        centres[a, 2] + s * az + fraction * gz,
    )


@jit_inline
def _project_onto_ray(
    centres: Array, ray: Array, v: int, k: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    cx, cy, cz = centres[v, 0], centres[v, 1], centres[v, 2]
    depth = (x - cx) * ray[v, k, 0] + (y - cy) * ray[v, k, 1] + (z - cz) * ray[v, k, 2]
    return cx + depth * ray[v, k, 0], cy + depth * ray[v, k, 1], cz + depth * ray[v, k, 2]


@jit_inline
def _compute_colour_cost(colour: Array, selection: Array, selected_count: int) -> float:
    """Return the appearance factor over all view pairs, scaled to be linear in the view count."""
    cost = 0.0
    for a in range(len(selection) if colour.shape[2] else 0):
        for b in range(a):
            if selection[a] >= 0 and selection[b] >= 0:
                distance = 0.0
                for d in range(colour.shape[2]):
                    distance += (colour[a, selection[a], d] - colour[b, selection[b], d]) ** 2
                cost += min(distance, _MAX_COLOUR_COST) - _MAX_COLOUR_COST / 2
    return 2 * cost / max(selected_count - 1, 1)


@jit_inline
def accumulate_rays(
    centres: Array, ray: Array, sigma: Array, selection: Array, x: float, y: float, z: float
) -> Sums:
    """Return the normal equations of the selected rays, weighted by their precision at a point."""
    sums = NO_RAYS
    for v in range(len(selection)):
        k = selection[v]
        if k >= 0:
            cx, cy, cz = centres[v, 0], centres[v, 1], centres[v, 2]
            weight = 1 / (((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2) * sigma[v, k] ** 2)
            sums = add_ray(sums, cx, cy, cz, ray[v, k, 0], ray[v, k, 1], ray[v, k, 2], weight)
    return sums


@jit_inline
def _extend_tuple(
    centres: Array,
    ray: Array,
    score: Array,
    sigma: Array,
    x: float,
    y: float,
    z: float,
    selection: Array,
) -> None:
    """In each view without a selection, select the candidate that best supports the point."""
    for v in range(len(selection)):
        if selection[v] < 0:
            dx, dy, dz = x - centres[v, 0], y - centres[v, 1], z - centres[v, 2]
            best_gain, best_index, inverse_squared_range = (
                0.0,
                -1,
                1 / (dx * dx + dy * dy + dz * dz),
            )
            for k in range(score.shape[1]):
                if score[v, k] > 0:
                    depth = max(dx * ray[v, k, 0] + dy * ray[v, k, 1] + dz * ray[v, k, 2], 0.0)
                    # Doubled: a two-ray point is about as uncertain as this ray.
                    max_residual = 2 * (_GATE_SIGMAS * sigma[v, k]) ** 2
                    gain = score[v, k] * (
                        1 - (1 - depth * depth * inverse_squared_range) / max_residual
                    )
                    best_index, best_gain = (
                        k if gain > best_gain else best_index,
                        max(best_gain, gain),
                    )
            selection[v] = best_index


@jit_inline
def _insert_state(
    states: States,
    j: int,
    keys: Array,
    selection: Array,
    x: float,
    y: float,
    z: float,
    unary: float,
) -> float:
    """Insert a state unless it is a duplicate, evicting the weakest when the table is full. Return
    the unary that later states must exceed, or -inf if it was not computed."""
    key, slot = 0, states.size[j]
    for v in range(len(selection)):
        key = key * 1000003 + selection[v] + 1
    for n in range(_RESERVED_STATE_COUNT, states.size[j]):
        if keys[n] == key:
            return -np.inf
    threshold = -np.inf
    if slot == len(keys):
        slot = _RESERVED_STATE_COUNT
        for n in range(_RESERVED_STATE_COUNT, len(keys)):
            slot = n if states.unary[j, n] < states.unary[j, slot] else slot
        threshold = states.unary[j, slot]
        if not unary > threshold:
            return threshold
    else:
        states.size[j] += 1
    keys[slot], states.unary[j, slot] = key, unary
    states.point[j, slot, 0], states.point[j, slot, 1], states.point[j, slot, 2] = x, y, z
    for v in range(len(selection)):
        states.selection[j, slot, v] = selection[v]
    return threshold


@kernel
def grow_states(
    centres: Array,
    candidates: Candidates,
    person: int,
    expected: Array,
    spread: Array,
    factors: Factors,
) -> States:
    """Return the best states of each joint of one person, given the predicted joints ``expected``
    (J, 3) and their standard deviation ``spread`` (J,)."""
    _, joint_count, view_count, slot_count = candidates.score.shape
    state_count = factors.state_count + _RESERVED_STATE_COUNT
    states = States(
        np.full(joint_count, _RESERVED_STATE_COUNT),
        np.full((joint_count, state_count, view_count), -1, np.int16),
        np.empty((joint_count, state_count, 3)),
        np.zeros((joint_count, state_count), np.float32),
    )
    keys, selection = np.zeros(state_count, np.int64), np.empty(view_count, np.int16)
    last_tuple = np.empty(
        (view_count, slot_count), np.int64
    )  # the last tuple that used each candidate
    _fill_states(
        centres, candidates, person, expected, spread, factors, states, keys, selection, last_tuple
    )
    return states


@jit_no_allocation
def _fill_states(
    centres: Array,
    candidates: Candidates,
    person: int,
    expected: Array,
    spread: Array,
    factors: Factors,
    states: States,
    keys: Array,
    selection: Array,
    last_tuple: Array,
) -> None:
    _, joint_count, view_count, slot_count = candidates.score.shape
    gate = min(factors.seed_gate, _GATE_SIGMAS) if view_count > 2 else _GATE_SIGMAS
    for j in range(joint_count):
        ray, score, sigma = (
            candidates.ray[person, j],
            candidates.score[person, j],
            candidates.sigma[person, j],
        )
        colour = candidates.colour[person, j]
        ex, ey, ez = expected[j, 0], expected[j, 1], expected[j, 2]
        time_weight = factors.time if np.isfinite(ex) else 0.0
        for axis in range(3):
            states.point[j, 0, axis], states.point[j, 1, axis] = np.nan, expected[j, axis]
        states.unary[j, 0] = -time_weight * math.log1p(_MAX_PREDICTION_SIGMAS**2)
        states.unary[j, 1] = -time_weight if time_weight else -np.inf
        last_tuple.fill(-1)
        tuple_count, max_selected_count, threshold = 0, 0, -np.inf
        # Offset 0 comes last: a single ray, at the predicted depth.
        for step in range(1, view_count + (time_weight > 0)):
            view_offset = step % view_count
            if view_offset > _SUFFICIENT_VIEW_COUNT and max_selected_count > _SUFFICIENT_VIEW_COUNT:
                continue
            for a in range(view_count - view_offset):
                b = a + view_offset
                for i in range(slot_count):
                    if score[a, i] == -np.inf:
                        continue
                    for k in range(slot_count if view_offset else 1):
                        if view_offset:
                            if score[b, k] == -np.inf or 0 <= last_tuple[a, i] == last_tuple[b, k]:
                                continue
                            x, y, z = _triangulate_pair(centres, ray, sigma, a, i, b, k, gate)
                        elif max_selected_count > 2:
                            continue
                        else:
                            x, y, z = _project_onto_ray(centres, ray, a, i, ex, ey, ez)
                        if np.isnan(x):
                            continue
                        selection.fill(-1)
                        selection[b] = k
                        selection[a] = i
                        if view_offset:
                            _extend_tuple(centres, ray, score, sigma, x, y, z, selection)
                            x, y, z = solve_intersection(
                                accumulate_rays(centres, ray, sigma, selection, x, y, z)
                            )
                        unary, selected_count = 0.0, 0
                        for v in range(view_count):
                            n = selection[v]
                            if n >= 0:
                                residual = (
                                    _compute_angular_residual(centres, ray, v, n, x, y, z)
                                    / sigma[v, n] ** 2
                                )
                                unary += score[v, n] - factors.correspondence * residual / 2
                                last_tuple[v, n], selected_count = tuple_count, selected_count + 1
                        tuple_count, max_selected_count = (
                            tuple_count + 1,
                            max(max_selected_count, selected_count),
                        )
                        unary -= factors.appearance * _compute_colour_cost(
                            colour, selection, selected_count
                        )
                        if time_weight:
                            deviation = ((x - ex) ** 2 + (y - ey) ** 2 + (z - ez) ** 2) / spread[
                                j
                            ] ** 2
                            unary -= time_weight * math.log1p(
                                min(deviation, _MAX_PREDICTION_SIGMAS**2)
                            )
                        if np.isfinite(x) and unary > threshold:
                            threshold = max(
                                threshold, _insert_state(states, j, keys, selection, x, y, z, unary)
                            )
