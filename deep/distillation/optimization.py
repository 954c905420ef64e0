"""The optimisation loop of the teacher, the student and the detector."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

_WARMUP_FRACTION = 0.04
_MAX_GRADIENT_NORM = 5.0
_REPORT_COUNT = 8


class Budget(NamedTuple):
    """The learning rate follows the clock, so a run fits ``seconds`` but is not reproducible."""

    seconds: float
    batch_size: int


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def optimize(
    learning_rates: Sequence[tuple[nn.Module, float]],
    losses: Iterator[Tensor],
    seconds: float,
    report: Callable[[str], None],
) -> None:
    """AdamW on each of ``losses`` in turn, with warm-up and cosine decay.

    ``report`` receives a line of progress at regular intervals and after the last step.
    """
    groups = [
        {
            "params": [p for p in module.parameters() if (p.ndim > 1) == decays],
            "initial_lr": rate,
            "weight_decay": 0.05 * decays,
        }
        for module, rate in learning_rates
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    start, report_count, mean_loss = time.monotonic(), 0, None
    for step, loss in enumerate(losses, 1):
        optimizer.zero_grad()
        loss.backward()
        if step == 1:  # which selects the GPU's kernels, and would use up the warm-up
            start = time.monotonic()
        progress = min((time.monotonic() - start) / seconds, 1)
        factor = min(progress / _WARMUP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * factor
        nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        optimizer.step()
        mean_loss = loss.detach() if mean_loss is None else mean_loss.lerp(loss.detach(), 0.02)
        if int(progress * _REPORT_COUNT) > report_count:
            report_count = int(progress * _REPORT_COUNT)
            report(f"{progress:4.0%}, step {step}, loss {float(mean_loss):.3f}")
        if progress == 1:
            return
