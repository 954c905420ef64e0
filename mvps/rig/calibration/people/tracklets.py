"""One view's 2D poses, linked over time into tracklets and weighted by how rare they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy  # submodules load on first use

from mvps.core.statistics import compute_median
from mvps.runtime.arrays import Array

MIN_JOINT_COUNT = 5
_MIN_CONFIDENCE = 0.3
_MAX_POSES_PER_FRAME = 8  # the largest and most confident ones
_LINK_GAPS = 1, 2, 3, 5, 8  # samples between two poses of a tracklet
_MAX_LINK_DISTANCE = 0.25  # median joint displacement, as a fraction of the pose's size
_DISTINCT_DISTANCE = 0.07  # RMS joint displacement between distinct poses, as such a fraction
_DENSITY_SAMPLE_COUNT = 400


class ViewPoses(NamedTuple):
    """Up to P poses in each of F frames, padded with NaN.

    ``pixels`` and ``velocities`` (per frame) are (F, P, J, 2) and ``confidence`` is (F, P, J).
    ``sizes`` (pixels), ``tracklets`` (-1 for padding) and ``rarity`` are (F, P). ``rarity`` is the
    inverse of the number of similar poses, so its sum counts the distinct ones.
    """

    frames: Array
    pixels: Array
    velocities: Array
    confidence: Array
    sizes: Array
    tracklets: Array
    rarity: Array

    def resample(self, times: Array, stride: int) -> ViewPoses:
        """The poses at fractional frame numbers, extrapolated from the nearest sampled frame."""
        nearest = np.searchsorted((self.frames[1:] + self.frames[:-1]) / 2, times)
        delays = times - self.frames[nearest]
        poses = ViewPoses(times, *(values[nearest] for values in self[1:]))
        poses.pixels[:] += poses.velocities * delays[..., None, None, None].astype(np.float32)
        is_missing = np.abs(delays) > stride / 2
        poses.pixels[is_missing], poses.tracklets[is_missing] = np.nan, -1
        poses.confidence[is_missing] = poses.rarity[is_missing] = 0
        return poses

    def append_flipped(self, flip_indices: Array) -> ViewPoses:
        """Slots P to 2 P hold the same poses with left and right exchanged."""
        joint_fields = (np.concatenate([v, v[:, :, flip_indices]], axis=1) for v in self[1:4])
        return ViewPoses(self.frames, *joint_fields, *(np.tile(v, 2) for v in self[4:]))

    def select_tracklet(self, tracklet: int) -> ViewPoses:
        """Only that tracklet, so P = 1."""
        is_member = self.tracklets == tracklet
        index = np.arange(len(self.frames))[:, None], is_member.argmax(axis=1)[:, None]
        poses = ViewPoses(self.frames, *(values[index] for values in self[1:]))
        is_missing = ~is_member.any(axis=1)
        poses.pixels[is_missing], poses.rarity[is_missing] = np.nan, 0
        return poses


def build_view_poses(points: Array, frame: Array, frames: Array, stride: int) -> ViewPoses:
    """From one view's detections ``points`` (N, J, 3) and their ``frame`` (N,) among ``frames``,
    which are ``stride`` apart where they are consecutive."""
    points = np.where(
        points[..., 2:] >= _MIN_CONFIDENCE, points, np.array([np.nan, np.nan, 0], np.float32)
    )
    is_usable = (points[..., 2] > 0).sum(axis=1) >= MIN_JOINT_COUNT
    points, row = points[is_usable], np.searchsorted(frames, frame[is_usable])
    extents = np.fmax.reduce(points[..., :2], axis=1) - np.fmin.reduce(points[..., :2], axis=1)
    sizes = np.linalg.norm(extents, axis=1).clip(1)
    order = np.lexsort((-sizes * points[..., 2].sum(axis=1), row))
    slot = np.arange(len(order)) - np.searchsorted(row[order], row[order])
    order, slot = order[slot < _MAX_POSES_PER_FRAME], slot[slot < _MAX_POSES_PER_FRAME]

    def pad(values: Array, padding: float) -> Array:
        shape = len(frames), slot.max(initial=0) + 1, *values.shape[1:]
        padded = np.full(shape, padding, np.float32)
        padded[row[order], slot] = values
        return padded

    points, sizes = points[order], sizes[order]
    pixels, padded_sizes = pad(points[..., :2], np.nan), pad(sizes, np.nan)
    tracklets, velocities = _link_poses(pixels, padded_sizes, frames, stride)
    rarity = pad(_compute_rarity(points[..., :2], sizes), 0)
    confidence = pad(points[..., 2], 0)
    return ViewPoses(frames, pixels, velocities, confidence, padded_sizes, tracklets, rarity)


def rank_tracklets(tracklets: Array, weights: Array) -> Array:
    """The tracklets in descending order of total weight."""
    totals = np.bincount(tracklets[tracklets >= 0], weights[tracklets >= 0])
    return np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]


def _link_poses(pixels: Array, sizes: Array, frames: Array, stride: int) -> tuple[Array, Array]:
    """Link mutually nearest poses, over short gaps too. Return tracklets and velocities."""
    slot_count = sizes.shape[1]
    successor, predecessor = np.full((2, *sizes.shape), -1)
    displacements = np.full((2, *pixels.shape), np.nan, np.float32)  # from before, and to after
    for gap in _LINK_GAPS:
        is_end, is_start = ((links < 0) & np.isfinite(sizes) for links in (successor, predecessor))
        is_near = frames[gap:] - frames[:-gap] <= gap * stride
        rows = np.flatnonzero(is_near & is_end[:-gap].any(axis=1) & is_start[gap:].any(axis=1))
        steps = pixels[rows + gap, None] - pixels[rows, :, None]
        costs = compute_median(np.hypot(steps[..., 0], steps[..., 1])) / sizes[rows, :, None]
        is_allowed = is_end[rows, :, None] & is_start[rows + gap, None]
        costs[~(is_allowed & (costs < _MAX_LINK_DISTANCE))] = np.inf
        is_mutual = costs.argmin(axis=2)[..., None] == np.arange(slot_count)
        is_mutual &= costs.argmin(axis=1)[:, None] == np.arange(slot_count)[:, None]
        index, first, second = np.nonzero(is_mutual & np.isfinite(costs))
        before, after = (rows[index], first), (rows[index] + gap, second)
        successor[before] = np.ravel_multi_index(after, sizes.shape)
        predecessor[after] = np.ravel_multi_index(before, sizes.shape)
        if gap == 1:
            displacements[1][before] = displacements[0][after] = steps[index, first, second]
    starts = np.flatnonzero(successor >= 0)
    edges = np.ones(len(starts)), (starts, successor.flat[starts])
    graph = scipy.sparse.coo_matrix(edges, (sizes.size, sizes.size))
    labels = scipy.sparse.csgraph.connected_components(graph)[1].reshape(sizes.shape)
    velocities = np.nan_to_num(displacements.mean(axis=0)) / stride
    return np.where(np.isfinite(sizes), labels, -1), velocities


def _compute_rarity(pixels: Array, sizes: Array) -> Array:
    """Estimated against a sample of the poses (N, J, 2), over the joints that both have."""
    is_known = np.isfinite(pixels).reshape(len(pixels), 2 * pixels.shape[1]).astype(float)
    flat = np.nan_to_num(pixels).reshape(is_known.shape).astype(float)
    sample = np.random.default_rng(0).permutation(len(flat))[:_DENSITY_SAMPLE_COUNT]
    left = np.hstack([flat**2, is_known, -2 * flat])
    squares = left @ np.hstack([is_known[sample], flat[sample] ** 2, flat[sample]]).T
    joint_counts = is_known @ is_known[sample].T / 2
    is_similar = squares < joint_counts * (_DISTINCT_DISTANCE * sizes[:, None]) ** 2
    return np.asarray(len(sample) / max(len(flat), 1) / is_similar.sum(axis=1).clip(1))
