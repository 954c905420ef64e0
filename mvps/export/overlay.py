"""Images of a result: the skeletons of a frame, drawn on every view."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.take import Take
from mvps.export.figure import (
    PERSON_COLOURS,
    SIDE_COLOURS,
    compute_mean_confidence,
    get_bones,
    get_side,
)
from mvps.runtime.arrays import Array

TILE_SIZE = 480  # pixels along each side of a view
_MAX_GRID_WIDTH = 1920  # pixels; tiles shrink to fit
_MAX_COORDINATE = 10_000  # pixels; OpenCV's fixed-point drawing overflows far outside a tile
_FRACTION_BITS = 4  # of a drawn coordinate
_SAMPLE_COUNT = 2000  # poses from which a fixed crop is chosen
_BACKGROUND_COLOUR = (36, 30, 26)
_DETECTION_COLOUR = (255, 255, 255)


class _Crop(NamedTuple):
    """tile pixel = ``scale`` * image pixel + ``offset``."""

    scale: float
    offset: Array


class _Strokes(NamedTuple):
    """The joint indices of one side's ``bones`` (B, 2) and ``joints`` (N,)."""

    bones: Array
    joints: Array


class _Canvas(NamedTuple):
    image: Array
    line_type: int

    def draw_segments(self, segments: Array, width: int, colour: Sequence[int]) -> None:
        """``segments`` are (N, 2, 2) pixels."""
        if len(segments):
            points = np.rint(segments * 2**_FRACTION_BITS).astype(np.int32)
            cv2.polylines(self.image, points, False, colour, width, self.line_type, _FRACTION_BITS)

    def draw_dots(self, pixels: Array, diameter: int, colour: Sequence[int]) -> None:
        self.draw_segments(pixels[:, None].repeat(2, axis=1), diameter, colour)


def get_scaled_cameras(take: Take, poses: Poses) -> list[Camera]:
    """The take's cameras in the poses' unit, which estimation may have inferred."""
    scale = poses.info.get("metres_per_unit", METRES_PER_UNIT[take.unit or "m"])
    return [camera.scaled(scale if poses.unit == "m" else 1) for camera in take.cameras]


def select_representative_frame(take: Take, poses: Poses) -> int:
    """The most confident frame, among those with people and with the most footage."""
    frames, frame_indices = np.unique(poses.frame, return_inverse=True)
    if not len(frames):
        return int(take.frames[0])
    confidence = np.bincount(frame_indices, compute_mean_confidence(poses))
    view_counts = np.zeros(len(frames), int)
    for clip in filter(None, take.footage or ()):
        view_counts += np.isin(frames, getattr(clip, "frames", frames))
    return int(frames[np.where(view_counts == view_counts.max(), confidence, -1).argmax()])


def compute_grid_shape(view_count: int) -> tuple[int, int]:
    """Rows and columns."""
    column_count = math.ceil(math.sqrt(view_count)) if view_count > 3 else view_count
    return math.ceil(view_count / column_count), column_count


