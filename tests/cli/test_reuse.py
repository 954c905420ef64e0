"""A stored result is reused exactly when nothing that it depends on has changed."""

import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from rigs import build_ring_rig, build_standing_poses
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json, write_keypoint_take
from takes import draw_frame, write_take

import mvps
from mvps import pipeline
from mvps.cli.fingerprint import compute_fingerprint
from mvps.cli.job import Job
from mvps.run import main

EXPORT = ["--export", "csv"]


def edit_preserving_metadata(path):
    """As a restored backup does."""
    status = os.stat(path)
    Path(path).write_bytes(Path(path).read_bytes()[:-1] + b" ")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "image": lambda: cv2.imwrite("walk/images/cam1/take3_0.png", draw_frame(9)),
    "added image": lambda: cv2.imwrite("walk/images/cam1/take3_6.png", draw_frame(9)),
    "model": lambda: edit_preserving_metadata("model.npz"),
    "deleted poses": lambda: [(OUTPUT_DIRECTORY / n).unlink() for n in ("poses.npz", "tracks.npz")],
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_file_repeats_the_estimation(fake_pipeline, change):
    Path("model.npz").write_text("weights")
    arguments = ["walk", *EXPORT, "--model", "model.npz"]
    assert main(arguments) == main(arguments) == 0 and len(fake_pipeline.calls) == 1
    CHANGES[change]()
    assert main(arguments) == 0 and len(fake_pipeline.calls) == 2


@pytest.mark.parametrize("options", ["--force", "--fps 30", "--adapt none", "--offsets cam1=1"])
def test_changed_option_repeats_the_estimation(fake_pipeline, options):
    main(["walk"])
    assert main(["walk", *EXPORT, *options.split()]) == 0 and len(fake_pipeline.calls) == 2


def test_calibration_above_the_take_is_an_input(fake_pipeline):
    shutil.copytree("walk", "project/trial1")
    Path("project/trial1/calibration.toml").unlink()
    Path("project/Config.toml").write_text('[pose]\npose_model = "BODY_25"\n')
    for factor, call_count in ((1, 1), (None, 1), (1.2, 2)):
        if factor:
            cameras = [camera.scaled(factor) for camera in build_ring_rig()]
            mvps.save_calibration(cameras, "project/calibration/Calib.toml", "m")
        assert main(["project/trial1", *EXPORT]) == 0 and len(fake_pipeline.calls) == call_count


@pytest.mark.parametrize("package", ["deep", "third_party_detector"])
def test_code_of_other_packages_is_an_input(tmp_path, monkeypatch, package):
    def open_detector():
        pass

    open_detector.__module__ = "third_party_detector.source"
    source = tmp_path / "site" / package / "models" / "weights.onnx"
    source.parent.mkdir(parents=True)
    (source.parent.parent / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, package, raising=False)
    monkeypatch.setattr("mvps.cli.fingerprint.find_opener", lambda _: open_detector)
    take, fingerprints = mvps.Take("walk", build_ring_rig(), np.arange(3)), []
    for content in ("old", None, "newer"):
        if content:
            source.write_text(content)
        fingerprints.append(compute_fingerprint(Job(evidence="pixels"), take, time.time_ns()))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_file_edited_during_loading_matches_no_later_run(tmp_path):
    take = mvps.load_take(write_take(tmp_path))
    during_edit = (tmp_path / "calibration.toml").stat().st_ctime_ns - 1
    fingerprints = {compute_fingerprint(Job(), take, ns) for ns in (during_edit, time.time_ns())}
    assert len(fingerprints) == 2


def test_result_inside_the_take_is_not_an_input(fake_pipeline):
    for _ in range(3):
        assert main(["walk", "--out", "walk", "--export", "csv,video"]) == 0
    assert len(fake_pipeline.calls) == 1


@pytest.fixture
def estimated_walk(tmp_path, monkeypatch):
    """Runs the real pipeline, and then forbids it."""
    monkeypatch.chdir(tmp_path)
    assert main([write_keypoint_take("walk"), "--smooth", "4", "--out", "expected"]) == 0
    assert main(["walk", "--export", "trc"]) == 0
    monkeypatch.setattr(pipeline, "run_pipeline", None)


@pytest.mark.parametrize("source", ["walk", "result", "result without its take"])
def test_smooth_equals_a_fresh_run_without_estimation(estimated_walk, source):
    before, keys = read_files(), ["verdict", "quality", "people", "diagnostics", "up", "rig"]
    if source == "result without its take":
        shutil.rmtree("walk")
    else:
        keys += ["scores", "notes"]
    assert main(["walk" if source == "walk" else str(OUTPUT_DIRECTORY), "--smooth", "4"]) == 0
    actual, expected = (mvps.load_poses(f"{d}/poses.npz") for d in (OUTPUT_DIRECTORY, "expected"))
    np.testing.assert_array_equal(actual.joints, expected.joints)
    record, expected_record = read_run_json(), read_run_json("expected")
    assert [record.get(key) for key in keys] == [expected_record.get(key) for key in keys]
    assert record["settings"] == expected_record["settings"] | {"out": "walk"}
    assert read_files(OUTPUT_DIRECTORY / "superseded/1") == before
    assert "person_0.trc" not in read_files()


def test_changed_labels_are_scored_without_estimation(estimated_walk):
    truth = mvps.load_poses("walk/truth.npz")
    mvps.save_poses(replace(truth, joints=truth.joints + 5), "walk/truth.npz")
    assert main(["walk", *EXPORT]) == 0
    assert read_run_json()["scores"]["pcp"]["mean"] == 0 and "person_0.trc" in read_files()


def test_edited_poses_are_kept_and_can_be_exported(fake_pipeline, capsys):
    main(["walk"])
    mvps.save_poses(build_standing_poses([0], [9]), OUTPUT_DIRECTORY / "poses.npz")
    assert main(["walk", "--export", "trc"]) == 2
    assert "poses.npz: changed since its run" in capsys.readouterr().err
    assert main([str(OUTPUT_DIRECTORY), "--export", "trc"]) == 0 and "person_9.trc" in read_files()
