"""Where each tool keeps a take's footage and keypoints."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mvps.io import opencap
from mvps.io.files import (
    VIDEO_SUFFIXES,
    get_natural_key,
    list_entries,
    list_subdirectories,
    read_head,
    resolve_child,
)
from mvps.io.images import IMAGE_SUFFIXES
from mvps.io.keypoint_files import (
    KEYPOINT_SUFFIXES,
    find_keypoint_paths,
    has_file_per_frame,
    is_keypoint_source,
)
from mvps.io.limits import MAX_SMALL_FILE_BYTES
from mvps.io.names import contains_words, format_names, strip_detector_suffix
from mvps.io.projects import Project
from mvps.io.sources import get_file_label
from mvps.runtime.errors import InputError

# The first group of directories that has any footage or keypoints is used.
_FOOTAGE_DIRECTORIES = [
    ("videos", "images"),  # mvps, Pose2Sim and EasyMocap
    ("videos-raw",),  # Anipose
    ("hdVideos", "hdImgs"),  # Panoptic, whose two kinds of camera are not synchronised
    ("vgaVideos", "vgaImgs"),
]
KEYPOINT_DIRECTORIES = [
    "keypoints",
    *("pose", "pose-sync", "pose-associated"),  # Pose2Sim
    *("pose-2d", "pose-2d-filtered"),  # Anipose
    *("annots", "openpose"),  # EasyMocap
]
# Videos on which DeepLabCut has drawn its detections.
_RENDERED_VIDEO = re.compile(r"_labeled(_(before|after)_adapt)?$|(DLC[_a-z]|_superanimal_).*_full$")
_MAX_BATCH_DEPTH = 2  # as in Pose2Sim's participant/trial and Caliscope's recordings/name


@dataclass(frozen=True)
class TakeFiles:
    """``labels`` name a path's camera where the path's own name does not."""

    footage: Sequence[Path] = ()
    keypoints: Sequence[Path] = ()
    labels: Mapping[Path, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [*self.footage, *self.keypoints]


def find_takes(directory: Path) -> list[Path]:
    """``[directory]`` if it is a take, else the takes below it."""
    return [directory] if is_take(directory) else _find_nested_takes(directory, _MAX_BATCH_DEPTH)


def is_take(directory: Path) -> bool:
    if opencap.find_calibration_files(directory):
        return bool(opencap.list_trials(directory))
    return bool(find_take_files(directory, Project.discover(directory)).paths)


def find_take_files(directory: Path, project: Project) -> TakeFiles:
    """The footage and the keypoints of every trial in a directory."""

    def find_first(find: Callable[..., list[Path]], groups: Iterable[Sequence[str]]) -> list[Path]:
        results = (find(*(resolve_child(directory, n) for n in g)) for g in groups if all(g))
        return next(filter(None, results), [])

    configured = project.get_setting("pipeline", "videos_raw")
    footage = find_first(_list_footage, [[configured], *_FOOTAGE_DIRECTORIES])
    if not footage and len(videos := _list_videos(directory)) > 1:  # a Caliscope recording
        footage = videos
    names = project.get_setting("pipeline", "pose_2d"), *KEYPOINT_DIRECTORIES
    keypoints = find_first(find_keypoint_paths, [[name] for name in names])
    if not footage and not keypoints and (files := _find_camera_directories(directory)).paths:
        return files
    if footage and not keypoints:  # DeepLabCut and SLEAP save beside the videos
        for parent in dict.fromkeys([footage[0].parent, directory]):
            keypoints = keypoints or _select_keypoints_of(footage, parent)
    elif not keypoints and len(loose := _list_keypoint_sources(directory)) > 1:
        keypoints = loose
    labels = {p: parts[1] for p in [*footage, *keypoints] if (parts := project.split_name(p))}
    return TakeFiles(footage, keypoints, labels)


def classify_files(paths: Sequence[Path]) -> TakeFiles:
    """Files and directories that were given one by one, in their given order."""
    footage, keypoints = [], []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file")
        if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir():
            footage.append(path)
        elif has_file_per_frame(path) or path.suffix.lower() in KEYPOINT_SUFFIXES:
            keypoints.append(path)
        elif list_entries(path, IMAGE_SUFFIXES):
            footage.append(path)
        else:
            raise InputError(f"{path}: not a video, a directory of images or a keypoint file")
    labels: dict[Path, str] = {}
    for group in (footage, keypoints):  # as in cam1/walk.mp4 and cam2/walk.mp4
        if len(group) > 1 and len({get_file_label(path) for path in group}) == 1:
            labels |= {path: path.absolute().parent.name for path in group}
    return TakeFiles(footage, keypoints, labels)


def select_trial(files: TakeFiles, trial: str | None, project: Project, root: Path) -> TakeFiles:
    """Anipose keeps a session's trials in the same directories, and distinguishes them by name."""
    trials = {path: parts[0] for path in files.paths if (parts := project.split_name(path))}
    names = sorted(set(trials.values()), key=get_natural_key)
    if trial is None and len(names) > 1:
        raise InputError(
            f"{root}: has several trials ({format_names(names)}): choose one with --trial"
        )
    if trial is None:
        return files
    selected = {path for path, name in trials.items() if name == trial}
    selected = selected or {p for p in files.paths if contains_words(get_file_label(p), trial)}
    if not selected:
        available = format_names(names or [path.name for path in files.paths])
        raise InputError(f"{root}: no file is of the trial {trial!r}; there are {available}")
    return replace(
        files,
        footage=[path for path in files.footage if path in selected],
        keypoints=[path for path in files.keypoints if path in selected],
    )


