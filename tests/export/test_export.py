"""Exports, read back by other libraries."""

import csv
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import STANDING, build_ring_rig, build_standing_poses
from scipy.spatial.transform import Rotation

import mvps
from mvps.core.take import ImageSequence
from mvps.evidence.keypoints.human import SKELETONS
from mvps.export.markers import build_marker_names
from mvps.export.overlay import _choose_crop, draw_frames
from mvps.export.text import format_number_cells, join_cells
from mvps.geometry.vertical import AXES, compute_y_up_rotation, find_up

SPECIAL_NAMES = ("=1+2", 'a,"b"', "é b", "é\tb", "nan", "100%", "<b>", *"abcdefg")


def build_walking_poses():
    """At 5 fps the two absent frames of person 5 are a gap too long to interpolate."""
    poses = build_standing_poses([3, 4, 7, 3], [5, 5, 5, 6], [0, 0.1, 0.4, 2])
    poses.joints[1, 2] = np.nan
    return replace(poses, fps=5)


def build_poses_with_gaps():
    """At 25 fps, a gap of 5 frames is 0.2 s."""
    frames = np.delete(np.arange(40), [30, 31])
    poses = build_standing_poses(frames, np.zeros_like(frames), 0.01 * frames)
    poses.confidence[3:8, 0] = 0.2
    poses.joints[3:8, 0, 1] = 0.05
    poses.confidence[10:16, 1] = 0.1
    poses.confidence[:2, 2] = 0.2
    is_missing = np.zeros((40, 14), bool)
    is_missing[10:16, 1] = is_missing[:2, 2] = True
    expected = build_standing_poses(np.arange(40), [0] * 40, 0.01 * np.arange(40)).joints
    expected[3:8, 0, 1], expected[is_missing] = 0.05, np.nan
    return poses, expected


def read_trc(path):
    lines = [line.split("\t") for line in path.read_text("ascii").splitlines()]
    rows = np.array(lines[5:], float)
    header = dict(zip(lines[1], lines[2], strict=True))
    return header, lines[3][2::3], rows[:, :2], rows[:, 2:].reshape(len(rows), -1, 3)


def test_trc_has_every_frame_of_one_person_with_y_up(tmp_path):
    mvps.save_trc(poses := build_walking_poses(), tmp_path / "a b.trc", person=5)
    header, names, times, points = read_trc(tmp_path / "a b.trc")
    assert [header[k] for k in ("DataRate", "NumFrames", "NumMarkers")] == ["5", "5", "14"]
    assert names[:4] + names[-2:] == ["RAnkle", "RKnee", "RHip", "LHip", "Neck", "Head"]
    np.testing.assert_allclose(times, [[frame, frame / 5] for frame in range(3, 8)])
    np.testing.assert_allclose(points[[0, 1, 4]], poses.joints[:3][..., [1, 2, 0]], atol=1e-6)
    assert np.isnan(points[2:4]).all()


def test_trc_interpolates_short_gaps_and_marks_long_ones_missing(tmp_path):
    poses, expected = build_poses_with_gaps()
    counts = mvps.save_trc(poses, tmp_path / "a.trc", up="y")
    np.testing.assert_allclose(read_trc(tmp_path / "a.trc")[3], expected, atol=1e-6)
    assert (counts.measured, counts.interpolated, counts.missing) == (519, 5 + 2 * 14, 8)


def test_c3d_residuals_distinguish_measured_interpolated_and_missing(tmp_path):
    ezc3d = pytest.importorskip("ezc3d")
    poses, expected = build_poses_with_gaps()
    counts = mvps.save_c3d(poses, tmp_path / "a.c3d")
    data = ezc3d.c3d(str(tmp_path / "a.c3d"))["data"]
    np.testing.assert_allclose(data["points"][:3].T, 1000 * expected, atol=1e-3)
    with (tmp_path / "a.c3d").open("rb") as file, warnings.catch_warnings(action="ignore"):
        frames = pytest.importorskip("c3d").Reader(file).read_frames(copy=True)
        residuals = np.array([points[:, 3] for _, points, _ in frames])
    assert ((residuals > 0).sum(), (residuals == 0).sum(), (residuals < 0).sum()) == counts


