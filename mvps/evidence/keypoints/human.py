"""Human joint names, the trees that they form, and each detector's joint order."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mvps.core.joint_orders import JOINT_ORDERS
from mvps.core.skeleton import Skeleton, get_joint_kind

# Each joint of a standing adult's left half: its position in metres (left, forwards, up), and
# its possible parents, of which the first that a skeleton has is used.
_TRUNK = "neck upper_neck thorax nose head head_top"
_ANATOMY = {
    "neck": ((0, 0, 1.45), ""),
    "upper_neck": ((0, 0.01, 1.55), "neck"),
    "thorax": ((0, 0, 1.43), "neck upper_neck"),
    "nose": ((0, 0.11, 1.61), "neck upper_neck thorax"),
    "head": ((0, 0.02, 1.68), "nose neck upper_neck thorax"),
    "head_top": ((0, 0.01, 1.74), "upper_neck neck nose thorax head"),
    "spine": ((0, -0.02, 1.19), _TRUNK),
    "pelvis": ((0, 0, 0.93), f"spine {_TRUNK}"),
    "eye": ((0.035, 0.085, 1.645), _TRUNK.replace("neck upper_neck thorax nose", "nose neck")),
    "eye_inner": ((0.02, 0.09, 1.645), "nose"),
    "eye_outer": ((0.05, 0.08, 1.645), "nose"),
    "mouth": ((0.025, 0.095, 1.57), "nose"),
    "ear": ((0.08, 0, 1.62), "neck upper_neck eye nose head head_top"),
    "shoulder": ((0.175, 0, 1.43), _TRUNK),
    "elbow": ((0.2, 0, 1.145), "shoulder"),
    "wrist": ((0.2, 0, 0.895), "elbow"),
    "hand": ((0.2, 0, 0.82), "wrist"),
    "pinky": ((0.2, -0.03, 0.82), "wrist"),
    "index": ((0.2, 0.02, 0.81), "wrist"),
    "thumb": ((0.2, 0.04, 0.85), "wrist"),
    "hip": ((0.1, 0, 0.93), "pelvis shoulder"),
    "knee": ((0.1, 0, 0.51), "hip"),
    "ankle": ((0.1, 0, 0.09), "knee"),
    "heel": ((0.1, -0.04, 0.04), "ankle"),
    "big_toe": ((0.09, 0.16, 0.03), "ankle"),
    "small_toe": ((0.14, 0.12, 0.03), "ankle"),
    "foot_index": ((0.1, 0.16, 0.03), "ankle"),
    "hand_root": ((0.2, 0, 0.885), "wrist"),
    **{
        f"{finger}{n}": (
            (0.2, forwards, base - 0.027 * (n - 1)),
            f"{finger}{n - 1}" if n > 1 else "hand_root wrist",
        )
        for finger, forwards, base in (
            ("thumb", 0.025, 0.86),
            ("forefinger", 0.025, 0.8),
            ("middle_finger", 0.005, 0.8),
            ("ring_finger", -0.015, 0.8),
            ("pinky_finger", -0.03, 0.81),
        )
        for n in range(1, 5)
    },
    **{f"face_{n}": ((np.nan,) * 3, "nose") for n in range(70)},
}
_SYNONYMS = {"mid_hip": "pelvis", "c_hip": "pelvis", "hip": "pelvis", "forehead": "head"}
# Joint limits and anatomy: the first kind lies in front of the mean of the others, with these log
# odds per metre. Knees flex forwards, toes point forwards, and the nose is in front of the ears.
_FORWARD_CUES = (
    ("knee", ("hip", "ankle"), 7.0),
    ("big_toe", ("ankle",), 7.0),
    ("foot_index", ("ankle",), 7.0),
    ("nose", ("ear",), 10.0),
)
_MIN_JOINT_COUNT = 6  # fewer names do not identify a human skeleton


def normalise_joint_name(name: str) -> str:
    """Return ``left_big_toe`` for LBigToe, "Left big toe" or big_toe_l."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+", name)]
    for side in ("left", "right"):
        other_words = [word for word in words if word not in (side, side[0])]
        if other_words and len(other_words) == len(words) - 1:
            return "_".join([side, *other_words])
    return _SYNONYMS.get("_".join(words), "_".join(words))


def is_human(joint: str) -> bool:
    """Return whether this is a human joint name, with a side exactly if it needs one."""
    kind = get_joint_kind(joint)
    return kind in _ANATOMY and (_ANATOMY[kind][0][0] > 0) == (kind != joint)


def build_standing_pose(joints: Sequence[str]) -> np.ndarray:
    """Return a standing adult's joints (J, 3), in metres; NaN for non-human joints."""
    pose = np.array(
        [_ANATOMY[get_joint_kind(j)][0] if is_human(j) else (np.nan,) * 3 for j in joints]
    )
    pose[[joint.startswith("right_") for joint in joints], 0] *= -1
    if "head_top" in joints and "neck" in joints and "upper_neck" not in joints:
        pose[joints.index("neck")] = _ANATOMY["upper_neck"][0]
    return pose


def build_forward_weights(joints: Sequence[str]) -> np.ndarray:
    """Return weights (J,) whose sum over a human pose's joints points forwards."""
    kinds, weights = [get_joint_kind(joint) for joint in joints], np.zeros(len(joints))
    for front_kind, back_kinds, weight in _FORWARD_CUES:
        if {front_kind, *back_kinds} <= set(kinds):
            is_front, is_back = np.isin(kinds, front_kind), np.isin(kinds, back_kinds)
            weights += weight * (is_front / is_front.sum() - is_back / is_back.sum())
    return weights


def build_human_skeleton(name: str, joints: Sequence[str]) -> Skeleton | None:
    """Return the tree over these joints, or None if they are not all human or are disconnected."""
    if len(set(joints)) < max(len(joints), _MIN_JOINT_COUNT) or not all(map(is_human, joints)):
        return None
    pose, parents = build_standing_pose(joints), []
    for joint in joints:
        side = joint.removesuffix(get_joint_kind(joint))
        kinds = _ANATOMY[get_joint_kind(joint)][1].split()
        parent_options = [j for kind in kinds for j in (kind, side + kind) if j in joints]
        parents.append(joints.index(parent_options[0]) if parent_options else -1)
    root, *orphans = (j for j, parent in enumerate(parents) if parent < 0)
    for j in orphans:  # without a head, one shoulder is the other's parent
        parents[j] = root
    lengths = np.linalg.norm(pose - pose[parents], axis=1)
    lengths[root] = np.nan
    skeleton = Skeleton(name, tuple(joints), tuple(parents), tuple(lengths.tolist()))
    return skeleton if len(skeleton.order) == len(joints) else None


SKELETONS = {
    name: skeleton
    for name, order in JOINT_ORDERS.items()
    if (skeleton := build_human_skeleton(name, order))
}
