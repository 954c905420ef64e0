"""Progress on standard error: a bar on a terminal, and periodic lines in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from mvps.runtime.command import print_lines

LOG_INTERVAL = 20.0  # seconds between lines where standard error is not a terminal
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} frames, {remaining} left"


class Progress:
    """The current stage of a command. An ``enabled`` instance must be closed."""

    def __init__(self, enabled: bool = False) -> None:
        self.enabled = enabled
        self._is_terminal = enabled and sys.stderr.isatty()
        self._bar: Any = None
        self._text, self._done, self._total = "Starting", 0, 0
        self._pass_count = 0
        self._closed = threading.Event()
        if enabled and not self._is_terminal:
            threading.Thread(target=self._log_periodically, daemon=True).start()

    def start_stage(self, text: str, total: int | None = None) -> None:
        """Start a bar over ``total`` frames or, without a total, show only ``text``."""
        self._clear_bar()
        self._text, self._done, self._total = text, 0, total or 0
        if self._is_terminal:
            from tqdm import tqdm

            layout = _BAR_FORMAT if total else "{desc} ..."
            self._bar = tqdm(
                desc=text, total=total, bar_format=layout, leave=False, dynamic_ncols=True
            )

    def update(self, done: int) -> None:
        self._done = done
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def update_estimation(self, done: int, total: int) -> None:
        """The callback for :func:`mvps.estimate`, which restarts its count in each pass."""
        if total != self._total or done <= self._done:
            self._pass_count += 1
            suffix = f", pass {self._pass_count}" if self._pass_count > 1 else ""
            self.start_stage(f"Estimating{suffix}", total)
        self.update(done)
        if done == total:
            self.start_stage("Smoothing, checking and adapting")

    def print_message(self, text: str, file: Any = None) -> None:
        """Print a line above the bar."""
        if self.enabled:
            with nullcontext() if self._bar is None else self._bar.external_write_mode():
                print_lines(text, file=file)

    def close(self) -> None:
        self._closed.set()
        self._clear_bar()

    def _clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _log_periodically(self) -> None:
        start_time = time.monotonic()
        while not self._closed.wait(LOG_INTERVAL):
            count = f": {self._done}/{self._total} frames" if self._total else ""
            elapsed = time.monotonic() - start_time
            print_lines(f"[{elapsed:.0f} s] {self._text}{count}", file=sys.stderr)


@contextmanager
def announce_compilation(progress: Progress) -> Iterator[None]:
    """Print one message if a kernel is not in Numba's cache."""
    from numba.core import event

    class CompilationListener(event.Listener):
        is_announced = False

        def on_start(self, compilation: Any) -> None:
            module = compilation.data["dispatcher"].py_func.__module__
            if not self.is_announced and module.startswith("mvps."):
                self.is_announced = True
                progress.print_message("Compiling for this machine. Later runs skip this.")

        def on_end(self, compilation: Any) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield
