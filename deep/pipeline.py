"""The paper's training and adaptation, each of which ends with the fusion network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deep.adaptation import METHODS, adapt_to_images
from deep.fusion import ADAPTATION_CROPS, SELF_TRAINING_RATES, train_fusion
from deep.network import MRPNet
from deep.samples import Cropper, Example
from deep.schedule import Schedule
from deep.sources import TrainingData
from deep.supervised import train_supervised
from deep.variants import TRUSTED_FRACTION
from mvps.runtime.arrays import Array

_CROPS_PER_RENDERING = 3  # a rendering costs a third of a training step on it
_FUSION_CROP_RATIO = 16  # the branches' training crops per fusion crop
_PHOTO_FRACTION = 0.4  # of a batch


def get_checkpoint_path(output_path: Path, stage: str) -> Path:
    return output_path.with_suffix(f".{stage}.safetensors")


def train_network(
    network: MRPNet,
    data: TrainingData,
    labelled: Sequence[Example] | None,
    photos: Sequence[Example],
    source_steps: int,
    schedule: Schedule,
    output_path: Path,
) -> None:
    """The source is ``labelled``, or else rendered. Each stage writes a checkpoint."""
    size = network.metadata.variant.size
    draw_count = (source_steps + schedule.steps * (1 - _PHOTO_FRACTION)) * schedule.batch
    source = labelled or data.render_people(
        int(draw_count / _CROPS_PER_RENDERING), size, schedule.seed
    )
    network.metadata.trained_on = f"{len(source)} {'labelled' if labelled else 'rendered'} people"
    cropper = Cropper(size, data.backgrounds)
    first = replace(
        schedule, steps=source_steps, checkpoint=get_checkpoint_path(output_path, "source")
    )
    train_supervised(network, [(source, 1.0)], cropper, first)
    if schedule.steps:
        sources = [(source, 1.0)]
        if photos:
            network.metadata.trained_on += " and LSP's training half"
            sources = [(source, 1 - _PHOTO_FRACTION), (photos, _PHOTO_FRACTION)]
        cropper = cropper._replace(occludes=True)
        second = replace(
            schedule, seed=schedule.seed + 1, checkpoint=get_checkpoint_path(output_path, "joint")
        )
        train_supervised(network, sources, cropper, second)
    crop_count = (source_steps + schedule.steps) * schedule.batch // _FUSION_CROP_RATIO
    train_fusion(network, source, [], cropper, max(crop_count, 1), schedule)


def adapt_network(
    network: MRPNet,
    source: Sequence[Example],
    crops: Sequence[Array],
    backgrounds: Sequence[Array],
    method: str,
    schedule: Schedule,
    trusted_fraction: float = TRUSTED_FRACTION,
) -> None:
    """Adapt to unlabelled ``crops`` in place, by one of METHODS."""
    cropper = Cropper(network.metadata.variant.size, backgrounds, occludes=method == "joint")
    terms = METHODS[method]
    labels = adapt_to_images(network, source, crops, cropper, terms, schedule, trusted_fraction)
    labels = labels if "trusted" in terms else []
    train_fusion(network, source, labels, cropper, ADAPTATION_CROPS, schedule, SELF_TRAINING_RATES)
