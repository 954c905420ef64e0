"""MRP-Net: an encoder, a localisation branch, a regression branch and a fusion network."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from deep import heatmaps, kinematics
from deep.resnet import ResNet, load_imagenet_resnet
from deep.skeleton import BODY17, HEATMAP_JOINTS, JOINT_COUNT, PELVIS
from deep.variants import SPAN, Variant
from mvps.core.skeleton import get_joint_kind

_HEAD_COUNT = 8
_CONTRAST_FLOOR = 8.0  # grey levels: less contrast than this is not amplified


class Output(NamedTuple):
    """The branches' outputs. In the paper's symbols: log h~, q~, w~, p^ and q^."""

    heatmaps: Tensor
    points: Tensor
    confidence: Tensor
    pose: Tensor
    projected: Tensor
    features: Tensor

    @property
    def pose_uncertainty(self) -> Tensor:
        """U (N,): the mean distance between the two branches' joints, in crops."""
        return (self.points - self.projected).norm(dim=-1).mean(-1)

    @property
    def joint_uncertainty(self) -> Tensor:
        """H (N, J)."""
        return heatmaps.compute_entropy(self.heatmaps)


def build_convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = nn.Linear(width, width), nn.Linear(width, width)
        self.layers = nn.Sequential(nn.LayerNorm(width), first, nn.LeakyReLU(0.1), second)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.layers(values)


def _build_head(width: int, blocks: int, outputs: int) -> nn.Sequential:
    """Initialised near zero, so that its output is an offset from a default."""
    last = nn.Linear(width, outputs)
    if not last.weight.is_meta:  # there it would import PyTorch's compiler, which takes seconds
        nn.init.normal_(last.weight, std=1e-3)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*(_Residual(width) for _ in range(blocks)), last)


class SelfAttention(nn.Module):
    """A transformer block over a feature map's cells, initialised to the identity."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.zeros(side**2, width))
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.projection, contraction = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), contraction
        )
        if not self.position.is_meta:
            nn.init.normal_(self.position, std=0.2)
        nn.init.zeros_(self.projection.weight)
        nn.init.zeros_(contraction.weight)

    def forward(self, values: Tensor) -> Tensor:
        tokens = values.flatten(2).transpose(1, 2)
        qkv = self.qkv(self.norm(tokens) + self.position)
        qkv = qkv.view(-1, len(self.position), 3, _HEAD_COUNT, tokens.shape[2] // _HEAD_COUNT)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.projection(attended.transpose(1, 2).flatten(2))
        return (tokens + self.mlp(tokens)).transpose(1, 2).reshape(values.shape)


class Decoder(nn.Module):
    """B_L. Each step doubles the resolution, and adds the encoder's stage of ``skips`` channels.

    ``forward`` stops before ``scores``, the linear layer that gives the outputs.
    """

    def __init__(
        self, channels: list[int], skips: list[int], output_count: int, transposed: bool
    ) -> None:
        super().__init__()
        steps = list(pairwise(channels))
        self.grow = nn.ModuleList(
            nn.ConvTranspose2d(a, b, 4, 2, 1)
            if transposed
            else nn.Sequential(nn.Conv2d(a, b, 1), nn.Upsample(scale_factor=2))
            for a, b in steps
        )
        self.skips = nn.ModuleList(nn.Conv2d(a, channels[i], 1) for i, a in enumerate(skips, 1))
        self.refine = nn.ModuleList(build_convolution(b, b) for _, b in steps)
        self.scores = nn.Conv2d(channels[-1], output_count, 1)

    def forward(self, values: Tensor, stages: list[Tensor]) -> Tensor:
        for step, (grow, refine) in enumerate(zip(self.grow, self.refine, strict=True)):
            values = grow(values)
            if self.skips:
                values = values + self.skips[step](stages[-1 - step])
            values = refine(values.relu())
        return values


def _build_rest_pose() -> tuple[Tensor, Tensor]:
    """Each bone's direction at rest, and which of its components may change.

    The spine's base is vertical and the hips face forwards: the camera holds the rotation.
    """
    rest, free = torch.zeros(JOINT_COUNT, 3), torch.ones(JOINT_COUNT, 3)
    for joint, name in enumerate(BODY17.joints):
        if get_joint_kind(name) in ("hip", "shoulder"):
            rest[joint, 0] = 1 if name.startswith("left") else -1
        else:
            rest[joint, 1] = -1 if get_joint_kind(name) == name else 1
        free[joint, 2] = get_joint_kind(name) != "hip"
    free[BODY17.joints.index("spine")] = 0
    return rest, free


_REST, _FREE = _build_rest_pose()
# People face any way, but cameras are mostly level.
_INITIAL_ANGLES = torch.tensor([[0.1, 0], [2, 0], [2, 0]])


class Regression(nn.Module):
    """B_R: the camera-relative pose and its projection."""

    def __init__(self, channels: int, side: int, width: int) -> None:
        super().__init__()
        reduced_channels = channels // 4
        self.trunk = nn.Sequential(
            nn.Conv2d(channels, reduced_channels, 1),
            nn.Flatten(),
            nn.Linear(reduced_channels * side**2, width),
            _Residual(width),
        )
        self.pose, self.camera = _build_head(width, 2, JOINT_COUNT * 3), _build_head(width, 2, 9)

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.trunk(values)
        rest, free, initial_angles = (
            kinematics.copy_constant(constant, shared.device)
            for constant in (_REST, _FREE, _INITIAL_ANGLES)
        )
        vectors = rest + free * self.pose(shared).view(-1, JOINT_COUNT, 3)
        angles, scale, shift = self.camera(shared).split([6, 1, 2], dim=1)
        angles = angles.view(-1, 3, 2) + initial_angles
        pose = kinematics.forward_kinematics(vectors) @ kinematics.build_rotations(
            angles
        ).transpose(1, 2)
        # Bounded, or maximising the pose uncertainty would diverge.
        scale, shift = scale[:, 0].tanh().exp() / SPAN, 0.5 + shift.tanh()
        return pose, kinematics.project(pose, scale, shift)


class Fusion(nn.Module):
    """The final pose, from both branches' outputs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(JOINT_COUNT * 6, width), _build_head(width, 3, JOINT_COUNT * 3)
        )

    def forward(self, pose: Tensor, points: Tensor, confidence: Tensor) -> Tensor:
        planar = (points - points[:, PELVIS, None]) * SPAN
        inputs = torch.cat([pose, planar, confidence[..., None].sqrt()], dim=-1)
        correction = self.layers(3 * inputs.flatten(1)).view(pose.shape) / 3
        return pose + correction - correction[:, PELVIS, None]


