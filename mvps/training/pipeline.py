"""The whole of training, as independent jobs for the current joblib workers.

A job boosts some classifiers from the first stage to the last. Each stage samples gigabytes of new
crops, so every job samples its own and returns only trees.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import joblib
import numpy as np

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14, UPPER_BODY, Skeleton, select_joints
from mvps.evidence.parts.anatomy import get_classifier_names
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.model import SEARCH_PIXELS_PER_METRE, PartsModel
from mvps.evidence.parts.spatial import Spatial, learn_spatial
from mvps.evidence.protocol import Body
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.figure import BODY, sample_lengths
from mvps.synthetic.motion import sample_pose
from mvps.training.classifiers import fit_boosting_stage
from mvps.training.context import TrainingBudget, TrainingContext, TrainingData
from mvps.training.crops import PART_FRAMING, Framing
from mvps.training.facing import build_facing_trainers
from mvps.training.pose_classifiers import train_pose_classifiers
from mvps.training.priors import learn_body, learn_colour_scale
from mvps.training.stage import add_trees, build_part_trainers
from mvps.training.targets import build_person_target, compute_observer_joints
from mvps.training.weights import learn_weights
from mvps.workers import run_tasks

Report: TypeAlias = Callable[[str], None]

_PERSON_FRAMING = Framing(SEARCH_PIXELS_PER_METRE, 128, log_scale=0.1, shift=0.2)
_HELD_OUT_FRACTION = 0.15  # of the labelled images: for the spatial weights, and the last stage
_MAX_HELD_OUT_COUNT = 1000
_MEMBER_COUNT, _MEMBER_STAGE_COUNT = 3, 3
_MAX_SHARD_COUNT = 8  # with more, a job would spend most of its time sampling the same crops


class _JobResult(NamedTuple):
    """A job's classifiers, and their state before the held-out images were used. The first
    shard's job also learns the ``spatial`` models and the ``colour_scale``."""

    classifiers: dict[str, Classifier]
    before_held_out: dict[str, Classifier]
    spatial: Sequence[Spatial] = ()
    colour_scale: Array | None = None


def _discard_message(message: str) -> None:
    pass


def train_model(
    data: TrainingData,
    budget: TrainingBudget | None = None,
    seed: int = 0,
    threads: int = -1,
    report: Report = _discard_message,
) -> PartsModel:
    """A model for pixels. It depends on the seed, and not on the threads or the workers."""
    if not data.examples:
        raise InputError("there is no labelled image to train on")
    context = TrainingContext(data, budget or TrainingBudget(), seed, threads)
    skeletons = _select_trainable_skeletons(data.examples[0], bool(context.budget.rendered_count))
    bodies, worker_count = _learn_bodies(context, skeletons), joblib.effective_n_jobs(None)
    shard_count = min(worker_count, _MAX_SHARD_COUNT)
    report_step = report if worker_count == 1 else _discard_message  # another process cannot report
    jobs = [
        partial(_train_shard, context, skeletons, k, shard_count, report_step)
        for k in range(shard_count)
    ]
    jobs += [
        partial(_train_member, context, skeletons, k, report_step) for k in range(_MEMBER_COUNT)
    ]
    trained: list[_JobResult] = []
    if worker_count > 1:
        report(f"{len(jobs)} jobs of boosting, on {worker_count} workers")
    for result in run_tasks(jobs):
        trained.append(result)
        if worker_count > 1:
            report(f"job {len(trained)} of {len(jobs)} is done")

    report("weights of the spatial model")
    before_held_out = {
        name: classifier
        for job in trained[:shard_count]
        for name, classifier in job.before_held_out.items()
    }
    classifiers = {
        name: classifier
        for job in trained[:shard_count]
        for name, classifier in job.classifiers.items()
    }
    spatial, colour_scale = (
        _learn_spatial_weights(context, trained[0].spatial, before_held_out),
        trained[0].colour_scale,
    )
    assert colour_scale is not None
    model = PartsModel(
        dict(sorted(classifiers.items())),
        spatial,
        bodies,
        colour_scale,
        data.credit,
        members=[job.classifiers for job in trained[shard_count:]],
    )
    report("pose classifiers")
    return replace(model, pose_classifiers=train_pose_classifiers(model, context, worker_count))


def _split_examples(data: TrainingData) -> list[Array]:
    """Indices of the examples that are used from the first stage, and of those held out."""
    count = len(data.examples)
    fraction = min(int(_HELD_OUT_FRACTION * count), _MAX_HELD_OUT_COUNT) / count
    is_held_out = data.positions >= 1 - fraction
    return [np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)]


