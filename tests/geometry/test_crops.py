import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mvps.core.camera import Camera
from mvps.geometry.crops import Crop, Panorama, compute_upright_axes
from mvps.geometry.orientation import rank_units, rank_up_vectors

UP = np.array([0.0, 0, 1])


def build_camera(eye, roll=0.0, fisheye=False, up=UP):
    rotation = Rotation.from_euler("z", roll, degrees=True).as_matrix() @ compute_upright_axes(
        -eye, up
    )
    matrix = np.array([[900, 0, 640], [0, 900, 480], [0, 0, 1.0]])
    distortion = np.array([0.05, -0.01, 0, 0] if fisheye else [-0.25, 0.08, 0.002, 0])
    return Camera("c", matrix, distortion, rotation, -rotation @ eye, (1280, 960), fisheye)


def render_image(camera, point):
    image = np.zeros((960, 1280, 3), np.uint8)
    centre = np.rint(16 * camera.project(point)).astype(int)
    return cv2.circle(image, centre, 16 * 9, (255,) * 3, -1, cv2.LINE_AA, shift=4)


def find_marker(picture):
    moments = cv2.moments(picture[..., 0])
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("fisheye", [False, True])
@pytest.mark.parametrize("roll", [0, 35, 180])
def test_a_crop_is_upright_undistorted_and_to_scale(roll, fisheye):
    camera, person = build_camera(np.array([3.0, 0, 0]), roll, fisheye), np.array([0, 0.9, 0])
    crop, head = Crop.around(camera, person, UP, 80, 192), person + 0.8 * UP
    np.testing.assert_allclose(crop.project(head), (95.5, 95.5 - 64), atol=1e-6)
    np.testing.assert_allclose(
        find_marker(crop.cut(render_image(camera, head))), crop.project(head), atol=0.3
    )
    np.testing.assert_allclose(
        crop.rays(crop.project(head)), camera.rays(camera.project(head)), atol=1e-6
    )


@pytest.mark.parametrize("aside", [0, 4, 40])
def test_crop_masks_pixels_outside_the_image(aside):
    camera = build_camera(np.array([5.0, 0, 0]))
    crop, pixels = (
        Crop.around(camera, np.array([0, aside, 0]), UP, 80, 192),
        np.indices((192, 192)).T,
    )
    filmed = crop.filmed(pixels)
    np.testing.assert_array_equal(filmed, camera.sees(camera.centre + crop.rays(pixels)))
    assert (filmed.all(), filmed.any()) == (aside == 0, aside < 40)
    assert crop.cut(render_image(camera, np.zeros(3))).shape == (192, 192, 3)


def test_a_panorama_keeps_verticals_upright_under_tilt_and_roll():
    camera = build_camera(np.array([3.0, 1, 2.5]), 25)
    panorama = Panorama(camera, UP)
    points = np.array([[-0.3, 1, 0], [-0.3, 1, 0.8]])
    angles, distance = panorama.locate(points)
    assert angles[0, 0] == pytest.approx(angles[1, 0]) and angles[0, 1] > angles[1, 1]
    np.testing.assert_allclose(
        camera.centre + distance[:, None] * panorama.rays(angles), points, atol=1e-9
    )
    corner = panorama.filmed.min(axis=0)
    seen = find_marker(
        panorama.warp(corner, np.ptp(panorama.filmed, axis=0), 200).apply(
            render_image(camera, points[1])
        )
    )
    np.testing.assert_allclose(seen + 0.5, 200 * (angles[1] - corner), atol=0.4)


def build_camera_ring(up, roll=0.0):
    turn = Rotation.align_vectors([up], [UP])[0]
    eyes = turn.apply([(4 * np.cos(a), 4 * np.sin(a), 1.5) for a in range(4)])
    return [build_camera(eye, roll, up=up) for eye in eyes]


@pytest.mark.parametrize("up", [(0, 0, 1), (0, -1, 0), (0, 0, -1), (0.6, 0.48, 0.64)])
def test_level_cameras_give_the_up_axis_first(up):
    assert rank_up_vectors(build_camera_ring(np.array(up, float)))[0] @ up > np.cos(np.radians(2))


@pytest.mark.parametrize("roll", [90, -90, 180])
def test_cameras_on_their_sides_still_offer_the_up_axis(roll):
    up = np.array([0.6, 0.48, 0.64])
    assert max(guess @ up for guess in rank_up_vectors(build_camera_ring(up, roll))) > np.cos(
        np.radians(6)
    )


@pytest.mark.parametrize(("factor", "unit"), [(1, "m"), (100, "cm"), (1000, "mm")])
def test_a_room_sized_rig_suggests_its_unit(factor, unit):
    assert rank_units([camera.scaled(factor) for camera in build_camera_ring(UP)])[0] == unit
