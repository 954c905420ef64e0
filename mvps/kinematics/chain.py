"""Fit a chain of rigid segments to 3D points, over many frames at once.

Gauss-Newton minimises the points' robust errors, the joints' priors and limits, and the
acceleration. The root's rotation is updated in its own frame, so the fit has no gimbal lock.
Unknowns are ordered: position (3), rotation (3), hinge angles. Units are metres and radians.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded

from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array

MAX_GAP = 0.5  # seconds; frames further apart are fitted independently
_ITERATION_COUNT = 4
_TWIST_INDEX = 4  # the root's rotation about its own y axis
_OUTLIER_SIGMAS = 3.0
_LIMIT_SIGMA = 0.03  # radians by which a joint exceeds its limit
_MAX_STEP = 0.7  # metres or radians; damps the step, and bounds an unobserved unknown's variance
_BASE_ACCELERATIONS = 3.0, 10.0  # metres and radians a second squared, in slow motion
_ACCELERATION_DURATION = 0.03  # seconds for which an acceleration is correlated
_ACCELERATION_WINDOW = 0.14  # seconds over which its magnitude is averaged
_CROSS_BASIS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # v to the matrix of v x


class AnglePrior(NamedTuple):
    """A weak Gaussian about 0, and the joint's limits."""

    sigma: float
    minimum: float
    maximum: float


class Hinge(NamedTuple):
    """``offset`` (3,) and the unit ``axis`` (3,) are in the frame of the segment before."""

    offset: Array
    axis: Array
    prior: AnglePrior


@dataclass(frozen=True, eq=False)
class Chain:
    """Segment 0 moves freely, and segment k + 1 follows ``hinges[k]``. Point m is fixed at
    ``point_offsets[m]`` in the frame of segment ``point_segments[m]``. ``twist_prior`` applies to
    segment 0's rotation about its y axis, relative to the chain's parent."""

    hinges: tuple[Hinge, ...]
    point_segments: Array
    point_offsets: Array
    twist_prior: AnglePrior | None = None


class ChainState(NamedTuple):
    """For T frames: segment 0's ``position`` (T, 3) and ``rotation`` (T, 3, 3), and the
    hinges' ``angles`` (T, H)."""

    position: Array
    rotation: Array
    angles: Array


class ChainPose(NamedTuple):
    """In the world: the segments' ``origins`` (T, S, 3) and ``rotations`` (T, S, 3, 3), the
    ``points`` (T, M, 3), and the ``axes`` (T, 3 + H, 3) of the rotational unknowns."""

    origins: Array
    rotations: Array
    points: Array
    axes: Array


class ChainFit(NamedTuple):
    """``covariance`` (T, N, N) is that of each frame's unknowns, from that frame alone: errors of
    neighbouring frames are correlated, so smoothing does not reduce it."""

    state: ChainState
    pose: ChainPose
    covariance: Array


def compute_chain_pose(chain: Chain, state: ChainState) -> ChainPose:
    """Forward kinematics."""
    origins, rotations = [state.position], [state.rotation]
    axes = list(rotations[0].transpose(2, 0, 1))
    for hinge, angle in zip(chain.hinges, state.angles.T, strict=True):
        origins.append(origins[-1] + _rotate_vector(rotations[-1], hinge.offset))
        axes.append(_rotate_vector(rotations[-1], hinge.axis))
        rotations.append(rotations[-1] @ build_axis_rotations(hinge.axis, angle))
    points = [
        origins[segment] + _rotate_vector(rotations[segment], offset)
        for segment, offset in zip(chain.point_segments, chain.point_offsets, strict=True)
    ]
    return ChainPose(*(np.stack(column, axis=1) for column in (origins, rotations, points, axes)))


def build_axis_rotations(axis: Array, angles: Array) -> Array:
    """Matrices (T, 3, 3) of rotations by ``angles`` (T,) about one unit ``axis``."""
    cross = (axis @ _CROSS_BASIS).reshape(3, 3)
    basis = np.array([np.eye(3), cross, cross @ cross]).reshape(3, 9)
    weights = np.column_stack([np.ones(len(angles)), np.sin(angles), 1 - np.cos(angles)])
    return np.asarray(weights @ basis).reshape(-1, 3, 3)


def build_quaternion_rotations(quaternions: Array) -> Array:
    """Matrices (T, 3, 3) of quaternions (x, y, z, w) of any length. SciPy's Rotation takes longer
    to import than a short take does to fit."""
    unit = normalise_vectors(quaternions)
    cross = (unit[:, :3] @ _CROSS_BASIS).reshape(-1, 3, 3)
    return np.asarray(np.eye(3) + 2 * (unit[:, 3, None, None] * cross + cross @ cross))


def fit_chain(
    chain: Chain,
    state: ChainState,
    timestamps: Array,
    targets: Array,
    weights: Array,
    parent: Array | None = None,
    error_scale: float = 1.0,
) -> ChainFit:
    """Refine ``state`` so that the chain's points follow ``targets`` (T, M, 3).

    ``weights`` (T, M) are the points' inverse standard deviations, and are 0 where a point is
    missing. ``parent`` is the rotation to which ``chain.twist_prior`` refers. The
    covariance is for errors ``error_scale`` times as large: a bias counts there, but smoothing
    cannot remove it.
    """
    for _ in range(_ITERATION_COUNT):
        hessian, gradient = _linearise_points(chain, state, targets, weights)
        point_hessian = hessian.copy()
        _add_priors(chain, state, parent, hessian, gradient)
        step = _solve_smooth_step(state, timestamps, hessian, gradient).clip(-_MAX_STEP, _MAX_STEP)
        rotation = state.rotation @ build_quaternion_rotations(
            np.c_[step[:, 3:6] / 2, np.ones(len(step))]
        )
        state = ChainState(state.position + step[:, :3], rotation, state.angles + step[:, 6:])
    hessian -= (1 - error_scale**-2) * point_hessian
    return ChainFit(state, compute_chain_pose(chain, state), np.linalg.inv(hessian))


