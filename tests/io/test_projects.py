"""Projects in the layout that each tool writes."""

import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from calibrations import write_easymocap, write_panoptic, write_qualisys
from rigs import STANDING, build_ring_rig
from takes import read_frame_numbers, set_rotation_tag, write_images, write_json, write_video

from mvps import InputError, load_calibration, load_take, save_calibration
from mvps.io.take_directory import find_takes, load_uncalibrated_take
from mvps.runtime.errors import FrameRateWarning, UnusedFileWarning


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_openpose(directory, frames, shift=0, y=20):
    """One joint, whose x is 10 more than the frame that it was detected in."""
    for frame in frames:
        document = {"people": [{"pose_keypoints_2d": [10 + frame, y, 1]}]}
        write_json(directory / f"{directory.name[:-5]}_{frame - shift:06}.json", document)


def write_csv(path, x):
    rows = "".join(f"{frame},{x},20,1\n" for frame in range(6))
    write_text(path, "scorer,a,a,a\nbodyparts,paw,paw,paw\ncoords,x,y,likelihood\n" + rows)


@pytest.fixture
def pose2sim(tmp_path):
    write_text(tmp_path / "Config.toml", "[project]\nframe_rate = 50\n[pose]\npose_model = 'x'")
    names = "int_cam01_img", "int_cam02_img"
    save_calibration(build_ring_rig(names), tmp_path / "calibration/Calib_scene.toml")
    write_json(tmp_path / "calibration/Image_points.json", {})
    for trial in ("Trial_1", "Trial_2"):
        write_text(tmp_path / trial / "Config.toml", "# [project]")
        for name in ("cam01", "cam02"):
            write_video(tmp_path / trial / f"videos/{name}.mp4")
            write_video(tmp_path / trial / f"pose/{name}_pose.mp4")
            write_openpose(tmp_path / trial / f"pose/{name}_json", range(6))
    return tmp_path


def test_pose2sim_batch_trial_is_loaded(pose2sim):
    take = load_take(pose2sim / "Trial_2", evidence="auto")
    assert (take.name, take.fps, len(take.keypoints.points)) == ("Trial_2", 50, 12)
    assert take.notes[0] == "The calibration is the project's: ../calibration/Calib_scene.toml."
    with pytest.raises(InputError, match=r"several takes \(Trial_1, Trial_2\)"):
        load_take(pose2sim)
    shutil.rmtree(pose2sim / "Trial_1/videos")
    assert load_take(pose2sim, trial="trial_1").fps == 50


def test_unrelated_config_does_not_mark_project(pose2sim):
    (pose2sim / "Config.toml").write_bytes(b"[site]\ntitle = \xff")
    with pytest.raises(InputError, match="Trial_1: no calibration"):
        load_take(pose2sim / "Trial_1")


def test_pose2sim_sync_shifts_keypoints_and_footage(pose2sim):
    write_openpose(pose2sim / "Trial_1/pose-sync/cam01_json", range(1, 6))
    write_openpose(pose2sim / "Trial_1/pose-sync/cam02_json", range(3, 6), shift=2)
    take = load_take(pose2sim / "Trial_1", frames="1:3", evidence="auto")
    assert read_frame_numbers(take) == [[1, 3], [2, 4]]
    assert take.keypoints.points[:, 0, 0].tolist() == [11, 13, 12, 14]
    assert read_frame_numbers(load_take(pose2sim / "Trial_1", frames="1:2", sync="frames")) == [
        [1, 1]
    ]


