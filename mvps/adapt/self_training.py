"""Self-training on a take's own poses: the paper's single round, and ``auto``'s validated ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvps.adapt.keyframes import (
    KEY_FRAME_FRACTION,
    MIN_FRAME_COUNT,
    PseudoLabels,
    sample_poses,
    select_key_frames,
    select_trusted_joints,
)
from mvps.adapt.protocol import Adapter, Lesson
from mvps.adapt.reference import ReferenceModel, open_reference_model
from mvps.adapt.validation import Validator, compute_error_rate, select_held_out_rows
from mvps.core.camera import Camera
from mvps.core.parameters import ModelParameters
from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.inference.ensemble import predict_ensemble
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_NEIGHBOUR_COUNT = 5
_PROBE_CROP_COUNT = 32  # people times views in the test of whether anything can be gained
_MIN_ERROR_RATE = 0.04  # of joints: below it, the reference's own errors would dominate


class SelfTrainingResult(NamedTuple):
    """``adapter`` is the adapted model, or None if it is unchanged."""

    adapter: Adapter | None
    note: str
    key_frames: Sequence[list[int]] = ()
    validation_scores: Sequence[float] = ()


def build_paper_lesson(mode: str, neighbour_count: int | None = None) -> Lesson:
    """The updates of Amin et al.'s "rt", "sim" or "rt+sim"."""
    retrain, similarity = (name in mode.split("+") for name in ("rt", "sim"))
    neighbour_count = _NEIGHBOUR_COUNT if neighbour_count is None else neighbour_count
    return Lesson(retrain, neighbour_count * retrain, similarity)


def run_self_training(
    adapter: Adapter,
    take: Take,
    evidence: str,
    cameras: Sequence[Camera],
    poses: Poses,
    mode: str,
    parameters: ModelParameters | None = None,
) -> SelfTrainingResult:
    """Learn from ``poses``, the adapter's own estimate. ``cameras`` and ``poses`` are in metres."""
    parameters = parameters or ModelParameters()
    lesson = build_paper_lesson(mode, parameters.neighbour_count)
    if mode == "auto" and not (adapter.learns.scene or (adapter.learns.retrain and adapter.rounds)):
        return SelfTrainingResult(None, "")
    if lesson.similarity and not adapter.learns.similarity:
        return _skip(f"{mode} is for pixels")
    sample = sample_poses(poses, len(cameras))
    if (frame_count := len(np.unique(poses.frame))) < MIN_FRAME_COUNT or not len(sample):
        return _skip(
            f"that needs {MIN_FRAME_COUNT} frames with people, and there are {frame_count}"
        )
    accepts_reference = mode == "auto" and getattr(adapter, "accepts_reference", False)
    if accepts_reference and (reference := open_reference_model(take, cameras, sample, evidence)):
        return _learn_from_reference(adapter, reference, take, cameras, poses, sample)
    ensemble = adapter.panel()
    if len(ensemble) < 2:
        return _skip("the model has no ensemble")
    if (size := parameters.ensemble_size or len(ensemble) - 1) >= len(ensemble):
        raise InputError(
            f"ensemble_size must be at most {len(ensemble) - 1} for this model, got {size}"
        )

    observations = adapter.observe(take, np.unique(sample.frame))
    posteriors = predict_ensemble(ensemble[: size + 1], cameras, sample, observations)
    pose_scores, joint_probabilities = adapter.judge(posteriors)
    if mode != "auto":
        is_key = select_key_frames(pose_scores, parameters.key_frame_fraction or KEY_FRAME_FRACTION)
        labels = PseudoLabels(sample, is_key[:, None] & np.isfinite(sample.joints[..., 0]), poses)
        note = f"Learned by {mode} from {is_key.sum()} key-frames, of {len(sample)} poses scored."
        return SelfTrainingResult(
            adapter.learn(take, labels, lesson), note, _list_rows(sample, is_key)
        )

    is_held_out = select_held_out_rows(len(sample))
    trusted = select_trusted_joints(sample, joint_probabilities)
    labels = PseudoLabels(sample.select(~is_held_out), trusted[~is_held_out], poses)
    held_out = sample.select(is_held_out)
    validator = Validator(adapter, take, cameras, held_out, held_out.joints)
    return _run_validated_updates(validator, take, labels, "its own poses")


def _learn_from_reference(
    adapter: Adapter,
    reference: ReferenceModel,
    take: Take,
    cameras: Sequence[Camera],
    poses: Poses,
    sample: Poses,
) -> SelfTrainingResult:
    probe = sample.select(
        np.arange(0, len(sample), -(-len(sample) * len(cameras) // _PROBE_CROP_COUNT))
    )
    if compute_error_rate(probe.joints, reference.estimate_poses(probe).joints) < _MIN_ERROR_RATE:
        return _skip(f"{reference.name} finds too few errors to correct")
    is_held_out = select_held_out_rows(len(sample))
    held_out, training = sample.select(is_held_out), sample.select(~is_held_out)
    validator = Validator(
        adapter, take, cameras, held_out, reference.estimate_poses(held_out).joints
    )
    # Labels from a weaker network pass validation, which shares their errors, and still do harm.
    joints = np.full_like(training.joints, np.nan)
    if reference.is_teacher:
        joints = reference.estimate_poses(training).joints
    trusted = np.isfinite(joints[..., 0])
    training = replace(training, joints=np.where(trusted[..., None], joints, training.joints))
    labels = PseudoLabels(training, trusted, poses)
    return _run_validated_updates(validator, take, labels, f"{reference.name}'s poses")


def _run_validated_updates(
    validator: Validator, take: Take, labels: PseudoLabels, label_source: str
) -> SelfTrainingResult:
    adapter, updates, round_count = validator.best, [], 0

    def try_update(lesson: Lesson) -> bool:
        return validator.submit(validator.best.learn(take, labels, lesson))

    if adapter.learns.scene and try_update(Lesson(scene=True)):
        updates.append("the background")
    max_round_count = adapter.rounds if labels.trusted.any() else 0
    while round_count < max_round_count and try_update(Lesson(retrain=True)):
        round_count += 1
    if round_count:
        joint_count = labels.trusted.sum()
        updates.append(f"the people's appearance ({joint_count} joints; rounds: {round_count})")
    if not updates:
        return _skip("it did not help on held-out frames")._replace(
            validation_scores=validator.scores
        )
    note = (
        f"Learned {' and '.join(updates)}. On held-out frames, agreement with {label_source} "
        f"rose from {validator.scores[0]:.1%} to {validator.best_score:.1%}."
    )
    key_frames = _list_rows(labels.poses, labels.trusted.sum(axis=1) > 0) if round_count else []
    return SelfTrainingResult(validator.best, note, key_frames, validator.scores)


def _skip(reason: str) -> SelfTrainingResult:
    return SelfTrainingResult(None, f"Appearance was not learned: {reason}.")


def _list_rows(poses: Poses, mask: Array) -> list[list[int]]:
    """The (frame, person) of the masked rows."""
    return list(np.column_stack([poses.frame, poses.person])[mask].tolist())
