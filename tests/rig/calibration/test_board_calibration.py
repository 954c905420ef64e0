from dataclasses import replace

import cv2
import numpy as np
import pytest
from boards import (
    build_camera,
    compare_rigs,
    draw_charuco,
    draw_checkerboard,
    film_board,
    wave_board,
)
from scipy.spatial.transform import Rotation

import mvps
from mvps.core.take import ImageSequence
from mvps.rig.calibration.board.checkerboard import CheckerPattern
from mvps.rig.calibration.board.corners import identify_pattern
from mvps.rig.calibration.board.recordings import Recording
from mvps.rig.calibration.board.specification import find_board
from mvps.rig.calibration.lenses import unfold_distortion

CHARUCO, CHARUCO_TEXTURE = mvps.Board("charuco", (5, 6), 50), draw_charuco((5, 6))
PAIR = build_camera("cam1", -20), build_camera("cam2", 20, roll=90, distortion=(-0.2, 0.05, 0, 0))


def assert_accurate(result, expected):
    rotation, distance, focal = compare_rigs(result.cameras, expected)
    assert rotation < 0.7 and distance < 0.01 and focal < 0.01
    assert result.verdict == "good" and abs(result.scale_error) < 0.002


def identify(texture, board):
    take = film_board(PAIR[:1], texture, wave_board, 3)
    return identify_pattern([Recording(take.footage[0], take.frames)], board)


def test_charuco_gives_accurate_and_repeatable_cameras_in_requested_unit():
    take = film_board(PAIR, CHARUCO_TEXTURE, wave_board)
    result = mvps.calibrate_cameras(take, CHARUCO)
    assert_accurate(result, PAIR)
    assert result.cameras[1].distortion[0] == pytest.approx(-0.2, abs=0.03)
    assert "floor is unknown" in result.notes[-1]
    again = mvps.calibrate_cameras(take, CHARUCO, unit="mm")
    assert again.unit == "mm"
    np.testing.assert_array_equal(
        again.cameras[1].translation, 1000 * result.cameras[1].translation
    )


@pytest.mark.parametrize(
    ("squares", "dictionary", "legacy", "inverted"),
    [
        ((6, 5), "5X5_100", False, True),
        ((5, 4), "4X4_50", True, False),
        ((4, 6), "6X6_250", True, False),
    ],
)
def test_charuco_pattern_is_identified(squares, dictionary, legacy, inverted):
    pattern = identify(
        draw_charuco(squares, dictionary, legacy, inverted),
        mvps.Board("charuco", squares[::-1], 50),
    )
    assert (pattern.squares, pattern.is_legacy, pattern.is_inverted) == (squares, legacy, inverted)
    assert pattern.dictionary[:3] == dictionary[:3]
    assert pattern.marker_fraction == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(
    ("kind", "squares"),
    [("charuco", (4, 5)), ("charuco", (5, 7)), ("checker", (4, 5)), ("checker", (6, 7))],
)
def test_wrong_square_count_is_reported_with_true_count(kind, squares):
    texture = CHARUCO_TEXTURE if kind == "charuco" else draw_checkerboard((5, 6))
    with pytest.raises(mvps.InputError, match=f"has 5x6 squares, not {squares[0]}x{squares[1]}"):
        mvps.calibrate_cameras(
            film_board(PAIR, texture, wave_board, 2), mvps.Board(kind, squares, 50)
        )


@pytest.mark.parametrize("kind", ["charuco", "checker"])
def test_missing_board_is_reported(kind):
    take = film_board(PAIR, np.full((99, 99), 200, np.uint8), wave_board, 1)
    with pytest.raises(mvps.InputError, match="no .* of 5x6 squares of 50 mm was found"):
        mvps.calibrate_cameras(take, mvps.Board(kind, (5, 6), 50))


@pytest.mark.parametrize("squares", [(5, 6), (5, 7), (6, 6)])
def test_checkerboard_orientation_is_resolved(squares):
    cameras = PAIR[0], build_camera("cam2", 20, roll=170)
    take = film_board(
        cameras, draw_checkerboard(squares), lambda f: wave_board(f, spin=120, reach=0.08)
    )
    assert_accurate(mvps.calibrate_cameras(take, mvps.Board("checker", squares, 50)), cameras)


