"""The command line: its result, its messages and its refusals."""

import io
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rigs import build_ring_rig, build_standing_poses
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json
from takes import write_video
from test_datasets import write_cooking

import mvps
from mvps.run import main

COMMAND = [sys.executable, "-m", "mvps.run"]


def test_run_writes_and_scores_the_selected_frames(fake_pipeline, capsys):
    fake_pipeline.info = {"timings": {"parts_s": np.float32(2)}, "notes": ["Hello."], "gap": np.nan}
    mvps.save_poses(build_standing_poses([0, 1, 5], [7] * 3, [0, 3, 3]), "walk/truth.npz")
    assert main(["walk", "--frames", "0:3", "--smooth", "6"]) == 0
    ((_, options),) = fake_pipeline.calls
    assert (options.smooth, options.adapt, options.model) == (6.0, "auto", None)
    assert mvps.load_poses("results/walk/poses.npz").frame.tolist() == [0, 0, 1, 2]
    assert cv2.imread("results/walk/overlay.png").shape == (480, 1440, 3)
    record = read_run_json()
    assert (record["scores"]["pcp"]["mean"], record["gap"]) == (50, None)
    assert record["timings"].keys() == {"load_s", "estimate_s", "parts_s"}
    output = capsys.readouterr().out
    assert all(text in output for text in ("assuming 25 fps", "Hello.", "PCP 50.00 (limb: 8"))


def test_scores_map_each_actor_to_its_identity(fake_pipeline):
    mvps.save_poses(build_standing_poses([1, 2, 2], [7, 7, 8], [0, 0, 3]), "walk/truth.npz")
    main(["walk"])
    assert read_run_json()["scores"]["people_by_actor"] == {"7": [1]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere: no such directory"),
        ("walk --views cam1", "only one view"),
        ("walk --truth none.npz", "none.npz: no such file"),
        ("walk --smooth fast", "expected auto, none or a cut-off in Hz"),
        ("walk --evidence sonar", "'sonar'"),
        ("walk --protocol loose", "got 'loose'"),
        ("walk --dataset shelf", "not allowed with"),
        ("walk --truth results/walk/poses.npz", "would replace --truth"),
        ("walk --out walk/calibration.toml/x", "not a writable directory"),
        ("walk --export pdf", "expected some of trc,c3d,csv,"),
        ("walk --person 1", "--person needs --export"),
        ("walk --export csv --person me", "expected main, or numbers"),
        ("walk --footage walk", "--footage needs a result"),
        ("walk --offsets cam1", "such as cam1=-6, not 'cam1'"),
        ("walk --offsets cam1=1,cam1=2", "camera cam1 is named twice"),
        ("walk/calibration.toml absent.mp4", "absent.mp4: no such file"),
        ("results/walk --export csv --fps 6", "is a result, not a take"),
        ("results/walk", "needs --export or --smooth"),
        ("--views a,b", "--views needs a TAKE"),
        ("--trial a", "--trial needs a TAKE"),
        ("--dataset shelf --root nowhere", "get it from"),
    ],
)
def test_bad_input_prints_one_line_and_changes_nothing(fake_pipeline, capsys, arguments, message):
    if "results" in arguments or "--out" in arguments:
        main(["walk"])
    before, call_count = sorted(Path().rglob("*")), len(fake_pipeline.calls)
    capsys.readouterr()
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (sorted(Path().rglob("*")), len(fake_pipeline.calls)) == (before, call_count)


def test_video_files_are_one_take(fake_pipeline):
    paths = [f"session/{name}.avi" for name in ("cam2", "cam1")]
    for path in paths:
        write_video(Path(path))
    assert main([*paths, "--calibration", "walk/calibration.toml"]) == 0
    assert read_run_json("results/session")["settings"]["views"] == ["cam1", "cam2"]
    assert main(["results/session", "--export", "video"]) == 0
    assert len(fake_pipeline.calls) == 1 and "poses.mp4" in read_files("results/session")


