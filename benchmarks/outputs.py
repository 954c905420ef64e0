"""Time refusals, reuse, the report, each export and the live tracker.

Needs $MVPS_DATA. Shelf's keypoints are played back and forth. Times are CPU seconds.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from speed import build_ping_pong_indices, write_shelf

import mvps
from mvps.cli.results import read_result
from mvps.report.measures import Residuals
from mvps.report.page import render_report
from mvps.runtime.command import run_command

HOUR_FRAME_COUNT = 3600 * 60


def time_command(*arguments: str | Path, status: int = 0) -> float:
    start = sum(os.times()[2:4])
    process = subprocess.run([sys.executable, "-m", "mvps.run", *arguments], capture_output=True)
    if process.returncode != status:
        raise RuntimeError(process.stderr.decode())
    return sum(os.times()[2:4]) - start


def time_writer(path: Path, write: Callable[[Path], object]) -> str:
    start = time.process_time()
    write(path)
    return (
        f"{path.suffix[1:]} {time.process_time() - start:.1f} s, {path.stat().st_size / 1e6:.1f} MB"
    )


def time_video(take: mvps.Take, poses: mvps.Poses, path: Path) -> str:
    start = time.process_time()
    mvps.save_video(take, poses, path)
    return f"{1000 * (time.process_time() - start) / len(take.frames):.1f} ms a frame"


def time_live_tracker(step_count: int = 10_000) -> None:
    """Run first, while the process's peak memory is the tracker's."""
    take = mvps.load_dataset("shelf", evidence="keypoints")
    assert take.keypoints is not None
    detections = (take.keypoints.in_frames([frame]) for frame in take.frames)
    views = range(len(take.cameras))
    stream = [[points[view == v] for v in views] for points, _, view in detections]
    tracker, durations, peaks = mvps.Tracker(take.cameras, "body25"), np.ones(step_count), []
    tracker.step(stream[0])  # loads the kernels
    for step, index in enumerate(build_ping_pong_indices(len(stream), step_count)):
        start = time.thread_time()
        tracker.step(stream[index])
        durations[step] = time.thread_time() - start
        if step in (step_count // 10, step_count - 1):
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    median, p99 = 1000 * np.percentile(durations, [50, 99])
    growth = (peaks[1] - peaks[0]) * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"Live tracker, a frame: median {median:.2f} ms, 99% {p99:.2f} ms; ", end="")
    print(f"memory over {step_count:,} frames {growth:+.1f} MB")


def main(root: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(root / "state")
    time_live_tracker()
    take_directory, result = root / write_shelf(root, 3010), root / "result"
    (root / "empty").mkdir()
    refusals = (time_command(root / name, status=2) for name in ("absent", "empty"))
    print(
        "--help {:.2f} s; refusing an absent take {:.2f} s, an empty one {:.2f} s".format(
            time_command("--help"), *refusals
        )
    )
    time_command(take_directory, "--frames", "0:50", "--out", result)  # compiles
    print(f"3,010 Shelf frames: {time_command(take_directory, '--out', result):.1f} s")
    print(f"  then --smooth 6: {time_command(result, '--smooth', '6'):.1f} s")
    print(f"  then --export trc,c3d,csv: {time_command(result, '--export', 'trc,c3d,csv'):.1f} s")

    (record, poses), take = read_result(result), mvps.load_take(take_directory)
    take = replace(take, frames=take.frames[:301])
    print(f"Video of 5 views, no footage: {time_video(take, poses, root / 'a.mp4')}")
    take = mvps.load_take(Path(os.environ["MVPS_DATA"], "takes/balance"), evidence="auto")
    print(f"Video of balance's 4 videos: {time_video(take, mvps.estimate(take), root / 'a.mp4')}")

    person, frames = poses.of_people([record["people"][0]["person"]]), np.arange(HOUR_FRAME_COUNT)
    hour = replace(
        person.select(build_ping_pong_indices(len(person), len(frames))), frame=frames, fps=60
    )
    residuals = Residuals(frames, np.ones((len(frames), len(record["rig"]))))
    report = time_writer(
        root / "a.html", lambda path: path.write_bytes(render_report(record, hour, residuals))
    )
    print(f"An hour at 60 fps: {report}")
    writers: dict[str, Callable[..., object]] = {
        "trc": mvps.save_trc,
        "c3d": mvps.save_c3d,
        "csv": mvps.save_csv,
    }
    print(
        "  "
        + "; ".join(
            time_writer(root / f"a.{suffix}", partial(save, hour))
            for suffix, save in writers.items()
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(run_command(partial(main, Path(directory))))
