from dataclasses import replace

import numpy as np
import pytest
from faulty_rigs import ALL_VIEWS, TAKE, assert_repaired

from benchmarks.faults import change_cameras, rotate_camera, transform_pixels, zoom_views

BARREL = np.array([-0.25, 0.07, 0, 0])
PAN = 28  # degrees: a lens hardly distorts near its axis
OFF_AXIS_TAKE = change_cameras(
    transform_pixels(
        TAKE, ALL_VIEWS, lambda c, xy: rotate_camera(c, PAN, (0, 1, 0)).project_rays(c.rays(xy))
    ),
    ALL_VIEWS,
    lambda camera: rotate_camera(camera, PAN, (0, 1, 0)),
)


def apply_lens(**fields):
    return transform_pixels(
        OFF_AXIS_TAKE, ALL_VIEWS, lambda c, xy: replace(c, **fields).project_rays(c.rays(xy))
    )


def state_lens(take, distortion):
    return change_cameras(take, ALL_VIEWS, lambda camera: replace(camera, distortion=distortion))


@pytest.mark.parametrize("views", [(1,), ALL_VIEWS])
def test_focal_length_is_repaired(views):
    assert "focal length" in assert_repaired(zoom_views(TAKE, views, 1.25), "focal_length", views)


def test_omitted_distortion_is_repaired():
    take = state_lens(apply_lens(distortion=BARREL), np.zeros(4))
    assert "is missing from" in assert_repaired(take, "distortion", ALL_VIEWS)


def test_doubled_distortion_is_removed():
    take = state_lens(apply_lens(distortion=np.zeros(4)), BARREL)
    assert "undistorted already" in assert_repaired(take, "distortion", ALL_VIEWS)


def test_missing_fisheye_flag_is_repaired():
    terms = np.array([-0.05, 0.01, 0, 0])
    take = state_lens(apply_lens(distortion=terms, fisheye=True), terms)
    assert "fisheye = true" in assert_repaired(take, "lens_model", ALL_VIEWS)
