"""Which views agree with each other, and which have a systematic error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mvps.core.statistics import compute_median
from mvps.rig.residuals import ErrorSplit, Residuals, compute_residuals, split_errors
from mvps.rig.sample import Evaluation, compute_block_medians
from mvps.rig.validation import Threshold
from mvps.runtime.arrays import Array

MIN_FRAME_COUNT = 8  # in which a view must be contradicted to be an outlier
# Errors are fractions of the pose's radius. Real, correct rigs have pair errors of 0.02 to 0.09.
_MAX_PAIR_ERROR = 0.17
_THIRD_VIEW_GATES = 0.27, 0.45  # for an accurate detector and for the noisiest
_THIRD_VIEW_GATE_RATIO = 4.0  # between those, to the best pair's error
_MIN_MATCH_FRACTION = 0.3  # of a pair's frames: two views may see different people
_MIN_AGREEING_FRACTION, _MAX_OUTLIER_FRACTION = 0.4, 0.25  # of the poses that a view confirms
_MIN_ANGLE = np.radians(20)  # a narrower pair triangulates too roughly to test a third view
_RIVAL_RATIO = 1.5  # a pair within this factor of the best one's error is as credible
_BLOCK_COUNT, _MIN_BLOCK_LENGTH = 6, 4  # of sample frames, in which errors are compared with noise
# The total residual against the noise; one threshold of a set suffices. Real, usable calibrations
# reach the mild ones. A brief error lasts for two blocks. A precise detector has little bias.
_PRECISE_NOISE = 0.022
_TWO_VIEW_FACTOR = 1.7  # triangulation absorbs more of the error of two views than of several
_MILD_THRESHOLDS = Threshold(1.6, 0.012), Threshold(1.25, 0.004, _PRECISE_NOISE)
_SEVERE_THRESHOLDS = (
    Threshold(1.6, 0.06),
    Threshold(2.6, 0.008),
    Threshold(1.6, 0.007, _PRECISE_NOISE),
)
_BRIEF_THRESHOLDS = (
    Threshold(2.5, 0.08),
    Threshold(3.0, 0.012),
    Threshold(2.0, 0.012, _PRECISE_NOISE),
)


@dataclass(frozen=True, eq=False)
class Consensus:
    """Masks (V,) of the views that are ``agreeing`` with others, that are ``outliers`` for
    contradicting those, and that have a ``systematic`` error beyond the detector's noise,
    or a ``severe`` one.

    ``is_absent`` says that views show people and no credible set of them agrees. ``pair_mask``
    (P,) marks the pairs whose rays meet. ``residuals`` and ``split`` are of the correspondences.
    """

    agreeing: Array
    outliers: Array
    systematic: Array
    severe: Array
    is_absent: bool
    pair_mask: Array
    residuals: Residuals
    split: ErrorSplit

    @property
    def is_correct(self) -> Array:
        """(V,): whether the view's residuals are those of a correct rig."""
        return np.asarray(self.agreeing & ~self.systematic & (not self.is_absent))


def find_consensus(evaluation: Evaluation) -> Consensus:
    """Three views that agree are the reference; failing that, the pair that meets best."""
    matches, has_pose = evaluation.matches, evaluation.has_pose
    pairs, views, pair_errors = matches.pairs, np.arange(len(has_pose)), matches.pair_errors
    is_match, compared_counts = pair_errors < _MAX_PAIR_ERROR, np.isfinite(pair_errors).sum(axis=1)
    pair_mask = is_match.sum(axis=1) > _MIN_MATCH_FRACTION * compared_counts
    levels = np.where(pair_mask, compute_median(np.where(is_match, pair_errors, np.nan)), np.inf)
    best_level = levels.min(initial=np.inf)
    gate = np.clip(_THIRD_VIEW_GATE_RATIO * best_level, *_THIRD_VIEW_GATES)
    centroids = compute_median(matches.joints, axis=2)
    is_visible = np.stack([camera.sees(centroids) for camera in evaluation.cameras], axis=2)
    is_wide = np.sin(matches.angles) > np.sin(_MIN_ANGLE)
    is_test = (is_match & is_wide)[..., None] & is_visible & ~matches.in_pair[:, None]
    errors = np.where(is_test, matches.errors, np.nan)

    def count_tests(reference_pairs: Array) -> tuple[Array, Array]:
        nearest = np.fmin.reduce(errors[reference_pairs], initial=np.nan)
        return np.isfinite(nearest).sum(axis=0), (nearest < gate).sum(axis=0)

    test_counts, pass_counts = count_tests(pair_mask)
    agreeing = pass_counts > _MIN_AGREEING_FRACTION * test_counts
    # A view that no wide pair can test agrees through the poses that it triangulates with another.
    confirmed_counts = (errors[..., agreeing] < gate).any(axis=2).sum(axis=1)
    is_confirmed = pair_mask & (confirmed_counts > _MIN_MATCH_FRACTION * compared_counts)
    agreeing |= np.isin(views, pairs[is_confirmed]) & (test_counts == 0)
    if is_pair_only := agreeing.sum() < 3:
        agreeing = np.isin(views, pairs[pair_mask & (levels == best_level)])
    test_counts, pass_counts = count_tests(pair_mask & agreeing[pairs].all(axis=1))
    outliers = (test_counts >= MIN_FRAME_COUNT) & (
        pass_counts < _MAX_OUTLIER_FRACTION * test_counts
    )
    is_busy = has_pose.sum(axis=1) >= max(has_pose.shape[1] / 2, MIN_FRAME_COUNT)
    outliers |= is_busy & ~np.isin(views, pairs[pair_mask]) & (pass_counts == 0)
    outliers &= ~agreeing
    # Two views can meet by chance: they must be a majority, and no outlier may meet as well.
    has_rival = (outliers[pairs].any(axis=1) & (levels < _RIVAL_RATIO * best_level)).any()
    is_absent = bool(is_pair_only and (outliers.sum() >= 2 or has_rival))
    pixels = evaluation.correct_correspondences(evaluation.correspondences)
    residuals = compute_residuals(evaluation.cameras, pixels)
    split = split_errors(residuals)
    systematic = _find_systematic_views(
        split, _TWO_VIEW_FACTOR if has_pose.any(axis=1).sum() == 2 else 1
    )
    return Consensus(agreeing, outliers, *systematic, is_absent, pair_mask, residuals, split)


def _find_systematic_views(split: ErrorSplit, factor: float) -> tuple[Array, Array]:
    """Masks (V,) of any systematic error and of a severe one. A wrong calibration shifts whole
    poses, whereas a detector scatters their joints."""
    block_count = int(np.clip(len(split.total) // _MIN_BLOCK_LENGTH, 1, _BLOCK_COUNT))
    errors = factor * np.stack([split.total, split.noise], axis=1)
    total, noise = compute_block_medians(errors, block_count).swapaxes(0, 1)

    def count_blocks(thresholds: tuple[Threshold, ...]) -> Array:
        masks = [threshold.is_met(total, noise) for threshold in thresholds]
        return np.asarray(np.any(masks, axis=0).sum(axis=0))

    is_severe = 2 * count_blocks(_SEVERE_THRESHOLDS) > np.isfinite(total).sum(axis=0)
    is_severe |= count_blocks(_BRIEF_THRESHOLDS) >= 2
    return is_severe | (count_blocks(_MILD_THRESHOLDS) >= min(2, block_count)), is_severe
