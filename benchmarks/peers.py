"""Pose2Sim and aniposelib on a take's keypoints, each run by its own Python interpreter.

Results are cached under a digest of the input, as Pose2Sim takes minutes over all the cases.
"""

import hashlib
import json
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import mvps
from mvps.runtime.arrays import Array

_POSE2SIM = """
import json, sys, time
from Pose2Sim import personAssociation, triangulation
config = json.loads(sys.argv[1])
triangulation.recap_triangulate = lambda *_: None  # only a log, which needs every setting
started = time.process_time()
personAssociation.associate_all(config)
try:
    triangulation.triangulate_all(config)
except Exception as error:
    if "No persons have been triangulated" not in str(error):
        raise
print(time.process_time() - started)
"""
_ANIPOSELIB = """
import time, timeit
import numpy as np
from aniposelib.cameras import CameraGroup
group, pixels = CameraGroup.load("calibration.toml"), np.load("pixels.npy")
np.save("points.npy", group.triangulate(pixels))
work = lambda: group.triangulate(pixels)
print(min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5)))
"""
_MODELS = {25: "BODY_25", 17: "COCO_17"}


def run_pose2sim(python: Path, take: mvps.Take, cache: Path) -> tuple[mvps.Poses, float]:
    """Its poses by default, and the CPU seconds of association and triangulation."""
    keypoints = take.keypoints
    assert keypoints is not None
    arrays = keypoints.points, keypoints.frame, keypoints.view, [c.extrinsic for c in take.cameras]
    digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays))
    directory = cache / f"pose2sim-{digest.hexdigest()[:16]}"
    if not (directory / "seconds").exists():
        with tempfile.TemporaryDirectory() as name:
            project = Path(name)
            _write_project(take, project)
            settings = {"multi_person": True, "frame_rate": take.fps, "frame_range": "all"}
            config = {
                "project": {"project_dir": name, **settings},
                "pose": {"pose_model": _MODELS[keypoints.points.shape[1]]},
            }
            seconds = _run_script(python, _POSE2SIM, project, json.dumps(config))
            mvps.save_poses(_read_people(project / "pose-3d", take), directory / "poses.npz")
        (directory / "seconds").write_text(str(seconds))
    return mvps.load_poses(directory / "poses.npz"), float((directory / "seconds").read_text())


def run_aniposelib(python: Path, take: mvps.Take, pixels: Array) -> tuple[Array, float]:
    """Pixels (V, ..., 2) to points (..., 3) by its ``triangulate``, and the CPU seconds."""
    with tempfile.TemporaryDirectory() as name:
        mvps.save_calibration(take.cameras, Path(name, "calibration.toml"))
        np.save(Path(name, "pixels.npy"), pixels.reshape(len(pixels), -1, 2).astype(float))
        seconds = _run_script(python, _ANIPOSELIB, Path(name))
        return np.load(Path(name, "points.npy")).reshape(*pixels.shape[1:-1], 3), seconds


def _run_script(python: Path, script: str, directory: Path, *arguments: str) -> float:
    command = [str(python.absolute()), "-c", script, *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{python} failed:\n{process.stderr[-2000:]}")
    return float(process.stdout.split()[-1])


def _write_project(take: mvps.Take, project: Path) -> None:
    keypoints = take.keypoints
    assert keypoints is not None
    (project / "Config.toml").touch()
    sized = [replace(c, size=c.size or tuple(2 * c.matrix[:2, 2])) for c in take.cameras]
    mvps.save_calibration(sized, project / "calibration" / "Calib.toml")
    for view in range(len(take.cameras)):
        directory = project / "pose" / f"cam{view:02}_json"
        directory.mkdir(parents=True)
        for index, frame in enumerate(take.frames):
            points = keypoints.points[(keypoints.frame == frame) & (keypoints.view == view)]
            people = [{"pose_keypoints_2d": p.ravel().tolist()} for p in np.nan_to_num(points)]
            (directory / f"{index:06}.json").write_text(json.dumps({"people": people}))


def _read_people(directory: Path, take: mvps.Take) -> mvps.Poses:
    """From one y-up TRC file for each person."""
    names: list[str] = ["nose"]
    tables, people = [], []
    for person, path in enumerate(sorted(directory.glob("*.trc"))):
        names = [
            _convert_marker_name(marker) for marker in path.read_text().splitlines()[3].split()[2:]
        ]
        table = np.genfromtxt(path, delimiter="\t", skip_header=5, ndmin=2)[:, : 2 + 3 * len(names)]
        tables.append(table[np.isfinite(table[:, 2:]).any(axis=1)])
        people += [person] * len(tables[-1])
    table = np.concatenate(tables or [np.empty((0, 5))])
    joints = table[:, 2:].reshape(-1, len(names), 3)[..., [2, 0, 1]]
    frames, confidence = take.frames[table[:, 0].astype(int)], np.isfinite(joints[..., 0]) * 1.0
    return mvps.Poses(joints, confidence, frames, np.array(people), tuple(names), take.fps)


def _convert_marker_name(marker: str) -> str:
    first, *rest = re.findall("[A-Z][a-z]*", marker)
    return "_".join([{"L": "left", "R": "right"}.get(first, first), *rest]).lower()
