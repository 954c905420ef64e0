import numpy as np
import pytest
from walkers import (
    NAMES,
    build_cameras,
    build_take,
    compute_errors,
    simulate_detections,
    simulate_walker,
)

import mvps
from mvps.evidence.keypoints.human import SKELETONS, normalise_joint_name

ARM = """joints = ["neck", "left_paw", "right_paw", "tail"]
[bones]
left_paw = ["neck", 0.3]
tail = "neck"
"""


@pytest.mark.parametrize(
    ("name", "count", "expected_names"),
    [
        ("coco17", 17, {4: "right_ear", 9: "left_wrist", 16: "right_ankle"}),
        ("h36m17", 17, {1: "right_hip", 8: "thorax", 11: "left_shoulder", 16: "right_wrist"}),
        ("body25", 25, {4: "right_wrist", 8: "pelvis", 17: "right_ear", 21: "left_heel"}),
        ("body25b", 25, {18: "head_top", 19: "left_big_toe", 24: "right_heel"}),
        ("halpe26", 26, {17: "head_top", 19: "pelvis", 21: "right_big_toe", 24: "left_heel"}),
        ("mediapipe33", 33, {5: "right_eye", 11: "left_shoulder", 23: "left_hip"}),
        ("coco133", 133, {23: "face_0", 91: "left_hand_root", 132: "right_pinky_finger4"}),
    ],
)
def test_built_in_skeleton_is_symmetric_tree_in_detector_order(name, count, expected_names):
    skeleton = SKELETONS[name]
    assert len(skeleton.order) == len(set(skeleton.joints)) == count
    assert {j: skeleton.joints[j] for j in expected_names} == expected_names
    assert all(skeleton.parents[skeleton.twins[j]] == skeleton.twins[p] for p, j in skeleton.bones)


@pytest.mark.parametrize("name", ["LBigToe", "Left big toe", "big_toe_l", "LEFT_BIG_TOE"])
def test_joint_name_spellings_are_normalised(name):
    assert normalise_joint_name(name) == "left_big_toe"


@pytest.mark.parametrize("skeleton", [None, "coco17"])
def test_named_joints_accept_any_order(skeleton):
    rig, order = build_cameras(), np.random.default_rng(0).permutation(17)
    person = simulate_walker((0, 0), (0.3, 0), 10)[:, order]
    names = [NAMES[j].title().replace("_", "") for j in order]
    poses = mvps.estimate(
        build_take(rig, simulate_detections(rig, person), names), skeleton=skeleton
    )
    assert poses.joint_names == tuple(NAMES[j] for j in order)
    assert compute_errors(poses, person).max() < 0.02


def test_skeleton_file_gives_names_and_unit(tmp_path):
    (path := tmp_path / "cat.toml").write_text(ARM, encoding="utf-8-sig", newline="\r\n")
    skeleton = mvps.load_skeleton(path)
    assert skeleton.parents == (-1, 0, 0, 0) and skeleton.lengths[1:3] == (0.3, 0.3)
    cat = [[0, 0, 0.3], [0.18, 0, 0.06], [-0.18, 0, 0.06], [0, 0.5, 0.3]]
    cat, rig = cat + np.linspace([0, 0, 0], [0.5, 0, 0], 20)[:, None], build_cameras()
    take = build_take(
        [camera.scaled(100) for camera in rig], simulate_detections(rig, cat), names=None
    )
    poses = mvps.estimate(take, skeleton=path)
    assert (poses.unit, poses.joint_names) == ("m", skeleton.joints)
    assert compute_errors(poses, cat).max() < 0.02


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("joints", "format_version = 2\njoints", "format_version must be 1"),
        ("joints", "points", "'joints' is missing"),
        ('"tail"]', '"neck"]', "lists 'neck' twice"),
        ('tail = "neck"', 'tail = "hip"', "'hip', which is not in joints"),
        ('tail = "neck"', "", "one joint must be without a bone, not neck, tail"),
        ('tail = "neck"', 'tail = "tail"', "its bones form a loop"),
        ('tail = "neck"', "tail = 3", "the bone of tail must be"),
        ("0.3", "-1", "must be longer than 0"),
        ("[bones]", "[bones", "not a skeleton"),
    ],
)
def test_invalid_skeleton_error_names_file_and_cause(tmp_path, old, new, message):
    (path := tmp_path / "cat.toml").write_text(ARM.replace(old, new))
    with pytest.raises(mvps.InputError, match=f"cat.toml: .*{message}"):
        mvps.load_skeleton(path)
