"""Exact inference on a tree of discrete variables, in the log domain.

``order`` lists the variables with parents first. Variable j has ``count[j]`` states, scored by
``unary[j, t]``; ``edge[j, s, t]`` scores its parent's state s with its state t.
"""

import math

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import jit_inline, jit_no_allocation, kernel

_NEGLIGIBLE_LOG_RATIO = 14.0  # a term this much smaller contributes under 1e-6 of the sum


@jit_inline
def _combine_scores(a: np.float32, b: np.float32, use_sum: bool) -> np.float32:
    larger = a if a > b else b
    if use_sum and abs(a - b) < _NEGLIGIBLE_LOG_RATIO:
        return larger + np.float32(math.log1p(math.exp(-abs(a - b))))
    return larger


@jit_no_allocation
def _pass_messages_to_root(
    order: Array,
    parents: Array,
    count: Array,
    edge: Array,
    use_sum: bool,
    belief: Array,
    messages: Array,
) -> None:
    """Pass messages from the leaves to the root. ``belief`` holds the unaries on entry."""
    for j in order[:0:-1]:
        for s in range(count[parents[j]]):
            total = np.float32(-np.inf)
            for t in range(count[j]):
                total = _combine_scores(total, edge[j, s, t] + belief[j, t], use_sum)
            messages[j, s] = total
            belief[parents[j], s] += total


@kernel
def find_best_states(
    order: Array, parents: Array, count: Array, unary: Array, edge: Array
) -> Array:
    """Return the assignment with the highest score."""
    belief = unary.copy()
    _pass_messages_to_root(order, parents, count, edge, False, belief, np.empty_like(unary))
    assignment = np.zeros(len(order), np.int64)
    for j in order:
        best = -np.inf
        for t in range(count[j]):
            score = belief[j, t] + (edge[j, assignment[parents[j]], t] if parents[j] >= 0 else 0)
            if score > best:
                best, assignment[j] = score, t
    return assignment


@jit_inline
def _compute_beliefs(
    order: Array, parents: Array, count: Array, unary: Array, edge: Array, use_sum: bool
) -> Array:
    belief, messages = unary.copy(), np.empty_like(unary)
    _pass_messages_to_root(order, parents, count, edge, use_sum, belief, messages)
    for j in order[1:]:
        for t in range(count[j]):
            message = np.float32(-np.inf)
            for s in range(count[parents[j]]):
                if belief[parents[j], s] > -np.inf:
                    cavity = belief[parents[j], s] - messages[j, s]
                    message = _combine_scores(message, cavity + edge[j, s, t], use_sum)
            belief[j, t] += message
    for j in order:
        for t in range(count[j], belief.shape[1]):
            belief[j, t] = -np.inf
    return belief


@kernel
def compute_max_marginals(
    order: Array, parents: Array, count: Array, unary: Array, edge: Array
) -> Array:
    """Return, for each state, the score of the best assignment that includes it."""
    return _compute_beliefs(order, parents, count, unary, edge, False)


@kernel
def compute_marginals(
    order: Array, parents: Array, count: Array, unary: Array, edge: Array
) -> Array:
    """Return each state's marginal probability, by sum-product."""
    belief = _compute_beliefs(order, parents, count, unary, edge, True)
    for row in belief:
        row[:] = np.exp(row - row.max())
        row /= row.sum()
    return belief
