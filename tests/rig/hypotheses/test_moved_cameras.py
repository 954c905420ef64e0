from dataclasses import replace

import pytest
from faulty_rigs import TAKE, assert_repaired, list_faults, run
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

from benchmarks.faults import change_cameras, move_camera, select_views


@pytest.mark.parametrize("units_per_metre", [1, 1000])
def test_only_the_moved_camera_is_changed(units_per_metre):
    take = change_cameras(move_camera(TAKE, 2, 3), range(4), lambda c: c.scaled(units_per_metre))
    result = run(take := replace(take, unit=None))
    assert list_faults(result) == [("moved", True, "cam2")]
    assert [new is old for new, old in zip(result.take.cameras, take.cameras, strict=True)] == [
        True,
        True,
        False,
        True,
    ]
    change = result.poses.info["adaptation"]["rig"]["cameras"]["cam2"]
    assert change["turned_degrees"] == pytest.approx(3, abs=0.2)
    assert change["miss_after"] < 0.03 < 0.1 < change["miss_before"] < 1


def test_moved_camera_is_only_reported_without_adaptation():
    result = run(move_camera(TAKE, 2, 3), adapt="none")
    assert list_faults(result) == [("moved", False, "cam2")]
    assert not result.correction.has_new_calibration


def test_repair_is_not_claimed_with_two_views():
    result = run(select_views(move_camera(TAKE, 1, 3), (0, 1)))
    assert list_faults(result) == [("moved", False, "cam0", "cam1")]
    assert "Two views cannot confirm" in result.faults[0].message


def test_camera_moved_mid_take_is_repaired():
    message = assert_repaired(move_camera(TAKE, 1, 4, first_frame=70), "moved", [1])
    assert "at about frame 70" in message


def test_occluded_view_is_not_reported_as_moved():
    rig = build_cameras()
    detections = simulate_detections(rig, simulate_walker((0, -0.5), (0.6, 0.5), frames=40))
    detections[25:, 1] = simulate_detections(
        rig, simulate_walker((1.6, 1.9), (1.7, 1.8), frames=40, seed=1)
    )[25:, 1]
    assert run(build_take(rig, detections)).faults == ()
