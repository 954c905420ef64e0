"""Strict PCP of the single-view model on LSP's test half, observer-centric."""

import argparse
import time

import numpy as np

import mvps
from mvps.datasets.lsp import load_lsp_joints
from mvps.evidence.parts.model_file import load_model
from mvps.evidence.parts.single import estimate_image_pose

SCALES = (
    78,
    85,
    93,
)  # pixels a metre: about the 15th, 50th and 85th percentile of LSP's training half


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="LSP's folder (default: $MVPS_DATA/lsp)")
    parser.add_argument("--model", help="default: the shipped model")
    options = parser.parse_args()
    model, images = (
        load_model(options.model),
        [x.image for x in mvps.load_lsp(options.root, "test")],
    )
    started = time.process_time()
    joints = np.array([estimate_image_pose(image, model, SCALES) for image in images])
    seconds = time.process_time() - started
    score = mvps.pcp_2d(joints, load_lsp_joints(options.root, "test", observer_centric=True))
    print(score, *(f"{limb} {value:.1f}" for limb, value in score.by_limb.items()), sep="\n  ")
    print(f"{1e3 * seconds / len(images):.0f} ms of CPU an image, at {len(SCALES)} scales")


if __name__ == "__main__":
    main()
