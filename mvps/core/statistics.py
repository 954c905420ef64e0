"""Order statistics of small arrays."""

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import kernel

MAD_TO_SIGMA = 1.4826  # a normal distribution's standard deviation over its median deviation


def compute_median(values: Array, axis: int = -1) -> Array:
    """``np.nanmedian``, but quick on small arrays, and silent where there is only NaN."""
    ordered = np.sort(np.moveaxis(values, axis, -1) if axis != -1 else values)
    *shape, size = ordered.shape
    if not size:
        return np.full(shape, np.nan)
    rows = ordered.reshape(-1, size)
    count, index = (rows == rows).sum(axis=1), np.arange(len(rows))
    return np.asarray((rows[index, (count - 1) // 2] + rows[index, count // 2]) / 2).reshape(shape)


@kernel
def argsort_descending(values: Array) -> Array:
    """The indices that sort, by Shell's method: np.argsort takes seconds to compile."""
    order, gap = np.arange(len(values)), len(values)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for i in range(gap, len(order)):
            moved, k = order[i], i
            while k >= gap and values[order[k - gap]] < values[moved]:
                order[k], k = order[k - gap], k - gap
            order[k] = moved
    return order
