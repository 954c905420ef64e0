"""Damaged videos: each frame is either identical to the intact file's, or missing and reported."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from rigs import build_ring_rig
from takes import read_frame_numbers, write_json, write_video

from mvps import InputError, load_take, save_calibration
from mvps.io.frames import END
from mvps.io.video import Video
from mvps.io.video_index import _find_second_fields
from mvps.runtime.errors import FootageWarning, emit_warnings

FRAME_COUNT = 60
H264 = "libx264", {"g": "10", "bf": "2", "preset": "veryfast"}
CODECS = {
    "mjpeg.avi": ("mjpeg", {}),
    "mpeg4.avi": ("mpeg4", {"g": "10", "bf": "2"}),
    "h264.avi": H264,
    "h264.mkv": H264,
    "h264.mts": H264,
    "h264.mp4": H264,
    "open_gop.mp4": ("libx264", H264[1] | {"x264-params": "open-gop=1"}),
}


def encode_texture(path, name, frame_count=FRAME_COUNT):
    """A texture that scrolls, so that no two frames are equal."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 16 + frame_count, 3), np.uint8)
    texture = cv2.resize(noise, None, fx=4, fy=4)
    path.parent.mkdir(exist_ok=True)
    options = {"cluster_time_limit": "300"} if name.endswith(".mkv") else {}
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(CODECS[name][0], 30, CODECS[name][1])
        codec = stream.codec_context
        codec.width, codec.height, codec.thread_count = 64, 48, 1
        codec.pix_fmt = "yuvj420p" if name == "mjpeg.avi" else "yuv420p"
        for frame in range(frame_count):
            image = av.VideoFrame.from_ndarray(texture[:, 3 * frame :][:, :64].copy(), "bgr24")
            image.pts = frame
            container.mux(stream.encode(image))
        container.mux(stream.encode())
    return path


def zero_middle(path):
    data = bytearray(path.read_bytes())
    start, length = len(data) // 2, len(data) // 12
    data[start : start + length] = bytes(length)
    path.write_bytes(data)


@pytest.mark.parametrize("name", CODECS)
def test_damage_does_not_renumber_later_frames(tmp_path, name):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    suffix = name[name.index(".") :]
    encode_texture(tmp_path / f"videos/cam1{suffix}", name, FRAME_COUNT)
    zero_middle(encode_texture(tmp_path / f"videos/cam2{suffix}", name))
    take = load_take(tmp_path)
    intact, damaged = zip(*take.images(range(FRAME_COUNT)), strict=True)
    missing = {frame for frame, image in enumerate(damaged) if image is None}
    assert missing and FRAME_COUNT - 1 not in missing and len(missing) < FRAME_COUNT / 2
    assert all(np.array_equal(intact[f], damaged[f]) for f in set(range(FRAME_COUNT)) - missing)
    (note,) = (note for note in take.notes if note.startswith(f"cam2{suffix} is damaged"))
    ranges = re.findall(r"(\d+)(?:-(\d+))?", note.partition(":")[2])
    assert {f for a, b in ranges for f in range(int(a), int(b or a) + 1)} == missing
    assert note.category is FootageWarning


def test_damage_found_by_decoding_is_emitted_once(tmp_path):
    zero_middle(path := encode_texture(tmp_path / "a.avi", "mjpeg.avi"))
    list(Video(path, END, notes := []).read(range(FRAME_COUNT)))
    with pytest.warns(FootageWarning, match=r"a.avi is damaged .* frames \d+-\d+") as caught:
        emit_warnings(notes)
        emit_warnings(notes)
    assert len(caught) == 1


@pytest.mark.parametrize("name", CODECS)
def test_random_access_matches_opencv(tmp_path, name):
    path, frames = encode_texture(tmp_path / name, name), [59, 20, 21, 21, 45, 3, 39, 0]
    capture = cv2.VideoCapture(str(path))
    expected = [capture.read()[1] for _ in range(FRAME_COUNT)]
    images = Video(path, END, notes := []).read(frames)
    for frame, image in zip(frames, images, strict=True):
        assert np.abs(image.astype(int) - expected[frame]).mean() < 2
    assert not notes


@pytest.mark.parametrize("detected_before_damage", [False, True])
def test_keypoints_follow_frames_that_video_lost(tmp_path, detected_before_damage):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    encode_texture(tmp_path / "videos/cam1.mkv", "h264.mkv", FRAME_COUNT + 20)
    zero_middle(path := encode_texture(tmp_path / "videos/cam2.mkv", "h264.mkv"))
    (video := Video(path, END, [])).renumber_by_timestamps()
    assert video.has_gaps
    frames = range(FRAME_COUNT) if detected_before_damage else video.frames.tolist()
    for camera, true_frames in (("cam1", range(FRAME_COUNT)), ("cam2", frames)):
        results = [{"image_id": i, "keypoints": [f + 3, 9, 1]} for i, f in enumerate(true_frames)]
        write_json(tmp_path / f"keypoints/{camera}.json", results)
    keypoints = load_take(tmp_path, evidence="auto").keypoints
    np.testing.assert_array_equal(keypoints.points[:, 0, 0], keypoints.frame + 3)
    assert keypoints.frame[-2:].tolist() == [FRAME_COUNT - 1] * 2


def test_pose2sim_shift_applies_to_timestamp_numbering(tmp_path):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    for camera, shift in (("cam1", 0), ("cam2", 2)):
        path = encode_texture(tmp_path / f"videos/{camera}.mkv", "h264.mkv")
        write_json(tmp_path / f"pose/{camera}_json/59.json", {"people": []})
        write_json(tmp_path / f"pose-sync/{camera}_json/{59 - shift}.json", {"people": []})
    zero_middle(path)
    (_, shifted), (unshifted, _) = load_take(tmp_path, evidence="pixels").images([57, 59])
    assert np.array_equal(shifted, unshifted)


def test_second_fields_are_not_counted_as_frames():
    frames = [SimpleNamespace(pts=pts, interlaced_frame=True) for pts in (100, 3700)]
    is_displayed = np.ones(6, bool)
    fields = _find_second_fields(100 + 1800 * np.arange(6), is_displayed, frames)
    assert fields.tolist() == [False, True] * 3
    assert not _find_second_fields(100 + 3600 * np.arange(6), is_displayed, frames).any()


def test_playlist_named_as_video_is_rejected(tmp_path):
    write_video(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="a.mp4: not a readable video"):
        Video(tmp_path / "a.mp4", END, [])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
@pytest.mark.parametrize("name", [b"caf\xe9", "café".encode()])
def test_directory_name_need_not_match_locale(tmp_path, name):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "take/calibration.toml")
    for camera in ("cam1", "cam2"):
        write_video(tmp_path / f"take/videos/{camera}.mp4")
    directory = (tmp_path / "take").rename(tmp_path / os.fsdecode(name))
    assert read_frame_numbers(load_take(directory))[5] == [5, 5]
    script = "import sys, mvps; print(next(mvps.load_take(sys.argv[1]).images())[0].shape)"
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", script, directory], env=environment)
    assert output.strip() == b"(48, 64, 3)"
