"""Pairing the frames of different cameras where their numbers alone do not."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mvps.io.files import (
    index_names_by_frame,
    iterate_entries,
    parse_frame_number,
    wrap_read_errors,
)
from mvps.io.images import ImageDirectory
from mvps.io.limits import MAX_FRAMES, check_limit
from mvps.io.names import format_names
from mvps.io.sources import Sources
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

if TYPE_CHECKING:
    from mvps.io.video import Video

FileClip: TypeAlias = "Video | ImageDirectory"
FrameMap: TypeAlias = Callable[[Array], Array]  # a camera's frames to the take's; negative for none

SAME_RATE_RATIO = 1.01  # 29.97 fps counts as 30
_MAX_DRIFT = 0.75  # frame periods between the times of two frames that count as simultaneous
_MAX_END_DIFFERENCE = 2.0  # frame periods between the ends of videos that were stopped together
_UNIX_TIME_RANGE = 1e9, 4e9  # seconds: the years 2001 to 2096


@dataclass(frozen=True)
class Synchronisation:
    """By camera: its ``clips``, and the ``frame_maps`` of those that are not numbered as the take
    is. ``fps`` is the take's rate if the frames are paired by time."""

    clips: Mapping[int, FileClip]
    frame_maps: Mapping[int, FrameMap] = field(default_factory=dict)
    fps: float | None = None


class RenumberedClip:
    """A clip under the take's frame numbers."""

    def __init__(self, clip: FileClip, frame_map: FrameMap) -> None:
        self._clip, self.path, self.size = clip, clip.path, clip.size
        frames = frame_map(clip.frames)
        self.frames, clip_frames = frames[frames >= 0], clip.frames[frames >= 0]
        self._clip_frames = dict(zip(self.frames.tolist(), clip_frames.tolist(), strict=True))

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        return self._clip.read([self._clip_frames.get(frame, -1) for frame in frames])


def synchronise_clips(
    clips: Mapping[int, FileClip], sources: Sources, mode: str | None, notes: list[str]
) -> Synchronisation:
    """``mode`` is "frames", "time", or None to decide from the videos' timestamps."""
    videos = {c: clip for c, clip in clips.items() if not isinstance(clip, ImageDirectory)}
    if mode == "frames":
        return Synchronisation(clips)
    is_automatic = mode is None and not sources.timestamps
    if is_automatic and not _has_drift(list(videos.values())):
        for video in videos.values():  # all cameras may have dropped the same frames
            video.renumber_by_timestamps()
        return Synchronisation(clips)
    videos = {camera: video.load_whole() for camera, video in videos.items()}
    clips = {**clips, **videos}
    if is_automatic and len({len(video.frames) for video in videos.values()}) == 1:
        notes.append(
            "The videos' clocks differ, but their frame counts are equal: assuming that they were "
            "triggered together. If they were not, pass --sync time."
        )
        return Synchronisation(clips)
    names = sources.calibration.names
    if not sources.timestamps:
        for video in videos.values():
            video.renumber_by_timestamps()
    if is_automatic:
        if _share_constant_rate(list(videos.values())):
            return Synchronisation(clips)
        _check_equal_durations(list(videos.values()))
    times, frames = {}, {}
    for camera, clip in clips.items():
        seconds = sources.timestamps.get(names[camera], getattr(clip, "times", None))
        if seconds is None:
            break
        if len(seconds) < len(clip.frames):
            raise InputError(
                f"{clip.path}: {len(clip.frames)} frames, but {sources.timestamps_name} has "
                f"{len(seconds)}: pass --sync frames to ignore it"
            )
        times[camera] = seconds
        frames[camera] = np.arange(len(seconds)) if sources.timestamps else clip.frames
    if not times or len(times) < len(clips):
        raise InputError(f"{sources.directory}: pairing frames by time needs each camera's video")
    return _pair_frames(clips, frames, times, sources.directory, notes)


