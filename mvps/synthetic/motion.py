"""The motion of rendered people: CMU motion capture, or a procedural walk that needs no data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic import figure
from mvps.synthetic.figure import ANKLES, FIGURE, JOINT_INDEX, UP

_CMU_BONES = {
    "hip": "hipjoint",
    "knee": "femur",
    "ankle": "tibia",
    "toe": "toes",
    "shoulder": "clavicle",
    "elbow": "humerus",
    "wrist": "radius",
    "finger": "fingers",
}
_CORRUPT_FRAME_COUNTS = {"03_02": 14, "16_15": 1}  # frames to drop from the start of a clip


@dataclass(frozen=True, eq=False)
class Motion:
    """``poses`` (N, 22, 3) of :mod:`mvps.synthetic.figure`, with the ``clip`` and ``subject``
    (N,) of each. A clip's frames are consecutive, at ``fps``."""

    poses: Array
    clip: Array
    subject: Array
    fps: float

    @property
    def joints(self) -> Array:
        """BODY14 joints (N, 14, 3), in metres with z up."""
        return self.poses[:, figure.BODY]

    @cached_property
    def weights(self) -> Array:
        """A probability for each frame, such that no long clip or busy subject dominates."""
        weights = np.bincount(self.clip)[self.clip] ** -0.5
        weights /= np.bincount(self.subject, weights)[self.subject] ** 0.5
        return np.asarray(weights / weights.sum())


def load_mocap(path: str | Path) -> Motion:
    """Read ``cmu_30hz.npz``. Bones keep their directions and get a labelled adult's lengths,
    varied by clip: CMU's own skeletons have short forearms and no crown."""
    try:
        with open(path, "rb") as stream, np.load(stream) as file:
            names = list(file["bone_names"])
            points = file["joints_mm"][..., [2, 0, 1]] / 1000
            head_rotations = file["global_rotvec_x1000"][:, names.index("head")] / 1000
            clip = np.repeat(np.arange(len(file["clip_length"])), file["clip_length"])
            subject, fps = file["clip_subject"][clip], float(file["fps"])
            starts = file["clip_start"] + [
                _CORRUPT_FRAME_COUNTS.get(name, 0) for name in file["clip_names"]
            ]
    except (OSError, KeyError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path}: cannot read CMU motion capture: {error}") from error
    bones = dict(zip(names, points.swapaxes(0, 1), strict=True))
    directions = _compute_cmu_directions(bones, head_rotations, subject)
    poses = np.empty_like(directions)
    lowest = np.minimum(bones["ltibia"][:, 2], bones["rtibia"][:, 2])
    rng = np.random.default_rng(0)
    for clip_index in range(len(starts)):
        rows = clip == clip_index
        position = np.column_stack([bones["root"][rows, :2], lowest[rows]])
        position[:, 2] = np.maximum(position[:, 2] - np.percentile(position[:, 2], 10), 0)
        lengths = figure.sample_lengths(rng, rng.normal(1, 0.035))
        poses[rows] = figure.assemble_pose(directions[rows], lengths) + position[:, None]
    keep_mask = np.arange(len(clip)) >= starts[clip]
    return Motion(poses[keep_mask], clip[keep_mask], subject[keep_mask], fps)


def _compute_cmu_directions(
    bones: dict[str, Array], head_rotations: Array, subject: Array
) -> Array:
    from scipy.spatial.transform import Rotation

    pose = np.zeros((len(subject), len(JOINT_INDEX), 3))
    for side in ("left", "right"):
        for joint, bone in _CMU_BONES.items():
            pose[:, JOINT_INDEX[f"{side}_{joint}"]] = bones[side[0] + bone]
    pose[:, JOINT_INDEX["pelvis"]] = (bones["lhipjoint"] + bones["rhipjoint"]) / 2
    pose[:, JOINT_INDEX["chest"]] = (bones["lclavicle"] + bones["rclavicle"]) / 2
    pose[:, JOINT_INDEX["waist"]] = (
        pose[:, JOINT_INDEX["pelvis"]] + bones["lowerback"] + bones["thorax"]
    ) / 3
    directions, forward = figure.compute_bone_directions(pose), figure.compute_facing(pose)
    directions[:, [JOINT_INDEX["waist"], JOINT_INDEX["chest"]]] += (
        0.07 * forward[:, None]
    )  # CMU's hips sit forward
    head = Rotation.from_rotvec(head_rotations).as_matrix()[:, [2, 0, 1]]
    directions[:, JOINT_INDEX["gaze"]] = head[..., 2]
    neck = normalise_vectors(bones["head"] - pose[:, JOINT_INDEX["chest"]])
    # Marker placement tilts each subject's head its own way; restore the usual forward lean.
    for name, direction, lean in (("neck", neck, 0.32), ("head_top", head[..., 1], 0.16)):
        for person in np.unique(subject):
            rows = subject == person
            median_lean = np.median((direction[rows] * forward[rows]).sum(axis=-1))
            directions[rows, JOINT_INDEX[name]] = (
                direction[rows] + (lean - median_lean) * forward[rows]
            )
    # CMU's collar bones are rigid, but real shoulders rise with the arm.
    spine = directions[:, JOINT_INDEX["chest"]]
    for side in ("left", "right"):
        raised = (directions[:, JOINT_INDEX[f"{side}_elbow"]] * spine).sum(axis=-1, keepdims=True)
        directions[:, JOINT_INDEX[f"{side}_shoulder"]] += 0.22 * np.maximum(raised + 0.3, 0) * spine
    return directions


