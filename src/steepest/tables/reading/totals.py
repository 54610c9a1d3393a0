"""Rows of totals and averages at the foot of a file."""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from steepest.tables.reading.cells import is_value, is_word, shown
from steepest.tables.reading.chunk import Chunk
from steepest.tables.reading.numbers import OTHER_MARK, split, to_numbers

Row: TypeAlias = dict[str, Any]

LABEL = re.compile(
    r"\W*(?:(?:grand |overall )?totals?|sum|average|mean|totaal|totale|total g[eé]n[eé]ral"
    r"|gesamt\w*|summe|suma|итого|всего|合计|总计|合計|總計|합계|총계)(?:[\s:(].*)?\W*",
    re.IGNORECASE,
)
# Totals are often of figures with more decimals than the file shows.
TOLERANCE = 2e-3
# With fewer rows above it, a row can be their sum by chance.
MIN_ROWS = 3
MANY_ROWS = 20
NEAR = 0.45


def drop_totals(chunks: list[Chunk], last_rows: pl.DataFrame, every_row: bool, notes: list[str]) -> None:
    """Shorten one file's chunks. ``last_rows`` has all the file's columns, as the label may be in any.

    With ``every_row``, only a row that says it is a total is dropped.
    """
    rows = last_rows.rows(named=True)
    labels = [next(filter(_is_label, row.values()), None) for row in rows]
    while len(rows) > 1:
        row, label = rows.pop(), labels.pop()
        # Below a total there may be an average, of the rows above both.
        footers = next((count for count, other in enumerate(reversed(labels)) if other is None), 0)
        count = sum(chunk.rows for chunk in chunks) - footers - 1
        where = chunks[-1].where(chunks[-1].rows - 1)
        if (every_row and label is None) or not _is_total(
            row, label, rows[: len(rows) - footers], chunks, count
        ):
            if label is not None and label not in labels:
                notes.append(f"{where}: kept the row {shown(label)}, as it is not the sum of those above it.")
            return
        notes.append(f"{where}: skipped a row of totals.")
        chunks[-1].rows -= 1
        if not chunks[-1].rows:
            chunks.pop()


def _is_label(cell: object) -> bool:
    return isinstance(cell, str) and LABEL.fullmatch(cell.strip()) is not None


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _is_total(row: Row, label: str | None, above: list[Row], chunks: list[Chunk], count: int) -> bool:
    columns = {name: [_text(other[name]) for other in above] for name in row}
    texts = [name for name, cells in columns.items() if any(map(is_word, cells))]
    values = [name for name, cells in columns.items() if name not in texts and any(map(is_value, cells))]
    unnamed = all(row[name] == label or not _text(row[name]) for name in texts)
    figures = [name for name in values if name in chunks[0].columns and _text(row[name])]
    sums = (_adds_up(chunks, name, row[name], count, label) for name in figures)
    if label is None:
        has_gap = not all(_text(row[name]) for name in (*texts, *values))
        return unnamed and has_gap and count >= MIN_ROWS and len(figures) > 1 and all(sums)
    if any(row[name] == label for name in values) or (unnamed and len(texts) > 1):
        return True
    return count > 1 and 2 * sum(sums) >= max(len(figures), 1) + (not unnamed)


def _adds_up(chunks: Sequence[Chunk], name: str, cell: object, count: int, label: str | None) -> bool:
    """Whether the cell is the sum of the first ``count`` in its column, or the mean that its label claims."""
    mean = _text(label).lower() in ("average", "mean")
    claim = split(pl.Series([_text(cell)])).row(0, named=True)
    for mark in filter(claim.get, OTHER_MARK):
        total, left = 0.0, count
        for chunk in chunks:
            values = chunk.get(name).head(max(left, 0))
            if values.dtype == pl.String:
                values = to_numbers(values, mark, claim["unit"].strip(), unit_needed=False)
            total += float(values.cast(pl.Float64).sum())
            left -= chunk.rows
        if math.isclose(total / count if mean else total, claim[mark], rel_tol=TOLERANCE):
            return True
        # With subtotals or hidden rows it does not add up, but no row of many is near the sum of the rest.
        if label and not mean and count >= MANY_ROWS and total and claim[mark] / total > NEAR:
            return True
    return False
