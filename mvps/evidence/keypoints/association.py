"""Cross-view association of detections, in polynomial time.

1. Each track is assigned, in each view, the detection that best fits its predicted pose.
2. Pairs of detections that no confirmed track holds are triangulated, best first, and extended.
3. These new groups compete with unconfirmed tracks; each detection goes to one person.

Every score is a sum of log likelihood ratios over the core joints, invariant to left/right swaps.
"""

import math
from typing import NamedTuple

import numpy as np

from mvps.core.statistics import argsort_descending
from mvps.evidence.keypoints.rays import (
    Rays,
    Rig,
    compute_closest_approach,
    compute_squared_residual,
)
from mvps.evidence.protocol import Expected
from mvps.geometry.points import compute_joint_distance
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_CLUTTER_SIGMA = 0.5  # metres; the residual of another person's joints
_CLUTTER_RAY_DISTANCE = 0.25  # metres between two views' rays to one joint of different people
_MIN_LOG_ODDS = -1.5  # per joint, because detectors have outliers
_MIN_TRACK_FIT = 0.25  # mean log odds per core joint for a detection to join a track
_MIN_PAIR_SCORE = 0.3  # the same, for two detections to form a new person
_TRACK_BONUS = 0.5  # added to an existing track's score
_CONFIRMING_VIEW_COUNT = 3  # two views can agree by chance
_SIZE_RANGE = 0.3, 1.45  # relative to the skeleton: from a toddler to a very tall adult
TALL_SIZE, _OVERSIZE_COST = 1.15, 3.0  # a tall adult's size, and the cost of twice that size
_DUPLICATE_DISTANCE = 0.15  # metres; the mean joint distance below which two poses are merged
_DUPLICATE_FRACTION = 0.07  # the same for two detections in one view, relative to their extent


class Model(NamedTuple):
    """``core`` lists the joints used for association, and ``is_limb_root`` marks each limb's first
    joint. ``noise`` is the detector's standard deviation in metres."""

    core: Array
    is_limb_root: Array
    flip_indices: Array
    parents: Array
    length: Array
    noise: float


class Groups(NamedTuple):
    """P people: the detection index ``member`` (P, V) in each view or -1, the ``track`` (P,) or -1,
    and an approximate ``pose`` (P, J, 3) and ``size`` (P,). A new person's pose has only core
    joints."""

    member: Array
    track: Array
    pose: Array
    size: Array


@jit_no_allocation
def score_detections(model: Model, rays: Rays, pose: Array, spread: Array, out: Array) -> None:
    """Write to ``out[n]`` detection n's fit to a pose (J, 3) with standard deviation ``spread``."""
    origin, direction, weight = rays.origin, rays.direction, rays.weight
    for n in range(len(out)):
        out[n] = 0.0
    for j in model.core:
        x, y, z, mirror = pose[j, 0], pose[j, 1], pose[j, 2], model.flip_indices[j]
        variance = spread[j] ** 2 + model.noise**2
        if np.isnan(x) or not variance < _CLUTTER_SIGMA**2:
            continue
        peak = math.log(_CLUTTER_SIGMA**2 / variance)
        for n in range(len(out)):
            best, best_weight = -np.inf, 0.0
            for k in (j, mirror):
                if weight[n, k] > 0:
                    log_odds = peak - compute_squared_residual(origin, direction, n, k, x, y, z) / (
                        2 * variance
                    )
                    if log_odds > best and (k == j or log_odds > 0 or best_weight > 0):
                        best, best_weight = log_odds, weight[n, k]
            out[n] += best_weight * max(best, _MIN_LOG_ODDS) / len(model.core)


@jit_no_allocation
def _score_detection_pair(
    model: Model, rays: Rays, pixel_angle: Array, a: int, b: int, pose: Array
) -> float:
    """Return the epipolar score of detections a and b; write their triangulation to ``pose``."""
    origin, direction, weight = rays.origin, rays.direction, rays.weight
    total = 0.0
    for j in model.core:
        mirror = model.flip_indices[j]
        # Swap both mirror joints or neither, or each ray would be matched twice.
        straight = crossed = 0.0
        for i in (j, mirror):
            if mirror != j and weight[a, i] > 0:
                other = model.flip_indices[i]
                squared_distance = (
                    compute_closest_approach(origin, direction, a, i, b, i)[0]
                    if weight[b, i] > 0
                    else np.inf
                )
                straight += min(squared_distance, _CLUTTER_RAY_DISTANCE**2)
                squared_distance = compute_closest_approach(origin, direction, a, i, b, other)[0]
                crossed += min(
                    squared_distance if weight[b, other] > 0 else np.inf, _CLUTTER_RAY_DISTANCE**2
                )
        k = mirror if crossed + 4 * model.noise**2 < straight else j
        pose[j, 0] = np.nan
        if weight[a, j] > 0 and weight[b, k] > 0:
            squared_distance, s, t = compute_closest_approach(origin, direction, a, j, b, k)
            variance = model.noise**2 * (rays.noise_scale[a, j] ** 2 + rays.noise_scale[b, k] ** 2)
            variance += (s * pixel_angle[rays.camera[a]]) ** 2 + (
                t * pixel_angle[rays.camera[b]]
            ) ** 2
            log_odds = 0.5 * (
                math.log(_CLUTTER_RAY_DISTANCE**2 / variance) - squared_distance / variance
            )
            total += log_odds if log_odds > _MIN_LOG_ODDS else _MIN_LOG_ODDS
            if log_odds > _MIN_LOG_ODDS:
                for axis in range(3):
                    point_a = origin[a, axis] + s * direction[a, j, axis]
                    pose[j, axis] = (point_a + origin[b, axis] + t * direction[b, k, axis]) / 2
    return total / len(model.core)


