"""The threads that a frame's work and the reading of later frames share."""

import threading

import numpy as np
import pytest

from mvps.core.take import Images, ImageSequence
from mvps.runtime import threads


@pytest.fixture(params=[1, 2, 7], autouse=True)
def core_count(request, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: request.param)
    pool = threads._Pool()
    monkeypatch.setattr(threads, "_pool", lambda _: pool)
    return request.param


def test_results_are_maps_even_when_nested():
    def row(n):
        return list(threads.map_in_threads(pow, range(n), range(n)))

    assert list(threads.map_in_threads(row, range(20))) == [
        [k**k for k in range(n)] for n in range(20)
    ]


def test_every_core_runs_a_task(core_count):
    barrier = threading.Barrier(core_count, timeout=20)
    assert sorted(threads.map_in_threads(lambda _: barrier.wait(), range(core_count))) == [
        *range(core_count)
    ]


@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
def test_error_propagates_to_the_caller(error):
    def fail(n):
        if n == 5:
            raise error("five")

    with pytest.raises(error, match="five"):
        threads.map_in_threads(fail, range(9))


def build_counting_clip(read, view):
    def image(frame):
        read.append(frame)
        if frame == 99:
            raise OSError("unplugged")
        return np.array([view, frame])

    return ImageSequence(image)


def test_frames_arrive_in_order_from_every_camera():
    images = Images(
        [build_counting_clip([], 0), None, build_counting_clip([], 2)], list(range(60)), []
    )
    for frame, (first, missing, third) in enumerate(images):
        assert (first.tolist(), missing, third.tolist()) == ([0, frame], None, [2, frame])
    assert frame == 59


def test_a_clip_may_read_other_footage_and_use_threads():
    def doubled(frame):
        (image,) = next(Images([build_counting_clip([], 7)], [frame], []))
        return sum(threads.map_in_threads(np.copy, [image, image]))

    images = Images([ImageSequence(doubled)] * 2, list(range(30)), [])
    assert [second.tolist() for _, second in images] == [[14, 2 * n] for n in range(30)]


def test_only_a_few_frames_are_read_ahead():
    read = []
    images = Images([build_counting_clip(read, 0)], list(range(60)), [])
    next(images)
    assert read == [0]
    next(images)
    assert max(read) <= 6


def test_a_failed_read_is_raised_at_its_own_frame():
    images = Images([build_counting_clip([], 0)], [1, 2, 3, 99, 4], [])
    assert [next(images)[0][1] for _ in range(3)] == [1, 2, 3]
    with pytest.raises(OSError, match="unplugged"):
        next(images)
