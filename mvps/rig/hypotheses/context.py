"""What a hypothesis receives and returns, and the fits that hypotheses share."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy  # submodules load on first use

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.io.names import format_camera_names
from mvps.rig.consensus import Consensus, find_consensus
from mvps.rig.matching import compute_lag_costs, compute_log_errors
from mvps.rig.residuals import compute_residuals
from mvps.rig.sample import Correspondences, DetectionSample, Evaluation, select_evenly
from mvps.rig.validation import select_held_out
from mvps.rig.views import ViewCorrection
from mvps.runtime.arrays import Array

Changes: TypeAlias = Mapping[int, Mapping[str, Any]]

MIN_FIT_FRAME_COUNT = 16  # sample frames, for a hypothesis with free parameters
_MAX_SUSPECT_COUNT = 4  # views, those with the highest cost, that are tried as the only faulty one
_GROSS_PAIR_ERROR, _GROSS_BONE_VARIATION = 0.07, 0.08  # with two views
_GROSS_VIEW_ERROR, _GROSS_ERROR_RATIO = 0.13, 2.0  # with more; the ratio is to the best view's
_SUPPORT_RATIO = 4.0  # to the best pair's error, within which a view supports that pair
_FIT_ROUND_COUNT, _MAX_FIT_EVALUATIONS = 3, 8
_MIN_LOSS_SCALE = 0.03  # pose radii
_MIN_ROUND_GAIN = 0.1  # in log error, for a fit to be matched and continued again
_RIDGE = 0.1  # weight of a parameter as a residual, which keeps an unobservable one at its start
_MAX_PARTNER_COUNT = 3  # views against which one view is scored
_MAX_TABLE_FRAME_COUNT = 4000  # frames whose rays are held at once
_CHANGE_FRAME_COUNT = 64  # frames among which the time of a change is searched


class Symptom(enum.Enum):
    GROSS = "views contradict each other"
    SEVERE = "residuals far exceed the detector's noise"
    MILD = "residuals exceed the detector's noise"
    TIMING = "rays meet better at another lag"


class Finding(NamedTuple):
    """Sentences on a fault of some ``views``. One that ``is_minor`` is corrected with a note."""

    kind: str
    views: tuple[int, ...]
    cause: str
    action: str
    remedy: str
    is_minor: bool = False


class Candidate(NamedTuple):
    """``changes`` to the current correction, with ``parameter_count`` fitted numbers."""

    changes: Changes
    findings: tuple[Finding, ...]
    parameter_count: int = 0


@dataclass(frozen=True, eq=False)
class Context:
    """The rig under the corrections accepted so far."""

    evaluation: Evaluation

    @property
    def sample(self) -> DetectionSample:
        return self.evaluation.sample

    @property
    def cameras(self) -> tuple[Camera, ...]:
        return self.evaluation.cameras

    @property
    def views(self) -> tuple[ViewCorrection, ...]:
        return self.evaluation.correction.views

    @cached_property
    def consensus(self) -> Consensus:
        return find_consensus(self.evaluation)

    @cached_property
    def view_errors(self) -> Array:
        """(V,): each view's median error; NaN for a view without detections."""
        return np.asarray(np.exp(compute_median(self.evaluation.costs, axis=0)))

    @cached_property
    def active_views(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.evaluation.has_pose.any(axis=1)).tolist())

    @cached_property
    def has_gross_error(self) -> bool:
        consensus, active = self.consensus, list(self.active_views)
        if consensus.is_absent or consensus.outliers.any() or not consensus.agreeing.any():
            return True
        if consensus.agreeing.sum() < 3 and self.evaluation.bone_variation > _GROSS_BONE_VARIATION:
            return True
        errors = compute_median(consensus.split.total, axis=0)[active]
        if len(active) == 2:
            return bool(self.view_errors[active].max() > _GROSS_PAIR_ERROR)
        worst, best = np.nanmax(self.view_errors), np.nanmin(self.view_errors)
        if worst > max(_GROSS_VIEW_ERROR, _GROSS_ERROR_RATIO * best):
            return True
        return bool(consensus.agreeing.sum() < 3 or (errors > _GROSS_VIEW_ERROR).any())

    @property
    def has_severe_error(self) -> bool:
        return self.has_gross_error or bool(self.consensus.severe.any())

    @cached_property
    def suspects(self) -> tuple[int, ...]:
        """The views that may be faulty, the likeliest first."""
        is_correct = self.consensus.is_correct & (self.consensus.agreeing.sum() >= 3)
        views = [v for v in self.active_views if not is_correct[v]] or self.active_views
        return tuple(sorted(views, key=lambda v: -np.nan_to_num(self.view_errors[v])))

    @cached_property
    def view_groups(self) -> list[tuple[int, ...]]:
        """The sets of views that may share one fault."""
        matches, active = self.evaluation.matches, self.active_views
        if not self.has_severe_error:  # only a fault of all views distorts the poses this quietly
            return [active]
        errors = compute_median(matches.errors, axis=1)
        best_pair = np.nansum(compute_log_errors(errors), axis=1).argmin()
        pair_error = errors[best_pair, matches.pairs[best_pair, 0]]
        is_supporting = errors[best_pair] <= _SUPPORT_RATIO * pair_error
        groups = [active, *((v,) for v in self.suspects[:_MAX_SUSPECT_COUNT])]
        for mask in (~self.consensus.agreeing, ~is_supporting, self.consensus.systematic):
            groups.append(tuple(v for v in active if mask[v]))
        if self.consensus.agreeing.sum() < 3:
            groups.append(tuple(v for v in active if self.consensus.agreeing[v]))
        return [group for group in dict.fromkeys(groups) if group]

    @property
    def fitting_groups(self) -> list[tuple[int, ...]]:
        """``view_groups``, if the sample is large enough to fit parameters."""
        return self.view_groups if len(self.sample.frames) >= MIN_FIT_FRAME_COUNT else []

    def format_views(self, views: Sequence[int]) -> str:
        if len(views) == len(self.cameras) > 2:
            return "every camera"
        return format_camera_names([self.cameras[view].name for view in views])

    def apply_changes(self, changes: Changes) -> Context:
        return Context(self.sample.evaluate(self.evaluation.correction.update_views(changes)))

    def compute_gain(self, other: Context) -> float:
        """The decrease of the mean log error on the fitting frames, from this rig to ``other``."""
        gains = (self.evaluation.costs - other.evaluation.costs)[self._fitting_mask]
        return float(np.nansum(gains) / max(np.isfinite(gains).sum(), 1))

    def select_fitting_data(self, views: Sequence[int], other: Context) -> Correspondences:
        """The correspondences of ``other`` in the fitting frames, without unrelated outliers."""
        frames, pixels = other.evaluation.correspondences.select_frames(self._fitting_mask)
        if not self.consensus.is_absent:
            is_ignored = self.consensus.outliers & ~np.isin(np.arange(len(self.cameras)), views)
            pixels[:, is_ignored] = np.nan
        return Correspondences(frames, pixels)

    def fit_parameters(
        self,
        views: Sequence[int],
        build_changes: Callable[[Array], Changes],
        starts: Iterable[Sequence[float]],
    ) -> Array | None:
        """Alternate matching and robust least squares from the best of the ``starts``.

        Parameters are of order 1 or less. Returns None if the error hardly falls.
        """
        options = [np.array(start, float) for start in starts]
        contexts = [self.apply_changes(build_changes(x)) if x.any() else self for x in options]
        gains = [self.compute_gain(context) for context in contexts]
        best = int(np.argmax(gains))
        parameters, context, gain = options[best], contexts[best], gains[best]
        for _ in range(_FIT_ROUND_COUNT):
            data = self.select_fitting_data(views, context)
            parameters = self._minimise_residuals(data, build_changes, parameters)
            context = self.apply_changes(build_changes(parameters))
            previous_gain, gain = gain, self.compute_gain(context)
            if gain - previous_gain < _MIN_ROUND_GAIN:
                break
        return parameters if gain > _MIN_ROUND_GAIN / len(self.cameras) else None

    def compute_cost_table(
        self,
        view: int,
        corrected: ViewCorrection,
        partners: Sequence[int],
        frames: Array,
        mapped: Array,
    ) -> Array:
        """(A, L): the mean log error between the ``partners`` in the take's ``frames`` (A,) and
        the ``corrected`` view in each of its ``mapped`` frames (A, L); NaN without a comparison."""
        sample, camera = self.sample, corrected.camera or self.cameras[view]
        is_recorded = np.isin(np.rint(mapped), sample.views[corrected.source_view].frames)
        block_count = len(np.unique(mapped[is_recorded])) // _MAX_TABLE_FRAME_COUNT + 1
        tables = []
        for block in np.array_split(np.arange(len(frames)), min(block_count, len(frames))):
            numbers = np.unique(mapped[block][is_recorded[block]])
            indices = np.where(is_recorded[block], np.searchsorted(numbers, mapped[block]), -1)
            rays, total, count = sample.cast_rays(corrected, camera, numbers), 0.0, np.array(0)
            for v in partners[:_MAX_PARTNER_COUNT]:
                anchors = sample.cast_rays(self.views[v], self.cameras[v], frames[block])
                costs = compute_lag_costs(anchors, rays, indices, sample.flip_indices)
                total, count = total + np.nan_to_num(costs), count + np.isfinite(costs)
            tables.append(total / np.where(count, count, np.nan))
        return np.concatenate(tables)

    def find_change_frame(
        self,
        view: int,
        partners: Sequence[int],
        corrections: tuple[ViewCorrection, ViewCorrection],
        bounds: tuple[int, int],
        gap: int = 0,
    ) -> tuple[int, int]:
        """Within ``bounds``, the frames between which the first of the ``corrections`` stops
        fitting and the second starts. Neither fits for ``gap`` frames."""
        shared = self.sample.shared_frames
        frames = select_evenly(
            shared[(shared >= bounds[0]) & (shared <= bounds[1])], _CHANGE_FRAME_COUNT
        )
        tables = [
            self.compute_cost_table(view, c, partners, frames, frames[:, None].astype(float))[:, 0]
            for c in corrections
        ]
        neutral_cost = np.nan_to_num(compute_median(np.fmax(*tables)))
        before, after = (np.append(0, np.nan_to_num(t - neutral_cost).cumsum()) for t in tables)
        resume_indices = np.searchsorted(frames, frames + 1 + gap)
        index = int((before[1:] - after[resume_indices]).argmin())
        stop = int(frames[index]) + 1
        return stop, max(int(frames[min(resume_indices[index], len(frames) - 1)]), stop + gap)

    @property
    def _fitting_mask(self) -> Array:
        return ~select_held_out(len(self.sample.frames))

    def _minimise_residuals(
        self, data: Correspondences, build_changes: Callable[[Array], Changes], start: Array
    ) -> Array:
        is_observed = np.isfinite(data.pixels[..., 0]).swapaxes(1, 2)
        is_observed &= is_observed.sum(axis=2, keepdims=True) >= 2

        # Shifted to start at 1, since the finite-difference step is relative to the value.
        def compute_vector(shifted: Array) -> Array:
            correction = self.evaluation.correction.update_views(build_changes(start + shifted - 1))
            pixels = self.evaluation.correct_correspondences(data, correction)
            residuals = compute_residuals(correction.get_cameras(self.cameras), pixels, False)
            vectors = np.nan_to_num(residuals.vectors[is_observed], nan=1.0)
            return np.append(vectors, _RIDGE * (shifted - 1))

        ones = np.ones(len(start))
        solution = scipy.optimize.least_squares(
            compute_vector,
            ones,
            diff_step=1e-4,
            loss="soft_l1",
            f_scale=_MIN_LOSS_SCALE,
            ftol=1e-2,
            max_nfev=_MAX_FIT_EVALUATIONS,
        )
        return np.asarray(start + solution.x - 1)
