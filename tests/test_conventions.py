"""One rig gives the same skeletons in any format, unit and orientation of the world."""

from dataclasses import replace

import calibrations
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from takes import write_json
from walkers import build_cameras, simulate_detections, simulate_walker

import mvps
from mvps.evidence.keypoints.human import SKELETONS

FACTORS = {"m": 1, "cm": 100, "mm": 1000}
UPS = {"z up": 0, "y down": 90, "z down": 180, "y up": 270}  # degrees about x
FORMAT_UNITS = [
    *((name, unit) for name in ("toml", "easymocap", "projections") for unit in FACTORS),
    ("panoptic", "cm"),
    ("voxelpose", "mm"),
    ("qualisys", "mm"),
]


def estimate_joints(rig, take, directory, format_name="toml", unit="m", up="z up", **options):
    """The joints with the rig variant in that convention, rotated back to its own world."""
    rotation = Rotation.from_euler("x", UPS[up], degrees=True).as_matrix()
    rig = [replace(c, rotation=c.rotation @ rotation.T).scaled(FACTORS[unit]) for c in rig]
    (directory := directory / f"{format_name} {unit} {up}").mkdir(exist_ok=True)
    getattr(calibrations, f"write_{format_name}")(rig, directory)
    poses = mvps.estimate(mvps.load_take(take, directory, **options), adapt="none")
    assert poses.unit == "m" and len(poses.joints)
    return poses.joints @ rotation


def write_keypoints(directory, rig, *people):
    for camera, frames in zip(rig, simulate_detections(rig, *people).swapaxes(0, 1), strict=True):
        results = [
            {"image_id": frame, "keypoints": person.ravel().tolist()}
            for frame, detections in enumerate(frames)
            for person in detections
        ]
        write_json(directory / f"keypoints/{camera.name}.json", results)


@pytest.mark.parametrize(("format_name", "unit"), FORMAT_UNITS)
def test_from_keypoints(tmp_path, format_name, unit):
    rig = build_cameras(3)
    write_keypoints(tmp_path, rig, simulate_walker((0, 0), (0.3, 0), 8))
    expected = estimate_joints(rig, tmp_path, tmp_path)
    for up in UPS:
        actual = estimate_joints(rig, tmp_path, tmp_path, format_name, unit, up)
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_from_pixels(data_root, tmp_path):
    take = data_root / "takes/balance"
    rig, options = mvps.load_calibration(take).cameras, {"frames": "0:2", "evidence": "pixels"}
    expected = estimate_joints(rig, take, tmp_path, **options)
    for variant in (
        ("easymocap", "mm", "y up"),
        ("panoptic", "cm", "y down"),
        ("voxelpose", "mm", "z down"),
    ):
        actual = estimate_joints(rig, take, tmp_path, *variant, **options)
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["body25", "body25b", "coco17", "h36m17", "coco18", "halpe26"])
def test_unnamed_joints_are_identified_by_proportions(tmp_path, name):
    calibrations.write_toml(rig := build_cameras(3), tmp_path)
    write_keypoints(tmp_path, rig, simulate_walker((0, 0), (0.3, 0), 8, SKELETONS[name].joints))
    poses = mvps.estimate(mvps.load_take(tmp_path), adapt="none")
    assert poses.joint_names == SKELETONS[name].joints
