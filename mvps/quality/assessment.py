"""The verdict: the predicted fraction of correct limbs, coverage and the rig's faults."""

from collections.abc import Iterator, Sequence

import numpy as np

from mvps.core.poses import Poses
from mvps.inference.confidence import MAX_ERROR
from mvps.inference.motion import compute_moving_average
from mvps.inference.tracks import Tracks
from mvps.quality.checks import find_causes, select_worst_joints
from mvps.quality.measurements import Measurements, find_frame_ranges, measure_poses
from mvps.quality.types import (
    VERDICTS,
    PersonQuality,
    Quality,
    Reason,
    RigFault,
    Verdict,
    WorstWindow,
)
from mvps.runtime.arrays import Array

# Predicted limb PCP. On real takes, a true PCP under 75 was predicted at up to 88.6.
_MIN_GOOD_PCP, _MIN_DOUBTFUL_PCP = 89.0, 70.0
_MIN_MISSING_FRACTION = 0.02  # of the frames, for missing poses to be listed
_ENTRY_SECONDS = 1.0  # in which a person who enters or leaves is in only one view
_WINDOW_SECONDS, _WINDOW_COUNT = 1.0, 5
_MIN_TEMPORAL_FRAMES = 10  # of one person, to test bone lengths and motion


def assess_quality(
    poses: Poses, tracks: Tracks, faults: Sequence[RigFault] = (), untested: Sequence[str] = ()
) -> Quality:
    """Assess the ``poses`` smoothed from ``tracks``, given the rig diagnosis's ``faults`` and its
    sentences on what was ``untested``."""
    reasons = [
        Reason("rig_fault", "doubtful", fault.message, cameras=tuple(fault.cameras))
        for fault in faults
        if not fault.is_repaired
    ]
    if not len(poses):
        reason = Reason("no_people", "poor", "No person was reconstructed in any frame.")
        return Quality("poor", 0.0, (reason, *reasons), tuple(untested), (), ())
    measurements = measure_poses(poses, tracks)
    is_scored = measurements.is_expected & measurements.is_primary[measurements.person, None]
    pose_pcp = 100 * measurements.limb_probability[is_scored].sum() / max(is_scored.sum(), 1)
    missing_frames = _find_missing_frames(poses, tracks)
    missing_fraction = len(missing_frames) / (len(missing_frames) + len(np.unique(poses.frame)))
    expected_pcp = pose_pcp * (1 - missing_fraction)
    verdict = _grade_pcp(expected_pcp)
    if missing_fraction >= _MIN_MISSING_FRACTION:
        message = (
            f"{missing_fraction:.0%} of the frames in which a person appears to be present have no "
            "pose, because no two cameras agree on one."
        )
        frames = find_frame_ranges(missing_frames, poses.fps)
        reasons.append(Reason("missing_poses", verdict, message, frames=frames))
    if verdict != "good":
        message = f"An estimated {100 - expected_pcp:.0f}% of the limbs are wrong or missing."
        reasons.insert(0, Reason("expected_error", verdict, message))
    reasons += find_causes(poses, tracks, measurements, _grade_pcp(pose_pcp))
    reasons.sort(key=lambda reason: -VERDICTS.index(reason.verdict))
    return Quality(
        verdict=reasons[0].verdict if reasons else verdict,
        expected_pcp=float(expected_pcp),
        reasons=tuple(reasons),
        untested=(*untested, *_list_untested(tracks, measurements)),
        worst_windows=tuple(_find_worst_windows(poses, tracks, measurements, missing_frames)),
        people=tuple(_assess_people(measurements, tracks.scale)),
    )


def _grade_pcp(pcp: float) -> Verdict:
    return "good" if pcp >= _MIN_GOOD_PCP else "doubtful" if pcp >= _MIN_DOUBTFUL_PCP else "poor"


def _find_missing_frames(poses: Poses, tracks: Tracks) -> Array:
    """Return the frame numbers without a pose in which a person appears to be present: those with
    a 2D detection, or all if the evidence reports none. The entry and the exit are exempt."""
    frames = tracks.frames if tracks.active_frames is None else tracks.active_frames
    posed = np.unique(poses.frame)
    frames = np.setdiff1d(frames, posed)
    margin = _ENTRY_SECONDS * poses.fps
    is_entry = (posed[0] - margin <= frames) & (frames < posed[0])
    is_exit = (posed[-1] < frames) & (frames <= posed[-1] + margin)
    return np.asarray(frames[~is_entry & ~is_exit])


