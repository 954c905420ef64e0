from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from boards import compare_rigs, forget_calibration

import mvps
from mvps.rig.calibration.people.tracklets import build_view_poses
from mvps.synthetic.detections import Faults, crowd_scene, keypoint_take


@cache
def simulate_take(people=1, cameras=3):
    """A take without calibration, and its true cameras."""
    take = keypoint_take(crowd_scene(people, cameras, 100, fps=12))[0]
    return replace(take, cameras=forget_calibration(take.cameras)), take.cameras


def renumber_view(take, view, renumber):
    keypoints = take.keypoints
    frame = np.where(keypoints.view == view, renumber(keypoints.frame), keypoints.frame)
    return replace(take, keypoints=mvps.Keypoints(keypoints.points, frame, keypoints.view))


def test_several_people_give_cameras_offsets_and_floor():
    take, cameras = simulate_take(people=2)
    result = mvps.calibrate_cameras(renumber_view(take, 1, lambda frame: frame + 14))
    rotation, distance, focal = compare_rigs(result.cameras, cameras)
    assert rotation < 1.5 and distance < 0.12 and focal < 0.06
    np.testing.assert_allclose([q.time_offset for q in result.quality], [0, 14, 0], atol=0.2)
    heights = [[camera.centre[2] for camera in rig] for rig in (result.cameras, cameras)]
    np.testing.assert_allclose(*heights, rtol=0.15)
    assert result.verdict == "doubtful" and "scale is assumed" in result.findings[0].message


def test_height_sets_scale_and_result_is_repeatable():
    take, cameras = simulate_take(cameras=2)
    short, tall = (mvps.calibrate_cameras(take, height=h, intrinsics=cameras) for h in (1.0, 2.0))
    assert compare_rigs(tall.cameras, cameras)[0] < 1
    assert ["two cameras" in finding.message for finding in tall.findings] == [True]
    np.testing.assert_allclose(tall.cameras[1].centre, 2 * short.cameras[1].centre, atol=1e-9)
    np.testing.assert_array_equal(tall.cameras[1].matrix, cameras[1].matrix)


def test_camera_with_unrelated_motion_is_refused():
    take = renumber_view(simulate_take()[0], 2, lambda frame: frame * 37 % 100)
    with pytest.raises(mvps.InputError, match=f"people in .*{take.cameras[2].name} do not match"):
        mvps.calibrate_cameras(take)


def test_noisy_keypoints_with_exchanged_sides_are_calibrated_and_reported():
    faults = Faults(noise=0.04, swap=0.25)
    take = keypoint_take(crowd_scene(1, 3, 100, fps=12), faults=faults)[0]
    result = mvps.calibrate_cameras(take, height=1.75)
    assert compare_rigs(result.cameras, take.cameras)[0] < 3
    assert "keypoints are noisy" in result.findings[-1].message


def test_two_views_of_different_motion_are_refused(data_root):
    take = mvps.load_take(data_root / "takes/acting", views="cam1,cam3", frames="0:900", fps=60)
    keypoints = take.keypoints
    frame = np.where(keypoints.view == 1, 899 - keypoints.frame, keypoints.frame)
    with pytest.raises(mvps.InputError, match="no two cameras show the same moving person"):
        mvps.calibrate_cameras(replace(take, keypoints=replace(keypoints, frame=frame)))


def test_static_person_is_refused_with_advice():
    take = simulate_take()[0]
    pose = take.keypoints.in_frames([0])[0][:3]
    array = pose + np.random.default_rng(0).normal(0, 1, (100, *pose.shape)) * [2, 2, 0]
    with pytest.raises(mvps.InputError, match="too little motion.*film one person who walks"):
        mvps.calibrate_cameras(replace(take, keypoints=mvps.Keypoints.from_array(array)))


def test_animal_keypoints_are_refused():
    take = simulate_take()[0]
    keypoints = replace(take.keypoints, joint_names=tuple(f"leg{i}" for i in range(17)))
    with pytest.raises(mvps.InputError, match="not those of a person.*--board"):
        mvps.calibrate_cameras(replace(take, keypoints=keypoints))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"height": 182}, "height must be from 0.5 to 2.5 metres, got 182"),
        ({"size": (640, 480)}, "size is 640x480, but camera .* is 1920x1080"),
        ({"lens": "fisheye"}, "needs a board"),
        ({"frames": "0:9"}, "need a directory"),
    ],
)
def test_invalid_option_is_refused(options, message):
    with pytest.raises(mvps.InputError, match=message):
        mvps.calibrate_cameras(simulate_take()[0], **options)


def test_tracklets_bridge_gaps_and_static_poses_count_once():
    shape = np.random.default_rng(0).uniform(0, 100, (12, 2))
    frames = np.arange(40)
    moving_frames = np.delete(frames, 10)
    pixels = np.concatenate(
        [shape + 9.0 * moving_frames[:, None, None], np.tile(shape + 900, (40, 1, 1))]
    )
    points = np.dstack([pixels, np.ones(pixels.shape[:2])]).astype(np.float32)
    poses = build_view_poses(points, np.r_[moving_frames, frames], frames, 1)
    is_static = poses.pixels[..., 0, 0] > 800
    is_moving = ~is_static & (poses.tracklets >= 0)
    assert len(set(poses.tracklets[is_static])) == len(set(poses.tracklets[is_moving])) == 1
    assert poses.rarity[is_static].sum() == pytest.approx(1)
    assert poses.rarity[is_moving].sum() == pytest.approx(39)
    moved = poses.select_tracklet(poses.tracklets[is_moving][0]).resample(np.array([5.25, 10]), 1)
    np.testing.assert_allclose(moved.pixels[0, 0], shape + 9 * 5.25, rtol=1e-5)
    assert np.isnan(moved.pixels[1]).all()


def test_real_keypoints_with_bystander_and_rolled_cameras(data_root):
    result = mvps.calibrate_cameras(data_root / "takes/balance")
    expected = mvps.load_calibration(data_root / "takes/balance").cameras
    rotation, distance, focal = compare_rigs(result.cameras, expected)
    assert rotation < 3 and distance < 0.1 and focal < 0.1
