"""Stored results of made-up people, for tests of the report."""

from dataclasses import replace

import numpy as np
from rigs import build_ring_rig, build_standing_poses

import mvps
from mvps.cli.finishing import Estimate, describe_inputs, store_estimate
from mvps.cli.job import Job, TakeIdentity
from mvps.cli.scoring import Scoring
from mvps.report.measures import Residuals

MARKUP = '</script><img src=x onerror="document.title=1">\''


def build_crossing_people(frame_count=200):
    """Two people who pass each other. Person 0's left knee is bent by 90 degrees."""
    x = np.outer(np.linspace(-1, 1, frame_count), [1, -1]).ravel()
    poses = build_standing_poses(np.arange(frame_count).repeat(2), np.tile([0, 1], frame_count), x)
    poses.joints[1::2, :, 1] += 1
    poses.joints[::2, poses.joint_names.index("left_ankle")] += 0, -0.4, 0.4
    poses.expected_error = np.full(poses.confidence.shape, 0.02)
    cameras = build_ring_rig(("cam1", MARKUP, "cam3"), (640, 480))
    return mvps.Take(MARKUP, cameras, np.arange(frame_count)), poses


def store_result(directory, take, poses, residuals=None, scores=None, **info):
    """Return the record."""
    if residuals is None:
        residuals = np.full((len(take.frames), len(take.cameras)), 2.0)
    input_keys = describe_inputs(Job(evidence="pixels"), TakeIdentity("a", ()), take, "", directory)
    poses = replace(poses, info={"up": [0, 0, 1], "timings": {"estimate_s": 1}, **info})
    estimate = Estimate(poses, take, Residuals(take.frames, residuals))
    return store_estimate(directory, estimate, input_keys, Scoring(scores))[0]


def store_poor_result(directory):
    """With a reason, an open and a repaired fault, scores and a gap in cam1."""
    take, poses = build_crossing_people()
    residuals = np.full((200, 3), 2.0)
    residuals[50:100, 0] = np.nan
    joints = ["left_wrist"]
    reason = {"message": MARKUP, "verdict": "poor", "person": 1, "joints": joints}
    window = {"start": 120, "stop": 130, "person": 1, "joints": joints, "message": "Occluded."}
    faults = [
        {"kind": "moved", "cameras": [], "message": "cam1 was moved.", "repaired": False},
        {"kind": "offset", "cameras": [], "message": "cam3 was shifted.", "repaired": True},
    ]
    scores = mvps.score(poses, replace(poses, person=8 - poses.person))
    scores["people_by_actor"] = {7: [1], 8: [0]}
    quality = {"reasons": [reason | {"frames": [[120, 130]]}], "worst_windows": [window]}
    info = {"verdict": "poor", "quality": quality, "faults": faults}
    store_result(directory, take, poses, residuals, scores, **info)
    return directory
