"""DeepLabCut's CSV and HDF5, of one animal or several, one file for each camera."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from fastnumbers import try_array

from mvps.io.detections import Detections
from mvps.io.files import parse_frame_number, wrap_read_errors
from mvps.io.hdf5 import read_data_frame
from mvps.io.limits import (
    MAX_DETECTIONS,
    MAX_JOINTS,
    MAX_LARGE_FILE_BYTES,
    check_file,
    check_limit,
)
from mvps.io.pickles import read_pickle
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder
from mvps.runtime.errors import InputError

# Appended to a table's name by a tracker, and by the filter.
DERIVED_SUFFIX = re.compile(r"(_(el|bx|sk|ctd))?(_filtered)?$")
_COORDS = ("x", "y", "likelihood")
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_LAST_HEADER_ROW = re.compile(r"""[ "',;\t|]*+coords["']? *([,;\t|])""", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"(\d+)([.,]0{1,2})?")
_BATCH_CELLS = 2**13


def read_deeplabcut(path: Path) -> Detections:
    with wrap_read_errors(path, "a DeepLabCut CSV", csv.Error):
        check_file(path, MAX_LARGE_FILE_BYTES)
        with path.open(encoding="utf-8-sig") as file:
            match = next(filter(None, map(_LAST_HEADER_ROW.match, file)), None)
            if match is None:
                raise InputError("not a DeepLabCut CSV: no row starts with 'coords'")
            file.seek(0)
            rows = enumerate(map(partial(_split_line, separator=match[1]), file), 1)
            header: dict[str, list[str]] = {}
            for _, row in rows:
                cells = [cell.strip() for cell in row]
                header[next(filter(None, cells), "").lower()] = cells
                if "coords" in header:
                    break
            names, columns = _index_columns(header)
            used_columns = np.unique(columns[columns >= 0])
            columns = np.where(columns >= 0, np.searchsorted(used_columns, columns), -1)
            return _build_detections(_parse_rows(rows, used_columns.tolist()), names, columns)


def read_deeplabcut_hdf5(file: Any) -> Detections:
    """From an open ``h5py.File``."""
    header, batches = read_data_frame(file)
    return _build_detections(batches, *_index_columns(header))


def read_crop_origin(table_path: Path) -> tuple[float, float] | None:
    """The top left corner of the crop that a table's coordinates are relative to, if any."""
    path = table_path.with_name(f"{DERIVED_SUFFIX.sub('', table_path.stem)}_meta.pickle")
    if not path.is_file():
        return None
    with wrap_read_errors(path, "DeepLabCut's metadata, which says whether the video was cropped"):
        metadata = read_pickle(path, skip_objects=True)["data"]
        if not metadata.get("cropping"):
            return None
        left, _, top, _ = np.array(metadata["cropping_parameters"], float)
        return (float(int(left)), float(int(top))) if left or top else None


def _build_detections(
    batches: Iterable[tuple[Array, Array]], names: tuple[str, ...], columns: Array
) -> Detections:
    """From batches of frame numbers and their rows of values."""
    points = DiskArrayBuilder(np.empty((0, len(names), 3), np.float32))
    frames = DiskArrayBuilder(np.empty(0, np.int64))
    # Labels have no likelihood, and an animal may lack a body part.
    defaults = np.array([np.nan, np.nan, 1], np.float32)
    for batch_frames, values in batches:
        points.add(np.where(columns >= 0, values[:, columns], defaults).reshape(-1, len(names), 3))
        frames.add(batch_frames)
    covered_frames, counts = np.unique(frame := frames.array(), return_counts=True)
    if (counts > 1).any():
        raise InputError(f"frame {covered_frames[counts.argmax()]} is on more than one line")
    return Detections(points.array(), np.repeat(frame, len(columns)), covered_frames, names)


def _split_line(line: str, separator: str) -> list[str]:
    if '"' in line:  # csv.reader takes three times as long as split
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _parse_rows(
    rows: Iterator[tuple[int, list[str]]], used_columns: list[int]
) -> Iterator[tuple[Array, Array]]:
    """Batches of frame numbers and of the values in ``used_columns``, from numbered rows."""
    first, last, width = used_columns[0], used_columns[-1], len(used_columns)
    select_cells = itemgetter(*[slice(first, last + 1)] if last - first < width else used_columns)
    rows = (row for row in rows if any(map(str.strip, row[1])))
    while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
        frames, values = [], np.empty((len(batch), width))
        for (line_number, row), row_values in zip(batch, values, strict=True):
            try:
                if len(row) <= last:
                    raise ValueError(f"{len(row)} cells, but the header has {last + 1}")
                frames.append(_parse_frame(row[first - 1].strip()))
                try_array(select_cells(row), row_values, on_fail=_parse_irregular_cell)
            except ValueError as error:
                raise InputError(f"line {line_number}: {error}") from error
        with np.errstate(over="raise"):
            values = values.astype(np.float32)
        yield np.array(frames, np.int64), values


def _parse_irregular_cell(cell: str) -> float:
    """A missing value, or a number with a decimal comma."""
    return np.nan if cell.strip().lower() in _MISSING_VALUES else float(cell.replace(",", "."))


def _parse_frame(cell: str) -> int:
    if match := _FRAME_NUMBER.fullmatch(cell):
        return int(match[1])
    if re.search(r"\.[A-Za-z]+$", cell):  # labels name their image
        return parse_frame_number(cell.rpartition(".")[0])
    raise ValueError(f"{cell!r} is not a frame number")


def _index_columns(header: dict[str, list[str]]) -> tuple[tuple[str, ...], Array]:
    """The body parts' names, and the column (individuals, parts, 3) of each value, or -1."""
    parts, coords = header["bodyparts"], header["coords"]
    owners = header.get("individuals", [""] * len(parts))
    index: dict[tuple[str, str, str], int] = {}
    for column, coord in enumerate(map(str.lower, coords)):
        key = (owners[column], parts[column], coord) if coord in _COORDS else None
        if key and index.setdefault(key, column) != column:
            raise InputError(f"two columns contain {coord} of {parts[column]!r}")
    # "single" has the scene's landmarks, which belong to no individual.
    keys = [key for key in index if key[0] != "single"] or list(index)
    individuals, names = (tuple(dict.fromkeys(key[i] for key in keys)) for i in (0, 1))
    if not keys or any((i, p, axis) not in index for i, p, _ in keys for axis in "xy"):
        raise InputError("every body part needs a column for x and one for y")
    check_limit(len(names), MAX_JOINTS, "body parts")
    check_limit(len(individuals), MAX_DETECTIONS, "individuals")
    columns = [[[index.get((i, p, c), -1) for c in _COORDS] for p in names] for i in individuals]
    return names, np.array(columns)