def test_only_pose2sim_pairs_unmatched_names_in_order(pose2sim):
    cameras = build_ring_rig(("28751", "21038"))
    save_calibration(cameras, pose2sim / "calibration/Calib_scene.toml")
    write_openpose(pose2sim / "Trial_1/pose/cam02_json", range(6), y=30)

    def get_y_by_camera(take):
        pairs = zip(take.cameras, take.keypoints.points[:2, 0, 1], strict=True)
        return {camera.name: y for camera, y in pairs}

    take = load_take(pose2sim / "Trial_1")
    assert (
        get_y_by_camera(take) == {"28751": 20, "21038": 30} and "paired in order" in take.notes[1]
    )
    (pose2sim / "Config.toml").unlink()
    paths = pose2sim / "Trial_1", pose2sim / "calibration"
    with pytest.raises(InputError, match="cam01.mp4: no such camera .* --views CAMERA=FILE"):
        load_take(*paths)
    take = load_take(*paths, views="21038=cam01.mp4, 28751=cam02")
    assert get_y_by_camera(take) == {"28751": 30, "21038": 20}


def test_pose2sim_toml_overrides_qualisys_file(pose2sim):
    write_qualisys(build_ring_rig(("cam01", "cam02")), pose2sim / "calibration")
    assert load_take(pose2sim / "Trial_1").unit is None
    (pose2sim / "calibration/Calib_scene.toml").unlink()
    assert load_take(pose2sim / "Trial_1").unit == "mm"


@pytest.fixture
def anipose(tmp_path):
    write_text(tmp_path / "config.toml", "nesting = 1\n[triangulation]\ncam_regex = '_([A-Z])$'")
    save_calibration(build_ring_rig("AB"), tmp_path / "day1/calibration/calibration.toml")
    for name in "AB":
        write_video(tmp_path / f"day1/calibration/board_{name}.avi")
        for x, trial in ((11, "A_reach1"), (12, "A_reach10")):
            write_video(tmp_path / f"day1/videos-raw/{trial}_{name}.avi")
            write_csv(tmp_path / f"day1/pose-2d/{trial}_{name}.csv", x)
            write_text(tmp_path / f"day1/pose-2d/{trial}_{name}.pickle", "?")
    return tmp_path


def test_anipose_session_requires_trial(anipose):
    with pytest.raises(InputError, match=r"trials \(A_reach1, A_reach10\): .* --trial"):
        load_take(anipose)
    with pytest.raises(InputError, match="no file is of the trial 'walk'; there are A_reach1"):
        load_take(anipose, trial="walk")
    take = load_take(anipose, trial="reach10")
    assert (take.name, set(take.keypoints.points[:, 0, 0])) == ("day1-reach10", {12})


def test_anipose_offset_crops_camera(anipose):
    with (anipose / "config.toml").open("a") as file:
        file.write("\n[cameras.B]\noffset = [8, 4, 32, 40]")
    write_video(anipose / "day1/videos-raw/A_reach1_B.avi", size=(32, 40))
    cropped = load_take(anipose / "day1", trial="A_reach1").cameras[1]
    np.testing.assert_allclose(
        cropped.project(STANDING), build_ring_rig("AB")[1].project(STANDING) - [8, 4]
    )
    assert cropped.size == (32, 40)


def test_deeplabcut_results_beside_videos_are_read(tmp_path):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    for name in ("cam1", "cam2"):
        stem = f"{name}DLC_resnet50_reachMay2shuffle1_50000"
        write_video(tmp_path / f"videos/{name}.mp4")
        write_video(tmp_path / f"videos/{stem}_labeled.mp4")
        write_csv(tmp_path / f"videos/{stem}.csv", 11)
        write_csv(tmp_path / f"videos/{stem}_filtered.csv", 12)
        write_text(tmp_path / f"videos/{stem}.h5", "?")
    assert set(load_take(tmp_path).keypoints.points[:, 0, 0]) == {11}


