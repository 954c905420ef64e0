from dataclasses import replace

import numpy as np
import pytest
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
from mvps.evidence.keypoints.detections import pack_rig
from mvps.evidence.keypoints.human import SKELETONS
from mvps.evidence.keypoints.rays import (
    cast_rays,
    compute_closest_approach,
    compute_squared_residual,
)
from mvps.synthetic.detections import crowd_scene, keypoint_take

RIG = build_cameras()
PERSON, SECOND_PERSON = (
    simulate_walker((-0.8, -0.5), (0.6, -0.5)),
    simulate_walker((0.7, 0.6), (-0.5, 0.7), seed=1),
)
FLIP_INDICES = SKELETONS["coco17"].twins
ARM = [NAMES.index(name) for name in ("left_elbow", "left_wrist")]


def test_rays_agree_with_the_cameras_and_with_least_squares():
    rig = [replace(c, distortion=np.array([-0.2, 0.05, 0.001, 0])) for c in RIG]
    points = simulate_detections(rig, PERSON, noise=5)[0, :, 0].astype(np.float32)
    points[1, 3] = np.nan, np.nan, 0
    rays = cast_rays(pack_rig(rig), points, np.arange(4))
    expected = np.array([c.rays(p[:, :2]) for c, p in zip(rig, points, strict=True)])
    assert rays.direction == pytest.approx(np.nan_to_num(expected), abs=1e-7)
    assert (rays.weight == 0).sum() == 1
    system = np.column_stack([expected[0, 5], -expected[2, 5]])
    depths, squared_distance = np.linalg.lstsq(system, rig[2].centre - rig[0].centre)[:2]
    assert compute_closest_approach(rays.origin, rays.direction, 0, 5, 2, 5) == pytest.approx(
        (*squared_distance, *depths), 1e-3
    )
    residual = np.cross(PERSON[0, 7] - rig[0].centre, expected[0, 5])
    assert compute_squared_residual(
        rays.origin, rays.direction, 0, 5, *PERSON[0, 7]
    ) == pytest.approx(residual @ residual, 1e-4)


@pytest.mark.parametrize("smooth", ["auto", "none"])
def test_exact_keypoints_give_the_exact_joints(smooth):
    poses = mvps.estimate(
        build_take(RIG, simulate_detections(RIG, PERSON, SECOND_PERSON, noise=0)), smooth=smooth
    )
    assert len(poses) == 100 and poses.joint_names == NAMES
    assert (
        max(compute_errors(poses, PERSON).max(), compute_errors(poses, SECOND_PERSON).max()) < 1e-4
    )


def test_noisy_crowd_has_no_false_missed_or_switched_tracks():
    take, truth = keypoint_take(crowd_scene(10, 8, frames=60, come_and_go=True))
    scores = mvps.score(mvps.estimate(take), truth)
    people = scores["people"]
    assert max(people["false"], people["missed"]) < 0.01 * people["labelled"]
    assert people["identity_switches"] == 0 and scores["joints"]["mm"] < 20


@pytest.mark.parametrize("joints", [range(17), range(5, 11), range(11, 17)])
@pytest.mark.parametrize("views", [2, 4])
def test_swapped_sides_are_corrected(joints, views):
    rig, joints = RIG[:views], list(joints)
    detections = simulate_detections(rig, PERSON)
    swapped = np.random.default_rng(0).random(detections.shape[:3]) < 0.25
    swapped[:2] = True  # the track starts with swapped sides
    detections[..., joints, :] = np.where(
        swapped[..., None, None],
        detections[..., FLIP_INDICES[joints], :],
        detections[..., joints, :],
    )
    assert (
        compute_errors(mvps.estimate(build_take(rig, detections), smooth="none"), PERSON)[
            :, 5:
        ].max()
        < 0.05
    )


def test_limb_is_recovered_from_neighbouring_detection():
    rig = RIG[:2]
    detections = simulate_detections(rig, PERSON, SECOND_PERSON)
    detections[10:40, 1, :, ARM] = detections[10:40, 1, ::-1, ARM]
    poses = mvps.estimate(build_take(rig, detections), smooth="none")
    assert compute_errors(poses, PERSON).max() < 0.05 and poses.confidence[:, ARM].min() > 0.2


