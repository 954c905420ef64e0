from dataclasses import replace

import numpy as np
import pytest
from rigs import STANDING, build_ring_rig
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from mvps.rig.bundle_adjustment import Bones, CameraPrior, Parameter, adjust_bundle
from mvps.rig.camera_parameters import apply_parameters, build_free_mask, project_with_jacobians

WEAK_PRIOR = CameraPrior(rotation=1, aim=5, distance=1, independent_points=np.inf)


def build_rig(count=4, distortion=(-0.2, 0.05, 0, 0), fisheye=False):
    return build_ring_rig([f"cam{i}" for i in range(count)], (1000, 800), distortion, fisheye)


def observe(cameras, points, noise=0.3):
    pixels = np.stack([camera.project(points) for camera in cameras], axis=-2)
    return pixels + np.random.default_rng(1).normal(0, noise, pixels.shape)


def sample_points(count=300):
    return np.random.default_rng(0).uniform([-1.2, -1.2, 0], [1.2, 1.2, 2], (count, 3))


def build_update(**values):
    indices = {"yaw": 1, "x": 3, "focal": 6, "k1": 10}
    update = np.zeros(16)
    update[[indices[name] for name in values]] = list(values.values())
    return update


def measure_angle(camera, expected):
    return np.degrees(Rotation.from_matrix(camera.rotation @ expected.rotation.T).magnitude())


@pytest.mark.parametrize(
    ("distortion", "fisheye"),
    [((), False), ((-0.2, 0.05, 0.001, 0.002, 0.01, 0.1, 0, 0), False), ((0.1, 0, 0, 0.01), True)],
)
def test_jacobians_match_finite_differences_of_camera_projection(distortion, fisheye):
    camera = build_rig(1, distortion, fisheye)[0]
    camera.matrix[0, 1] = 4
    points, parameters = sample_points(5), np.random.default_rng(2).normal(0, 0.02, 16)
    pixels, by_point, by_parameter = project_with_jacobians(camera, parameters, points)
    updated = apply_parameters(camera, parameters)
    np.testing.assert_allclose(pixels, updated.project(points), atol=1e-8)
    for index, step in enumerate(1e-6 * np.eye(16)):
        difference = apply_parameters(camera, parameters + step).project(points) - pixels
        np.testing.assert_allclose(by_parameter[..., index], difference / 1e-6, atol=0.01)
    for index, step in enumerate(1e-6 * np.eye(3)):
        difference = updated.project(points + step) - pixels
        np.testing.assert_allclose(by_point[..., index], difference / 1e-6, atol=0.01)


def test_free_mask_follows_flag_operations():
    flags = [Parameter.POSE, ~Parameter.POSE, Parameter.PRINCIPAL_POINT | Parameter.K2]
    indices = [np.flatnonzero(row).tolist() for row in build_free_mask(build_rig(3), flags)]
    assert indices == [[*range(6)], [*range(6, 16)], [8, 9, 11]]


def test_solution_matches_dense_least_squares_over_cameras_and_points():
    cameras, points = build_rig(3), sample_points(25)
    pixels = observe(cameras, points)
    free = [Parameter.NONE, Parameter.NONE, Parameter.POSE]
    result = adjust_bundle(cameras, pixels, free, prior=WEAK_PRIOR, rounds=8)

    def compute_errors(values):
        rig = [*cameras[:2], apply_parameters(cameras[2], np.r_[values[:6], np.zeros(10)])]
        residuals = observe(rig, values[6:].reshape(-1, 3), 0) - pixels
        squares = (residuals**2).sum(axis=-1, keepdims=True) / (2 * result.noise) ** 2
        return (residuals * np.sqrt(np.log1p(squares) / squares)).ravel()

    start = np.r_[np.zeros(6), result.points.ravel()]
    expected = apply_parameters(
        cameras[2], np.r_[least_squares(compute_errors, start).x[:6], np.zeros(10)]
    )
    error = np.linalg.norm(result.cameras[2].centre - expected.centre)
    assert error < 0.1 * np.linalg.norm(cameras[2].centre - expected.centre)


def test_moved_camera_takes_whole_correction_despite_outliers():
    cameras = build_rig(5)
    pixels = observe(cameras, sample_points())
    rng = np.random.default_rng(3)
    is_outlier = rng.random(pixels.shape[:2]) < 0.1
    pixels[is_outlier] += rng.normal(0, 80, (is_outlier.sum(), 2))
    pixels[rng.random(pixels.shape[:2]) < 0.2] = np.nan
    moved = [apply_parameters(cameras[0], build_update(yaw=0.04, x=0.05)), *cameras[1:]]
    result = adjust_bundle(moved, pixels, Parameter.POSE)
    for camera, expected in zip(result.cameras, cameras, strict=True):
        assert measure_angle(camera, expected) < 0.1
        assert np.linalg.norm(camera.centre - expected.centre) < 0.01
    assert result.noise < 0.5


