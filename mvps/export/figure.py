"""How a skeleton is shown: its bones and their sides."""

from __future__ import annotations

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import UPPER_BODY
from mvps.evidence.keypoints.human import build_human_skeleton
from mvps.runtime.arrays import Array

SIDE_COLOURS = {"left": (40, 170, 255), "right": (255, 130, 30), "middle": (235, 235, 235)}  # RGB
# RGB, by identity modulo their count. They are legible on light and dark backgrounds.
PERSON_COLOURS = (
    (34, 177, 106), (229, 72, 140), (150, 110, 240), (205, 160, 0), (0, 175, 200),
    (235, 85, 60), (130, 170, 30), (90, 130, 245), (200, 90, 215), (175, 125, 85),
)  # fmt: skip
_CROSS_BONES = (("left_shoulder", "right_shoulder"), ("left_hip", "right_hip"))


def get_bones(poses: Poses) -> list[tuple[int, int]]:
    """Pairs of joint indices to draw."""
    names = poses.joint_names
    skeleton = UPPER_BODY if names == UPPER_BODY.joints else build_human_skeleton("", names)
    parents = skeleton.parents if skeleton else poses.info.get("diagnostics", {}).get("parents", ())
    bones = [(parent, joint) for joint, parent in enumerate(parents) if parent >= 0]
    for left, right in _CROSS_BONES if skeleton else ():
        if {left, right} <= set(names):
            ends = names.index(left), names.index(right)
            if ends not in bones and (parents[ends[0]] != parents[ends[1]] or "neck" not in names):
                bones.append(ends)
    return [ends for ends in bones if not names[ends[1]].startswith("face_")]


def get_side(poses: Poses, *joints: int) -> str:
    """The key into SIDE_COLOURS of a joint or a bone."""
    sides = {poses.joint_names[joint].partition("_")[0] for joint in joints} & {"left", "right"}
    return sides.pop() if len(sides) == 1 else "middle"


def compute_mean_confidence(poses: Poses) -> Array:
    """Of each row, with NaN as 0."""
    is_valid = poses.confidence == poses.confidence
    return np.asarray(poses.confidence.sum(axis=1, where=is_valid) / max(is_valid.shape[1], 1))
