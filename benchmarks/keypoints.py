"""Accuracy and CPU time on 2D keypoints, with default options, beside the peers that are given.

python benchmarks/keypoints.py [real fly crowd scaling triangulate]
    --pose2sim ENV/bin/python --aniposelib ENV/bin/python

PCP follows each data set's protocol, and a missing joint counts 1 m. In the `swaps` rows, one view
at a time has its legs' or its whole body's sides exchanged for up to a second. Reads $MVPS_DATA.
"""

import argparse
import os
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import peers

import mvps
from mvps.core.skeleton import find_swappable_limbs
from mvps.evidence.keypoints.human import SKELETONS
from mvps.synthetic.detections import crowd_scene, keypoint_take
from mvps.synthetic.motion import load_mocap

Options = argparse.Namespace


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the lowest CPU time of several calls."""
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeats))


def swap_sides(take: mvps.Take, skeleton_name: str) -> mvps.Take:
    rng, keypoints, skeleton = np.random.default_rng(0), take.keypoints, SKELETONS[skeleton_name]
    assert keypoints is not None
    points, limbs = np.array(keypoints.points), find_swappable_limbs(skeleton)
    legs = next(limb for limb in limbs if skeleton.joints[limb[0]] == "left_hip")
    start = take.frames[0]
    while start < take.frames[-1]:
        stop = start + rng.uniform(0.1, 1) * take.fps
        left = legs if rng.random() < 0.5 else np.concatenate(limbs)
        joints = np.append(left, skeleton.twins[left])
        is_swapped = (start <= keypoints.frame) & (keypoints.frame < stop)
        rows = np.flatnonzero(is_swapped & (keypoints.view == rng.integers(len(take.cameras))))
        points[np.ix_(rows, joints)] = points[np.ix_(rows, skeleton.twins[joints])]
        start = stop + rng.uniform(0.3, 2) * take.fps
    swapped = mvps.Keypoints(points, keypoints.frame, keypoints.view, keypoints.joint_names)
    return replace(take, keypoints=swapped)


def select_views(take: mvps.Take, views: tuple[int, ...]) -> mvps.Take:
    keypoints = take.keypoints
    assert keypoints is not None
    rows = np.isin(keypoints.view, views)
    view = np.searchsorted(views, keypoints.view[rows])
    subset = mvps.Keypoints(
        keypoints.points[rows], keypoints.frame[rows], view, keypoints.joint_names
    )
    return replace(
        take, cameras=tuple(take.cameras[v] for v in views), footage=None, keypoints=subset
    )


def list_real_cases(data: Path) -> Iterator[tuple[str, list[mvps.Take], mvps.Poses]]:
    root = data / "Shelf"
    shelf, truth = mvps.load_dataset("shelf", root), mvps.load_truth("shelf", root)
    yield "Shelf", [shelf], truth
    yield "Shelf, 10 pairs", [select_views(shelf, v) for v in combinations(range(5), 2)], truth
    root = data / "CampusSeq1"
    yield "Campus", [mvps.load_dataset("campus", root)], mvps.load_truth("campus", root)
    root = data / "takes" / "acting"
    acting, truth = mvps.load_take(root, fps=60), mvps.load_poses(root / "truth.npz")
    yield "acting", [acting], truth
    yield "acting cam1,4", [select_views(acting, (0, 3))], truth
    yield "acting cam6,8", [pair := select_views(acting, (5, 7))], truth
    yield "  with swaps", [swap_sides(pair, "mediapipe33")], truth
    root = data / "takes" / "balance"
    balance, truth = mvps.load_take(root, evidence="keypoints"), mvps.load_poses(root / "truth.npz")
    for size in (0.58, 1.15):
        take = replace(balance, cameras=tuple(c.scaled(size) for c in balance.cameras), unit="m")
        yield f"balance x {size}", [take], replace(truth, joints=size * truth.joints)


def format_scores(
    results: list[mvps.Poses], truth: mvps.Poses, takes: list[mvps.Take], seconds: float
) -> str:
    scores = [mvps.score(p, truth, frames=t.frames) for p, t in zip(results, takes, strict=True)]
    pcp, mm = np.mean([(score["pcp"]["mean"], score["joints"]["mm"]) for score in scores], axis=0)
    frame_count = sum(len(take.frames) for take in takes)
    return f"PCP {pcp:6.2f} {mm:5.1f} mm {1e3 * seconds / frame_count:5.2f} ms/frame"


def run_real(options: Options) -> None:
    for name, takes, truth in list_real_cases(options.data):
        results = [mvps.estimate(take) for take in takes]
        repeats = 5 if name == "Shelf" else 1
        seconds = sum(measure_seconds(partial(mvps.estimate, take), repeats) for take in takes)
        line = f"{name:16}{format_scores(results, truth, takes, seconds)}"
        if options.pose2sim and name in ("Shelf", "Campus"):
            poses, seconds = peers.run_pose2sim(options.pose2sim, takes[0], options.cache)
            line += f" | Pose2Sim {format_scores([poses], truth, takes, seconds)}"
        print(line, flush=True)


def run_fly(options: Options) -> None:
    """The bones are each leg's first segment, whether or not the inferred tree has them."""
    take = mvps.load_take(options.data / "takes" / "fly")
    assert take.keypoints is not None
    shape = len(take.frames), len(take.cameras), -1, 3
    pixels = take.keypoints.points.reshape(shape)[..., :2].swapaxes(0, 1)
    results = {"mvps": mvps.estimate(take).joints}
    if options.aniposelib:
        results["aniposelib"] = peers.run_aniposelib(options.aniposelib, take, pixels)[0]
    cells = []
    for name, joints in results.items():
        error = np.median(mvps.reprojection_error(take.cameras, pixels, joints))
        lengths = np.linalg.norm(joints[:, ::2] - joints[:, 1::2], axis=-1)
        variation = (lengths.std(axis=0) / lengths.mean(axis=0)).mean()
        cells.append(f"{name} {error:.2f} px, bones vary {variation:.1%}")
    print(f"{'fly':16}{' | '.join(cells)}")


