"""The result of a calibration, with the measures and the verdict that both methods share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.runtime.arrays import Array

VERDICTS = "good", "doubtful", "poor"
COVERAGE_GRID_SIZE = 6
_REGION_NAMES = np.array(
    [
        ["top left", "top", "top right"],
        ["left", "centre", "right"],
        ["bottom left", "bottom", "bottom right"],
    ]
)


class Finding(NamedTuple):
    """A reason for a ``verdict`` other than "good"."""

    verdict: str
    message: str


@dataclass(frozen=True)
class CameraQuality:
    """``error`` is the median reprojection error, in pixels, of ``point_count`` observations.

    ``coverage`` (6, 6) marks the image cells that contain one. The camera's frame n +
    ``time_offset`` shows the first camera's frame n. The standard deviations are
    ``rotation_deviation`` in degrees and ``focal_deviation`` as a fraction, 0 if it was not fitted.
    """

    name: str
    error: float
    point_count: int
    coverage: Array
    time_offset: float
    rotation_deviation: float
    focal_deviation: float

    def list_uncovered_regions(self) -> list[str]:
        """The ninths of the image that contain no observation."""
        return list(_REGION_NAMES[~self.coverage.reshape(3, 2, 3, 2).any(axis=(1, 3))].tolist())


@dataclass(frozen=True, repr=False)
class CalibrationResult:
    """The ``cameras`` in ``unit``, and a ``quality`` for each. ``method`` is "board" or "people".

    ``points`` (N, 3) are a sample of the corners or joints. ``scale_error`` is a fraction: measured
    on the triangulated squares of a board (NaN with one camera), and expected for people.
    ``notes`` state what was identified or assumed.
    """

    cameras: tuple[Camera, ...]
    unit: str
    method: str
    quality: tuple[CameraQuality, ...]
    points: Array
    scale_error: float
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """The worst of the findings: "good", "doubtful" or "poor"."""
        verdicts = (finding.verdict for finding in self.findings)
        return max(verdicts, key=VERDICTS.index, default="good")

    @property
    def warning(self) -> str:
        """The findings' messages, to be stored with the cameras."""
        return " ".join(finding.message for finding in self.findings if finding.verdict != "good")

    def __repr__(self) -> str:
        error = max(quality.error for quality in self.quality)
        return (
            f"<CalibrationResult: {len(self.cameras)} cameras from {self.method}, "
            f"errors up to {error:.2f} px, {self.verdict}>"
        )


def measure_camera(
    camera: Camera, pixels: Array, errors: Array, time_offset: float, deviations: Array
) -> CameraQuality:
    """From observed ``pixels`` (..., 2), ``errors`` and the bundle's ``deviations`` (16,)."""
    pixels, errors = pixels[np.isfinite(pixels[..., 0])], errors[np.isfinite(errors)]
    width, height = camera.size or 2 * camera.matrix[:2, 2]
    counts = np.histogramdd(pixels[:, ::-1], COVERAGE_GRID_SIZE, [(0, height), (0, width)])[0]
    return CameraQuality(
        camera.name,
        float(compute_median(errors)),
        len(errors),
        counts > 0,
        float(time_offset),
        float(np.degrees(np.linalg.norm(deviations[:3]))),
        float(deviations[6]),
    )


def grade_value(value: float, limits: tuple[float, float], message: str) -> list[Finding]:
    """No finding up to the first of the ``limits``, "doubtful" up to the second, else "poor"."""
    if value <= limits[0]:
        return []
    return [Finding("doubtful" if value <= limits[1] else "poor", message)]
