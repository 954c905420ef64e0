"""A user's top-down 2D model with heat-map or SimCC outputs, in MMPose's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.core.skeleton import BODY14, Skeleton
from mvps.evidence.heatmaps.estimator import PEAK_COUNT, PoseEstimator
from mvps.evidence.heatmaps.mrpnet import create_mrpnet, is_mrpnet
from mvps.evidence.heatmaps.peaks import find_peaks
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.evidence.heatmaps.session import OnnxModel, load_onnx_model
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.keypoints.source import find_skeleton
from mvps.evidence.protocol import Mapper, Options
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_RGB_MEAN = np.array([123.675, 116.28, 103.53], np.float32)  # ImageNet's
_RGB_STD = np.array([58.395, 57.12, 57.375], np.float32)
_DEFAULT_SIZE = 256, 192  # height and width, where the graph fixes neither
_MAX_SIZE = 2048  # pixels
_SPAN, _MARGIN = 1.2, 1.4  # such models train on 1.25 times a box that encloses the silhouette
_MIN_CONFIDENCE = 0.2  # they give a low peak, not a flat map, for a joint that is out of view
_MIN_RESPONSE = 1e-6
_SKELETON_NAMES = {17: "coco17", 18: "coco18", 25: "body25", 26: "halpe26", 133: "coco133"}


@dataclass(frozen=True, eq=False)
class TopDownEstimator:
    """A PoseEstimator for a graph whose input is normalised RGB."""

    model: OnnxModel
    skeleton: Skeleton
    crop: CropFormat
    channels_first: bool
    peak_count: int = PEAK_COUNT
    mapper: Mapper = map

    def estimate_peaks(self, crops: Sequence[Array]) -> Array:
        peaks = np.concatenate(list(self.mapper(self._estimate_crop, crops)))
        peaks[peaks[..., 2] < _MIN_CONFIDENCE] = np.nan
        return peaks

    def _estimate_crop(self, crop: Array) -> Array:
        batch = (crop[None, ..., ::-1] - _RGB_MEAN) / _RGB_STD
        outputs = self.model.run(batch.transpose(0, 3, 1, 2) if self.channels_first else batch)
        if [output.ndim for output in outputs] == [3, 3]:
            return self._decode_simcc(*outputs)
        if outputs[0].ndim == 4:
            return self._decode_heatmaps(outputs[0])
        raise InputError(
            f"{self.model.name} must output heat maps (N, J, rows, columns), or SimCC's x and y "
            f"(N, J, bins), got {', '.join(str(output.shape) for output in outputs)}"
        )

    def _decode_heatmaps(self, heatmaps: Array) -> Array:
        heatmaps = heatmaps if self.channels_first else heatmaps.transpose(0, 3, 1, 2)
        cells, log_values = find_peaks(np.log(heatmaps.clip(_MIN_RESPONSE)), self.peak_count)
        # MMPose's targets put cell 0 on pixel 0, not on the centre of the pixels that it covers.
        pixels = cells * np.divide(self.crop[:2], heatmaps.shape[:1:-1])
        return np.concatenate([pixels, np.exp(log_values)[..., None]], axis=-1)

    def _decode_simcc(self, x_scores: Array, y_scores: Array) -> Array:
        """One peak: the secondary peaks of two marginals cannot be paired."""
        x = x_scores.argmax(axis=-1) * self.crop.width / x_scores.shape[-1]
        y = y_scores.argmax(axis=-1) * self.crop.height / y_scores.shape[-1]
        confidence = np.minimum(x_scores.max(axis=-1), y_scores.max(axis=-1))
        return np.stack([x, y, confidence], axis=-1)[:, :, None]


def load_topdown_model(options: Options) -> PoseEstimator:
    """``options.model``. Without ``options.skeleton``, the joint count selects the skeleton."""
    if options.model is None:
        raise InputError("--evidence onnx needs a top-down 2D pose model: pass --model FILE.onnx")
    model = load_onnx_model(options.model)
    if is_mrpnet(model):
        return create_mrpnet(model, options)
    peak_count = options.parameters.candidate_count or PEAK_COUNT
    estimator = TopDownEstimator(model, BODY14, *_read_input_format(model), peak_count)
    joint_count = _count_joints(estimator)
    if options.skeleton is not None:
        skeleton = find_skeleton(options.skeleton)
    elif joint_count in _SKELETON_NAMES:
        skeleton = SKELETONS[_SKELETON_NAMES[joint_count]]
    else:
        raise InputError(f"{model.name} predicts {joint_count} joints: name them with --skeleton")
    if len(skeleton.joints) != joint_count:
        raise InputError(
            f"{model.name} predicts {joint_count} joints, "
            f"but the skeleton {skeleton.name} has {len(skeleton.joints)}"
        )
    return replace(estimator, skeleton=skeleton, mapper=options.mapper)


def _read_input_format(model: OnnxModel) -> tuple[CropFormat, bool]:
    """The crop that the graph takes, and whether its channels come first."""
    inputs = model.session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type == "tensor(float)" else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        described = ", ".join(f"{tensor.type} {tensor.shape}" for tensor in inputs)
        raise InputError(
            f"{model.name} must have one float input of shape (N, 3, height, width) or "
            f"(N, height, width, 3), got {described}"
        )
    channels_first = shape[1] == 3
    sizes = zip(shape[2:] if channels_first else shape[1:3], _DEFAULT_SIZE, strict=True)
    height, width = (size if isinstance(size, int) else default for size, default in sizes)
    if max(height, width) > _MAX_SIZE:
        raise InputError(f"{model.name} takes {width}x{height} pixels; the limit is {_MAX_SIZE}")
    return CropFormat(width, height, _SPAN, _MARGIN), channels_first


def _count_joints(estimator: TopDownEstimator) -> int:
    blank = np.zeros((estimator.crop.height, estimator.crop.width, 3), np.uint8)
    try:
        return estimator.estimate_peaks([blank]).shape[1]
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise InputError(f"{estimator.model.name} fails on a single crop: {error}") from error
