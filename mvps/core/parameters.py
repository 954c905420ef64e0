"""The tunable parameters of the model, for ablations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from mvps.runtime.errors import InputError

_MAX_CANDIDATE_COUNT = 128  # the pairwise terms grow with its square
_MAX_STATE_COUNT = 1024
_MAX_ENSEMBLE_SIZE = 64
_MAX_NEIGHBOUR_COUNT = 1000


@dataclass(frozen=True)
class ModelParameters:
    """Overrides for ``mvps.estimate(take, parameters=...)``. None keeps the evidence's default.

    A weight of 0 disables its factor.

    :param correspondence_weight: weight of a ray's squared distance from the 3D joint.
    :param appearance_weight: weight of the colour distance between views.
    :param bone_weight: weight of the 3D bone-length prior.
    :param temporal_weight: weight of the distance from the track's predicted joint.
    :param candidate_count: 2D candidates per joint and view, for evidence from images.
    :param state_count: multi-view candidate tuples kept per joint.
    :param ensemble_size: ensemble members that score poses during adaptation.
    :param key_frame_fraction: fraction of the scored poses selected as key-frames.
    :param neighbour_count: nearest neighbours by appearance added per key-frame part.
    """

    correspondence_weight: float | None = None
    appearance_weight: float | None = None
    bone_weight: float | None = None
    temporal_weight: float | None = None
    candidate_count: int | None = None
    state_count: int | None = None
    ensemble_size: int | None = None
    key_frame_fraction: float | None = None
    neighbour_count: int | None = None

    def get_factor_overrides(self) -> dict[str, Any]:
        """The values that are set, by the field names of the engine's ``Factors``."""
        weights = {
            "correspondence": self.correspondence_weight,
            "appearance": self.appearance_weight,
            "bones": self.bone_weight,
            "time": self.temporal_weight,
        }
        overrides: dict[str, Any] = {k: float(v) for k, v in weights.items() if v is not None}
        if self.state_count is not None:
            overrides["state_count"] = int(self.state_count)
        return overrides

    def __post_init__(self) -> None:
        for factor in ("correspondence", "appearance", "bone", "temporal"):
            weight = getattr(self, f"{factor}_weight")
            if weight is not None and not (
                isinstance(weight, Real) and 0 <= float(weight) < math.inf
            ):
                raise InputError(f"{factor}_weight must be a finite number >= 0, got {weight!r}")
        for name, minimum, maximum in (
            ("candidate_count", 1, _MAX_CANDIDATE_COUNT),
            ("state_count", 2, _MAX_STATE_COUNT),
            ("ensemble_size", 2, _MAX_ENSEMBLE_SIZE),
            ("neighbour_count", 0, _MAX_NEIGHBOUR_COUNT),
        ):
            count = getattr(self, name)
            if count is not None and not (
                isinstance(count, Integral) and minimum <= int(count) <= maximum
            ):
                raise InputError(
                    f"{name} must be an integer from {minimum} to {maximum}, got {count!r}"
                )
        fraction = self.key_frame_fraction
        if fraction is not None and not (isinstance(fraction, Real) and 0 < float(fraction) <= 1):
            raise InputError(f"key_frame_fraction must be in (0, 1], got {fraction!r}")
