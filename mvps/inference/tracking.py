"""Identity tracking: predict each track's joints, and assign identities to new detections."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # whose modules load when they are first used

from mvps.core.skeleton import find_swappable_limbs
from mvps.core.statistics import compute_median
from mvps.evidence.protocol import Evidence, Expected
from mvps.geometry.points import compute_joint_distance
from mvps.inference.multiview import Tree
from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation, kernel

_TRACK_TIMEOUT = 2.0  # seconds for which an unobserved person keeps their identity
_JOINT_TIMEOUT = 0.3  # seconds for which an unobserved joint keeps its position
_TIMEOUT_PER_TRACKED_SECOND = 4.0  # short tracks, which are often false, expire sooner
_POSITION_NOISE = 0.035  # metres; an estimate's jitter for a stationary joint
_VELOCITY_NOISE = 1.5  # metres per second of unpredicted joint motion
_MAX_SINGLE_VIEW_AGE = 0.1  # seconds; a single view is as uncertain as this long unobserved
_VELOCITY_TIME_CONSTANT = 0.15  # seconds over which the body's velocity is averaged
_VELOCITY_DECAY_TIME = 0.7  # seconds over which an unconfirmed velocity decays
_MATCH_RADIUS = 0.5  # metres from the prediction within which a lost track is matched
_MATCH_RADIUS_GROWTH = 1.2  # metres per square root of the seconds of absence
_CONSTANT_VELOCITY_TIME = 0.1  # seconds before that decay starts
_MAX_SPEED = 45.0  # metres per second, of a downhill skier
_MAX_DEFORMATION = 0.1  # metres; median joint motion within a body from one frame to the next
_MAX_SIZE_RATIO = 1.35  # between a lost track and a new detection of the same person
_PRIOR_FRAMES, _MAX_BONE_FRAMES = 5, 50  # weight of a bone's prior length; maximum weight
_SIDE_DECAY, _SWAP_THRESHOLD = 0.8, -2.0  # per-frame decay of side votes; level for a swap


class _TrackState(NamedTuple):
    """One row per track. Times are in seconds: when each joint was last triangulated and last
    observed in any view, and when the track was last updated and was created."""

    identity: Array
    joints: Array
    velocity: Array
    triangulated_at: Array
    observed_at: Array
    updated_at: Array
    created_at: Array
    lengths: Array
    length_sample_count: Array
    side_votes: Array


class IdentityTracker:
    """The state of the recently observed people."""

    def __init__(self, evidence: Evidence) -> None:
        skeleton, self._body = evidence.skeleton, evidence.body
        self._tree, self._factors = Tree.from_skeleton(skeleton), evidence.factors
        self._fallback_joints = skeleton.order[1 : None if self._factors.predict_from_parent else 0]
        self._limb = np.full(len(skeleton.joints), -1)
        for limb in find_swappable_limbs(skeleton):
            self._limb[limb] = self._limb[skeleton.twins[limb]] = limb[0]
        self._identity_count, self._timestamp = 0, -np.inf
        self._state = self._create_tracks(np.empty(0))

    def predict(self, timestamp: float) -> Expected:
        """Delete expired tracks and predict the others at ``timestamp``."""
        *arrays, keep_mask = _predict_tracks(
            self._state, self._fallback_joints, self._tree.parents, self._timestamp, timestamp
        )
        self._timestamp, expected = timestamp, Expected(*arrays)
        if False in keep_mask.tolist():
            self._state = _TrackState(*(column[keep_mask] for column in self._state))
            expected = Expected(*(column[keep_mask] for column in expected))
        self._expected = expected.joints
        return expected

    def update(
        self, track: Array, size: Array, joints: Array, view_count: Array, side_vote: Array
    ) -> Array:
        """Update the tracks with one frame's people and return their identities."""
        if -1 in track.tolist():
            track = self._match_lost_tracks(track, joints)
            new = np.flatnonzero(track < 0)
            track[new] = len(self._state.updated_at) + np.arange(len(new))
            new_state = self._create_tracks(size[new])
            self._state = _TrackState(
                *map(np.concatenate, zip(self._state, new_state, strict=True))
            )
        return _update_tracks(
            self._state,
            self._tree,
            self._limb,
            self._body.length_spread,
            self._factors.single_view_timeout,
            self._timestamp,
            track,
            joints,
            view_count,
            side_vote,
        )

    def _match_lost_tracks(self, track: Array, joints: Array) -> Array:
        """Return ``track`` with new detections assigned to the lost tracks that they match."""
        track, is_lost = track.copy(), np.ones(len(self._state.updated_at), bool)
        is_lost[track[track >= 0]] = False
        new, lost = np.flatnonzero(track < 0), np.flatnonzero(is_lost)
        if not len(lost):
            return track
        state, offsets = self._state, joints[new, None] - self._expected[lost]
        absence = self._timestamp - state.triangulated_at[lost].max(axis=1)
        radius = _MATCH_RADIUS + _MATCH_RADIUS_GROWTH * np.sqrt(absence)
        # A new track has no velocity yet, so a fast subject outruns its prediction.
        translation = compute_median(offsets, axis=2)
        deformation = compute_median(np.linalg.norm(offsets - translation[:, :, None], axis=-1))
        is_young = self._timestamp - state.created_at[lost] < _VELOCITY_TIME_CONSTANT
        is_translated = is_young & (deformation < _MAX_DEFORMATION)
        radius = np.where(is_translated, np.maximum(radius, _MAX_SPEED * absence), radius)
        cost = np.fmin(compute_median(np.linalg.norm(offsets, axis=-1)) / radius, 1)
        lengths = np.linalg.norm(joints[new] - joints[new][:, self._tree.parents], axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            size_ratio = compute_median(lengths[:, None] / state.lengths[lost])
        cost[(size_ratio > _MAX_SIZE_RATIO) | (size_ratio < 1 / _MAX_SIZE_RATIO)] = 1
        for n, t in zip(*scipy.optimize.linear_sum_assignment(cost), strict=True):
            if cost[n, t] < 1:
                track[new[n]] = lost[t]
                if is_translated[n, t] and absence[t] > 0:
                    state.velocity[lost[t]] += translation[n, t] / absence[t]
        return track

    def _create_tracks(self, size: Array) -> _TrackState:
        count, joint_count = len(size), len(self._limb)
        self._identity_count += count
        return _TrackState(
            np.arange(self._identity_count - count, self._identity_count),
            np.full((count, joint_count, 3), np.nan),
            np.zeros((count, 3)),
            np.full((count, joint_count), self._timestamp),
            np.full((count, joint_count), self._timestamp),
            np.full(count, self._timestamp),
            np.full(count, self._timestamp),
            size[:, None] * self._body.length,
            np.full((count, joint_count), _PRIOR_FRAMES),
            np.zeros((count, joint_count)),
        )


@kernel
def _predict_tracks(
    state: _TrackState,
    fallback_joints: Array,
    parents: Array,
    previous_timestamp: float,
    timestamp: float,
) -> tuple[Array, Array, Array, Array, Array]:
    """Return the fields of Expected and the mask of unexpired tracks. Only the whole body has a
    velocity: a per-joint velocity would extrapolate each outlier into a second one."""
    count, joint_count = state.triangulated_at.shape
    prediction, spread = np.empty((count, joint_count, 3)), np.empty((count, joint_count))
    missed, keep_mask = np.empty(count), np.empty(count, np.bool_)
    for t in range(count):
        missed[t] = previous_timestamp - state.updated_at[t]
        timeout = _JOINT_TIMEOUT + _TIMEOUT_PER_TRACKED_SECOND * (
            state.updated_at[t] - state.created_at[t]
        )
        keep_mask[t] = timestamp - state.updated_at[t] <= _TRACK_TIMEOUT and missed[t] <= timeout
        extrapolation_time, _ = _integrate_velocity_decay(timestamp - state.updated_at[t])
        for j in range(joint_count):
            single_view_age = min(
                state.observed_at[t, j] - state.triangulated_at[t, j], _MAX_SINGLE_VIEW_AGE
            )
            spread[t, j] = _POSITION_NOISE + _VELOCITY_NOISE * (
                timestamp - state.observed_at[t, j] + single_view_age
            )
            for axis in range(3):
                prediction[t, j, axis] = (
                    state.joints[t, j, axis] + extrapolation_time * state.velocity[t, axis]
                )
        for j in fallback_joints:
            if np.isnan(prediction[t, j, 0]) and state.lengths[t, j] > 0:
                spread[t, j] = spread[t, parents[j]] + state.lengths[t, j]
                for axis in range(3):
                    prediction[t, j, axis] = prediction[t, parents[j], axis]
    return prediction, spread, state.lengths, missed, keep_mask


@kernel
def _update_tracks(
    state: _TrackState,
    tree: Tree,
    limb: Array,
    length_spread: Array,
    single_view_timeout: float,
    timestamp: float,
    track: Array,
    joints: Array,
    view_count: Array,
    side_vote: Array,
) -> Array:
    identity = np.empty(len(track), np.int64)
    for p, t in enumerate(track):
        identity[p] = state.identity[t]
        _update_velocity(
            state.velocity[t],
            state.joints[t],
            joints[p],
            view_count[p],
            timestamp - state.updated_at[t],
        )
        state.updated_at[t] = timestamp
        for j, parent in enumerate(tree.parents):
            state.side_votes[t, j] *= _SIDE_DECAY
            if view_count[p, j] >= 1:
                state.observed_at[t, j] = timestamp
            elif np.isnan(state.joints[t, j, 0]):
                joints[p, j].fill(np.nan)  # the parent's position was only a search region
            if view_count[p, j] >= 2:
                state.triangulated_at[t, j] = timestamp
                if parent >= 0 and view_count[p, parent] >= 2:
                    deviation = (
                        compute_joint_distance(joints[p], j, joints[p], parent)
                        - state.lengths[t, j]
                    )
                    limit = length_spread[j]
                    state.length_sample_count[t, j] = min(
                        state.length_sample_count[t, j] + 1, _MAX_BONE_FRAMES
                    )
                    state.lengths[t, j] += (
                        min(max(deviation, -limit), limit) / state.length_sample_count[t, j]
                    )
        for j in range(len(limb)):
            if limb[j] >= 0:
                state.side_votes[t, limb[j]] += (
                    side_vote[p, j] / 6
                )  # a pair of limbs has about six joints
        for j in range(len(limb)):
            # The temporal prior keeps a limb's initial side unless the views outvote it.
            k = (
                tree.flip_indices[j]
                if limb[j] >= 0 and state.side_votes[t, limb[j]] < _SWAP_THRESHOLD
                else j
            )
            is_stale = timestamp - state.observed_at[t, k] > _JOINT_TIMEOUT
            is_stale |= timestamp - state.triangulated_at[t, k] > single_view_timeout
            for axis in range(3):
                state.joints[t, j, axis] = np.nan if is_stale else joints[p, k, axis]
        for j in tree.order:
            if state.side_votes[t, j] < _SWAP_THRESHOLD:
                state.side_votes[t, j] = -_SWAP_THRESHOLD
            if view_count[p, j] < 2 and tree.parents[j] >= 0:
                _enforce_bone_length(state.joints[t], j, tree.parents[j], state.lengths[t, j])
    return identity


@jit_no_allocation
def _enforce_bone_length(pose: Array, j: int, parent: int, length: float) -> None:
    """Rescale a bone to ``length``. Over several frames this recovers a single view's depth."""
    scale = length / compute_joint_distance(pose, j, pose, parent)
    for axis in range(3 if 0 < scale < np.inf else 0):
        pose[j, axis] = pose[parent, axis] + scale * (pose[j, axis] - pose[parent, axis])


@jit_no_allocation
def _update_velocity(
    velocity: Array, previous: Array, current: Array, view_count: Array, interval: float
) -> None:
    """Update a body's velocity with the mean clipped innovation of its observed joints."""
    if not interval > 0:
        return
    extrapolation_time, decay = _integrate_velocity_decay(interval)
    limit = 2 * (_POSITION_NOISE + _VELOCITY_NOISE * interval)
    for axis in range(3):
        total, count = 0.0, 0
        for j in range(len(view_count)):
            innovation = current[j, axis] - previous[j, axis] - extrapolation_time * velocity[axis]
            if view_count[j] and innovation == innovation:
                total, count = total + min(max(innovation, -limit), limit), count + 1
        velocity[axis] = decay * velocity[axis] + total / max(count, 1) / (
            interval + _VELOCITY_TIME_CONSTANT
        )


@jit_no_allocation
def _integrate_velocity_decay(interval: float) -> tuple[float, float]:
    """Return the distance that unit velocity covers in ``interval``, and the velocity left."""
    constant_time = min(interval, _CONSTANT_VELOCITY_TIME)
    decay = math.exp((constant_time - interval) / _VELOCITY_DECAY_TIME)
    return constant_time + _VELOCITY_DECAY_TIME * (1 - decay), decay
