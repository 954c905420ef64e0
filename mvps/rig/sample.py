"""A bounded sample of per-view detections, and its errors under any correction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.skeleton import Skeleton
from mvps.core.statistics import compute_median
from mvps.core.take import Keypoints, Take
from mvps.evidence.keypoints.detections import select_core_joints
from mvps.evidence.keypoints.human import SKELETONS, build_human_skeleton, normalise_joint_name
from mvps.evidence.keypoints.sample import fit_skeleton, infer_skeleton
from mvps.rig.correction import RigCorrection
from mvps.rig.matching import Matches, ViewRays, compute_log_errors, match_views, select_pairs
from mvps.rig.resampling import ViewDetections
from mvps.rig.views import ViewCorrection
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import read_rows

SAMPLE_FRAME_COUNT = 48
_SKELETON_POSE_COUNT = 100  # 2D poses from which the skeleton is recognised
_MAX_SKELETON_MISFIT = 0.45  # log ratio of bone lengths, which includes foreshortening
_MIN_CONFIDENCE_RATIO = 0.3  # to the 90th percentile of the confidences
_MAX_POSE_COUNT = 64  # per view and frame, the most confident ones
_MAX_CORE_JOINT_COUNT = 24  # bounds the product in the matching kernels
_CACHE_SIZE = 128  # corrected views
_MIN_MEMBER_GATE = 0.15  # error up to which a view's nearest pose always joins a correspondence


class DetectionSample:
    """The core joints of ``detections`` in at most 48 ``frames`` that two or more views share.

    ``is_from_footage`` says that the detections are in the pixels of the take's own footage.
    """

    def __init__(
        self,
        take: Take,
        detections: Keypoints,
        correction: RigCorrection,
        skeleton: Skeleton | None = None,
        is_from_footage: bool = False,
    ) -> None:
        self.take, self.detections, self.is_from_footage = take, detections, is_from_footage
        row_count = len(detections.points)
        rows = np.random.default_rng(0).permutation(row_count)[:_SKELETON_POSE_COUNT]
        points = read_rows(detections.points, rows).astype(float)
        self._min_confidence = _MIN_CONFIDENCE_RATIO * np.quantile(
            points[points[..., 2] > 0, 2], 0.9
        )
        points[points[..., 2] < self._min_confidence] = np.nan
        self.skeleton = _recognise_skeleton(points[..., :2], detections.joint_names, skeleton)
        core, flip_indices = select_core_joints(self.skeleton), self.skeleton.twins
        if len(paired_core := np.union1d(core, flip_indices[core])) > _MAX_CORE_JOINT_COUNT:
            paired_core, flip_indices = core, np.arange(len(flip_indices))
        self.core_joints = paired_core
        self.flip_indices = np.searchsorted(paired_core, flip_indices[paired_core])
        parents = np.array(self.skeleton.parents)[paired_core]
        children = np.flatnonzero(np.isin(parents, paired_core))
        self.bones = np.column_stack([np.searchsorted(paired_core, parents[children]), children])
        self.views = [ViewDetections(detections, v, paired_core) for v in range(len(take.cameras))]
        view_counts = sum(
            np.isin(np.rint(view.map_frames(take.frames)), self.views[view.source_view].frames)
            for view in correction.views
        )
        self.shared_frames = take.frames[view_counts >= 2]
        self.frames = select_evenly(self.shared_frames, SAMPLE_FRAME_COUNT)
        self._read_sample = lru_cache(_CACHE_SIZE)(lambda v: self.read_pixels(v, self.frames))
        self._cast_sample = lru_cache(_CACHE_SIZE)(self._cast_view)

    def find_shared_range(self, correction: RigCorrection) -> tuple[int, int] | None:
        """From the first to the last frame in which two views were recording; None if all are."""
        frames, view_counts = self.take.frames, np.zeros(len(self.take.frames), int)
        for view in correction.views:
            recorded = np.append(self.views[view.source_view].frames, frames[[0, -1]])
            mapped = np.rint(view.map_frames(frames))
            view_counts += (mapped >= recorded.min()) & (mapped <= recorded.max())
        start, last = frames[view_counts >= 2][[0, -1]].tolist()
        return None if (start, last) == (frames[0], frames[-1]) else (start, last + 1)

    def read_pixels(self, view: ViewCorrection, frames: Array) -> Array:
        """The untransformed poses (F, D, J, 2) at the take's ``frames``, most confident first."""
        view_frames = view.map_frames(frames) if view.source_view >= 0 else frames * np.nan
        points = self.views[view.source_view].interpolate_frames(view_frames, is_quadratic=False)
        order = np.argsort(-points[..., 2].sum(axis=2), axis=1, kind="stable")
        points = points[np.arange(len(frames))[:, None], order[:, :_MAX_POSE_COUNT]]
        return np.where(points[..., 2:] >= self._min_confidence, points[..., :2], np.nan)

    def cast_rays(self, view: ViewCorrection, camera: Camera, frames: Array) -> ViewRays:
        """The corrected poses at any of the take's ``frames``."""
        if np.array_equal(frames, self.frames):
            return self._cast_sample(view, camera)
        pixels = self.correct_pixels(view, camera, self.read_pixels(view, frames), frames)
        return ViewRays.from_pixels(camera, pixels)

    def correct_pixels(
        self, view: ViewCorrection, camera: Camera, pixels: Array, frames: Array
    ) -> Array:
        pixels = view.map_pixels(camera, pixels, frames)
        return pixels[..., self.flip_indices, :] if view.is_mirrored else pixels

    def get_pixels(self, view: ViewCorrection) -> Array:
        """:meth:`read_pixels` at the sample's frames, cached."""
        timing = {"time_map": view.time_map, "skipped_ranges": view.skipped_ranges}
        return self._read_sample(ViewCorrection(view.source_view, **timing))  # type: ignore[arg-type]

    def evaluate(self, correction: RigCorrection) -> Evaluation:
        cameras = correction.get_cameras(self.take.cameras)
        views = [self._cast_sample(*pair) for pair in zip(correction.views, cameras, strict=True)]
        has_pose = np.array([np.isfinite(view.radius).any(axis=1) for view in views])
        pairs = select_pairs(np.flatnonzero(has_pose.any(axis=1)).tolist())
        matches = match_views(views, pairs, self.flip_indices)
        return Evaluation(self, correction, cameras, matches, has_pose)

    def _cast_view(self, view: ViewCorrection, camera: Camera) -> ViewRays:
        pixels = self.correct_pixels(view, camera, self.get_pixels(view), self.frames)
        return ViewRays.from_pixels(camera, pixels)


