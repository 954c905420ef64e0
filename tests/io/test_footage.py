"""Footage that is rotated, resized, or timed differently from other cameras."""

import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rigs import STANDING, build_ring_rig
from takes import decode_frame_number, read_frame_numbers, set_rotation_tag, write_json, write_video

from mvps import InputError, load_take, save_calibration
from mvps.io.frames import END
from mvps.io.images import read_image
from mvps.io.sizes import rotate_camera
from mvps.io.sync import pair_by_time
from mvps.io.video import Video

RIG = build_ring_rig(("cam1", "cam2"))
MARKER = STANDING[-1] + [0.3, 0.8, 0]  # off the middle of each view


@pytest.fixture
def take_directory(tmp_path):
    save_calibration(RIG, tmp_path / "calibration.toml")
    for camera in RIG:
        write_video(tmp_path / f"videos/{camera.name}.mp4")
    return tmp_path


@pytest.fixture
def ffmpeg(tmp_path):
    """Transcodes a file from whole.mp4: two seconds of H.264, with audio that lasts longer."""
    program = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()

    def run_ffmpeg(options, name):
        command = [program, "-v", "error", "-y", *options.split(), name]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / name

    write_video(tmp_path / "source.avi", 60)
    run_ffmpeg(
        "-i source.avi -f lavfi -i sine=d=2.3 -c:v libx264 -crf 5 -pix_fmt yuv420p", "whole.mp4"
    )
    return run_ffmpeg


def write_marker_video(path, quarter_turns=0, scale=1):
    """The first camera's view of a centroid spot, rotated clockwise."""
    image = np.zeros((48, 64, 3), np.uint8)
    cv2.circle(image, np.rint(RIG[0].project(MARKER)).astype(int), 2, (255, 255, 255), -1)
    image = np.rot90(cv2.resize(image, None, fx=scale, fy=scale), -quarter_turns).copy()
    write_video(path, size=image.shape[1::-1], draw=lambda *_: image)


def assert_marker_matches_projection(take, scale=1):
    centroid = np.argwhere(next(take.images())[0][..., 0] > 128).mean(axis=0)[::-1]
    np.testing.assert_allclose(take.cameras[0].project(MARKER), centroid, atol=0.8 * scale)


@pytest.mark.parametrize("fisheye", [False, True])
def test_rotate_camera_projects_to_rotated_pixel(fisheye):
    terms = np.random.default_rng(0).normal(0, 0.02, 4 if fisheye else 12)
    camera = build_ring_rig(distortion=terms, fisheye=fisheye)[0]
    camera = replace(camera, matrix=camera.matrix + [[0, 2, 3], [0, 0, 1], [0, 0, 0]])
    x, y = camera.project(STANDING).T
    for degrees, pixels in ((90, (47 - y, x)), (180, (63 - x, 47 - y)), (270, (y, 63 - x))):
        np.testing.assert_allclose(rotate_camera(camera, degrees).project(STANDING).T, pixels)


@pytest.mark.parametrize(
    ("quarter_turns", "scale", "rotate"), [(1, 1, "cam1=90"), (3, 2, {"1": -90})]
)
def test_rotated_footage_requires_rotate_option(take_directory, quarter_turns, scale, rotate):
    write_marker_video(take_directory / "videos/cam1.mp4", quarter_turns, scale)
    with pytest.raises(InputError, match="cam1.mp4: .* pass --rotate cam1=90 if it is rotated"):
        load_take(take_directory)
    assert_marker_matches_projection(load_take(take_directory, rotate=rotate), scale)


def test_rotation_tag_rotates_calibration(take_directory):
    write_marker_video(take_directory / "videos/cam1.mp4")
    set_rotation_tag(take_directory / "videos/cam1.mp4")
    take = load_take(take_directory)
    assert take.cameras[0].size == (48, 64) and "displayed rotated by 90 degrees" in take.notes[0]
    assert_marker_matches_projection(take)


@pytest.mark.parametrize(
    ("size", "position"),
    [
        ("footage", [64.5, 24.5]),
        ("calibration", [32, 12]),
        ("256x192", [129.5, 49.5]),
        ("1x1", [65 / 128, 25 / 96]),
    ],
)
def test_resized_footage_requires_keypoint_size(take_directory, size, position):
    for camera in RIG:
        write_video(take_directory / f"videos/{camera.name}.mp4", size=(128, 96))
        write_json(
            take_directory / f"keypoints/{camera.name}.json",
            [{"image_id": 0, "keypoints": [*position, 1]}],
        )
    with pytest.raises(InputError, match="cam1.json: .* pass --keypoint-size footage or"):
        load_take(take_directory, evidence="auto")
    take = load_take(take_directory, evidence="auto", keypoint_size=size)
    np.testing.assert_allclose(take.keypoints.points[0, 0], [64.5, 24.5, 1])


