"""Left and right, decided over a whole track.

In each frame a pair of limbs has a few hypotheses: the engine's solution, its mirror image, and,
where only two views contribute, each way of swapping the labels of one or both views. The frames
form a chain, which the max-product kernel solves. Rays at equal heights intersect under either
pairing, so the costs also cover bone lengths, joint limits, the facing direction and motion.
"""

from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton, find_swappable_limbs
from mvps.core.statistics import compute_median
from mvps.evidence.protocol import Body
from mvps.geometry.ray_pairs import intersect_rays
from mvps.inference.engine import People
from mvps.inference.max_product import find_best_states
from mvps.inference.motion import TRUNK_JOINTS, compute_lengths, compute_translation
from mvps.runtime.arrays import Array

_CORRELATION_TIME = 0.08  # seconds; closer frames repeat each other's errors
_LABEL_LOG_ODDS = 0.2  # of one view's label of one joint
_SWITCH_COST = 1.5  # of a view whose labels become swapped or unswapped
_STEP_SIGMA, _SPEED_SIGMA = 0.05, 1.5  # metres and metres per second: a joint's motion that costs 1
_GATE = 9.0  # squared sigmas between two rays of one joint
_MIN_RAY_SINE = 0.03  # more nearly parallel rays do not constrain depth
_EPIPOLAR_WEIGHT = 0.25
_BONE_WEIGHT, _BONE_SIGMA_FRACTION = 1.0, 0.6  # the fraction is of the population's deviation
_MAX_BONE_DEVIATION = 0.7  # population sigmas between a person's own bone and the scaled prior
_FACING_WEIGHT = 0.5  # bounded, so that it only decides between views that disagree
_TWIST_WEIGHT = 2.0  # for hips and shoulders that face the same way
_MIN_LIMB_JOINTS = 2  # a shorter limb has no bone with which to test a pairing
_MIN_FREE_FRACTION = 0.1  # of two-view frames; with fewer, neighbouring frames fix their pairing
_VIEW_SWAPS = np.array([[False, False], [False, True], [True, False], [True, True]])
_JOINT_FIELDS = "joints view_count error score_margin precision residual rejected_count".split()
_MIRRORED_FIELDS = *_JOINT_FIELDS, "side_vote", "pair_side"
# Without labels, appearance and anatomy must overcome a looser motion prior.
_UNLABELLED_STEP_SIGMA, _UNLABELLED_SPEED_SIGMA, _UNLABELLED_TWIST_WEIGHT = 0.12, 2.0, 4.0


class _Hypotheses(NamedTuple):
    """S hypotheses for the N joints of a pair of limbs in T frames; the first is the engine's.

    ``is_swapped`` (T, S, N, 2) marks the views in which a joint takes its mirror joint's ray.
    ``source`` (T, S, N) is the engine's joint with the same rays, or -1 if the ``points`` (T, S,
    N, 3) are newly triangulated. ``chi_squared`` (T, S, N) is the rays' normalised distance.
    """

    is_swapped: Array
    source: Array
    points: Array
    chi_squared: Array


