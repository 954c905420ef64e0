"""The result: tracked 3D skeletons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, import_extra

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}


@dataclass(eq=False, repr=False)
class Poses:
    """One row for each person in each frame.

    ``joints`` (rows, J, 3) are in the calibration's world frame, NaN where unknown, and
    ``confidence`` (rows, J) runs from 0 to 1. ``frame`` and ``person`` (rows,) are the take's
    frame number and an identity that lasts. ``info`` holds JSON-able settings, diagnostics,
    timings and ``notes``; ``save_poses`` stores it, without absolute paths. ``expected_error``
    (rows, J) is in the poses' unit, NaN where the joint is unknown, and None for labels.
    """

    joints: Array
    confidence: Array
    frame: Array
    person: Array
    joint_names: tuple[str, ...]
    fps: float
    unit: str = "m"
    info: dict[str, Any] = field(default_factory=dict)
    expected_error: Array | None = None

    def __post_init__(self) -> None:
        self.joints, self.confidence = np.asarray(self.joints), np.asarray(self.confidence)
        self.frame = np.asarray(self.frame, np.int64)
        self.person = np.asarray(self.person, np.int64)
        self.joint_names = tuple(str(name) for name in self.joint_names)
        row_count, joint_count = self.frame.size, len(self.joint_names)
        shapes = {
            "joints": (row_count, joint_count, 3),
            "confidence": (row_count, joint_count),
            "frame": (row_count,),
            "person": (row_count,),
        }
        if self.expected_error is not None:
            self.expected_error = np.asarray(self.expected_error, np.float32)
            shapes["expected_error"] = row_count, joint_count
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise InputError(
                    f"{name} has shape {getattr(self, name).shape}, "
                    f"but {row_count} frame numbers and {joint_count} joint names need {shape}"
                )

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        joints = f"{len(self.joint_names)} joints"
        if not len(self):
            return f"<Poses: nobody, {joints}>"
        count = len(np.unique(self.person))
        return (
            f"<Poses: {count} {'person' if count == 1 else 'people'} in frames {self.frame.min()}-"
            f"{self.frame.max()} at {self.fps:g} fps, {len(self)} rows of {joints}, "
            f"unit {self.unit}>"
        )

    def select(self, rows: Array) -> Poses:
        """The rows that a mask or an index array selects."""
        return replace(
            self,
            joints=self.joints[rows],
            confidence=self.confidence[rows],
            frame=self.frame[rows],
            person=self.person[rows],
            expected_error=None if self.expected_error is None else self.expected_error[rows],
        )

    def in_frames(self, frames: Sequence[int] | Array) -> Poses:
        """The rows of those frame numbers."""
        return self.select(np.isin(self.frame, frames))

    def of_people(self, people: Sequence[int]) -> Poses:
        """The rows of those identities, each of which must exist."""
        for person in people:
            if person not in self.person:
                identities = ", ".join(map(str, np.unique(self.person))) or "nobody"
                raise InputError(f"no person {person}; the result has {identities}")
        return self.select(np.isin(self.person, people))

    def _get_joint_values(self) -> dict[str, Array]:
        errors = {} if self.expected_error is None else {"expected_error": self.expected_error}
        return {"confidence": self.confidence} | errors

    def to_pandas(self) -> Any:
        """A tidy DataFrame: frame, time, person, joint, x, y, z, confidence, expected_error."""
        pandas, joint_count = import_extra("pandas", "analysis"), len(self.joint_names)
        return pandas.DataFrame(
            {
                "frame": self.frame.repeat(joint_count),
                "time": self.frame.repeat(joint_count) / self.fps,
                "person": self.person.repeat(joint_count),
                "joint": pandas.Categorical(self.joint_names)[
                    np.arange(self.confidence.size) % joint_count
                ],
                **dict(zip("xyz", self.joints.reshape(-1, 3).T, strict=True)),
                **{name: values.ravel() for name, values in self._get_joint_values().items()},
            }
        )

    def to_xarray(self) -> Any:
        """A Dataset of ``position`` (frame, person, joint, axis), ``confidence`` and
        ``expected_error``, over the frames that have a pose; NaN where a person is absent."""
        frames, frame_index = np.unique(self.frame, return_inverse=True)
        people, person_index = np.unique(self.person, return_inverse=True)
        variables = {}
        for name, values in ({"position": self.joints} | self._get_joint_values()).items():
            dense = np.full((len(frames), len(people), *values.shape[1:]), np.nan)
            dense[frame_index, person_index] = values
            variables[name] = ("frame", "person", "joint", "axis")[: dense.ndim], dense
        labels = {"frame": frames, "person": people, "joint": list(self.joint_names)}
        return import_extra("xarray", "analysis").Dataset(
            variables,
            labels | {"axis": list("xyz"), "time": ("frame", frames / self.fps)},
            {"fps": self.fps, "unit": self.unit},
        )
