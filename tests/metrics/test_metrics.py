from dataclasses import replace

import numpy as np
import pytest
from rigs import STANDING, build_ring_rig, build_standing_poses
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation

from mvps import InputError, Keypoints, Poses, pcp, pcp_2d, score
from mvps.core.skeleton import BODY14
from mvps.datasets.lsp import load_lsp_joints, load_lsp_predictions
from mvps.metrics import compute_joint_errors, compute_pcp_by_camera, count_people
from mvps.metrics.joints import align_poses
from mvps.metrics.matching import select_scored_joints

ANKLE = BODY14.joints.index("right_ankle")  # its lower leg is 0.4 m long


@pytest.mark.parametrize(
    ("miss", "limb", "strict", "shelf"),
    [(0.19, 100, 100, 100), (0.21, 87.5, 90, 100), (0.41, 87.5, 90, 90), (np.nan, 87.5, 90, 90)],
)
def test_each_protocol_applies_its_threshold(miss, limb, strict, shelf):
    truth, poses = build_standing_poses([0], [0]), build_standing_poses([0], [5])
    poses.joints[0, ANKLE, 1] += miss
    assert [pcp(poses, truth, p).mean for p in (None, "strict", "shelf")] == [limb, strict, shelf]
    assert pcp(poses, truth).by_limb["right_lower_leg"] == (100 if miss < 0.2 else 0)


def test_mean_and_pooled_scores_exclude_uncounted_actors():
    truth = build_standing_poses([0, 1, 2, 0, 0], [0, 0, 0, 1, 3], [0, 0, 0, 2, 4])
    poses = build_standing_poses([0, 0, 1, 2], [9, 8, 8, 8], [4, 0, 0, 0])
    result = pcp(poses, truth, "shelf")
    assert (result.mean, result.pooled, result.by_actor) == (50, 75, {0: 100, 1: 0, 3: 100})
    assert str(result).startswith("PCP 50.00 (shelf: 10 limbs, mean end error")


def test_frame_without_prediction_scores_zero():
    truth, poses = build_standing_poses([0, 1], [0, 0]), build_standing_poses([0], [0])
    assert (pcp(poses, truth).mean, pcp(poses, truth, frames=[0]).mean) == (50, 100)
    nobody = score(build_standing_poses([], []), truth)
    assert (nobody["pcp"]["mean"], nobody["joints"]["mm"], nobody["people"]["missed"]) == (
        0,
        1000,
        2,
    )


def test_joints_are_matched_by_name_and_unit():
    truth = build_standing_poses([0], [0])
    poses = replace(
        truth, joints=truth.joints[:, ::-1] * 1000, joint_names=BODY14.joints[::-1], unit="mm"
    )
    assert pcp(poses, truth).mean == 100
    assert (
        pcp(replace(truth, joints=truth.joints[:, BODY14.twins]), truth).by_limb["left_lower_arm"]
        == 0
    )


def test_head_is_estimated_from_face_joints():
    names = ("left_shoulder", "right_shoulder", "nose", "left_ear", "right_ear", "neck")
    face = [[1, 0, 0], [-1, 0, 0], [0, 4, 8], [1, 0, 4], [-1, 0, 4], [0, 0, 0]]
    joints = np.array([face] * 3, float)
    joints[1, 2] = joints[2, 3] = np.nan
    poses = Poses(joints, np.ones((3, 6)), [0, 1, 2], [0] * 3, names, 25)
    by_nose, by_ears = np.array([[0, 2, 4], [0, 3, 12]]), np.array([[0, 0, 2], [0, 0, 6]])
    expected = [0.75 * by_nose + 0.25 * by_ears, by_ears, by_nose]
    np.testing.assert_allclose(select_scored_joints(poses, ("neck", "head_top"), 0.75), expected)


def test_joint_errors():
    truth, poses = build_standing_poses([0], [0]), build_standing_poses([0], [0], 0.12)
    poses.joints[0, ANKLE] = np.nan
    errors = compute_joint_errors(poses, truth)
    assert (errors.mpjpe, errors.pa_mpjpe) == pytest.approx((120, 0), abs=1e-6)
    assert (errors.mm, errors.pck) == pytest.approx(((11 * 120 + 1000) / 12, 100 * 11 / 12))


def test_alignment_agrees_with_scipy_and_never_mirrors():
    random = np.random.default_rng(0)
    true = random.normal(size=(12, 3))
    moved = 3 * Rotation.from_rotvec([1, 2, 0.5]).apply(true + random.normal(0, 0.1, (12, 3))) + 5
    aligned, mirrored = align_poses(np.array([moved, true * [1, 1, -1]]), np.array([true, true]))
    spread = ((true - true.mean(axis=0)) ** 2).sum()
    assert ((aligned - true) ** 2).sum() / spread == pytest.approx(procrustes(true, moved)[2])
    assert np.linalg.norm(mirrored - true, axis=1).mean() > 0.3


def test_false_and_missed_people_and_switches():
    truth = build_standing_poses([0, 1, 2, 3], [0] * 4)
    poses = build_standing_poses([0, 0, 2, 3, 9], [1, 2, 3, 3, 3], [0, 0.1, 0, 0.6, 0])
    counts = count_people(poses, truth)
    assert (counts.missed, counts.false, counts.identity_switches) == (2, 2, 1)


def test_each_camera_is_scored_on_its_own_labels():
    cameras = build_ring_rig()
    pixels = np.array([[camera.project(STANDING) for camera in cameras]])
    pixels[0, 1, BODY14.joints.index("head_top")] += 30
    pixels[0, 2] = np.nan
    scores = compute_pcp_by_camera(
        build_standing_poses([0], [0]), Keypoints.from_array(pixels, BODY14.joints), cameras
    )
    assert {name: round(s.mean) for name, s in scores.items()} == {"cam1": 100, "cam2": 83}


def test_invalid_arguments_are_named():
    truth = build_standing_poses([0], [0])
    with pytest.raises(InputError, match="must be one of limb, strict.*got 'loose'"):
        pcp(truth, truth, "loose")
    with pytest.raises(InputError, match="hold no limb that limb PCP scores"):
        pcp(truth, truth, frames=[5])
    with pytest.raises(InputError, match=r"expected joints \(3, 14, 2\)"):
        pcp_2d(np.ones((2, 14, 2)), np.ones((3, 14, 2)))


@pytest.mark.parametrize(("paper", "published"), [("cvpr", 62.82), ("iccv", 69.16)])
def test_published_lsp_scores_are_reproduced(data_root, paper, published):
    path = data_root / f"lsp/reference_predictions/pishchulin13{paper}_sticks_oc.mat"
    labels = load_lsp_joints(data_root, observer_centric=True)
    assert pcp_2d(load_lsp_predictions(path), labels).mean == pytest.approx(published)