def test_easymocap_annotations_are_read(tmp_path):
    write_easymocap(build_ring_rig(("1", "2", "10")), tmp_path)
    for name in ("1", "10"):
        write_video(tmp_path / f"videos/{name}.mp4", 1)
        write_images(tmp_path / "images" / name, [0], name="{:06}.jpg")
        people = [{"bbox": [0, 0, 9, 9, 1]}, {"keypoints": [[int(name), 20, 1], [0, 0, 0]]}]
        write_json(tmp_path / f"annots/{name}/000000.json", {"annots": people})
    take = load_take(tmp_path)
    assert [camera.name for camera in take.cameras] == ["1", "10"]
    np.testing.assert_equal(take.keypoints.points[..., 0], [[1, np.nan], [10, np.nan]])


@pytest.fixture
def caliscope(tmp_path):
    save_calibration(build_ring_rig(("cam_0", "cam_1")), tmp_path / "camera_array_aniposelib.toml")
    text = (tmp_path / "camera_array_aniposelib.toml").read_text().replace("[metadata]", "")
    text = text.replace("[cam_", "[cameras.").replace('name = "cam_', 'cam_id = "')
    unplaced = "[cameras.2]\ncam_id = 2\nmatrix = [[64, 0, 32], [0, 64, 24], [0, 0, 1]]"
    write_text(tmp_path / "camera_array.toml", text + unplaced)
    write_text(tmp_path / "project_settings.toml", "save_xy_points = true")
    for directory in ("calibration/extrinsic", "recordings/walk"):
        for camera in (0, 1):
            write_video(tmp_path / directory / f"cam_{camera}.mp4")
    return tmp_path


@pytest.mark.parametrize("decimal_comma", [False, True])
def test_caliscope_recording_is_paired_by_timestamps(caliscope, decimal_comma):
    assert read_frame_numbers(load_take(caliscope)) == [[frame] * 2 for frame in range(6)]
    ticks = {0: [0, 1, 2, 3, 4, 5], 1: [0.1, 1.1, 3.1, 4.1, 5.1, 6.1]}
    rows = "".join(f"{camera},{900 + tick / 20}\n" for camera in ticks for tick in ticks[camera])
    text = "cam_id,frame_time\n" + rows
    text = text.replace(",", ";").replace(".", ",") if decimal_comma else text
    write_text(caliscope / "recordings/walk/timestamps.csv", text)
    take = load_take(caliscope / "recordings/walk")
    assert (take.fps, take.frames.tolist()) == (20, [0, 1, 3, 4, 5])
    assert read_frame_numbers(take) == [[0, 0], [1, 1], [3, 2], [4, 3], [5, 4]]
    write_text(caliscope / "recordings/walk/timestamps.csv", "\n".join(text.split("\n")[:-3]))
    with pytest.raises(InputError, match="cam_1.mp4: 6 frames, but timestamps.csv has 4"):
        load_take(caliscope)


def test_panoptic_sequence_prefers_hd_footage(tmp_path):
    write_panoptic(build_ring_rig(("00_00", "00_01", "01_00", "01_01")), tmp_path)
    write_video(tmp_path / "vgaVideos/vga_01_01.mp4", fps=25)
    for name in ("00_00", "00_01"):
        write_video(tmp_path / f"hdVideos/hd_{name}.mp4")
        write_images(tmp_path / "hdImgs" / name, [3, 4], name=name + "_{:08}.jpg")
    take = load_take(tmp_path)
    assert ([c.name for c in take.cameras], len(take.frames)) == (["00_00", "00_01"], 6)
    shutil.rmtree(tmp_path / "hdVideos")
    take = load_take(tmp_path)
    assert (take.unit, take.fps, read_frame_numbers(take)) == ("cm", 29.97, [[3, 3], [4, 4]])


def get_x_values(take):
    return set(take.keypoints.points[:, 0, 0].tolist())


def assert_same_projection(camera, expected):
    np.testing.assert_allclose(camera.project(STANDING), expected.project(STANDING), atol=1e-6)


