import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, filtfilt
from scipy.spatial.transform import Rotation
from walkers import (
    NAMES,
    build_cameras,
    build_take,
    compute_errors,
    simulate_detections,
    simulate_walker,
)

import mvps
from mvps.core.statistics import argsort_descending, compute_median
from mvps.inference.smoothing import solve_banded

RIG = build_cameras()
PERSON = simulate_walker((-0.8, -0.5), (0.8, -0.5), 100)
ELBOW, WRIST = NAMES.index("left_elbow"), NAMES.index("left_wrist")


def simulate_waving(hertz, fps, seconds=2):
    person = simulate_walker((0, 0), (0.3, 0), int(seconds * fps))
    angle = 0.8 * np.sin(2 * np.pi * hertz * np.arange(len(person)) / fps)
    forearm = 0.25 * np.column_stack([np.cos(angle), 0 * angle, np.sin(angle)])
    person[:, WRIST] = person[:, ELBOW] + forearm
    return person


@given(st.integers(1, 30), st.integers(0, 99))
def test_banded_solver_matches_dense_solver(size, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(np.tril(rng.normal(size=(size, size)), 6)) + 20 * np.eye(size)
    band, rhs = np.zeros((size + 6, 7)), np.pad(rng.normal(size=size), (0, 6))
    for k in range(min(7, size)):
        band[: size - k, k] = np.diagonal(upper, k)
    expected = np.linalg.solve(upper + np.triu(upper, 1).T, rhs[:size])
    solve_banded(band, rhs)
    assert rhs[:size] == pytest.approx(expected)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=60), st.integers(0, 5))
def test_order_statistics_agree_with_numpy(values, nan_count):
    values = np.array(values)
    assert (values[argsort_descending(values)] == np.sort(values)[::-1]).all()
    assert compute_median(np.append([np.nan] * nan_count, values)) == pytest.approx(
        np.median(values)
    )
    assert np.isnan(compute_median(np.full(nan_count, np.nan)))


@pytest.mark.parametrize("frames", [100, 12])
def test_identities_persist_through_close_crossing(frames):
    first, second = (
        simulate_walker((-1, 0), (1, 0), frames),
        simulate_walker((1, 0.4), (-1, 0.4), frames, seed=1),
    )
    poses = mvps.estimate(build_take(RIG, simulate_detections(RIG, first, second)))
    assert max(compute_errors(poses, first).max(), compute_errors(poses, second).max()) < 0.03


def test_a_short_occlusion_is_filled_and_a_longer_one_keeps_the_identity():
    detections = simulate_detections(
        RIG, PERSON, simulate_walker((0.8, 0.6), (-0.8, 0.6), 100, seed=1)
    )
    detections[20:28, :, 0] = detections[50:80, :, 0] = np.nan
    poses = mvps.estimate(build_take(RIG, detections))
    error = compute_errors(poses, PERSON)
    assert set(poses.person) == {0, 1} and np.isnan(error[50:80]).all()
    assert np.delete(error, range(50, 80), axis=0).max() < 0.03
    assert sorted(poses.in_frames([24]).confidence.max(axis=1) <= 0.1) == [False, True]


def test_person_entering_after_another_exits_gets_new_identity():
    detections = simulate_detections(RIG, PERSON, simulate_walker((1, 1.5), (1, 1), 100, seed=1))
    detections[30:, :, 0] = detections[:35, :, 1] = np.nan
    poses = mvps.estimate(build_take(RIG, detections))
    assert (poses.person == (poses.frame >= 35)).all() and len(poses) == 95


def test_single_view_joint_is_inferred_from_ray_and_bone_length():
    person = simulate_waving(0.5, 25, 4)
    detections = simulate_detections(RIG, person)
    detections[:10, 1:, 0, WRIST] = detections[40:70, 1:, 0, WRIST] = np.nan
    poses = mvps.estimate(build_take(RIG, detections))
    error = compute_errors(poses, person)[:, WRIST]
    assert error[40:70].mean() < 0.04 and np.isfinite(error[1:]).all()
    assert poses.confidence[40:70, WRIST].max() <= 0.2 < poses.confidence[75:, WRIST].min()


def test_unobserved_joint_is_interpolated_only_over_short_gap():
    detections = simulate_detections(RIG, PERSON)
    detections[20:28, :, 0, WRIST] = detections[50:90, :, 0, WRIST] = detections[:, :, 0, 3] = (
        np.nan
    )
    poses = mvps.estimate(build_take(RIG, detections))
    error = compute_errors(poses, PERSON)
    assert error[20:28, WRIST].max() < 0.03 and poses.confidence[20:28, WRIST].max() <= 0.1
    assert np.isnan(error[55:85, WRIST]).all() and np.isnan(error[:, 3]).all()
    assert (poses.confidence[np.isnan(error)] == 0).all()


