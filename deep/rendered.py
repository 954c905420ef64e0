"""Rendered people as a labelled source."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from deep.samples import Example
from mvps.runtime.arrays import Array
from mvps.synthetic.motion import Motion
from mvps.synthetic.portraits import portrait

_CACHE_BYTES = 3e9
_FIELD_OF_VIEW = 2.4  # metres


class RenderedPeople(Sequence[Example]):
    """``count`` people for crops of ``size`` pixels, each rendered on first access."""

    def __init__(
        self, count: int, size: int, motion: Motion | None, backgrounds: Sequence[Array], seed: int
    ) -> None:
        side = size * 3 // 2

        @lru_cache(int(_CACHE_BYTES / (3 * side**2)))
        def render_person(index: int) -> Example:
            rng = np.random.default_rng([seed, index])
            return Example.from_labelled(
                portrait(rng, motion, backgrounds, side / _FIELD_OF_VIEW, side, cut_off=0)
            )

        self._indices, self._render = range(count), render_person

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._render(self._indices[index])
