"""Matches the 2D poses of different views under a rig. It needs no unit, tracks or 3D prior.

An error is a robust mean over a pose's joints, as a fraction of the pose's radius: the root mean
square distance of its joints from their centroid, about 0.45 m for an adult.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation

ERROR_FLOOR = 0.005  # added before a logarithm, so that exact keypoints have a finite cost
_ANCHOR_COUNT = 3  # most confident poses of a pair's first view that are searched in the second
_MAX_COMPLETE_VIEW_COUNT = 6  # up to which every pair of views is compared
_MIN_RADIUS_PIXELS = 15  # in a smaller subject, errors are the detector's rounding
_MIN_JOINT_COUNT = 5  # or half of the joints, to compare two poses
_LOSS_SCALE = 0.03  # joint error above which the loss grows logarithmically
_MAX_JOINT_ERROR = 10.0
_MAX_ANCHOR_ERROR = 0.3  # beyond which a pose has no partner in the other view
_FLIP_PENALTY = 1.3  # factor on the error of a match that swaps left and right


class ViewRays(NamedTuple):
    """A view's D poses in F frames: the camera's ``centre``, unit ``rays`` (F, D, J, 3) in the
    world, NaN without a joint, and each pose's angular ``radius`` (F, D), NaN without a pose."""

    centre: Array
    rays: Array
    radius: Array

    @classmethod
    def from_pixels(cls, camera: Camera, pixels: Array) -> ViewRays:
        is_pose = np.isfinite(pixels[..., 0]).any(axis=2)
        rays = np.full((*pixels.shape[:3], 3), np.nan)
        rays[is_pose] = pose_rays = camera.rays(pixels[is_pose])
        radius = np.full(is_pose.shape, np.nan)
        radius[is_pose] = np.fmax(compute_radius(pose_rays), _MIN_RADIUS_PIXELS / camera.focal)
        return cls(np.ascontiguousarray(camera.centre, float), rays, radius)


class Matches(NamedTuple):
    """The best-matched pose of each of the ``pairs`` (P, 2) of views, in each of F frames.

    ``joints`` (P, F, J, 3) are triangulated from the pair, whose rays are ``angles`` (P, F) radians
    apart. ``errors`` (P, F, V) hold the distance between the rays for the pair's own views, and for
    each other view the distance of its nearest pose; NaN where there is nothing to compare.
    ``members`` (P, F, V) are twice that pose's index, plus 1 if its sides are swapped.
    ``anchor_costs`` (P, F) are mean log errors over several people: the best-matched one may stand
    still, and so fit at any time offset.
    """

    pairs: Array
    errors: Array
    members: Array
    joints: Array
    angles: Array
    anchor_costs: Array

    @property
    def pair_errors(self) -> Array:
        """(P, F)."""
        return np.asarray(self.errors[np.arange(len(self.pairs)), :, self.pairs[:, 0]])

    @property
    def in_pair(self) -> Array:
        """(P, V): whether the view is one of the pair."""
        return np.asarray((self.pairs[:, :, None] == np.arange(self.errors.shape[2])).any(axis=1))


def compute_radius(points: Array) -> Array:
    """The radius (...,) of poses (..., J, K) whose missing joints are NaN."""
    is_finite = np.isfinite(points[..., 0])
    count = np.where(is_finite.any(axis=-1), is_finite.sum(axis=-1), np.nan)
    filled = np.where(is_finite[..., None], points, 0)
    centroid = np.einsum("...jk->...k", filled) / count[..., None]
    offsets = (filled - centroid[..., None, :]) * is_finite[..., None]
    return np.asarray(np.sqrt(np.einsum("...jk,...jk->...", offsets, offsets) / count))


def select_pairs(views: Sequence[int]) -> Array:
    """In a large rig, each view with its neighbour and with one a quarter of the list away."""
    count, pairs = len(views), list(combinations(views, 2))
    if count > _MAX_COMPLETE_VIEW_COUNT:
        steps = 1, (count + 3) // 4
        pairs = [(v, views[(i + step) % count]) for step in steps for i, v in enumerate(views)]
    return np.array(pairs, np.int64).reshape(-1, 2)


