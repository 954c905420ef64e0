"""The world frame of a new calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvps.core.camera import Camera
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array

_UPRIGHT_WEIGHT = 0.02  # of the cameras' mean upward axis, against their being level


def estimate_up_from_cameras(cameras: Sequence[Camera]) -> Array:
    """The direction about which the cameras are most level, upright or on their sides."""
    right, down, _ = np.array([camera.rotation for camera in cameras]).swapaxes(0, 1)
    candidates = []
    for is_upright in [
        np.ones(len(down), bool),
        *(np.abs(down @ right.T) <= np.abs(down @ down.T)),
    ]:
        level = np.asarray(np.where(is_upright[:, None], right, down))
        upward = -down[is_upright].sum(axis=0)
        matrix = level.T @ level - _UPRIGHT_WEIGHT * np.outer(upward, upward) / is_upright.sum()
        costs, axes = np.linalg.eigh(matrix)
        candidates.append((costs[0], axes[:, 0] * np.copysign(1, axes[:, 0] @ upward)))
    return np.asarray(min(candidates, key=lambda candidate: candidate[0])[1])


def move_to_world(
    cameras: Sequence[Camera], points: Array, origin: Array, up: Array, scale: float = 1.0
) -> tuple[tuple[Camera, ...], Array]:
    """Change to the frame at ``origin`` whose z is ``up`` and whose x points towards the first
    camera, with lengths multiplied by ``scale``."""
    y = np.cross(up, cameras[0].centre - origin)
    y = normalise_vectors(y if np.linalg.norm(y) > 1e-9 else np.cross(up, cameras[0].rotation[0]))
    axes = np.array([np.cross(y, up), y, up])
    moved = (
        replace(c, rotation=c.rotation @ axes.T, translation=c.translation + c.rotation @ origin)
        for c in cameras
    )
    return tuple(camera.scaled(scale) for camera in moved), scale * (points - origin) @ axes.T
