"""Serialises the stages' typed results to ``Poses.info``, which ``run.json`` stores."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from mvps.adapt.appearance import Adaptation
from mvps.core.poses import METRES_PER_UNIT
from mvps.core.take import Take
from mvps.evidence.protocol import Source
from mvps.inference.postprocessing import describe_filter
from mvps.io.names import format_camera_names
from mvps.options import PipelineOptions
from mvps.quality import Quality
from mvps.rig.correction import encode_correction
from mvps.rig.faults import Diagnosis, Fault
from mvps.rig.views import TimeSegment
from mvps.runtime.errors import select_warnings

Info = dict[str, Any]


def encode_source(source: Source, inference_seconds: float) -> Info:
    return {
        "diagnostics": source.found,
        "timings": {"inference_s": inference_seconds},
        "metres_per_unit": METRES_PER_UNIT.get(source.found["calibration_unit"], 1.0),
    }


def encode_stages(
    take: Take,
    options: PipelineOptions,
    diagnosis: Diagnosis,
    source: Source,
    adaptation: Adaptation,
    inference_seconds: float,
) -> Info:
    """All that precedes smoothing, as plain JSON data. ``take`` is the uncorrected one."""
    info, correction = encode_source(source, inference_seconds), diagnosis.correction
    parameters = {k: v for k, v in asdict(options.parameters).items() if v is not None}
    info["settings"] = {"evidence": options.evidence, "adapt": options.adapt}
    info["settings"] |= {"parameters": parameters} if parameters else {}
    info["adaptation"] = {"notes": []}
    if options.adapt == "auto":
        rig = _encode_rig(take, diagnosis, info["metres_per_unit"], source.unit)
        info["adaptation"] = {"notes": list(rig["notes"]), "rig": rig}
    info["adaptation"]["notes"] += adaptation.notes
    if adaptation.report is not None:
        info["adaptation"]["appearance"] = asdict(adaptation.report)
    if options.diagnose:
        pairs = zip(take.cameras, correction.views, strict=True)
        info["faults"] = [
            {"kind": f.kind, "cameras": f.cameras, "message": f.message, "repaired": f.is_repaired}
            for f in diagnosis.faults
        ]
        info["left_out"] = [camera.name for camera, view in pairs if view.source_view < 0]
        info["untested"] = diagnosis.untested
    info["warnings"] = [
        *select_warnings(take.notes),
        *(f["message"] for f in info.get("faults", ())),
    ]
    info["rig_correction"] = encode_correction(correction)
    return convert_to_json(info)


def encode_smoothing(info: Mapping[str, Any], smooth: str | float, fps: float) -> Info:
    """``info`` with the settings of the smoothing stage."""
    settings = {"smooth": smooth, "filter": describe_filter(smooth, fps)}
    return {**info, "settings": {**info.get("settings", {}), **convert_to_json(settings)}}


def encode_quality(quality: Quality) -> Info:
    details = convert_to_json(asdict(quality))
    return {"verdict": details.pop("verdict"), "quality": details}


def decode_faults(info: Mapping[str, Any]) -> tuple[Fault, ...]:
    return tuple(
        Fault(f["kind"], tuple(f["cameras"]), f["message"], f.get("repaired", False))
        for f in info.get("faults", ())
    )


def convert_to_json(data: Mapping[str, Any]) -> Info:
    """Lists, plain numbers and strings only. JSON has no NaN, so that becomes None."""
    text = json.dumps(data, default=lambda value: value.tolist())
    return dict(json.loads(text, parse_constant=lambda _: None))


def _encode_rig(take: Take, diagnosis: Diagnosis, metres_per_unit: float, unit: str) -> Info:
    """``moved`` is in the calibration's unit, and the ray distances are in the result's."""
    offsets, cameras = {}, {}
    for index, (old, view) in enumerate(zip(take.cameras, diagnosis.correction.views, strict=True)):
        if (offset := view.time_map[0].offset) and view.time_map == (TimeSegment(offset),):
            offsets[old.name] = int(offset) if float(offset).is_integer() else offset
        if view.camera is not None and index in diagnosis.ray_distances:
            before, after = np.multiply(diagnosis.ray_distances[index], metres_per_unit)
            rotation_vector = cv2.Rodrigues(view.camera.rotation @ old.rotation.T)[0]
            cameras[old.name] = {
                "turned_degrees": np.degrees(np.linalg.norm(rotation_vector)),
                "moved": np.linalg.norm(view.camera.centre - old.centre),
                "miss_before": before,
                "miss_after": after,
            }
    notes = [*_describe_offsets(offsets, diagnosis.is_timing_checked)]
    notes += _describe_cameras(cameras, unit, diagnosis.faults)
    return {
        "checked": diagnosis.is_checked,
        "offsets_searched": diagnosis.is_timing_checked,
        "offsets": offsets,
        "cameras": cameras,
        "notes": notes,
    }


def _describe_offsets(offsets: Mapping[str, float], is_estimated: bool) -> Iterator[str]:
    for name, offset in offsets.items():
        yield (
            f"The {'estimated' if is_estimated else 'given'} time offset of "
            f"{format_camera_names([name])} is applied: its frame n{offset:+g} is used as frame n."
        )


def _describe_cameras(cameras: Info, unit: str, faults: Sequence[Fault]) -> Iterator[str]:
    """Refined extrinsics. A change for any other cause has its fault's message."""

    def format_length(length: float) -> str:
        return f"{1000 * length:.0f} mm" if unit == "m" else f"{length:.2g} units"

    for name, change in cameras.items():
        if not any(name in fault.cameras and fault.kind != "moved" for fault in faults):
            yield (
                f"The calibration of {format_camera_names([name])} was adjusted by a rotation of "
                f"{change['turned_degrees']:.2f} degrees. In held-out frames, the distance of its "
                f"rays from the joints fell from {format_length(change['miss_before'])} to "
                f"{format_length(change['miss_after'])}."
            )
