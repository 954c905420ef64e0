"""``python -m mvps.calibrate``. Slow modules are imported late, so that --help is quick."""

from __future__ import annotations

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mvps.runtime.command import print_lines
from mvps.runtime.errors import InputError, ResultWarning
from mvps.runtime.progress import Progress, announce_compilation

if TYPE_CHECKING:
    from mvps.rig.calibration.board.specification import Board

_EXAMPLES = """examples:
  python -m mvps.calibrate board --board charuco --squares 4x5 --square-mm 54 --out rig.toml
  python -m mvps.calibrate walk --people --height 1.82 --out walk/calibration.toml

Without --board and --people, a board that the take's charuco.toml or config.toml describes is
used, or else the people. The exit status is 0 on success and 2 on bad input."""
_API_OPTIONS = "height size intrinsics lens unit views frames fps trial".split()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m mvps.calibrate",
        description="Calibrate a take's cameras, from a board or from the people in it.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("take", type=Path, metavar="TAKE", help="a directory of videos, images or keypoints")
    add("--out", type=Path, required=True, metavar="FILE.toml", help="FILE.html is written too")
    add("--force", action="store_true", help="replace those files if they exist")
    add("--intrinsics", type=Path, metavar="FILE|DIR", help="a calibration, or board footage")
    add("--unit", choices=["m", "cm", "mm"], default="m", help="of the output (default: m)")
    add("--views", metavar="NAME,NAME", help="only these cameras")
    add("--frames", metavar="START:STOP", help="only these frames")
    add("--fps", type=float, help="the frame rate, where no file gives it")
    add("--trial", metavar="NAME", help="one of several in the directory")
    add("--quiet", action="store_true", help="print only warnings and errors")
    add = parser.add_argument_group("from a board").add_argument
    add("--board", dest="kind", type=str.lower, choices=["charuco", "checker"])
    add("--squares", type=_parse_dimensions, metavar="4x5", help="not corners; either way round")
    add("--square-mm", type=float, metavar="MM", help="a square's side, as printed")
    add("--marker-mm", type=float, metavar="MM", help="a marker's side (default: measured)")
    add("--lens", choices=["auto", "standard", "fisheye"], default="auto", help="default: auto")
    add = parser.add_argument_group("from people").add_argument
    add("--people", action="store_true")
    add("--height", type=float, metavar="METRES", help="the main person's (default: 1.70)")
    add("--size", type=_parse_dimensions, metavar="WxH", help="in pixels, without footage")
    return parser


def run_calibration(arguments: Sequence[str] | None) -> None:
    options = build_parser().parse_args(arguments)
    page_path = options.out.with_suffix(".html") if options.out.name else options.out
    _check_output(options.out, page_path, options.force)
    board = _select_board(options)

    from mvps.io.anipose import encode_calibration
    from mvps.io.files import write_files
    from mvps.report.calibration import render_calibration_page, summarise_calibration
    from mvps.rig.calibration.api import calibrate_cameras

    with (
        closing(Progress(not options.quiet)) as progress,
        announce_compilation(progress),
        warnings.catch_warnings(action="ignore", category=ResultWarning),  # they are notes too
    ):
        values = {name: getattr(options, name) for name in _API_OPTIONS}
        result = calibrate_cameras(options.take, board, progress=progress, **values)
    _check_output(options.out, page_path, options.force)  # another run may have finished since
    write_files(
        {
            page_path: render_calibration_page(result, options.take.resolve().name),
            options.out: encode_calibration(result.cameras, result.unit, result.warning),
        }
    )
    if options.quiet:
        print_lines(*(f"WARNING: {message}" for _, message in result.findings), file=sys.stderr)
    else:
        print_lines(*summarise_calibration(result), f"Wrote {options.out} and {page_path}.")


def _parse_dimensions(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,6})\s*[xX×,*]\s*(\d{1,6})\s*", text)):
        raise argparse.ArgumentTypeError(f"expected two whole numbers, as in 4x5, got {text!r}")
    return int(match[1]), int(match[2])


def _check_output(path: Path, page_path: Path, force: bool) -> None:
    if path.suffix.lower() != ".toml":
        raise InputError(f"--out must name a .toml file, got {path}")
    for target in (path, page_path):
        if target.is_dir():
            raise InputError(f"{target}: is a directory; name another file with --out")
        if os.path.lexists(target) and not force:
            raise InputError(f"{target}: exists; name another file with --out, or pass --force")
    parent = next(parent for parent in path.absolute().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{path}: its directory cannot be written to")


def _select_board(options: argparse.Namespace) -> Board | None:
    """The options override the take's own description of its board."""
    from mvps.rig.calibration.board.specification import Board, find_board

    flags = {"kind": "--board", "squares": "--squares", "square_mm": "--square-mm"}
    values = {
        key: value for key in (*flags, "marker_mm") if (value := getattr(options, key)) is not None
    }
    if options.people or options.height is not None:
        if values:
            raise InputError("--people and --height are not allowed with a board's options")
        return None
    if not flags.keys() <= values.keys() and (described := find_board(options.take)):
        values = asdict(described) | values
    if values and (missing := [flag for key, flag in flags.items() if key not in values]):
        raise InputError(f"a board needs {' and '.join(missing)}")
    return Board(**values) if values else None
