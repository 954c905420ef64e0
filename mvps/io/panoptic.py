"""The Panoptic Studio's JSON calibration, which is in centimetres."""

from typing import Any

from mvps.core.camera import Camera
from mvps.io.rig import build_camera

UNIT = "cm"


def parse_panoptic(document: dict[str, Any]) -> list[Camera]:
    return [
        build_camera(
            str(c["name"]).strip(), c["K"], c["distCoef"], c["R"], c["t"], c.get("resolution")
        )
        for c in document["cameras"]
    ]
