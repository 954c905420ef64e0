import json

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from networks import DATA, RESNET, make_tiny_network
from transformers import Dinov2Config, Dinov2Model, ResNetConfig, ResNetModel

from deep.__main__ import main
from deep.checkpoint import load_network, save_network
from deep.detector.composites import CompositeSampler
from deep.detector.network import (
    REFERENCE_SIDE,
    STRIDE,
    compute_cell_centres,
    decode_outputs,
    load_detector,
)
from deep.detector.training import compute_detection_loss
from deep.distillation import dataset
from deep.distillation.batches import CropSampler
from deep.distillation.dataset import CROP_SIZE, JOINT_INDEX
from deep.skeleton import HEATMAP_JOINTS
from mvps.synthetic.portraits import portrait

CPU = torch.device("cpu")
PERSON = portrait(np.random.default_rng(3), None, [], cut_off=0, feet=True)
POINTS = dataset.select_points(PERSON.joints[None], PERSON.joint_names)


def make_marker_set(position):
    """A training set of one black image with a white square at ``position``."""
    image, (x, y) = np.zeros_like(PERSON.image), np.rint(position).astype(int)
    image[y - 4 : y + 5, x - 4 : x + 5] = 255
    sample = dataset.make_sample(image, POINTS, np.array([80.0]), 1.0)
    return dataset.build_training_set({}, [[sample]] * 2, [0 * image], CPU)


def test_crop_labels_follow_the_image_and_swap_sides_when_mirrored():
    wrists = [JOINT_INDEX["left_wrist"], JOINT_INDEX["right_wrist"]]
    sampler = CropSampler(make_marker_set(POINTS[0, wrists[0]]))
    torch.manual_seed(0)
    batch = sampler.draw_batch(24)
    sides = []
    for images, points, *_ in (batch, sampler.mirror_batch(batch)):
        x, y = (
            (CROP_SIZE * points[:, wrists].nan_to_num()).long().clamp(0, CROP_SIZE - 1).unbind(-1)
        )
        is_marked = images[torch.arange(24)[:, None], 0, y, x] > 200
        assert is_marked.any(1).float().mean() > 0.7  # the rest are occluded or truncated
        sides.append(is_marked)
    assert sides[0].any(0).all()
    assert torch.equal(sides[0], sides[1].flip(1))
    assert batch.absent[1].all() and batch.points[batch.absent].isnan().all()


def test_unlabelled_legs_are_absent_only_if_the_image_ends_or_labels_are_exhaustive():
    points = POINTS[0] / 256
    legs = [any(k in name for k in ("knee", "ankle", "heel", "toe")) for name in HEATMAP_JOINTS]
    points[legs] = np.nan
    assert dataset.find_absent_legs(points, 9, True).tolist() == legs
    assert dataset.find_absent_legs(points, np.nanmax(points[:, 1]), False).tolist() == legs
    assert not dataset.find_absent_legs(points, 9, False).any()


def test_detection_loss_is_lowest_for_outputs_that_decode_to_the_labels():
    training_set = make_marker_set(POINTS[0, 0])
    torch.manual_seed(0)
    batch = CompositeSampler(training_set.canvases, training_set.backgrounds).draw_batch(4)
    row, person = batch.is_positive.nonzero()[0]
    box, side = batch.boxes[row, person], batch.images.shape[-1] // STRIDE
    mask = torch.ones(1, 1, dtype=torch.bool)
    batch = type(batch)(None, box[None, None], mask, ~mask, torch.ones(1, side, side))
    outputs = torch.zeros(1, 6, side, side)
    outputs[0, 1:3] = (box[:2, None, None] - compute_cell_centres(outputs)) / box[2]
    outputs[0, 3], outputs[0, 4:] = (box[2] / REFERENCE_SIDE).log(), box[3:, None, None]
    torch.testing.assert_close(decode_outputs(outputs)[1][0, :, 5, 7], box, atol=1e-3, rtol=0)
    for channel in range(1, 6):
        for step in (-0.1, 0.1):
            perturbed = outputs + step * (torch.arange(6) == channel)[:, None, None]
            assert compute_detection_loss(perturbed, batch) > compute_detection_loss(outputs, batch)


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    (tmp_path / "photos" / "people").mkdir(parents=True)
    keypoints = np.column_stack([PERSON.joints, np.full(len(PERSON.joints), 2)]).ravel().tolist()
    labels = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(3)],
        "annotations": [{"image_id": index, "keypoints": keypoints} for index in range(3)],
        "categories": [{"keypoints": PERSON.joint_names}],
    }
    for index in range(3):
        cv2.imwrite(str(tmp_path / "photos" / "people" / f"{index}.png"), PERSON.image)
    (tmp_path / "photos" / "people.json").write_text(json.dumps(labels))
    monkeypatch.setattr(dataset, "_load_training_data", lambda directory: DATA)
    monkeypatch.setattr("deep.detector.training._VALIDATION_COUNT", 2)
    return tmp_path


def run_training(command, directory, *arguments):
    budget = "--minutes", 1e-4, "--batch", 2, "--renderings", 2
    return main([str(word) for word in (command, "--data", directory, *budget, *arguments)])


def test_train_with_a_teacher_writes_a_network_with_face_and_feet(data_directory, capsys):
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=56)
    Dinov2Model(config).save_pretrained(teacher := data_directory / "teacher")
    ResNetModel(ResNetConfig(**RESNET)).save_pretrained(backbone := data_directory / "resnet")
    path = data_directory / "model.safetensors"
    arguments = "--teacher", teacher, "--backbone", backbone, "--out", path
    assert run_training("train", data_directory, *arguments) == 0
    assert "student 100%" in capsys.readouterr().err
    network = load_network(path)
    assert network.joint_names == HEATMAP_JOINTS
    assert network.metadata.trained_on == "people: 2 people, 1 rendered"


def test_train_detector_starts_from_a_pose_network_or_continues(data_directory):
    paths = [data_directory / f"{name}.safetensors" for name in ("pose", "first", "second")]
    save_network(paths[0], make_tiny_network())
    for model, output in zip(paths, paths[1:], strict=False):
        assert (
            run_training("train-detector", data_directory, "--model", model, "--out", output) == 0
        )
    stems = [m.backbone.embedder for m in (load_network(paths[0]), load_detector(paths[2]))]
    assert torch.equal(*(stem.embedder.convolution.weight for stem in stems))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--minutes", "nan"), "--minutes must be greater than 0, got nan"),
        (("--photos", 1), "--photos must be at least 2"),
        ((), "no COCO keypoint files"),
    ],
)
def test_invalid_training_options_are_rejected(tmp_path, capsys, arguments, message):
    assert run_training("train-detector", tmp_path, "--out", tmp_path / "out", *arguments) == 2
    assert message in capsys.readouterr().err
