import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from walkers import build_cameras, build_take, compute_errors, simulate_detections, simulate_walker

import mvps
from mvps.inference import depth

RIG = build_cameras()[:2]


def test_single_view_depth_follows_apparent_size():
    """The person walks 1 m towards the only camera that sees them, and back, in 3 seconds."""
    person, phase = simulate_walker((0, 0), (0, 0), 150), np.clip((np.arange(150) - 38) / 75, 0, 1)
    direction = RIG[0].centre * [1, 1, 0] / np.linalg.norm(RIG[0].centre[:2])
    person += np.sin(np.pi * phase)[:, None, None] ** 2 * direction
    detections = simulate_detections(RIG, person)
    detections[38:113, 1] = np.nan
    poses = mvps.estimate(build_take(RIG, detections), adapt="none", diagnose=False)
    assert set(poses.person) == {0} and compute_errors(poses, person)[38:113].mean() < 0.12
    assert poses.confidence[38:113].max() <= 0.2


def test_smoothed_series_matches_scipy_spline():
    rng, times = np.random.default_rng(0), np.arange(100) / 25
    values, weights = np.sin(times) + rng.normal(0, 0.1, 100), rng.uniform(5, 50, 100)
    expected = make_smoothing_spline(times, values, weights, 1 / depth._ACCELERATION_DENSITY)(times)
    assert depth._smooth_series(times, values, weights) == pytest.approx(expected, abs=0.005)
