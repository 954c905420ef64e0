import numpy as np
import pytest
from rigs import STANDING, build_ring_rig
from scipy.io import savemat
from takes import decode_frame_number, write_images

from mvps import InputError, load_dataset, load_lsp, load_truth, save_calibration
from mvps.core.skeleton import BODY14, UPPER_BODY, select_joints
from mvps.datasets.cooking import score_cameras

UPPER = select_joints(STANDING, BODY14.joints, UPPER_BODY.joints)


@pytest.fixture
def shelf(tmp_path):
    directory = tmp_path / "Shelf"
    (directory / "Calibration").mkdir(parents=True)
    for i, camera in enumerate(build_ring_rig()):
        np.savetxt(directory / f"Calibration/P{i}.txt", camera.matrix @ camera.extrinsic)
        write_images(directory / f"Camera{i}", [298, 299, 300, 600, 601], name="img_{:06}.png")
    actors = np.empty((1, 2), object)
    for actor, frames in enumerate([(299, 300, 601), (600,)]):
        actors[0, actor] = np.empty((602, 1), object)
        for frame in range(602):
            actors[0, actor][frame, 0] = STANDING + actor if frame in frames else np.empty((1, 0))
    savemat(directory / "actorsGT.mat", {"actor3D": actors})
    return directory


def test_shelf_splits_are_disjoint(shelf, monkeypatch):
    monkeypatch.setenv("MVPS_DATA", str(shelf.parent))
    take, truth = load_dataset("shelf", views="0,2"), load_truth("shelf")
    assert [camera.name for camera in take.cameras] == ["Camera0", "Camera2"]
    assert (take.frames.tolist(), take.unit) == ([300, 600], "m")
    assert (truth.frame.tolist(), truth.person.tolist()) == ([300, 600], [0, 1])
    np.testing.assert_allclose(truth.joints, [STANDING, STANDING + 1])
    assert load_dataset("shelf", frames="0:301").frames.tolist() == [298, 299, 300]
    assert load_dataset("shelf", split="train").frames.tolist() == [299, 601]
    assert load_truth("shelf", split="train", frames="0:601").frame.tolist() == [299]


def test_footage_loads_without_labels(shelf):
    (shelf / "actorsGT.mat").write_text("corrupt")
    assert len(load_dataset("shelf", shelf).frames) == 2
    with pytest.raises(InputError, match="actorsGT.mat: not a MATLAB file"):
        load_truth("shelf", shelf)


def write_cooking(directory, names, data="data", order=range(12)):
    cameras = build_ring_rig(("cam1", "cam2"))
    save_calibration(
        [camera.scaled(100) for camera in cameras], directory / "calibration.toml", "cm"
    )
    for camera in cameras:
        camera_directory = directory / camera.name / data
        (camera_directory / "gt_poses").mkdir(parents=True)
        for i, name in enumerate(names):
            write_images(camera_directory / "images", [i], name=f"img_{name}.jpg")
            pose = camera.project(UPPER + 0.1 * i)[order] + 1
            savemat(camera_directory / f"gt_poses/pose_{name}.mat", {"pose": pose})


@pytest.mark.parametrize(
    ("names", "frames"), [(["7_15", "8_90"], [15, 90]), (["7_15", "8_15"], [7000015, 8000015])]
)
def test_cooking_frames_and_labels_are_loaded(tmp_path, names, frames):
    write_cooking(tmp_path, names)
    take, truth = load_dataset("cooking", tmp_path), load_truth("cooking", tmp_path)
    assert take.frames.tolist() == truth.frame.tolist() == frames
    assert [decode_frame_number(images[1]) for images in take.images()] == [0, 1]
    assert (take.continuous, take.unit) == (False, "cm")
    np.testing.assert_allclose(truth.joints, [UPPER, UPPER + 0.1], atol=1e-6)
    scores = score_cameras(truth.in_frames(frames[:1]), tmp_path, "upper", take.frames)
    assert {name: pcp["mean"] for name, pcp in scores.items()} == {"cam1": 50, "cam2": 50}


def test_cooking_head_joint_order_is_detected(tmp_path):
    write_cooking(tmp_path, ["000001"], "data/train_data", [*range(10), 11, 10])
    assert load_dataset("cooking", tmp_path, "train").frames.tolist() == [1]
    np.testing.assert_allclose(load_truth("cooking", tmp_path, "train").joints, [UPPER], atol=1e-6)


def test_missing_dataset_error_names_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MVPS_DATA", raising=False)
    with pytest.raises(InputError, match=r"campar.in.tum.de.* \$MVPS_DATA/CampusSeq1"):
        load_dataset("campus")
    with pytest.raises(InputError, match="lsp was not found: get it from"):
        load_lsp()


def test_lsp_coordinates_are_zero_based(tmp_path):
    labels = np.ones((3, 14, 2))
    labels[0], labels[2, 1:] = 11, 0
    savemat(tmp_path / "joints.mat", {"joints": labels})
    write_images(tmp_path / "images", [1, 2], name="im{:04}.jpg")
    first, second = load_lsp(tmp_path)
    assert (decode_frame_number(first.image), decode_frame_number(second.image)) == (1, 2)
    assert (first.joints[0].tolist(), np.flatnonzero(first.hidden).tolist()) == ([10, 0], [0])


@pytest.mark.parametrize(("name", "frames", "joints"), [("shelf", 301, 25), ("campus", 121, 17)])
def test_real_labels_project_onto_keypoints(data_root, name, frames, joints):
    take, truth = load_dataset(name, data_root), load_truth(name, data_root)
    keypoints = take.keypoints
    assert (len(take.frames), keypoints.points.shape[1]) == (frames, joints)
    for view, camera in enumerate(take.cameras):
        residuals = []
        for frame, ankle in zip(truth.frame, camera.project(truth.joints[:, 0]), strict=True):
            pixels = keypoints.points[(keypoints.frame == frame) & (keypoints.view == view), :, :2]
            residuals += [np.nanmin(np.linalg.norm(pixels - ankle, axis=-1))] if len(pixels) else []
        assert np.percentile(residuals, 25) < 0.02 * camera.focal
