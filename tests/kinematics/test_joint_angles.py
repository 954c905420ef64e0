from dataclasses import replace

import numpy as np
import pytest
from bodies import FPS, build_poses, sample_coordinates
from scipy.spatial.transform import Rotation

import mvps
from mvps.core.skeleton import UPPER_BODY, select_joints
from mvps.evidence.keypoints.human import SKELETONS, build_standing_pose
from mvps.kinematics import motion
from mvps.kinematics.coordinates import compute_coordinates
from mvps.kinematics.fitting import fit_person, resolve_ground
from mvps.synthetic.figure import select_named_joints
from mvps.synthetic.motion import load_mocap

FEET = "heel", "big_toe", "small_toe"
NEVER_DETERMINED = {"pelvis_tilt", "lumbar_extension"} | {
    f"{name}_{side}" for name in ("mtp_angle", "pro_sup") for side in "rl"
}


def get_empty_names(angles):
    return {name for name in angles.names if np.isnan(angles[name]).all()}


@pytest.mark.parametrize("seed", range(3))
def test_noiseless_coordinates_are_recovered(seed):
    expected = sample_coordinates(120, seed)
    angles = mvps.compute_joint_angles(build_poses(expected))
    assert get_empty_names(angles) == NEVER_DETERMINED
    for name in expected.keys() - NEVER_DETERMINED:
        np.testing.assert_allclose(angles[name], expected[name], atol=1, err_msg=name)
    assert (np.isnan(angles.angles) == np.isnan(angles.uncertainty)).all()


def test_fit_reduces_noise_and_reports_its_size():
    expected = sample_coordinates(400)
    poses = build_poses(expected)
    poses.joints += np.random.default_rng(0).normal(0, 0.015, poses.joints.shape)
    angles = mvps.compute_joint_angles(poses)
    thigh, shank = np.diff(poses.joints[:, :3], axis=1).transpose(1, 0, 2)
    three_point = np.arctan2(np.linalg.norm(np.cross(thigh, shank), axis=1), (thigh * shank).sum(1))
    raw_error = np.std(np.degrees(three_point) - expected["knee_angle_r"])
    assert np.std(angles["knee_angle_r"] - expected["knee_angle_r"]) < 0.6 * raw_error
    sigmas = angles.uncertainty[:, angles.names.index("knee_angle_r")]
    assert np.median(sigmas) == pytest.approx(raw_error, rel=0.3)


def test_uncertainty_follows_the_expected_error():
    poses = build_poses({"knee_angle_r": np.full(9, 90.0)}, omit=FEET)
    poses.expected_error = np.full(poses.confidence.shape, 0.032)  # 20 mm along each axis
    angles = mvps.compute_joint_angles(poses)
    sigma = angles.uncertainty[4, angles.names.index("knee_angle_r")]
    # With constant bones, the angle follows from the hip-ankle distance alone.
    assert sigma == pytest.approx(np.degrees(0.02 * np.sqrt(2) / (0.42 / np.sqrt(2))), rel=0.15)
    np.testing.assert_allclose(angles["knee_angle_r"], 90, atol=0.1)


def test_joint_of_low_confidence_has_little_weight():
    expected = sample_coordinates(90)
    poses = build_poses(expected)
    knee = poses.joint_names.index("right_knee")
    poses.joints += np.random.default_rng(0).normal(0, 0.004, poses.joints.shape)
    poses.joints[40:44, knee] += [0.1, 0, 0]
    poses.confidence[40:44, knee] = 0.01
    angles = mvps.compute_joint_angles(poses)
    assert np.nanmax(np.abs(angles["knee_angle_r"] - expected["knee_angle_r"])) < 8


def test_result_is_independent_of_unit_vertical_row_order_and_window(monkeypatch):
    poses = build_poses(sample_coordinates(150))
    expected = mvps.compute_joint_angles(poses).angles
    monkeypatch.setattr(motion, "_WINDOW_SIZE", 40)
    order = np.random.default_rng(0).permutation(len(poses))
    other = replace(poses, joints=poses.joints[..., [2, 0, 1]] * 1000, unit="mm").select(order)
    np.testing.assert_allclose(
        mvps.compute_joint_angles(other, "z").angles, expected[order], atol=0.05
    )


def test_twist_of_a_straight_limb_and_angles_of_a_missing_joint_are_empty():
    coordinates = sample_coordinates(60) | {"elbow_flex_r": np.full(60, 5.0)}
    poses = build_poses(coordinates | {"knee_angle_l": np.zeros(60)}, omit=FEET)
    poses.joints[20:30, poses.joint_names.index("right_ankle")] = np.nan
    angles = mvps.compute_joint_angles(poses)
    feet = {f"{name}_angle_{side}" for name in ("ankle", "subtalar") for side in "rl"}
    assert get_empty_names(angles) == NEVER_DETERMINED | feet | {"arm_rot_r", "hip_rotation_l"}
    assert np.flatnonzero(np.isnan(angles["knee_angle_r"])).tolist() == [*range(20, 30)]
    assert np.isfinite(angles["hip_flexion_r"]).all()


def test_one_toe_determines_the_ankle_angle_but_not_the_subtalar_angle():
    expected = {k: v for k, v in sample_coordinates(90).items() if "subtalar" not in k}
    angles = mvps.compute_joint_angles(build_poses(expected, omit=["small_toe"]))
    assert np.abs(angles["ankle_angle_l"] - expected["ankle_angle_l"]).mean() < 2
    assert "subtalar_angle_l" in get_empty_names(angles)


