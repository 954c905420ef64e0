from dataclasses import replace

import pytest
from faulty_rigs import ALL_VIEWS, TAKE, assert_repaired

from benchmarks.faults import change_cameras, reverse_board


@pytest.mark.parametrize(
    ("convert", "description"),
    [
        (lambda c: (c.rotation.T, c.centre), "an inverted pose, from camera to world"),
        (lambda c: (c.rotation, c.centre), "the camera's position in place of its translation"),
        (lambda c: (c.rotation.T, c.translation), "a transposed rotation"),
        (lambda c: (c.rotation, -c.translation), "a translation with the wrong sign"),
        (lambda c: (c.rotation * [[1], [-1], [-1]], c.translation * [1, -1, -1]), "holds OpenGL"),
        (lambda c: (c.rotation.T * [1, -1, -1], c.centre), "an inverted pose with OpenGL"),
    ],
)
def test_pose_convention_is_converted(convert, description):
    take = change_cameras(
        TAKE, ALL_VIEWS, lambda c: replace(c, rotation=convert(c)[0], translation=convert(c)[1])
    )
    assert description in assert_repaired(take, "convention", ALL_VIEWS)


def test_convention_of_one_camera_is_converted():
    take = change_cameras(
        TAKE, [3], lambda c: replace(c, rotation=c.rotation.T, translation=c.centre)
    )
    assert_repaired(take, "convention", [3])


def test_unit_of_one_camera_is_converted():
    take = change_cameras(TAKE, [3], lambda camera: camera.scaled(1000))
    assert "Multiply it by 0.001" in assert_repaired(take, "units", [3])


def test_reversed_checkerboard_is_repaired():
    message = assert_repaired(reverse_board(TAKE, [1], (0.3, -0.2)), "reversed_board", [1])
    assert "180 degrees" in message
