"""Reference poses from a second kind of evidence, whose errors the learner does not share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.skeleton import BODY14, select_joints
from mvps.core.take import Take
from mvps.evidence.heatmaps.evidence import HeatmapEvidence, KnownPeopleEvidence
from mvps.evidence.heatmaps.pose_detector import PoseDetector
from mvps.evidence.keypoints.detections import KeypointEvidence
from mvps.evidence.protocol import Evidence, Options
from mvps.evidence.registry import find_estimator_loader, select_video_evidence
from mvps.geometry.vertical import find_up
from mvps.inference.ensemble import predict_ensemble
from mvps.runtime.arrays import Array
from mvps.runtime.threads import map_in_threads

_TEACHERS = ("mediapipe",)  # networks that are more accurate than the part classifiers
_MAX_LENGTH_DEVIATION = 0.2  # of a limb bone's length, relative to the person's median


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """A network on the take's footage. ``cameras`` are in metres."""

    name: str
    take: Take
    evidence: Evidence
    cameras: Sequence[Camera]

    @property
    def is_teacher(self) -> bool:
        """Whether its poses can be labels. Any network's poses can validate."""
        return self.name in _TEACHERS

    def estimate_poses(self, sample: Poses) -> Poses:
        """The network's single-frame pose of each row of ``sample``; NaN where it is unreliable."""
        names = self.evidence.skeleton.joints
        joints = select_joints(sample.joints, sample.joint_names, names)
        queries = replace(
            sample,
            joints=joints,
            confidence=np.ones(joints.shape[:2]),
            joint_names=names,
            expected_error=None,
        )
        images = self.take.images(np.unique(sample.frame))
        posterior = predict_ensemble([self.evidence], self.cameras, queries, images)
        joints = reject_length_outliers(posterior.joints[0], names, sample.person)
        return replace(sample, joints=select_joints(joints, names, sample.joint_names))


def open_reference_model(
    take: Take, cameras: Sequence[Camera], poses: Poses, evidence: str
) -> ReferenceModel | None:
    """The default network for video, unless that is ``evidence`` itself."""
    name = select_video_evidence()
    if name == evidence or (load_estimator := find_estimator_loader(name)) is None:
        return None
    estimator = load_estimator(Options(mapper=map_in_threads))
    network = HeatmapEvidence(
        cameras,
        find_up(poses, cameras),
        PoseDetector(estimator, map_in_threads),
        KeypointEvidence(cameras, estimator.skeleton),
    )
    return ReferenceModel(name, take, KnownPeopleEvidence(network), cameras)


def reject_length_outliers(joints: Array, names: Sequence[str], person: Array) -> Array:
    """``joints`` (rows, J, 3), with NaN at the distal end of each limb bone of a wrong length.

    The rays of two views can meet at a wrong point, but rarely at the right distance as well.
    """
    joints = joints.copy()
    for child in BODY14.order[1:]:
        ends = BODY14.joints[BODY14.parents[child]], BODY14.joints[child]
        if ends[0] == "neck" or not set(ends) <= set(names):
            continue
        parent_index, child_index = map(names.index, ends)
        lengths = np.linalg.norm(joints[:, child_index] - joints[:, parent_index], axis=-1)
        is_valid = np.isfinite(lengths)
        for identity in np.unique(person[is_valid]):
            rows = np.flatnonzero(is_valid & (person == identity))
            ratios = lengths[rows] / np.median(lengths[rows])
            is_valid[rows] = np.abs(ratios - 1) < _MAX_LENGTH_DEVIATION
        joints[~is_valid, child_index] = np.nan
    return joints
