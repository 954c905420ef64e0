"""Simulated 2D detections of a scene, with a detector's faults. Nothing is rendered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.skeleton import get_flip_indices, get_joint_kind
from mvps.core.take import Keypoints, Take
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.jit import kernel
from mvps.synthetic.figure import JOINT_INDEX, select_named_joints
from mvps.synthetic.motion import Motion
from mvps.synthetic.scene import Scene
from mvps.synthetic.settings import Setting, stage

COCO17 = ("nose",) + tuple(
    f"{side}_{joint}"
    for joint in "eye ear shoulder elbow wrist hip knee ankle".split()
    for side in ("left", "right")
)

# Occlusion is tested on spheres: (from, to, count, radius in metres) along the figure.
_SPHERE_CHAINS = [("pelvis", "chest", 4, 0.15), ("neck", "head_top", 1, 0.1)] + [
    (f"{side}_{start}", f"{side}_{end}", 4, radius)
    for side in ("left", "right")
    for start, end, radius in (
        ("hip", "knee", 0.08),
        ("knee", "ankle", 0.06),
        ("shoulder", "elbow", 0.05),
        ("elbow", "wrist", 0.04),
    )
]
_POINT_WEIGHTS = dict(zip(JOINT_INDEX, np.eye(len(JOINT_INDEX)), strict=True))
_SPHERE_WEIGHTS = np.concatenate(
    [
        np.linspace(_POINT_WEIGHTS[a], _POINT_WEIGHTS[b], 2 * n + 1)[1::2]
        for a, b, n, _ in _SPHERE_CHAINS
    ]
)
_RADII = np.array([radius for _, _, n, radius in _SPHERE_CHAINS for _ in range(n)])
_MAX_BODY_EXTENT = 2.6  # metres: no two spheres of one person are further apart
_MIN_JOINTS = 4  # a detector reports nobody on fewer


@dataclass(frozen=True)
class Faults:
    """``noise`` is the standard deviation in metres at the person, per axis; it is half as large
    again behind their own body and three times as large behind someone else. Half of its
    variance lasts for some frames. The rest are probabilities."""

    noise: float = 0.015
    outlier: float = 0.01  # a joint lands about 0.25 m off
    missed_joint: float = 0.02
    missed_if_covered: float = 0.6  # a joint behind someone else
    missed_person: float = 0.03  # and anyone with under 30% of their joints uncovered
    swap: float = 0.03  # left and right exchanged: the whole body, the arms or the legs
    merge: float = 0.1  # a covered person's arm or leg is taken from their nearest neighbour
    false_person: float = 0.1  # for each image


NO_FAULTS = Faults(0, 0, 0, 0, 0, 0, 0, 0)


@kernel
def compute_occlusion(joints: Array, spheres: Array, radii: Array) -> Array:
    """For joints (F, P, J, 3) and spheres (F, P, B, 3) relative to a camera: 0 where a joint is
    visible, 1 behind its own body and 2 behind someone else."""
    levels = np.zeros(joints.shape[:3], np.int64)
    for f, p, j in np.ndindex(joints.shape[:3]):
        x, y, z = joints[f, p, j]
        distance = np.sqrt(x * x + y * y + z * z)
        for q in range(spheres.shape[1]):
            for b in range(len(radii)):
                u, v, w = spheres[f, q, b, 0], spheres[f, q, b, 1], spheres[f, q, b, 2]
                along = (u * x + v * y + w * z) / distance
                squared_distance = u * u + v * v + w * w - along * along
                if not squared_distance < _MAX_BODY_EXTENT**2:
                    break
                # The margin leaves out the flesh around the joint itself.
                if squared_distance < radii[b] ** 2 and 0 < along < distance - radii[b] - 0.05:
                    levels[f, p, j] = max(levels[f, p, j], 1 if q == p else 2)
    return levels


def simulate_keypoints(
    scene: Scene, joint_names: Sequence[str] = COCO17, faults: Faults | None = None, seed: int = 0
) -> Keypoints:
    """Detections in every frame and view, in no order of people. Only people hide people."""
    rng, faults = np.random.default_rng(seed), faults or Faults()
    joints, spheres = select_named_joints(scene.poses, joint_names), _SPHERE_WEIGHTS @ scene.poses
    rows = []
    for view, camera in enumerate(scene.cameras):
        level = compute_occlusion(joints - camera.centre, spheres - camera.centre, _RADII)
        points = _simulate_detections(rng, camera, joints, level, faults)
        _add_association_faults(rng, points, level, joint_names, faults)
        points = np.concatenate(
            [points, _simulate_false_people(rng, camera, joints, faults)], axis=1
        )
        frame, person = np.nonzero((points[..., 2] > 0).sum(axis=-1) >= _MIN_JOINTS)
        rows.append((points[frame, person], scene.frames[frame], np.full(len(frame), view)))
    points, frame, views = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = rng.permutation(len(frame))
    return Keypoints(points[order], frame[order], views[order], tuple(joint_names))


def _simulate_detections(
    rng: Generator, camera: Camera, joints: Array, level: Array, faults: Faults
) -> Array:
    """(F, P, J, 3) pixels and confidence, which is 0 for what was missed."""
    correlated = rng.normal(size=joints.shape)
    for frame in range(1, len(correlated)):
        correlated[frame] = 0.8 * correlated[frame - 1] + 0.6 * correlated[frame]
    sigmas = faults.noise * np.array([1, 1.5, 3])[level, None]
    error = sigmas * (correlated + rng.normal(size=joints.shape)) / np.sqrt(2)
    is_outlier = rng.random(level.shape) < faults.outlier
    error[is_outlier] = rng.normal(0, 0.2, (is_outlier.sum(), 3))
    confidence = rng.normal(np.array([0.85, 0.65, 0.35])[level] - 0.2 * is_outlier, 0.1).clip(
        0.05, 1
    )
    missed = np.where(level == 2, faults.missed_if_covered, faults.missed_joint)
    keep_mask = camera.sees(joints + error) & (rng.random(level.shape) >= missed)
    if faults.missed_person:
        is_detected = rng.random(level.shape[:2]) >= faults.missed_person
        keep_mask &= (is_detected & ((level < 2).mean(axis=-1) >= 0.3))[..., None]
    return np.concatenate(
        [camera.project(joints + error), (confidence * keep_mask)[..., None]], axis=-1
    )


def _add_association_faults(
    rng: Generator, points: Array, level: Array, names: Sequence[str], faults: Faults
) -> None:
    """Merge overlapping people and swap sides, in place."""
    flip_indices, kinds = get_flip_indices(names), [get_joint_kind(name) for name in names]
    arms = np.isin(kinds, ["shoulder", "elbow", "wrist"])
    legs = np.isin(kinds, ["hip", "knee", "ankle"])
    left = np.char.startswith(list(names), "left_")
    covered = (level == 2).any(axis=-1)
    for frame, person in np.argwhere(covered & (rng.random(covered.shape) < faults.merge)):
        distances = np.linalg.norm(points[frame, :, :, :2] - points[frame, person, :, :2], axis=-1)
        distances = np.nan_to_num(np.median(distances, axis=-1), nan=np.inf)
        distances[person] = np.inf
        limb = (arms, legs)[rng.integers(2)] & (left == (rng.random() < 0.5))
        if np.isfinite(distances.min()):
            points[frame, person, limb] = points[frame, distances.argmin(), limb]
    for frame, person in np.argwhere(rng.random(covered.shape) < faults.swap):
        part = (slice(None), slice(None), arms, legs)[rng.integers(4)]
        points[frame, person, part] = points[frame, person, flip_indices][part]


def _simulate_false_people(rng: Generator, camera: Camera, joints: Array, faults: Faults) -> Array:
    """(F, 1, J, 3): occasional noisy copies of a person, at a random position."""
    frames, people = joints.shape[:2]
    copied = joints[rng.integers(frames, size=frames), rng.integers(people, size=frames)]
    copied = copied + rng.normal(0, (1.5, 1.5, 0.3), (frames, 1, 3))
    copied += rng.normal(0, 0.06, copied.shape)
    keep_mask = camera.sees(copied) & (rng.random(copied.shape[:2]) < 0.75)
    keep_mask &= rng.random((frames, 1)) < faults.false_person
    return np.dstack([camera.project(copied), rng.uniform(0.1, 0.7, keep_mask.shape) * keep_mask])[
        :, None
    ]


def crowd_scene(
    people: int = 10,
    cameras: int = 8,
    frames: int = 100,
    fps: float = 25,
    motion: Motion | None = None,
    seed: int = 0,
    come_and_go: bool = False,
) -> Scene:
    """A ring of full-HD cameras around a floor with about 2.5 square metres for each person."""
    if people < 1:
        raise InputError(f"people must be at least 1, got {people}")
    if cameras < 2:
        raise InputError(f"cameras must be at least 2, got {cameras}")
    if not fps > 0:
        raise InputError(f"fps must be greater than 0, got {fps}")
    radius = max(1.5, 0.9 * people**0.5)
    setting = Setting(people, radius, cameras, radius + 4, (1920, 1080), 1100, (2.2, 3.6), fps=fps)
    return stage("crowd", frames, seed, motion, setting=replace(setting, come_and_go=come_and_go))


def keypoint_take(
    scene: Scene, joint_names: Sequence[str] = COCO17, faults: Faults | None = None, seed: int = 0
) -> tuple[Take, Poses]:
    """A take of simulated detections with no footage, and the truth for the same joints."""
    keypoints = simulate_keypoints(scene, joint_names, faults, seed)
    notes = ["These keypoints are simulated."]
    take = replace(scene.take(), footage=None, keypoints=keypoints, notes=notes)
    return take, scene.truth(joint_names)