def test_short_track_is_dropped_unless_frames_are_independent():
    detections = simulate_detections(RIG, PERSON, simulate_walker((0, 1), (0, 1), 100, seed=1))
    detections[:50, :, 1] = detections[53:, :, 1] = np.nan
    assert len(mvps.estimate(build_take(RIG, detections))) == 100
    assert len(mvps.estimate(build_take(RIG, detections, continuous=False))) == 103


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_short_takes_keep_their_tracks(frames):
    poses = mvps.estimate(build_take(RIG, simulate_detections(RIG, PERSON[:frames])))
    assert compute_errors(poses, PERSON[:frames]).max() < 0.03


@pytest.mark.parametrize(("fps", "hertz"), [(12, 2), (25, 4), (60, 5), (240, 8)])
def test_smoothing_reduces_noise_without_attenuation_or_lag(fps, hertz):
    person = simulate_waving(hertz, fps)
    take = build_take(RIG, simulate_detections(RIG, person, noise=4), fps=fps)
    smooth, raw = mvps.estimate(take), mvps.estimate(take, smooth="none")
    wave = np.exp(2j * np.pi * hertz * np.arange(len(person)) / fps)
    gain = (smooth.joints[:, WRIST, 2] @ wave) / (person[:, WRIST, 2] @ wave)
    assert abs(gain - 1) < 0.05
    assert (
        compute_errors(smooth, person).mean()
        < (0.8 if fps < 25 else 0.6) * compute_errors(raw, person).mean()
    )


@pytest.mark.parametrize("fps", [25, 120])
def test_fast_extension_is_not_rejected_as_spike(fps):
    person = simulate_walker((0, 0), (0, 0), 2 * fps)
    extension = np.cos(np.clip((np.arange(2 * fps) / fps - 1) / 0.15, -1, 1) * np.pi / 2) ** 2
    swing = np.column_stack([np.sin(1.6 * extension), 0 * extension, -np.cos(1.6 * extension)])
    person[:, WRIST] = person[:, ELBOW] + 0.25 * swing
    assert (
        compute_errors(
            mvps.estimate(build_take(RIG, simulate_detections(RIG, person), fps=fps)), person
        ).max()
        < 0.03
    )


def test_an_outlier_on_which_all_views_agree_is_removed():
    corrupted = PERSON.copy()
    corrupted[40:43, WRIST] = 2 * corrupted[40:43, ELBOW] - corrupted[40:43, WRIST]
    poses = mvps.estimate(build_take(RIG, simulate_detections(RIG, corrupted)))
    assert (
        compute_errors(poses, PERSON).max() < 0.03 and poses.confidence[40:43, WRIST].max() <= 0.1
    )


def test_cutoff_applies_butterworth_filter_to_unsmoothed_poses():
    take = build_take(RIG, simulate_detections(RIG, simulate_waving(3, 25, 4), noise=3))
    poses, raw = mvps.estimate(take, smooth=6), mvps.estimate(take, smooth="none")
    expected = filtfilt(*butter(2, 6, fs=25), raw.joints, axis=0)
    assert poses.joints[10:-10] == pytest.approx(expected[10:-10], abs=1e-5)
    assert "Butterworth at 6 Hz" in poses.info["settings"]["filter"]


def test_brief_rotation_that_all_views_confirm_is_kept():
    person = simulate_walker((0, 0), (0, 0), 50)
    forearm = person[0, WRIST] - person[0, ELBOW]
    axis = np.cross(forearm, [0.3, 0.2, 1])
    rotation = Rotation.from_rotvec(1.1 * axis / np.linalg.norm(axis))
    person[25, WRIST] = person[25, ELBOW] + rotation.apply(forearm)
    assert (
        compute_errors(mvps.estimate(build_take(RIG, simulate_detections(RIG, person))), person)[
            25, WRIST
        ]
        < 0.03
    )


def test_cost_follows_the_detections_and_not_the_frame_numbers():
    frames = [*range(100), 999_999]
    keypoints = mvps.Keypoints.from_array(
        simulate_detections(RIG, PERSON[[*range(100), 0]]), NAMES, frames
    )
    take, totals = mvps.Take("sparse", RIG, np.arange(1_000_000), 25, keypoints=keypoints), set()
    poses = mvps.estimate(take, progress=lambda _, total: totals.add(total))
    assert max(totals) < 300 and poses.frame.tolist() == list(range(100))
