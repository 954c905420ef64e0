"""The confidence of a pose: Amin et al.'s Eq. 3 to 5, and a learned score for each joint.

Each function takes the result of ``predict_ensemble``: model 0 is the reference and the rest are
the ensemble members.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from mvps.core.pose_classifier import PoseClassifier
from mvps.core.skeleton import Skeleton
from mvps.inference.ensemble import compute_distances
from mvps.inference.posterior import Posterior
from mvps.runtime.arrays import Array

_TAU = 0.15  # metres: the length scale that Eq. 3 leaves out


def compute_agreement(posteriors: Posterior) -> Array:
    """Eq. 3, for each row, with the mean over the members."""
    squared = compute_distances(posteriors.joints[1:], posteriors.joints[0]) ** 2
    return np.asarray(np.exp(-squared.mean(axis=(0, 2)) / _TAU**2))


def compute_features_2d(posteriors: Posterior) -> Array:
    """(models, rows, F): the posterior, then each joint's uncertainty."""
    columns = (
        posteriors.log_score[..., None],
        posteriors.variance,
        posteriors.mass,
        posteriors.views,
    )
    return np.concatenate(columns, axis=-1)


def compute_pose_features(skeleton: Skeleton, posteriors: Posterior) -> Array:
    """:func:`compute_features_2d`, then bone lengths, left-right distances and joint angles."""
    joints, parents = posteriors.joints, np.array(skeleton.parents)
    bone = joints - joints[..., parents, :]
    length = np.linalg.norm(bone, axis=-1)
    left = np.concatenate(skeleton.limbs)
    width = np.linalg.norm(joints[..., left, :] - joints[..., skeleton.twins[left], :], axis=-1)
    # A bone at the root has no bone above it, so its angle is to the root's first bone.
    root = skeleton.order[0]
    above = np.where(parents == root, skeleton.order[1], parents)
    cosine = (bone * bone[..., above, :]).sum(axis=-1) / (length * length[..., above] + 1e-9)
    pose = np.concatenate([length[..., parents >= 0], width, cosine[..., parents >= 0]], axis=-1)
    return np.concatenate([compute_features_2d(posteriors), np.nan_to_num(pose, nan=-2)], axis=-1)


def classify_poses(stumps: Array, member_features: Array) -> Array:
    """Eq. 4 (members, rows), mapped to 0..1."""
    scores = []
    for member_stumps, values in zip(stumps, member_features, strict=True):
        feature, threshold, below, above = member_stumps.T
        votes = np.where(values[:, feature.astype(int)] > threshold, above, below)
        scores.append((1 + votes.sum(axis=1) / max(np.abs(above).sum(), 1e-12)) / 2)
    return np.array(scores)


def compute_member_weights(error: Array) -> Array:
    """Eq. 5's weights; equal where its formula would divide by zero."""
    if len(error) == 1 or not error.sum():
        return np.full(len(error), 1 / len(error))
    return np.asarray((1 - error / error.sum()) / (len(error) - 1))


def compute_joint_features(skeleton: Skeleton, posteriors: Posterior) -> Array:
    """(rows, J, F): the paper's features, for a joint, its parent and the whole pose."""
    log_distance = np.log(compute_distances(posteriors.joints[1:], posteriors.joints[0]) + 0.02)
    parents = [max(parent, 0) if parent >= 0 else j for j, parent in enumerate(skeleton.parents)]
    columns = (
        log_distance.mean(axis=0),
        log_distance.min(axis=0),
        log_distance.mean(axis=0)[:, parents],
        posteriors.mass[0],
        posteriors.mass[1:].mean(axis=0),
        np.log(posteriors.variance[0] + 1e-4),
        posteriors.views[0],
        compute_agreement(posteriors)[:, None],
        posteriors.log_score[0, :, None] / len(parents),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def compute_joint_confidence(
    skeleton: Skeleton, classifier: PoseClassifier, posteriors: Posterior
) -> Array:
    """The probability (rows, J) that each joint of the reference's poses is correct."""
    log_odds = (
        compute_joint_features(skeleton, posteriors) @ classifier.joint_weights
        + classifier.joint_bias
    )
    return np.asarray(expit(log_odds) * np.isfinite(posteriors.joints[0, ..., 0]))


def compute_pose_scores(
    skeleton: Skeleton, classifier: PoseClassifier, posteriors: Posterior
) -> dict[str, Array]:
    """Every score of a whole pose, by name; higher is more confident."""
    values = compute_pose_features(skeleton, posteriors)[1:]
    members = slice(len(values))  # the ensemble may be smaller than the one that was trained
    weights = compute_member_weights(classifier.error[members])
    score_3d = weights @ classify_poses(classifier.stumps[members], values)
    return {
        "posterior": posteriors.log_score[0],
        "agreement": compute_agreement(posteriors),
        "classifier_2d": weights @ classify_poses(classifier.stumps_2d[members], values),
        "classifier": score_3d,
        "combined": compute_agreement(posteriors) + score_3d,
        "learned": compute_joint_confidence(skeleton, classifier, posteriors).mean(axis=1),
    }
