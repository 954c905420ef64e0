"""The verdict and the confidence against labels, on real takes and their camera subsets.

python benchmarks/quality.py [report|fit] [--evidence NAME ...] [--cache DIR] [--verbose]

`fit` rewrites mvps/models/confidence.npz from simulated and rendered takes only. `report` runs the
real takes in $MVPS_DATA without diagnosis or adaptation. AUROC is for limb joints over 10 cm off,
and the calibration error is the mean gap between confidence and accuracy over ten bins.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, optimize, special, stats
from scipy.spatial.transform import Rotation

import mvps
from mvps.evidence.keypoints.human import SKELETONS
from mvps.inference import confidence
from mvps.inference.chunks import track_people
from mvps.inference.postprocessing import find_spans, iterate_windows
from mvps.inference.tracks import Tracks, load_tracks, write_tracks
from mvps.metrics.matching import compute_pose_distances, group_rows_by_frame, select_scored_joints
from mvps.metrics.protocols import LIMB_JOINTS
from mvps.pipeline import PipelineOptions, create_evidence, resmooth_tracks
from mvps.rig.correction import shift_take
from mvps.runtime.arrays import Array
from mvps.synthetic.detections import Faults, keypoint_take
from mvps.synthetic.motion import Motion, load_mocap
from mvps.synthetic.settings import Setting, stage

DATA = Path(os.environ.get("MVPS_DATA", "data"))
FRAME_RATES = {"acting": 60, "freestyle": 60, "basketball": 12}
HIDDEN_COUNT, WEIGHT_DECAY = 12, 4e-3
MAX_CASE_SAMPLES = 2500
MAX_MATCH_DISTANCE = 0.6  # metres, between a pose and its label
# Metres between a detector's joints and anatomical ones. A detector run on renderings adds some.
LABEL_SIGMA, RENDERED_LABEL_SIGMA = 0.022, 0.015


class Case(NamedTuple):
    """``load`` returns a take and its truth. ``weight`` is the case's share of the fit."""

    name: str
    evidence: str
    load: Callable[[], tuple[mvps.Take, mvps.Poses]]
    weight: float = 1.0


def load_real(name: str, evidence: str, views: tuple[int, ...]) -> tuple[mvps.Take, mvps.Poses]:
    if name in ("shelf", "campus"):
        root = DATA / {"shelf": "Shelf", "campus": "CampusSeq1"}[name]
        load, truth = partial(mvps.load_dataset, name, root), mvps.load_truth(name, root)
    else:
        root = DATA / "takes" / name
        load = partial(mvps.load_take, root, fps=FRAME_RATES.get(name), evidence=evidence)
        truth = mvps.load_poses(root / "truth.npz")
    names = [camera.name for camera in load().cameras]
    take = load(views=[names[view] for view in views])
    take = shift_take(take, {"Cam3": 4}) if name == "jump" else take
    return take, truth.in_frames(take.frames)


def list_real_cases(name: str, evidence: str, subsets: list[tuple[int, ...]]) -> Iterator[Case]:
    for views in subsets:
        label = f"{name}-{evidence}-{''.join(map(str, views))}"
        yield Case(label, evidence, partial(load_real, name, evidence, views))


def list_subsets(count: int, *sizes: int) -> list[tuple[int, ...]]:
    return [views for size in (count, *sizes) for views in combinations(range(count), size)]


@cache
def load_motion() -> Motion:
    return load_mocap(DATA / "cmu_mocap" / "cmu_30hz.npz")