def test_trc_uses_the_vertical_that_estimation_stored(tmp_path):
    lying = build_standing_poses([0], [0])
    lying.joints, lying.info = lying.joints[..., [2, 0, 1]], {"up": [0.0, 0.0, 1.0]}
    mvps.save_poses(lying, tmp_path / "a.npz")
    mvps.save_trc(mvps.load_poses(tmp_path / "a.npz"), tmp_path / "a.trc")
    np.testing.assert_allclose(read_trc(tmp_path / "a.trc")[3][..., 1], lying.joints[..., 2])


def test_opensim_loads_the_trc(tmp_path):
    opensim = pytest.importorskip("opensim")
    opensim.Logger.removeFileSink()
    mvps.save_trc(build_walking_poses(), tmp_path / "a.trc", person=5)
    table = opensim.TimeSeriesTableVec3(str(tmp_path / "a.trc"))
    head = table.getDependentColumn("Head")
    assert table.getNumRows() == 5 and np.isnan(head[2][0])
    assert head[4].to_numpy() == pytest.approx([0, 1.8, 0.4])


def test_frame_stride_lowers_the_data_rate(tmp_path):
    mvps.save_trc(build_standing_poses([10, 15, 25], [0] * 3), tmp_path / "a.trc")
    header, _, times, _ = read_trc(tmp_path / "a.trc")
    assert header["DataRate"] == "5" and times[:, 1] == pytest.approx([0.4, 0.6, 0.8, 1])


@pytest.mark.parametrize(
    ("skeleton", "expected"),
    [
        ("body25", "Nose Neck CHip LBigToe RSmallToe LHeel"),
        ("halpe26", "Head Neck Hip RShoulder"),
        ("coco133", "REye LThumb RIndex LPinky"),
        ("mediapipe33", "LBigToe RHeel RThumb LIndex"),
    ],
)
def test_markers_have_the_names_of_pose2sims_models(skeleton, expected):
    assert set(expected.split()) <= set(build_marker_names(SKELETONS[skeleton].joints))


@pytest.mark.parametrize("axis", AXES)
def test_any_up_axis_is_rotated_to_y_without_mirroring(axis):
    rotation = Rotation.align_vectors([AXES[axis]], [AXES["z"]])[0].as_matrix()
    cameras = [
        replace(camera, rotation=camera.rotation @ rotation.T) for camera in build_ring_rig()
    ]
    poses = build_standing_poses([0], [0])
    upright = replace(poses, joints=poses.joints @ rotation.T)
    lying = replace(poses, joints=poses.joints[..., [2, 0, 1]] @ rotation.T)
    for up in (find_up(upright), find_up(upright, cameras), find_up(lying, cameras)):
        assert up.tolist() == AXES[axis].tolist()
    assert np.linalg.det(compute_y_up_rotation(up)) == pytest.approx(1)
    assert (upright.joints[0] @ compute_y_up_rotation(up).T)[:, 1] == pytest.approx(STANDING[:, 2])


def test_a_world_that_is_a_cameras_frame_is_levelled():
    (first, *_), poses = build_ring_rig(), build_standing_poses([0], [0])
    rotations = [camera.rotation @ first.rotation.T for camera in build_ring_rig()]
    cameras = [
        replace(
            camera, rotation=rotation, translation=camera.translation - rotation @ first.translation
        )
        for camera, rotation in zip(build_ring_rig(), rotations, strict=True)
    ]
    poses.joints = poses.joints @ first.rotation.T + first.translation
    assert find_up(poses, cameras) == pytest.approx(first.rotation[:, 2])


