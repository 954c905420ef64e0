"""poses.npz and truth.npz."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.core.take import ASSUMED_FPS
from mvps.io.files import PathLike, parse_json, record_input_paths, wrap_read_errors, write_files
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

FORMAT_VERSION = 1
# The directories of an absolute POSIX, Windows or UNC path, anywhere in a text.
_PARENT_DIRECTORIES = re.compile(
    r"""(?<![^\s"'(=,]) (?:[A-Za-z]:)? [/\\]+
    (?: (?![\s]) (?: (?!\.\w+[\s,:;)] | [:;]\s) [^/\\\n] )+ (?<!\s) [/\\]+ )+  # may have spaces
    (?=\S)""",
    re.VERBOSE,
)


def remove_absolute_paths(value: Any) -> Any:
    """A JSON-serialisable copy of ``value`` in which each absolute path is reduced to its name.

    Arrays become lists, and objects that JSON cannot represent become None.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | PurePath):
        return _PARENT_DIRECTORIES.sub("", str(value)).encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {remove_absolute_paths(str(k)): remove_absolute_paths(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [remove_absolute_paths(item) for item in value]
    return value if isinstance(value, int | float) else None


def write_poses(poses: Poses, file: BinaryIO) -> None:
    errors: dict[str, Any] = (
        {} if poses.expected_error is None else {"expected_error": poses.expected_error}
    )
    np.savez(  # coordinates hardly compress
        file,
        joints=poses.joints,
        confidence=poses.confidence.astype(np.float32, copy=False),
        frame=poses.frame,
        person=poses.person,
        joint_names=np.array(poses.joint_names, dtype=str),
        fps=float(poses.fps),
        unit=str(poses.unit),
        format_version=FORMAT_VERSION,
        info=np.bytes_(json.dumps(remove_absolute_paths(poses.info))),
        **errors,
    )


def save_poses(poses: Poses, path: PathLike) -> None:
    """Write the file atomically, with ``poses.info`` but without its absolute paths."""
    write_files({Path(path): partial(write_poses, poses)})


@contextmanager
def open_archive(path: PathLike, kind: str, max_version: int) -> Iterator[dict[str, Array]]:
    """An .npz file's arrays, read without pickle, up to format version ``max_version``."""
    with (
        wrap_read_errors(path, kind, zipfile.BadZipFile, zlib.error, EOFError),
        open(path, "rb") as file,
    ):
        if not zipfile.is_zipfile(file):
            raise InputError(f"not {kind}: expected a NumPy .npz archive")
        record_input_paths(path)
        file.seek(0)
        stored = dict(np.load(file, allow_pickle=False))
        version = int(stored.get("format_version", max_version))
        if version > max_version:
            raise InputError(f"format version {version} needs a newer mvps")
        yield stored


def load_poses(path: PathLike) -> Poses:
    """Read a result or a reference, which needs only ``joints``, ``frame`` and ``joint_names``."""
    with open_archive(path, "a poses file", FORMAT_VERSION) as stored:
        joints, frame = stored["joints"], stored["frame"]
        joints = joints if joints.dtype.kind == "f" else joints.astype(float)
        if (frame != np.round(frame)).any():
            raise InputError("frame numbers must be integers")
        poses = Poses(
            joints,
            stored.get("confidence", np.isfinite(joints).all(axis=-1).astype(np.float32)),
            frame,
            stored.get("person", np.zeros(frame.shape, int)),
            tuple(stored["joint_names"].astype(str)),
            float(stored.get("fps", ASSUMED_FPS)),
            str(np.asarray(stored.get("unit", "m"), str).item()),
            _parse_info(stored.get("info")),
            stored.get("expected_error"),
        )
        order = np.lexsort((poses.person, poses.frame))
        if ((np.diff(poses.frame[order]) == 0) & (np.diff(poses.person[order]) == 0)).any():
            raise InputError("a person is in one frame twice: give each row its own `person`")
        return poses


def _parse_info(stored: Array | None) -> dict[str, Any]:
    """Another tool's file may use the key ``info`` for something other than a JSON object."""
    if stored is None or stored.dtype.kind != "S" or stored.ndim or stored.item()[:1] != b"{":
        return {}
    return dict(parse_json(stored.item()))
