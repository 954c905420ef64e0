"""Tables as text, many numbers at a time. A cell is an array of bytes in which 0 is padding."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mvps.runtime.arrays import Array

BLOCK_SIZE = 2**15  # approximate count of numbers formatted at a time
_MAX_EXACT_INTEGER = 2**50  # that a float holds, with a margin for rounding


def escape_csv_cell(text: str) -> str:
    """A cell that a spreadsheet displays, and does not evaluate as a formula."""
    text = "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\s]', text) else text


def format_text_cells(texts: Sequence[str]) -> Array:
    """(N, bytes)."""
    encoded = np.array([text.encode(errors="replace") for text in texts], "S")
    return encoded.view(np.uint8).reshape(len(texts), encoded.itemsize)


def format_number_cells(values: Array, decimals: int, end: str, missing: str = "") -> Array:
    """(..., bytes): each value in fixed point, or ``missing`` for NaN, and then ``end``."""
    is_valid = values == values
    scaled = np.rint(np.abs(np.where(is_valid, values, 0), dtype=float) * 10.0**decimals)
    if (largest := scaled.max(initial=0)) > _MAX_EXACT_INTEGER:
        layout = f"{{:.{decimals}f}}" if decimals else "{}"
        texts = [(layout.format(x) if x == x else missing) + end for x in values.ravel().tolist()]
        return format_text_cells(texts).reshape(*values.shape, -1)
    digit_count = max(len(str(int(largest))), decimals + 1, len(missing))
    remainder = scaled.astype(np.min_scalar_type(int(largest)))
    characters = np.zeros((digit_count + 3, *values.shape), np.uint8)  # sign, point and end
    for digit in range(digit_count):
        quotient, character = remainder // 10, characters[-2 - digit - (digit >= decimals)]
        character[...] = remainder - 10 * quotient + ord("0")
        character *= is_valid if digit <= decimals else remainder > 0
        remainder = quotient
    characters[0] = (is_valid & np.signbit(values)) * np.uint8(ord("-"))
    characters[-2 - decimals] = is_valid * np.uint8(ord(".") if decimals else 0)
    for character, letter in zip(characters, missing.encode(), strict=False):
        character[~is_valid] = letter
    characters[-1] = ord(end)
    return np.moveaxis(characters, 0, -1)


def join_cells(cells: Sequence[Array]) -> bytes:
    """Lines, from their cells in order. All axes but the last are broadcast."""
    shape = np.broadcast_shapes(*(cell.shape[:-1] for cell in cells))
    table = np.concatenate([np.broadcast_to(c, (*shape, c.shape[-1])) for c in cells], axis=-1)
    return table.tobytes().translate(None, b"\0")
