"""Numbering a video's frames from its packets, without decoding them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import av
import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

MAX_REORDERING = 32  # packets between a frame's position in decoding order and in display order
MAX_JITTER = 0.25  # frame periods by which a constant-rate video's timestamps may deviate
_MAX_AUDIO_EXCESS = 1.0  # seconds by which audio may extend a container's duration
_NO_TIMESTAMP = -(2**63)


class _Packets(NamedTuple):
    """The video stream's packets in decoding order; timestamps are in its time base."""

    pts: Array
    dts: Array
    duration: Array
    is_keyframe: Array
    is_discarded: Array  # outside an edit list, as after trimming without re-encoding


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """Packets are indexed in decoding order, and frames in display order."""

    frame_count: int
    frame_of_packet: Array  # -1 for a packet that is not displayed
    keyframe_packets: Array
    keyframe_starts: Array  # the first frame that can be decoded from each keyframe
    has_open_gops: bool  # frames may be predicted across a keyframe
    has_pts: bool  # if False, ``frame_of_packet`` assumes that no frames are reordered
    ticks: Array | None  # each packet's pts, else its dts, in the stream's time base
    times: Array | None  # each frame's seconds from the first, up to ``stop``
    fps: float | None
    stated_frame_count: int | None  # the header's, if the file is truncated


def build_video_index(
    container: Any, stream: Any, first_frames: list[Any], stop: int
) -> VideoIndex:
    """Index at least the frames before ``stop``. ``first_frames`` are one or two decoded ones."""
    max_packets_per_frame = 2 if first_frames[0].interlaced_frame else 1
    packets = _read_packets(container, stream, (stop + MAX_REORDERING) * max_packets_per_frame)
    if not len(packets.pts):
        raise InputError("not a readable video: it has no packets")
    first_keyframe = int(packets.is_keyframe.argmax())
    keyframes = np.union1d(np.flatnonzero(packets.is_keyframe), first_keyframe)
    is_displayed = packets.is_discarded == 0
    is_displayed[:first_keyframe] = False
    dts = packets.dts[packets.dts != _NO_TIMESTAMP]
    is_monotonic = bool((np.diff(dts) >= 0).all())  # False for concatenated recordings
    has_pts = is_monotonic and container.format.name != "avi" and packets.pts.min() > _NO_TIMESTAMP
    ticks = packets.pts if has_pts else packets.dts
    has_ticks = has_pts or (is_monotonic and len(dts) == len(ticks))
    if has_pts:
        is_displayed &= ticks >= ticks[first_keyframe]  # an open GOP's leading frames
        is_displayed &= ~_find_second_fields(ticks, is_displayed, first_frames)
    keys = ticks if has_pts else np.arange(len(ticks))
    frame_keys, frame_packets = np.unique(keys[is_displayed], return_index=True)
    if not len(frame_keys):
        raise InputError("not a readable video: it has no frames to display")
    stated_rate = stream.average_rate or stream.guessed_rate
    fps, times, stated_count = float(stated_rate) if stated_rate else None, None, None
    frame_ticks = ticks[is_displayed][frame_packets][:stop]
    if has_ticks and (np.diff(frame_ticks) > 0).all():
        times = (frame_ticks - frame_ticks[0]) * float(stream.time_base)
        fps = _estimate_frame_rate(times, fps)
        if fps and len(frame_keys) < stop:
            stated_count = _detect_truncation(container, stream, packets, times[-1], fps)
    followed = keyframes < len(keys) - 1
    return VideoIndex(
        len(frame_keys),
        np.where(is_displayed, np.searchsorted(frame_keys, keys), -1),
        keyframes,
        np.searchsorted(frame_keys, keys[keyframes]),
        bool((keys[keyframes[followed] + 1] < keys[keyframes[followed]]).any()),
        bool(has_pts),
        ticks if has_ticks else None,
        times,
        fps,
        stated_count,
    )


def demux_packets(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets, up to the end of the file or an error that the demuxer cannot skip."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _read_packets(container: Any, stream: Any, max_count: int) -> _Packets:
    rows, count = [], 0
    for packet in demux_packets(container, stream):
        pts, dts = (_NO_TIMESTAMP if t is None else t for t in (packet.pts, packet.dts))
        rows.append((pts, dts, packet.duration or 0, packet.is_keyframe, packet.is_discard))
        if (count := count + (not packet.is_discard)) >= max_count:
            break
    return _Packets(*np.array(rows, np.int64).reshape(-1, 5).T)


def _find_second_fields(pts: Array, is_displayed: Array, first_frames: list[Any]) -> Array:
    """Interlaced H.264 may store each field in a packet of its own, half a frame period apart."""
    frame_pts = [frame.pts for frame in first_frames[:2] if frame.pts is not None]
    if not first_frames[0].interlaced_frame or len(frame_pts) < 2 or frame_pts[1] <= frame_pts[0]:
        return np.zeros(len(pts), bool)
    phase = (pts - frame_pts[0]) / (frame_pts[1] - frame_pts[0]) % 1
    is_between = np.abs(phase - 0.5) < MAX_JITTER
    return is_between & (abs(is_between[is_displayed].mean() - 0.5) < 0.2)


def _estimate_frame_rate(times: Array, stated_rate: float | None) -> float | None:
    """The header's rate, unless the frame intervals contradict it: it may be an average over
    dropped frames, or the inverse of the time base."""
    intervals = np.diff(times)
    if not len(intervals):
        return stated_rate
    median_interval = np.quantile(intervals, 0.5, method="lower")
    intervals = intervals[np.abs(intervals - median_interval) < median_interval / 2]
    if stated_rate and abs(intervals.sum() * stated_rate - len(intervals)) < 0.5:
        return stated_rate
    return round(1 / float(intervals.mean()), 3)


def _detect_truncation(
    container: Any, stream: Any, packets: _Packets, last_time: float, fps: float
) -> int | None:
    """The header's frame count if the packets fall short of both it and the stated duration."""
    if 0 < stream.frames <= len(packets.pts):
        return None
    tick = float(stream.time_base)
    if container.format.name == "avi":  # FFmpeg shortens the duration of a truncated AVI
        duration = stream.frames * tick
    elif stream.frames and stream.duration:
        duration = stream.duration * tick
    else:
        duration = (container.duration or 0) / av.time_base
        if container.format.name.startswith("matroska"):  # which stores the end time
            duration -= (stream.start_time or 0) * tick
    tolerance = 1.5 / fps if stream.frames else _MAX_AUDIO_EXCESS
    is_truncated = last_time + packets.duration[-1] * tick + tolerance < duration
    return round(duration * fps) if is_truncated else None
