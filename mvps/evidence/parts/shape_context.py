"""Shape-context and colour features, as addresses in the planes.

A feature is a row (channel, ring, x, y): one log-polar bin of one descriptor, at pixels (x, y)
in its part's frame. Rotation r rotates that frame by r / ROTATIONS of a turn, from +x towards +y.
"""

import numpy as np

from mvps.evidence.parts.planes import CHANNELS, ORIENTATIONS, PLANES_PER_CHANNEL, Grid
from mvps.runtime.arrays import Array
from mvps.runtime.jit import kernel

ROTATIONS = 2 * ORIENTATIONS  # so that one step of rotation is one step of edge orientation
_RING_RADII = np.array([2.0, 6.0, 14.0])  # pixels
_SECTORS = 4


def sample_features(
    rng: np.random.Generator,
    count: int,
    half_box: tuple[float, float],
    ring_probabilities: tuple[float, float, float],
    channels: int = CHANNELS,
) -> Array:
    """``count`` random bins of the descriptors that tile a box about the part."""
    centres = rng.triangular(-1, 0, 1, (count, 2)) * half_box
    ring = rng.choice(len(_RING_RADII), count, p=ring_probabilities)
    sector = (rng.integers(_SECTORS, size=count) + 0.5) * 2 * np.pi / _SECTORS
    positions = centres + _RING_RADII[ring, None] * np.column_stack(
        [np.cos(sector), np.sin(sector)]
    )
    channel = rng.integers(channels, size=count)
    return np.column_stack([channel, ring, np.rint(positions)]).astype(np.int8)


def mirror_features(features: Array) -> Array:
    """The features that read from an image what ``features`` read from its mirror image."""
    mirrored = features.copy()
    channel = features[..., 0]
    mirrored[..., 0] = np.where(channel < ORIENTATIONS, -channel % ORIENTATIONS, channel)
    mirrored[..., 2] *= -1
    return mirrored


def quantise_rotation(directions: Array) -> Array:
    """The rotation whose +x axis is nearest to each direction (..., 2)."""
    revolutions = np.arctan2(directions[..., 1], directions[..., 0]) / (2 * np.pi)
    return np.rint(np.nan_to_num(revolutions) * ROTATIONS).astype(np.int64) % ROTATIONS


def rotate_vectors(vectors: Array, rotation: Array) -> Array:
    """Vectors (..., 2) rotated by whole rotations, broadcast."""
    angle = rotation * 2 * np.pi / ROTATIONS
    x, y = vectors[..., 0].astype(float), vectors[..., 1].astype(float)
    return np.stack(
        [x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)], -1
    )


def compute_addresses(features: Array, grid: Grid, rotations: int) -> Array:
    """For features (..., 4), their addresses (rotations, ...) in the planes, from cell (0, 0)."""
    rotation = np.arange(rotations).reshape(-1, *[1] * (features.ndim - 1))
    channel, ring = features[..., 0].astype(int), features[..., 1].astype(int)
    channel = np.where(channel < ORIENTATIONS, (channel + rotation) % ORIENTATIONS, channel)
    pixels = rotate_vectors(features[..., 2:], rotation).round(6)
    half_pixels = np.where(ring[..., None] == 0, np.rint(pixels / 2), 2 * np.rint(pixels / 4))
    x, y = np.moveaxis(half_pixels.astype(int), -1, 0)
    plane = channel * PLANES_PER_CHANNEL + np.where(ring == 0, 2 * (y & 1) + (x & 1), 3 + ring)
    return (grid.origin + plane * grid.plane + (y >> 1) * grid.stride + (x >> 1)).astype(np.int32)


@kernel
def read_features(planes: Array, stride: int, addresses: Array, samples: Array) -> Array:
    """Values (features, samples) for ``samples`` of (image, x, y, rotation)."""
    values = np.empty((addresses.shape[1], len(samples)), np.int8)
    block = np.empty((64, addresses.shape[1]), np.int8)  # transposed by blocks, to stay in cache
    for start in range(0, len(samples), len(block)):
        count = min(len(block), len(samples) - start)
        for i in range(count):
            image, x, y, rotation = samples[start + i]
            cell, rotated_addresses = planes[image, y * stride + x :], addresses[rotation]
            for feature in range(len(rotated_addresses)):
                block[i, feature] = cell[np.uint32(rotated_addresses[feature])]
        for feature in range(addresses.shape[1]):
            for i in range(count):
                values[feature, start + i] = block[i, feature]
    return values