def test_outlier_joint_in_one_view_is_rejected():
    detections = simulate_detections(RIG, PERSON)
    detections[:, 2, 0, 9, :2] += 90
    assert (
        compute_errors(mvps.estimate(build_take(RIG, detections), smooth="none"), PERSON).max()
        < 0.03
    )


def test_keypoints_clamped_to_the_image_border_are_ignored():
    rig, detections = list(RIG[:3]), simulate_detections(RIG[:3], PERSON)
    for view in (0, 1):
        height = int(detections[:, view, 0, 13:15, 1].min()) - 20
        rig[view] = replace(rig[view], size=(1280, height))
        detections[:, view, 0, :, 1] = np.minimum(detections[:, view, 0, :, 1], height - 1)
    poses = mvps.estimate(build_take(rig, detections), adapt="none", diagnose=False)
    assert (
        np.isnan(poses.joints[:, 13:]).all() and compute_errors(poses, PERSON)[:, :11].max() < 0.02
    )


def test_person_in_two_of_eight_views_is_tracked():
    rig = build_cameras(8)
    detections = simulate_detections(rig, PERSON, SECOND_PERSON)
    detections[:, [0, 2, 3, 5, 6, 7], 1] = np.nan
    poses = mvps.estimate(build_take(rig, detections))
    assert len(poses) == 100 and compute_errors(poses, SECOND_PERSON).max() < 0.05


@pytest.mark.parametrize("seed", range(2, 8))
def test_two_views_of_different_people_create_no_false_track(seed):
    detections = simulate_detections(
        RIG, PERSON, SECOND_PERSON, simulate_walker((0, 1.2), (0, 0), size=0.92, seed=seed)
    )
    detections[:, 1:, 1] = detections[:, [0, 2, 3], 2] = np.nan
    assert set(mvps.estimate(build_take(RIG, detections)).person) == {0}


def test_duplicate_detections_create_one_track():
    poses = mvps.estimate(build_take(RIG, simulate_detections(RIG, PERSON, PERSON, noise=3)))
    assert len(poses) == 50 and set(poses.person) == {0}


@pytest.mark.parametrize("size", [0.5, 1.0, 1.25])
@pytest.mark.parametrize(("unit", "factor"), [("m", 1), ("cm", 100), ("mm", 1000)])
def test_unit_is_inferred_for_any_body_size_and_up_axis(unit, factor, size):
    person = simulate_walker((-0.5, 0), (0.5, 0), size=size)
    rotation = Rotation.random(random_state=factor).as_matrix()
    rig = [replace(c, rotation=c.rotation @ rotation.T).scaled(factor) for c in RIG]
    poses = mvps.estimate(build_take(rig, simulate_detections(RIG, person), names=None))
    assert (poses.unit, poses.info["diagnostics"]["calibration_unit"]) == ("m", unit)
    assert compute_errors(poses, person @ rotation.T).max() < 0.02


def test_unknown_unit_is_preserved():
    poses = mvps.estimate(build_take([c.scaled(7) for c in RIG], simulate_detections(RIG, PERSON)))
    assert poses.unit == "unknown" and compute_errors(poses, 7 * PERSON).max() < 7 * 0.02


@pytest.mark.parametrize("name", [n for n, s in SKELETONS.items() if "face_0" not in s.joints])
def test_unnamed_joints_are_recognised_by_their_proportions(name):
    names = SKELETONS[name].joints
    person = simulate_walker((-0.5, 0), (0.5, 0), 10, names)
    poses = mvps.estimate(build_take(RIG, simulate_detections(RIG, person, noise=3), names=None))
    assert poses.joint_names == names and compute_errors(poses, person).max() < 0.05


