import tomllib

import cv2
import numpy as np
import pytest
from boards import build_camera, compare_rigs, draw_charuco, film_board, wave_board

import mvps
from mvps.calibrate import main

CAMERAS = build_camera("cam1", -20), build_camera("cam2", 20, distortion=(-0.2, 0.05, 0, 0))
BOARD_OPTIONS = "--board charuco --squares 6x5 --square-mm 50".split()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A take of a board in ``a&b``, and its first frame as loose photographs in ``photographs``."""
    root = tmp_path_factory.mktemp("calibrate")
    take = film_board(CAMERAS, draw_charuco((5, 6)), wave_board, 24)
    (root / "photographs").mkdir()
    for frame, images in zip(take.frames[::2], take.images(take.frames[::2]), strict=True):
        for camera, image in zip(CAMERAS, images, strict=True):
            (directory := root / "a&b/images" / camera.name).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(directory / f"{frame}.png", image)
            if frame == 0:
                cv2.imwrite(root / f"photographs/{camera.name}_ext.png", image)
    return root


def test_command_writes_calibration_summary_and_page(root, tmp_path, capsys):
    path = tmp_path / "rig.toml"
    arguments = [str(root / "a&b"), *BOARD_OPTIONS, "--out", str(path)]
    assert main(arguments) == 0
    assert tomllib.loads(path.read_text())["metadata"] == {"unit": "m"}
    assert compare_rigs(mvps.load_take(root / "a&b", path, fps=10).cameras, CAMERAS)[0] < 0.5
    summary, page = capsys.readouterr().out, path.with_suffix(".html").read_text("utf-8")
    for text in ("cam2", "Verdict: good", "Scale error", "is extrapolated at the top left"):
        assert text in summary and text in page
    assert "a&amp;b" in page and page.count("<polyline") == 4

    content = path.read_bytes()
    path.write_text("edited")
    assert main(arguments) == 2 and path.read_text() == "edited"
    assert "pass --force" in capsys.readouterr().err
    assert main([*arguments, "--force", "--quiet"]) == 0 and path.read_bytes() == content
    assert not capsys.readouterr().out


@pytest.mark.parametrize("source", ["a&b", "a&b/images", "lenses.toml"])
def test_intrinsics_come_from_other_footage_or_file(root, tmp_path, source):
    mvps.save_calibration(CAMERAS, root / "lenses.toml")
    options = ["--intrinsics", str(root / source), "--out", str(tmp_path / "rig.toml")]
    assert main([str(root / "photographs"), *BOARD_OPTIONS, *options]) == 0
    cameras = mvps.load_calibration(tmp_path / "rig.toml").cameras
    assert np.less(compare_rigs(cameras, CAMERAS), (0.7, 0.01, 0.01)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--board charuco", "a board needs --squares and --square-mm"),
        ("--board charuco --squares 4x5 --square-mm 50", "has 5x6 squares, not 4x5"),
        ("--board checker --squares 5x6 --square-mm nan", "square_mm must be greater than 0"),
        ("--board charuco --squares 5x6 --square-mm 5 --marker-mm 6", "marker_mm must be between"),
        ("--people --squares 4x5", "not allowed with"),
        ("--out rig.json", "must name a .toml file"),
    ],
)
def test_bad_input_gives_status_2_and_writes_nothing(root, tmp_path, capsys, options, message):
    assert main([str(root / "a&b"), "--out", str(tmp_path / "rig.toml"), *options.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
