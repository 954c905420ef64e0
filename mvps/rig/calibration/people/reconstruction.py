"""The state of a calibration from people, and its bundle adjustment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.skeleton import get_flip_indices
from mvps.rig.bundle_adjustment import Bones, CameraPrior, Parameter, adjust_bundle
from mvps.rig.calibration.people.anatomy import AVERAGE_HEIGHT, Anatomy
from mvps.rig.calibration.people.association import associate_poses
from mvps.rig.calibration.people.correspondence import (
    TOLERANCE,
    score_matches,
)
from mvps.rig.calibration.people.tracklets import ViewPoses, rank_tracklets
from mvps.runtime.arrays import Array

_MAX_OFFSET = 10.0  # seconds
_OFFSET_STEP = 0.1  # seconds; the bundle adjustment fits the remainder
_MAX_SUBJECT_COUNT = 10
_BONE_TOLERANCE = 0.05  # fraction by which a detector's bone lengths vary
_INDEPENDENT_JOINT_COUNT = 5  # in a distinct pose: a detector's errors are correlated


@dataclass(frozen=True)
class Scene:
    """Each view's poses, and its camera with the prior's intrinsics. ``free`` are the intrinsics to
    fit in the end. ``stride`` is the number of frames between the poses' samples."""

    views: Sequence[ViewPoses]
    cameras: Sequence[Camera]
    free: Sequence[Parameter]
    anatomy: Anatomy
    fps: float
    stride: int

    def select_times(self, views: Sequence[int], offsets: Array, count: int) -> Array:
        """Up to ``count`` frames, denser where the poses are rare."""
        frames = self.views[0].frames
        rarity = sum(
            self.views[view].resample(frames + offsets[view], self.stride).rarity.sum(axis=1)
            for view in views
        )
        density = np.cumsum(np.sqrt(rarity))
        quantiles = (np.arange(count) + 0.5) / count * density[-1]
        return np.asarray(frames[np.unique(np.searchsorted(density, quantiles))])

    def list_offsets(self, expected: float) -> Array:
        frames, step = self.views[0].frames, max(round(_OFFSET_STEP * self.fps), 1)
        limit = min(_MAX_OFFSET * self.fps, (frames[-1] - frames[0]) / 2)
        steps = np.arange(step, limit, step)
        return np.asarray(expected + np.r_[0, steps, -steps])


class Observations(NamedTuple):
    """The groups' 2D poses: (G, J, V, ...) for a joint's values and (G, V) for a pose's."""

    pixels: Array
    velocities: Array
    confidence: Array
    sizes: Array
    tracklets: Array
    rarity: Array


@dataclass(frozen=True)
class Reconstruction:
    """The registered ``views`` with their ``cameras``, and G groups of 2D poses.

    ``offsets`` has a value for each view of the scene. A group is in the frame ``times[rows[g]]``,
    in the slots ``members[g]`` of the registered views, at ``points[g]`` (J, 3), about in metres.
    ``errors`` (G, J, V) and ``deviations`` are those of the last bundle adjustment.
    """

    scene: Scene
    views: tuple[int, ...]
    cameras: tuple[Camera, ...]
    offsets: Array
    times: Array
    rows: Array
    members: Array
    points: Array | None = None
    errors: Array | None = None
    deviations: Array | None = None

    def resample_view(self, view: int) -> ViewPoses:
        """The view's poses at ``times``, followed by their flipped copies."""
        poses = self.scene.views[view].resample(self.times + self.offsets[view], self.scene.stride)
        return poses.append_flipped(get_flip_indices(self.scene.anatomy.names))

    def gather_observations(self) -> Observations:
        columns = []
        for view, slots in zip(self.views, self.members.T, strict=True):
            poses = Observations(*(v[self.rows, slots] for v in self.resample_view(view)[1:]))
            is_absent = slots < 0
            poses.pixels[is_absent] = poses.sizes[is_absent] = np.nan
            poses.tracklets[is_absent], poses.rarity[is_absent] = -1, 0
            columns.append(poses)
        return Observations(*(np.stack(v, min(v[0].ndim, 2)) for v in zip(*columns, strict=True)))

    def score_members(self) -> Array:
        """How well each group's 2D poses (G, V) fit, from 0 to 1."""
        assert self.errors is not None
        tolerances = TOLERANCE * self.gather_observations().sizes[..., None]
        return score_matches((self.errors.swapaxes(1, 2) / tolerances) ** 2)

    def compute_support(self) -> float:
        """How well, and how many, distinct 2D poses the reconstruction explains."""
        weights = compute_pose_weights(self.gather_observations().rarity)
        return float((self.score_members() ** 2 * weights).sum())

    def measure_agreement(self) -> Array:
        """For each registered view, the mean score of its best pose over the frames in which it
        and another view show a moving person."""
        scores = np.zeros((len(self.times), len(self.views)))
        np.maximum.at(scores, self.rows, self.score_members())
        rarity = [self.resample_view(view).rarity.max(axis=1) for view in self.views]
        weights = compute_pose_weights(np.column_stack(rarity))
        weights = np.minimum(weights, np.sort(weights, axis=1)[:, [-2]])
        return np.asarray((scores * weights).sum(axis=0) / weights.sum(axis=0).clip(1e-9))


