"""What users stored with commit e774569 opens whole.

That commit wrote the files in released/, from rendered data; run.json's paths were then made
relative. They must never be written again: add files when a format gets a new version.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mvps
from mvps.evidence.parts.model_file import encode_model, load_model
from mvps.run import main

RELEASED = Path(__file__).parent / "released"


def assert_contains_stored_arrays(actual, path):
    with np.load(path) as stored:
        for key in set(stored) - {"format_version", "header"}:
            np.testing.assert_array_equal(actual[key], stored[key], err_msg=key)


def test_released_poses_load():
    path = RELEASED / "result" / "poses.npz"
    assert_contains_stored_arrays(vars(mvps.load_poses(path)), path)


def test_released_result_exports_without_take(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "result", "result")
    assert main(["result", "--export", "trc,c3d,csv"]) == 0
    before, after = (json.loads((f / "result/run.json").read_text()) for f in (RELEASED, tmp_path))
    assert all(after[key] == before[key] for key in before.keys() - {"files"})
    assert {Path(name).suffix for name in after["files"]} >= {".trc", ".c3d", ".csv"}


def test_released_parts_model_loads():
    model = load_model(RELEASED / "model.npz")
    assert model.members and model.pose_classifiers and model.exemplars
    assert model.trained_on == "rendered people"
    assert_contains_stored_arrays(np.load(io.BytesIO(encode_model(model))), RELEASED / "model.npz")


def test_released_network_reproduces_outputs():
    pytest.importorskip("torch")
    from deep.checkpoint import load_network
    from deep.prediction import Predictor

    answers = np.load(RELEASED / "answers.npz")
    actual = Predictor(load_network(RELEASED / "model.safetensors"))(answers["crops"])
    np.testing.assert_allclose(actual.heatmaps, answers["heatmaps"], atol=1e-4)
    np.testing.assert_allclose(actual.fused, answers["fused"], atol=1e-4)


def test_training_resumes_from_released_checkpoint(tmp_path):
    pytest.importorskip("torch")
    from networks import have_same_weights

    from deep.checkpoint import load_network
    from deep.network import MRPNet
    from deep.samples import Cropper
    from deep.schedule import Schedule
    from deep.supervised import train_supervised

    checkpoint = Path(shutil.copy(RELEASED / "checkpoint.safetensors", tmp_path))
    stored = load_network(checkpoint)
    network = MRPNet(stored.metadata)
    train_supervised(network, [], Cropper(32, []), Schedule(3, 2, 0, checkpoint, quiet=True))
    assert have_same_weights(network, stored)
