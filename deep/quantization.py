"""Static int8 quantisation of an exported network."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from mvps.runtime.arrays import Array

# The nodes that run in int8. Attention, the last layer and the 3D branch are small, and sensitive.
_QUANTIZED_NODES = re.compile(
    r"/(backbone|context|localisation|decoder)(?!.*/scores/)|/neck(\.\d)+/(Conv|Relu)"
)
_QUANTIZED_OPERATORS = ["Conv", "Add", "Relu", "MaxPool", "Resize"]
_MIN_COMPRESSED_SIZE = 4096  # elements


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, input_name: str, batches: Iterable[Array]) -> None:
        self._inputs = ({input_name: batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def _compress_weights(graph: onnx.GraphProto) -> None:
    """Stores large float matrices as int8 and scales, which the runtime expands when it loads."""
    for initializer in list(graph.initializer):
        weights, name = numpy_helper.to_array(initializer), initializer.name
        if weights.dtype != np.float32 or weights.size < _MIN_COMPRESSED_SIZE:
            continue
        scales = np.abs(weights).max(axis=-1, keepdims=True).clip(1e-12) / np.float32(127)
        rounded = np.rint(weights / scales).astype(np.int8)
        initializer.CopyFrom(numpy_helper.from_array(rounded, f"{name}_int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
        cast = onnx.helper.make_node(
            "Cast", [f"{name}_int8"], [f"{name}_float"], to=onnx.TensorProto.FLOAT
        )
        graph.node.insert(0, onnx.helper.make_node("Mul", [*cast.output, f"{name}_scales"], [name]))
        graph.node.insert(0, cast)


def quantize_model(content: bytes, batches: Iterable[Array]) -> bytes:
    """A float ONNX file with int8 convolutions, calibrated on ``batches`` of its input."""
    model = onnx.load_from_string(content)
    names = [node.name for node in model.graph.node if _QUANTIZED_NODES.search(node.name)]
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        quantization.quantize_static(
            model,
            path,
            _CalibrationReader(model.graph.input[0].name, batches),
            op_types_to_quantize=_QUANTIZED_OPERATORS,
            nodes_to_quantize=names,
            per_channel=True,
            reduce_range=True,  # 7-bit weights: AVX2 without VNNI saturates 16-bit sums
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"CalibMovingAverage": True},
        )
        model = onnx.load(path)
    _compress_weights(model.graph)
    return bytes(model.SerializeToString())
