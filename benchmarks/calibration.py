"""Calibration from boards and from people, against each take's own calibration.

A board is fitted on the even frames and triangulated on the odd ones; its squares measure 54 mm.
Joints are estimated with ``adapt="none"`` and scored after one similarity transform for the take.
Times are CPU seconds: of the whole command for a board, and of the calibration for people.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import mvps
from mvps.evidence.registry import select_evidence
from mvps.metrics.joints import align_poses
from mvps.metrics.matching import find_nearest_predictions, select_scored_joints
from mvps.metrics.protocols import LIMB_JOINTS
from mvps.rig.calibration.board.corners import build_corner_grid, detect_corners, identify_pattern
from mvps.rig.calibration.board.intrinsics import locate_boards
from mvps.rig.calibration.board.recordings import Recording, load_loose_take
from mvps.rig.calibration.board.specification import find_board
from mvps.runtime.arrays import Array
from mvps.runtime.progress import Progress

DATA = Path(os.environ.get("MVPS_DATA", "data"))
# aniposelib needs the white-on-black print inverted. It also loads and projects with our file.
_ANIPOSELIB = """
import sys
from pathlib import Path
import numpy as np
from aniposelib.boards import CharucoBoard
from aniposelib.cameras import CameraGroup

class InvertedBoard(CharucoBoard):
    def detect_image(self, image, camera=None):
        corners, ids = super().detect_image(255 - image, camera)
        return corners.reshape(-1, 1, 2), ids.reshape(-1, 1)

np.save("pixels.npy", CameraGroup.load("mvps.toml").project(np.full((1, 3), 0.1)))
videos = sorted(Path(sys.argv[1], "videos").glob("*.mp4"))
group = CameraGroup.from_names([video.stem for video in videos])
board = InvertedBoard(4, 5, 0.054, 0.0405, 4, 1000)
group.calibrate_videos([[str(video)] for video in videos], board, verbose=False)
group.dump("aniposelib.toml")
"""


def find_corners(take: mvps.Take, board: mvps.Board) -> tuple[Array, Array]:
    """The corners (V, F, K, 2) in the take's footage, and on the board (K, 3), in squares."""
    recordings = [Recording(clip, take.frames) for clip in take.footage or () if clip]
    pattern = identify_pattern(recordings, board)
    assert pattern is not None
    return np.array(detect_corners(recordings, pattern, Progress())), build_corner_grid(pattern)


def describe_corners(cameras: Sequence[mvps.Camera], corners: Array, grid: Array) -> str:
    points = mvps.triangulate(cameras, corners)
    errors = mvps.reprojection_error(cameras, corners, points)
    first, second = np.nonzero(np.linalg.norm(grid[:, None] - grid, axis=-1) == 1)
    side = 1000 * np.nanmean(np.linalg.norm(points[:, first] - points[:, second], axis=-1))
    return f"{np.nanmedian(errors):.2f}/{np.sqrt(np.nanmean(errors**2)):.2f} px, {side:.2f} mm"


