"""Models and checkpoints as safetensors files, which hold no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from deep.network import ModelMetadata, MRPNet
from deep.variants import Variant
from mvps.io.files import PathLike, wrap_read_errors, write_files
from mvps.runtime.errors import InputError

FORMAT_VERSION = 2  # version 1 lacks the fields of Variant that have defaults
SHIPPED_PATH = Path(__file__).parent / "models" / "compact.safetensors"
_MAX_BLOCK_COUNT, _MAX_INPUT_SIZE = 64, 1024  # in a stage of the backbone; pixels of a crop's side


def encode_network(
    network: MRPNet, state: Mapping[str, Tensor] | None = None, progress: Any = None
) -> bytes:
    """A model, in half precision; or, with training's ``state`` and ``progress``, a checkpoint."""
    tensors = dict(network.state_dict())
    if state is None:
        tensors = {k: v.half() if v.ndim > 1 else v for k, v in tensors.items()}
    tensors |= {f"state/{name}": tensor for name, tensor in (state or {}).items()}
    metadata = asdict(network.metadata) | {"variant": network.metadata.variant._asdict()}
    header = {"format_version": FORMAT_VERSION, "card": metadata, "progress": progress}
    return save(
        {k: v.cpu().contiguous() for k, v in tensors.items()}, {"mrpnet": json.dumps(header)}
    )


def save_network(path: PathLike, network: MRPNet) -> None:
    write_files({Path(path): encode_network(network)})


def load_network(path: PathLike | None = None) -> MRPNet:
    """The shipped model by default; on a GPU where there is one."""
    return load_checkpoint(path or SHIPPED_PATH)[0]


def load_checkpoint(path: PathLike) -> tuple[MRPNet, dict[str, Tensor], Any]:
    """The network, and the ``state`` and ``progress`` that were encoded with it."""
    with wrap_read_errors(path, "an MRP-Net model", SafetensorError, RuntimeError):
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["mrpnet"])
            if (version := header["format_version"]) not in (1, FORMAT_VERSION):
                raise InputError(f"format version {version} needs a newer mvps")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        metadata = ModelMetadata(
            **header["card"] | {"variant": Variant(**header["card"]["variant"])}
        )
        depths, size = metadata.resnet["depths"], metadata.variant.size
        if (
            max(
                *depths,
                len(depths),
                len(metadata.variant.channels),
                metadata.variant.attention_blocks,
            )
            > _MAX_BLOCK_COUNT
            or size > _MAX_INPUT_SIZE
        ):
            raise InputError(
                f"the limits are {_MAX_BLOCK_COUNT} blocks and {_MAX_INPUT_SIZE} pixels"
            )
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError("some weights are not finite")
        state = {k[6:]: tensors.pop(k) for k in list(tensors) if k.startswith("state/")}
        with torch.device("meta"):  # so that nothing larger than the file is ever allocated
            network = MRPNet(metadata)
        network.load_state_dict(tensors, assign=True)
    return move_to_device(network.float().eval()), state, header["progress"]


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def move_to_device(network: MRPNet) -> MRPNet:
    device = select_device()
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
