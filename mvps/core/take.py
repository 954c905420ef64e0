"""The input: calibrated cameras, with their footage, their 2D keypoints or both."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder, iterate_blocks, read_rows
from mvps.runtime.errors import CalibrationWarning, InputError, WarningNote
from mvps.runtime.threads import get_result, submit_prefetch

if TYPE_CHECKING:
    from mvps.core.camera import Camera

ASSUMED_FPS = 25.0
_MAX_PREFETCH_FRAMES, _MAX_PREFETCH_BYTES = 6, 10**8
_DISCONTINUOUS_INTERVAL = 1e3  # seconds between the frames of a take that is not continuous
_ALL_FRAMES = np.empty(0, np.int64)  # a sentinel, compared by identity
_SAMPLE_COUNT = 1000  # detections that are tested for normalised coordinates
_MAX_NORMALISED = 2.0  # a normalised coordinate of a joint outside the image may exceed 1
_MIN_PIXEL_FOCAL = 10.0  # a camera with a shorter focal length is itself normalised


def _format_frame_range(frames: Array) -> str:
    return f"frames {frames[0]}-{frames[-1]}" if len(frames) else "no frames"


def _convert_frame_numbers(frames: Any) -> Array:
    numbers = np.asarray(frames)
    if numbers.dtype.kind not in "iuf" or (numbers != np.round(numbers)).any():
        raise InputError(f"frame numbers must be integers, got {numbers.ravel()[:3].tolist()} ...")
    return numbers.astype(np.int64, copy=False)


class Clip(Protocol):
    """One camera's footage."""

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        """A BGR image for each frame number, or None where the camera has none."""


@dataclass(frozen=True)
class ImageSequence:
    """A clip whose frames are read or rendered one by one: ``ImageSequence({0: image}.get)``."""

    image: Callable[[int], Array | None]

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        yield from map(self.image, frames)


@dataclass(eq=False)
class Keypoints:
    """One row for each 2D detection, sorted by frame and then by view.

    ``points`` (N, J, 3) are x, y and confidence, in pixels; a joint that was not detected is
    (NaN, NaN, 0). ``frame`` (N,) is the frame number and ``view`` (N,) an index into the take's
    cameras. ``joint_names`` is None where the source names no joints. The points of a long take
    are memory-mapped from a temporary file.
    """

    points: Array
    frame: Array
    view: Array
    joint_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        points = np.asarray(self.points)
        frame, view = _convert_frame_numbers(self.frame), np.asarray(self.view, np.int64)
        if points.ndim != 3 or points.shape[2] != 3:
            raise InputError(f"keypoints must have shape (N, joints, 3), not {points.shape}")
        if not frame.shape == view.shape == points.shape[:1]:
            raise InputError(f"{len(points)} detections need as many frame and view numbers")
        if self.joint_names is not None and len(self.joint_names) != points.shape[1]:
            raise InputError(f"{len(self.joint_names)} names for {points.shape[1]} joints")
        rows, keep_mask = np.lexsort((view, frame)), np.empty(len(points), bool)
        builder = DiskArrayBuilder(points[:0].astype(np.float32))
        for block in iterate_blocks(points):
            batch = read_rows(points, rows[block]).astype(np.float32, copy=False)
            is_detected = batch[..., 2] > 0
            for axis in range(3):
                is_detected &= np.isfinite(batch[..., axis])
            batch[~is_detected], keep_mask[block] = (np.nan, np.nan, 0), is_detected.any(axis=1)
            builder.add(batch[keep_mask[block]])
        rows = rows[keep_mask]
        self.points, self.frame, self.view = builder.array(), frame[rows], view[rows]

    def count_detections(self, frames: Sequence[int] | Array) -> Array:
        """The number of detections in each of ``frames``."""
        start, stop = (np.searchsorted(self.frame, frames, side) for side in ("left", "right"))
        return np.asarray(stop - start)

    def in_frames(self, frames: Sequence[int] | Array) -> tuple[Array, Array, Array]:
        """The points, frame and view of the detections in ``frames``, in memory."""
        count, stop = self.count_detections(frames), np.searchsorted(self.frame, frames, "right")
        rows = np.arange(count.sum()) + np.repeat(stop - count.cumsum(), count)
        return read_rows(self.points, rows), self.frame[rows], self.view[rows]

    def __repr__(self) -> str:
        return (
            f"<Keypoints: {len(self.points)} detections of {self.points.shape[1]} joints, "
            f"{len(np.unique(self.view))} views, {_format_frame_range(self.frame)}>"
        )

    @classmethod
    def from_array(
        cls,
        array: Array,
        joint_names: Sequence[str] | None = None,
        frames: Sequence[int] | Array | None = None,
    ) -> Keypoints:
        """From (frames, views, [people,] joints, 2 or 3), padded with NaN.

        Without a third column every confidence is 1. ``frames`` count from 0 unless given.
        """
        array = _convert_keypoint_array(array)
        numbers = np.arange(len(array)) if frames is None else np.asarray(frames)
        if numbers.shape != array.shape[:1]:
            raise InputError(f"{numbers.size} frame numbers for {len(array)} frames of keypoints")
        if array.shape[-1] == 2:
            array = np.concatenate([array, np.ones_like(array[..., :1])], axis=-1)
        index = np.indices(array.shape[:-2])
        return cls(
            array.reshape(index[0].size, *array.shape[-2:]),
            numbers[index[0].ravel()],
            index[1].ravel(),
            None if joint_names is None else tuple(joint_names),
        )


