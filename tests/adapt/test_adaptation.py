import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier

import mvps
from mvps.adapt import keyframes, parts, reference, self_training, validation
from mvps.adapt.appearance import adapt_model
from mvps.adapt.keyframes import (
    Predictions,
    PseudoLabelCache,
    PseudoLabels,
    select_diverse_rows,
    select_key_frames,
    select_trusted_joints,
)
from mvps.adapt.protocol import Lesson
from mvps.core.skeleton import BODY14
from mvps.evidence.parts.foreground import compute_limb_foreground
from mvps.evidence.parts.model_file import load_model
from mvps.evidence.parts.similarity import Exemplars
from mvps.evidence.parts.source import open_pixels
from mvps.evidence.protocol import Options
from mvps.inference import pose_confidence
from mvps.inference.posterior import Posterior
from mvps.run import main
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import write_take
from mvps.training.pose_classifiers import STUMP_COUNT, _fit_stumps


def build_poses(joints, person=0):
    rows = len(joints)
    names = [f"joint{j}" for j in range(joints.shape[1])]
    person = np.broadcast_to(person, rows)
    return mvps.Poses(joints, np.ones(joints.shape[:2]), np.arange(rows), person, names, 25)


def test_agreement_matches_equation_3():
    joints = np.zeros((3, 2, 4, 3))
    joints[1, 1, 0, 0], joints[2, 1, 2, 1] = 0.3, 0.15
    scores = pose_confidence.compute_agreement(Posterior(joints, *[None] * 4))
    np.testing.assert_allclose(scores, [1, np.exp(-(0.3**2 + 0.15**2) / 8 / 0.15**2)])


def test_stored_pose_classifier_matches_scikit_learn():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 5)).astype(np.float32)
    positive = values[:, 0] + values[:, 1] ** 2 + rng.normal(0, 0.5, 300) > 1
    estimator = AdaBoostClassifier(n_estimators=STUMP_COUNT, learning_rate=0.5, random_state=0)
    margin = estimator.fit(values, positive).decision_function(values) / 2
    scores = pose_confidence.classify_poses(_fit_stumps(values, positive)[None], values[None])[0]
    np.testing.assert_allclose(scores, (1 + margin) / 2, atol=1e-9)
    assert (
        pose_confidence.classify_poses(_fit_stumps(values, positive | True)[None], values[None])
        == 0.5
    ).all()


def test_member_weights_match_equation_5():
    weights = pose_confidence.compute_member_weights(np.array([0.1, 0.2, 0.3]))
    np.testing.assert_allclose(weights, np.array([0.5, 0.4, 0.3]) / 1.2)
    np.testing.assert_allclose(pose_confidence.compute_member_weights(np.zeros(3)), 1 / 3)


def test_key_frames_are_the_best_tenth():
    assert np.flatnonzero(select_key_frames(np.arange(25.0))).tolist() == [22, 23, 24]


def test_trust_threshold_is_per_person():
    poses = build_poses(np.zeros((8, 1, 3)), np.repeat([0, 1], 4))
    poses.confidence = np.array([0.99, 0.98, 0.97, 0.96, 0.6, 0.55, 0.5, 0.4])[:, None]
    assert np.flatnonzero(~select_trusted_joints(poses, poses.confidence)).tolist() == [7]


def test_sample_includes_rare_poses():
    joints = np.random.default_rng(0).normal(0, 0.01, (400, 4, 3))
    joints[203:206, 0] += 2
    rows = select_diverse_rows(build_poses(joints), 20)
    assert len(rows) == 20 and np.isin(rows, [203, 204, 205]).any()


def test_similarity_uses_nearest_key_frame_excluding_the_same_frame():
    exemplars = Exemplars(np.array([[0, 0], [10, 0]]), np.array([1.0, 2.0]), np.full(2, 0.1))
    descriptors = np.array([[0, 0], [0, 3], [9, 0], [100, 0]])
    scores = exemplars.compute_log_similarity(descriptors, 5.0)
    np.testing.assert_allclose((scores[0] - scores[1]) / (scores[0] - scores[2]), 9)
    assert scores[3] == 0 and exemplars.compute_log_similarity(descriptors, 1.0)[0] == 0


@pytest.fixture(scope="module")
def take_directory(tmp_path_factory):
    setting = replace(SETTINGS["demo"], people=1, cameras=3)
    path = tmp_path_factory.mktemp("adapt") / "take"
    write_take(stage("demo", 30, seed=2, setting=setting), path)
    return path