def test_c3d_reads_back_in_another_library(tmp_path):
    ezc3d = pytest.importorskip("ezc3d")
    poses = replace(build_walking_poses(), joint_names=SPECIAL_NAMES, fps=5000 / 1001)
    mvps.save_c3d(poses, tmp_path / "a.c3d", person=5, up="z")
    c3d_file = ezc3d.c3d(str(tmp_path / "a.c3d"))
    point, points = c3d_file["parameters"]["POINT"], c3d_file["data"]["points"][:3].T
    np.testing.assert_allclose(points[[0, 1, 4]], 1000 * poses.joints[:3], atol=1e-3)
    assert np.isnan(points[2:4]).all() and c3d_file["header"]["points"]["first_frame"] == 3
    assert point["LABELS"]["value"][:4] == ["_1_2", "a__b_", "e_b", "e_b_4"]
    assert (point["UNITS"]["value"], point["Y_SCREEN"]["value"]) == (["mm"], ["+Z"])
    assert point["RATE"]["value"] == pytest.approx([poses.fps])


@pytest.mark.parametrize("frames", [range(70_000), range(65_530, 65_540)])
def test_c3d_keeps_frames_past_its_headers_count(tmp_path, frames):
    c3d, ezc3d = pytest.importorskip("c3d"), pytest.importorskip("ezc3d")
    joints = np.random.default_rng(0).normal(size=(len(frames), 1, 3))
    poses = mvps.Poses(joints, np.ones((len(frames), 1)), frames, [0] * len(frames), ("a",), 100)
    mvps.save_c3d(poses, tmp_path / "a.c3d")
    with (tmp_path / "a.c3d").open("rb") as file, warnings.catch_warnings(action="ignore"):
        assert c3d.Reader(file).frame_count == len(frames)
    points = ezc3d.c3d(str(tmp_path / "a.c3d"))["data"]["points"][:3].T
    np.testing.assert_allclose(points, 1000 * joints, atol=1e-3)


