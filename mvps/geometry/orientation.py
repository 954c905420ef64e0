"""What a rig alone suggests for its unit and its up axis. The people then decide among them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT
from mvps.runtime.arrays import Array

_TYPICAL_SPAN = 7.0  # metres between the farthest cameras
_MAX_SPAN_RATIO = 30.0  # a rig that differs from the typical span by more is implausible
_ALIGNED_COSINE = np.cos(np.radians(25))  # a world axis this near the rig's up is first
_DUPLICATE_COSINE = np.cos(np.radians(6))


def rank_units(cameras: Sequence[Camera]) -> list[str]:
    """The units in which the rig has a plausible size, the likeliest first; at least one."""
    centres = np.array([camera.centre for camera in cameras])
    span = np.linalg.norm(centres[:, None] - centres, axis=-1).max() + 1e-12
    log_ratios = {
        unit: abs(np.log(span * metres / _TYPICAL_SPAN)) for unit, metres in METRES_PER_UNIT.items()
    }
    likeliest, *others = sorted(log_ratios, key=log_ratios.__getitem__)
    return [likeliest, *(unit for unit in others if log_ratios[unit] < np.log(_MAX_SPAN_RATIO))]


def rank_up_vectors(cameras: Sequence[Camera]) -> list[Array]:
    """Unit vectors that may point up, the likeliest first.

    Cameras are mostly mounted level, so that their x axes are horizontal, or else all on their
    sides. Worlds mostly have an axis that is vertical.
    """
    right, down, _ = np.array([camera.rotation for camera in cameras]).swapaxes(0, 1)

    def fit_vertical(level: Array, upward: Array) -> Array:
        # The mean resolves the ambiguity of horizontal axes that are all parallel.
        mean = upward.mean(axis=0)
        up = np.linalg.eigh(level.T @ level / len(level) - 0.1 * np.outer(mean, mean))[1][:, 0]
        return np.asarray(up if up @ mean >= 0 else -up)

    level, sideways = fit_vertical(right, -down), fit_vertical(down, right)
    axes = sorted([*np.eye(3), *-np.eye(3)], key=lambda axis: -axis @ level)
    first = [axes[0], level] if axes[0] @ level > _ALIGNED_COSINE else [level, axes[0]]
    candidates: list[Array] = []
    for up in [*first, *axes[1:], sideways, -sideways, -level]:
        if all(up @ other < _DUPLICATE_COSINE for other in candidates):
            candidates.append(up + 0.0)
    return candidates
