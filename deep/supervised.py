"""Training on labelled sources, before any adaptation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from deep import losses
from deep.network import MRPNet
from deep.samples import Batch, Cropper, Example
from deep.schedule import Schedule

_DECODER_RATE, _ENCODER_RATE, _DENSE_RATE = 2e-3, 6e-4, 6e-4
_LOSS_WEIGHTS = {
    losses.compute_heatmap_loss: 1.0,
    losses.compute_pose_loss: 3.0,
    losses.compute_reprojection_loss: 6.0,
    losses.compute_out_of_view_loss: 1.0,
}


def train_supervised(
    network: MRPNet,
    sources: Sequence[tuple[Sequence[Example], float]],
    cropper: Cropper,
    schedule: Schedule,
) -> None:
    """Each source comes with its fraction of a batch. One Adam takes the sum of the losses.

    A cropper that occludes joints makes it a joint-level model, which also sees backgrounds.
    """
    network.select_trainable_parameters(frozen_stage_count=1, update_statistics=True)
    rates: Mapping[torch.nn.Module, float] = {
        network.backbone: _ENCODER_RATE,
        network.neck: _DECODER_RATE,
        network.localisation: _DECODER_RATE,
        network.regression: _DENSE_RATE,
    }
    groups = [
        {"params": [p for p in part.parameters() if p.requires_grad], "lr": rate}
        for part, rate in rates.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    weights = {
        k: w
        for k, w in _LOSS_WEIGHTS.items()
        if cropper.occludes or k is not losses.compute_out_of_view_loss
    }
    background_count = -(-schedule.batch // 16) if cropper.occludes else 0
    network.metadata.level = "joint" if cropper.occludes else "none"
    for _, rng in schedule.run("training", network, {"sum": optimizer}):
        counts = rng.multinomial(
            schedule.batch - background_count, [fraction for _, fraction in sources]
        )
        crops = cropper.draw_backgrounds(background_count, rng)
        for (examples, _), count in zip(sources, counts, strict=True):
            crops += cropper.draw(examples, count, rng)
        batch = Batch.from_examples(crops, network.device)
        output = network(batch.images)
        terms = [(loss(output, batch), weight) for loss, weight in weights.items()]
        optimizer.zero_grad()
        torch.stack([term * weight for term, weight in terms if term is not None]).sum().backward()
        optimizer.step()
    network.eval()
