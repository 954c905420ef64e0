import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from networks import PEOPLE, RESNET, SIZE, VARIANT, make_tiny_network

import mvps
from deep import heatmaps
from deep.__main__ import main
from deep.checkpoint import load_network
from deep.detector.network import PersonDetector, decode_outputs
from deep.export import compute_facing, export_detector, export_network
from deep.network import ModelMetadata, MRPNet
from deep.prediction import Predictor
from deep.quantization import quantize_model
from deep.samples import crop_example
from deep.skeleton import HEATMAP_JOINTS, JOINT_COUNT, convert_to_body17
from mvps.synthetic.portraits import portrait

MODEL_DIRECTORY = Path(mvps.__file__).parent / "models"
RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"


def run_graph(model, images):
    session = onnxruntime.InferenceSession(model)
    outputs = session.run(None, {session.get_inputs()[0].name: images})
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, outputs, strict=True)), session.get_modelmeta().custom_metadata_map


def make_crops(size):
    return np.array([crop_example(PEOPLE[index], size).image for index in range(3)])


def test_exported_network_matches_torch_and_int8_is_close():
    torch.manual_seed(0)
    variant = VARIANT._replace(attention_blocks=1, transposed=False, extra_joints=True)
    network, crops = MRPNet(ModelMetadata(variant, RESNET)).eval(), make_crops(SIZE)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    outputs, metadata = run_graph(content := export_network(network), crops)
    expected = Predictor(network)(crops)
    np.testing.assert_allclose(outputs["heatmaps"][:, :JOINT_COUNT], expected.heatmaps, atol=1e-4)
    np.testing.assert_allclose(outputs["pose"], expected.fused, atol=1e-4)
    assert tuple(json.loads(metadata["joint_names"])) == HEATMAP_JOINTS
    logits = np.einsum("jc,nchw->njhw", json.loads(metadata["head_weight"]), outputs["features"])
    recomputed = heatmaps.normalise_logits(torch.from_numpy(logits).contiguous())
    np.testing.assert_allclose(recomputed, outputs["heatmaps"], atol=1e-4)
    error = run_graph(quantize_model(content, [crops]), crops)[0]["heatmaps"] - outputs["heatmaps"]
    assert 0 < error.std() < 0.2 * outputs["heatmaps"].std()


def test_exported_detector_matches_torch_at_another_size():
    detector = PersonDetector.from_pose_network(make_tiny_network()).eval()
    images = np.random.default_rng(0).integers(256, size=(1, 96, 160, 3), dtype=np.uint8)
    outputs = run_graph(export_detector(detector), images)[0]
    expected = decode_outputs(detector(torch.from_numpy(images)).detach())
    for output, tensor in zip(outputs.values(), expected, strict=True):
        np.testing.assert_allclose(output, tensor, atol=1e-3)


def test_export_command_converts_a_version_1_model(tmp_path):
    model, path = RELEASED_DIRECTORY / "model.safetensors", tmp_path / "model.onnx"
    arguments = ["export", "--model", str(model), "--out", str(path)]
    assert main(arguments) == 0
    expected = np.load(RELEASED_DIRECTORY / "answers.npz")
    outputs = run_graph(path, expected["crops"])[0]
    np.testing.assert_allclose(outputs["heatmaps"], expected["heatmaps"], atol=1e-4)
    assert main(arguments) == 2  # the output exists


def test_shipped_graph_matches_the_shipped_weights():
    predictor = Predictor(load_network())
    crops = make_crops(predictor.size)
    log_maps = run_graph(MODEL_DIRECTORY / "mrpnet.onnx", crops)[0]["heatmaps"][:, :JOINT_COUNT]
    points = heatmaps.soft_argmax(torch.from_numpy(log_maps)).numpy()
    assert np.linalg.norm(points - predictor(crops).points, axis=-1).mean() < 0.004  # crop widths


def test_shipped_detector_finds_a_rendered_person():
    person = portrait(np.random.default_rng(3), None, [], 60, 192, cut_off=0)
    outputs = run_graph(MODEL_DIRECTORY / "detector.onnx", person.image[None])[0]
    x, y, side, _, up_y = outputs["boxes"][0].reshape(5, -1)[:, outputs["scores"].argmax()]
    centre = (person.joints.min(axis=0) + person.joints.max(axis=0)) / 2
    assert np.linalg.norm((x, y) - centre) < 15 and 0.7 < side / (2.1 * 60) < 1.4 and up_y < -0.8


def test_facing_matches_the_renderer():
    person = portrait(np.random.default_rng(3), None, [], cut_off=0)
    pose = torch.from_numpy(convert_to_body17(person.pose, person.joint_names))
    assert compute_facing(pose[None])[0].numpy() @ person.facing > 0.9
