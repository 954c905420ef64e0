"""Reading, listing and writing files, with errors that name the file."""

from __future__ import annotations

import codecs
import os
import re
import sys
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import jiter

from mvps.io.limits import MAX_SMALL_FILE_BYTES, check_file
from mvps.runtime.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Writer: TypeAlias = Callable[[BinaryIO], object]

VIDEO_SUFFIXES = set(".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .m2ts .wmv .mxf .ogv".split())
# What parsers, and the indexing of their results, raise on a malformed file.
_PARSE_ERRORS = (ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RecursionError)
_LAST_NUMBER = re.compile(r".*(?<!\d)(\d+)", re.DOTALL)
# Opening a pipe would otherwise wait for a writer.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_input_paths: ContextVar[set[Path] | None] = ContextVar("input_paths", default=None)


@contextmanager
def collect_input_paths() -> Iterator[set[Path]]:
    """Collect the absolute path of every file that a reader opens in this context."""
    token = _input_paths.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _input_paths.reset(token)
        record_input_paths(*paths)


def record_input_paths(*paths: PathLike) -> None:
    if (collected := _input_paths.get()) is not None:
        collected.update(Path(path).absolute() for path in paths)


@contextmanager
def wrap_read_errors(path: PathLike, kind: str, *parse_errors: type[Exception]) -> Iterator[None]:
    """Convert a failure to read ``path`` as ``kind`` into an InputError that names the file."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for this machine's memory") from error
    except KeyError as error:
        raise InputError(f"{path}: not {kind}: {error} is missing") from error
    except _PARSE_ERRORS + parse_errors as error:
        raise InputError(f"{path}: not {kind}: {error}") from error


def read_text(path: Path, max_bytes: int = MAX_SMALL_FILE_BYTES) -> str:
    with wrap_read_errors(path, "text"):
        check_file(path, max_bytes)
        record_input_paths(path)
        return path.read_text(encoding="utf-8-sig")


def read_bytes(path: PathLike, max_bytes: int = MAX_SMALL_FILE_BYTES) -> bytes:
    """Read with few system calls, and without recording the path: a take may have a million."""
    descriptor = os.open(path, _READ_FLAGS)
    try:
        size = check_file(descriptor, max_bytes)
        data = os.read(descriptor, size)
        while len(data) < size and (chunk := os.read(descriptor, size - len(data))):
            data += chunk
        return data
    finally:
        os.close(descriptor)


def read_head(path: Path, byte_count: int = 2**16) -> bytes:
    """The start of a file, for telling its format; empty if it is not a readable regular file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(byte_count)
    return b""


def parse_json(data: bytes) -> Any:
    """Parse UTF-8 JSON, NaN included. On numbers jiter is several times as fast as ``json``."""
    return jiter.from_json(data.removeprefix(codecs.BOM_UTF8))


def read_json(path: PathLike, max_bytes: int = MAX_SMALL_FILE_BYTES) -> Any:
    with wrap_read_errors(path, "valid JSON in UTF-8"):
        record_input_paths(path)
        return parse_json(read_bytes(path, max_bytes))


def read_mat(path: Path, variable: str) -> Any:
    """One variable of a MATLAB file."""
    import zlib

    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    parse_errors = MatReadError, NotImplementedError, zlib.error
    with wrap_read_errors(path, "a MATLAB file", *parse_errors), path.open("rb") as file:
        record_input_paths(path)
        return loadmat(file, variable_names=[variable])[variable]


def get_natural_key(name: str) -> list[str | int]:
    """A sort key that ignores case and orders 2 before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _scan_directory(
    directory: Path, suffixes: Collection[str] | None
) -> Iterator[os.DirEntry[str]]:
    """A directory's entries, without hidden files; none if it does not exist."""
    if not directory.is_dir():
        return
    endings = None if suffixes is None else tuple(suffixes)
    with wrap_read_errors(directory, "a directory"), os.scandir(directory) as entries:
        for entry in entries:
            is_match = endings is None or entry.name.lower().endswith(endings)
            if is_match and not entry.name.startswith((".", "__MACOSX", "~$")):
                yield entry


def _sort_paths(directory: Path, entries: Iterator[os.DirEntry[str]]) -> list[Path]:
    return [directory / name for name in sorted((e.name for e in entries), key=get_natural_key)]


def list_entries(directory: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """A directory's files and subdirectories, in natural order."""
    return _sort_paths(directory, _scan_directory(directory, suffixes))


def list_subdirectories(directory: Path) -> list[Path]:
    return _sort_paths(directory, (e for e in _scan_directory(directory, None) if e.is_dir()))


def iterate_entries(directory: Path, suffixes: Collection[str] | None = None) -> Iterator[Path]:
    """Lazily and in no particular order, to sample a directory that has a file for each frame."""
    return (directory / entry.name for entry in _scan_directory(directory, suffixes))


def resolve_child(directory: Path, name: str) -> Path:
    """``directory / name``, in the letter case that it has on disk."""
    path = directory / name
    if path.exists():
        return path
    names = (entry.name for entry in _scan_directory(directory, None))
    return directory / min((n for n in names if n.casefold() == name.casefold()), default=name)


def parse_frame_number(stem: str) -> int:
    """The last number in a file name without its suffix."""
    match = _LAST_NUMBER.match(stem)
    if match is None or (number := int(match[1])) >= 2**62:
        raise InputError(f"no frame number in the name {stem!r}")
    return number


def index_files_by_frame(directory: Path, suffixes: Collection[str]) -> dict[int, Path]:
    """A directory's files by increasing frame number. A single file without a number is frame 0."""
    names = index_names_by_frame(directory, suffixes)
    return {frame: directory / name for frame, name in names.items()}


def index_names_by_frame(directory: Path, suffixes: Collection[str]) -> dict[int, str]:
    names = sorted(entry.name for entry in _scan_directory(directory, suffixes))
    if len(names) == 1 and not re.search(r"\d", Path(names[0]).stem):
        return {0: names[0]}
    files: dict[int, str] = {}
    with wrap_read_errors(directory, "a directory of frames"):
        for name in names:
            first = files.setdefault(frame := parse_frame_number(name.rpartition(".")[0]), name)
            if first != name:
                raise InputError(
                    f"{first} and {name} are both frame {frame}: "
                    "a frame's number is the last number in its file's name"
                )
    return dict(sorted(files.items()))


def write_files(contents: Mapping[Path, bytes | Writer]) -> None:
    """Write every file in full under a temporary name, and only then rename each.

    A function instead of bytes is called with the open file. The last file, which may be a
    manifest of the others, is renamed first.
    """
    temporary_paths = {p: p.with_name(f".{p.name}.{uuid.uuid4().hex[:8]}") for p in contents}
    try:
        for path, temporary_path in temporary_paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_files(path)
            with temporary_path.open("xb") as file:
                with suppress(OSError):  # some file systems have no locks
                    _lock_file(file)
                if callable(content := contents[path]):
                    content(file)
                else:
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary_path in reversed(temporary_paths.items()):
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for temporary_path in filter(Path.exists, temporary_paths.values()):
            temporary_path.unlink()


def _lock_file(file: BinaryIO) -> None:
    """Raise OSError if another process has the lock. Windows itself protects an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned_files(path: Path) -> None:
    """Delete the temporary files that killed writers of ``path`` left."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.[0-9a-f]{{8}}")
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(path.parent)):
            with suppress(OSError):
                with (path.parent / name).open("r+b") as file:
                    _lock_file(file)
                (path.parent / name).unlink()
