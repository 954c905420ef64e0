"""No result and no file of the user's is lost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json
from takes import write_take

import mvps
from mvps import pipeline
from mvps.run import main
from mvps.runtime.progress import Progress

ARCHIVE = OUTPUT_DIRECTORY / "superseded/1"


def count_frames(directory=OUTPUT_DIRECTORY):
    return read_run_json(directory)["diagnostics"]["frames"]


def test_users_file_is_never_replaced(fake_pipeline, capsys):
    Path("walk/poses.npz").write_text("the user's")
    assert main(["walk", "--out", "walk"]) == 2
    assert "poses.npz: not from an earlier run" in capsys.readouterr().err
    assert Path("walk/poses.npz").read_text() == "the user's"


@pytest.mark.parametrize("text", ["", "[]", '{"program": "mvps", "files": {}}'])
def test_damaged_record_is_kept(fake_pipeline, capsys, text):
    main(["walk"])
    (OUTPUT_DIRECTORY / "run.json").write_text(text)
    before = read_files()
    assert main(["walk", "--frames", "0:2", "--out", str(OUTPUT_DIRECTORY)]) == 2
    assert "choose another --out" in capsys.readouterr().err
    assert main(["walk"]) == 0 and read_files() == before


def test_takes_of_one_name_keep_their_own_results(fake_pipeline):
    write_take(Path("other/walk"), frames=[0])
    for take in ("walk", "other/walk", "walk"):
        assert main([take]) == 0
    assert {p.name: count_frames(p) for p in Path("results").iterdir()} == {"walk": 6, "walk-2": 1}


@pytest.fixture
def run_concurrently(fake_pipeline, monkeypatch):
    """Starts the second command while the first is estimating. The first continues once the
    second has finished or waits for the lock."""
    is_estimating, may_continue = threading.Event(), threading.Event()

    def run_pipeline(*arguments):
        if not is_estimating.is_set():
            is_estimating.set()
            assert may_continue.wait(60)
        return fake_pipeline.run(*arguments)

    def run_both(first, second):
        monkeypatch.setattr(pipeline, "run_pipeline", run_pipeline)
        monkeypatch.setattr(
            Progress, "print_message", lambda _, text: "Waiting" in text and may_continue.set()
        )
        with ThreadPoolExecutor(1) as executor:
            first_status = executor.submit(main, first.split())
            assert is_estimating.wait(60)
            second_status = main(second.split())
            may_continue.set()
        assert first_status.result() == second_status == 0

    return run_both


def test_concurrent_takes_of_one_name_keep_their_own_results(run_concurrently):
    write_take(Path("other/walk"), frames=[0])
    run_concurrently("walk", "other/walk")
    assert (count_frames(), count_frames("results/walk-2")) == (6, 1)


def test_concurrent_takes_with_one_out_both_survive(run_concurrently):
    write_take(Path("other/walk"), frames=[0])
    run_concurrently(f"walk --out {OUTPUT_DIRECTORY}", f"other/walk --out {OUTPUT_DIRECTORY}")
    assert (count_frames(), count_frames(ARCHIVE)) == (1, 6)


def test_export_during_a_run_exports_the_new_result(fake_pipeline, run_concurrently):
    main(["walk"])
    fake_pipeline.x_position = 7
    run_concurrently("walk --fps 50", f"{OUTPUT_DIRECTORY} --export csv")
    assert read_run_json()["settings"]["fps"] == 50 and b",6.900000," in read_files()["poses.csv"]


@pytest.mark.parametrize("options", ["", "--force", f"--out {OUTPUT_DIRECTORY}"])
def test_preview_never_replaces_a_longer_result(fake_pipeline, capsys, options):
    main(["walk", "--export", "trc"])
    before = read_files()
    assert main(["walk", "-q", "--frames", "0:2", "--export", "trc", *options.split()]) == 0
    preview = OUTPUT_DIRECTORY / "preview_0-2"
    assert read_files() == before and count_frames(preview) == 2
    assert "person_1.trc" in read_files(preview) and str(preview) in capsys.readouterr().err


@pytest.mark.parametrize(("frames", "is_archived"), [("0:6", False), ("2:6", True)])
def test_longer_run_archives_frames_that_it_lacks(fake_pipeline, frames, is_archived):
    main(["walk", "--frames", "0:2"])
    assert main(["walk", "--frames", frames]) == 0
    assert count_frames() > 2 and ARCHIVE.exists() == is_archived
    assert read_files().keys() == {*read_run_json()["files"], "run.json"}


def test_exports_move_with_the_poses_that_they_describe(fake_pipeline):
    main(["walk", "--export", "trc,csv"])
    (OUTPUT_DIRECTORY / "poses.csv").write_text("edited")
    (OUTPUT_DIRECTORY / "notes.txt").write_text("the user's")
    main(["walk"])
    before = read_files()
    assert "person_0.trc" in before and not ARCHIVE.exists()
    fake_pipeline.x_position = 1
    main(["walk"])
    assert {"notes.txt": b"the user's", **read_files(ARCHIVE)} == before
    assert read_files().keys() == {*read_run_json()["files"], "run.json", "notes.txt"}
    assert not [name for name in read_files() if name.endswith((".trc", ".csv"))]


def test_edited_report_is_archived(fake_pipeline):
    main(["walk"])
    (OUTPUT_DIRECTORY / "report.html").write_text("edited")
    assert main(["walk", "--force"]) == 0 and read_files(ARCHIVE)["report.html"] == b"edited"


def test_failed_run_leaves_no_directory(fake_pipeline):
    def fail(take):
        raise mvps.InputError("no cameras agree")

    fake_pipeline.correct_rig = fail
    assert main(["walk"]) == 2 and not OUTPUT_DIRECTORY.exists()
