"""Save scenes as take directories, or as stand-ins for Shelf, Campus and MPII Cooking."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.core.skeleton import UPPER_BODY
from mvps.io.anipose import save_calibration
from mvps.io.encoding import encode_video
from mvps.io.files import PathLike
from mvps.io.npz import save_poses
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.scene import RENDERED, Scene

# Where each stand-in's test frames start. Earlier frames are for training.
FIRST_TEST_FRAME = {"shelf": 300, "campus": 350, "cooking": 1000}
_TUM_IMAGES = {"shelf": "img_{frame:06}.png", "campus": "campus4-c{view}-{frame:05}.png"}


def select_stand_in_frames(name: str, count: int) -> Array:
    """``count`` test frames in a row, and up to as many training frames spread before them."""
    first = FIRST_TEST_FRAME[name]
    training = np.linspace(0, first, min(count, first), endpoint=False).astype(int)
    return np.concatenate([training, first + np.arange(count)])


def write_take(scene: Scene, output_directory: PathLike, videos: bool = True) -> None:
    """A new directory with ``videos/`` or ``images/``, a calibration and ``truth.npz``."""
    if videos and not np.array_equal(scene.frames, np.arange(len(scene.frames))):
        raise InputError("a video's frames count from 0 without gaps: write this scene as images")
    cameras = scene.take().cameras
    with _create_directory_atomically(output_directory) as staging_directory:
        if scene.unit == "cm":
            _write_panoptic(cameras, staging_directory / "calibration.json")
        else:
            save_calibration(cameras, staging_directory / "calibration.toml", scene.unit)
        save_poses(scene.truth(), staging_directory / "truth.npz")
        for view, camera in enumerate(cameras):
            if videos:
                _write_video(scene, view, staging_directory / "videos" / f"{camera.name}.mp4")
                continue
            for frame, image in _render_frames(scene, view):
                _write_image(image, staging_directory / "images" / camera.name / f"{frame:06}.jpg")


def write_stand_in(scene: Scene, output_directory: PathLike) -> None:
    """A new directory laid out as the data set that the scene is named after."""
    if scene.name not in FIRST_TEST_FRAME:
        raise InputError(f"stand-ins are for {', '.join(FIRST_TEST_FRAME)}, not {scene.name!r}")
    with _create_directory_atomically(output_directory) as staging_directory:
        (_write_cooking if scene.name == "cooking" else _write_tum)(scene, staging_directory)


def _write_tum(scene: Scene, output_directory: Path) -> None:
    for view, camera in enumerate(scene.cameras):
        projection = camera.matrix @ camera.extrinsic
        np.savetxt(
            _create_parent(output_directory / "Calibration" / f"P{view}.txt"),
            projection,
            delimiter=",",
        )
        for frame, image in _render_frames(scene, view):
            name = _TUM_IMAGES[scene.name].format(view=view, frame=frame)
            _write_image(image, output_directory / f"Camera{view}" / name)
    truth = scene.truth()
    actors = np.empty((1, len(scene.people)), object)
    for actor in range(len(scene.people)):
        actors[0, actor] = np.empty((scene.frames[-1] + 1, 1), object)
        actors[0, actor].fill(np.empty((1, 0)))
    for joints, frame, actor in zip(truth.joints, truth.frame, truth.person, strict=True):
        actors[0, actor][frame, 0] = joints
    _write_mat({"actor3D": actors}, output_directory / "actorsGT.mat")


def _write_cooking(scene: Scene, output_directory: Path) -> None:
    save_calibration(scene.cameras, output_directory / "calibration.toml", scene.unit)
    truth = scene.truth(UPPER_BODY.joints)
    for view, camera in enumerate(scene.cameras):
        for frame, image in _render_frames(scene, view):
            data, name = output_directory / camera.name / "data", f"1_{frame:06}"
            if frame < FIRST_TEST_FRAME["cooking"]:
                data, name = data / "train_data", f"{frame:06}"
            _write_image(image, data / "images" / f"img_{name}.jpg")
            for joints in truth.joints[truth.frame == frame]:
                pose = camera.project(joints) + 1  # MATLAB counts pixels from 1
                _write_mat({"pose": pose}, data / "gt_poses" / f"pose_{name}.mat")


def _write_panoptic(cameras: Sequence[Camera], path: Path) -> None:
    entries = [
        {
            "name": camera.name,
            "type": "hd",
            "resolution": camera.size,
            "panel": 0,
            "node": node,
            "K": camera.matrix.tolist(),
            "distCoef": camera.distortion.tolist(),
            "R": camera.rotation.tolist(),
            "t": camera.translation[:, None].tolist(),
        }
        for node, camera in enumerate(cameras)
    ]
    path.write_text(json.dumps({"calibDataSource": "rendered", "cameras": entries}), "utf-8")


@contextmanager
def _create_directory_atomically(output_directory: PathLike) -> Iterator[Path]:
    """A staging directory, renamed to ``output_directory`` when complete. Overwrites nothing."""
    target = Path(output_directory).resolve()
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{output_directory}: already exists: name a new or empty directory")
        with tempfile.TemporaryDirectory(
            prefix=".", dir=_create_parent(target).parent
        ) as temporary_directory:
            staging_directory = Path(temporary_directory) / "draft"
            _create_parent(staging_directory / "RENDERED.txt").write_text(RENDERED + "\n", "utf-8")
            yield staging_directory
            if target.exists():
                target.rmdir()  # fails if anything has appeared in it since
            staging_directory.rename(target)
    except OSError as error:
        raise InputError(
            f"{output_directory}: cannot be written: {error.strerror or error}"
        ) from error


def _create_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _render_frames(scene: Scene, view: int) -> Iterator[tuple[int, Array]]:
    return ((frame, np.asarray(scene.image(view, frame))) for frame in scene.frames.tolist())


def _write_image(image: Array, path: Path) -> None:
    _create_parent(path).write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def _write_mat(variables: dict[str, Array], path: Path) -> None:
    from scipy.io import savemat

    savemat(_create_parent(path), variables)


def _write_video(scene: Scene, view: int, path: Path) -> None:
    with _create_parent(path).open("wb") as file:
        encode_video((image for _, image in _render_frames(scene, view)), scene.fps, file)
