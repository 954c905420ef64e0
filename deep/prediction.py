"""Running a trained network on crops, with NumPy in and out."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from deep import kinematics
from deep.network import MRPNet
from mvps.runtime.arrays import Array

_BATCH_SIZE = 8  # more crops than this spill out of a core's cache
ABSENT_ENTROPY = 0.8  # joint uncertainty above which a joint is taken to be out of view


class Prediction(NamedTuple):
    """For N crops: the fields of :class:`deep.network.Output`, and the ``fused`` pose."""

    heatmaps: Array
    points: Array
    confidence: Array
    pose: Array
    projected: Array
    fused: Array
    pose_uncertainty: Array
    joint_uncertainty: Array


class Predictor:
    """A snapshot of a network with fused batch norms. Takes BGR uint8 crops of ``size`` pixels."""

    def __init__(self, network: MRPNet) -> None:
        self.size, self.level = network.metadata.variant.size, network.metadata.level
        self._network = copy.deepcopy(network).eval().requires_grad_(False)
        for module in list(self._network.modules()):
            for (first, layer), (second, norm) in pairwise(list(module.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, first, fuse_conv_bn_eval(layer, norm))
                    setattr(module, second, nn.Identity())

    def __call__(self, crops: Sequence[Array] | Array, mirrored: bool = False) -> Prediction:
        """With ``mirrored``, the crops are mirrored, and the outputs are mirrored back."""
        parts = []
        for start in range(0, len(crops), _BATCH_SIZE):
            batch = torch.from_numpy(np.array(crops[start : start + _BATCH_SIZE]))
            parts.append([tensor.cpu().numpy() for tensor in self._run(batch, mirrored)])
        return Prediction(*map(np.concatenate, zip(*parts, strict=True)))

    def get_uncertainty(self, prediction: Prediction) -> Array:
        """The uncertainty (N,) that this model was trained to raise on backgrounds."""
        return (
            prediction.pose_uncertainty
            if self.level == "pose"
            else prediction.joint_uncertainty.mean(1)
        )

    @torch.no_grad()
    def _run(self, crops: Tensor, mirrored: bool) -> list[Tensor]:
        output = self._network(crops.flip(2) if mirrored else crops)
        maps, points, confidence, pose, projected, _ = output
        fused, entropy = self._network.fusion(pose, points, confidence), output.joint_uncertainty
        if mirrored:
            maps, confidence, entropy = (
                values[:, kinematics.FLIP_INDICES] for values in (maps.flip(3), confidence, entropy)
            )
            points, projected = map(kinematics.mirror_points, (points, projected))
            pose, fused = map(kinematics.mirror_pose, (pose, fused))
        return [maps, points, confidence, pose, projected, fused, output.pose_uncertainty, entropy]
