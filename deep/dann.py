"""The baseline of Ganin and Lempitsky: features that a domain classifier cannot separate."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from deep.network import Output
from deep.samples import Batch


class DomainCritic(nn.Module):
    """Its loss is for a batch whose first half is source and whose second is target."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 1))

    def forward(self, output: Output, batch: Batch) -> Tensor:
        # The same values with the gradient reversed: the encoder learns to defeat the critic.
        logits = self.layers(2 * output.features.detach() - output.features)[:, 0]
        target = torch.arange(len(logits)) >= len(logits) // 2
        return nn.functional.binary_cross_entropy_with_logits(logits, target.to(logits))
