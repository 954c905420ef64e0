"""MRP-Net's heat maps, from its exported graph."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mvps.core.skeleton import Skeleton, select_joints
from mvps.evidence.heatmaps.estimator import PEAK_COUNT
from mvps.evidence.heatmaps.peaks import find_peaks
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.evidence.heatmaps.session import MODEL_DIRECTORY, OnnxModel, load_onnx_model
from mvps.evidence.keypoints.human import build_human_skeleton
from mvps.evidence.keypoints.source import find_skeleton
from mvps.evidence.protocol import Mapper, Options
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, import_extra

_FORMAT_VERSION = "1"
_INTERPOLATED_JOINTS = ("pelvis", "spine", "thorax")  # the 3D branch needs them; results do not
_LABEL_SIGMA = 1 / 40  # of the crop's side, in the heat maps that the network was trained on
_ENTROPY_RAMP = 0.05  # below absent_entropy, over which a joint's confidence falls to 0


@dataclass(frozen=True, eq=False)
class MRPNetEstimator:
    """A PoseEstimator. ``skeleton`` has joints of the model, or joints derived from those.
    ``weights_path`` is the user's model file, or None for the shipped one."""

    model: OnnxModel
    skeleton: Skeleton
    peak_count: int = PEAK_COUNT
    mapper: Mapper = map
    weights_path: str | None = None

    @cached_property
    def crop(self) -> CropFormat:
        metadata = self.model.metadata
        size = int(metadata["input_size"])
        return CropFormat(size, size, float(metadata["span"]), float(metadata["margin"]))

    @cached_property
    def joint_names(self) -> list[str]:
        return json.loads(self.model.metadata["joint_names"])

    @property
    def trained_on(self) -> str:
        return self.model.metadata.get("trained_on", "")

    @cached_property
    def _absent_entropy(self) -> float:
        return float(self.model.metadata["absent_entropy"])

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        outputs = self.mapper(self._run_network, crops)
        log_maps, entropy = map(np.concatenate, zip(*outputs, strict=True))
        return self.decode_heatmaps(log_maps, entropy)

    def _run_network(self, crop: Array) -> list[Array]:
        return self.model.run(crop[None], ["heatmaps", "entropy"])

    def decode_heatmaps(self, log_maps: Array, entropy: Array) -> Array:
        """Peaks from log probabilities (N, J, rows, columns) and normalised entropies (N, J)."""
        cells, log_probability = find_peaks(log_maps, self.peak_count)
        cell_count = log_maps.shape[-1]
        label_peak = 1 / (2 * math.pi * (_LABEL_SIGMA * cell_count) ** 2)
        visibility = ((self._absent_entropy - entropy) / _ENTROPY_RAMP).clip(0, 1)
        # The square root of a Gaussian's height is inversely proportional to its width.
        sharpness = np.sqrt(np.minimum(np.exp(log_probability) / label_peak, 1))
        confidence = visibility[..., None] * sharpness
        pixels = (cells + 0.5) * self.crop.height / cell_count - 0.5
        peaks = np.concatenate([pixels, confidence[..., None]], axis=-1)
        peaks[confidence == 0] = np.nan  # so that no joint is derived from an absent one
        selected = select_joints(peaks.swapaxes(1, 2), self.joint_names, self.skeleton.joints)
        return selected.swapaxes(1, 2)


def is_mrpnet(model: OnnxModel) -> bool:
    return model.metadata.get("kind") == "mrpnet"


def load_mrpnet(options: Options) -> MRPNetEstimator:
    """The shipped network, or ``options.model``: an exported graph, or weights from ``deep``."""
    path = Path(options.model or MODEL_DIRECTORY / "mrpnet.onnx")
    if path.suffix.lower() == ".onnx":
        return create_mrpnet(load_onnx_model(path), options)
    content = import_extra("deep.export", "deep").export_file(path)
    return create_mrpnet(OnnxModel(str(path), content), options)


def create_mrpnet(model: OnnxModel, options: Options) -> MRPNetEstimator:
    if not is_mrpnet(model):
        raise InputError(f"{model.name} is not an exported MRP-Net: pass --evidence onnx")
    if (version := model.metadata.get("format_version")) != _FORMAT_VERSION:
        raise InputError(
            f"{model.name} has format_version {version}, expected {_FORMAT_VERSION}: upgrade mvps"
        )
    names = json.loads(model.metadata["joint_names"])
    if options.skeleton is None:
        joints = [name for name in names if name not in _INTERPOLATED_JOINTS]
        skeleton = build_human_skeleton(f"body{len(joints)}", joints)
        assert skeleton is not None
    else:
        skeleton = find_skeleton(options.skeleton)
    available = select_joints(np.zeros((len(names), 1)), names, skeleton.joints)[:, 0] == 0
    if not available.all():
        missing = ", ".join(np.array(skeleton.joints)[~available][:4])
        raise InputError(f"the skeleton {skeleton.name} has joints that MRP-Net lacks: {missing}")
    peak_count = options.parameters.candidate_count or PEAK_COUNT
    return MRPNetEstimator(model, skeleton, peak_count, options.mapper, options.model)
