"""Made-up people with known joints, as a detector would report them."""

import numpy as np
from rigs import build_ring_rig

import mvps
from mvps.evidence.keypoints.human import SKELETONS, build_standing_pose

NAMES = SKELETONS["coco17"].joints
FPS = 25


def build_cameras(count=4):
    return build_ring_rig([f"cam{i}" for i in range(count)], size=(1280, 960))


def simulate_walker(start, end, frames=50, names=NAMES, size=1.0, seed=0):
    """Joints (frames, J, 3) of someone who glides along a line in a pose of their own."""
    rng = np.random.default_rng(seed)
    pose = build_standing_pose(names)
    for side in ("left", "right"):
        elbow, wrist = (names.index(f"{side}_{joint}") for joint in ("elbow", "wrist"))
        bend = rng.uniform(0, 2)
        pose[wrist] = pose[elbow] + 0.25 * np.array([0, np.sin(bend), -np.cos(bend)])
    turn = rng.uniform(0, 2 * np.pi)
    pose[:, :2] = pose[:, :2] @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    return size * pose + np.linspace([*start, 0], [*end, 0], frames)[:, None]


def simulate_detections(rig, *people, noise=1.0, seed=0):
    """(frames, views, people, J, 3): pixels, off by ``noise``, and a confidence of 0.9."""
    pixels = np.stack([camera.project(np.stack(people, axis=1)) for camera in rig], axis=1)
    pixels += np.random.default_rng(seed).normal(0, noise, pixels.shape)
    return np.concatenate([pixels, np.full((*pixels.shape[:-1], 1), 0.9)], axis=-1)


def build_take(rig, detections, names=NAMES, fps=FPS, **fields):
    keypoints = mvps.Keypoints.from_array(detections, names)
    frames = np.arange(len(detections))
    return mvps.Take("made up", tuple(rig), frames, fps, keypoints=keypoints, **fields)


def compute_errors(poses, truth):
    """Metres (frames, J) from the truth of the identity nearest to it; NaN where that has none."""
    found = np.full((poses.person.max() + 1, *truth.shape), np.nan)
    found[poses.person, poses.frame] = poses.joints
    apart = np.linalg.norm(found - truth, axis=-1)
    return apart[np.fmin(apart, 1).mean(axis=(1, 2)).argmin()]
