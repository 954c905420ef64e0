"""What a quality assessment returns. Frame ranges are half-open, in the take's frame numbers."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

Verdict: TypeAlias = Literal["good", "doubtful", "poor"]
VERDICTS: tuple[Verdict, ...] = "good", "doubtful", "poor"
FrameRanges: TypeAlias = tuple[tuple[int, int], ...]


class RigFault(Protocol):
    """The attributes of a rig diagnosis's fault that the assessment reads."""

    @property
    def cameras(self) -> tuple[str, ...]: ...
    @property
    def message(self) -> str: ...
    @property
    def is_repaired(self) -> bool: ...


@dataclass(frozen=True)
class Reason:
    """One finding. ``verdict`` is the best that the take can have with it, so ``good`` marks a
    local problem. ``person`` is None where it concerns the take or several people."""

    code: str
    verdict: Verdict
    message: str
    person: int | None = None
    joints: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()
    frames: FrameRanges = ()


@dataclass(frozen=True)
class WorstWindow:
    """Frames with a high expected error, and the person and joints that have the highest."""

    start: int
    stop: int
    person: int | None
    joints: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class PersonQuality:
    """Means over the person's known limb joints. Only primary people set the take's verdict."""

    person: int
    verdict: Verdict
    is_primary: bool
    confidence: float
    expected_error: float


@dataclass(frozen=True)
class Quality:
    """``reasons`` and ``worst_windows`` are ordered worst first. ``expected_pcp`` is the predicted
    percentage of the primary people's limbs with both ends within half the limb's length."""

    verdict: Verdict
    expected_pcp: float
    reasons: tuple[Reason, ...]
    untested: tuple[str, ...]
    worst_windows: tuple[WorstWindow, ...]
    people: tuple[PersonQuality, ...]
