"""The result of tracking, before smoothing, and its file."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.skeleton import Skeleton
from mvps.evidence.protocol import Body, Candidates
from mvps.inference.engine import People
from mvps.inference.joining import CHECKPOINT_KEYS, Rows
from mvps.inference.multiview import Solution
from mvps.io.files import PathLike
from mvps.io.npz import open_archive
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation

FORMAT_VERSION = 1
_MAX_SAMPLED_PEOPLE = 2  # per frame
_CAMERA_ARRAYS = "matrix", "distortion", "rotation", "translation"
_SCALARS = "fps", "tells_sides", "unit", "scale"


class MatchedRays(NamedTuple):
    """N poses in rising ``frames`` (N,), with the unit ``rays`` (N, J, V, 3) that the engine chose
    for each joint that two or more views saw; NaN elsewhere."""

    frames: Array
    rays: Array


@dataclass(frozen=True, eq=False)
class Tracks:
    """All that smoothing and the assessment of quality need.

    ``rows.frame_index`` indexes the tracked ``frames`` (F,), which are at ``timestamps`` (F,) in
    seconds. The rows and the ``cameras`` are in the engine's metres; ``scale`` times that is in the
    result's ``unit``. ``residuals`` (F, V) are mean reprojection errors in pixels, NaN where a view
    contributed to no joint. ``sample`` is bounded and spans the frames. ``active_frames`` are the
    frame numbers with a 2D detection, all of them if the evidence does not report that.
    """

    rows: Rows
    frames: Array
    timestamps: Array
    fps: float
    cameras: tuple[Camera, ...]
    skeleton: Skeleton
    body: Body
    tells_sides: bool
    unit: str
    scale: float
    residuals: Array
    sample: MatchedRays
    active_frames: Array | None = None


def select_matched_rays(candidates: Candidates, solution: Solution, person_scores: Array) -> Array:
    """The rays (P, J, V, 3) of the best-scored people of one frame."""
    people = np.argsort(-person_scores)[:_MAX_SAMPLED_PEOPLE]
    people = people[np.isfinite(person_scores[people])]
    selection = solution.selection[people]
    rays = np.take_along_axis(candidates.ray[people], selection[..., None, None], axis=3)[..., 0, :]
    is_matched = (selection >= 0) & (solution.view_count[people, :, None] >= 2)
    return np.where(is_matched[..., None], rays, np.nan)


@jit_no_allocation
def compute_mean_angles(
    centres: Array,
    rays: Array,
    joints: Array,
    selection: Array,
    view_count: Array,
    person_scores: Array,
    angles: Array,
) -> None:
    """Fill in each view's mean angle (V,) between its selected rays and the triangulated joints."""
    for v in range(len(centres)):
        total, count = 0.0, 0
        for p in range(len(person_scores)):
            for j in range(joints.shape[1] if math.isfinite(person_scores[p]) else 0):
                k = selection[p, j, v]
                if k >= 0 and view_count[p, j] >= 2:
                    square = along = 0.0
                    for axis in range(3):
                        offset = joints[p, j, axis] - centres[v, axis]
                        square, along = square + offset**2, along + offset * rays[p, j, v, k, axis]
                    total, count = total + math.sqrt(max(1 - along**2 / square, 0.0)), count + 1
        angles[v] = total / count if count else np.nan


def encode_rows(rows: Rows) -> dict[str, Array]:
    return {"step": rows.frame_index, **dict(zip(CHECKPOINT_KEYS, rows.people, strict=True))}


def decode_rows(arrays: dict[str, Array]) -> Rows:
    return Rows(arrays["step"], People(*(arrays[key] for key in CHECKPOINT_KEYS)))


def write_tracks(tracks: Tracks, file: BinaryIO) -> None:
    """Write an .npz archive that opens without pickle."""
    metadata = {key: getattr(tracks, key) for key in _SCALARS}
    metadata |= {"cameras": list(map(asdict, tracks.cameras)), "skeleton": asdict(tracks.skeleton)}
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "metadata": np.bytes_(json.dumps(metadata, default=lambda value: value.tolist())),
        "frames": tracks.frames,
        "timestamps": tracks.timestamps,
        "residuals": tracks.residuals,
        **{f"sample_{key}": value for key, value in tracks.sample._asdict().items()},
        **{f"body_{key}": value for key, value in tracks.body._asdict().items()},
    }
    arrays.update(encode_rows(tracks.rows))
    if tracks.active_frames is not None:
        arrays["active_frames"] = tracks.active_frames
    np.savez(file, **arrays)


def load_tracks(path: PathLike) -> Tracks:
    """Read the file of :func:`write_tracks`."""
    with open_archive(path, "a tracks file", FORMAT_VERSION) as arrays:
        metadata = json.loads(arrays["metadata"].item())
        name, *columns = metadata["skeleton"].values()
        return Tracks(
            rows=decode_rows(arrays),
            frames=arrays["frames"],
            timestamps=arrays["timestamps"],
            cameras=decode_cameras(metadata["cameras"]),
            skeleton=Skeleton(name, *map(tuple, columns)),
            body=Body(*(arrays[f"body_{key}"] for key in Body._fields)),
            residuals=arrays["residuals"],
            sample=MatchedRays(*(arrays[f"sample_{key}"] for key in MatchedRays._fields)),
            active_frames=arrays.get("active_frames"),
            **{key: metadata[key] for key in _SCALARS},
        )


def decode_cameras(entries: Sequence[Mapping[str, Any]]) -> tuple[Camera, ...]:
    """From the JSON form of ``dataclasses.asdict``."""
    return tuple(
        Camera(
            name=entry["name"],
            size=entry["size"] and tuple(entry["size"]),
            fisheye=entry["fisheye"],
            **{key: np.array(entry[key], float) for key in _CAMERA_ARRAYS},
        )
        for entry in entries
    )