def list_data_directories(directory: Path) -> list[Path]:
    """The readable subdirectories that are neither a calibration's nor a run's output."""
    return [
        path
        for path in list_subdirectories(directory)
        if "calib" not in path.name.lower()
        and os.access(path, os.R_OK | os.X_OK)
        and not _is_output_directory(path)
    ]


def _is_output_directory(directory: Path) -> bool:
    """False also for a take that contains its own result."""
    record = read_head(directory / "run.json", MAX_SMALL_FILE_BYTES)
    return bool(record) and not re.search(rb'"in_take":\s*true', record)


def _find_nested_takes(directory: Path, depth: int) -> list[Path]:
    takes = []
    for child in list_data_directories(directory) if depth else ():
        takes += [child] if is_take(child) else _find_nested_takes(child, depth - 1)
    return takes


def _list_videos(directory: Path) -> list[Path]:
    videos = list_entries(directory, VIDEO_SUFFIXES)
    return [path for path in videos if not _RENDERED_VIDEO.search(path.stem)]


def _list_footage(*directories: Path) -> list[Path]:
    videos = [path for directory in directories for path in _list_videos(directory)]
    # An image directory with a video's name contains that video's extracted frames.
    video_names = {path.stem.removeprefix("hd_").removeprefix("vga_") for path in videos}
    return videos + [
        path
        for directory in directories
        for path in list_subdirectories(directory)
        if path.name not in video_names and (not videos or directory != videos[0].parent)
    ]


def _list_keypoint_sources(directory: Path) -> list[Path]:
    return list(filter(is_keypoint_source, find_keypoint_paths(directory)))


def _select_keypoints_of(footage: Sequence[Path], directory: Path) -> list[Path]:
    """The keypoints in ``directory`` that are named by a detector or after some footage."""
    paths = [
        path
        for path in find_keypoint_paths(directory)
        if path.suffix.lower() == ".slp"
        or (strip_detector_suffix(path.stem) != path.stem and not path.is_dir())
        or (
            any(contains_words(get_file_label(path), get_file_label(clip)) for clip in footage)
            and is_keypoint_source(path)
        )
    ]
    return paths if len(paths) > 1 else []


def _find_camera_directories(session: Path) -> TakeFiles:
    """sleap-anipose's layout: a directory for each camera, with one video and its keypoints."""
    footage, keypoints, labels = [], [], dict[Path, str]()
    for directory in list_data_directories(session):
        videos = _list_videos(directory)
        tables = list_entries(directory, {".slp", ".h5"})
        if len(videos) > 1 or not (videos or tables):
            continue
        # sleap-anipose reads the export, which has the proofreader's corrections.
        exports = [path for path in tables if path.name.lower().endswith(".analysis.h5")]
        proofread = [path for path in exports if "proofread" in path.name.lower()]
        originals = [p for p in _list_keypoint_sources(directory) if not p.is_dir()]
        selected = proofread or exports or originals
        if len(selected) > 1 and not videos:  # a trial of a batch, with a file for each camera
            continue
        footage += videos
        keypoints += selected
        labels |= dict.fromkeys([*videos, *selected], directory.name)
    return TakeFiles(footage, keypoints, labels) if len(set(labels.values())) > 1 else TakeFiles()
