"""Limb PCP and CPU time of the default evidence for video, with default options.

Each take runs through load_take and estimate, studio on frames 0:400, and its CPU time includes
decoding and the rig's checks. The references of studio and desk were made with MediaPipe, which
flatters it, and basketball's calibration was refitted to its labels. "speed" times whole processes
on studio, beside MediaPipe's 2D alone with a process for each video.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace

import numpy as np
from footage import DATA, build_rendered_scene

import mvps
from mvps.evidence.registry import select_video_evidence
from mvps.metrics.people import count_people
from mvps.synthetic.demo import build_demo_take

_FPS = {"basketball": 12}
_TAKES = "balance", "basketball", "studio", "jump", "desk"
_PAIRS = {
    "balance": ["cam_01,cam_02", "cam_03,cam_04"],
    "basketball": ["cam2,cam5", "cam8,cam13"],
    "studio": ["1,5", "13,21", "5,13"],
}
_FRAMES = {"studio": "0:400"}
_MEDIAPIPE_SCRIPT = """
import sys, cv2, mediapipe
pose, video = mediapipe.solutions.pose.Pose(model_complexity=1), cv2.VideoCapture(sys.argv[1])
while (image := video.read()[1]) is not None:
    pose.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
"""


def score_take(
    name: str, evidence: str | None, views: str | None = None, scale: float | None = None
) -> tuple[float, float]:
    """Limb PCP, and CPU milliseconds for a person in a view, with decoding and diagnosis."""
    directory, start_time = DATA / "takes" / name, time.process_time()
    take = mvps.load_take(
        directory,
        views=views.split(",") if views else None,
        frames=_FRAMES.get(name),
        fps=_FPS.get(name),
        evidence="pixels",
    )
    truth = mvps.load_poses(directory / "truth.npz").in_frames(take.frames)
    if scale:
        take = replace(take, cameras=tuple(c.scaled(scale) for c in take.cameras), unit="m")
        truth = replace(truth, joints=scale * truth.joints)
    poses = mvps.estimate(take, evidence)
    milliseconds = 1e3 * (time.process_time() - start_time)
    return mvps.pcp(poses, truth, "limb").mean, milliseconds / max(
        len(poses) * len(take.cameras), 1
    )


def print_accuracy(options: argparse.Namespace) -> None:
    print(f"evidence: {options.evidence or select_video_evidence()}")
    mvps.estimate(build_demo_take(4)[0], options.evidence)  # loads the kernels and the models
    for name in _TAKES:
        pcp, milliseconds = score_take(name, options.evidence)
        print(
            f"{name:11} limb PCP {pcp:5.1f}  {milliseconds:5.1f} CPU ms a person and view",
            flush=True,
        )
    scores = []
    for name, pairs in _PAIRS.items():
        scores += [score_take(name, options.evidence, views)[0] for views in pairs]
        results = zip(pairs, scores[-len(pairs) :], strict=True)
        print(f"{name:11} pairs:", "  ".join(f"{views} {pcp:.1f}" for views, pcp in results))
    print(f"seven pairs: mean {np.mean(scores):.1f}, minimum {min(scores):.1f}")
    child, giant = (score_take("balance", options.evidence, scale=s)[0] for s in (0.58, 1.15))
    print(f"balance scaled by 0.58: {child:.1f}; by 1.15: {giant:.1f}")


def print_rendered(options: argparse.Namespace) -> None:
    for name in ("room", "hall", "dome", "fisheye", "campus"):
        scene = build_rendered_scene(name, np.arange(12))
        poses, truth = mvps.estimate(scene.take(), options.evidence), scene.truth()
        counts = count_people(poses, truth)
        print(
            f"rendered {name:8} limb PCP {mvps.pcp(poses, truth, 'limb'):5.1f}  "
            f"{counts.missed} of {counts.labelled} poses missed, {counts.false} false"
        )


def time_processes(commands: list[list[str]]) -> tuple[float, float]:
    """The wall-clock and CPU seconds of commands that run at the same time."""
    start_time = time.perf_counter()
    quiet = subprocess.DEVNULL
    children = [subprocess.Popen(command, stdout=quiet, stderr=quiet) for command in commands]
    results = [os.wait4(child.pid, 0) for child in children]
    if any(status for _, status, _ in results):
        raise RuntimeError(f"a command failed: {commands}")
    return time.perf_counter() - start_time, sum(u.ru_utime + u.ru_stime for *_, u in results)


def print_speed(options: argparse.Namespace) -> None:
    directory = DATA / "takes/studio"
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "mvps.run", str(directory), "--out", output_directory]
        wall, cpu = time_processes([command])
    print(f"studio, 3,200 images, whole process: {wall:.1f} s, {cpu:.1f} CPU s")
    if options.mediapipe:
        videos = sorted((directory / "videos").iterdir())
        commands = [[options.mediapipe, "-c", _MEDIAPIPE_SCRIPT, str(video)] for video in videos]
        peer_wall, peer_cpu = time_processes(commands)
        print(
            f"MediaPipe's 2D alone: {peer_wall:.1f} s, {peer_cpu:.1f} CPU s; "
            f"{peer_wall / wall:.1f} and {peer_cpu / cpu:.1f} times as long"
        )


def main() -> None:
    parts = {"accuracy": print_accuracy, "rendered": print_rendered, "speed": print_speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts, default="accuracy")
    parser.add_argument("--evidence")
    parser.add_argument("--mediapipe", metavar="PYTHON", help="an interpreter that has MediaPipe")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvps.ResultWarning)
    parts[options.part](options)


if __name__ == "__main__":
    main()