def correct_sides(
    skeleton: Skeleton,
    body: Body,
    centres: Array,
    people: People,
    timestamps: Array,
    tells_sides: bool,
) -> None:
    """Correct one person's rows in place, for cameras at ``centres`` (V, 3)."""
    # A joint that used a third view is constrained by it, and keeps its pairing.
    is_fixed = (
        people.view_count > (people.pair_side[..., 0] != 0) + (people.pair_side[..., 1] != 0) * 1
    )
    has_pair = np.isfinite(people.pair_sigma[..., 0] + people.pair_sigma[..., 1])
    translation = None
    # Arms come first: legs may be attached to the shoulders, and are compared with them.
    for limb in sorted(find_swappable_limbs(skeleton), key=lambda limb: _is_leg(skeleton, limb)):
        joints = np.concatenate([limb, skeleton.twins[limb]])
        is_free = ~is_fixed[:, joints].any(axis=1) & has_pair[:, joints].any(axis=1)
        is_free &= len(limb) >= _MIN_LIMB_JOINTS and is_free.mean() >= _MIN_FREE_FRACTION
        # With no frame in which most labels oppose the engine, its solution is the best one.
        if not is_free.any() and people.side_vote[:, joints].sum(axis=1).min() >= 0:
            continue
        translation = compute_translation(people.joints) if translation is None else translation
        hypotheses = _build_hypotheses(centres, people, joints, is_free)
        unary = _LABEL_LOG_ODDS / 2 * tells_sides * _count_votes(people, joints, hypotheses)
        rows = np.flatnonzero(is_free)
        if len(rows):
            unary[rows] += _score_geometry(
                skeleton, body, people.joints, joints, hypotheses, rows, tells_sides
            )
        unary *= _compute_frame_weights(timestamps)[:, None]
        unary[~is_free, 2:] = -np.inf
        edge = _score_transitions(centres, people, joints, hypotheses, translation, timestamps)
        _apply_hypotheses(centres, people, joints, hypotheses, _solve_chain(unary, edge))
    if not tells_sides:
        indices = assign_sides(skeleton, body, people.joints, people.facing, timestamps)
        for name in _MIRRORED_FIELDS:
            column = getattr(people, name)
            column[:] = column[np.arange(len(indices))[:, None], indices]


def assign_sides(
    skeleton: Skeleton, body: Body, joints: Array, facing: Array, timestamps: Array
) -> Array:
    """Return the indices (T, J) that put each joint on its own side, for evidence that does not
    distinguish sides. Appearance and joint flexion give the facing direction."""
    limbs, flip_indices = skeleton.limbs, skeleton.twins
    permutations = np.tile(np.arange(len(flip_indices)), (2 ** len(limbs), 1))
    for permutation, swaps in zip(permutations, np.ndindex(*[2] * len(limbs)), strict=True):
        for limb in (limb for limb, is_swapped in zip(limbs, swaps, strict=True) if is_swapped):
            permutation[limb], permutation[flip_indices[limb]] = flip_indices[limb], limb
    poses, roots = joints[:, permutations], [limb[0] for limb in limbs]
    lateral = _normalise(poses[:, :, roots] - poses[:, :, flip_indices[roots]]).mean(axis=2)
    root = skeleton.order[0]
    children = [j for j, parent in enumerate(skeleton.parents) if parent == root]
    lowest = max(children, key=lambda j: body.length[j])
    spine = _normalise(joints[:, root] - (joints[:, lowest] + joints[:, flip_indices[lowest]]) / 2)
    flexion = np.nan_to_num(np.einsum("j,tjd->td", body.forward, joints))
    unary = np.einsum("tsd,td->ts", np.cross(lateral, spine[:, None]), facing + flexion)
    unary += _UNLABELLED_TWIST_WEIGHT * len(limbs) * (lateral**2).sum(axis=-1)
    sigma = _UNLABELLED_STEP_SIGMA + _UNLABELLED_SPEED_SIGMA * np.diff(timestamps)
    unary *= _compute_frame_weights(timestamps)[:, None] / 2
    return np.asarray(permutations[_solve_chain(unary, -_compute_motion_costs(poses, sigma))])


def _is_leg(skeleton: Skeleton, limb: Array) -> bool:
    return skeleton.joints[limb[0]] == "left_hip"


def _normalise(vectors: Array) -> Array:
    """Return unit vectors, and 0 for a zero or unknown vector."""
    length = compute_lengths(vectors)[..., None]
    return np.divide(vectors, length, out=np.zeros_like(vectors), where=length > 0)


def _compute_frame_weights(timestamps: Array) -> Array:
    return np.asarray(np.minimum(np.diff(timestamps, prepend=-np.inf) / _CORRELATION_TIME, 1))


