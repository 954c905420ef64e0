"""Angles of any skeleton: at each joint, between the bone to its parent and that to each child."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.core.poses import Poses
from mvps.core.statistics import MAD_TO_SIGMA, compute_median
from mvps.runtime.arrays import Array


def compute_three_point_angles(
    poses: Poses, parents: Sequence[int]
) -> tuple[tuple[str, ...], Array, Array]:
    """Names "parent-joint-child", and interior angles and their sigmas (rows, C) in radians.

    The sigmas follow from the joints' noise, which the variation in the two bones' lengths gives.
    """
    triples = [
        (parents[joint], joint, child)
        for child, joint in enumerate(parents)
        if joint >= 0 and parents[joint] >= 0
    ]
    names = tuple("-".join(poses.joint_names[joint] for joint in triple) for triple in triples)
    angles, sigmas = np.full((2, len(poses), len(triples)), np.nan)
    for person in np.unique(poses.person):
        rows = np.flatnonzero(poses.person == person)
        for column, triple in enumerate(triples):
            points = poses.joints[rows[:, None], triple]
            angles[rows, column], sigmas[rows, column] = _measure_angle(points)
    return names, angles, sigmas


def _measure_angle(points: Array) -> tuple[Array, Array]:
    bones = points[:, ::2] - points[:, 1:2]
    lengths = np.linalg.norm(bones, axis=-1)
    lengths[lengths == 0] = np.nan
    first, second = (bones / lengths[..., None]).transpose(1, 0, 2)
    cosine = (first * second).sum(axis=-1)
    deviations = np.abs(lengths - compute_median(lengths, axis=0))
    noise = MAD_TO_SIGMA * compute_median(deviations.ravel()) / np.sqrt(2)
    gain = np.sqrt(2 * (lengths**-2.0).sum(axis=1) - 2 * cosine / lengths.prod(axis=1))
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), cosine), noise * gain
