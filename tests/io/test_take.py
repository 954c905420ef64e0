import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import STANDING, build_ring_rig
from takes import read_frame_numbers, write_images, write_take, write_video

from mvps import InputError, load_take, save_calibration
from mvps.io.frames import FrameSet
from mvps.io.names import find_camera
from mvps.runtime.errors import CalibrationWarning


@pytest.fixture
def video_take(tmp_path):
    save_calibration(
        build_ring_rig(("cam_01", "cam_02", "cam_03", "cam_10")), tmp_path / "calibration.toml"
    )
    for name in ("cam01.mp4", "Cam2.avi", "cam10.mp4"):
        write_video(tmp_path / "videos" / name)
    (tmp_path / "videos/._cam01.mp4").write_bytes(b"resource fork")
    return tmp_path


@pytest.mark.parametrize(
    ("label", "names", "expected"),
    [
        ("cam01_json", ["cam_10", "cam_01"], 1),
        ("fly_Cam-A", ["Cam-A", "Cam-B"], 0),
        ("trial2_cam1DLC_resnet50_cam2", ["cam1", "cam2"], 0),
        ("hd_00_03", ["00_01", "00_03", "03_00"], 1),
        ("side_left", ["side", "Side Left"], 1),
        ("2", ["Camera0", "Camera2"], 1),
        ("cam01", ["int_cam01_img", "int_cam02_img"], 0),
        ("take2_cam1", ["1", "2"], 0),
        ("walk3_cam02", ["int_cam03_img", "int_cam02_img"], 1),
        ("2019-08-02-vid01-camB", ["A", "B"], 1),
        ("cam1.mp4.predictions", ["4", "1"], 1),
        ("came\u0301ra2", ["cam\u00e9ra1", "cam\u00e9ra2"], 1),
        ("cam10", ["cam1", "cam0"], None),
        ("left1", ["right1", "right2"], None),
    ],
)
def test_find_camera_matches_label(label, names, expected):
    assert find_camera(label, names) == expected


def test_ambiguous_label_is_rejected():
    with pytest.raises(InputError, match="'take2_1' could be camera 1 or 2: .* --views"):
        find_camera("take2_1", ["1", "2"])


@given(st.lists(st.integers(0, 30), min_size=1))
def test_frame_set_contains_only_given_frames(frames):
    assert set(np.flatnonzero(FrameSet.parse(frames).contains(np.arange(40)))) == set(frames)


def test_videos_are_loaded(video_take):
    take = load_take(video_take)
    assert [camera.name for camera in take.cameras] == ["cam_01", "cam_02", "cam_10"]
    assert (take.fps, take.unit, take.keypoints) == (30, None, None)
    assert take.notes == ["Calibrated cameras without footage are ignored: cam_03."]
    assert read_frame_numbers(take) == [[frame] * 3 for frame in range(6)]
    assert read_frame_numbers(take, [4, 4, 1, 9]) == [[4] * 3, [4] * 3, [1] * 3, [None] * 3]


@pytest.mark.parametrize("frames", ["2:4", (2, 4), range(2, 4), slice(2, 4), [3, 2]])
def test_views_and_frames_are_selected(video_take, frames):
    write_video(video_take / "videos/unknown.mp4")
    take = load_take(video_take, views="cam10, 1", frames=frames, unit="cm", fps=50)
    assert [camera.name for camera in take.cameras] == ["cam_10", "cam_01"]
    assert (read_frame_numbers(take), take.unit, take.fps) == ([[2, 2], [3, 3]], "cm", 50)


def test_take_covers_frames_of_two_or_more_cameras(tmp_path):
    write_take(tmp_path, frames=[9])
    write_images(tmp_path / "images/cam1", [10, 11, 12])
    write_images(tmp_path / "images/cam10", [2, 10, 11])
    take = load_take(tmp_path)
    assert read_frame_numbers(take) == [[9, 9, 9], [10, None, 10], [11, None, 11]]
    assert "unequal frames (cam1 4, cam2 1, cam10 4): running the 3" in take.notes[0]
    assert take.fps == 25 and "assuming 25 fps" in take.notes[1]


def test_truncated_video_is_read_to_its_end(video_take):
    for name in ("cam01.mp4", "Cam2.avi", "cam10.mp4"):
        write_video(video_take / "videos" / name, 25)
    path = video_take / "videos/Cam2.avi"
    path.write_bytes(path.read_bytes()[:-3000])
    take = load_take(video_take)
    frames = read_frame_numbers(take)
    assert (frames[2], frames[-1]) == ([2, 2, 2], [24, None, 24])
    assert any(re.match(r"Cam2.avi ends early: \d+ of its 25", note) for note in take.notes)


