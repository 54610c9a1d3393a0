"""Columns that say nothing about a new row, and whole numbers that may be codes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.tables.chunks import Table

# Roles are judged on the first rows, and confirmed on all of them where one row could change the verdict.
SAMPLE_ROWS = 20_000
# In fewer rows than these, real columns are often all different, or count up by one.
MIN_ROWS = 10
MIN_COUNTER_ROWS = 50
# Text is an id if this share of its cells are different; a few names will be shared.
NEARLY_UNIQUE = 0.9
MAX_CODES = 12
MIN_ROWS_PER_CODE = 5
# An id that repeats, such as a store's, is worth a level of its own only with enough rows for each.
MIN_ROWS_PER_ID = 10
ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key)$|[a-z](?:Id|ID)$|^[A-Z]ID$|^(?i:id)[\W_]|编号$")
COUNTER_NAME = re.compile(
    r"(?i)(?:no|nr|num|number|n°|#|index|idx|(?:row|record|serial|seq|obs).*|order|column_1|unnamed.*|序号)\.?"
)
AXIS_NAME = re.compile(r"(?i)^\w\d?$|time|sec|min|hour|day|week|month|year|period|step|epoch|age|trend")
CODE_NAME = re.compile(r"(?i)code|zip|postal|type|class|category|region")


class Roles(NamedTuple):
    left_out: dict[str, str]
    """For each column to leave out, what it is: empty, a constant, a row number or an id."""
    codes: list[str]
    """Whole-number columns that may do better as categories."""


def find_roles(table: Table, columns: Sequence[str]) -> Roles:
    frames, rows = [], 0
    for frame in table.frames(columns):
        frames.append(frame.head(SAMPLE_ROWS - rows))
        if (rows := rows + len(frames[-1])) >= SAMPLE_ROWS:
            break
    roles = Roles({}, [])
    for column in pl.concat(frames):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            continue  # The encoder refuses these by name.
        if reason := _reason(table, column, alone=len(columns) == 1):
            roles.left_out[column.name] = reason
        elif _is_whole(column) and _is_code(column):
            roles.codes.append(column.name)
    return roles


def _reason(table: Table, column: pl.Series, alone: bool) -> str | None:
    name, known = column.name, column.drop_nulls() if column.has_nulls() else column
    if (known.is_empty() or known.min() == known.max()) and (counts := table.counts(name, 1)) is not None:
        # One value with gaps is a flag.
        return "empty" if not counts else "a constant" if sum(counts.values()) == len(table) else None
    named = ID_NAME.search(name) is not None
    if len(known) < MIN_ROWS and not named:
        return None
    if column.dtype in (pl.String, pl.Enum):
        distinct = known.n_unique()
        return "an id" if distinct >= NEARLY_UNIQUE * len(known) or (named and _is_sparse(known)) else None
    if not _is_whole(column):
        return None
    # A column that counts the rows may also be the time, or the x of a textbook's line.
    long = len(known) >= MIN_COUNTER_ROWS and known[0] in (0, 1) and not alone
    counter = named or COUNTER_NAME.fullmatch(name) or (long and not AXIS_NAME.search(name))
    if counter and _counts_rows(known):
        return "a row number"
    return "an id" if named and _is_sparse(known) else None


def _is_whole(column: pl.Series) -> bool:
    if not column.dtype.is_float():
        return column.dtype.is_integer()
    values = column.to_numpy()
    return not (values[0] > np.floor(values[0]) or (values > np.floor(values)).any())


def _is_sparse(ids: pl.Series) -> bool:
    distinct = ids.n_unique()
    return distinct == len(ids) or (distinct > MAX_CODES and distinct * MIN_ROWS_PER_ID > len(ids))


def _counts_rows(values: pl.Series) -> bool:
    """Rising by one, but for the few gaps that rows with no target leave."""
    values = values.cast(pl.Float64)
    return values[-1] - values[0] < len(values) / NEARLY_UNIQUE and bool((values.diff() > 0).all())


def _is_code(column: pl.Series) -> bool:
    named = ID_NAME.search(column.name) or CODE_NAME.search(column.name)
    distinct = column.n_unique() - column.has_nulls()
    return 2 < distinct <= len(column) / MIN_ROWS_PER_CODE and (bool(named) or distinct <= MAX_CODES)
