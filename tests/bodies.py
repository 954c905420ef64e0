"""Forward kinematics by OpenSim's conventions, independent of the product's fit."""

import numpy as np
from scipy.spatial.transform import Rotation

import mvps

FPS = 60
HINGE_AXES = {
    "knee_angle": (0, -0.071, -0.997),
    "ankle_angle": (-0.105, -0.174, 0.979),
    "subtalar_angle": (0.787, 0.605, -0.121),
    "elbow_flex": (0.226, 0.022, 0.974),
}
PELVIS = "pelvis_tilt", "pelvis_list", "pelvis_rotation"
LUMBAR = "lumbar_extension", "lumbar_bending", "lumbar_rotation"
BALL_JOINTS = {
    "hip": ("hip_flexion", "hip_adduction", "hip_rotation"),
    "shoulder": ("arm_flex", "arm_add", "arm_rot"),
}
# Each right joint's position in its parent segment's frame. The pelvis's is at the mid-hip.
OFFSETS = {
    "lumbar": (-0.044, 0.16, 0),
    "hip": (0, 0, 0.09),
    "knee": (0, -0.43, 0),
    "ankle": (0, -0.41, 0),
    "heel": (-0.05, -0.05, 0),
    "big_toe": (0.16, -0.05, -0.03),
    "small_toe": (0.13, -0.05, 0.03),
    "shoulder": (0.003, 0.372, 0.18),
    "elbow": (0.013, -0.286, -0.01),
    "wrist": (-0.016, -0.249, 0.04),
}
_RANGES = {
    "pelvis_tilt": (-15, 10),
    "pelvis_list": (-8, 8),
    "pelvis_rotation": (-30, 30),
    "lumbar_bending": (-15, 15),
    "lumbar_rotation": (-25, 25),
    "hip_flexion": (-15, 70),
    "hip_adduction": (-25, 10),
    "hip_rotation": (-20, 20),
    "knee_angle": (3, 110),
    "ankle_angle": (-30, 20),
    "subtalar_angle": (-10, 10),
    "arm_flex": (-40, 100),
    "arm_add": (-60, -5),
    "arm_rot": (-40, 50),
    "elbow_flex": (25, 120),
}


def sample_coordinates(frame_count, seed=0):
    """Each coordinate oscillates over its range, in degrees."""
    rng, time, coordinates = np.random.default_rng(seed), np.arange(frame_count) / FPS, {}
    for name, (low, high) in _RANGES.items():
        for suffix in ("",) if name in PELVIS + LUMBAR else ("_r", "_l"):
            wave = np.sin(2 * np.pi * (rng.uniform(0.3, 1) * time + rng.random()))
            coordinates[name + suffix] = low + (high - low) * (1 + wave) / 2
    return coordinates


def build_poses(coordinates, position=(0, 0.92, 0), omit=()):
    """Poses with y up. A coordinate that is not given is 0."""
    frame_count = len(next(iter(coordinates.values())))

    def get_angles(name):
        return np.radians(coordinates.get(name, np.zeros(frame_count)))

    def rotate_ball(names, suffix="", sign=1):
        angles = np.column_stack([get_angles(name + suffix) for name in names])
        return Rotation.from_euler("ZXY", angles * [1, sign, sign])

    def rotate_hinge(name, suffix, sign):
        axis = np.multiply(HINGE_AXES[name], [sign, sign, 1])
        return Rotation.from_rotvec(
            np.outer(get_angles(name + suffix), axis / np.linalg.norm(axis))
        )

    pelvis = rotate_ball(PELVIS)
    torso, lumbar = pelvis * rotate_ball(LUMBAR), position + pelvis.apply(OFFSETS["lumbar"])
    joints = {}
    for side, suffix, sign in (("right", "_r", 1), ("left", "_l", -1)):
        femur = pelvis * rotate_ball(BALL_JOINTS["hip"], suffix, sign)
        tibia = femur * rotate_hinge("knee_angle", suffix, sign)
        talus = tibia * rotate_hinge("ankle_angle", suffix, sign)
        foot = talus * rotate_hinge("subtalar_angle", suffix, sign)
        humerus = torso * rotate_ball(BALL_JOINTS["shoulder"], suffix, sign)
        ulna = humerus * rotate_hinge("elbow_flex", suffix, sign)
        points = {"pelvis": position, "lumbar": lumbar}
        for joint, parent, rotation in (
            ("hip", "pelvis", pelvis),
            ("knee", "hip", femur),
            ("ankle", "knee", tibia),
            *((joint, "ankle", foot) for joint in ("heel", "big_toe", "small_toe")),
            ("shoulder", "lumbar", torso),
            ("elbow", "shoulder", humerus),
            ("wrist", "elbow", ulna),
        ):
            points[joint] = points[parent] + rotation.apply(
                np.multiply(OFFSETS[joint], [1, 1, sign])
            )
            if joint not in omit:
                joints[f"{side}_{joint}"] = points[joint]
    points, frames = np.stack(list(joints.values()), axis=1), np.arange(frame_count)
    confidence = np.ones(points.shape[:2])
    return mvps.Poses(points, confidence, frames, 0 * frames, tuple(joints), FPS, info={"up": "y"})
