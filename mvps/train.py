"""Train a model for pixels: on a data set's training split, a labelled take or photographs."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mvps.runtime.command import print_lines, run_command
from mvps.runtime.errors import InputError

if TYPE_CHECKING:
    from mvps.core.labelled import LabelledImage
    from mvps.training.context import TrainingData

_LSP_CREDIT = "Leeds Sports Pose, images 1-1000, labelled by Johnson and Everingham (BMVC 2010)"
_MOTION_CREDIT = "motion from mocap.cs.cmu.edu, funded by NSF EIA-0196217"


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mvps.train", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("take", nargs="?", type=Path, metavar="TAKE", help="with a truth.npz")
    source.add_argument("--dataset", choices=["lsp", "shelf", "campus", "cooking"])
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="where to write the model")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add("--root", type=Path, metavar="DIR", help="the data set's directory")
    add("--truth", type=Path, metavar="FILE", help="a take's labels (default: TAKE/truth.npz)")
    add("--calibration", type=Path, metavar="FILE")
    add("--views", metavar="NAME,NAME")
    add("--frames", metavar="START:STOP")
    add("--unit", choices=["m", "cm", "mm"], help="of the calibration")
    add("--photos", type=Path, nargs="+", default=[], metavar="FILE", help="COCO keypoint files")
    add("--backgrounds", type=Path, metavar="DIR", help="photographs without people")
    add("--motion", type=Path, metavar="FILE", help="cmu_30hz.npz, to pose the renderings")
    add("--effort", type=float, default=1.0, help="scales the crops and the trees (default: 1)")
    add("--no-renderings", action="store_true", help="learn from the labelled images alone")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=-1, help="threads of a process (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")
    return parser


def _build_training_data(options: argparse.Namespace) -> TrainingData:
    from mvps.datasets import find_dataset, load_dataset, load_lsp, load_truth, lsp
    from mvps.io.files import resolve_child
    from mvps.io.npz import load_poses
    from mvps.io.take_directory import load_take
    from mvps.training.context import TrainingData
    from mvps.training.photos import read_photo_credit
    from mvps.training.takes import extract_labelled_images

    if not (options.take or options.dataset or options.photos):
        raise InputError("give a TAKE, --dataset or --photos to train on")
    photo_files = tuple(path.absolute() for path in options.photos)
    read_examples: Callable[[], Sequence[LabelledImage]]
    rig = {key: getattr(options, key) for key in ("frames", "calibration", "unit")}
    if options.dataset == "lsp":
        read_examples, credit = (
            partial(load_lsp, lsp.HOME.find(options.root).absolute(), "train"),
            _LSP_CREDIT,
        )
    elif name := options.dataset:
        root = find_dataset(name, options.root)[1].absolute()
        take = load_dataset(name, root, "train", options.views, **rig)
        truth = load_truth(name, root, "train", **rig)
        read_examples, credit = (
            partial(extract_labelled_images, take, truth),
            f"{name}'s training frames",
        )
    elif options.take is None:
        read_examples, credit = tuple, ""
    else:
        take = load_take(options.take, views=options.views, evidence="pixels", **rig)
        truth = load_poses(options.truth or resolve_child(options.take, "truth.npz"))
        read_examples, credit = (
            partial(extract_labelled_images, take, truth),
            f"the take {take.name}",
        )
    credit = "; ".join(filter(None, [credit, *map(read_photo_credit, photo_files)]))
    credit += "" if options.no_renderings else "; rendered people"
    credit += f"; {_MOTION_CREDIT}" if options.motion else ""
    return TrainingData(read_examples, credit, options.motion, options.backgrounds, photo_files)


def _run_training(options: argparse.Namespace) -> None:
    from mvps.evidence.parts.model_file import save_model
    from mvps.training.context import TrainingBudget
    from mvps.training.pipeline import train_model
    from mvps.workers import workers

    # Validated first, since training takes minutes.
    if options.out.is_dir() or (options.out.exists() and not options.overwrite):
        raise InputError(f"{options.out}: exists; name another file, or pass --overwrite")
    if not os.access(next(p for p in options.out.absolute().parents if p.exists()), os.W_OK):
        raise InputError(f"{options.out}: its directory is not writable")
    if options.seed < 0 or not options.jobs:
        raise InputError("--seed must not be negative, and --jobs must not be 0")
    budget, started = (
        TrainingBudget().scaled(options.effort, not options.no_renderings),
        time.monotonic(),
    )

    def report(message: str) -> None:
        print_lines(f"{time.monotonic() - started:5.0f} s  {message}")

    with workers(scheduler=options.scheduler):
        model = train_model(
            _build_training_data(options), budget, options.seed, options.jobs, report
        )
    save_model(model, options.out)
    report(f"wrote {options.out}, for {' and '.join(model.spatial)}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_build_parser().parse_args(arguments))
    # A worker has a working directory of its own.
    options |= {key: path.absolute() for key, path in options.items() if isinstance(path, Path)}
    return run_command(partial(_run_training, argparse.Namespace(**options)))


if __name__ == "__main__":
    sys.exit(main())