def match_views(views: Sequence[ViewRays], pairs: Array, flip_indices: Array) -> Matches:
    frame_count, _, joint_count = views[0].rays.shape[:3]
    pose_count = max(view.radius.shape[1] for view in views)
    rays = np.full((len(views), frame_count, pose_count, joint_count, 3), np.nan)
    radius = np.full(rays.shape[:3], np.nan)
    for v, view in enumerate(views):
        rays[v, :, : view.radius.shape[1]] = view.rays
        radius[v, :, : view.radius.shape[1]] = view.radius
    shape = len(pairs), frame_count
    matches = Matches(
        pairs,
        np.full((*shape, len(views)), np.nan),
        np.full((*shape, len(views)), -1),
        np.full((*shape, joint_count, 3), np.nan),
        np.full(shape, np.nan),
        np.full(shape, np.nan),
    )
    centres, scratch = np.array([view.centre for view in views]), np.empty((2, joint_count, 3))
    scratch_errors, scratch_members = np.empty(len(views)), np.empty(len(views), np.int64)
    orders = _build_joint_orders(flip_indices)
    _match_pairs(centres, rays, radius, orders, matches, scratch, scratch_errors, scratch_members)
    return matches


def compute_lag_costs(
    view_a: ViewRays, view_b: ViewRays, frame_indices: Array, flip_indices: Array
) -> Array:
    """(F, L): the anchor cost of each frame of ``view_a`` with L ``frame_indices`` (F, L) of
    ``view_b``. An index of -1 gives NaN."""
    costs = np.full(frame_indices.shape, np.nan)
    orders, scratch = _build_joint_orders(flip_indices), np.empty((len(flip_indices), 3))
    _match_lags(view_a, view_b, np.ascontiguousarray(frame_indices), orders, costs, scratch)
    return costs


def compute_log_errors(errors: Array) -> Array:
    """The cost of an error. All wrong matches cost about the same."""
    return np.asarray(np.log(np.minimum(errors, 1) + ERROR_FLOOR))


def _build_joint_orders(flip_indices: Array) -> Array:
    identity = np.arange(len(flip_indices))
    return np.array([identity, flip_indices] if (flip_indices != identity).any() else [identity])


@jit_no_allocation
def _reduce_product(product: float, count: int, joint_count: int, order_index: int) -> float:
    """The geometric mean of a Cauchy loss, mapped back to an error; inf with too few joints."""
    if count < min(_MIN_JOINT_COUNT, joint_count / 2):
        return np.inf
    error = math.sqrt(max(product ** (1 / count) - _LOSS_SCALE**2, 0.0))
    return error * _FLIP_PENALTY if order_index else error


@jit_no_allocation
def _intersect_poses(
    centre_a: Array,
    rays_a: Array,
    radius_a: float,
    centre_b: Array,
    rays_b: Array,
    radius_b: float,
    orders: Array,
    order_index: int,
    joints: Array,
) -> tuple[float, float]:
    """Fill in ``joints``. Return the error and the mean cosine between the rays."""
    bx, by, bz = centre_b[0] - centre_a[0], centre_b[1] - centre_a[1], centre_b[2] - centre_a[2]
    product, cosine_sum, count = 1.0, 0.0, 0
    for j in range(len(joints)):
        k = orders[order_index, j]
        cosine = rays_a[j, 0] * rays_b[k, 0] + rays_a[j, 1] * rays_b[k, 1]
        cosine += rays_a[j, 2] * rays_b[k, 2]
        along_a = bx * rays_a[j, 0] + by * rays_a[j, 1] + bz * rays_a[j, 2]
        along_b = bx * rays_b[k, 0] + by * rays_b[k, 1] + bz * rays_b[k, 2]
        depth_a = (along_a - cosine * along_b) / (1 - cosine * cosine)
        depth_b = cosine * depth_a - along_b
        square = 0.0
        for axis in range(3):
            point_a = centre_a[axis] + depth_a * rays_a[j, axis]
            point_b = centre_b[axis] + depth_b * rays_b[k, axis]
            joints[j, axis] = (point_a + point_b) / 2
            square += (point_a - point_b) ** 2
        if cosine == cosine:
            square *= 4 / (depth_a * radius_a + depth_b * radius_b) ** 2
            is_valid = depth_a > 0 and depth_b > 0 and square < _MAX_JOINT_ERROR**2
            product *= (square if is_valid else _MAX_JOINT_ERROR**2) + _LOSS_SCALE**2
            cosine_sum, count = cosine_sum + cosine, count + 1
    return _reduce_product(product, count, len(joints), order_index), cosine_sum / max(count, 1)


