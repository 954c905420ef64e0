"""SLEAP's predictions, as ``.slp`` or exported for analysis, one file for each camera.

The tables are read with h5py: sleap-io makes an object of each row, which is twenty times slower.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.detections import Detections, infer_covered_frames
from mvps.io.hdf5 import iterate_row_slices
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder, read_rows
from mvps.runtime.errors import InputError, import_extra

_AXES = "frame", "track", "node", "xy"
_CENTRED_VERSION, _UNSUPPORTED_VERSION = 1.1, 3.0  # before 1.1, (0, 0) is a pixel's corner


def read_sleap_analysis(file: Any) -> Detections:
    """From an open ``h5py.File``, in any order of axes."""
    tracks, names = file["tracks"], tuple(name.decode() for name in file["node_names"][()])
    if "dims" in tracks.attrs:
        axes = json.loads(tracks.attrs["dims"])
    elif file.attrs.get("transpose", True):
        axes = ["track", "xy", "node", "frame"]
    else:
        axes = ["frame", "node", "xy", "track"]

    def read_batch(dataset: Any, dataset_axes: list[str], frames: slice) -> Array:
        values: Array = dataset[
            tuple(frames if axis == "frame" else slice(None) for axis in dataset_axes)
        ]
        return values.transpose(
            [dataset_axes.index(axis) for axis in _AXES if axis in dataset_axes]
        )

    points, frames = (
        DiskArrayBuilder(np.empty((0, len(names), 3), np.float32)),
        DiskArrayBuilder(np.empty(0, np.int64)),
    )
    length = tracks.shape[axes.index("frame")]
    for batch in iterate_row_slices(length, tracks.size // max(length, 1)):
        positions = read_batch(tracks, axes, batch)
        scores = read_batch(file["point_scores"], [axis for axis in axes if axis != "xy"], batch)
        is_present = ~np.isnan(positions).all(axis=(2, 3))
        points.add(
            _append_scores(positions[is_present], scores[is_present]).reshape(-1, len(names), 3)
        )
        frames.add(batch.start + np.nonzero(is_present)[0])
    return Detections(points.array(), frame := frames.array(), infer_covered_frames(frame), names)


def read_slp(path: Path, file: Any) -> Detections:
    """A manual correction replaces the prediction that it was made from."""
    if (version := float(file["metadata"].attrs["format_id"])) >= _UNSUPPORTED_VERSION:
        raise InputError(f"SLEAP's format {version:g} needs a newer mvps: export an analysis file")
    # An absolute path cannot be parsed as a URL.
    skeletons = import_extra("sleap_io.io.slp", "sleap").read_skeletons(str(path.absolute()))
    _, video, frame_number, first, last = _read_integer_columns(file["frames"], range(5))
    if (videos := len(np.unique(video))) > 1 or len(skeletons) != 1:
        raise InputError(
            f"contains {videos} videos and {len(skeletons)} skeletons, not one of each: "
            "export an analysis file for each camera"
        )
    names, count = tuple(skeletons[0].node_names), last - first
    if count.min(initial=0) < 0 or count.sum() > len(file["instances"]):
        raise InputError("its frames list other instances than it contains")
    frame = np.repeat(np.arange(len(count)), count)
    rows = np.arange(len(frame)) + (last - count.cumsum())[frame]
    instances = _read_integer_columns(file["instances"], (0, 1, 4, 5, 7, 8))[:, rows]
    number, predicted, track, source, start, stop = instances
    point_count = np.where(predicted, len(file["pred_points"]), len(file["points"]))
    if ((stop - start != len(names)) | (start < 0) | (stop > point_count)).any():
        raise InputError(f"an instance does not have its skeleton's {len(names)} points")

    # A correction has its prediction's track or, in a frame without tracks, names it.
    is_tracked = np.isin(frame, frame[track >= 0])
    prediction_keys = np.where(is_tracked, track, source)[is_manual := predicted == 0]
    replaced_keys = (
        frame[is_manual][prediction_keys >= 0] + len(count) * prediction_keys[prediction_keys >= 0]
    )
    keep_mask = is_manual | ~np.isin(
        frame + len(count) * np.where(is_tracked, track, number), replaced_keys
    )
    order = np.flatnonzero(keep_mask)[np.lexsort((predicted[keep_mask], frame[keep_mask]))]

    all_points, start = (
        _read_all_points(file, version),
        (start + len(file["points"]) * predicted)[order],
    )
    points = DiskArrayBuilder(np.empty((0, len(names), 3), np.float32))
    for block in iterate_row_slices(len(order), 3 * len(names)):
        rows = start[block, None] + np.arange(len(names))
        points.add(read_rows(all_points, rows.ravel()).reshape(*rows.shape, 3))
    numbers = frame_number[frame[order]]
    return Detections(points.array(), numbers, infer_covered_frames(numbers), names)


def _read_all_points(file: Any, version: float) -> Array:
    """The user's points (N, 3), and then the predicted ones."""
    points = DiskArrayBuilder(np.empty((0, 3), np.float32))
    for table in (file["points"], file["pred_points"]):
        for rows in iterate_row_slices(len(table), 3):
            columns = _read_columns(table, rows)
            positions = np.column_stack([columns["x"], columns["y"]]) - 0.5 * (
                version < _CENTRED_VERSION
            )
            positions[columns["visible"] == 0] = np.nan
            points.add(_append_scores(positions, columns.get("score", np.ones(len(positions)))))
    return points.array()


def _append_scores(positions: Array, scores: Array) -> Array:
    """An export gives corrected points no score."""
    return np.concatenate(
        [positions, np.nan_to_num(scores, nan=1)[..., None]], -1, dtype=np.float32
    )


def _read_columns(table: Any, rows: slice) -> dict[str, Array]:
    """SLEAP's JavaScript tools store a table as a matrix, with its names beside it."""
    values = table[rows]
    if values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    names = json.loads(table.attrs["field_names"])
    return dict(zip(names, values.reshape(-1, len(names)).T, strict=True))


def _read_integer_columns(table: Any, column_indices: Iterable[int]) -> Array:
    """(columns, rows), by column index."""
    columns = list(_read_columns(table, slice(None)).values())
    return np.array([columns[index].astype(np.int64) for index in column_indices])
