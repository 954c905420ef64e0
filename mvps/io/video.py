"""A video file as one camera's footage.

The packets are indexed without decoding, and each decoded frame is identified by its packet, so a
frame that cannot be decoded never changes the number of a later one.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from mvps.io.files import wrap_read_errors
from mvps.io.frames import END, format_frame_ranges
from mvps.io.limits import MAX_FRAMES, MAX_PIXELS, check_limit
from mvps.io.video_index import MAX_JITTER, MAX_REORDERING, build_video_index, demux_packets
from mvps.runtime.arrays import Array
from mvps.runtime.errors import FootageWarning, InputError, WarningNote

_CONTAINER_OPTIONS = {
    # sortdts reads an AVI by its index; otherwise damaged chunks are skipped and not counted.
    "fflags": "+genpts+sortdts",
    # A playlist that is named like a video must not open other files or the network.
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,mxf,ogg,flv,h264,hevc,m4v,dv",
    "protocol_whitelist": "file",
}
_MIN_SEEK_DISTANCE = 8  # frames; decoding fewer is faster than reopening the file
_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Video:
    """Frames count from 0 in display order. Those from ``stop`` on are not indexed.

    ``rotation`` is the file's rotation tag in degrees clockwise; images are returned rotated by
    it. ``is_seekable`` is True if a frame can be read without decoding all earlier ones.
    Truncation and damage are appended to ``notes``, damage when it is first decoded.
    """

    def __init__(self, path: Path, stop: int, notes: list[str]) -> None:
        self.path, self._stop, self._notes = path, stop, notes
        self._notes_by_prefix: dict[str, str] = {}
        with wrap_read_errors(path, "a readable video", av.FFmpegError):
            first_frames = self._probe()
            with self._open() as (container, stream):
                index = build_video_index(
                    container, stream, first_frames, min(stop, MAX_FRAMES + 1)
                )
                # Without presentation timestamps, reordered frames can only be counted.
                self._reorder_depth = stream.codec_context.reorder_depth
                self.is_seekable = index.has_pts or not self._reorder_depth
            self._index, self.fps = index, index.fps
            self.frames = np.arange(min(index.frame_count, stop))
            check_limit(len(self.frames), MAX_FRAMES, "frames")
        self._is_damaged = np.zeros(index.frame_count, bool)
        if index.stated_frame_count:
            self._replace_note(
                f"{path.name} ends early: ",
                f"{index.frame_count} of its {index.stated_frame_count} frames can be read.",
            )

    @property
    def times(self) -> Array | None:
        """Each frame's time in seconds from the first."""
        if self._index.times is not None:
            return self._index.times
        return self.frames / self.fps if self.fps else None

    @property
    def has_gaps(self) -> bool:
        return bool(self.frames[-1] >= len(self.frames))

    def load_whole(self) -> Video:
        """The same video with all of its frames indexed."""
        return self if len(self.frames) < self._stop else Video(self.path, END, self._notes)

    def compute_timestamp_frames(self) -> Array | None:
        """Each frame's number by its timestamp; None unless the frame rate is constant."""
        if self._index.times is None or not self.fps:
            return None
        steps = np.diff(self._index.times) * self.fps
        if (np.abs(steps - np.rint(steps).clip(1)) > MAX_JITTER).any():
            return None
        return np.append(0, np.rint(steps).cumsum()).astype(np.int64)

    def renumber_by_timestamps(self) -> None:
        """Leave a gap in ``frames`` wherever the camera dropped frames or the file lost them."""
        if (frames := self.compute_timestamp_frames()) is not None:
            check_limit(int(frames[-1]), MAX_FRAMES, "frames from the first to the last")
            self.frames = frames
            self._report_missing_frames()

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        decoder: Generator[tuple[int, Any], None, None] | None = None
        position, decoded, previous, reformatter = -1, None, -1, VideoReformatter()
        try:
            for frame, index in zip(frames, np.searchsorted(self.frames, frames), strict=True):
                if index == len(self.frames) or self.frames[index] != frame:
                    yield None
                    continue
                start = self._find_keyframe(index)
                is_distant = self._index.frame_of_packet[start] > position + _MIN_SEEK_DISTANCE
                if decoder is None or index < previous or is_distant:
                    if decoder is not None:
                        decoder.close()
                    decoder, position = self._decode(start), -1
                while position < index and not self._is_damaged[index]:
                    position, decoded = next(decoder, (END, None))
                previous = index
                if position == index and not self._is_damaged[index]:
                    yield self._convert_to_bgr(decoded, reformatter)
                    continue
                if not self._is_damaged[index]:  # the decoder skipped it without an error
                    self._mark_dependent_frames(
                        int(np.argmax(self._index.frame_of_packet == index))
                    )
                yield None
        finally:
            if decoder is not None:
                decoder.close()

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        if not self.path.is_file():
            raise InputError(f"{self.path}: no such video file")
        try:  # an absolute path cannot be parsed as a URL
            container = av.open(str(self.path.absolute()), container_options=_CONTAINER_OPTIONS)
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path}: not a readable video: it is truncated, damaged or in an unknown "
                f"format ({error.strerror})"
            ) from error
        with container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{self.path}: not a readable video: it has no video stream")
            # Each camera decodes in its own thread. Frame threads would also report errors late.
            stream.codec_context.thread_count = 1
            yield container, stream

    def _probe(self) -> list[Any]:
        """Decode the first frame, or two if interlaced, for the size, rotation and options.

        Only "explode" makes every decoder report damage. It also rejects harmless defects, such as
        some cameras' metadata, so it is disabled for a file whose first frames have them.
        """
        for options in ({"err_detect": "crccheck+explode"}, {}):
            with self._open() as (container, stream), suppress(av.FFmpegError):
                codec = stream.codec_context
                check_limit(codec.width * codec.height, MAX_PIXELS, "pixels in a frame")
                codec.options = dict(options)
                self._decoder_options, frames = options, []
                for packet in container.demux(stream):
                    with suppress(*[] if options else [av.FFmpegError]):
                        frames += packet.decode()
                    if len(frames) > 1 or (frames and not frames[0].interlaced_frame):
                        break
                if frames:
                    break
        else:
            raise InputError("not a readable video: no frame can be decoded")
        self.rotation = round(-frames[0].rotation / 90) * 90 % 360
        self._stored_size = frames[0].width, frames[0].height
        self.size: tuple[int, int] = self._stored_size[:: -1 if self.rotation % 180 else 1]
        return frames

    def _find_keyframe(self, index: int) -> int:
        """The index of the packet from which to decode the frame at ``index``."""
        later = (
            np.searchsorted(self._index.keyframe_starts, index, "right") if self.is_seekable else 0
        )
        return int(self._index.keyframe_packets[max(later - 1, 0)])

    def _iterate_packets(self, start: int) -> Iterator[tuple[int, Any]]:
        """The indexed packets from ``start``, and then one that drains the decoder."""
        for use_seek in (True, False) if start and self._index.ticks is not None else (False,):
            with self._open() as (container, stream):
                stream.codec_context.options = dict(self._decoder_options)
                first, packets = 0, demux_packets(container, stream)
                if use_seek:
                    first, packets = self._seek(container, stream, start)
                if first > start:
                    continue
                indexed = zip(range(first, len(self._index.frame_of_packet)), packets, strict=False)
                yield from islice(indexed, start - first, None)
                end_of_stream = av.Packet()
                end_of_stream.stream = stream
                yield END, end_of_stream
                return

    def _seek(self, container: Any, stream: Any, start: int) -> tuple[int, Iterator[Any]]:
        """The index of the packet that a seek reaches, or END if unknown, and the packets from it.

        Seeking is approximate in transport streams, so it aims at the previous keyframe there.
        """
        assert self._index.ticks is not None
        if container.format.name in ("mpegts", "mpeg"):
            start = self._index.keyframe_packets[
                max(int(np.searchsorted(self._index.keyframe_packets, start)) - 1, 0)
            ]
        with suppress(av.FFmpegError, StopIteration):
            container.seek(int(self._index.ticks[start]), stream=stream)
            packet = next(p for p in demux_packets(container, stream) if p.is_keyframe)
            matches = np.flatnonzero(
                self._index.ticks == (packet.pts if self._index.has_pts else packet.dts)
            )
            if len(matches) == 1:
                return int(matches[0]), chain([packet], demux_packets(container, stream))
        return END, iter(())

    def _decode(self, start: int) -> Generator[tuple[int, Any], None, None]:
        """Each decoded frame with its index, from the keyframe in packet ``start``."""
        frame_of_packet = self._index.frame_of_packet
        position = int(frame_of_packet[start]) - 1
        # For counted frames: the decoder's delay in packets, and whether the count is intact.
        delay, is_count_valid = self._reorder_depth, True
        # An open GOP needs its predecessor's references, or the decoder reports errors.
        first = self._find_keyframe(position) if self._index.has_open_gops else start
        for packet_index, packet in self._iterate_packets(min(first, start)):
            frames, corrupt_packets = _decode_packet(packet, packet_index)
            for corrupt_packet in corrupt_packets:
                is_leading = 0 <= frame_of_packet[corrupt_packet] < frame_of_packet[start]
                if corrupt_packet >= start and not is_leading:
                    self._mark_dependent_frames(
                        corrupt_packet, END if self.is_seekable else position
                    )
                    is_count_valid = False
            for frame in frames:
                if self.is_seekable:
                    index = -1 if frame.pts is None else int(frame_of_packet[frame.pts])
                elif is_count_valid:
                    index, delay = position + 1, packet_index - position - 1
                elif frame.key_frame and packet_index != END and not corrupt_packets:
                    index, is_count_valid = packet_index - delay, True
                    self._mark_damaged(np.arange(position + 1, index))
                else:
                    continue
                if index > position:
                    position = index
                    yield index, frame

    def _mark_dependent_frames(self, packet_index: int, position: int = END) -> None:
        """Mark every frame that may be predicted from a corrupt packet, up to the next keyframe.

        ``position`` is the last frame whose number is certain, where frames are counted.
        """
        following = self._index.keyframe_packets[
            np.searchsorted(self._index.keyframe_packets, packet_index, "right") :
        ]
        stop = following[0] if len(following) else len(self._index.frame_of_packet)
        frames = self._index.frame_of_packet[min(packet_index, position + 1) : stop]
        leading = self._index.frame_of_packet[stop : stop + MAX_REORDERING]
        self._mark_damaged(np.append(frames, leading[leading < leading[:1]]))

    def _mark_damaged(self, indices: Array) -> None:
        if not self._is_damaged[indices := indices[indices >= 0]].all():
            self._is_damaged[indices] = True
            self._report_missing_frames()

    def _convert_to_bgr(self, frame: Any, reformatter: VideoReformatter) -> Array:
        image = reformatter.reformat(frame, *self._stored_size, "bgr24", threads=1).to_ndarray()
        if self.rotation:
            return np.asarray(cv2.rotate(image, _ROTATIONS[self.rotation]))
        return np.ascontiguousarray(image)

    def _report_missing_frames(self) -> None:
        """Keep one note for the video, with every range that is known so far."""
        intact = np.concatenate([[-1], self.frames[~self._is_damaged[: len(self.frames)]]])
        bounds = np.append(intact, self.frames[-1] + 1)
        gaps = np.flatnonzero(np.diff(bounds) > 1)
        if len(gaps):
            prefix = f"{self.path.name} is damaged or has dropped frames: "
            ranges = format_frame_ranges(bounds[gaps] + 1, bounds[gaps + 1] - 1)
            self._replace_note(prefix, f"{ranges} missing from that view.")

    def _replace_note(self, prefix: str, text: str) -> None:
        note = WarningNote(prefix + text, FootageWarning)
        previous = self._notes_by_prefix.get(prefix, "")
        if note in self._notes:
            return
        if previous in self._notes:
            self._notes[self._notes.index(previous)] = note
        else:
            self._notes.append(note)
        self._notes_by_prefix[prefix] = note


def _decode_packet(packet: Any, packet_index: int) -> tuple[list[Any], list[int]]:
    """The frames that the decoder outputs, each with its packet's index as ``pts``, and the
    indices of the packets that it finds corrupt."""
    if packet_index != END:
        packet.pts = packet_index
    try:
        frames, is_corrupt = packet.decode(), packet.is_corrupt
    except av.FFmpegError:
        frames, is_corrupt = [], True
    indices = [frame.pts for frame in frames if frame.is_corrupt or frame.decode_error_flags]
    return frames, [i for i in indices + [packet_index] * is_corrupt if i not in (None, END)]