def test_full_turn_and_gimbal_lock_give_no_jump():
    heading, abduction = np.linspace(0, 720, 240), np.linspace(-10, -160, 240)
    expected = {
        "pelvis_rotation": heading,
        "arm_add_r": abduction,
        "elbow_flex_r": 0 * heading + 60,
    }
    poses = build_poses(expected)
    poses.joints += np.random.default_rng(0).normal(0, 0.002, poses.joints.shape)
    angles = mvps.compute_joint_angles(poses)
    np.testing.assert_allclose(np.diff(angles["pelvis_rotation"]), np.diff(heading), atol=1)
    np.testing.assert_allclose(angles["arm_add_r"], abduction, atol=2)
    assert np.nanmax(np.abs(angles["arm_flex_r"])) < 10
    is_sideways = np.abs(np.sin(np.radians(heading))) > 0.8
    assert np.isnan(angles["pelvis_list"][is_sideways]).all()


def test_upper_body_gives_arm_angles():
    expected = sample_coordinates(60)
    poses = build_poses(expected)
    joints = select_joints(poses.joints, poses.joint_names, UPPER_BODY.joints)
    upper = mvps.Poses(
        joints, joints[..., 0] ** 0, poses.frame, poses.person, UPPER_BODY.joints, FPS
    )
    angles = mvps.compute_joint_angles(upper, "y")
    np.testing.assert_allclose(angles["elbow_flex_l"], expected["elbow_flex_l"], atol=1)
    assert np.abs(angles["arm_add_l"] - expected["arm_add_l"]).mean() < 6
    assert {"knee_angle_r", "hip_flexion_l", "lumbar_rotation"} <= get_empty_names(angles)


@pytest.mark.parametrize("name", SKELETONS)
@pytest.mark.parametrize("frame_count", [0, 1, 3])
def test_standing_pose_of_every_skeleton_has_straight_legs(name, frame_count):
    names, frames = SKELETONS[name].joints, np.arange(frame_count)
    joints = np.tile(build_standing_pose(names) * [-1, 1, 1], (frame_count, 1, 1))
    poses = mvps.Poses(joints, np.ones(joints.shape[:2]), frames, 0 * frames, names, 25)
    angles = mvps.compute_joint_angles(poses)
    np.testing.assert_allclose(angles["knee_angle_l"], np.zeros(frame_count), atol=2)
    np.testing.assert_allclose(angles["hip_adduction_r"], np.zeros(frame_count), atol=2)


def test_poses_without_finite_joints_give_empty_angles():
    poses = build_poses(sample_coordinates(5))
    poses.joints[:] = np.nan
    assert np.isnan(mvps.compute_joint_angles(poses).angles).all()


def test_animal_gets_three_point_angles():
    interior = np.array([30.0, 90, 170])
    tips = Rotation.from_euler("z", interior[:, None], degrees=True).apply([2, 0, 0])
    joints = np.stack([0 * tips + [1, 0, 0], 0 * tips, tips], axis=1)
    names = "coxa", "femur", "tibia"
    poses = mvps.Poses(joints, np.ones((3, 3)), range(3), [0] * 3, names, 300, "unknown")
    with pytest.raises(mvps.InputError, match="pass skeleton="):
        mvps.compute_joint_angles(poses)
    skeleton = mvps.Skeleton("leg", names, (-1, 0, 1), (np.nan,) * 3)
    angles = mvps.compute_joint_angles(poses, skeleton=skeleton)
    np.testing.assert_allclose(angles["coxa-femur-tibia"], interior)


def test_pandas_and_xarray_views_hold_each_person():
    poses = build_poses(sample_coordinates(20))
    poses.person[10:] = 4
    angles = mvps.compute_joint_angles(poses)
    table = angles.to_pandas()
    assert list(table.columns[:4]) == ["frame", "person", "time", "pelvis_tilt"]
    np.testing.assert_array_equal(table["knee_angle_r"], angles["knee_angle_r"])
    knee = angles.to_xarray().angle.sel(person=4, coordinate="knee_angle_r")
    np.testing.assert_array_equal(knee, [*[np.nan] * 10, *angles["knee_angle_r"][10:]])


def test_reference_motion_is_reproduced_from_its_joints(data_root):
    reference = np.genfromtxt(data_root / "takes/jump/reference.mot", skip_header=10, names=True)
    angles = mvps.compute_joint_angles(mvps.load_poses(data_root / "takes/jump/truth.npz"))
    # The reference's right shoulder ends on the other Euler solution, so it is not comparable.
    legs = [
        f"{name}_{side}" for name in ("knee_angle", "hip_flexion", "hip_rotation") for side in "rl"
    ]
    for name in (*legs, "arm_flex_l", "arm_add_l", "arm_rot_l", "elbow_flex_l", "lumbar_bending"):
        assert np.nanmean(np.abs(angles[name] - reference[name])) < 10, name


def test_motion_capture_is_recovered_within_one_degree(data_root):
    """Coordinates of real motion, on rigid bodies with no noise."""
    mocap = load_mocap(data_root / "cmu_mocap/cmu_30hz.npz")
    names = build_poses({"none": np.zeros(1)}, omit=FEET).joint_names
    joints, frames = select_named_joints(mocap.poses[:1500], names), np.arange(1500)
    captured = mvps.Poses(joints, np.ones(joints.shape[:2]), frames, 0 * frames, names, 30)
    fitted = compute_coordinates(fit_person(captured, resolve_ground(captured, "z")))
    expected = {name: np.degrees(coordinate.values) for name, coordinate in fitted.items()}
    angles = mvps.compute_joint_angles(replace(build_poses(expected), fps=30))
    for name in set(angles.names) - get_empty_names(angles):
        errors = (angles[name] - expected[name] + 180) % 360 - 180
        assert np.nanmean(np.abs(errors)) < 1, name
