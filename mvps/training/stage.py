"""One stage of boosting for a whole set of classifiers, in parallel."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from mvps.core.skeleton import Skeleton, get_mirror_joint
from mvps.evidence.parts.classifier import Classifier
from mvps.training.classifiers import fit_boosting_stage
from mvps.training.crops import Crops
from mvps.training.targets import build_part_targets

StageTrainers = dict[str, Callable[..., Classifier | None]]


def build_part_trainers(
    crops: Crops, skeletons: Sequence[Skeleton], rng: np.random.Generator
) -> StageTrainers:
    return {
        name: partial(fit_boosting_stage, target=target)
        for skeleton in skeletons
        for name, target in build_part_targets(crops, skeleton, rng).items()
    }


def add_trees(
    classifiers: Mapping[str, Classifier],
    trainers: StageTrainers,
    crops: Crops,
    tree_count: int,
    rng: np.random.Generator,
    parallel: Parallel,
    upright_tree_count: int | None = None,
) -> dict[str, Classifier]:
    """The classifiers after the stage. ``upright_tree_count`` defaults to ``tree_count``."""
    seed = int(rng.integers(2**31))
    trained = parallel(
        delayed(trainer)(
            classifiers.get(name),
            crops=crops,
            tree_count=upright_tree_count or tree_count
            if name.startswith("upright/")
            else tree_count,
            rng=np.random.default_rng([seed, zlib.crc32(name.encode())]),
        )
        for name, trainer in trainers.items()
    )
    result = dict(classifiers)
    for name, classifier in zip(trainers, trained, strict=True):
        if classifier:
            result[name] = classifier
            if name.startswith("upright/left_"):
                result["upright/" + get_mirror_joint(name.partition("/")[2])] = classifier.mirror()
    return result
