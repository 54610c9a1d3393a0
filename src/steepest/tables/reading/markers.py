"""Numbers that are not measurements: NaN, infinity, markers such as -999 for a missing value, and dates."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from steepest.tables.names import counted
from steepest.tables.reading.chunk import Chunk, locate
from steepest.tables.reading.numbers import split

NINES = re.compile(r"-?9{2,}(?:\.9+)?")
# -1 and -2 are as often real codes, and do little harm as numbers.
MAX_MARKER = -9
MIN_REPEATS = 3
# A marker stands apart: the nearest other value is less than this share of it.
APART = 0.5
# Among fewer distinct values, one that stands apart is just one of the codes.
MIN_DISTINCT = 10
DATE_NAME = re.compile(r"date|datum|fecha|日期|(?<![a-z])(?:day|time|when|timestamp)(?![a-z])", re.IGNORECASE)
# The ranges are those of about 1950 to 2060.
DATE_NUMBERS = {"a spreadsheet's day numbers": (18_000, 59_000), "YYYYMMDD": (19_500_101, 20_601_231)}


class Suspect(NamedTuple):
    column: str
    value: float
    rows: int
    nearest: float

    @property
    def text(self) -> str:
        return f"{self.value:.15g}"


def as_numbers(cells: Sequence[str]) -> list[float]:
    """Those of the cells given with --missing or --keep that are numbers."""
    if not cells:
        return []
    texts = pl.Series(cells)
    parts = split(texts)
    bare = parts["."].fill_null(parts[","]).set(parts["unit"] != "", None)
    return texts.cast(pl.Float64, strict=False).fill_null(bare).drop_nulls().to_list()


def blank_markers(chunk: Chunk, name: str, markers: list[float]) -> tuple[float, float]:
    """Make NaN and the markers null, refuse infinity, and return the least and greatest value left."""
    values = original = chunk.get(name)
    if markers:
        values = values.set(values.cast(pl.Float64).is_in(markers).fill_null(False), None)
    if values.dtype.is_float() and not math.isfinite(values.sum()):
        values = values.fill_nan(None)
        if len(rows := values.is_infinite().arg_true()):
            raise ValueError(
                f"{chunk.where(rows[0])}, column {name!r}: the number is infinite. Mend it, or give "
                f"--missing={values[rows[0]]}."
            )
    if values.null_count() > original.null_count():
        chunk.put(values)
    return (math.inf, -math.inf) if (least := values.min()) is None else (least, values.max())  # type: ignore[return-value]


def question_extremes(
    chunks: Sequence[Chunk],
    ranges: dict[str, tuple[float, float]],
    keep: Callable[[str], list[str]],
    notes: list[str],
) -> None:
    """Refuse a negative value that is very likely a marker, and point out a large one that may be."""
    suspects = [
        suspect
        for name, (low, high) in ranges.items()
        for value in (low, high)
        if low < high and _is_round(value, value == low) and value not in as_numbers(keep(name))
        if (suspect := _suspect(chunks, name, value))
    ]
    for suspect in suspects:
        shared = [other.column for other in suspects if other.value == suspect.value]
        found = f"{suspect.text} is in {counted(suspect.rows, 'row')}, far from all other values"
        if suspect.value > 0:  # As often a cap on what is recorded.
            notes.append(
                f"Column {suspect.column!r}: {found}. If it means missing, give "
                f"--missing {suspect.column + '=' + suspect.text!r}."
            )
        elif NINES.fullmatch(suspect.text) or len(shared) > 1 or suspect.nearest >= 0:
            others = f", as in {counted(len(shared) - 1, 'other column')}" if len(shared) > 1 else ""
            where = locate(chunks, suspect.column, suspect.value)
            raise ValueError(
                f"{where}: {found}{others}. If it means missing, give "
                f"--missing={suspect.text}; if it is a real value, give --keep={suspect.text}."
            )


def question_dates(ranges: dict[str, tuple[float, float]], notes: list[str]) -> None:
    for name, (low, high) in ranges.items():
        for form, (first, last) in DATE_NUMBERS.items():
            if first <= low <= high <= last and DATE_NAME.search(name):
                notes.append(
                    f"Column {name!r} is read as a number, but may hold dates as {form}. "
                    "Save them like 2024-01-31 to use their month and weekday too."
                )


def _is_round(value: float, lowest: bool) -> bool:
    if NINES.fullmatch(f"{value:.15g}"):
        return (value < 0) == lowest
    return lowest and value <= MAX_MARKER and value == int(value)


def _suspect(chunks: Sequence[Chunk], name: str, value: float) -> Suspect | None:
    rows, nearest = 0, None
    distinct: set[float] = set()
    for chunk in chunks:
        values = chunk.get(name).drop_nulls()
        others = values.filter(values != value)
        rows += len(values) - len(others)
        if len(others):
            edge = float(others.min() if value < 0 else others.max())  # type: ignore[arg-type]
            if edge / value > APART:
                return None
            nearest = edge if nearest is None or edge / value > nearest / value else nearest
            if len(distinct) < MIN_DISTINCT:
                distinct.update(others.unique().head(MIN_DISTINCT))
    nines = value < 0 and NINES.fullmatch(f"{value:.15g}")
    if nearest is None or not (nines or (rows >= MIN_REPEATS and len(distinct) >= MIN_DISTINCT)):
        return None
    return Suspect(name, value, rows, nearest)
