"""Tasks larger than a frame, on joblib's workers. No task outlives the process that started it."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import joblib

from mvps.runtime.errors import InputError, ResultWarning, import_extra

Result = TypeVar("Result")

_CONNECTION_TIMEOUT = 10  # seconds for a scheduler to answer, and again for its first worker
_CANCELLATION_INTERVAL = 0.2  # seconds between checks of a Dask task's state


class TaskCancelled(BaseException):
    """Raised in a Dask task whose client was interrupted or killed."""


def has_multiple_workers() -> bool:
    """Whether :func:`run_tasks` has several workers."""
    return bool(joblib.effective_n_jobs(None) > 1)


def is_serialisable(task: object) -> bool:
    """False if it holds something local to this process, such as a detector's session."""
    try:
        pickle.dumps(joblib.wrap_non_picklable_objects(task))
    except (TypeError, pickle.PicklingError):
        return False
    return True


def run_tasks(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The results in order, from the workers of the current ``joblib.parallel_config``.

    Each task holds its own data. Dask would send arguments to one worker ahead of time, and lose
    them if that worker died.
    """
    parallel = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    results = parallel(joblib.delayed(_WorkerTask(task))() for task in tasks)
    try:
        for result in results:  # noqa: UP028 - ``yield from`` would close it with a warning
            yield result
    finally:
        with warnings.catch_warnings(action="ignore"):  # about the tasks that are abandoned
            results.close()


class _WorkerTask:
    """A task that starts threads, but no further workers."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self._task, self._submitter_pid = task, os.getpid()

    def __call__(self) -> Any:
        if os.getpid() != self._submitter_pid:  # the submitter reports the notes
            warnings.simplefilter("ignore", ResultWarning)
        with joblib.parallel_config("threading", n_jobs=1), _raise_on_cancellation():
            return self._task()


@contextmanager
def _raise_on_cancellation() -> Iterator[None]:
    """Dask marks a running task as cancelled, but lets it run to its end."""
    worker = None
    if "distributed" in sys.modules:
        with suppress(ValueError):  # not on a worker
            worker = sys.modules["distributed"].get_worker()
    if worker is None:
        yield
        return
    task = worker.state.tasks[worker.get_current_task()]
    thread_id, finished = ctypes.c_ulong(threading.get_ident()), threading.Event()

    def watch_task() -> None:
        while not finished.wait(_CANCELLATION_INTERVAL):
            if task.state == "cancelled":
                exception = ctypes.py_object(TaskCancelled)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, exception)
                return

    watcher = threading.Thread(target=watch_task, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@cache
def _get_parent_pipe() -> tuple[Any, Any]:
    """Only this process holds the writing end, so the reading end is closed when it exits."""
    return multiprocessing.Pipe(duplex=False)


def _exit_with_parent(reader: Any) -> None:
    def wait_and_exit() -> None:
        with suppress(EOFError, OSError):
            reader.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Distribute the enclosed work over ``jobs`` processes, or over a Dask scheduler's workers."""
    if jobs < 1 or (scheduler is not None and jobs > 1):
        raise InputError("--jobs must be 1 or more, and is not allowed with --scheduler")
    if scheduler is None:
        watchdog = {"initializer": _exit_with_parent, "initargs": _get_parent_pipe()[:1]}
        with joblib.parallel_config("loky", n_jobs=jobs, **watchdog):
            yield
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECTION_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler!r}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECTION_TIMEOUT)
        except TimeoutError as error:
            raise InputError(f"the Dask scheduler at {scheduler!r} has no workers") from error
        with joblib.parallel_config("dask", n_jobs=-1):
            yield
