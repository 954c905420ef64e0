"""MRP-Net's 17 joints: the engine's 14, then three on the spine."""

from collections.abc import Sequence

import numpy as np

from mvps.core.skeleton import BODY14, Skeleton, select_joints
from mvps.runtime.arrays import Array

BODY17 = Skeleton.from_bones(
    "body17",
    (*BODY14.joints, "pelvis", "spine", "thorax"),
    {
        "spine": ("pelvis", 0.24),
        "thorax": ("spine", 0.24),
        "neck": ("thorax", 0.10),
        "head_top": ("neck", 0.23),
        "left_shoulder": ("thorax", 0.168),
        "left_elbow": ("left_shoulder", 0.29),
        "left_wrist": ("left_elbow", 0.25),
        "left_hip": ("pelvis", 0.095),
        "left_knee": ("left_hip", 0.42),
        "left_ankle": ("left_knee", 0.41),
    },
)
JOINT_COUNT = len(BODY17.joints)
PELVIS = BODY17.joints.index("pelvis")
FACE_JOINTS = "nose", "left_eye", "right_eye", "left_ear", "right_ear"
FOOT_JOINTS = "left_heel", "right_heel", "left_big_toe", "right_big_toe"
# The heatmaps of a variant with extra_joints. The 3D pose covers the first 17.
HEATMAP_JOINTS = (*BODY17.joints, *FACE_JOINTS, *FOOT_JOINTS)
HEATMAP_FLIP_INDICES = [
    HEATMAP_JOINTS.index(
        name.replace("left", "right") if "left" in name else name.replace("right", "left")
    )
    for name in HEATMAP_JOINTS
]


def convert_to_body17(points: Array, names: Sequence[str]) -> Array:
    """Named points (..., N, D) as (..., 17, D). The spine is straight, from hips to shoulders."""
    ends = select_joints(points, names, ["torso_bottom", "torso_top"])
    spine = np.linspace(ends[..., 0, :], ends[..., 1, :], 3, axis=-2)
    return np.concatenate([select_joints(points, names, BODY14.joints), spine], axis=-2)