def test_offsets_load_frames_outside_the_selection(fake_pipeline):
    assert main(["walk", "--frames", "2:4", "--offsets", "cam1=+1.5, cam2 = -1"]) == 0
    ((take, options),) = fake_pipeline.calls
    assert read_run_json()["settings"]["offsets"] == options.offsets == {"cam1": 1.5, "cam2": -1}
    assert take.frames.tolist() == [2, 3]
    assert all(image is not None for images in take.images([1, 5]) for image in images)


def test_unreadable_labels_do_not_lose_the_poses(fake_pipeline):
    Path("walk/truth.npz").write_text("corrupt")
    assert main(["walk"]) == 0
    assert "Not scored: walk/truth.npz: not a poses file" in read_run_json()["notes"][-1]
    before = read_files()
    assert main(["walk", "--truth", "walk/truth.npz", "--force"]) == 2
    assert read_files() == before
    assert len(mvps.load_poses(OUTPUT_DIRECTORY / "unscored/poses.npz")) == 7


def test_dataset_is_scored_by_its_own_protocol(fake_pipeline, data_root):
    assert main(["--dataset", "campus", "--root", str(data_root)]) == 0
    record = read_run_json("results/campus")
    assert (record["settings"]["evidence"], record["scores"]["frames"]) == ("keypoints", 121)
    assert record["scores"]["pcp"]["protocol"].startswith("campus")


def test_cooking_is_scored_in_each_camera(fake_pipeline, capsys):
    write_cooking(Path("MPIICooking"), ["1_5"])
    assert main(["--dataset", "cooking", "--root", "."]) == 0
    assert fake_pipeline.calls[0][1].skeleton == "upper_body"
    assert "2D PCP in cam2 100.00 (upper: 6 limbs" in capsys.readouterr().out


def test_quiet_run_prints_whatever_changes_the_meaning(fake_pipeline, capsys):
    fault = {"kind": "moved", "cameras": ["cam2"], "message": "cam2 was\x1b moved."}
    reason = {
        "message": "Few views.",
        "verdict": "poor",
        "person": None,
        "joints": [],
        "frames": [],
    }
    fake_pipeline.info = {"faults": [fault], "left_out": ["cam2"], "notes": ["Hello."]}
    fake_pipeline.info |= {"verdict": "poor", "quality": {"reasons": [reason]}}
    assert main(["walk", "--quiet"]) == 0
    output, errors = capsys.readouterr()
    fault_line, left_out_line, rate_line, verdict_line = errors.splitlines()
    assert (output, fault_line) == ("", "WARNING: cam2 was  moved.")
    assert left_out_line == "WARNING: Left out of the result: cam2."
    assert "assuming 25 fps" in rate_line and verdict_line == "WARNING: Verdict: poor. Few views."
    assert read_run_json()["faults"] == [fault]


def test_terminal_gets_a_bar_for_each_pass(fake_pipeline, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    main(["walk", "-q", "--fps", "25"])
    assert not sys.stderr.getvalue()
    main(["walk"])
    assert all(text in sys.stderr.getvalue() for text in ("Estimating:", "pass 2:", "/6 frames"))


def test_closed_pipe_does_not_stop_the_command(fake_pipeline):
    main(["walk"])
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, OUTPUT_DIRECTORY, "--export", "csv"]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"") and "poses.csv" in read_files()


def test_decoder_adds_nothing_to_the_error_line(tmp_path):
    mvps.save_calibration(build_ring_rig(), tmp_path / "calibration.toml")
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/cam1.mp4").write_text("corrupt")
    process = subprocess.run([*COMMAND, str(tmp_path)], capture_output=True, text=True)
    assert process.returncode == 2
    (line,) = process.stderr.splitlines()
    assert line.startswith(f"mvps: error: {tmp_path / 'videos/cam1.mp4'}: not a readable video")


@pytest.mark.parametrize("arguments", ["--help", "nowhere", ". --person 1", ". --truth none.npz"])
def test_help_and_refusals_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "--evidence" in process.stdout or "mvps: error:" in process.stderr
    assert "numpy" not in process.stderr
