"""PCP, the percentage of correct parts: in 3D, in each camera, and in single images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import BODY14, select_joints
from mvps.core.take import Keypoints
from mvps.metrics.matching import (
    MISSING_METRES,
    find_nearest_predictions,
    select_scored_joints,
    select_scored_labels,
)
from mvps.metrics.protocols import LSP_STICKS, Limbs, Protocol, find_protocol
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

if TYPE_CHECKING:
    from mvps.core.camera import Camera


@dataclass(frozen=True)
class Pcp:
    """Percentages. ``mean``, the figure to quote, is the plain mean of the protocol's actors;
    ``pooled`` weighs each by their labels. ``limbs`` is the number of limbs that were scored."""

    protocol: str
    mean: float
    pooled: float
    by_actor: dict[int, float]
    by_limb: dict[str, float]
    limbs: int

    def __float__(self) -> float:
        return self.mean

    def __format__(self, spec: str) -> str:
        return format(self.mean, spec) if spec else str(self)

    def __str__(self) -> str:
        return f"PCP {self.mean:.2f} ({self.protocol}; {self.limbs} scored)"


def pcp(
    poses: Poses,
    truth: Poses,
    protocol: str | Protocol | None = None,
    frames: Sequence[int] | Array | None = None,
) -> Pcp:
    """Each labelled actor takes the nearest prediction of their frame, and scores 0 with none.

    Every labelled frame is scored, unless ``frames`` gives those that were run. The protocol
    defaults to the data set's for its labels, and to "limb" for any others.
    """
    rules = resolve_protocol(truth, protocol)
    truth = select_scored_labels(poses, truth, frames)
    predicted, true = (
        select_scored_joints(p, rules.joints, rules.nose_weight) for p in (poses, truth)
    )
    matched = find_nearest_predictions(predicted, poses.frame, true, truth.frame, MISSING_METRES)
    sticks = [convert_to_sticks(joints, rules.joints, rules.limbs) for joints in (matched, true)]
    return _summarise_limbs(sticks[0], sticks[1], truth.person, rules)


def compute_pcp_by_camera(
    poses: Poses,
    labels: Keypoints,
    cameras: Sequence[Camera],
    protocol: str | Protocol = "upper",
    frames: Sequence[int] | Array | None = None,
) -> dict[str, Pcp]:
    """2D PCP of the poses' projections, in each labelled camera. The cameras are in metres."""
    rules = find_protocol(protocol)
    joints = select_scored_joints(poses, rules.joints, rules.nose_weight)
    is_selected = np.isin(labels.frame, labels.frame if frames is None else frames)
    scores = {}
    for view in np.unique(labels.view[is_selected]):
        rows, camera = is_selected & (labels.view == view), cameras[view]
        true = select_joints(labels.points[rows, :, :2], labels.joint_names or (), rules.joints)
        matched = find_nearest_predictions(
            camera.project(joints), poses.frame, true, labels.frame[rows], camera.focal
        )
        sticks = [
            convert_to_sticks(points, rules.joints, rules.limbs) for points in (matched, true)
        ]
        scores[camera.name] = _summarise_limbs(
            sticks[0], sticks[1], np.zeros(len(true), int), rules
        )
    return scores


def pcp_2d(predicted: Array, truth: Array) -> Pcp:
    """LSP's strict PCP of one person in each image.

    Each argument is joints (N, 14, 2) in LSP's order, or sticks (N, 10, 2, 2).
    """
    sticks = []
    for points in (np.asarray(predicted, float), np.asarray(truth, float)):
        if points.shape not in ((len(truth), 14, 2), (len(truth), 10, 2, 2)):
            raise InputError(
                f"expected joints ({len(truth)}, 14, 2) or sticks ({len(truth)}, 10, 2, 2), "
                f"not {points.shape}"
            )
        sticks.append(
            points if points.ndim == 4 else convert_to_sticks(points, BODY14.joints, LSP_STICKS)
        )
    rules = Protocol("lsp", LSP_STICKS, strict=True)
    return _summarise_limbs(sticks[0], sticks[1], np.zeros(len(truth), int), rules)


def resolve_protocol(truth: Poses, protocol: str | Protocol | None) -> Protocol:
    return find_protocol(protocol or truth.info.get("protocol", "limb"))


def convert_to_sticks(joints: Array, names: Sequence[str], limbs: Limbs) -> Array:
    """Joints (N, J, D) as the limbs' ends (N, L, 2, D)."""
    ends = select_joints(joints, names, [end for pair in limbs.values() for end in pair])
    return ends.reshape(len(joints), len(limbs), 2, joints.shape[-1])


def _summarise_limbs(predicted: Array, true: Array, actor: Array, rules: Protocol) -> Pcp:
    errors = np.linalg.norm(predicted - true, axis=-1)
    length = np.linalg.norm(true[:, :, 0] - true[:, :, 1], axis=-1)
    labelled = np.isfinite(length)
    is_correct = (errors.max(axis=-1) if rules.strict else errors.mean(axis=-1)) <= length / 2
    counted = labelled & np.isin(actor, rules.actors or actor)[:, None]
    if not counted.any():
        raise InputError(f"the labels of these frames hold no limb that {rules.name} PCP scores")

    def compute_percentage(mask: Array) -> float:
        return float(100 * is_correct[mask].mean())

    actors = np.unique(actor[labelled.any(axis=1)]).tolist()
    by_actor = {
        actor_id: compute_percentage(labelled & (actor == actor_id)[:, None]) for actor_id in actors
    }
    by_limb = {
        name: compute_percentage(counted & column)
        for name, column in zip(rules.limbs, np.eye(len(rules.limbs), dtype=bool), strict=True)
        if (counted & column).any()
    }
    mean = np.mean(
        [by_actor[actor_id] for actor_id in actors if actor_id in (rules.actors or actors)]
    )
    return Pcp(
        str(rules), float(mean), compute_percentage(counted), by_actor, by_limb, int(counted.sum())
    )