def _train_shard(
    context: TrainingContext,
    skeletons: Sequence[Skeleton],
    shard: int,
    shard_count: int,
    report: Report,
) -> _JobResult:
    """Train every ``shard_count``-th classifier of the model."""
    budget, parallel, (training_indices, held_out) = (
        context.budget,
        context.parallel,
        _split_examples(context.data),
    )
    trained = _JobResult({}, {})
    for stage, tree_count in enumerate(budget.stages, 1):
        report(f"stage {stage} of {len(budget.stages)}: {tree_count} trees for each classifier")
        indices = (
            np.append(training_indices, held_out)
            if stage == len(budget.stages)
            else training_indices
        )
        rng = context.create_rng(f"stage {stage}")
        renderings = context.render_examples(budget.rendered_count, rng)
        crops = context.sample_crops(
            indices, budget.labelled_count, renderings, PART_FRAMING, budget.background_count, rng
        )
        if stage == 1 and shard == 0:
            spatial = [learn_spatial(s, compute_observer_joints(crops, s)) for s in skeletons]
            trained = _JobResult({}, {}, spatial, learn_colour_scale(crops))
        trainers = build_part_trainers(crops, skeletons, rng) | build_facing_trainers()
        trainers = {name: trainers[name] for name in sorted(trainers)[shard::shard_count]}
        classifiers = add_trees(
            trained.classifiers, trainers, crops, tree_count, rng, parallel, 2 * tree_count
        )
        del crops  # most of the memory
        _check_complete(classifiers, trainers, skeletons)
        if shard == shard_count - 1:
            background_count = 8 * budget.background_count
            crops = context.sample_crops(
                indices, budget.labelled_count, renderings, _PERSON_FRAMING, background_count, rng
            )
            trainers = {
                "person": partial(fit_boosting_stage, target=build_person_target(crops, rng))
            }
            classifiers = add_trees(classifiers, trainers, crops, 2 * tree_count, rng, parallel)
            del crops
        trained = trained._replace(classifiers=classifiers, before_held_out=trained.classifiers)
    return trained


def _train_member(
    context: TrainingContext, skeletons: Sequence[Skeleton], index: int, report: Report
) -> _JobResult:
    """Train an ensemble member: a smaller model, on its own block of the examples."""
    report(f"ensemble member {index + 1} of {_MEMBER_COUNT}")
    budget, rng = context.budget, context.create_rng(f"member {index}")
    block = np.flatnonzero((context.data.positions * _MEMBER_COUNT).astype(int) == index)
    renderings = context.render_examples(budget.rendered_count // _MEMBER_COUNT, rng)
    classifiers: dict[str, Classifier] = {}
    for tree_count in budget.stages[::2][:_MEMBER_STAGE_COUNT]:
        crops = context.sample_crops(
            block,
            -(-budget.labelled_count // (2 * _MEMBER_COUNT)),
            renderings,
            PART_FRAMING,
            0,
            rng,
        )
        trainers = build_part_trainers(crops, skeletons, rng)
        classifiers = add_trees(classifiers, trainers, crops, tree_count, rng, context.parallel)
        del crops
    _check_complete(classifiers, trainers, skeletons)
    return _JobResult(classifiers, {})


def _learn_spatial_weights(
    context: TrainingContext, models: Sequence[Spatial], classifiers: Mapping[str, Classifier]
) -> dict[str, Spatial]:
    """The spatial models by name, with weights fitted on crops held out from ``classifiers``."""
    budget, rng, (_, held_out) = (
        context.budget,
        context.create_rng("weights"),
        _split_examples(context.data),
    )
    renderings = context.render_examples(-(-budget.rendered_count // 8), rng)
    held_out_crops = context.sample_crops(
        held_out, budget.labelled_count // 4, renderings, PART_FRAMING, 0, rng
    )
    order = rng.permutation(len(held_out_crops.source))
    return {
        model.skeleton.name: learn_weights(
            model, classifiers, held_out_crops, order, context.parallel
        )
        for model in models
    }


def _learn_bodies(context: TrainingContext, skeletons: Sequence[Skeleton]) -> dict[str, Body]:
    rng, motion = context.create_rng("bodies"), context.data.motion
    figures = [
        sample_pose(rng, motion, sample_lengths(rng)) for _ in range(context.budget.pose_count)
    ]
    poses = np.array(figures)[:, BODY]
    return {
        s.name: learn_body(s, select_joints(poses, BODY14.joints, s.joints), rng) for s in skeletons
    }


def _select_trainable_skeletons(example: LabelledImage, use_renderings: bool) -> list[Skeleton]:
    """The skeletons whose joints all have labels; renderings have every joint."""
    names = BODY14.joints if use_renderings else example.joint_names
    placeholder = np.zeros((len(names), 1))
    skeletons = [
        s
        for s in (BODY14, UPPER_BODY)
        if np.isfinite(select_joints(placeholder, names, s.joints)).all()
    ]
    if not skeletons:
        raise InputError("without renderings, the labels must have arms, hips, neck and head_top")
    return skeletons


def _check_complete(
    trained: Collection[str], requested: Collection[str], skeletons: Sequence[Skeleton]
) -> None:
    for skeleton in skeletons:
        for joint, name in enumerate(skeleton.joints):
            if any(
                n in requested and n not in trained for n in get_classifier_names(skeleton, joint)
            ):
                raise InputError(
                    f"no training image has a visible {name}, which {skeleton.name} needs"
                )
