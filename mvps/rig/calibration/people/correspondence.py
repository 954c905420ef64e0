"""The time offset and the matching poses of an uncalibrated view, against a view or 3D poses.

1. For each pair of tracklets and each offset, fit a fundamental or a projection matrix.
2. Match all poses with each of the best matrices, and refit it to the matches.
3. Keep the hypothesis whose matches have the highest total score.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from mvps.rig.calibration.people.tracklets import ViewPoses, rank_tracklets
from mvps.runtime.arrays import Array

TOLERANCE = 0.02  # error at which a joint scores 0.5, as a fraction of the pose's size
MIN_MATCH_SCORE = 0.3
_FULL_JOINT_COUNT = 8  # a match on fewer joints scores proportionally less
_MAX_TRACKLET_COUNT = 5
_SEARCH_FRAME_COUNT = 20
_HYPOTHESIS_COUNT = 5
_REWEIGHTING_SCALES = 4.0, 2.0, 1.0  # multiples of the tolerance, iteration by iteration
_REFIT_COUNT = 3
_OFFSET_PENALTY = 0.95  # factor on the score of any offset but the expected one


class Source(NamedTuple):
    """Poses ``points`` (F, P, J, 2 or 3) at ``times`` (F,); the rest is (F, P). ``sizes`` are in
    pixels, and unused in 3D."""

    times: Array
    points: Array
    sizes: Array
    tracklets: Array
    weights: Array


class Correspondence(NamedTuple):
    """The target shows time t at frame ``t + offset``. ``slots`` (F, P) are its poses that match
    the source's, or -1, and ``inliers`` (F, P, J) the joints that fit."""

    offset: float
    score: float
    slots: Array
    inliers: Array


class _Points(NamedTuple):
    """Conditioned homogeneous ``coordinates`` (..., J, D), 0 where unknown, and ``tolerances``."""

    coordinates: Array
    tolerances: Array

    def select(self, *index: Array | slice | None) -> _Points:
        return _Points(self.coordinates[index], self.tolerances[index])


def score_matches(squared_errors: Array) -> Array:
    """From 0 to 1, for errors (..., J) in tolerances, NaN where unknown."""
    counts = (squared_errors == squared_errors).sum(axis=-1).clip(_FULL_JOINT_COUNT)
    return np.asarray(np.fmax(1 / (1 + squared_errors), 0).sum(axis=-1) / counts)


