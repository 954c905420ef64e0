"""The closest approach of two rays, for kernels and for NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline


class RayIntersection(NamedTuple):
    """The minimum ``distance`` between two rays, the depth along each at which it occurs (negative
    behind the origin), the ``cosine`` of their angle, and the ``midpoint`` (..., 3)."""

    distance: Array
    depth_a: Array
    depth_b: Array
    cosine: Array
    midpoint: Array


@jit_inline
def solve_closest_approach(
    cosine: Any, baseline_a: Any, baseline_b: Any, squared_baseline: Any
) -> tuple[Any, Any, Any]:
    """Return the squared distance between two rays and the depth along each, from dot products.

    With unit directions a and b and the baseline c from a's origin to b's, the arguments are
    a.b, c.a, c.b and c.c. Rounding can make the squared distance slightly negative.
    """
    scale = 1 / (1 - cosine * cosine)
    depth_a = (baseline_a - cosine * baseline_b) * scale
    depth_b = (cosine * baseline_a - baseline_b) * scale
    return squared_baseline - depth_a * baseline_a + depth_b * baseline_b, depth_a, depth_b


def intersect_rays(
    origin_a: Array, direction_a: Array, origin_b: Array, direction_b: Array
) -> RayIntersection:
    """Intersect rays with unit directions. Arguments (..., 3) broadcast; parallel rays give
    non-finite values."""
    baseline = origin_b - origin_a
    cosine, *products = (
        np.einsum("...k,...k->...", first, second)
        for first, second in (
            (direction_a, direction_b),
            (baseline, direction_a),
            (baseline, direction_b),
            (baseline, baseline),
        )
    )
    solve = getattr(solve_closest_approach, "py_func", solve_closest_approach)
    with np.errstate(divide="ignore", invalid="ignore"):
        squared_distance, depth_a, depth_b = solve(cosine, *products)
        offsets = depth_a[..., None] * direction_a + depth_b[..., None] * direction_b
        distance = np.sqrt(np.maximum(squared_distance, 0))
    return RayIntersection(distance, depth_a, depth_b, cosine, (origin_a + origin_b + offsets) / 2)
