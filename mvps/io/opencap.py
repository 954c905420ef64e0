"""An OpenCap session: Videos/CamN/ with a pickled calibration, InputMedia/ and OutputPkl*/."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from mvps.core.camera import Camera
from mvps.io.files import (
    VIDEO_SUFFIXES,
    get_natural_key,
    list_entries,
    list_subdirectories,
    resolve_child,
    wrap_read_errors,
)
from mvps.io.names import format_names
from mvps.io.pickles import read_pickle
from mvps.io.rig import build_camera
from mvps.runtime.errors import InputError

UNIT = "mm"
CALIBRATION_NAME = "cameraIntrinsicsExtrinsics.pickle"
_BOARD_TRIALS = {"calibration", "extrinsics"}


def find_calibration_files(session: Path) -> list[Path]:
    return _list_calibration_files(resolve_child(session, "Videos"))


def read_opencap(path: Path) -> list[Camera]:
    """``path`` is any camera's pickle; the others are in its directory's siblings."""
    return [_read_camera(file) for file in _list_calibration_files(path.absolute().parent.parent)]


def list_trials(session: Path) -> list[str]:
    names: set[str] = set()
    for camera in (path.parent for path in find_calibration_files(session)):
        for directory in [resolve_child(camera, "InputMedia"), *_list_output_directories(camera)]:
            names.update(path.name for path in list_subdirectories(directory))
            names.update(p.name[:-14] for p in list_entries(directory, {"_keypoints.pkl"}))
    return sorted((n for n in names if n.lower() not in _BOARD_TRIALS), key=get_natural_key)


def find_trial_files(session: Path, trial: str | None) -> tuple[dict[Path, str], dict[Path, str]]:
    """One trial's videos and keypoint files, each with its camera's name."""
    trials = list_trials(session)
    matches = [name for name in trials if trial is None or name.casefold() == trial.casefold()]
    if len(matches) != 1:
        cause = "has several trials" if trial is None else f"has no trial {trial!r}"
        raise InputError(f"{session}: {cause} ({format_names(trials)}): choose one with --trial")
    videos, keypoints = {}, {}
    for camera in (path.parent for path in find_calibration_files(session)):
        pickles = [
            path
            for directory in _list_output_directories(camera)
            for path in (
                *list_entries(directory / matches[0], {"_pp.pkl"}),
                directory / f"{matches[0]}_keypoints.pkl",
            )
            if path.is_file()
        ]
        # Beside the recording are rotated, trimmed and synchronised copies. The keypoints are
        # named after the copy that they were detected in.
        copies = list_entries(resolve_child(camera, "InputMedia") / matches[0], VIDEO_SUFFIXES)
        copies.sort(key=lambda path: len(path.stem))
        source_stem = re.sub(r"(_rotated)?_pp$", "", pickles[0].stem) if pickles else None
        if copies:
            videos[next((p for p in copies if p.stem == source_stem), copies[0])] = camera.name
        if pickles:
            keypoints[pickles[0]] = camera.name
    return videos, keypoints


def _list_calibration_files(videos_directory: Path) -> list[Path]:
    paths = (camera / CALIBRATION_NAME for camera in list_subdirectories(videos_directory))
    return [path for path in paths if os.path.isfile(path)]


def _list_output_directories(camera: Path) -> list[Path]:
    return [path for path in list_subdirectories(camera) if path.name.startswith("OutputPkl")]


def _read_camera(path: Path) -> Camera:
    with wrap_read_errors(path, "an OpenCap calibration"):
        values = read_pickle(path)
        return build_camera(
            path.parent.name,
            values["intrinsicMat"],
            values["distortion"],
            values["rotation"],
            values["translation"],
            np.array(values["imageSize"]).ravel()[::-1],  # stored as (height, width)
        )
