"""MPII Cooking's pose challenge (Rohrbach et al., CVPR 2012), with a directory for each camera.

MPIICooking/calibration.toml
MPIICooking/<camera>/data/images/img_<track>_<index>.jpg
MPIICooking/<camera>/data/gt_poses/pose_<track>_<index>.mat
MPIICooking/<camera>/data/train_data/images/img_<index>.jpg
MPIICooking/<camera>/data/train_data/gt_poses/*<index>.mat
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import UPPER_BODY
from mvps.core.take import ASSUMED_FPS, Keypoints
from mvps.datasets.dataset import DatasetLocation
from mvps.geometry.triangulation import triangulate
from mvps.io.calibration import load_calibration
from mvps.io.files import PathLike, index_files_by_frame, list_entries, read_mat, wrap_read_errors
from mvps.io.frames import Frames, FrameSet
from mvps.io.images import IMAGE_SUFFIXES
from mvps.io.names import find_camera
from mvps.io.rig import Calibration
from mvps.io.sources import Sources
from mvps.metrics import compute_pcp_by_camera
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_SPLITS = {"test": "data", "train": "data/train_data"}
_FRAMES_PER_TRACK = 1_000_000  # frame numbers reserved for a track, where tracks repeat an index
_LOCATION = DatasetLocation(
    "MPIICooking",
    "the MPII Cooking Activities page of https://www.mpi-inf.mpg.de (the pose challenge; "
    "docs/datasets.rst has the layout)",
)


@dataclass
class Cooking:
    location: DatasetLocation = _LOCATION
    skeleton: str | None = UPPER_BODY.name
    protocol: str = "upper"
    continuous: bool = False

    def find_sources(self, directory: Path, calibration: Calibration, split: str) -> Sources:
        images = _index_files(directory, split, "images", IMAGE_SUFFIXES)
        return Sources(directory, calibration, list(images), list_images=images.__getitem__)

    def select_frames(self, directory: Path, split: str, frames: Frames) -> FrameSet:
        return FrameSet.parse(frames)

    def load_truth(
        self, directory: Path, split: str, calibration: PathLike | None, unit: str | None
    ) -> Poses:
        rig = load_calibration(calibration or directory)
        labels = load_labels(directory, split, rig.names)
        frames, row = np.unique(labels.frame, return_inverse=True)
        pixels = np.full((len(rig.cameras), len(frames), len(UPPER_BODY.joints), 2), np.nan)
        pixels[labels.view, row] = labels.points[..., :2]
        joints = triangulate(_convert_to_metres(rig, unit), pixels)
        is_finite = np.isfinite(joints[..., 0])
        person = np.zeros_like(frames)
        truth = Poses(
            joints, is_finite.astype(float), frames, person, UPPER_BODY.joints, ASSUMED_FPS
        )
        return truth.select(np.flatnonzero(is_finite.any(axis=1)))


def load_labels(directory: Path, split: str, cameras: Sequence[str]) -> Keypoints:
    """The 2D labels, in 0-based pixels; ``view`` is an index into the names ``cameras``."""
    shape = len(UPPER_BODY.joints), 2
    poses, frames, views = [], [], []
    for camera, files in _index_files(directory, split, "gt_poses", {".mat"}).items():
        view = find_camera(camera.name, cameras)
        if view is None:
            continue
        for frame, path in files.items():
            with wrap_read_errors(path, "a Cooking pose"):
                pose = np.array(read_mat(path, "pose"), float)
                if pose.shape != shape:
                    raise InputError(f"pose has shape {pose.shape}, not {shape}")
            poses.append(np.column_stack([pose - 1, np.ones(len(pose))]))
            frames.append(frame)
            views.append(view)
    if not poses:
        raise InputError(f"{directory}: no labels in <camera>/{_SPLITS[split]}/gt_poses")
    points = np.array(poses)
    # Sources disagree on the order of the head's ends; the top is the one further from the torso.
    distances = np.linalg.norm(points[:, -2:] - points[:, :1], axis=-1)
    if (distances[:, 0] < distances[:, 1]).sum() > (distances[:, 0] > distances[:, 1]).sum():
        points[:, -2:] = points[:, [-1, -2]]
    return Keypoints(points, np.array(frames), np.array(views), UPPER_BODY.joints)


def score_cameras(
    poses: Poses,
    directory: Path,
    protocol: str,
    frames: Array,
    calibration: PathLike | None = None,
    unit: str | None = None,
) -> dict[str, dict[str, Any]]:
    """The data set's own score: the 2D PCP of the test ``frames`` in each labelled camera."""
    rig = load_calibration(calibration or directory)
    labels = load_labels(directory, "test", rig.names)
    scores = compute_pcp_by_camera(poses, labels, _convert_to_metres(rig, unit), protocol, frames)
    return {camera: asdict(pcp) for camera, pcp in scores.items()}


def _convert_to_metres(rig: Calibration, unit: str | None) -> list[Camera]:
    return [camera.scaled(METRES_PER_UNIT[unit or rig.unit or "m"]) for camera in rig.cameras]


def _index_files(
    directory: Path, split: str, kind: str, suffixes: Collection[str]
) -> dict[Path, dict[int, Path]]:
    """For each camera's directory, its images or labels by frame number."""
    cameras = [path for path in list_entries(directory) if (path / "data").is_dir()]
    images = (
        p for c in cameras for p in list_entries(c / _SPLITS[split] / "images", IMAGE_SUFFIXES)
    )
    names = {_parse_track_and_index(path) for path in images}
    if len({index for _, index in names}) == len(names):
        return {c: index_files_by_frame(c / _SPLITS[split] / kind, suffixes) for c in cameras}
    return {
        camera: {
            int(np.dot(_parse_track_and_index(path), (_FRAMES_PER_TRACK, 1))): path
            for path in list_entries(camera / _SPLITS[split] / kind, suffixes)
        }
        for camera in cameras
    }


def _parse_track_and_index(path: Path) -> tuple[int, int]:
    track, index = [0, 0, *map(int, re.findall(r"\d+", path.stem))][-2:]
    return track, index
