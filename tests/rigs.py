"""Small made-up rigs and people, for tests of geometry, files and scores."""

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.skeleton import BODY14

# A person standing at the origin, z up, in BODY14's order.
STANDING = np.array(
    [
        [-0.1, 0, 0.1], [-0.1, 0, 0.5], [-0.1, 0, 0.9], [0.1, 0, 0.9], [0.1, 0, 0.5],
        [0.1, 0, 0.1], [-0.3, 0, 0.9], [-0.25, 0, 1.15], [-0.2, 0, 1.45], [0.2, 0, 1.45],
        [0.25, 0, 1.15], [0.3, 0, 0.9], [0, 0, 1.55], [0, 0, 1.8],
    ]
)  # fmt: skip


def build_ring_rig(names=("cam1", "cam2", "cam10"), size=(64, 48), distortion=(), fisheye=False):
    """Cameras 4 m from the origin that look at a point 1 m above it."""
    cameras = []
    for i, name in enumerate(names):
        angle = 0.3 + 4.0 * i / len(names)
        centre = np.array([4 * np.cos(angle), 4 * np.sin(angle), 1.5 + 0.2 * i])
        forward = ([0, 0, 1] - centre) / np.linalg.norm([0, 0, 1] - centre)
        right = np.cross(forward, [0, 0, 1]) / np.hypot(*forward[:2])
        rotation = np.array([right, np.cross(forward, right), forward])
        width, height = size
        matrix = np.array([[width, 0, width / 2], [0, 1.01 * width, height / 2], [0, 0, 1]])
        terms = np.array(distortion, float)
        cameras.append(Camera(name, matrix, terms, rotation, -rotation @ centre, size, fisheye))
    return tuple(cameras)


def build_standing_poses(frame, person, x=0.0):
    """A standing person for each row, moved along x."""
    joints = np.tile(STANDING, (len(frame), 1, 1))
    joints[..., 0] += np.reshape(x, (-1, 1))
    return Poses(joints, np.ones(joints.shape[:2]), frame, person, BODY14.joints, 25.0)
