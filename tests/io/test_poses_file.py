import numpy as np
import pytest
from rigs import build_standing_poses

from mvps import InputError, load_poses, save_poses
from mvps.io.files import write_files

MINIMAL_KEYS = {"joints": np.ones((2, 1, 3)), "frame": [3, 4], "joint_names": ["nose"]}


@pytest.mark.parametrize("row_count", [0, 3])
def test_poses_round_trip(tmp_path, row_count):
    poses = build_standing_poses(np.arange(row_count), np.arange(row_count) + 7)
    poses.joints[:1, 0] = np.nan
    save_poses(poses, tmp_path / "poses.npz")
    np.testing.assert_equal(vars(load_poses(tmp_path / "poses.npz")), vars(poses))
    assert np.load(tmp_path / "poses.npz", allow_pickle=False)["format_version"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["poses.npz"]


def test_reference_requires_only_minimal_keys(tmp_path):
    np.savez(tmp_path / "truth.npz", **MINIMAL_KEYS)
    truth = load_poses(tmp_path / "truth.npz")
    assert (truth.person.tolist(), truth.confidence.tolist()) == ([0, 0], [[1], [1]])
    assert truth.unit == "m"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2 needs a newer mvps"),
        ({"joint_names": ["a", "b"]}, r"joints has shape \(2, 1, 3\)"),
        ({"frame": [3, 3]}, "a person is in one frame twice"),
        ({"frame": [0.04, 0.08]}, "frame numbers must be integers"),
        ({"joints": np.array([{}, {}])}, "not a poses file: Object arrays"),
    ],
)
def test_invalid_file_error_names_file_and_cause(tmp_path, change, message):
    np.savez(tmp_path / "truth.npz", **MINIMAL_KEYS | change)
    with pytest.raises(InputError, match=f"truth.npz: {message}"):
        load_poses(tmp_path / "truth.npz")


def test_info_and_expected_error_round_trip_without_absolute_paths(tmp_path):
    poses = build_standing_poses([0], [0])
    poses.expected_error = np.full(poses.confidence.shape, 0.5, np.float32)
    poses.info = {
        "up": np.array([0, 0, 1]),
        "model": tmp_path / "model.npz",
        "notes": [r"Read /home/Jo Doe/a.mp4 and C:\Users\jo\b.mp4 at 1/2 size, from videos/c.mp4."],
        "object": print,
    }
    save_poses(poses, tmp_path / "poses.npz")
    loaded = load_poses(tmp_path / "poses.npz")
    assert loaded.info == {
        "up": [0, 0, 1],
        "model": "model.npz",
        "notes": ["Read a.mp4 and b.mp4 at 1/2 size, from videos/c.mp4."],
        "object": None,
    }
    np.testing.assert_array_equal(loaded.select([0]).expected_error, poses.expected_error)


def test_write_removes_abandoned_temporary_file_but_not_active_one(tmp_path):
    (tmp_path / ".poses.npz.0123abcd").touch()
    (tmp_path / ".poses.npz.backup").touch()
    path = tmp_path / "poses.npz"
    write_files({path: lambda _: save_poses(build_standing_poses([0], [0]), path)})
    assert sorted(entry.name for entry in tmp_path.iterdir()) == [".poses.npz.backup", "poses.npz"]
