"""Max-product messages over (rotation, cell), on flat padded rows.

An edge scores a child at cell c with rotation r, a parent with rotation q and a mixture
component k as

    rotation_table[q, r] + log_prior[k] + weight * stick[r, c' + stick_offset[r, k]]
        - SHIFT_COST * (|dx| + |dy|)

where c' = c + (dx, dy) is within one cell of c, and the parent lies at c' + parent_offset[r, k].
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mvps.runtime.arrays import Array
from mvps.runtime.jit import intrinsic, kernel

IMPOSSIBLE = np.float32(-1e4)  # finite, so that a message can be subtracted from a belief
SHIFT_COST = np.float32(0.4)


@intrinsic
def _max_float32(typing_context: Any, a: Any, b: Any) -> Any:
    """A true maximum of two float32s: LLVM turns ``x[i] = max(x[i], y)`` into a masked store,
    which is several times slower on AMD processors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float_type = ir.FloatType()
        function_type = ir.FunctionType(float_type, [float_type, float_type])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [float_type], function_type)
        return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))

    return types.float32(types.float32, types.float32), generate


@kernel
def _dilate(source: Array, step: int, out: Array) -> None:
    for i in range(step):
        out[i] = _max_float32(source[i], source[i + step] - SHIFT_COST)
        out[-1 - i] = _max_float32(source[-1 - i], source[-1 - i - step] - SHIFT_COST)
    before, centre, after, target = source, source[step:], source[2 * step :], out[step:]
    for i in range(len(after)):
        target[i] = _max_float32(centre[i], _max_float32(before[i], after[i]) - SHIFT_COST)


@kernel
def _shift_and_maximise(
    source: Array,
    stick: Array,
    weight: float,
    parent_offset: int,
    stick_offset: int,
    log_prior: float,
    out: Array,
) -> None:
    """Raise out[c + parent_offset] to source[c] + weight * stick[c + stick_offset] + log_prior."""
    start = -min(0, parent_offset, stick_offset)
    stop = len(out) - max(0, parent_offset, stick_offset)
    origin, target = source[start:stop], out[start + parent_offset :]
    stick_scores = stick[start + stick_offset :]
    for i in range(len(origin)):
        target[i] = _max_float32(target[i], origin[i] + weight * stick_scores[i] + log_prior)


@kernel
def _maximise_over_rotations(source: Array, table: Array, out: Array) -> None:
    """out[q] is the best of source[r] + table[q, r]."""
    for q in range(len(out)):
        target = out[q]
        target.fill(IMPOSSIBLE)
        for r in range(0, len(source), 4):
            a, b, c, d = source[r], source[r + 1], source[r + 2], source[r + 3]
            ta, tb, tc, td = table[q, r], table[q, r + 1], table[q, r + 2], table[q, r + 3]
            for i in range(len(target)):
                best = _max_float32(
                    _max_float32(a[i] + ta, b[i] + tb), _max_float32(c[i] + tc, d[i] + td)
                )
                target[i] = _max_float32(target[i], best)


@kernel
def compute_joint_scores(oriented: Array, weight: float, fixed: Array, belief: Array) -> None:
    """A joint's unary: its oriented classifier's score plus the rotation-independent ``fixed``."""
    for r in range(len(belief)):
        for i in range(len(fixed)):
            belief[r, i] = weight * oriented[r, i] + fixed[i]


@kernel
def send_to_parent(
    child: Array,
    message: Array,
    stick: Array,
    weight: float,
    rotation_table: Array,
    log_prior: Array,
    parent_offset: Array,
    stick_offset: Array,
    stride: int,
) -> None:
    """Write the ``message`` (rotations, cells) from a child's belief to its parent."""
    shifted = np.full_like(child, IMPOSSIBLE)
    row_dilated, dilated = np.empty_like(child[0]), np.empty_like(child[0])
    for r in range(len(child)):
        _dilate(child[r], 1, row_dilated)
        _dilate(row_dilated, stride, dilated)
        for k in range(len(log_prior)):
            _shift_and_maximise(
                dilated,
                stick[r],
                weight,
                parent_offset[r, k],
                stick_offset[r, k],
                log_prior[k],
                shifted[r],
            )
    _maximise_over_rotations(shifted, rotation_table, message)


@kernel
def send_to_child(
    parent: Array,
    stick: Array,
    weight: float,
    rotation_table: Array,
    log_prior: Array,
    parent_offset: Array,
    stick_offset: Array,
    stride: int,
) -> Array:
    """The message from a parent's belief, less this child's own message, to the child."""
    message = np.empty_like(parent)
    _maximise_over_rotations(parent, np.ascontiguousarray(rotation_table.T), message)
    shifted, row_dilated = np.empty_like(parent[0]), np.empty_like(parent[0])
    for r in range(len(parent)):
        shifted.fill(IMPOSSIBLE)
        for k in range(len(log_prior)):
            _shift_and_maximise(
                message[r],
                stick[r],
                weight,
                -parent_offset[r, k],
                stick_offset[r, k] - parent_offset[r, k],
                log_prior[k],
                shifted,
            )
        _dilate(shifted, stride, row_dilated)
        _dilate(row_dilated, 1, message[r])
    return message


@kernel
def find_best_child(
    child: Array,
    parent_rotation: int,
    parent_cell: int,
    stick: Array,
    weight: float,
    rotation_table: Array,
    log_prior: Array,
    parent_offset: Array,
    stick_offset: Array,
    stride: int,
) -> tuple[int, int, int, int]:
    """The child's (rotation, cell, component, stick's cell) that gave the message there."""
    best, choice = -np.inf, (0, 0, 0, 0)
    cell_count = child.shape[1]
    for r in range(len(child)):
        for k in range(len(log_prior)):
            anchor = parent_cell - parent_offset[r, k]
            stick_cell = anchor + stick_offset[r, k]
            if 0 <= anchor < cell_count and 0 <= stick_cell < cell_count:
                fixed = (
                    rotation_table[parent_rotation, r]
                    + log_prior[k]
                    + weight * stick[r, stick_cell]
                )
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        cell = anchor + dy * stride + dx
                        if 0 <= cell < cell_count:
                            score = fixed + child[r, cell] - SHIFT_COST * (abs(dx) + abs(dy))
                            if score > best:
                                best, choice = score, (r, cell, k, stick_cell)
    return choice
