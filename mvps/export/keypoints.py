"""Each view's 2D poses as OpenPose JSON, one file for each camera and frame."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from mvps.core.skeleton import select_joints
from mvps.core.take import Keypoints
from mvps.evidence.detection import detect_keypoints
from mvps.evidence.keypoints.human import SKELETONS, is_human, normalise_joint_name
from mvps.evidence.protocol import Options
from mvps.evidence.registry import select_video_evidence
from mvps.export.request import ExportRequest
from mvps.io.files import Writer
from mvps.runtime.arrays import Array
from mvps.runtime.threads import map_in_threads

# BODY_25's neck and pelvis are the midpoints of the shoulders and of the hips.
_MIDPOINTS = {"neck": "torso_top", "pelvis": "torso_bottom"}


def plan_keypoints(request: ExportRequest) -> dict[str, Writer]:
    """``keypoints/<camera>_json/<camera>_<frame>_keypoints.json``, which a take can read."""
    take, settings = request.load_take(), request.poses.info.get("settings", {})
    request.progress.start_stage("Detecting 2D keypoints")
    evidence = settings.get("evidence")
    if request.model is None and evidence != "keypoints" and settings.get("model"):
        evidence = select_video_evidence()
        request.notes.append(f"The 2D keypoints are from {evidence}, not {settings['model']}.")
    skeleton = request.skeleton if evidence == "onnx" else None  # it names that model's joints
    options = Options(skeleton, request.model, map_in_threads)
    keypoints = detect_keypoints(take, None, evidence, options)
    names = [quote(camera.name, safe="") for camera in take.cameras]
    return {
        f"keypoints/{name}_json/{name}_{frame:012d}_keypoints.json": partial(
            write_openpose_frame, keypoints, frame, view
        )
        for view, name in enumerate(names)
        for frame in take.frames.tolist()
    }


def write_openpose_frame(keypoints: Keypoints, frame: int, view: int, file: BinaryIO) -> None:
    points, _, views = keypoints.in_frames([frame])
    points = convert_to_body25(points[views == view].astype(float), keypoints.joint_names)
    people = [
        {"person_id": [-1], "pose_keypoints_2d": person.ravel().tolist()}
        for person in np.nan_to_num(points).round(3)
    ]
    file.write(json.dumps({"version": 1.3, "people": people}).encode())


def convert_to_body25(points: Array, joint_names: Sequence[str] | None) -> Array:
    """Human joints (N, J, 3) in BODY_25's order, NaN where absent. Others keep their order."""
    names = [normalise_joint_name(name) for name in joint_names or ()]
    body25 = SKELETONS["body25"].joints
    if not names or not all(map(is_human, names)) or tuple(names) == body25:
        return points
    names = [name.replace("foot_index", "big_toe") for name in names]
    selected = select_joints(points, names, [_MIDPOINTS.get(name, name) for name in body25])
    return np.where(np.isfinite(selected[..., :1]), selected, np.nan)
