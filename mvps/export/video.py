"""The skeletons on every view, as an MP4 that browsers play."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.export.markers import compute_frame_stride
from mvps.export.overlay import draw_frames
from mvps.export.request import ExportRequest
from mvps.io.encoding import encode_video
from mvps.io.files import PathLike, Writer, write_files
from mvps.rig.correction import apply_rig_correction, decode_correction
from mvps.runtime.arrays import Array
from mvps.runtime.progress import Progress

# The video is for checking a result, so speed counts for more than size.
_X264_OPTIONS = {"preset": "ultrafast", "crf": "25"}


def save_video(take: Take, poses: Poses, path: PathLike) -> None:
    """An H.264 MP4 of the skeletons on every view of the take that they were estimated from."""
    if "rig_correction" in poses.info:
        take = apply_rig_correction(take, decode_correction(poses.info["rig_correction"]))
    write_files({Path(path): partial(write_video, take, poses, Progress())})


def plan_video(request: ExportRequest) -> dict[str, Writer]:
    write = partial(write_video, request.load_take(), request.poses, request.progress)
    return {f"{request.stem}.mp4": write}


def write_video(take: Take, poses: Poses, progress: Progress, file: BinaryIO) -> None:
    def iterate_images() -> Iterator[Array]:
        images = draw_frames(take, poses, take.frames, fixed_crop=True, antialias=False)
        for frame_index, image in enumerate(images):
            progress.update(frame_index)
            yield image

    progress.start_stage("Drawing the video", len(take.frames))
    fps = take.fps / compute_frame_stride(take.frames)
    encode_video(iterate_images(), fps, file, **_X264_OPTIONS)
