"""Part classifiers as evidence: periodic person detection, and part search in every frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mvps.core.camera import Camera
from mvps.core.skeleton import BODY14, Skeleton
from mvps.evidence.parts import anatomy
from mvps.evidence.parts.facing import FacingClassifier
from mvps.evidence.parts.foreground import compute_limb_foreground
from mvps.evidence.parts.full_search import CANDIDATE_COUNT, run_full_search
from mvps.evidence.parts.local_search import PackedClassifiers, run_local_search
from mvps.evidence.parts.model import CROP_SIZE, PIXELS_PER_METRE, PartsModel
from mvps.evidence.parts.person_detector import Images, PersonDetector
from mvps.evidence.parts.planes import (
    CELL,
    Grid,
    Planes,
    cells_to_pixels,
    compute_planes,
    pixels_to_cells,
)
from mvps.evidence.parts.scanner import can_resolve_people
from mvps.evidence.parts.scheduler import SearchScheduler
from mvps.evidence.parts.scoring import ViewCandidates
from mvps.evidence.parts.similarity import compute_descriptors
from mvps.evidence.protocol import Candidates, Expected, Factors, Mapper
from mvps.evidence.spotter import Spotter
from mvps.geometry.crops import Crop
from mvps.runtime.arrays import Array

FACTORS = Factors(
    state_count=80,
    correspondence=1.0,
    appearance=0.5,
    bones=0.75,
    time=1.0,
    missing_bone_cost=6.0,
    overlap_cost=0.0,
    overlap_sigmas=3.3,
    min_view_support=3.2,
    new_person_threshold=0.8,
    tracked_person_threshold=0.05,
    overlap_score_weight=1.7,
    seed_gate=1.6,
)
_SIGMA = 0.04  # metres: the standard deviation of a candidate's position
_MAX_ANCHOR_OFFSET = 10 * CROP_SIZE  # pixels; a local search cannot start further away
_GRID = Grid(CROP_SIZE // CELL, CROP_SIZE // CELL)
_CELLS = cells_to_pixels(np.indices((_GRID.columns, _GRID.rows)).T)


def _build_factors(skeleton: Skeleton) -> Factors:
    """A view's support is a mean over joints, and those with a stick classifier supply most of it.
    So its threshold, which is BODY14's in FACTORS, scales with the fraction of such joints."""

    def compute_stick_fraction(each: Skeleton) -> float:
        names = [anatomy.get_classifier_names(each, joint) for joint in range(len(each.joints))]
        return sum(stick is not None for _, _, stick in names) / len(names)

    ratio = compute_stick_fraction(skeleton) / compute_stick_fraction(BODY14)
    return FACTORS._replace(min_view_support=ratio * FACTORS.min_view_support)