@pytest.mark.parametrize("fisheye", [False, True])
def test_focal_length_and_distortion_are_recovered(fisheye):
    cameras = build_rig(fisheye=fisheye)
    wrong = [*cameras[:3], apply_parameters(cameras[3], build_update(focal=0.15, k1=0.15))]
    free = 3 * [Parameter.NONE] + [Parameter.FOCAL | Parameter.K1]
    result = adjust_bundle(wrong, observe(cameras, sample_points()), free)
    assert result.cameras[0] is cameras[0]
    assert result.cameras[3].focal == pytest.approx(cameras[3].focal, rel=0.002)
    assert result.cameras[3].distortion[0] == pytest.approx(-0.2, abs=0.01)
    assert 0 < result.deviations[3, 6] < 0.002 and not result.deviations[:3].any()


def test_bone_lengths_determine_focal_length_that_two_views_cannot():
    cameras, rng = build_rig(2, ()), np.random.default_rng(4)
    rotations = Rotation.random(60, random_state=0).as_matrix()
    points = (STANDING - [0, 0, 1]) @ rotations * np.tile([1, 0.7], 30)[:, None, None]
    points += rng.uniform([-0.7, -0.7, 0.6], [0.7, 0.7, 1.4], (60, 1, 3))
    # The optical axes intersect, so epipolar geometry does not determine both focal lengths.
    wrong = [apply_parameters(camera, build_update(focal=0.2)) for camera in cameras]
    bones = Bones(np.array([[0, 1], [1, 2], [2, 3], [6, 7], [8, 9]]), np.arange(60) % 2, 0.01)
    arguments = wrong, observe(cameras, points), Parameter.POSE | Parameter.FOCAL
    options = {"prior": WEAK_PRIOR, "max_steps": 40}
    result = adjust_bundle(*arguments, bones=bones, **options)
    assert result.cameras[0].focal == pytest.approx(cameras[0].focal, rel=0.02)
    np.testing.assert_allclose(result.lengths[1] / result.lengths[0], 0.7, rtol=0.01)
    assert adjust_bundle(*arguments, **options).cameras[0].focal > 1.1 * cameras[0].focal


def test_rigid_groups_calibrate_one_camera():
    (camera,), rng = build_rig(1), np.random.default_rng(5)
    grid = np.mgrid[-0.5:0.6:0.25, -0.5:0.6:0.25, 0:1].reshape(3, -1).T
    points = grid @ Rotation.random(20, random_state=0).as_matrix()
    points += rng.uniform([-1, -1, 0.3], [1, 1, 1.7], (20, 1, 3))
    wrong = apply_parameters(camera, build_update(focal=0.1, k1=0.1))
    pixels, free = observe([camera], points, 0.1), Parameter.FOCAL | Parameter.K1
    result = adjust_bundle([wrong], pixels, free, points=points, rigid=True, prior=WEAK_PRIOR)
    assert result.cameras[0].focal == pytest.approx(camera.focal, rel=0.005)
    np.testing.assert_allclose(
        np.linalg.norm(result.points[:, 0] - result.points[:, 1], 2, 1), 0.25
    )


def test_time_offset_is_recovered_from_velocities():
    cameras, points = build_rig(), sample_points()
    motion = np.random.default_rng(6).normal(0, 0.02, points.shape)
    pixels = observe(cameras, points)
    velocities = observe(cameras, points + motion) - pixels
    pixels[:, 1] -= 0.4 * velocities[:, 1]
    free = [Parameter.NONE] + 3 * [Parameter.TIME_OFFSET]
    result = adjust_bundle(cameras, pixels, free, velocities=velocities)
    np.testing.assert_allclose(result.time_offsets, [0, 0.4, 0, 0], atol=0.03)


def test_intrinsics_without_observations_move_to_prior_means():
    cameras = build_rig(3)
    pixels = observe(cameras, sample_points(20))
    pixels[:, 2] = np.nan
    lenses = [apply_parameters(camera, build_update(focal=0.1)) for camera in cameras]
    free = [Parameter.NONE, Parameter.NONE, Parameter.FOCAL]
    result = adjust_bundle(cameras, pixels, free, prior=replace(WEAK_PRIOR, lenses=lenses))
    np.testing.assert_allclose(result.cameras[2].matrix, lenses[2].matrix, rtol=1e-3)


@pytest.mark.parametrize("free", [Parameter.NONE, Parameter.POSE])
@pytest.mark.parametrize("count", [0, 3])
def test_points_with_one_view_are_undetermined(free, count):
    cameras = build_rig(2)
    pixels, weights = observe(cameras, sample_points(count)), np.tile([1.0, 0.0], (count, 1))
    result = adjust_bundle(cameras, pixels, free, weights)
    assert result.cameras == cameras and result.errors.shape == (count, 2)
    assert np.isnan(result.points).all() and np.isnan(result.errors).all()