def simulate(seed: int, rendered: bool) -> tuple[mvps.Take, mvps.Poses]:
    """A random rig with a calibration error, and detections with persistent faults."""
    rng = np.random.default_rng(seed)
    setting = Setting(
        people=1 if rendered else int(rng.choice([1, 1, 2, 4])),
        radius=1.3,
        cameras=int(rng.choice([2, 2, 2, 3, 4] + [5, 8] * (not rendered))),
        distance=rng.uniform(4, 6),
        size=(480, 360) if rendered else (1280, 960),
        focal=480 if rendered else 1000,
        heights=(1.1, 2.8),
        arc=rng.uniform(60, 360),
        fps=float(rng.choice([12, 25, 30, 60])),
    )
    scene = stage("quality", 30 if rendered else 150, seed, load_motion(), setting=setting)
    if rendered:
        take, truth = scene.take(), scene.truth()
    else:
        take, truth = keypoint_take(scene, faults=Faults(noise=rng.uniform(0.005, 0.03)), seed=seed)
        take = add_persistent_faults(take, rng)
    rotations = Rotation.from_rotvec(rng.normal(0, rng.exponential(0.003), (setting.cameras, 3)))
    cameras = tuple(
        replace(c, rotation=rotation @ c.rotation, translation=rotation @ c.translation)
        for c, rotation in zip(take.cameras, rotations.as_matrix(), strict=True)
    )
    offsets = rng.normal(
        0, RENDERED_LABEL_SIGMA if rendered else LABEL_SIGMA, truth.joints.shape[1:]
    )
    return replace(take, cameras=cameras), replace(truth, joints=truth.joints + offsets)


def add_persistent_faults(take: mvps.Take, rng: np.random.Generator) -> mvps.Take:
    """Slowly varying errors, and intervals in which a view swaps sides or detects nobody."""
    keypoints = take.keypoints
    assert keypoints is not None
    points, frame, view = np.array(keypoints.points), keypoints.frame, keypoints.view
    shape = len(take.frames), len(take.cameras), points.shape[1], 2
    drift = ndimage.gaussian_filter1d(rng.normal(size=shape), 0.4 * take.fps, axis=0)
    drift = np.sinh(drift / drift.std())  # heavy-tailed
    points[..., :2] += rng.exponential(2.5) * drift[frame, view]
    for is_swap in rng.random(rng.integers(4)) < 0.5:
        start = rng.integers(len(take.frames))
        rows = (view == rng.integers(shape[1])) & (abs(frame - start) < rng.uniform(0, take.fps))
        points[rows] = points[rows][:, SKELETONS["coco17"].twins] * is_swap
    return replace(take, keypoints=mvps.Keypoints(points, frame, view, keypoints.joint_names))


def list_fit_cases(evidence: str) -> list[Case]:
    if evidence == "keypoints":
        return [Case(f"simulated-{n}", evidence, partial(simulate, n, False)) for n in range(90)]
    return [
        Case(f"rendered-{evidence}-{n}", evidence, partial(simulate, n, True), weight=2.0)
        for n in range(14)
    ]


def list_report_cases(evidence: str) -> list[Case]:
    if evidence == "keypoints":
        acting = [tuple(range(8)), (0, 3), (0, 1), (0, 4), (2, 5), (3, 6), (5, 7), (0, 2, 5)]
        takes = [("shelf", list_subsets(5, 3, 2)), ("campus", list_subsets(3, 2))]
        takes += [("balance", list_subsets(4, 2)), ("acting", acting)]
        takes += [("freestyle", [tuple(range(8)), (1, 3, 5), (0, 1), (0, 4), (0, 7), (2, 5)])]
    else:
        takes = [(name, [(0, 1, 2, 3), (0, 1), (2, 3)]) for name in ("balance", "basketball")]
        takes += [("jump", [(0, 1)]), ("desk", [(0, 1, 2, 3)])]
    return [case for name, subsets in takes for case in list_real_cases(name, evidence, subsets)]


def track_case(case: Case, directory: Path | None) -> tuple[Tracks, mvps.Poses]:
    """Track without diagnosis or adaptation, so that the verdict rests on the poses alone."""
    paths = (
        [directory / f"{case.name}-{kind}.npz" for kind in ("tracks", "truth")] if directory else []
    )
    if paths and all(path.exists() for path in paths):
        return load_tracks(paths[0]), mvps.load_poses(paths[1])
    take, truth = case.load()
    tracks = track_people(take, create_evidence(take, PipelineOptions(evidence=case.evidence)))
    if paths:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with paths[0].open("wb") as file:
            write_tracks(tracks, file)
        mvps.save_poses(truth, paths[1])
    return tracks, truth


