"""Train, adapt, evaluate, run and export MRP-Net."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from deep import require_extra
from deep.variants import TRUSTED_FRACTION, VARIANTS
from mvps.runtime.command import print_lines, run_command


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m deep", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="from ImageNet, on rendered or labelled people")
    detector = commands.add_parser("train-detector", help="the per-view person detector")
    adapt = commands.add_parser("adapt", help="to unlabelled images, a video or a take")
    evaluate = commands.add_parser(
        "evaluate", help="on a labelled directory, or a take's truth.npz"
    )
    predict = commands.add_parser("predict", help="a 3D pose and its uncertainty, from one view")
    export = commands.add_parser("export", help="to ONNX, which runs without PyTorch")

    adapt.add_argument("target", type=Path, help="a directory of images, a video or a take")
    evaluate.add_argument("labelled", type=Path, metavar="DIR")
    predict.add_argument("input", type=Path, metavar="IMAGE|VIDEO")
    for command in (adapt, evaluate, predict, export):
        command.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped one")
    for command in (train, adapt, evaluate):
        text = "holds backgrounds/ and cmu_mocap/ (default: drawn walls and a procedural walk)"
        command.add_argument("--data", type=Path, metavar="DIR", help=text)
    for command, steps, batch in ((train, 6000, None), (adapt, 150, 8)):
        add = command.add_argument
        add("--source", type=Path, metavar="DIR", help="a labelled directory (default: renderings)")
        add("--steps", type=_parse_count, default=steps, help="default: %(default)s")
        add(
            "--batch",
            type=_parse_count,
            default=batch,
            help=f"default: {batch or '16; 320 with --teacher'}",
        )
    for command in (train, detector, adapt, export):
        add, suffix = command.add_argument, ".onnx" if command is export else ".safetensors"
        add("--out", type=Path, required=True, metavar="FILE", help=f"the model, as {suffix}")
        add("--overwrite", action="store_true", help="replace --out if it exists")
    for command in (train, detector, adapt):
        command.add_argument("--seed", type=_parse_count, default=0)

    add = train.add_argument
    add("--variant", choices=VARIANTS, help="default: compact; standard with --teacher")
    add("--backbone", metavar="NAME|DIR", help="a transformers ResNet (default: the variant's)")
    add("--source-steps", type=_parse_count, default=2000, help="before those with hidden joints")
    add("--lsp", action="store_true", help="also learn from the training half of DATA/lsp")
    add("--teacher", metavar="NAME|DIR", help="a DINOv2 to fine-tune on DATA/photos and distil")
    add = detector.add_argument
    text = "holds photos/, backgrounds/ and cmu_mocap/"
    add("--data", type=Path, required=True, metavar="DIR", help=text)
    add("--lsp", action="store_true", help="also learn from the training half of DATA/lsp")
    text = "a detector to continue, or an MRP-Net to start from (default: the shipped one)"
    add("--model", type=Path, metavar="FILE", help=text)
    add("--batch", type=_parse_count, default=8, help="default: %(default)s")
    for command, prefix in ((train, "with --teacher, "), (detector, "")):
        add = command.add_argument
        add("--minutes", type=float, default=25, help=f"{prefix}the training time; default: 25")
        text = f"{prefix}the most images from each collection; default: %(default)s"
        add("--photos", type=_parse_count, default=10000, help=text)
        text = f"{prefix}the number of rendered people; default: %(default)s"
        add("--renderings", type=_parse_count, default=20000, help=text)
    add = export.add_argument
    add("--int8", action="store_true", help="quantise the convolutions; needs --data")
    add("--data", type=Path, metavar="DIR", help="holds photos/, backgrounds/ and cmu_mocap/")
    add = adapt.add_argument
    add("--method", choices=("joint", "pose", "dann"), default="joint", help="default: joint")
    add(
        "--share",
        type=float,
        default=TRUSTED_FRACTION,
        help="the trusted fraction; default: %(default)s",
    )
    add = evaluate.add_argument
    add("--before", type=Path, metavar="FILE", help="another model, to show beside this one")
    add("--histograms", type=Path, metavar="PNG", help="draw the uncertainties")
    predict.add_argument("--out", type=Path, metavar="DIR", help="default: results/<input's name>")
    for command in (train, detector, adapt, predict):
        command.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _run_command(options: argparse.Namespace) -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    require_extra()
    from deep import commands

    print_lines(
        *getattr(commands, f"run_{options.command}".replace("-", "_"))(options).splitlines()
    )


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(partial(_run_command, _build_parser().parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
