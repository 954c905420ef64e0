"""The stick figure under a rendered body: BODY14, then spine, gaze, toes and fingertips.

A pose is (..., 22, 3) points in metres with z up.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from mvps.core.skeleton import BODY14, Skeleton, get_joint_kind, select_joints
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array

FIGURE = Skeleton.from_bones(
    "figure",
    BODY14.joints
    + tuple("pelvis waist chest gaze right_toe left_toe right_finger left_finger".split()),
    {
        "waist": ("pelvis", 0.22),
        "chest": ("waist", 0.265),
        "neck": ("chest", 0.10),
        "head_top": ("neck", 0.23),
        "gaze": ("neck", 0.10),
        "left_shoulder": ("chest", 0.168),
        "left_elbow": ("left_shoulder", 0.29),
        "left_wrist": ("left_elbow", 0.25),
        "left_finger": ("left_wrist", 0.15),
        "left_hip": ("pelvis", 0.095),
        "left_knee": ("left_hip", 0.42),
        "left_ankle": ("left_knee", 0.41),
        "left_toe": ("left_ankle", 0.19),
    },
)
JOINT_INDEX = {name: j for j, name in enumerate(FIGURE.joints)}
LENGTHS = np.nan_to_num(FIGURE.lengths)
BODY = slice(len(BODY14.joints))
ANKLES = [JOINT_INDEX["right_ankle"], JOINT_INDEX["left_ankle"]]
ANKLE_HEIGHT = 0.08  # metres, standing in shoes
UP = np.array([0.0, 0.0, 1.0])

_PARENTS = [j if parent < 0 else parent for j, parent in enumerate(FIGURE.parents)]
_FLIP_INDICES = FIGURE.twins
_CHAINS = np.eye(len(JOINT_INDEX))  # row j marks the bones between the pelvis and point j
for _joint in FIGURE.order[1:]:
    _CHAINS[_joint] += _CHAINS[_PARENTS[_joint]]
# Radians by which a bone, with its descendants, differs between two people in one pose.
_ANGLE_SIGMAS = {
    "waist": 0.04,
    "chest": 0.05,
    "neck": 0.1,
    "elbow": 0.13,
    "wrist": 0.15,
    "knee": 0.05,
}


def compute_bone_directions(pose: Array) -> Array:
    """The unit vector to each point from its parent."""
    return normalise_vectors(pose - pose[..., _PARENTS, :])


def assemble_pose(directions: Array, lengths: Array) -> Array:
    """The pose with these bones, standing on z = 0 with its pelvis over the origin."""
    pose = _CHAINS @ (normalise_vectors(directions) * lengths[:, None])
    pose[..., 2] += ANKLE_HEIGHT - pose[..., ANKLES, 2].min(axis=-1, keepdims=True)
    return pose


def sample_lengths(rng: np.random.Generator, stature: float = 1.0) -> Array:
    """Symmetric bone lengths of one person, ``stature`` times as tall as a 1.72 m adult."""
    variation = rng.normal(1, 0.045, len(LENGTHS))
    return LENGTHS * stature * (variation + variation[_FLIP_INDICES]) / 2


def mirror_pose(pose: Array) -> Array:
    """Points or directions, with left and right exchanged."""
    return pose[..., _FLIP_INDICES, :] * (-1, 1, 1)


def perturb_directions(rng: np.random.Generator, directions: Array) -> Array:
    """Directions (22, 3), bent a little at each joint."""
    directions = directions.copy()
    for j, name in enumerate(FIGURE.joints):
        if sigma := _ANGLE_SIGMAS.get(get_joint_kind(name)):
            descendants = _CHAINS[:, j] > 0
            directions[descendants] = (
                directions[descendants] @ cv2.Rodrigues(rng.normal(0, sigma, 3))[0]
            )
    return directions


def sample_arm_directions(rng: np.random.Generator, directions: Array) -> Array:
    """Directions (22, 3) with one arm or both held anywhere that they can go."""
    pose = assemble_pose(directions, LENGTHS)
    directions, forward = directions.copy(), compute_facing(pose)
    for side in [["left"], ["right"], ["left", "right"], ["left", "right"]][rng.integers(4)]:
        outward = directions[JOINT_INDEX[f"{side}_shoulder"]]
        upper = normalise_vectors(
            normalise_vectors(rng.normal(size=3)) + 0.7 * outward + 0.3 * forward
        )
        bend = rng.uniform(0, 0.4) if rng.random() < 0.5 else rng.uniform(0.4, 2.3)
        bend_direction = rng.normal(size=3) + forward + 0.5 * UP
        lower = np.cos(bend) * upper + np.sin(bend) * normalise_vectors(
            bend_direction - (bend_direction @ upper) * upper
        )
        directions[JOINT_INDEX[f"{side}_elbow"]] = upper
        directions[[JOINT_INDEX[f"{side}_wrist"], JOINT_INDEX[f"{side}_finger"]]] = lower
    return directions


def rotate_poses(pose: Array, angle: Array | float) -> Array:
    """Poses rotated about the z axis, by one angle in radians each."""
    flat = (pose[..., 0] + 1j * pose[..., 1]) * np.exp(1j * np.asarray(angle))[..., None]
    return np.stack([flat.real, flat.imag, pose[..., 2]], axis=-1)


def compute_facing(pose: Array) -> Array:
    """The unit vector out of the chest."""
    right = pose[..., JOINT_INDEX["right_shoulder"], :] - pose[..., JOINT_INDEX["left_shoulder"], :]
    return normalise_vectors(
        np.cross(pose[..., JOINT_INDEX["chest"], :] - pose[..., JOINT_INDEX["pelvis"], :], right)
    )


# Metres from the neck: to the person's right, forward, and towards the crown.
_FACE = {
    "nose": (0, 0.115, 0.085),
    "right_eye": (0.032, 0.088, 0.122),
    "left_eye": (-0.032, 0.088, 0.122),
    "right_ear": (0.078, -0.005, 0.105),
    "left_ear": (-0.078, -0.005, 0.105),
}


def select_named_joints(pose: Array, names: Sequence[str]) -> Array:
    """Joints (..., len(names), 3), with the nose, eyes and ears placed on the head."""
    neck = pose[..., JOINT_INDEX["neck"], :]
    up = normalise_vectors(pose[..., JOINT_INDEX["head_top"], :] - neck)
    right = normalise_vectors(np.cross(pose[..., JOINT_INDEX["gaze"], :] - neck, up))
    axes = np.stack([right, np.cross(up, right), up], axis=-2)
    face = neck[..., None, :] + np.array(list(_FACE.values())) @ axes
    return select_joints(np.concatenate([pose, face], axis=-2), (*JOINT_INDEX, *_FACE), names)
