"""The adaptation stage. It imports a learner only when there is something to learn."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from mvps.core.parameters import ModelParameters
from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.evidence.protocol import Source
from mvps.evidence.registry import find_adapter
from mvps.runtime.errors import InputError

MODES = ("none", "rt", "sim", "rt+sim", "auto")


@dataclass(frozen=True)
class AdaptedModel:
    """The ``content`` of a file for ``--model``, and its name in the output directory."""

    file_name: str
    content: bytes


@dataclass(frozen=True)
class AdaptationReport:
    """Its fields are keys of run.json.

    ``key_frames`` are the (frame, person) pairs that were learned from. ``agreement`` is the
    validation score before learning, then after each attempted update.
    """

    key_frames: list[list[int]]
    agreement: list[float]
    learning_s: float


@dataclass(frozen=True, eq=False)
class Adaptation:
    """``source`` has new evidence for another pass. It and ``model`` are None if unchanged."""

    source: Source | None = None
    model: AdaptedModel | None = None
    notes: tuple[str, ...] = ()
    report: AdaptationReport | None = None


def check_adaptation_mode(evidence: str, mode: str) -> None:
    if mode not in MODES:
        raise InputError(f"adapt must be one of {', '.join(MODES)}, not {mode!r}")
    if mode not in ("none", "auto") and find_adapter(evidence) is None:
        raise InputError(f"adapt {mode} learns from pixels, and the evidence is {evidence}")


def adapt_model(
    take: Take,
    evidence: str,
    source: Source,
    poses: Poses,
    mode: str,
    parameters: ModelParameters | None = None,
) -> Adaptation:
    """Learn from ``poses``, which ``source`` gave for all of the ``take`` or a part of it."""
    check_adaptation_mode(evidence, mode)
    if mode == "none" or (create_adapter := find_adapter(evidence)) is None:
        return Adaptation()
    from mvps.adapt.self_training import run_self_training

    start_time = time.perf_counter()
    adapter, note, key_frames, scores = run_self_training(
        create_adapter(source.evidence), take, evidence, source.cameras, poses, mode, parameters
    )
    report = AdaptationReport(list(key_frames), list(scores), time.perf_counter() - start_time)
    if adapter is None:
        return Adaptation(notes=(note,), report=report) if note else Adaptation()
    observations = adapter.observe(take, take.frames)
    content = adapter.encode()
    # The released protocol has no file name: it wrote archives and network weights.
    default_name = "model.npz" if content.startswith(b"PK") else "model.safetensors"
    return Adaptation(
        replace(source, evidence=adapter.evidence(), observations=observations),
        AdaptedModel(getattr(adapter, "file_name", default_name), content),
        (note,),
        report,
    )