def _convert_keypoint_array(values: Any) -> Array:
    expected = "keypoints must have shape (frames, views, [people,] joints, 2 or 3)"
    try:
        array = np.asarray(values, np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"{expected}, padded with NaN: {error}") from error
    if array.ndim not in (4, 5) or array.shape[-1] not in (2, 3):
        raise InputError(f"{expected}, not {array.shape}")
    return array


@dataclass(eq=False)
class Take:
    """``frames`` are the frame numbers to run, increasing; by default those of the keypoints.

    The cameras are in their calibration's unit; ``unit`` ("m", "cm" or "mm") names it only where
    the user or the format does. ``footage`` has a clip, or None, for each camera. ``keypoints``
    may be given as an array for :meth:`Keypoints.from_array`, with one row for each of ``frames``.
    ``notes`` record what was assumed or omitted, and can grow while footage is read.
    ``continuous`` is False where consecutive frame numbers are unrelated in time. ``input_paths``
    are the absolute paths of all that loading has read or will read; a directory stands for the
    files directly in it.
    """

    name: str = "take"
    cameras: tuple[Camera, ...] = ()
    frames: Array = field(default_factory=lambda: _ALL_FRAMES)
    fps: float = ASSUMED_FPS
    unit: str | None = None
    footage: tuple[Clip | None, ...] | None = None
    keypoints: Keypoints | None = None
    notes: list[str] = field(default_factory=list)
    continuous: bool = True
    input_paths: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"name must be a string, got {type(self.name).__name__}")
        self.unit = self.unit or getattr(self.cameras, "unit", None)  # a Calibration has both
        self.cameras = tuple(getattr(self.cameras, "cameras", self.cameras))
        if not self.cameras:
            raise InputError("a take needs cameras: pass cameras=load_calibration(path).cameras")
        if not 0 < self.fps < np.inf:
            raise InputError(f"fps must be a positive number, not {self.fps}")
        frames = None if self.frames is _ALL_FRAMES else _convert_frame_numbers(self.frames)
        if self.keypoints is not None and not isinstance(self.keypoints, Keypoints):
            array = _convert_keypoint_array(self.keypoints)
            if array.shape[1] != len(self.cameras):
                raise InputError(
                    f"keypoints of shape {array.shape} have {array.shape[1]} views on axis 1, "
                    f"but there are {len(self.cameras)} cameras"
                )
            frames = np.arange(len(array)) if frames is None else frames
            self.keypoints = Keypoints.from_array(array, frames=frames)
        if frames is None:
            if self.keypoints is None:
                raise InputError("a take without keypoints needs frames, the frame numbers to run")
            frames = np.unique(self.keypoints.frame)
        if frames.ndim != 1 or (frames[1:] <= frames[:-1]).any():
            raise InputError("frames must be a 1D sequence of increasing frame numbers")
        self.frames = frames

    def __repr__(self) -> str:
        kinds = [kind for kind in ("footage", "keypoints") if getattr(self, kind) is not None]
        return (
            f"<Take {self.name!r}: {len(self.cameras)} cameras, {_format_frame_range(self.frames)} "
            f"at {self.fps:g} fps, {' and '.join(kinds) or 'no evidence'}>"
        )

    @property
    def timestamps(self) -> Array:
        """The time of each frame in seconds; far apart if the take is not continuous."""
        if self.continuous:
            return self.frames / self.fps
        return np.arange(len(self.frames)) * _DISCONTINUOUS_INTERVAL

    def images(self, frames: Sequence[int] | Array | None = None) -> Images:
        """For each frame, one BGR image or None for each camera, decoded a few frames ahead."""
        if self.footage is None:
            raise InputError(f"{self.name} has no footage: add videos/ or images/ to the take")
        numbers = [int(frame) for frame in (self.frames if frames is None else frames)]
        return Images(self.footage, numbers, self.notes)


