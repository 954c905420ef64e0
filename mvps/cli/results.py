"""Writing and reading the files of a result. The caller holds the directory's lock."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvps.cli.output_directory import (
    RESULT_FILES,
    check_replaceable,
    find_unused_name,
    list_recorded_files,
    read_record,
)
from mvps.cli.transaction import Transaction, begin_transaction, compute_file_digest
from mvps.core.poses import Poses
from mvps.io.files import Writer
from mvps.io.npz import load_poses
from mvps.report.record import FORMAT_VERSION, RunRecord
from mvps.runtime.errors import InputError

TRACKS_FILE = "tracks.npz"
ARCHIVE_DIRECTORY = "superseded"
_LEARNED_PREFIXES = ("model", "calibration")
_TRACKS_PREFIX, _IMAGE_PREFIX = "tracks", "frame_"


def read_result(directory: Path) -> tuple[RunRecord, Poses]:
    record = read_record(directory)
    if record is None or record["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{directory / 'run.json'}: not from this version of mvps: run the take again"
        )
    return record, replace(load_poses(directory / "poses.npz"), info=dict(record))


def is_unchanged(directory: Path, record: RunRecord, name: str) -> bool:
    return compute_file_digest(directory / name) == record["files"].get(name, "")


def find_tracks_file(directory: Path, record: RunRecord) -> Path | None:
    """The result's unsmoothed tracks, if they are present and unchanged."""
    names = (name for name in record["files"] if name.startswith(_TRACKS_PREFIX))
    return next((directory / n for n in names if is_unchanged(directory, record, n)), None)


def write_result(
    directory: Path,
    record: RunRecord,
    poses: Poses,
    contents: Mapping[str, bytes | Writer],
    inputs: Collection[Path] = (),
    is_resmoothed: bool = False,
) -> str | None:
    """Replace the directory's result by ``contents`` and ``record``, whose listings are filled in.

    The earlier result is archived where replacing it would lose something, and the archive's name
    is then returned. ``inputs`` are resolved paths that must stay where they are. What was learned
    remains part of a result that ``is_resmoothed``.
    """
    check_replaceable(directory)
    earlier = read_record(directory)
    recorded = {
        name: digest
        for name, digest in list_recorded_files(earlier).items()
        if os.path.lexists(directory / name) and (directory / name).resolve() not in inputs
    }
    learned = {name for name in recorded if Path(name).name.startswith(_LEARNED_PREFIXES)}
    core = {
        n for n in recorded if n in RESULT_FILES or n.startswith((_TRACKS_PREFIX, _IMAGE_PREFIX))
    }
    exports, archive_name = recorded.keys() - learned - core, None
    with begin_transaction(directory) as transaction:
        retired = core
        if earlier and _needs_archive(directory, earlier, record, poses, core, exports):
            # What was learned from another take goes with that take's result.
            retired = core | exports | (set() if _is_same_take(earlier, record) else learned)
            archive_name = _find_archive_name(directory)
            transaction.archive([*sorted(retired), "run.json"], archive_name)
        else:
            transaction.delete(sorted(core - contents.keys()))
        earlier_names = earlier["files"] if earlier else {}
        record["files"], record["earlier_files"] = {}, {}
        for name, content in contents.items():
            if name not in retired:
                name = find_unused_name(directory, name, recorded)
            record["files"][name] = transaction.write(name, content)
        for name, digest in list_recorded_files(earlier).items():
            if name not in retired and name not in record["files"] and (directory / name).exists():
                is_current = name in exports or (is_resmoothed and name in earlier_names)
                record["files" if is_current else "earlier_files"][name] = digest
        _write_record(transaction, record)
    return archive_name


def add_files(directory: Path, record: RunRecord, writers: Mapping[str, bytes | Writer]) -> None:
    """Write more files, all or none, beside a result, and list them in its ``record``."""
    recorded = list_recorded_files(record)
    with begin_transaction(directory) as transaction:
        for name, writer in writers.items():
            name = find_unused_name(directory, name, recorded)
            record["files"][name] = transaction.write(name, writer)
            record["earlier_files"].pop(name, None)
        _write_record(transaction, record)


def _write_record(transaction: Transaction, record: RunRecord) -> None:
    transaction.write("run.json", (json.dumps(record, indent=2) + "\n").encode())


def _is_same_take(earlier: RunRecord, record: RunRecord) -> bool:
    return earlier.get("source_id") == record.get("source_id")


def _needs_archive(
    directory: Path,
    earlier: RunRecord,
    record: RunRecord,
    poses: Poses,
    core: Collection[str],
    exports: Collection[str],
) -> bool:
    """Whether the earlier result is of another take or other frames, was edited, or has exports
    that do not describe ``poses``."""
    if not _is_same_take(earlier, record):
        return True
    (earlier_start, earlier_stop), (start, stop) = earlier["frame_range"], record["frame_range"]
    return (
        earlier_start < start
        or earlier_stop > stop
        or earlier["diagnostics"]["frames"] > record["diagnostics"]["frames"]
        or not all(is_unchanged(directory, earlier, name) for name in core)
        or bool(exports and ("poses.npz" not in core or not _holds_poses(directory, poses)))
        or bool(exports and earlier["up"] != record["up"])
    )


def _holds_poses(directory: Path, poses: Poses) -> bool:
    stored = load_poses(directory / "poses.npz")
    return (
        all(getattr(stored, key) == getattr(poses, key) for key in ("fps", "unit", "joint_names"))
        and all(
            np.array_equal(getattr(stored, key), getattr(poses, key), equal_nan=True)
            for key in ("joints", "frame", "person")
        )
        and np.allclose(stored.confidence, poses.confidence, equal_nan=True)
    )


def _find_archive_name(directory: Path) -> str:
    names = (f"{ARCHIVE_DIRECTORY}/{number}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(directory / name))
