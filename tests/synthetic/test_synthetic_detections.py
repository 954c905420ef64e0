from dataclasses import replace

import numpy as np
import pytest

from mvps.core.skeleton import BODY14, get_flip_indices
from mvps.runtime.errors import InputError
from mvps.synthetic.crowd import MIN_DISTANCE
from mvps.synthetic.detections import (
    COCO17,
    NO_FAULTS,
    compute_occlusion,
    crowd_scene,
    keypoint_take,
    simulate_keypoints,
)
from mvps.synthetic.figure import JOINT_INDEX, compute_facing, select_named_joints
from mvps.synthetic.motion import load_mocap


@pytest.fixture(scope="module")
def scene():
    return crowd_scene(people=6, cameras=4, frames=40)


def compute_errors(scene, keypoints, order=slice(None)):
    """Pixels (N, J) from each detection to the projection of the person whom it fits best."""
    joints = select_named_joints(scene.poses, keypoints.joint_names)[:, :, order]
    pixels = np.array([camera.project(joints) for camera in scene.cameras])
    offsets = pixels[keypoints.view, keypoints.frame] - keypoints.points[:, None, :, :2]
    apart = np.linalg.norm(offsets, axis=-1)
    return apart[np.arange(len(apart)), np.nanmedian(apart, axis=-1).argmin(axis=1)]


def test_occlusion_agrees_with_marching_along_the_ray():
    rng = np.random.default_rng(0)
    joints, spheres = rng.normal((0, 0, 4), 0.3, (2, 2, 3, 20, 3))
    radii = rng.uniform(0.03, 0.1, 20)
    expected = np.zeros((2, 3, 20), int)
    for f, p, j in np.ndindex(expected.shape):
        distance = np.linalg.norm(joints[f, p, j])
        steps = np.arange(2.5, 5.5, 1e-3)
        ray = steps[:, None, None, None] * joints[f, p, j] / distance
        gaps = np.linalg.norm(spheres[f] - ray, axis=-1)
        hit = (gaps.min(axis=0) < radii) & (steps[gaps.argmin(axis=0)] < distance - radii - 0.05)
        expected[f, p, j] = 2 if np.delete(hit, p, axis=0).any() else hit[p].any()
    assert set(expected.ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(compute_occlusion(joints, spheres, radii), expected)


@pytest.mark.parametrize("names", [COCO17, BODY14.joints])
def test_without_faults_detections_are_projections(scene, names):
    take, truth = keypoint_take(scene, names, NO_FAULTS)
    assert len(take.keypoints.frame) == 4 * len(truth) == 4 * 6 * 40
    assert np.nanmax(compute_errors(scene, take.keypoints)) < 1e-3
    assert truth.joint_names == names


def test_each_fault_changes_the_detections(scene):
    def detect(**faults):
        return simulate_keypoints(scene, faults=replace(NO_FAULTS, **faults))

    assert len(detect(false_person=1).frame) - 960 == pytest.approx(160, abs=20)
    assert len(detect(missed_person=0.5).frame) == pytest.approx(460, abs=60)
    assert (detect(missed_joint=0.3).points[..., 2] == 0).mean() == pytest.approx(0.27, abs=0.05)
    assert np.nanmean(compute_errors(scene, detect(merge=1)) > 1) > 0.01
    swapped = (
        np.nanmax(compute_errors(scene, detect(swap=1), get_flip_indices(COCO17)), axis=1) < 1e-3
    )
    assert swapped.mean() == pytest.approx(0.5, abs=0.07)  # the others swap arms or legs alone
    noisy = detect(noise=0.02)
    error, confidence = compute_errors(scene, noisy), noisy.points[..., 2]
    assert np.nanmean(error[confidence < 0.45]) > 2 * np.nanmean(error[confidence > 0.8])


def test_the_face_is_in_front_and_its_sides_are_the_persons(scene):
    nose, left, right = np.moveaxis(
        select_named_joints(scene.poses, ["nose", "left_ear", "right_ear"]), -2, 0
    )
    shoulders = (
        scene.poses[..., JOINT_INDEX["right_shoulder"], :]
        - scene.poses[..., JOINT_INDEX["left_shoulder"], :]
    )
    assert (((nose - (left + right) / 2) * compute_facing(scene.poses)).sum(axis=-1) > 0.08).all()
    assert (((right - left) * shoulders).sum(axis=-1) > 0).all()


@pytest.mark.parametrize("captured", [False, True])
def test_crowd_keeps_minimum_distance_and_people_enter_and_exit(request, captured):
    motion = None
    if captured:
        motion = load_mocap(request.getfixturevalue("data_root") / "cmu_mocap" / "cmu_30hz.npz")
    poses = crowd_scene(20, 4, 300, motion=motion, come_and_go=True).poses
    position = poses[:, :, JOINT_INDEX["pelvis"], :2]
    apart = np.linalg.norm(position[:, :, None] - position[:, None], axis=-1) + 9 * np.eye(20)
    assert 0.85 * MIN_DISTANCE < np.nanmin(apart) < 1.2 * MIN_DISTANCE
    velocity = np.diff(position, axis=0) * 25
    assert np.nanmean((velocity * compute_facing(poses)[1:, :, :2]).sum(axis=-1)) > 0.4
    change = np.diff(np.isfinite(position[..., 0]).astype(int), axis=0)
    assert (change == 1).sum() == 3
    assert (change == -1).any()


def test_the_frame_rate_only_samples_the_motion():
    slow, fast = crowd_scene(3, 4, 11, fps=10), crowd_scene(3, 4, 121, fps=120)
    np.testing.assert_allclose(slow.poses, fast.poses[::12], atol=1e-9)


def test_an_empty_crowd_is_refused():
    with pytest.raises(InputError, match="must be at least"):
        crowd_scene(people=0)