@dataclass
class ModelMetadata:
    """A model file's header. ``level`` is the kind of uncertainty that it was trained for."""

    variant: Variant
    resnet: dict[str, Any]
    level: str = "none"
    trained_on: str = ""


class MRPNet(nn.Module):
    """Takes BGR uint8 crops (N, size, size, 3)."""

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        self.metadata, variant = metadata, metadata.variant
        self.backbone = ResNet(**metadata.resnet)
        widths, channels = metadata.resnet["hidden_sizes"], list(variant.channels)
        context: list[nn.Module] = [
            SelfAttention(channels[0], variant.size // 32) for _ in range(variant.attention_blocks)
        ]
        self.neck = nn.Sequential(
            build_convolution(widths[-1], channels[0], 2),
            *(context or [build_convolution(channels[0], channels[0])]),
        )
        skips = widths[::-1] if variant.skips else []
        self.localisation = Decoder(channels, skips, len(self.joint_names), variant.transposed)
        self.regression = Regression(channels[0], variant.size // 32, variant.width)
        self.fusion = Fusion(variant.width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_imagenet(cls, variant: Variant, backbone: str | None = None) -> MRPNet:
        """``backbone`` is a transformers ResNet: its name on the hub, or its folder."""
        config, weights = load_imagenet_resnet(backbone or variant.backbone, variant.depths)
        network = cls(ModelMetadata(variant, config))
        network.backbone.load_pretrained(weights)
        return network

    @property
    def device(self) -> torch.device:
        return self.localisation.scores.weight.device

    def select_trainable_parameters(
        self, frozen_stage_count: int, update_statistics: bool = False
    ) -> list[nn.Parameter]:
        """Freeze the stem, the first stages and the fusion network; return the other parameters.

        ``update_statistics`` lets the unfrozen batch norms update their running statistics.
        """
        self.requires_grad_(True).train(update_statistics)
        for fixed in (
            self.backbone.embedder,
            *self.backbone.stages[:frozen_stage_count],
            self.fusion,
        ):
            fixed.requires_grad_(False).eval()
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The joints that have heatmaps."""
        return HEATMAP_JOINTS if self.metadata.variant.extra_joints else BODY17.joints

    def extract_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's output, and the decoder's, from which the heatmaps are one linear layer."""
        values = crops.to(self.device).float().flip(-1)
        values = values - values.mean((1, 2), keepdim=True)  # exposure then matters little
        values = values / (values.square().mean((1, 2, 3), keepdim=True).sqrt() + _CONTRAST_FLOOR)
        stages = self.backbone(values.permute(0, 3, 1, 2))
        encoded = self.neck(stages[-1])
        return encoded, self.localisation(encoded, stages)

    def compute_heatmaps(self, decoded: Tensor) -> Tensor:
        """The heatmaps of all ``joint_names``, from the decoder's output."""
        return heatmaps.normalise_logits(self.localisation.scores(decoded).float().contiguous())

    def forward(self, crops: Tensor) -> Output:
        encoded, decoded = self.extract_features(crops)
        maps = self.compute_heatmaps(decoded)[:, :JOINT_COUNT]
        points, confidence = heatmaps.soft_argmax(maps), heatmaps.compute_confidence(maps)
        pose, projected = self.regression(encoded)
        return Output(maps, points, confidence, pose, projected, encoded.mean((2, 3)))
