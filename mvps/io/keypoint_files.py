"""Recognising keypoint files, and reading one camera's in whichever format it has."""

from __future__ import annotations

import os
import re
from itertools import islice
from pathlib import Path

from mvps.io.coco import read_coco
from mvps.io.deeplabcut import DERIVED_SUFFIX, read_deeplabcut, read_deeplabcut_hdf5
from mvps.io.detections import Detections
from mvps.io.files import iterate_entries, list_entries, read_head, wrap_read_errors
from mvps.io.frames import FrameSet
from mvps.io.hdf5 import open_hdf5
from mvps.io.names import format_names
from mvps.io.openpose import read_opencap_keypoints, read_openpose
from mvps.io.sleap import read_sleap_analysis, read_slp
from mvps.runtime.errors import InputError

KEYPOINT_SUFFIXES = {".slp", ".csv", ".h5", ".hdf5", ".json"}
# DeepLabCut's bone lengths, and SuperAnimal's JSON copy of its table.
_BY_PRODUCT = re.compile(r"(DLC[_a-z]|_superanimal_).*_skeleton\.\w+$|_superanimal_.*\.json$")
_FRAME_JSON = re.compile(rb'"(people|annots)"\s*:\s*\[|"keypoints2d"\s*:')
_COCO_JSON = re.compile(rb'(?s)(?=.*"image_id"\s*:)(?=.*"keypoints"\s*:\s*\[)')


def find_keypoint_paths(directory: Path) -> list[Path]:
    """The files and subdirectories, one for each camera, in a directory of keypoints.

    Of a result's copies (exports, and its tracked and filtered forms) only the original is listed.
    """
    entries = list_entries(directory)
    files = [
        path
        for path in entries
        if path.suffix.lower() in KEYPOINT_SUFFIXES
        and not (path.is_dir() or _BY_PRODUCT.search(path.name))
    ]
    originals: dict[tuple[str, str], Path] = {}
    for path in sorted(files, key=_get_copy_priority):
        originals.setdefault(_get_result_key(path), path)
    selected = set(originals.values())
    return [path for path in entries if path in selected or _may_contain_keypoints(path)]


def is_keypoint_source(path: Path) -> bool:
    """Whether a file or a directory looks like one camera's keypoints, by its first bytes."""
    if path.is_dir():
        if (file := next(iterate_entries(path, {".json"}), None)) is None:
            return False
        if has_file_per_frame(path):
            return bool(_FRAME_JSON.search(read_head(file))) and file.name != "run.json"
        return is_keypoint_source(file)
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return bool(re.search(rb"(?i)(^|[\r\n])[^\w\r\n]*bodyparts\b", read_head(path)))
    if suffix == ".json":
        return bool(_COCO_JSON.match(read_head(path)))
    return suffix in KEYPOINT_SUFFIXES and not _BY_PRODUCT.search(path.name)


def has_file_per_frame(path: Path) -> bool:
    """False for a file, and for a directory with one file for all frames, as AlphaPose writes."""
    files = list(islice(iterate_entries(path, {".json"}), 2))
    if len(files) == 1:
        head = read_head(files[0])
        return not (_COCO_JSON.match(head) or files[0].stem.lower() == "alphapose-results")
    return bool(files)


def read_detections(path: Path, requested: FrameSet) -> Detections:
    if has_file_per_frame(path):
        with wrap_read_errors(path, "a directory of keypoints"):
            return read_openpose(path, requested)
    if path.is_dir():
        files = [file for file in find_keypoint_paths(path) if not file.is_dir()]
        if len(files) != 1:
            names = format_names([file.name for file in files])
            raise InputError(f"{path}: expected one keypoint file, found {len(files)}: {names}")
        path = files[0]
    readers = {".csv": read_deeplabcut, ".json": read_coco, ".pkl": read_opencap_keypoints}
    if reader := readers.get(path.suffix.lower()):
        return reader(path)
    is_sleap = path.name.lower().endswith((".slp", ".analysis.h5"))
    with open_hdf5(path, "sleap" if is_sleap else "deeplabcut") as file:
        if path.suffix.lower() == ".slp":
            return read_slp(path, file)
        if is_sleap or "track_occupancy" in file:
            return read_sleap_analysis(file)
        return read_deeplabcut_hdf5(file)


def _may_contain_keypoints(path: Path) -> bool:
    """True also for an unreadable directory, so that it is reported if it is a camera's."""
    if not path.is_dir():
        return False
    return not os.access(path, os.R_OK) or any(iterate_entries(path, KEYPOINT_SUFFIXES))


def _get_result_key(path: Path) -> tuple[str, str]:
    """The tool and the name that a result's copies share."""
    suffix = path.suffix.lower()
    if suffix == ".slp" or path.stem.endswith(".analysis"):
        return "sleap", re.sub(r"(\.\d{3}_.*)?\.analysis$", "", path.stem)
    return "coco" if suffix == ".json" else "deeplabcut", DERIVED_SUFFIX.sub("", path.stem)


def _get_copy_priority(path: Path) -> tuple[bool, int, bool]:
    """The original first; then DeepLabCut's CSV, which needs no extra, but SLEAP's HDF5."""
    is_second_format = (path.suffix.lower() == ".csv") == (_get_result_key(path)[0] == "sleap")
    return path.stem.endswith("_filtered"), len(path.stem), is_second_format
