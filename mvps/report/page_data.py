"""The data that the report's scripts read. Its size is bounded, however long the take."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from mvps.core.poses import Poses
from mvps.export.figure import PERSON_COLOURS, get_bones, get_side
from mvps.geometry.vertical import compute_y_up_rotation
from mvps.kinematics.angles import compute_joint_angles
from mvps.report.measures import Residuals
from mvps.report.record import RunRecord
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_BYTES = 2_700_000  # before base64; beyond it only every nth frame is included
_MAX_FRAMES = 20_000
_BYTES_PER_JOINT, _BYTES_PER_ROW, _BYTES_PER_FRAME = 8, 110, 10  # a row has up to 35 angles
_FRAME_GAP_FACTOR = 3  # times the median step of frame numbers: a longer step breaks the lines
_MAX_ERROR_FRACTION = 0.15  # of the scene's diagonal: a larger expected error is clipped


class PackedArray(TypedDict):
    """value = ``offset`` + ``scale`` * integer. The largest integer stands for NaN."""

    data: str
    bytes: int
    offset: float
    scale: float


class CameraData(TypedDict):
    name: str
    centre: list[float]


class PageData(TypedDict):
    """Arrays have a row for each person in each of ``frames``; ``residuals`` one for each frame."""

    fps: float
    stride: int
    unit: str
    frames: list[int]
    rowCounts: list[int]
    rowPeople: list[int]
    people: list[int]
    personColours: list[str]
    jointNames: list[str]
    jointSides: list[str]
    bones: list[tuple[int, int, str]]
    joints: PackedArray
    confidence: PackedArray
    expectedError: PackedArray | None
    angleNames: list[str]
    anglePeople: list[int]
    angles: PackedArray
    angleUncertainty: PackedArray
    residuals: PackedArray
    hasResiduals: bool
    rotation: list[list[float]]
    bounds: list[list[float]]
    cameras: list[CameraData]


class _Angles(NamedTuple):
    names: list[str]
    people: list[int]
    values: Array
    uncertainty: Array


def build_page_data(
    record: RunRecord,
    poses: Poses,
    residuals: Residuals,
    linked_frames: Sequence[int],
    max_angle_rows: float,
) -> PageData:
    """``linked_frames`` are included whatever the stride."""
    all_frames, view_count = residuals.frames, residuals.pixels.shape[1]
    size = poses.confidence.size * _BYTES_PER_JOINT + len(poses) * _BYTES_PER_ROW
    size += len(all_frames) * (_BYTES_PER_FRAME + 2 * view_count)
    stride = int(max(size / _MAX_BYTES, len(all_frames) / _MAX_FRAMES)) + 1
    frames, pixels = _sample_frames(residuals, stride, linked_frames)
    poses = poses.in_frames(frames)
    poses = poses.select(np.argsort(poses.frame, kind="stable"))
    rotation = compute_y_up_rotation(np.array(record["up"]))
    points = poses.joints[np.isfinite(poses.joints).all(axis=2)] @ rotation.T
    bounds = (
        np.percentile(points, [0.5, 99.5], axis=0) if len(points) else np.outer([-1, 1], [1] * 3)
    )
    max_error = _MAX_ERROR_FRACTION * np.linalg.norm(bounds[1] - bounds[0])
    people = [entry["person"] for entry in record["people"]]
    error, angles = poses.expected_error, _compute_angles(poses, people, max_angle_rows)
    scale = record.get("metres_per_unit", 1) if poses.unit == "m" else 1
    return {
        "fps": poses.fps,
        "stride": stride,
        "unit": "m" if poses.unit == "m" else "",
        "frames": frames.tolist(),
        "rowCounts": np.bincount(frames.searchsorted(poses.frame), minlength=len(frames)).tolist(),
        "rowPeople": poses.person.tolist(),
        "people": people,
        "personColours": ["#{:02x}{:02x}{:02x}".format(*colour) for colour in PERSON_COLOURS],
        "jointNames": list(poses.joint_names),
        "jointSides": [get_side(poses, joint) for joint in range(len(poses.joint_names))],
        "bones": [(start, end, get_side(poses, start, end)) for start, end in get_bones(poses)],
        "joints": pack_array(poses.joints, 2),
        "confidence": pack_array(poses.confidence, 1),
        "expectedError": None if error is None else pack_array(error.clip(max=max_error), 1),
        "angleNames": angles.names,
        "anglePeople": angles.people,
        "angles": pack_array(angles.values, 2),
        "angleUncertainty": pack_array(angles.uncertainty, 1),
        "residuals": pack_array(pixels, 2),
        "hasResiduals": bool(np.isfinite(pixels).any()),
        "rotation": rotation.tolist(),
        "bounds": bounds.tolist(),
        "cameras": [
            {
                "name": camera["name"],
                "centre": (-scale * np.array(camera["translation"]) @ camera["rotation"]).tolist(),
            }
            for camera in record["rig"]
        ],
    }


def pack_array(values: Array, byte_count: int) -> PackedArray:
    is_finite, missing = np.isfinite(values), 256**byte_count - 1
    low, high = (float(f(values[is_finite])) if is_finite.any() else 0.0 for f in (np.min, np.max))
    scale = (high - low) / (missing - 1) or 1.0
    integers = np.where(is_finite, np.rint((values - low) / scale), missing)
    data = base64.b64encode(integers.astype(f"<u{byte_count}").tobytes()).decode()
    return {"data": data, "bytes": byte_count, "offset": low, "scale": scale}


def _sample_frames(residuals: Residuals, stride: int, linked_frames: Sequence[int]) -> Residuals:
    """Each sampled frame has the largest residual up to the next. An empty frame is inserted where
    frame numbers jump."""
    linked = np.flatnonzero(np.isin(residuals.frames, linked_frames))
    indices = np.union1d(np.arange(0, len(residuals.frames), stride), linked)
    frames, pixels = residuals.frames[indices], np.fmax.reduceat(residuals.pixels, indices)
    steps = np.diff(frames)
    gaps = (
        np.flatnonzero(steps > _FRAME_GAP_FACTOR * np.median(steps)) if len(steps) else indices[:0]
    )
    return Residuals(
        np.insert(frames, gaps + 1, frames[gaps + 1] - 1),
        np.insert(pixels, gaps + 1, np.nan, axis=0),
    )


def _compute_angles(poses: Poses, people: Sequence[int], max_rows: float) -> _Angles:
    """For the first of ``people``, and as many more as fit in ``max_rows``. Angles that no frame
    determines are omitted."""
    row_counts, selected = Counter(poses.person.tolist()), list[int]()
    for person in people:
        if not selected or row_counts[person] <= max_rows:
            selected.append(person)
            max_rows -= row_counts[person]
    rows = np.flatnonzero(np.isin(poses.person, selected))
    try:
        angles = compute_joint_angles(poses.select(rows))
    except InputError:  # the skeleton defines none
        return _Angles([], list(people), *np.empty((2, len(poses), 0)))
    columns = np.flatnonzero(np.isfinite(angles.angles).any(axis=0))
    values, uncertainty = np.full((2, len(poses), len(columns)), np.nan)
    values[rows], uncertainty[rows] = angles.angles[:, columns], angles.uncertainty[:, columns]
    return _Angles([angles.names[column] for column in columns], selected, values, uncertainty)