def synchronise_by_file_names(
    clips: Mapping[int, FileClip],
    keypoint_paths: Mapping[int, Path],
    directory: Path,
    notes: list[str],
) -> Synchronisation | None:
    """Pair files that are named by Unix time in ms, us or ns; None if they are not."""
    numbers = {c: clip.frames for c, clip in clips.items() if _get_unix_scale(clip.frames[0])}
    for camera, path in keypoint_paths.items():
        names = index_names_by_frame(path, {".json"})
        numbers.setdefault(camera, np.array(list(names), np.int64))
    if not numbers or not all(_get_unix_scale(frames[0]) for frames in numbers.values()):
        return None
    scales = {camera: _get_unix_scale(frames[0]) for camera, frames in numbers.items()}
    start = min(int(frames[0]) // scales[camera] for camera, frames in numbers.items())
    times = {c: (frames - start * scales[c]) / scales[c] for c, frames in numbers.items()}
    notes.append("The numbers in the file names are read as timestamps; frames count from 0.")
    return _pair_frames(clips, numbers, times, directory, notes)


def is_named_by_unix_time(directory: Path) -> bool:
    """Judged from one of the directory's JSON files."""
    path = next(iterate_entries(directory, {".json"}), None)
    if path is None or not any(map(str.isdecimal, path.stem)):
        return False
    with wrap_read_errors(path, "a frame's keypoints"):
        return bool(_get_unix_scale(parse_frame_number(path.stem)))


def pair_by_time(times: Mapping[int, Array]) -> tuple[dict[int, Array], float]:
    """From each camera's seconds, each frame's number in the take (or -1), and the rate.

    The take has the slowest camera's frames, including those that it dropped. Each other camera
    contributes its nearest frame.
    """
    if min(map(len, times.values())) < 2:
        raise InputError("a camera has a single frame, and so no rate: pass --sync frames")
    slowest = max(times.values(), key=_get_period)
    period, end = _get_period(slowest), max(seconds[-1] for seconds in times.values())
    check_limit(int((end - slowest[0]) / period), MAX_FRAMES, "frames from the first to the last")
    numbers = np.append(0, np.rint(np.diff(slowest) / period).clip(1).cumsum())
    rate = numbers[-1] / (slowest[-1] - slowest[0])
    tail = slowest[-1] + np.arange(1, round((end - slowest[-1]) * rate) + 1) / rate
    take_times = np.append(np.interp(np.arange(numbers[-1] + 1), numbers, slowest), tail)
    tables = {camera: _match_times(seconds, take_times) for camera, seconds in times.items()}
    return tables, round(float(rate), 3)


def look_up_frames(keys: Array, values: Array, frames: Array) -> Array:
    """The value of each of ``frames`` in the increasing ``keys``, or -1."""
    index = np.searchsorted(keys, frames).clip(max=len(keys) - 1)
    return np.where(keys[index] == frames, values[index], -1)


def _pair_frames(
    clips: Mapping[int, FileClip],
    frames: Mapping[int, Array],
    times: Mapping[int, Array],
    directory: Path,
    notes: list[str],
) -> Synchronisation:
    with wrap_read_errors(directory, "footage with usable timestamps"):
        tables, fps = pair_by_time(times)
    notes.append(f"Frames are paired by their times, at the slowest camera's {fps:g} fps.")
    frame_maps = {c: partial(look_up_frames, frames[c], table) for c, table in tables.items()}
    return Synchronisation(clips, frame_maps, fps)


def _get_unix_scale(number: int) -> int:
    """The units per second of a Unix time; 0 for a number that is not one."""
    low, high = _UNIX_TIME_RANGE
    return next((scale for scale in (10**3, 10**6, 10**9) if low <= number / scale < high), 0)


def _list_times(videos: Sequence[Video]) -> list[Array]:
    return [times for video in videos if (times := video.times) is not None and len(times) > 1]


def _has_drift(videos: Sequence[Video]) -> bool:
    """Whether the n-th frames have different times, through unequal rates or dropped frames."""
    if len(times := _list_times(videos)) < 2:
        return False
    count = min(map(len, times))
    spread = np.ptp([seconds[:count] for seconds in times], axis=0).max()
    return bool(spread > _MAX_DRIFT * max(map(_get_period, times)))


def _share_constant_rate(videos: Sequence[Video]) -> bool:
    """Whether frames numbered by their timestamps stay simultaneous throughout."""
    if any(video.compute_timestamp_frames() is None for video in videos):
        return False
    rates = [video.fps or 0.0 for video in videos]
    last_shared_frame = sorted(video.frames[-1] for video in videos)[-2]
    return bool(last_shared_frame * (max(rates) / min(rates) - 1) < _MAX_DRIFT)


def _check_equal_durations(videos: Sequence[Video]) -> None:
    times = _list_times(videos)
    if np.ptp([t[-1] for t in times]) > _MAX_END_DIFFERENCE * max(map(_get_period, times)):
        lengths = [f"{v.path.name} {len(v.frames)} frames at {v.fps or 0:.5g} fps" for v in videos]
        raise InputError(
            f"{videos[0].path.parent}: the videos differ in both rate and duration "
            f"({format_names(lengths)}): pass --sync time if each had its own clock, or "
            "--sync frames if they were triggered together"
        )


def _get_period(times: Array) -> float:
    return float(np.median(np.diff(times)))


def _match_times(camera_times: Array, take_times: Array) -> Array:
    """For each of a camera's frames, the take's frame that is mutually nearest to it, or -1."""

    def find_nearest(queries: Array, times: Array) -> Array:
        return np.searchsorted((times[1:] + times[:-1]) / 2, queries)

    frames = find_nearest(camera_times, take_times)
    is_mutual = find_nearest(take_times, camera_times)[frames] == np.arange(len(camera_times))
    is_near = np.abs(camera_times - take_times[frames]) <= _MAX_DRIFT * _get_period(take_times)
    return np.where(is_mutual & is_near, frames, -1)
