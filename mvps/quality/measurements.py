"""The per-row quantities that the verdict and its reasons are computed from."""

from dataclasses import dataclass

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import Skeleton, get_joint_kind
from mvps.inference.confidence import MAX_INFERRED_CONFIDENCE
from mvps.inference.motion import compute_lengths
from mvps.inference.tracks import Tracks
from mvps.quality.types import FrameRanges
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_LIMB_ENDS = {"elbow", "wrist", "knee", "ankle"}
_MIN_HUMAN_LIMBS = 4
_MIN_LIMB_LENGTH = 0.2  # metres; the tolerance of a shorter bone is that of this length
_MIN_OBSERVED_FRACTION = 0.2  # of a person's rows, for a limb to be expected in the others
_PRIMARY_FRACTION = 0.4  # of the most prominent person's image area, summed over the frames
# The error's distribution about its expected value is log-logistic, with this shape and median.
_ERROR_SHAPE, _MEDIAN_FRACTION = 3.5, 0.87
_MAX_RANGE_COUNT = 10
_RANGE_GAP_SECONDS = 0.25  # closer ranges are merged


@dataclass(frozen=True, eq=False)
class Measurements:
    """For R rows of P people, the N limb joints ``names`` and the L ``limbs`` (L, 2) between them.

    ``person`` (R,) indexes ``identities`` and ``is_primary`` (P,). ``error`` (R, N) and
    ``length`` (R, L) are in the engine's metres, NaN where unknown. ``is_expected`` (R, L) excludes
    the limbs that are hardly ever observed for that person. ``limb_probability`` (R, L) is the
    probability that both ends are within half the limb's length.
    """

    names: tuple[str, ...]
    limbs: Array
    frame: Array
    person: Array
    identities: Array
    is_primary: Array
    confidence: Array
    error: Array
    is_inferred: Array
    length: Array
    is_expected: Array
    limb_probability: Array

    def average_by_person(self, values: Array, mask: Array) -> Array:
        """Return each person's mean (P,) of ``values`` (R, ...) where ``mask``; 0 without any."""
        sums = (np.where(mask, values, 0).sum(axis=1), mask.sum(axis=1))
        total, count = (np.bincount(self.person, column, len(self.identities)) for column in sums)
        return np.asarray(total / np.maximum(count, 1))


def measure_poses(poses: Poses, tracks: Tracks) -> Measurements:
    """Measure the limbs of ``poses``, which were smoothed from ``tracks``."""
    if poses.expected_error is None:
        raise InputError("poses.expected_error is None: assess the poses that estimate returns")
    bones = _select_limbs(tracks.skeleton)
    joints, limbs = np.unique(bones, return_inverse=True)
    limbs = limbs.reshape(-1, 2)
    identities, person = np.unique(poses.person, return_inverse=True)
    confidence = poses.confidence[:, joints]
    error = poses.expected_error[:, joints] / np.float32(tracks.scale)
    length = np.empty((len(poses), len(bones)), np.float32)
    for limb, (parent, child) in enumerate(bones):
        length[:, limb] = compute_lengths(poses.joints[:, parent] - poses.joints[:, child])
    length /= tracks.scale

    row_count, is_measured = np.bincount(person), confidence > MAX_INFERRED_CONFIDENCE
    limb_counts = np.stack([np.bincount(person, limb) for limb in np.isfinite(length).T], axis=1)
    is_expected = limb_counts >= _MIN_OBSERVED_FRACTION * row_count[:, None]
    mean_length = np.stack([np.bincount(person, limb) for limb in np.nan_to_num(length).T], axis=1)
    tolerance = np.maximum(mean_length / np.maximum(limb_counts, 1), _MIN_LIMB_LENGTH) / 2
    # The two ends' errors are strongly correlated, so the larger one decides.
    median_error = _MEDIAN_FRACTION * np.maximum(error[:, limbs[:, 0]], error[:, limbs[:, 1]])
    probability = np.nan_to_num(1 / (1 + (median_error / tolerance[person]) ** _ERROR_SHAPE))
    image_area = np.bincount(person, _compute_image_areas(poses, tracks, joints))
    return Measurements(
        names=tuple(poses.joint_names[j] for j in joints),
        limbs=limbs,
        frame=poses.frame,
        person=person,
        identities=identities,
        is_primary=_select_primary(poses.frame, person, image_area),
        confidence=confidence,
        error=error,
        is_inferred=(confidence > 0) & ~is_measured,
        length=length,
        is_expected=is_expected[person],
        limb_probability=probability,
    )


def _select_limbs(skeleton: Skeleton) -> Array:
    """Return (parent, child) pairs: a human's arms and legs, else every bone, else the root."""
    limbs = [b for b in skeleton.bones if get_joint_kind(skeleton.joints[b[1]]) in _LIMB_ENDS]
    return np.array(limbs if len(limbs) >= _MIN_HUMAN_LIMBS else skeleton.bones or [(0, 0)])


def _compute_image_areas(poses: Poses, tracks: Tracks, joints: Array) -> Array:
    """Return each row's relative area (R,) summed over the images, however accurate its pose."""
    total, count = np.zeros((len(poses), 3)), np.zeros(len(poses))
    for joint in joints:
        total += np.nan_to_num(poses.joints[:, joint])
        count += poses.confidence[:, joint] > 0
    centres = total / (tracks.scale * np.maximum(count, 1)[:, None])
    areas = (c.sees(centres) / compute_lengths(centres - c.centre) ** 2 for c in tracks.cameras)
    return np.asarray(count * sum(areas))


def _select_primary(frame: Array, person: Array, image_area: Array) -> Array:
    """A person is primary unless, in most of their frames, a far more prominent one is present."""
    frames, frame_index = np.unique(frame, return_inverse=True)
    max_area = np.zeros(len(frames))
    np.maximum.at(max_area, frame_index, image_area[person])
    is_prominent = image_area[person] >= _PRIMARY_FRACTION * max_area[frame_index]
    return np.asarray(2 * np.bincount(person, is_prominent) >= np.bincount(person))


def find_frame_ranges(frames: Array, fps: float) -> FrameRanges:
    """Return the longest runs of frame numbers, in order of time."""
    frames = np.unique(frames)
    if not len(frames):
        return ()
    breaks = np.flatnonzero(np.diff(frames) > max(_RANGE_GAP_SECONDS * fps, 1))
    starts, stops = frames[np.append(0, breaks + 1)], frames[np.append(breaks, -1)] + 1
    longest = np.sort(np.argsort(starts - stops, kind="stable")[:_MAX_RANGE_COUNT])
    return tuple(zip(starts[longest].tolist(), stops[longest].tolist(), strict=True))
