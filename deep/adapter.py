"""Fine-tuning on a take: its key-frames become labels, in 2D and 3D, for every view."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from deep.adaptation import MULTI_VIEW, adapt
from deep.checkpoint import encode_network, load_network
from deep.export import export_network
from deep.fusion import ADAPTATION_CROPS, train_fusion
from deep.network import MRPNet
from deep.samples import Cropper, Example
from deep.schedule import Schedule
from deep.skeleton import convert_to_body17
from deep.sources import TrainingData
from mvps.adapt.keyframes import PseudoLabels
from mvps.core.labelled import extend_provenance
from mvps.core.take import Take
from mvps.evidence.heatmaps.evidence import HeatmapEvidence
from mvps.runtime.errors import InputError
from mvps.training.takes import crop_people

_SCHEDULE = Schedule(steps=150, batch=8, quiet=True)


def fine_tune_on_take(
    take: Take, evidence: HeatmapEvidence, labels: PseudoLabels, weights_path: str | None
) -> tuple[bytes, bytes]:
    """The network of ``weights_path``, or the shipped one, after fine-tuning on ``labels``: as a
    safetensors file and as an ONNX graph."""
    if weights_path is not None and Path(weights_path).suffix.lower() == ".onnx":
        raise InputError(f"{weights_path} cannot be fine-tuned: pass its .safetensors as --model")
    network = load_network(weights_path)
    if examples := create_take_examples(take, evidence, labels):
        fine_tune(network, examples, TrainingData.load(None), _SCHEDULE)
        network.metadata.trained_on = extend_provenance(network.metadata.trained_on, take.name)
    return encode_network(network), export_network(network)


def create_take_examples(
    take: Take, evidence: HeatmapEvidence, labels: PseudoLabels
) -> list[Example]:
    """Each pseudo-labelled pose in each view."""
    trusted = convert_to_body17(labels.trusted[..., None], labels.poses.joint_names)[..., 0] > 0.99
    examples = []
    for row, labelled in crop_people(take, evidence.cameras, evidence.up, labels.poses):
        example = Example.from_labelled(labelled)
        if (weight := example.weight * trusted[row]).any():
            examples.append(example._replace(weight=weight))
    return examples


def fine_tune(
    network: MRPNet, examples: Sequence[Example], data: TrainingData, schedule: Schedule
) -> None:
    """In place, on ``examples`` mixed with rendered people, which prevent forgetting."""
    size = network.metadata.variant.size
    source = data.render_people(schedule.steps * schedule.batch // 2, size, schedule.seed)
    cropper = Cropper(size, data.backgrounds, occludes=True)
    adapt(network, source, lambda step: examples, cropper, MULTI_VIEW, schedule)
    train_fusion(network, source, examples, cropper, ADAPTATION_CROPS, schedule)
    network.metadata.level = "joint"
