"""One person as motion-capture markers: named as OpenSim models expect, and evenly sampled."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import get_joint_kind
from mvps.evidence.keypoints.human import is_human
from mvps.inference.confidence import MAX_INFERRED_CONFIDENCE
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

MAX_SAMPLES = 10**8  # frames times markers; 4 million frames of 25
MAX_INTERPOLATED_GAP = 0.2  # seconds
_MAX_NAME_LENGTH = 64
# Where the marker sets of Pose2Sim's OpenSim models differ from the joint names in CamelCase.
_MARKER_NAMES = {
    "head_top": "Head",
    "foot_index": "BigToe",
    "thumb2": "Thumb",
    "forefinger1": "Index",
    "pinky_finger1": "Pinky",
}


class SampleCounts(NamedTuple):
    """The number of marker samples of each kind in a TRC or C3D file."""

    measured: int
    interpolated: int
    missing: int


@dataclass(frozen=True)
class Markers:
    """``points`` (samples, markers, 3) are in metres, and NaN where missing. ``is_measured`` is
    False there and where interpolated. Row i is sample ``first_sample`` + i, at ``start_time`` +
    i / ``rate`` seconds."""

    names: list[str]
    points: Array
    is_measured: Array
    first_sample: int
    start_time: float
    rate: float

    def count_samples(self) -> SampleCounts:
        measured, missing = int(self.is_measured.sum()), int(np.isnan(self.points[..., 0]).sum())
        return SampleCounts(measured, self.is_measured.size - measured - missing, missing)


def describe_sample_counts(file_name: str, counts: SampleCounts) -> str:
    return (
        f"{file_name}: {counts.measured:,} marker samples measured, {counts.interpolated:,} "
        f"interpolated in gaps up to {MAX_INTERPOLATED_GAP} s, {counts.missing:,} missing."
    )


def build_markers(poses: Poses) -> Markers:
    if poses.unit != "m":
        raise InputError("TRC and C3D need a real unit of length: run with --unit, or export csv")
    names, shoulders = poses.joint_names, ("left_shoulder", "right_shoulder")
    if adds_neck := set(shoulders) <= set(names) and "neck" not in names:
        names = (*names, "neck")  # the COCO marker set has one
    first_frame, stride = int(poses.frame.min()), compute_frame_stride(poses.frame)
    rows, rate = (poses.frame - first_frame) // stride, poses.fps / stride
    if (sample_count := int(rows.max()) + 1) * len(names) > MAX_SAMPLES:
        raise InputError(
            f"person {poses.person[0]} spans {sample_count:,} frames of {len(names)} markers, over "
            f"{MAX_SAMPLES:,} in all: run fewer --frames, or export csv"
        )
    points = np.full((sample_count, len(names), 3), np.nan)
    is_measured = np.zeros(points.shape[:2], bool)
    points[rows, : len(poses.joint_names)] = poses.joints
    is_finite = np.isfinite(poses.joints @ np.ones(3))
    is_inferred = poses.confidence <= np.float32(MAX_INFERRED_CONFIDENCE)
    is_measured[rows, : len(poses.joint_names)] = is_finite & ~is_inferred
    max_gap_length = int(MAX_INTERPOLATED_GAP * rate * 1.002)  # 6 samples at 29.97 Hz, as at 30
    for marker in range(len(poses.joint_names)):
        _fill_gaps(points[:, marker], is_measured[:, marker], max_gap_length)
    if adds_neck:
        columns = [names.index(name) for name in shoulders]
        points[:, -1] = points[:, columns].mean(axis=1)
        is_measured[:, -1] = is_measured[:, columns].all(axis=1)
    start_time, marker_names = first_frame / poses.fps, build_marker_names(names)
    return Markers(marker_names, points, is_measured, first_frame // stride, start_time, rate)


def _fill_gaps(trajectory: Array, is_measured: Array, max_gap_length: int) -> None:
    """In place. A short gap between measurements keeps the smoother's values, or else is
    interpolated linearly; any other becomes NaN."""
    measured_rows, gap_rows = np.flatnonzero(is_measured), np.flatnonzero(~is_measured)
    bounds = np.concatenate([[-np.inf], measured_rows, [np.inf]])
    gap_lengths = np.diff(bounds)[np.searchsorted(measured_rows, gap_rows)] - 1
    trajectory[gap_rows[gap_lengths > max_gap_length]] = np.nan
    short_rows = gap_rows[gap_lengths <= max_gap_length]
    empty_rows = short_rows[~np.isfinite(trajectory[short_rows]).all(axis=1)]
    for axis in range(3 if len(empty_rows) else 0):
        values = trajectory[measured_rows, axis]
        trajectory[empty_rows, axis] = np.interp(empty_rows, measured_rows, values)


def compute_frame_stride(frames: Array) -> int:
    """The step of frame numbers such as 0, 5, 10, 25."""
    return max(int(np.gcd.reduce(frames - frames.min())), 1)


def build_marker_names(joints: Sequence[str]) -> list[str]:
    """Unique, and in the ASCII without spaces that every reader of these formats accepts."""
    names: list[str] = []
    for joint in joints:
        if joint == "pelvis":
            name = "Hip" if "head_top" in joints else "CHip"  # as in Halpe and BODY_25
        elif is_human(joint):
            kind = get_joint_kind(joint)
            side = joint[0].upper() if kind != joint else ""
            name = side + _MARKER_NAMES.get(kind, kind.title().replace("_", ""))
        else:
            ascii_name = unicodedata.normalize("NFKD", joint).encode("ascii", "ignore").decode()
            name = re.sub(r"\W", "_", ascii_name)[:_MAX_NAME_LENGTH] or "marker"
        while name in names:
            name += f"_{len(names) + 1}"
        names.append(name)
    return names
