"""Columns that say nothing about a new row, and whole numbers that may be codes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from steepest.tables.chunks import Part, Table

# Distinct values are counted exactly in this many rows, and in more by a sample that order does not affect.
SAMPLE_ROWS = 20_000
# In fewer rows than these, real columns are often all different, or count up by one.
MIN_ROWS = 10
# Text is an id if this share of its cells are different; a few names will be shared.
NEARLY_UNIQUE = 0.9
# The sample counts distinct values to within about one in a hundred.
ALL_DISTINCT = 0.97
MAX_CODES = 12
MIN_ROWS_PER_CODE = 5
# An id that repeats, such as a store's, is worth a level of its own only with enough rows for each.
MIN_ROWS_PER_ID = 10
ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key)$|[a-z](?:Id|ID)$|^[A-Z]ID$|^(?i:id)[\W_]|编号$")
# What pandas, R and Spark call the index that they write.
INDEX_NAME = re.compile(
    r"column_1|(?i:unnamed).*|__index_level_\d+__|__null_dask_index__|\.\.\.1|_c0|rownames"
)
COUNTER_NAME = re.compile(
    r"(?i)(?:(?:row|record|serial|seq|obs|observation|line|s|sl|sr)[\W_]*)?(?:no|nr|num|number|n°|#|index|idx)\.?"
    r"|row|record|serial|seq|obs|observation|level_0|order|序号"
)
CODE_NAME = re.compile(r"(?i)code|zip|postal|type|class|category|region")


class Roles(NamedTuple):
    left_out: dict[str, str]
    """For each column to leave out, what it is: empty, a constant, a row number or an id."""
    codes: list[str]
    """Whole-number columns that may do better as categories."""


def find_roles(table: Table, columns: Sequence[str]) -> Roles:
    """The first rows may rule a role out, but only all of them give one, so their order plays no part."""
    roles = Roles({}, [])
    for glance in next(table.frames(columns)).head(SAMPLE_ROWS):
        if glance.dtype.is_nested() or glance.dtype in (pl.Binary, pl.Object):
            continue  # The encoder refuses these by name.
        column = _Column(table, glance)
        if reason := column.reason():
            roles.left_out[glance.name] = reason
        elif column.is_code():
            roles.codes.append(glance.name)
    return roles


class _Column:
    def __init__(self, table: Table, glance: pl.Series) -> None:
        self.table, self.name, self.dtype = table, glance.name, glance.dtype
        self.glance = glance.drop_nulls() if glance.has_nulls() else glance
        self.named = ID_NAME.search(self.name) is not None

    def reason(self) -> str | None:
        table, name = self.table, self.name
        if self.glance.min() == self.glance.max() and (counts := table.counts(name, 1)) is not None:
            # One value with gaps is a flag.
            return "empty" if not counts else "a constant" if sum(counts.values()) == len(table) else None
        if self.dtype in (pl.String, pl.Enum):
            return "an id" if self._is_text_id() else None
        if (
            not (self.named or INDEX_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(name))
            or not self._is_whole()
        ):
            return None
        if self._numbers_rows():
            return "a row number"
        return "an id" if self.named and _is_sparse(*self._count(table)) else None

    def is_code(self) -> bool:
        named = self.named or CODE_NAME.search(self.name)
        if not _are_whole(self.glance) or not (named or self.glance.n_unique() <= MAX_CODES):
            return False
        most = len(self.table) // MIN_ROWS_PER_CODE
        counts = self.table.counts(self.name, min(most, SAMPLE_ROWS if named else MAX_CODES))
        return counts is not None and len(counts) > 2 and all(value == int(value) for value in counts)

    def _is_text_id(self) -> bool:
        levels = len(self.dtype.categories) if isinstance(self.dtype, pl.Enum) else len(self.table)
        if not self.named and levels < NEARLY_UNIQUE * len(self.glance):
            return False
        distinct, rows = self._count(self.table)
        return (
            _is_sparse(distinct, rows)
            if self.named
            else rows >= MIN_ROWS and distinct >= NEARLY_UNIQUE * rows
        )

    def _numbers_rows(self) -> bool:
        """Whether it is a writer's index; or, in any order, counts the rows, those with no target too."""
        headed = any(name != f"column_{place}" for place, name in enumerate(self.table.layout["names"], 1))
        if headed and INDEX_NAME.fullmatch(self.name):
            return True
        whole = replace(self.table, parts=[Part(part.chunk, part.chunk.rows) for part in self.table.parts])
        ends: list[Any] = [
            end for part in self._parts(whole) if len(part) for end in (part.min(), part.max())
        ]
        distinct, rows = self._count(whole)
        dense = NEARLY_UNIQUE * (max(ends) - min(ends)) < rows and distinct >= ALL_DISTINCT * rows
        return dense and (self.named or rows >= MIN_ROWS) and (headed or min(ends) in (0, 1))

    def _is_whole(self) -> bool:
        return _are_whole(self.glance) and all(map(_are_whole, self._parts(self.table)))

    def _parts(self, table: Table) -> Iterator[pl.Series]:
        return (frame.to_series().drop_nulls() for frame in table.frames([self.name]))

    def _count(self, table: Table) -> tuple[float, int]:
        """The distinct values, and the rows that have one."""
        share, rows, found = min(SAMPLE_ROWS / len(table), 1), 0, []
        for part in self._parts(table):
            rows += len(part)
            found.append((part.filter(part.hash() < int(share * 2**64)) if share < 1 else part).unique())
        return pl.concat(found).n_unique() / share, rows


def _are_whole(column: pl.Series) -> bool:
    if not column.dtype.is_float():
        return column.dtype.is_integer()
    return column.is_empty() or (column[0] % 1 == 0 and (column.floor() == column).all())


def _is_sparse(distinct: float, rows: int) -> bool:
    return distinct == rows or (distinct > MAX_CODES and distinct * MIN_ROWS_PER_ID > rows)
