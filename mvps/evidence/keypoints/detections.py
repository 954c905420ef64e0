"""2D detections as evidence: cast rays, group detections into people, propose candidates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # whose modules load when they are first used

from mvps.core.camera import Camera
from mvps.core.skeleton import Skeleton, find_swappable_limbs, get_joint_kind
from mvps.evidence.keypoints.association import (
    Groups,
    Model,
    associate_detections,
    measure_pose,
    score_detections,
)
from mvps.evidence.keypoints.candidates import propose_candidates
from mvps.evidence.keypoints.human import build_forward_weights, build_standing_pose
from mvps.evidence.keypoints.rays import Rays, Rig, cast_rays
from mvps.evidence.protocol import Body, Candidates, Expected, Factors
from mvps.geometry.triangulation import triangulate
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

Associate: TypeAlias = Callable[[Sequence[Camera], Array, Array], Array]

DEFAULT_NOISE = 0.02  # metres at the subject; a good detector's deviation per axis
FACTORS = Factors(
    state_count=12,
    correspondence=1.0,
    appearance=0.0,
    bones=1.0,
    time=1.0,
    missing_bone_cost=3.0,
    overlap_cost=8.0,
    overlap_sigmas=0.05,  # penalises reusing one keypoint, but not two nearby keypoints
    min_view_support=0.0,
    new_person_threshold=0.5,
    tracked_person_threshold=-1.0,  # penalises reusing a keypoint, but not two nearby keypoints
    single_view_timeout=6.0,
    predict_from_parent=True,
    max_mirror_cost=3.5,  # a mirror joint may be absent, but not coincident
)
_BONE_VARIATION = 0.12  # relative deviation of a detected bone, at a given body size
_HEAD_TOLERANCE = 0.07  # metres by which the head-to-trunk distance varies
_LIMB_JOINT_KINDS = {"shoulder", "elbow", "wrist", "hip", "knee", "ankle"}
_MAX_CORE_JOINTS = 16  # more would slow association with little gain


class Frame(NamedTuple):
    """x, y and confidence (N, J, 3), float32, and each detection's view (N,), ascending."""

    points: Array
    view: Array


def pack_rig(cameras: Sequence[Camera]) -> Rig:
    rows = [
        (c.lens, c.rotation, c.centre, 1 / c.focal, c.size or (np.inf, np.inf)) for c in cameras
    ]
    return Rig(*(np.array(column, float) for column in zip(*rows, strict=True)))


def select_core_joints(skeleton: Skeleton) -> Array:
    """Return the joints for association: a human's limbs and root, else those near the root."""
    limbs = [
        j for j, name in enumerate(skeleton.joints) if get_joint_kind(name) in _LIMB_JOINT_KINDS
    ]
    has_limbs = len(limbs) >= len(_LIMB_JOINT_KINDS)
    return np.unique(
        [skeleton.order[0], *limbs] if has_limbs else skeleton.order[:_MAX_CORE_JOINTS]
    )


def body_of(skeleton: Skeleton, noise: float, human: bool) -> Body:
    """Build the 3D body prior from a skeleton's bone lengths."""
    length, kinds = np.array(skeleton.lengths), [get_joint_kind(name) for name in skeleton.joints]
    pose = build_standing_pose(skeleton.joints)
    has_width = (
        np.isin(kinds, ["shoulder", "hip"]) & human & (skeleton.twins != np.arange(len(kinds)))
    )
    width = np.where(has_width, np.linalg.norm(pose - pose[skeleton.twins], axis=1), np.nan)
    is_head = np.isin(kinds, ["nose", "eye", "ear", "head"])
    tolerance = np.hypot(
        1.5 * noise, _HEAD_TOLERANCE * (is_head != is_head[list(skeleton.parents)])
    )
    spreads = (
        np.hypot(_BONE_VARIATION * np.nan_to_num(length), tolerance),
        np.hypot(2 * _BONE_VARIATION * width, tolerance),
    )
    forward = build_forward_weights(skeleton.joints) * human
    return Body(length, spreads[0], width, spreads[1], forward)


class KeypointEvidence:
    """Proposes candidates from a :class:`Frame`. Cameras are in metres.

    ``associate(cameras, points, view)`` replaces the built-in association. It returns a label (N,)
    for each detection, equal for one person's detections, or -1 to ignore a detection.
    """

    tells_sides = True

    def __init__(
        self,
        cameras: Sequence[Camera],
        skeleton: Skeleton,
        noise: float = DEFAULT_NOISE,
        human: bool = True,
        associate: Associate | None = None,
    ) -> None:
        self.skeleton, self.body, self.factors = skeleton, body_of(skeleton, noise, human), FACTORS
        self._cameras, self._rig, self._associate = cameras, pack_rig(cameras), associate
        self.noise, parents = noise, np.array(skeleton.parents)
        is_limb_root, flip_indices = np.zeros(len(parents), bool), skeleton.twins
        for limb in find_swappable_limbs(skeleton):
            is_limb_root[[limb[0], flip_indices[limb[0]]]] = True
        self._model = Model(
            select_core_joints(skeleton),
            is_limb_root,
            flip_indices,
            parents,
            self.body.length,
            noise,
        )

    def propose(self, observation: Frame, seconds: float, expected: Expected) -> Candidates:
        return self.build_candidates(*self.associate(observation, expected))

    def associate(self, frame: Frame, expected: Expected) -> tuple[Rays, Groups]:
        """Cast the frame's rays and group its detections into people."""
        rays = cast_rays(self._rig, *frame)
        if self._associate is None:
            return rays, associate_detections(self._model, self._rig, rays, expected)
        labels = np.asarray(self._associate(self._cameras, *frame))
        return rays, self._build_groups(labels, frame, rays, expected)

    def build_candidates(self, rays: Rays, groups: Groups) -> Candidates:
        """Return the joint candidates of each group of detections."""
        return propose_candidates(self._model, self._rig, rays, groups)

    def _build_groups(self, labels: Array, frame: Frame, rays: Rays, expected: Expected) -> Groups:
        """Build groups from the user's labels, and match each to the track that it fits best."""
        if labels.shape != frame.view.shape:
            raise InputError(f"associate must return {len(frame.view)} labels, got {labels.shape}")
        rows = np.flatnonzero(labels >= 0)
        unique_labels, person = np.unique(labels[rows], return_inverse=True)
        member = np.full((len(unique_labels), len(self._cameras)), -1)
        member[person, frame.view[rows]] = rows
        if (member >= 0).sum() < len(rows):
            raise InputError("associate assigned one label to two detections of one view")
        points = np.where(member.T[..., None, None] >= 0, frame.points[member.T], np.nan)
        pose = triangulate(self._cameras, points[..., :2], points[..., 2])
        fit = np.zeros((len(expected.unseen_seconds), len(labels)))
        for joints, spread, out in zip(expected.joints, expected.spread, fit, strict=True):
            score_detections(self._model, rays, joints, spread, out)
        scores, track = (
            (fit[:, member] * (member >= 0)).sum(axis=-1),
            np.full(len(unique_labels), -1),
        )
        pairs = scipy.optimize.linear_sum_assignment(scores.clip(0), maximize=True)
        for t, p in zip(*pairs, strict=True):
            if scores[t, p] > 0:
                track[p], pose[p] = t, expected.joints[t]
        keep_mask = np.isfinite(pose[..., 0]).any(axis=1)
        size = np.array([measure_pose(self._model, joints)[0] for joints in pose[keep_mask]], float)
        return Groups(member[keep_mask], track[keep_mask], pose[keep_mask], size)
