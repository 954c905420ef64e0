"""Joint candidates from grouped detections.

In each view, a person's joint may be the assigned detection's joint, its mirror joint, or the same
joint of another detection. A link has a cost where a bone's ends have different sources.
"""

import math

import numpy as np

from mvps.evidence.keypoints.association import Groups, Model
from mvps.evidence.keypoints.rays import Rays, Rig, compute_squared_residual
from mvps.evidence.protocol import Candidates
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_ASSIGNED, _MIRROR, _NEIGHBOUR, _SLOT_COUNT = 0, 1, 2, 3
_DETECTION_SCORE = 4.0  # log odds of a confident keypoint that agrees with the other views
_MIRROR_COST, _NEIGHBOUR_COST = 0.4, 1.5  # per joint: from the mirror joint; from another detection
_SWITCH_COST = 2.0  # cost of a bone whose ends have different sources
_LIMB_ROOT_SWITCH_COST = 0.5  # lower, because detectors swap whole limbs
_NEIGHBOUR_RADIUS = 0.12  # metres from the prediction, for another detection's joint


@kernel
def propose_candidates(model: Model, rig: Rig, rays: Rays, groups: Groups) -> Candidates:
    """Return the candidates of each group of detections."""
    person_count, view_count = groups.member.shape
    shape = (person_count, len(model.flip_indices), view_count, _SLOT_COUNT)
    candidates = Candidates(
        groups.track,
        np.empty((*shape, 3)),
        np.full(shape, -np.inf, np.float32),
        np.empty(shape, np.float32),
        np.empty((*shape, _SLOT_COUNT), np.float32),
        np.empty((*shape, 0), np.float32),
        np.zeros((person_count, 3)),
        np.zeros(shape, np.int8),
        groups.size,
    )
    view_start = np.zeros(view_count + 1, np.int64)  # detections are sorted by view
    for v in rays.camera:
        view_start[v + 1] += 1
    for v in range(view_count):
        view_start[v + 1] += view_start[v]
        for p in range(person_count):
            _fill_view_candidates(
                model, rig, rays, groups, p, v, view_start[v], view_start[v + 1], candidates
            )
    return candidates


@jit_no_allocation
def _fill_view_candidates(
    model: Model,
    rig: Rig,
    rays: Rays,
    groups: Groups,
    p: int,
    v: int,
    start: int,
    stop: int,
    candidates: Candidates,
) -> None:
    """Fill person p's candidates in view v, whose detections are ``start`` to ``stop``."""
    origin, direction, weight = rays.origin, rays.direction, rays.weight
    pose, assigned = groups.pose[p], groups.member[p, v]
    noise = math.hypot(model.noise / _compute_rms_range(pose, rig.centres[v]), rig.pixel_angle[v])
    for j in range(len(pose)):
        mirror, x, y, z = model.flip_indices[j], pose[j, 0], pose[j, 1], pose[j, 2]
        residual, mirror_source, neighbour = np.inf, -1, -1
        if assigned >= 0 and weight[assigned, j] > 0:
            residual = compute_squared_residual(origin, direction, assigned, j, x, y, z)
        if assigned >= 0 and mirror != j and weight[assigned, mirror] > 0:
            # Omit a swap that moves a tracked pair of joints away from its prediction.
            swap_cost = 0.0
            mirror_x, mirror_y, mirror_z = pose[mirror, 0], pose[mirror, 1], pose[mirror, 2]
            for k, sign in ((j, -1.0), (mirror, 1.0)):
                if weight[assigned, k] > 0:
                    mirror_residual = compute_squared_residual(
                        origin, direction, assigned, k, mirror_x, mirror_y, mirror_z
                    )
                    swap_cost += sign * (
                        compute_squared_residual(origin, direction, assigned, k, x, y, z)
                        - mirror_residual
                    )
            mirror_source = -1 if groups.track[p] >= 0 and swap_cost > 0 else assigned
        nearest = _NEIGHBOUR_RADIUS**2
        for n in range(start, stop if residual > nearest else start):
            if n != assigned and weight[n, j] > 0:
                neighbour_residual = compute_squared_residual(origin, direction, n, j, x, y, z)
                if neighbour_residual < nearest and not _is_joint_claimed(rays, groups, n, j):
                    neighbour, nearest = n, neighbour_residual
        for slot, n, k, cost in (
            (_ASSIGNED, assigned, j, 0.0),
            (_MIRROR, mirror_source, mirror, _MIRROR_COST),
            (_NEIGHBOUR, neighbour, j, _NEIGHBOUR_COST),
        ):
            if n >= 0 and _DETECTION_SCORE * weight[n, k] > cost:
                candidates.score[p, j, v, slot] = _DETECTION_SCORE * weight[n, k] - cost
                candidates.sigma[p, j, v, slot] = rays.noise_scale[n, k] * noise
                candidates.side[p, j, v, slot] = (slot == _ASSIGNED) - (slot == _MIRROR)
                for axis in range(3):
                    candidates.ray[p, j, v, slot, axis] = direction[n, k, axis]
            switch_cost = _LIMB_ROOT_SWITCH_COST if model.is_limb_root[j] else _SWITCH_COST
            for parent_slot in range(_SLOT_COUNT):
                candidates.link[p, j, v, parent_slot, slot] = (
                    0.0 if parent_slot == slot else -switch_cost
                )


@jit_no_allocation
def _is_joint_claimed(rays: Rays, groups: Groups, n: int, j: int) -> bool:
    """Return whether joint j of detection n is consistent with the person assigned to it."""
    for p, pose in enumerate(groups.pose):
        if groups.member[p, rays.camera[n]] == n:
            residual = compute_squared_residual(
                rays.origin, rays.direction, n, j, pose[j, 0], pose[j, 1], pose[j, 2]
            )
            return not residual > _NEIGHBOUR_RADIUS**2
    return False


@jit_no_allocation
def _compute_rms_range(pose: Array, centre: Array) -> float:
    """Return the root-mean-square distance from a camera centre to a pose's joints."""
    total, count = 0.0, 0
    for j in range(len(pose)):
        if np.isfinite(pose[j, 0]):
            x, y, z = pose[j, 0] - centre[0], pose[j, 1] - centre[1], pose[j, 2] - centre[2]
            total, count = total + x * x + y * y + z * z, count + 1
    return math.sqrt(total / count)