def test_panoptic_kinect_calibration_is_skipped_with_note(tmp_path):
    write_panoptic(build_ring_rig(("00_00", "00_01")), tmp_path)
    write_json(tmp_path / "kcalibration_171204_band1.json", {"sensors": []})
    for name in ("00_00", "00_01"):
        write_video(tmp_path / f"hdVideos/hd_{name}.mp4")
    assert load_take(tmp_path).notes == [
        "Calibration files not used: kcalibration_171204_band1.json."
    ]


def test_pose2sim_frame_rate_overrides_videos_unless_fps_is_given(pose2sim):
    write_text(pose2sim / "Trial_1/Config.toml", "[project]\nframe_rate = 240")
    with pytest.warns(FrameRateWarning, match="frame_rate = 240 .* 30 fps"):
        assert load_take(pose2sim / "Trial_1").fps == 240
    assert load_take(pose2sim / "Trial_1", fps=60).fps == 60
    write_text(pose2sim / "Trial_1/Config.toml", "[project]\nframe_rate = 'auto'")
    assert load_take(pose2sim / "Trial_1").fps == 30
    write_text(pose2sim / "Trial_1/Config.toml", "[project]\nframe_rate = '120'")
    assert load_take(pose2sim / "Trial_1").fps == 120
    write_text(pose2sim / "Trial_1/Config.toml", "[project]\nframe_rate = '120 Hz'")
    with pytest.raises(InputError, match="frame_rate must be a positive number, not '120 Hz'"):
        load_take(pose2sim / "Trial_1")


def test_pose2sim_frame_range_applies_unless_frames_are_given(pose2sim):
    text = "[project]\nframe_range = [2, 4]\nmulti_person = false"
    write_text(pose2sim / "Trial_1/Config.toml", text)
    take = load_take(pose2sim / "Trial_1")
    assert take.frames.tolist() == [2, 3]
    assert any("multi_person = false in Config.toml is not applied" in n for n in take.notes)
    assert load_take(pose2sim / "Trial_1", frames="0:2").frames.tolist() == [0, 1]


def test_find_takes_lists_nested_trials_without_results(pose2sim):
    (pose2sim / "P01").mkdir()
    (pose2sim / "Trial_2").rename(pose2sim / "P01/Trial_2")
    write_json(pose2sim / "results/run.json", {})
    for name in ("cam01", "cam02"):
        write_video(pose2sim / f"results/{name}.mp4", 1)
    write_json(pose2sim / "Trial_1/run.json", {"in_take": True})
    assert find_takes(pose2sim) == [pose2sim / "P01/Trial_2", pose2sim / "Trial_1"]
    assert find_takes(pose2sim / "Trial_1") == [pose2sim / "Trial_1"]


def test_input_paths_include_files_above_take(pose2sim):
    paths = load_take(pose2sim / "Trial_1").input_paths
    assert {path.relative_to(pose2sim).as_posix() for path in paths} == {
        "Config.toml",
        "calibration/Calib_scene.toml",
        *(f"Trial_1/videos/cam0{number}.mp4" for number in (1, 2)),
        *(f"Trial_1/pose/cam0{number}_json" for number in (1, 2)),
    }


def test_pose2sim_with_several_tomls_requires_calibration_option(pose2sim):
    shutil.copy(pose2sim / "calibration/Calib_scene.toml", pose2sim / "calibration/new.toml")
    with pytest.raises(InputError, match="several calibrations .*new.toml.* --calibration"):
        load_take(pose2sim / "Trial_1")


def test_size_converted_from_easymocap_does_not_scale_calibration(pose2sim):
    cameras = [
        replace(camera, matrix=camera.matrix * [[1, 1, 0.875], [1, 1, 0.875], [1, 1, 1]])
        for camera in build_ring_rig(("cam01", "cam02"))
    ]
    (pose2sim / "calibration/Calib_scene.toml").unlink()
    write_easymocap(cameras, pose2sim / "calibration")
    save_calibration(cameras, path := pose2sim / "calibration/Calib_easymocap.toml")
    path.write_text(
        path.read_text().replace("[64, 48]", str((2 * cameras[0].matrix[:2, 2]).tolist()))
    )
    take = load_take(pose2sim / "Trial_1", evidence="auto")
    assert take.cameras[0].size == (64, 48)
    assert_same_projection(take.cameras[0], cameras[0])
    assert "Calibration files not used: intri.yml." in take.notes


