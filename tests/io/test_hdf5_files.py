"""DeepLabCut's and SLEAP's files, written by pandas and sleap-io themselves."""

import os
import pickle
import random
import sys

import numpy as np
import pytest
from rigs import build_ring_rig

from mvps import InputError, load_take, save_calibration

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

NAMES = "tête", "paw"
POINTS = np.random.default_rng(0).uniform([2, 2, 0.1], [40, 40, 1], (3, 2, 2, 3)).astype("f4")
POINTS[1, 0, 1] = np.nan  # frames, animals, joints
FRAMES = [4, 5, 7]


@pytest.fixture
def take_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("mvps.io.hdf5._BATCH_CELLS", 10)  # so that tables are read in batches
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    (tmp_path / "pose-2d").mkdir()
    return tmp_path


def write_deeplabcut(take_directory, table_format="table", animals=("b", "a")):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("tables")
    levels = {"scorer": ["net"], "individuals": animals, "bodyparts": NAMES}
    levels = {k: v for k, v in levels.items() if v} | {"coords": ["x", "y", "likelihood"]}
    columns = pandas.MultiIndex.from_product(levels.values(), names=levels)
    table = pandas.DataFrame(POINTS[:, : len(animals) or 1].reshape(3, -1), FRAMES, columns)
    table = table.astype({columns[1]: float})  # which pandas stores in a block of its is_first_view
    for camera in ("cam1", "cam2"):
        table.to_hdf(
            take_directory / f"pose-2d/{camera}.h5", key="df_with_missing", format=table_format
        )
    return take_directory / "pose-2d/cam1.h5"


def build_sleap_labels():
    sleap = pytest.importorskip("sleap_io")
    skeleton, video = sleap.Skeleton(list(NAMES)), sleap.Video("gone.mp4", open_backend=False)
    tracks = [sleap.Track("a"), sleap.Track("b")]

    def build_instance(points, track):
        return sleap.PredictedInstance.from_numpy(
            points[:, :2], skeleton, point_scores=points[:, 2], score=1.0, track=track
        )

    frames = [
        sleap.LabeledFrame(video, frame, list(map(build_instance, animals, tracks)))
        for frame, animals in zip(FRAMES, POINTS, strict=True)
    ]
    return sleap, sleap.Labels(frames)


def assert_keypoints_equal(take_directory, points):
    keypoints = load_take(take_directory).keypoints
    is_first_view = keypoints.view == 0
    assert keypoints.joint_names == NAMES
    assert keypoints.frame[is_first_view].tolist() == np.repeat(FRAMES, points.shape[1]).tolist()
    expected = np.where(np.isnan(points), [np.nan, np.nan, 0], points)
    np.testing.assert_allclose(keypoints.points[is_first_view], expected.reshape(-1, 2, 3))


@pytest.mark.parametrize("table_format", ["table", "fixed"])
@pytest.mark.parametrize("animals", [(), ("b", "a")])
def test_deeplabcut_table_is_read(take_directory, table_format, animals):
    write_deeplabcut(take_directory, table_format, animals)
    assert_keypoints_equal(take_directory, POINTS[:, : len(animals) or 1])


def test_mutated_column_names_are_read_or_raise_input_error(take_directory):
    h5py, path, rng = (
        pytest.importorskip("h5py"),
        write_deeplabcut(take_directory),
        random.Random(0),
    )
    original, rejected_count = path.read_bytes(), 0
    for _ in range(60):
        path.write_bytes(original)
        owner, key = rng.choice(
            [(".", "info"), (".", "non_index_axes"), ("table", "values_block_0_kind")]
        )
        with h5py.File(path, "r+") as file:
            attributes = file["df_with_missing"][owner].attrs
            data = bytearray(attributes[key])
            data[rng.randrange(len(data))] = rng.choice(data)
            attributes[key] = np.bytes_(bytes(data))
        try:
            assert load_take(take_directory).frames.tolist() == FRAMES
        except InputError as error:
            assert "cam1.h5" in str(error)
            rejected_count += 1
    assert rejected_count > 10


