"""The adapter of the part classifiers: Amin et al.'s retraining and similarity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import Parallel
from scipy.spatial.distance import cdist

from mvps.adapt.keyframes import PseudoLabels
from mvps.adapt.protocol import Lesson
from mvps.core.labelled import LabelledImage, extend_provenance
from mvps.core.skeleton import Skeleton
from mvps.core.take import Take
from mvps.evidence.parts.anatomy import (
    compute_part_axes,
    find_free_limbs,
    get_classifier_names,
    get_torso_mask,
)
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.foreground import compute_median_image
from mvps.evidence.parts.model import CROP_SIZE, PartsModel
from mvps.evidence.parts.model_file import encode_model
from mvps.evidence.parts.pixels import PixelEvidence
from mvps.evidence.parts.planes import CELL, FIGURE, compute_planes, pixels_to_cells
from mvps.evidence.parts.shape_context import quantise_rotation, sample_features
from mvps.evidence.parts.similarity import Exemplars, compute_descriptors, compute_feature_scales
from mvps.inference.pose_confidence import compute_joint_confidence, compute_pose_scores
from mvps.inference.posterior import Posterior
from mvps.runtime.arrays import Array
from mvps.training.classifiers import fit_boosting_stage
from mvps.training.context import render_examples
from mvps.training.crops import PART_FRAMING, build_crops
from mvps.training.stage import StageTrainers, add_trees
from mvps.training.takes import crop_people
from mvps.training.targets import build_part_targets

_TREE_COUNT = 24  # added to each classifier
_CROP_COUNT, _REPLAY_COUNT = 450, 50
_FRAMING = replace(PART_FRAMING, log_scale=0.04, degrees=6.0, recolour=False)
# sample_features' arguments, for a box that holds the limb alone.
_LOCAL_FEATURES = 1200, (16, 8), (0.55, 0.45, 0.0), FIGURE
_BACKGROUND_FRAME_COUNT = 11  # the background image is their median


@dataclass(frozen=True, eq=False)
class PartsAdapter:
    """An Adapter for ``pixels``."""

    pixels: PixelEvidence
    learns = Lesson(retrain=True, similarity=True, scene=True)
    rounds = 1
    file_name = "model.npz"
    accepts_reference = True

    def judge(self, answers: Posterior) -> tuple[Array, Array]:
        skeleton = self.pixels.skeleton
        arguments = skeleton, self.pixels.model.pose_classifiers[skeleton.name], answers
        return compute_pose_scores(*arguments)["combined"], compute_joint_confidence(*arguments)

    def evidence(self) -> PixelEvidence:
        return self.pixels.with_model(
            self.pixels.model, self.pixels.backgrounds, detect_people=True
        )

    def panel(self) -> list[PixelEvidence]:
        has_classifier = self.pixels.skeleton.name in self.pixels.model.pose_classifiers
        return self.pixels.build_ensemble()[: None if has_classifier else 1]

    def observe(self, take: Take, frames: Array) -> Iterator[list[Array | None]]:
        return take.images(frames)

    def encode(self) -> bytes:
        return encode_model(self.pixels.model)

    def learn(self, take: Take, labels: PseudoLabels, lesson: Lesson) -> PartsAdapter:
        model, backgrounds = self.pixels.model, self.pixels.backgrounds
        if lesson.retrain or lesson.similarity:
            model = self._fit_model(take, labels, lesson)
        if lesson.scene:
            backgrounds = _compute_backgrounds(take)
        return PartsAdapter(self.pixels.with_model(model, backgrounds))

    def _fit_model(self, take: Take, labels: PseudoLabels, lesson: Lesson) -> PartsModel:
        pixels, skeleton, model = self.pixels, self.pixels.skeleton, self.pixels.model
        crops = list(crop_people(take, pixels.cameras, pixels.up, labels.poses, labels.everybody))
        if not crops:
            return model
        rows, examples = np.array([row for row, _ in crops]), [example for _, example in crops]
        visible = np.array([~example.hidden for example in examples])
        trusted = labels.trusted[rows] & visible
        if lesson.similarity or lesson.neighbours:
            descriptors = np.array(
                list(pixels.mapper(partial(_compute_part_descriptors, skeleton), examples))
            )
            timestamps = take.timestamps[np.searchsorted(take.frames, labels.poses.frame[rows])]
            exemplars = {}
            for joint in np.unique(np.minimum(skeleton.twins, np.arange(len(skeleton.twins)))):
                sides = np.unique([joint, skeleton.twins[joint]])
                crop, side = np.nonzero(visible[:, sides])
                pool, is_key = descriptors[crop, sides[side]], trusted[crop, sides[side]]
                if is_key.any():
                    scale, name = (
                        compute_feature_scales(pool),
                        get_classifier_names(skeleton, joint)[0],
                    )
                    exemplars[name] = Exemplars(pool[is_key], timestamps[crop[is_key]], scale)
                    neighbours = _find_neighbours(pool * scale, is_key, lesson.neighbours)
                    trusted[crop[neighbours], sides[side[neighbours]]] = True
            model = replace(model, exemplars=exemplars) if lesson.similarity else model
        if lesson.retrain:
            classifiers = _retrain(model.classifiers, skeleton, examples, trusted)
            model = replace(model, classifiers=classifiers)
        return replace(model, trained_on=extend_provenance(model.trained_on, take.name))


def _compute_backgrounds(take: Take) -> list[Array | None]:
    """Each camera's median image, one camera at a time, since frames may be large."""
    frames = np.unique(
        take.frames[np.linspace(0, len(take.frames) - 1, _BACKGROUND_FRAME_COUNT).astype(int)]
    )
    medians: list[Array | None] = []
    for clip in take.footage or ():
        images = [x for x in clip.read(frames.tolist()) if x is not None] if clip else []
        medians.append(
            compute_median_image(images) if len(images) > _BACKGROUND_FRAME_COUNT / 2 else None
        )
    return medians