@pytest.mark.parametrize("name", ["halpe68", "coco133", "body135"])
def test_noisy_fingers_and_face_do_not_hide_a_human_skeleton(name):
    names = SKELETONS[name].joints
    person = simulate_walker((-0.5, 0), (0.5, 0), 10, names)
    is_face = np.isnan(person[0, :, 0])
    person[:, is_face] = person[:, [names.index("nose")]]
    is_small = is_face | ~(np.array(SKELETONS[name].lengths) > 0.11)
    person[:, is_small] += np.random.default_rng(0).normal(0, 0.04, person[:, is_small].shape)
    poses = mvps.estimate(
        build_take([c.scaled(1000) for c in RIG], simulate_detections(RIG, person), names=names)
    )
    assert (poses.unit, poses.info["diagnostics"]["skeleton"]) == ("m", name)
    assert compute_errors(poses, person)[:, ~is_small].mean() < 0.02


def simulate_chain(frames=80, joints=7):
    """A chain of bones of 0.2, 0.22 and so on, each turning on its own."""
    rng = np.random.default_rng(0)
    angles = np.sin(np.linspace(0, 9, frames)[:, None, None] + rng.uniform(0, 6, (joints, 3)))
    bones = Rotation.from_rotvec(angles.reshape(-1, 3)).apply([1.0, 0, 0]).reshape(angles.shape)
    return (bones * (0.2 + 0.02 * np.arange(joints))[:, None]).cumsum(axis=1) + [-0.7, 0, 1]


@pytest.mark.parametrize(("unit", "factor"), [(None, 1), (None, 0.003), ("mm", 20)])
def test_non_human_skeleton_is_inferred_from_data(unit, factor):
    animal = simulate_chain()
    rig = [camera.scaled(factor) for camera in RIG]
    poses = mvps.estimate(
        build_take(rig, simulate_detections(RIG, animal, noise=0.3), names=None, unit=unit)
    )
    parents = poses.info["diagnostics"]["parents"]
    assert sorted(min(j, p) for j, p in enumerate(parents) if abs(j - p) == 1 <= p + 1) == [
        *range(6)
    ]
    assert poses.unit == ("m" if unit else "unknown")
    scale = factor * (1e-3 if unit else 1)
    assert compute_errors(replace(poses, joints=poses.joints / scale), animal).max() < 0.02


def test_unit_is_inferred_with_extra_non_human_joint():
    person = np.concatenate([PERSON, PERSON[:, 9:10] + [0, 0, 0.3]], axis=1)
    rig = [camera.scaled(1000) for camera in RIG]
    poses = mvps.estimate(
        build_take(rig, simulate_detections(RIG, person), names=(*NAMES, "racket"))
    )
    assert poses.unit == "m" and compute_errors(poses, person).max() < 0.02


def test_a_single_marker_is_tracked():
    ball = PERSON[:, :1]
    poses = mvps.estimate(
        build_take(RIG, simulate_detections(RIG, ball), names=("ball",), unit="m")
    )
    assert compute_errors(poses, ball).max() < 0.02


def test_missing_and_non_finite_detections_are_tolerated():
    detections = simulate_detections(RIG, PERSON)
    detections[5:8], detections[20:, 0] = np.nan, np.nan
    detections[10, 1, 0, :, 2], detections[11, 1, 0, :, 2], detections[12, 1, 0, :, 2] = (
        0,
        np.nan,
        -1,
    )
    detections[13, 1, 0, :, :2], detections[14, 1, 0, :, 0] = 1e7, np.inf
    assert compute_errors(mvps.estimate(build_take(RIG, detections)), PERSON).max() < 0.03


@pytest.mark.parametrize("observing_view_count", [0, 1])
def test_take_without_two_view_detections_has_no_rows(observing_view_count):
    detections = simulate_detections(RIG, PERSON)
    detections[:, observing_view_count:] = np.nan
    assert mvps.estimate(build_take(RIG, detections, names=None)).joints.shape == (0, 17, 3)


@pytest.mark.parametrize("skeleton", [None, "body25"])
def test_take_without_detections_or_joint_count_has_no_rows(skeleton):
    keypoints = mvps.Keypoints(np.empty((0, 0, 3)), [], [])
    take = mvps.Take("empty", tuple(RIG), np.arange(20), keypoints=keypoints)
    assert len(mvps.estimate(take, skeleton=skeleton)) == 0


def test_custom_association_is_used():
    def label_first_detection_per_view(rig, points, view):
        return np.where(np.diff(view, prepend=-1) > 0, 7, -1)

    poses = mvps.estimate(
        build_take(RIG, simulate_detections(RIG, PERSON, SECOND_PERSON)),
        associate=label_first_detection_per_view,
    )
    assert len(poses) == 50 and compute_errors(poses, PERSON).max() < 0.02


