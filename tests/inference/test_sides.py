from dataclasses import replace

import numpy as np
import pytest

import mvps
from mvps.core.skeleton import BODY14
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.parts.model_file import load_model
from mvps.inference.sides import assign_sides
from mvps.synthetic import figure
from mvps.synthetic.detections import Faults, keypoint_take
from mvps.synthetic.motion import simulate_walk
from mvps.synthetic.settings import Setting, stage


def simulate_walk_with_random_swaps():
    rng, timestamps = np.random.default_rng(0), np.arange(60) / 25
    directions = simulate_walk(rng, timestamps, 1.2 * timestamps, np.full(60, 1.2))
    poses = figure.rotate_poses(figure.assemble_pose(directions, figure.LENGTHS), 2 * timestamps)
    truth = poses[:, figure.BODY]
    joints = truth.copy()
    for limb in BODY14.limbs:
        limb_pair, frames = np.concatenate([limb, BODY14.twins[limb]]), rng.random(60) < 0.5
        joints[np.ix_(frames, limb_pair)] = truth[np.ix_(frames, BODY14.twins[limb_pair])]
    return truth, joints, figure.compute_facing(poses), timestamps


def apply_side_assignment(joints, facing, timestamps):
    index = assign_sides(BODY14, load_model().bodies["body14"], joints, facing, timestamps)
    return np.take_along_axis(joints, index[..., None], axis=1)


def test_joint_flexion_and_continuity_restore_sides():
    truth, joints, facing, timestamps = simulate_walk_with_random_swaps()
    np.testing.assert_array_equal(apply_side_assignment(joints, 0 * facing, timestamps), truth)


def test_brief_facing_errors_are_ignored():
    truth, joints, facing, timestamps = simulate_walk_with_random_swaps()
    facing[20:23] *= -1
    np.testing.assert_array_equal(apply_side_assignment(joints, 8 * facing, timestamps), truth)


def test_single_frame_sides_follow_facing_vector():
    truth, joints, facing, timestamps = (x[:1] for x in simulate_walk_with_random_swaps())
    np.testing.assert_array_equal(apply_side_assignment(joints, 50 * facing, timestamps), truth)
    np.testing.assert_array_equal(
        apply_side_assignment(joints, -50 * facing, timestamps), truth[:, BODY14.twins]
    )


def simulate_level_rig(azimuths):
    """Cameras at hip height, whose epipolar lines pass through both of a person's legs."""
    setting = Setting(1, 0.8, 2, 4.5, (1920, 1080), 1100, (1.0, 1.0), arc=2 * azimuths)
    return keypoint_take(stage("level", 100, setting=setting), faults=Faults(0.01, *[0] * 7))


@pytest.mark.parametrize("frames", [range(0, 60), range(30, 70), range(0, 100)])
@pytest.mark.parametrize("joints", [range(11, 17), range(17)])
def test_sides_swapped_in_one_view_are_corrected_over_the_track(frames, joints):
    take, truth = simulate_level_rig(80)
    keypoints, joints = take.keypoints, np.array(joints)
    points = np.array(keypoints.points)
    rows = np.flatnonzero((keypoints.view == 1) & np.isin(keypoints.frame, frames))
    points[np.ix_(rows, joints)] = points[np.ix_(rows, SKELETONS["coco17"].twins[joints])]
    swapped = mvps.Keypoints(points, keypoints.frame, keypoints.view, keypoints.joint_names)
    poses = mvps.estimate(replace(take, keypoints=swapped), adapt="none", diagnose=False)
    assert mvps.score(poses, truth)["joints"]["mm"] < 15
