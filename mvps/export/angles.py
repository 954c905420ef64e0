"""angles.csv and angles_uncertainty.csv."""

from __future__ import annotations

from functools import partial
from typing import BinaryIO

import numpy as np

from mvps.export.matrix import write_number_rows
from mvps.export.request import ExportRequest
from mvps.export.text import escape_csv_cell
from mvps.io.files import Writer
from mvps.kinematics.angles import JointAngles, compute_joint_angles
from mvps.kinematics.coordinates import describe_undetermined
from mvps.runtime.arrays import Array


def plan_angles(request: ExportRequest) -> dict[str, Writer]:
    angles = compute_joint_angles(request.poses, request.up)
    if note := describe_undetermined(angles.names, angles.uncertainty):
        request.notes.append(
            f"Empty in the angles table, as the joints do not determine them: {note}"
        )
    if "hip_flexion_r" in angles.names:
        request.notes.append("Hip flexion assumes that the pelvis tilts with the trunk.")
    stem = "angles" if request.stem == "poses" else f"angles_{request.stem}"
    return {
        f"{stem}.csv": partial(_write_table, angles, angles.angles),
        f"{stem}_uncertainty.csv": partial(_write_table, angles, angles.uncertainty),
    }


def _write_table(angles: JointAngles, values: Array, file: BinaryIO) -> None:
    header = ",".join(["frame", "person", "time", *map(escape_csv_cell, angles.names)])
    file.write(f"{header}\n".encode(errors="replace"))
    index = [(np.column_stack([angles.frame, angles.person]), 0), (angles.frame / angles.fps, 6)]
    write_number_rows([*index, (values, 3)], ",", file)
