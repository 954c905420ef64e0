"""From the accepted steps and the remaining residuals to the faults that are reported."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mvps.core.statistics import compute_median
from mvps.rig import checks
from mvps.rig.faults import Fault, NoConsensusError
from mvps.rig.hypotheses.context import MIN_FIT_FRAME_COUNT, Context, Finding
from mvps.rig.hypotheses.files import describe_permutation
from mvps.rig.sample import compute_mean
from mvps.rig.search import MAX_TWO_VIEW_ERROR, Step
from mvps.rig.validation import Threshold
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

# A view's residual against the detector's noise.
_REPAIRED_RESIDUAL = Threshold(2.5, 0.012)  # beyond it, a fit has not explained the fault
_UNEXPLAINED_RESIDUAL = Threshold(3.0, 0.06)  # beyond it, a view is reported though it agrees
_MIN_SHIFTED_FRACTION = 0.25  # of the frames, in which a pose has the right shape elsewhere
_MIN_BLAME_RATIO = 0.8  # of the worst view's error
_MAX_RESIDUAL = 0.16
_MIN_MOTION_RATIO, _MAX_MOTION_NOISE = 2.0, 0.06  # of a camera that moves throughout


def verify_steps(steps: list[Step]) -> list[Step]:
    """Drop a step unless most of its views agree in the end: a gain alone can be chance."""
    if not steps:
        return steps
    final = steps[-1].after
    agreeing = final.consensus.agreeing & ~_select_noisy_views(final)
    if final.consensus.is_absent or (
        len(final.active_views) == 2 and np.nanmax(final.view_errors) > MAX_TWO_VIEW_ERROR
    ):
        return []
    verified = []
    for step in steps:
        changes, findings, _ = candidate = step.candidate
        findings = tuple(f for f in findings if agreeing[list(f.views or changes)].mean() > 0.5)
        if len(candidate.findings) > 1:  # each view has its own finding
            changes = {view: changes[view] for finding in findings for view in finding.views}
        if findings:
            verified.append(
                step._replace(candidate=candidate._replace(changes=changes, findings=findings))
            )
    return verified


def _select_noisy_views(context: Context) -> Array:
    """Views whose residual is beyond any detector's. Two views share one error, which halves it."""
    limit = _MAX_RESIDUAL / (2 if context.consensus.agreeing.sum() == 2 else 1)
    return np.asarray(compute_median(context.consensus.split.total, axis=0) > limit)


def _select_large_residuals(context: Context, threshold: Threshold) -> Array:
    total, _, noise = context.consensus.split
    return threshold.is_met(compute_median(total, axis=0), compute_median(noise, axis=0))


def describe_steps(
    context: Context, steps: Sequence[Step], applies_refinements: bool
) -> list[Fault]:
    """A repair is claimed only if the residuals afterwards are those of a correct rig."""
    if not steps:
        return []
    final, faults = steps[-1].after, {}
    for step in steps:
        threshold = _REPAIRED_RESIDUAL if step.is_geometry_fit else _UNEXPLAINED_RESIDUAL
        is_correct = final.consensus.agreeing & ~_select_large_residuals(final, threshold)
        for finding in step.candidate.findings:
            if finding.kind == "exchanged":  # several permutations are reported as one
                finding = describe_permutation(context, [v.source_view for v in final.views])
            action, remedy, is_repaired = finding.action, finding.remedy, False
            if step.hypothesis.is_refinement and not applies_refinements:
                action = "Only --adapt auto applies a correction for that."
                remedy = remedy.replace(", or use calibration_refined.toml", "")
            elif not is_correct[list(finding.views)].all():
                action = (
                    "That is the likeliest cause, and this run adjusted for it, but the residuals "
                    "stay above those of a correct rig."
                )
            elif len(context.active_views) == 2 and step.is_geometry_fit:
                rivals = f" or rule out {' or '.join(step.rivals[:3])}" * bool(step.rivals)
                action = (
                    f"Two views cannot confirm that{rivals}. This run adjusted the calibration "
                    "until the rays meet, so positions and lengths may still be wrong."
                )
            else:
                is_repaired = True
            if finding.views and not finding.is_minor:
                key = finding.kind, () if finding.kind == "exchanged" else finding.views
                faults[key] = _build_fault(context, finding, action, remedy, is_repaired)
    return list(faults.values())


def _build_fault(
    context: Context, finding: Finding, action: str, remedy: str, is_repaired: bool
) -> Fault:
    names = tuple(context.cameras[view].name for view in finding.views)
    return Fault(finding.kind, names, f"{finding.cause} {action} {remedy}", is_repaired)


