"""Writing images as an MP4 that browsers play."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import cv2

from mvps.runtime.arrays import Array

_MIN_FPS = 0.1  # frames that are further apart are shown sooner
# OpenCV converts colours by BT.601, and players assume BT.709 for a large untagged image.
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "23", "x264-params": "colormatrix=smpte170m"}


def encode_video(images: Iterable[Array], fps: float, file: BinaryIO, **x264_options: str) -> None:
    """BGR images of one size, with even sides, as H.264 in an open file on disk."""
    import av  # OpenCV's wheels cannot encode H.264

    rate = Fraction(max(fps, _MIN_FPS)).limit_denominator(1001)
    # By name, since moving the index to the front, for streaming, opens the file a second time.
    path = str(Path(file.name).absolute())
    try:
        with av.open(path, "w", "mp4", container_options={"movflags": "+faststart"}) as container:
            stream = container.add_stream("libx264", rate, _ENCODER_OPTIONS | x264_options)
            encoder = stream.codec_context
            encoder.pix_fmt, encoder.thread_type = "yuv420p", "AUTO"
            for index, image in enumerate(images):
                if not index:
                    encoder.height, encoder.width = image.shape[:2]
                planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error
