import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvps.evidence.heatmaps.regions import CropFormat, Region, RegionFitter
from mvps.evidence.keypoints.human import SKELETONS, build_standing_pose

CROP = CropFormat(96, 128, 2.1, 1.12)
SKELETON = SKELETONS["body25b"]
FITTER = RegionFitter(SKELETON, CROP)
FRONT_VIEW = build_standing_pose(SKELETON.joints)[:, [0, 2]] * (1, -1)  # one pixel per metre
ANGLES = st.floats(-3.1, 3.1)


@given(st.floats(100, 1000), ANGLES)
def test_transform_maps_crop_pixels_to_their_source(side, angle):
    image = cv2.circle(np.zeros((600, 800, 3), np.uint8), (410, 285), 12, (255, 255, 255), -1)
    region = Region(400.3, 290.6, side, angle)
    moments = cv2.moments(region.cut_crop(image, CROP)[..., 0])
    centroid = np.array([moments["m10"], moments["m01"], moments["m00"]]) / moments["m00"]
    assert region.compute_transform(CROP) @ centroid == pytest.approx((410, 285), abs=0.3)


def test_strong_reduction_does_not_alias():
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    assert Region(450, 450, 768, 0.2).cut_crop(noise, CROP).std() < noise.std() / 4


@given(st.floats(20, 500), ANGLES)
def test_region_follows_the_size_and_orientation_of_the_person(scale, angle):
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    pixels = scale * FRONT_VIEW @ rotation.T + (700, 300)
    region = FITTER.fit_region(pixels)
    assert region.side == pytest.approx(CROP.span * scale) and region.angle == pytest.approx(angle)
    inverse = cv2.invertAffineTransform(region.compute_transform(CROP))
    in_crop = pixels @ inverse[:, :2].T + inverse[:, 2]
    assert in_crop.min(axis=0) + in_crop.max(axis=0) == pytest.approx((95, 127))
    assert in_crop[:, 1].argmin() == SKELETON.joints.index("head_top")


def test_region_grows_to_hold_spread_arms():
    pixels = 100 * FRONT_VIEW
    pixels[[SKELETON.joints.index(f"{side}_wrist") for side in ("left", "right")], 0] = 110, -110
    assert FITTER.fit_region(pixels).side >= CROP.margin * 220 * 128 / 96 - 1e-6


def test_too_few_joints_give_no_region():
    pixels = 100 * FRONT_VIEW
    pixels[2:] = np.nan
    assert FITTER.fit_region(pixels) is None
