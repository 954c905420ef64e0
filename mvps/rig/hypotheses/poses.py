"""Cameras that moved after the calibration, before the take or during it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mvps.core.statistics import compute_median
from mvps.geometry.points import normalise_vectors
from mvps.geometry.ray_pairs import intersect_rays
from mvps.rig.bundle_adjustment import Bones, CameraPrior, Parameter, adjust_bundle
from mvps.rig.hypotheses.context import Candidate, Changes, Context, Finding
from mvps.rig.matching import compute_radius
from mvps.rig.sample import select_evenly
from mvps.rig.views import UNBOUNDED, RotationChange, rotate_about_centre
from mvps.runtime.arrays import Array

_AIM = 0.11  # pose radii by which the rays of a rough calibration are displaced at the subject
_MAX_MINOR_ERROR = 0.11  # pose radii beyond the noise: an ordinary calibration can be 50 mm off
_START_FRAME_COUNT, _START_POSE_COUNT = 3, 4
_MIN_SEGMENT_LENGTH = 6  # sample frames on each side of a change
_MIN_COST_STEP = 0.4  # in log error, across a change


def adjust_views(context: Context, views: Sequence[int], free: Parameter) -> Changes:
    """Bundle adjustment of the ``free`` parameters of the ``views``, on the fitting frames."""
    evaluation = context.evaluation
    pixels = evaluation.correct_correspondences(context.select_fitting_data(views, context))
    radius = compute_median(compute_radius(context.consensus.residuals.points))
    has_two_views = len(context.active_views) == 2 and len(context.sample.bones) > 0
    result = adjust_bundle(
        context.cameras,
        pixels,
        [free if view in views else Parameter.NONE for view in range(len(context.cameras))],
        prior=CameraPrior(aim=_AIM * float(radius)),
        bones=Bones(context.sample.bones) if has_two_views else None,
        max_steps=6,
    )
    return {view: {"camera": result.cameras[view]} for view in views}


def _list_rotations(context: Context, view: int, frames: Array) -> list[Sequence[float]]:
    """Initial rotation vectors. Among several people the nearest pose may be the wrong one, so each
    of a few poses is aimed at each person that the other views show."""
    sample, camera, matches = context.sample, context.cameras[view], context.evaluation.matches
    if not context.has_severe_error:
        return [(0, 0, 0)]
    frames = select_evenly(frames, _START_FRAME_COUNT + 2)[1:-1]

    def compute_centroid_rays(v: int) -> Array:
        rays = sample.cast_rays(context.views[v], context.cameras[v], frames).rays
        return normalise_vectors(compute_median(rays[:, :_START_POSE_COUNT], axis=2))

    rays = compute_centroid_rays(view)[:, :, None]
    if len(other_pairs := np.flatnonzero(~matches.in_pair[:, view])):
        pair = other_pairs[
            np.nan_to_num(compute_median(matches.pair_errors[other_pairs]), nan=1).argmin()
        ]
        joints = matches.joints[pair, np.searchsorted(sample.frames, frames)]
        targets = compute_median(joints, axis=1)[:, None, None]
    else:
        other = next(v for v in context.active_views if v != view)
        centre, other_rays = context.cameras[other].centre, compute_centroid_rays(other)[:, None]
        depths = intersect_rays(centre, other_rays, camera.centre, rays).depth_a
        targets = centre + depths[..., None] * other_rays
    vectors = np.cross(normalise_vectors(targets - camera.centre), rays).reshape(-1, 3)
    return [(0, 0, 0), *(vectors[np.isfinite(vectors).all(axis=1)] @ camera.rotation.T)]


def fit_rotation(context: Context, view: int) -> Changes | None:
    """The view's camera, rotated about its centre; None if that hardly lowers the error."""

    def rotate_view(rotation_vector: Array) -> Changes:
        return {view: {"camera": rotate_about_centre(context.cameras[view], rotation_vector)}}

    starts = _list_rotations(context, view, context.sample.frames)
    fitted = context.fit_parameters([view], rotate_view, starts)
    return None if fitted is None else rotate_view(fitted)


