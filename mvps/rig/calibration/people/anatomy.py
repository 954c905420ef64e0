"""What human anatomy contributes to a calibration: bones, scale, handedness and the vertical."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # submodules load on first use

from mvps.core.camera import Camera
from mvps.core.skeleton import get_joint_kind, select_joints
from mvps.core.statistics import compute_median
from mvps.core.take import Keypoints
from mvps.evidence.keypoints.human import SKELETONS, build_standing_pose, normalise_joint_name
from mvps.evidence.keypoints.sample import fit_skeleton
from mvps.geometry.points import normalise_vectors
from mvps.rig.calibration.world import estimate_up_from_cameras
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import read_rows
from mvps.runtime.errors import InputError

AVERAGE_HEIGHT = 1.70  # metres, of adults of both sexes
_STANDING_POSE_HEIGHT = 1.75  # metres, of `build_standing_pose`
_JOINT_KINDS = "nose shoulder elbow wrist hip knee ankle heel big_toe foot_index".split()
_LIMB_BONES = "shoulder elbow", "elbow wrist", "shoulder hip", "hip knee", "knee ankle"
_MIN_BONE_COUNT = 4
_LIFT_HEIGHT = 0.1  # metres by which a foot is raised when it bears clearly less weight
_MAX_DISAGREEMENT = np.radians(12)
_SIDES = "left", "right"


@dataclass(frozen=True)
class Anatomy:
    """The joints that calibration uses: their ``names``, and their ``indices`` in the keypoints."""

    names: tuple[str, ...]
    indices: list[int]

    @cached_property
    def bones(self) -> Array:
        """Index pairs (L, 2) into ``names``."""
        pairs = [[f"{s}_{kind}" for kind in bone.split()] for bone in _LIMB_BONES for s in _SIDES]
        present = [pair for pair in pairs if set(pair) <= set(self.names)]
        return np.array([[self.names.index(name) for name in pair] for pair in present], int)

    def measure_bones(self, points: Array) -> Array:
        """Lengths (..., L) of poses (..., J, 3)."""
        first, second = self.bones.T
        return np.asarray(np.linalg.norm(points[..., first, :] - points[..., second, :], axis=-1))

    def estimate_height(self, points: Array) -> float:
        """The standing height of one person's poses (N, J, 3); NaN if no bone is known."""
        lengths = compute_median(self.measure_bones(points), axis=0)
        standard = self.measure_bones(build_standing_pose(self.names))
        if not (is_known := np.isfinite(lengths)).any():
            return np.nan
        return float(_STANDING_POSE_HEIGHT * lengths[is_known].sum() / standard[is_known].sum())

    def compute_handedness(self, points: Array) -> float:
        """From 1 to -1: whether noses, knees and toes point forwards or, if mirrored, backwards.
        Without those joints it is 1."""
        shoulders, hips, knees, ankles, toes, tips = (
            select_joints(points, self.names, [f"{side}_{kind}" for side in _SIDES])
            for kind in ("shoulder", "hip", "knee", "ankle", "big_toe", "foot_index")
        )
        left = shoulders[:, 0] - shoulders[:, 1]
        forward = normalise_vectors(np.cross(left, (shoulders - hips).mean(axis=1)))
        nose = select_joints(points, self.names, ["nose"]) - shoulders.mean(axis=1, keepdims=True)
        cues = np.hstack([nose, knees - (hips + ankles) / 2, toes - ankles, tips - ankles])
        advances = np.einsum("ncd,nd->nc", cues, forward)
        total = np.nansum(np.abs(advances))
        return float(np.nansum(advances) / total) if total else 1.0

    def estimate_up(self, points: Array, cameras: Sequence[Camera]) -> Array:
        """The vertical: on average, the centre of mass is above the supporting feet. The cameras
        contribute if they are about level."""
        shoulders, hips, knees, ankles = (
            select_joints(points, self.names, [f"{side}_{kind}" for side in _SIDES])
            for kind in ("shoulder", "hip", "knee", "ankle")
        )
        up = compute_median((shoulders - hips).mean(axis=1), axis=0)
        camera_up = estimate_up_from_cameras(cameras)
        if not np.isfinite(up).all():
            return camera_up
        centres = (0.35 * shoulders + 0.45 * hips + 0.15 * knees + 0.05 * ankles).mean(axis=1)
        is_whole = np.isfinite(centres[:, 0])
        legs = centres[is_whole, None] - ankles[is_whole]
        if is_whole.any():
            up = compute_median(legs.mean(axis=1), axis=0)
            for _ in range(5):
                loads = scipy.special.softmax(legs @ normalise_vectors(up) / _LIFT_HEIGHT, axis=1)
                up = compute_median((loads[..., None] * legs).sum(axis=1), axis=0)
        up = normalise_vectors(up)
        return normalise_vectors(up + camera_up * (up @ camera_up > np.cos(_MAX_DISAGREEMENT)))


def identify_anatomy(keypoints: Keypoints) -> Anatomy:
    """By the joints' names, or else by the known joint order whose proportions fit best."""
    joint_count = keypoints.points.shape[1]
    names: Sequence[str] = [normalise_joint_name(name) for name in keypoints.joint_names or ()]
    orders = [skeleton for skeleton in SKELETONS.values() if len(skeleton.joints) == joint_count]
    if not names and orders:
        rows = np.arange(0, len(keypoints.points), len(keypoints.points) // 1000 + 1)
        poses = read_rows(keypoints.points, rows) * [1, 1, 0]
        names = min(orders, key=lambda skeleton: fit_skeleton(poses, skeleton)[1]).joints
    indices = [index for index, name in enumerate(names) if get_joint_kind(name) in _JOINT_KINDS]
    anatomy = Anatomy(tuple(names[index] for index in indices), indices)
    if len(anatomy.bones) < _MIN_BONE_COUNT:
        raise InputError(
            f"the keypoints' {joint_count} joints are not those of a person with shoulders, elbows "
            "and wrists or hips, knees and ankles: calibrate from a board with --board"
        )
    return anatomy
