"""The multi-view model's posterior around one person's best pose, by sum-product."""

from typing import NamedTuple

import numpy as np

from mvps.evidence.protocol import Candidates, Evidence
from mvps.inference.max_product import compute_marginals
from mvps.inference.multiview import (
    PersonCandidates,
    Tree,
    compute_edge_tables,
    compute_pose_score,
    find_best_pose,
)
from mvps.inference.states import grow_states
from mvps.runtime.arrays import Array

_MODE_RADIUS = 0.15  # metres around the selected position


class Posterior(NamedTuple):
    """The best ``joints`` (J, 3) and their ``log_score``, Eq. 2 without Z, per view.

    For each joint (J,): the marginal's ``mass`` in the selected mode, the ``variance`` along that
    mode's principal axis in square metres, and the fraction of ``views`` that observed it.
    """

    joints: Array
    log_score: Array
    mass: Array
    variance: Array
    views: Array


def compute_posterior(
    centres: Array, evidence: Evidence, candidates: Candidates, person: int
) -> Posterior:
    """Compute the posterior from one frame, without a temporal prior."""
    tree, body, factors = Tree.from_skeleton(evidence.skeleton), evidence.body, evidence.factors
    joint_count, link = len(tree.order), candidates.link[person]
    states = grow_states(
        centres,
        candidates,
        person,
        np.full((joint_count, 3), np.nan),
        np.ones(joint_count),
        factors,
    )
    edge = compute_edge_tables(tree, states, link, body.length, body.length_spread, factors)
    person_candidates = PersonCandidates(
        candidates.ray[person], candidates.sigma[person], candidates.score[person]
    )
    problem = tree, states, edge, person_candidates, body, factors
    assignment = find_best_pose(*problem)
    score, cost = compute_pose_score(*problem, assignment)
    joints = states.point[np.arange(joint_count), assignment]

    probability = compute_marginals(tree.order, tree.parents, states.size, states.unary, edge)
    with np.errstate(all="ignore"):  # unused states are uninitialised
        offset = states.point - joints[:, None]
        is_in_mode = (np.linalg.norm(offset, axis=-1) < _MODE_RADIUS) & (probability > 0)
    weight, offset = probability * is_in_mode, np.where(is_in_mode[..., None], offset, 0)
    mass = weight.sum(axis=1)
    weight = weight / np.maximum(mass, 1e-30)[:, None]
    offset -= np.einsum("jn,jnd->jd", weight, offset)[:, None]
    variance = np.linalg.eigvalsh(np.einsum("jn,jnd,jne->jde", weight, offset, offset))[:, -1]
    searched_view_count = max(np.isfinite(candidates.score[person]).any(axis=(0, 2)).sum(), 1)
    views = (states.selection[np.arange(joint_count), assignment] >= 0).sum(
        axis=1
    ) / searched_view_count
    return Posterior(joints, np.array((score - cost) / searched_view_count), mass, variance, views)