def test_custom_triangulation_is_used():
    def triangulate_with_offset(rig, pixels, weights):
        return mvps.triangulate(rig, pixels, weights) + [0, 0, 0.03]

    poses = mvps.estimate(
        build_take(RIG, simulate_detections(RIG, PERSON, noise=0)),
        triangulate=triangulate_with_offset,
    )
    assert compute_errors(poses, PERSON + [0, 0, 0.03]).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"associate": lambda *_: [0]}, "associate must return 8 labels"),
        ({"associate": lambda *_: [0] * 8}, "one label to two detections of one view"),
        ({"triangulate": lambda *_: [0]}, r"triangulate must return \(2, 17, 3\)"),
        ({"skeleton": "BODY_25"}, "body25 has 25 joints, but the keypoints have 17"),
        ({"skeleton": "coco"}, "coco: neither a file nor one of the skeletons coco17"),
        ({"smooth": 12.5}, "a cut-off under 12.5 Hz"),
        ({"evidence": "radar"}, "no evidence 'radar'"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(mvps.InputError, match=message):
        mvps.estimate(build_take(RIG, simulate_detections(RIG, PERSON, SECOND_PERSON)), **options)


def test_keypoints_of_more_views_than_cameras_are_refused():
    with pytest.raises(mvps.InputError, match="keypoints are of 4 views, not 3"):
        mvps.estimate(build_take(RIG[:3], simulate_detections(RIG, PERSON)))


def test_live_tracker_matches_unsmoothed_estimate():
    detections, rig = (
        simulate_detections(RIG, PERSON, SECOND_PERSON),
        [camera.scaled(100) for camera in RIG],
    )
    tracker = mvps.Tracker(rig, "COCO-17")
    live = [tracker.step(frame) for frame in detections]
    offline = mvps.estimate(build_take(rig, detections), smooth="none")
    for poses in live:
        expected = offline.in_frames(poses.frame)
        assert poses.joints[np.argsort(poses.person)] == pytest.approx(expected.joints, abs=1e-3)
    assert len(tracker.step([None, [], None, None])) == 0
    assert set(tracker.step(detections[-1], frame=55).person) == {0, 1}
    with pytest.raises(mvps.InputError, match="frame must be greater than 55, got 55"):
        tracker.step(detections[0], frame=55)
    with pytest.raises(mvps.InputError, match=r"view 0 must have shape \(people, 17, 3\)"):
        tracker.step(detections[0, :, 0])
    with pytest.raises(mvps.InputError, match="expected detections of 4 views, got 3"):
        tracker.step(detections[0, :3])


def test_live_tracker_corrects_initial_side_swap():
    detections, tracker = simulate_detections(RIG, PERSON), mvps.Tracker(RIG, "coco17")
    detections[0] = detections[0][..., FLIP_INDICES, :]
    last = [tracker.step(frame) for frame in detections[:10]][-1]
    assert np.linalg.norm(last.joints[0] - PERSON[9], axis=-1).max() < 0.03


def test_shelf_accuracy(data_root):
    poses = mvps.estimate(mvps.load_dataset("shelf", data_root / "Shelf"))
    scores = mvps.score(poses, mvps.load_truth("shelf", data_root / "Shelf"))
    assert poses.info["diagnostics"]["skeleton"] == "body25"
    assert scores["pcp"]["mean"] > 97.3 and scores["people"]["identity_switches"] == 0


def test_skeleton_is_identified_for_balance_and_fly(data_root):
    balance, fly = (mvps.load_take(data_root / "takes" / name) for name in ("balance", "fly"))
    assert mvps.estimate(balance).info["diagnostics"]["skeleton"] == "body25b"
    poses = mvps.estimate(fly)
    pixels = fly.keypoints.points.reshape(500, 3, 12, 3)[..., :2].swapaxes(0, 1)
    assert poses.unit == "unknown" and set(poses.person) == {0}
    assert np.median(mvps.reprojection_error(fly.cameras, pixels, poses.joints)) < 1.5
