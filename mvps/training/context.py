"""Training's data, budget and random streams, and the crops that are sampled from them."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14, select_joints
from mvps.evidence.parts.anatomy import compute_torso_direction
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.motion import Motion, load_mocap
from mvps.synthetic.portraits import portrait
from mvps.synthetic.scenery import load_backgrounds
from mvps.training.crops import Crops, Framing, build_crops
from mvps.training.photos import load_photos

_CROPS_PER_RENDERING = 2  # rendering costs five times as much as cropping
_MAX_EFFORT = 4  # each unit takes about 2 GB
_MIN_POSE_COUNT = 500  # put a bone's mean length within 1% of the truth
# Inverted athletes would otherwise take much of the upright classifiers' capacity.
_MAX_UPRIGHT_TILT, _TILTED_WEIGHT = math.radians(60), 0.35


@dataclass(frozen=True)
class TrainingBudget:
    """The trees that each stage adds and its counts of examples; the rendered scenes for the pose
    classifiers; and the poses for the 3D prior.

    Classifiers that are scored upright only are cheap to run, and get twice the trees.
    """

    stages: tuple[int, ...] = (12, 16, 24, 28, 32, 36, 40, 40)
    labelled_count: int = 2800
    rendered_count: int = 450
    background_count: int = 120
    scene_count: int = 30
    pose_count: int = 4000

    def scaled(self, factor: float, use_renderings: bool = True) -> TrainingBudget:
        if not 0 < factor <= _MAX_EFFORT:
            raise InputError(f"effort must be in (0, {_MAX_EFFORT}], got {factor}")
        return TrainingBudget(
            tuple(math.ceil(tree_count * factor**0.5) for tree_count in self.stages),
            math.ceil(self.labelled_count * factor),
            math.ceil(self.rendered_count * factor) * use_renderings,
            math.ceil(self.background_count * factor),
            math.ceil(self.scene_count * factor),
            max(math.ceil(self.pose_count * factor), _MIN_POSE_COUNT),
        )


def render_examples(
    count: int,
    rng: np.random.Generator,
    parallel: Parallel,
    motion: Motion | None = None,
    backgrounds: Sequence[Array] = (),
) -> list[LabelledImage]:
    """Random rendered people, independent of the number of threads."""
    return list(parallel(delayed(portrait)(each, motion, backgrounds) for each in rng.spawn(count)))


def _compute_weight(example: LabelledImage) -> float:
    """The fraction of joints that are labelled; less for a person who is far from upright."""
    joints = select_joints(example.joints, example.joint_names, BODY14.joints)
    right, down = compute_torso_direction(BODY14, joints)
    is_upright = down > math.hypot(right, down) * math.cos(_MAX_UPRIGHT_TILT)
    return float(np.isfinite(joints).mean()) * (1 if is_upright else _TILTED_WEIGHT)


@dataclass(eq=False)
class TrainingData:
    """The sources of examples. Without files, backgrounds and motion are procedural."""

    read_examples: Callable[[], Sequence[LabelledImage]]
    credit: str
    motion_file: Path | None = None
    backgrounds_directory: Path | None = None
    photo_files: tuple[Path, ...] = ()

    @cached_property
    def subsets(self) -> list[Sequence[LabelledImage]]:
        """The examples of ``read_examples``, and those of each of the ``photo_files``."""
        subsets = self.read_examples(), *map(load_photos, self.photo_files)
        return [subset for subset in subsets if subset]

    @cached_property
    def examples(self) -> Sequence[LabelledImage]:
        return list(chain.from_iterable(self.subsets))

    @cached_property
    def positions(self) -> Array:
        """Each example's position in its subset, in [0, 1). Splits are ranges of this, not random:
        neighbouring frames of a take are near duplicates."""
        return np.concatenate([np.arange(len(subset)) / len(subset) for subset in self.subsets])

    @cached_property
    def sampling_weights(self) -> Array:
        """A subset's total weight grows with the square root of its size."""
        return np.array(
            [_compute_weight(x) / len(subset) ** 0.5 for subset in self.subsets for x in subset]
        )

    @cached_property
    def motion(self) -> Motion | None:
        return load_mocap(self.motion_file) if self.motion_file else None

    @cached_property
    def backgrounds(self) -> Sequence[Array]:
        return load_backgrounds(self.backgrounds_directory) if self.backgrounds_directory else []

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads for itself: the images are hundreds of megabytes."""
        return vars(replace(self))


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """The inputs of a training job. Each use of random numbers has its own stream, so results do
    not depend on how jobs are distributed."""

    data: TrainingData
    budget: TrainingBudget
    seed: int
    threads: int

    @property
    def parallel(self) -> Parallel:
        return Parallel(self.threads, backend="threading")

    def create_rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def render_examples(self, count: int, rng: np.random.Generator) -> list[LabelledImage]:
        return render_examples(count, rng, self.parallel, self.data.motion, self.data.backgrounds)

    def sample_crops(
        self,
        indices: Array,
        labelled_count: int,
        renderings: list[LabelledImage],
        framing: Framing,
        background_count: int,
        rng: np.random.Generator,
    ) -> Crops:
        """Crops of the examples at ``indices``, of the ``renderings``, and of backgrounds."""
        examples, backgrounds = self.data.examples, self.data.backgrounds
        # Systematic resampling, so that no example repeats before its weight requires it.
        shuffled = rng.permutation(indices)
        cumulative = np.cumsum(self.data.sampling_weights[shuffled])
        steps = (
            (np.arange(labelled_count) + 0.5) / labelled_count * cumulative[-1]
            if len(indices)
            else []
        )
        source = [
            shuffled[np.searchsorted(cumulative, steps)],
            len(examples) + np.arange(len(renderings)).repeat(_CROPS_PER_RENDERING),
            np.full(background_count if backgrounds else 0, -1),
        ]
        seed = int(rng.integers(2**31))
        return build_crops(
            [*examples, *renderings],
            np.concatenate(source),
            framing,
            backgrounds,
            seed,
            self.parallel,
        )
