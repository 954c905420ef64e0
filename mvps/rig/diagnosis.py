"""The rig's diagnosis from per-view detections, which a wrong calibration cannot bias."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.core.statistics import compute_median
from mvps.core.take import Keypoints, Take
from mvps.rig import checks, conclusions
from mvps.rig.correction import RigCorrection
from mvps.rig.faults import Diagnosis
from mvps.rig.footage_pairing import pair_footage
from mvps.rig.hypotheses import HYPOTHESES
from mvps.rig.hypotheses.context import MIN_FIT_FRAME_COUNT, Context, Symptom
from mvps.rig.hypotheses.lags import estimate_search_reach
from mvps.rig.residuals import compute_residuals
from mvps.rig.sample import DetectionSample
from mvps.rig.search import Step, search_corrections
from mvps.rig.validation import select_held_out

_MIN_JOINT_COUNT = 4  # fewer have no shape to compare


@dataclass(frozen=True)
class DiagnosisOptions:
    """Without ``applies_refinements``, timing faults and moved cameras are only reported. Without
    ``reports_faults``, those two are all that is searched.

    ``is_from_footage`` says that the detections are in the pixels of the take's footage, and
    ``is_sparse`` that more of them can be requested.
    """

    reports_faults: bool = True
    applies_refinements: bool = True
    searches_timing: bool = True
    skeleton: Skeleton | None = None
    is_from_footage: bool = False
    is_sparse: bool = False


def diagnose_rig(
    take: Take, detections: Keypoints, correction: RigCorrection, options: DiagnosisOptions
) -> Diagnosis:
    """Extend ``correction`` by what the ``detections`` support, and name the faults.

    Raises InputError if views show people and no correction makes them agree.
    """
    if len(take.cameras) < 2 or detections.view.max(initial=0) >= len(take.cameras):
        return Diagnosis(correction)  # opening the evidence refuses such a take
    if not detections.count_detections(take.frames).any():
        cause = "No person is detected in any view. Check the selected frames and the detections."
        return _skip_diagnosis(correction, "no view has a detection", cause)
    if detections.points.shape[1] < _MIN_JOINT_COUNT:
        return _skip_diagnosis(correction, f"that needs {_MIN_JOINT_COUNT} joints")
    faults = []
    for view, ranges, fault in checks.find_repeated_frames(take, detections):
        correction = correction.update_views({view: {"skipped_ranges": ranges}})
        faults.append(fault)
    sample = DetectionSample(
        take, detections, correction, options.skeleton, options.is_from_footage
    )
    if not len(sample.frames):
        cause = (
            "No frame has a detection in two views. Check that the cameras' frame numbers "
            "overlap and that two cameras see the subject."
        )
        return _skip_diagnosis(correction, "no frame has a detection in two views", cause)
    context, untested = Context(sample.evaluate(correction)), []
    if not np.isfinite(context.evaluation.costs).any():
        return _skip_diagnosis(correction, "no two views detect enough of the same joints")
    if static_views := checks.find_static_views(context):
        names = context.format_views(static_views)
        untested.append(f"The calibration of {names}: the detector follows a static object there.")
        context = context.apply_changes({view: {"source_view": -1} for view in static_views})
        if len(context.active_views) < 2:
            return Diagnosis(correction, tuple(faults), tuple(untested))
    faults += (continuity_faults := list(checks.check_continuity(context)))
    correction = replace(correction, is_continuous=not continuity_faults)
    searches_timing = options.searches_timing and take.continuous and not continuity_faults
    if options.is_sparse and searches_timing and estimate_search_reach(context):
        return Diagnosis(correction, needs_consecutive_frames=True)

    rows = [row for row in HYPOTHESES if options.reports_faults or row.is_refinement]
    steps = search_corrections(context, rows, searches_timing and not options.is_sparse)
    steps = conclusions.verify_steps(steps)
    faults += conclusions.describe_steps(context, steps, options.applies_refinements)
    applied = [s for s in steps if options.applies_refinements or not s.hypothesis.is_refinement]
    for step in applied:
        correction = correction.update_views(step.candidate.changes)
        context = context.apply_changes(step.candidate.changes)
    if (
        any(step.hypothesis.symptom is Symptom.TIMING for step in applied)
        and not options.is_from_footage
    ):
        correction = replace(correction, frame_range=sample.find_shared_range(correction))
    if any(view.is_mirrored for view in correction.views):
        correction = replace(correction, flip_indices=tuple(sample.skeleton.twins.tolist()))
    if take.footage is not None and not options.is_from_footage:
        correction, faults = pair_footage(take, correction, faults)
    is_checked = len(sample.frames) >= MIN_FIT_FRAME_COUNT
    diagnosis = Diagnosis(
        correction,
        tuple(faults),
        tuple(untested),
        is_checked,
        is_checked and searches_timing,
        ray_distances=_measure_ray_distances(applied),
    )
    return _check_corrected_rig(context, diagnosis) if options.reports_faults else diagnosis


def _check_corrected_rig(context: Context, diagnosis: Diagnosis) -> Diagnosis:
    """Exclude the views that still contradict the others, and check those that remain."""
    faults, correction = list(diagnosis.faults), diagnosis.correction
    if excluded := conclusions.select_excluded_views(context, faults):
        faults += list(conclusions.describe_unexplained(context, excluded, faults, True))
        exclusions = {view: {"source_view": -1} for view in excluded}
        correction, context = correction.update_views(exclusions), context.apply_changes(exclusions)
    misfitting = conclusions.select_misfitting_views(context)
    faults += list(conclusions.describe_unexplained(context, misfitting, faults, False))
    faults += checks.check_baseline(context, context.active_views)
    unit, cause = None, ""
    if context.consensus.agreeing.any() and not misfitting:
        unit, unit_faults = checks.check_unit(context)
        faults += unit_faults
        cause = (
            "The views' detections agree with the calibration, but tracking found no person. Try "
            "another --evidence, or --skeleton upper_body where the legs are hidden."
        )
    return replace(
        diagnosis,
        correction=replace(correction, unit=unit),
        faults=tuple(faults),
        untested=(*diagnosis.untested, *conclusions.list_untested(context)),
        empty_result_cause=cause,
    )


def _skip_diagnosis(correction: RigCorrection, reason: str, cause: str = "") -> Diagnosis:
    untested = f"Timing and calibration: {reason}."
    return Diagnosis(correction, untested=(untested,), empty_result_cause=cause)


def _measure_ray_distances(steps: Sequence[Step]) -> dict[int, tuple[float, float]]:
    views = {v for s in steps for v, change in s.candidate.changes.items() if "camera" in change}
    if not views:
        return {}
    final = steps[-1].after.evaluation
    data = final.correspondences.select_frames(select_held_out(len(final.sample.frames)))
    pixels, distances = final.correct_correspondences(data), []
    for cameras in (final.sample.take.cameras, final.cameras):
        distances.append(
            compute_median(compute_residuals(cameras, pixels).compute_distances(cameras), 0)
        )
    return {view: (float(distances[0][view]), float(distances[1][view])) for view in sorted(views)}
