import json

import numpy as np
import pytest
from takes import write_json

import mvps
from mvps.run import main
from mvps.synthetic.detections import crowd_scene, keypoint_take


def write_keypoints(directory, frame_count, offsets=(0, 0, 0)):
    """A take without a calibration; return the true poses."""
    take, truth = keypoint_take(crowd_scene(1, 3, frame_count, fps=12))
    keypoints = take.keypoints
    for view, (camera, offset) in enumerate(zip(take.cameras, offsets, strict=True)):
        results = [
            {"image_id": int(frame + offset), "keypoints": np.nan_to_num(points).ravel().tolist()}
            for frame, points, index in zip(
                keypoints.frame, keypoints.points, keypoints.view, strict=True
            )
            if index == view
        ]
        write_json(directory / f"keypoints/{camera.name}.json", results)
    return truth


def test_take_without_calibration_calibrates_itself(tmp_path, capsys):
    take, output = tmp_path / "walk", tmp_path / "result"
    truth = write_keypoints(take, 80, (0, 5, 0))
    options = "--fps 12 --keypoint-size 1920x1080 --frames 20:40".split()
    assert main([str(take), "--out", str(output), *options]) == 0
    assert "The scale is assumed" in capsys.readouterr().out
    poses = mvps.load_poses(output / "poses.npz")
    assert poses.frame.tolist() == [*range(20, 40)]
    heights = poses.joints[..., 2] - truth.in_frames(poses.frame).joints[..., 2]
    assert np.nanmedian(np.abs(heights)) < 0.08
    with pytest.warns(mvps.ResultWarning, match="calibration.toml: The scale is assumed"):
        cameras = mvps.load_take(take, output / "calibration.toml", fps=12).cameras
    assert cameras[0].size == (1920, 1080) and (output / "calibration.html").exists()

    assert main([str(output), "--smooth", "none", "--export", "trc"]) == 0
    record = json.loads((output / "run.json").read_text())
    codes = [reason["code"] for reason in record["quality"]["reasons"]]
    assert record["verdict"] == "doubtful" and codes.count("self_calibration") == 1
    np.testing.assert_allclose(record["rig"][1]["matrix"], cameras[1].matrix)
    assert (output / "calibration.toml").exists()


@pytest.mark.parametrize(
    ("options", "message"), [([], "too little motion"), (["--unit", "mm"], "no calibration: add")]
)
def test_take_that_cannot_calibrate_itself_is_refused(tmp_path, capsys, options, message):
    write_keypoints(tmp_path / "walk", 2)
    assert main([str(tmp_path / "walk"), "--out", str(tmp_path / "result"), *options]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "result/run.json").exists()
