"""HDF5 files, and the tables that pandas stores in them.

``pandas.read_hdf`` unpickles a file's attributes, which can run code, so h5py reads them here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvps.io.files import wrap_read_errors
from mvps.io.limits import MAX_LARGE_FILE_BYTES, check_limit
from mvps.io.pickles import unpickle_data
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, import_extra

Label = tuple[str, ...]
_BATCH_CELLS = 2**18  # of a table, that are read at a time


class _Layout(NamedTuple):
    """pandas stores columns in blocks: ``read_blocks`` gives rows' index and each block."""

    levels: list[str]
    order: list[Label]
    blocks: list[list[Label]]
    length: int
    read_blocks: Callable[[slice], list[Array]]


@contextmanager
def open_hdf5(path: Path, extra: str) -> Iterator[Any]:
    """The ``h5py.File``, if its contents are not too large once decompressed."""
    with wrap_read_errors(path, "DeepLabCut's or SLEAP's HDF5", RuntimeError):
        h5py = import_extra("h5py", extra)
        with h5py.File(path, "r") as file:
            # SLEAP's packages store images, in groups, which are never read.
            groups = [file, *(group for group in file.values() if _is_data_frame(group))]
            sizes = (getattr(item, "nbytes", 0) for group in groups for item in group.values())
            check_limit(sum(sizes), MAX_LARGE_FILE_BYTES, "bytes of data")
            yield file


def read_data_frame(file: Any) -> tuple[dict[str, list[str]], Iterator[tuple[Array, Array]]]:
    """The file's one table: its column names by level, and batches of its index and values."""
    groups = list(filter(_is_data_frame, file.values()))
    if len(groups) != 1:
        raise InputError(f"expected DeepLabCut's one table, but it contains {len(groups)}")
    group = groups[0]
    levels, order, blocks, length, read_blocks = (
        _parse_table_format(group) if "table" in group else _parse_fixed_format(group)
    )
    column = {label: i for i, label in enumerate(order)}
    columns = [[column[label] for label in labels] for labels in blocks]

    def read_batch(rows: slice) -> tuple[Array, Array]:
        index, *parts = read_blocks(rows)
        if index.dtype.kind not in "iu" or index.min(initial=0) < 0:
            raise InputError("its rows are not numbered by frame")
        values = np.full((len(index), len(order)), np.nan, np.float32)
        for block_columns, part in zip(columns, parts, strict=True):
            values[:, block_columns] = part
        return index.astype(np.int64), values

    header = {level: [label[i] for label in order] for i, level in enumerate(levels)}
    return header, map(read_batch, iterate_row_slices(length, len(order)))


def iterate_row_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Slices of a table's rows, for reading it in batches."""
    step = _BATCH_CELLS // max(column_count, 1) + 1
    return (slice(start, start + step) for start in range(0, row_count, step))


def _is_data_frame(item: Any) -> bool:
    return item is not None and "pandas_type" in item.attrs


def _parse_table_format(group: Any) -> _Layout:
    def read_attribute(owner: Any, name: str) -> Any:
        return unpickle_data(bytes(owner.attrs[name]))

    def read_blocks(rows: slice) -> list[Array]:
        records = table[rows]
        return [records[name] for name in ("index", *names)]

    table, names = group["table"], read_attribute(group, "values_cols")
    levels, order = (
        read_attribute(group, "info")[1]["names"],
        read_attribute(group, "non_index_axes")[0][1],
    )
    return _Layout(
        levels, order, [read_attribute(table, f"{n}_kind") for n in names], len(table), read_blocks
    )


def _parse_fixed_format(group: Any) -> _Layout:
    level_indices = range(group.attrs["axis0_nlevels"])

    def read_labels(key: str) -> list[Label]:
        rows = [group[f"{key}_level{i}"][()][group[f"{key}_label{i}"][()]] for i in level_indices]
        return [tuple(cell.decode() for cell in label) for label in zip(*rows, strict=True)]

    def read_blocks(rows: slice) -> list[Array]:
        return [group[key][rows] for key in ("axis1", *(f"block{i}_values" for i in block_indices))]

    block_indices = range(group.attrs["nblocks"])
    blocks = [read_labels(f"block{i}_items") for i in block_indices]
    levels = [group[f"axis0_level{i}"].attrs["name"].decode() for i in level_indices]
    return _Layout(levels, read_labels("axis0"), blocks, len(group["axis1"]), read_blocks)
