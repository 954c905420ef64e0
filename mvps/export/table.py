"""Tidy CSV."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import BinaryIO

from mvps.core.poses import Poses
from mvps.export.request import ExportRequest
from mvps.export.text import (
    BLOCK_SIZE,
    escape_csv_cell,
    format_number_cells,
    format_text_cells,
    join_cells,
)
from mvps.io.files import PathLike, Writer, write_files


def save_csv(poses: Poses, path: PathLike) -> None:
    """A row for each joint of each person in each frame."""
    write_files({Path(path): partial(write_csv, poses)})


def plan_csv(request: ExportRequest) -> dict[str, Writer]:
    return {f"{request.stem}.csv": partial(write_csv, request.poses)}


def write_csv(poses: Poses, file: BinaryIO) -> None:
    file.write(b"frame,time,person,joint,x,y,z,confidence\n")
    names = format_text_cells([f"{escape_csv_cell(name)}," for name in poses.joint_names])
    block_rows = BLOCK_SIZE // max(3 * len(names), 1) + 1
    for rows in (slice(start, start + block_rows) for start in range(0, len(poses), block_rows)):
        frame, joints = poses.frame[rows, None], format_number_cells(poses.joints[rows], 6, ",")
        cells = [
            format_number_cells(frame, 0, ","),
            format_number_cells(frame / poses.fps, 6, ","),
            format_number_cells(poses.person[rows, None], 0, ","),
            names,
            *(joints[:, :, axis] for axis in range(3)),
            format_number_cells(poses.confidence[rows], 3, "\n"),
        ]
        file.write(join_cells(cells))
