"""The MRP-Net supplement's Table 4 on three real takes, pooled: errors from one view, in mm.

Crops are framed by the reference pose. The last third of each take's frames and its last camera are
held out of the adaptation.
"""

import argparse
import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from footage import DATA

import mvps
from deep import evaluation
from deep.adaptation import METHODS
from deep.adapter import fine_tune
from deep.checkpoint import load_network
from deep.pipeline import adapt_network
from deep.prediction import Predictor
from deep.samples import Example, crop_example
from deep.schedule import Schedule
from deep.sources import TrainingData
from mvps.training.takes import extract_labelled_images

_FRAME_RATES = {"balance": 60, "basketball": 12, "studio": 25}
_MAX_FRAME_COUNT = 300  # from the start of a take
_SAMPLED_COUNT, _ADAPTED_COUNT = 24, 16  # frames
_ROWS = "none", *METHODS, "multi-view"
_COLUMNS = "mpjpe fused", "pa-mpjpe fused", "2d heatmaps"
_BATCH_SIZE = 8


def load_take(name: str) -> mvps.Take:
    take = mvps.load_take(DATA / "takes" / name, fps=_FRAME_RATES[name], evidence="pixels")
    frames = take.frames[:_MAX_FRAME_COUNT]
    return replace(take, frames=frames[np.linspace(0, len(frames) - 1, _SAMPLED_COUNT, dtype=int)])


def extract_examples(
    take: mvps.Take, poses: mvps.Poses, frames: slice, views: slice
) -> list[Example]:
    """The other cameras stay in the rig without footage, since the up axis is estimated from it."""
    assert take.footage is not None
    footage = tuple(clip if clip in take.footage[views] else None for clip in take.footage)
    part = replace(take, frames=take.frames[frames], footage=footage)
    return list(map(Example.from_labelled, extract_labelled_images(part, poses)))


def estimate_rig_examples(name: str, model: Path | None) -> list[Example]:
    """Pseudo-labels from the engine, on the frames and cameras that are adapted on."""
    take = load_take(name)
    assert take.footage is not None
    frames = take.frames[:_ADAPTED_COUNT]
    take = replace(take, frames=frames, cameras=take.cameras[:-1], footage=take.footage[:-1])
    poses = mvps.estimate(take, "mrpnet", model=model, adapt="none")
    return extract_examples(take, poses, slice(None), slice(None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", help="default: the shipped model")
    parser.add_argument("--rows", nargs="+", default=_ROWS, choices=_ROWS)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    source_network, data = load_network(options.model), TrainingData.load(None)
    size, adapted, held_out = source_network.metadata.variant.size, [], []
    for name in _FRAME_RATES:
        take, truth = load_take(name), mvps.load_poses(DATA / "takes" / name / "truth.npz")
        adapted += extract_examples(take, truth, slice(_ADAPTED_COUNT), slice(-1))
        held_out += extract_examples(take, truth, slice(_ADAPTED_COUNT), slice(-1, None))
        held_out += extract_examples(take, truth, slice(_ADAPTED_COUNT, None), slice(None))
    splits = [[crop_example(example, size) for example in split] for split in (adapted, held_out)]
    schedule = Schedule(options.steps, _BATCH_SIZE, options.seed, quiet=True)
    source = data.render_people(options.steps * _BATCH_SIZE, size, options.seed)
    print(f"{'adapted on / held out':22}", *(f"{column:>15}" for column in _COLUMNS))
    for row in options.rows:
        network = copy.deepcopy(source_network)
        if row == "multi-view":
            examples = [e for n in _FRAME_RATES for e in estimate_rig_examples(n, options.model)]
            fine_tune(network, examples, data, schedule)
        elif row in METHODS:
            images = [crop.image for crop in splits[0]]
            adapt_network(network, source, images, data.backgrounds, row, schedule)
        errors = [evaluation.compute_errors(Predictor(network), split) for split in splits]
        cells = (f"{errors[0][column]:9.0f} / {errors[1][column]:3.0f}" for column in _COLUMNS)
        print(f"{row:22}", *cells, flush=True)


if __name__ == "__main__":
    main()
