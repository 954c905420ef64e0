import numpy as np
import pytest

from mvps.geometry.points import normalise_vectors
from mvps.geometry.ray_pairs import intersect_rays


def test_intersect_rays_matches_least_squares_and_broadcasts():
    rng = np.random.default_rng(0)
    origin_a, origin_b = rng.normal(size=(2, 3))
    rays_a, rays_b = normalise_vectors(rng.normal(size=(2, 5, 3)))
    result = intersect_rays(origin_a, rays_a[:, None], origin_b, rays_b)
    for a, b in np.ndindex(5, 5):
        system = np.column_stack([rays_a[a], -rays_b[b]])
        depths, squared_distance = np.linalg.lstsq(system, origin_b - origin_a)[:2]
        midpoint = (origin_a + depths[0] * rays_a[a] + origin_b + depths[1] * rays_b[b]) / 2
        assert (result.depth_a[a, b], result.depth_b[a, b]) == pytest.approx(depths)
        assert result.distance[a, b] ** 2 == pytest.approx(squared_distance[0])
        assert result.midpoint[a, b] == pytest.approx(midpoint)


def test_parallel_rays_have_no_finite_midpoint():
    x_axis, y_axis, _ = np.eye(3)
    assert not np.isfinite(intersect_rays(0 * x_axis, y_axis, x_axis, y_axis).midpoint).any()
