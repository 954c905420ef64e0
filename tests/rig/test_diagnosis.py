from dataclasses import replace

import numpy as np
import pytest
from faulty_rigs import ALL_VIEWS, TAKE, TRUTH, assert_same_poses, list_faults, run
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

import mvps
from benchmarks import faults
from mvps.evidence.keypoints.human import SKELETONS
from mvps.rig import shift_take
from mvps.synthetic.detections import crowd_scene, keypoint_take

FLIP_INDICES = SKELETONS["coco17"].twins
OTHER_TAKE = keypoint_take(crowd_scene(2, 4, frames=120, seed=5))[0]


def replace_views(take, views):
    """With the detections of another take in the ``views``."""
    parts = [
        (k.points[rows], k.frame[rows], k.view[rows])
        for k, is_used in ((take.keypoints, False), (OTHER_TAKE.keypoints, True))
        for rows in [np.isin(k.view, views) == is_used]
    ]
    arrays = map(np.concatenate, zip(*parts, strict=True))
    return replace(take, keypoints=mvps.Keypoints(*arrays, take.keypoints.joint_names))


def test_compound_faults_are_each_repaired():
    take = keypoint_take(crowd_scene(2, 6, frames=120))
    faulty = faults.mirror_view(
        shift_take(faults.move_camera(take[0], 2, 3), {"cam3": -8}), 0, FLIP_INDICES
    )
    result = run(faulty)
    assert sorted(list_faults(result)) == [
        ("mirrored", True, "cam0"),
        ("moved", True, "cam2"),
        ("out_of_step", True, "cam3"),
    ]
    assert mvps.score(result.poses, take[1])["joints"]["mm"] < 20


def test_excluding_a_view_keeps_the_other_corrections():
    result = run(replace_views(shift_take(TAKE, {"cam1": -7}), [3]))
    assert list_faults(result) == [("out_of_step", True, "cam1"), ("inconsistent", True, "cam3")]
    assert "do not tell why" in result.faults[1].message
    assert result.poses.info["left_out"] == ["cam3"]
    assert mvps.score(result.poses, TRUTH)["joints"]["mm"] < 25


def test_rig_without_consensus_is_refused():
    take = replace_views(faults.move_camera(faults.permute_files(TAKE, (0, 2, 1, 3)), 0, 9), [1, 3])
    with pytest.raises(mvps.InputError, match="the cameras do not agree"):
        mvps.estimate(take)
    assert "faults" not in mvps.estimate(take, adapt="none", diagnose=False).info


def test_two_unrelated_views_are_not_repaired():
    result = run(faults.select_views(replace_views(TAKE, [1]), (0, 1)))
    assert result.faults and not any(fault.is_repaired for fault in result.faults)


def test_handheld_camera_is_named():
    keypoints = TAKE.keypoints
    points, phase = keypoints.points.copy(), keypoints.frame[:, None, None] / [7.0, 11.0]
    points[..., :2] += 35 * np.sin(phase) * (keypoints.view == 1)[:, None, None]
    result = run(faults.replace_keypoints(TAKE, points=points))
    assert [(fault.kind, *fault.cameras) for fault in result.faults] == [("moving", "cam1")]


def test_noise_swapped_sides_and_an_empty_view_are_no_fault():
    rig = build_cameras(5)
    points = simulate_detections(
        rig,
        simulate_walker((0, -0.5), (0.6, 0.5)),
        simulate_walker((-1, 0), (0, 1), seed=1),
        noise=12,
    )
    points[:, 1], points[:, 4] = points[:, 1][:, :, FLIP_INDICES], np.nan
    assert run(build_take(rig, points)).faults == ()


def test_crowd_is_no_fault():
    assert run(keypoint_take(crowd_scene(40, 4, frames=30, seed=2))[0]).faults == ()


def test_detector_on_a_static_object_is_no_fault():
    rig = build_cameras()
    points = simulate_detections(rig, simulate_walker((0, -0.8), (0.8, 0.8)))
    points[:, 2] = simulate_detections(rig, simulate_walker((-1, 1), (-1, 1), seed=3), seed=1)[:, 2]
    result = run(build_take(rig, points))
    assert result.faults == () and "follows a static object" in result.poses.info["untested"][0]


def test_frozen_frames_are_removed():
    rig = build_cameras(3)
    points = simulate_detections(rig, person := simulate_walker((0, -0.8), (0.8, 0.8)))
    points[20:35, 1] = points[19, 1]
    result = run(build_take(rig, points))
    assert list_faults(result) == [("repeated_frames", True, "cam1")]
    assert result.correction.views[1].skipped_ranges == ((20, 35),)
    assert result.poses.joints == pytest.approx(person, abs=0.03)


def test_unrelated_frames_are_solved_alone():
    rig = build_cameras()
    poses = np.concatenate(
        [simulate_walker((0, 0), (0, 0), frames=1, seed=seed) for seed in range(30)]
    )
    result = run(build_take(rig, simulate_detections(rig, poses)))
    assert [fault.kind for fault in result.faults] == ["non_consecutive"]
    assert result.poses.joints == pytest.approx(poses, abs=0.03)


@pytest.mark.parametrize(("factor", "stated", "actual"), [(1000, "m", "mm"), (1, "cm", "m")])
def test_wrong_unit_is_overruled(factor, stated, actual):
    result = run(
        replace(faults.change_cameras(TAKE, ALL_VIEWS, lambda c: c.scaled(factor)), unit=stated)
    )
    (fault,) = result.faults
    assert fault.kind == "units" and f"given as {stated}, but it is {actual}" in fault.message
    assert_same_poses(result.poses, run(TAKE).poses)


@pytest.mark.parametrize(
    ("factor", "expected"), [(3, ["units"]), (1.35, ["units"]), (1.1, []), (0.6, [])]
)
def test_implausible_height_is_reported(factor, expected):
    rig = build_cameras()
    take = build_take(
        [c.scaled(factor) for c in rig],
        simulate_detections(rig, simulate_walker((0, 0), (0.5, 0.5))),
        unit="m",
    )
    assert [fault.kind for fault in run(take).faults] == expected


def test_narrow_baseline_is_reported():
    first = build_cameras()[0]
    rig = first, replace(first, name="cam1", translation=first.translation + np.array([0.4, 0, 0]))
    result = run(
        build_take(rig, simulate_detections(rig, simulate_walker((0, 0), (0, 0.2)), noise=0.3))
    )
    assert list_faults(result) == [("too_close", False, "cam0", "cam1")]
    assert "at most 6 degrees apart" in result.faults[0].message


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ((0, -1, -1, -1), "No frame has a detection in two views"),
        ((-1,) * 4, "No person is detected"),
    ],
)
def test_empty_result_names_its_cause(sources, cause):
    result = run(faults.permute_files(TAKE, sources))
    assert not len(result.poses) and cause in result.faults[0].message


def test_short_take_is_reported_as_untested():
    info = run(replace(TAKE, frames=np.arange(10))).poses.info
    assert not info["adaptation"]["rig"]["checked"] and "needs 16 frames" in info["untested"][0]