def select_excluded_views(context: Context, known_faults: Sequence[Fault]) -> list[int]:
    """The outlier views. Raises InputError if no credible set of views remains."""
    consensus, name = context.consensus, context.sample.take.name
    if not consensus.is_absent:
        return np.flatnonzero(consensus.outliers).tolist()
    causes = [*known_faults, *checks.check_baseline(context, context.active_views)]
    messages = [fault.message for fault in causes if not fault.is_repaired]
    if not messages and (moving := np.flatnonzero(_select_moving_views(context)).tolist()):
        messages = [_describe_moving_views(context, moving)]
    if messages:
        raise InputError(f"{name}: the cameras do not agree. {' '.join(messages)}")
    pair = [context.cameras[view].name for view in np.flatnonzero(consensus.agreeing)]
    hint = f" Only {' and '.join(pair)} may agree: to trust them, pass --views {','.join(pair)}"
    raise NoConsensusError(
        f"{name}: the cameras do not agree on where anybody is, and the data do not tell why: no "
        "known fault explains it. Check that the calibration and all files are of this session."
        + hint
        * (0 < len(pair) < len(context.active_views))
    )


def _select_moving_views(context: Context) -> Array:
    """Views whose poses have the right shape, at a position that changes over the take."""
    split = context.consensus.split
    noise = compute_median(split.noise, axis=0)
    deviations = np.linalg.norm(split.shifts - compute_median(split.shifts, axis=0), axis=-1)
    is_varying = compute_median(deviations, axis=0) > _MIN_MOTION_RATIO * noise
    return np.asarray(is_varying & (noise < _MAX_MOTION_NOISE))


def _describe_moving_views(context: Context, views: Sequence[int]) -> str:
    return (
        f"The poses in {context.format_views(views)} have the right shape but drift against the "
        "other views, as when a camera is handheld or moves throughout the take. Use tripods, and "
        "turn off image stabilisation."
    )


def select_misfitting_views(context: Context) -> list[int]:
    """Views that are no outliers, yet fit the others far worse than a correct rig does."""
    is_large = _select_large_residuals(context, _UNEXPLAINED_RESIDUAL)
    is_large = (is_large | _select_noisy_views(context)) & context.consensus.agreeing
    is_large |= _select_moving_views(context) & _select_large_residuals(context, _REPAIRED_RESIDUAL)
    total, _, noise = context.consensus.split
    is_shifted = (total > _MAX_RESIDUAL) & (total > 3 * noise) & (noise < _MAX_MOTION_NOISE)
    is_large |= is_shifted.mean(axis=0) > _MIN_SHIFTED_FRACTION
    # One view's error spreads to the others in triangulation, so only the worst are named.
    errors = np.nan_to_num(np.exp(compute_mean(context.evaluation.costs)))
    return list(np.flatnonzero(is_large & (errors > _MIN_BLAME_RATIO * errors.max())).tolist())


def describe_unexplained(
    context: Context, views: Sequence[int], known_faults: Sequence[Fault], is_excluded: bool
) -> Iterator[Fault]:
    """Faults for those of the ``views`` that no unrepaired one of the ``known_faults`` names."""
    explained = {name for fault in known_faults if not fault.is_repaired for name in fault.cameras}
    is_moving = _select_moving_views(context)
    views = [view for view in views if context.cameras[view].name not in explained]
    action = "This run left out those views." if is_excluded else "This run used them as they are."
    for kind in ("moving", "inconsistent"):
        if group := [view for view in views if is_moving[view] == (kind == "moving")]:
            cause = (
                f"The detections of {context.format_views(group)} do not fit the other views, and "
                "the data do not tell why. Check that the calibration and files are of this take."
            )
            cause = _describe_moving_views(context, group) if kind == "moving" else cause
            names = tuple(context.cameras[view].name for view in group)
            yield Fault(kind, names, f"{cause} {action}", is_excluded)


def list_untested(context: Context) -> Iterator[str]:
    if len(context.sample.frames) < MIN_FIT_FRAME_COUNT:
        yield f"Timing and calibration: that needs {MIN_FIT_FRAME_COUNT} frames with people."
        return
    is_agreeing = context.consensus.agreeing
    views = [v for v in np.flatnonzero(~is_agreeing).tolist() if context.views[v].source_view >= 0]
    if views:
        yield f"The calibration of {context.format_views(views)}: too few shared detections."
    if is_agreeing.sum() == 2:
        yield "Calibration errors within the epipolar planes, which need a third view."
