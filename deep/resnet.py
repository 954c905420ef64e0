"""A ResNet's stem and stages (He et al., 2016), under the names that transformers gives their
weights. That library loads ImageNet's, but takes longer to import than a prediction takes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from mvps.runtime.errors import InputError

_STAGE_COUNT = 3  # of a ResNet's four: to Res-4F
_CONFIG_KEYS = "embedding_size", "hidden_sizes", "depths", "layer_type", "downsample_in_bottleneck"
_BOTTLENECK_REDUCTION = 4  # of a bottleneck's channels


def _build_sequential(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _build_unit(
    inputs: int, outputs: int, side: int, stride: int = 1, is_linear: bool = False
) -> nn.Module:
    return _build_sequential(
        convolution=nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False),
        normalization=nn.BatchNorm2d(outputs),
        activation=nn.Identity() if is_linear else nn.ReLU(inplace=True),
    )


class _Block(nn.Module):
    """``stride_first`` puts a bottleneck's stride on its first convolution, not its second."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, kind: str, stride_first: bool
    ) -> None:
        super().__init__()
        is_identity, reduced = inputs == outputs and stride == 1, outputs // _BOTTLENECK_REDUCTION
        self.shortcut = (
            nn.Identity()
            if is_identity
            else _build_unit(inputs, outputs, 1, stride, is_linear=True)
        )
        if kind == "bottleneck":
            self.layer = nn.Sequential(
                _build_unit(inputs, reduced, 1, stride if stride_first else 1),
                _build_unit(reduced, reduced, 3, 1 if stride_first else stride),
                _build_unit(reduced, outputs, 1, is_linear=True),
            )
        else:
            self.layer = nn.Sequential(
                _build_unit(inputs, outputs, 3, stride),
                _build_unit(outputs, outputs, 3, is_linear=True),
            )

    def forward(self, values: Tensor) -> Tensor:
        return self.layer(values).add_(self.shortcut(values)).relu_()


class ResNet(nn.Module):
    """The arguments are those of transformers' ``ResNetConfig``."""

    def __init__(
        self,
        embedding_size: int,
        hidden_sizes: Sequence[int],
        depths: Sequence[int],
        layer_type: str,
        downsample_in_bottleneck: bool,
    ) -> None:
        super().__init__()
        stem, kind = _build_unit(3, embedding_size, 7, 2), (layer_type, downsample_in_bottleneck)
        self.embedder = _build_sequential(embedder=stem, pooler=nn.MaxPool2d(3, 2, 1))
        stages, inputs = nn.ModuleList(), embedding_size
        for width, depth in zip(hidden_sizes, depths, strict=True):
            first = _Block(inputs, width, 2 if stages else 1, *kind)
            rest = (_Block(width, width, 1, *kind) for _ in range(depth - 1))
            stages.append(_build_sequential(layers=nn.Sequential(first, *rest)))
            inputs = width
        self.encoder = nn.ModuleDict({"stages": stages})

    @property
    def stages(self) -> list[nn.Module]:
        return list(self.encoder["stages"].children())

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Blocks that ``weights`` lacks are initialised to the identity."""
        for block in self.modules():
            if isinstance(block, _Block):
                nn.init.zeros_(block.layer[-1].get_parameter("normalization.weight"))
        self.load_state_dict(weights, strict=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Each stage's output for images (N, 3, H, W)."""
        values, outputs = self.embedder(images), []
        for stage in self.stages:
            outputs.append(values := stage(values))
        return outputs


def load_imagenet_resnet(
    name: str, depths: Sequence[int] | None = None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments and weights of a transformers ResNet, by its hub name or its directory."""
    from transformers import ResNetModel

    try:
        pretrained = ResNetModel.from_pretrained(name, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot load a ResNet: {error}") from error
    if pretrained.config.model_type != "resnet":
        raise InputError(f"{name}: a {pretrained.config.model_type} model, not a ResNet")
    config = {key: getattr(pretrained.config, key) for key in _CONFIG_KEYS}
    config["hidden_sizes"] = list(config["hidden_sizes"][:_STAGE_COUNT])
    config["depths"] = list(depths or config["depths"][:_STAGE_COUNT])
    return config, pretrained.float().state_dict()
