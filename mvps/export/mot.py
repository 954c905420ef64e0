"""OpenSim's motion files, as its inverse kinematics writes them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.export.matrix import write_number_rows
from mvps.export.request import ExportRequest, select_one_person
from mvps.geometry.ground import Ground
from mvps.geometry.vertical import Up
from mvps.io.files import PathLike, Writer, write_files
from mvps.kinematics.coordinates import compute_coordinates, describe_undetermined
from mvps.kinematics.fitting import describe_ground, fit_person, resolve_ground


def save_mot(
    poses: Poses,
    path: PathLike,
    person: int | None = None,
    up: Up = None,
) -> None:
    """One person's coordinates for OpenSim. The header names those that are assumed."""
    write = partial(_write_mot, resolve_ground(poses, up), [], select_one_person(poses, person))
    write_files({Path(path): write})


def plan_mot(request: ExportRequest) -> dict[str, Writer]:
    ground = resolve_ground(request.poses, request.up)
    return request.plan_per_person(".mot", partial(_write_mot, ground, request.notes))


def _write_mot(ground: Ground, notes: list[str], poses: Poses, file: BinaryIO) -> None:
    motion = fit_person(poses, ground)
    coordinates = compute_coordinates(motion)
    names = list(coordinates)
    values, sigmas = np.array(list(coordinates.values())).transpose(1, 2, 0)
    origins = motion.trunk.position + motion.trunk.rotation @ motion.model.pelvis_origin
    labels = ["time", *names[:3], "pelvis_tx", "pelvis_ty", "pelvis_tz", *names[3:]]
    assumed = describe_undetermined(names, sigmas)
    notes.append(f"Assumed in person {poses.person[0]}'s .mot: {assumed}")
    header = [
        "Coordinates",
        "version=1",
        f"nRows={len(values)}",
        f"nColumns={len(labels)}",
        "inDegrees=yes",
        "",
        f"Seconds, degrees and metres. {describe_ground(ground)}",
        f"Assumed, not measured: {assumed} The pelvis is assumed to tilt with the trunk.",
        "",
        "endheader",
        "\t".join(labels),
    ]
    file.write("".join(f"{line}\n" for line in header).encode())
    degrees = np.degrees(values)
    columns = [(motion.observations.timestamps, 6), (degrees[:, :3], 4), (origins, 6)]
    write_number_rows([*columns, (degrees[:, 3:], 4)], "\t", file)
