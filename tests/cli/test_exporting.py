"""``--export``, and what a shared result discloses."""

import base64
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json
from takes import decode_frame_number

from mvps.rig.correction import RigCorrection
from mvps.run import main

RESULT = str(OUTPUT_DIRECTORY)
RELEASED_RESULT = Path(__file__).parents[1] / "released/result"


def read_tile_numbers(path, frame_index):
    """The frame number that each view's footage shows."""
    capture = cv2.VideoCapture(str(path))
    image = [capture.read()[1] for _ in range(frame_index + 1)][-1]
    return [decode_frame_number(np.median(tile)) for tile in np.hsplit(image, 3)]


def test_exports_are_listed_and_their_gaps_counted(fake_pipeline, capsys):
    assert main(["walk", "--export", "trc,CSV"]) == main([RESULT, "--export", "c3d"]) == 0
    names = {f"person_{n}.{suffix}" for n in (0, 1) for suffix in ("trc", "c3d")} | {"poses.csv"}
    assert names < read_files().keys() == {*read_run_json()["files"], "run.json"}
    assert "person_1.c3d: 84 marker samples measured, 0 interpolated" in capsys.readouterr().out


def test_person_selects_who_is_exported(fake_pipeline, capsys):
    assert main(["walk", "--export", "trc,csv", "--person", "main"]) == 0
    assert {name for name in read_files() if "person" in name} == {"person_1.csv", "person_1.trc"}
    assert main([RESULT, "--export", "trc", "--person", "7"]) == 2
    assert "no person 7; the result has 0, 1; the poses are in" in capsys.readouterr().err


def test_edited_export_is_kept(fake_pipeline):
    main(["walk", "--export", "csv"])
    (OUTPUT_DIRECTORY / "poses.csv").write_text("edited")
    for _ in range(2):
        main([RESULT, "--export", "csv"])
    assert {name for name in read_files() if "csv" in name} == {"poses-2.csv", "poses.csv"}
    assert read_files()["poses.csv"] == b"edited"


def test_later_video_uses_the_corrected_footage_from_any_directory(fake_pipeline, monkeypatch):
    fake_pipeline.correct_rig = lambda take: RigCorrection.from_offsets(take, {"cam10": 2})
    main(["walk"])
    monkeypatch.chdir(shutil.move(OUTPUT_DIRECTORY, "moved"))
    assert main([".", "--export", "video", "--person", "0"]) == 0
    assert read_tile_numbers("person_0.mp4", 1) == [1, 1, 3]


@pytest.mark.parametrize("cause", ["moved take", "another user"])
def test_footage_option_locates_the_take(fake_pipeline, monkeypatch, capsys, cause):
    main(["walk"])
    if cause == "moved take":
        shutil.move("walk", "copy")
    else:
        shutil.copytree("walk", "copy")
        monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: Path("other home"))
    assert main([RESULT, "--export", "video"]) == 2
    assert "give its path with --footage" in capsys.readouterr().err
    assert main([RESULT, "--export", "video", "--footage", "copy"]) == 0
    assert read_tile_numbers(OUTPUT_DIRECTORY / "poses.mp4", 2) == [2, 2, 2]


def test_no_file_names_a_directory_above_the_take(fake_pipeline):
    private = Path("patient smith").absolute()
    for name in ("walk", "run"):
        shutil.copytree("walk", private / name)
    (private / "walk/truth.npz").write_text("corrupt")
    (private / "model.npz").write_text("weights")
    fake_pipeline.info = {"notes": [f"{private}/walk/videos/cam1.mp4 ends early."]}
    takes = [str(private / name) for name in ("walk", "run", "absent")]
    options = [
        "--calibration",
        f"{private}/walk/calibration.toml",
        "--model",
        f"{private}/model.npz",
    ]
    assert main([*takes, *options, "--export", "trc,c3d,csv,video,html"]) == 2
    files = {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}
    assert len(files) > 20 and "cam1.mp4 ends early." in read_run_json()["notes"]
    secrets = b"smith", private.parent.name.encode()
    assert [path for path, content in files.items() if any(s in content for s in secrets)] == []


def test_only_the_html_export_holds_footage_and_says_so(fake_pipeline, capsys):
    assert main(["walk", "-q", "--export", "html"]) == 0
    files = read_files()
    report, standalone = files["report.html"], files["report_with_footage.html"]
    assert b"data:image" not in report and b'src="./frame_0.jpg"' in report
    assert (
        base64.b64encode(files["frame_0.jpg"]) in standalone and b"contains footage" in standalone
    )
    assert "report_with_footage.html contains footage" in capsys.readouterr().err


def test_released_result_exports_its_footage_without_its_paths(fake_pipeline):
    main(["walk"])
    record = json.loads((RELEASED_RESULT / "run.json").read_text())
    rig = [entry | {"footage": entry["name"], "offset": 0} for entry in read_run_json()["rig"]]
    rig[0]["offset"], path = 2, str(Path("walk").absolute())
    record["settings"] |= {"take": path, "views": [entry["name"] for entry in rig]}
    shutil.copytree(RELEASED_RESULT, "released")
    shutil.copy(OUTPUT_DIRECTORY / "overlay.png", "released")
    Path("released/run.json").write_text(json.dumps(record | {"source": path, "rig": rig}))
    assert main(["released", "--export", "video,html"]) == 0
    assert read_tile_numbers("released/poses.mp4", 1) == [3, 1, 1]
    page = read_files("released")["report_with_footage.html"]
    assert b"data:image/png" in page and path.encode() not in page
