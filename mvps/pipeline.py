"""The stages from a take to its poses. Each takes values and returns a typed value."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvps.adapt.appearance import AdaptedModel, adapt_model
from mvps.core.parameters import ModelParameters
from mvps.core.poses import Poses
from mvps.core.skeleton import Skeleton
from mvps.core.take import Take, prepare_take
from mvps.evidence.detection import detect_keypoints, needs_detector
from mvps.evidence.keypoints.source import find_skeleton
from mvps.evidence.protocol import Source
from mvps.evidence.registry import find_adapter, find_opener, select_video_evidence
from mvps.geometry.vertical import find_up
from mvps.inference.chunks import Progress, track_people
from mvps.inference.engine import Triangulate
from mvps.inference.postprocessing import describe_filter, smooth_tracks
from mvps.inference.tracks import Tracks
from mvps.info import decode_faults, encode_quality, encode_smoothing, encode_source, encode_stages
from mvps.io.checkpoints import Checkpoints
from mvps.io.files import PathLike
from mvps.io.take_directory import load_take
from mvps.options import PipelineOptions
from mvps.quality import assess_quality
from mvps.rig.correction import Offsets, RigCorrection, apply_rig_correction, encode_correction
from mvps.rig.diagnosis import DiagnosisOptions, diagnose_rig
from mvps.rig.faults import Diagnosis, Fault, NoConsensusError, report_empty_result
from mvps.rig.frame_selection import restore_frame_numbers, select_frame_indices
from mvps.rig.refinement import refine_calibration
from mvps.rig.reinstatement import UNMATCHED_DETECTIONS, has_consistent_views, reinstate_views
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError, emit_warnings

_WINDOW_COUNT, _WINDOW_FRAME_COUNT = 6, 100  # tracked for adaptation, in a take three times as long
_RETEST_FRAME_COUNT = 8  # in each window, to test an excluded view


@dataclass(frozen=True, eq=False)
class PipelineResult:
    """``take`` has the ``correction`` applied. ``model`` is the adapted one, if it changed."""

    poses: Poses
    evidence: str
    take: Take
    correction: RigCorrection
    faults: tuple[Fault, ...]
    model: AdaptedModel | None
    tracks: Tracks


def estimate(
    take: Take | PathLike,
    evidence: str | None = None,
    skeleton: Skeleton | PathLike | None = None,
    model: PathLike | None = None,
    smooth: str | float = "auto",
    adapt: str = "auto",
    offsets: Offsets | None = None,
    progress: Progress | None = None,
    associate: Callable[..., Array] | None = None,
    triangulate: Triangulate | None = None,
    diagnose: bool = True,
    checkpoints: Checkpoints | None = None,
    parameters: ModelParameters | None = None,
) -> Poses:
    """Every person's 3D pose in every frame of the take.

    Each finding that changes the result's meaning is issued as a :class:`mvps.ResultWarning`.

    :param take: a :class:`mvps.Take`, or a directory for :func:`mvps.load_take`.
    :param evidence: by default the take's keypoints, or else the default for video.
    :param smooth: "auto", "none" or a cut-off in Hz.
    :param adapt: "none", "rt", "sim", "rt+sim" or "auto".
    :param offsets: known time offsets in frames, by camera name. They replace the search.
    :param progress: called with the frames done and the total, in each pass.
    :param associate: ``associate(cameras, points, view)`` replaces the grouping of keypoints.
    :param triangulate: ``triangulate(cameras, pixels, weights)`` replaces triangulation.
    :param diagnose: list the rig's faults in ``info["faults"]``, repair them where possible, and
        raise InputError if no cameras agree.
    :param checkpoints: where a long take stores its finished chunks, to resume from them.
    :param parameters: :class:`mvps.ModelParameters` that override the model's, for ablations.
    """
    if isinstance(take, str | os.PathLike):
        take = load_take(take)
    options = PipelineOptions(
        *(evidence, skeleton, model, smooth, adapt, offsets, associate, triangulate, diagnose),
        ModelParameters() if parameters is None else parameters,
    )
    result = run_pipeline(take, options, progress, checkpoints)
    emit_warnings([*take.notes, *(fault.to_warning() for fault in result.faults if diagnose)])
    return result.poses


def run_pipeline(
    take: Take,
    options: PipelineOptions,
    progress: Progress | None = None,
    checkpoints: Checkpoints | None = None,
) -> PipelineResult:
    """:func:`estimate` with every stage's result, and without Python warnings."""
    evidence = options.validate(take)
    take = prepare_take(take)
    options, mode = replace(options, evidence=evidence), options.adapt
    durations: list[float] = []

    def track(source: Source, indices: Array | None, model: AdaptedModel | None = None) -> Tracks:
        keyed = checkpoints and _key_checkpoints(checkpoints, evidence, diagnosis.correction, model)
        start_time = time.perf_counter()
        tracks = track_people(corrected, source, progress, options.triangulate, keyed, indices)
        durations.append(time.perf_counter() - start_time)
        return tracks

    diagnosis = _run_diagnosis(take, options)
    windows = _select_windows(take) if _may_adapt(evidence, mode) else None
    for refines in (mode == "auto", False):
        corrected = apply_rig_correction(take, diagnosis.correction)
        source = create_evidence(corrected, options)
        tracks = track(source, windows)
        if not refines or not (refined := refine_calibration(corrected, tracks, diagnosis)):
            break
        diagnosis = refined
    poses = build_poses(tracks, options.smooth)
    adaptation = adapt_model(corrected, evidence, source, poses, mode, options.parameters)
    if adaptation.source is not None or windows is not None:
        source = adaptation.source or create_evidence(corrected, options)
        tracks = track(source, None, adaptation.model)
        poses = build_poses(tracks, options.smooth)
    if not len(poses):
        diagnosis = report_empty_result(diagnosis, take)
    info = encode_stages(take, options, diagnosis, source, adaptation, durations[-1])
    poses = _attach_info(poses, tracks, options.smooth, info)
    faults = diagnosis.faults
    return PipelineResult(
        poses, evidence, corrected, diagnosis.correction, faults, adaptation.model, tracks
    )


