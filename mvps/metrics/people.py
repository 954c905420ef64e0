"""Counts of missed and false people, and of identity switches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from mvps.core.poses import Poses
from mvps.metrics.matching import (
    MISSING_METRES,
    compute_pose_distances,
    group_rows_by_frame,
    select_scored_joints,
)
from mvps.metrics.protocols import LIMB_JOINTS

SAME_PERSON_METRES = 0.5  # mean joint error; the gate of the field's multi-person recall


@dataclass(frozen=True)
class PeopleCounts:
    """Counts of poses in labelled frames. ``false`` includes real people who have no label."""

    labelled: int
    predicted: int
    missed: int
    false: int
    identity_switches: int


def count_people(poses: Poses, truth: Poses) -> PeopleCounts:
    """Pair labels and predictions one to one in each labelled frame.

    A switch is a labelled person paired with another identity than the last time.
    """
    predicted, true = (
        select_scored_joints(poses, LIMB_JOINTS),
        select_scored_joints(truth, LIMB_JOINTS),
    )
    labelled_rows = np.flatnonzero(np.isfinite(true).any(axis=(1, 2)))
    true, truth = true[labelled_rows], truth.select(labelled_rows)
    last_identities: dict[int, int] = {}
    predicted_count = matched_count = switch_count = 0
    for rows, labels in group_rows_by_frame(poses.frame, truth.frame, np.unique(truth.frame)):
        predicted_count += len(rows)
        distances = compute_pose_distances(predicted[rows], true[labels], MISSING_METRES)
        is_near = distances <= SAME_PERSON_METRES
        # One more pair within the gate outweighs any sum of distances.
        pairs = scipy.optimize.linear_sum_assignment(is_near * (distances - len(labels)))
        for label, row in zip(*pairs, strict=True):
            if is_near[label, row]:
                actor, identity = truth.person[labels[label]], poses.person[rows[row]]
                matched_count += 1
                switch_count += int(last_identities.get(actor, identity) != identity)
                last_identities[actor] = identity
    return PeopleCounts(
        len(truth),
        predicted_count,
        len(truth) - matched_count,
        predicted_count - matched_count,
        switch_count,
    )
