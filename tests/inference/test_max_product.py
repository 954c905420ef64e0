import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from mvps.inference.max_product import compute_marginals, compute_max_marginals, find_best_states


def build_random_tree(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 6)
    order, parents = rng.permutation(size), np.full(size, -1)
    for position in range(1, size):
        parents[order[position]] = order[rng.integers(position)]
    unary = rng.normal(0, 2, (size, 4)).astype(np.float32)
    edge = rng.normal(0, 2, (size, 4, 4)).astype(np.float32)
    unary[:, 1:][rng.random((size, 3)) < 0.2] = -np.inf
    edge[:, :, 1:][rng.random((size, 4, 3)) < 0.2] = -np.inf
    return order, parents, rng.integers(1, 5, size), unary, edge


def enumerate_scores(order, parents, count, unary, edge):
    scores = np.empty(count)
    for states in itertools.product(*map(range, count)):
        scores[states] = sum(unary[j, states[j]] for j in order) + sum(
            edge[j, states[parents[j]], states[j]] for j in order[1:]
        )
    return scores


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_all_queries_match_enumeration(seed):
    model = build_random_tree(seed)
    scores = enumerate_scores(*model)
    np.testing.assert_allclose(scores[tuple(find_best_states(*model))], scores.max(), atol=1e-4)
    best, probability = compute_max_marginals(*model), compute_marginals(*model)
    for j, count in enumerate(scores.shape):
        by_state = np.moveaxis(scores, j, 0).reshape(count, -1)
        np.testing.assert_allclose(best[j, :count], by_state.max(axis=1), atol=1e-4)
        expected = np.exp(logsumexp(by_state, axis=1) - logsumexp(scores))
        np.testing.assert_allclose(probability[j, :count], expected, atol=1e-4)
        assert not probability[j, count:].any()
