"""The calibration that Qualisys Track Manager exports, which Pose2Sim's projects may start from."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mvps.core.camera import Camera
from mvps.io.files import get_natural_key, read_text, wrap_read_errors
from mvps.io.rig import Calibration, build_camera

SUFFIX = ".qca.txt"
_SUBPIXELS_PER_PIXEL = 64


def read_qualisys(path: Path) -> Calibration:
    """The active video cameras, in natural order of serial number, as Pose2Sim selects them.

    A file without any video camera is read whole: marker cameras can also record video.
    """
    with wrap_read_errors(path, "a Qualisys calibration", ElementTree.ParseError):
        elements = ElementTree.fromstring(read_text(path).lstrip()).findall("cameras/camera")
        active = [element for element in elements if element.get("active") != "0"]
        video = [e for e in active if re.search("(?i)video|hybrid|none", e.get("model", ""))]
        cameras = sorted(map(_parse_camera, video or active), key=lambda c: get_natural_key(c.name))
        return Calibration(tuple(cameras), "mm", path)


def _parse_camera(element: ElementTree.Element) -> Camera:
    def get_values(tag: str, *keys: str) -> list[float]:
        attributes = {child.tag: child.attrib for child in element}[tag]
        return [float(attributes[key]) for key in keys]

    left, top, right, bottom = get_values("fov_video", "left", "top", "right", "bottom")
    lens = get_values("intrinsic", "focalLengthU", "focalLengthV", "centerPointU", "centerPointV")
    # Most files are in subpixels; their principal point would otherwise be far off the sensor.
    fx, fy, cx, cy = np.divide(lens, _SUBPIXELS_PER_PIXEL if lens[2] > 4 * right else 1)
    terms = (f"{kind}Distortion{n}" for kind in ("radial", "tangental") for n in (1, 2))  # sic
    rotation = get_values("transform", *(f"r{row}{column}" for row in "123" for column in "123"))
    camera = build_camera(
        element.attrib["serial"],
        [[fx, 0, cx - left], [0, fy, cy - top], [0, 0, 1]],
        get_values("intrinsic", *terms, "radialDistortion3"),
        np.reshape(rotation, (3, 3)) * [[1], [-1], [-1]],  # its optical axis is -z, with y up
        get_values("transform", *"xyz"),  # the camera's centre
        (right - left + 1, bottom - top + 1),
    )
    return replace(camera, translation=-camera.rotation @ camera.translation)
