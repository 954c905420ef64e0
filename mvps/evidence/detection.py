"""Each view's 2D poses, without any calibration. Diagnosis and calibration start from them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.core.take import Keypoints, Take
from mvps.evidence.protocol import Options
from mvps.evidence.registry import find_estimator_loader, select_evidence, select_video_evidence
from mvps.runtime.arrays import Array
from mvps.runtime.threads import map_in_threads


def needs_detector(take: Take, evidence: str | None = None) -> bool:
    """Whether :func:`detect_keypoints` runs networks on the footage."""
    return take.keypoints is None or select_evidence(take, evidence) != "keypoints"


def detect_keypoints(
    take: Take,
    frame_indices: Sequence[int] | Array | None = None,
    evidence: str | None = None,
    options: Options | None = None,
) -> Keypoints:
    """Everybody's 2D pose in each view of ``take.frames[frame_indices]``; by default, all frames.

    For keypoint evidence these are the take's own keypoints. Otherwise the person detector and a
    2D pose model run on the footage: the evidence's own model if it has one, else the default.
    The cameras are not read.
    """
    options = options or Options(mapper=map_in_threads)
    evidence = select_evidence(take, evidence, options.model, skeleton=options.skeleton)
    indices = np.arange(len(take.frames))
    if frame_indices is not None:
        indices = np.unique(indices[np.asarray(frame_indices, np.int64)])
    if not needs_detector(take, evidence):
        assert take.keypoints is not None
        if frame_indices is None:
            return take.keypoints
        selected = take.keypoints.in_frames(take.frames[indices])
        return Keypoints(*selected, take.keypoints.joint_names)

    from mvps.evidence.heatmaps.pose_detector import PoseDetector
    from mvps.evidence.heatmaps.sequence import collect_keypoints, iterate_detections

    load_estimator = find_estimator_loader(evidence)
    if load_estimator is None:
        load_estimator = find_estimator_loader(select_video_evidence())
        options = Options(mapper=options.mapper)
    assert load_estimator is not None
    estimator = load_estimator(options)
    detections = iterate_detections(take, indices, PoseDetector(estimator, options.mapper))
    return collect_keypoints(detections, estimator.skeleton.joints)
