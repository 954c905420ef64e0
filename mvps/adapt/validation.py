"""The one test that every update of ``auto`` must pass: a gain on held-out frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.adapt.protocol import Adapter
from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.inference.ensemble import compute_distances, predict_ensemble
from mvps.runtime.arrays import Array

_BLOCK_COUNT, _HELD_OUT_STRIDE = 12, 3  # blocks of time, since adjacent frames are near duplicates
_HALF_SCORE_DISTANCE = 0.1  # metres
_ERROR_DISTANCE = 0.15  # metres: about half a limb's length, as in PCP
_MIN_GAIN = 0.01


def select_held_out_rows(row_count: int) -> Array:
    """A mask of the rows, which are in time order, that are never learned from."""
    return np.arange(row_count) * _BLOCK_COUNT // row_count % _HELD_OUT_STRIDE == 1


def compute_validation_score(joints: Array, reference: Array) -> float:
    """A soft fraction of the finite ``reference`` joints that ``joints`` match."""
    distances = compute_distances(joints, reference)[np.isfinite(reference[..., 0])]
    return float((1 / (1 + (distances / _HALF_SCORE_DISTANCE) ** 4)).sum() / max(len(distances), 1))


def compute_error_rate(joints: Array, reference: Array) -> float:
    """The fraction of the finite ``reference`` joints that ``joints`` miss."""
    distances = compute_distances(joints, reference)[np.isfinite(reference[..., 0])]
    return float((distances > _ERROR_DISTANCE).sum() / max(len(distances), 1))


class Validator:
    """Keeps the ``best`` model so far: the one whose single-frame poses of the people in
    ``held_out`` best match the ``reference`` joints.

    ``scores`` has the initial model's score, then that of each submitted one.
    """

    def __init__(
        self,
        adapter: Adapter,
        take: Take,
        cameras: Sequence[Camera],
        held_out: Poses,
        reference: Array,
    ) -> None:
        self._take, self._cameras, self._held_out = take, cameras, held_out
        self._reference = reference
        self.best, self.best_score = adapter, self._compute_score(adapter)
        self.scores = [self.best_score]

    def submit(self, adapter: Adapter) -> bool:
        """Whether ``adapter`` replaces the best model."""
        self.scores.append(score := self._compute_score(adapter))
        if is_better := score >= self.best_score + _MIN_GAIN:
            self.best, self.best_score = adapter, score
        return is_better

    def _compute_score(self, adapter: Adapter) -> float:
        observations = adapter.observe(self._take, np.unique(self._held_out.frame))
        model = adapter.panel()[:1]
        posteriors = predict_ensemble(model, self._cameras, self._held_out, observations)
        return compute_validation_score(posteriors.joints[0], self._reference)
