"""Small helpers on points and poses."""

import math

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_no_allocation


def normalise_vectors(vectors: Array) -> Array:
    """Vectors (..., D) at length one; zero stays zero."""
    length = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / np.where(length, length, 1))


@jit_no_allocation
def compute_joint_distance(first: Array, i: int, second: Array, k: int) -> float:
    """Between joint i of one pose (J, 3) and joint k of another."""
    x, y = first[i, 0] - second[k, 0], first[i, 1] - second[k, 1]
    return math.sqrt(x * x + y * y + (first[i, 2] - second[k, 2]) ** 2)
