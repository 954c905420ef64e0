"""The teacher: DINOv2 (Oquab et al., 2024) with a heatmap head, too slow for a CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from deep import heatmaps
from deep.distillation.batches import CropBatch, CropSampler
from deep.distillation.dataset import CROP_SIZE, TrainingSet
from deep.distillation.optimization import (
    Budget,
    compute_masked_mean,
    enable_mixed_precision,
    optimize,
)
from deep.distillation.validation import format_validation_scores
from deep.skeleton import HEATMAP_JOINTS
from mvps.runtime.errors import InputError

_HEAD_WIDTH = 192
_ENCODER_RATE, _HEAD_RATE, _LAYER_DECAY = 2e-4, 1e-3, 0.8
_PIXEL_MEAN, _PIXEL_SIGMA = 114.0, 58.0  # ImageNet's


class Teacher(nn.Module):
    """Maps images (N, 3, CROP_SIZE, CROP_SIZE) to heatmaps. ``name`` is a hub name or directory."""

    def __init__(self, name: str) -> None:
        from transformers import Dinov2Model

        super().__init__()
        try:
            self.encoder = Dinov2Model.from_pretrained(
                name, use_safetensors=True, drop_path_rate=0.1
            ).float()
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: cannot load a DINOv2 model: {error}") from error
        config, embeddings = self.encoder.config, self.encoder.embeddings
        self._side = CROP_SIZE // config.patch_size
        # Resample the position embeddings once, and not in every step.
        tokens = torch.empty(1, 1 + self._side**2, config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(tokens, CROP_SIZE, CROP_SIZE)
        embeddings.position_embeddings = nn.Parameter(positions.detach().contiguous())
        layers: list[nn.Module] = []
        for width in (config.hidden_size, _HEAD_WIDTH):
            upsample = nn.ConvTranspose2d(width, _HEAD_WIDTH, 4, 2, 1, bias=False)
            layers += [upsample, nn.BatchNorm2d(_HEAD_WIDTH), nn.ReLU(inplace=True)]
        self.head = nn.Sequential(*layers, nn.Conv2d(_HEAD_WIDTH, len(HEATMAP_JOINTS), 1))

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((images.flip(1) - _PIXEL_MEAN) / _PIXEL_SIGMA).to(self.encoder.dtype)
        if self.encoder.dtype == torch.float32:
            with enable_mixed_precision(images.device):
                tokens = self.encoder(pixel_values=pixels).last_hidden_state
        else:
            tokens = self.encoder(pixel_values=pixels).last_hidden_state
        with enable_mixed_precision(images.device):
            cells = tokens[:, 1:].unflatten(1, (self._side, self._side)).contiguous()
            logits = self.head(cells.permute(0, 3, 1, 2))
        return heatmaps.normalise_logits(logits.float().contiguous())

    def get_learning_rates(self) -> list[tuple[nn.Module, float]]:
        blocks = [self.encoder.embeddings, *self.encoder.encoder.layer, self.encoder.layernorm]
        rates = [(b, _ENCODER_RATE * _LAYER_DECAY**depth) for depth, b in enumerate(blocks[::-1])]
        return [*rates, (self.head, _HEAD_RATE)]


def compute_label_maps(batch: CropBatch, side: int) -> tuple[Tensor, Tensor]:
    """Distributions, Gaussian for labelled joints and uniform for absent ones; and their mask."""
    maps = heatmaps.make_gaussians(batch.points.nan_to_num(), side).exp()
    maps = maps.masked_fill_(batch.absent[..., None, None], side**-2)
    return maps, batch.points[..., 0].isfinite() | batch.absent


def train_teacher(
    teacher: Teacher, training_set: TrainingSet, budget: Budget, log: Callable[[str], None]
) -> None:
    """Fine-tunes ``teacher`` on the labels, and leaves it frozen."""
    sampler = CropSampler(training_set)
    teacher.to(sampler.device).train()

    def compute_losses() -> Iterator[Tensor]:
        while True:
            batch = sampler.draw_batch(budget.batch_size)
            log_maps = teacher(sampler.augment_colours(batch.images))
            label_maps, is_labelled = compute_label_maps(batch, log_maps.shape[-1])
            yield compute_masked_mean(-(label_maps * log_maps).sum((2, 3)), is_labelled)

    def report(progress: str) -> None:
        scores = format_validation_scores(teacher, teacher, training_set.validation)
        log(f"teacher {progress}; {scores}")

    optimize(teacher.get_learning_rates(), compute_losses(), budget.seconds, report)
    teacher.eval().requires_grad_(False)
    if sampler.device.type == "cuda":
        teacher.encoder.bfloat16()  # faster than autocast
    report("frozen")