def test_small_checkerboard_is_found_in_large_dark_image():
    texture = cv2.resize(
        draw_checkerboard((5, 6)), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA
    )
    image = np.pad(20 + texture // 8, [(500, 484), (900, 936)], constant_values=40)
    corners = CheckerPattern((5, 6)).detect(image)
    np.testing.assert_allclose(corners.min(axis=0), [923.5, 523.5], atol=0.1)


def lay_board(_):
    return Rotation.from_euler("XZ", [180, 30], degrees=True).as_matrix(), np.array([0, 0, -0.25])


def aim_at_floor(camera):
    tilted = Rotation.from_euler("x", 25, degrees=True).as_matrix() @ camera.rotation
    return replace(camera, rotation=tilted, translation=-tilted @ (camera.centre * [0.6, 0.6, 1]))


def test_resting_board_sets_floor_and_given_intrinsics_stay():
    cameras = [aim_at_floor(build_camera(f"cam{i}", 100 * i)) for i in range(3)]
    take = film_board(cameras, CHARUCO_TEXTURE, lay_board, 1)
    result = mvps.calibrate_cameras(take, CHARUCO, intrinsics=cameras)
    for camera, expected in zip(result.cameras, cameras, strict=True):
        assert camera.centre[2] == pytest.approx(expected.centre[2] + 0.25, abs=0.005)
        np.testing.assert_array_equal(camera.matrix, expected.matrix)
    assert mvps.calibrate_cameras(take, CHARUCO).verdict != "good"


def test_resting_symmetric_checkerboard_is_refused():
    cameras = [aim_at_floor(build_camera(f"cam{i}", 100 * i)) for i in range(2)]
    take = film_board(cameras, draw_checkerboard((5, 7)), lay_board, 1)
    with pytest.raises(mvps.InputError, match="orientation of cam1 is ambiguous"):
        mvps.calibrate_cameras(take, mvps.Board("checker", (5, 7), 50), intrinsics=cameras)


def test_chain_is_connected_and_gap_is_reported():
    cameras = [build_camera(f"cam{i}", 70 * i) for i in range(3)]
    take = film_board(cameras, CHARUCO_TEXTURE, lambda f: wave_board(f, 35 if f < 18 else 105), 36)
    assert_accurate(mvps.calibrate_cameras(take, CHARUCO), cameras)
    images = list(take.images())
    first = ImageSequence({frame: images[frame][0] for frame in range(18)}.get)
    last = ImageSequence({frame: images[frame][2] for frame in range(18, 36)}.get)
    ends = replace(take, cameras=take.cameras[::2], footage=(first, last))
    with pytest.raises(mvps.InputError, match="cam2 cannot be connected"):
        mvps.calibrate_cameras(ends, CHARUCO)


@pytest.mark.parametrize("offset", [-7.3, 1])
def test_time_offset_is_estimated(offset):
    result = mvps.calibrate_cameras(
        film_board(PAIR, CHARUCO_TEXTURE, wave_board, 32, [0, offset]), CHARUCO
    )
    assert result.quality[1].time_offset == pytest.approx(offset, abs=0.05)
    assert_accurate(result, PAIR)


def test_fisheye_lens_is_recognised():
    camera = build_camera(
        "cam1", 0, distance=0.3, focal=260, distortion=(0.02, 0, 0, 0), fisheye=True
    )
    take = film_board(
        [camera], CHARUCO_TEXTURE, lambda f: wave_board(f, reach=0.2 * np.array([0.3, 1, 1]))
    )
    (fitted,) = mvps.calibrate_cameras(take, CHARUCO).cameras
    assert fitted.fisheye and fitted.focal == pytest.approx(260, rel=0.01)


def test_long_lenses_are_calibrated():
    cameras = [build_camera(f"cam{i}", 40 * i - 20, distance=6, focal=5000) for i in range(2)]
    result = mvps.calibrate_cameras(film_board(cameras, CHARUCO_TEXTURE, wave_board), CHARUCO)
    rotation, _, focal = compare_rigs(result.cameras, cameras)
    assert rotation < 0.5 and focal < 0.03 and abs(result.scale_error) < 0.002


def test_distortion_is_made_invertible_without_changing_the_centre():
    camera = build_camera("cam1", 0, focal=400, distortion=(-0.35, 0, 0, 0))
    corner, near_centre = np.array([0.0, 0.0]), np.array([400.0, 280.0])
    unfolded = unfold_distortion(camera)
    assert (
        np.isnan(camera.undistort(corner)).all() and np.isfinite(unfolded.undistort(corner)).all()
    )
    np.testing.assert_allclose(
        unfolded.project_rays(camera.rays(near_centre)), near_centre, atol=0.01
    )
    assert unfold_distortion(unfolded) is unfolded


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "charuco.toml",
            "columns = 4\nrows = 5\nsquare_size_override_cm = 5.5",
            ("charuco", (4, 5), 55),
        ),
        (
            "config.toml",
            '[calibration]\r\nboard_type = "Checkerboard"\r\nboard_size = [9, 6]\r\n'
            "board_square_side_length = 2",
            ("checker", (10, 7), 2),
        ),
    ],
)
def test_board_is_read_from_project_file(tmp_path, name, text, expected):
    assert find_board(tmp_path) is None
    (tmp_path / name).write_text(text, "utf-8-sig")
    assert find_board(tmp_path) == mvps.Board(*expected)
    (tmp_path / name).write_text(text.replace("rows", "height").replace("[9, 6]", "9"))
    with pytest.raises(mvps.InputError, match=name):
        find_board(tmp_path)


def test_real_two_sided_board_agrees_with_caliscope(data_root):
    directory = data_root / "takes/board"
    result = mvps.calibrate_cameras(directory, find_board(directory))
    rotation, distance, focal = compare_rigs(
        result.cameras, mvps.load_calibration(directory).cameras
    )
    assert rotation < 3 and distance < 0.02 and focal < 0.03 and result.verdict == "good"


def test_real_photographs_calibrate_one_camera(data_root):
    result = mvps.calibrate_cameras(
        data_root / "formats/checkerboard", mvps.Board("checker", (5, 8), 60)
    )
    assert result.cameras[0].name == "cam01" and result.quality[0].error < 0.5
    assert result.cameras[0].focal == pytest.approx(1681, rel=0.02)
