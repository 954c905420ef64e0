"""Sub-cell peaks of heat maps."""

from __future__ import annotations

import numpy as np

from mvps.runtime.arrays import Array

_SUPPRESSION_RADIUS = 1 / 16  # of the map's longer side: 13 cm in a crop of a whole adult
_MAX_OFFSET = 0.5  # cells


def find_peaks(log_maps: Array, count: int) -> tuple[Array, Array]:
    """The ``count`` highest separated cells of each of ``log_maps`` (..., rows, columns).

    Returns x and y in cells (..., count, 2) and the cells' values (..., count), highest first.
    A parabola refines each position, which is exact for the logarithm of a Gaussian.
    """
    *batch_shape, row_count, column_count = log_maps.shape
    maps = log_maps.reshape(-1, row_count, column_count)
    remaining, index = maps.copy(), np.arange(len(maps))[:, None]
    radius = max(round(_SUPPRESSION_RADIUS * max(row_count, column_count)), 1)
    window = np.arange(-radius, radius + 1)
    y, x = np.empty((2, len(maps), count), np.int64)
    for k in range(count):
        best_cells = remaining.reshape(len(maps), row_count * column_count).argmax(axis=1)
        y[:, k], x[:, k] = np.divmod(best_cells, column_count)
        rows = (y[:, k, None] + window).clip(0, row_count - 1)
        columns = (x[:, k, None] + window).clip(0, column_count - 1)
        remaining[index[..., None], rows[:, :, None], columns[:, None]] = -np.inf
    values = maps[index, y, x]
    has_x_neighbours = (x > 0) & (x < column_count - 1)
    has_y_neighbours = (y > 0) & (y < row_count - 1)
    left, right = maps[index, y, x - has_x_neighbours], maps[index, y, x + has_x_neighbours]
    above, below = maps[index, y - has_y_neighbours, x], maps[index, y + has_y_neighbours, x]
    cells = np.stack(
        [x + _fit_vertex(left, values, right), y + _fit_vertex(above, values, below)], axis=-1
    )
    return cells.reshape(*batch_shape, count, 2), values.reshape(*batch_shape, count)


def _fit_vertex(before: Array, centre: Array, after: Array) -> Array:
    curvature = np.maximum(2 * centre - before - after, 1e-6)
    return np.clip(0.5 * (after - before) / curvature, -_MAX_OFFSET, _MAX_OFFSET)
