import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from networks import RESNET, have_same_weights, make_tiny_network
from transformers import ResNetConfig, ResNetModel

import deep
import mvps
from deep import adapter
from deep.__main__ import main
from deep.checkpoint import load_network, save_network
from deep.labelled_directory import LabelledDirectory
from deep.schedule import Schedule
from deep.skeleton import convert_to_body17
from mvps import run
from mvps.adapt import keyframes
from mvps.synthetic.portraits import portrait
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import write_take

PEOPLE = [portrait(rng, None, [], cut_off=0) for rng in np.random.default_rng(5).spawn(6)]


def run_command(*arguments):
    return main([str(word) for word in arguments])


def write_labels(directory, **changes):
    labels = {
        "images": [f"é {i}.PNG" for i in range(len(PEOPLE))],
        "joint_names": PEOPLE[0].joint_names,
        "points": [person.joints for person in PEOPLE],
        "pose": [person.pose for person in PEOPLE],
    }
    for name, person in zip(labels["images"], PEOPLE, strict=True):
        (directory / name).write_bytes(cv2.imencode(".png", person.image)[1])
    np.savez(directory / "labels.npz", **labels | changes)
    return directory


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    path, setting = tmp_path_factory.mktemp("rig") / "take", SETTINGS["demo"]
    write_take(stage("demo", 30, seed=2, setting=replace(setting, people=1, cameras=3)), path)
    return path


def test_mvps_imports_no_torch_and_a_missing_extra_names_the_command(take, monkeypatch, capsys):
    code = """if True:
        import sys, mvps.pipeline, mvps.cli.job, deep
        assert "torch" not in sys.modules
        from deep.commands import load_network
        load_network()
        assert not {"transformers", "torch._dynamo"} & sys.modules.keys()  # each takes seconds
    """
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setattr(deep, "find_spec", lambda name: None)
    assert run_command("predict", "a.png") == 2
    assert capsys.readouterr().err.count('pip install ".[deep]"') == 1


def test_train_from_a_backbone_directory_and_labels_then_adapt(tmp_path, monkeypatch, capsys):
    config = ResNetConfig(**RESNET | {"hidden_sizes": [8, 12, 16, 20], "depths": [1] * 4})
    (backbone := ResNetModel(config)).save_pretrained(tmp_path / "resnet")
    monkeypatch.setattr("deep.pipeline.ADAPTATION_CROPS", 4)
    common_arguments = (
        "--source",
        write_labels(tmp_path),
        "--steps",
        2,
        "--batch",
        2,
        "--quiet",
        "--out",
    )
    train = "train", "--backbone", tmp_path / "resnet", "--source-steps", 2, *common_arguments
    assert run_command(*train, first := tmp_path / "a.safetensors") == 0
    stems = [
        model.embedder.embedder.convolution.weight
        for model in (load_network(first).backbone, backbone)
    ]
    assert (stems[0] == stems[1].half()).all()
    assert run_command(*train, tmp_path / "b.safetensors") == 0
    assert have_same_weights(load_network(first), load_network(tmp_path / "b.safetensors"))
    assert run_command(*train, first) == 2 and "a.safetensors exists" in capsys.readouterr().err

    adapted = tmp_path / "adapted.safetensors"
    assert (
        run_command(
            "adapt", tmp_path, "--model", first, "--method", "pose", *common_arguments, adapted
        )
        == 0
    )
    assert "Adapted to 6 crops" in capsys.readouterr().out
    assert load_network(adapted).metadata.level == "pose"
    assert not have_same_weights(load_network(first), load_network(adapted))


def test_shipped_model_has_lower_error_than_an_untrained_one(tmp_path, capsys):
    save_network(before := tmp_path / "tiny.safetensors", make_tiny_network())
    options = "--before", before, "--histograms", tmp_path / "h.png"
    assert run_command("evaluate", write_labels(tmp_path), *options) == 0
    lines = capsys.readouterr().out.splitlines()
    untrained, shipped = (float(x.split()[-2]) for x in lines if x.startswith("  mpjpe fused"))
    assert shipped < 150 and untrained > 250
    assert float(lines[-1].split()[-1]) > 0.85  # in view against out of view
    assert cv2.imread(str(tmp_path / "h.png")).std() > 0


