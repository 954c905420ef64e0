"""A fitted motion as an animation hierarchy: constant offsets and local rotations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mvps.geometry.points import normalise_vectors
from mvps.kinematics.chain import build_axis_rotations
from mvps.kinematics.model import TRUNK_JOINTS, Limb, build_frames
from mvps.kinematics.motion import BodyMotion, ChainMotion
from mvps.runtime.arrays import Array

# Metres from a leaf's joint to its end, where that is not measured.
_HEAD_TIP, _FOOT_TIP, _HAND_LENGTH = np.array([0, 0.25, 0]), np.array([0.15, -0.06, 0]), 0.08


@dataclass(frozen=True, eq=False)
class Node:
    """``offset`` (3,) and ``rotation`` (T, 3, 3) are local to the parent. A leaf has a ``tip``."""

    name: str
    offset: Array
    rotation: Array
    children: tuple[Node, ...] = ()
    tip: Array | None = None

    def walk_nodes(self) -> Iterator[Node]:
        """This node and its descendants, depth first."""
        yield self
        for child in self.children:
            yield from child.walk_nodes()


def build_hierarchy(motion: BodyMotion) -> Node:
    """The root is the middle of the hips, at ``motion.trunk.position``."""
    trunk, pelvis, torso = motion.model.trunk, motion.trunk.rotation, motion.torso_rotation
    limbs: dict[str, list[Node]] = {"leg": [], "arm": []}
    for limb, limb_motion in zip(motion.model.limbs, motion.limbs, strict=True):
        offset = trunk.point_offsets[TRUNK_JOINTS.index(limb.joint_names[0])]
        parent = pelvis if limb.kind == "leg" else torso
        limbs[limb.kind].append(_build_limb_nodes(limb, limb_motion, offset, parent))
    neck_offset = np.mean([arm.offset for arm in limbs["arm"]], axis=0)
    neck = Node("neck", neck_offset, torso.mT @ _compute_head_rotation(motion), tip=_HEAD_TIP)
    spine = Node("spine", trunk.hinges[0].offset, pelvis.mT @ torso, (neck, *limbs["arm"]))
    return Node("pelvis", np.zeros(3), pelvis, (spine, *limbs["leg"]))


def _build_limb_nodes(limb: Limb, motion: ChainMotion, offset: Array, parent: Array) -> Node:
    names, offsets = limb.joint_names, limb.chain.point_offsets
    flexion, *foot_rotations = (
        build_axis_rotations(hinge.axis, angles)
        for hinge, angles in zip(limb.chain.hinges, motion.angles.T, strict=True)
    )
    end_rotation = np.broadcast_to(np.eye(3), flexion.shape)
    tip = _FOOT_TIP if limb.kind == "leg" else _HAND_LENGTH * normalise_vectors(offsets[2])
    if foot_rotations:
        end_rotation, tip = np.matmul(*foot_rotations), offsets[4]
    end = Node(names[2], offsets[2], end_rotation, tip=tip)
    middle = Node(names[1], offsets[1], flexion, (end,))
    return Node(names[0], offset, parent.mT @ motion.rotation, (middle,))


def _compute_head_rotation(motion: BodyMotion) -> Array:
    """From the ears and the nose, else from the top of the head, else the torso's."""
    points, rotations = motion.observations.points, motion.torso_rotation
    ear_axis = points["right_ear"] - points["left_ear"]
    for y_axes, z_hints in (
        (points["head_top"] - points["neck"], rotations[..., 2]),
        (np.cross(ear_axis, points["nose"] - points["left_ear"]), ear_axis),
    ):
        frames = build_frames(y_axes, z_hints)
        is_valid = np.linalg.det(np.nan_to_num(frames)) > 0.5
        rotations = np.where(is_valid[:, None, None], frames, rotations)
    return rotations
