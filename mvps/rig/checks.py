"""Faults that are measured directly, with no hypothesis to fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mvps.core.poses import METRES_PER_UNIT
from mvps.core.statistics import compute_median
from mvps.core.take import Keypoints, Take
from mvps.evidence.keypoints.sample import fit_skeleton
from mvps.io.names import format_camera_names
from mvps.rig.consensus import MIN_FRAME_COUNT
from mvps.rig.faults import Fault
from mvps.rig.hypotheses.context import Context
from mvps.rig.matching import compute_radius
from mvps.rig.sample import DetectionSample
from mvps.rig.views import ViewCorrection
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import iterate_blocks, read_rows

_MIN_REPEAT_COUNT = 3  # copies of one frame; fewer are a rate conversion and do little harm
_MAX_STATIC_MOTION = 0.3  # as a fraction of the other views' motion, and of the pose's radius
_MIN_UNRELATED_CHANGE, _MIN_UNRELATED_RATIO = 0.12, 0.7  # pose radii; of that half a take later
_MIN_UNRELATED_NOISE_RATIO = 3.5
_MIN_ANGLE = np.radians(12)  # between two views, at which depth is ten times as noisy as width
_REFERENCE_HEIGHT = 1.75  # metres, of the person that a human skeleton's lengths describe
_POSSIBLE_HEIGHTS = 0.7, 2.45  # metres
_MAX_USUAL_HEIGHT = 2.2
_MIN_GUESSED_HEIGHT = 0.9  # below it, a unit that no file states is more likely another one


def find_repeated_frames(
    take: Take, detections: Keypoints
) -> Iterator[tuple[int, tuple[tuple[int, int], ...], Fault]]:
    """Each view with runs of identical detections while another view changes, and those runs."""
    blocks = (read_rows(detections.points, block) for block in iterate_blocks(detections.points))
    row_sums = np.concatenate(
        [np.nansum(block[:, :8], axis=(1, 2), dtype=float) for block in blocks]
    )
    frames, frame_index = np.unique(detections.frame, return_inverse=True)
    shape = len(take.cameras), len(frames)
    checksums = np.bincount(detections.view * shape[1] + frame_index, row_sums, shape[0] * shape[1])
    checksums = np.where(checksums, checksums, np.nan).reshape(shape)
    changes = np.abs(np.diff(checksums, prepend=np.nan))
    for view, is_repeat in enumerate((changes == 0) & (changes > 0).any(axis=0)):
        runs = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] >= _MIN_REPEAT_COUNT]
        if len(runs):
            ranges = tuple((int(frames[a]), int(frames[b - 1]) + 1) for a, b in runs)
            name, spans = take.cameras[view].name, [f"{a}:{b}" for a, b in ranges[:5]]
            message = (
                f"The detections of {format_camera_names([name])} are frozen in frames "
                f"{', '.join(spans)}{' and others' * (len(ranges) > 5)}: they repeat an earlier "
                "frame. This run left out those frames of that camera. Check its recording."
            )
            yield view, ranges, Fault("repeated_frames", (name,), message, True)


def find_static_views(context: Context) -> list[int]:
    """The outlier views whose detector follows a static object while the other views see motion."""
    if not context.consensus.outliers.any() or context.consensus.is_absent:
        return []
    matched_poses, outliers = context.evaluation.correspondences.pixels, context.consensus.outliers
    motions = [_compute_motion(matched_poses[:, view, None]) for view in np.flatnonzero(~outliers)]
    max_motion = _MAX_STATIC_MOTION * np.fmin.reduce(motions, initial=1)
    return [
        view
        for view in np.flatnonzero(outliers).tolist()
        if _compute_motion(context.sample.get_pixels(context.views[view])) < max_motion
    ]


def _compute_motion(poses: Array) -> float:
    """The median distance, in pose radii, of the farthest of ``poses`` (F, D, J, 2) from the
    median pose."""
    distances = np.linalg.norm(poses - compute_median(poses[:, 0], axis=0), axis=-1)
    farthest = np.fmax.reduce(compute_median(distances) / (compute_radius(poses) + 1), axis=1)
    return float(compute_median(farthest))


def check_continuity(context: Context) -> Iterator[Fault]:
    """Whether a pose changes about as much in one frame as in half the take."""
    sample, take = context.sample, context.sample.take
    if len(sample.frames) < MIN_FRAME_COUNT or not take.continuous:
        return
    view = context.views[min(context.active_views, key=lambda v: context.view_errors[v])]
    next_frames = take.frames[np.searchsorted(take.frames, sample.frames[:-1], "right")]
    near = _compute_shape_change(sample, view, next_frames)
    noise = compute_median(context.consensus.split.noise.ravel())
    if near > np.fmax(_MIN_UNRELATED_CHANGE, _MIN_UNRELATED_NOISE_RATIO * noise):
        distant_frames = np.roll(sample.frames, len(sample.frames) // 2)[:-1]
        if near > _MIN_UNRELATED_RATIO * _compute_shape_change(sample, view, distant_frames):
            message = (
                "Consecutive frames show unrelated poses, as in a set of labelled images. This run "
                "solved each frame alone, without tracking or smoothing, so identities and "
                "velocities have no meaning."
            )
            yield Fault("non_consecutive", tuple(c.name for c in take.cameras), message, True)


def _compute_shape_change(sample: DetectionSample, view: ViewCorrection, frames: Array) -> float:
    """The median change, without translation, from a pose to the most similar one in ``frames``."""
    poses = sample.get_pixels(view)[:-1, :1]
    offsets = sample.read_pixels(view, frames) - poses
    distances = np.linalg.norm(offsets - compute_median(offsets, axis=2)[:, :, None], axis=-1)
    changes = np.fmin.reduce(compute_median(distances), axis=1) / (compute_radius(poses[:, 0]) + 1)
    return float(compute_median(changes))


def check_unit(context: Context) -> tuple[str | None, list[Fault]]:
    """From the size of a human subject: the unit that overrules the stated one, and any fault."""
    sample, stated = context.sample, context.sample.take.unit
    poses = np.full((len(sample.frames), len(sample.skeleton.joints), 3), np.nan)
    poses[:, sample.core_joints] = context.consensus.residuals.points
    height = _REFERENCE_HEIGHT * fit_skeleton(poses, sample.skeleton)[0]
    if not height > 0:
        return None, []
    names, (low, high) = tuple(camera.name for camera in context.cameras), _POSSIBLE_HEIGHTS
    unit = next((u for u, metres in METRES_PER_UNIT.items() if low < height * metres < high), None)
    remedy = (
        "Check the size of the calibration board's squares, "
        "or convert the calibration's translations to metres."
    )
    if unit is None:
        size = f"{height * METRES_PER_UNIT[stated]:.3g} m" if stated else f"{height:.3g} units"
        message = (
            f"People are about {size} tall, and no unit of m, cm and mm gives them a person's "
            f"height. This run kept that scale. {remedy}"
        )
        return None, [Fault("units", names, message)]
    if stated not in (None, unit):
        message = (
            f"The calibration's unit is given as {stated}, but it is {unit}: in {stated}, people "
            f"would be about {height * METRES_PER_UNIT[str(stated)]:.4g} m tall. This run used "
            f"{unit}. Correct the calibration, or pass --unit {unit}."
        )
        return unit, [Fault("units", names, message, True)]
    metres = height * METRES_PER_UNIT[unit]
    if metres > _MAX_USUAL_HEIGHT or (stated is None and metres < _MIN_GUESSED_HEIGHT):
        message = (
            f"With the calibration's unit as {unit}, people are about {metres:.2f} m tall. This "
            f"run kept that scale. If that is not their height, the scale is wrong. {remedy}"
        )
        return None, [Fault("units", names, message)]
    return None, []


def check_baseline(context: Context, views: Sequence[int]) -> Iterator[Fault]:
    """By the widest angle between the rays of two of the ``views``."""
    matches = context.evaluation.matches
    is_used = np.isin(matches.pairs, views).all(axis=1)
    widest = np.fmax.reduce(compute_median(matches.angles[is_used]), initial=np.nan)
    if widest < _MIN_ANGLE:
        names = [context.cameras[view].name for view in views]
        message = (
            f"The views of {format_camera_names(names)} are too close together: they are at most "
            f"{np.degrees(widest):.0f} degrees apart, so depth is at least ten times as noisy as "
            "width. Place the cameras 30 to 150 degrees apart, as seen from the subject."
        )
        yield Fault("too_close", tuple(names), message)
