import numpy as np
import pytest
from faulty_rigs import TAKE, TRUTH, list_faults, run, simulate_exercise
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

import mvps
from benchmarks.faults import drop_frames
from mvps.rig import shift_take
from mvps.rig.hypotheses.timing import find_majority_offset

TIMES = np.arange(120) / 25


def get_offsets(result):
    return result.poses.info["adaptation"]["rig"]["offsets"]


@pytest.mark.parametrize("lags", [(0, 6, 0, -9), (25, 0, 0, 0), (0, 2, -40, 0)])
def test_offsets_are_relative_to_the_majority(lags):
    expected = {f"cam{view}": lag for view, lag in enumerate(lags) if lag}
    result = run(shift_take(TAKE, {name: -lag for name, lag in expected.items()}))
    assert get_offsets(result) == pytest.approx(expected, abs=0.3)
    assert mvps.score(result.poses, TRUTH)["joints"]["mm"] < 20


def test_offset_is_estimated_to_a_fraction_of_a_frame():
    result = run(simulate_exercise([TIMES, TIMES + 3.4 / 25, TIMES]))
    assert get_offsets(result) == pytest.approx({"cam1": -3.4}, abs=0.15)


@pytest.mark.parametrize("rate", [1.2, 0.97])
def test_frame_rate_is_estimated(rate):
    result = run(simulate_exercise([TIMES, TIMES, TIMES / rate]))
    assert list_faults(result) == [("frame_rate", True, "cam2")]
    assert result.correction.views[2].time_map[0].rate == pytest.approx(rate, abs=0.004)


@pytest.mark.parametrize(("view", "view_count"), [(2, 3), (0, 2)])
def test_dropped_frames_are_located(view, view_count):
    result = run(drop_frames(simulate_exercise([TIMES] * view_count), view, 60, 7))
    assert list_faults(result) == [("dropped_frames", True, f"cam{view}")]
    before, after = result.correction.views[view].time_map
    assert (before.offset, after.offset) == (0, -7) and abs(before.stop - 60) <= 2


def test_offset_of_two_views_keeps_the_first_views_frames():
    result = run(simulate_exercise([TIMES - 20 / 25, TIMES]))
    assert get_offsets(result) == {"cam1": -20}


def test_offset_is_only_reported_without_adaptation():
    result = run(shift_take(TAKE, {"cam1": -7}), adapt="none")
    assert list_faults(result) == [("out_of_step", False, "cam1")]
    assert "--offsets cam1=7" in result.faults[0].message


def test_given_offsets_replace_the_search():
    result = run(shift_take(TAKE, {"cam1": -6, "cam3": 2}), offsets={"1": 6})
    assert get_offsets(result) == {"cam1": 6}
    assert not result.poses.info["adaptation"]["rig"]["offsets_searched"]


def test_static_subject_gives_no_offset():
    rig = build_cameras()
    take = build_take(
        rig, simulate_detections(rig, simulate_walker((0, 0), (0, 0), frames=100), noise=5)
    )
    assert run(take).take is take


def test_majority_offset_ignores_fractions():
    assert find_majority_offset(np.array([0, 7.1, 7.0, 6.9])) == 7.0
    assert find_majority_offset(np.array([0.0, 5.0])) == 0