def resmooth_tracks(tracks: Tracks, smooth: str | float, info: Mapping[str, Any]) -> Poses:
    """The stages after tracking alone. ``info`` is that of the run that made the ``tracks``."""
    describe_filter(smooth, tracks.fps)
    return _attach_info(build_poses(tracks, smooth), tracks, smooth, info)


def run_source(
    take: Take,
    source: Source,
    progress: Progress | None = None,
    smooth: str | float = "auto",
    triangulate: Triangulate | None = None,
    checkpoints: Checkpoints | None = None,
) -> Poses:
    """Track and smooth opened evidence, with no diagnosis and no adaptation."""
    start_time = time.perf_counter()
    tracks = track_people(take, source, progress, triangulate, checkpoints)
    return resmooth_tracks(tracks, smooth, encode_source(source, time.perf_counter() - start_time))


def create_evidence(take: Take, options: PipelineOptions) -> Source:
    """Open the take, which settles its unit, up axis, skeleton and noise."""
    evidence = options.validate(take)
    source = find_opener(evidence)(take, options.build_evidence_options())
    if overrides := options.parameters.get_factor_overrides():
        source.evidence.factors = source.evidence.factors._replace(**overrides)
    return source


def build_poses(tracks: Tracks, smooth: str | float) -> Poses:
    """Settle identities and sides, fill gaps and smooth."""
    smoothed = smooth_tracks(tracks, smooth)
    for lengths in (smoothed.joints, smoothed.expected_error):
        lengths *= tracks.scale
    return Poses(
        smoothed.joints,
        smoothed.confidence,
        tracks.frames[smoothed.frame_index],
        smoothed.person,
        tracks.skeleton.joints,
        tracks.fps,
        tracks.unit,
        expected_error=smoothed.expected_error,
    )


