from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import build_ring_rig

from mvps.core.lens import undistort_pixel

LENSES = {
    "none": ([0, 0, 0, 0], False),
    "standard": ([-0.28, 0.09, 0.002, -0.001, -0.01], False),
    "rational": ([0.5, -0.1, 0.002, -0.001, 0.01, 0.8, -0.05, 0.02], False),
    "prism": ([-0.2, 0.05, 0.002, -0.001, 0, 0, 0, 0, 0.003, -0.001, 0.002, 0.001], False),
    "fisheye": ([0.05, -0.01, 0.004, -0.001], True),
}


def build_camera(distortion, fisheye=False):
    return build_ring_rig(["a"], (1920, 1080), distortion, fisheye)[0]


def sample_points_in_front(camera, reach):
    random = np.random.default_rng(0)
    local = np.column_stack([random.uniform(-reach, reach, (700, 2)), np.ones(700)])
    return (local * random.uniform(1, 9, (700, 1)) - camera.translation) @ camera.rotation, local


@pytest.mark.parametrize("lens", LENSES)
def test_projection_and_its_inverse_agree_with_opencv(lens):
    camera = build_camera(*LENSES[lens])
    points, local = sample_points_in_front(camera, 4 if camera.fisheye else 0.8)
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    turn = cv2.Rodrigues(camera.rotation)[0]
    pixels = project(points[None], turn, camera.translation, camera.matrix, camera.distortion)[0]
    pixels = pixels.reshape(-1, 2)
    np.testing.assert_allclose(camera.project(points), pixels, atol=1e-6)
    np.testing.assert_allclose(camera.undistort(pixels), local[:, :2], atol=1e-6)
    towards = points - camera.centre
    towards /= np.linalg.norm(towards, axis=1, keepdims=True)
    np.testing.assert_allclose(camera.rays(pixels), towards, atol=1e-7)


@given(st.floats(-0.6, 0.4), st.floats(-0.3, 0.3), st.floats(-0.005, 0.005))
def test_undistorting_a_block_matches_one_pixel_at_a_time(k1, k2, p):
    camera = build_camera([k1, k2, p, -p])
    pixels = camera.project(
        sample_points_in_front(camera, 0.9 * min(camera.lens[6], 1) / 2**0.5)[0]
    )
    singly = [undistort_pixel(camera.lens, *pixel) for pixel in pixels]
    np.testing.assert_allclose(camera.undistort(pixels), singly, atol=1e-7)
    np.testing.assert_allclose(camera.project_rays(camera.rays(pixels)), pixels, atol=1e-4)


def test_skew_is_applied_and_undone():
    camera = build_camera([0, 0, 0, 0])
    camera = replace(camera, matrix=camera.matrix + [[0, 30, 0], [0, 0, 0], [0, 0, 0]])
    points, local = sample_points_in_front(camera, 0.5)
    np.testing.assert_allclose(camera.project(points), (local @ camera.matrix.T)[:, :2])
    np.testing.assert_allclose(camera.undistort(camera.project(points)), local[:, :2])


def test_points_behind_the_camera_or_past_the_fold_radius_are_nan():
    camera = build_camera([-0.4, 0, 0, 0])
    local = np.array([[0, 0, -1], [1.5, 0, 1], [0.1, 0, 1]])
    points = (local - camera.translation) @ camera.rotation
    assert camera.sees(points).tolist() == [False, False, True]
    assert np.isnan(camera.undistort([[5000.0, 540], [np.nan, 3], [3, np.nan]])).all()


def test_scaling_the_world_keeps_the_pixels():
    camera = build_camera(*LENSES["standard"])
    points = sample_points_in_front(camera, 0.5)[0]
    np.testing.assert_allclose(camera.scaled(100).project(points * 100), camera.project(points))
