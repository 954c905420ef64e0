"""Run boosted trees on a tile of cells at once, as a Numba intrinsic.

Written with LLVM's portable vector types, because the loop vectoriser would neither keep a
tile's sums in registers across trees nor stay within bytes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mvps.evidence.parts.boosting import LEAVES, NODES
from mvps.evidence.parts.planes import TILE_COLUMNS, TILE_ROWS
from mvps.runtime.jit import intrinsic

TILE = TILE_ROWS * TILE_COLUMNS
_INT8, _INT16, _INT32, _INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_BYTES, _SUMS = ir.VectorType(_INT8, TILE), ir.VectorType(_INT16, TILE)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    )


def _load_tile(builder: Any, start: Any, stride: Any) -> Any:
    row_type = ir.VectorType(_INT8, TILE_COLUMNS)
    rows = []
    for row in range(TILE_ROWS):
        pointer = builder.gep(start, [builder.mul(stride, _INT64(row))])
        rows.append(builder.load(builder.bitcast(pointer, row_type.as_pointer()), align=1))
    while len(rows) > 1:
        lanes = list(range(2 * rows[0].type.count))
        rows = [_shuffle(builder, a, b, lanes) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    return rows[0]


def _broadcast(builder: Any, word: Any) -> Any:
    """A word of four equal bytes fills a vector with a plain load; a lone byte needs a shuffle."""
    empty = ir.Constant(ir.VectorType(_INT32, 1), ir.Undefined)
    scalar_vector = builder.insert_element(empty, word, _INT32(0))
    return builder.bitcast(_shuffle(builder, scalar_vector, empty, [0] * (TILE // 4)), _BYTES)


@intrinsic
def add_votes(  # type: ignore[no-untyped-def]
    typing_context, data, cell, stride, addresses, words, first, stop, sums
):
    """Add the votes of trees ``first:stop`` to the int16 ``sums`` of the tile at ``cell``, and
    return the largest.

    ``addresses`` is int32 (trees, NODES). ``words`` is int32 (trees, NODES + LEAVES): thresholds,
    then leaves, each byte repeated four times. All arrays are contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def get_data_pointer(index: int) -> Any:
            return context.make_array(signature.args[index])(
                context, builder, arguments[index]
            ).data

        _, cell, stride, _, _, first, stop, _ = arguments
        tile = builder.gep(get_data_pointer(0), [cell])
        stored = builder.bitcast(get_data_pointer(7), _SUMS.as_pointer())
        total = cgutils.alloca_once_value(builder, builder.load(stored, align=2))
        with cgutils.for_range(builder, stop, start=first) as loop:

            def load_entry(array: int, width: int, column: int) -> Any:
                index = builder.add(builder.mul(loop.index, _INT64(width)), _INT64(column))
                return builder.load(builder.gep(get_data_pointer(array), [index]))

            def emit_vote(node: int) -> Any:
                word = _broadcast(builder, load_entry(4, NODES + LEAVES, node))
                if node >= NODES:
                    return word
                address = builder.sext(load_entry(3, NODES, node), _INT64)
                values = _load_tile(builder, builder.gep(tile, [address]), stride)
                above = builder.icmp_signed(">", values, word)
                return builder.select(above, emit_vote(2 * node + 2), emit_vote(2 * node + 1))

            builder.store(
                builder.add(builder.load(total), builder.sext(emit_vote(0), _SUMS)), total
            )
        best = builder.load(total)
        builder.store(best, stored, align=2)
        while (half := best.type.count // 2) > 0:
            low, high = (_shuffle(builder, best, best, [*range(n, n + half)]) for n in (0, half))
            best = builder.select(builder.icmp_signed(">", low, high), low, high)
        return builder.extract_element(best, _INT32(0))

    index = types.int64
    return types.int16(data, index, index, addresses, words, index, index, sums), generate
