"""2D poses over a take's frames, from each view alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from mvps.core.take import Keypoints, Take
from mvps.evidence.heatmaps.pose_detector import TRACK_TIMEOUT, Detection, PoseDetector
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder


def iterate_detections(
    take: Take, frame_indices: Array, detector: PoseDetector
) -> Iterator[tuple[int, list[Detection]]]:
    """Each frame's number and detections. A crop follows the pose of a recent frame."""
    previous_time = -np.inf
    detections: list[Detection] = []
    frames, timestamps = take.frames[frame_indices], take.timestamps[frame_indices]
    for frame, timestamp, images in zip(frames, timestamps, take.images(frames), strict=True):
        if timestamp - previous_time > TRACK_TIMEOUT:
            detections = []
            detector.scheduler.request_search()
        predictions = [(d.view, d.region) for d in detections if images[d.view] is not None]
        detections, previous_time = detector.detect_poses(images, timestamp, predictions), timestamp
        yield int(frame), detections


def collect_keypoints(
    frames: Iterable[tuple[int, list[Detection]]], joint_names: tuple[str, ...]
) -> Keypoints:
    """The best peaks of each frame's detections."""
    points = DiskArrayBuilder(np.empty((0, len(joint_names), 3), np.float32))
    numbers, views = list[int](), list[int]()
    for frame, detections in frames:
        if detections:
            points.add(np.array([detection.peaks[:, 0] for detection in detections]))
            numbers += [frame] * len(detections)
            views += [detection.view for detection in detections]
    return Keypoints(points.array(), np.array(numbers), np.array(views), joint_names)
