"""The adapter of MRP-Net. Only fine-tuning needs the deep extra."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.adapt.keyframes import PseudoLabels
from mvps.adapt.protocol import Lesson
from mvps.core.skeleton import Skeleton
from mvps.core.take import Take
from mvps.evidence.heatmaps.estimator import PoseEstimator
from mvps.evidence.heatmaps.evidence import HeatmapEvidence, KnownPeopleEvidence
from mvps.evidence.heatmaps.mrpnet import MRPNetEstimator
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.evidence.heatmaps.session import OnnxModel
from mvps.inference.ensemble import compute_distances
from mvps.inference.posterior import Posterior
from mvps.runtime.arrays import Array
from mvps.runtime.errors import import_extra

_HALF_TRUST_DISTANCE = 0.1  # metres between the plain and the mirrored estimate of a joint


@dataclass(frozen=True, eq=False)
class NetworkAdapter:
    """An Adapter whose ensemble is the network on plain and on mirrored crops. ``weights`` is the
    fine-tuned network as a safetensors file."""

    base_evidence: HeatmapEvidence
    weights: bytes = b""
    learns = Lesson()  # auto leaves the network unchanged; rt always fine-tunes it
    rounds = 0
    file_name = "model.safetensors"

    @property
    def estimator(self) -> MRPNetEstimator:
        estimator = self.base_evidence.detector.estimator
        assert isinstance(estimator, MRPNetEstimator)
        return estimator

    def evidence(self) -> HeatmapEvidence:
        return self.base_evidence.replace_estimator(self.estimator)

    def panel(self) -> list[KnownPeopleEvidence]:
        return [
            KnownPeopleEvidence(self.base_evidence.replace_estimator(estimator))
            for estimator in (self.estimator, MirroredEstimator(self.estimator))
        ]

    def judge(self, answers: Posterior) -> tuple[Array, Array]:
        disagreement = compute_distances(*answers.joints) / _HALF_TRUST_DISTANCE
        joint_probability = answers.mass[0] / (1 + disagreement**2)
        return joint_probability.mean(axis=1), joint_probability

    def observe(self, take: Take, frames: Array) -> Iterator[list[Array | None]]:
        return take.images(frames)

    def learn(self, take: Take, labels: PseudoLabels, lesson: Lesson) -> NetworkAdapter:
        fine_tune = import_extra("deep.adapter", "deep").fine_tune_on_take
        weights, graph = fine_tune(take, self.base_evidence, labels, self.estimator.weights_path)
        model = OnnxModel(self.estimator.model.name, graph)
        estimator = replace(self.estimator, model=model)
        return NetworkAdapter(self.base_evidence.replace_estimator(estimator), weights)

    def encode(self) -> bytes:
        return self.weights


@dataclass(frozen=True, eq=False)
class MirroredEstimator:
    """Runs ``estimator`` on mirrored crops, and mirrors its peaks back."""

    estimator: PoseEstimator

    @property
    def skeleton(self) -> Skeleton:
        return self.estimator.skeleton

    @property
    def crop(self) -> CropFormat:
        return self.estimator.crop

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        mirrored = [np.ascontiguousarray(crop[:, ::-1]) for crop in crops]
        peaks = self.estimator.estimate_peaks(mirrored)[:, self.skeleton.twins]
        peaks[..., 0] = self.crop.width - 1 - peaks[..., 0]
        return peaks
