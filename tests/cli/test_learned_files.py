"""What the command line does with what adaptation learned."""

from pathlib import Path

import pytest
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json

import mvps
from mvps.adapt.appearance import AdaptedModel
from mvps.rig.correction import RigCorrection
from mvps.run import main

LEARNED_FILES = ["model.npz", "calibration_refined.toml"]
RENAMED_FILES = ["model-2.npz", "calibration_refined-2.toml"]


@pytest.fixture
def learning_pipeline(fake_pipeline):
    """Each run learns a different model and calibration."""

    def correct_rig(take):
        call_count = len(fake_pipeline.calls)
        fake_pipeline.model = AdaptedModel("model.npz", b"model %d" % call_count)
        changes = {i: {"camera": c.scaled(1 + call_count)} for i, c in enumerate(take.cameras)}
        return RigCorrection.from_offsets(take).update_views(changes)

    fake_pipeline.correct_rig = correct_rig
    fake_pipeline.info = {"adaptation": {"notes": ["cam1 was rotated."]}}
    return fake_pipeline


def list_learned_files():
    return [name for name in read_run_json()["files"] if name.startswith(("model", "calibration"))]


def test_learned_files_are_written_listed_and_printed(learning_pipeline, capsys):
    assert main(["walk"]) == main(["walk"]) == 0
    assert list_learned_files() == LEARNED_FILES
    assert read_files().keys() == {*read_run_json()["files"], "run.json"}
    assert read_files()["model.npz"] == b"model 2"
    refined = mvps.load_calibration(OUTPUT_DIRECTORY / LEARNED_FILES[1]).cameras[0]
    assert refined.centre == pytest.approx(3 * learning_pipeline.calls[0][0].cameras[0].centre)
    output = capsys.readouterr().out
    assert "Adaptation: cam1 was rotated." in output and ", ".join(LEARNED_FILES) in output


@pytest.mark.parametrize("calibration", [OUTPUT_DIRECTORY / LEARNED_FILES[1], OUTPUT_DIRECTORY])
def test_input_files_are_never_replaced(learning_pipeline, calibration):
    main(["walk"])
    before = {name: read_files()[name] for name in LEARNED_FILES}
    model = OUTPUT_DIRECTORY / "model.npz"
    assert main(["walk", "--calibration", str(calibration), "--model", str(model)]) == 0
    assert before.items() <= read_files().items() and list_learned_files() == RENAMED_FILES


def test_files_that_the_user_added_or_edited_are_kept(learning_pipeline):
    OUTPUT_DIRECTORY.mkdir(parents=True)
    (OUTPUT_DIRECTORY / "model.npz").write_text("added")
    main(["walk"])
    (OUTPUT_DIRECTORY / LEARNED_FILES[1]).write_text("edited")
    assert main(["walk"]) == 0
    assert list_learned_files() == RENAMED_FILES
    assert [read_files()[name] for name in LEARNED_FILES] == [b"added", b"edited"]


def test_files_of_an_earlier_run_are_listed_as_such(learning_pipeline, capsys):
    main(["walk"])
    learning_pipeline.correct_rig, learning_pipeline.model = RigCorrection.from_offsets, None
    for _ in range(2):
        main(["walk", "--adapt", "none"])
        assert not list_learned_files()
        assert "by an earlier run: model.npz, calib" in capsys.readouterr().out


def test_refined_calibration_does_not_become_the_takes_own(learning_pipeline):
    Path("walk/calibration.toml").rename("walk/rig.toml")
    assert main(["walk", "--out", "walk"]) == 0
    assert Path("walk/refined/calibration_refined.toml").is_file()
    assert mvps.load_calibration("walk").path.name == "rig.toml"