def compute_errors(joints: Array, frame: Array, truth: mvps.Poses) -> Array:
    """Return the errors (rows, limb joints) of the poses nearest to a label; NaN for the others."""
    labels, errors = select_scored_joints(truth, LIMB_JOINTS), np.full(joints.shape[:2], np.nan)
    for rows, label_rows in group_rows_by_frame(frame, truth.frame, np.unique(frame)):
        distances = compute_pose_distances(joints[rows], labels[label_rows], confidence.MAX_ERROR)
        for label, distance in zip(label_rows, distances, strict=True):
            if distance.min() < MAX_MATCH_DISTANCE:
                row = rows[distance.argmin()]
                errors[row] = np.linalg.norm(joints[row] - labels[label], axis=-1)
    return errors


def collect_samples(tracks: Tracks, truth: mvps.Poses) -> Iterator[tuple[str, Array, Array]]:
    """Yield each model's name, features (N, F) and errors (N,) in the engine's metres."""
    limb_joints = [tracks.skeleton.joints.index(name) for name in LIMB_JOINTS]
    people, frames = tracks.rows.people, tracks.frames
    if not (spans := find_spans(tracks)):
        return
    frame_features = confidence.compute_frame_features(people, people.view_count)
    parts = {"frame": [(frame_features, people.joints, tracks.rows.frame_index)], "track": []}
    for span in spans:
        for indices, trajectory, window in iterate_windows(tracks, span, smooth=True):
            features = confidence.compute_track_features(tracks, trajectory)[:, window]
            parts["track"].append((features, trajectory.joints[window], span.frame_index[indices]))
    for name, part in parts.items():
        features = np.concatenate([column[0] for column in part], axis=1)[..., limb_joints]
        joints, frame_index = (np.concatenate([column[i] for column in part]) for i in (1, 2))
        errors = compute_errors(joints[:, limb_joints] * tracks.scale, frames[frame_index], truth)
        is_labelled = np.isfinite(errors)
        yield name, features[:, is_labelled].T, errors[is_labelled] / tracks.scale


def fit_model(features: Array, errors: Array, weights: Array) -> confidence.ConfidenceModel:
    """Minimise the cross-entropy of both outputs, which makes each one a conditional mean."""
    minimum, maximum = np.quantile(features, [0.002, 0.998], axis=0)
    features = features.clip(minimum, maximum)
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    inputs = np.column_stack([(features - mean) / deviation, np.ones(len(features))]).astype("f4")
    targets = np.column_stack([errors < confidence.TOLERANCE, errors / confidence.MAX_ERROR])
    targets = targets.clip(0, 1).astype("f4")
    loss_weights = (weights[:, None] / weights.sum() * [1, 8]).astype("f4")
    hidden_size = inputs.shape[1] * HIDDEN_COUNT

    def unpack(parameters: Array) -> tuple[Array, Array, Array]:
        first, second, bias = np.split(parameters.astype("f4"), [hidden_size, -2])
        return first.reshape(-1, HIDDEN_COUNT), second.reshape(-1, 2), bias

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        first, second, bias = unpack(parameters)
        hidden = np.tanh(inputs @ first)
        logits = hidden @ second + bias
        loss = (loss_weights * (np.logaddexp(0, logits) - targets * logits)).sum(dtype=float)
        delta = loss_weights * (special.expit(logits) - targets)
        gradients = inputs.T @ (delta @ second.T * (1 - hidden**2)), hidden.T @ delta, delta.sum(0)
        decay = WEIGHT_DECAY * np.append(parameters[:-2], [0, 0])
        return loss + decay @ parameters / 2, np.concatenate(gradients, axis=None) + decay

    initial = np.random.default_rng(0).normal(0, 0.1, hidden_size + 2 * HIDDEN_COUNT + 2)
    result = optimize.minimize(
        compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": 250}
    )
    first, second, bias = unpack(result.x)
    weight = first[:-1].T / deviation
    arrays = minimum, maximum, weight, first[-1] - weight @ mean, second.T, bias
    return confidence.ConfidenceModel(*(array.astype("f4") for array in arrays))


