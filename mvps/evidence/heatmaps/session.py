"""ONNX models as values that can be copied and pickled. Each process opens its own session."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from mvps.io.files import PathLike, read_bytes, wrap_read_errors
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

MODEL_DIRECTORY = Path(__file__).parents[2] / "models"
_MAX_MODEL_BYTES = 2**31 - 1  # the limit of a single ONNX file


@dataclass(frozen=True)
class OnnxModel:
    """A serialised graph with one input. ``name`` identifies it in error messages."""

    name: str
    content: bytes = field(repr=False)

    @property
    def session(self) -> Any:
        return _create_session(self)

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    def run(self, batch: Array, output_names: Sequence[str] | None = None) -> list[Array]:
        session = self.session
        return session.run(output_names, {session.get_inputs()[0].name: batch})


def load_onnx_model(path: PathLike) -> OnnxModel:
    with wrap_read_errors(path, "an ONNX model"):
        return OnnxModel(str(path), read_bytes(path, _MAX_MODEL_BYTES))


@lru_cache(4)
def _create_session(model: OnnxModel) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Crops are spread over the threads of mvps.runtime.threads, which also decode the video.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, not logged
    try:
        return onnxruntime.InferenceSession(model.content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise InputError(f"{model.name}: cannot be loaded as an ONNX model: {error}") from error