def _attach_info(
    poses: Poses, tracks: Tracks, smooth: str | float, info: Mapping[str, Any]
) -> Poses:
    quality = assess_quality(poses, tracks, decode_faults(info), info.get("untested", ()))
    poses.info = encode_smoothing(info, smooth, tracks.fps) | encode_quality(quality)
    poses.info["up"] = find_up(poses, tracks.cameras).tolist()
    return poses


def _run_diagnosis(take: Take, options: PipelineOptions) -> Diagnosis:
    """A detector runs on a sparse sample, and on consecutive frames only to fit a timing fault."""
    correction = RigCorrection.from_offsets(take, options.offsets)
    if not options.diagnose and options.adapt != "auto":
        return Diagnosis(correction)
    is_from_footage = needs_detector(take, options.evidence)
    skeleton = (
        None if is_from_footage or options.skeleton is None else find_skeleton(options.skeleton)
    )
    settings = DiagnosisOptions(
        options.diagnose, options.adapt == "auto", not options.offsets, skeleton, is_from_footage
    )
    evidence_options = options.build_evidence_options()
    if not is_from_footage:
        detections = detect_keypoints(take, None, options.evidence, evidence_options)
        return diagnose_rig(take, detections, correction, settings)
    shifted = apply_rig_correction(take, correction)  # so that every view has the same moments
    for is_sparse in (True, False):
        indices = select_frame_indices(take, is_sparse)
        detections = detect_keypoints(shifted, indices, options.evidence, evidence_options)
        detections = restore_frame_numbers(detections, correction)
        try:
            diagnosis = diagnose_rig(
                take, detections, correction, replace(settings, is_sparse=is_sparse)
            )
        except NoConsensusError:
            if not _is_confirmed_by_tracking(take, correction):
                raise
            return Diagnosis(correction, untested=(UNMATCHED_DETECTIONS,))
        if not diagnosis.needs_consecutive_frames:
            break
    reinstated = reinstate_views(take, diagnosis)
    if reinstated and _is_confirmed_by_tracking(take, reinstated.correction):
        return reinstated
    return diagnosis


def _is_confirmed_by_tracking(take: Take, correction: RigCorrection) -> bool:
    """Views seem to disagree if the detector misses the subject in one and finds a bystander.
    Tracking crops each view at the subject's projection, which needs no detector."""
    corrected = apply_rig_correction(take, correction)
    try:
        source = create_evidence(corrected, PipelineOptions(select_video_evidence()))
    except InputError:
        return False
    indices = _spread_windows(len(corrected.frames), _RETEST_FRAME_COUNT)
    return has_consistent_views(track_people(corrected, source, frame_indices=indices))


def _may_adapt(evidence: str, mode: str) -> bool:
    adapter = None if mode == "none" else find_adapter(evidence)
    return adapter is not None and (mode != "auto" or getattr(adapter, "rounds", None) != 0)


def _select_windows(take: Take) -> Array | None:
    """The frame indices of evenly spaced windows; None in a take that is short enough to track."""
    if len(take.frames) < 3 * _WINDOW_COUNT * _WINDOW_FRAME_COUNT:
        return None
    return _spread_windows(len(take.frames), _WINDOW_FRAME_COUNT)


def _spread_windows(frame_count: int, length: int) -> Array:
    centres = (2 * np.arange(_WINDOW_COUNT) + 1) * frame_count // (2 * _WINDOW_COUNT)
    return np.unique((centres[:, None] + np.arange(length) - length // 2).clip(0, frame_count - 1))


def _key_checkpoints(
    checkpoints: Checkpoints, evidence: str, correction: RigCorrection, model: AdaptedModel | None
) -> Checkpoints:
    """Key a pass by what it tracks, so that no pass reads another one's chunks."""
    digest = hashlib.sha256(repr((evidence, encode_correction(correction))).encode())
    digest.update(b"" if model is None else model.content)
    return replace(checkpoints, inputs=f"{checkpoints.inputs} {digest.hexdigest()}")