@jit_no_allocation
def _find_nearest_pose(
    centre: Array, rays: Array, radius: Array, orders: Array, joints: Array, directions: Array
) -> tuple[float, int]:
    """The error and the member code of the pose (D, J, 3) nearest to the projected ``joints``."""
    for j in range(len(joints)):
        x, y, z = joints[j, 0] - centre[0], joints[j, 1] - centre[1], joints[j, 2] - centre[2]
        scale = 1 / math.sqrt(x * x + y * y + z * z)
        directions[j, 0], directions[j, 1], directions[j, 2] = x * scale, y * scale, z * scale
    min_error, member = np.inf, -1
    for d in range(len(radius)):
        scale = 1 / radius[d] ** 2
        for order_index in range(len(orders) if scale == scale else 0):
            product, count = 1.0, 0
            for j in range(len(joints)):
                k, square = orders[order_index, j], 0.0
                for axis in range(3):
                    square += (directions[j, axis] - rays[d, k, axis]) ** 2
                if square == square:
                    product *= min(square * scale, _MAX_JOINT_ERROR**2) + _LOSS_SCALE**2
                    count += 1
            error = _reduce_product(product, count, len(joints), order_index)
            if error < min_error:
                min_error, member = error, 2 * d + order_index
    return (min_error if member >= 0 else np.nan), member


@jit_no_allocation
def _find_partner(
    centre_a: Array,
    rays_a: Array,
    radius_a: float,
    centre_b: Array,
    rays_b: Array,
    radius_b: Array,
    orders: Array,
    scratch: Array,
) -> tuple[float, int]:
    """The error and the member code of the pose (D, J, 3) of view b that best meets one pose."""
    min_error, member = np.inf, -1
    for d in range(len(radius_b) if radius_a == radius_a else 0):
        for k in range(len(orders) if radius_b[d] == radius_b[d] else 0):
            error = _intersect_poses(
                centre_a, rays_a, radius_a, centre_b, rays_b[d], radius_b[d], orders, k, scratch
            )[0]
            if error < min_error:
                min_error, member = error, 2 * d + k
    return min_error, member


@jit_no_allocation
def _match_pairs(
    centres: Array,
    rays: Array,
    radius: Array,
    orders: Array,
    matches: Matches,
    scratch: Array,
    errors: Array,
    members: Array,
) -> None:
    """Of each anchor's best partner, keep the pose that all views support best: in a crowd, two
    views alone often agree by chance."""
    joints = scratch[0]
    for p in range(len(matches.pairs)):
        a, b = matches.pairs[p, 0], matches.pairs[p, 1]
        for f in range(rays.shape[1]):
            min_cost, anchor_total, anchor_count = np.inf, 0.0, 0
            for anchor in range(min(_ANCHOR_COUNT, rays.shape[2])):
                first = centres[a], rays[a, f, anchor], radius[a, f, anchor]
                partner = _find_partner(
                    *first, centres[b], rays[b, f], radius[b, f], orders, joints
                )[1]
                if partner < 0:
                    continue
                second = centres[b], rays[b, f, partner // 2], radius[b, f, partner // 2]
                pair_error, cosine = _intersect_poses(*first, *second, orders, partner % 2, joints)
                anchor_total += math.log(min(pair_error, _MAX_ANCHOR_ERROR) + ERROR_FLOOR)
                anchor_count, cost = anchor_count + 1, 0.0
                matches.anchor_costs[p, f] = anchor_total / anchor_count
                for v in range(len(centres)):
                    if v in (a, b):
                        errors[v], members[v] = pair_error, 2 * anchor if v == a else partner
                    else:
                        errors[v], members[v] = _find_nearest_pose(
                            centres[v], rays[v, f], radius[v, f], orders, joints, scratch[1]
                        )
                    cost += math.log(errors[v] + ERROR_FLOOR) if errors[v] < 1 else 0.0
                if cost < min_cost:
                    min_cost, matches.angles[p, f] = cost, math.acos(max(min(cosine, 1.0), -1.0))
                    for v in range(len(centres)):
                        matches.errors[p, f, v], matches.members[p, f, v] = errors[v], members[v]
                    for j in range(len(joints)):
                        for axis in range(3):
                            matches.joints[p, f, j, axis] = joints[j, axis]


@jit_no_allocation
def _match_lags(
    a: ViewRays, b: ViewRays, frame_indices: Array, orders: Array, costs: Array, scratch: Array
) -> None:
    for f in range(frame_indices.shape[0]):
        for lag in range(frame_indices.shape[1]):
            g, total, count = frame_indices[f, lag], 0.0, 0
            for anchor in range(min(_ANCHOR_COUNT, a.radius.shape[1]) if g >= 0 else 0):
                first = a.centre, a.rays[f, anchor], a.radius[f, anchor]
                error = _find_partner(*first, b.centre, b.rays[g], b.radius[g], orders, scratch)[0]
                if error < np.inf:
                    total += math.log(min(error, _MAX_ANCHOR_ERROR) + ERROR_FLOOR)
                    count += 1
            if count:
                costs[f, lag] = total / count
