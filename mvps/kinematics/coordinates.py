"""OpenSim's coordinates, under its names and signs, from a fitted motion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mvps.kinematics.euler import compute_euler_angles, compute_euler_sigmas
from mvps.kinematics.model import SIDES, Limb
from mvps.kinematics.motion import BodyMotion, ChainMotion
from mvps.runtime.arrays import Array

_LIMB_COORDINATES = {
    "leg": "hip_flexion hip_adduction hip_rotation knee_angle ankle_angle subtalar_angle mtp_angle",
    "arm": "arm_flex arm_add arm_rot elbow_flex pro_sup",
}
_PELVIS_COORDINATES = "pelvis_tilt", "pelvis_list", "pelvis_rotation"
_LUMBAR_COORDINATES = "lumbar_extension", "lumbar_bending", "lumbar_rotation"
_TILT_SIGMA = np.radians(8)  # the error of the assumption that the pelvis tilts with the trunk
_MAX_SIGMA = np.radians(30)  # a larger uncertainty means that the joints do not determine an angle
_MIN_FLEXION = np.radians(20)  # of a knee or an elbow, for it to show the limb's twist
_MAX_LIST_HEADING = np.radians(45)  # from the x axis; beyond it pelvis_list is mostly the tilt


class Coordinate(NamedTuple):
    """``values`` (T,) are the model's, in radians, and are assumed where ``sigmas`` are NaN."""

    values: Array
    sigmas: Array


def _list_limb_coordinates(kind: str, side: str) -> list[str]:
    return [f"{name}_{side[0]}" for name in _LIMB_COORDINATES[kind].split()]


COORDINATE_NAMES = (
    *_PELVIS_COORDINATES,
    *(name for side in SIDES for name in _list_limb_coordinates("leg", side)),
    *_LUMBAR_COORDINATES,
    *(name for side in SIDES for name in _list_limb_coordinates("arm", side)),
)


def compute_coordinates(motion: BodyMotion) -> dict[str, Coordinate]:
    """Every coordinate of COORDINATE_NAMES, in that order."""
    coordinates = dict(_compute_trunk_coordinates(motion))
    for limb, limb_motion in zip(motion.model.limbs, motion.limbs, strict=True):
        coordinates.update(_compute_limb_coordinates(motion, limb, limb_motion))
    zeros = np.zeros(len(motion.trunk.position))
    assumed = Coordinate(zeros, zeros + np.nan)
    return {name: coordinates.get(name, assumed) for name in COORDINATE_NAMES}


def describe_undetermined(names: Sequence[str], sigmas: Array) -> str:
    """Names the columns of ``sigmas`` (T, C) that have NaN, with the fraction of such frames."""
    fractions = np.isnan(sigmas).sum(axis=0) / max(len(sigmas), 1)
    pairs = list(zip(names, fractions, strict=True))
    always = ", ".join(name for name, fraction in pairs if fraction == 1)
    partly = ", ".join(f"{name} {np.ceil(100 * f):.0f}%" for name, f in pairs if 0 < f < 1)
    sentences = [always and f"{always}.", partly and f"In some frames: {partly}."]
    return " ".join(filter(None, sentences))


def _compute_trunk_coordinates(motion: BodyMotion) -> Iterator[tuple[str, Coordinate]]:
    trunk, observations = motion.trunk, motion.observations
    has_hips = observations.get_finite_mask("left_hip", "right_hip")
    has_shoulders = observations.get_finite_mask("left_shoulder", "right_shoulder")
    angles = compute_euler_angles(trunk.rotation, observations.timestamps)
    sigmas = compute_euler_sigmas(angles, _compute_pelvis_covariance(trunk))
    is_along_x = np.abs(np.cos(angles[:, 2])) > np.cos(_MAX_LIST_HEADING)
    masks = np.zeros_like(has_hips), has_hips & is_along_x, has_hips
    for name, *columns in zip(_PELVIS_COORDINATES, angles.T, sigmas.T, masks, strict=True):
        yield name, _build_coordinate(*columns)
    for index, name in enumerate(_LUMBAR_COORDINATES[1:]):
        columns = [trunk.angles[:, index], trunk.angle_sigmas[:, index], has_hips & has_shoulders]
        yield name, _build_coordinate(*columns)


def _compute_limb_coordinates(
    motion: BodyMotion, limb: Limb, limb_motion: ChainMotion
) -> Iterator[tuple[str, Coordinate]]:
    is_finite, joints = motion.observations.get_finite_mask, limb.joint_names
    has_parent = is_finite("pelvis", "left_shoulder", "right_shoulder")
    parent, parent_covariance = motion.torso_rotation, motion.torso_covariance
    if limb.kind == "leg":
        parent, parent_covariance = motion.trunk.rotation, _compute_pelvis_covariance(motion.trunk)
        has_parent &= is_finite("left_hip", "right_hip")
    angles = compute_euler_angles(parent.mT @ limb_motion.rotation, motion.observations.timestamps)
    covariance = parent.mT @ (parent_covariance + limb_motion.rotation_covariance) @ parent
    sigmas = np.hstack([compute_euler_sigmas(angles, covariance), limb_motion.angle_sigmas])
    angles = np.hstack([angles * [1, SIDES[limb.side], SIDES[limb.side]], limb_motion.angles])

    has_direction, has_hinge = has_parent & is_finite(*joints[:2]), is_finite(*joints[:3])
    has_foot = is_finite(*joints[1:5]) & (len(joints) > 3)
    has_twist = has_direction & (has_foot | has_hinge & (angles[:, 3] > _MIN_FLEXION))
    has_sole = is_finite(*joints[1:]) & (len(joints) > 5)
    masks = has_direction, has_direction, has_twist, has_hinge, has_foot, has_sole
    names = _list_limb_coordinates(limb.kind, limb.side)
    for name, *columns in zip(names, angles.T, sigmas.T, masks, strict=False):
        yield name, _build_coordinate(*columns)


def _compute_pelvis_covariance(trunk: ChainMotion) -> Array:
    hip_axes = trunk.rotation[:, :, 2:]
    return np.asarray(trunk.rotation_covariance + _TILT_SIGMA**2 * hip_axes * hip_axes.mT)


def _build_coordinate(values: Array, sigmas: Array, is_observed: Array) -> Coordinate:
    return Coordinate(values, np.where(is_observed & (sigmas < _MAX_SIGMA), sigmas, np.nan))
