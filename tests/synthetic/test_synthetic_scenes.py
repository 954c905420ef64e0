from dataclasses import replace

import numpy as np
import pytest

from mvps.core.poses import METRES_PER_UNIT
from mvps.datasets import load_dataset, load_truth
from mvps.io.npz import load_poses
from mvps.io.take_directory import load_take
from mvps.runtime.errors import InputError
from mvps.synthetic.__main__ import main
from mvps.synthetic.demo import build_demo_take
from mvps.synthetic.room import render_room
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import select_stand_in_frames, write_stand_in, write_take


def build_small_scene(name, frames=2):
    """The named scene at about 320 pixels wide."""
    setting = SETTINGS[name]
    factor = 320 / setting.size[0]
    size = 320, 2 * round(setting.size[1] * factor / 2)
    return stage(name, frames, setting=replace(setting, size=size, focal=setting.focal * factor))


def assert_same_take(scene, take, truth):
    """What was loaded shows the scene's images, and its labels project onto the scene's."""
    expected = scene.truth(truth.joint_names).in_frames(take.frames)
    np.testing.assert_allclose(truth.joints, expected.joints, atol=1e-4)
    np.testing.assert_array_equal(truth.frame, expected.frame)
    images = list(take.images())[-1]
    for view, (loaded, camera) in enumerate(zip(take.cameras, scene.cameras, strict=True)):
        pixels = loaded.project(truth.joints / METRES_PER_UNIT[take.unit])
        np.testing.assert_allclose(pixels, camera.project(expected.joints @ scene.axes), atol=0.01)
        assert np.abs(images[view] - scene.image(view, take.frames[-1]).astype(int)).mean() < 6


@pytest.mark.parametrize("name", ["room", "dome", "fisheye"])
def test_people_are_drawn_where_the_truth_projects(name):
    scene = build_small_scene(name)
    take, truth = scene.take(), scene.truth().in_frames([1])
    empty = replace(scene, poses=scene.poses * np.nan)
    joints = truth.joints[:, :-1].reshape(-1, 3) / METRES_PER_UNIT[take.unit]  # not the crown
    for view, camera in enumerate(take.cameras):
        changed = (scene.image(view, 1) != empty.image(view, 1)).any(axis=-1)
        x, y = camera.project(joints[camera.sees(joints)]).round().astype(int).T
        assert changed[y, x].mean() > 0.9
        assert changed.mean() < 0.5


@pytest.mark.parametrize("name", ["room", "fisheye"])
def test_every_pixel_of_the_room_lies_on_a_wall(name):
    scene = build_small_scene(name)
    camera = scene.cameras[0]
    depth = render_room(camera, camera.size, scene.room, np.zeros((64, 24, 3), np.uint8)).depth
    y, x = np.mgrid[30:150, 70:250]
    points = camera.centre + camera.rays(np.dstack([x, y])) * depth[y, x, None]
    half = scene.room * (1, 1, 0.5)
    outside = (np.abs(points - (0, 0, half[2])) - half).max(axis=-1)
    assert np.abs(outside).max() < 0.01


def test_the_dome_is_in_centimetres_with_y_down():
    scene = build_small_scene("dome")
    assert all(-300 <= camera.centre[1] <= -90 for camera in scene.take().cameras)
    assert scene.truth().joints[:, -1, 1].mean() == pytest.approx(-1.7, abs=0.15)


def test_the_demo_repeats_and_keeps_both_people_in_every_view():
    (take, truth), (again, _) = build_demo_take(), build_demo_take()
    assert len(truth) == 2 * len(take.frames) == 40
    assert all(camera.sees(truth.joints).all() for camera in take.cameras)
    np.testing.assert_array_equal(next(take.images([7])), next(again.images([7])))
    assert next(take.images([20])) == [None] * 4


@pytest.mark.parametrize(("name", "videos"), [("room", True), ("dome", False), ("fisheye", False)])
def test_a_written_take_loads(tmp_path, name, videos):
    scene = build_small_scene(name)
    write_take(scene, tmp_path, videos)
    take = load_take(tmp_path)
    assert_same_take(scene, take, load_poses(tmp_path / "truth.npz"))
    assert take.frames.tolist() == [0, 1]
    assert take.fps == (scene.fps if videos else 25)


@pytest.mark.parametrize(("name", "first"), [("shelf", 300), ("campus", 350), ("cooking", 1000)])
def test_a_stand_in_loads_as_its_data_set(tmp_path, name, first):
    scene = build_small_scene(name, select_stand_in_frames(name, 2))
    write_stand_in(scene, tmp_path)
    for split, frames in (("train", [0, first // 2]), ("test", [first, first + 1])):
        take = load_dataset(name, tmp_path, split)
        assert take.frames.tolist() == frames
        assert_same_take(scene, take, load_truth(name, tmp_path, split))


def test_command_marks_its_directory_and_never_overwrites(tmp_path, capsys):
    arguments = ["demo", str(tmp_path / "take"), "--frames", "1"]
    assert main(arguments) == 0
    assert "rendered" in (tmp_path / "take" / "RENDERED.txt").read_text()
    before = (tmp_path / "take" / "truth.npz").read_bytes()
    assert main([*arguments, "--seed", "1"]) == 2
    assert "take: already exists" in capsys.readouterr().err
    assert (tmp_path / "take" / "truth.npz").read_bytes() == before


def test_an_interrupted_write_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    scene = build_small_scene("demo")
    monkeypatch.setattr(scene, "image", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_take(scene, tmp_path / "take")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "frames", "message"),
    [
        ("attic", 1, "got 'attic'"),
        ("demo", 0, "a scene has 1 to 15000 frames"),
        ("demo", 10**12, "a scene has 1 to 15000 frames"),
        ("demo", [], "a scene has 1 to 15000 frames"),
    ],
)
def test_bad_scenes_are_refused(name, frames, message):
    with pytest.raises(InputError, match=message):
        stage(name, frames)
