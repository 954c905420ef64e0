import pytest
from faulty_rigs import ALL_VIEWS, TAKE, assert_repaired

from benchmarks.faults import get_size, mirror_view, rotate_images, transform_pixels
from mvps.evidence.keypoints.human import SKELETONS


def test_mirrored_view_is_repaired():
    assert_repaired(mirror_view(TAKE, 1, SKELETONS["coco17"].twins), "mirrored", [1])


@pytest.mark.parametrize("views", [(2,), ALL_VIEWS])
def test_rotated_images_are_repaired(views):
    assert "cam2=90" in assert_repaired(rotate_images(TAKE, views), "rotated", views)


def test_resized_keypoints_are_repaired():
    take = transform_pixels(TAKE, ALL_VIEWS, lambda _, xy: (xy + 0.5) / 2 - 0.5)
    size = "{:.0f}x{:.0f}".format(*get_size(TAKE.cameras[0]) / 2)
    assert f"--keypoint-size {size}" in assert_repaired(take, "resized", ALL_VIEWS)


def test_shared_crop_is_not_reported_as_moved_cameras():
    take = transform_pixels(TAKE, ALL_VIEWS, lambda _, xy: xy - (80, 50))
    assert_repaired(take, "cropped", ALL_VIEWS)