def test_qualisys_video_cameras_are_sorted_and_binned(pose2sim):
    cameras = build_ring_rig(("110", "5", "21"), size=(128, 96))
    (pose2sim / "calibration/Calib_scene.toml").unlink()
    write_qualisys(cameras, pose2sim / "calibration")
    text = (path := pose2sim / "calibration/Calib.qca.txt").read_text()
    for serial, model in (("110", "Miqus Hybrid"), ("5", "Oqus 700"), ("21", "Miqus VIDEO")):
        text = text.replace(f'serial="{serial}"', f'serial="{serial}" model="{model}"')
    path.write_text(text)
    write_text(pose2sim / "Trial_1/Config.toml", "[calibration.convert.qualisys]\nbinning_factor=2")
    take = load_take(pose2sim / "Trial_1", evidence="auto")
    assert any("21=cam01_json, 110=cam02_json" in note for note in take.notes)
    np.testing.assert_allclose(take.cameras[0].project(STANDING), cameras[2].project(STANDING) / 2)


@pytest.mark.parametrize(
    ("setting", "joint_count", "index", "expected"),
    [
        ("'HALPE_68'", 68, 17, "head_top"),
        ("'HALPE_136'", 136, 94, "left_hand_root"),
        ("'BODY_135'", 135, 19, "left_big_toe"),
        ("'MPII'", 15, 2, "right_shoulder"),
        ("'Animal'", 17, 7, "left_front_paw"),
        ("'Whole_body_wrist'", 133, 9, "left_wrist"),
        (
            "'CUSTOM'\n[pose.CUSTOM]\nname='Hip'\nid='None'\nchildren=[{name='Paw', id=1}]",
            2,
            1,
            "Paw",
        ),
        ("'BODY_25'", 26, 0, None),
    ],
)
def test_pose_model_names_joints(pose2sim, setting, joint_count, index, expected):
    write_text(pose2sim / "Trial_3/Config.toml", f"[pose]\npose_model = {setting}")
    for name in ("cam01", "cam02"):
        document = {"people": [{"pose_keypoints_2d": [10, 20, 1] * joint_count}]}
        write_json(pose2sim / f"Trial_3/pose/{name}_json/0.json", document)
    take = load_take(pose2sim / "Trial_3")
    assert (take.keypoints.joint_names or [None])[index] == expected
    assert any("does not name 26 joints" in note for note in take.notes) == (expected is None)


def test_pose2sim_images_are_paired_with_keypoints_by_index(pose2sim):
    for name in ("cam01", "cam02"):
        write_images(pose2sim / "Trial_3/videos" / name, [9, 10, 12], name="img{}.png")
        for index, frame in enumerate([9, 10, 12]):
            document = {"people": [{"pose_keypoints_2d": [frame, 20, 1]}]}
            write_json(pose2sim / f"Trial_3/pose/{name}_json/img{frame}_{index:06}.json", document)
    take = load_take(pose2sim / "Trial_3", evidence="auto")
    assert take.frames.tolist() == [0, 1, 2]
    assert read_frame_numbers(take) == take.keypoints.points[:, 0, 0].reshape(3, 2).tolist()


def test_anipose_calibration_directory_is_configurable(anipose):
    with (anipose / "config.toml").open("a") as file:
        file.write("\n[pipeline]\ncalibration_results = 'cameras'")
    (anipose / "day1/calibration").rename(anipose / "day1/cameras")
    assert len(load_take(anipose / "day1", trial="A_reach1").cameras) == 2