def time_command(command: Sequence[str | Path], directory: str) -> float:
    """NaN if the command fails."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    status = subprocess.run(command, cwd=directory, capture_output=True).returncode
    return np.nan if status else sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def benchmark_boards(aniposelib: Path | None) -> None:
    print("From a board: median/RMS error and square size | the same for Caliscope | time")
    for name in ("board", "desk"):
        directory = (DATA / "takes" / name).absolute()
        take, board = mvps.load_take(directory), find_board(directory)
        assert board is not None
        corners, grid = find_corners(replace(take, frames=take.frames[1::2]), board)
        cameras = mvps.calibrate_cameras(replace(take, frames=take.frames[::2]), board).cameras
        line = f"{name:6}{describe_corners(cameras, corners, grid)}"
        line += f" | {describe_corners(take.cameras, corners, grid)}"
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-m", "mvps.calibrate", str(directory), "--out=mvps.toml"]
            line += f" | {time_command(command, scratch):.1f} s"
            if aniposelib:
                seconds = time_command([aniposelib, "-c", _ANIPOSELIB, directory], scratch)
                saved = mvps.load_calibration(Path(scratch, "mvps.toml")).cameras
                expected = [camera.project(np.full((1, 3), 0.1)) for camera in saved]
                np.testing.assert_allclose(np.load(Path(scratch, "pixels.npy")), expected, 1e-6)
                line += ", aniposelib " + ("fails" if np.isnan(seconds) else f"{seconds:.1f} s")
        print(line)
    photographs = load_loose_take(DATA / "formats/checkerboard", None, None)
    assert photographs is not None
    checker = mvps.Board("checker", (5, 8), 60)
    (camera,) = mvps.calibrate_cameras(photographs, checker).cameras
    (corners,), grid = find_corners(photographs, checker)
    errors = np.linalg.norm(
        camera.project_rays(locate_boards(camera, corners, grid) @ camera.rotation) - corners,
        axis=-1,
    )
    count, rms = np.isfinite(errors[:, 0]).sum(), np.sqrt(np.nanmean(errors**2))
    print(f"checkerboard: RMS {rms:.2f} px on {count} of {len(errors)} photographs")


def measure_rotation_error(
    cameras: Sequence[mvps.Camera], expected: Sequence[mvps.Camera]
) -> float:
    """The mean angle in degrees, after the best common rotation."""
    pairs = zip(cameras, expected, strict=True)
    rotations = Rotation.from_matrix([true.rotation.T @ camera.rotation for camera, true in pairs])
    return float(np.degrees((rotations * rotations.mean().inv()).magnitude()).mean())


def transform_poses(poses: mvps.Poses, source: Array, target: Array) -> mvps.Poses:
    """Under the similarity transform that best maps the points ``source`` to ``target``."""
    source, target = source.reshape(-1, 3), target.reshape(-1, 3)
    aligned = align_poses(source[None], target[None])[0]
    is_known = np.isfinite(aligned[:, 0])
    design = np.column_stack([source[is_known], np.ones(is_known.sum())])
    affine = np.linalg.lstsq(design, aligned[is_known])[0]
    return replace(poses, joints=poses.joints @ affine[:3] + affine[3])


def score_cameras(take: mvps.Take, cameras: Sequence[mvps.Camera], truth: mvps.Poses) -> str:
    poses = mvps.estimate(replace(take, cameras=tuple(cameras), unit="m"), adapt="none")
    centres = (np.array([camera.centre for camera in rig]) for rig in (cameras, take.cameras))
    poses = transform_poses(poses, *centres)  # near enough to tell who is who
    predicted, true = (select_scored_joints(p, LIMB_JOINTS) for p in (poses, truth))
    matched = find_nearest_predictions(predicted, poses.frame, true, truth.frame, 1.0)
    is_inlier = np.linalg.norm(matched - true, axis=-1) < 0.5
    scores = mvps.score(
        transform_poses(poses, matched[is_inlier], true[is_inlier]), truth, frames=take.frames
    )
    return f"{scores['joints']['mpjpe']:5.1f} mm, PCP {scores['pcp']['mean']:5.1f}"


def benchmark_people(
    label: str, take: mvps.Take, truth: mvps.Poses, with_intrinsics: bool = False
) -> None:
    start = time.process_time()
    cameras = mvps.calibrate_cameras(take).cameras
    seconds = time.process_time() - start
    rotation = f"{measure_rotation_error(cameras, take.cameras):.2f}"
    if with_intrinsics:
        fixed = mvps.calibrate_cameras(take, intrinsics=take.cameras).cameras
        rotation += f" ({measure_rotation_error(fixed, take.cameras):.2f})"
    ours, true = (score_cameras(take, rig, truth) for rig in (cameras, take.cameras))
    print(f"{label:21}{ours} | {true} | {rotation:11} | {seconds:4.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["board", "keypoints", "video"])
    parser.add_argument("--aniposelib", type=Path, metavar="PYTHON", help="an interpreter with it")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvps.ResultWarning)
    if "board" in options.parts:
        benchmark_boards(options.aniposelib)
    if options.parts != ["board"]:
        print(
            "From people: own calibration | true one | rotation, degrees (given intrinsics) | time"
        )
    if "keypoints" in options.parts:
        for name in ("acting", "freestyle"):
            truth = mvps.load_poses(DATA / "takes" / name / "truth.npz")
            for views in (None, "cam1,cam3,cam6,cam8"):
                take = mvps.load_take(DATA / "takes" / name, views=views, fps=60)
                benchmark_people(f"{name}, {len(take.cameras)} cameras", take, truth, True)
        take = mvps.load_dataset("shelf")
        benchmark_people("Shelf", take, mvps.load_truth("shelf", frames=take.frames))
    if "video" in options.parts:
        for name in ("balance", "studio"):
            take = replace(mvps.load_take(DATA / "takes" / name, evidence="pixels"), keypoints=None)
            benchmark_people(
                f"{name}, {select_evidence(take)}",
                take,
                mvps.load_poses(DATA / "takes" / name / "truth.npz"),
            )


if __name__ == "__main__":
    main()
