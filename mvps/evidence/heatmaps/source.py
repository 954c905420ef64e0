"""Opening a take for a 2D pose model. The people in a few frames give the unit and the up axis."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvps.core.poses import Poses
from mvps.core.take import Keypoints, Take
from mvps.evidence.heatmaps.estimator import PoseEstimator
from mvps.evidence.heatmaps.evidence import HeatmapEvidence
from mvps.evidence.heatmaps.mrpnet import load_mrpnet
from mvps.evidence.heatmaps.pose_detector import PoseDetector
from mvps.evidence.heatmaps.sequence import collect_keypoints, iterate_detections
from mvps.evidence.heatmaps.topdown import load_topdown_model
from mvps.evidence.keypoints.detections import KeypointEvidence, pack_rig
from mvps.evidence.keypoints.sample import triangulate_sample
from mvps.evidence.keypoints.source import open_keypoints
from mvps.evidence.protocol import Options, Source
from mvps.geometry.vertical import find_up
from mvps.runtime.arrays import Array

_FIRST_SAMPLE_TIMES = 0.0, 0.2, 0.4  # seconds: these frames need no seeking and one search
_SPREAD_SAMPLE_COUNT = 24  # frames over the take, if the first ones show too few people
_MIN_POSE_COUNT = 2


def open_mrpnet(take: Take, options: Options) -> Source:
    estimator = load_mrpnet(options)
    source = open_estimator(take, options, estimator)
    return replace(source, found=source.found | {"trained_on": estimator.trained_on})


def open_onnx(take: Take, options: Options) -> Source:
    return open_estimator(take, options, load_topdown_model(options))


def open_estimator(take: Take, options: Options, estimator: PoseEstimator) -> Source:
    keypoints, joints = _sample_poses(take, options, estimator)
    sample_options = replace(options, skeleton=estimator.skeleton, model=None)
    source = open_keypoints(replace(take, keypoints=keypoints), sample_options)
    assert isinstance(source.evidence, KeypointEvidence)
    rows, confidence = np.arange(len(joints)), np.ones(joints.shape[:2])
    poses = Poses(joints, confidence, rows, rows, estimator.skeleton.joints, take.fps)
    up = find_up(poses, take.cameras)
    detector = PoseDetector(estimator, options.mapper)
    return replace(
        source,
        evidence=HeatmapEvidence(source.cameras, up, detector, source.evidence),
        observations=take.images(),
        found=source.found | {"up": up.round(4).tolist()},
    )


def _sample_poses(
    take: Take, options: Options, estimator: PoseEstimator
) -> tuple[Keypoints, Array]:
    """The 2D poses of a few frames, and their two-view triangulations (M, J, 3)."""
    first = np.searchsorted(take.timestamps - take.timestamps[:1], _FIRST_SAMPLE_TIMES)
    spread = np.arange(_SPREAD_SAMPLE_COUNT) * len(take.frames) // _SPREAD_SAMPLE_COUNT
    for indices in (first, spread):
        detector = PoseDetector(estimator, options.mapper)
        if indices is first:
            detector.scheduler.defer_levels()
        detections = iterate_detections(
            take, np.unique(indices[indices < len(take.frames)]), detector
        )
        keypoints = collect_keypoints(detections, estimator.skeleton.joints)
        joints = triangulate_sample(pack_rig(take.cameras), keypoints).poses
        if len(joints) >= _MIN_POSE_COUNT:
            break
    return keypoints, joints