def draw_frames(
    take: Take,
    poses: Poses,
    frames: Sequence[int] | Array,
    tile_size: int = TILE_SIZE,
    fixed_crop: bool = False,
    detections: bool = False,
    antialias: bool = True,
) -> Iterator[Array]:
    """For each frame a BGR grid of the views, cropped to the people; left is blue and right is
    orange. ``fixed_crop`` uses one crop for all frames; ``detections`` adds the keypoints."""
    cameras, frames = get_scaled_cameras(take, poses), np.asarray(frames)
    row_count, column_count = compute_grid_shape(len(cameras))
    size = min(tile_size, _MAX_GRID_WIDTH // column_count // 2 * 2)
    strokes, line_type = _group_by_side(poses), cv2.LINE_AA if antialias else cv2.LINE_8
    sample = poses.joints[:: len(poses) // _SAMPLE_COUNT + 1]
    crops = [_choose_crop(camera, sample, size) for camera in cameras] if fixed_crop else None
    blank = np.full((row_count * size, column_count * size, 3), _BACKGROUND_COLOUR, np.uint8)
    order = np.argsort(poses.frame, kind="stable")
    spans = (np.searchsorted(poses.frame[order], frames, side) for side in ("left", "right"))
    footage = take.images(frames) if take.footage else ([None] * len(cameras) for _ in frames)
    for frame, start, stop, images in zip(frames.tolist(), *spans, footage, strict=True):
        people, grid = poses.select(order[start:stop]), blank.copy()
        keypoints = take.keypoints.in_frames([frame]) if detections and take.keypoints else None
        for view, (camera, image) in enumerate(zip(cameras, images, strict=True)):
            top, left = (size * index for index in divmod(view, column_count))
            tile = grid[top : top + size, left : left + size]
            crop = crops[view] if crops else _choose_crop(camera, people.joints, size)
            canvas = _Canvas(tile, line_type)
            if image is not None:
                _draw_image(tile, image, crop)
            pixels = camera.project(people.joints) * crop.scale + crop.offset
            for person, points in zip(people.person, pixels, strict=True):
                _draw_person(canvas, int(person), points, strokes)
            if keypoints:
                points = keypoints[0][keypoints[2] == view, :, :2].reshape(-1, 2)
                points = points * crop.scale + crop.offset
                is_visible = np.abs(points).sum(axis=1) < _MAX_COORDINATE
                canvas.draw_dots(points[is_visible], 4, _DETECTION_COLOUR)
            _draw_text(tile, f"{camera.name}, frame {frame}", (8, 20))
            tile[-2:] = tile[:, -2:] = 0
        yield grid


def _choose_crop(camera: Camera, joints: Array, tile_size: int) -> _Crop:
    """The crop that holds the joints, and as much of the image as fits."""
    size = np.array(camera.size or 2 * camera.matrix[:2, 2], float)
    pixels = camera.project(joints)[camera.sees(joints)]
    low, high = (pixels.min(axis=0), pixels.max(axis=0)) if len(pixels) else (0 * size, size)
    side = min(max(1.3 * (high - low).max(), tile_size / 8), size.max() if camera.size else np.inf)
    centre = (low + high) / 2
    if camera.size:
        centre = size / 2 + np.clip(centre - size / 2, *np.outer([-0.5, 0.5], abs(size - side)))
    return _Crop(tile_size / side, tile_size / 2 - tile_size / side * centre)


def _draw_image(tile: Array, image: Array, crop: _Crop) -> None:
    """Resizing the visible region alone is several times as fast as an affine warp."""
    scale, offset = crop
    start = np.maximum(np.ceil(-offset / scale), 0).astype(int)
    stop = np.minimum((len(tile) - offset) / scale, image.shape[1::-1]).astype(int)
    # The edges of the region, which lie half a pixel outside the pixel centres.
    edges = (np.array([start, stop]) - 0.5) * scale + offset + 0.5
    (left, top), (right, bottom) = edges.round().clip(0, len(tile)).astype(int).tolist()
    if right > left and bottom > top and (stop > start).all():
        region = image[start[1] : stop[1], start[0] : stop[0]]
        while len(region) > 3 * (bottom - top) and region.shape[1] > 1:  # limits aliasing
            region = cv2.pyrDown(region)
        cv2.resize(region, (right - left, bottom - top), tile[top:bottom, left:right])


def _group_by_side(poses: Poses) -> dict[str, _Strokes]:
    bones, joints = get_bones(poses), range(len(poses.joint_names))
    return {
        side: _Strokes(
            np.array([ends for ends in bones if get_side(poses, *ends) == side], int).reshape(
                -1, 2
            ),
            np.array([joint for joint in joints if get_side(poses, joint) == side], int),
        )
        for side in SIDE_COLOURS
    }


def _draw_person(
    canvas: _Canvas, person: int, pixels: Array, strokes: Mapping[str, _Strokes]
) -> None:
    is_visible = np.abs(pixels).sum(axis=1) < _MAX_COORDINATE
    if not is_visible.any():
        return
    person_colour = PERSON_COLOURS[abs(person) % len(PERSON_COLOURS)][::-1]
    for side, (bones, joints) in strokes.items():
        colour = person_colour if side == "middle" else SIDE_COLOURS[side][::-1]
        canvas.draw_segments(pixels[bones[is_visible[bones].all(axis=1)]], 2, colour)
        canvas.draw_dots(pixels[joints[is_visible[joints]]], 6, colour)
    x, y = pixels[np.where(is_visible, pixels[:, 1], np.inf).argmin()]
    label = str(person)
    canvas.draw_dots(np.array([[x, y - 16]]), 10 + 10 * len(label), person_colour)
    _draw_text(canvas.image, label, (int(x) - 5 * len(label), int(y) - 11))


def _draw_text(tile: Array, text: str, corner: tuple[int, int]) -> None:
    text = text.encode(errors="replace").decode()
    for offset, colour in ((1, (0, 0, 0)), (0, (255, 255, 255))):
        position = corner[0] + offset, corner[1] + offset
        cv2.putText(tile, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
