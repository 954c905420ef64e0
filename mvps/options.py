"""The options of a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mvps.adapt.appearance import check_adaptation_mode
from mvps.core.parameters import ModelParameters
from mvps.core.skeleton import Skeleton
from mvps.core.take import Take
from mvps.evidence.protocol import Options
from mvps.evidence.registry import find_opener, select_evidence
from mvps.inference.engine import Triangulate
from mvps.inference.postprocessing import describe_filter
from mvps.io.files import PathLike
from mvps.rig.correction import Offsets
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.threads import map_in_threads


@dataclass(frozen=True)
class PipelineOptions:
    """The options of :func:`mvps.estimate`, which documents them."""

    evidence: str | None = None
    skeleton: Skeleton | PathLike | None = None
    model: PathLike | None = None
    smooth: str | float = "auto"
    adapt: str = "auto"
    offsets: Offsets | None = None
    associate: Callable[..., Array] | None = None
    triangulate: Triangulate | None = None
    diagnose: bool = True
    parameters: ModelParameters = ModelParameters()

    def validate(self, take: Take) -> str:
        """Refuse bad arguments before any slow stage, and return the name of the evidence."""
        if not isinstance(take, Take):
            raise InputError(
                f"take must be a mvps.Take or a directory, got {type(take).__name__}: "
                "for an array, pass mvps.Take(cameras=..., keypoints=array)"
            )
        if not isinstance(self.parameters, ModelParameters):
            kind = type(self.parameters).__name__
            raise InputError(f"parameters must be a mvps.ModelParameters, got {kind}")
        evidence = select_evidence(
            take, self.evidence, self.model, self.associate, self.skeleton, self.adapt
        )
        find_opener(evidence)
        check_adaptation_mode(evidence, self.adapt)
        describe_filter(self.smooth, take.fps)
        return evidence

    def build_evidence_options(self) -> Options:
        skeleton, model = self.skeleton, None if self.model is None else str(self.model)
        if not isinstance(skeleton, Skeleton | None):
            skeleton = str(skeleton)
        return Options(skeleton, model, map_in_threads, self.associate, self.parameters)
