"""Rendered footage of calibration boards, and comparison of rigs."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import mvps
from mvps.core.take import ImageSequence

SQUARE = 0.05  # metres
SIZE = 640, 480
_TEXTURE_SQUARE = 48  # pixels


def draw_charuco(squares, dictionary="4X4_50", legacy=False, inverted=False):
    codes = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))
    board = cv2.aruco.CharucoBoard(squares, 1.0, 0.75, codes)
    board.setLegacyPattern(legacy)
    image = board.generateImage((squares[0] * _TEXTURE_SQUARE, squares[1] * _TEXTURE_SQUARE))
    image = np.pad(image, _TEXTURE_SQUARE, constant_values=255)
    return 255 - image if inverted else image


def draw_checkerboard(squares):
    cells = np.indices(squares[::-1]).sum(axis=0) % 2 * 255
    image = np.kron(cells, np.ones((_TEXTURE_SQUARE, _TEXTURE_SQUARE))).astype(np.uint8)
    return np.pad(image, _TEXTURE_SQUARE, constant_values=255)


def build_camera(name, azimuth, roll=0, distance=0.8, focal=600, distortion=(), fisheye=False):
    """A camera 20 degrees above the origin, at which it looks. Angles are in degrees."""
    angles = [azimuth + 90, -110, roll]
    rotation = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix().T
    matrix = np.array([[focal, 0, 322.0], [0, focal, 237.0], [0, 0, 1]])
    translation, terms = np.array([0, 0, distance]), np.array(distortion, float)
    return mvps.Camera(name, matrix, terms, rotation, translation, SIZE, fisheye)


def wave_board(frame, azimuth=0.0, spin=20.0, reach=0.12):
    """The rotation and the centre of an upright board that faces ``azimuth`` on average."""
    phases = np.sin(frame * np.array([0.19, 0.27, 0.11, 0.23, 0.15, 0.31]) + np.arange(6))
    angles = [azimuth + 90 + 18 * phases[0], -110 + 25 * phases[1], spin * phases[2]]
    rotation = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
    return rotation, reach * phases[3:] * [1, 1, 0.7]


def film_board(cameras, texture, get_pose, frame_count=24, offsets=None, fps=10):
    """A take without calibration. Camera v shows ``get_pose(n)`` in its frame n + offsets[v]."""
    blurred = cv2.GaussianBlur(texture, (0, 0), 0.8)
    centre = (np.array(texture.shape[::-1]) - 1) / 2

    def build_clip(camera, offset):
        rays = camera.rays(np.dstack(np.meshgrid(*map(np.arange, SIZE)))).astype(np.float32)

        @cache
        def render(frame):
            rotation, position = get_pose(frame - offset)
            local = cv2.transform(rays, rotation.T)
            origin = (camera.centre - position) @ rotation * _TEXTURE_SQUARE / SQUARE
            depth = np.float32(-origin[2]) / local[..., 2]
            x, y = (local[..., i] * depth + np.float32(origin[i] + centre[i]) for i in (0, 1))
            x[~(depth > 0) | (origin[2] > 0)] = -10  # the back is blank
            image = cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderValue=120)
            return cv2.cvtColor(cv2.GaussianBlur(image, (0, 0), 0.6), cv2.COLOR_GRAY2BGR)

        return ImageSequence(render)

    footage = tuple(map(build_clip, cameras, offsets or [0] * len(cameras)))
    return mvps.Take(
        "rendered", forget_calibration(cameras), np.arange(frame_count), fps, None, footage
    )


def forget_calibration(cameras):
    identity = {"matrix": np.eye(3), "rotation": np.eye(3), "translation": np.zeros(3)}
    return tuple(replace(c, distortion=np.zeros(0), fisheye=False, **identity) for c in cameras)


def compare_rigs(cameras, expected):
    """The largest errors of the rotations (degrees), distances and focal lengths (fractions)."""

    def describe(rig):
        rotations = Rotation.from_matrix([camera.rotation @ rig[0].rotation.T for camera in rig])
        distances = [np.linalg.norm(camera.centre - rig[0].centre) for camera in rig[1:]]
        return rotations, np.array(distances), np.array([camera.focal for camera in rig])

    (rotations, *values), (true_rotations, *true_values) = describe(cameras), describe(expected)
    angle = np.degrees((rotations * true_rotations.inv()).magnitude().max())
    return angle, *(
        np.abs(a / b - 1).max(initial=0) for a, b in zip(values, true_values, strict=True)
    )
