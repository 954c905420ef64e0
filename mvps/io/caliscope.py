"""The times at which Caliscope recorded each camera's frames."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvps.io.files import read_head, read_text, resolve_child, wrap_read_errors
from mvps.io.limits import MAX_LARGE_FILE_BYTES
from mvps.io.names import find_camera
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_FILE_NAMES = "timestamps.csv", "frame_time_history.csv"  # the second up to version 0.6
_CAMERA_COLUMNS = "cam_id", "port"
# The header row, wherever a title has put it, and its separator.
_HEADER = re.compile(
    r'(?im)^(?=.*frame_time).*?(?:\b(?:cam_id|port)"? *([,;\t|])|([,;\t|]) *"?(?:cam_id|port)\b)'
)


def find_timestamp_file(directories: Sequence[Path]) -> Path | None:
    """Other recorders also write a timestamps.csv, with other columns."""
    paths = (resolve_child(directory, name) for directory in directories for name in _FILE_NAMES)
    return next((p for p in paths if re.search(rb"(?i)cam_id|frame_time", read_head(p))), None)


def read_timestamps(path: Path, camera_names: Sequence[str]) -> dict[str, Array]:
    """Each camera's increasing seconds, one for each frame of its video."""
    with wrap_read_errors(path, "Caliscope's timestamps", csv.Error):
        text = read_text(path, MAX_LARGE_FILE_BYTES)
        if (header := _HEADER.search(text)) is None:
            raise InputError("not Caliscope's timestamps: expected columns cam_id and frame_time")
        rows = csv.reader(text[header.start() :].splitlines(), delimiter=header[1] or header[2])
        columns = [cell.strip(' "').lower() for cell in next(rows)]
        camera_column = next((name for name in _CAMERA_COLUMNS if name in columns), "cam_id")
        indices = columns.index(camera_column), columns.index("frame_time")
        seconds_by_id = defaultdict(list)
        for row in rows:
            if "".join(row).strip():
                try:
                    camera_id, seconds = (float(row[i].replace(",", ".")) for i in indices)
                except (ValueError, IndexError) as error:
                    raise InputError(f"the row {row} has no camera number and time") from error
                seconds_by_id[f"{camera_id:g}"].append(seconds)
        if not seconds_by_id:
            raise InputError("contains no timestamps")
        timestamps = {}
        for label, values in seconds_by_id.items():
            times = np.sort(values)
            if not np.isfinite(times).all() or not (np.diff(times) > 0).all():
                raise InputError(f"camera {label} has a duplicate or non-finite timestamp")
            if (camera := find_camera(label, camera_names)) is not None:
                timestamps[camera_names[camera]] = times
        return timestamps
