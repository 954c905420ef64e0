"""OpenPose's JSON or EasyMocap's annotations, one file for each frame; and OpenCap's pickle of
OpenPose's records."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.detections import Detections, has_keypoints, stack_detections
from mvps.io.files import index_names_by_frame, parse_json, read_bytes, wrap_read_errors
from mvps.io.frames import FrameSet
from mvps.io.limits import MAX_LARGE_FILE_BYTES
from mvps.io.pickles import read_pickle
from mvps.runtime.disk_arrays import DiskArrayBuilder
from mvps.runtime.errors import InputError

_BATCH_SIZE = 32  # files per array: converting each alone takes as long as parsing it


def read_openpose(directory: Path, requested: FrameSet) -> Detections:
    """The body's keypoints. Only the files of requested frames are opened."""
    names, prefix = index_names_by_frame(directory, {".json"}), f"{directory}{os.sep}"
    covered_frames = np.array(list(names), np.int64)
    frames = covered_frames[requested.contains(covered_frames)]
    points, counts = DiskArrayBuilder(stack_detections([])), list[int]()

    def read_batch(batch: list[int]) -> None:
        paths = [prefix + names[frame] for frame in batch]
        with wrap_read_errors(paths[0], "valid JSON in UTF-8"):
            documents = [parse_json(read_bytes(path)) for path in paths]
        with wrap_read_errors(paths[0], "OpenPose JSON"):
            people = [_extract_people(document) for document in documents]
            points.add(stack_detections([p for group in people for p in group], points.shape[1]))
        counts.extend(map(len, people))

    for start in range(0, len(frames), _BATCH_SIZE):
        try:
            read_batch(batch := frames[start : start + _BATCH_SIZE].tolist())
        except InputError:  # repeat file by file, so that the message names the right one
            for frame in batch:
                read_batch([frame])
    return Detections(points.array(), np.repeat(frames, counts), covered_frames)


def read_opencap_keypoints(path: Path) -> Detections:
    with wrap_read_errors(path, "OpenCap's keypoints"):
        records = read_pickle(path, MAX_LARGE_FILE_BYTES)
        people = [[np.array(p["pose_keypoints_2d"]) for p in record if p] for record in records]
        frames = np.arange(len(people))
        points = stack_detections([person for group in people for person in group])
        return Detections(points, np.repeat(frames, list(map(len, people))), frames)


def _extract_people(document: Any) -> list[Any]:
    if isinstance(document, list) or "annots" in document:
        annotations = document if isinstance(document, list) else document["annots"]
        # A person may have only a box.
        people = [entry.get("keypoints", entry.get("keypoints2d")) for entry in annotations]
    else:  # Pose2Sim keeps an absent person's index with an empty entry
        people = [person["pose_keypoints_2d"] for person in document["people"] if person]
    return list(filter(has_keypoints, people))
