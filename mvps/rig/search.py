"""Greedy selection from the table of hypotheses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mvps.rig.hypotheses import Hypothesis
from mvps.rig.hypotheses.context import Candidate, Context, Symptom
from mvps.rig.hypotheses.lags import estimate_search_reach
from mvps.rig.validation import (
    GEOMETRY_THRESHOLDS,
    LENS_THRESHOLDS,
    MIN_STANDARD_ERRORS,
    TIMING_THRESHOLDS,
    TWO_VIEW_THRESHOLDS,
    is_improvement,
)

MAX_TWO_VIEW_ERROR = 0.12  # pose radii, after a correction
_MAX_STEP_COUNT = 5
_PARAMETER_PENALTY = 0.025  # in mean log error: free parameters absorb the detector's bias too
_BONE_WEIGHT = 0.5  # of the log bone-length variation, with two views
_DECISIVE_BONE_RATIO = 2.0  # of the bone-length variation, by which an exact change proves itself
_RIVAL_MARGIN = 0.1  # in mean log error, within which the data do not separate two hypotheses


class Step(NamedTuple):
    """An accepted ``candidate``, with the rig ``before`` and ``after`` it. ``rivals`` name other
    hypotheses that fit about as well."""

    hypothesis: Hypothesis
    candidate: Candidate
    before: Context
    after: Context
    gain: float
    rivals: tuple[str, ...] = ()

    @property
    def is_geometry_fit(self) -> bool:
        return self.candidate.parameter_count > 0 and self.hypothesis.symptom is not Symptom.TIMING

    @property
    def score(self) -> float:
        complexity = self.candidate.parameter_count + len(self.candidate.changes) / 4
        return self.gain - _PARAMETER_PENALTY * complexity


def search_corrections(
    context: Context, table: Sequence[Hypothesis], searches_timing: bool
) -> list[Step]:
    """Faults compound, so accept the best candidate and search again, a bounded number of times."""
    steps: list[Step] = []
    while len(steps) < _MAX_STEP_COUNT:
        symptoms = _find_symptoms(context, searches_timing)
        options = list(_test_hypotheses(context, [row for row in table if row.symptom in symptoms]))
        if not options:
            break
        best = max(options, key=lambda step: step.score)
        rivals = (
            step.hypothesis.name
            for step in options
            if step.hypothesis is not best.hypothesis and step.gain > best.gain - _RIVAL_MARGIN
        )
        steps.append(best._replace(rivals=tuple(dict.fromkeys(rivals))))
        context = best.after
    return steps


def _find_symptoms(context: Context, searches_timing: bool) -> set[Symptom]:
    symptoms = {Symptom.GROSS} if context.has_gross_error else set()
    if context.has_severe_error:
        symptoms |= {Symptom.SEVERE, Symptom.MILD}
    elif context.consensus.systematic.any() and len(context.active_views) > 2:
        symptoms.add(Symptom.MILD)
    if searches_timing and estimate_search_reach(context):
        symptoms.add(Symptom.TIMING)
    return symptoms


def _test_hypotheses(context: Context, rows: Sequence[Hypothesis]) -> Iterator[Step]:
    for hypothesis in rows:
        tested = (_test_candidate(context, hypothesis, c) for c in hypothesis.propose(context))
        if (best := max(filter(None, tested), key=lambda s: s.score, default=None)) is None:
            continue
        yield best
        # A fitted geometry can mimic another, so it does not rule out the remaining rows.
        is_decisive = not best.is_geometry_fit
        if is_decisive and best.after.consensus.is_correct[list(context.active_views)].all():
            return


def _test_candidate(context: Context, hypothesis: Hypothesis, candidate: Candidate) -> Step | None:
    after, views = context.apply_changes(candidate.changes), list(candidate.changes)
    evaluations, is_timing = (
        (context.evaluation, after.evaluation),
        hypothesis.symptom is Symptom.TIMING,
    )
    measures = np.array([(e.costs, e.anchor_costs) for e in evaluations])
    gain = float(np.nansum(measures[0] - measures[1]) / np.isfinite(measures[0]).sum())
    if not gain > 0:
        return None
    has_two_views, costs = len(context.active_views) == 2, measures[:, int(is_timing)][..., views]
    variations = context.evaluation.bone_variation, after.evaluation.bone_variation
    thresholds = hypothesis.thresholds
    if not candidate.parameter_count and variations[0] > _DECISIVE_BONE_RATIO * variations[1]:
        thresholds = TIMING_THRESHOLDS  # a mirror along the epipolar lines hardly parts the rays
    elif has_two_views and candidate.parameter_count and not is_timing:
        thresholds = TWO_VIEW_THRESHOLDS
    elif thresholds is LENS_THRESHOLDS and (has_two_views or candidate.parameter_count > 2):
        thresholds = GEOMETRY_THRESHOLDS
    # Each view's time map has passed the test on more frames already.
    standard_errors = MIN_STANDARD_ERRORS / (2 if is_timing else 1)
    is_fitted = candidate.parameter_count > 0
    if not is_improvement(costs[0], costs[1], thresholds, variations, is_fitted, standard_errors):
        return None
    if has_two_views:
        # Many changes bring two views' rays nearer, so only the commonest may leave them apart.
        is_common = all(finding.kind in ("moved", "out_of_step") for finding in candidate.findings)
        if not is_common and not after.view_errors[views].max() < MAX_TWO_VIEW_ERROR:
            return None
        gain += _BONE_WEIGHT * float(np.log((variations[0] + 0.02) / (variations[1] + 0.02)))
    return Step(hypothesis, candidate, context, after, gain)
