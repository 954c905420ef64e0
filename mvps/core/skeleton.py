"""Skeletons as data: named joints in a tree, with typical bone lengths."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvps.runtime.arrays import Array


def get_mirror_joint(joint: str) -> str:
    """``left_knee`` for ``right_knee``; a joint on the midline is its own twin."""
    side, _, rest = joint.partition("_")
    return {"left": f"right_{rest}", "right": f"left_{rest}"}.get(side, joint)


def get_joint_kind(joint: str) -> str:
    """A joint's name without its side."""
    return joint.removeprefix("left_").removeprefix("right_")


def get_flip_indices(joints: Sequence[str]) -> Array:
    """For each joint, the index of its mirror image; its own where it has none."""
    index = {name: i for i, name in enumerate(joints)}
    return np.array([index.get(get_mirror_joint(name), i) for i, name in enumerate(joints)])


@dataclass(frozen=True)
class Skeleton:
    """``parents[j]`` is -1 for the root. ``lengths[j]`` is an adult's distance from joint j to
    its parent, in metres; NaN where unknown."""

    name: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    lengths: tuple[float, ...]

    @classmethod
    def from_bones(
        cls, name: str, joints: Sequence[str], bones: Mapping[str, tuple[str, float]]
    ) -> Skeleton:
        """``bones`` maps a joint to its parent and length. A left bone also gives the right."""
        both = {
            get_mirror_joint(j): (get_mirror_joint(p), length) for j, (p, length) in bones.items()
        }
        both.update(bones)
        parents = tuple(joints.index(both[j][0]) if j in both else -1 for j in joints)
        lengths = tuple(both[j][1] if j in both else np.nan for j in joints)
        return cls(name, tuple(joints), parents, lengths)

    @cached_property
    def twins(self) -> Array:
        """For each joint, the index of its mirror image."""
        return get_flip_indices(self.joints)

    @cached_property
    def order(self) -> Array:
        """The joints, with each parent before its children."""
        order = [j for j, parent in enumerate(self.parents) if parent < 0]
        for joint in order:
            order += [j for j, parent in enumerate(self.parents) if parent == joint]
        return np.array(order)

    @cached_property
    def limbs(self) -> list[Array]:
        """The left joints, grouped by where they leave the midline, parents first."""
        twins = self.twins
        limb_of: dict[int, int] = {}
        limbs: list[list[int]] = []
        for joint in self.order:
            if twins[joint] != joint and self.joints[joint].startswith("left_"):
                if self.parents[joint] not in limb_of:
                    limbs.append([])
                limb_of[joint] = limb_of.get(self.parents[joint], len(limbs) - 1)
                limbs[limb_of[joint]].append(joint)
        return [np.array(limb) for limb in limbs]

    @cached_property
    def bones(self) -> list[tuple[int, int]]:
        """(parent, child) pairs."""
        return [(parent, j) for j, parent in enumerate(self.parents) if parent >= 0]


def find_swappable_limbs(skeleton: Skeleton) -> list[Array]:
    """The skeleton's limbs, with a leg apart from the arm whose shoulder it hangs from."""
    leg = np.array([name == "left_hip" for name in skeleton.joints])
    for joint in skeleton.order[1:]:
        leg[joint] |= leg[skeleton.parents[joint]]
    parts = (part for limb in skeleton.limbs for part in (limb[leg[limb]], limb[~leg[limb]]))
    return [part for part in parts if len(part)]


_ARMS = {"left_elbow": ("left_shoulder", 0.29), "left_wrist": ("left_elbow", 0.25)}

BODY14 = Skeleton.from_bones(
    "body14",
    "right_ankle right_knee right_hip left_hip left_knee left_ankle right_wrist right_elbow "
    "right_shoulder left_shoulder left_elbow left_wrist neck head_top".split(),
    {
        "head_top": ("neck", 0.23),
        "left_shoulder": ("neck", 0.19),
        "left_hip": ("neck", 0.59),
        "left_knee": ("left_hip", 0.42),
        "left_ankle": ("left_knee", 0.41),
        **_ARMS,
    },
)

# Amin et al.'s ten parts, in MPII Cooking's order. The torso and the head have two points each.
UPPER_BODY = Skeleton.from_bones(
    "upper_body",
    "torso_top torso_bottom right_shoulder left_shoulder right_elbow left_elbow right_wrist "
    "left_wrist right_hand left_hand head_top neck".split(),
    {
        "head_top": ("neck", 0.23),
        "torso_top": ("neck", 0.08),
        "torso_bottom": ("neck", 0.58),
        "left_shoulder": ("neck", 0.19),
        "left_hand": ("left_wrist", 0.08),
        **_ARMS,
    },
)

# Joints that follow from others, as weights of those others.
_DERIVED = {
    "torso_top": {"left_shoulder": 0.5, "right_shoulder": 0.5},
    "torso_bottom": {"left_hip": 0.5, "right_hip": 0.5},
    "left_hand": {"left_wrist": 1.3, "left_elbow": -0.3},
    "right_hand": {"right_wrist": 1.3, "right_elbow": -0.3},
}


def select_joints(points: Array, names: Sequence[str], wanted: Sequence[str]) -> Array:
    """Points (..., len(names), D) as (..., len(wanted), D), by name.

    The torso's ends and the hands are derived where they are not given; other joints are NaN.
    """
    index = {name: i for i, name in enumerate(names)}
    selected = np.full((*points.shape[:-2], len(wanted), points.shape[-1]), np.nan)
    for j, name in enumerate(wanted):
        if name in index:
            selected[..., j, :] = points[..., index[name], :]
        elif (sources := _DERIVED.get(name)) and sources.keys() <= index.keys():
            selected[..., j, :] = sum(w * points[..., index[n], :] for n, w in sources.items())
    return selected
