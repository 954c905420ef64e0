"""One thread for each core, shared by the work of a frame and by reading the frames to come.

The calling thread is one of them. With more threads than cores the system would leave two on one
core while another idles, and frames would be read just when there is no time for it.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

Result = TypeVar("Result")
_Queue: TypeAlias = deque[tuple[Callable[[], Any], Future[Any]]]


class _ThreadState(threading.local):
    """A task must not run a queued prefetch: that could be its own successor, and deadlock."""

    task_depth = 0


_thread_state = _ThreadState()


class _Pool:
    def __init__(self) -> None:
        import joblib  # slow to import, and loading a take does not need it

        thread_count = joblib.cpu_count() - 1
        self._executor = ThreadPoolExecutor(thread_count) if thread_count else None
        # Once it has freed a block this large, glibc keeps as much: frames cause no page faults.
        np.empty(30 * 2**20, np.uint8)
        self.foreground: _Queue = deque()
        self.prefetch: _Queue = deque()

    def submit(self, task: Callable[[], Result], queue: _Queue) -> Future[Result]:
        queue.append((task, future := Future[Result]()))
        if self._executor:
            self._executor.submit(_run_next_task, self.foreground, self.prefetch)
        return future


@cache
def _pool(process_id: int) -> _Pool:
    """One for each process, as a fork has none of its parent's threads."""
    return _Pool()


def _run_next_task(*queues: _Queue) -> bool:
    """False if there is no task to run."""
    for queue in queues:
        with suppress(IndexError):
            task, future = queue.popleft()
            break
    else:
        return False
    if future.set_running_or_notify_cancel():
        _thread_state.task_depth += 1
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
            if not isinstance(error, Exception):  # KeyboardInterrupt propagates at once
                raise
        finally:
            _thread_state.task_depth -= 1
    return True


def _run_until_done(future: Future[Result], *queues: _Queue) -> Result:
    while not future.done() and _run_next_task(*queues):
        pass
    return future.result()


def map_in_threads(function: Callable[..., Result], *arguments: Iterable[Any]) -> Iterator[Result]:
    """``map`` on every core. Unlike a pool's own, it can be copied to another process."""
    pool, calls = _pool(os.getpid()), zip(*arguments, strict=False)
    futures = [pool.submit(partial(function, *call), pool.foreground) for call in calls]
    queues = [pool.foreground] if _thread_state.task_depth else [pool.foreground, pool.prefetch]
    try:
        return iter([_run_until_done(future, *queues) for future in futures])
    finally:
        for future in futures:
            future.cancel()


def submit_prefetch(task: Callable[[], Result]) -> Future[Result]:
    """Queue a task, in order, for an idle thread or for :func:`get_result`."""
    if _thread_state.task_depth:
        _run_next_task(deque([(task, future := Future[Result]())]))
        return future
    pool = _pool(os.getpid())
    return pool.submit(task, pool.prefetch)


def get_result(future: Future[Result]) -> Result:
    """The result of a task from :func:`submit_prefetch`."""
    return _run_until_done(future, _pool(os.getpid()).prefetch)
