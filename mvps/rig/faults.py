"""What a diagnosis reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mvps.core.take import Take
from mvps.rig.correction import RigCorrection
from mvps.runtime.errors import CalibrationWarning, InputError, RigWarning, WarningNote

_CALIBRATION_KINDS = {
    "convention",
    "distortion",
    "focal_length",
    "lens_model",
    "reversed_board",
    "units",
}


class NoConsensusError(InputError):
    """The views' detections disagree, and no hypothesis explains it."""


@dataclass(frozen=True)
class Fault:
    """``message`` gives the cause, what the run did and the remedy.

    ``is_repaired`` means that the fault no longer affects the poses.
    """

    kind: str
    cameras: tuple[str, ...]
    message: str
    is_repaired: bool = False

    def to_warning(self) -> WarningNote:
        is_calibration = self.kind in _CALIBRATION_KINDS
        return WarningNote(self.message, CalibrationWarning if is_calibration else RigWarning)


@dataclass(frozen=True)
class Diagnosis:
    """The ``correction`` to apply, the ``faults`` found, and sentences on what was ``untested``.

    ``needs_consecutive_frames`` says that the detections suggest a timing fault and are too sparse
    to fit one. ``ray_distances`` has, for each view whose pose was corrected, the median distance
    of its rays from the held-out joints before and after, in the calibration's unit.
    ``empty_result_cause`` explains a result without people.
    """

    correction: RigCorrection
    faults: tuple[Fault, ...] = ()
    untested: tuple[str, ...] = ()
    is_checked: bool = False
    is_timing_checked: bool = False
    needs_consecutive_frames: bool = False
    ray_distances: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    empty_result_cause: str = ""


def report_empty_result(diagnosis: Diagnosis, take: Take) -> Diagnosis:
    """``diagnosis`` with the fault of a result that has no person."""
    message = f"Nobody was found in two views at once. {diagnosis.empty_result_cause}".strip()
    fault = Fault("nobody", tuple(camera.name for camera in take.cameras), message)
    return replace(diagnosis, faults=(*diagnosis.faults, fault))
