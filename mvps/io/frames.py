"""Selecting frames by number, before it is known which exist on disk."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mvps.io.names import format_names
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

END = 2**62  # greater than every frame number


@dataclass(frozen=True, eq=False)
class FrameSet:
    """Half-open spans (N, 2) of frame numbers, increasing and disjoint."""

    spans: Array

    @classmethod
    def parse(cls, frames: Frames) -> FrameSet:
        """From "START:STOP", (start, stop), a slice, a range or a list of numbers; None is all."""
        if isinstance(frames, FrameSet):
            return frames
        if isinstance(frames, str):
            match = re.fullmatch(r"\s*(\d{0,18})\s*:\s*(\d{0,18})\s*", frames)
            if match is None:
                raise InputError(f"frames must be START:STOP, such as 300:601, not {frames!r}")
            return cls._from_span(*(int(bound) if bound else None for bound in match.groups()))
        if frames is None:
            return cls._from_span(None, None)
        if isinstance(frames, slice | range) and frames.step in (None, 1):
            return cls._from_span(frames.start, frames.stop)
        if isinstance(frames, tuple) and len(frames) == 2:
            return cls._from_span(*frames)
        numbers = np.unique(np.asarray(frames))
        if numbers.dtype.kind not in "iu":
            raise InputError(f"frames must be a range or a list of frame numbers, not {frames!r}")
        return cls(np.column_stack([numbers, numbers + 1]))

    @classmethod
    def _from_span(cls, start: int | None, stop: int | None) -> FrameSet:
        start, stop = start or 0, END if stop is None else stop
        if not 0 <= start < stop:
            raise InputError(f"frames {start}:{stop} are empty: expected 0 <= START < STOP")
        return cls(np.array([[start, stop]]))

    @property
    def stop(self) -> int:
        return int(self.spans[-1, 1])

    def contains(self, frames: Array) -> Array:
        """For each frame number, whether it is in the set."""
        return np.asarray(np.searchsorted(self.spans.ravel(), frames, side="right") % 2 == 1)

    def __str__(self) -> str:
        spans = [f"{start}:{stop if stop < END else ''}" for start, stop in self.spans[:4]]
        return ", ".join(spans) + (", ..." if len(self.spans) > 4 else "")


Frames: TypeAlias = FrameSet | str | slice | Sequence[int] | Array | None


def format_frame_ranges(firsts: Array, lasts: Array) -> str:
    """The subject of a sentence: "frame 7 is", or "frames 7-9, 12 are"."""
    ranges = [f"{a}-{b}" if a < b else f"{a}" for a, b in zip(firsts, lasts, strict=True)]
    return (
        f"frame {ranges[0]} is" if firsts[0] == lasts[-1] else f"frames {format_names(ranges)} are"
    )
