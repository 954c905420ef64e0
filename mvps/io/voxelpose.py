"""VoxelPose's JSON calibration: ``x_cam = R (X - T)``, in millimetres."""

from dataclasses import replace
from typing import Any

import numpy as np

from mvps.core.camera import Camera
from mvps.io.rig import build_camera

UNIT = "mm"


def parse_voxelpose(document: dict[str, Any]) -> list[Camera]:
    cameras = []
    for name, entry in document.items():
        matrix = [[entry["fx"], 0, entry["cx"]], [0, entry["fy"], entry["cy"]], [0, 0, 1]]
        radial, tangential = np.ravel(entry["k"]), np.ravel(entry["p"])
        distortion = [*radial[:2], *tangential, *radial[2:]]
        camera = build_camera(name, matrix, distortion, entry["R"], entry["T"])
        cameras.append(replace(camera, translation=-camera.rotation @ camera.translation))
    return cameras
