"""Replacing several files of a directory atomically. The caller holds the directory's lock.

1. The new files are written to ``.mvps-commit/new``, and then the plan is.
2. Each affected name becomes a symbolic link through ``.mvps-commit/current``, which points to
   hard links of the old files.
3. One rename points ``current`` to the new files.
4. Old files are archived, and each new file replaces its link.

A reader sees all old files or all new ones after a kill at any step, and :func:`recover` completes
a commit that has a plan. A file system without links skips steps 2 and 3, and relies on recovery.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath

from mvps.io.files import Writer
from mvps.runtime.errors import InputError

STAGING_DIRECTORY = ".mvps-commit"


@dataclass
class _Plan:
    """Names are relative to the directory."""

    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    archived: list[str] = field(default_factory=list)
    archive_directory: str = "."

    def list_names(self) -> list[str]:
        return list(dict.fromkeys([*self.written, *self.deleted, *self.archived]))


class Transaction:
    """See :func:`begin_transaction`."""

    def __init__(self, directory: Path) -> None:
        self._directory, self.plan = directory, _Plan()

    def write(self, name: str, content: bytes | Writer) -> str:
        """Stage a file, and return its SHA-256."""
        path = self._directory / STAGING_DIRECTORY / "new" / name
        with _wrap_write_errors(self._directory / name):
            _write_durably(path, content)
        self.plan.written.append(name)
        return compute_file_digest(path) or ""

    def delete(self, names: Iterable[str]) -> None:
        self.plan.deleted += names

    def archive(self, names: Iterable[str], subdirectory: str) -> None:
        """Move the present files of these names, before any is replaced."""
        self.plan.archived, self.plan.archive_directory = list(names), subdirectory


@contextmanager
def begin_transaction(directory: Path) -> Iterator[Transaction]:
    """Commit on leaving the block, or change nothing if it raises."""
    staging, transaction = directory / STAGING_DIRECTORY, Transaction(directory)
    try:
        yield transaction
        with _wrap_write_errors(directory):
            _write_durably(staging / "plan.tmp", json.dumps(asdict(transaction.plan)).encode())
            os.replace(staging / "plan.tmp", staging / "plan.json")
    finally:
        recover(directory)


def recover(directory: Path) -> None:
    """Complete a commit that has a plan, and delete whatever else was staged."""
    staging = directory / STAGING_DIRECTORY
    with _wrap_write_errors(directory):
        if (plan_path := staging / "plan.json").exists():
            plan = _Plan(**json.loads(plan_path.read_bytes()))
            if not all(map(is_contained_name, [*plan.list_names(), plan.archive_directory])):
                raise InputError(f"{plan_path}: names a file outside {directory}")
            with suppress(OSError):  # the file system has no links
                _switch_links(directory, plan)
            _retire_old_files(directory, plan)
            for name in reversed(plan.written):  # the last may list the others
                _move_file(staging / "new" / name, directory / name)
            plan_path.unlink()
        if staging.exists():
            shutil.rmtree(staging)


def is_contained_name(name: str) -> bool:
    """Whether the name, which may come from another person's file, stays inside a directory."""
    return not PurePath(name).anchor and ".." not in PurePath(name).parts


def compute_file_digest(path: Path) -> str | None:
    """The SHA-256 of a regular file; None if there is none to read."""
    if not path.is_file() or path.is_symlink():
        return None
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _switch_links(directory: Path, plan: _Plan) -> None:
    staging = directory / STAGING_DIRECTORY
    current = staging / "current"
    if current.is_symlink() and os.readlink(current) == "new":
        return
    _replace_with_link(current, "old", staging)
    for name in plan.list_names():
        path, backup = directory / name, staging / "old" / name
        if _is_staging_link(path):
            continue
        if os.path.lexists(path):
            backup.parent.mkdir(parents=True, exist_ok=True)
            backup.unlink(missing_ok=True)
            os.link(path, backup, follow_symlinks=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace_with_link(path, os.path.relpath(current / name, path.parent), staging)
    _replace_with_link(current, "new", staging)


def _retire_old_files(directory: Path, plan: _Plan) -> None:
    staging = directory / STAGING_DIRECTORY
    for name in (*plan.archived, *plan.deleted):
        path = directory / name
        if name in plan.written and not (staging / "new" / name).exists():
            continue  # an interrupted commit has replaced it already
        if name in plan.archived:
            source = staging / "old" / name if _is_staging_link(path) else path
            _move_file(source, directory / plan.archive_directory / name)
        if name not in plan.written:
            path.unlink(missing_ok=True)
            for parent in PurePath(name).parents[:-1]:
                with suppress(OSError):  # it holds other files
                    (directory / parent).rmdir()


def _is_staging_link(path: Path) -> bool:
    return path.is_symlink() and STAGING_DIRECTORY in os.readlink(path)


def _replace_with_link(path: Path, target: str, staging: Path) -> None:
    (staging / "link").unlink(missing_ok=True)
    os.symlink(target, staging / "link")
    os.replace(staging / "link", path)


def _move_file(source: Path, destination: Path) -> None:
    if os.path.lexists(source):
        destination.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, destination)


def _write_durably(path: Path, content: bytes | Writer) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if callable(content):
            content(file)
        else:
            file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