@jit_no_allocation
def measure_pose(model: Model, pose: Array) -> tuple[float, float]:
    """Return a pose's size relative to the skeleton, and the cost of its size and proportions."""
    measured = nominal = cost = 0.0
    for j in model.core:
        bone = compute_joint_distance(pose, j, pose, model.parents[j])
        if model.parents[j] >= 0 and bone + model.length[j] > 0:
            measured, nominal = measured + min(bone, 2 * model.length[j]), nominal + model.length[j]
    size = min(max(measured / nominal, _SIZE_RANGE[0]), _SIZE_RANGE[1]) if nominal else 1.0
    for j in model.core:
        length = size * model.length[j]
        deviation = (compute_joint_distance(pose, j, pose, model.parents[j]) - length) / (
            0.15 * length + 2 * model.noise
        )
        if model.parents[j] >= 0 and deviation == deviation:
            cost += min(deviation * deviation / 2, -2 * _MIN_LOG_ODDS) - 0.5
    return size, cost / len(model.core) + max(size / TALL_SIZE - 1, 0.0) * _OVERSIZE_COST


@jit_no_allocation
def _is_duplicate_pose(model: Model, first: Array, second: Array, size: float) -> bool:
    total, count = 0.0, 0
    for j in model.core:
        distance = compute_joint_distance(first, j, second, j)
        if distance == distance:
            mirror_distance = compute_joint_distance(first, j, second, model.flip_indices[j])
            total, count = (
                total + (mirror_distance if mirror_distance < distance else distance),
                count + 1,
            )
    return total < _DUPLICATE_DISTANCE * size * count


@kernel
def _assign_to_tracks(
    model: Model, rays: Rays, expected: Expected, member: Array, owner: Array
) -> Array:
    """Fill the first rows of ``member``, one per track, and each detection's ``owner``. Return the
    fit (tracks, detections)."""
    track_count, count = len(expected.unseen_seconds), len(rays.camera)
    fit = np.zeros((track_count, count))
    for t in range(track_count):
        is_duplicate = False  # of two coincident tracks, the latest observed, then the oldest, wins
        for other in range(track_count):
            if (expected.unseen_seconds[other], other) < (expected.unseen_seconds[t], t):
                is_duplicate |= _is_duplicate_pose(
                    model, expected.joints[t], expected.joints[other], 0.5
                )
        if not is_duplicate:
            score_detections(model, rays, expected.joints[t], expected.spread[t], fit[t])
    links, scores, link_count = np.empty(fit.size, np.int64), np.empty(fit.size), 0
    for t in range(track_count):
        for n in range(count):
            if fit[t, n] > _MIN_TRACK_FIT:
                links[link_count], scores[link_count], link_count = (
                    t * count + n,
                    fit[t, n],
                    link_count + 1,
                )
    for link in argsort_descending(scores[:link_count]):
        t, n = divmod(links[link], count)
        if owner[n] < 0 and member[t, rays.camera[n]] < 0:
            member[t, rays.camera[n]], owner[n] = n, t
    return fit


@jit_no_allocation
def _count_views(member: Array) -> int:
    count = 0
    for n in member:
        count += n >= 0
    return count


@jit_no_allocation
def _suppress_duplicates(model: Model, rays: Rays) -> None:
    """Non-maximum suppression: zero the weights of the weaker of two coincident detections."""
    direction, weight = rays.direction, rays.weight
    for a in range(len(weight)):
        for b in range(a + 1, len(weight)):
            if rays.camera[b] != rays.camera[a]:
                break
            distance = extent = weight_difference = 0.0
            shared_count = detected_count = 0
            first = -1
            for j in model.core:
                weight_difference += weight[a, j] - weight[b, j]
                detected_count += weight[a, j] + weight[b, j] > 0
                if weight[a, j] * weight[b, j] > 0:
                    distance += compute_joint_distance(direction[a], j, direction[b], j)
                    first = j if first < 0 else first
                    extent = max(
                        extent, compute_joint_distance(direction[a], j, direction[a], first)
                    )
                    shared_count += 1
            if (
                2 * shared_count > detected_count
                and distance < _DUPLICATE_FRACTION * extent * shared_count
            ):
                weight[a if weight_difference < 0 else b].fill(0.0)


