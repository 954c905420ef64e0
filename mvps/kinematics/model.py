"""A person's rigid-segment model: a trunk and four limbs, scaled to their poses.

Frames, axes and proportions are those of OpenSim's full-body model (Rajagopal et al., 2016):
x anterior, y up, z right. Constants describe the right side, in metres and radians.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mvps.core.statistics import MAD_TO_SIGMA, compute_median
from mvps.geometry.points import normalise_vectors
from mvps.kinematics.chain import AnglePrior, Chain, Hinge
from mvps.runtime.arrays import Array

Points: TypeAlias = Mapping[str, Array]  # (T, 3) by joint name; NaN where unknown

X, Y, Z = np.eye(3)
SIDES = {"right": 1.0, "left": -1.0}
LIMB_JOINTS = {"leg": ("hip", "knee", "ankle"), "arm": ("shoulder", "elbow", "wrist")}
FOOT_JOINTS = ("heel", "big_toe", "small_toe")
TRUNK_JOINTS = ("right_hip", "left_hip", "right_shoulder", "left_shoulder", "pelvis")

_PELVIS_ORIGIN = np.array([0.056, 0.078, 0])  # from the middle of the hips
_LUMBAR_OFFSET = np.array([-0.044, 0.160, 0])  # likewise
_SHOULDER_OFFSET = np.array([0.003, 0.372, 0])  # the middle of the shoulders, from the lumbar joint
TRUNK_VECTOR = _LUMBAR_OFFSET + _SHOULDER_OFFSET
_HIP_WIDTH, _SHOULDER_WIDTH = 0.155, 0.34
_BONES = {
    "leg": np.array([[0, -0.408, 0], [0, -0.400, 0]]),
    "arm": np.array([[0.013, -0.286, -0.010], [-0.016, -0.249, 0.040]]),
}
_HINGE_AXES = {"leg": np.array([0, -0.071, -0.997]), "arm": np.array([0.226, 0.022, 0.974])}
_ANKLE_AXIS, _SUBTALAR_AXIS = np.array([[-0.105, -0.174, 0.979], [0.787, 0.605, -0.121]])
_MIN_NOISE = 0.0005

# Degrees. The limits are soft, and mostly wider than OpenSim's, which athletes exceed.
_PRIORS = {
    name: AnglePrior(*np.radians(degrees))
    for name, degrees in {
        "lumbar_bending": (30, -60, 60),
        "lumbar_rotation": (30, -90, 90),
        "leg_twist": (20, -70, 70),
        "leg": (180, 0, 165),
        "ankle": (40, -70, 50),
        "subtalar": (20, -40, 40),
        "arm_twist": (50, -130, 130),
        "arm": (180, 0, 165),
    }.items()
}


@dataclass(frozen=True, eq=False)
class Limb:
    """A leg or an arm. ``joint_names`` name the chain's points, from the hip or the shoulder."""

    kind: str
    side: str
    joint_names: tuple[str, ...]
    chain: Chain


@dataclass(frozen=True, eq=False)
class BodyModel:
    """The ``trunk``'s points are TRUNK_JOINTS. Its hinges are lumbar bending and rotation: joint
    centres do not determine the pelvis's tilt, so lumbar extension is fixed at 0.

    ``pelvis_origin`` (3,) is OpenSim's, in the pelvis's frame. ``noise`` is the standard deviation
    of a joint's coordinate that the variation in bone lengths implies.
    """

    trunk: Chain
    limbs: tuple[Limb, ...]
    pelvis_origin: Array
    noise: float


