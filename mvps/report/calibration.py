"""A calibration's summary for the terminal, and its page."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mvps.geometry.points import normalise_vectors
from mvps.report.rendering import render_template
from mvps.rig.calibration.result import CalibrationResult
from mvps.runtime.arrays import Array

_COLUMNS = "camera", "error px", "points", "coverage", "focal px", "± %", "rotation ± °", "offset"
_DRAWING_SIZE = np.array([560, 400])  # SVG units
_DRAWING_MARGIN = 36
_DRAWN_POINT_COUNT = 800
_FRUSTUM_FRACTION = 0.12  # of the cameras' distance from the points
_FRUSTUM_PATH = [1, 0, 2, 1, 4, 0, 3, 4, 3, 2]  # the centre is 0, and the image's corners 1 to 4


class _Drawing(NamedTuple):
    """In SVG units: ``points`` (N, 2), and each camera's polyline in ``frustums`` (V, 10, 2).
    ``feet`` (V, 2) are below the cameras, at z = 0."""

    title: str
    points: Array
    frustums: Array
    feet: Array


def summarise_calibration(result: CalibrationResult) -> list[str]:
    rows = [_COLUMNS, *_build_rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    return [
        _describe_method(result),
        *table,
        *result.notes,
        _describe_scale(result),
        f"Verdict: {result.verdict}",
        *(f"  {message}" for _, message in result.findings),
    ]


def render_calibration_page(result: CalibrationResult, take_name: str) -> bytes:
    return render_template(
        "calibration.html",
        name=take_name,
        result=result,
        method=_describe_method(result),
        scale=_describe_scale(result),
        columns=_COLUMNS,
        rows=_build_rows(result),
        size=_DRAWING_SIZE,
        drawings=[_draw_rig(result, "From the side", 25), _draw_rig(result, "From above", 90)],
    )


def _describe_method(result: CalibrationResult) -> str:
    count, source = len(result.cameras), "a board" if result.method == "board" else "people"
    return f"Calibrated {count} camera{'s' * (count > 1)} from {source}, in {result.unit}."


def _describe_scale(result: CalibrationResult) -> str:
    if result.method == "people":
        return f"Scale error: expect about {result.scale_error:.0%}."
    if np.isnan(result.scale_error):
        return "Scale error: one camera cannot measure it."
    return f"Scale error: {result.scale_error:+.2%} on the triangulated squares."


def _build_rows(result: CalibrationResult) -> list[tuple[str, ...]]:
    return [
        (
            camera.name + " (fisheye)" * camera.fisheye,
            f"{quality.error:.2f}",
            str(quality.point_count),
            f"{quality.coverage.mean():.0%}",
            f"{camera.focal:.0f}",
            f"{100 * quality.focal_deviation:.1f}" if quality.focal_deviation else "given",
            f"{quality.rotation_deviation:.2f}" if quality.rotation_deviation else "reference",
            f"{quality.time_offset:+z.1f}",
        )
        for camera, quality in zip(result.cameras, result.quality, strict=True)
    ]


def _draw_rig(result: CalibrationResult, title: str, elevation_degrees: float) -> _Drawing:
    """A parallel projection from that elevation."""
    points = result.points[:: len(result.points) // _DRAWN_POINT_COUNT + 1]
    centres = np.array([camera.centre for camera in result.cameras])
    distance = np.median(np.linalg.norm(centres - np.median(points, axis=0), axis=1))
    points = points[np.linalg.norm(points, axis=1) < 3 * distance]  # without mismatches
    frustums = []
    for camera in result.cameras:
        x, y = camera.matrix[:2, 2] / camera.focal
        rays = np.array([[0, 0, 0], [-x, -y, 1], [x, -y, 1], [x, y, 1], [-x, y, 1]])
        rays = normalise_vectors(rays)[_FRUSTUM_PATH] @ camera.rotation
        frustums.append(camera.centre + _FRUSTUM_FRACTION * distance * rays)
    azimuth, elevation = np.radians([30, elevation_degrees])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    down = np.r_[np.sin(elevation) * right[1], -np.sin(elevation) * right[0], -np.cos(elevation)]
    parts = [
        part @ np.array([right, down]).T
        for part in (points, np.array(frustums), centres * [1, 1, 0])
    ]
    everything = np.concatenate([part.reshape(-1, 2) for part in parts])
    low, high = everything.min(axis=0), everything.max(axis=0)
    scale = ((_DRAWING_SIZE - 2 * _DRAWING_MARGIN) / (high - low)).min()
    return _Drawing(
        title, *(((p - (low + high) / 2) * scale + _DRAWING_SIZE / 2).round(1) for p in parts)
    )
