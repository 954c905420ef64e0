"""Limb PCP of ``--evidence pixels`` under each mode of adaptation, and the CPU time of each.

The cases are camera pairs, a jump and a seated person, without the rig's diagnosis. "true" is an
upper bound, auto's learner on true labels; "key-frames" is their error rate over all frames'.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from footage import build_rendered_scene
from pixel_cases import CASES, PAIRS

import mvps
from mvps.adapt.appearance import MODES, adapt_model
from mvps.adapt.keyframes import PseudoLabels, sample_poses
from mvps.adapt.parts import PartsAdapter
from mvps.adapt.protocol import Lesson
from mvps.adapt.validation import select_held_out_rows
from mvps.core.skeleton import UPPER_BODY, select_joints
from mvps.evidence.parts.pixels import PixelEvidence
from mvps.evidence.parts.source import open_pixels
from mvps.evidence.protocol import Options, Source
from mvps.metrics.matching import find_nearest_predictions
from mvps.pipeline import run_source

_MAX_MATCH_DISTANCE = 0.5  # metres; a pose with few joints this near a label is a bystander's


def load_case(name: str) -> tuple[mvps.Take, mvps.Poses, str | None]:
    if name in CASES:
        return *CASES[name].load(), CASES[name].skeleton
    scene = build_rendered_scene("cooking", np.arange(0, 240, 3))
    return scene.take(), scene.truth(UPPER_BODY.joints), "upper_body"


def learn_from_truth(
    take: mvps.Take, source: Source, poses: mvps.Poses, truth: mvps.Poses
) -> Source:
    sample = sample_poses(poses, len(take.cameras))
    sample = sample.select(~select_held_out_rows(len(sample)))
    labels = select_joints(truth.joints, truth.joint_names, sample.joint_names)
    labels = find_nearest_predictions(labels, truth.frame, sample.joints, sample.frame, 1.0)
    distances = np.linalg.norm(labels - sample.joints, axis=-1)
    is_labelled = (distances < _MAX_MATCH_DISTANCE).mean(axis=1, keepdims=True) > 0.3
    trusted = np.isfinite(labels[..., 0]) & is_labelled
    sample = replace(sample, joints=np.where(trusted[..., None], labels, sample.joints))
    assert isinstance(source.evidence, PixelEvidence)
    adapter = PartsAdapter(source.evidence).learn(
        take, PseudoLabels(sample, trusted, poses), Lesson(retrain=True)
    )
    return replace(source, evidence=adapter.evidence(), observations=take.images())


def measure_case(name: str, modes: list[str], model: str | None) -> list[float]:
    """Print a row, and return the PCP of "none" and of each mode."""
    take, truth, skeleton = load_case(name)
    start_time = time.process_time()
    source = open_pixels(take, Options(skeleton, model))
    poses = run_source(take, source)
    scores = [mvps.pcp(poses, truth, "limb").mean]
    cells, key_frame_cell = [f"{scores[0]:5.1f} {time.process_time() - start_time:3.0f} s"], ""
    for mode in modes:
        start_time = time.process_time()
        if mode == "true":
            adapted: Source | None = learn_from_truth(take, source, poses, truth)
        else:
            adaptation = adapt_model(take, "pixels", source, poses, mode)
            adapted = adaptation.source
            if mode != "auto" and adaptation.report and adaptation.report.key_frames:
                frames = np.array(adaptation.report.key_frames)[:, 0]
                ratio = (100 - mvps.pcp(poses, truth, "limb", frames).mean) / (100 - scores[0])
                key_frame_cell = f"key-frames {ratio:.2f}"
        scores.append(
            mvps.pcp(run_source(take, adapted), truth, "limb").mean if adapted else scores[0]
        )
        cells.append(f"{scores[-1]:5.1f} {time.process_time() - start_time:+3.0f} s")
    print(f"{name:17}", *(f"{cell:13}" for cell in cells), key_frame_cell, flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "rendered cooking"])
    parser.add_argument(
        "--modes", nargs="*", choices=[*MODES[1:], "true"], default=["rt+sim", "auto"]
    )
    parser.add_argument("--model", help="default: the shipped model")
    options = parser.parse_args()
    print(" " * 17, *(f"{mode:13}" for mode in ("none", *options.modes)))
    scores = {name: measure_case(name, options.modes, options.model) for name in options.cases}
    if pairs := [scores[name] for name in scores if name in PAIRS]:
        mean = np.mean(pairs, axis=0)
        removed = 1 - (100 - mean) / (100 - mean[0])
        cells = (f"{pcp:5.1f} {-part:+5.0%}  " for pcp, part in zip(mean, removed, strict=True))
        print(f"{'pairs, errors':17}", *cells)


if __name__ == "__main__":
    main()
