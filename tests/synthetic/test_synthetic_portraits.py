import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from mvps.core.skeleton import BODY14
from mvps.runtime.errors import InputError
from mvps.synthetic import figure
from mvps.synthetic.appearance import sample_person
from mvps.synthetic.body import build_surfaces
from mvps.synthetic.figure import JOINT_INDEX
from mvps.synthetic.motion import load_mocap, sample_pose, simulate_walk
from mvps.synthetic.portraits import portrait
from mvps.synthetic.raster import FAR, Canvas, Light, build_look_at_camera, rasterise
from mvps.synthetic.scenery import build_box, load_backgrounds

seeds = st.integers(0, 2**32 - 1)


def create_blank_canvas():
    camera = build_look_at_camera(np.array([0, -5, 1.5]), np.array([0, 0, 0.9]), 500, (240, 240))
    return Canvas(camera, np.zeros((240, 240, 3), np.uint8), np.full((240, 240), FAR, "f4"))


@given(seeds)
def test_rasterise_keeps_the_nearest_triangle_at_each_pixel(seed):
    rng = np.random.default_rng(seed)
    pixels, lit = rng.uniform(-5, 25, (2, 3, 2)), rng.uniform(1, 250, (2, 3, 4))
    layer, depth = np.zeros((20, 20, 4), np.uint8), np.full((20, 20), FAR, "f4")
    rasterise(pixels, lit, layer, depth)

    grid = np.indices((20, 20))[::-1].reshape(2, -1).T
    expected = np.full((400, 4), FAR)
    for j, k in ((0, 1), (1, 2), (2, 0)):
        for corners in (([0, 1, 0], [j, k, k]), ([0, 1, 1], [j, k, j])):
            plane = np.linalg.solve(np.c_[pixels[corners], np.ones(3)], lit[corners])
            values = grid @ plane[:2] + plane[2]
            nearer = points_in_poly(grid, pixels[corners]) & (values[:, 3] < expected[:, 3])
            expected[nearer] = values[nearer]
    drawn = expected[:, 3] < FAR
    np.testing.assert_allclose(depth.ravel(), expected[:, 3], rtol=1e-5)
    np.testing.assert_allclose(layer.reshape(-1, 4)[drawn, :3], expected[drawn, :3], atol=0.51)


@given(seeds)
def test_every_joint_lies_under_the_drawn_body(seed):
    rng = np.random.default_rng(seed)
    person, canvas = sample_person(rng), create_blank_canvas()
    pose = sample_pose(rng, None, person.lengths)
    canvas.draw(build_surfaces(person.parts, pose), Light.random(rng))
    joints = pose[: JOINT_INDEX["head_top"]]
    x, y = canvas.camera.project(joints).round().astype(int).T
    assert (canvas.depth[y, x] < np.linalg.norm(joints - canvas.camera.centre, axis=1)).all()


@pytest.mark.parametrize(("y", "hides"), [(-0.8, True), (0.8, False)])
def test_a_crate_hides_the_knees_only_from_in_front(y, hides):
    rng = np.random.default_rng(1)
    person, canvas, light = sample_person(rng), create_blank_canvas(), Light.random(rng)
    pose = figure.assemble_pose(simulate_walk(rng, *np.zeros((3, 1)))[0], person.lengths)
    canvas.draw([build_box(rng, np.array([0, y, 0]), (1, 0.3, 0.9), np.full(3, 99))], light)
    canvas.draw(build_surfaces(person.parts, pose), light)
    joints = pose[[JOINT_INDEX["left_knee"], JOINT_INDEX["right_knee"], JOINT_INDEX["neck"]]]
    assert canvas.covers(joints, 0.15).tolist() == [hides, hides, False]


def test_portraits_are_centred_to_scale_and_sided_as_they_face():
    rng = np.random.default_rng(0)
    made = [portrait(rng, None, [], pixels_per_metre=40, size=128) for _ in range(60)]
    joints, facing = np.array([p.joints for p in made]), np.array([p.facing for p in made])
    assert {(p.image.shape, p.image.dtype.name) for p in made} == {((128, 128, 3), "uint8")}
    assert np.abs((joints.min(axis=1) + joints.max(axis=1)) / 2 - 63.5).max() < 10
    assert np.median(np.ptp(joints[..., 1], axis=1)) / 40 == pytest.approx(1.58, abs=0.1)
    rightward = (
        joints[:, JOINT_INDEX["right_shoulder"], 0] - joints[:, JOINT_INDEX["left_shoulder"], 0]
    )
    assert np.corrcoef(rightward, facing[:, 2])[0, 1] > 0.95
    assert 0.05 < np.mean([p.hidden for p in made]) < 0.35
    assert 0.15 < np.mean([len(p.others) > 0 for p in made]) < 0.55


def test_a_seed_fixes_the_portrait():
    a, b, c = (portrait(np.random.default_rng(seed), None, []).image for seed in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_backgrounds_skip_other_files_and_name_a_corrupt_one(tmp_path):
    with pytest.raises(InputError, match="no JPEG or PNG images"):
        load_backgrounds(tmp_path)
    cv2.imwrite(str(tmp_path / "wall.PNG"), np.zeros((4, 5), np.uint8))
    (tmp_path / "._wall.PNG").write_text("litter")
    assert [image.shape for image in load_backgrounds(tmp_path)] == [(4, 5, 3)]
    (tmp_path / "torn.jpg").write_text("text")
    with pytest.raises(InputError, match=r"torn\.jpg: not a readable image"):
        load_backgrounds(tmp_path)


@pytest.mark.parametrize("content", [b"", b"text", b"PK\x03\x04 cut short"])
def test_corrupt_motion_capture_is_named(tmp_path, content):
    (tmp_path / "cmu.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"cmu\.npz: cannot read CMU motion capture"):
        load_mocap(tmp_path / "cmu.npz")


def test_motion_capture_has_body14_proportions_and_sides(data_root):
    motion = load_mocap(data_root / "cmu_mocap" / "cmu_30hz.npz")
    for parent, child in BODY14.bones:
        lengths = np.linalg.norm(motion.joints[:, parent] - motion.joints[:, child], axis=1)
        assert np.median(lengths) == pytest.approx(BODY14.lengths[child], abs=0.02)
    toes = figure.compute_bone_directions(motion.poses)[:, JOINT_INDEX["left_toe"]]
    assert np.median((toes * figure.compute_facing(motion.poses)).sum(axis=1)) > 0.7
    assert np.bincount(motion.subject, motion.weights).max() < 0.2