def _build_direction(swing: Array, spread: Array | float) -> Array:
    """Down, swung towards +y and then spread towards +x, in radians."""
    across = np.sin(spread) + 0 * swing
    return np.stack([across, np.cos(spread) * np.sin(swing), -np.cos(spread) * np.cos(swing)], -1)


def simulate_walk(
    rng: np.random.Generator, timestamps: Array, travelled: Array, speed: Array
) -> Array:
    """Bone directions (N, 22, 3) of someone who faces +y, walks or stands, and gestures at times.

    ``travelled`` (N,) is in metres and ``speed`` (N,) in metres a second.
    """

    def sample_oscillation() -> Array:
        return np.sin(timestamps * rng.uniform(0.5, 1.8) + rng.uniform(0, 2 * np.pi))

    phase = 2 * np.pi * (travelled / 1.3 + rng.random())  # two steps cover 1.3 m
    amplitude = np.clip(speed / 1.1, 0, 1.15)
    zero = np.zeros_like(phase)
    bones = {"waist": -_build_direction(zero - 0.02, 0.03 * sample_oscillation())}
    bones["chest"] = -_build_direction(
        -0.04 - 0.05 * sample_oscillation(), 0.03 * sample_oscillation()
    )
    bones["neck"] = -_build_direction(
        -0.3 - 0.1 * sample_oscillation(), 0.04 * sample_oscillation()
    )
    bones["head_top"] = -_build_direction(
        -0.14 - 0.16 * sample_oscillation(), 0.06 * sample_oscillation()
    )
    bones["gaze"] = _build_direction(zero + np.pi / 2, 0.5 * sample_oscillation())
    stance = rng.uniform(0, 0.11) * (1 - amplitude) - 0.025 * amplitude
    for side, sign in (("right", 1), ("left", -1)):
        step, lift = sign * amplitude * np.sin(phase), sign * np.cos(phase + 0.45)
        thigh = 0.03 + 0.1 * amplitude + 0.36 * step
        shin = thigh - 0.1 - amplitude * (0.1 + 0.85 * np.maximum(lift, 0) ** 2)
        gesture = np.maximum(sample_oscillation() - 0.2, 0) * rng.uniform(0.3, 1.25)
        arm = -0.05 - 0.25 * step + gesture**2 * rng.uniform(0, 1.7)
        forearm = arm + rng.uniform(0.15, 0.45) + 1.7 * gesture
        spread = sign * (rng.uniform(0.08, 0.2) + 0.4 * gesture * rng.random())
        bones[f"{side}_hip"] = _build_direction(zero + np.pi / 2, sign * (np.pi / 2 - 0.08 * step))
        bones[f"{side}_shoulder"] = _build_direction(
            zero + np.pi / 2, sign * (np.pi / 2 + 0.08 * step)
        )
        bones[f"{side}_knee"] = _build_direction(thigh, sign * stance)
        bones[f"{side}_ankle"] = _build_direction(shin, sign * stance)
        bones[f"{side}_toe"] = _build_direction(1.33 + 0.8 * shin, sign * rng.uniform(0.05, 0.35))
        bones[f"{side}_elbow"] = _build_direction(arm, spread)
        bones[f"{side}_wrist"] = _build_direction(
            forearm, sign * (0.05 - gesture * rng.uniform(-0.4, 1))
        )
        bones[f"{side}_finger"] = bones[f"{side}_wrist"]
    bones["pelvis"] = zero[:, None] * UP
    return np.stack([bones[name] for name in FIGURE.joints], axis=1)


def sample_pose(rng: np.random.Generator, motion: Motion | None, lengths: Array) -> Array:
    """One pose on the floor at the origin, facing anywhere. Three in ten just stand or walk."""
    if motion is None or rng.random() < 0.3:
        speed = rng.uniform(0.4, 1.4, 1) * (rng.random() < 0.5)
        directions = simulate_walk(rng, np.zeros(1), np.zeros(1), speed)[0]
    else:
        directions = figure.compute_bone_directions(rng.choice(motion.poses, p=motion.weights))
    if rng.random() < 0.5:
        directions = figure.mirror_pose(directions)
    # Recorded arms mostly hang, which would teach that a torso's outline is an arm.
    if rng.random() < 0.5:
        directions = figure.sample_arm_directions(rng, directions)
    if rng.random() < 0.7:
        directions = figure.perturb_directions(rng, directions)
    pose = figure.assemble_pose(directions, lengths)
    pose[:, 2] += max(0, pose[ANKLES, 2].min() - figure.ANKLE_HEIGHT - pose[:, 2].min())
    return figure.rotate_poses(pose, rng.uniform(0, 2 * np.pi))
