"""The report's contents, without a browser."""

import base64
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports import build_crossing_people, store_result
from rigs import build_ring_rig, build_standing_poses

import mvps
from mvps.report import page
from mvps.report.measures import measure_bones
from mvps.report.page_data import pack_array
from mvps.run import main


def read_page_data(directory, name="report.html"):
    text = (directory / name).read_text("utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text)[1])


def unpack_array(packed):
    integers = np.frombuffer(base64.b64decode(packed["data"]), f"<u{packed['bytes']}")
    values = packed["offset"] + packed["scale"] * integers
    return np.where(integers == np.iinfo(integers.dtype).max, np.nan, values)


@given(st.lists(st.floats(-1e4, 1e4, width=32) | st.just(np.nan)), st.sampled_from([1, 2]))
def test_packed_values_are_within_half_a_step(values, byte_count):
    packed = pack_array(np.array(values), byte_count)
    np.testing.assert_allclose(unpack_array(packed), values, atol=0.51 * packed["scale"])


def test_bones_are_measured_for_each_person():
    poses = build_standing_poses([0, 1, 0, 1], [0, 0, 1, 1])
    poses.joints[0, 0, 2] -= 0.1
    assert measure_bones(poses, 0)["right lower leg"] == pytest.approx((0.45, 0.05))
    assert measure_bones(poses, 1)["right lower leg"] == pytest.approx((0.4, 0))


def test_hour_is_under_5_mb_and_keeps_peaks_and_linked_frames(tmp_path):
    frames = np.arange(3600 * 60)
    poses = build_standing_poses(frames, frames // 20_000, np.sin(frames / 50))
    poses.expected_error, residuals = poses.confidence / 50, np.ones((len(frames), 3))
    residuals[77_777, 1] = 40
    window = {"start": 100_003, "stop": 100_004, "person": 5, "joints": [], "message": "Worst."}
    take = mvps.Take("hour", build_ring_rig(), frames, 60)
    store_result(tmp_path, take, poses, residuals, quality={"worst_windows": [window]})
    data, content = read_page_data(tmp_path), (tmp_path / "report.html").read_bytes()
    assert len(content) < 5e6 and b"one frame in %d" % data["stride"] in content
    assert 100_003 in data["frames"] and unpack_array(data["residuals"]).max() == pytest.approx(40)


def test_lines_break_where_frame_numbers_jump(tmp_path):
    frames = np.r_[0:5, 100:105]
    store_result(
        tmp_path, mvps.Take("a", build_ring_rig(), frames), build_standing_poses(frames, [0] * 10)
    )
    assert read_page_data(tmp_path)["rowCounts"] == [1] * 5 + [0] + [1] * 5


def test_worst_image_is_the_least_confident_frame_of_the_worst_window(tmp_path):
    take, poses = build_crossing_people(40)
    poses.confidence[2 * 17 + 1], poses.confidence[[2 * 12, 2 * 30 + 1]] = 0.5, 0.1
    window = {"start": 10, "stop": 20, "person": 1, "joints": ["neck"], "message": "Occluded."}
    record = store_result(tmp_path, take, poses, quality={"worst_windows": [window]})
    assert [(i["title"], i["file"]) for i in record["images"]] == [
        ("Best", "frame_0.jpg"),
        ("Worst", "frame_17.jpg"),
    ]


def test_angles_of_minor_people_are_left_to_the_html_export(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_MAX_ANGLE_ROWS", 5)
    store_result(tmp_path, *build_crossing_people(3))
    data = read_page_data(tmp_path)
    knees = unpack_array(data["angles"]).reshape(6, -1)[:, data["angleNames"].index("knee_angle_l")]
    np.testing.assert_allclose(knees, [90, np.nan] * 3, atol=3)
    assert data["anglePeople"] == [0] and main([str(tmp_path), "--export", "html"]) == 0
    assert read_page_data(tmp_path, "report_with_footage.html")["anglePeople"] == [0, 1]


@pytest.mark.parametrize("error", [0, 1])
def test_low_score_is_shown_beside_the_verdict(tmp_path, error):
    take, poses = build_crossing_people(3)
    scores = mvps.score(poses, replace(poses, joints=poses.joints + error))
    store_result(tmp_path, take, poses, scores=scores, verdict="good")
    assert (b"Only 0% of the labelled" in (tmp_path / "report.html").read_bytes()) == bool(error)


def test_skeleton_without_angles_has_a_report(tmp_path):
    take, poses = build_crossing_people(3)
    store_result(tmp_path, take, replace(poses, joint_names=tuple("abcdefghijklmn")))
    assert read_page_data(tmp_path)["angleNames"] == []
