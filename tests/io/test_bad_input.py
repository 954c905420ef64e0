"""Damaged files are rejected_count by name, and input past a limit is rejected_count at once."""

import random
import re
import struct
import subprocess
import sys
import zlib

import calibrations
import numpy as np
import pytest
from rigs import build_ring_rig
from takes import write_images, write_json, write_take, write_video

from mvps import InputError, load_skeleton, load_take, save_calibration

RIG = build_ring_rig(("cam0", "cam1"), distortion=[0.1, 0, 0, 0])
CSV = """scorer,n,n,n,n,n,n
individuals,a,a,a,b,b,b
bodyparts,paw,paw,paw,paw,paw,paw
coords,x,y,likelihood,x,y,likelihood
0,10,20,0.5,30,40,0.25
1,,,,30,40,0.25
"""
# A calibration's writer and the file to mutate, or files by name, of which the first is mutated.
CASES = {
    "toml": (calibrations.write_toml, "calibration.toml"),
    "intri": (calibrations.write_easymocap, "intri.yml"),
    "extri": (calibrations.write_easymocap, "extri.yml"),
    "panoptic": (calibrations.write_panoptic, "calibration_171204_band1.json"),
    "voxelpose": (calibrations.write_voxelpose, "calibration_shelf.json"),
    "qualisys": (calibrations.write_qualisys, "Calib.qca.txt"),
    "projection": (calibrations.write_projections, "P1.txt"),
    "deeplabcut": {f"keypoints/{camera.name}.csv": CSV for camera in RIG},
    "coco": {
        f"keypoints/{camera.name}.json": '[{"image_id": 0, "keypoints": [10, 20, 1, 30, 40, 2]}, '
        '{"image_id": "a/1.jpg", "keypoints": [10, 20, 1, 0, 0, 0]}]'
        for camera in RIG
    },
    "openpose": {
        f"keypoints/{camera.name}/0.json": '{"people": [{"pose_keypoints_2d": [10, 20, 1]}, {}]}'
        for camera in RIG
    },
    "annots": {
        f"annots/{camera.name}/0.json": '{"annots": [{"keypoints": [[10, 20, 1], [30, 40, 1]]}]}'
        for camera in RIG
    },
    "config": {
        "config.toml": "[triangulation]\ncam_regex = 'cam([0-9])'\n[pipeline]\npose_2d = 'p'\n"
        "[project]\nframe_rate = 50\n[cameras.cam1]\noffset = [8, 4, 64, 48]\n"
    },
    "timestamps": {"timestamps.csv": "cam_id,frame_time\n1,0.0\n0,0.01\n1,0.1\n0,0.11\n1,0.2\n"},
    "skeleton": {
        "skeleton.toml": 'format_version = 1\njoints = ["neck", "left_paw", "right_paw"]\n'
        '[bones]\nleft_paw = ["neck", 0.3]\n'
    },
}
TOKENS = (
    '0 -1 1e308 1e39 1e-320 nan inf NaN Infinity null true [] {} [[1]] "" "a" \'(\' é ² ; , . '
    "99999999999999999999 \0 \r"
).split(" ")


def mutate_text(text, rng):
    """Truncate the text, or delete, duplicate or replace a token or a line."""
    if rng.random() < 0.15:
        return text[: rng.randrange(len(text))]
    parts = (
        re.findall(r'"[^"]*"|[-\w.]+|.', text, re.S)
        if rng.random() < 0.8
        else text.splitlines(True)
    )
    words = [i for i, part in enumerate(parts) if len(part) > 1 or part.isalnum()]
    i = rng.choice(words if rng.random() < 0.8 else range(len(parts)))
    parts[i] = rng.choice(["", 2 * parts[i], rng.choice(parts), *rng.sample(TOKENS, 4)])
    return "".join(parts)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_mutated_file_is_read_or_raises_input_error(tmp_path, case, trial_count=60):
    rng, case_spec = random.Random(case), CASES[case]
    write, name = (
        case_spec if isinstance(case_spec, tuple) else (calibrations.write_toml, min(case_spec))
    )
    files = case_spec if isinstance(case_spec, dict) else {}
    write(RIG, tmp_path)
    for camera in RIG:
        write_images(tmp_path / "images" / camera.name, [0, 1])
    for other, content in files.items():
        (tmp_path / other).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / other).write_text(content, "utf-8")

    def load():
        if case == "skeleton":
            return load_skeleton(tmp_path / name)
        take = load_take(tmp_path, evidence="auto")
        assert 0 < take.fps < np.inf and (np.diff(take.frames) > 0).all()
        assert all(np.isfinite(camera.matrix @ camera.extrinsic).all() for camera in take.cameras)

    load()
    text, rejected_count = (tmp_path / name).read_text("utf-8"), 0
    for _ in range(trial_count):
        (tmp_path / name).write_text(mutate_text(text, rng), "utf-8")
        try:
            load()
        except InputError as error:
            assert str(tmp_path) in str(error)
            rejected_count += 1
    assert rejected_count > trial_count / 10