def fit(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    samples: dict[str, list[tuple[Array, Array, Array]]] = {"frame": [], "track": []}
    for case in (case for evidence in options.evidence for case in list_fit_cases(evidence)):
        for name, features, errors in collect_samples(*track_case(case, options.cache)):
            # The live tracker, which uses the frame model, takes only keypoints.
            if len(errors) and (name == "track" or case.evidence == "keypoints"):
                rows = rng.permutation(len(errors))[: int(MAX_CASE_SAMPLES * case.weight / 5)]
                weights = np.full(len(rows), case.weight / max(len(rows), 300))
                samples[name].append((features[rows], errors[rows], weights))
    arrays: dict[str, Any] = {}
    for name, parts in samples.items():
        model = fit_model(*map(np.concatenate, zip(*parts, strict=True)))
        arrays |= {f"{name}_{field}": array for field, array in model._asdict().items()}
    np.savez(str(confidence.MODEL_PATH), **arrays)


def describe_confidence(probability: Array, expected_error: Array, errors: Array) -> str:
    is_correct = errors < confidence.TOLERANCE
    statistic = stats.mannwhitneyu(probability[is_correct], probability[~is_correct]).statistic
    bins = np.minimum(10 * probability, 9).astype(int)
    calibration_error = abs(np.bincount(bins, probability - is_correct)).sum() / len(bins)
    return (
        f"AUROC {statistic / is_correct.sum() / (~is_correct).sum():.3f}, calibration error "
        f"{calibration_error:.3f}, error {1000 * errors.clip(0, 1).mean():.0f} mm, expected "
        f"{1000 * expected_error.mean():.0f}"
    )


def contains_worst_second(poses: mvps.Poses, truth: mvps.Poses, errors: Array) -> bool:
    """Whether a listed window overlaps the second in which the true error is highest."""
    rows = np.flatnonzero(np.isfinite(errors).any(axis=1))
    error = np.full(truth.frame.max() + 1, confidence.MAX_ERROR)
    error[poses.frame[rows]] = np.fmin(errors[rows], confidence.MAX_ERROR).mean(axis=1)
    worst = truth.frame[ndimage.uniform_filter1d(error[truth.frame], round(poses.fps)).argmax()]
    windows, radius = poses.info["quality"]["worst_windows"], poses.fps / 2
    return any(w["start"] - radius < worst < w["stop"] + radius for w in windows)


def report(options: argparse.Namespace) -> None:
    worst_hits = []
    for evidence in options.evidence:
        samples, verdicts = [], []
        for case in list_report_cases(evidence):
            tracks, truth = track_case(case, options.cache)
            poses = resmooth_tracks(tracks, "auto", {})
            assert poses.expected_error is not None
            pcp, verdict = mvps.pcp(poses, truth, "limb").mean, poses.info["verdict"]
            errors = compute_errors(select_scored_joints(poses, LIMB_JOINTS), poses.frame, truth)
            joints = [poses.joint_names.index(name) for name in LIMB_JOINTS]
            columns = poses.confidence[:, joints], poses.expected_error[:, joints], errors
            sample = np.array([column[np.isfinite(errors)] for column in columns])
            samples.append(sample[:, :: sample.shape[1] // MAX_CASE_SAMPLES + 1])
            verdicts.append((pcp, verdict == "good"))
            if case.name.startswith("acting"):
                worst_hits.append(contains_worst_second(poses, truth, errors))
            if options.verbose:
                quality = poses.info["quality"]
                codes = [r["code"] for r in quality["reasons"]]
                print(
                    f"  {case.name:28} PCP {pcp:5.1f} {quality['expected_pcp']:5.1f} {verdict}",
                    *codes,
                )
        pcps, is_good = map(np.array, zip(*verdicts, strict=True))
        print(f"{evidence:10} {describe_confidence(*np.concatenate(samples, axis=1))}")
        print(
            f"{'':10} {len(pcps)} takes; good: {is_good[pcps < 75].sum()} of {(pcps < 75).sum()} "
            f"under limb PCP 75, {is_good[pcps >= 97].sum()} of {(pcps >= 97).sum()} from 97"
        )
    if worst_hits:
        print(
            f"acting: the worst second is listed for {sum(worst_hits)} of {len(worst_hits)} subsets"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", nargs="?", choices=["report", "fit"], default="report")
    parser.add_argument("--evidence", nargs="+", default=["keypoints", "mrpnet", "pixels"])
    parser.add_argument("--cache", type=Path, help="stores tracks; delete it when tracking changes")
    parser.add_argument("--verbose", action="store_true", help="print each take")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvps.ResultWarning)
    {"report": report, "fit": fit}[options.action](options)


if __name__ == "__main__":
    main()
