"""The floor plane, from the positions at which people's feet rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import get_joint_kind
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array

# Metres above the floor, for an adult's flat foot.
_JOINT_HEIGHTS = {
    "ankle": 0.08,
    "heel": 0.03,
    "big_toe": 0.02,
    "small_toe": 0.02,
    "foot_index": 0.02,
}
_MAX_SAMPLE_COUNT = 2000
_MAX_CONTACT_SPEED = 0.4  # metres a second
_FLOOR_QUANTILE = 0.2  # of the contacts' heights; higher contacts may be on a box or a step
_INLIER_DISTANCE = 0.03  # metres
_MIN_INLIER_FRACTION = 0.7
_MIN_EXTENT = 0.35  # metres of standard deviation along a direction that determine its slope
_ITERATION_COUNT = 10


class Ground(NamedTuple):
    """The floor is ``up @ X = height``: a unit vector, and a distance in the poses' unit."""

    up: Array
    height: float


def estimate_ground(poses: Poses, up: Array) -> Ground | None:
    """Fit the floor to the feet, starting from the approximate vertical ``up``.

    The vertical is corrected only along directions in which the contacts are spread out, and only
    if most of them lie in one plane. Returns None if no foot was found.
    """
    if not len(contacts := _find_contacts(poses, up)):
        return None
    up = _fit_normal(contacts, up)
    return Ground(up, estimate_floor_height(poses, up))


def estimate_floor_height(poses: Poses, up: Array) -> float:
    """The floor's position along ``up``, in the poses' unit; 0 if no foot was found."""
    if not len(heights := _find_contacts(poses, up) @ up):
        return 0.0
    is_floor = heights <= np.quantile(heights, _FLOOR_QUANTILE) + _INLIER_DISTANCE
    return float(np.median(heights[is_floor])) / METRES_PER_UNIT.get(poses.unit, 1.0)


def _find_contacts(poses: Poses, up: Array) -> Array:
    """Points (N, 3) in metres below each sampled pose's lowest foot joint, where that rests."""
    kinds = [get_joint_kind(name) for name in poses.joint_names]
    feet = np.flatnonzero([kind in _JOINT_HEIGHTS for kind in kinds])
    if not len(feet):
        return np.empty((0, 3))
    metres_per_unit = METRES_PER_UNIT.get(poses.unit, 1.0)
    order = np.lexsort((poses.frame, poses.person))
    sample = np.arange(0, len(order), len(order) // _MAX_SAMPLE_COUNT + 1)
    rows, next_rows = order[sample], order[np.minimum(sample + 1, len(order) - 1)]
    points, next_points = (poses.joints[r][:, feet] * metres_per_unit for r in (rows, next_rows))
    soles = points - np.outer([_JOINT_HEIGHTS[kinds[joint]] for joint in feet], up)
    lowest = np.arange(len(rows)), np.nan_to_num(soles @ up, nan=np.inf).argmin(axis=1)
    interval = (poses.frame[next_rows] - poses.frame[rows]) / poses.fps
    is_resting = (
        np.linalg.norm((next_points - points)[lowest], axis=1) < _MAX_CONTACT_SPEED * interval
    )
    return np.asarray(
        soles[lowest][is_resting if is_resting.any() else soles[lowest][:, 0] < np.inf]
    )


def _fit_normal(contacts: Array, up: Array) -> Array:
    """Robust regression of the height on the horizontal directions that have enough extent."""
    centred = contacts - np.median(contacts, axis=0)
    heights = centred @ up
    horizontal = centred - np.outer(heights, up)
    variances, axes = np.linalg.eigh(np.cov(horizontal.T, bias=True))
    axes = axes[:, variances > _MIN_EXTENT**2]
    design = np.column_stack([horizontal @ axes, np.ones(len(contacts))])
    weights = np.ones(len(contacts))
    for _ in range(_ITERATION_COUNT):
        solution = np.linalg.lstsq(design * weights[:, None], heights * weights)[0]
        residuals = heights - design @ solution
        weights = 1 / np.hypot(1, residuals / _INLIER_DISTANCE)
    if (np.abs(residuals) < _INLIER_DISTANCE).mean() < _MIN_INLIER_FRACTION:
        return up
    return normalise_vectors(up - axes @ solution[:-1])