def _compute_part_descriptors(skeleton: Skeleton, example: LabelledImage) -> Array:
    """The descriptor (J, F) of each of an example's parts."""
    size = np.array(example.image.shape[:2])
    centre = (np.nanmin(example.joints, axis=0) + np.nanmax(example.joints, axis=0)) / 2
    left, top = corner = (centre - CROP_SIZE / 2).clip(0, size - CROP_SIZE).astype(int)
    planes = compute_planes(example.image[top : top + CROP_SIZE, left : left + CROP_SIZE])
    cells = np.rint(np.nan_to_num(pixels_to_cells(example.joints - corner))).astype(int)
    x, y = cells.clip(0, CROP_SIZE // CELL - 1).T
    return compute_descriptors(
        planes, x, y, quantise_rotation(compute_part_axes(skeleton, example.joints))
    )


def _find_neighbours(descriptors: Array, is_key: Array, count: int) -> Array:
    """The indices of each key part's nearest neighbours among the other parts."""
    others = np.flatnonzero(~is_key)
    if not count or not len(others):
        return others[:0]
    nearest = cdist(descriptors[is_key], descriptors[others]).argsort(axis=1)[:, :count]
    return np.asarray(others[np.unique(nearest)])


def _retrain(
    classifiers: dict[str, Classifier],
    skeleton: Skeleton,
    examples: Sequence[LabelledImage],
    trusted: Array,
) -> dict[str, Classifier]:
    """Boost on from the trained trees, which replace the source data that is not shipped.

    A few rendered examples keep the new trees from rejecting all people but the take's.
    """
    # The torso is always given, since it orients and names the other parts.
    known_mask = trusted | get_torso_mask(skeleton)
    take_examples = [
        replace(
            example,
            joints=np.where(keep_mask[:, None], example.joints, np.nan),
            hidden=~positive_mask,
        )
        for example, keep_mask, positive_mask in zip(examples, known_mask, trusted, strict=True)
        if positive_mask.any()
    ]
    if not take_examples:
        return classifiers
    # Seeded by the model's size, so that each round draws other crops and features.
    rng = np.random.default_rng(sum(len(classifier.leaf) for classifier in classifiers.values()))
    parallel = Parallel(-1, require="sharedmem")
    replay_examples = render_examples(_REPLAY_COUNT, rng, parallel)
    source = np.append(
        np.resize(rng.permutation(len(take_examples)), _CROP_COUNT),
        len(take_examples) + np.arange(_REPLAY_COUNT),
    )
    crops = build_crops(
        take_examples + replay_examples, source, _FRAMING, [], int(rng.integers(2**31)), parallel
    )
    # Torsos and heads are rarely wrong, and wide features would learn the take's commonest poses.
    limbs = np.concatenate(find_free_limbs(skeleton))
    names = {name for joint in limbs for name in get_classifier_names(skeleton, joint)[::2]}
    trainers: StageTrainers = {
        name: partial(
            fit_boosting_stage,
            target=replace(target, features=sample_features(rng, *_LOCAL_FEATURES)),
        )
        for name, target in build_part_targets(crops, skeleton, rng).items()
        if name in names
    }
    return add_trees(classifiers, trainers, crops, _TREE_COUNT, rng, parallel)
