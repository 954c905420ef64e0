"""A second test of views that were rejected only because of what a person detector found."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvps.core.statistics import compute_median
from mvps.core.take import Take
from mvps.inference.tracks import Tracks
from mvps.rig.faults import Diagnosis

UNMATCHED_DETECTIONS = (
    "Timing and calibration: each view's own detections did not match, although tracking does."
)
_MIN_MATCH_FRACTION = 0.6  # of the frames with a detection, in which a view must join a pose
_MAX_ERROR_RATIO = 2.0  # of its angular residual to that of the other views


def reinstate_views(take: Take, diagnosis: Diagnosis) -> Diagnosis | None:
    """``diagnosis`` without its exclusions of unknown cause; None if it has none."""
    faults = [f for f in diagnosis.faults if f.kind == "inconsistent" and f.is_repaired]
    names = {name for fault in faults for name in fault.cameras}
    views = [view for view, camera in enumerate(take.cameras) if camera.name in names]
    if not views or set(views) & {view.source_view for view in diagnosis.correction.views}:
        return None
    return replace(
        diagnosis,
        correction=diagnosis.correction.update_views({v: {"source_view": v} for v in views}),
        faults=tuple(fault for fault in diagnosis.faults if fault not in faults),
    )


def has_consistent_views(tracks: Tracks) -> bool:
    """Whether every view shows the tracked people where the others put them."""
    angles = tracks.residuals / [camera.focal for camera in tracks.cameras]
    frames = tracks.frames if tracks.active_frames is None else tracks.active_frames
    if np.isfinite(angles).sum(axis=0).min() <= _MIN_MATCH_FRACTION * len(frames):
        return False
    errors = compute_median(angles, axis=0)
    return bool(errors.max() < _MAX_ERROR_RATIO * np.median(errors))
