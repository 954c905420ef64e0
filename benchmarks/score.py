"""Score a result, of mvps or of another method.

python benchmarks/score.py results/shelf/poses.npz --dataset shelf
python benchmarks/score.py results/balance/poses.npz --truth takes/balance/truth.npz
python benchmarks/score.py predictions.mat --dataset lsp
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mvps.datasets import DATASETS, cooking, find_dataset, load_truth
from mvps.datasets.lsp import load_lsp_joints, load_lsp_predictions
from mvps.io.frames import FrameSet
from mvps.io.npz import load_poses
from mvps.metrics import PROTOCOLS, pcp_2d, score
from mvps.report.summary import describe_pcp, describe_scores
from mvps.runtime.errors import InputError


def score_lsp(options: argparse.Namespace) -> dict[str, Any]:
    labels = load_lsp_joints(options.root, "test", observer_centric=not options.person_centric)
    pcp = asdict(pcp_2d(load_lsp_predictions(options.result), labels))
    pcp["protocol"] += ", person-centric" if options.person_centric else ", observer-centric"
    return pcp


def score_poses(options: argparse.Namespace) -> dict[str, Any]:
    poses = load_poses(options.result)
    if options.truth:
        truth = load_poses(options.truth)
        truth = truth.select(FrameSet.parse(options.frames).contains(truth.frame))
    else:
        truth = load_truth(options.dataset, options.root, frames=options.frames)
    scores = score(poses, truth, options.protocol)
    if options.dataset == "cooking":
        folder = find_dataset(options.dataset, options.root)[1]
        scores["pcp_by_camera"] = cooking.score_cameras(
            poses, folder, options.protocol or "upper", truth.frame
        )
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("result", type=Path, help="a poses.npz, or for LSP a .mat or .npy")
    labels = parser.add_mutually_exclusive_group(required=True)
    labels.add_argument("--dataset", choices=[*DATASETS, "lsp"])
    labels.add_argument("--truth", type=Path, metavar="FILE")
    parser.add_argument("--root", type=Path, metavar="DIR")
    parser.add_argument("--protocol", choices=PROTOCOLS)
    parser.add_argument("--frames", metavar="START:STOP", help="default: every test frame")
    parser.add_argument("--person-centric", action="store_true", help="LSP's sides")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        scores = score_lsp(options) if options.dataset == "lsp" else score_poses(options)
    except InputError as error:
        parser.exit(2, f"{error}\n")
    lines = describe_pcp(scores) if options.dataset == "lsp" else describe_scores(scores)
    print(json.dumps(scores, indent=2) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
