"""TensorFlow Lite models on LiteRT, with an interpreter for each thread."""

from __future__ import annotations

import threading
from functools import cache
from pathlib import Path
from typing import Any

from mvps.runtime.arrays import Array

_thread_state = threading.local()  # an interpreter serves one thread at a time


def run_tflite_model(path: Path, outputs: tuple[int, ...], image: Array) -> list[Array]:
    """The outputs with those indices for one input, all without the batch axis."""
    interpreters = vars(_thread_state)
    if (key := f"{path} {outputs}") not in interpreters:
        interpreters[key] = _create_interpreter(_prune_graph(path, outputs))
    interpreter, input_index, output_indices = interpreters[key]
    interpreter.set_tensor(input_index, image[None])
    interpreter.invoke()
    return [interpreter.get_tensor(index)[0] for index in output_indices]


def _create_interpreter(content: bytes) -> tuple[Any, int, list[int]]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    outputs = [tensor["index"] for tensor in interpreter.get_output_details()]
    return interpreter, interpreter.get_input_details()[0]["index"], outputs


@cache
def _prune_graph(path: Path, outputs: tuple[int, ...]) -> bytes:
    """The model without the operators that only its other outputs need. LiteRT runs them all."""
    import flatbuffers
    from ai_edge_litert.schema_py_generated import ModelT

    model = ModelT.InitFromPackedBuf(content := path.read_bytes(), 0)
    graph = model.subgraphs[0]
    if len(outputs) == len(graph.outputs):
        return content
    graph.outputs, model.signatureDefs = [graph.outputs[index] for index in outputs], None
    required, operators = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if required.intersection(operator.outputs):
            required.update(operator.inputs)
            operators.append(operator)
    graph.operators = operators[::-1]
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