def write_huge_png(path, side):
    def encode_chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", zlib.compress(b"\0")))


def write_sparse_file(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def write_coco(directory, results):
    write_json(directory / "keypoints/cam1.json", results)


def write_wide_csv(directory, count):
    """Each individual has a part of its own, so a table of all would be square."""
    names = ",".join(f"n{i},n{i}" for i in range(count))
    (directory / "keypoints").mkdir()
    text = f"individuals,{names}\nbodyparts,{names}\ncoords{',x,y' * count}\n"
    (directory / "keypoints/cam1.csv").write_text(text)


def write_huge_hdf5(directory):
    (directory / "keypoints").mkdir()
    with pytest.importorskip("h5py").File(directory / "keypoints/cam1.analysis.h5", "w") as file:
        file.create_dataset("tracks", (10**6, 10**6), "f4", chunks=(100, 100))


def write_huge_avi(directory):
    write_video(path := directory / "videos/cam1.avi", 1)
    data = bytearray(path.read_bytes())
    for start in (data.index(b"strf") + 12, data.index(b"avih") + 40):
        data[start : start + 8] = struct.pack("<ii", 10_000, 10_000)
    start = data.index(b"\xff\xc0\0\x11") + 5
    data[start : start + 4] = struct.pack(">HH", 10_000, 10_000)
    path.write_bytes(data)


OVERSIZED_INPUTS = {
    "1,001 cameras": lambda f: save_calibration(
        build_ring_rig([f"cam{i}" for i in range(1001)]), f / "calibration.toml"
    ),
    "10,000,000,000 pixels of camera": lambda f: save_calibration(
        build_ring_rig(size=(10**5, 10**5)), f / "calibration.toml"
    ),
    "8,589,934,592 bytes": lambda f: write_sparse_file(f / "calibration.toml", 2**33),
    "17,179,869,184 bytes": lambda f: write_sparse_file(f / "keypoints/cam1.csv", 2**34),
    "81,000,000 pixels": lambda f: write_huge_png(f / "images/cam1/take3_0.png", 9000),
    "its pixels": lambda f: write_huge_png(f / "images/cam1/take3_0.png", 32000),
    "100,000,000 pixels in a frame": write_huge_avi,
    "1,001 joints": lambda f: write_coco(f, [{"image_id": 0, "keypoints": [5] * 3003}]),
    "5,001 detections": lambda f: write_coco(f, [{"image_id": 0, "keypoints": [5] * 3}] * 5001),
    "1,000,000,000,001 frames": lambda f: write_coco(
        f, [{"image_id": n, "keypoints": [5] * 3} for n in (0, 1, 10**12)]
    ),
    "100,000,001 frames": lambda f: write_take(f, RIG, [10**8]),
    "30,000 body parts": lambda f: write_wide_csv(f, 30_000),
    "4,000,000,000,000 bytes of data": write_huge_hdf5,
}
LIMITED_SCRIPT = """
import resource, sys
import h5py
from mvps import InputError, load_take

used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**30,) * 2)
used_seconds = int(resource.getrusage(resource.RUSAGE_SELF).ru_utime)
resource.setrlimit(resource.RLIMIT_CPU, (used_seconds + 30,) * 2)
for directory in sys.argv[1:]:
    try:
        print(load_take(directory, evidence="auto"))
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the resource limits are Linux's")
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(tmp_path):
    directories = [write_take(tmp_path / str(i), RIG, [0]) for i in range(len(OVERSIZED_INPUTS))]
    for directory, write_input in zip(directories, OVERSIZED_INPUTS.values(), strict=True):
        write_input(directory)
    process = subprocess.run(
        [sys.executable, "-c", LIMITED_SCRIPT, *directories], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    for directory, quantity, line in zip(
        directories, OVERSIZED_INPUTS, process.stdout.splitlines(), strict=True
    ):
        assert str(directory) in line and re.search(f"{quantity}.* more than the limit of", line), (
            line
        )
