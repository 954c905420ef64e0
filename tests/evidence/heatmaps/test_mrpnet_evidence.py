"""The shipped networks, on rendered people."""

import pickle
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import mvps
from mvps.core.skeleton import select_joints
from mvps.core.take import ImageSequence
from mvps.evidence.detection import detect_keypoints
from mvps.evidence.heatmaps.mrpnet import load_mrpnet
from mvps.evidence.heatmaps.source import open_mrpnet
from mvps.evidence.protocol import Options
from mvps.pipeline import run_source
from mvps.synthetic.demo import build_demo_take

TAKE, TRUTH = build_demo_take(8)


def test_rendered_demo_with_evidence_sent_to_another_process():
    source = open_mrpnet(TAKE, Options())
    poses = run_source(TAKE, replace(source, evidence=pickle.loads(pickle.dumps(source.evidence))))
    assert mvps.pcp(poses, TRUTH, "limb").mean > 90 and len(set(poses.person)) == 2


@pytest.mark.parametrize("is_rotated", [False, True])
def test_people_are_detected_without_calibration(is_rotated):
    image, joints = next(TAKE.images())[1], TRUTH.in_frames(TAKE.frames[:1])
    pixels = TAKE.cameras[1].project(joints.joints)
    if is_rotated:
        pixels = np.stack([len(image) - 1 - pixels[..., 1], pixels[..., 0]], axis=-1)
        image = cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)
    take = replace(TAKE, cameras=TAKE.cameras[:1], footage=(ImageSequence(lambda _: image),))
    keypoints = detect_keypoints(take, [0], "mrpnet")
    detected = select_joints(keypoints.points[..., :2], keypoints.joint_names, joints.joint_names)
    distances = np.nanmedian(np.linalg.norm(pixels[:, None] - detected, axis=-1), axis=-1)
    assert distances.min(axis=1).max() < 8


def test_skeleton_selects_and_derives_joints():
    assert "left_hand" in load_mrpnet(Options("upper_body")).skeleton.joints
    with pytest.raises(mvps.InputError, match="mediapipe33 has joints that MRP-Net lacks"):
        load_mrpnet(Options("mediapipe33"))


def test_network_runs_without_torch():
    code = (
        "import sys, mvps.adapt.network as network, mvps.evidence.heatmaps.mrpnet as mrpnet;"
        "mrpnet.load_mrpnet(mrpnet.Options()); assert not {'torch', 'deep'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