@pytest.mark.parametrize("pattern", ["_([A-Z])$", "_([AB])"])
def test_anipose_predictions_suffix_is_removed_before_cam_regex(tmp_path, pattern):
    write_text(tmp_path / "config.toml", f"[triangulation]\ncam_regex = '{pattern}'")
    save_calibration(build_ring_rig("AB"), tmp_path / "calibration.toml")
    for name in "AB":
        write_video(tmp_path / f"videos-raw/reach_{name}.avi")
        write_csv(tmp_path / f"pose-2d/reach_{name}.predictions.csv", 11)
    assert get_x_values(load_take(tmp_path)) == {11}


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def write_crop(path, is_cropped=True):
    data = {"cropping": is_cropped, "cropping_parameters": [8, 40, 4, 44]}
    path.write_bytes(pickle.dumps({"data": data | {"config": Payload(path.parent / "executed")}}))


@pytest.fixture
def video_take(tmp_path):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    for name in ("cam1", "cam2"):
        write_video(tmp_path / f"videos/{name}.mp4")
    return tmp_path


@pytest.mark.parametrize("suffix", ["", "_filtered", "_el", "_el_filtered"])
def test_deeplabcut_crop_origin_is_added(video_take, suffix):
    for name in ("cam1", "cam2"):
        write_csv(video_take / f"videos/{name}DLC_resnet50{suffix}.csv", 11)
        write_crop(video_take / f"videos/{name}DLC_resnet50_meta.pickle", name == "cam1")
    take = load_take(video_take)
    assert take.keypoints.points[:2, 0, :2].tolist() == [[19, 24], [11, 20]]
    assert take.notes == ["The origins of DeepLabCut's crops are added: cam1 (8, 4)."]
    assert video_take / "videos/cam1DLC_resnet50_meta.pickle" in take.input_paths
    assert not (video_take / "videos/executed").exists()


@pytest.mark.parametrize("pickle_name", ["A_reach1_B.pickle", "A_reach1_B_meta.pickle"])
def test_anipose_offset_is_applied_once(anipose, pickle_name):
    with (anipose / "config.toml").open("a") as file:
        file.write("\n[cameras.B]\noffset = [8, 4, 32, 40]")
    write_crop(anipose / "day1/pose-2d" / pickle_name)
    take = load_take(anipose / "day1", trial="A_reach1")
    assert take.keypoints.points[1, 0, :2].tolist() == [19, 24]
    assert_same_projection(take.cameras[1], build_ring_rig("AB")[1])


@pytest.mark.parametrize(
    ("table", "by_products"),
    [
        ("DLC_net.csv", "DLC_net_full.mp4 DLC_net_skeleton.h5 DLC_net_el.h5 DLC_net_ctd.h5"),
        ("DLC_net_bx.csv", "DLC_net_bx_skeleton.csv DLC_net_bx_id_labeled.mp4"),
        (
            "_superanimal_bird.csv",
            "_superanimal_bird_before_adapt.json _superanimal_bird_labeled_after_adapt.mp4",
        ),
        (".csv", ""),
    ],
)
def test_one_table_per_camera_is_read_beside_videos(video_take, table, by_products):
    for name in ("cam1", "cam2"):
        write_csv(video_take / f"videos/{name}{table}", 11)
        for by_product in by_products.split():
            write_text(video_take / f"videos/{name}{by_product}", "unreadable")
    assert get_x_values(load_take(video_take, evidence="auto")) == {11}


@pytest.mark.parametrize("path", ["detections/cam1.csv", "keypoints/cam1.npy", "videos/cam1.csv"])
def test_unused_keypoints_raise_warning_if_run_is_on_footage(video_take, path):
    write_csv(video_take / path, 11)
    with pytest.warns(UnusedFileWarning, match=f"on footage: {path}"):
        assert load_take(video_take, evidence="auto").keypoints is None
    assert load_take(video_take, evidence="pixels").notes == []


