"""Bringing an output directory up to date with as little estimation as is needed."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mvps import pipeline
from mvps.cli.fingerprint import compute_fingerprint, list_input_paths
from mvps.cli.finishing import Estimate, describe_inputs, store_estimate
from mvps.cli.job import Job, TakeIdentity
from mvps.cli.locations import restore_job
from mvps.cli.output_directory import check_replaceable, lock_directory, read_record
from mvps.cli.results import TRACKS_FILE, find_tracks_file, is_unchanged
from mvps.cli.scoring import Scoring, score_job
from mvps.cli.self_calibration import (
    RECORD_KEY,
    add_calibration_reasons,
    calibrate_take,
    has_placeholder_cameras,
)
from mvps.cli.stored_take import load_corrected_take
from mvps.core.take import Take
from mvps.datasets import DATASETS
from mvps.inference.tracks import decode_cameras, load_tracks, write_tracks
from mvps.io.anipose import encode_calibration
from mvps.io.checkpoints import Checkpoints
from mvps.io.files import Writer, resolve_child
from mvps.io.npz import load_poses
from mvps.options import PipelineOptions
from mvps.report.measures import Residuals
from mvps.report.record import RunRecord
from mvps.runtime.errors import InputError, select_warnings
from mvps.runtime.progress import Progress

CHECKPOINT_DIRECTORY = ".unfinished"  # hidden, so that it is never read as input
_INPUT_KEYS = "name source source_id location_id inputs in_take loaded_with settings timings"


class StoredResult(NamedTuple):
    """``is_reused`` if nothing was estimated."""

    record: RunRecord
    is_reused: bool
    messages: list[str]
    notices: list[str]


def ensure_result(
    job: Job,
    identity: TakeIdentity,
    take: Take,
    directory: Path,
    load_times_ns: tuple[int, int],
    is_batch: bool,
    progress: Progress,
) -> StoredResult:
    """Reuse the stored poses, or else the stored tracks, or else estimate.

    A single take with unchanged options and no export is estimated again: that is the request.
    """
    fingerprint = compute_fingerprint(job, take, load_times_ns[0])
    check_replaceable(directory, job.truth)
    input_keys = describe_inputs(job, identity, take, fingerprint, directory)
    input_paths = {*list_input_paths(job, take), *([job.truth.resolve()] if job.truth else [])}
    record = read_record(directory)
    if record is not None and record.get("inputs") == fingerprint and not job.force:
        is_current = _is_current(job, take, directory, record)
        if is_current and (is_batch or job.export):
            return StoredResult(record, True, [f"Reused the finished poses of {take.name}."], [])
        if not is_current and (tracks_path := find_tracks_file(directory, record)):
            estimate = _resmooth(job, tracks_path, load_corrected_take(job, record, take), progress)
            input_keys["timings"] = record["timings"]
            input_keys["settings"]["skeleton"] = record["settings"]["skeleton"]
            return _score_and_store(job, directory, estimate, input_keys, input_paths, progress)

    checkpoints = Checkpoints(directory / CHECKPOINT_DIRECTORY, fingerprint)
    if job.force:
        checkpoints.clear()
    start_time = time.perf_counter()
    estimate = _estimate(job, take, directory, checkpoints, progress)
    input_keys["timings"] = {
        "load_s": (load_times_ns[1] - load_times_ns[0]) / 1e9,
        "estimate_s": time.perf_counter() - start_time,
    }
    stored = _score_and_store(job, directory, estimate, input_keys, input_paths, progress)
    checkpoints.clear()
    return stored


def resmooth_result(
    job: Job, directory: Path, record: RunRecord, progress: Progress
) -> StoredResult:
    """``--smooth`` on a result's directory. Only the images and the scores need the take."""
    if (tracks_path := find_tracks_file(directory, record)) is None:
        raise InputError(f"{directory} has no {TRACKS_FILE} to smooth: run the take with --smooth")
    check_replaceable(directory)
    input_keys: dict[str, Any] = {k: v for k, v in record.items() if k in _INPUT_KEYS.split()}
    scoring = None
    try:
        take, job = load_corrected_take(job, record), restore_job(record, job)
    except InputError as error:
        if job.footage:
            raise
        cameras, unit = decode_cameras(record["rig"]), record["settings"]["unit"]
        take = Take(record["name"], cameras, load_tracks(tracks_path).frames, unit=unit)
        scoring = Scoring(None, (f"No footage and no scores: {error}.",))
    estimate = _resmooth(job, tracks_path, take, progress)
    return _score_and_store(job, directory, estimate, input_keys, (), progress, scoring)


