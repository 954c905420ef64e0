import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from faulty_rigs import TAKE, run
from takes import write_take

import mvps
from benchmarks.faults import permute_files, replace_keypoints
from mvps import pipeline
from mvps.adapt.appearance import Adaptation
from mvps.inference.tracks import load_tracks, write_tracks
from mvps.pipeline import resmooth_tracks
from mvps.rig import shift_take
from mvps.runtime.errors import CalibrationWarning, FootageWarning, RigWarning, WarningNote


@pytest.mark.parametrize("take", [TAKE, shift_take(TAKE, {"cam1": 6})], ids=["correct", "offset"])
def test_take_is_tracked_once(take):
    calls = []
    mvps.estimate(take, progress=lambda *arguments: calls.append(arguments))
    assert calls == [(done_count, 120) for done_count in range(1, 121)]


def test_correct_rig_is_unchanged_and_gives_no_warning():
    assert run(TAKE).take is TAKE
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        info = mvps.estimate(TAKE).info
    assert info["faults"] == info["left_out"] == info["warnings"] == []


def test_info_is_plain_json():
    info = mvps.estimate(permute_files(TAKE, (1, 0, 2, 3))).info
    assert json.loads(json.dumps(info, allow_nan=False)) == info
    assert [view["source_view"] for view in info["rig_correction"]["views"]] == [1, 0, 2, 3]


@pytest.mark.parametrize(
    ("take", "category", "message"),
    [
        (permute_files(TAKE, (1, 0, 2, 3)), RigWarning, "cam0 and cam1 are exchanged"),
        (replace(TAKE, unit="mm"), CalibrationWarning, "given as mm, but it is m"),
        (replace(TAKE, notes=[WarningNote("Damaged.", FootageWarning)]), FootageWarning, "Damaged"),
    ],
)
def test_findings_are_python_warnings(take, category, message):
    with pytest.warns(category, match=message) as caught:
        poses = mvps.estimate(take)
    assert [str(warning.message) for warning in caught] == poses.info["warnings"]
    assert caught[0].filename == __file__


def test_stored_tracks_give_the_poses_of_a_fresh_run(tmp_path):
    result = run(TAKE)
    with open(tmp_path / "tracks.npz", "wb") as file:
        write_tracks(result.tracks, file)
    poses = resmooth_tracks(load_tracks(tmp_path / "tracks.npz"), 6, result.poses.info)
    expected = mvps.estimate(TAKE, smooth=6)
    np.testing.assert_array_equal(poses.joints, expected.joints)
    assert poses.info | {"timings": None} == expected.info | {"timings": None}


def test_residuals_are_reprojection_errors_in_pixels():
    tracks = run(TAKE).tracks
    frames, rays = tracks.sample
    pixels = np.array([c.project_rays(rays[:, :, v]) for v, c in enumerate(tracks.cameras)])
    errors = mvps.reprojection_error(
        tracks.cameras, pixels, mvps.triangulate(tracks.cameras, pixels)
    )
    assert tracks.residuals.shape == (120, 4) and len(np.unique(frames)) <= 48
    assert np.nanmean(tracks.residuals) == pytest.approx(np.nanmean(errors), rel=0.15)


def test_frames_far_from_any_detection_are_not_tracked():
    frames = np.where(TAKE.keypoints.frame == 119, 999_999, TAKE.keypoints.frame)
    result = run(replace(replace_keypoints(TAKE, frame=frames), frames=np.arange(10**6)))
    assert len(result.tracks.frames) < 300 and set(range(119)) <= set(result.poses.frame)


def test_directory_is_loaded(tmp_path):
    write_take(tmp_path / "walk")
    with pytest.raises(mvps.InputError, match="absent"):
        mvps.estimate(tmp_path / "absent")
    assert mvps.estimate(str(tmp_path / "walk"), diagnose=False).info["settings"]["evidence"]


def test_other_arguments_than_a_take_are_refused():
    with pytest.raises(mvps.InputError, match="take must be a mvps.Take or a directory"):
        mvps.estimate(np.zeros((5, 2, 17, 3)))


def test_parameters_change_the_model_and_are_recorded():
    poses = mvps.estimate(TAKE, parameters=mvps.ModelParameters(bone_weight=0, state_count=2))
    assert poses.info["settings"]["parameters"] == {"bone_weight": 0, "state_count": 2}
    assert not np.array_equal(poses.joints, mvps.estimate(TAKE).joints, equal_nan=True)


@pytest.mark.parametrize(
    "fields", [{"bone_weight": -1}, {"candidate_count": 2.5}, {"key_frame_fraction": 0}]
)
def test_invalid_parameters_are_refused(fields):
    with pytest.raises(mvps.InputError, match=f"{next(iter(fields))} must be"):
        mvps.ModelParameters(**fields)


def test_adaptation_learns_from_windows_of_a_long_take(monkeypatch):
    expected, label_frames, totals = mvps.estimate(TAKE), set(), []

    def adapt_model(take, evidence, source, poses, *_):
        label_frames.update(poses.frame.tolist())
        return Adaptation()

    monkeypatch.setattr(pipeline, "_WINDOW_COUNT", 2)
    monkeypatch.setattr(pipeline, "_WINDOW_FRAME_COUNT", 20)
    monkeypatch.setattr(pipeline, "_may_adapt", lambda *_: True)
    monkeypatch.setattr(pipeline, "adapt_model", adapt_model)
    poses = mvps.estimate(TAKE, progress=lambda _, total: totals.append(total))
    assert label_frames == {*range(20, 40), *range(80, 100)}
    assert totals == [40] * 40 + [120] * 120
    np.testing.assert_array_equal(poses.joints, expected.joints)