def test_equal_duration_videos_are_paired_by_time(take_directory):
    write_video(take_directory / "videos/cam2.mp4", 12, fps=60)
    for camera, count in zip(RIG, (6, 12), strict=True):
        results = [{"image_id": n, "keypoints": [10 + n, 20, 1]} for n in range(count)]
        write_json(take_directory / f"keypoints/{camera.name}.json", results)
    take = load_take(take_directory, frames="3:5", evidence="auto")
    assert (take.fps, read_frame_numbers(take)) == (30, [[3, 6], [4, 8]])
    assert take.keypoints.points[:, 0, 0].tolist() == [13, 16, 14, 18]


def test_unequal_rate_and_duration_requires_sync_option(take_directory):
    write_video(take_directory / "videos/cam2.mp4", 24, fps=60)
    with pytest.raises(InputError, match="cam2.mp4 24 frames at 60 fps.* --sync time .* frames"):
        load_take(take_directory)
    assert read_frame_numbers(load_take(take_directory, sync="time"))[-1] == [5, 10]
    assert read_frame_numbers(load_take(take_directory, sync="frames", fps=30))[-1] == [5, 5]


def test_pair_by_time_follows_drift_beyond_slowest_camera():
    times = {0: np.arange(3000) / 29.97, 1: np.arange(4000) / 30, 2: np.arange(4000) / 30}
    tables, rate = pair_by_time(times)
    frames = tables[1]
    assert rate == 29.97 and np.array_equal(frames[frames >= 0], np.arange(3996))
    assert np.abs(frames / rate - times[1])[frames >= 0].max() < 0.51 / 30


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_seek_returns_requested_frames(tmp_path, suffix):
    write_video(tmp_path / f"a{suffix}", 900, (16, 16), 29.97)
    frames = [899, 300, 301, 600, 5, 853]
    images = Video(tmp_path / f"a{suffix}", END, notes := []).read(frames)
    assert [decode_frame_number(image) for image in images] == [
        frame % 30 for frame in frames
    ] and not notes


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("trimmed.mp4", "-ss 0.5 -i whole.mp4 -c copy", 45),
        ("fragments.mp4", "-i whole.mp4 -c copy -movflags frag_keyframe+empty_moov", 60),
        ("copy.avi", "-i whole.mp4 -an -c copy", 60),
        ("copy.mts", "-i whole.mp4 -c copy", 60),
    ],
)
def test_remuxed_video_keeps_rate_and_frame_count(ffmpeg, name, options, count):
    video = Video(ffmpeg(options, name), END, notes := [])
    assert all(image is not None for image in video.read(video.frames.tolist()))
    assert (len(video.frames), video.fps, notes) == (count, 30, [])


def test_dropped_frames_leave_gap(take_directory, ffmpeg):
    write_video(take_directory / "videos/cam1.mp4", 60)
    ffmpeg("-i whole.mp4 -vf select='not(between(n,4,6))' -fps_mode vfr", "videos/cam2.mp4")
    take = load_take(take_directory)
    assert take.fps == 30 and take.frames.tolist() == [*range(4), *range(7, 60)]
    assert read_frame_numbers(take, [3, 5, 7]) == [[3, 3], [5, None], [7, 7]]


def test_seek_matches_sequential_decoding(data_root):
    video = Video(min((data_root / "takes/studio/videos").iterdir()), 320, [])
    *_, decoded = video.read([150, 319])
    assert np.array_equal(next(video.read([319])), decoded)


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_truncated_videos_add_warning(tmp_path, suffix):
    save_calibration(RIG, tmp_path / "calibration.toml")
    for camera in RIG:
        write_video(path := tmp_path / f"videos/{camera.name}{suffix}", 200)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    take = load_take(tmp_path)
    assert f"cam1{suffix} ends early: {len(take.frames)} of its 200 frames" in take.notes[0]


def test_jpeg_trailer_is_accepted_and_truncation_rejected(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    data, path = cv2.imencode(".jpg", noise)[1].tobytes(), tmp_path / "0.jpg"
    path.write_bytes(data + b"more")
    assert read_image(path).shape == noise.shape
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="0.jpg: .*truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotate": "45"}, "rotate takes 90, 180 or 270"),
        ({"rotate": "cam7=90"}, "rotate: no camera 'cam7'"),
        ({"rotate": 90}, "cam1.mp4: 64x48, but .* calibrated at 64x48: omit it from --rotate"),
        ({"keypoint_size": "big"}, "must be footage, calibration or WxH"),
        ({"sync": "sound"}, "sync must be frames or time"),
    ],
)
def test_invalid_option_raises_input_error(take_directory, options, message):
    with pytest.raises(InputError, match=message):
        load_take(take_directory, **options)
