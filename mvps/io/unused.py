"""Naming a take's files that look like keypoints, a calibration or settings, and are unused."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from mvps.io.calibration import list_calibration_directories, list_calibration_files
from mvps.io.files import iterate_entries, list_entries
from mvps.io.keypoint_files import KEYPOINT_SUFFIXES, has_file_per_frame, is_keypoint_source
from mvps.io.layouts import KEYPOINT_DIRECTORIES, TakeFiles, list_data_directories
from mvps.io.names import format_names
from mvps.io.pose2sim import SYNC_DIRECTORY
from mvps.runtime.errors import InputError, UnusedFileWarning, WarningNote

_SETTINGS_NAMES = (
    *("config.toml", "config.yaml", "sessionmetadata.yaml"),
    *("timestamps.csv", "frame_time_history.csv"),
)
_UNSUPPORTED_SUFFIXES = {
    ".npy",
    ".npz",
    ".pkl",
    ".mat",
    ".txt",
    ".tsv",
    ".xlsx",
    ".parquet",
    ".nwb",
}


def describe_unused_files(
    directory: Path, calibration_path: Path | None, read_paths: Collection[Path]
) -> list[str]:
    """Notes on the settings, and on the alternatives to a calibration, that were not read."""
    calibration_directories = []
    if calibration_path is not None:
        calibration_directories = [directory, *list_calibration_directories(directory)]
        if "calib" in calibration_path.parent.name.lower():  # it may be above the take
            calibration_directories.append(calibration_path.parent)
    candidates = {
        "Calibration": [
            p for parent in calibration_directories for p in list_calibration_files(parent)
        ],
        "Settings": [
            p for name in (".", "videos") for p in list_entries(directory / name, _SETTINGS_NAMES)
        ],
    }
    notes, resolved = [], {path.resolve() for path in read_paths}
    for kind, paths in candidates.items():
        if unused := [path for path in paths if path.resolve() not in resolved]:
            notes.append(f"{kind} files not used: {_format_paths(unused, directory)}.")
    return notes


def describe_unused_keypoints(
    directory: Path, all_files: TakeFiles, trial_files: TakeFiles
) -> list[str]:
    """A note on keypoints that no layout selects; a warning if the run therefore uses footage."""
    selected, other_trials = set(all_files.paths), set(all_files.paths) - set(trial_files.paths)
    other_stems = tuple(path.stem for path in other_trials)
    own_stems = tuple(path.stem for path in trial_files.paths)
    unused = [
        path
        for path in _iterate_keypoint_candidates(directory, selected, bool(all_files.keypoints))
        if path.stem.startswith(own_stems) or not path.stem.startswith(other_stems)
    ]
    if not unused:
        return []
    if trial_files.keypoints:
        return [f"Keypoint files not used: {_format_paths(unused, directory)}."]
    text = (
        f"Keypoint files not used, so the run is on footage: {_format_paths(unused, directory)}. "
        "Put one file or directory for each camera in keypoints/, as JSON, CSV, HDF5 or .slp."
    )
    return [WarningNote(text, UnusedFileWarning)]


def _iterate_keypoint_candidates(
    directory: Path, selected: set[Path], has_keypoints: bool
) -> Iterator[Path]:
    for parent in (directory, *list_data_directories(directory)):
        if parent in selected or (has_keypoints and parent.name.lower() == SYNC_DIRECTORY):
            continue
        if parent != directory and has_file_per_frame(parent) and is_keypoint_source(parent):
            yield parent
            continue
        is_conventional = not has_keypoints and parent.name.lower() in KEYPOINT_DIRECTORIES
        with suppress(InputError):  # an unreadable directory that the take does not need
            for path in sorted(iterate_entries(parent)):
                suffix = path.suffix.lower()
                is_candidate = suffix in KEYPOINT_SUFFIXES or (parent != directory and not suffix)
                if path in selected:
                    continue
                if (is_candidate and is_keypoint_source(path)) or (
                    is_conventional and (suffix in _UNSUPPORTED_SUFFIXES or path.is_dir())
                ):
                    yield path


def _format_paths(paths: list[Path], directory: Path) -> str:
    """Each file once: relative to the take or, if it is outside, by name."""
    names: dict[Path, str] = {}
    for path in paths:
        name = path.relative_to(directory).as_posix() if directory in path.parents else path.name
        names.setdefault(path.resolve(), name)
    return format_names(list(names.values()), max_count=6)
