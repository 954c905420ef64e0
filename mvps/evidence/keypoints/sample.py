"""A sample of two-view poses, computed without a unit or a skeleton, and estimates from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # whose modules load when they are first used

from mvps.core.skeleton import Skeleton
from mvps.core.statistics import compute_median
from mvps.core.take import Keypoints
from mvps.evidence.keypoints.rays import Rays, Rig, cast_rays, compute_closest_approach
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import read_rows
from mvps.runtime.jit import jit_no_allocation, kernel

_SAMPLE_COUNT = 60  # image pairs, sampled over the take
_MIN_RELATIVE_WEIGHT = 0.5  # of the pose's highest weight; weaker keypoints are ignored
# mean ray distance of two detections, as a fraction of the subject's radius
_MAX_MATCH_ERROR = 0.25
_MIN_JOINT_COUNT = 6  # or half of the joints, to match two detections
_MIN_BONE_FRACTION = 0.2  # of the longest bone; at a distance, fingers and faces are only noise
_LENGTH_WEIGHT = 0.01  # of a bone's length, relative to its deviation, in selecting a tree


class PoseSample(NamedTuple):
    """Two-view ``poses`` (M, J, 3) and their ``ray_distances`` (M, J), normalised to the nominal
    confidence. In the rig's unit."""

    poses: Array
    ray_distances: Array


def triangulate_sample(rig: Rig, keypoints: Keypoints) -> PoseSample:
    """Triangulate the detections that are each other's best match in two views."""
    frame, view, joint_count = keypoints.frame, keypoints.view, keypoints.points.shape[1]
    starts = np.flatnonzero(np.diff(frame, prepend=-1) | np.diff(view, prepend=-1))  # of images
    stops, frame = np.append(starts[1:], len(view)), frame[starts]
    earlier_count = np.arange(len(starts)) - np.searchsorted(
        frame, frame
    )  # images of the same frame
    rng = np.random.default_rng(0)
    second = rng.permutation(np.flatnonzero(earlier_count))[:_SAMPLE_COUNT]
    first = second - 1 - rng.integers(earlier_count[second])
    matches = [(np.empty((0, joint_count, 3)), np.empty((0, joint_count)))]
    for a, b in zip(first, second, strict=True):
        rows = np.array([*range(starts[a], stops[a]), *range(starts[b], stops[b])])
        rays = cast_rays(rig, read_rows(keypoints.points, rows), view[rows])
        matches.append(_match_detections(rays, stops[a] - starts[a]))
    poses, ray_distances = map(np.concatenate, zip(*matches, strict=True))
    return PoseSample(poses, ray_distances)


@kernel
def _match_detections(rays: Rays, split: int) -> tuple[Array, Array]:
    """Return PoseSample's fields, matching the detections before ``split`` to those after."""
    count, joint_count = rays.weight.shape
    poses, ray_distances = np.empty((split, joint_count, 3)), np.empty((split, joint_count))
    min_error, partner, match_count = np.full(count, _MAX_MATCH_ERROR), np.full(count, -1), 0
    for a in range(split):
        for b in range(split, count):
            error = _triangulate_detections(rays, a, b, poses[0], ray_distances[0])
            for one, other in ((a, b), (b, a)):
                if error < min_error[one]:
                    min_error[one], partner[one] = error, other
    for a in range(split):
        if partner[a] >= 0 and partner[partner[a]] == a:
            _triangulate_detections(
                rays, a, partner[a], poses[match_count], ray_distances[match_count]
            )
            match_count += 1
    return poses[:match_count], ray_distances[:match_count]


