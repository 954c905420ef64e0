"""Rows of numbers as delimited text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from mvps.export.text import BLOCK_SIZE, format_number_cells, join_cells
from mvps.runtime.arrays import Array


def write_number_rows(columns: Sequence[tuple[Array, int]], separator: str, file: BinaryIO) -> None:
    """Each of ``columns`` is an array (rows,) or (rows, C), and its decimals. NaN is empty."""
    row_count = len(columns[0][0])
    block_rows = BLOCK_SIZE // sum(values[:1].size + 1 for values, _ in columns) + 1
    for start in range(0, row_count, block_rows):
        rows = np.arange(start, min(start + block_rows, row_count))
        cells = [
            format_number_cells(values[rows], decimals, separator).reshape(len(rows), -1)
            for values, decimals in columns
            if values.size
        ]
        cells[-1][:, -1] = ord("\n")
        file.write(join_cells(cells))
