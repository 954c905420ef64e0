"""A batch's table: for a terminal, as CSV and as an index page."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from mvps.export.text import escape_csv_cell
from mvps.report.record import RunRecord
from mvps.report.rendering import render_template
from mvps.report.summary import compute_median_error, describe_warnings

_FIGURE_TITLES = "Frames", "People", "Error px", "PCP", "Faults"
_CSV_HEADER = "take,verdict,frames,people,error_px,pcp,faults,outcome,directory,messages"


class BatchRow(NamedTuple):
    """``path`` is the take as given, for the terminal only. ``outcome`` is "done", "reused" or
    "failed"; a failed take has an ``error``, and no directory or record."""

    path: str
    name: str
    outcome: str
    directory: Path | None = None
    record: RunRecord | None = None
    error: str = ""

    @property
    def verdict(self) -> str:
        return self.record.get("verdict", "") if self.record else ""

    @property
    def report_url(self) -> str | None:
        if self.directory is None:
            return None
        return quote(os.fsencode((self.directory / "report.html").as_posix()))

    def list_messages(self) -> list[str]:
        return describe_warnings(self.record) if self.record else [self.error]

    def format_figures(self, missing: str) -> list[str]:
        """A cell for each of ``_FIGURE_TITLES``."""
        if (record := self.record) is None:
            return [missing] * len(_FIGURE_TITLES)
        figures = (
            record["diagnostics"]["frames"],
            record["diagnostics"]["identities"],
            compute_median_error(record),
            record["scores"]["pcp"]["mean"] if record["scores"] else None,
            len(record["faults"]) if "faults" in record else None,
        )
        return [missing if figure is None else str(round(figure, 1)) for figure in figures]


def format_batch_table(rows: Sequence[BatchRow]) -> list[str]:
    table = [["Take", "Verdict", *_FIGURE_TITLES, "Outcome"]]
    for row in rows:
        outcome = f"{row.outcome}: {row.directory or row.error}"
        table.append([row.path, row.verdict or "-", *row.format_figures("-"), outcome])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([take.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), outcome])
        for take, *cells, outcome in table
    ]


def encode_batch_table(rows: Sequence[BatchRow]) -> bytes:
    lines = [_CSV_HEADER]
    for row in rows:
        directory = row.directory.as_posix() if row.directory else ""
        cells = row.name, row.verdict, *row.format_figures(""), row.outcome, directory
        lines.append(",".join(map(escape_csv_cell, (*cells, " ".join(row.list_messages())))))
    return "\n".join([*lines, ""]).encode(errors="backslashreplace")


def render_batch_index(rows: Sequence[BatchRow]) -> bytes:
    return render_template("batch.html", rows=rows, figure_titles=_FIGURE_TITLES)