@jit_no_allocation
def _triangulate_detections(rays: Rays, a: int, b: int, pose: Array, ray_distances: Array) -> float:
    """Fill ``pose`` and ``ray_distances``. Return the mean distance over the pose's radius."""
    origin, direction, weight = rays.origin, rays.direction, rays.weight
    min_weight = shared_count = 0.0
    for j in range(len(ray_distances)):
        min_weight = max(min_weight, _MIN_RELATIVE_WEIGHT * weight[a, j] * weight[b, j])
    total = squared_radius = 0.0
    for j in range(len(ray_distances)):
        distance, s, t = compute_closest_approach(origin, direction, a, j, b, j)
        distance = (
            math.sqrt(distance)
            if weight[a, j] * weight[b, j] > min_weight and distance < np.inf
            else np.nan
        )
        ray_distances[j] = distance / math.hypot(rays.noise_scale[a, j], rays.noise_scale[b, j])
        for axis in range(3):
            point_sum = origin[a, axis] + s * direction[a, j, axis] + origin[b, axis]
            pose[j, axis] = (
                (point_sum + t * direction[b, j, axis]) / 2 if distance == distance else np.nan
            )
        if distance == distance:
            total, shared_count = total + distance, shared_count + 1
    for axis in range(3):
        centre = 0.0
        for j in range(len(ray_distances)):
            centre += pose[j, axis] / shared_count if ray_distances[j] == ray_distances[j] else 0.0
        for j in range(len(ray_distances)):
            squared_radius += (
                (pose[j, axis] - centre) ** 2 if ray_distances[j] == ray_distances[j] else 0.0
            )
    if shared_count < min(len(ray_distances) / 2, _MIN_JOINT_COUNT):
        return np.inf
    return total / math.sqrt(squared_radius * shared_count) if len(ray_distances) > 1 else 0.0


def compute_pose_radius(poses: Array) -> float:
    """Return the median distance of a joint from its pose's centre; NaN without poses."""
    distance = np.linalg.norm(poses - compute_median(poses, axis=1)[:, None], axis=-1)
    return float(compute_median(distance.ravel()))


def compute_bone_lengths(poses: Array, skeleton: Skeleton) -> Array:
    """Return the bone lengths (M, J); NaN for the root."""
    parents = np.array(skeleton.parents)
    return np.where(parents >= 0, np.linalg.norm(poses - poses[:, parents], axis=-1), np.nan)


def fit_skeleton(poses: Array, skeleton: Skeleton) -> tuple[float, float]:
    """Return the poses' size relative to the skeleton, and the bones' typical log ratio after that
    scaling. Bones are weighted by length, because short ones are noisy. NaN without data."""
    if not len(poses):
        return np.nan, np.nan
    nominal = np.array(skeleton.lengths)
    nominal[nominal < _MIN_BONE_FRACTION * np.nanmax(nominal, initial=0)] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.log(compute_bone_lengths(poses, skeleton) / nominal)
        size = compute_median(ratio, axis=1)
        deviation = compute_median(np.abs(ratio - size[:, None]), axis=0)
        misfit = np.nansum(deviation * nominal) / np.nansum(np.isfinite(deviation) * nominal)
    return float(np.exp(compute_median(size))), float(misfit)


def infer_skeleton(poses: Array, names: Sequence[str]) -> Skeleton:
    """Return the spanning tree with the most constant and shortest bones, rooted centrally."""
    length, cost = np.empty((2, len(names), len(names)))
    for j in range(len(names)):
        distance = np.linalg.norm(poses - poses[:, j, None], axis=-1)
        length[j] = compute_median(distance, axis=0)
        cost[j] = compute_median(np.abs(distance - length[j]), axis=0) + _LENGTH_WEIGHT * length[j]
    max_cost = np.nanmax(cost, initial=0) or 1.0
    cost = np.where(np.isnan(cost), 2 * max_cost, cost) / max_cost + 1  # 0 would mean no edge
    root = int(cost.sum(axis=1).argmin())
    tree = scipy.sparse.csgraph.minimum_spanning_tree(cost)
    parents = scipy.sparse.csgraph.breadth_first_order(tree, root, directed=False)[1].clip(-1)
    lengths = np.where(parents >= 0, length[np.arange(len(names)), parents], np.nan)
    return Skeleton("inferred", tuple(names), tuple(parents.tolist()), tuple(lengths.tolist()))
