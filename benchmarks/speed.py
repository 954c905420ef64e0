"""Whole commands, from files to the report: their time and peak memory. Reads $MVPS_DATA.

python benchmarks/speed.py [start shelf tenfold hour first] [--pose2sim ENV/bin/python]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers

import mvps
from mvps.evidence.keypoints.human import SKELETONS
from mvps.runtime.arrays import Array
from mvps.synthetic.detections import crowd_scene, keypoint_take

Options = argparse.Namespace
# A child's peak memory starts from its parent's, so a small process launches the command.
_LAUNCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s of CPU, {self.wall:.2f} s elapsed, {self.megabytes:.0f} MB"


def measure_command(
    directory: Path,
    *arguments: str,
    repeats: int = 1,
    python: str = sys.executable,
    **variables: str,
) -> Cost:
    """The minimum over several runs of Python with those arguments."""
    costs = []
    for _ in range(repeats):
        started, command = time.perf_counter(), [sys.executable, "-c", _LAUNCH, python, *arguments]
        output = subprocess.check_output(command, cwd=directory, env=os.environ | variables)
        cpu, peak = map(float, output.split())
        peak *= 1 if sys.platform == "darwin" else 1024
        costs.append(Cost(cpu, time.perf_counter() - started, peak / 1e6))
    return min(costs)


def build_ping_pong_indices(length: int, count: int) -> Array:
    """``count`` indices into ``length`` frames."""
    return np.resize(np.r_[:length, length - 1 : -1 : -1], count)


def write_shelf(directory: Path, count: int) -> str:
    """Shelf's keypoints as OpenPose writes them, a file for each view of each frame."""
    if (directory := directory / f"shelf{count}").exists():
        return directory.name
    take = mvps.load_dataset("shelf", evidence="keypoints")
    assert (keypoints := take.keypoints) is not None
    sized = [replace(c, size=c.size or tuple(2 * c.matrix[:2, 2])) for c in take.cameras]
    mvps.save_calibration(sized, directory / "calibration.toml", "m")
    for view, camera in enumerate(take.cameras):
        texts = []
        for frame in take.frames:
            points = np.nan_to_num(
                keypoints.points[(keypoints.frame == frame) & (keypoints.view == view)]
            )
            rows = ([float(f"{x:.6g}") for x in person.ravel()] for person in points)
            texts.append(json.dumps({"people": [{"pose_keypoints_2d": row} for row in rows]}))
        (view_directory := directory / "keypoints" / camera.name).mkdir(parents=True)
        for frame, index in enumerate(build_ping_pong_indices(len(texts), count)):
            (view_directory / f"shelf_{frame:012}_keypoints.json").write_text(texts[index])
    return directory.name


def write_walk(directory: Path, count: int) -> str:
    """One simulated person's 25 joints in 8 views at 60 fps, as DeepLabCut's CSV."""
    names, directory = SKELETONS["body25"].joints, directory / f"walk{count}"
    take = keypoint_take(crowd_scene(1, 8, 600, fps=60), names)[0]
    assert (keypoints := take.keypoints) is not None
    mvps.save_calibration(take.cameras, directory / "calibration.toml", "m")
    points = np.zeros((len(take.cameras), len(take.frames), 3 * len(names)))
    points[keypoints.view, keypoints.frame] = np.nan_to_num(keypoints.points).reshape(
        len(keypoints.view), -1
    )
    head = [["scorer", *["simulated"] * 3 * len(names)], ["bodyparts", *np.repeat(names, 3)]]
    head.append(["coords", *["x", "y", "likelihood"] * len(names)])
    (directory / "keypoints").mkdir()
    for camera, table in zip(take.cameras, points, strict=True):
        lines = [",".join(f"{x:.2f}" for x in row) for row in table]
        with (directory / "keypoints" / f"{camera.name}.csv").open("w") as file:
            file.writelines(",".join(row) + "\n" for row in head)
            order = enumerate(build_ping_pong_indices(len(lines), count).tolist())
            file.writelines(f"{frame},{lines[index]}\n" for frame, index in order)
    return directory.name


def time_startup(directory: Path, options: Options) -> None:
    print("import mvps:", measure_command(directory, "-c", "import mvps", repeats=3))
    print(
        "10 frames:",
        measure_command(directory, "-m", "mvps.run", write_shelf(directory, 10), repeats=3),
    )


def time_shelf(directory: Path, options: Options) -> None:
    cost = measure_command(
        directory, "-m", "mvps.run", name := write_shelf(directory, 3010), repeats=2
    )
    print("3,010 frames:", cost)
    if options.pose2sim:
        seconds = peers.run_pose2sim(options.pose2sim, mvps.load_take(directory / name), directory)[
            1
        ]
        print(f"Pose2Sim's two steps on them: {seconds:.0f} s of CPU", end=", ")
        print(f"{seconds / cost.cpu:.0f} times as long")
    script = "import sys, mvps; mvps.estimate(mvps.load_take(sys.argv[1]))"
    print(
        "The same through Python, with no report:", measure_command(directory, "-c", script, name)
    )


def time_tenfold(directory: Path, options: Options) -> None:
    print(
        "30,100 frames:",
        measure_command(directory, "-m", "mvps.run", write_shelf(directory, 30_100)),
    )


def time_hour(directory: Path, options: Options) -> None:
    take = write_walk(directory, 3600 * 60)
    print(
        "An hour of 8 cameras at 60 fps:",
        measure_command(directory, "-m", "mvps.run", take, "--fps", "60"),
    )


def time_first_run(directory: Path, options: Options) -> None:
    """From a copy of the package in which nothing can be stored, not even by root."""
    package, ignored = directory / "site" / "mvps", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(mvps.__file__).parent, package, ignore=ignored)
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    arguments = "-m", "mvps.run", write_shelf(directory, 10)
    variables = {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(directory / "cache")}
    for name in ("first", "second"):
        print(
            f"Read-only install, {name} run:",
            measure_command(directory, *arguments, repeats=1, **variables),
        )


PARTS: dict[str, Callable[[Path, Options], None]] = {
    "start": time_startup,
    "shelf": time_shelf,
    "tenfold": time_tenfold,
    "hour": time_hour,
    "first": time_first_run,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--pose2sim", type=Path, metavar="PYTHON")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; there are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as directory:
        for part in options.parts:
            PARTS[part](Path(directory), options)


if __name__ == "__main__":
    main()
