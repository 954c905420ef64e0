"""A prediction as in the supplement's Fig. 5: the image, the pose from two sides, a barometer."""

from __future__ import annotations

import cv2
import numpy as np

from deep.monocular import MonocularPose
from deep.prediction import ABSENT_ENTROPY
from deep.skeleton import BODY17
from mvps.runtime.arrays import Array

_HEIGHT, _PANEL_WIDTH, _GAUGE_WIDTH = 480, 260, 180  # pixels
_PIXELS_PER_METRE = 170
_SECOND_VIEW_AZIMUTH = np.radians(60)
_FULL_SCALE = 0.25  # crops of pose uncertainty
_SIDE_COLOURS = {"left": (255, 170, 40), "right": (30, 130, 255)}
_RED, _WHITE, _BACKGROUND = (40, 40, 230), (235, 235, 235), (40, 40, 40)


def draw_prediction(image: Array, result: MonocularPose) -> Array:
    """A BGR image. Left is blue, right is orange, and a joint that is out of view is red."""
    zoom = min(_HEIGHT / image.shape[0], 3 * _HEIGHT / image.shape[1])
    width = 2 * int(np.ceil(image.shape[1] * zoom / 2))
    canvas = np.full((_HEIGHT, width + 2 * _PANEL_WIDTH + _GAUGE_WIDTH, 3), _BACKGROUND, np.uint8)
    canvas[:, :width] = cv2.warpAffine(image, zoom * np.eye(2, 3), (width, _HEIGHT))
    is_absent = result.joint_uncertainty > ABSENT_ENTROPY
    _draw_pose(canvas[:, :width], result.points * zoom, is_absent, draw_absent=False)
    for panel, azimuth in enumerate((0.0, _SECOND_VIEW_AZIMUTH)):
        view = np.array([[np.cos(azimuth), 0], [0, 1], [np.sin(azimuth), 0]])
        centre = width + (panel + 0.5) * _PANEL_WIDTH, _HEIGHT / 2
        _draw_pose(canvas, result.pose @ view * _PIXELS_PER_METRE + centre, is_absent)
    entropy = result.joint_uncertainty
    bars = {
        "pose": (result.pose_uncertainty / _FULL_SCALE, (220, 120, 40)),
        "seen": (entropy[~is_absent].sum() / max((~is_absent).sum(), 1), (80, 190, 80)),
        "hidden": (entropy[is_absent].sum() / max(is_absent.sum(), 1), (40, 150, 250)),
    }
    top, bottom = 50, _HEIGHT - 40
    _draw_text(canvas, "uncertainty", canvas.shape[1] - _GAUGE_WIDTH + 35, top - 15)
    for bar, (name, (level, colour)) in enumerate(bars.items()):
        left = canvas.shape[1] - _GAUGE_WIDTH + 12 + 55 * bar
        filled = round(bottom - min(level, 1) * (bottom - top))
        cv2.rectangle(canvas, (left, filled), (left + 30, bottom), colour, cv2.FILLED)
        cv2.rectangle(canvas, (left, top), (left + 30, bottom), _WHITE)
        _draw_text(canvas, name, left - 4, bottom + 22)
    return canvas


def _draw_pose(canvas: Array, points: Array, is_absent: Array, draw_absent: bool = True) -> None:
    pixels = [tuple(pixel) for pixel in points.round().astype(int).tolist()]
    for parent, child in BODY17.bones:
        if draw_absent or not (is_absent[parent] or is_absent[child]):
            colour = _SIDE_COLOURS.get(BODY17.joints[child].partition("_")[0], _WHITE)
            cv2.line(canvas, pixels[parent], pixels[child], colour, 2, cv2.LINE_AA)
    for joint in np.flatnonzero(is_absent) if draw_absent else []:
        cv2.circle(canvas, pixels[joint], 5, _RED, cv2.FILLED, cv2.LINE_AA)


def _draw_text(canvas: Array, text: str, x: int, y: int) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, _WHITE, 1, cv2.LINE_AA)
