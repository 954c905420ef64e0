"""The detections of several cameras, merged into one set of keypoints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvps.core.take import Keypoints
from mvps.io.detections import Detections
from mvps.io.files import wrap_read_errors
from mvps.io.names import format_names
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder, iterate_blocks, read_rows
from mvps.runtime.errors import InputError

_SCORE_SAMPLE_ROWS, _MIN_SCORE_COUNT = 500, 100  # per view; in all
# A 95th percentile outside this range is not a probability. RTMPose's may slightly exceed 1.
_SCORE_RANGE = 0.15, 1.5


class DeferredKeypoints(Keypoints):
    """Keypoints that are read on first use, so that a run on footage never opens their files."""

    def __init__(self, load: Callable[[], Keypoints]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise AttributeError(name)
        vars(self).update(vars(self._load()))
        return vars(self)[name]

    def __repr__(self) -> str:
        return "DeferredKeypoints()"


class ViewDetections(NamedTuple):
    """The ``detections`` read from ``path``; ``transform`` maps them to the camera's pixels."""

    path: Path
    detections: Detections
    transform: Callable[[Array], Array]


def merge_keypoints(views: Sequence[ViewDetections], frames: Array, notes: list[str]) -> Keypoints:
    """The detections in ``frames``, with the union of the views' joints and scores up to 1."""
    rows = {i: np.flatnonzero(np.isin(v.detections.frame, frames)) for i, v in enumerate(views)}
    nonempty = {index: view for index, view in enumerate(views) if len(rows[index])}
    joint_names, columns = _align_joints(nonempty or {0: views[0]}, notes)
    joint_count = len(joint_names or next(iter(columns.values())))
    score_scale = _estimate_score_scale([view.detections for view in nonempty.values()])
    if score_scale != 1:
        notes.append(f"Keypoint scores are divided by their 95th percentile, {score_scale:.3g}.")
    points = DiskArrayBuilder(np.empty((0, joint_count, 3), np.float32))
    frame, view_index = (DiskArrayBuilder(np.empty(0, np.int64)) for _ in range(2))
    for index, (path, detections, transform) in nonempty.items():
        for block in iterate_blocks(detections.points, len(rows[index])):
            batch = np.full((block.stop - block.start, joint_count, 3), np.nan, np.float32)
            with wrap_read_errors(path, "keypoints"):
                batch[:, columns[index]] = transform(
                    read_rows(detections.points, rows[index][block])
                )
            scores = batch[..., 2]
            np.minimum(scores / score_scale, 1, out=scores, where=np.isfinite(scores))
            points.add(batch)
        frame.add(detections.frame[rows[index]])
        view_index.add(np.full(len(rows[index]), index))
    return Keypoints(points.array(), frame.array(), view_index.array(), joint_names)


def _align_joints(
    views: Mapping[int, ViewDetections], notes: list[str]
) -> tuple[tuple[str, ...] | None, dict[int, Array]]:
    """The joints' names, and the index among them of each view's joints.

    Each camera may have its own model, with only the body parts that are visible to it.
    """
    reference = max(views.values(), key=lambda view: view.detections.points.shape[1])
    joint_count, reference_names = (
        reference.detections.points.shape[1],
        reference.detections.joint_names or (),
    )
    names = list(reference_names)
    index = {name.casefold(): i for i, name in enumerate(names)} | {
        name: i for i, name in enumerate(names)
    }
    columns = {}
    for view, (path, detections, _) in views.items():
        view_names, count = detections.joint_names or (), detections.points.shape[1]
        if view_names == reference_names and count == joint_count:
            columns[view] = np.arange(count)
            continue
        for name in view_names:
            if name not in index and name.casefold() not in index:
                index[name] = index[name.casefold()] = len(names)
                names.append(name)
        columns[view] = np.array([index.get(n, index[n.casefold()]) for n in view_names], int)
        if not reference_names or not len(columns[view]):
            raise InputError(
                f"{path}: its {count} joints are not the {joint_count} of {reference.path.name}"
            )
    view_counts = np.bincount(np.concatenate(list(columns.values())), minlength=len(names))
    if len(views) > 1 and names:
        for view, view_columns in columns.items():
            if (view_counts[view_columns] < 2).all():
                raise InputError(
                    f"{views[view].path}: none of its joints "
                    f"({format_names([names[i] for i in view_columns])}) is in another view"
                )
        if single := [name for name, n in zip(names, view_counts, strict=True) if n < 2]:
            notes.append(f"Only one camera has the joints {format_names(single)}.")
    return tuple(names) or None, columns


def _estimate_score_scale(views: Sequence[Detections]) -> float:
    """What to divide scores by, where they are logits, percentages or softmax peaks."""
    samples = [
        read_rows(view.points, slice(None, None, len(view.points) // _SCORE_SAMPLE_ROWS + 1))
        for view in views
    ]
    scores = np.concatenate([np.empty(0), *(sample[..., 2].ravel() for sample in samples)])
    scores = scores[(scores > 0) & np.isfinite(scores)]
    if len(scores) < _MIN_SCORE_COUNT or np.isin(scores, (1, 2)).all():  # COCO's visibility flags
        return 1.0
    percentile = float(np.quantile(scores, 0.95))
    return 1.0 if _SCORE_RANGE[0] < percentile < _SCORE_RANGE[1] else percentile