def assign_subjects(tracklets: Array) -> Array:
    """A label (G,) that groups share if they share one of the longest ``tracklets`` (G, V).
    The labels count from 0 in descending order of size; the remaining groups get -1."""
    keys = np.where(
        tracklets >= 0, tracklets * tracklets.shape[1] + np.arange(tracklets.shape[1]), -1
    )
    subjects = np.full(len(keys), -1)
    for subject in range(_MAX_SUBJECT_COUNT):
        if len(ranked := rank_tracklets(keys[subjects < 0], np.ones(keys[subjects < 0].shape))):
            subjects[(subjects < 0) & (keys == ranked[0]).any(axis=1)] = subject
    return subjects


def estimate_heights(
    anatomy: Anatomy, points: Array, subjects: Array, rarity: Array
) -> tuple[Array, Array]:
    """The heights of the subjects whose height is known, and their totals of ``rarity`` (G, V)."""
    labels = np.unique(subjects[subjects >= 0])
    heights = np.array([anatomy.estimate_height(points[subjects == label]) for label in labels])
    totals = np.array([rarity[subjects == label].sum() for label in labels])
    return heights[heights > 0], totals[heights > 0]


def adjust_reconstruction(model: Reconstruction, mask: Parameter, max_steps: int) -> Reconstruction:
    """Fit the poses, the time offsets and the scene's free intrinsics within ``mask``."""
    scene, observations = model.scene, model.gather_observations()
    subjects = assign_subjects(observations.tracklets)
    free = [
        Parameter.POSE | (scene.free[view] | Parameter.TIME_OFFSET) & mask for view in model.views
    ]
    free[0] &= ~(Parameter.POSE | Parameter.TIME_OFFSET)  # the others are relative to it
    # A detector's error grows with the person's size in the image, and a static pose repeats it.
    weights = np.sqrt(compute_pose_weights(observations.rarity)) / observations.sizes
    distinct_count = np.median([scene.views[view].rarity.sum() for view in model.views])
    prior = CameraPrior(
        rotation=1.0,
        aim=10.0,
        distance=1.0,
        focal=0.4,
        principal_point=0.1,
        radial=(0.1, 0.03, 0.01),
        time_offset=_OFFSET_STEP * scene.fps,
        independent_points=_INDEPENDENT_JOINT_COUNT * distinct_count,
        lenses=[scene.cameras[view] for view in model.views],
    )
    result = adjust_bundle(
        model.cameras,
        observations.pixels,
        free,
        np.nan_to_num(observations.confidence * weights[:, None]),
        prior=prior,
        bones=Bones(scene.anatomy.bones, subjects, _BONE_TOLERANCE),
        velocities=observations.velocities,
        points=model.points,
        rounds=1,
        max_steps=max_steps,
    )
    offsets = model.offsets.copy()
    offsets[[*model.views]] += result.time_offsets
    heights, totals = estimate_heights(scene.anatomy, result.points, subjects, observations.rarity)
    scale = 1.0
    if len(heights):
        scale = AVERAGE_HEIGHT / np.quantile(heights, 0.5, weights=totals, method="inverted_cdf")
    return replace(
        model,
        cameras=tuple(camera.scaled(scale) for camera in result.cameras),
        offsets=offsets,
        points=scale * result.points,
        errors=result.errors,
        deviations=result.deviations,
    )


def reassociate(model: Reconstruction, frame_count: int) -> Reconstruction:
    """Sample ``frame_count`` frames anew, and group their poses with the current cameras."""
    model = replace(model, times=model.scene.select_times(model.views, model.offsets, frame_count))
    rows, members = associate_poses(model.cameras, [model.resample_view(v) for v in model.views])
    return replace(model, rows=rows, members=members, points=None, errors=None)


def compute_pose_weights(rarity: Array) -> Array:
    """From 0 to 1: 1 for a moving person's usual pose, and about 0 for a static object's."""
    values = np.sort(rarity[rarity > 0])
    if not len(values):
        return rarity
    typical = values[np.searchsorted(values.cumsum(), values.sum() / 4)]
    return np.asarray(np.minimum(rarity / typical, 1))