def propose_moved_cameras(context: Context) -> Iterator[Candidate]:
    total, _, noise = context.consensus.split
    errors = compute_median(total - noise, axis=0)
    has_two_views = len(context.active_views) == 2
    for views in context.fitting_groups:
        is_minor = not has_two_views and bool((errors[list(views)] < _MAX_MINOR_ERROR).all())
        blamed = context.active_views if has_two_views else views
        cause = (
            f"The calibration of {context.format_views(blamed)} does not fit the images, "
            "as when a camera has moved."
        )
        action = "This run corrected the extrinsics."
        remedy = "Calibrate again, or use calibration_refined.toml."
        findings = (Finding("moved", blamed, cause, action, remedy, is_minor),)
        start = context
        if len(views) == 1:
            if (rotation := fit_rotation(context, views[0])) is None:
                continue
            yield Candidate(rotation, findings, 3)
            start = context.apply_changes(rotation)
        yield Candidate(adjust_views(start, views, Parameter.POSE), findings, 6 * len(views))


def propose_rotation_changes(context: Context) -> Iterator[Candidate]:
    def rotate_view(view: int, start: int, stop: int, rotation_vector: Array) -> Changes:
        change = RotationChange(tuple(rotation_vector.tolist()), start, stop)
        return {view: {"rotation_change": change}}

    frames = context.sample.frames
    for view in (views[0] for views in context.fitting_groups if len(views) == 1):
        if context.views[view].rotation_change is not None:
            continue
        costs = context.evaluation.costs[:, view]
        sums = np.nan_to_num(costs - np.nanmean(costs)).cumsum()
        index = int(np.abs(sums[_MIN_SEGMENT_LENGTH - 1 : -_MIN_SEGMENT_LENGTH]).argmax())
        index += _MIN_SEGMENT_LENGTH
        step = compute_median(costs[index:]) - compute_median(costs[:index])
        if not abs(step) > _MIN_COST_STEP:
            continue
        frame = int(frames[index])
        span = (frame, UNBOUNDED) if step > 0 else (-UNBOUNDED, frame)
        starts = _list_rotations(context, view, frames[index:] if step > 0 else frames[:index])
        fitted = context.fit_parameters([view], partial(rotate_view, view, *span), starts)
        if fitted is None:
            continue
        corrected_costs = context.apply_changes(rotate_view(view, *span, fitted)).evaluation.costs
        remaining_step = np.subtract(
            *map(compute_median, np.split(corrected_costs[:, view], [index]))
        )
        if not -np.sign(step) * remaining_step < _MIN_COST_STEP:  # an occlusion, not a move
            continue
        unchanged = context.views[view]
        rotated = replace(unchanged, **rotate_view(view, -UNBOUNDED, UNBOUNDED, fitted)[view])
        partners = [v for v in context.active_views if v != view]
        partners.sort(key=lambda v: context.view_errors[v])
        corrections = (unchanged, rotated) if step > 0 else (rotated, unchanged)
        bounds = int(frames[index - 3]), int(frames[index + 2])
        frame = sum(context.find_change_frame(view, partners, corrections, bounds)) // 2
        span = (frame, UNBOUNDED) if step > 0 else (-UNBOUNDED, frame)
        blamed = context.active_views if len(partners) == 1 else (view,)
        finding = Finding(
            "moved",
            blamed,
            f"During the take, at about frame {frame}, {'one of ' * (len(blamed) > 1)}"
            f"{context.format_views(blamed)} moved.",
            f"This run corrected its rotation {'from' if step > 0 else 'before'} that frame.",
            "Run the two parts with --frames, each with a calibration that fits.",
        )
        yield Candidate(rotate_view(view, *span, fitted), (finding,), 4)
