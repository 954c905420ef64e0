"""Estimate tracked 3D skeletons from a take, a data set or, with neither, a rendered scene."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from mvps.cli.job import Job, validate_options
from mvps.cli.options import build_parser
from mvps.runtime.command import print_lines, run_command
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

# Slow modules are imported in functions, so that --help and a refusal do not wait for them.


def _run_single_take(job: Job, quiet: bool) -> int:
    from mvps.cli.runner import run_job
    from mvps.report import summary

    with closing(Progress(not quiet)) as progress:
        directory, record, _, messages, notices = run_job(job, progress)
    if not quiet:
        print_lines(*summary.describe_run(record), *messages, *notices)
        print_lines(*summary.describe_files(directory, record))
    problems = (
        [*summary.describe_warnings(record), *notices] if quiet else summary.describe_faults(record)
    )
    print_lines(*(f"WARNING: {line}" for line in problems), file=sys.stderr)
    return 0


def _list_jobs(paths: Sequence[Path], job: Job) -> list[Job]:
    """Files are the views of one take. A directory is a take, or holds several."""
    if any(path.is_file() for path in paths) and not any(path.is_dir() for path in paths):
        if absent := [path for path in paths if not path.exists()]:
            raise InputError(f"{absent[0]}: no such file")
        return [replace(job, take=tuple(paths))]
    if len(paths) == 1 and not paths[0].exists():
        raise InputError(f"{paths[0]}: no such directory")
    return [replace(job, take=take) for path in paths for take in _find_takes(path, job)] or [job]


def _find_takes(directory: Path, job: Job) -> list[Path]:
    from mvps.cli.output_directory import is_result_directory

    if job.trial is not None or not directory.is_dir() or is_result_directory(directory):
        return [directory]
    from mvps.io.take_directory import find_takes

    try:
        takes = [take for take in find_takes(directory) if not is_result_directory(take)]
    except InputError:  # loading it reports the cause, without stopping a batch
        takes = []
    return takes if len(takes) > 1 else [directory]


def _run(arguments: Sequence[str] | None) -> int:
    options = vars(build_parser().parse_intermixed_args(arguments))
    paths, quiet, process_count, scheduler = map(
        options.pop, ("takes", "quiet", "jobs", "scheduler")
    )
    options["footage"] = options["footage"] and tuple(options["footage"])
    job = Job(**options)
    validate_options(replace(job, take=paths[0] if paths else None))
    jobs = _list_jobs(paths, job)
    if len(jobs) > 1 and (job.truth or job.footage):
        option, remedy = (
            ("truth", ": put a truth.npz in each take") if job.truth else ("footage", "")
        )
        raise InputError(f"--{option} is of one take, and there are {len(jobs)}{remedy}")
    if is_parallel := (process_count, scheduler) != (1, None):
        from mvps.workers import workers
    with workers(process_count, scheduler) if is_parallel else nullcontext():
        if len(jobs) == 1:
            return _run_single_take(jobs[0], quiet)
        from mvps.cli.batch import run_batch

        return run_batch(jobs, quiet)


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(partial(_run, arguments))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that staged files are removed
    # Otherwise a fifth of a short run is spent traversing Numba's and SciPy's objects.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.exit(main())
