"""Render a scene to a new directory: a take, or a stand-in for Shelf, Campus or MPII Cooking."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mvps.runtime.command import print_lines, run_command
from mvps.runtime.errors import InputError
from mvps.synthetic.motion import load_mocap
from mvps.synthetic.scenery import load_backgrounds
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import (
    FIRST_TEST_FRAME,
    select_stand_in_frames,
    write_stand_in,
    write_take,
)

_MAX_FRAMES = 10_000


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m mvps.synthetic", description=__doc__)
    add = parser.add_argument
    add("name", choices=SETTINGS)
    add("out", type=Path, help="a new or empty directory")
    add("--frames", type=int, default=25, metavar="N", help="default: 25")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="holds cmu_mocap/ and backgrounds/ (default: a procedural walk and drawn walls)",
    )
    add("--images", action="store_true", help="write a take as JPEG images, not videos")
    return run_command(partial(_render_scene, parser.parse_args(arguments)))


def _render_scene(options: argparse.Namespace) -> None:
    name, data, stand_in = options.name, options.data, options.name in FIRST_TEST_FRAME
    if not 1 <= options.frames <= _MAX_FRAMES:
        raise InputError(f"--frames must be 1 to {_MAX_FRAMES}, not {options.frames}")
    motion = load_mocap(data / "cmu_mocap" / "cmu_30hz.npz") if data else None
    backgrounds = load_backgrounds(data / "backgrounds") if data else []
    frames = select_stand_in_frames(name, options.frames) if stand_in else options.frames
    scene = stage(name, frames, options.seed, motion, backgrounds)
    if stand_in:
        write_stand_in(scene, options.out)
    else:
        write_take(scene, options.out, videos=not options.images)
    print_lines(
        f"Rendered {len(scene.frames)} frames of {len(scene.cameras)} cameras to {options.out}"
    )


if __name__ == "__main__":
    sys.exit(main())