def _solve_chain(unary: Array, edge: Array) -> Array:
    """Return each frame's best state, given ``unary`` (T, S) and ``edge`` (T, previous, S)."""
    chain, counts = np.arange(len(unary)), np.full(len(unary), unary.shape[1])
    # Normalised per frame, so that float32 sums over a long track keep their precision.
    unary = unary - unary.max(axis=1, keepdims=True)
    edge = edge - edge.max(axis=(1, 2), keepdims=True)
    scores = (np.ascontiguousarray(score, np.float32) for score in (unary, edge))
    return find_best_states(chain, chain - 1, counts, *scores)


def _build_hypotheses(centres: Array, people: People, joints: Array, is_free: Array) -> _Hypotheses:
    """``joints`` lists a limb's left joints and then its right ones."""
    count, frames = len(joints), np.arange(len(is_free))[:, None, None]
    index, mirror = np.arange(count), np.roll(np.arange(count), count // 2)
    side = people.pair_side[:, joints]
    engine_swaps = np.where(side, side, side[:, mirror]) < 0
    is_swapped = np.empty((len(side), 2 + len(_VIEW_SWAPS) * is_free.any(), count, 2), bool)
    is_swapped[:, 0], is_swapped[:, 1] = engine_swaps, ~engine_swaps[:, mirror]
    source = np.empty(is_swapped.shape[:3], np.int64)
    source[:], source[:, 1] = index, mirror
    points, chi_squared = people.joints[:, joints], np.zeros(source.shape, np.float32)
    if not is_free.any():
        return _Hypotheses(is_swapped, source, points[frames, source], chi_squared)

    is_swapped[:, 2:] = _VIEW_SWAPS[:, None]
    rows = np.flatnonzero(is_free)
    free, swaps = frames[: len(rows)], is_swapped[rows]
    ray, sigma = people.pair_ray[rows][:, joints], people.pair_sigma[rows][:, joints]
    ray_a, ray_b = (np.where(swaps[..., v], mirror, index) for v in range(2))
    key = np.where(np.isfinite(sigma[free, ray_a, 0]), ray_a, count) * (count + 1)
    key += np.where(np.isfinite(sigma[free, ray_b, 1]), ray_b, count)
    matches = np.where(key == key[:, :1], index, np.where(key == key[:, :1, mirror], mirror, -1))
    source[rows, 2:] = matches[:, 2:]

    # Each ray of the first view meets the second view's ray of the same or of the mirror joint.
    partners, origins = (
        np.stack([index, mirror], axis=1),
        centres[people.pair_view[rows], None, None],
    )
    pair = intersect_rays(
        origins[:, 0],
        _normalise(ray[:, :, None, 0]),
        origins[:, 1],
        _normalise(ray[:, partners, 1]),
    )
    variance = (pair.depth_a * sigma[:, :, None, 0]) ** 2 + (
        pair.depth_b * sigma[:, partners, 1]
    ) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.where(np.minimum(pair.depth_a, pair.depth_b) > 0, pair.distance, np.inf)
        pair_chi_squared = distance**2 / variance
    pair_index = free, ray_a, (ray_a != ray_b).astype(int)
    chi_squared[rows] = np.minimum(pair_chi_squared, _GATE)[pair_index]
    midpoints = np.where(np.isfinite(pair_chi_squared)[..., None], pair.midpoint, np.nan)
    points = points[frames, source]
    points[rows] = np.where(source[rows, ..., None] < 0, midpoints[pair_index], points[rows])
    return _Hypotheses(is_swapped, source, points, chi_squared)


def _count_votes(people: People, joints: Array, hypotheses: _Hypotheses) -> Array:
    """Return (T, S): the labels that each hypothesis keeps minus those that it swaps."""
    source, is_swapped = hypotheses.source, hypotheses.is_swapped
    votes = people.side_vote[np.arange(len(source))[:, None, None], joints[source]]
    votes = np.where(source == np.arange(len(joints)), votes, -votes)
    new_votes = 2 - 2 * is_swapped[..., 0] - 2 * is_swapped[..., 1]
    return np.asarray(np.where(source < 0, new_votes, votes).sum(axis=-1), float)


def _score_geometry(
    skeleton: Skeleton,
    body: Body,
    poses: Array,
    joints: Array,
    hypotheses: _Hypotheses,
    rows: Array,
    tells_sides: bool,
) -> Array:
    """Score (rows, S) the ray distances, the bone lengths and the limbs' orientation."""
    points, half = hypotheses.points[rows], len(joints) // 2
    parents = np.array(skeleton.parents)[joints]
    parent_points = np.repeat(poses[rows][:, None, parents], points.shape[1], axis=1)
    child, parent = np.nonzero(parents[:, None] == joints)
    parent_points[:, :, child] = points[:, :, parent]
    lateral = points[:, :, 0] - points[:, :, half]
    lengths = compute_lengths(np.concatenate([points - parent_points, lateral[:, :, None]], axis=2))
    prior = np.append(body.length[joints], body.width[joints[0]])
    spread = np.append(body.length_spread[joints], body.width_spread[joints[0]])
    # The engine's pairing may be wrong in most frames, so its lengths are limited by the prior.
    measured = compute_median(lengths[:, 0], axis=0)
    measured[:-1] = (measured[:-1] + np.roll(measured[:-1], half)) / 2
    sample = poses[:: len(poses) // 100 + 1]
    ratios = compute_lengths(sample - sample[:, list(skeleton.parents)]) / body.length
    size = compute_median(ratios[:, body.length >= compute_median(body.length)].ravel())
    limit = _MAX_BONE_DEVIATION * spread
    expected = size * prior + np.clip(np.nan_to_num(measured - size * prior), -limit, limit)
    deviation = (lengths - expected) / (_BONE_SIGMA_FRACTION * spread)
    score = -_BONE_WEIGHT * np.nansum(np.log1p(deviation**2 / 2), axis=-1)
    score -= _EPIPOLAR_WEIGHT * np.nansum(hypotheses.chi_squared[rows], axis=-1)
    if np.isfinite(body.width[joints[0]]) and set(TRUNK_JOINTS) <= set(skeleton.joints):
        trunk = poses[rows][:, [skeleton.joints.index(name) for name in TRUNK_JOINTS]]
        spine = _normalise(trunk[:, 0] + trunk[:, 1] - trunk[:, 2] - trunk[:, 3])
        lateral, forward = _normalise(lateral), _compute_forward(skeleton, body, poses[rows])
        facing = np.einsum("tsd,td->ts", lateral, np.cross(spine, forward))
        score += _FACING_WEIGHT * tells_sides * np.tanh(facing)
        if _is_leg(skeleton, joints):
            shoulders = _normalise(trunk[:, 0] - trunk[:, 1])
            score += _TWIST_WEIGHT * np.einsum("tsd,td->ts", lateral, shoulders)
    return np.asarray(score)


def _compute_forward(skeleton: Skeleton, body: Body, poses: Array) -> Array:
    """Return ``body.forward``'s weighted sum (T, 3), bone by bone, so that joints may be NaN."""
    weights = body.forward.copy()
    for joint in skeleton.order[:0:-1]:
        weights[skeleton.parents[joint]] += weights[joint]
    weights[skeleton.order[0]] = 0
    bones = np.nan_to_num(poses - poses[:, list(skeleton.parents)])
    return np.asarray(np.einsum("j,tjd->td", weights, bones))


def _compute_motion_costs(points: Array, sigma: Array, rays: Array | None = None) -> Array:
    """Return the cost (T, previous S, S) of the motion of ``points`` (T, S, N, 3). Motion along a
    point's unit ray in ``rays``, which is 0 for a triangulated point, is free."""
    count, state_count = points.shape[:2]
    cost = np.zeros((count, state_count, state_count), np.float32)
    points = np.ascontiguousarray(np.moveaxis(points, -1, 0), np.float32)
    rays = None if rays is None else np.ascontiguousarray(np.moveaxis(rays, -1, 0), np.float32)
    scale = (sigma[:, None, None] ** -2).astype(np.float32)
    for state in range(state_count):
        step = points[:, 1:] - points[:, :-1, state, None]
        squared = (step * step).sum(axis=0)
        if rays is not None:
            depth_steps = (step * ray for ray in (rays[:, 1:], rays[:, :-1, state, None]))
            squared -= np.maximum(*(depth_step.sum(axis=0) ** 2 for depth_step in depth_steps))
        cost[1:, state] = 2 * np.einsum("tsn->ts", np.log1p(np.fmax(squared * scale, 0)))
    return cost


def _score_transitions(
    centres: Array,
    people: People,
    joints: Array,
    hypotheses: _Hypotheses,
    translation: Array,
    timestamps: Array,
) -> Array:
    """Score (T, previous S, S) the joints' motion within the body and the changes of labels."""
    is_swapped, source, points, _ = hypotheses
    frames, rays = np.arange(len(source))[:, None, None], None
    is_single = (people.view_count[frames, joints[source]] == 1) & (source >= 0)
    if is_single.any():
        slot = (people.pair_side[frames, joints[source], 1] != 0).astype(int)
        rays = _normalise(points - centres[people.pair_view[frames, slot]]) * is_single[..., None]
    sigma = _STEP_SIGMA + _SPEED_SIGMA * np.diff(timestamps)
    cost = _compute_motion_costs(points - translation[:, None, None], sigma, rays)
    signs = 1 - 2 * is_swapped.reshape(*cost.shape[:2], -1).astype(np.float32)
    agreement = signs[:-1] @ signs[1:].swapaxes(1, 2) / signs.shape[-1]
    cost[1:] += _SWITCH_COST * (1 - agreement)
    return -cost


def _apply_hypotheses(
    centres: Array, people: People, joints: Array, hypotheses: _Hypotheses, states: Array
) -> None:
    if not len(rows := np.flatnonzero(states)):
        return
    is_swapped, source, points, chi_squared = (column[rows, states[rows]] for column in hypotheses)
    for name in _MIRRORED_FIELDS:
        column = getattr(people, name)
        values = column[rows[:, None], joints[source]]
        if name == "side_vote":
            values = np.where(source == np.arange(len(joints)), values, -values)
        column[rows[:, None], joints] = values

    row, n = np.nonzero(source < 0)
    if not len(row):
        return
    t, j, point = rows[row], joints[n], points[row, n]
    ray_joints = np.where(
        is_swapped[row, n], np.roll(joints, len(joints) // 2)[n, None], j[:, None]
    )
    ray_index = t[:, None], ray_joints, np.arange(2)
    ray, offset = people.pair_ray[ray_index], point[:, None] - centres[people.pair_view[t]]
    weight = (people.pair_sigma[ray_index] * compute_lengths(offset)) ** -2.0
    is_valid = chi_squared[row, n] < _GATE
    is_valid &= compute_lengths(np.cross(ray[:, 0], ray[:, 1])) > _MIN_RAY_SINE
    projectors = np.eye(3) - ray[..., None] * ray[..., None, :]
    precision = np.einsum("nv,nvab->nab", weight, projectors)
    precision[~is_valid] = np.eye(3)
    people.joints[t, j], people.view_count[t, j] = point, 2 * is_valid
    people.precision[t, j] = precision[:, *np.triu_indices(3)] * is_valid[:, None]
    people.error[t, j] = np.sqrt(np.einsum("naa->n", np.linalg.inv(precision)))
    people.residual[t, j] = compute_lengths(np.cross(offset, ray)).mean(axis=1)
    people.side_vote[t, j] = 2 - 2 * is_swapped[row, n].sum(axis=1)
    people.score_margin[t, j] = people.rejected_count[t, j] = 0
    people.pair_side[t, j] = is_valid[:, None]
