import sys
from dataclasses import replace

import numpy as np
import pytest
from discs import JOINT_NAMES, create_take
from walkers import build_cameras, compute_errors, simulate_walker

import mvps
from mvps.evidence.registry import find_opener, select_evidence

PERSON = simulate_walker((0, 0), (0.3, 0), 8, JOINT_NAMES)
VIDEO_TAKE = create_take(build_cameras(3), PERSON)
KEYPOINT_TAKE = replace(VIDEO_TAKE, keypoints=mvps.Keypoints.from_array(np.ones((1, 3, 17, 3))))

# Evidence as the manual describes it.
PLUGIN = """
import numpy as np
from types import SimpleNamespace
from walkers import simulate_walker
from mvps.evidence.keypoints.detections import FACTORS, body_of
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.protocol import Candidates, Source

def open_mine(take, options):
    skeleton, rig = SKELETONS["mediapipe33"], take.cameras

    def propose(pixels, seconds, expected):
        candidates = Candidates.empty(1, len(skeleton.joints), len(rig), 1, 0)
        candidates.track[:] = len(expected.joints) - 1
        for view, camera in enumerate(rig):
            candidates.ray[0, :, view, 0] = camera.rays(pixels[view])
        candidates.score[:], candidates.sigma[:], candidates.side[:] = 4, 0.005, 1
        return candidates

    body = body_of(skeleton, 0.02, True)
    evidence = SimpleNamespace(
        skeleton=skeleton, body=body, factors=FACTORS, tells_sides=True, propose=propose
    )
    person = simulate_walker((0, 0), (0.3, 0), 8, skeleton.joints)[take.frames]
    observations = ([camera.project(pose) for camera in rig] for pose in person)
    return Source(rig, evidence, observations, "m", {"calibration_unit": "m"})
"""


@pytest.mark.parametrize(
    ("take", "evidence", "model", "expected"),
    [
        (KEYPOINT_TAKE, None, None, "keypoints"),
        (KEYPOINT_TAKE, "pixels", None, "pixels"),
        (VIDEO_TAKE, None, "model.npz", "pixels"),
        (VIDEO_TAKE, None, "model.safetensors", "mrpnet"),
        (VIDEO_TAKE, None, "RTMPose.ONNX", "onnx"),
    ],
)
def test_select_evidence(take, evidence, model, expected):
    assert select_evidence(take, evidence, model) == expected


def test_default_for_video_is_mediapipe_where_its_model_is_installed(tmp_path, monkeypatch):
    for package in ("mediapipe", "ai_edge_litert"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
        monkeypatch.delitem(sys.modules, package, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert select_evidence(VIDEO_TAKE) == "mrpnet"
    model_path = tmp_path / "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
    model_path.parent.mkdir(parents=True)
    model_path.touch()
    assert select_evidence(VIDEO_TAKE) == "mediapipe"
    assert select_evidence(VIDEO_TAKE, skeleton="upper_body") == "mrpnet"
    assert select_evidence(VIDEO_TAKE, adapt="rt+sim") == "pixels"


def test_options_that_the_evidence_cannot_use_are_rejected():
    with pytest.raises(mvps.InputError, match="pass --evidence onnx, or no model"):
        select_evidence(KEYPOINT_TAKE, model="pose.onnx")
    with pytest.raises(mvps.InputError, match="associate groups keypoints"):
        select_evidence(VIDEO_TAKE, associate=print)


def test_unknown_evidence_lists_the_known_names():
    with pytest.raises(mvps.InputError, match="keypoints, mediapipe, mrpnet, onnx, pixels"):
        find_opener("openpose")


def test_installed_package_adds_evidence(disc_detector, tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    entry_points = "[mvps.evidence]\nmine = my_evidence:open_mine\n"
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(entry_points)
    (tmp_path / "my_evidence.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    poses = mvps.estimate(VIDEO_TAKE, "mine")
    assert set(poses.person) == {0} and compute_errors(poses, PERSON).max() < 0.004
