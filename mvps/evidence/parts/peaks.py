"""Peaks of a score map, by soft non-maximum suppression."""

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, kernel

# Radius in cells, and the largest penalty. Without it one limb would take every candidate, and
# its mirror limb none.
_SUPPRESSION_RADIUS, _SUPPRESSION = 4, 0.7


@kernel
def find_peak_cells(maps: Array, inside: Array, count: int) -> tuple[Array, Array]:
    """For ``maps`` (N, rows, columns), the cells (N, count, 2) that are ``inside``, refined by a
    parabola, and their values; -inf if none."""
    _, rows, columns = maps.shape
    cells, peak_values = np.zeros((len(maps), count, 2)), np.empty((len(maps), count), np.float32)
    remaining, row_best = np.empty((rows, columns), np.float32), np.empty(rows, np.int64)
    peak_values.fill(-np.inf)
    for j in range(len(maps)):
        values = maps[j]
        for y in range(rows):
            for x in range(columns):
                remaining[y, x] = values[y, x] if inside[y, x] else -np.inf
            row_best[y] = _find_row_argmax(remaining, y)
        for k in range(count):
            y, best = 0, -np.inf
            for row in range(rows):
                if remaining[row, row_best[row]] > best:
                    y, best = row, remaining[row, row_best[row]]
            if best == -np.inf:
                break
            x = row_best[y]
            peak_values[j, k], cells[j, k, 0], cells[j, k, 1] = best, x, y
            if 0 < x < columns - 1 and 0 < y < rows - 1:
                cells[j, k, 0] += _compute_vertex_offset(
                    values[y, x - 1], values[y, x], values[y, x + 1]
                )
                cells[j, k, 1] += _compute_vertex_offset(
                    values[y - 1, x], values[y, x], values[y + 1, x]
                )
            for row in range(
                max(y - _SUPPRESSION_RADIUS, 0), min(y + _SUPPRESSION_RADIUS + 1, rows)
            ):
                for column in range(
                    max(x - _SUPPRESSION_RADIUS, 0), min(x + _SUPPRESSION_RADIUS + 1, columns)
                ):
                    squared = (row - y) ** 2 + (column - x) ** 2
                    proximity = (
                        max(1 - squared / (_SUPPRESSION_RADIUS + 1) ** 2, 0)
                        if squared > 2
                        else np.inf
                    )
                    remaining[row, column] -= _SUPPRESSION * proximity
                if abs(row_best[row] - x) <= _SUPPRESSION_RADIUS:
                    row_best[row] = _find_row_argmax(remaining, row)
    return cells, peak_values


@jit_inline
def _find_row_argmax(values: Array, row: int) -> int:
    column, best = 0, values[row, 0]
    for x in range(values.shape[1]):
        if values[row, x] > best:
            column, best = x, values[row, x]
    return column


@jit_inline
def _compute_vertex_offset(before: float, centre: float, after: float) -> float:
    curvature = 2 * centre - before - after
    return min(max(0.5 * (after - before) / curvature, -0.45), 0.45) if curvature > 1e-6 else 0.0