@pytest.fixture
def small_budget(monkeypatch):
    for name, value in (("_TREE_COUNT", 4), ("_CROP_COUNT", 60), ("_REPLAY_COUNT", 10)):
        monkeypatch.setattr(parts, name, value)
    monkeypatch.setattr(keyframes, "_MAX_CROP_COUNT", 1)
    monkeypatch.setattr(parts.PartsAdapter, "rounds", 1)
    monkeypatch.setattr(self_training, "_MIN_ERROR_RATE", 0)
    monkeypatch.setattr(reference, "_TEACHERS", ("mediapipe", "mrpnet"))


def run_command(take_directory, out, *options):
    assert (
        main([str(take_directory), "--evidence", "pixels", "--out", str(out), *map(str, options)])
        == 0
    )
    return mvps.load_poses(out / "poses.npz"), json.loads((out / "run.json").read_text())


def test_labels_on_disk_change_nothing(take_directory, tmp_path, small_budget, monkeypatch):
    counter = itertools.count()  # so that whatever was learned is used
    monkeypatch.setattr(validation, "compute_validation_score", lambda *_: next(counter))
    unlabelled_directory = shutil.copytree(
        take_directory, tmp_path / "bare", ignore=shutil.ignore_patterns("truth.npz")
    )
    (poses, record), (unlabelled_poses, unscored) = (
        run_command(take_directory, tmp_path / "a"),
        run_command(unlabelled_directory, tmp_path / "b"),
    )
    assert record["scores"] and not unscored["scores"] and (tmp_path / "a" / "model.npz").exists()
    np.testing.assert_array_equal(poses.joints, unlabelled_poses.joints)


def test_rt_sim_model_is_saved_and_reused(take_directory, tmp_path, small_budget):
    adapted, record = run_command(take_directory, tmp_path / "a", "--adapt", "rt+sim")
    assert len(record["adaptation"]["appearance"]["key_frames"]) == 3
    assert record["scores"]["pcp"]["mean"] > 75
    model, name = load_model(tmp_path / "a" / "model.npz"), "joint/wrist"
    assert len(model.classifiers[name].leaf) == len(load_model().classifiers[name].leaf) + 4
    assert len(model.exemplars[name].descriptors) > 3
    again, _ = run_command(
        take_directory, tmp_path / "b", "--adapt", "none", "--model", tmp_path / "a" / "model.npz"
    )
    np.testing.assert_array_equal(again.joints, adapted.joints)


def test_harmful_update_is_rejected(take_directory, small_budget, monkeypatch):
    def corrupt_classifiers(classifiers, *_):
        return classifiers | {
            "stick/wrist": classifiers["stick/head_top"],
            "stick/elbow": classifiers["stick/hip"],
        }

    monkeypatch.setattr(parts, "_retrain", corrupt_classifiers)
    take = mvps.load_take(take_directory)
    poses = mvps.estimate(take, "pixels")
    before, *_, after = poses.info["adaptation"]["appearance"]["agreement"]
    assert after < before - 0.02  # the size of the loss depends on the installed reference network
    assert "people's appearance" not in poses.info["adaptation"]["notes"][-1]
    assert mvps.pcp(poses, mvps.load_poses(take_directory / "truth.npz")).mean > 85


@pytest.mark.parametrize("loss", [0.001, 0.02])
def test_auto_rejects_every_update_that_lowers_the_score(
    take_directory, small_budget, monkeypatch, loss
):
    scores = itertools.count(0.9, -loss)
    monkeypatch.setattr(validation, "compute_validation_score", lambda *_: next(scores))
    take, truth = mvps.load_take(take_directory), mvps.load_poses(take_directory / "truth.npz")
    adaptation = adapt_model(take, "pixels", open_pixels(take, Options()), truth, "auto")
    assert len(adaptation.report.agreement) == 3  # the initial model, the background, retraining
    assert adaptation.source is None and adaptation.model is None


def test_auto_does_not_retrain_on_a_weaker_network(take_directory, small_budget, monkeypatch):
    monkeypatch.setattr(reference, "_TEACHERS", ())
    scores = itertools.count()
    monkeypatch.setattr(validation, "compute_validation_score", lambda *_: next(scores))
    take, truth = mvps.load_take(take_directory), mvps.load_poses(take_directory / "truth.npz")
    adaptation = adapt_model(take, "pixels", open_pixels(take, Options()), truth, "auto")
    assert adaptation.notes[0].startswith("Learned the background. ")
    assert adaptation.report.key_frames == []


def test_auto_learns_nothing_where_the_reference_finds_no_errors(take_directory, monkeypatch):
    pose_counts = []

    def echo_poses(_, sample):
        pose_counts.append(len(sample))
        return sample

    monkeypatch.setattr(reference.ReferenceModel, "estimate_poses", echo_poses)
    take, truth = mvps.load_take(take_directory), mvps.load_poses(take_directory / "truth.npz")
    adaptation = adapt_model(take, "pixels", open_pixels(take, Options()), truth, "auto")
    assert adaptation.source is None and "too few errors" in adaptation.notes[0]
    assert pose_counts == [10]


