"""Joint angles of a result, with their uncertainty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import Skeleton
from mvps.geometry.vertical import Up
from mvps.kinematics.coordinates import COORDINATE_NAMES, compute_coordinates
from mvps.kinematics.fitting import fit_person, has_human_skeleton, resolve_ground
from mvps.kinematics.three_point import compute_three_point_angles
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, import_extra


@dataclass(frozen=True, eq=False)
class JointAngles:
    """A row for each row of the poses, and a column for each of ``names``.

    ``angles`` (rows, C) are degrees, NaN where the joints do not determine them. ``uncertainty``
    (rows, C) is one standard deviation, in degrees. ``angles["knee_angle_r"]`` is one column.
    """

    angles: Array
    uncertainty: Array
    frame: Array
    person: Array
    names: tuple[str, ...]
    fps: float

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise InputError(f"name must be one of {', '.join(self.names)}, got {name!r}")
        return self.angles[:, self.names.index(name)]

    def __repr__(self) -> str:
        return f"<JointAngles: {len(self.frame)} rows of {len(self.names)} angles, in degrees>"

    def to_pandas(self, uncertainty: bool = False) -> Any:
        """A DataFrame like angles.csv: frame, person, time, then each angle or its uncertainty."""
        values = self.uncertainty if uncertainty else self.angles
        index = {"frame": self.frame, "person": self.person, "time": self.frame / self.fps}
        columns = dict(zip(self.names, values.T, strict=True))
        return import_extra("pandas", "analysis").DataFrame(index | columns)

    def to_xarray(self) -> Any:
        """A Dataset of ``angle`` and ``uncertainty`` (frame, person, coordinate)."""
        frames, frame_indices = np.unique(self.frame, return_inverse=True)
        people, person_indices = np.unique(self.person, return_inverse=True)
        values = np.full((2, len(frames), len(people), len(self.names)), np.nan)
        values[:, frame_indices, person_indices] = self.angles, self.uncertainty
        labels = {"frame": frames, "person": people, "coordinate": list(self.names)}
        return import_extra("xarray", "analysis").Dataset(
            {"angle": (tuple(labels), values[0]), "uncertainty": (tuple(labels), values[1])},
            labels | {"time": ("frame", frames / self.fps)},
            {"fps": self.fps, "unit": "degree"},
        )


def compute_joint_angles(
    poses: Poses,
    up: Up = None,
    skeleton: Skeleton | None = None,
) -> JointAngles:
    """OpenSim's coordinates for people, and three-point angles for any other skeleton.

    ``up`` is the world's vertical, such as "z"; by default that of the result. ``skeleton`` gives
    the bones of non-human poses that were not estimated by mvps.
    """
    if has_human_skeleton(poses):
        names, angles, sigmas = _compute_human_angles(poses, up)
    else:
        names, angles, sigmas = compute_three_point_angles(poses, _get_parents(poses, skeleton))
    degrees = np.degrees(angles), np.degrees(sigmas)
    return JointAngles(*degrees, poses.frame, poses.person, names, poses.fps)


def _compute_human_angles(poses: Poses, up: Up) -> tuple[tuple[str, ...], Array, Array]:
    ground = resolve_ground(poses, up)
    values, sigmas = np.full((2, len(poses), len(COORDINATE_NAMES)), np.nan)
    order = np.lexsort((poses.frame, poses.person))
    starts = np.unique(poses.person[order], return_index=True)[1]
    for rows in np.split(order, starts)[1:]:
        coordinates = compute_coordinates(fit_person(poses.select(rows), ground))
        values[rows], sigmas[rows] = np.array(list(coordinates.values())).transpose(1, 2, 0)
    return COORDINATE_NAMES, np.where(np.isnan(sigmas), np.nan, values), sigmas


def _get_parents(poses: Poses, skeleton: Skeleton | None) -> Sequence[int]:
    if skeleton is not None:
        if skeleton.joints != poses.joint_names:
            raise InputError(
                f"skeleton must have the poses' joints {poses.joint_names}, got {skeleton.joints}"
            )
        return skeleton.parents
    parents: Sequence[int] = poses.info.get("diagnostics", {}).get("parents", ())
    if len(parents) != len(poses.joint_names):
        raise InputError("these poses are not human and do not record their bones: pass skeleton=")
    return parents
