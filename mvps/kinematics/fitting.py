"""From a result's poses to each person's fitted motion, in one ground frame."""

from __future__ import annotations

import numpy as np

from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import select_joints
from mvps.evidence.keypoints.human import is_human
from mvps.geometry.ground import Ground, estimate_floor_height, estimate_ground
from mvps.geometry.points import normalise_vectors
from mvps.geometry.vertical import Up, choose_up, format_up_axis
from mvps.kinematics.model import build_body_model
from mvps.kinematics.motion import BodyMotion, fit_body_motion
from mvps.kinematics.observations import build_observations
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

# Within these tolerances the calibration's own floor is kept: it is more accurate than a
# detector's feet, and the TRC export uses it.
_MAX_TILT = np.radians(3)
_MAX_HEIGHT = 0.08  # metres


def has_human_skeleton(poses: Poses) -> bool:
    """Whether the joints are a person's. A quadruped may have shoulders and hips too, but also has
    joints that a person lacks."""
    names = set(poses.joint_names) - {"torso_top", "torso_bottom"}
    has_trunk = any({f"left_{joint}", f"right_{joint}"} <= names for joint in ("hip", "shoulder"))
    return has_trunk and poses.unit in METRES_PER_UNIT and all(map(is_human, names))


def resolve_ground(poses: Poses, up: Up) -> Ground:
    """The calibration's floor, unless the feet show another."""
    vertical = choose_up(poses, up)
    if (ground := estimate_ground(poses, vertical)) is None:
        return Ground(vertical, 0.0)
    # On a ramp the feet show a tilted floor, but people still stand along the calibration's axis.
    body_axis = _compute_body_axis(poses)
    if ground.up @ vertical < np.cos(_MAX_TILT) and ground.up @ body_axis > vertical @ body_axis:
        return ground
    height = estimate_floor_height(poses, vertical)
    return Ground(
        vertical, height if abs(height) * METRES_PER_UNIT[poses.unit] > _MAX_HEIGHT else 0
    )


def describe_ground(ground: Ground) -> str:
    return (
        f"Y is the calibration's {format_up_axis(ground.up)}, and the floor, Y 0, "
        f"is at {ground.height:.3f} along it."
    )


def fit_person(poses: Poses, ground: Ground) -> BodyMotion:
    """``poses`` are one person's, in any order; the motion is in rising order of frame."""
    if not has_human_skeleton(poses):
        raise InputError(
            "a rigid-segment model needs a human skeleton with both hips or both shoulders, in "
            f"metres; got {len(poses.joint_names)} joints such as {poses.joint_names[0]!r} in "
            f"unit {poses.unit!r}. Export angles or csv instead"
        )
    poses = poses.select(np.argsort(poses.frame))
    if (is_repeated := np.diff(poses.frame) == 0).any():
        frame = poses.frame[is_repeated.argmax()]
        raise InputError(f"person {poses.person[0]} has several rows for frame {frame}")
    observations = build_observations(poses, ground)
    return fit_body_motion(build_body_model(observations.points), observations)


def _compute_body_axis(poses: Poses) -> Array:
    names = [f"{side}_{joint}" for joint in ("shoulder", "ankle") for side in ("left", "right")]
    points = select_joints(poses.joints[:: len(poses) // 2000 + 1], poses.joint_names, names)
    return normalise_vectors(np.nansum(np.array([1, 1, -1, -1]) @ points, axis=0))
