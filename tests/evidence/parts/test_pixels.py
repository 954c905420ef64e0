"""The shipped model, from pixels to poses."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mvps
from mvps.core.take import ImageSequence
from mvps.evidence.parts.model_file import SHIPPED_MODEL_PATH, load_model
from mvps.evidence.parts.person_detector import PersonDetector
from mvps.evidence.parts.single import estimate_image_pose
from mvps.metrics.people import count_people
from mvps.run import main
from mvps.synthetic.settings import stage


@pytest.fixture(scope="module")
def scene():
    return stage("demo", frames=4, seed=3)


def select_first_frame(scene):
    return replace(scene.take(), frames=scene.frames[:1], unit=None), scene.truth().in_frames([0])


def test_bundled_scene_runs_offline_and_saves_an_overlay(tmp_path):
    assert main(["--evidence", "pixels", "--out", str(tmp_path)]) == 0
    scores = json.loads((tmp_path / "run.json").read_text())["scores"]
    assert scores["pcp"]["mean"] > 85
    assert (tmp_path / "overlay.png").stat().st_size > 10_000


def test_each_person_is_detected_once_with_a_stable_identity(scene):
    poses = mvps.estimate(scene.take(), "pixels", adapt="none")
    counts = count_people(poses, scene.truth())
    assert (counts.missed, counts.false, counts.identity_switches) == (0, 0, 0)
    assert mvps.pcp(poses, scene.truth()).mean > 80


@pytest.mark.parametrize(
    ("factor", "angles"), [(100, (90, 0, 0)), (1000, (180, 0, 0)), (1, (50, 20, 40))]
)
def test_unit_and_up_axis_are_estimated(scene, factor, angles):
    take, truth = select_first_frame(scene)
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    cameras = tuple(replace(c, rotation=c.rotation @ axes.T).scaled(factor) for c in take.cameras)
    poses = mvps.estimate(replace(take, cameras=cameras), "pixels", adapt="none")
    assert mvps.pcp(replace(poses, joints=poses.joints @ axes), truth).mean > 70


def test_up_axis_is_estimated_for_rolled_cameras(scene):
    take, truth = select_first_frame(scene)
    quarter, cameras, clips = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1.0]]), [], []
    for camera, image in zip(take.cameras, next(take.images()), strict=True):
        (fx, _, cx), (_, fy, cy), _ = camera.matrix
        k1, k2, p1, p2, k3 = camera.distortion
        rotated = replace(
            camera,
            matrix=np.array([[fy, 0, camera.size[1] - 1 - cy], [0, fx, cx], [0, 0, 1]]),
            distortion=np.array([k1, k2, p2, -p1, k3]),
            rotation=quarter @ camera.rotation,
            translation=quarter @ camera.translation,
            size=camera.size[::-1],
        )
        cameras.append(rotated)
        clips.append(ImageSequence({0: np.ascontiguousarray(np.rot90(image, -1))}.get))
    poses = mvps.estimate(
        replace(take, cameras=tuple(cameras), footage=tuple(clips)), "pixels", adapt="none"
    )
    assert poses.info["diagnostics"]["up"] == [0, 0, 1]
    assert mvps.pcp(poses, truth).mean > 70


def test_empty_scene_gives_no_poses(scene):
    empty = replace(scene, poses=np.full_like(scene.poses, np.nan))
    assert len(mvps.estimate(empty.take(), "pixels")) == 0


def test_missing_frames_in_one_view_are_tolerated(scene):
    take = scene.take()
    truncated_clip = ImageSequence(lambda frame: scene.image(0, frame) if frame < 2 else None)
    poses = mvps.estimate(
        replace(take, footage=(truncated_clip, *take.footage[1:])), "pixels", adapt="none"
    )
    assert mvps.pcp(poses, scene.truth()).mean > 75


def test_upper_body_skeleton_is_estimated(scene):
    poses = mvps.estimate(scene.take(), "pixels", skeleton="upper_body", adapt="none")
    assert len(poses.joint_names) == 12
    assert mvps.pcp(poses, scene.truth(poses.joint_names), "upper").mean > 75


def test_unknown_skeleton_error_lists_available_skeletons(scene):
    with pytest.raises(mvps.InputError, match="no skeleton 'coco17'.*body14, upper_body"):
        mvps.estimate(scene.take(), "pixels", skeleton="coco17")


def test_the_shipped_model_is_small():
    assert SHIPPED_MODEL_PATH.stat().st_size < 5e6


def test_lsp(data_root):
    from mvps.datasets.lsp import load_lsp_joints

    model, examples = load_model(), mvps.load_lsp(data_root / "lsp", "test")[:100]
    joints = np.array([estimate_image_pose(example.image, model, [85]) for example in examples])
    truth = load_lsp_joints(data_root / "lsp", "test", observer_centric=True)[:100]
    assert mvps.pcp_2d(joints, truth).mean > 62.8


def test_shelf_from_pixels(data_root):
    take = mvps.load_dataset("shelf", data_root / "Shelf", evidence="pixels")
    poses = mvps.estimate(take, "pixels")
    assert len(poses) == 4
    assert (
        mvps.pcp(poses, mvps.load_truth("shelf", data_root / "Shelf", frames=take.frames)).mean
        >= 60
    )


def test_basketball_from_pixels(data_root):
    take_directory = data_root / "takes" / "basketball"
    poses = mvps.estimate(mvps.load_take(take_directory, fps=12), "pixels", adapt="none")
    assert mvps.pcp(poses, mvps.load_poses(take_directory / "truth.npz")).mean > 70


def test_seated_person_near_the_cameras_is_tracked(data_root):
    directory = data_root / "takes" / "desk"
    take = mvps.load_take(directory, frames="0:20")
    poses = mvps.estimate(take, "pixels", "upper_body", adapt="none", diagnose=False)
    truth = mvps.load_poses(directory / "truth.npz").in_frames(take.frames)
    assert len(set(poses.person)) == 1 and mvps.pcp(poses, truth, "limb").mean > 55


def test_rejected_proposal_is_retried_with_exponential_backoff(scene):
    take, truth = select_first_frame(scene)
    detector = PersonDetector(
        take.cameras, np.array([0, 0, 1.0]), load_model().classifiers["person"]
    )
    images, no_tracks = next(take.images()), (np.empty((0, 3)), np.empty((0, 14, 3)))
    best = detector.detect_new_people(images, 0.0, *no_tracks)[0]
    assert np.linalg.norm(np.nanmean(truth.joints, axis=1) - best, axis=1).min() < 0.5
    proposed = {t: detector.detect_new_people(images, t, *no_tracks) for t in (0.6, 1.2, 2.4, 3.3)}
    assert [t for t, positions in proposed.items() if best.tolist() in positions.tolist()] == [
        1.2,
        3.3,
    ]