def build_body_model(points: Points) -> BodyModel:
    """Each segment takes its median length, or an adult's if it was never measured."""
    shoulders = (points["right_shoulder"] + points["left_shoulder"]) / 2
    trunk_length = float(np.linalg.norm(TRUNK_VECTOR))
    scale = _measure_length(shoulders - points["pelvis"], trunk_length) / trunk_length
    hip, shoulder = (
        _measure_length(points[f"right_{joint}"] - points[f"left_{joint}"], scale * width) / 2 * Z
        for joint, width in (("hip", _HIP_WIDTH), ("shoulder", _SHOULDER_WIDTH))
    )
    hinges = (
        Hinge(scale * _LUMBAR_OFFSET, X, _PRIORS["lumbar_bending"]),
        Hinge(np.zeros(3), Y, _PRIORS["lumbar_rotation"]),
    )
    top = scale * _SHOULDER_OFFSET
    offsets = np.array([hip, -hip, top + shoulder, top - shoulder, np.zeros(3)])
    limbs = tuple(_build_limb(points, kind, side, scale) for kind in LIMB_JOINTS for side in SIDES)
    trunk = Chain(hinges, np.array([0, 0, 2, 2, 0]), offsets)
    return BodyModel(trunk, limbs, scale * _PELVIS_ORIGIN, _measure_noise(points, limbs))


def build_frames(y_axes: Array, z_hints: Array) -> Array:
    """Rotation matrices (..., 3, 3) with those y axes, and z axes nearest to ``z_hints``."""
    y_axes = normalise_vectors(y_axes)
    x_axes = normalise_vectors(np.cross(y_axes, z_hints))
    return np.stack([x_axes, y_axes, np.cross(x_axes, y_axes)], axis=-1)


def _build_limb(points: Points, kind: str, side: str, scale: float) -> Limb:
    names = [f"{side}_{joint}" for joint in LIMB_JOINTS[kind]]
    upper, lower = (
        normalise_vectors(bone * [1, 1, SIDES[side]])
        * _measure_length(points[end] - points[start], scale * float(np.linalg.norm(bone)))
        for bone, start, end in zip(_BONES[kind], names, names[1:], strict=False)
    )
    hinges = [Hinge(upper, _mirror_axis(_HINGE_AXES[kind], side), _PRIORS[kind])]
    segments, offsets = [0, 0, 1], [np.zeros(3), upper, lower]
    if kind == "leg" and (foot := _measure_foot(points, side)):
        hinges.append(Hinge(lower, _mirror_axis(_ANKLE_AXIS, side), _PRIORS["ankle"]))
        hinges.append(Hinge(np.zeros(3), _mirror_axis(_SUBTALAR_AXIS, side), _PRIORS["subtalar"]))
        names += foot
        segments += [3] * len(foot)
        offsets += foot.values()
    chain = Chain(tuple(hinges), np.array(segments), np.array(offsets), _PRIORS[f"{kind}_twist"])
    return Limb(kind, side, tuple(names), chain)


def _mirror_axis(axis: Array, side: str) -> Array:
    return normalise_vectors(axis * [SIDES[side], SIDES[side], 1])


def _measure_length(vectors: Array, default: float) -> float:
    length = float(compute_median(np.linalg.norm(vectors, axis=-1)))
    return length if length > 0 else default


def _measure_foot(points: Points, side: str) -> dict[str, Array]:
    """The foot's points from the ankle, in a frame whose x axis runs from the heel to the toes.
    The sole gives the y axis if both toes are known; else the ankle is taken to be above it."""
    names = [f"{side}_{joint}" for joint in FOOT_JOINTS]
    heel, big_toe, small_toe = (points[name] - points[f"{side}_ankle"] for name in names)
    if np.isfinite(heel + big_toe + small_toe).any():
        forward, right = (big_toe + small_toe) / 2 - heel, SIDES[side] * (small_toe - big_toe)
    else:
        names, forward, right = names[:2], big_toe - heel, np.cross(heel, big_toe)
    up = np.cross(right, forward)
    frames = build_frames(up, np.cross(forward, up))
    local = np.stack([heel, big_toe, small_toe][: len(names)], axis=1) @ frames
    offsets = compute_median(local, axis=0)
    return dict(zip(names, offsets, strict=True)) if np.isfinite(offsets).all() else {}


def _measure_noise(points: Points, limbs: tuple[Limb, ...]) -> float:
    joints = np.array([[points[name] for name in limb.joint_names[:3]] for limb in limbs])
    lengths = np.linalg.norm(np.diff(joints, axis=1), axis=-1)
    deviations = np.abs(lengths - compute_median(lengths)[..., None])
    return float(np.fmax(MAD_TO_SIGMA * compute_median(deviations.ravel()) / 2**0.5, _MIN_NOISE))
