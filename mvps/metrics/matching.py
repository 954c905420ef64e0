"""Convert predictions to the labels' joints, and match the two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import select_joints
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

MISSING_METRES = 1.0  # the error of a missing joint, and the most that any joint counts
_MIN_FRAME_OVERLAP = 0.1  # of the shorter range; less means that the numbering differs


def select_scored_labels(poses: Poses, truth: Poses, frames: Sequence[int] | Array | None) -> Poses:
    """The labels in ``frames``, or all, after checking that both number their frames alike.

    A run's ``frames`` may cover few labels; they are checked only if the ranges are as long.
    """
    run_frames = poses.frame if frames is None else np.asarray(frames)
    if len(run_frames) and len(truth):
        starts, ends = np.transpose([(f.min(), f.max()) for f in (run_frames, truth.frame)])
        lengths, overlap = ends - starts + 1, ends.min() - starts.max() + 1
        is_suspect = frames is None or lengths[0] == lengths[1] > 1
        if is_suspect and overlap < _MIN_FRAME_OVERLAP * lengths.min():
            raise InputError(
                f"the poses have frames {starts[0]}-{ends[0]} and the labels frames {starts[1]}-"
                f"{ends[1]}, which barely overlap or not at all: number them alike, as with "
                "Keypoints.from_array(array, frames=...), or pass the frames to score"
            )
    return truth if frames is None else truth.in_frames(frames)


def select_scored_joints(
    poses: Poses, joint_names: Sequence[str], nose_weight: float = 0.0
) -> Array:
    """The requested joints in metres, with a head made from the face for a skeleton without one."""
    if poses.unit not in METRES_PER_UNIT:
        raise InputError(f"poses in the unit {poses.unit!r} cannot be scored: pass --unit")
    joints = poses.joints.astype(float) * METRES_PER_UNIT[poses.unit]
    selected = select_joints(joints, poses.joint_names, joint_names)
    # A detector's "neck" without a head top is the shoulders' midpoint, not the head's bottom.
    if "head_top" not in poses.joint_names and {"nose", "left_ear"} & set(poses.joint_names):
        head = estimate_head_from_face(joints, poses.joint_names, nose_weight)
        for end, name in enumerate(("neck", "head_top")):
            if name in joint_names:
                selected[:, joint_names.index(name)] = head[:, end]
    return selected


def estimate_head_from_face(joints: Array, names: Sequence[str], nose_weight: float) -> Array:
    """The head's bottom and top (N, 2, 3) by VoxelPose's two rules, of which the nose's needs
    z to be up. Where the nose or the ears are missing, the other rule is used alone."""
    face = select_joints(joints, names, ("torso_top", "nose", "left_ear", "right_ear"))
    shoulders, nose, ears = face[:, 0], face[:, 1], face[:, 2:].mean(axis=1)
    by_nose = np.stack(
        [(shoulders + nose) / 2, shoulders + (nose - shoulders) * (0.75, 0.75, 1.5)], 1
    )
    by_ears = np.stack([(shoulders + ears) / 2, ears + (ears - shoulders) / 2], axis=1)
    blend = nose_weight * by_nose + (1 - nose_weight) * by_ears
    return np.where(np.isnan(by_nose), by_ears, np.where(np.isnan(by_ears), by_nose, blend))


def compute_pose_distances(predicted: Array, true: Array, max_error: float) -> Array:
    """(T, P) mean errors over each label's joints; a missing one counts ``max_error``."""
    errors = np.fmin(np.linalg.norm(true[:, None] - predicted[None], axis=-1), max_error)
    is_labelled = np.isfinite(true.sum(axis=-1))[:, None]
    return np.asarray((errors * is_labelled).sum(axis=-1) / np.maximum(is_labelled.sum(axis=-1), 1))


def group_rows_by_frame(
    frame: Array, true_frame: Array, frames: Array
) -> Iterator[tuple[Array, Array]]:
    """The rows of the predictions and of the labels, for each of ``frames``."""
    groups = []
    for numbers in (frame, true_frame):
        order = np.argsort(numbers, kind="stable")
        starts, stops = (np.searchsorted(numbers[order], frames, s) for s in ("left", "right"))
        groups.append([order[start:stop] for start, stop in zip(starts, stops, strict=True)])
    return zip(*groups, strict=True)


def find_nearest_predictions(
    predicted: Array, frame: Array, true: Array, true_frame: Array, max_error: float
) -> Array:
    """For each label, the nearest prediction of its frame; NaN where there is none."""
    matched = np.full(true.shape, np.nan)
    for rows, labels in group_rows_by_frame(frame, true_frame, np.unique(true_frame)):
        if len(rows):
            distances = compute_pose_distances(predicted[rows], true[labels], max_error)
            matched[labels] = predicted[rows[distances.argmin(axis=1)]]
    return matched
