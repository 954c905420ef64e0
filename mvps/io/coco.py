"""COCO's keypoint results, as AlphaPose and MMPose write them, one file for each camera."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.detections import Detections, has_keypoints, infer_covered_frames, stack_detections
from mvps.io.files import parse_frame_number, parse_json, read_json, wrap_read_errors
from mvps.io.limits import MAX_LARGE_FILE_BYTES, check_file
from mvps.runtime.disk_arrays import DiskArrayBuilder
from mvps.runtime.errors import InputError

_CHUNK_BYTES = 2**19
_LAST_COMMA = re.compile(rb"(.*\})\s*,(?=\s*\{)", re.DOTALL)  # between two objects


def read_coco(path: Path) -> Detections:
    """``image_id`` is the frame's number, or an image's name that ends in it."""
    points, frames = DiskArrayBuilder(stack_detections([])), DiskArrayBuilder(np.empty(0, np.int64))
    with wrap_read_errors(path, "COCO keypoint results"):
        for results in _parse_in_chunks(path):
            if not isinstance(results, list):
                raise InputError("not COCO keypoint results: expected a list of detections")
            results = [result for result in results if has_keypoints(result["keypoints"])]
            points.add(stack_detections([r["keypoints"] for r in results], points.shape[1]))
            frames.add(np.array([_parse_image_id(r["image_id"]) for r in results], np.int64))
        return Detections(points.array(), frame := frames.array(), infer_covered_frames(frame))


def _parse_in_chunks(path: Path) -> Iterator[Any]:
    """A long JSON list as several short ones: whole, it would take ten times the file's size."""
    check_file(path, MAX_LARGE_FILE_BYTES)
    with path.open("rb") as file:
        data = file.read(_CHUNK_BYTES)
        while chunk := file.read(max(_CHUNK_BYTES, len(data))):
            with suppress(ValueError):  # it parses only if the comma belongs to the outer list
                if match := _LAST_COMMA.match(data):
                    yield parse_json(match[1] + b"]")
                    data = b"[" + data[match.end() :]
            data += chunk
    try:
        yield parse_json(data)
    except ValueError:
        read_json(path, MAX_LARGE_FILE_BYTES)  # raises with a line number in the whole file
        raise


def _parse_image_id(image_id: Any) -> int:
    if isinstance(image_id, str):
        return parse_frame_number(Path(image_id).stem)
    if image_id != int(image_id) or image_id < 0:
        raise InputError(f"image_id {image_id} is not a frame number")
    return int(image_id)