@kernel
def associate_detections(model: Model, rig: Rig, rays: Rays, expected: Expected) -> Groups:
    """Group one frame's detections into people. Duplicates get zero weight in ``rays``."""
    track_count, count = len(expected.unseen_seconds), len(rays.camera)
    view_count, joint_count = len(rig.pixel_angle), len(model.flip_indices)
    max_group_count = track_count + 2 * count + 1
    _suppress_duplicates(model, rays)
    member, owner = np.full((max_group_count, view_count), -1), np.full(count, -1)
    track_fit = _assign_to_tracks(model, rays, expected, member, owner)
    pose = np.empty((max_group_count, joint_count, 3))
    size, score = np.ones(max_group_count), np.zeros(max_group_count)
    scratch, fit = np.full((joint_count, 3), np.nan), np.empty(count)
    spread, is_free = np.full(joint_count, 2 * model.noise), np.empty(count, np.bool_)
    for n in range(count):
        is_free[n] = owner[n] < 0 or _count_views(member[owner[n]]) < _CONFIRMING_VIEW_COUNT
    for t in range(track_count):
        _copy_pose(expected.joints[t], pose[t])
        score[t] = np.inf if _count_views(member[t]) >= _CONFIRMING_VIEW_COUNT else 0.0

    pairs, pair_scores, pair_count = np.empty(count * count, np.int64), np.empty(count * count), 0
    for a in range(count):
        for b in range(a if is_free[a] else 0):
            if is_free[b] and rays.camera[a] != rays.camera[b]:
                pair_score = _score_detection_pair(model, rays, rig.pixel_angle, a, b, scratch)
                if pair_score > 0:
                    pair_score -= max(measure_pose(model, scratch)[1], 0.0)
                shared_track = owner[a] if owner[a] == owner[b] else -1
                if shared_track >= 0:
                    score[shared_track] = max(pair_score + _TRACK_BONUS, 0.0)
                    if pair_score < 0:  # the track's two views show different people
                        worse = a if track_fit[shared_track, a] < track_fit[shared_track, b] else b
                        member[shared_track, rays.camera[worse]] = -1
                elif pair_score > _MIN_PAIR_SCORE:
                    pairs[pair_count], pair_scores[pair_count] = a * count + b, pair_score
                    pair_count += 1

    total, is_explained = track_count, np.zeros(count, np.bool_)
    for pair in argsort_descending(pair_scores[:pair_count]):
        a, b = divmod(pairs[pair], count)
        if total == max_group_count or (is_explained[a] and is_explained[b]):
            continue
        _score_detection_pair(model, rays, rig.pixel_angle, a, b, scratch)
        score_detections(model, rays, scratch, spread, fit)
        group = member[total]
        for n in range(count):
            current = group[rays.camera[n]]
            if is_free[n] and fit[n] > (fit[current] if current >= 0 else 3 * _MIN_TRACK_FIT):
                group[rays.camera[n]] = n
        group[rays.camera[a]], group[rays.camera[b]] = a, b
        score[total], size[total] = pair_scores[pair], measure_pose(model, scratch)[0]
        for n in group:
            if n >= 0:
                is_explained[n] |= _count_views(group) >= _CONFIRMING_VIEW_COUNT
                score[total] += 0.0 if n in (a, b) else fit[n]
        _copy_pose(scratch, pose[total])
        total += 1
    return _select_groups(model, member, pose, size, score[:total], track_count, count)


@jit_no_allocation
def _copy_pose(source: Array, target: Array) -> None:
    for j in range(len(source)):
        for axis in range(3):
            target[j, axis] = source[j, axis]


@kernel
def _select_groups(
    model: Model,
    member: Array,
    pose: Array,
    size: Array,
    score: Array,
    track_count: int,
    count: int,
) -> Groups:
    """Select groups by descending score, each without the detections of earlier groups."""
    view_count, max_group_count = member.shape[1], len(score)
    selected, poses = (
        np.empty((max_group_count, view_count), np.int64),
        np.empty((max_group_count, pose.shape[1], 3)),
    )
    track, sizes, is_assigned = (
        np.empty(max_group_count, np.int64),
        np.empty(max_group_count),
        np.zeros(count, np.bool_),
    )
    person_count = 0
    for g in argsort_descending(score):
        initial_count = _count_views(member[g])
        for v in range(view_count):
            n = member[g, v]
            selected[person_count, v] = n if n >= 0 and not is_assigned[n] else -1
        remaining_count = _count_views(selected[person_count])
        # A new group that lost a view may be made of other people's detections.
        if remaining_count < (
            1
            if g < track_count
            else 2
            if remaining_count == initial_count
            else _CONFIRMING_VIEW_COUNT
        ):
            continue
        target = person_count
        for p in range(person_count):
            if (g >= track_count or track[p] < 0) and _is_duplicate_pose(
                model, pose[g], poses[p], size[g]
            ):
                target = p
        for v in range(view_count):
            if selected[person_count, v] >= 0:
                is_assigned[selected[person_count, v]] = True
                if selected[target, v] < 0:
                    selected[target, v] = selected[person_count, v]
        if target == person_count:
            track[person_count], sizes[person_count] = g if g < track_count else -1, size[g]
            _copy_pose(pose[g], poses[person_count])
            person_count += 1
    return Groups(
        selected[:person_count], track[:person_count], poses[:person_count], sizes[:person_count]
    )