def test_pickled_attribute_is_not_executed(take_directory):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(take_directory / "ran"),)

    with pytest.importorskip("h5py").File(write_deeplabcut(take_directory), "r+") as file:
        file["df_with_missing"].attrs["info"] = np.bytes_(pickle.dumps(Payload(), 0))
    with pytest.raises(InputError, match=r"cam1.h5: refers to \w+.mkdir"):
        load_take(take_directory)
    assert not (take_directory / "ran").exists()


@pytest.mark.parametrize("suffix", [".mp4.predictions.slp", ".analysis.h5", ".h5"])
def test_sleap_file_is_read(take_directory, suffix):
    sleap, labels = build_sleap_labels()
    save = sleap.save_slp if suffix.endswith(".slp") else sleap.save_analysis_h5
    for camera in ("cam1", "cam2"):
        save(labels, str(take_directory / f"pose-2d/{camera}{suffix}"))
    assert_keypoints_equal(take_directory, POINTS)


def test_sleap_correction_overrides_prediction_and_export(take_directory):
    sleap, labels = build_sleap_labels()
    sleap.save_analysis_h5(labels, str(take_directory / "pose-2d/cam1.000_cam1.analysis.h5"))
    prediction, expected = labels[0].instances[0], POINTS.copy()
    expected[0, 0] = 9, 9, 1
    correction = sleap.Instance.from_numpy(
        expected[0, 0, :, :2], prediction.skeleton, prediction.track
    )
    labels[0].instances.append(correction)
    for camera in ("cam1", "cam2"):
        sleap.save_slp(labels, str(take_directory / f"pose-2d/{camera}.slp"))
    assert_keypoints_equal(take_directory, expected)
    labels.append(sleap.LabeledFrame(sleap.Video("other.mp4", open_backend=False), 0, [correction]))
    sleap.save_slp(labels, str(take_directory / "pose-2d/cam2.slp"))
    with pytest.raises(InputError, match="cam2.slp: contains 2 videos"):
        load_take(take_directory)


def test_untracked_sleap_correction_overrides_source_prediction(take_directory):
    sleap, labels = build_sleap_labels()
    for instance in labels[2].instances:
        instance.track = None
    prediction, expected = labels[2].instances[1], POINTS.copy()
    expected[2] = [[9, 9, 1], [np.nan] * 3], POINTS[2, 0]
    correction = sleap.Instance.from_numpy(
        np.full((2, 2), 9.0), prediction.skeleton, from_predicted=prediction
    )
    correction.points["visible"][1] = False
    labels[2].instances.append(correction)
    for camera in ("cam1", "cam2"):
        sleap.save_slp(labels, str(take_directory / f"pose-2d/{camera}.slp"))
    assert_keypoints_equal(take_directory, expected)


@pytest.mark.parametrize("has_attributes", [True, False])
def test_sleap_analysis_accepts_any_axis_order(take_directory, has_attributes):
    sleap, labels = build_sleap_labels()
    for path in (
        take_directory / "pose-2d/cam1.analysis.h5",
        take_directory / "pose-2d/cam2.analysis.h5",
    ):
        sleap.save_analysis_h5(labels, str(path), preset="standard" if has_attributes else "matlab")
        with pytest.importorskip("h5py").File(path, "r+") as file:
            for owner in (
                () if has_attributes else (file, file["tracks"])
            ):  # as SLEAP's is_first_view export
                owner.attrs.clear()
    assert_keypoints_equal(take_directory, POINTS)


def test_truncated_file_error_names_file(take_directory):
    path = write_deeplabcut(take_directory)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="cam1.h5: cannot be read: .*truncated"):
        load_take(take_directory)


@pytest.mark.parametrize(("name", "extra"), [("cam1.h5", "deeplabcut"), ("cam1.slp", "sleap")])
def test_missing_dependency_error_names_extra(take_directory, monkeypatch, name, extra):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (take_directory / "pose-2d" / name).touch()
    with pytest.raises(InputError, match=rf'{name}: h5py .* pip install "\.\[{extra}\]"'):
        load_take(take_directory)
