import json
from dataclasses import replace

import numpy as np
import pytest
from walkers import NAMES, build_cameras, build_take, simulate_detections, simulate_walker

import mvps
from mvps.pipeline import PipelineOptions, run_pipeline
from mvps.quality import assess_quality
from mvps.quality.measurements import find_frame_ranges
from mvps.rig.faults import Fault

RIG = build_cameras()
PERSON = simulate_walker((-0.6, 0), (0.6, 0), 200)
LEFT_ARM = [NAMES.index(name) for name in ("left_elbow", "left_wrist")]


def run(rig, detections):
    return run_pipeline(build_take(rig, detections), PipelineOptions(adapt="none", diagnose=False))


def assess(rig, detections):
    result = run(rig, detections)
    return assess_quality(result.poses, result.tracks)


def get_reason(quality, code):
    (reason,) = (reason for reason in quality.reasons if reason.code == code)
    return reason


@pytest.mark.parametrize("view_count", [2, 4])
def test_accurate_take_is_good_and_serialised(view_count):
    info = run(RIG[:view_count], simulate_detections(RIG[:view_count], PERSON, noise=2)).poses.info
    quality = json.loads(json.dumps(info["quality"], allow_nan=False))
    assert info["verdict"] == "good" and not quality["reasons"] and quality["worst_windows"]
    assert any("two cameras" in sentence for sentence in quality["untested"]) == (view_count == 2)


def test_take_without_people_is_poor():
    quality = assess(RIG, np.full_like(simulate_detections(RIG, PERSON[:5]), np.nan))
    assert (quality.verdict, quality.reasons[0].code) == ("poor", "no_people")


def test_noisy_two_view_take_is_not_good():
    detections = simulate_detections(RIG[:2], PERSON, noise=4)
    offsets = np.random.default_rng(0).normal(0, 25, (10, *detections.shape[1:-1], 2))
    detections[..., :2] += offsets.repeat(20, axis=0)
    assert assess(RIG[:2], detections).verdict != "good"


def test_person_detected_in_only_one_view_counts_as_missing():
    detections = simulate_detections(RIG[:2], PERSON)
    detections[:120, 1] = np.nan
    quality = assess(RIG[:2], detections)
    assert quality.verdict == "poor" and quality.worst_windows[0].stop <= 120
    assert get_reason(quality, "missing_poses").frames == ((0, 95),)


def test_frames_without_any_detection_do_not_lower_the_verdict():
    detections = simulate_detections(RIG, PERSON)
    detections[:120] = np.nan
    assert assess(RIG, detections).verdict == "good"


def test_inferred_joints_are_located_and_listed_as_the_worst_window():
    detections = simulate_detections(RIG, PERSON)
    detections[100:150, 1:, :, LEFT_ARM] = np.nan
    quality = assess(RIG, detections)
    reason, window = get_reason(quality, "inferred_joints"), quality.worst_windows[0]
    assert reason.frames == ((100, 150),) and set(reason.joints) == {"left_elbow", "left_wrist"}
    assert 100 <= window.start < window.stop <= 150 and set(window.joints) <= set(reason.joints)


def test_limb_with_a_constant_wrong_length_is_doubtful():
    person, knee, ankle = PERSON.copy(), NAMES.index("left_knee"), NAMES.index("left_ankle")
    person[:, ankle] = 0.7 * person[:, ankle] + 0.3 * person[:, knee]
    quality = assess(RIG[:2], simulate_detections(RIG[:2], person))
    assert quality.verdict == "doubtful"
    assert get_reason(quality, "asymmetry").joints == ("right_ankle", "left_ankle")


def test_legs_at_a_right_angle_to_the_shoulders_are_doubtful():
    person, centre = PERSON.copy(), PERSON[:, 11:13].mean(axis=1, keepdims=True)
    person[:, 11:] = centre + (person[:, 11:] - centre) @ [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]
    reason = get_reason(assess(RIG, simulate_detections(RIG, person)), "trunk_twist")
    assert (reason.verdict, reason.frames) == ("doubtful", ((0, 200),))


def test_nearly_collinear_cameras_are_doubtful():
    rig = build_cameras(24)[:2]
    reason = get_reason(assess(rig, simulate_detections(rig, PERSON)), "ray_angle")
    assert reason.verdict == "doubtful" and reason.cameras == ("cam0", "cam1")


def test_two_views_without_side_labels_are_doubtful():
    result = run(RIG[:2], simulate_detections(RIG[:2], PERSON[:30]))
    quality = assess_quality(result.poses, replace(result.tracks, tells_sides=False))
    assert (quality.verdict, quality.reasons[0].code) == ("doubtful", "unlabelled_sides")


def test_unseen_legs_stay_missing_and_are_reported_as_untested():
    detections = simulate_detections(RIG, PERSON)
    detections[..., 11:, :] = np.nan
    poses = run(RIG, detections).poses
    assert np.isnan(poses.joints[:, 11:]).all() and poses.info["verdict"] == "good"
    assert "left_knee" in poses.info["quality"]["untested"][0]


def test_partly_visible_bystander_does_not_set_the_verdict():
    detections = simulate_detections(RIG, PERSON, simulate_walker((0, 1.3), (0, 1.3), 200, seed=1))
    detections[:, 2:, 1] = detections[:, :, 1, 13:] = detections[60:, :, 1] = np.nan
    quality = assess(RIG, detections)
    assert [person.is_primary for person in quality.people] == [True, False]


@pytest.mark.parametrize(("is_repaired", "verdict"), [(True, "good"), (False, "doubtful")])
def test_only_an_unrepaired_rig_fault_lowers_the_verdict(is_repaired, verdict):
    result = run(RIG, simulate_detections(RIG, PERSON[:30]))
    fault = Fault("moved", ("cam1",), "cam1 moved.", is_repaired)
    quality = assess_quality(result.poses, result.tracks, [fault], ["Timing was not tested."])
    assert (quality.verdict, quality.untested) == (verdict, ("Timing was not tested.",))
    with pytest.raises(mvps.InputError, match="expected_error is None"):
        assess_quality(replace(result.poses, expected_error=None), result.tracks)


def test_frame_ranges_merge_short_gaps_and_keep_the_longest():
    assert find_frame_ranges(np.array([3, 4, 7, 40]), 25) == ((3, 8), (40, 41))
    ranges = find_frame_ranges(np.array([*range(0, 2000, 100), 1901]), 25)
    assert len(ranges) == 10 and ranges[-1] == (1900, 1902)
