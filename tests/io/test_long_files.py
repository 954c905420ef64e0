"""Long keypoint files are read in batches, here very small ones."""

import json

import numpy as np
import pytest
from rigs import build_ring_rig

import mvps

POINTS = np.random.default_rng(0).uniform([2, 2, 0.1], [40, 40, 1], (60, 4, 3)).astype("f4")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for name in ("runtime.disk_arrays.BLOCK", "io.coco._CHUNK_BYTES", "io.deeplabcut._BATCH_CELLS"):
        monkeypatch.setattr(f"mvps.{name}", 100)


def load_points(directory, suffix, text):
    mvps.save_calibration(build_ring_rig(("cam1", "cam2")), directory / "calibration.toml")
    (directory / "keypoints").mkdir(exist_ok=True)
    for camera in ("cam1", "cam2"):
        (directory / "keypoints" / f"{camera}{suffix}").write_text(text)
    keypoints = mvps.load_take(directory).keypoints
    assert keypoints.frame[::2].tolist() == list(range(60))
    return keypoints.points[::2]


@pytest.mark.parametrize("indent", [None, 2])
def test_coco_file_is_split_only_between_detections(tmp_path, indent):
    decoys = {"note": '"}, {"', "boxes": [{"a": 1}, {"b": 2}]}
    results = [{**decoys, "image_id": n, "keypoints": p.tolist()} for n, p in enumerate(POINTS)]
    text = json.dumps(results, indent=indent)
    np.testing.assert_array_equal(load_points(tmp_path, ".json", text), POINTS)
    position = f"line {len(text.splitlines())} column {len(text.splitlines()[-1])}"
    with pytest.raises(mvps.InputError, match=f"cam1.json: not valid JSON.* {position}"):
        load_points(tmp_path, ".json", text[:-1] + "x")


def test_csv_batches_keep_values_and_line_numbers(tmp_path):
    head = ["bodyparts," + ",".join(np.repeat(list("abcd"), 3)), "coords" + ",x,y,likelihood" * 4]
    rows = [[str(n), *map(str, points.ravel())] for n, points in enumerate(POINTS)]
    expected = POINTS.copy()
    for row, missing in ((3, ""), (20, "NA"), (33, "nan"), (59, "")):
        rows[row][-6:], expected[row, 2:] = [missing] * 6, (np.nan, np.nan, 0)
    rows[45][1] = "+" + rows[45][1]
    text = "\n".join(head + [",".join(row) for row in rows])
    np.testing.assert_array_equal(load_points(tmp_path, ".csv", text), expected)
    with pytest.raises(mvps.InputError, match="cam1.csv: line 53: '5e1' is not a frame number"):
        load_points(tmp_path, ".csv", text.replace("\n50,", "\n5e1,"))