def test_reference_rejects_wrong_bone_lengths_per_person_with_their_descendants():
    names, person = ("left_shoulder", "left_elbow", "left_wrist"), np.repeat([0, 1], 4)
    joints = np.zeros((8, 3, 3))
    joints[..., 0] = np.outer(np.where(person, 0.15, 0.3), [0, 1, 2])
    joints[1, 1:, 0] += 0.1
    is_rejected = np.isnan(reference.reject_length_outliers(joints, names, person)[..., 0])
    assert np.argwhere(is_rejected).tolist() == [[1, 1], [1, 2]]


def test_parameters_set_key_frames_ensemble_and_candidates(take_directory):
    take, truth = mvps.load_take(take_directory), mvps.load_poses(take_directory / "truth.npz")
    parameters = mvps.ModelParameters(candidate_count=5, ensemble_size=2, key_frame_fraction=0.2)
    source = open_pixels(take, Options(parameters=parameters))
    adaptation = adapt_model(take, "pixels", source, truth, "sim", parameters)
    assert len(adaptation.report.key_frames) == 6
    assert adaptation.source.evidence.candidate_count == 5
    with pytest.raises(mvps.InputError, match="ensemble_size must be at most 3"):
        adapt_model(take, "pixels", source, truth, "sim", replace(parameters, ensemble_size=4))


def test_short_take_is_skipped_with_a_note(take_directory):
    poses = mvps.estimate(mvps.load_take(take_directory, frames="0:3"), "pixels", adapt="rt")
    assert "needs 30 frames with people, and there are 3" in poses.info["adaptation"]["notes"][0]


def test_an_unknown_mode_is_refused(take_directory):
    with pytest.raises(mvps.InputError, match="adapt must be one of none, rt"):
        mvps.estimate(mvps.load_take(take_directory), adapt="best")


def test_exemplars_of_discontinuous_frames_use_engine_timestamps(take_directory):
    take = replace(mvps.load_take(take_directory), continuous=False)
    source = open_pixels(take, Options())
    truth = mvps.load_poses(take_directory / "truth.npz").in_frames([4, 9])
    labels = PseudoLabels(truth, np.ones((2, 14), bool), truth)
    learned = parts.PartsAdapter(source.evidence).learn(take, labels, Lesson(similarity=True))
    timestamps = learned.pixels.model.exemplars["joint/knee"].timestamps
    np.testing.assert_array_equal(np.unique(timestamps), take.timestamps[[4, 9]])


def test_a_model_is_not_silently_ignored_by_keypoints(take_directory):
    with pytest.raises(mvps.InputError, match="model.npz is a model for pixels"):
        mvps.estimate(mvps.load_take(take_directory), "keypoints", model="model.npz")


def test_limb_foreground_is_thin_and_unexplained():
    background = np.full((192, 192, 3), 90, np.uint8)
    crop, missing_joints, no_others = (
        background.copy(),
        np.full((14, 2), np.nan),
        np.empty((0, 14, 2)),
    )
    crop[50:130, 80:112] = crop[56:64, 112:170] = 200  # a trunk, and an arm held out
    arms = compute_limb_foreground(crop, background, BODY14, missing_joints, no_others)[0]
    assert arms[15, 36] > 0.6 and arms[22, 24] == arms[40, 5] == 0
    neighbour = np.linspace((112, 60), (170, 60), 14)[None]
    assert not compute_limb_foreground(crop, background, BODY14, missing_joints, neighbour).any()
    crop[100:] = 0  # the scene itself has changed
    assert not compute_limb_foreground(crop, background, BODY14, missing_joints, no_others).any()


def test_pseudo_labels_are_selected_per_joint_and_cached():
    calls = []

    def predict():
        calls.append(True)
        scores = np.array([[4, 1], [3, 2], [2, 3], [1, 4]]) * (-1) ** (len(calls) - 1)
        hidden = np.array([[1, 1], [0, 0], [0, 0], [0, 0]], bool)
        return Predictions(build_poses(np.zeros((4, 2, 3))), np.zeros((4, 2, 2)), scores, hidden)

    labels = PseudoLabelCache(predict, fraction=0.5, every=10)
    assert np.argwhere(labels.at(0).trusted).tolist() == [[1, 0], [2, 1], [3, 1]]
    assert np.argwhere(labels.at(9).absent).tolist() == [[0, 1]] and len(calls) == 1
    assert np.argwhere(labels.at(10).trusted).tolist() == [[1, 1], [2, 0], [3, 0]]
