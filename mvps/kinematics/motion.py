"""One person's motion: the rigid-segment model, fitted to each of their frames.

The trunk is fitted first. Each limb then has its own position, so that a shrug or a curved spine,
which the model lacks, does not bias the limb's angles.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvps.kinematics.chain import MAX_GAP, Chain, ChainFit, ChainState, fit_chain
from mvps.kinematics.initialisation import initialise_limb, initialise_trunk
from mvps.kinematics.model import TRUNK_JOINTS, BodyModel
from mvps.kinematics.observations import Observations
from mvps.runtime.arrays import Array

_WINDOW_SIZE = 1000  # frames fitted at a time, which bounds the memory


class ChainMotion(NamedTuple):
    """In T frames: the first segment's ``position`` (T, 3) and ``rotation`` (T, 3, 3) in the ground
    frame, and the hinges' ``angles`` (T, H). ``angle_sigmas`` (T, H) and ``rotation_covariance``
    (T, 3, 3), about the ground's axes, are their uncertainty. ``points`` (T, M, 3) are fitted."""

    position: Array
    rotation: Array
    angles: Array
    angle_sigmas: Array
    rotation_covariance: Array
    points: Array


@dataclass(frozen=True, eq=False)
class BodyMotion:
    """``limbs`` follow ``model.limbs``. The torso is the trunk's last segment."""

    model: BodyModel
    observations: Observations
    trunk: ChainMotion
    limbs: tuple[ChainMotion, ...]
    torso_rotation: Array
    torso_covariance: Array


def fit_body_motion(model: BodyModel, observations: Observations) -> BodyMotion:
    """Fit overlapping windows of frames, and keep the middle of each."""
    timestamps, windows = observations.timestamps, []
    for start in range(0, len(timestamps), _WINDOW_SIZE):
        stop = min(start + _WINDOW_SIZE, len(timestamps))
        first, last = np.searchsorted(
            timestamps, [timestamps[start] - MAX_GAP, timestamps[stop - 1] + MAX_GAP]
        )
        fits = _fit_window(model, observations.select_rows(slice(first, last)))
        rows = slice(start - first, stop - first)
        torso = fits[0].pose.rotations[rows, -1], _compute_rotation_covariance(fits[0], 5)[rows]
        windows.append([torso, *(_extract_motion(fit, rows) for fit in fits)])
    torso_columns, *chains = (
        [np.concatenate(column) for column in zip(*parts, strict=True)]
        for parts in zip(*windows, strict=True)
    )
    trunk, *limbs = (ChainMotion(*columns) for columns in chains)
    return BodyMotion(model, observations, trunk, tuple(limbs), *torso_columns)


def _fit_window(model: BodyModel, observations: Observations) -> list[ChainFit]:
    points, timestamps = observations.points, observations.timestamps
    error_scale = max(observations.error_sigma / model.noise, 1.0)

    def fit_joints(
        chain: Chain, state: ChainState, names: Sequence[str], parent: Array | None = None
    ) -> ChainFit:
        targets, weights = observations.build_targets(names, model.noise)
        return fit_chain(chain, state, timestamps, targets, weights, parent, error_scale)

    trunk = fit_joints(model.trunk, initialise_trunk(points, timestamps), TRUNK_JOINTS)
    parents = {"leg": trunk.state.rotation, "arm": trunk.pose.rotations[:, -1]}
    fits = [trunk]
    for limb in model.limbs:
        attachment = trunk.pose.points[:, TRUNK_JOINTS.index(limb.joint_names[0])]
        state = initialise_limb(limb, points, timestamps, attachment, parents[limb.kind])
        fits.append(fit_joints(limb.chain, state, limb.joint_names, parents[limb.kind]))
    return fits


def _extract_motion(fit: ChainFit, rows: slice) -> ChainMotion:
    motion = ChainMotion(
        fit.state.position,
        fit.state.rotation,
        fit.state.angles,
        np.sqrt(np.einsum("tii->ti", fit.covariance)[:, 6:]),
        _compute_rotation_covariance(fit, 3),
        fit.pose.points,
    )
    return ChainMotion(*(column[rows].copy() for column in motion))


def _compute_rotation_covariance(fit: ChainFit, axis_count: int) -> Array:
    """Of the segment that the first ``axis_count`` rotational unknowns move."""
    axes, unknowns = fit.pose.axes[:, :axis_count], slice(3, 3 + axis_count)
    return np.asarray(axes.mT @ fit.covariance[:, unknowns, unknowns] @ axes)
