"""A fully convolutional network that gives a person's centre, crop side and up direction."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from deep.network import Decoder, MRPNet, build_convolution
from deep.resnet import ResNet
from mvps.io.files import wrap_read_errors, write_files

STRIDE, SIZE_MULTIPLE = 8, 32  # pixels: of an output cell; of an input's height and width
MIN_SIDE, MAX_SIDE = 40, 230  # pixels: the crop sides that it is trained on
REFERENCE_SIDE = 128.0  # pixels: the side at an output of 0
_DEPTHS, _CHANNELS = (1, 1, 2), [128, 96, 64]
_CONTEXT_LAYER_COUNT = 2  # at a stride of 32, so that the receptive field covers MAX_SIDE
_PIXEL_MEAN, _PIXEL_SIGMA = 114.0, 58.0  # ImageNet's
_INITIAL_LOGIT = -4.0  # most cells are background
_METADATA_KEY = "detector"


class PersonDetector(nn.Module):
    """Maps BGR images (N, H, W, 3) to (N, 6, H / STRIDE, W / STRIDE).

    The channels are the score's logit, the centre's offset from the cell in crop sides (2),
    log(side / REFERENCE_SIDE), and the direction from the hips to the head (2).
    """

    def __init__(self, resnet: dict[str, Any], trained_on: str = "") -> None:
        super().__init__()
        self.resnet, self.trained_on = resnet, trained_on
        self.backbone, widths, width = ResNet(**resnet), resnet["hidden_sizes"], _CHANNELS[0]
        self.neck = build_convolution(widths[-1], width, 2)
        self.context = nn.ModuleList(
            build_convolution(width, width) for _ in range(_CONTEXT_LAYER_COUNT)
        )
        self.decoder = Decoder(_CHANNELS, widths[:0:-1], 6, transposed=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_pose_network(cls, network: MRPNet) -> PersonDetector:
        """Initialised with the first blocks of each stage of ``network``'s backbone."""
        detector = cls(network.metadata.resnet | {"depths": _DEPTHS})
        detector.backbone.load_pretrained(network.backbone.state_dict())
        detector.decoder.get_parameter("scores.bias").data[0] = _INITIAL_LOGIT
        return detector

    def forward(self, images: Tensor) -> Tensor:
        values = (images.float().flip(-1) - _PIXEL_MEAN) / _PIXEL_SIGMA
        stages = self.backbone(values.permute(0, 3, 1, 2))
        values = self.neck(stages[-1])
        for layer in self.context:
            values = values + layer(values)
        return self.decoder.scores(self.decoder(values, stages)).float()


def compute_cell_centres(outputs: Tensor) -> Tensor:
    """x and y (2, H, W) of the cells of ``outputs``, in pixels from the image's corner."""
    rows, columns = (torch.arange(count, device=outputs.device) for count in outputs.shape[-2:])
    return STRIDE * (torch.stack(torch.meshgrid(columns, rows, indexing="xy")).float() + 0.5)


def decode_outputs(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Scores (N, H, W), and boxes (N, 5, H, W): the centre, the side and the unit up vector."""
    side = REFERENCE_SIDE * outputs[:, 3:4].exp()
    centre = compute_cell_centres(outputs) + side * outputs[:, 1:3]
    up = nn.functional.normalize(outputs[:, 4:], dim=1)
    return outputs[:, 0].sigmoid(), torch.cat([centre, side, up], 1)


def save_detector(path: Path, detector: PersonDetector) -> None:
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in detector.state_dict().items()
    }
    header = json.dumps({"resnet": detector.resnet, "trained_on": detector.trained_on})
    write_files({path: save(tensors, {_METADATA_KEY: header})})


def is_detector_file(path: Path) -> bool:
    with wrap_read_errors(path, "a model", SafetensorError), safe_open(path, "pt") as file:
        return _METADATA_KEY in (file.metadata() or {})


def load_detector(path: Path) -> PersonDetector:
    with wrap_read_errors(path, "a person detector", SafetensorError, RuntimeError):
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[_METADATA_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        with torch.device("meta"):
            detector = PersonDetector(**header)
        detector.load_state_dict(tensors, assign=True)
    return detector.float().eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
