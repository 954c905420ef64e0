import json
from dataclasses import replace

import numpy as np
from walkers import NAMES, build_cameras, build_take, simulate_detections, simulate_walker

from mvps.core.poses import Poses
from mvps.evidence.keypoints.human import SKELETONS
from mvps.export.keypoints import convert_to_body25, plan_keypoints
from mvps.export.request import ExportRequest
from mvps.io.files import write_files
from mvps.runtime.progress import Progress

BODY25 = SKELETONS["body25"].joints


def export_keypoints(take, directory):
    poses = Poses(np.empty((0, 17, 3)), np.empty((0, 17)), [], [], NAMES, take.fps)
    writers = plan_keypoints(ExportRequest(poses, np.eye(3)[2], "poses", lambda: take, Progress()))
    write_files({directory / name: write for name, write in writers.items()})


def test_each_view_and_frame_becomes_an_openpose_file(tmp_path):
    rig = build_cameras(2)
    points = simulate_detections(
        rig, simulate_walker((0, 0), (1, 0), 3), simulate_walker((1, 1), (0, 1), 3)
    )
    points[2, 1] = np.nan
    export_keypoints(build_take(rig, points), tmp_path)
    files = sorted(tmp_path.glob("keypoints/cam1_json/*"))
    assert [file.name for file in files] == [f"cam1_{n:012d}_keypoints.json" for n in range(3)]
    assert json.loads(files[2].read_text())["people"] == []
    people = json.loads(files[1].read_text())["people"]
    written = np.reshape([person["pose_keypoints_2d"] for person in people], (2, 25, 3))
    np.testing.assert_allclose(written[:, list(map(BODY25.index, NAMES))], points[1, 1], atol=1e-3)
    shoulders = [NAMES.index("left_shoulder"), NAMES.index("right_shoulder")]
    np.testing.assert_allclose(written[:, 1], points[1, 1][:, shoulders].mean(axis=1), atol=1e-3)
    assert not written[:, BODY25.index("left_heel")].any()


def test_camera_names_cannot_leave_the_output_directory(tmp_path):
    rig = [
        replace(c, name=name) for c, name in zip(build_cameras(2), ("../../a", "/b"), strict=True)
    ]
    export_keypoints(
        build_take(rig, simulate_detections(rig, simulate_walker((0, 0), (1, 0), 1))),
        tmp_path / "out",
    )
    assert len(list(tmp_path.glob("out/keypoints/*/*.json"))) == 2


def test_other_species_keep_their_joint_order():
    points = np.ones((1, 2, 3))
    assert convert_to_body25(points, ["coxa", "tarsus"]) is points
