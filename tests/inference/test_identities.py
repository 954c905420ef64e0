import numpy as np
import pytest
from walkers import build_cameras, build_take, compute_errors, simulate_detections, simulate_walker

import mvps

RIG = build_cameras()


def estimate(rig, detections, **fields):
    return mvps.estimate(build_take(rig, detections, **fields), adapt="none", diagnose=False)


@pytest.mark.parametrize(
    ("size", "absence", "identity_count"), [(1, 100, 1), (0.9, 100, 2), (0.6, 30, 2), (0.85, 10, 2)]
)
def test_identity_after_absence_follows_body_build(size, absence, identity_count):
    count = 150 + absence
    first, second = (
        simulate_walker((0, 0), (0.5, 0), count),
        simulate_walker((0, 0), (0.5, 0), count, size=size),
    )
    detections = simulate_detections(RIG, first, second)
    detections[75:, :, 0] = detections[: 75 + absence, :, 1] = np.nan
    poses = estimate(RIG, detections)
    assert poses.person.tolist() == [0] * 75 + [identity_count - 1] * 75


def test_return_is_not_linked_when_two_absent_people_have_its_build():
    people = [simulate_walker((x, 0), (x, 0.5), 250) for x in (-0.8, 0.8, 0)]
    detections = simulate_detections(RIG, *people)
    detections[75:, :, :2] = detections[:175, :, 2] = np.nan
    assert set(estimate(RIG, detections).in_frames([200]).person) == {2}


@pytest.mark.parametrize("speed", [8, 20])
def test_fast_subject_in_two_views_for_under_half_a_second_is_one_track(speed):
    count = int(4 * 25 / speed) + 1
    runner = simulate_walker((-1.4, 1.4), (1.4, -1.4), count)
    detections = np.full((60, 2, 1, 17, 3), np.nan)
    detections[20 : 20 + count] = simulate_detections(RIG[:2], runner)
    poses = estimate(RIG[:2], detections)
    assert poses.person.tolist() == [0] * count
    assert np.nanmean(np.linalg.norm(poses.joints - runner, axis=-1)) < 0.02


def test_duplicate_detections_of_two_people_create_two_tracks():
    people = simulate_walker((-1, 0), (1, 0), 50), simulate_walker((1, 0.8), (-1, 0.8), 50, seed=1)
    detections = np.concatenate(
        [simulate_detections(RIG, *people), simulate_detections(RIG, *people, noise=8, seed=1)], 2
    )
    detections[:, :, 2:, :, 2] = 0.8
    poses = estimate(RIG, detections)
    assert len(poses) == 100 and compute_errors(poses, people[0]).mean() < 0.005


def test_independent_frames_are_not_smoothed():
    people = np.array(
        [simulate_walker((x, 0), (x, 0), 1, seed=n)[0] for n, x in enumerate([0, 0.1] * 6)]
    )
    poses = estimate(RIG, simulate_detections(RIG, people, noise=0), continuous=False)
    assert poses.joints == pytest.approx(people, abs=1e-4)
