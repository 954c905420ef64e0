import numpy as np
import pytest

import mvps
from mvps.metrics.matching import find_nearest_predictions
from mvps.synthetic.detections import Faults, crowd_scene, keypoint_take


@pytest.mark.parametrize(("camera_count", "noise"), [(3, 0.04), (5, 0.02)])
def test_confidence_and_expected_error_match_measured_errors(camera_count, noise):
    take, truth = keypoint_take(crowd_scene(3, camera_count, 100, seed=7), faults=Faults(noise))
    poses = mvps.estimate(take, adapt="none", diagnose=False)
    labels = find_nearest_predictions(truth.joints, truth.frame, poses.joints, poses.frame, 1)
    is_measured = poses.confidence > 0.2
    error = np.linalg.norm(poses.joints - labels, axis=-1)[is_measured]
    assert poses.confidence[is_measured].mean() == pytest.approx((error < 0.1).mean(), abs=0.12)
    expected_error = poses.expected_error[is_measured]
    # The model includes the offset between a detector's joints and anatomical ones.
    assert error.mean() < expected_error.mean() < error.mean() + 0.04
    is_known = poses.confidence > 0
    all_errors = np.linalg.norm(poses.joints - labels, axis=-1)[is_known]
    quartiles = np.array_split(all_errors[np.argsort(poses.expected_error[is_known])], 4)
    assert quartiles[-1].mean() > 1.2 * quartiles[0].mean()
    assert np.array_equal(np.isnan(poses.expected_error), np.isnan(poses.joints[..., 0]))


def test_expected_error_is_in_the_unit_of_the_poses():
    take, _ = keypoint_take(crowd_scene(1, 3, 20))
    scaled = mvps.Take(
        "x", [c.scaled(7) for c in take.cameras], take.frames, keypoints=take.keypoints
    )
    metric, other = (mvps.estimate(t, adapt="none", diagnose=False) for t in (take, scaled))
    assert other.unit == "unknown"
    assert np.nanmean(other.expected_error) == pytest.approx(
        7 * np.nanmean(metric.expected_error), 0.2
    )