def test_predict_locates_an_off_centre_person_and_is_uncertain_on_an_empty_image(tmp_path):
    image, person = np.full((300, 640, 3), 120, np.uint8), PEOPLE[0]
    cv2.imwrite(str(tmp_path / "empty.png"), image)
    image[30:286, 350:606] = person.image
    cv2.imwrite(str(tmp_path / "person.png"), image)
    for name in ("person", "empty"):
        assert run_command("predict", tmp_path / f"{name}.png", "--out", tmp_path / name) == 0
    prediction, empty = (
        np.load(tmp_path / name / "prediction.npz") for name in ("person", "empty")
    )
    residuals = (
        prediction["points"][0] - convert_to_body17(person.joints, person.joint_names) - (350, 30)
    )
    assert np.median(np.linalg.norm(residuals, axis=1)) < 8
    assert empty["joint_uncertainty"].min() > 0.8 > np.median(prediction["joint_uncertainty"])
    assert cv2.imread(str(tmp_path / "person" / "prediction.png")).shape[0] == 480


def test_predict_does_not_overwrite_the_result_of_another_input(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_network("tiny.safetensors", make_tiny_network())
    for suffix in ("png", "jpg"):
        cv2.imwrite(f"cam.{suffix}", PEOPLE[0].image[:, :64])
    for suffix in ("png", "jpg", "png"):
        assert run_command("predict", f"cam.{suffix}", "--model", "tiny.safetensors") == 0
    directories = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert directories == ["results/cam", "results/cam-2", "results/cam"]


def test_predict_draws_every_frame_of_a_video(take, tmp_path):
    assert run_command("predict", sorted((take / "videos").iterdir())[0], "--out", tmp_path) == 0
    assert np.load(tmp_path / "prediction.npz")["pose"].shape == (30, 17, 3)
    assert cv2.VideoCapture(str(tmp_path / "prediction.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 30


def test_fine_tuning_on_a_take_saves_the_model(take, tmp_path, monkeypatch):
    monkeypatch.setattr(adapter, "_SCHEDULE", Schedule(2, 2, quiet=True))
    monkeypatch.setattr(adapter, "ADAPTATION_CROPS", 4)
    monkeypatch.setattr(keyframes, "_MAX_CROP_COUNT", 1)
    assert (
        run.main([str(take), "--evidence", "mrpnet", "--adapt", "rt", "--out", str(tmp_path)]) == 0
    )
    scores = json.loads((tmp_path / "run.json").read_text())["scores"]
    assert scores["pcp"]["mean"] > 90
    taught = load_network(tmp_path / "model.safetensors")
    assert taught.metadata.trained_on.endswith("adapted to take")
    assert not have_same_weights(taught, load_network())


def test_joint_names_may_be_spelled_and_ordered_in_other_ways(tmp_path):
    plain = LabelledDirectory(write_labels(tmp_path))[2]
    names = [name.title().replace("_", " ") for name in PEOPLE[0].joint_names[::-1]]
    points, pose = ([getattr(p, key)[::-1] for p in PEOPLE] for key in ("joints", "pose"))
    other = LabelledDirectory(write_labels(tmp_path, joint_names=names, points=points, pose=pose))[
        2
    ]
    np.testing.assert_array_equal(other.points, plain.points)
    np.testing.assert_array_equal(other.pose, plain.pose)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pose": [1000 * person.pose for person in PEOPLE]}, "pose must be in metres"),
        ({"points": np.zeros((6, 14, 3))}, r"points has shape \(6, 14, 3\)"),
        ({"joint_names": list("abcdefghijklmn")}, "row 0 lacks shoulders"),
        ({"images": ["gone.png"] * 6}, "gone.png, which does not exist"),
        ({"images": np.array([{}] * 6)}, "not labels"),
        ({"format_version": 2}, "needs a newer mvps"),
    ],
)
def test_invalid_labels_are_rejected_with_their_path(tmp_path, changes, cause):
    with pytest.raises(mvps.InputError, match=f"labels.npz: .*{cause}"):
        LabelledDirectory(write_labels(tmp_path, **changes))