def test_csv_is_tidy_and_its_names_stay_text(tmp_path):
    pandas = pytest.importorskip("pandas")
    mvps.save_csv(
        poses := replace(build_walking_poses(), joint_names=SPECIAL_NAMES), tmp_path / "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert [row["joint"] for row in csv.DictReader(file)] == ["'=1+2", *SPECIAL_NAMES[1:]] * 4
    tables = pandas.read_csv(tmp_path / "a.csv"), poses.to_pandas()
    pandas.testing.assert_frame_equal(*(table.drop(columns="joint") for table in tables))
    assert tuple(tables[1].joint) == SPECIAL_NAMES * 4


def test_the_video_shows_the_footage_and_the_skeleton_of_each_frame(tmp_path):
    footage = (ImageSequence(lambda frame: np.full((48, 64, 3), 40 * frame, np.uint8)),) * 3
    take = mvps.Take("a", build_ring_rig(), np.arange(1, 4), fps=50, footage=footage)
    mvps.save_video(take, build_standing_poses([1, 3], [0, 0]), tmp_path / "a.mp4")
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    images = [video.read()[1] for _ in range(4)]
    assert video.get(cv2.CAP_PROP_FPS) == 50 and images.pop() is None
    assert [np.median(image) for image in images] == pytest.approx([40, 80, 120], abs=4)
    assert [np.ptp(image, axis=2).max() > 100 for image in images] == [True, False, True]


@pytest.mark.parametrize(
    ("poses", "options", "message"),
    [
        (build_walking_poses(), {}, "holds one person, and there are 2"),
        (build_walking_poses(), {"person": 0}, "no person 0; the result has 5, 6"),
        (build_walking_poses(), {"person": 5, "up": "w"}, "up must be one of"),
        (replace(build_walking_poses(), unit="unknown"), {"person": 5}, "need a real unit"),
        (build_standing_poses([0, 1, 10**12], [0] * 3), {}, "run fewer --frames"),
    ],
)
@pytest.mark.parametrize("name", ["save_trc", "save_c3d"])
def test_a_refused_export_leaves_the_old_file(tmp_path, name, poses, options, message):
    (tmp_path / "old").write_text("old")
    with pytest.raises(mvps.InputError, match=message):
        getattr(mvps, name)(poses, tmp_path / "old", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_repr_and_xarray():
    pytest.importorskip("xarray")
    poses = build_walking_poses()
    assert repr(poses) == "<Poses: 2 people in frames 3-7 at 5 fps, 4 rows of 14 joints, unit m>"
    assert repr(build_standing_poses([], [])) == "<Poses: nobody, 14 joints>"
    position = poses.to_xarray().position
    assert position.sel(frame=7, person=5, joint="head_top").values.tolist() == [0.4, 0, 1.8]
    assert position.sel(frame=4, person=6).isnull().all()


def test_plots_draw_on_the_axis_given():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axis_2d, axis_3d = figure.add_subplot(121), figure.add_subplot(122, projection="3d")
    assert mvps.plot_joint(build_walking_poses(), "neck", ax=axis_2d) is axis_2d
    np.testing.assert_allclose(axis_2d.lines[0].get_ydata(), [0, 0.1, np.nan, 0.4])
    assert [
        text.get_text() for text in mvps.plot_pose(build_walking_poses(), 3, axis_3d).texts
    ] == [" 5", " 6"]
    figure.draw_without_rendering()
    with pytest.raises(mvps.InputError, match="needs a 3D axis"):
        mvps.plot_pose(build_walking_poses(), ax=axis_2d)


@given(st.lists(st.floats(-1e4, 1e4) | st.floats(width=32), min_size=1), st.sampled_from([3, 6]))
def test_numbers_are_formatted_as_python_formats_them(values, decimals):
    values = [round(x, decimals) for x in values]  # so that none is a tie
    text = join_cells([format_number_cells(np.array(values), decimals, ";", "NaN")]).decode()
    assert text == "".join(f"{x:.{decimals}f};" for x in values).replace("nan", "NaN")


@given(st.lists(st.integers(-300, 300) | st.integers(0, 2**62), min_size=1))
def test_integers_keep_every_digit(values):
    text = join_cells([format_number_cells(np.array(values), 0, ",")]).decode()
    assert text == "".join(f"{x}," for x in values)


def test_overlay_is_the_same_in_any_unit():
    def draw_overlay(cameras, poses, unit=None):
        return next(draw_frames(mvps.Take("a", cameras, np.arange(1), unit=unit), poses, [0]))

    poses, cameras = build_standing_poses([0], [0]), build_ring_rig()
    expected = draw_overlay(cameras, poses)
    assert (expected == (255, 170, 40)).all(axis=2).sum() > len(STANDING)
    scaled = tuple(camera.scaled(100) for camera in cameras)
    np.testing.assert_array_equal(draw_overlay(scaled, poses, "cm"), expected)
    poses.info["metres_per_unit"] = 0.01
    np.testing.assert_array_equal(draw_overlay(scaled, poses), expected)
    assert draw_overlay(cameras, build_standing_poses([], [])).shape == expected.shape


@pytest.mark.parametrize("size", [(64, 48), (640, 480), (3840, 2160)])
def test_overlay_draws_joints_on_their_image_positions(size):
    """Each image has a red square where the first joint is projected."""
    cameras, poses = build_ring_rig(size=size), build_standing_poses([0], [0])
    clips = []
    for camera in cameras:
        image, radius = np.zeros((size[1], size[0], 3), np.uint8), size[0] // 60
        x, y = camera.project(poses.joints[0, 0]).round().astype(int)
        image[y - radius : y + radius + 1, x - radius : x + radius + 1, 2] = 255
        clips.append(ImageSequence({1: image}.get))
    take = mvps.Take("a", cameras, np.arange(1), footage=tuple(clips))
    for camera, tile in zip(
        cameras, np.hsplit(next(draw_frames(take, poses, [1], fixed_crop=True)), 3), strict=True
    ):
        crop = _choose_crop(camera, poses.joints, len(tile))
        expected = camera.project(poses.joints[0, 0]).round() * crop.scale + crop.offset
        pixels = np.argwhere((tile[..., 2] > 127) & (tile[..., 1] == 0))[:, ::-1]
        assert (pixels.min(axis=0) + pixels.max(axis=0)) / 2 == pytest.approx(expected, abs=1.5)
