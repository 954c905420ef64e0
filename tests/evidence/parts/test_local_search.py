"""Local search, its scheduler, and the motion gating of person detection."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import mvps
from mvps.core.skeleton import BODY14
from mvps.evidence.parts import anatomy, pixels
from mvps.evidence.parts.classifier import FLOOR
from mvps.evidence.parts.local_search import PackedClassifiers, run_local_search
from mvps.evidence.parts.model_file import load_model
from mvps.evidence.parts.peaks import find_peak_cells
from mvps.evidence.parts.person_detector import PersonDetector
from mvps.evidence.parts.planes import compute_planes, pixels_to_cells
from mvps.evidence.parts.scheduler import SearchScheduler
from mvps.geometry.crops import Crop
from mvps.metrics.people import count_people
from mvps.synthetic.settings import stage

UP = np.array([0, 0, 1.0])


@pytest.fixture(scope="module")
def scene():
    return stage("demo", frames=12, seed=3)


@pytest.mark.parametrize("seed", range(5))
def test_peaks_match_greedy_suppression(seed):
    rng = np.random.default_rng(seed)
    values, inside = rng.normal(size=(2, 9, 16)).astype(np.float32), rng.random((9, 16)) < 0.8
    cells, peak_values = find_peak_cells(values, inside, 40)
    for score_map, peak_cells, map_peak_values in zip(
        values, np.rint(cells), peak_values, strict=True
    ):
        remaining, (rows, columns) = (
            np.where(inside, score_map, -np.inf),
            np.indices(score_map.shape),
        )
        for (x, y), value in zip(peak_cells, map_peak_values, strict=True):
            assert value == pytest.approx(remaining.max(), abs=1e-5)
            if np.isfinite(value):
                assert remaining[int(y), int(x)] == remaining.max()
                squared = (rows - y) ** 2 + (columns - x) ** 2
                remaining -= np.where(squared > 2, 0.7 * np.maximum(1 - squared / 25, 0), np.inf)
        assert np.isinf(map_peak_values[-1])


def search_locally(scene, shift):
    joints, model = scene.truth(BODY14.joints).joints[0], load_model()
    crop = Crop.around(scene.cameras[0], joints.mean(axis=0), UP, 80, 192)
    planes, true = (
        compute_planes(crop.cut(scene.image(0, 0))),
        pixels_to_cells(crop.project(joints)),
    )
    packed = PackedClassifiers.pack(model.classifiers, BODY14, planes.grid)
    candidates = run_local_search(packed, planes, np.ones((48, 48), bool), true + shift, None, 8)
    return model, planes, true, candidates


def test_local_search_scores_match_dense_scores(scene):
    model, planes, true, candidates = search_locally(scene, (1.5, -1.5))
    assert np.median(np.linalg.norm(candidates.cells - true[:, None], axis=-1).min(axis=1)) < 1
    for joint, mirror_joint in enumerate(BODY14.twins):
        oriented, upright, _ = anatomy.get_classifier_names(BODY14, joint)
        names = oriented, upright, anatomy.get_classifier_names(BODY14, mirror_joint)[1]
        x, y = candidates.pose[joint]
        score_map, *upright_margins = (
            model.classifiers[name].score(planes)[:, y, x] for name in names
        )
        dense = 0.4 * (score_map[candidates.rotation[joint, 0]] - FLOOR) + 0.12 * (
            np.max(upright_margins) - FLOOR
        )
        assert candidates.score[joint, 0] == pytest.approx(dense, abs=1e-4)


@pytest.mark.parametrize("shift", [(-400, 0), (30, 400), (-20, -20)])
def test_local_search_window_is_clamped_to_crop(scene, shift):
    cells = search_locally(scene, shift)[3].cells
    assert cells.min() >= 0 and cells.max() <= 47


def schedule_local_search(fps, speed=0.0, missing_joints=()):
    scheduler, pose = SearchScheduler(), np.zeros((1, 3, 3))
    pose[0, list(missing_joints)] = np.nan
    spread = np.full((1, 3), 0.035 + 1.5 / fps)
    return [
        scheduler.select_local_search(n / fps, pose + [[0], [0], [n * speed / fps]], spread)[0]
        for n in range(fps)
    ]


def test_full_search_is_scheduled_periodically():
    assert np.flatnonzero(np.logical_not(schedule_local_search(25))).tolist() == [0, 8, 16, 24]


@pytest.mark.parametrize(
    "case", [{"fps": 12}, {"fps": 25, "speed": 4}, {"fps": 25, "missing_joints": [1]}]
)
def test_low_fps_fast_motion_and_missing_joints_force_full_search(case):
    assert not any(schedule_local_search(**case))


def test_local_search_handles_most_crops_accurately(scene, monkeypatch):
    calls = []
    monkeypatch.setattr(
        pixels,
        "run_local_search",
        lambda *arguments: calls.append(1) or run_local_search(*arguments),
    )
    poses = mvps.estimate(scene.take(), "pixels", adapt="none", diagnose=False)
    assert len(calls) > len(poses) * len(scene.cameras) / 2
    counts = count_people(poses, scene.truth())
    assert (counts.missed, counts.false, counts.identity_switches) == (0, 0, 0)
    assert mvps.pcp(poses, scene.truth()).mean > 85


def record_search_times(scene, entering=np.inf, lost=np.inf):
    """The timestamps of searches, where person 0 moves slightly and is tracked until ``lost``."""
    poses = scene.poses.copy()
    poses[:, 1] = np.nan
    single_person_scene, truth = replace(scene, poses=poses), scene.truth(BODY14.joints)
    detector, times = PersonDetector(scene.cameras, UP, load_model().classifiers["person"]), []

    def propose(*_):
        times.append(timestamp)
        return np.empty((0, 3)), np.empty(0)

    detector.propose, detector._interval = propose, 1.0
    for timestamp in range(16):
        frame, current_scene = (
            timestamp % 2 if timestamp < min(lost, 8) else 1,
            single_person_scene if timestamp < entering else scene,
        )
        images = [current_scene.image(view, frame) for view in range(len(scene.cameras))]
        images = [cv2.add(image, (timestamp % 3,) * 3) for image in images]  # the light flickers
        pose = truth.joints[(truth.frame == frame) & (truth.person == 0) & (timestamp < lost)]
        detector.detect_new_people(images, timestamp, pose.mean(axis=1), pose)
    return times


def test_detection_backs_off_until_motion_is_detected(scene):
    assert record_search_times(scene, entering=12) == [0, 1, 3, 7, 12, 13, 15]


def test_lost_track_triggers_detection(scene):
    assert record_search_times(scene, lost=9)[:6] == [0, 1, 3, 7, 9, 10]
