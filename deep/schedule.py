"""The steps of a training run: seeded, reported, checkpointed and resumed."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.optim import Optimizer
from tqdm import tqdm

from deep.checkpoint import encode_network, load_checkpoint
from deep.network import MRPNet
from mvps.io.files import write_files
from mvps.runtime.errors import InputError

_CHECKPOINT_INTERVAL = 120.0  # seconds
_WARMUP_FRACTION = 0.03  # of the steps


@dataclass(frozen=True)
class Schedule:
    """A ``checkpoint`` is written periodically and at the end, and resumed if it exists."""

    steps: int
    batch: int
    seed: int = 0
    checkpoint: Path | None = None
    quiet: bool = False

    def run(
        self,
        name: str,
        network: MRPNet,
        optimizers: Mapping[str, Optimizer],
        extra_state: Mapping[str, Tensor] | None = None,
        period: int = 1,
    ) -> Iterator[tuple[int, np.random.Generator]]:
        """Each remaining step with its random generator, after setting the learning rates.

        ``extra_state`` are further tensors that the steps change. A checkpoint waits for the end
        of a ``period`` of steps, where pseudo-labels are refreshed.
        """
        extra_state = extra_state or {}
        groups = [(g, g["lr"]) for optimizer in optimizers.values() for g in optimizer.param_groups]
        settings = [name, self.steps, self.batch, self.seed, network.metadata.trained_on]
        first_step, saved_at = (
            self._resume(settings, network, optimizers, extra_state),
            time.monotonic(),
        )
        remaining = range(first_step, self.steps)
        for step in tqdm(
            remaining, name, self.steps, initial=first_step, disable=self.quiet, mininterval=1
        ):
            fraction = (step + 0.5) / self.steps
            for group, rate in groups:
                group["lr"] = rate * min(fraction / _WARMUP_FRACTION, 1, 1.5 * (1 - fraction))
            yield step, np.random.default_rng([self.seed, step, *name.encode()])
            is_due = time.monotonic() - saved_at > _CHECKPOINT_INTERVAL and (step + 1) % period == 0
            if self.checkpoint and (is_due or step + 1 == self.steps):
                state = {f"kept/{key}": tensor for key, tensor in extra_state.items()}
                for loss, optimizer in optimizers.items():
                    for index, moments in optimizer.state_dict()["state"].items():
                        state |= {f"{loss}/{index}/{key}": value for key, value in moments.items()}
                write_files(
                    {self.checkpoint: encode_network(network, state, [*settings, step + 1])}
                )
                saved_at = time.monotonic()

    def _resume(
        self,
        settings: list[object],
        network: MRPNet,
        optimizers: Mapping[str, Optimizer],
        extra_state: Mapping[str, Tensor],
    ) -> int:
        if self.checkpoint is None or not self.checkpoint.exists():
            return 0
        stored, state, progress = load_checkpoint(self.checkpoint)
        if (
            not progress
            or progress[:-1] != settings
            or stored.metadata.resnet != network.metadata.resnet
        ):
            raise InputError(f"{self.checkpoint} is from other settings: repeat them, or delete it")
        network.load_state_dict(stored.state_dict())
        for key, tensor in extra_state.items():
            tensor.copy_(state[f"kept/{key}"])
        for loss, optimizer in optimizers.items():
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            for key, value in state.items():
                if key.startswith(f"{loss}/"):
                    _, index, moment = key.split("/")
                    parameter = parameters[int(index)]
                    if value.shape == parameter.shape:  # the fused Adam needs the same strides
                        value = parameter.detach().clone().copy_(value)
                    optimizer.state[parameter][moment] = value.to(network.device)
        return int(progress[-1])
