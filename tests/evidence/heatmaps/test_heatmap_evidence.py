"""The detect-and-crop loop through the engine, with exact 2D models."""

from dataclasses import replace

import numpy as np
import pytest
from discs import JOINT_NAMES, MARKED_JOINTS, create_take, detect_discs
from walkers import build_cameras, compute_errors, simulate_walker

from mvps.evidence.cropped import FunctionEstimator
from mvps.evidence.heatmaps.regions import CropFormat
from mvps.evidence.heatmaps.source import open_estimator
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.protocol import Options
from mvps.pipeline import run_source

pytestmark = pytest.mark.usefixtures("disc_detector")
RIG = build_cameras(3)
PERSON = simulate_walker((0, 0), (0.3, 0), 8, JOINT_NAMES)
ESTIMATOR = FunctionEstimator(
    detect_discs, SKELETONS["mediapipe33"], CropFormat(256, 256, 2.5, 1.25)
)


def estimate_poses(take, estimator=ESTIMATOR):
    source = open_estimator(take, Options(), estimator)
    return run_source(take, source, smooth="none"), source.found


def test_unit_and_up_axis_come_from_the_people():
    y_up = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
    rig = [replace(camera, rotation=camera.rotation @ y_up.T).scaled(1000) for camera in RIG]
    poses, metadata = estimate_poses(create_take(rig, 1000 * PERSON @ y_up.T, unit=None))
    assert (metadata["calibration_unit"], metadata["up"]) == ("mm", [0, 1, 0])
    assert np.median(compute_errors(poses, PERSON @ y_up.T)[:, MARKED_JOINTS]) < 0.004


def test_child_who_lies_down_is_tracked():
    child = simulate_walker((0, 0), (0.1, 0), 8, JOINT_NAMES, size=0.55)[..., [2, 0, 1]] + (
        -0.5,
        0,
        0.8,
    )
    poses, _ = estimate_poses(create_take(RIG, child, radius=4))
    assert poses.person.tolist() == [0] * 8
    assert np.nanmedian(compute_errors(poses, child)[:, MARKED_JOINTS]) < 0.005


def test_joints_that_no_camera_sees_are_missing():
    leg_kinds = "hip", "knee", "ankle", "heel", "foot_index"
    is_leg = np.array([name.endswith(leg_kinds) for name in JOINT_NAMES])
    upper_body = [j for j in MARKED_JOINTS if not is_leg[j]]
    poses, _ = estimate_poses(create_take(RIG, PERSON, upper_body))
    assert np.isnan(poses.joints[:, is_leg]).all() and not poses.confidence[:, is_leg].any()
    assert np.median(compute_errors(poses, PERSON)[:, upper_body]) < 0.004


def test_empty_room_does_not_count_as_missing_poses():
    person = simulate_walker((0, 0), (0.3, 0), 100, JOINT_NAMES)
    person[20:] = np.nan
    poses, _ = estimate_poses(create_take(RIG, person))
    assert poses.frame.max() < 30
    assert not [
        reason for reason in poses.info["quality"]["reasons"] if "missing" in reason["code"]
    ]


def test_person_who_enters_late_is_detected_and_then_followed(disc_detector):
    person = simulate_walker((0, 0), (0.3, 0), 24, JOINT_NAMES)
    person[:10] = np.nan
    take = create_take(RIG, person)
    source = open_estimator(take, Options(), ESTIMATOR)
    disc_detector.call_count = 0
    assert run_source(take, source).frame.tolist() == list(range(10, 24))
    assert disc_detector.call_count < len(person) * len(RIG) / 2


def test_secondary_peak_replaces_a_wrong_best_peak():
    wrist = JOINT_NAMES.index("left_wrist")

    class AmbiguousEstimator:
        skeleton, crop = ESTIMATOR.skeleton, ESTIMATOR.crop

        def estimate_peaks(self, crops):
            peaks = ESTIMATOR.estimate_peaks(crops).repeat(2, axis=2) * [[1, 1, 1], [1, 1, 0]]
            peaks[:, wrist, 1, 2] = 0.6
            peaks[::2, wrist, 0, 1] += 45  # in every second crop
            return peaks

    poses, _ = estimate_poses(create_take(build_cameras(4)[:2], PERSON), AmbiguousEstimator())
    assert compute_errors(poses, PERSON)[:, wrist].max() < 0.01