def run_crowd(options: Options) -> None:
    motion = load_mocap(options.data / "cmu_mocap" / "cmu_30hz.npz")
    for seed in range(100, 104):  # no constant was chosen on these seeds
        scene = crowd_scene(10, 8, 250, motion=motion, seed=seed, come_and_go=bool(seed % 2))
        take, truth = keypoint_take(scene, seed=seed)
        scores = mvps.score(mvps.estimate(take), truth)
        print(f"simulated crowd {seed}: {scores['joints']['mm']:.1f} mm, {scores['people']}")


def run_scaling(options: Options) -> None:
    camera_counts, person_counts = (4, 8, 16, 32), (1, 5, 10, 20)
    times = np.empty((len(person_counts), len(camera_counts)))
    for row, column in np.ndindex(times.shape):
        take = keypoint_take(crowd_scene(person_counts[row], camera_counts[column], 50))[0]
        times[row, column] = 1e3 * measure_seconds(partial(mvps.estimate, take)) / 50
    print(
        f"ms/frame for {person_counts} people (rows) and {camera_counts} cameras\n{times.round(2)}"
    )
    for name, counts, table in (
        ("cameras", camera_counts, times),
        ("people", person_counts, times.T),
    ):
        exponent = (np.diff(np.log(table)) / np.diff(np.log(counts))).max()
        print(f"time grows at most as the {exponent:.2f} power of the {name}")


def run_triangulation(options: Options) -> None:
    take = crowd_scene(1, 5, 1).take()
    for count in (68, 100_000):
        points = np.random.default_rng(0).uniform(0, 1, (count, 3))
        pixels = np.array([camera.project(points) for camera in take.cameras])
        seconds = measure_seconds(partial(mvps.triangulate, take.cameras, pixels), 20)
        line = f"triangulate {count:6} points: {1e3 * seconds:.3f} ms"
        if options.aniposelib:
            peer_seconds = peers.run_aniposelib(options.aniposelib, take, pixels)[1]
            line += f" | aniposelib {1e3 * peer_seconds:.1f} ms"
        print(line)


PARTS = {
    "real": run_real,
    "fly": run_fly,
    "crowd": run_crowd,
    "scaling": run_scaling,
    "triangulate": run_triangulation,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["real", "fly"], help="default: real fly")
    parser.add_argument("--data", type=Path, default=os.environ.get("MVPS_DATA", "data"))
    parser.add_argument("--pose2sim", type=Path, metavar="PYTHON")
    parser.add_argument("--aniposelib", type=Path, metavar="PYTHON")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "mvps-benchmarks")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"parts must be among {', '.join(PARTS)}, got {unknown.pop()!r}")
    warnings.simplefilter("ignore", mvps.ResultWarning)
    try:
        for part in options.parts:
            PARTS[part](options)
    except mvps.InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