def test_unused_files_are_named_in_notes(video_take):
    for directory in ("pose-2d", "pose-2d-filtered"):
        for name in ("cam1", "cam2"):
            write_csv(video_take / directory / f"{name}.csv", 11)
    save_calibration(build_ring_rig(), video_take / "calibration/old.toml")
    write_text(video_take / "config.yaml", "")
    write_text(video_take / "videos/timestamps.csv", "frame,seconds\n0,0.0")
    assert load_take(video_take).notes == [
        "Calibration files not used: calibration/old.toml.",
        "Settings files not used: config.yaml, videos/timestamps.csv.",
        "Keypoint files not used: pose-2d-filtered/cam1.csv, pose-2d-filtered/cam2.csv.",
    ]


def test_sleap_anipose_session_reads_proofread_export(tmp_path):
    h5py = pytest.importorskip("h5py")
    save_calibration(build_ring_rig(("back", "side")), tmp_path / "calibration.toml")
    for x, name in ((11, "back"), (12, "side")):
        write_video(tmp_path / name / "mouse-0000.mp4")
        write_video(tmp_path / name / "calibration_images/board.mp4", 1)
        for unread in ("mouse.predictions.slp", "mouse.analysis.h5"):
            write_text(tmp_path / name / unread, "unreadable")
        with h5py.File(tmp_path / name / "mouse.proofread.slp.analysis.h5", "w") as file:
            file["tracks"], file["point_scores"] = np.full((1, 2, 1, 6), x), np.ones((1, 1, 6))
            file["node_names"] = [b"nose"]
    take = load_take(tmp_path, evidence="auto")
    assert take.keypoints.points[:2, 0, 0].tolist() == [11, 12] and read_frame_numbers(take)[5] == [
        5,
        5,
    ]


def test_opencap_session_is_read(tmp_path):
    for camera in (cameras := build_ring_rig(("Cam0", "Cam2"), distortion=[0.1, 0, 0, 0, 0.01])):
        directory = tmp_path / "Videos" / camera.name
        for trial in ("neutral", "walk"):
            write_video(directory / f"InputMedia/{trial}/{trial}.mov")
            write_video(directory / f"InputMedia/{trial}/{trial}_sync.mp4", 2)
        (directory / "OutputPkl_default/walk").mkdir(parents=True)
        records = [[{"person_id": [0], "pose_keypoints_2d": [11, 20, 1]}]] * 6
        (directory / "OutputPkl_default/walk/walk_rotated_pp.pkl").write_bytes(
            pickle.dumps(records)
        )
        values = {
            "intrinsicMat": camera.matrix,
            "distortion": camera.distortion[None],
            "rotation": camera.rotation,
            "translation": camera.translation[:, None],
            "imageSize": np.array([[48.0], [64.0]]),
        }
        (directory / "cameraIntrinsicsExtrinsics.pickle").write_bytes(pickle.dumps(values))
    with pytest.raises(InputError, match=r"several trials \(neutral, walk\)"):
        load_take(tmp_path)
    take = load_take(tmp_path, trial="walk", evidence="auto")
    assert (take.unit, take.fps, get_x_values(take), read_frame_numbers(take)[5]) == (
        "mm",
        30,
        {11},
        [5, 5],
    )
    assert_same_projection(take.cameras[1], cameras[1])
    (directory / "cameraIntrinsicsExtrinsics.pickle").write_bytes(
        pickle.dumps(Payload(tmp_path / "x"))
    )
    with pytest.raises(InputError, match=r"refers to \w+.mkdir"):
        load_calibration(tmp_path)


def test_real_opencap_session_is_read(data_root):
    take = load_take(data_root / "formats/opencap", fps=60)
    assert [(c.name, c.size) for c in take.cameras] == [
        ("Cam1", (720, 1280)),
        ("Cam3", (720, 1280)),
    ]
    assert take.keypoints.points.shape[1] == 25 and take.unit == "mm"


