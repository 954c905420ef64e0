"""Eq. 2 on candidates constructed around a known 3D pose."""

import itertools

import numpy as np
import pytest

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.pixels import FACTORS
from mvps.evidence.protocol import Body, Candidates, Expected
from mvps.inference.multiview import Tree, solve_poses
from mvps.inference.people import select_people

CENTRES = np.array([[4.0, 0, 1], [0, 4, 2], [-3, -3, 1.5]])
LEGS = Skeleton.from_bones(
    "legs", ["neck", "left_knee", "right_knee"], {"left_knee": ("neck", 0.5)}
)
POSE = np.array([[0, 0, 1.4], [0.3, 0, 1], [-0.3, 0, 1]])
NAN_VECTOR = np.full(3, np.nan)
BODY = Body(np.array(LEGS.lengths), np.full(3, 0.04), NAN_VECTOR, NAN_VECTOR, np.zeros(3))
NO_TRACKS = Expected(np.empty((0, 3, 3)), np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
SIGMA = 0.008


def build_candidates(points, scores):
    """Build candidates from points (P, J, K, 3), visible in every view, and scores (P, J, K)."""
    points = np.asarray(points, float)
    candidates = Candidates.empty(*points.shape[:2], len(CENTRES), points.shape[2], 3)
    directions = points[:, :, None] - CENTRES[:, None]
    candidates.ray[:] = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    candidates.score[:], candidates.sigma[:] = np.asarray(scores)[:, :, None], SIGMA
    return candidates


def build_candidates_with_distractor(joint, distractor, score):
    points, scores = np.repeat(POSE[None, :, None], 2, axis=2), np.full((1, 3, 2), -np.inf)
    points[0, joint, 1], scores[0, :, 0], scores[0, joint, 1] = distractor, 3, score
    return build_candidates(points, scores)


def solve(candidates, expected=NO_TRACKS, **factors):
    return solve_poses(
        CENTRES, Tree.from_skeleton(LEGS), BODY, FACTORS._replace(**factors), candidates, expected
    )


def compute_energy(candidates, selections, factors):
    """Evaluate Eq. 2 for selections (J, V) from its definition, with NumPy's least squares."""
    total, points = 0.0, []
    for j, selection in enumerate(selections):
        views = np.flatnonzero(np.array(selection) >= 0)
        at = (0, j, views, np.take(selection, views))
        if not len(views):
            points.append(NAN_VECTOR)
            continue
        projector = np.eye(3) - candidates.ray[at][:, :, None] * candidates.ray[at][:, None]
        distance = np.linalg.norm(POSE[j] - CENTRES[views], axis=1)
        system = projector / distance[:, None, None]
        target = system @ CENTRES[views, :, None]
        point = np.linalg.lstsq(system.reshape(-1, 3), target.ravel())[0]
        residuals = (projector @ (point - CENTRES[views])[..., None])[..., 0]
        residuals = (residuals**2).sum(axis=1) / ((point - CENTRES[views]) ** 2).sum(axis=1)
        total += candidates.score[at].sum() - factors.correspondence * residuals.sum() / (
            2 * SIGMA**2
        )
        points.append(point)
    for j in (1, 2):
        deviation = (np.linalg.norm(points[j] - points[0]) - 0.5) / 0.04
        total -= (
            factors.missing_bone_cost
            if np.isnan(deviation)
            else min(deviation**2 / 2, 2 * factors.missing_bone_cost)
        )
        for v, (a, b) in enumerate(zip(selections[0], selections[j], strict=True)):
            total += candidates.link[0, j, v, a, b] if min(a, b) >= 0 else 0
    return total


@pytest.mark.parametrize("seed", range(4))
def test_solution_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    points = POSE[None, :, None] + np.array([0, 0, 0.25]) * np.arange(3)[:, None] - (0, 0, 0.25)
    candidates = build_candidates(
        points + rng.normal(0, 0.03, points.shape), rng.uniform(2, 4, (1, 3, 3))
    )
    candidates.link[:] = rng.uniform(0, 2, candidates.link.shape)
    factors = FACTORS._replace(appearance=0.0, overlap_score_weight=0.0)
    tuples = [(k,) * 3 for k in range(3)] + [(-1,) * 3]
    best = max(
        compute_energy(candidates, selections, factors)
        for selections in itertools.product(tuples, repeat=3)
    )
    selected = solve(candidates, **factors._asdict()).selection[0]
    assert compute_energy(candidates, selected, factors) == pytest.approx(best, abs=0.05)


def test_single_view_false_candidate_is_rejected():
    candidates = build_candidates_with_distractor(1, (0.1, 0.3, 1.7), -np.inf)
    candidates.score[0, 1, 0, 1] = 5
    np.testing.assert_allclose(solve(candidates).joints[0], POSE, atol=1e-6)


def test_outlier_view_is_not_selected():
    candidates = build_candidates_with_distractor(1, (0.1, 0.3, 1.7), -np.inf)
    candidates.score[0, 1, 2] = -np.inf, 5
    solution = solve(candidates)
    assert solution.selection[0, 1].tolist() == [0, 0, -1]
    np.testing.assert_allclose(solution.joints[0], POSE, atol=1e-6)


def test_the_appearance_factor_rejects_views_of_different_colours():
    distractor = (0, 0.3, 1)
    candidates = build_candidates_with_distractor(1, distractor, 3.1)
    candidates.colour[0, 1, :, 1] = np.eye(3)
    np.testing.assert_allclose(
        solve(candidates, appearance=0.0).joints[0, 1], distractor, atol=1e-6
    )
    np.testing.assert_allclose(solve(candidates).joints[0, 1], POSE[1], atol=1e-6)


def test_the_bone_prior_rejects_an_impossible_length():
    distractor = (0.6, 0, 0.6)
    candidates = build_candidates_with_distractor(1, distractor, 4)
    np.testing.assert_allclose(solve(candidates, bones=0.0).joints[0, 1], distractor, atol=1e-6)
    np.testing.assert_allclose(solve(candidates).joints[0, 1], POSE[1], atol=1e-6)


def test_temporal_prior_selects_predicted_position():
    candidates = build_candidates_with_distractor(1, (0, 0.3, 1), 3.3)
    candidates.track[0] = 0
    expected = Expected(POSE[None], np.full((1, 3), 0.08), BODY.length[None], np.zeros(1))
    assert solve(candidates, expected, time=0.0).joints[0, 1, 1] == pytest.approx(0.3)
    np.testing.assert_allclose(solve(candidates, expected).joints[0], POSE, atol=1e-6)


def test_mirror_joints_select_distinct_candidates():
    points = [[[POSE[0]] * 2, POSE[1:], POSE[1:]]]
    candidates = build_candidates(points, [[(3, -np.inf), (3.5, 3), (3.5, 3)]])
    assert solve(candidates, overlap_score_weight=0.0).joints[0, 1:, 0] == pytest.approx([0.3, 0.3])
    assert sorted(solve(candidates).joints[0, 1:, 0]) == pytest.approx([-0.3, 0.3])


def test_duplicate_hypothesis_is_rejected():
    poses = np.array([POSE, POSE + 0.005, POSE + (0, 1, 0.3)])[:, :, None]
    candidates = build_candidates(poses, np.repeat([[[8.0]], [[9.0]], [[8.0]]], 3, axis=1))
    person_scores = select_people(Tree.from_skeleton(LEGS), FACTORS, candidates, solve(candidates))
    assert np.isfinite(person_scores).tolist() == [False, True, True]


def test_occluded_joint_does_not_lower_person_score():
    behind = np.empty_like(POSE)
    behind[0] = POSE[0] + 0.25 * (POSE[0] - CENTRES[0])  # on the first view's ray to the other neck
    behind[1:] = behind[0] + POSE[1:] - POSE[0] + (0, 0.1, 0)
    scores = np.repeat([[[9.0]], [[FACTORS.min_view_support + 0.6]]], 3, axis=1)
    candidates = build_candidates(np.array([POSE, behind])[:, :, None], scores)
    person_scores = select_people(Tree.from_skeleton(LEGS), FACTORS, candidates, solve(candidates))
    assert person_scores[1] == pytest.approx(0.6 + 0.6 * 2 / 3, abs=0.01)
