import numpy as np
import pytest
from bodies import build_poses
from scipy.spatial.transform import Rotation

from mvps.geometry.ground import estimate_ground
from mvps.kinematics.fitting import resolve_ground

Y = np.array([0.0, 1, 0])


def build_standing_poses(slope=0.0):
    """A person who stands at 20 random positions, for 10 frames at each."""
    positions = np.random.default_rng(0).uniform(-2, 2, (20, 3)).repeat(10, axis=0)
    positions[:, 1] = 0.92 + slope * positions[:, 0]
    return build_poses({"knee_angle_r": np.zeros(200)}, positions)


def test_tilted_floor_is_found_from_the_feet():
    poses, tilt = build_standing_poses(), Rotation.from_euler("xz", [8, -6], degrees=True)
    poses.joints = (poses.joints + 1.5 * Y) @ tilt.as_matrix().T
    for ground in (estimate_ground(poses, Y), resolve_ground(poses, "y")):
        np.testing.assert_allclose(ground.up, tilt.apply(Y), atol=0.005)
        assert ground.height == pytest.approx(1.5, abs=0.02)


def test_box_does_not_tilt_or_raise_the_floor():
    poses = build_standing_poses()
    poses.joints[poses.joints[:, 0, 0] > 0.3] += 0.4 * Y
    ground = estimate_ground(poses, Y)
    np.testing.assert_allclose(ground.up, Y, atol=0.005)
    assert ground.height == pytest.approx(0, abs=0.02)


def test_ramp_does_not_change_the_vertical():
    np.testing.assert_array_equal(resolve_ground(build_standing_poses(0.15), "y").up, Y)


def test_poses_without_feet_have_no_ground():
    poses = build_poses(
        {"knee_angle_r": np.zeros(9)}, omit=["ankle", "heel", "big_toe", "small_toe"]
    )
    assert estimate_ground(poses, Y) is None
