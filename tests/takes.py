"""Writers of tiny takes, whose frames are uniform grey levels that encode their frame number."""

import json
import struct

import cv2
import numpy as np
from rigs import build_ring_rig

from mvps.io.anipose import save_calibration


def draw_frame(frame, size=(64, 48)):
    return np.full((size[1], size[0], 3), 8 * (frame % 30) + 8, np.uint8)


def decode_frame_number(image):
    return None if image is None else round(image.mean() / 8) - 1


def write_video(path, count=6, size=(64, 48), fps=30, draw=draw_frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, size)
    for frame in range(count):
        writer.write(draw(frame, size))
    writer.release()


def set_rotation_tag(path, degrees=90):
    """Give an MP4's track a clockwise rotation tag of 90 or 180 degrees, as a phone does."""
    data = path.read_bytes()
    matrix = data.index(b"tkhd") + 44
    cos, sin = (0, 1 << 16) if degrees == 90 else (-1 << 16, 0)
    tag = struct.pack(">9i", cos, sin, 0, -sin, cos, 0, 0, 0, 1 << 30)
    path.write_bytes(data[:matrix] + tag + data[matrix + len(tag) :])


def write_images(directory, frames=range(6), size=(64, 48), name="take3_{}.png"):
    directory.mkdir(parents=True, exist_ok=True)
    for frame in frames:
        cv2.imwrite(str(directory / name.format(frame)), draw_frame(frame, size))


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def read_frame_numbers(take, frames=None):
    return [[decode_frame_number(image) for image in images] for images in take.images(frames)]


def write_take(directory, cameras=None, frames=range(6)):
    cameras = cameras or build_ring_rig()
    save_calibration(cameras, directory / "calibration.toml", "m")
    for camera in cameras:
        write_images(directory / "images" / camera.name, frames)
    return directory
