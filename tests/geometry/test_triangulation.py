import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import build_ring_rig
from scipy.optimize import least_squares

from mvps.geometry.triangulation import (
    NO_RAYS,
    add_ray,
    reprojection_error,
    solve_intersection,
    triangulate,
)
from mvps.runtime.errors import InputError

CAMERAS = build_ring_rig("abcd", (1920, 1080), [-0.25, 0.08, 0.002, -0.001, -0.01])


def build_scene(shape, noise=0.0, cameras=CAMERAS):
    random = np.random.default_rng(1)
    points = random.uniform([-1, -1, 0], [1, 1, 2], (*shape, 3))
    pixels = np.array([camera.project(points) for camera in cameras])
    return points, pixels + random.normal(0, noise, pixels.shape)


@pytest.mark.parametrize("shape", [(), (0,), (700,), (3, 2, 17)])
@pytest.mark.parametrize("fisheye", [False, True])
def test_exact_pixels_recover_the_points(shape, fisheye):
    cameras = build_ring_rig("abc", (1920, 1080), [-0.1, 0.02, 0.001, 0.001], fisheye)
    points, pixels = build_scene(shape, cameras=cameras)
    np.testing.assert_allclose(triangulate(cameras, pixels), points, atol=1e-7)


def test_two_noisy_views_agree_with_opencv():
    a, b = CAMERAS[:2]
    pixels = build_scene((300,), 0.5)[1][:2]
    flat = [
        cv2.undistortPoints(view[:, None], camera.matrix, camera.distortion)[:, 0].T
        for camera, view in zip((a, b), pixels, strict=True)
    ]
    expected = cv2.triangulatePoints(a.extrinsic, b.extrinsic, *flat)
    expected = (expected[:3] / expected[3]).T
    np.testing.assert_allclose(triangulate((a, b), pixels), expected, atol=1e-3)


def test_angular_error_is_minimised_with_a_far_camera():
    far = CAMERAS[0]
    far = type(far)("far", far.matrix, far.distortion, far.rotation, far.translation + [0, 0, 30])
    cameras, weights = (far, *CAMERAS[1:]), np.array([1, 0.2, 0.9, 0.5])
    pixels = build_scene((), 2.0, cameras)[1]
    rays = np.array([camera.rays(pixel) for camera, pixel in zip(cameras, pixels, strict=True)])

    def angles(point):
        towards = point - np.array([camera.centre for camera in cameras])
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        return (np.cross(towards, rays) * np.sqrt(weights)[:, None]).ravel()

    best = least_squares(angles, np.zeros(3), xtol=1e-14, ftol=1e-14, gtol=1e-14).x
    np.testing.assert_allclose(triangulate(cameras, pixels, weights), best, atol=1e-4)


def test_missing_views_are_ignored():
    points, pixels = build_scene((5,))
    weights = np.ones((4, 5))
    pixels[0, 0, 1] = np.nan
    pixels[1, 1:3] += 50
    weights[1, 1:3] = 0, np.nan
    pixels[1:, 3] = pixels[:, 4] = np.nan
    points[3:] = np.nan
    np.testing.assert_allclose(triangulate(CAMERAS, pixels, weights), points, atol=1e-7)


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_the_sums_solve_the_least_squares_problem(seed, count):
    random = np.random.default_rng(seed)
    centres, directions = random.normal(size=(2, count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    weights = random.uniform(0.1, 2, count)
    sums = NO_RAYS
    for centre, direction, weight in zip(centres, directions, weights, strict=True):
        sums = add_ray(sums, *centre, *direction, weight)
    across = np.cross(directions[:, None], np.eye(3)) * np.sqrt(weights)[:, None, None]
    expected = np.linalg.lstsq(across.reshape(-1, 3), (across @ centres[..., None]).ravel())[0]
    np.testing.assert_allclose(solve_intersection(sums), expected, atol=1e-8)
    assert np.isnan(solve_intersection(add_ray(NO_RAYS, *centres[0], *directions[0], 1.0))).all()


def test_reprojection_error_is_in_pixels():
    points, pixels = build_scene((6,))
    np.testing.assert_allclose(reprojection_error(CAMERAS, pixels + [3, 4], points), 5)


def test_wrong_shapes_are_named():
    points, pixels = build_scene((6,))
    with pytest.raises(InputError, match=r"must have shape \(4, ..., 2\), got \(3, 6, 2\)"):
        triangulate(CAMERAS, pixels[:3])
    with pytest.raises(InputError, match=r"weights must have shape \(4, 6\)"):
        triangulate(CAMERAS, pixels, np.ones(6))
    with pytest.raises(InputError, match="must not be negative"):
        triangulate(CAMERAS, pixels, -np.ones(4))
    with pytest.raises(InputError, match=r"points must have shape \(6, 3\)"):
        reprojection_error(CAMERAS, pixels, points[:2])