def compute_jacobian(chain: Chain, pose: ChainPose) -> Array:
    """(N, 3, M, T): the derivative of each point by each unknown. Frames come last, which makes
    the array operations several times faster."""
    points, origins, axes = (
        np.ascontiguousarray(a.T) for a in (pose.points, pose.origins, pose.axes)
    )
    jacobian = np.zeros((3 + axes.shape[1], *points.shape))
    jacobian[:3] = np.eye(3)[..., None, None]
    for index, column in enumerate(jacobian[3:]):
        segment = max(index - 2, 0)
        moved = np.flatnonzero(chain.point_segments >= segment)
        (a, b, c), (x, y, z) = axes[:, index], points[:, moved] - origins[:, segment, None]
        column[:, moved] = b * z - c * y, c * x - a * z, a * y - b * x
    return jacobian


def _rotate_vector(rotations: Array, vector: Array) -> Array:
    """``rotations @ vector``, as one matrix product."""
    return np.asarray(rotations.reshape(-1, 3) @ vector).reshape(-1, 3)


def _linearise_points(
    chain: Chain, state: ChainState, targets: Array, weights: Array
) -> tuple[Array, Array]:
    """Each frame's normal equations: a matrix (T, N, N) and a right-hand side (T, N)."""
    pose = compute_chain_pose(chain, state)
    errors = targets - pose.points
    squared_errors = (errors * errors).sum(axis=-1) * weights**2
    system = np.concatenate([compute_jacobian(chain, pose), errors.T[None]])
    system *= np.ascontiguousarray((weights * (1 + squared_errors / _OUTLIER_SIGMAS**2) ** -0.25).T)
    system = np.ascontiguousarray(system.reshape(len(system), -1, len(targets)).transpose(2, 0, 1))
    normal = system @ system.mT
    return normal[:, :-1, :-1], normal[:, :-1, -1]


def _add_priors(
    chain: Chain, state: ChainState, parent: Array | None, hessian: Array, gradient: Array
) -> None:
    terms = [(6 + k, state.angles[:, k], hinge.prior, 1.0) for k, hinge in enumerate(chain.hinges)]
    if chain.twist_prior and parent is not None:
        local = parent.mT @ state.rotation
        twist = np.arctan2(local[:, 0, 2] - local[:, 2, 0], local[:, 0, 0] + local[:, 2, 2])
        # The twist is undefined for a limb that points straight up, where this weight is 0.
        terms.append((_TWIST_INDEX, twist, chain.twist_prior, (1 + local[:, 1, 1]) / 2))
    for index, angles, prior, weight in terms:
        excess = angles - angles.clip(prior.minimum, prior.maximum)
        hessian[:, index, index] += weight * (prior.sigma**-2 + (excess != 0) * _LIMIT_SIGMA**-2)
        gradient[:, index] -= weight * (angles * prior.sigma**-2 + excess * _LIMIT_SIGMA**-2)
    hessian += np.eye(gradient.shape[1]) * _MAX_STEP**-2


def _solve_smooth_step(
    state: ChainState, timestamps: Array, hessian: Array, gradient: Array
) -> Array:
    """Couple the frames by the acceleration term, and solve the banded system for (T, N)."""
    frame_count, size = gradient.shape
    band = np.zeros((frame_count, size, 2 * size + 1))  # [t, i, k] is the matrix at (i, i + k)
    for row in range(size):
        band[:, row, : size - row] = hessian[:, row, row:]
    if frame_count > 2:
        intervals = np.diff(timestamps)[:, None]
        changes, weights = _weigh_velocity_changes(state, intervals)
        before, after = 1 / intervals[:-1], 1 / intervals[1:]
        stencil = before, -before - after, after
        for i in range(3):
            rows = slice(i, frame_count - 2 + i)
            gradient[rows] -= weights * stencil[i] * changes
            for k in range(i, 3):
                band[rows, :, (k - i) * size] += weights * stencil[i] * stencil[k]
    band = band.reshape(frame_count * size, -1).T
    step = solveh_banded(band, gradient.ravel(), overwrite_ab=True, lower=True, check_finite=False)
    return np.asarray(step).reshape(frame_count, size)


def _weigh_velocity_changes(state: ChainState, intervals: Array) -> tuple[Array, Array]:
    """Each unknown's change of velocity (T - 2, N), and its precision. That is low wherever the
    current estimate accelerates, which preserves fast motion."""
    relative = state.rotation[:-1].mT @ state.rotation[1:]
    # Rotation vectors, to second order in the angle between frames.
    rotations = (relative[:, [2, 0, 1], [1, 2, 0]] - relative[:, [1, 2, 0], [2, 0, 1]]) / 2
    steps = np.hstack([np.diff(state.position, axis=0), rotations, np.diff(state.angles, axis=0)])
    changes = np.diff(steps / intervals, axis=0)
    durations = (intervals[:-1] + intervals[1:]) / 2
    window_size = 2 * round(_ACCELERATION_WINDOW / 2 / float(np.median(intervals))) + 1
    padded = np.pad((changes / durations) ** 2, [(window_size // 2,) * 2, (0, 0)], "symmetric")
    variance = sliding_window_view(padded, len(changes), axis=0).mean(axis=0).T
    variance += np.repeat(_BASE_ACCELERATIONS, [3, steps.shape[1] - 3]) ** 2
    is_contiguous = np.maximum(intervals[:-1], intervals[1:]) <= MAX_GAP
    return changes, is_contiguous / (durations * _ACCELERATION_DURATION * variance)
