"""Training the pose classifiers, on rendered scenes that no classifier has seen."""

from __future__ import annotations

from functools import partial
from itertools import chain

import numpy as np
from joblib import delayed
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression

from mvps.core.pose_classifier import PoseClassifier
from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.model import PartsModel
from mvps.evidence.parts.pixels import PixelEvidence
from mvps.inference import pose_confidence
from mvps.inference.ensemble import compute_distances, predict_ensemble
from mvps.inference.posterior import Posterior
from mvps.runtime.arrays import Array
from mvps.synthetic.figure import UP
from mvps.synthetic.settings import Setting, stage
from mvps.training.context import TrainingContext
from mvps.workers import run_tasks

STUMP_COUNT = 60
_MAX_JOINT_ERROR = 0.09  # metres: a joint within this distance of its label counts as correct
_FRAMES = np.array([0, 40, 80])  # far enough apart to be different poses
_MIN_SCORED_LENGTH = 0.2  # metres: half of a shorter bone is less than a label's own error


def train_pose_classifiers(
    model: PartsModel, context: TrainingContext, job_count: int
) -> dict[str, PoseClassifier]:
    """A pose classifier for each of the model's skeletons, from two people in each scene."""
    blocks = np.array_split(
        np.arange(context.budget.scene_count), min(job_count, context.budget.scene_count)
    )
    predictions = run_tasks(partial(_predict_scenes, model, context, block) for block in blocks)
    by_skeleton, pose_classifiers = zip(*chain.from_iterable(predictions), strict=True), {}
    for (name, spatial), results in zip(model.spatial.items(), by_skeleton, strict=True):
        truths, posteriors = zip(*results, strict=True)
        joined = Posterior(*(np.concatenate(c, axis=1) for c in zip(*posteriors, strict=True)))
        pose_classifiers[name] = fit_pose_classifier(
            spatial.skeleton, joined, np.concatenate(truths)
        )
    return pose_classifiers


def _predict_scenes(
    model: PartsModel, context: TrainingContext, scene_indices: Array
) -> list[list[tuple[Array, Posterior]]]:
    """For each scene and skeleton, the truth and the ensemble's posteriors."""
    motion, backgrounds = context.data.motion, context.data.backgrounds

    def predict_scene(rng: np.random.Generator) -> list[tuple[Array, Posterior]]:
        cameras, focal = int(rng.integers(2, 6)), rng.uniform(260, 440)
        setting = Setting(2, 1.2, cameras, 4.2, (480, 360), focal, arc=300, occluders=("shelves",))
        scene = stage(
            "pose_classifier", _FRAMES, int(rng.integers(2**31)), motion, backgrounds, setting
        )
        images, results = list(scene.take().images()), []
        for name, spatial in model.spatial.items():
            truth = scene.truth(spatial.skeleton.joints)
            labelled_images = [images[i] for i in np.flatnonzero(np.isin(_FRAMES, truth.frame))]
            ensemble = PixelEvidence(
                scene.cameras, UP, model, name, detect_people=False
            ).build_ensemble()
            results.append(
                (truth.joints, predict_ensemble(ensemble, scene.cameras, truth, labelled_images))
            )
        return results

    return list(
        context.parallel(
            delayed(predict_scene)(context.create_rng(f"scene {scene}")) for scene in scene_indices
        )
    )


def fit_pose_classifier(skeleton: Skeleton, posteriors: Posterior, truth: Array) -> PoseClassifier:
    """From the ensemble's posteriors for rows whose ``truth`` (rows, J, 3) is known."""
    error = compute_distances(posteriors.joints, truth)
    parent, child = np.transpose(
        [b for b in skeleton.bones if skeleton.lengths[b[1]] >= _MIN_SCORED_LENGTH]
    )
    half_length = np.linalg.norm(truth[:, parent] - truth[:, child], axis=-1) / 2
    is_pose_correct = (np.maximum(error[..., parent], error[..., child]) <= half_length).all(
        axis=-1
    )[1:]
    values, values_2d = (
        pose_confidence.compute_pose_features(skeleton, posteriors)[1:],
        pose_confidence.compute_features_2d(posteriors)[1:],
    )
    split = 2 * len(truth) // 3
    split_stumps = np.array(list(map(_fit_stumps, values[:, :split], is_pose_correct[:, :split])))
    mistakes = (
        pose_confidence.classify_poses(split_stumps, values[:, split:]) > 0.5
    ) != is_pose_correct[:, split:]

    joint_features, is_joint_correct = (
        pose_confidence.compute_joint_features(skeleton, posteriors),
        error[0] < _MAX_JOINT_ERROR,
    )
    kind = np.eye(len(skeleton.joints))
    kind = np.broadcast_to(
        np.maximum(kind, kind[skeleton.twins]), (len(joint_features), *kind.shape)
    )
    table = np.concatenate([joint_features, kind], axis=-1).reshape(is_joint_correct.size, -1)
    weights = np.zeros(table.shape[1])
    if 0 < is_joint_correct.mean() < 1:
        regression = LogisticRegression(fit_intercept=False, max_iter=2000)
        weights = regression.fit(table, is_joint_correct.ravel()).coef_[0]
    return PoseClassifier(
        np.array(list(map(_fit_stumps, values, is_pose_correct))),
        np.array(list(map(_fit_stumps, values_2d, is_pose_correct))),
        mistakes.mean(axis=1),
        weights[: joint_features.shape[-1]],
        kind[0] @ weights[joint_features.shape[-1] :],
    )


def _fit_stumps(values: Array, is_positive: Array) -> Array:
    """AdaBoost's stumps as a table. With a single class, every vote is 0."""
    table = np.zeros((STUMP_COUNT, 4))
    if 0 < is_positive.mean() < 1:
        boosted = AdaBoostClassifier(n_estimators=STUMP_COUNT, learning_rate=0.5, random_state=0)
        boosted.fit(values, is_positive)
        for row, stump, alpha in zip(
            table, boosted.estimators_, boosted.estimator_weights_, strict=False
        ):
            tree = stump.tree_
            votes = alpha * (2 * tree.value[:, 0].argmax(axis=1) - 1)
            row[:] = max(tree.feature[0], 0), tree.threshold[0], *np.resize(votes[-2:], 2)
    return table