def prepare_take(take: Take) -> Take:
    """Check that the keypoints belong to the take's frames, and convert them to pixels."""
    keypoints = take.keypoints
    if keypoints is None or "points" not in vars(keypoints):  # deferred ones are checked on load
        return take
    if len(keypoints.frame) and not keypoints.count_detections(take.frames).any():
        raise InputError(
            f"the frame numbers do not overlap: take.frames has {_format_frame_range(take.frames)} "
            f"and the keypoints have {_format_frame_range(keypoints.frame)}. An array counts from "
            "0 unless its numbers are passed as Keypoints.from_array(array, frames=...)"
        )
    converted = convert_to_pixels(keypoints, take.cameras, take.notes)
    return take if converted is keypoints else replace(take, keypoints=converted)


def convert_to_pixels(
    keypoints: Keypoints, cameras: Sequence[Camera], notes: list[str]
) -> Keypoints:
    """Scale coordinates that are normalised to 0-1 by each camera's size; return others as is."""
    count = len(keypoints.points)  # sampled at random: a stride could select a single view
    rows = np.random.default_rng(0).choice(count, min(count, _SAMPLE_COUNT), replace=False)
    sample = read_rows(keypoints.points, rows)
    coordinates = sample[sample[..., 2] > 0][:, :2]
    if not count or np.abs(coordinates).max() >= _MAX_NORMALISED:
        return keypoints
    if min(c.focal for c in cameras) < _MIN_PIXEL_FOCAL or keypoints.view.max() >= len(cameras):
        return keypoints
    if (coordinates < 0).mean() > 0.2:
        raise InputError("the keypoints are normalised to a range around 0: convert them to pixels")
    if unsized := [camera.name for camera in cameras if camera.size is None]:
        raise InputError(
            f"the keypoints are normalised to 0-1, and camera {unsized[0]} has no size to scale "
            "them by: state its size in the calibration, or convert them to pixels"
        )
    scales = np.array([(*(camera.size or ()), 1) for camera in cameras], np.float32)
    builder = DiskArrayBuilder(keypoints.points[:0].copy())
    for block in iterate_blocks(keypoints.points):
        scaled = read_rows(keypoints.points, block) * scales[keypoints.view[block], None]
        builder.add(scaled - (0.5, 0.5, 0))  # the image's corner is at pixel (-0.5, -0.5)
    text = "The keypoints are normalised to 0-1: scaled by each camera's width and height."
    if text not in notes:
        notes.append(WarningNote(text, CalibrationWarning))
    return Keypoints(builder.array(), keypoints.frame, keypoints.view, keypoints.joint_names)


class Images:
    """An iterator that opens no file until it is advanced, and can be pickled until then."""

    def __init__(self, footage: Sequence[Clip | None], frames: list[int], notes: list[str]) -> None:
        self._footage, self._frames, self.notes = footage, frames, notes
        self._reader: Iterator[list[Array | None]] | None = None

    def __iter__(self) -> Images:
        return self

    def __next__(self) -> list[Array | None]:
        self._reader = self._reader or _read_with_prefetch(self._footage, self._frames)
        return next(self._reader)

    def of_frames(self, frames: Array) -> Images:
        return Images(self._footage, frames.tolist(), self.notes)


def _read_with_prefetch(
    footage: Sequence[Clip | None], frames: list[int]
) -> Iterator[list[Array | None]]:
    readers = [(clip or ImageSequence(lambda _: None)).read(frames) for clip in footage]
    pending: deque[list[Future[Array | None]]] = deque()
    depth = 1  # a caller that reads only the first frame must not pay for a seek to the second
    try:
        for frame_index in range(len(frames)):
            while len(pending) < min(depth, len(frames) - frame_index):
                tasks = zip_longest(readers, pending[-1] if pending else ())
                pending.append([submit_prefetch(partial(_read_next_image, *t)) for t in tasks])
            images = list(map(get_result, pending.popleft()))
            byte_count = sum(image.nbytes for image in images if image is not None)
            depth = min(2 + _MAX_PREFETCH_BYTES // (byte_count + 1), _MAX_PREFETCH_FRAMES)
            yield images
    finally:
        for future in chain.from_iterable(reversed(pending)):
            future.cancel()


def _read_next_image(reader: Iterator[Array | None], previous: Future[Any] | None) -> Array | None:
    if previous is not None:
        previous.result()  # a generator must not be advanced by two threads at once
    return next(reader, None)
