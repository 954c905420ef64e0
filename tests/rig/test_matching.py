import numpy as np
import pytest
from walkers import build_cameras, simulate_detections, simulate_walker

import mvps
from mvps.geometry.ray_pairs import intersect_rays
from mvps.rig.matching import ERROR_FLOOR, ViewRays, compute_lag_costs, match_views, select_pairs
from mvps.rig.residuals import compute_residuals

RIG, IDENTITY = build_cameras(3), np.arange(17)
PIXELS = simulate_detections(RIG, simulate_walker((0, 0), (0.3, 0), frames=4), noise=3)[
    ..., :2
].swapaxes(0, 1)
VIEWS = [ViewRays.from_pixels(*view) for view in zip(RIG, PIXELS, strict=True)]


def compute_robust_mean(errors):
    return np.sqrt(np.exp(np.log(errors**2 + 0.03**2).mean(axis=-1)) - 0.03**2)


def test_match_errors_agree_with_ray_intersection_and_projection():
    matches, (a, b, _) = match_views(VIEWS, select_pairs([0, 1, 2]), IDENTITY), VIEWS
    expected = intersect_rays(a.centre, a.rays[:, 0], b.centre, b.rays[:, 0])
    assert matches.joints[0] == pytest.approx(expected.midpoint)
    radius = (expected.depth_a * a.radius + expected.depth_b * b.radius) / 2
    assert matches.pair_errors[0] == pytest.approx(compute_robust_mean(expected.distance / radius))
    pixels = PIXELS[2, :, 0]
    distances = np.linalg.norm(RIG[2].project(expected.midpoint) - pixels, axis=-1)
    errors = distances / np.sqrt(pixels.var(axis=1).sum(axis=1))[:, None]
    assert matches.errors[0, :, 2] == pytest.approx(compute_robust_mean(errors), rel=0.05)


def test_lag_errors_equal_the_pair_errors_of_shifted_views():
    indices = np.column_stack([np.arange(4), np.arange(4)[::-1], np.full(4, -1)])
    errors = np.exp(compute_lag_costs(VIEWS[0], VIEWS[1], indices, IDENTITY)) - ERROR_FLOOR
    for column, pixels in enumerate((PIXELS[1], PIXELS[1, ::-1])):
        views = [VIEWS[0], ViewRays.from_pixels(RIG[1], pixels)]
        assert errors[:, column] == pytest.approx(
            match_views(views, select_pairs([0, 1]), IDENTITY).pair_errors[0].clip(0, 0.3)
        )
    assert np.isnan(errors[:, 2]).all()


def test_residuals_agree_with_triangulation():
    pixels = PIXELS[:, :, 0].copy()
    pixels[0, 0, 0] = pixels[:2, 0, 1] = np.nan
    residuals = compute_residuals(RIG, np.moveaxis(pixels, 0, 2), is_robust=False)
    assert residuals.points == pytest.approx(mvps.triangulate(RIG, pixels), abs=2e-3, nan_ok=True)
    errors = np.linalg.norm(residuals.vectors, axis=-1) * residuals.radius[:, None] * RIG[0].focal
    expected = np.moveaxis(mvps.reprojection_error(RIG, pixels, residuals.points), 0, 2)
    assert errors == pytest.approx(expected, rel=0.08, nan_ok=True)
