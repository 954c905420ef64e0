"""Training data from a data directory: backgrounds, motion capture and LSP."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

import mvps
from deep.rendered import RenderedPeople
from deep.samples import Example
from mvps.runtime.arrays import Array
from mvps.synthetic.motion import Motion, load_mocap
from mvps.synthetic.scenery import load_backgrounds, sample_background

_WALL_COUNT = 48
_HELD_OUT_STRIDE = 8  # every eighth background is excluded from training


class TrainingData(NamedTuple):
    """``held_out_backgrounds`` are only used for evaluation."""

    motion: Motion | None
    backgrounds: list[Array]
    held_out_backgrounds: list[Array]

    @classmethod
    def load(cls, data_directory: Path | None) -> TrainingData:
        """Without a directory, people walk and gesture before drawn walls."""
        if data_directory is None:
            walls = [
                sample_background(rng, [], 256)
                for rng in np.random.default_rng(0).spawn(_WALL_COUNT)
            ]
            return cls(None, walls, [])
        photos = load_backgrounds(data_directory / "backgrounds")
        training = [photo for i, photo in enumerate(photos, 1) if i % _HELD_OUT_STRIDE]
        motion = load_mocap(data_directory / "cmu_mocap" / "cmu_30hz.npz")
        return cls(motion, training, photos[_HELD_OUT_STRIDE - 1 :: _HELD_OUT_STRIDE])

    def render_people(self, count: int, size: int, seed: int) -> RenderedPeople:
        return RenderedPeople(max(count, 1), size, self.motion, self.backgrounds, seed)


def load_lsp_examples(data_directory: Path, split: str = "train") -> list[Example]:
    return [
        Example.from_labelled(labelled) for labelled in mvps.load_lsp(data_directory / "lsp", split)
    ]
