"""Arrays that grow with a take's length, kept in temporary files so that memory does not.

They are ordinary arrays, mapped from files without a name. A page that is touched stays in
memory, so code that goes through a long one reads it with :func:`read_rows`.
"""

from __future__ import annotations

import mmap
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

BLOCK = 2**21  # bytes that are worked on at a time; an array no larger stays in memory
_READAHEAD_BYTES = 2**21  # bytes around a page that the kernel may map with it


class _Mapping(mmap.mmap):
    """Known to be shared with its file, so that dropping its pages loses nothing."""

    address: int


class DiskArrayBuilder:
    """Appends rows to one array. They take the shape and the type of the first."""

    def __init__(self, empty: Array) -> None:
        """``empty`` is the result if no rows are added."""
        self._template, self._buffer, self._row_count = empty, bytearray(), 0
        self._file: IO[bytes] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._row_count, *self._template.shape[1:]

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def add(self, rows: Array) -> None:
        if not len(rows):
            return
        self._template = self._template if self._row_count else rows[:0].copy()
        self._buffer += (
            np.ascontiguousarray(rows, self._template.dtype).reshape(-1).view(np.uint8).data
        )
        self._row_count += len(rows)
        if len(self._buffer) > BLOCK:
            self._flush_buffer()

    def array(self) -> Array:
        if self._file is None:
            return np.ndarray(self.shape, self._template.dtype, self._buffer)
        self._flush_buffer()
        mapping = _Mapping(self._file.fileno(), 0)
        array: Array = np.ndarray(self.shape, self._template.dtype, mapping)
        mapping.address = array.ctypes.data
        return array

    def _flush_buffer(self) -> None:
        # Not through the mapping, where a full disk would kill the process with SIGBUS.
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            while self._buffer:
                del self._buffer[: self._file.write(self._buffer)]
        except OSError as error:
            raise InputError(
                f"a long take needs space for temporary files in {tempfile.tempdir}: "
                f"{error.strerror}; set TMPDIR to another directory"
            ) from error


def iterate_blocks(array: Array, count: int | None = None) -> Iterator[slice]:
    """Slices over the array's rows, or over ``count`` like them, that bound the memory."""
    count, step = len(array) if count is None else count, _count_block_rows(array)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def read_rows(array: Array, rows: Array | slice) -> Array:
    """A copy of ``array[rows]`` that leaves none of a mapped array in memory."""
    rows = np.arange(*rows.indices(len(array))) if isinstance(rows, slice) else rows
    mapping = array.base
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if not isinstance(mapping, _Mapping) or not hasattr(mapping, "madvise") or not len(rows):
        return array[rows]
    selected, step = np.empty((len(rows), *array.shape[1:]), array.dtype), _count_block_rows(array)
    order = np.argsort(rows, kind="stable")
    for block_indices in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
        selected[block_indices] = array[rows[block_indices]]
        low, high = np.lib.array_utils.byte_bounds(
            array[rows[block_indices[0]] : rows[block_indices[-1]] + 1]
        )
        start = max((low - mapping.address) // _READAHEAD_BYTES - 1, 0) * _READAHEAD_BYTES
        mapping.madvise(
            mmap.MADV_DONTNEED, start, high - mapping.address + _READAHEAD_BYTES - start
        )
    return selected


def copy_rows_to_disk(array: Array, rows: Array) -> Array:
    """``array[rows]``, for more rows than memory should hold."""
    builder = DiskArrayBuilder(array[:0].copy())
    for block in iterate_blocks(array, len(rows)):
        builder.add(read_rows(array, rows[block]))
    return builder.array()


def _count_block_rows(array: Array) -> int:
    return max(BLOCK // max(array[:1].nbytes, 1), 1)
