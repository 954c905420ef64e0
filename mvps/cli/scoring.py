"""Scoring a finished result. Labels are read here and nowhere earlier."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from mvps.cli.job import Job
from mvps.core.poses import Poses
from mvps.datasets import cooking, find_dataset, load_truth
from mvps.info import convert_to_json
from mvps.io.files import resolve_child
from mvps.io.npz import load_poses
from mvps.metrics import score
from mvps.metrics.matching import (
    MISSING_METRES,
    compute_pose_distances,
    group_rows_by_frame,
    select_scored_joints,
)
from mvps.metrics.people import SAME_PERSON_METRES
from mvps.metrics.protocols import LIMB_JOINTS
from mvps.report.record import Scores
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_MATCHED_FRAMES = 2000  # in which actors are matched to identities
_MIN_MATCH_FRACTION = 0.05  # of an actor's matches, for an identity to be listed


class Scoring(NamedTuple):
    """``scores`` is None without labels. ``notes`` explain why labels were not used."""

    scores: Scores | None = None
    notes: tuple[str, ...] = ()


def score_job(job: Job, poses: Poses, frames: Array) -> Scoring:
    """Raises InputError only if ``job.truth`` cannot be read."""
    truth = None if job.truth is None else load_poses(job.truth)
    try:
        truth = _load_default_truth(job, frames) if truth is None else truth
        return Scoring(None if truth is None else _compute_scores(job, poses, truth, frames))
    except InputError as error:
        return Scoring(None, (f"Not scored: {error}.",))


def _load_default_truth(job: Job, frames: Array) -> Poses | None:
    if job.dataset is not None:
        return load_truth(job.dataset, job.root, "test", frames, job.calibration, job.unit)
    if job.take is None:
        from mvps.synthetic.demo import build_demo_take

        return build_demo_take()[1]
    if isinstance(job.take, Path) and (path := resolve_child(job.take, "truth.npz")).exists():
        return load_poses(path)
    return None


def _compute_scores(job: Job, poses: Poses, truth: Poses, frames: Array) -> Scores:
    if not np.isin(truth.frame, frames).any():
        raise InputError("none of these frames is labelled")
    dataset, directory = find_dataset(job.dataset, job.root) if job.dataset else (None, Path())
    protocol = job.protocol or (dataset.protocol if dataset else None)
    scores = score(poses, truth, protocol, frames)
    scores["people_by_actor"] = match_actors(poses, truth.in_frames(frames))
    if isinstance(dataset, cooking.Cooking) and job.truth is None:
        scores["pcp_by_camera"] = cooking.score_cameras(
            poses, directory, protocol or dataset.protocol, frames, job.calibration, job.unit
        )
    return cast(Scores, convert_to_json(scores))


def match_actors(poses: Poses, truth: Poses) -> dict[int, list[int]]:
    """For each labelled actor, the identities that were nearest to it, the most frequent first."""
    frames = np.unique(truth.frame)
    frames = frames[:: len(frames) // _MAX_MATCHED_FRAMES + 1]
    poses, truth = poses.in_frames(frames), truth.in_frames(frames)
    predicted, labelled = (select_scored_joints(each, LIMB_JOINTS) for each in (poses, truth))
    matches: dict[int, Counter[int]] = defaultdict(Counter)
    for rows, label_rows in group_rows_by_frame(poses.frame, truth.frame, frames):
        label_rows = label_rows[np.isfinite(labelled[label_rows]).any(axis=(1, 2))]
        distances = compute_pose_distances(predicted[rows], labelled[label_rows], MISSING_METRES)
        for actor, row_distances in zip(truth.person[label_rows].tolist(), distances, strict=True):
            if row_distances.min(initial=np.inf) <= SAME_PERSON_METRES:
                matches[actor][int(poses.person[rows[row_distances.argmin()]])] += 1
    return {
        actor: [p for p, n in counts.most_common() if n >= _MIN_MATCH_FRACTION * counts.total()]
        for actor, counts in sorted(matches.items())
    }
