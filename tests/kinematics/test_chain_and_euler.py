import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mvps.kinematics.chain import (
    AnglePrior,
    Chain,
    ChainState,
    Hinge,
    build_quaternion_rotations,
    compute_chain_pose,
    compute_jacobian,
)
from mvps.kinematics.euler import compute_euler_angles, compute_euler_sigmas

SEEDS = st.integers(0, 1000)


@given(SEEDS)
def test_jacobian_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(2, rng).apply([1, 0, 0])
    hinges = tuple(Hinge(rng.normal(size=3), axis, AnglePrior(1, -9, 9)) for axis in axes)
    chain = Chain(hinges, np.array([0, 1, 2]), rng.normal(size=(3, 3)))
    state = ChainState(
        rng.normal(size=(1, 3)), Rotation.random(1, rng).as_matrix(), rng.normal(size=(1, 2))
    )
    pose, steps = compute_chain_pose(chain, state), 1e-6 * np.eye(8)
    rotation = state.rotation @ Rotation.from_rotvec(steps[:, 3:6]).as_matrix()
    moved = ChainState(state.position + steps[:, :3], rotation, state.angles + steps[:, 6:])
    expected = (compute_chain_pose(chain, moved).points - pose.points) / 1e-6
    np.testing.assert_allclose(compute_jacobian(chain, pose)[..., 0], expected.mT, atol=1e-4)


@given(SEEDS)
def test_quaternion_rotations_match_scipy(seed):
    quaternions = np.random.default_rng(seed).normal(size=(5, 4))
    expected = Rotation.from_quat(quaternions).as_matrix()
    np.testing.assert_allclose(build_quaternion_rotations(quaternions), expected, atol=1e-12)


@given(SEEDS)
def test_euler_angles_and_sigmas_match_scipy(seed):
    rng = np.random.default_rng(seed)
    expected = rng.uniform(-1, 1, 3) * [3, 1.3, 3]
    rotation, sigmas = Rotation.from_euler("ZXY", expected), rng.uniform(0.001, 0.003, 3)
    angles = compute_euler_angles(rotation.as_matrix()[None], np.zeros(1))
    np.testing.assert_allclose(angles[0], expected, atol=1e-9)
    samples = (Rotation.from_rotvec(rng.normal(0, sigmas, (2000, 3))) * rotation).as_euler("ZXY")
    actual = compute_euler_sigmas(angles, np.diag(sigmas**2)[None])[0]
    np.testing.assert_allclose(actual, samples.std(axis=0), rtol=0.1)


def test_angles_are_continuous_in_a_held_gimbal_lock():
    rng = np.random.default_rng(0)
    abduction = np.interp(range(200), [0, 50, 150, 200], [0, -90, -90, 0])
    rotations = Rotation.from_rotvec(rng.normal(0, 0.005, (200, 3))) * Rotation.from_euler(
        "x", abduction[:, None], degrees=True
    )
    angles = compute_euler_angles(rotations.as_matrix(), np.arange(200) / 60)
    assert np.abs(np.diff(angles, axis=0)).max() < np.radians(10)
    assert (Rotation.from_euler("ZXY", angles) * rotations.inv()).magnitude().max() < np.radians(5)
    np.testing.assert_allclose(angles[-1], 0, atol=0.1)
