from dataclasses import replace

import numpy as np
import pytest
from calibrations import write_easymocap, write_panoptic, write_qualisys, write_voxelpose
from rigs import STANDING, build_ring_rig

from mvps import InputError, load_calibration, save_calibration

DISTORTED = build_ring_rig(distortion=[-0.2, 0.05, 0.001, -0.002, 0.01])


def assert_same_rig(loaded, cameras, atol=1e-6):
    for actual, camera in zip(loaded.cameras, cameras, strict=True):
        expected = camera.project(STANDING)
        np.testing.assert_allclose(actual.project(STANDING), expected, atol=atol)


@pytest.mark.parametrize("fisheye", [False, True])
def test_toml_round_trip_sorts_cameras_naturally(tmp_path, fisheye):
    cameras = build_ring_rig(
        ("câm2", "câm10", 'câm "1"'), distortion=[0.1, 0, 0.01, 0], fisheye=fisheye
    )
    save_calibration(cameras[::-1], tmp_path / "Calib_board.toml", "mm")
    loaded = load_calibration(tmp_path)
    assert loaded.names == ["câm2", "câm10", 'câm "1"']
    assert (loaded.unit, loaded.cameras[0].size) == ("mm", (64, 48))
    assert_same_rig(loaded, cameras)


def test_easymocap_calibration_is_read(tmp_path):
    write_easymocap(DISTORTED, tmp_path)
    loaded = load_calibration(tmp_path / "extri.yml")
    assert [camera.size for camera in loaded.cameras] == [(64, 48), None, None]
    assert_same_rig(loaded, DISTORTED)
    (tmp_path / "extri.yml").write_text("%YAML:1.0\nR_1: [1, 2\n")
    with pytest.raises(InputError, match="extri.yml: not OpenCV's YAML"):
        load_calibration(tmp_path)
    (tmp_path / "extri.yml").unlink()
    with pytest.raises(InputError, match="extri.yml: cannot be read"):
        load_calibration(tmp_path)


@pytest.mark.parametrize(
    ("write", "unit"), [(write_panoptic, "cm"), (write_voxelpose, "mm"), (write_qualisys, "mm")]
)
def test_format_determines_unit(tmp_path, write, unit):
    write(DISTORTED, tmp_path)
    loaded = load_calibration(tmp_path)
    assert loaded.unit == unit
    assert_same_rig(loaded, DISTORTED)


@pytest.mark.parametrize(("factor", "separator"), [(1, " "), (-3, ","), (0.5, ", "), (2, ";")])
def test_projection_matrices_accept_any_scale_and_separator(tmp_path, factor, separator):
    for i, camera in enumerate(build_ring_rig()):
        path = tmp_path / f"P{i}.txt"
        np.savetxt(path, factor * camera.matrix @ camera.extrinsic, "%.9f", separator, header="P")
        if separator == ";":
            path.write_text(path.read_text().replace(".", ","))
    (tmp_path / "._P0.txt").write_bytes(b"\0\5\26\7")
    assert_same_rig(load_calibration(tmp_path), build_ring_rig())


def test_mirrored_world_is_rejected(tmp_path):
    for i, camera in enumerate(build_ring_rig()):
        np.savetxt(tmp_path / f"P{i}.txt", camera.matrix @ camera.extrinsic * [1, -1, 1, 1])
    with pytest.raises(InputError, match="the scene is behind the cameras"):
        load_calibration(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[cam_1]", "[cam_1", "not a TOML calibration"),
        ("translation", "shift", "camera cam1 has no translation"),
        ("rotation = [", "rotation = [1, ", "camera cam1: its rotation must be 3 or 9 finite"),
        ("[[64.0", "[[nan", "camera cam1: its matrix must be 9 finite"),
        ("[[64.0", "[[-64.0", "camera cam1: .* positive focal lengths"),
        ("false", "true", "camera cam1: its lens model has only 4"),
        ('"cam2"', '"cam1"', "2 cameras are named cam1"),
        ('"m"', '"ft"', "the unit must be m, cm or mm"),
    ],
)
def test_invalid_toml_error_names_file_and_cause(tmp_path, old, new, message):
    path = tmp_path / "calibration.toml"
    save_calibration(DISTORTED, path, "m")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"calibration.toml: {message}"):
        load_calibration(path)


def test_directory_must_contain_exactly_one_calibration(tmp_path):
    with pytest.raises(InputError, match="no calibration: add calibration.toml"):
        load_calibration(tmp_path)
    for name in ("calib_a.toml", "calib_b.toml"):
        save_calibration(
            [replace(camera, size=None) for camera in build_ring_rig()], tmp_path / name
        )
    with pytest.raises(InputError, match=r"several calibrations \(calib_a.toml, calib_b.toml\)"):
        load_calibration(tmp_path)


def test_campus_calibrations_of_two_tools_agree(data_root):
    official = load_calibration(data_root / "CampusSeq1")
    other = load_calibration(data_root / "formats/voxelpose_json/calibration_campus.json")
    for camera_a, camera_b in zip(official.cameras, other.cameras, strict=True):
        np.testing.assert_allclose(camera_a.centre, camera_b.centre / 1000, atol=0.01)
        np.testing.assert_allclose(camera_a.rotation, camera_b.rotation, atol=1e-3)


@pytest.mark.parametrize(
    ("path", "count"),
    [("formats/panoptic_json", 520), ("formats/caliscope_toml", 3), ("takes/studio", 23)],
)
def test_real_calibration_has_expected_camera_count(data_root, path, count):
    assert len(load_calibration(data_root / path).cameras) == count
