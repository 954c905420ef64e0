"""A run on a take without a calibration: the cameras are first calibrated from its people."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from mvps.cli.job import Job
from mvps.cli.loading import load_job_take
from mvps.core.take import Take
from mvps.io.anipose import encode_calibration
from mvps.quality.types import VERDICTS, Reason
from mvps.report.calibration import render_calibration_page
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

RECORD_KEY = "self_calibration"


class SelfCalibration(NamedTuple):
    """The calibrated ``take``, its time ``offsets``, the ``files`` to store by name, and the
    ``record`` for run.json."""

    take: Take
    offsets: dict[str, float]
    files: dict[str, bytes]
    record: dict[str, Any]


def has_placeholder_cameras(take: Take) -> bool:
    return all(c.focal == 1 and not c.translation.any() for c in take.cameras)


def calibrate_take(job: Job, take: Take, progress: Progress) -> SelfCalibration:
    """From all frames, even if the job selects some: a few show too little motion."""
    from mvps.rig.calibration.api import calibrate_cameras

    whole = take if job.frames is None else load_job_take(replace(job, frames=None))
    match = re.fullmatch(r"(\d+)x(\d+)", (job.keypoint_size or "").lower())
    try:
        size = (int(match[1]), int(match[2])) if match else None
        result = calibrate_cameras(whole, size=size, progress=progress)
    except InputError as error:
        raise InputError(
            f"no calibration was found or given with --calibration, and calibrating from the "
            f"people failed: {error}"
        ) from error
    note = "The take has no calibration: calibration.toml was estimated from its people."
    offsets = np.array([quality.time_offset for quality in result.quality])
    offsets -= np.quantile(offsets, 0.5, method="lower")
    return SelfCalibration(
        replace(take, cameras=result.cameras, unit=result.unit, notes=[*take.notes, note]),
        {
            camera.name: round(offset, 1)
            for camera, offset in zip(result.cameras, offsets.tolist(), strict=True)
            if abs(offset) > 0.5
        },
        {
            "calibration.toml": encode_calibration(result.cameras, result.unit, result.warning),
            "calibration.html": render_calibration_page(result, take.name),
        },
        {
            "cameras": [asdict(camera) for camera in result.cameras],
            "findings": [finding._asdict() for finding in result.findings],
        },
    )


def add_calibration_reasons(info: dict[str, Any]) -> None:
    """Lower the verdict in a result's ``info`` to that of its own calibration, if it has one."""
    for finding in info.get(RECORD_KEY, {}).get("findings", ()):
        reasons = info["quality"]["reasons"]
        reasons.append(asdict(Reason("self_calibration", **finding)))
        reasons.sort(key=lambda reason: -VERDICTS.index(reason["verdict"]))
        info["verdict"] = max(info["verdict"], finding["verdict"], key=VERDICTS.index)
