from dataclasses import replace

import numpy as np
import pytest
from faulty_rigs import list_faults, run, simulate_exercise

import mvps
from benchmarks.faults import permute_files
from mvps import pipeline
from mvps.synthetic.settings import SETTINGS, stage

TIMES = np.arange(120) / 25


def test_permuted_footage_is_reassigned():
    scene = stage("demo", 3, 3, setting=replace(SETTINGS["demo"], people=1))
    result = run(permute_files(scene.take(), (1, 0, 2, 3)), evidence="mrpnet", adapt="none")
    assert list_faults(result) == [("exchanged", True, "cam0", "cam1")]
    assert mvps.pcp(result.poses, scene.truth()).mean > 80


@pytest.mark.parametrize(
    ("lag", "offsets", "counts"), [(0, None, [20]), (4, None, [20, 120]), (4, {"cam1": -4}, [20])]
)
def test_detector_runs_densely_only_for_a_timing_fault(monkeypatch, lag, offsets, counts):
    requested_counts = []

    def detect_keypoints(take, frame_indices, *_):
        requested_counts.append(len(frame_indices))
        keypoints = take.keypoints
        return mvps.Keypoints(
            *keypoints.in_frames(take.frames[frame_indices]), keypoints.joint_names
        )

    monkeypatch.setattr(pipeline, "needs_detector", lambda *_: True)
    monkeypatch.setattr(pipeline, "detect_keypoints", detect_keypoints)
    result = run(simulate_exercise([TIMES, TIMES + lag / 25, TIMES]), offsets=offsets)
    assert [view.time_map[0].offset for view in result.correction.views] == [0, -lag, 0]
    assert requested_counts == counts
