"""Loading a take from a directory, in mvps's layout or another tool's, or from a list of files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvps.core.camera import Camera
from mvps.core.take import Take
from mvps.io import opencap
from mvps.io.assemble import LoadOptions, assemble_take
from mvps.io.calibration import find_calibration, load_calibration
from mvps.io.caliscope import find_timestamp_file, read_timestamps
from mvps.io.files import PathLike, collect_input_paths, get_natural_key, resolve_child
from mvps.io.frames import Frames, FrameSet
from mvps.io.layouts import TakeFiles, classify_files, find_take_files, find_takes, select_trial
from mvps.io.names import find_common_words, format_names, strip_detector_suffix
from mvps.io.pose2sim import apply_pose2sim_settings, get_frame_range
from mvps.io.projects import Project
from mvps.io.rig import Calibration
from mvps.io.sizes import Rotate
from mvps.io.sources import Sources, Views, get_file_label
from mvps.io.unused import describe_unused_files, describe_unused_keypoints
from mvps.runtime.errors import InputError, emit_warnings

__all__ = ["find_takes", "load_take", "load_uncalibrated_take"]

_PANOPTIC_FPS = {"hdimgs": 29.97, "vgaimgs": 25.0}
_MEDIA_DIRECTORIES = {"videos", "videos-raw", "images", "keypoints", "pose", "pose-2d"}


def load_take(
    folder: PathLike | Sequence[PathLike],
    calibration: PathLike | None = None,
    views: Views = None,
    frames: Frames = None,
    unit: str | None = None,
    fps: float | None = None,
    evidence: str | None = None,
    *,
    trial: str | None = None,
    rotate: Rotate = None,
    keypoint_size: str | None = None,
    sync: str | None = None,
    require_pose: bool = True,
) -> Take:
    """Load a take's directory, another tool's project, or a list of videos or keypoint files.

    ``views`` are camera names, or "camera=file", and ``frames`` a half-open range of frame
    numbers. ``evidence`` selects whose cameras and frames the take has: those of the keypoints for
    "keypoints", and for "auto" if there are any, and those of the footage for any other name. With
    None the take serves either, and keypoint files beside footage are read on first use.

    The other parameters resolve what the files leave ambiguous. ``trial`` selects one of several.
    ``rotate`` is the footage's clockwise rotation from its calibration, in degrees, for all
    cameras or by name. ``keypoint_size`` is "footage", "calibration" or "WxH". ``sync`` pairs the
    cameras' frames by number ("frames") or by "time".
    ``require_pose`` is passed to :func:`load_calibration`.
    """
    options = LoadOptions(views, unit, fps, evidence, rotate, keypoint_size, sync)
    take = _load_source(folder, frames, trial, options, calibration, require_pose=require_pose)
    emit_warnings(take.notes)
    return take


def load_uncalibrated_take(
    source: PathLike | Sequence[PathLike],
    views: Views = None,
    frames: Frames = None,
    fps: float | None = None,
    evidence: str | None = None,
    *,
    trial: str | None = None,
    sync: str | None = None,
) -> Take:
    """:func:`load_take` without a calibration, for estimating one.

    The cameras are placeholders, named after their files, with the identity as matrix and pose.
    Their ``size`` is that of the footage, or None without footage.
    """
    options = LoadOptions(views, None, fps, evidence, sync=sync)
    take = _load_source(source, frames, trial, options, is_calibrated=False)
    emit_warnings(take.notes)
    return take


def _load_source(
    source: PathLike | Sequence[PathLike],
    frames: Frames,
    trial: str | None,
    options: LoadOptions,
    calibration_path: PathLike | None = None,
    is_calibrated: bool = True,
    require_pose: bool = True,
) -> Take:
    requested, notes = FrameSet.parse(frames), list[str]()
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    is_directory = len(paths) == 1
    if is_directory:
        directory, trial = _find_take_directory(paths[0], trial)
    else:
        all_files, directory = classify_files(paths), _find_common_directory(paths)
    with collect_input_paths() as input_paths:
        project = Project.discover(directory)
        calibration = None
        if is_calibrated:
            calibration_path = calibration_path or _find_project_calibration(
                directory, project, notes
            )
            calibration = load_calibration(calibration_path or directory, require_pose=require_pose)
        if is_directory and opencap.find_calibration_files(directory):
            videos, keypoints = opencap.find_trial_files(directory, trial)
            files = all_files = TakeFiles(list(videos), list(keypoints), videos | keypoints)
        else:
            all_files = find_take_files(directory, project) if is_directory else all_files
            if not all_files.paths:
                raise InputError(
                    f"{directory}: nothing to run on: expected videos/<camera>.mp4, "
                    "images/<camera>/ or keypoints/<camera>..."
                )
            files = select_trial(all_files, trial, project, directory)
        if frames is None:
            requested = get_frame_range(project, notes) or requested
        calibration = calibration or _build_placeholder_calibration(files, directory)
        sources = _build_sources(directory, calibration, files, project, options, notes)
        if not is_directory and is_calibrated:
            sources = replace(sources, fallback_order=list)
        take = assemble_take(sources, requested, options)
    take.input_paths = tuple(sorted(input_paths))
    if is_directory:
        take.notes += describe_unused_files(
            directory, calibration.path if is_calibrated else None, input_paths
        )
        if options.allows_keypoints:
            take.notes += describe_unused_keypoints(directory, all_files, files)
    else:
        labels = [strip_detector_suffix(get_file_label(path)) for path in paths]
        trial = trial or "-".join(find_common_words(labels))
    if trial:
        take.name += "-" + re.sub(r"[\W_]", "-", trial)
    return take


def _find_take_directory(directory: Path, trial: str | None) -> tuple[Path, str | None]:
    """Descend from a project's root to its only take, or to the one that ``trial`` names.

    ``trial`` is returned if it still has to select among that directory's files.
    """
    if not directory.exists():
        raise InputError(f"{directory}: no such directory")
    if not directory.is_dir():
        raise InputError(
            f"{directory}: not a directory: pass a take's directory, or a file for each camera"
        )
    takes = find_takes(directory)
    named = [path for path in takes if path.name.casefold() == (trial or "").casefold()]
    if len(named) == 1 and takes != [directory]:
        return named[0], None
    if len(takes) > 1:
        names = format_names([str(path.relative_to(directory)) for path in takes])
        raise InputError(f"{directory}: has several takes ({names}): load one of them")
    return takes[0] if takes else directory, trial


def _find_common_directory(paths: Sequence[Path]) -> Path:
    if not paths:
        raise InputError("no files: pass a take's directory, or a file for each camera")
    try:
        directory = Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))
    except ValueError:  # on different drives
        directory = paths[0].absolute().parent
    return directory.parent if directory.name.lower() in _MEDIA_DIRECTORIES else directory


def _find_project_calibration(directory: Path, project: Project, notes: list[str]) -> Path | None:
    configured_name = project.get_setting("pipeline", "calibration_results")
    for parent in (directory, *project.ancestors):
        candidates = [resolve_child(parent, configured_name)] if configured_name else []
        for candidate in (*candidates, parent):
            if path := find_calibration(candidate, project.is_pose2sim):
                if parent != directory:
                    relative = Path(os.path.relpath(path, directory.resolve())).as_posix()
                    notes.append(f"The calibration is the project's: {relative}.")
                return path
    return None


def _build_placeholder_calibration(files: TakeFiles, directory: Path) -> Calibration:
    labels = (files.labels.get(p) or get_file_label(p) for p in files.footage or files.keypoints)
    unique = {strip_detector_suffix(label).removesuffix("_json") for label in labels}
    names = tuple(sorted(unique, key=get_natural_key))
    cameras = (Camera(name, np.eye(3), np.zeros(0), np.eye(3), np.zeros(3)) for name in names)
    return Calibration(tuple(cameras), None, directory, names)


def _build_sources(
    directory: Path,
    calibration: Calibration,
    files: TakeFiles,
    project: Project,
    options: LoadOptions,
    notes: list[str],
) -> Sources:
    if crop_origins := project.get_crop_origins(calibration.names):
        notes.append(f"{project.path.name} gives the crops of {format_names(list(crop_origins))}.")
    footage_directory = files.footage[0].parent if files.footage else directory
    sources = Sources(
        directory,
        calibration,
        files.footage,
        files.keypoints,
        labels=files.labels,
        crop_origins=crop_origins,
        default_fps=_PANOPTIC_FPS.get(footage_directory.name.lower()),
        notes=notes,
    )
    if options.sync != "frames" and (path := find_timestamp_file([directory, footage_directory])):
        timestamps = read_timestamps(path, calibration.names)
        sources = replace(sources, timestamps=timestamps, timestamps_name=path.name)
    return apply_pose2sim_settings(sources, project)
