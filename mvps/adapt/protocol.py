"""The interface between adaptation and a kind of evidence that can learn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from mvps.adapt.keyframes import PseudoLabels
from mvps.core.take import Take
from mvps.evidence.protocol import Evidence
from mvps.inference.posterior import Posterior
from mvps.runtime.arrays import Array


class Lesson(NamedTuple):
    """The updates to make from pseudo-labels."""

    retrain: bool = False
    neighbours: int = 0  # nearest by appearance to each trusted part, to retrain on as well
    similarity: bool = False
    scene: bool = False  # each camera's background image


class Adapter(Protocol):
    """One state of a model. It supports the updates in ``learns``, in at most ``rounds`` rounds.

    Two attributes are optional. ``file_name`` names the file that ``encode`` returns. With a true
    ``accepts_reference``, ``auto`` takes its labels from the default network, not from ``judge``.
    """

    @property
    def learns(self) -> Lesson: ...

    @property
    def rounds(self) -> int: ...

    def evidence(self) -> Evidence:
        """New evidence, for a pass over the take."""

    def panel(self) -> Sequence[Evidence]:
        """The model and then its ensemble members, none of which detects new people."""

    def judge(self, answers: Posterior) -> tuple[Array, Array]:
        """From the ensemble's posteriors: each pose's score (rows,), and the probability
        (rows, J) that each joint is correct."""

    def observe(self, take: Take, frames: Array) -> Iterable[Any]:
        """The observations of some frames."""

    def learn(self, take: Take, labels: PseudoLabels, lesson: Lesson) -> Adapter:
        """The updated model; this one is unchanged."""

    def encode(self) -> bytes:
        """The model as a file, for ``--model``."""
