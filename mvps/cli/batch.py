"""Many takes in one command: one after another, or each on a worker."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mvps.cli.job import Job, identify_take
from mvps.cli.output_directory import (
    check_writable,
    find_unused_name,
    is_result_directory,
    iterate_default_directories,
    lock_directory,
)
from mvps.cli.runner import DEFAULT_OUTPUT_ROOT, JobResult, run_job
from mvps.cli.transaction import begin_transaction
from mvps.io.npz import remove_absolute_paths
from mvps.report.batch import BatchRow, encode_batch_table, format_batch_table, render_batch_index
from mvps.report.summary import describe_warnings
from mvps.runtime.command import BAD_INPUT, CRASHED, print_lines
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress
from mvps.workers import has_multiple_workers, run_tasks

_DIGESTS_FILE = ".mvps-batch.json"  # tells the batch's table and index from a user's files


class Failure(NamedTuple):
    """Why a take has no result. Only a crash has a ``trace``."""

    message: str
    trace: str = ""


def run_batch(jobs: Sequence[Job], quiet: bool) -> int:
    """Run every job, whichever fail, and return the exit status."""
    check_writable(root := jobs[0].out or DEFAULT_OUTPUT_ROOT)
    status, rows = 0, []
    outcomes = _run_on_workers(jobs, root) if has_multiple_workers() else None
    for number, job in enumerate(jobs, 1):
        with closing(Progress(not quiet)) as progress:
            progress.print_message(f"[{number}/{len(jobs)}] {job.take}")
            progress.start_stage(f"Waiting for {job.take}")
            outcome = next(outcomes) if outcomes else _run_catching_errors(job, progress)
        name = identify_take(job).name
        if isinstance(outcome, Failure):
            message = outcome.message.removeprefix(f"{job.take}: ")
            rows.append(BatchRow(str(job.take), name, "failed", error=message))
            lines = outcome.trace.splitlines() or [f"mvps: error: {job.take}: {message}"]
            status = CRASHED if outcome.trace else status or BAD_INPUT
        else:
            label = "reused" if outcome.is_reused else "done"
            rows.append(BatchRow(str(job.take), name, label, outcome.directory, outcome.record))
            problems = *describe_warnings(outcome.record), *outcome.notices
            lines = [f"WARNING: {job.take}: {line}" for line in problems]
            print_lines(*(() if quiet else outcome.messages))
        print_lines(*lines, file=sys.stderr)
    if outcomes:
        next(outcomes, None)  # lets joblib finish
    index_path = _write_batch_files(root, rows)
    if not quiet:
        print_lines("", f"Open {index_path} to check the results.", *format_batch_table(rows))
    return status


def _run_catching_errors(
    job: Job, progress: Progress | None = None, excluded: Collection[Path] = ()
) -> JobResult | Failure:
    try:
        return run_job(job, progress, True, excluded)
    except InputError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(repr(error), traceback.format_exc())


def _run_on_workers(jobs: Sequence[Job], root: Path) -> Iterator[JobResult | Failure]:
    """The outcomes in order. Directories are reserved first, so that their names do not depend
    on which worker starts first."""
    root, reserved, tasks = root.absolute(), list[Path](), []
    for job in jobs:
        excluded = frozenset(reserved)
        reserved.append(next(iterate_default_directories(root, identify_take(job), excluded)))
        is_result = is_result_directory(job.take_paths[0])
        job = _make_paths_absolute(job if is_result else replace(job, out=root))
        tasks.append(partial(_run_catching_errors, job, None, excluded))
    return run_tasks(tasks)


def _make_paths_absolute(job: Job) -> Job:
    """A worker has its own working directory."""
    paths: dict[str, Any] = {k: v.absolute() for k, v in vars(job).items() if isinstance(v, Path)}
    if job.skeleton and Path(job.skeleton).is_file():
        paths["skeleton"] = str(Path(job.skeleton).absolute())
    return replace(job, **paths)


def _write_batch_files(root: Path, rows: Sequence[BatchRow]) -> Path:
    """Write batch.csv and index.html, and return the latter's path."""
    rows = [
        row._replace(
            directory=row.directory and Path(os.path.relpath(row.directory, root)),
            error=remove_absolute_paths(row.error),
        )
        for row in rows
    ]
    contents = {"batch.csv": encode_batch_table(rows), "index.html": render_batch_index(rows)}
    with lock_directory(root, Progress()), begin_transaction(root) as transaction:
        digests = {}
        with suppress(OSError, ValueError, TypeError):
            digests = dict(json.loads((root / _DIGESTS_FILE).read_bytes()))
        for name, content in contents.items():
            name = find_unused_name(root, name, digests)
            digests[name] = transaction.write(name, content)
        transaction.write(_DIGESTS_FILE, json.dumps(digests).encode())
    return root / name
