"""The networks as ONNX files, which the default install runs without PyTorch."""

from __future__ import annotations

import copy
import io
import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from deep import heatmaps
from deep.checkpoint import load_network
from deep.detector import network as detection
from deep.detector.composites import CompositeSampler
from deep.distillation.augmentation import resize_images
from deep.distillation.batches import CropSampler
from deep.distillation.dataset import load_training_set
from deep.network import MRPNet
from deep.prediction import ABSENT_ENTROPY
from deep.quantization import quantize_model
from deep.skeleton import BODY17, JOINT_COUNT
from deep.variants import MARGIN, SPAN
from mvps.runtime.arrays import Array

FORMAT_VERSION = 1
_OPSET_VERSION = 17
_DETECTOR_INPUT_SIZE = 512  # pixels along an image's long side
_CALIBRATION_IMAGE_COUNT = 32  # from each source
_CALIBRATION_BATCH_COUNT, _CALIBRATION_BATCH_SIZE = 16, 8


def compute_facing(pose: Tensor) -> Tensor:
    """The unit vector (N, 3) out of the chest of each pose (N, 17, 3)."""
    joint = {name: pose[:, index] for index, name in enumerate(BODY17.joints)}
    left = joint["left_shoulder"] - joint["right_shoulder"] + joint["left_hip"] - joint["right_hip"]
    forward = torch.cross(left, joint["thorax"] - joint["pelvis"], dim=1)
    return nn.functional.normalize(forward, dim=1)


class PoseGraph(nn.Module):
    """MRP-Net with the outputs of its ONNX file."""

    OUTPUT_NAMES = "heatmaps", "entropy", "pose", "facing", "features"

    def __init__(self, network: MRPNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        encoded, decoded = self.network.extract_features(crops)
        maps = self.network.compute_heatmaps(decoded)
        body_maps = maps[:, :JOINT_COUNT]
        points, confidence = heatmaps.soft_argmax(body_maps), heatmaps.compute_confidence(body_maps)
        pose = self.network.fusion(self.network.regression(encoded)[0], points, confidence)
        return maps, heatmaps.compute_entropy(maps), pose, compute_facing(pose), decoded


class DetectorGraph(nn.Module):
    """The person detector with the outputs of its ONNX file."""

    OUTPUT_NAMES = "scores", "boxes"

    def __init__(self, detector: detection.PersonDetector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return detection.decode_outputs(self.detector(images))


def _trace_graph(
    graph: PoseGraph | DetectorGraph,
    input_name: str,
    size: int,
    dynamic_axes: Mapping[str, Mapping[int, str]],
    metadata: Mapping[str, object],
) -> bytes:
    buffer = io.BytesIO()
    # The tracing exporter needs no further package, and takes a tenth of the time. It warns that
    # it is deprecated, and of each shape that it takes for a constant.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(graph).cpu().eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=list(graph.OUTPUT_NAMES),
            opset_version=_OPSET_VERSION,
            dynamic_axes=dynamic_axes,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    properties = {"format_version": FORMAT_VERSION, **metadata}
    onnx.helper.set_model_props(
        model, {k: v if isinstance(v, str) else json.dumps(v) for k, v in properties.items()}
    )
    return bytes(model.SerializeToString())


def export_network(network: MRPNet) -> bytes:
    """``network`` as a float ONNX file."""
    size, head = network.metadata.variant.size, network.localisation.scores
    metadata = {
        "kind": "mrpnet",
        "joint_names": network.joint_names,
        "input_size": size,
        "span": SPAN,
        "margin": MARGIN,
        "absent_entropy": ABSENT_ENTROPY,
        "trained_on": network.metadata.trained_on,
        "head_weight": head.weight.flatten(1).tolist(),
        "head_bias": head.get_parameter("bias").tolist(),
    }
    axes = {name: {0: "batch"} for name in ("crops", *PoseGraph.OUTPUT_NAMES)}
    return _trace_graph(PoseGraph(network), "crops", size, axes, metadata)


def export_detector(detector: detection.PersonDetector) -> bytes:
    """``detector`` as a float ONNX file."""
    metadata = {
        "kind": "detector",
        "stride": detection.STRIDE,
        "size_multiple": detection.SIZE_MULTIPLE,
        "input_size": _DETECTOR_INPUT_SIZE,
        "min_side": detection.MIN_SIDE,
        "max_side": detection.MAX_SIDE,
        "trained_on": detector.trained_on,
    }
    axes = {
        "images": {0: "batch", 1: "height", 2: "width"},
        "scores": {0: "batch", 1: "rows", 2: "columns"},
        "boxes": {0: "batch", 2: "rows", 3: "columns"},
    }
    return _trace_graph(
        DetectorGraph(detector), "images", 2 * detection.SIZE_MULTIPLE, axes, metadata
    )


def _draw_calibration_batches(data_directory: Path, crop_size: int | None) -> Iterator[Array]:
    """Training inputs: crops of ``crop_size`` pixels, or the detector's composites for None."""
    count, device = _CALIBRATION_IMAGE_COUNT, torch.device("cpu")
    training_set = load_training_set(data_directory, False, count, 0, device, count)
    crops = CropSampler(training_set)
    composites = CompositeSampler(training_set.canvases, training_set.backgrounds)
    torch.manual_seed(0)
    for _ in range(_CALIBRATION_BATCH_COUNT):
        if crop_size is None:
            images = composites.draw_batch(_CALIBRATION_BATCH_SIZE).images
        else:
            images = resize_images(crops.draw_batch(_CALIBRATION_BATCH_SIZE).images, crop_size)
        yield images.permute(0, 2, 3, 1).clamp(0, 255).byte().contiguous().numpy()


def export_file(path: Path, calibration_directory: Path | None = None) -> bytes:
    """A .safetensors MRP-Net or person detector as ONNX; int8 with a ``calibration_directory``."""
    if detection.is_detector_file(path):
        content, crop_size = export_detector(detection.load_detector(path)), None
    else:
        network = load_network(path)
        content, crop_size = export_network(network), network.metadata.variant.size
    if calibration_directory is None:
        return content
    return quantize_model(content, _draw_calibration_batches(calibration_directory, crop_size))
