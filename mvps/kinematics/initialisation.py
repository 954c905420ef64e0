"""Closed-form starting values for the fit, from each frame's joint positions."""

from __future__ import annotations

import numpy as np

from mvps.geometry.points import normalise_vectors
from mvps.kinematics.chain import ChainState, build_axis_rotations, build_quaternion_rotations
from mvps.kinematics.model import TRUNK_VECTOR, Limb, Points, Y, Z, build_frames
from mvps.runtime.arrays import Array

_STRAIGHT_SINE = 0.15  # a limb bent by less takes its hinge axis mostly from its parent


def initialise_trunk(points: Points, timestamps: Array) -> ChainState:
    """A trunk with no hips is upright."""
    shoulders = (points["right_shoulder"] + points["left_shoulder"]) / 2
    spine = _fill_gaps(shoulders - points["pelvis"], timestamps, TRUNK_VECTOR)
    shoulder_axis = _fill_gaps(points["right_shoulder"] - points["left_shoulder"], timestamps, Z)
    hip_axis = _fill_gaps(points["right_hip"] - points["left_hip"], timestamps, shoulder_axis)
    position = np.where(np.isnan(points["pelvis"]), shoulders - spine, points["pelvis"])
    rotations = build_frames(spine, hip_axis) @ build_frames(TRUNK_VECTOR, Z).T
    local_axis = np.einsum("tji,tj->ti", rotations, shoulder_axis)
    angles = np.column_stack([np.zeros(len(spine)), np.arctan2(local_axis[:, 0], local_axis[:, 2])])
    return ChainState(_fill_gaps(position, timestamps, Y), _replace_singular(rotations), angles)


def initialise_limb(
    limb: Limb, points: Points, timestamps: Array, attachment: Array, parent: Array
) -> ChainState:
    """``attachment`` (T, 3) and ``parent`` are the trunk's hip or shoulder, and its rotation."""
    root, middle, end = (points[name] for name in limb.joint_names[:3])
    root = np.where(np.isnan(root), attachment, root)
    hinge, (_, upper_rest, lower_rest) = limb.chain.hinges[0], limb.chain.point_offsets[:3]
    upper = normalise_vectors(_fill_gaps(middle - root, timestamps, parent @ upper_rest))
    lower = normalise_vectors(_fill_gaps(end - middle, timestamps, upper))

    # The hinge axis of a limb that swings into position with no twist.
    down = -parent[:, :, 1]
    swing = np.column_stack([np.cross(down, upper), 1 + 1e-9 + (down * upper).sum(axis=1)])
    untwisted_axis = build_quaternion_rotations(swing) @ parent @ hinge.axis
    normal = np.cross(upper, lower)
    axis = normalise_vectors(normal + _STRAIGHT_SINE * untwisted_axis)
    flexion = np.arctan2((normal * axis).sum(axis=1), (upper * lower).sum(axis=1))

    # Rotate the plane of the flexed model's two bones onto that of the observed ones.
    flexed = normalise_vectors(build_axis_rotations(hinge.axis, flexion) @ lower_rest)
    model_axis = np.cross(normalise_vectors(upper_rest), flexed) + _STRAIGHT_SINE * hinge.axis
    rotations = build_frames(upper, axis) @ build_frames(upper_rest + 0 * flexed, model_axis).mT
    angles = np.zeros((len(root), len(limb.chain.hinges)))
    angles[:, 0] = flexion
    return ChainState(root, _replace_singular(rotations), angles)


def _fill_gaps(vectors: Array, timestamps: Array, default: Array) -> Array:
    """Interpolate the NaN rows of ``vectors`` (T, 3); ``default`` if there are no others."""
    is_finite = np.isfinite(vectors).all(axis=1)
    if not is_finite.any():
        return np.broadcast_to(default, vectors.shape)
    known = timestamps[is_finite]
    return np.column_stack([np.interp(timestamps, known, axis) for axis in vectors[is_finite].T])


def _replace_singular(matrices: Array) -> Array:
    """Coincident or collinear points give a singular matrix, which becomes the identity."""
    is_valid = np.linalg.det(matrices) > 0.5
    return np.where(is_valid[:, None, None], matrices, np.eye(3))
