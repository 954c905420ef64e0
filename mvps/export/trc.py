"""OpenSim's marker files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.export.markers import Markers, SampleCounts, build_markers, describe_sample_counts
from mvps.export.request import ExportRequest, select_one_person
from mvps.export.text import BLOCK_SIZE, format_number_cells, join_cells
from mvps.geometry.vertical import Up, choose_up, compute_y_up_rotation, format_up_axis
from mvps.io.files import PathLike, Writer, write_files
from mvps.runtime.arrays import Array


def save_trc(
    poses: Poses, path: PathLike, person: int | None = None, up: Up = None
) -> SampleCounts:
    """One person for OpenSim: y up, in metres, under Pose2Sim's marker names.

    ``up`` is the world's vertical, such as "z" or "-y"; by default, the one that estimation
    found. Gaps up to 0.2 s are interpolated and longer ones are NaN; their counts are returned.
    """
    path, markers = Path(path), build_markers(select_one_person(poses, person))
    write_files({path: partial(write_trc, markers, choose_up(poses, up), path.name)})
    return markers.count_samples()


def plan_trc(request: ExportRequest) -> dict[str, Writer]:
    def write_person(poses: Poses, file: BinaryIO) -> None:
        name, markers = f"person_{poses.person[0]}.trc", build_markers(poses)
        write_trc(markers, request.up, name, file)
        request.notes.append(describe_sample_counts(name, markers.count_samples()))

    request.notes.append(f"In TRC, y is the calibration's {format_up_axis(request.up)}.")
    return request.plan_per_person(".trc", write_person)


def write_trc(markers: Markers, up: Array, file_name: str, file: BinaryIO) -> None:
    names, first_sample = markers.names, markers.first_sample
    sample_count, rate = len(markers.points), f"{markers.rate:.10g}"
    header: list[Sequence[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", re.sub(r"\s", "_", file_name)],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"]
        + ["OrigDataRate", "OrigDataStartFrame", "OrigNumFrames"],
        [rate, rate, sample_count, len(names), "m", rate, first_sample, sample_count],
        ["Frame#", "Time", *(f"{name}\t\t" for name in names)],
        ["", "", *(f"{axis}{i + 1}" for i in range(len(names)) for axis in "XYZ")],
    ]
    text = "".join("\t".join(map(str, line)) + "\n" for line in header)
    file.write(text.encode("ascii", "replace"))
    block_rows, rotation = BLOCK_SIZE // (3 * len(names)) + 1, compute_y_up_rotation(up)
    for rows in np.split(np.arange(sample_count), range(block_rows, sample_count, block_rows)):
        points = (markers.points[rows] @ rotation.T).reshape(len(rows), -1)
        coordinates = format_number_cells(points, 6, "\t", "NaN").reshape(len(rows), -1)
        coordinates[:, -1] = ord("\n")
        samples = format_number_cells(first_sample + rows, 0, "\t")
        times = format_number_cells(markers.start_time + rows / markers.rate, 6, "\t")
        file.write(join_cells([samples, times, coordinates]))
