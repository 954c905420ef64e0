"""Errors of joints' positions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mvps.core.poses import Poses
from mvps.metrics.matching import MISSING_METRES, find_nearest_predictions, select_scored_joints
from mvps.metrics.protocols import LIMB_JOINTS
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

PCK_METRES = 0.15  # the threshold of MPI-INF-3DHP, which the field follows


@dataclass(frozen=True)
class JointErrors:
    """Over the labelled limb joints. ``mm`` counts a missing joint, or a larger error, as 1 m, and
    ``pck`` is the percentage within 150 mm. ``mpjpe`` and ``pa_mpjpe``, in mm, are over the
    ``found`` percentage that has a prediction, and NaN if none has."""

    mm: float
    mpjpe: float
    pa_mpjpe: float
    pck: float
    found: float


def compute_joint_errors(poses: Poses, truth: Poses) -> JointErrors:
    """Each labelled person takes the nearest prediction of their frame."""
    predicted, true = (
        select_scored_joints(poses, LIMB_JOINTS),
        select_scored_joints(truth, LIMB_JOINTS),
    )
    labelled = np.isfinite(true).all(axis=-1)
    if not labelled.any():
        raise InputError("the labels of these frames hold no shoulder, hip, arm or leg joint")
    matched = find_nearest_predictions(predicted, poses.frame, true, truth.frame, MISSING_METRES)
    errors = np.linalg.norm(matched - true, axis=-1)[labelled]
    return JointErrors(
        mm=compute_mean_mm(np.fmin(errors, MISSING_METRES)),
        mpjpe=compute_mean_mm(errors),
        pa_mpjpe=compute_mean_mm(np.linalg.norm(align_poses(matched, true) - true, axis=-1)),
        pck=float(100 * (errors <= PCK_METRES).mean()),
        found=float(100 * np.isfinite(errors).mean()),
    )


def align_poses(predicted: Array, true: Array) -> Array:
    """Poses (N, J, 3), each under the similarity transform that best fits its label.

    A pose that shares fewer than three joints with its label is NaN.
    """
    is_shared = np.isfinite(predicted - true).all(axis=-1, keepdims=True)
    joint_count = is_shared.sum(axis=1, keepdims=True)
    centres = [
        np.where(is_shared, p, 0).sum(1, keepdims=True) / joint_count.clip(1)
        for p in (predicted, true)
    ]
    source, target = (
        np.where(is_shared, predicted - centres[0], 0),
        np.where(is_shared, true - centres[1], 0),
    )
    left, singular_values, right = np.linalg.svd(source.swapaxes(1, 2) @ target)
    sign = np.sign(np.linalg.det(left @ right))
    left[..., 2] *= sign[:, None]
    singular_values[:, 2] *= sign
    scale = singular_values.sum(axis=1) / (source**2).sum(axis=(1, 2)).clip(np.finfo(float).tiny)
    aligned = scale[:, None, None] * source @ left @ right + centres[1]
    return np.where(is_shared & (joint_count >= 3), aligned, np.nan)


def compute_mean_mm(errors: Array) -> float:
    errors = errors[np.isfinite(errors)]
    return float(1000 * errors.mean()) if len(errors) else np.nan
