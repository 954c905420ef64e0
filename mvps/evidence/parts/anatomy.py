"""How a skeleton's joints become parts: their axes, their sides and their classifiers' names."""

import numpy as np

from mvps.core.skeleton import Skeleton, get_joint_kind
from mvps.runtime.arrays import Array

TORSO_BASE = ("hip", "torso_bottom")
_TORSO_KINDS = ("neck", "shoulder", "torso_top", *TORSO_BASE)
_MIN_STICK_LENGTH = 0.2  # metres: a shorter bone has no distinct appearance between its joints

# The facing direction is classified around these joints.
FACING_KINDS = ("neck", "hip", "ankle")
FACING_AXES = ("front", "right")  # towards the camera, and towards the image's right


def get_classifier_names(skeleton: Skeleton, joint: int) -> tuple[str, str, str | None]:
    """The joint's oriented and upright classifiers, and the stick one of its bone."""
    name = skeleton.joints[joint]
    has_stick = skeleton.lengths[joint] >= _MIN_STICK_LENGTH
    stick = f"stick/{get_joint_kind(name)}" if has_stick else None
    return f"joint/{get_joint_kind(name)}", f"upright/{name}", stick


def find_joints_of_kind(skeleton: Skeleton, *kinds: str) -> list[int]:
    return [j for j, name in enumerate(skeleton.joints) if get_joint_kind(name) in kinds]


def get_torso_mask(skeleton: Skeleton) -> Array:
    """Which joints are oriented with the torso, not with their own bone."""
    return np.array([get_joint_kind(name) in _TORSO_KINDS for name in skeleton.joints])


def get_arm_mask(skeleton: Skeleton) -> Array:
    """Which joints end an upper arm or a forearm."""
    return np.array([get_joint_kind(name) in ("elbow", "wrist") for name in skeleton.joints])


def find_free_limbs(skeleton: Skeleton) -> list[Array]:
    """The joints of each left limb that are not on the torso."""
    return [limb[~get_torso_mask(skeleton)[limb]] for limb in skeleton.limbs]


def compute_torso_ends(skeleton: Skeleton, joints: Array) -> tuple[Array, Array]:
    """The middle of the shoulders, and of the torso's base, for joints (..., J, D)."""
    top = joints[..., find_joints_of_kind(skeleton, "shoulder"), :].mean(axis=-2)
    return top, joints[..., find_joints_of_kind(skeleton, *TORSO_BASE), :].mean(axis=-2)


def compute_torso_direction(skeleton: Skeleton, joints: Array) -> Array:
    """From the shoulders to the torso's base (..., 2). An image's +y where the base is unknown:
    a person who is labelled only from the waist up is almost always upright."""
    top, base = compute_torso_ends(skeleton, joints)
    return np.where(np.isnan(base), (0.0, 1.0), base - top)


def compute_part_axes(skeleton: Skeleton, joints: Array) -> Array:
    """The direction (..., J, D) that each joint's part lies along, away from the root."""
    top, base = compute_torso_ends(skeleton, joints)
    along_bone = joints - joints[..., skeleton.parents, :]
    return np.where(get_torso_mask(skeleton)[:, None], (base - top)[..., None, :], along_bone)


def compute_leftward_offset(skeleton: Skeleton, joints: Array, joint: int) -> Array:
    """How far a left joint lies from its mirror joint; positive in a front view."""
    down = compute_torso_direction(skeleton, joints)
    lateral = joints[..., joint, :] - joints[..., skeleton.twins[joint], :]
    cross_product = lateral[..., 0] * down[..., 1] - lateral[..., 1] * down[..., 0]
    return np.asarray(cross_product / (np.linalg.norm(down, axis=-1) + 1e-9))


def convert_to_observer_centric(skeleton: Skeleton, joints: Array) -> Array:
    """2D joints (N, J, 2), with sides assigned per limb as in a front view."""
    converted = joints.copy()
    for limb in skeleton.limbs:
        is_back_view = compute_leftward_offset(skeleton, joints, limb[0]) < 0
        pair_indices = np.concatenate([limb, skeleton.twins[limb]])
        converted[np.ix_(is_back_view, pair_indices)] = joints[
            np.ix_(is_back_view, skeleton.twins[pair_indices])
        ]
    return converted
