import sys

import numpy as np
import pytest

import mvps
from mvps.evidence import mediapipe
from mvps.evidence.protocol import Options
from mvps.evidence.registry import select_video_evidence
from mvps.synthetic.demo import build_demo_take

needs_mediapipe = pytest.mark.skipif(
    select_video_evidence() != "mediapipe", reason="MediaPipe's model is not installed"
)


def test_peak_near_the_regressed_landmark_is_preferred():
    rows, columns = np.indices((64, 64))
    near = 1 - ((columns - 10.25) ** 2 + (rows - 20) ** 2) / 4
    far = 2 - ((columns - 50) ** 2 + (rows - 40) ** 2) / 4
    logits = np.maximum(near, far).clip(-20)[None].repeat(2, axis=0)
    landmarks = np.array([[44, 77, 0, 5, 5], [44, 77, 0, 5, -5]], float)
    visible, out_of_view = mediapipe.decode_outputs(landmarks, logits, 2)
    np.testing.assert_allclose(visible[:, :2], [(41, 80), (200, 160)])
    assert (visible[:, 2] > 0.5).all() and not out_of_view[:, 2].any()


def test_missing_extra_is_named(monkeypatch):
    mediapipe._locate_model.cache_clear()
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(mvps.InputError, match=r'pip install "\.\[mediapipe\]"'):
        mediapipe.load_mediapipe(Options())


@needs_mediapipe
def test_rendered_demo():
    take, truth = build_demo_take(8)
    assert mvps.pcp(mvps.estimate(take, "mediapipe"), truth, "limb").mean > 90


@needs_mediapipe
def test_default_evidence_on_balance(data_root):
    take = mvps.load_take(data_root / "takes/balance", frames="0:10", evidence="pixels")
    poses = mvps.estimate(take)
    assert poses.info["settings"]["evidence"] == "mediapipe" and "left_heel" in poses.joint_names
    truth = mvps.load_poses(data_root / "takes/balance/truth.npz").in_frames(take.frames)
    assert mvps.pcp(poses, truth, "limb").mean > 95
