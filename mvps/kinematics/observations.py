"""One person's joints as the fit takes them: by name, in the ground frame, with their errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.geometry.ground import Ground
from mvps.geometry.vertical import compute_y_up_rotation
from mvps.kinematics.model import FOOT_JOINTS, LIMB_JOINTS, SIDES
from mvps.runtime.arrays import Array

_SIDED_JOINTS = (*LIMB_JOINTS["leg"], *LIMB_JOINTS["arm"], *FOOT_JOINTS, "ear")
_JOINT_NAMES = (
    *(f"{side}_{joint}" for joint in _SIDED_JOINTS for side in SIDES),
    *("pelvis", "nose", "neck", "head_top"),
)
_SUBSTITUTES = {
    "pelvis": "torso_bottom",
    "left_big_toe": "left_foot_index",
    "right_big_toe": "right_foot_index",
}
_MIN_CONFIDENCE = 0.01
_MEAN_DISTANCE_SIGMAS = 1.596  # the mean length of a 3D standard normal vector


@dataclass(frozen=True, eq=False)
class Observations:
    """``points`` (T, 3) are metres, NaN where unknown; ``sigmas`` (T,) are relative errors.

    ``error_sigma`` is the standard deviation, in metres along an axis, of a joint whose relative
    error is 1. It includes the detector's bias, and is 0 if the poses have no expected errors.
    """

    frames: Array
    timestamps: Array
    points: dict[str, Array]
    sigmas: dict[str, Array]
    error_sigma: float

    def select_rows(self, rows: slice) -> Observations:
        return replace(
            self,
            frames=self.frames[rows],
            timestamps=self.timestamps[rows],
            points={name: values[rows] for name, values in self.points.items()},
            sigmas={name: values[rows] for name, values in self.sigmas.items()},
        )

    def get_finite_mask(self, *names: str) -> Array:
        """(T,): whether all of those joints are known."""
        return np.isfinite(np.sum([self.points[name][:, 0] for name in names], axis=0))

    def build_targets(self, names: Sequence[str], noise: float) -> tuple[Array, Array]:
        """Points (T, M, 3) and their inverse standard deviations (T, M); 0 where unknown."""
        points = np.stack([self.points[name] for name in names], axis=1)
        sigmas = noise * np.column_stack([self.sigmas[name] for name in names])
        return np.nan_to_num(points), np.isfinite(points[..., 0]) / sigmas


def build_observations(poses: Poses, ground: Ground) -> Observations:
    """From one person's poses, in rising order of frame."""
    rotation, scale = compute_y_up_rotation(ground.up), METRES_PER_UNIT[poses.unit]
    relative_errors, error_sigma = _compute_relative_errors(poses)
    points, sigmas = {}, {}
    for name in _JOINT_NAMES:
        source = _SUBSTITUTES.get(name, name)
        source = source if source in poses.joint_names else name
        points[name], sigmas[name] = np.full((len(poses), 3), np.nan), np.ones(len(poses))
        if source in poses.joint_names:
            index = poses.joint_names.index(source)
            points[name] = (poses.joints[:, index] @ rotation.T - [0, ground.height, 0]) * scale
            points[name][~np.isfinite(points[name]).all(axis=1)] = np.nan
            sigmas[name] = relative_errors[:, index]
    # Detectors disagree on where the pelvis is, so the hips define it wherever they are known.
    if {"left_hip", "right_hip"} <= set(poses.joint_names):
        points["pelvis"] = (points["left_hip"] + points["right_hip"]) / 2
        sigmas["pelvis"] = np.maximum(sigmas["left_hip"], sigmas["right_hip"])
    return Observations(poses.frame, poses.frame / poses.fps, points, sigmas, error_sigma * scale)


def _compute_relative_errors(poses: Poses) -> tuple[Array, float]:
    """(T, J) about 1, and the standard deviation that 1 stands for, in the poses' unit."""
    relative_errors = np.fmax(poses.confidence, _MIN_CONFIDENCE) ** -0.5
    errors = poses.expected_error
    if errors is None or not (is_valid := errors > 0).any():
        return relative_errors, 0.0
    median_error = float(np.median(errors[is_valid]))
    relative_errors = np.where(is_valid, errors / median_error, relative_errors)
    return relative_errors, median_error / _MEAN_DISTANCE_SIGMAS
