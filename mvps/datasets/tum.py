"""Shelf and Campus (Belagiannis et al., CVPR 2014), which share one layout."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import BODY14
from mvps.core.take import ASSUMED_FPS
from mvps.datasets.dataset import DatasetLocation
from mvps.io.files import PathLike, list_entries, read_mat, resolve_child, wrap_read_errors
from mvps.io.frames import Frames, FrameSet
from mvps.io.keypoint_files import find_keypoint_paths
from mvps.io.rig import Calibration
from mvps.io.sources import Sources
from mvps.runtime.errors import InputError

_URL = "https://campar.in.tum.de/Chair/MultiHumanPose"


@dataclass
class TumDataset:
    """The training split is every labelled frame outside the ``test_frames``."""

    location: DatasetLocation
    protocol: str
    test_frames: FrameSet
    skeleton: str | None = None
    continuous: bool = True

    def find_sources(self, directory: Path, calibration: Calibration, split: str) -> Sources:
        footage = [
            path for path in list_entries(directory) if re.fullmatch(r"(?i)camera\d+", path.name)
        ]
        return Sources(
            directory,
            calibration,
            footage,
            find_keypoint_paths(resolve_child(directory, "keypoints")),
        )

    def select_frames(self, directory: Path, split: str, frames: Frames) -> FrameSet:
        if split == "test":
            return self.test_frames if frames is None else FrameSet.parse(frames)
        labelled = self.load_truth(directory, split, None, None).frame
        labelled = labelled[
            FrameSet.parse(frames).contains(labelled) & ~self.test_frames.contains(labelled)
        ]
        if not len(labelled):
            raise InputError(
                f"{directory}: no requested frame outside {self.test_frames} is labelled"
            )
        return FrameSet.parse(labelled)

    def load_truth(
        self, directory: Path, split: str, calibration: PathLike | None, unit: str | None
    ) -> Poses:
        path = resolve_child(directory, "actorsGT.mat")
        with wrap_read_errors(path, "the labels of Shelf or Campus"):
            labels = {
                (frame, actor): np.reshape(pose, (len(BODY14.joints), 3))
                for actor, poses in enumerate(read_mat(path, "actor3D").ravel())
                for frame, pose in enumerate(poses.ravel())
                if pose.size
            }
            keys = sorted(labels)
            frame, person = np.array(keys, np.int64).reshape(-1, 2).T
            joints = np.array([labels[key] for key in keys], float)
            joints = joints.reshape(-1, len(BODY14.joints), 3)
        confidence = np.isfinite(joints[..., 0]).astype(np.float32)
        return Poses(joints, confidence, frame, person, BODY14.joints, ASSUMED_FPS)


SHELF = TumDataset(DatasetLocation("Shelf", _URL), "shelf", FrameSet(np.array([[300, 601]])))
CAMPUS = TumDataset(
    DatasetLocation("CampusSeq1", _URL), "campus", FrameSet(np.array([[350, 471], [650, 751]]))
)
