"""Long takes in temporary files, here with very small blocks."""

import pickle
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvps
from mvps.runtime import disk_arrays
from mvps.runtime.disk_arrays import DiskArrayBuilder, copy_rows_to_disk, read_rows
from mvps.synthetic.detections import Faults, crowd_scene, keypoint_take

POINTS = np.random.default_rng(0).uniform([2, 2, 0.1], [40, 40, 1], (60, 4, 3)).astype("f4")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(disk_arrays, "BLOCK", 500)


@given(st.lists(st.integers(0, 60)), st.lists(st.integers(0, 59)))
def test_rows_round_trip_through_disk(cuts, rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk_arrays, "BLOCK", 500)
        gathered, rows = DiskArrayBuilder(np.empty(0)), np.array(rows, int)
        for part in np.split(POINTS, sorted(cuts)):
            gathered.add(part)
        array = gathered.array()
        array[7] = 0  # a change must outlast its page's release
        expected = np.where(np.arange(60)[:, None, None] == 7, 0, POINTS)
        np.testing.assert_array_equal(read_rows(array, rows), expected[rows], strict=True)
        np.testing.assert_array_equal(copy_rows_to_disk(array[:, 1:], rows), expected[rows, 1:])
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_iterating_long_keypoints_keeps_memory_bounded():
    def resident():
        return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    points = np.broadcast_to(np.ones((250, 3), "f4"), (30_000, 250, 3))
    before, rows = resident(), np.arange(len(points))
    keypoints = mvps.Keypoints(points, rows % 10_000, rows // 10_000)
    for frames in np.split(np.arange(10_000), 100):
        assert keypoints.in_frames(frames)[0].shape == (300, 250, 3)
    assert resident() - before < points.nbytes / 3


def test_missing_temporary_directory_raises_input_error(small_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(mvps.InputError, match=r"temporary files in .*gone: .*set TMPDIR"):
        copy_rows_to_disk(POINTS, np.arange(60))


def test_block_size_does_not_change_the_poses(monkeypatch):
    def estimate():
        take = keypoint_take(crowd_scene(2, 4, 90, come_and_go=True), faults=Faults(swap=0.4))[0]
        return mvps.estimate(take, adapt="none", diagnose=False)

    for name, value in (("CHUNK_FRAMES", 30), ("CHUNK_SECONDS", 1)):
        monkeypatch.setattr(f"mvps.inference.chunks.{name}", value)
    whole = estimate()
    monkeypatch.setattr(disk_arrays, "BLOCK", 3000)
    parts = estimate()
    for name in ("joints", "confidence", "frame", "person"):
        np.testing.assert_array_equal(getattr(parts, name), getattr(whole, name))