class PixelEvidence:
    """Candidates from one BGR image, or None, for each camera. Cameras are in metres.

    ``mapper`` is a ``map`` that may run its calls in parallel. Without ``detect_people``, only
    tracked people are processed. ``backgrounds`` is each camera's image without people.
    """

    tells_sides = False

    def __init__(
        self,
        cameras: Sequence[Camera],
        up: Array,
        model: PartsModel,
        skeleton: str | None = None,
        mapper: Mapper = map,
        detect_people: bool = True,
        backgrounds: Images | None = None,
        candidate_count: int | None = None,
    ) -> None:
        self.cameras, self.up, self.model, self.mapper = cameras, up, model, mapper
        self.backgrounds = backgrounds or [None] * len(cameras)
        self.candidate_count = candidate_count or CANDIDATE_COUNT
        self._spatial = model.get_spatial(skeleton)
        self.skeleton = self._spatial.skeleton
        self.body, self.factors = model.bodies[self.skeleton.name], _build_factors(self.skeleton)
        detector = (
            PersonDetector(cameras, up, model.classifiers["person"], mapper)
            if detect_people
            else None
        )
        self._region_proposer = Spotter(self.skeleton, up, detector)
        self._scheduler, self._facing = (
            SearchScheduler(),
            FacingClassifier(model.classifiers, self.skeleton),
        )
        joints = range(len(self.skeleton.joints))
        self._oriented_names = [
            anatomy.get_classifier_names(self.skeleton, joint)[0] for joint in joints
        ]

    def with_model(
        self, model: PartsModel, backgrounds: Images | None = None, detect_people: bool = False
    ) -> PixelEvidence:
        """New evidence with the same rig, skeleton and parameters."""
        evidence = PixelEvidence(
            self.cameras,
            self.up,
            model,
            self.skeleton.name,
            self.mapper,
            detect_people,
            backgrounds,
            self.candidate_count,
        )
        evidence.factors = self.factors
        return evidence

    def build_ensemble(self) -> list[PixelEvidence]:
        """The model and then its ensemble members, none of which detects new people."""
        members = [
            replace(self.model, classifiers=classifiers, exemplars={})
            for classifiers in self.model.members
        ]
        return [self.with_model(model, self.backgrounds) for model in (self.model, *members)]

    @cached_property
    def _packed_classifiers(self) -> PackedClassifiers:
        return PackedClassifiers.pack(self.model.classifiers, self.skeleton, _GRID)

    def propose(self, observation: Images, seconds: float, expected: Expected) -> Candidates:
        tracks, poses, centres = self._region_proposer.spot(observation, seconds, expected)
        candidates = Candidates.empty(
            len(poses), len(self.skeleton.joints), len(self.cameras), self.candidate_count, 3
        )
        candidates.track[: len(tracks)] = tracks
        tracked_poses = poses[: len(tracks)]
        use_local_search = self._scheduler.select_local_search(
            seconds, tracked_poses, expected.spread[tracks]
        )

        def process_crop(person: int, view: int) -> Array:
            image, camera = observation[view], self.cameras[view]
            if image is None or not can_resolve_people(camera, poses[person]).any():
                return np.zeros(3)
            crop = Crop.around(camera, centres[person], self.up, PIXELS_PER_METRE, CROP_SIZE)
            crop_image, pixels, foreground = crop.cut(image), crop.project(poses[person]), None
            if (background := self.backgrounds[view]) is not None:
                others = crop.project(np.delete(tracked_poses, np.s_[person : person + 1], 0))
                foreground = compute_limb_foreground(
                    crop_image, crop.cut(background), self.skeleton, pixels, others
                )
            planes, inside = compute_planes(crop_image), crop.filmed(_CELLS)
            inputs = planes, inside, pixels_to_cells(pixels)
            is_tracked = person < len(tracked_poses)
            if (
                is_tracked
                and use_local_search[person]
                and (np.abs(pixels) < _MAX_ANCHOR_OFFSET).all()
            ):
                view_candidates = run_local_search(
                    self._packed_classifiers, *inputs, foreground, self.candidate_count
                )
            else:
                view_candidates = run_full_search(
                    self.model, self._spatial, *inputs, is_tracked, foreground, self.candidate_count
                )
            self._store_candidates(view_candidates, crop, planes, seconds, candidates, person, view)
            front, right = self._facing.compute_margins(planes, inside, view_candidates.pose)
            return np.asarray(right * crop.axes[0] - front * crop.axes[2])

        pairs = np.indices((len(poses), len(self.cameras))).reshape(2, -1).tolist()
        for person, facing in zip(pairs[0], self.mapper(process_crop, *pairs), strict=True):
            candidates.facing[person] += facing
        return candidates

    def _store_candidates(
        self,
        view_candidates: ViewCandidates,
        crop: Crop,
        planes: Planes,
        seconds: float,
        candidates: Candidates,
        person: int,
        view: int,
    ) -> None:
        x, y = np.rint(view_candidates.cells).astype(np.int64).transpose(2, 0, 1)
        for joint, name in enumerate(self._oriented_names if self.model.exemplars else ()):
            if exemplars := self.model.exemplars.get(name):
                descriptors = compute_descriptors(
                    planes, x[joint], y[joint], view_candidates.rotation[joint]
                )
                view_candidates.score[joint] += exemplars.compute_log_similarity(
                    descriptors, seconds
                )
        index, count = np.s_[person, :, view, : x.shape[1]], x.shape[1]
        candidates.ray[index] = crop.rays(cells_to_pixels(view_candidates.cells))
        candidates.sigma[index] = _SIGMA * PIXELS_PER_METRE / crop.focal
        candidates.score[index], candidates.link[index][..., :count] = (
            view_candidates.score,
            view_candidates.link,
        )
        candidates.colour[index] = planes.get_colour(x, y) * self.model.colour_scale
