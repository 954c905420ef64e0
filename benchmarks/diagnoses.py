"""Faults injected into real keypoints, false alarms on correct rigs, and the cost of the checks.

Faults are injected into the keypoints of Shelf, Campus and balance in $MVPS_DATA. A case
is named if the diagnosis reports that fault alone, on the right cameras, and a wrong repair if it
claims to have repaired another. The correct rigs are six real takes, the camera subsets of three of
them, and simulated takes of 1 to 40 people before 2 to 8 cameras.
"""

import argparse
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import faults
import numpy as np

import mvps
from mvps.evidence.keypoints.human import SKELETONS
from mvps.rig.correction import RigCorrection
from mvps.rig.diagnosis import DiagnosisOptions, diagnose_rig
from mvps.synthetic.detections import crowd_scene, keypoint_take

TAKES = Path(os.environ.get("MVPS_DATA", "data"), "takes")
_SKELETONS = {
    "shelf": "body25",
    "campus": "coco17",
    "balance": "body25b",
}


class Case(NamedTuple):
    """``views`` are the cameras that must be named; any, if it is empty."""

    group: str
    kind: str
    views: tuple[int, ...]
    take: mvps.Take


def load_real_take(name: str) -> mvps.Take:
    if name in ("shelf", "campus"):
        return replace(mvps.load_dataset(name, evidence="keypoints"), footage=None)
    fps = 60 if name in ("acting", "freestyle") else None
    return replace(mvps.load_take(TAKES / name, evidence="keypoints", fps=fps), footage=None)


def build_cases(take: mvps.Take, skeleton: str) -> Iterator[Case]:
    views, middle = tuple(range(len(take.cameras))), int(np.median(take.frames))
    lag = round(0.4 * take.fps)
    for view in (0, 2):
        one = (view,)
        yield Case(
            "time offset", "out_of_step", one, faults.renumber_frames(take, view, lambda n: n + lag)
        )
        yield Case(
            "dropped frames",
            "dropped_frames",
            one,
            faults.drop_frames(take, view, middle, lag // 2),
        )
        yield Case(
            "mirror, rotation",
            "mirrored",
            one,
            faults.mirror_view(take, view, SKELETONS[skeleton].twins),
        )
        yield Case("moved camera", "moved", one, faults.move_camera(take, view, 4))
        yield Case("moved mid-take", "moved", one, faults.move_camera(take, view, 4, middle))
        swapped = [{view: 1, 1: view}.get(v, v) for v in views]
        yield Case(
            "files, conventions",
            "exchanged",
            tuple(sorted((view, 1))),
            faults.permute_files(take, swapped),
        )
    yield Case("mirror, rotation", "rotated", views, faults.rotate_images(take, views))
    inverted = faults.change_cameras(
        take, views, lambda c: replace(c, rotation=c.rotation.T, translation=c.centre)
    )
    yield Case("files, conventions", "convention", views, inverted)
    yield Case(
        "files, conventions", "reversed_board", (1,), faults.reverse_board(take, [1], (0.2, 0.1))
    )
    group = "resize, crop, zoom"
    yield Case(group, "resized", views, faults.transform_pixels(take, views, lambda _, xy: xy / 2))
    yield Case(
        group, "cropped", views, faults.transform_pixels(take, views, lambda _, xy: xy - (60, 40))
    )
    yield Case(group, "focal_length", views, faults.zoom_views(take, views, 1.3))


def diagnose_take(take: mvps.Take) -> list[tuple[str, tuple[int, ...], bool]]:
    """Each fault's kind, its views and whether it was repaired."""
    assert take.keypoints is not None
    try:
        diagnosis = diagnose_rig(
            take, take.keypoints, RigCorrection.from_offsets(take), DiagnosisOptions()
        )
    except mvps.InputError:
        return [("refused", (), False)]
    names = [camera.name for camera in take.cameras]
    return [(f.kind, tuple(map(names.index, f.cameras)), f.is_repaired) for f in diagnosis.faults]


def list_correct_rigs(
    takes: dict[str, mvps.Take], simulated_count: int
) -> Iterator[tuple[str, str, mvps.Take]]:
    for name, take in takes.items():
        yield "real takes", name, take
        if name in ("shelf", "campus", "balance"):
            for count in range(2, len(take.cameras)):
                for views in combinations(range(len(take.cameras)), count):
                    yield (
                        "camera subsets",
                        f"{name} {views}",
                        faults.select_views(take, views),
                    )
    for seed in range(simulated_count):
        people, cameras = (1, 2, 3, 5, 10, 40)[seed % 6], (2, 3, 4, 5, 8)[seed % 5]
        scene = crowd_scene(people, cameras, frames=100, seed=seed)
        yield "simulated takes", f"seed {seed}", keypoint_take(scene, seed=seed)[0]


def measure_seconds(take: mvps.Take, diagnose: bool) -> float:
    durations = []
    for _ in range(5):
        start_time = time.process_time()
        mvps.estimate(take, adapt="auto" if diagnose else "none", diagnose=diagnose)
        durations.append(time.process_time() - start_time)
    return min(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", type=int, default=100, help="number of simulated takes")
    parser.add_argument("--verbose", action="store_true", help="list each miss and false alarm")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvps.ResultWarning)
    takes = {name: load_real_take(name) for name in (*_SKELETONS, "acting", "freestyle", "fly")}
    outcomes = defaultdict(list)
    for name, skeleton in _SKELETONS.items():
        for case in build_cases(takes[name], skeleton):
            reported = diagnose_take(case.take)
            is_named = [fault[:2] for fault in reported] == [(case.kind, case.views)]
            is_repaired = is_named and reported[0][2]
            is_false_claim = not is_named and any(
                k not in (case.kind, "inconsistent") and r for k, _, r in reported
            )
            outcomes[case.group].append((is_named, is_repaired, not reported, is_false_claim))
            if options.verbose and not is_repaired:
                print(f"  {name}, {case.kind} {case.views}: {reported}", flush=True)
    print(f"{'Injected fault':22} cases  named  repaired  unnoticed  wrong repair")
    for group, rows in outcomes.items():
        print("{:22} {:5} {:6} {:9} {:10} {:13}".format(group, len(rows), *np.sum(rows, axis=0)))
    alarms = defaultdict(list)
    for group, name, take in list_correct_rigs(takes, options.simulated):
        alarms[group].append(bool(reported := diagnose_take(take)))
        if options.verbose and reported:
            print(f"  {name}: {reported}", flush=True)
    counts = (f"{sum(flags)} of {len(flags)} {group}" for group, flags in alarms.items())
    print("False alarms:", ", ".join(counts))
    checked, unchecked = (measure_seconds(takes["shelf"], flag) for flag in (True, False))
    print(f"Checks on Shelf: {1 - unchecked / checked:.0%} of {checked:.2f} CPU s in estimate()")


if __name__ == "__main__":
    main()