def test_padding_keeps_calibration_and_resizing_scales_it(video_take):
    write_video(video_take / "videos/cam01.mp4", size=(56, 48))
    write_video(video_take / "videos/cam10.mp4", size=(128, 96))
    padded, _, resized = load_take(video_take).cameras
    first, *_, last = build_ring_rig("abcd")
    assert (padded.size, resized.size) == ((56, 48), (128, 96))
    np.testing.assert_allclose(padded.project(STANDING), first.project(STANDING))
    np.testing.assert_allclose(resized.project(STANDING), 2 * last.project(STANDING) + 0.5)


def test_incompatible_size_is_rejected(video_take):
    write_video(video_take / "videos/cam01.mp4", size=(48, 64))
    with pytest.raises(InputError, match="cam01.mp4: 48x64, but .* calibrated at 64x48"):
        load_take(video_take)
    cameras = [replace(camera, size=None) for camera in build_ring_rig()]
    save_calibration(cameras, video_take / "calibration.toml")
    for size in ((48, 64), (32, 24), (128, 96)):
        write_video(video_take / "videos/cam01.mp4", size=size)
        with pytest.raises(InputError, match="cam1 seems calibrated at about 64x48"):
            load_take(video_take)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda v: (v / "cam01.mp4").write_text("?"), "cam01.mp4: not a readable video"),
        (lambda v: write_video(v / "cam7.mp4"), "cam7.mp4: no such camera in calibration.toml"),
        (lambda v: write_video(v / "cam1.avi"), "are both camera cam_01"),
        (lambda v: write_video(v / "cam01.mp4", fps=60), "has 30 fps and cam01.mp4 60"),
        (lambda v: [p.unlink() for p in v.glob("*.mp4")], "footage of only one view, cam_02"),
        (shutil.rmtree, "nothing to run on"),
    ],
)
def test_invalid_footage_raises_input_error(video_take, corrupt, message):
    corrupt(video_take / "videos")
    with pytest.raises(InputError, match=message):
        load_take(video_take)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "50:60"}, "no two cameras share a frame in 50:60; they have cam_01 0:6"),
        ({"frames": "5:2"}, "frames 5:2 are empty"),
        ({"frames": "1-4"}, "must be START:STOP"),
        ({"views": "1,7"}, "no camera '7'; it has cam_01, cam_02"),
        ({"views": "1,3"}, "no footage of camera cam_03"),
        ({"views": "1,cam01"}, "name camera cam_01 twice"),
        ({"fps": 0}, "fps must be a positive number"),
        ({"evidence": "keypoints"}, "no keypoints"),
    ],
)
def test_invalid_option_raises_input_error(video_take, options, message):
    with pytest.raises(InputError, match=message):
        load_take(video_take, **options)


def test_invalid_image_error_names_file(tmp_path):
    directory = write_take(tmp_path) / "images/cam2"
    write_images(directory, [3], size=(32, 24))
    with pytest.raises(InputError, match="take3_3.png: 32x24, but .* first image is 64x48"):
        read_frame_numbers(load_take(tmp_path))
    (directory / "take3_3.png").write_text("?")
    with pytest.raises(InputError, match="take3_3.png: not a readable image"):
        read_frame_numbers(load_take(tmp_path))
    write_images(directory, [3], name="other{}.jpg")
    with pytest.raises(InputError, match="other3.jpg and take3_3.png are both frame 3"):
        load_take(tmp_path)


@pytest.mark.parametrize(
    ("name", "views", "frames", "fps"),
    [
        ("balance", 4, 100, 60),
        ("basketball", 4, 48, 25),
        ("studio", 4, 800, 25),
        ("fly", 3, 500, 25),
    ],
)
def test_real_take_has_expected_dimensions(data_root, name, views, frames, fps):
    take = load_take(data_root / "takes" / name)
    assert (len(take.cameras), len(take.frames), take.fps) == (views, frames, fps)


def test_size_given_as_height_and_width_is_transposed(video_take):
    cameras = build_ring_rig(("cam1", "cam2", "cam10"))
    save_calibration([replace(c, size=(48, 64)) for c in cameras], video_take / "calibration.toml")
    with pytest.warns(CalibrationWarning, match=r"read as \(height, width\)"):
        camera = load_take(video_take).cameras[0]
    assert camera.size == (64, 48)
    np.testing.assert_allclose(camera.project(STANDING), cameras[0].project(STANDING))


def test_rejection_does_not_import_slow_libraries(video_take):
    script = (
        "import sys, mvps\n"
        "try: mvps.load_take(sys.argv[1], views='1,3')\n"
        "except mvps.InputError: print({'numba', 'scipy', 'joblib'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, video_take], text=True)
    assert output.strip() == "set()"
