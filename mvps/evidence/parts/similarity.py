"""Amin et al.'s Eq. 6: the similarity of a candidate to the same part in the key-frames."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from mvps.evidence.parts.planes import BLUE_YELLOW, GREEN_RED, LIGHTNESS, ORIENTATIONS, Grid, Planes
from mvps.evidence.parts.shape_context import ROTATIONS, compute_addresses
from mvps.runtime.arrays import Array

_POSITIONS = [(x, y) for x in (-12, -4, 4) for y in (-6, 0, 6)]  # pixels; the bone lies towards -x
_SHAPE_FEATURES = [
    (channel, 1, *position) for position in _POSITIONS for channel in range(ORIENTATIONS)
]
_COLOUR_FEATURES = [
    (c, 0, x, 0) for x in range(-14, 8, 3) for c in (LIGHTNESS, GREEN_RED, BLUE_YELLOW)
]
_WEIGHT = 3.0  # of the factor, against the part classifiers
_MAX_COST = 0.25  # the cost is truncated, since the part may be occluded or in a new pose


@cache
def _get_addresses(grid: Grid) -> Array:
    return compute_addresses(np.array(_SHAPE_FEATURES + _COLOUR_FEATURES), grid, ROTATIONS)


def compute_descriptors(planes: Planes, x: Array, y: Array, rotation: Array) -> Array:
    """Shape-context and colour features (N, F) of parts at whole cells."""
    cells = y * planes.grid.stride + x
    return planes.data[_get_addresses(planes.grid)[rotation] + cells[:, None]]


def compute_feature_scales(descriptors: Array) -> Array:
    """1 / sigma for each feature, with shape and colour each giving half of the mean squared
    distance between two ``descriptors``."""
    variances = [
        block.var(axis=0).sum() for block in np.split(descriptors, [len(_SHAPE_FEATURES)], axis=1)
    ]
    return np.repeat(
        (4 * np.add(variances, 1)) ** -0.5, [len(_SHAPE_FEATURES), len(_COLOUR_FEATURES)]
    )


class Exemplars(NamedTuple):
    """One part's ``descriptors`` (N, F) in the key-frames, their ``timestamps`` and ``scale``."""

    descriptors: Array
    timestamps: Array
    scale: Array

    def compute_log_similarity(self, descriptors: Array, timestamp: float) -> Array:
        """Eq. 6's logarithm, weighted, and shifted so that a dissimilar candidate gets 0.

        A key-frame is not compared with itself, which would reinforce its errors.
        """
        references, queries = (
            self.descriptors[self.timestamps != timestamp] * self.scale,
            descriptors * self.scale,
        )
        squared = (
            (queries**2).sum(axis=1)[:, None]
            - 2 * queries @ references.T
            + (references**2).sum(axis=1)
        )
        return np.asarray(_WEIGHT * (_MAX_COST - (squared / 2).min(axis=1, initial=_MAX_COST)))
