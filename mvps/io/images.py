"""Image files, and a directory of them as one camera's footage."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mvps.io.files import wrap_read_errors
from mvps.io.limits import MAX_LARGE_FILE_BYTES, MAX_PIXELS, check_file, check_limit
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM"


def read_image(path: Path) -> Array:
    """BGR uint8, whatever the file's channels and depth."""
    with wrap_read_errors(path, "a readable image", cv2.error):
        check_file(path, MAX_LARGE_FILE_BYTES)
        check_limit(_read_pixel_count(path), MAX_PIXELS, "pixels")
        encoded = np.fromfile(path, np.uint8)
        if encoded[:2].tobytes() == b"\xff\xd8" and encoded[-2:].tobytes() != b"\xff\xd9":
            # A JPEG with a trailer, or a truncated one, which OpenCV 4 would fill with grey.
            with Image.open(path, formats=["JPEG"]) as jpeg:
                jpeg.load()
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
        if image is None:
            raise InputError(
                "not a readable image: it is truncated, damaged or in an unknown format"
            )
        return np.asarray(image)


def _read_pixel_count(path: Path) -> int:
    """From the header alone, which OpenCV cannot read by itself; 0 if it is not recognised."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return image.width * image.height
    except Image.DecompressionBombError as error:
        raise InputError(f"its pixels are more than the limit of {MAX_PIXELS:,}") from error
    except OSError:
        return 0


class ImageDirectory:
    """A clip of one file for each frame."""

    fps = None

    def __init__(self, files: Mapping[int, Path]) -> None:
        self._files = files
        self.frames = np.array(sorted(files), np.int64)
        first = files[int(self.frames[0])]
        self.path = first.parent
        height, width = read_image(first).shape[:2]
        self.size = width, height

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        for frame in frames:
            image = read_image(self._files[frame]) if frame in self._files else None
            if image is not None and image.shape[1::-1] != self.size:
                raise InputError(
                    f"{self._files[frame]}: {image.shape[1]}x{image.shape[0]}, "
                    f"but this camera's first image is {self.size[0]}x{self.size[1]}"
                )
            yield image
