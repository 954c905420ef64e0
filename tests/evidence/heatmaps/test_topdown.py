"""Users' ONNX models. The graphs here respond to red, so that a red spot is every joint."""

import numpy as np
import pytest

import mvps
from mvps.evidence.heatmaps.topdown import load_topdown_model
from mvps.evidence.protocol import Options

onnx = pytest.importorskip("onnx")
make_node = onnx.helper.make_node


def write_model(path, kind, joint_count=17, shape=(1, 3, 256, 192)):
    weights = np.zeros((joint_count, 3, 1, 1), np.float32)
    weights[:, 0] = 0.22
    bias = np.full(joint_count, 0.22 * 123.675 / 58.395, np.float32)
    nodes = {
        "heatmaps": [make_node("Conv", ["input", "w", "b"], ["maps"], strides=[4, 4])],
        "channels_last": [
            make_node("Transpose", ["input"], ["planes"], perm=[0, 3, 1, 2]),
            make_node("Conv", ["planes", "w", "b"], ["response"], strides=[4, 4]),
            make_node("Transpose", ["response"], ["maps"], perm=[0, 2, 3, 1]),
        ],
        "simcc": [
            make_node("Conv", ["input", "w", "b"], ["response"]),
            make_node("ReduceMax", ["response"], ["x"], axes=[2], keepdims=0),
            make_node("ReduceMax", ["response"], ["y"], axes=[3], keepdims=0),
        ],
        "classifier": [make_node("Flatten", ["input"], ["maps"])],
    }[kind]
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        nodes,
        kind,
        [describe("input", onnx.TensorProto.FLOAT, shape)],
        [
            describe(n, onnx.TensorProto.FLOAT, None)
            for n in ("xy" if kind == "simcc" else ["maps"])
        ],
        [onnx.numpy_helper.from_array(weights, "w"), onnx.numpy_helper.from_array(bias, "b")],
    )
    opsets = [onnx.helper.make_opsetid("", 13)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return str(path)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("heatmaps", (1, 3, 256, 192)),
        ("heatmaps", ("batch", 3, "height", "width")),
        ("channels_last", (1, 256, 192, 3)),
        ("simcc", ("batch", 3, 256, 192)),
    ],
)
def test_outputs_are_decoded_to_crop_pixels(tmp_path, kind, shape):
    estimator = load_topdown_model(Options(model=write_model(tmp_path / "a.onnx", kind, 17, shape)))
    assert estimator.skeleton.name == "coco17" and estimator.crop[:2] == (192, 256)
    rows, columns = np.indices((256, 192))
    crops = np.zeros((2, 256, 192, 3), np.uint8)
    crops[0, ..., 2] = 255 * np.exp(-((columns - 53) ** 2 + (rows - 171) ** 2) / 72)
    peaks = estimator.estimate_peaks(list(crops))
    np.testing.assert_allclose(peaks[0, :, 0], [(53, 171, 0.95)] * 17, atol=0.1)
    assert np.isnan(peaks[1]).all()


@pytest.mark.parametrize(
    ("kind", "joint_count", "shape", "skeleton", "message"),
    [
        ("heatmaps", 21, (1, 3, 64, 48), None, "predicts 21 joints: name them with --skeleton"),
        ("heatmaps", 17, (1, 3, 64, 48), "body25", "the skeleton body25 has 25"),
        ("heatmaps", 17, (4, 3, 64, 48), None, "fails on a single crop"),
        ("heatmaps", 17, (1, 3, 9000, 48), None, "the limit is 2048"),
        ("classifier", 17, (1, 3, 64, 48), None, "must output heat maps"),
        ("classifier", 17, (1, 10), None, "must have one float input"),
    ],
)
def test_unsupported_models_are_rejected(tmp_path, kind, joint_count, shape, skeleton, message):
    path = write_model(tmp_path / "a.onnx", kind, joint_count, shape)
    with pytest.raises(mvps.InputError, match=message):
        load_topdown_model(Options(skeleton, path))


def test_missing_or_damaged_file_is_rejected(tmp_path):
    with pytest.raises(mvps.InputError, match="pass --model"):
        load_topdown_model(Options())
    with pytest.raises(mvps.InputError, match="a.onnx"):
        load_topdown_model(Options(model=str(tmp_path / "a.onnx")))
    for content in (b"", b"not a model"):
        (tmp_path / "a.onnx").write_bytes(content)
        with pytest.raises(mvps.InputError, match="a.onnx"):
            load_topdown_model(Options(model=str(tmp_path / "a.onnx")))
