"""The largest input that is accepted. Each limit is well above real use."""

import os
import stat

from mvps.runtime.errors import InputError

MAX_CAMERAS = 1000  # the Panoptic Studio has 520
MAX_JOINTS = 1000
MAX_DETECTIONS = 5000  # in one frame, over all views
MAX_FRAMES = 10_000_000  # from a take's first to its last: 46 hours at 60 fps
MAX_PIXELS = 80_000_000  # in one image; 8K has 33 million
MAX_SMALL_FILE_BYTES = 16 * 2**20  # a calibration, a settings file or one frame's keypoints
MAX_LARGE_FILE_BYTES = 2**31  # one camera's keypoints, uncompressed


def check_limit(count: int, limit: int, quantity: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {quantity} are more than the limit of {limit:,}")


def check_file(path: int | str | os.PathLike[str], max_bytes: int) -> int:
    """Return a file's size before it is read. A pipe or a device has none, and might never end."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    check_limit(status.st_size, max_bytes, "bytes")
    return status.st_size