def _assess_people(measurements: Measurements, scale: float) -> Iterator[PersonQuality]:
    is_known = measurements.confidence > 0
    for identity, is_primary, probability, confidence, error in zip(
        measurements.identities.tolist(),
        measurements.is_primary.tolist(),
        measurements.average_by_person(measurements.limb_probability, measurements.is_expected),
        measurements.average_by_person(measurements.confidence, is_known).tolist(),
        measurements.average_by_person(measurements.error * scale, is_known).tolist(),
        strict=True,
    ):
        yield PersonQuality(identity, _grade_pcp(100 * probability), is_primary, confidence, error)


def _list_untested(tracks: Tracks, measurements: Measurements) -> Iterator[str]:
    if len(tracks.cameras) == 2:
        yield "With two cameras, errors along epipolar lines show only in bone lengths and motion."
    if np.bincount(measurements.person).max() < _MIN_TEMPORAL_FRAMES:
        yield "Bone-length constancy and acceleration were not tested: no track has 10 frames."
    is_known = measurements.confidence[measurements.is_primary[measurements.person]] > 0
    is_expected = measurements.is_expected[measurements.is_primary[measurements.person]].any(axis=0)
    unscored = np.setdiff1d(np.arange(is_known.shape[1]), measurements.limbs[is_expected])
    if len(unscored):
        names = ", ".join(measurements.names[j] for j in unscored)
        yield f"These joints are rarely seen by two cameras, and were not assessed: {names}."


def _find_worst_windows(
    poses: Poses, tracks: Tracks, measurements: Measurements, missing_frames: Array
) -> Iterator[WorstWindow]:
    """Yield the disjoint windows with the highest mean expected error of the primary people."""
    rows = np.flatnonzero(measurements.is_primary[measurements.person])
    is_expected = np.zeros((len(rows), len(measurements.names)), bool)
    for limb, ends in enumerate(measurements.limbs):
        is_expected[:, ends] |= measurements.is_expected[rows, limb, None]
    error = np.where(is_expected, np.fmin(measurements.error[rows], MAX_ERROR), 0)
    frames = np.union1d(poses.frame[rows], missing_frames)
    frame_index = np.searchsorted(frames, poses.frame[rows])
    total = np.bincount(frame_index, error.sum(axis=1), len(frames))
    count = np.bincount(frame_index, is_expected.sum(axis=1), len(frames))
    radius = min(round(_WINDOW_SECONDS * poses.fps), len(frames) // _WINDOW_COUNT) // 2
    severity = compute_moving_average(
        np.where(count, total / np.maximum(count, 1), MAX_ERROR), radius
    )
    for _ in range(_WINDOW_COUNT):
        if severity[centre := int(severity.argmax())] < 0:
            return
        first, last = max(centre - radius, 0), min(centre + radius, len(frames) - 1)
        start, stop = int(frames[first]), int(frames[last]) + 1
        inside = np.flatnonzero((first <= frame_index) & (frame_index <= last))
        if 2 * (count[first : last + 1] > 0).sum() <= last - first + 1:
            yield WorstWindow(start, stop, None, (), "No pose was reconstructed.")
        else:
            person = measurements.person[rows[inside]]
            worst = np.bincount(person, error[inside].sum(axis=1)).argmax()
            joint_error = error[inside[person == worst]].sum(axis=0)
            excess = joint_error - joint_error[joint_error > 0].min(initial=joint_error.max())
            joints = select_worst_joints(measurements.names, excess)
            mean = total[first : last + 1].sum() / count[first : last + 1].sum() * tracks.scale
            length = f"{1000 * mean:.0f} mm" if poses.unit == "m" else f"{mean:.2g} units"
            message = f"The limb joints' mean expected error is {length}."
            yield WorstWindow(start, stop, int(measurements.identities[worst]), joints, message)
        severity[max(centre - 2 * radius, 0) : centre + 2 * radius + 1] = -1