def find_correspondence(
    source: Source, target: ViewPoses, offsets: Array, stride: int
) -> Correspondence | None:
    """The best hypothesis among ``offsets``, of which the first is the expected one."""
    source_points = _condition_points(source.points, source.sizes, source.points)
    hypotheses = []
    target_tracklets = rank_tracklets(target.tracklets, target.rarity)[:_MAX_TRACKLET_COUNT]
    for source_tracklet, track in product(
        rank_tracklets(source.tracklets, source.weights)[:_MAX_TRACKLET_COUNT],
        map(target.select_tracklet, target_tracklets),
    ):
        rows, slots = np.nonzero(source.tracklets == source_tracklet)
        step = -(-len(rows) // _SEARCH_FRAME_COUNT)
        rows, slots = rows[::step], slots[::step]
        poses = track.resample(offsets[:, None] + source.times[rows], stride)
        overlaps = (poses.rarity > 0).sum(axis=(1, 2))
        if not len(tried := np.flatnonzero(overlaps > overlaps.max() / 2)):
            continue
        matrices, squares = _fit_robustly(
            source_points.select(rows, slots),
            _condition_points(poses.pixels[tried, :, 0], poses.sizes[tried, :, 0], target.pixels),
        )
        scores = step * score_matches(squares) ** 2 @ source.weights[rows, slots]
        for index in {scores.argmax(), *np.flatnonzero(tried == 0)}:
            hypotheses.append((scores[index], offsets[tried[index]], matrices[index]))
    hypotheses.sort(key=lambda hypothesis: -hypothesis[0])
    expected = [hypothesis for hypothesis in hypotheses if hypothesis[1] == offsets[0]]
    results = []
    for _, offset, matrix in hypotheses[:_HYPOTHESIS_COUNT] + expected[:2]:
        poses = target.resample(source.times + offset, stride)
        target_points = _condition_points(poses.pixels, poses.sizes, target.pixels)
        score, slots, inliers = _match_poses(source_points, target_points, source.weights, matrix)
        score *= 1 if offset == offsets[0] else _OFFSET_PENALTY
        results.append(Correspondence(float(offset), score, slots, inliers))
    return max(results, key=lambda result: result.score, default=None)


def _match_poses(
    source: _Points, target: _Points, weights: Array, matrix: Array
) -> tuple[float, Array, Array]:
    everything = slice(None)
    pairs = source.select(everything, everything, None), target.select(everything, None)
    for iteration in range(_REFIT_COUNT + 1):
        squares = _compute_squared_errors(matrix, *pairs)[0]
        scores = score_matches(squares)
        is_match = (scores >= scores.max(1, keepdims=True)) & (scores > MIN_MATCH_SCORE)
        is_match &= scores.argmax(axis=2)[..., None] == np.arange(scores.shape[2])
        rows, first, second = np.nonzero(is_match)
        if iteration < _REFIT_COUNT and len(rows):
            matched = source.select(rows, first), target.select(rows, second)
            matrix = _fit_robustly(*matched, matrix)[0]
    slots, inliers = np.full(weights.shape, -1), np.zeros(source.coordinates.shape[:-1], bool)
    slots[rows, first], inliers[rows, first] = second, squares[rows, first, second] < 4
    return float(scores[rows, first, second] ** 2 @ weights[rows, first]), slots, inliers


def _condition_points(points: Array, sizes: Array, population: Array) -> _Points:
    """Hartley's normalisation, with the statistics of a sample of ``population``."""
    sample = population[:: len(population) // 100 + 1]
    sample = sample[np.isfinite(sample[..., 0])]
    if not len(sample):
        sample = population[np.isfinite(population[..., 0])]
    mean, scale = sample.mean(axis=0), (sample - sample.mean(axis=0)).std() or 1.0
    coordinates = np.concatenate([(points - mean) / scale, np.ones_like(points[..., :1])], axis=-1)
    coordinates[np.isnan(coordinates[..., 0])] = 0
    return _Points(coordinates, (TOLERANCE * sizes / scale)[..., None].astype(coordinates.dtype))


def _fit_robustly(
    source: _Points, target: _Points, matrix: Array | None = None
) -> tuple[Array, Array]:
    """Iteratively reweighted direct linear transforms from (N, J) points to (..., N, J) points.
    Return the matrices (..., 3, D) and the squared errors (..., N, J)."""
    a, b = source.coordinates, target.coordinates
    batch_shape, size = b.shape[:-3], a.shape[-1]
    # Each point adds kron(left, a a') to the normal matrix.
    left = b[..., :, None] * b[..., None, :]
    if size == 4:
        left = np.einsum("...ii->...", left)[..., None, None] * np.eye(3, dtype=b.dtype) - left
    left = left.reshape(*batch_shape, -1, 9).swapaxes(-1, -2).astype(float)
    right = (a[..., :, None] * a[..., None, :]).reshape(-1, size * size).astype(float)

    def solve(weights: Array) -> Array:
        normal = (left * weights.reshape(*batch_shape, 1, -1)) @ right
        normal = normal.reshape(*batch_shape, 3, 3, size, size).swapaxes(-2, -3)
        vectors = np.linalg.eigh(normal.reshape(*batch_shape, 3 * size, 3 * size))[1]
        return np.asarray(vectors[..., 0].reshape(*batch_shape, 3, size), np.float32)

    scales = _REWEIGHTING_SCALES if matrix is None else _REWEIGHTING_SCALES[-1:]
    matrix = solve(b[..., 2]) if matrix is None else matrix
    for scale in scales:
        squares, variances = _compute_squared_errors(matrix, source, target)
        matrix = solve(np.fmax(1 / (variances * (1 + squares / scale**2) ** 2), 0))
    return matrix, _compute_squared_errors(matrix, source, target)[0]


def _compute_squared_errors(matrix: Array, source: _Points, target: _Points) -> tuple[Array, Array]:
    """Sampson or reprojection errors in tolerances, NaN where unknown, and the variances of the
    algebraic errors. ``matrix`` is (3, D), or (O, 3, D) for a target of shape (O, N, J, 3)."""
    a, b = source.coordinates, target.coordinates
    x, y, w = (b[..., axis] for axis in range(3))
    mapped = matrix @ a.reshape(-1, a.shape[-1]).T
    u, v, depth = np.moveaxis(mapped, -2, 0).reshape(3, *matrix.shape[:-2], *a.shape[:-1])
    if a.shape[-1] == 4:
        squares = (u - x * depth) ** 2 + (v - y * depth) ** 2
        variances = (depth * target.tolerances) ** 2
    else:
        lines = (b.reshape(*matrix.shape[:-2], -1, 3) @ matrix).reshape(b.shape)
        squares = (u * x + v * y + depth) ** 2
        variances = (u * u + v * v) * target.tolerances**2
        variances = variances + (lines[..., 0] ** 2 + lines[..., 1] ** 2) * source.tolerances**2
        variances /= 4  # one constraint, which wrong matches meet more easily than two
    variances = np.where((w * a[..., -1] > 0) & (variances > 1e-20), variances, np.nan)
    return squares / variances, variances
