"""Fine refinement of the extrinsics from the rays that the engine matched."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.core.take import Take
from mvps.inference.tracks import Tracks
from mvps.rig.bundle_adjustment import Parameter, adjust_bundle
from mvps.rig.faults import Diagnosis
from mvps.rig.hypotheses.context import MIN_FIT_FRAME_COUNT
from mvps.rig.matching import compute_log_errors
from mvps.rig.residuals import compute_residuals
from mvps.rig.validation import GEOMETRY_THRESHOLDS, is_improvement, select_held_out
from mvps.runtime.arrays import Array

_BODY_RADIUS = 0.45  # the engine's metres
_MIN_RAY_DISTANCE = 0.04  # metres; a smaller one cannot fall by enough to pass the held-out test
_MIN_SINGLE_VIEW_GAIN = 0.75  # fraction of the gain of adjusting every camera
_MAX_JOINT_COUNT = 16


def refine_calibration(take: Take, tracks: Tracks, diagnosis: Diagnosis) -> Diagnosis | None:
    """``diagnosis`` with refined cameras for the corrected ``take``; None if none passes the test.

    It needs three views: with two, the adjustment can always make the rays meet.
    """
    cameras, (frames, rays) = tracks.cameras, tracks.sample
    if len(np.unique(frames)) < MIN_FIT_FRAME_COUNT:
        return None
    rays = rays[:, :: rays.shape[1] // _MAX_JOINT_COUNT + 1]
    pixels = np.stack([c.project_rays(rays[:, :, v]) for v, c in enumerate(cameras)], axis=2)
    before = compute_residuals(cameras, pixels).compute_distances(cameras)
    medians, held_out = compute_median(before, axis=0), select_held_out(len(frames))
    views = np.flatnonzero(np.isfinite(medians)).tolist()
    if len(views) < 3 or np.nanmax(medians) < _MIN_RAY_DISTANCE:
        return None

    def adjust_views(free_views: list[int]) -> tuple[tuple[Camera, ...], Array, Array]:
        free = [Parameter.POSE if v in free_views else Parameter.NONE for v in range(len(cameras))]
        adjusted = adjust_bundle(cameras, pixels[~held_out], free, max_steps=6).cameras
        distances = compute_residuals(adjusted, pixels).compute_distances(adjusted)
        return adjusted, distances, compute_log_errors(distances / _BODY_RADIUS)

    costs_before, worst = compute_log_errors(before / _BODY_RADIUS), [int(np.nanargmax(medians))]
    fits = adjust_views(views), adjust_views(worst)
    full_gain, single_gain = (np.nansum((costs_before - fit[2])[~held_out]) for fit in fits)
    # Where one camera explains the error, the others stay and hold the world's frame exactly.
    is_single = bool(single_gain > _MIN_SINGLE_VIEW_GAIN * full_gain)
    (refined, after, costs), views = fits[is_single], worst if is_single else views
    if not is_improvement(costs_before[:, worst], costs[:, worst], GEOMETRY_THRESHOLDS):
        return None
    norms = [np.linalg.norm([c.translation for c in rig]) for rig in (take.cameras, cameras)]
    unit = float(norms[0] / norms[1])  # the calibration's units in one of the engine's metres
    distances = unit * compute_median(np.array([before, after])[:, held_out], axis=1)
    return replace(
        diagnosis,
        correction=diagnosis.correction.update_views(
            {view: {"camera": refined[view].scaled(unit)} for view in views}
        ),
        ray_distances={**diagnosis.ray_distances, **{v: tuple(distances[:, v]) for v in views}},
    )