@pytest.mark.parametrize(
    "lines", ["", '\nrotation = "null"\ntranslation = "null"', "\nignore = true"]
)
def test_caliscope_camera_without_pose_is_skipped_with_its_video(caliscope, lines):
    with (caliscope / "camera_array.toml").open("a") as file:
        file.write(lines)
    write_video(caliscope / "recordings/walk/cam_2.mp4")
    take = load_take(caliscope)
    assert [camera.name for camera in take.cameras] == ["0", "1"]
    assert any(note.endswith("gives it no pose: cam_2.mp4.") for note in take.notes)


def test_camera_without_pose_is_loaded_unless_pose_is_required(caliscope):
    with (caliscope / "camera_array.toml").open("a") as file:
        file.write('\ndistortions = [0, 0, 0, 0]\nrotation = "null"')
    write_video(caliscope / "recordings/walk/cam_2.mp4")
    camera = load_take(caliscope, require_pose=False).cameras[2]
    assert (camera.focal, camera.extrinsic.tolist()) == (64, np.eye(3, 4).tolist())


def test_caliscope_calibration_without_any_pose_is_rejected(data_root):
    with pytest.raises(InputError, match="every camera .* has no rotation and translation"):
        load_calibration(data_root / "formats/caliscope_toml/camera_array_unplaced.toml")


@pytest.mark.parametrize("degrees", [90, 180])
def test_caliscope_calibration_is_rotated_by_rotation_tag(caliscope, degrees):
    set_rotation_tag(caliscope / "recordings/walk/cam_0.mp4", degrees)
    x, y = build_ring_rig("ab")[0].project(STANDING).T
    expected = (47 - y, x) if degrees == 90 else (63 - x, 47 - y)
    np.testing.assert_allclose(load_take(caliscope).cameras[0].project(STANDING).T, expected)


def test_caliscope_0_6_workspace_is_paired_by_frame_time_history(tmp_path):
    save_calibration(build_ring_rig("01"), path := tmp_path / "config.toml")
    path.write_text(
        path.read_text().replace('name = "0"', "port = 0").replace('name = "1"', "port = 1")
    )
    ticks = {0: [0, 1, 2, 3, 4, 5], 1: [0.1, 1.1, 3.1, 4.1, 5.1, 6.1]}
    rows = "".join(f"0,{port},0,{tick / 20}\n" for port in ticks for tick in ticks[port])
    header = "sync_index,port,frame_index,frame_time\n"
    write_text(tmp_path / "recordings/walk/frame_time_history.csv", header + rows)
    for port in ticks:
        write_video(tmp_path / f"recordings/walk/port_{port}.mp4")
    take = load_take(tmp_path)
    assert (take.fps, read_frame_numbers(take)) == (20, [[0, 0], [1, 1], [3, 2], [4, 3], [5, 4]])


@pytest.mark.parametrize(
    ("names", "expected_name"),
    [
        (["day/run_cam2.mp4", "day/run_cam1.mp4"], "day-run"),
        (["day/videos/b.mp4", "day/videos/a.mp4"], "day"),
        (["day/cam2/run.mp4", "day/cam1/run.mp4"], "day-run"),
    ],
)
def test_video_files_are_paired_by_name_or_else_in_given_order(tmp_path, names, expected_name):
    save_calibration(build_ring_rig(("cam2", "cam1")), tmp_path / "rig.toml")
    for frame_count, name in zip((2, 1), names, strict=True):
        write_video(tmp_path / name, frame_count)
    take = load_take([tmp_path / name for name in names], tmp_path / "rig.toml")
    assert (take.name, read_frame_numbers(take, [1])) == (expected_name, [[None, 1]])


def test_uncalibrated_take_names_cameras_after_files(anipose):
    shutil.rmtree(anipose / "day1/calibration")
    take = load_uncalibrated_take(anipose, trial="A_reach1")
    assert [(camera.name, camera.size) for camera in take.cameras] == [(n, (64, 48)) for n in "AB"]
