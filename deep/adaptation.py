"""Algorithms 1 and 3, DANN, and learning from a rig's labels: each loss has an Adam of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import torch
from numpy.random import Generator
from torch import Tensor

from deep import losses
from deep.dann import DomainCritic
from deep.network import MRPNet, Output
from deep.prediction import Predictor
from deep.pseudo_labels import make_examples, predict_pseudo_labels
from deep.samples import Batch, Cropper, Example
from deep.schedule import Schedule
from deep.variants import TRUSTED_FRACTION
from mvps.adapt.keyframes import PseudoLabelCache
from mvps.runtime.arrays import Array

Loss: TypeAlias = Callable[[Output, Batch], Tensor | None]
# For each kind of batch, its losses and their learning rates. Adam ignores a loss's weight.
Terms: TypeAlias = Mapping[str, Mapping[Loss, float]]

# Learning rates. The source only prevents forgetting: at the pseudo-labels' rate, its few
# renderings would overwrite what the network learned from photos.
_SOURCE_RATE, _PSEUDO_LABEL_RATE = 2e-5, 1e-4
_REPLAY_RATE, _MULTI_VIEW_RATE = 5e-5, 3e-4  # the same with a rig, whose labels are more accurate
_UNCERTAINTY_RATE, _TARGET_UNCERTAINTY_RATE = 1e-5, 2e-6
_CRITIC_RATE = 1e-3


def _build_supervised_terms(rate: float) -> dict[Loss, float]:
    return {losses.compute_heatmap_loss: rate, losses.compute_pose_loss: rate}


POSE_LEVEL: Terms = {
    "source": _build_supervised_terms(_SOURCE_RATE)
    | {losses.compute_agreement_loss: _UNCERTAINTY_RATE},
    "background": {losses.compute_disagreement_loss: _UNCERTAINTY_RATE},
    "target": {losses.compute_agreement_loss: _TARGET_UNCERTAINTY_RATE},
    "trusted": _build_supervised_terms(_PSEUDO_LABEL_RATE),
}
JOINT_LEVEL: Terms = {
    "source": _build_supervised_terms(_SOURCE_RATE)
    | {
        losses.compute_reprojection_loss: _UNCERTAINTY_RATE,
        losses.compute_out_of_view_loss: _UNCERTAINTY_RATE,
    },
    "background": {losses.compute_out_of_view_loss: _UNCERTAINTY_RATE},
    "target": {
        losses.compute_in_view_loss: _TARGET_UNCERTAINTY_RATE,
        losses.compute_out_of_view_loss: _TARGET_UNCERTAINTY_RATE,
    },
    "trusted": _build_supervised_terms(_PSEUDO_LABEL_RATE),
}
# The source and the backgrounds are replayed against forgetting.
MULTI_VIEW: Terms = {
    "source": _build_supervised_terms(_REPLAY_RATE)
    | {losses.compute_out_of_view_loss: _UNCERTAINTY_RATE},
    "background": {losses.compute_out_of_view_loss: _UNCERTAINTY_RATE},
    "trusted": _build_supervised_terms(_MULTI_VIEW_RATE),
}
DANN: Terms = {"source": POSE_LEVEL["source"], "both": {}}
METHODS = {"pose": POSE_LEVEL, "joint": JOINT_LEVEL, "dann": DANN}
_REFRESH_INTERVAL = 50  # steps
_FROZEN_STAGE_COUNT = 2  # a few hundred steps only harm the early stages


def adapt_to_images(
    network: MRPNet,
    source: Sequence[Example],
    crops: Sequence[Array],
    cropper: Cropper,
    terms: Terms,
    schedule: Schedule,
    trusted_fraction: float = TRUSTED_FRACTION,
) -> list[Example]:
    """Adapt to unlabelled ``crops``, at the joint level if the cropper occludes joints.

    Returns the adapted network's pseudo-labels, for the fusion network.
    """
    level = "joint" if cropper.occludes else "pose"
    labels = PseudoLabelCache(
        lambda: predict_pseudo_labels(Predictor(network), crops, level),
        trusted_fraction,
        _REFRESH_INTERVAL,
    )

    def get_target(step: int) -> list[Example]:
        return make_examples(crops, labels.at(step if "trusted" in terms else 0))

    get_target(0)  # before a checkpoint replaces the weights
    adapt(network, source, get_target, cropper, terms, schedule)
    network.metadata.level = level if "background" in terms else network.metadata.level
    return get_target(schedule.steps + _REFRESH_INTERVAL)


def adapt(
    network: MRPNet,
    source: Sequence[Example],
    target: Callable[[int], Sequence[Example]],
    cropper: Cropper,
    terms: Terms,
    schedule: Schedule,
) -> None:
    """``target`` gives the target's examples, with their pseudo-labels, at a step."""
    parameters, count = network.select_trainable_parameters(_FROZEN_STAGE_COUNT), schedule.batch
    optimizers: dict[str, dict[Loss, torch.optim.Adam]] = {
        kind: {
            loss: _create_adam([{"params": parameters, "lr": rate}])
            for loss, rate in members.items()
        }
        for kind, members in terms.items()
    }
    critic_state = None
    if "both" in terms:
        with torch.random.fork_rng():
            torch.manual_seed(schedule.seed)
            critic = DomainCritic(network.metadata.variant.channels[0]).to(network.device)
        groups = [(parameters, _UNCERTAINTY_RATE), (list(critic.parameters()), _CRITIC_RATE)]
        optimizers["both"][critic] = _create_adam(
            [{"params": members, "lr": rate} for members, rate in groups]
        )
        critic_state = critic.state_dict()

    def draw_crops(kind: str, step: int, rng: Generator) -> list[Example]:
        if kind == "source":
            return cropper.draw(source, count, rng)
        if kind == "background":
            return cropper.draw_backgrounds(-(-count // 2), rng)
        if kind == "both":
            return draw_crops("source", step, rng) + draw_crops("target", step, rng)
        examples = [example for example in target(step) if kind == "target" or example.weight.any()]
        return cropper.draw(examples, count, rng) if examples else []

    named = {
        f"{kind}{i}": optimizer
        for kind in optimizers
        for i, optimizer in enumerate(optimizers[kind].values())
    }
    for step, rng in schedule.run("adapting", network, named, critic_state, _REFRESH_INTERVAL):
        target(step)  # refreshed before the step changes anything, so that resuming is exact
        for kind, members in optimizers.items():
            if crops := draw_crops(kind, step, rng):
                batch = Batch.from_examples(crops, network.device)
                output = network(batch.images)
                step_optimizers(
                    {optimizer: loss(output, batch) for loss, optimizer in members.items()}
                )


def _create_adam(groups: list[dict[str, object]]) -> torch.optim.Adam:
    return torch.optim.Adam(groups, fused=True)


def step_optimizers(terms: Mapping[torch.optim.Adam, Tensor | None]) -> None:
    """One step of each optimiser on its own loss. All gradients are taken first, so that the losses
    can share a forward pass. An empty loss is skipped: momentum alone would move the weights."""
    pending = []
    for optimizer, loss in terms.items():
        if loss is not None and loss > 0:
            members = [
                parameter for group in optimizer.param_groups for parameter in group["params"]
            ]
            optimizer.zero_grad()
            loss.backward(inputs=members, retain_graph=True)
            pending.append((optimizer, members, [parameter.grad for parameter in members]))
    for optimizer, members, gradients in pending:
        for parameter, gradient in zip(members, gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()
        optimizer.zero_grad()