class Correspondences(NamedTuple):
    """One subject in each of the take's ``frames`` (F,): untransformed ``pixels`` (F, V, J, 2)."""

    frames: Array
    pixels: Array

    def select_frames(self, mask: Array) -> Correspondences:
        return Correspondences(self.frames[mask], self.pixels[mask])


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The sample's ``matches`` under a ``correction``. ``has_pose`` is (V, F)."""

    sample: DetectionSample
    correction: RigCorrection
    cameras: tuple[Camera, ...]
    matches: Matches
    has_pose: Array

    @cached_property
    def costs(self) -> Array:
        """(F, V): the mean log error of a view, in its own pairs and against the other pairs."""
        log_errors, in_pair = compute_log_errors(self.matches.errors), self.matches.in_pair[:, None]
        means = [compute_mean(np.where(m, log_errors, np.nan)) for m in (in_pair, ~in_pair)]
        return compute_mean(np.array(means))

    @cached_property
    def anchor_costs(self) -> Array:
        """(F, V): the mean anchor cost of a view's pairs."""
        costs, in_pair = self.matches.anchor_costs[..., None], self.matches.in_pair[:, None]
        return compute_mean(np.where(in_pair, costs, np.nan))

    @cached_property
    def bone_variation(self) -> float:
        """The mean absolute deviation of the log bone lengths over time, beyond the pose's size."""
        joints, (parents, children) = self.matches.joints, self.sample.bones.T
        with np.errstate(all="ignore"):
            lengths = np.log(np.linalg.norm(joints[:, :, parents] - joints[:, :, children], axis=3))
            lengths -= compute_median(lengths, axis=1)[:, None]
            deviations = np.abs(lengths - compute_median(lengths)[..., None])
        return float(np.nan_to_num(compute_mean(np.minimum(deviations, 0.3).ravel())))

    @cached_property
    def best_pairs(self) -> Array:
        """(F,): the index of the pair whose pose the views support best."""
        costs = np.nansum(compute_log_errors(self.matches.errors), axis=2)
        return np.asarray(np.where(np.isfinite(self.matches.angles), costs, np.inf).argmin(axis=0))

    @cached_property
    def correspondences(self) -> Correspondences:
        """The best pair's pose, with each view's nearest pose unless that is an outlier."""
        sample, frame_indices = self.sample, np.arange(len(self.sample.frames))
        errors = self.matches.errors[self.best_pairs, frame_indices]
        members = self.matches.members[self.best_pairs, frame_indices]
        # The upper quartile keeps the frames of a fault that affects only a part of the take.
        ordered = np.sort(errors, axis=0)
        quartile = ordered[np.isfinite(errors).sum(axis=0) * 3 // 4, np.arange(errors.shape[1])]
        is_member = errors <= np.fmax(2 * quartile, _MIN_MEMBER_GATE)
        pixels = np.full((*errors.shape, len(sample.core_joints), 2), np.nan)
        for v, view in enumerate(self.correction.views):
            rows = np.flatnonzero(is_member[:, v])
            poses = sample.get_pixels(view)[rows, members[rows, v] // 2]
            is_swapped = members[rows, v, None, None] % 2 == 1
            pixels[rows, v] = np.where(is_swapped, poses[:, sample.flip_indices], poses)
        return Correspondences(sample.frames, pixels)

    def correct_correspondences(
        self, correspondences: Correspondences, correction: RigCorrection | None = None
    ) -> Array:
        """Their pixels (F, J, V, 2) in the calibrated images, by default under this correction."""
        correction, (frames, pixels) = correction or self.correction, correspondences
        pairs = zip(correction.views, correction.get_cameras(self.cameras), strict=True)
        views = [self.sample.correct_pixels(*p, pixels[:, v], frames) for v, p in enumerate(pairs)]
        return np.stack(views, axis=2)


def select_evenly(values: Array, max_count: int) -> Array:
    indices = np.linspace(0, len(values) - 1, min(len(values), max_count))
    return np.asarray(values[np.rint(indices).astype(np.int64)])


def compute_block_medians(values: Array, block_count: int) -> Array:
    """The medians of nearly equal blocks along the first axis."""
    blocks = np.arange(len(values)) * block_count // len(values)
    ranks = np.arange(len(values)) - np.searchsorted(blocks, blocks)
    padded = np.full((block_count, ranks.max() + 1, *values.shape[1:]), np.nan)
    padded[blocks, ranks] = values
    return compute_median(padded, axis=1)


def compute_mean(values: Array) -> Array:
    """``np.nanmean`` over the first axis, without a warning where all are NaN."""
    count = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count, count, np.nan))


def _recognise_skeleton(
    poses: Array, names: tuple[str, ...] | None, given: Skeleton | None
) -> Skeleton:
    """From the joints' names or the proportions of 2D ``poses`` (N, J, 2). Only a recognised human
    skeleton, or a ``given`` one, has lengths."""
    joint_count = poses.shape[1]
    normalised = tuple(map(normalise_joint_name, names or ()))
    if given is not None and len(given.joints) == joint_count and normalised in ((), given.joints):
        return given
    if names is None:
        options = [s for s in SKELETONS.values() if len(s.joints) == joint_count]
    else:
        options = list(filter(None, [build_human_skeleton("human", normalised)]))
    misfits = np.nan_to_num([fit_skeleton(poses, option)[1] for option in options])
    if options and misfits.min() < _MAX_SKELETON_MISFIT:
        skeleton = options[misfits.argmin()]
        has_lengths = given is None or bool(np.isfinite(given.lengths).any())
    else:
        numbered = [f"joint_{j}" for j in range(joint_count)]
        skeleton, has_lengths = infer_skeleton(poses, normalised or numbered), False
    return skeleton if has_lengths else replace(skeleton, lengths=(np.nan,) * joint_count)
