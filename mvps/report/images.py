"""Choosing and drawing the few frames that a report shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.export.figure import compute_mean_confidence
from mvps.export.overlay import compute_grid_shape, draw_frames, select_representative_frame
from mvps.report.record import ImageRecord, RunRecord
from mvps.runtime.errors import InputError

_WORST_COUNT = 3
_JPEG_OPTIONS = cv2.IMWRITE_JPEG_QUALITY, 78


class ReportImages(NamedTuple):
    """``overlay`` is the best frame as PNG, and ``frames`` hold JPEG."""

    overlay: bytes
    frames: list[tuple[ImageRecord, bytes]]
    notes: list[str]


class _Selection(NamedTuple):
    frame: int
    title: str
    reason: str
    person: int | None = None
    joints: Sequence[str] = ()


def render_images(take: Take, poses: Poses, record: RunRecord) -> ReportImages:
    """The best frame, the worst ones and a key-frame, on every view."""
    best = _Selection(select_representative_frame(take, poses), "Best", "The highest confidence.")
    selections = {best.frame: best}
    for selection in _select_worst_frames(poses, record):
        selections.setdefault(selection.frame, selection)
    key_frames = record.get("adaptation", {}).get("appearance", {}).get("key_frames", ())
    if others := [frame for frame, _ in key_frames if frame not in selections]:
        selections[min(others)] = _Selection(min(others), "Key-frame", "Used for adaptation.")
    frames, notes = sorted(selections), []
    detections = record["settings"]["evidence"] == "keypoints"
    try:
        images = list(draw_frames(take, poses, frames, detections=detections))
    except InputError as error:  # a run on keypoints has not read its footage until now
        notes.append(f"The images show no footage: {error}")
        take = replace(take, footage=None)
        images = list(draw_frames(take, poses, frames, detections=detections))
    row_count, column_count = compute_grid_shape(len(take.cameras))
    encoded = []
    for frame, title, reason, person, joints in selections.values():
        image: ImageRecord = {
            "file": f"frame_{frame}.jpg",
            "title": title,
            "reason": reason,
            "frame": frame,
            "person": person,
            "joints": list(joints),
            "rows": row_count,
            "columns": column_count,
        }
        content = cv2.imencode(".jpg", images[frames.index(frame)], _JPEG_OPTIONS)[1]
        encoded.append((image, content.tobytes()))
    overlay = cv2.imencode(".png", images[frames.index(best.frame)])[1]
    return ReportImages(overlay.tobytes(), encoded, notes)


def _select_worst_frames(poses: Poses, record: RunRecord) -> Iterator[_Selection]:
    """The least confident frame of each of the verdict's worst windows."""
    confidence = compute_mean_confidence(poses)
    for window in record.get("quality", {}).get("worst_windows", [])[:_WORST_COUNT]:
        mask = (poses.frame >= window["start"]) & (poses.frame < window["stop"])
        if window["person"] is not None:
            mask &= poses.person == window["person"]
        rows = np.flatnonzero(mask)
        frame = poses.frame[rows[confidence[rows].argmin()]] if len(rows) else window["start"]
        yield _Selection(int(frame), "Worst", window["message"], window["person"], window["joints"])
