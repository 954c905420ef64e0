"""A stored result's take, with its rig as estimation corrected it."""

from __future__ import annotations

from dataclasses import replace

from mvps.cli.job import Job
from mvps.cli.loading import load_job_take
from mvps.cli.locations import restore_job
from mvps.core.take import Take
from mvps.inference.tracks import decode_cameras
from mvps.report.record import RunRecord
from mvps.rig.correction import apply_rig_correction, decode_correction, shift_take
from mvps.runtime.errors import InputError


def load_corrected_take(job: Job, record: RunRecord, take: Take | None = None) -> Take:
    """``take`` is the take as loaded; by default it is loaded from where it was."""
    take = take or load_job_take(restore_job(record, job))
    names, expected = [camera.name for camera in take.cameras], record["settings"]["views"]
    if names != expected:
        raise InputError(f"{take.name} has the cameras {names}, and the result has {expected}")
    if "self_calibration" in record:
        take = replace(
            take, cameras=decode_cameras(record["self_calibration"]["cameras"]), unit="m"
        )
    if "rig_correction" in record:
        return apply_rig_correction(take, decode_correction(record["rig_correction"]))
    # Version 0.1.0 recorded each camera's footage and offset.
    clips = dict(zip(names, take.footage or (), strict=False))
    footage = tuple(clips.get(camera.get("footage") or "") for camera in record["rig"])
    take = replace(take, cameras=decode_cameras(record["rig"]), footage=footage, keypoints=None)
    return shift_take(take, {camera["name"]: camera.get("offset", 0) for camera in record["rig"]})
