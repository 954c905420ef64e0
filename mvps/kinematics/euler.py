"""Intrinsic Z-X-Y Euler angles that are continuous in time, and their uncertainty. Radians."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from mvps.kinematics.chain import MAX_GAP, build_axis_rotations
from mvps.runtime.arrays import Array

_LOCK_COSINE = np.sin(np.radians(5))  # of the second angle, below which a frame is in gimbal lock
_NEUTRAL_ANGLE = np.radians(45)  # the first two angles of a limb that hangs down are within this


def compute_euler_angles(rotations: Array, timestamps: Array) -> Array:
    """Angles (T, 3) with ``rotations`` = Rz Rx Ry, unwrapped over time.

    In gimbal lock only the first and the third angle's sum or difference is defined, so the first
    is interpolated through it, at an error of at most 5 degrees in the rotation.
    """
    boundaries = np.flatnonzero(np.diff(timestamps) > MAX_GAP) + 1
    return np.concatenate([_track_angles(run) for run in np.split(rotations, boundaries)])


def compute_euler_sigmas(angles: Array, covariance: Array) -> Array:
    """(T, 3), from the ``covariance`` (T, 3, 3) of a small rotation about the parent's axes."""
    first, second = angles[:, 0], angles[:, 1]
    x_axis = np.column_stack([np.cos(first), np.sin(first), 0 * first])
    y_axis = np.column_stack([-np.sin(first), np.cos(first), 0 * first])
    third_rate = y_axis / np.copysign(np.abs(np.cos(second)).clip(1e-6), np.cos(second))[:, None]
    first_rate = [0, 0, 1] - np.sin(second)[:, None] * third_rate
    rates = np.stack([first_rate, x_axis, third_rate], axis=1)
    return np.asarray(np.sqrt(((rates @ covariance) * rates).sum(axis=-1).clip(0)))


def _track_angles(rotations: Array) -> Array:
    y_axes = rotations[:, :, 1]
    first = np.arctan2(-y_axes[:, 0], y_axes[:, 1])
    free = np.flatnonzero(np.hypot(y_axes[:, 0], y_axes[:, 1]) > _LOCK_COSINE)
    if len(free):
        is_neutral = (np.abs(first) < _NEUTRAL_ANGLE) & (
            np.abs(y_axes[:, 2]) < np.sin(_NEUTRAL_ANGLE)
        )
        first = np.interp(
            range(len(first)), free, _choose_branches(first[free], is_neutral[free], free)
        )
    else:
        first = np.zeros(len(first))
    rest = build_axis_rotations(np.eye(3)[2], -first) @ rotations
    second = np.arctan2(rest[:, 2, 1], rest[:, 1, 1])
    rest = build_axis_rotations(np.eye(3)[0], -second) @ rest
    third = np.arctan2(rest[:, 0, 2] - rest[:, 2, 0], rest[:, 0, 0] + rest[:, 2, 2])
    angles = np.column_stack([first, np.unwrap(second), np.unwrap(third)])
    return np.asarray(angles - 2 * np.pi * np.round(np.median(angles, axis=0) / (2 * np.pi)))


def _choose_branches(first: Array, is_neutral: Array, indices: Array) -> Array:
    """The first angle has two solutions, half a turn apart. After each gimbal lock the one nearer
    to the last is taken, unless the joint then reaches its neutral pose, which must read near 0."""
    first = np.unwrap(first)
    is_lock = (np.diff(indices) > 1) | (np.abs(np.diff(first)) > np.pi / 2)
    for start, stop in pairwise([*np.flatnonzero(is_lock) + 1, len(first)]):
        period = 2 * np.pi if is_neutral[start:stop].any() else np.pi
        first[start:stop] += period * np.round((first[start - 1] - first[start]) / period)
    return first
