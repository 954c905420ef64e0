import cv2
import numpy as np

from mvps.evidence.heatmaps.flow import Template, cut_grey_crop, propagate_peaks
from mvps.evidence.heatmaps.regions import CropFormat, Region

CROP, REGION = CropFormat(192, 192, 2.1, 1.12), Region(200, 200, 192, 0)
NOISE = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
IMAGE = cv2.normalize(cv2.GaussianBlur(NOISE, (0, 0), 3), None, 0, 255, cv2.NORM_MINMAX)
PEAKS = np.array([[[60, 50, 0.9]], [[120, 140, 0.7]], [[np.nan] * 3]])
TEMPLATE = Template(REGION, cut_grey_crop(REGION, IMAGE, CROP), PEAKS, 0.0)


def test_slow_motion_moves_the_peaks():
    peaks = propagate_peaks(TEMPLATE, np.roll(IMAGE, (1, -2), (0, 1)), CROP)
    np.testing.assert_allclose(peaks, PEAKS + (-2, 1, 0), atol=0.1)


def test_fast_motion_needs_the_network():
    for shift in (10, 15, 40):
        assert propagate_peaks(TEMPLATE, np.roll(IMAGE, shift, 0), CROP) is None


def test_one_occluded_joint_needs_the_network():
    occluded = cv2.circle(IMAGE.copy(), (164, 154), 12, (0, 0, 0), -1)
    assert propagate_peaks(TEMPLATE, occluded, CROP) is None
