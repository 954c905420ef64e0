"""Footage in which each joint is a disc whose red value is its index, and exact 2D models of it."""

import cv2
import numpy as np

import mvps
from mvps.core.take import ImageSequence
from mvps.evidence.heatmaps.regions import Region
from mvps.evidence.keypoints.human import SKELETONS

JOINT_NAMES = SKELETONS["mediapipe33"].joints
_KINDS = "nose", "shoulder", "elbow", "wrist", "hip", "knee", "ankle", "foot_index"
MARKED_JOINTS = [j for j, name in enumerate(JOINT_NAMES) if name.endswith(_KINDS)]


def create_take(cameras, joints, marked=MARKED_JOINTS, radius=7, unit="m", fps=7):
    """``joints`` (frames, J, 3) are NaN in frames without the person."""

    def draw_frame(camera, frame):
        image = np.zeros((*camera.size[::-1], 3), np.uint8)
        for j, pixel in zip(marked, camera.project(joints[frame, marked]), strict=True):
            if np.isfinite(pixel).all():
                cv2.circle(image, np.rint(pixel).astype(int), radius, (0, 255, 7 * j), -1)
        return image

    footage = tuple(
        ImageSequence(lambda frame, camera=camera: draw_frame(camera, frame)) for camera in cameras
    )
    return mvps.Take("discs", tuple(cameras), np.arange(len(joints)), fps, unit, footage)


def detect_discs(crop):
    """The ``detect`` function of ``open_cropped``."""
    rows, columns = np.nonzero(crop[..., 1] == 255)
    red, points = crop[rows, columns, 2], np.zeros((len(JOINT_NAMES), 3))
    for j in MARKED_JOINTS:
        if (mask := red == 7 * j).sum() > 3:
            points[j] = columns[mask].mean(), rows[mask].mean(), 1
    return points if len(rows) else None


class DiscPersonDetector:
    """Returns the discs' region twice, once badly framed, and a region without a person."""

    def __init__(self):
        self.call_count = 0

    def detect_regions(self, image, level):
        self.call_count += 1
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(image[..., 1]))
        exact = Region(x + width / 2, y + height / 2, 1.3 * max(width, height), 0.0)
        shifted = exact._replace(x=exact.x + 0.2 * exact.side)
        return [exact, shifted, Region(20, 20, 40, 0)] if width else []
