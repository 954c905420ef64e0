"""Statistics of a result that need no labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvps.core.poses import Poses
from mvps.export.figure import compute_mean_confidence, get_bones
from mvps.metrics.protocols import ARMS, LEGS
from mvps.report.record import CameraError, PersonSummary
from mvps.runtime.arrays import Array

_MAX_BONES = 24
_MAX_POSES = 20_000  # of one person, in which bones are measured


class Residuals(NamedTuple):
    """``pixels`` (F, V) is the reprojection error in each of ``frames`` (F,); NaN where that
    camera saw nobody."""

    frames: Array
    pixels: Array

    @classmethod
    def from_poses(cls, poses: Poses, view_count: int) -> Residuals:
        """Without errors, for a result that has no stored tracks."""
        frames = np.unique(poses.frame) if len(poses) else np.zeros(1, int)
        return cls(frames, np.full((len(frames), view_count), np.nan))

    def summarise(self, camera_names: Sequence[str]) -> dict[str, CameraError]:
        errors: dict[str, CameraError] = {}
        for name, column in zip(camera_names, self.pixels.T, strict=True):
            values = column[np.isfinite(column)]
            median, p95 = np.percentile(values, [50, 95]).tolist() if len(values) else (None, None)
            fraction = len(values) / max(len(column), 1)
            errors[name] = {"median_px": median, "p95_px": p95, "frames_share": fraction}
        return errors


class BoneLength(NamedTuple):
    mean: float
    deviation: float


def summarise_people(poses: Poses) -> list[PersonSummary]:
    """Each identity, in descending order of confidence summed over time."""
    people, indices = np.unique(poses.person, return_inverse=True)
    counts, totals = np.bincount(indices), np.bincount(indices, compute_mean_confidence(poses))
    first, last = np.full(len(people), np.iinfo(np.int64).max), np.full(len(people), -1)
    np.minimum.at(first, indices, poses.frame)
    np.maximum.at(last, indices, poses.frame)
    return [
        {
            "person": int(people[i]),
            "frames": int(counts[i]),
            "first": int(first[i]),
            "last": int(last[i]),
            "confidence": float(totals[i] / counts[i]),
        }
        for i in np.argsort(-totals, kind="stable")
    ]


def measure_bones(poses: Poses, person: int) -> dict[str, BoneLength]:
    """The lengths of a person's limbs, by name."""
    names = poses.joint_names
    limbs = {
        limb.replace("_", " "): (names.index(start), names.index(end))
        for limb, (start, end) in (ARMS | LEGS).items()
        if start in names and end in names
    } or {f"{names[a]} to {names[b]}": (a, b) for a, b in get_bones(poses)[:_MAX_BONES]}
    rows = np.flatnonzero(poses.person == person)
    joints, bones = poses.joints[rows[:: len(rows) // _MAX_POSES + 1]], {}
    for limb, (start, end) in limbs.items():
        lengths = np.linalg.norm(joints[:, start] - joints[:, end], axis=1)
        if len(lengths := lengths[np.isfinite(lengths)]) > 1:
            bones[limb] = BoneLength(float(lengths.mean()), float(lengths.std()))
    return bones
