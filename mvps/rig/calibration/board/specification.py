"""A calibration board as the user describes it, and the projects' files that describe one."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.files import read_text, resolve_child, wrap_read_errors
from mvps.io.projects import Project
from mvps.runtime.errors import InputError

MAX_SQUARE_COUNT = 100  # along a side
_KINDS = {"charuco": "charuco", "checkerboard": "checker", "chessboard": "checker"}


@dataclass(frozen=True)
class Board:
    """``kind`` is "charuco" or "checker". ``squares`` counts squares, not corners, either way
    round. A ChArUco board's dictionary, polarity and marker size are identified from the images;
    ``marker_mm`` overrides the measured size.
    """

    kind: str
    squares: tuple[int, int]
    square_mm: float
    marker_mm: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("charuco", "checker"):
            raise InputError(f"the board must be charuco or checker, got {self.kind!r}")
        minimum = 3 if self.kind == "charuco" else 4
        if len(self.squares) != 2 or not all(
            count in range(minimum, MAX_SQUARE_COUNT + 1) for count in self.squares
        ):
            raise InputError(
                f"squares must be two counts from {minimum} to {MAX_SQUARE_COUNT}, "
                f"got {'x'.join(map(repr, self.squares))}"
            )
        if not 0 < self.square_mm < np.inf:
            raise InputError(f"square_mm must be greater than 0, got {self.square_mm}")
        if self.marker_mm is not None and not 0 < self.marker_mm < self.square_mm:
            raise InputError(
                f"marker_mm must be between 0 and square_mm ({self.square_mm:g}), "
                f"got {self.marker_mm:g}"
            )

    def __str__(self) -> str:
        kind = "ChArUco board" if self.kind == "charuco" else "checkerboard"
        return f"{kind} of {self.squares[0]}x{self.squares[1]} squares of {self.square_mm:g} mm"


def find_board(directory: Path) -> Board | None:
    """The board of Caliscope's ``charuco.toml``, or of the project's ``config.toml``."""
    project = Project.discover(directory)
    for parent in (directory, *project.ancestors):
        if (path := resolve_child(parent, "charuco.toml")).is_file():
            with wrap_read_errors(path, "Caliscope's description of a board"):
                return _parse_caliscope(tomllib.loads(read_text(path)))
    with wrap_read_errors(project.path, "a description of a board"):
        if "charuco" in project.config:
            return _parse_caliscope(project.config["charuco"])
        if "board_type" in (table := project.config.get("calibration", {})):
            return _parse_anipose(table)
    return None


def _parse_caliscope(table: dict[str, Any]) -> Board:
    """Caliscope's earlier releases spell the key "overide"."""
    columns, rows = table["columns"], table["rows"]
    centimetres = table.get("square_size_override_cm", table.get("square_size_overide_cm"))
    if centimetres is None:
        raise InputError("it has no square_size_override_cm: pass the board's options instead")
    return Board("charuco", (columns, rows), 10 * centimetres)


def _parse_anipose(table: dict[str, Any]) -> Board:
    """Anipose counts a checkerboard's inner corners, and its manual gives lengths in mm."""
    kind = _KINDS.get(str(table["board_type"]).lower(), table["board_type"])
    columns, rows = (count + (kind == "checker") for count in table["board_size"])
    return Board(kind, (columns, rows), table["board_square_side_length"])


def format_square_mismatch(board: Board, column_count: int, row_count: int) -> str:
    return (
        f"the board in the images has {column_count}x{row_count} squares, not "
        f"{board.squares[0]}x{board.squares[1]}: count squares, not corners, for --squares"
    )