def _is_current(job: Job, take: Take, directory: Path, record: RunRecord) -> bool:
    """Whether the poses and the report are intact, smoothed as requested and scored the same."""
    if record["settings"]["smooth"] != (job.smooth or "auto") or not all(
        is_unchanged(directory, record, name) for name in ("poses.npz", "report.html")
    ):
        return False
    scoring = score_job(job, load_poses(directory / "poses.npz"), take.frames)
    return scoring.scores == record["scores"]


def _estimate(
    job: Job, take: Take, directory: Path, checkpoints: Checkpoints, progress: Progress
) -> Estimate:
    calibrated = calibrate_take(job, take, progress) if has_placeholder_cameras(take) else None
    offsets = job.offsets
    if calibrated is not None:
        take, offsets = calibrated.take, offsets or calibrated.offsets or None
    progress.start_stage("Detecting people")
    skeleton = job.skeleton or (DATASETS[job.dataset].skeleton if job.dataset else None)
    options = PipelineOptions(
        job.evidence, skeleton, job.model, job.smooth or "auto", job.adapt, offsets
    )
    result = pipeline.run_pipeline(take, options, progress.update_estimation, checkpoints)
    files: dict[str, bytes | Writer] = {TRACKS_FILE: partial(write_tracks, result.tracks)}
    if result.model is not None:
        files[result.model.file_name] = result.model.content
    if result.correction.has_new_calibration:
        # In the take's own directory it would be read as the take's calibration.
        prefix = "refined/" if _is_calibration_directory(directory, job.take_paths) else ""
        calibration = encode_calibration(result.take.cameras, result.take.unit)
        files[f"{prefix}calibration_refined.toml"] = calibration
    info = result.poses.info
    if calibrated is not None:
        prefix = "estimated/" if _is_calibration_directory(directory, job.take_paths) else ""
        files |= {prefix + name: content for name, content in calibrated.files.items()}
        info[RECORD_KEY] = calibrated.record
        add_calibration_reasons(info)
    notes = [*take.notes, *info.get("notes", ())]
    warnings = [*select_warnings(notes), *info.get("warnings", ())]
    info |= {"notes": [*dict.fromkeys(notes)], "warnings": [*dict.fromkeys(warnings)]}
    settings = {"evidence": result.evidence, "skeleton": skeleton and Path(skeleton).name}
    info["settings"] = info.get("settings", {}) | settings
    residuals = Residuals(result.tracks.frames, result.tracks.residuals)
    return Estimate(result.poses, result.take, residuals, files)


def _resmooth(job: Job, tracks_path: Path, take: Take, progress: Progress) -> Estimate:
    progress.start_stage("Smoothing")
    tracks, poses_path = load_tracks(tracks_path), tracks_path.with_name("poses.npz")
    poses = pipeline.resmooth_tracks(tracks, job.smooth or "auto", load_poses(poses_path).info)
    add_calibration_reasons(poses.info)
    files = {TRACKS_FILE: tracks_path.read_bytes()}
    take = replace(take, frames=tracks.frames)
    return Estimate(poses, take, Residuals(tracks.frames, tracks.residuals), files, True)


def _score_and_store(
    job: Job,
    directory: Path,
    estimate: Estimate,
    input_keys: dict[str, Any],
    input_paths: Collection[Path],
    progress: Progress,
    scoring: Scoring | None = None,
) -> StoredResult:
    progress.start_stage("Writing the report")
    try:
        scoring = scoring or score_job(job, estimate.poses, estimate.take.frames)
    except InputError as error:
        with lock_directory(directory / "unscored", progress) as unscored:
            store_estimate(unscored, estimate, input_keys, Scoring(), input_paths)
        raise InputError(f"{error}; the poses are in {unscored}") from error
    record, archive_name = store_estimate(directory, estimate, input_keys, scoring, input_paths)
    notice = f"The earlier result and its exports were moved to {directory / (archive_name or '')}."
    messages = ["Reused the stored tracks: nothing was estimated."] * estimate.is_resmoothed
    return StoredResult(record, estimate.is_resmoothed, messages, [notice] * bool(archive_name))


def _is_calibration_directory(directory: Path, take_paths: Sequence[Path]) -> bool:
    """Whether the take's calibration is searched for in the directory."""
    candidates = [*take_paths, *(resolve_child(path, "calibration") for path in take_paths)]
    return directory.resolve() in (path.resolve() for path in candidates)
