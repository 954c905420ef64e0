"""Choosing and locking an output directory, and telling a run's files from a user's."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mvps.cli.job import TakeIdentity
from mvps.cli.transaction import compute_file_digest, is_contained_name, recover
from mvps.report.record import RunRecord
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

RESULT_FILES = ("poses.npz", "report.html", "overlay.png", "run.json")
LOCK_FILE = ".mvps.lock"


class DirectoryLockedError(Exception):
    """Another process holds the directory's lock."""


@contextmanager
def lock_directory(directory: Path, progress: Progress, blocking: bool = True) -> Iterator[Path]:
    """Hold the directory's lock, and complete any commit that was interrupted.

    The operating system releases the lock of a process that is killed.
    """
    import filelock

    check_writable(directory)
    is_new, lock = not directory.exists(), filelock.FileLock(directory / LOCK_FILE)
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            if not blocking:
                raise DirectoryLockedError from None
            progress.print_message(f"Waiting for another command that is using {directory}.")
            lock.acquire()
    except OSError as error:
        raise InputError(f"{directory}: cannot be locked: {error.strerror}") from error
    try:
        recover(directory)
        yield directory
    finally:
        with suppress(OSError):
            if is_new and os.listdir(directory) == [LOCK_FILE]:
                (directory / LOCK_FILE).unlink()
                directory.rmdir()
        lock.release()


def iterate_default_directories(
    root: Path, identity: TakeIdentity, excluded: Collection[Path] = ()
) -> Iterator[Path]:
    """<root>/<name>, <root>/<name>-2 and so on, except those with another take's result."""
    for suffix in _iterate_suffixes():
        directory = root / (identity.name + suffix)
        if directory not in excluded and _is_available(directory, identity):
            yield directory


@contextmanager
def lock_default_directory(
    root: Path, identity: TakeIdentity, progress: Progress, excluded: Collection[Path] = ()
) -> Iterator[Path]:
    """Waits only for a directory that holds this take's result."""
    for directory in iterate_default_directories(root, identity, excluded):
        with ExitStack() as stack:
            try:
                blocking = is_result_of(read_record(directory), identity)
                stack.enter_context(lock_directory(directory, progress, blocking))
            except DirectoryLockedError:
                continue
            if _is_available(directory, identity):
                yield directory
                return


def check_writable(directory: Path) -> None:
    candidates = (directory, *directory.absolute().parents)
    existing = next(path for path in candidates if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing}: not a writable directory: choose another --out")


def check_replaceable(directory: Path, truth: Path | None = None) -> None:
    """Raise InputError if a new result would replace a user's file."""
    record = read_record(directory)
    for path in _list_result_files(directory):
        if not record or path.name not in (*record["files"], "run.json") or not path.is_file():
            raise InputError(
                f"{path}: not from an earlier run, so it is kept: choose another --out"
            )
        if path.name == "poses.npz" and compute_file_digest(path) != record["files"][path.name]:
            raise InputError(f"{path}: changed since its run, so it is kept: choose another --out")
        if truth is not None and path.samefile(truth):
            raise InputError(f"{path}: the result would replace --truth: choose another --out")


def read_record(directory: Path) -> RunRecord | None:
    """The directory's run.json, if mvps wrote it."""
    with suppress(OSError, ValueError, RecursionError):
        # The standard parser accepts the surrogates of a name that is not UTF-8.
        record = json.loads((directory / "run.json").read_bytes())
        is_complete = isinstance(record, dict) and record.keys() >= RunRecord.__required_keys__
        if is_complete and record["program"] == "mvps":
            listings = record["files"], record["earlier_files"]
            return record if all(isinstance(names, dict) for names in listings) else None
    return None


def is_result_directory(directory: Path) -> bool:
    """Whether the directory holds a result and is not the take itself."""
    record = read_record(directory)
    return record is not None and not record["in_take"]


def is_result_of(record: RunRecord | None, identity: TakeIdentity) -> bool:
    if record is None or "source_id" in record:
        return record is not None and record["source_id"] == identity.digest
    # Version 0.1.0 stored the path.
    return record.get("source") == str(*identity.paths[:1] or ["a rendered scene"])


def list_recorded_files(record: RunRecord | None) -> dict[str, str]:
    """The digests, by name, of the files that runs and exports wrote."""
    digests = record["earlier_files"] | record["files"] if record else {}
    return {name: digest for name, digest in digests.items() if is_contained_name(name)}


def find_unused_name(
    directory: Path, name: str, digests: Mapping[str, str], inputs: Collection[Path] = ()
) -> str:
    """``name``, or it with -2 and so on. A file may be replaced only if it matches its entry in
    ``digests`` and is not among the resolved paths ``inputs``."""
    stem, extension = os.path.splitext(name)
    return next(
        candidate
        for candidate in (stem + suffix + extension for suffix in _iterate_suffixes())
        if not os.path.lexists(path := directory / candidate)
        or (
            compute_file_digest(path) == digests.get(candidate, "") and path.resolve() not in inputs
        )
    )


def _iterate_suffixes() -> Iterator[str]:
    return itertools.chain([""], (f"-{number}" for number in itertools.count(2)))


def _is_available(directory: Path, identity: TakeIdentity) -> bool:
    return not _list_result_files(directory) or is_result_of(read_record(directory), identity)


def _list_result_files(directory: Path) -> list[Path]:
    return [directory / name for name in RESULT_FILES if os.path.exists(directory / name)]
