"""Convert VoxelPose's pickled Shelf or Campus detections to COCO results, a file for each camera.

python -m mvps.datasets.voxelpose pred_shelf_maskrcnn_hrnet_coco.pkl data/Shelf
"""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from mvps.io.detections import stack_detections
from mvps.io.files import PathLike, resolve_child, wrap_read_errors, write_files
from mvps.io.keypoint_files import find_keypoint_paths
from mvps.io.limits import MAX_LARGE_FILE_BYTES
from mvps.io.pickles import read_pickle
from mvps.runtime.errors import InputError


def convert_detections(path: PathLike, directory: PathLike) -> list[Path]:
    """Write ``directory``/keypoints/Camera<n>.json, unless there already are keypoints."""
    target = resolve_child(Path(directory), "keypoints")
    if find_keypoint_paths(target):
        raise InputError(f"{target}: already contains keypoints: move them away first")
    cameras: dict[int, list[dict[str, Any]]] = defaultdict(list)
    with wrap_read_errors(path, "VoxelPose's detections"):
        for key, people in read_pickle(Path(path), MAX_LARGE_FILE_BYTES).items():
            camera, frame = map(int, key.split("_"))
            for person in people:
                points = stack_detections([person["pred"]]).ravel().tolist()
                cameras[camera].append({"image_id": frame, "category_id": 1, "keypoints": points})
        if not cameras:
            raise InputError("contains no detections")
    files = {target / f"Camera{c}.json": json.dumps(cameras[c]).encode() for c in sorted(cameras)}
    write_files(files)
    return list(files)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pickle", type=Path)
    parser.add_argument("directory", type=Path, help="the data set's directory")
    options = parser.parse_args()
    try:
        print("Wrote", *convert_detections(options.pickle, options.directory))
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
