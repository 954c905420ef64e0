"""Train, run and score, on rendered stand-ins of the data sets."""

import io
import json
import pickle
import signal
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest

import mvps
from mvps import run, train
from mvps.evidence.parts.model_file import encode_model, load_model
from mvps.synthetic.portraits import portrait
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import select_stand_in_frames, write_stand_in, write_take
from mvps.training import pipeline
from mvps.training.context import TrainingBudget, TrainingData
from mvps.training.takes import extract_labelled_images


def build_small_scene(name, frames):
    """The setting with two people at most, and a quarter of the pixels."""
    setting = SETTINGS[name]
    downscale = 2 if setting.size[0] > 500 else 1
    size, focal = tuple(x // downscale for x in setting.size), setting.focal / downscale
    setting = replace(setting, people=min(setting.people, 2), size=size, focal=focal, occluders=())
    return stage(name, frames, seed=1, setting=setting)


@pytest.mark.parametrize(
    ("name", "options"),
    [("shelf", ["--views", "0,2,4"]), ("campus", []), ("cooking", [])],
)
def test_trained_model_scores_on_test_split(name, options, tmp_path):
    root, model, out = (str(tmp_path / leaf) for leaf in ("data", "model.npz", "out"))
    write_stand_in(build_small_scene(name, select_stand_in_frames(name, 24)[:28]), root)
    source = ["--dataset", name, "--root", root, *options]
    assert train.main([*source, "--out", model, "--effort", "0.04", "--no-renderings"]) == 0
    protocol = ["--protocol", "amin"] if name == "shelf" else []
    assert run.main([*source, *protocol, "--model", model, "--out", out]) == 0
    result = json.loads((tmp_path / "out" / "run.json").read_text())
    assert result["diagnostics"]["trained_on"] == f"{name}'s training frames"
    assert result["scores"]["pcp"]["mean"] > 50
    assert ("pcp_by_camera" in result["scores"]) == (name == "cooking")


def test_model_depends_on_seed_but_not_on_parallelism():
    examples = [portrait(rng, None, []) for rng in np.random.default_rng(0).spawn(24)]
    data, budget = (
        TrainingData(lambda: examples, "rendered"),
        TrainingBudget((1, 1), 24, 6, 0, 1, 50),
    )
    one, other = (encode_model(pipeline.train_model(data, budget, seed, 1)) for seed in (0, 1))
    with joblib.parallel_config("threading", n_jobs=3):
        assert encode_model(pipeline.train_model(data, budget, 0, 2)) == one != other


def test_pickled_training_data_excludes_images(tmp_path):
    write_take(build_small_scene("demo", 2), tmp_path / "take")
    data = train._build_training_data(
        train._build_parser().parse_args([str(tmp_path / "take"), "--out", "m"])
    )
    image = data.examples[-1].image
    assert len(pickled := pickle.dumps(data)) < image.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(pickled).examples[-1].image, image)


def test_take_labels_project_identically_in_any_unit():
    scene = build_small_scene("demo", 2)
    take = replace(scene.take(), unit=None)
    in_metres = extract_labelled_images(take, scene.truth())
    in_mm = replace(take, cameras=tuple(camera.scaled(1000) for camera in take.cameras))
    assert len(in_metres) == 16
    for first, second in zip(in_metres, extract_labelled_images(in_mm, scene.truth()), strict=True):
        np.testing.assert_allclose(first.joints, second.joints, atol=1e-6)
        assert 100 < np.ptp(first.joints[:, 1]) < 160  # 80 pixels a metre, upright


def test_training_refuses_to_replace_a_file_and_needs_labels(tmp_path, capsys):
    write_take(build_small_scene("demo", 2), tmp_path / "take")
    (existing := tmp_path / "model.npz").write_text("mine")
    assert train.main([str(tmp_path / "take"), "--out", str(existing)]) == 2
    assert "model.npz: exists" in capsys.readouterr().err and existing.read_text() == "mine"
    (tmp_path / "take" / "truth.npz").unlink()
    assert train.main([str(tmp_path / "take"), "--out", str(tmp_path / "new.npz")]) == 2
    assert "truth.npz" in capsys.readouterr().err


def test_interrupted_training_writes_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        train, "_build_training_data", lambda _: signal.default_int_handler(2, None)
    )
    assert train.main(["walk", "--out", str(tmp_path / "model.npz")]) == 130
    assert capsys.readouterr().err == "mvps: interrupted\n" and not any(tmp_path.iterdir())


def test_stored_keys_equal_those_of_the_released_model():
    path = Path(__file__).parents[1] / "released" / "model.npz"
    stored, written = np.load(path), np.load(io.BytesIO(encode_model(load_model(path))))
    assert set(written) == set(stored)
    assert json.loads(str(written["header"])) == json.loads(str(stored["header"]))


def test_model_file_round_trips(tmp_path):
    (tmp_path / "copy.npz").write_bytes(first := encode_model(load_model()))
    assert encode_model(load_model(tmp_path / "copy.npz")) == first


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("format_version", lambda version: version + 1, "needs a newer mvps"),
        ("0/person/features", lambda features: features | 96, "feature outside the planes"),
        ("0/joint/knee/leaf", lambda leaf: leaf[:, :4], "has shape"),
        ("body14/offset", lambda offset: 10 * offset, "longer than the planes' padding"),
        ("colour_scale", lambda _: np.array([{}]), "not an mvps model"),
    ],
)
def test_corrupt_model_is_rejected(tmp_path, key, change, message):
    (path := tmp_path / "model.npz").write_bytes(encode_model(load_model()))
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: change(arrays[key])})
    with pytest.raises(mvps.InputError, match=f"model.npz: .*{message}"):
        load_model(path)
