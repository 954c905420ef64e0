"""Calibrate a take's cameras, from a board or from the people in it."""

import sys
from collections.abc import Sequence
from functools import partial

from mvps.cli.calibrate import run_calibration
from mvps.runtime.command import run_command


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(partial(run_calibration, arguments))


if __name__ == "__main__":
    sys.exit(main())
