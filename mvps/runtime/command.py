"""Printing and exit statuses, shared by every command."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import TextIO

from mvps.runtime.errors import InputError, ResultWarning

CRASHED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_lines(*lines: str, file: TextIO | None = None) -> None:
    """Print without control characters, which a name from an input file may contain.

    Output to a closed pipe, as in ``| head``, is discarded, so that the command completes.
    """
    file = file or sys.stdout
    try:
        for line in lines:
            print(_CONTROL_CHARACTERS.sub(" ", line), file=file, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), file.fileno())


def run_command(command: Callable[[], int | None]) -> int:
    """Return the exit status. Bad input or an interruption prints one line and no traceback."""
    # The decoders' log messages would obscure the line that names the file and the cause.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # mvps has a thread for each core
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Commands print these notes themselves.
        with warnings.catch_warnings(action="ignore", category=ResultWarning):
            return command() or 0
    except InputError as error:
        print_lines(f"mvps: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print_lines("mvps: interrupted", file=sys.stderr)
        return INTERRUPTED
