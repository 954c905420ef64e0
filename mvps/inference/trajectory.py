"""One person over consecutive frames: outlier rejection, gap filling and smoothing."""

from typing import NamedTuple

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.core.statistics import MAD_TO_SIGMA, compute_median
from mvps.evidence.protocol import Body
from mvps.inference.engine import People
from mvps.inference.motion import compute_lengths, compute_translation, find_triangulated_rows
from mvps.inference.smoothing import Bones, Path, detect_spikes, smooth_path
from mvps.runtime.arrays import Array

MAX_GAP_SECONDS = 0.5  # without any view, that are filled
_EXTRAPOLATION_SECONDS = 0.1  # filled at each end of a longer gap
# After the last triangulation, a single view is trusted for these seconds and metres.
_MAX_TRAILING_SECONDS, _MAX_TRAILING_DISTANCE = 2.0, 0.4
_MAX_JOINT_SPEED = 10.0  # metres per second relative to the body; a faster jump is an outlier
_RESIDUAL_SCALE, _MIN_RESIDUAL = 3.0, 0.001  # median residuals, and metres, that halve a weight
_MIN_NOISE = 0.01  # relative to the nominal noise; keeps the equations well conditioned
_MAX_NOISE = 1.5  # beyond it, the bones themselves are taken to vary
_MIN_TOLERANCE_FRACTION = 0.7  # of a bone's measured deviation, taken to be real variation
_MIN_BONE_FRAMES = 5  # to measure a bone
_MAX_SAMPLE_COUNT = 100  # frames from which noise and bones are measured


class Trajectory(NamedTuple):
    """The estimated ``joints`` (T, J, 3), NaN where unknown, and what they were estimated from.

    ``view_count`` (T, J) is 0 for outliers. ``correction`` (T, J) is the distance from the observed
    joint to the smoothed one. ``noise`` is the track's measured noise relative to the nominal.
    """

    joints: Array
    timestamps: Array
    observed: People
    view_count: Array
    correction: Array
    noise: float


def smooth_trajectory(
    skeleton: Skeleton, body: Body, observed: People, timestamps: Array, smooth: bool
) -> Trajectory:
    """Estimate the joints from one row per frame. Unless ``smooth``, triangulated joints do not
    move."""
    error = np.where(observed.view_count >= 2, observed.error, np.nan)
    view_count = np.where(np.isnan(error) & (observed.view_count >= 2), 0, observed.view_count)
    if len(timestamps) == 1:
        joints = np.where(view_count[..., None] >= 2, observed.joints, np.nan)
        return Trajectory(joints, timestamps, observed, view_count, np.zeros(error.shape), 1.0)
    translation = compute_translation(observed.joints)
    if smooth:
        relative = observed.joints - translation[:, None]
        view_count[_find_outliers(skeleton, timestamps, relative, error, view_count)] = 0
    is_triangulated = view_count >= 2
    anchor, order = _build_anchor_tree(skeleton, is_triangulated.sum(axis=0))
    estimate, offset = np.full_like(observed.joints, np.nan), np.zeros_like(observed.joints)
    for j in order:
        base = estimate[:, anchor[j]] if anchor[j] >= 0 else translation
        offset[:, j], rows = observed.joints[:, j] - base, is_triangulated[:, j]
        for axis in range(0 if rows.all() else 3):
            offset[:, j, axis] = np.interp(timestamps, timestamps[rows], offset[rows, j, axis])
        estimate[:, j] = base + offset[:, j]
    offset[:, order[:1]] = estimate[:, order[:1]]
    sample = np.arange(0, len(timestamps), len(timestamps) // _MAX_SAMPLE_COUNT + 1)
    measured = np.where(is_triangulated[sample, :, None], estimate[sample], np.nan)
    bones, noise = _measure_bones(skeleton, body, measured, error[sample])
    noise = max(noise, _measure_jitter(observed, is_triangulated, sample))
    precision = observed.precision * (_compute_weights(observed, view_count) / noise**2)[..., None]
    path = Path(timestamps, observed.joints, precision, is_triangulated, offset, anchor, order)
    smooth_path(path, bones, estimate)

    correction = compute_lengths(estimate - observed.joints)
    if not smooth:
        estimate[is_triangulated] = observed.joints[is_triangulated]
    is_valid = is_triangulated.any(axis=0) & _find_fillable(timestamps, view_count > 0)
    is_valid[_find_tail_start(timestamps, translation, find_triangulated_rows(view_count)) :] = (
        False
    )
    estimate[~is_valid] = np.nan
    return Trajectory(estimate, timestamps, observed, view_count, correction, noise)


def _find_outliers(
    skeleton: Skeleton, timestamps: Array, points: Array, error: Array, view_count: Array
) -> Array:
    """Return the mask (T, J) of spikes, except those that three views confirm and that a limb can
    perform: at a possible speed and with a constant bone length."""
    is_spike = detect_spikes(timestamps, points, error)
    t, j = np.nonzero(is_spike & (view_count > 2))
    parent = np.array(skeleton.parents)[j]
    neighbours = np.clip(t[:, None] + np.arange(-3, 4), 0, len(timestamps) - 1)
    path = points[neighbours, j[:, None]]
    steps = compute_lengths(np.diff(path, axis=1))
    lengths = compute_lengths(path - points[neighbours, parent[:, None]])
    is_real = (steps <= _MAX_JOINT_SPEED * np.diff(timestamps[neighbours])).all(axis=1)
    is_real &= (parent >= 0) & (np.ptp(lengths, axis=1) < 2 * error[t, j])
    is_spike[t[is_real], j[is_real]] = False
    return is_spike


def _compute_weights(observed: People, view_count: Array) -> Array:
    """Return robust weights (T, J): lower for a large residual, and where views were rejected."""
    residual = np.where(view_count >= 2, observed.residual, np.nan)
    scale = _RESIDUAL_SCALE * compute_median(
        residual[:: len(residual) // _MAX_SAMPLE_COUNT + 1].ravel()
    )
    agreement = view_count / np.maximum(view_count + observed.rejected_count, 1)
    return np.asarray(agreement / (1 + np.fmax(residual / np.fmax(scale, _MIN_RESIDUAL), 0) ** 2))


def _build_anchor_tree(skeleton: Skeleton, counts: Array) -> tuple[Array, Array]:
    """Return each joint's anchor and an order with anchors first, for the tree over the joints
    that were triangulated ``counts`` > 0 times, rooted at the most frequent."""
    neighbours: list[list[int]] = [[] for _ in skeleton.joints]
    for parent, joint in skeleton.bones:
        neighbours[parent].append(joint)
        neighbours[joint].append(parent)
    root = int(skeleton.order[counts[skeleton.order].argmax()])
    anchor, queue = np.full(len(neighbours), -1), [root]
    for joint in queue:
        for other in neighbours[joint]:
            if other not in queue:
                anchor[other] = joint if counts[joint] else anchor[joint]
                queue.append(other)
    return anchor, np.array([joint for joint in queue if counts[joint]], np.int64)


def _measure_jitter(observed: People, is_triangulated: Array, sample: Array) -> float:
    """Return the frame-to-frame noise relative to the nominal error. Fourth differences contain
    little motion, and 70 times the variance of white noise."""
    rows = sample[sample < len(is_triangulated) - 4] + np.arange(5)[:, None]
    difference = np.tensordot([1.0, -4, 6, -4, 1], observed.joints[rows], 1)
    ratio = compute_lengths(difference) / (np.sqrt(70) * observed.error[rows[2]])
    median = compute_median(ratio[is_triangulated[rows].all(axis=0)])
    return float(np.fmin(median, 1).clip(_MIN_NOISE))


def _measure_bones(
    skeleton: Skeleton, body: Body, joints: Array, error: Array
) -> tuple[Bones, float]:
    """Return this person's bones, and the noise that they imply relative to the nominal error.

    The more constant half is taken to be rigid; another bone's tolerance is its excess variation.
    """
    flip_indices = skeleton.twins
    widths = [(j, flip_indices[j]) for j in np.flatnonzero(np.isfinite(body.width))]
    ends = np.array(skeleton.bones + [(j, k) for j, k in widths if j < k], np.int64).reshape(-1, 2)
    lengths = compute_lengths(joints[:, ends[:, 0]] - joints[:, ends[:, 1]])
    is_measured = np.isfinite(lengths).sum(axis=0) >= _MIN_BONE_FRAMES
    ends, lengths = ends[is_measured], lengths[:, is_measured]
    length = compute_median(lengths, axis=0)
    spread = MAD_TO_SIGMA * compute_median(np.abs(lengths - length), axis=0)
    nominal = np.sqrt((compute_median(error, axis=0)[ends] ** 2).sum(axis=1) / 3)  # along one axis
    noise = float(np.fmin(compute_median(spread / nominal), _MAX_NOISE))
    variance = np.maximum(
        spread**2 - (noise * nominal) ** 2, (_MIN_TOLERANCE_FRACTION * spread) ** 2
    )
    return Bones(ends, length, np.maximum(np.sqrt(variance), _MIN_NOISE * nominal)), noise


def _find_tail_start(timestamps: Array, translation: Array, is_anchored: Array) -> int:
    """Return the first frame after the last triangulation that one view cannot be trusted for."""
    last = len(is_anchored) - 1 - int(is_anchored[::-1].argmax())
    is_lost = compute_lengths(translation[last:] - translation[last]) > _MAX_TRAILING_DISTANCE
    is_lost |= timestamps[last:] - timestamps[last] > _MAX_TRAILING_SECONDS
    return last + int(np.append(is_lost, True).argmax())


def compute_gap_seconds(timestamps: Array, mask: Array) -> tuple[Array, Array]:
    """Return the seconds (T, J) since the previous true entry of ``mask`` and until the next."""
    times = timestamps[:, None]
    since = times - np.maximum.accumulate(np.where(mask, times, -np.inf))
    return since, np.minimum.accumulate(np.where(mask, times, np.inf)[::-1])[::-1] - times


def _find_fillable(timestamps: Array, is_observed: Array) -> Array:
    """Return the mask (T, J) of joints that are observed, in a short gap or at a gap's edge."""
    since, until = compute_gap_seconds(timestamps, is_observed)
    is_edge = np.minimum(since, until) <= _EXTRAPOLATION_SECONDS
    return np.asarray((since + until <= MAX_GAP_SECONDS) | is_edge)
