"""Rows of totals and averages at the foot of a file."""

import math
import re
from collections.abc import Sequence

import polars as pl

from steepest.tables.reading.cells import is_word, shown
from steepest.tables.reading.chunk import Chunk
from steepest.tables.reading.numbers import OTHER_MARK, split

LABEL = re.compile(
    r"\W*(?:(?:grand |overall )?totals?|sum|average|mean|totaal|totale|total g[eé]n[eé]ral|gesamt\w*|summe|suma"
    r"|итого|всего|合计|总计|合計|總計|합계|총계)(?:[\s:(].*)?\W*",
    re.IGNORECASE,
)
# Totals are often of figures with more decimals than the file shows.
TOLERANCE = 2e-3
# With fewer rows above it, a row can be their sum by chance.
MIN_ROWS = 3


def drop_totals(chunks: list[Chunk], last_rows: pl.DataFrame, notes: list[str]) -> None:
    """Shorten one file's chunks. ``last_rows`` has all the file's columns, as the label may be in any."""
    rows = last_rows.rows(named=True)
    labels = [next(filter(_is_label, row.values()), None) for row in rows]
    while rows and sum(chunk.rows for chunk in chunks) > 1:
        row, label = rows.pop(), labels.pop()
        # Below a total there may be an average, of the rows above both.
        footers = 1 + next((k for k, other in enumerate(reversed(labels)) if other is None), 0)
        where = chunks[-1].where(chunks[-1].rows - 1)
        if not _is_total(row, label, rows[: len(rows) - footers + 1], chunks, footers):
            if label is not None and label not in labels:
                notes.append(f"{where}: kept the row {shown(label)}, as it is not the sum of those above it.")
            return
        notes.append(f"{where}: skipped a row of totals.")
        chunks[-1].rows -= 1
        if not chunks[-1].rows:
            chunks.pop()


def _is_label(cell: object) -> bool:
    return isinstance(cell, str) and LABEL.fullmatch(cell.strip()) is not None


def _is_blank(cell: object) -> bool:
    return cell is None or not str(cell).strip()


def _is_total(row: dict, label: str | None, above: list[dict], chunks: list[Chunk], footers: int) -> bool:
    texts = [
        name for name in row if any(isinstance(r[name], str) and is_word(r[name].strip()) for r in above)
    ]
    unnamed = all(_is_blank(row[name]) or row[name] == label for name in texts)
    if label is None:
        if not unnamed or not any(map(_is_blank, row.values())):
            return False
    elif above and not any(row[name] == label for name in texts):
        return True  # The label stands among numbers or dates.
    count = sum(chunk.rows for chunk in chunks) - footers
    figures = [name for name in chunks[0].columns if name in row and name not in texts]
    sums = [_adds_up(chunks, name, row[name], count, label) for name in figures if not _is_blank(row[name])]
    if label is None:
        return count >= MIN_ROWS and len(sums) > 1 and all(sums)
    return (unnamed and len(texts) > 1) or (
        count > 1 and any(sums) and (unnamed or 2 * sum(sums) > len(sums))
    )


def _adds_up(chunks: Sequence[Chunk], name: str, cell: object, count: int, label: str | None) -> bool:
    """Whether the cell is the sum of the first ``count`` in its column, or the mean that its label claims."""
    mean = label is not None and label.strip().lower() in ("average", "mean")
    for mark in OTHER_MARK:
        claimed, total, left = _values(pl.Series([cell]), mark)[0], 0.0, count
        for chunk in chunks if claimed else ():
            total += _values(chunk.get(name).head(max(left, 0)), mark).sum()  # type: ignore[operator]
            left -= chunk.rows
        if claimed and math.isclose(total / count if mean and count else total, claimed, rel_tol=TOLERANCE):
            return True
    return False


def _values(cells: pl.Series, mark: str) -> pl.Series:
    return split(cells)[mark] if cells.dtype == pl.String else cells.cast(pl.Float64)
