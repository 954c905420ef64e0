"""Time each reader on a small and a large input, written here from simulated data.

python benchmarks/readers.py [openpose easymocap coco csv hdf5 slp analysis video rejection]

Times are CPU seconds, the best of two, with the files in the system's cache.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import mvps
from mvps.core.joint_orders import JOINT_ORDERS
from mvps.io.encoding import encode_video
from mvps.io.video import Video
from mvps.runtime.arrays import Array
from mvps.runtime.errors import import_extra
from mvps.synthetic.detections import crowd_scene

NAMES = JOINT_ORDERS["body25"]
PERSON_COUNT, FRAME_COUNTS, VIDEO_FRAMES = 3, (10, 3010), 100
CAMERAS = crowd_scene(1, 5, 1).cameras


def simulate_keypoints(frame_count: int) -> Array:
    """(frames, people, joints, 3). One joint in twenty is missing."""
    random = np.random.default_rng(0)
    points = random.uniform([2, 2, 0.1], [400, 400, 1], (frame_count, PERSON_COUNT, len(NAMES), 3))
    points[random.random(points.shape[:-1]) < 0.05] = np.nan
    return points


def write_frames(
    people_key: str, points_key: str, shape: tuple[int, ...], stem: Path, points: Array
) -> None:
    stem.mkdir()
    for frame, people in enumerate(np.nan_to_num(points).round(3)):
        document = {people_key: [{points_key: person.reshape(shape).tolist()} for person in people]}
        (stem / f"take_{frame:012}_keypoints.json").write_text(json.dumps(document))


def write_coco(stem: Path, points: Array) -> None:
    results = [
        {"image_id": frame, "category_id": 1, "keypoints": person.ravel().tolist(), "score": 1}
        for frame, people in enumerate(np.nan_to_num(points))
        for person in people
    ]
    stem.with_suffix(".json").write_text(json.dumps(results))


def build_data_frame(points: Array) -> Any:
    pandas = import_extra("pandas", "test")
    levels = {"scorer": ["net"], "individuals": list("abc"), "bodyparts": NAMES}
    levels["coords"] = ["x", "y", "likelihood"]
    columns = pandas.MultiIndex.from_product(levels.values(), names=levels)
    return pandas.DataFrame(points.reshape(len(points), -1), columns=columns)


def write_sleap(suffix: str, stem: Path, points: Array) -> None:
    sleap_io = import_extra("sleap_io", "test")
    skeleton, tracks = sleap_io.Skeleton(list(NAMES)), list(map(sleap_io.Track, "abc"))
    video = sleap_io.Video("gone.mp4", open_backend=False)

    def build_instance(person: Array, track: Any) -> Any:
        return sleap_io.PredictedInstance.from_numpy(
            person[:, :2], skeleton, point_scores=person[:, 2], score=1.0, track=track
        )

    frames = [
        sleap_io.LabeledFrame(video, frame, list(map(build_instance, people, tracks)))
        for frame, people in enumerate(points)
    ]
    save = sleap_io.save_slp if suffix == ".slp" else sleap_io.save_analysis_h5
    save(sleap_io.Labels(frames), f"{stem}{suffix}")


WRITERS: dict[str, Callable[[Path, Array], object]] = {
    "openpose": partial(write_frames, "people", "pose_keypoints_2d", (-1,)),
    "easymocap": partial(write_frames, "annots", "keypoints", (-1, 3)),
    "coco": write_coco,
    "csv": lambda stem, points: build_data_frame(points).to_csv(f"{stem}.csv"),
    "hdf5": lambda stem, points: build_data_frame(points).to_hdf(
        f"{stem}.h5", key="df", format="table"
    ),
    "slp": partial(write_sleap, ".slp"),
    "analysis": partial(write_sleap, ".analysis.h5"),
}


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(2):  # the first call also imports
        start = sum(os.times()[2:4]) + time.process_time()
        function()
        durations.append(sum(os.times()[2:4]) + time.process_time() - start)
    return min(durations)


def benchmark_keypoints(kind: str, root: Path) -> str:
    results = []
    for frame_count in FRAME_COUNTS:
        directory = root / str(frame_count)
        mvps.save_calibration(CAMERAS, directory / "calibration.toml", "m")
        (keypoints := directory / "keypoints").mkdir()
        WRITERS[kind](keypoints / CAMERAS[0].name, simulate_keypoints(frame_count))
        first = next(keypoints.iterdir())
        for camera in CAMERAS[1:]:
            (keypoints / first.name.replace(CAMERAS[0].name, camera.name)).symlink_to(first)
        seconds = measure_cpu_seconds(partial(mvps.load_take, directory, fps=25))
        results.append(f"{frame_count:,} frames {seconds:.3f} s")
    return ", ".join(results)


def benchmark_video(root: Path) -> str:
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (45, 90, 3), "u1"), (1440, 720))
    with (path := root / "clip.mp4").open("wb") as file:
        encode_video((np.roll(texture, 2 * n, 1)[:, :1280] for n in range(VIDEO_FRAMES)), 25, file)

    def decode_with_mvps() -> None:
        deque(Video(path, VIDEO_FRAMES, []).read(range(VIDEO_FRAMES)), maxlen=0)

    def decode_with_opencv() -> None:
        capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        while capture.read()[0]:
            pass

    mvps_ms, opencv_ms = (
        1000 * measure_cpu_seconds(decode) / VIDEO_FRAMES
        for decode in (decode_with_mvps, decode_with_opencv)
    )
    return f"720p H.264 {mvps_ms:.2f} ms a frame; OpenCV's VideoCapture {opencv_ms:.2f}"


def benchmark_rejection(root: Path) -> str:
    (root / "calibration.toml").write_text("[cam_0]\nmatrix = [[1, 0")
    command = [sys.executable, "-m", "mvps.run", str(root), "--out", str(root / "result")]

    def run_command() -> None:
        assert subprocess.run(command, capture_output=True).returncode == 2

    return f"a malformed calibration, whole process {measure_cpu_seconds(run_command):.2f} s"


BENCHMARKS: dict[str, Callable[[Path], str]] = {
    **{kind: partial(benchmark_keypoints, kind) for kind in WRITERS},
    "video": benchmark_video,
    "rejection": benchmark_rejection,
}

if __name__ == "__main__":
    print(f"Keypoints: {len(CAMERAS)} views of {PERSON_COUNT} people with {len(NAMES)} joints")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            print(f"{name:11}{BENCHMARKS[name](Path(temporary_directory))}", flush=True)
