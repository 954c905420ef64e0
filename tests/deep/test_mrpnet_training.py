import json
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from networks import CROPPER, PEOPLE, SIZE, have_same_weights, make_tiny_network
from safetensors.torch import save_file

from deep import adaptation, losses, schedule
from deep.adaptation import METHODS, adapt_to_images, step_optimizers
from deep.checkpoint import load_network, save_network
from deep.dann import DomainCritic
from deep.evaluation import compute_errors
from deep.fusion import train_fusion
from deep.prediction import Prediction, Predictor
from deep.pseudo_labels import predict_pseudo_labels
from deep.samples import Batch, crop_example
from deep.schedule import Schedule
from deep.supervised import train_supervised
from mvps import InputError

CROPS = [crop_example(person, SIZE) for person in PEOPLE]
IMAGES = [crop.image for crop in CROPS]
ABSENT = np.arange(17) < 3
BATCH = Batch.from_examples([c._replace(absent=ABSENT, weight=1.0 * ~ABSENT) for c in CROPS], "cpu")


def compute_distance(predicted, labels):
    return (predicted - labels).norm(dim=-1)[:, ~ABSENT].mean()


def compute_mass_at_labels(output):
    x, y = (BATCH.points * SIZE / 4).long().clamp(0, SIZE // 4 - 1).unbind(-1)
    return output.heatmaps[torch.arange(8)[:, None], torch.arange(17), y, x][:, ~ABSENT].mean()


@pytest.mark.parametrize(
    ("loss", "quantity", "direction"),
    [
        (losses.compute_heatmap_loss, compute_mass_at_labels, 1),
        (losses.compute_pose_loss, lambda output: compute_distance(output.pose, BATCH.pose), -1),
        (
            losses.compute_reprojection_loss,
            lambda output: compute_distance(output.projected, BATCH.points),
            -1,
        ),
        (losses.compute_agreement_loss, lambda output: output.pose_uncertainty.mean(), -1),
        (losses.compute_disagreement_loss, lambda output: output.pose_uncertainty.mean(), 1),
        (
            losses.compute_in_view_loss,
            lambda output: output.joint_uncertainty[:, ~ABSENT].mean(),
            -1,
        ),
        (
            losses.compute_out_of_view_loss,
            lambda output: output.joint_uncertainty[:, ABSENT].mean(),
            1,
        ),
    ],
)
def test_each_loss_changes_its_quantity_in_the_expected_direction(loss, quantity, direction):
    network = make_tiny_network()
    network.localisation.scores.weight.data *= 100  # away from flat, where entropy has no slope
    optimizer, before = (
        torch.optim.Adam(network.select_trainable_parameters(0), 1e-4),
        quantity(network(BATCH.images)),
    )
    for _ in range(3):
        step_optimizers({optimizer: loss(network(BATCH.images), BATCH)})
    assert direction * (quantity(network(BATCH.images)) - before) > 1e-5


def test_domain_loss_is_minimised_by_the_critic_and_maximised_by_the_encoder():
    network, critic = make_tiny_network(), DomainCritic(16)
    for parameters, direction in ((critic.parameters(), -1), (network.neck.parameters(), 1)):
        before = critic(network(BATCH.images), BATCH)
        step_optimizers({torch.optim.SGD(parameters, 0.1): before})
        assert direction * (critic(network(BATCH.images), BATCH) - before) > 0


def test_optimizers_use_separate_gradients_and_skip_empty_losses():
    weight = torch.nn.Parameter(torch.ones(2))
    first, second = (torch.optim.Adam([weight], rate) for rate in (0.1, 0.01))
    step_optimizers({first: 1000 * weight[0], second: weight[1] ** 2})
    np.testing.assert_allclose(weight.detach(), [0.9, 0.99], atol=1e-6)
    empty_batch = BATCH._replace(absent=BATCH.absent & False)
    step_optimizers(
        {first: losses.compute_out_of_view_loss(make_tiny_network()(BATCH.images), empty_batch)}
    )
    np.testing.assert_allclose(weight.detach(), [0.9, 0.99], atol=1e-6)


def test_selection_compares_each_branch_with_the_other_on_the_mirror_image():
    def predictor(crops, mirrored=False):
        points, projected = np.zeros((2, 2, 17, 2))
        (projected if mirrored else points)[1, 4] = (0.3, 0) if mirrored else (0, 0.4)
        entropy, pose = np.full((2, 17), 0.5), np.zeros((2, 17, 3))
        entropy[0, 7] = 0.95
        maps = np.zeros((2, 17, 4, 4))
        return Prediction(maps, points, entropy, pose, projected, pose, None, entropy)

    predictor.size = 64
    np.testing.assert_allclose(
        predict_pseudo_labels(predictor, [0, 0], "pose").scores, [[0], [-0.5 / 17]]
    )
    joints = predict_pseudo_labels(predictor, [0, 0], "joint")
    assert joints.scores[1, 4] == joints.scores.sum() == -0.25
    assert np.argwhere(joints.hidden).tolist() == [[0, 7]]


def test_pseudo_label_is_the_mode_that_both_heatmaps_share():
    def predictor(crops, mirrored=False):
        maps = np.full((1, 17, 4, 4), -30.0)
        maps[..., 1, 2] = maps[..., 3, 3 if mirrored else 0] = np.log(0.5)
        points, entropy, pose = np.zeros((1, 17, 2)), np.zeros((1, 17)), np.zeros((1, 17, 3))
        return Prediction(maps, points, entropy, pose, points, pose, None, entropy)

    predictor.size = 4
    labels = predict_pseudo_labels(predictor, [0], "joint")
    np.testing.assert_allclose(labels.points[0], [[2, 1]] * 17, atol=1e-6)


def test_training_and_fusion_reduce_the_source_error():
    network, cropper = make_tiny_network(), CROPPER._replace(occludes=False)
    before, mass = (
        compute_errors(Predictor(network), CROPS),
        compute_mass_at_labels(network(BATCH.images)),
    )
    train_supervised(network, [(PEOPLE, 1.0)], cropper, Schedule(40, 4, quiet=True))
    trained = compute_errors(Predictor(network), CROPS)
    assert compute_mass_at_labels(network(BATCH.images)) > mass + 0.1
    train_fusion(network, PEOPLE, [], cropper, 200, Schedule(0, 0, quiet=True))
    fused = compute_errors(Predictor(network), CROPS)
    assert fused["mpjpe regression"] == trained["mpjpe regression"] < before["mpjpe regression"]
    assert fused["mpjpe fused"] < trained["mpjpe fused"]


@pytest.mark.parametrize("method", ["source", *METHODS])
def test_an_interrupted_run_resumes_to_the_same_weights(method, tmp_path, monkeypatch):
    def train_network(run_schedule):
        network = make_tiny_network()
        if method == "source":
            train_supervised(network, [(PEOPLE, 1.0)], CROPPER, run_schedule)
        else:
            cropper = CROPPER._replace(occludes=method == "joint")
            adapt_to_images(network, PEOPLE, IMAGES, cropper, METHODS[method], run_schedule)
        return network

    def interrupt_steps(steps, *_, **__):
        yield from steps[:3]
        raise KeyboardInterrupt

    monkeypatch.setattr(adaptation, "_REFRESH_INTERVAL", 2)
    monkeypatch.setattr(schedule, "_CHECKPOINT_INTERVAL", -1)
    run_schedule = Schedule(4, 2, checkpoint=tmp_path / "checkpoint.safetensors", quiet=True)
    complete = train_network(replace(run_schedule, checkpoint=None))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(schedule, "tqdm", interrupt_steps)
        train_network(run_schedule)
    assert not have_same_weights(load_network(run_schedule.checkpoint), complete)
    assert have_same_weights(train_network(run_schedule), complete)
    with pytest.raises(InputError, match="checkpoint.safetensors is from other settings"):
        train_network(replace(run_schedule, seed=1))


def test_saved_model_gives_the_same_predictions(tmp_path):
    save_network(path := tmp_path / "model.safetensors", network := make_tiny_network())
    expected, loaded = (Predictor(model)(IMAGES) for model in (network, load_network(path)))
    np.testing.assert_allclose(expected.fused, loaded.fused, atol=2e-3)


def test_invalid_model_files_are_rejected_with_their_path(tmp_path):
    save_network(path := tmp_path / "model.safetensors", network := make_tiny_network())
    complete = path.read_bytes()
    network.metadata.resnet = network.metadata.resnet | {"depths": [10**9, 1, 1]}
    newer_header = {"mrpnet": json.dumps({"format_version": 3})}
    for corrupt_file, message in (
        (lambda: path.write_bytes(complete[: len(complete) // 2]), "not an MRP-Net model"),
        (lambda: torch.save(make_tiny_network().state_dict(), path), "not an MRP-Net model"),
        (lambda: save_file({"x": torch.ones(1)}, path), "'mrpnet' is missing"),
        (lambda: save_file({}, path, newer_header), "format version 3 needs a newer mvps"),
        (lambda: save_network(path, network), "the limits are"),
        (path.unlink, "cannot be read"),
    ):
        corrupt_file()
        with pytest.raises(InputError, match=f"model.safetensors: .*{message}"):
            load_network(path)
