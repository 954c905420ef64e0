"""One job: load the take, lock its output directory, estimate or reuse, and export."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mvps.cli.job import Job, TakeIdentity, identify_take
from mvps.cli.output_directory import (
    check_writable,
    is_result_directory,
    is_result_of,
    lock_default_directory,
    lock_directory,
    read_record,
)
from mvps.report.record import RunRecord
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress, announce_compilation

if TYPE_CHECKING:
    from mvps.core.take import Take

DEFAULT_OUTPUT_ROOT = Path("results")


class JobResult(NamedTuple):
    """``notices`` say where files went, and are printed even with --quiet."""

    directory: Path
    record: RunRecord
    is_reused: bool
    messages: list[str]
    notices: list[str]


def run_job(
    job: Job,
    progress: Progress | None = None,
    is_batch: bool = False,
    excluded: Collection[Path] = (),
) -> JobResult:
    """In a batch ``job.out`` holds a directory for each take, except for those ``excluded``."""
    progress = progress or Progress()
    if isinstance(job.take, Path) and is_result_directory(job.take):
        return _update_result(job, job.take, progress)
    if job.footage:
        raise InputError("--footage needs a result's directory in place of TAKE")
    check_writable(root := job.out or DEFAULT_OUTPUT_ROOT)
    from mvps.cli.loading import load_job_take

    progress.start_stage("Reading the take")
    identity, load_start_ns = identify_take(job), time.time_ns()
    take = load_job_take(job)
    load_times_ns = load_start_ns, time.time_ns()

    from mvps.cli.estimation import ensure_result

    with ExitStack() as stack:
        stack.enter_context(announce_compilation(progress))
        if job.out is not None and not is_batch:
            lock = lock_directory(root, progress)
        else:
            lock = lock_default_directory(root, identity, progress, excluded)
        directory, notices = stack.enter_context(lock), []
        if _is_preview(job, identity, take, read_record(directory)):
            preview = directory / f"preview_{take.frames[0]}-{take.frames[-1] + 1}"
            notices.append(f"{directory} has a result over more frames: this one is in {preview}.")
            directory = stack.enter_context(lock_directory(preview, progress))
        stored = ensure_result(job, identity, take, directory, load_times_ns, is_batch, progress)
        result = JobResult(
            directory, stored.record, stored.is_reused, stored.messages, notices + stored.notices
        )
        return _export(job, result, take, progress)


def _is_preview(job: Job, identity: TakeIdentity, take: Take, record: RunRecord | None) -> bool:
    """Whether the options select fewer frames than this take's finished result has."""
    if record is None or not is_result_of(record, identity):
        return False
    is_selection = job.frames is not None or job.views != record["loaded_with"]["views"]
    return is_selection and len(take.frames) < record["diagnostics"]["frames"]


def _update_result(job: Job, directory: Path, progress: Progress) -> JobResult:
    """Smooth again or export, without estimation."""
    accepted = ["take", "smooth", "export", "person", "up", "footage"]
    accepted += ["calibration"] if job.footage else []
    if not (job.export or job.smooth) or job != Job(**{key: getattr(job, key) for key in accepted}):
        raise InputError(
            f"{directory} is a result, not a take: it needs --export or --smooth, and accepts "
            "only --person, --up and --footage with them"
        )
    from mvps.cli.results import read_result

    with lock_directory(directory, progress):
        result = JobResult(directory, read_result(directory)[0], True, [], [])
        if job.smooth is not None and job.smooth != result.record["settings"]["smooth"]:
            from mvps.cli.estimation import resmooth_result

            stored = resmooth_result(job, directory, result.record, progress)
            result = JobResult(directory, *stored)
        return _export(job, result, None, progress)


def _export(job: Job, result: JobResult, take: Take | None, progress: Progress) -> JobResult:
    if not job.export:
        return result
    from mvps.cli.exporting import export_result

    progress.start_stage("Exporting")
    try:
        record, messages, notices = export_result(job, result.directory, take, progress)
    except InputError as error:
        raise InputError(f"not exported: {error}; the poses are in {result.directory}") from error
    return result._replace(
        record=record, messages=result.messages + messages, notices=result.notices + notices
    )
