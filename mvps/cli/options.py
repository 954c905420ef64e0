"""The options of ``python -m mvps.run``. Nothing slow is imported, so --help is quick."""

from __future__ import annotations

import argparse
import math
import re
import textwrap
from pathlib import Path
from typing import NoReturn

from mvps import __version__
from mvps.export.formats import EXPORT_FORMATS
from mvps.runtime.errors import InputError

_DESCRIPTION = (
    "Estimate tracked 3D skeletons from a take, a data set or, with neither, a rendered scene."
)
_EXPORT_NAMES = (*EXPORT_FORMATS, "html")
_EXAMPLES = """examples:
  python -m mvps.run                        try it on a rendered scene
  python -m mvps.run walk                   writes results/walk/report.html
  python -m mvps.run walk --frames 0:100    a preview of a long take
  python -m mvps.run takes --out day1       many takes; skips finished ones
  python -m mvps.run a.mp4 b.mp4 --calibration rig.toml
  python -m mvps.run results/walk --export trc --person main
                                            for OpenSim, from finished poses

The exit status is 0 on success and 2 on bad input."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parse_smoothing(text: str) -> str | float:
    if text in ("auto", "none"):
        return text
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected auto, none or a cut-off in Hz, not {text!r}")


def _parse_offsets(text: str) -> dict[str, float]:
    offsets: dict[str, float] = {}
    for item in text.strip(", ").split(","):
        match = re.fullmatch(r"\s*(\S.*?)\s*=\s*([-+]?\d{1,9}(\.\d+)?)\s*", item)
        if match is None:
            raise argparse.ArgumentTypeError(
                f"expected a camera and a number of frames, such as cam1=-6, not {item!r}"
            )
        if match[1] in offsets:
            raise argparse.ArgumentTypeError(f"camera {match[1]} is named twice")
        offsets[match[1]] = float(match[2]) if match[3] else int(match[2])
    return offsets


def _parse_exports(text: str) -> tuple[str, ...]:
    formats = tuple(text.lower().replace(",", " ").split())
    if not formats or not set(formats) <= set(_EXPORT_NAMES):
        raise argparse.ArgumentTypeError(
            f"expected some of {','.join(_EXPORT_NAMES)}, not {text!r}"
        )
    return formats


def _parse_people(text: str) -> str | tuple[int, ...]:
    if text == "main":
        return text
    if not re.fullmatch(r"\s*\d{1,9}(\s*,\s*\d{1,9})*\s*", text):
        raise argparse.ArgumentTypeError(f"expected main, or numbers such as 0,2, not {text!r}")
    return tuple(sorted(set(map(int, text.split(",")))))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m mvps.run",
        usage="%(prog)s [TAKE ... | --dataset NAME] [options]",
        description=textwrap.fill(_DESCRIPTION, 78),
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mvps {__version__}")
    add = parser.add_argument
    add(
        "takes",
        nargs="*",
        type=Path,
        metavar="TAKE",
        help="a directory with a calibration and videos/, images/ or keypoints/; a project of "
        "Pose2Sim, Anipose, OpenCap, EasyMocap, Caliscope or Panoptic; a directory of takes; a "
        "video for each camera, with --calibration; or a result's directory, to export or smooth",
    )
    add("--dataset", choices=("shelf", "campus", "cooking"), help="run a data set's test frames")

    add = parser.add_argument_group("input").add_argument
    add("--root", type=Path, metavar="DIR", help="the data set (default: in $MVPS_DATA or ./data)")
    add("--calibration", type=Path, metavar="FILE", help="default: the take's, else from people")
    add(
        "--views",
        metavar="NAME,NAME",
        help="the cameras to use (default: all that were filmed); "
        "CAMERA=FILE pairs a camera with files of another name",
    )
    add("--trial", metavar="NAME", help="the trial to run, where the directory holds several")
    add("--frames", metavar="START:STOP", help="a half-open range of frame numbers")
    add("--unit", choices=("m", "cm", "mm"), help="the calibration's unit")
    add("--fps", type=float, metavar="N", help="default: the videos' frame rate, else 25")
    add(
        "--rotate",
        metavar="CAMERA=DEGREES,...",
        help="how far footage is turned clockwise from how it was calibrated: 90, 180 or 270; "
        "a bare number applies to every camera",
    )
    add(
        "--keypoint-size",
        metavar="footage|calibration|WxH",
        help="the images that the keypoints were found in, where that is not clear",
    )
    add(
        "--sync",
        metavar="frames|time",
        help="pair the cameras' frames by number or by time, where their rates differ",
    )
    add(
        "--offsets",
        type=_parse_offsets,
        metavar="CAMERA=FRAMES,...",
        help="with cam1=6, cam1's frame n+6 is the others' frame n (default: found by auto)",
    )

    add = parser.add_argument_group("estimation").add_argument
    add(
        "--evidence",
        metavar="NAME",
        help="keypoints, mrpnet, pixels, mediapipe, onnx (with --model FILE.onnx) or an installed "
        "detector's name (default: keypoints if there are any, else the best model for video)",
    )
    add(
        "--adapt",
        choices=("none", "rt", "sim", "rt+sim", "auto"),
        default="auto",
        help="learn the scene without labels: rt retrains the part classifiers, sim compares with "
        "key-frames, and auto, the default, also corrects the cameras' timing and calibration",
    )
    add("--skeleton", metavar="NAME|FILE", help="the joints to estimate, or the detector's")
    add("--model", type=Path, metavar="FILE", help="from mvps.train (default: the shipped model)")
    add(
        "--smooth",
        type=_parse_smoothing,
        metavar="auto|none|HZ",
        help="default: auto; changing it reuses a finished result's tracks",
    )

    add = parser.add_argument_group("workers, for many takes or a long one").add_argument
    add("--jobs", type=int, default=1, metavar="N", help="processes on this machine (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")

    add = parser.add_argument_group("output").add_argument
    add("--truth", type=Path, metavar="FILE", help="labels to score by (default: TAKE/truth.npz)")
    add(
        "--protocol",
        metavar="NAME",
        help="PCP: limb (default for a take), strict, upper, shelf, campus or amin",
    )
    add("--out", type=Path, metavar="DIR", help="default: results/<name of the take>")
    add(
        "--export",
        type=_parse_exports,
        default=(),
        metavar=",".join(_EXPORT_NAMES),
        help="also write these; finished poses from the same inputs are reused. html is the report "
        "with its footage embedded",
    )
    add(
        "--person",
        type=_parse_people,
        metavar="N,N|main",
        help="people to export: main is the one seen best for longest (default: everybody)",
    )
    add(
        "--up",
        choices=("x", "y", "z", "-x", "-y", "-z"),
        metavar="AXIS",
        help="the vertical for TRC and C3D, as --up=z or --up=-y (default: from the scene)",
    )
    add(
        "--footage",
        type=Path,
        nargs="+",
        metavar="TAKE",
        help="where a result's take is, if it has moved or the result is from another machine",
    )
    add("--force", action="store_true", help="estimate again where a result would be reused")
    add("--quiet", "-q", action="store_true", help="print only errors and warnings")
    return parser
