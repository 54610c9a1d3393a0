"""The column to predict: what kind of task it sets, and its rows as numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steepest.models.settings import Task
from steepest.tables.chunks import Table
from steepest.tables.names import listing

# A column with more distinct values than this is free text or a measurement, not a set of classes.
MAX_CLASSES = 1000
# So is one with more than this many, if they are not even repeated.
FEW_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """Called on a frame, it gives the rows' targets and weights."""

    column: str
    classes: tuple[Any, ...] | None = None
    """Sorted; None for a regression."""
    weights: str | None = None

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes and len(self.classes) > 2 else 1

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.weights is None else [self.column, self.weights]

    def widened(self, table: Table) -> "Target":
        """With any further classes that another table has."""
        theirs = table.counts(self.column, MAX_CLASSES)
        if theirs is None:
            raise ValueError(f"The test rows have more than {MAX_CLASSES:,} classes of {self.column!r}.")
        return replace(self, classes=tuple(sorted({*(self.classes or ()), *theirs})))

    def __call__(self, frame: pl.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
        y = frame[self.column]
        if self.classes is not None:
            y = y.cast(pl.String) if y.dtype == pl.Enum else y
            places = range(len(self.classes))
            y = y == self.classes[1] if len(places) == 2 else y.replace_strict(self.classes, places)
        # A file of test rows need not have weights.
        weighted = self.weights is not None and self.weights in frame
        weights = frame[str(self.weights)].cast(pl.Float64).to_numpy() if weighted else None
        return y.cast(pl.Float64).to_numpy(), weights


def find_target(table: Table, column: str, weights: str | None, classify: bool | None) -> Target:
    """Unless ``classify`` says, text or two distinct numbers are classes, and other numbers a regression."""
    kind = table.schema[column]
    if kind.is_temporal() or kind.is_nested():
        raise ValueError(f"The target {column!r} holds {kind} values. It must hold numbers or classes.")
    if classify is False:
        if not (kind.is_numeric() or kind == pl.Boolean):
            raise ValueError(f"The target {column!r} holds text, so it needs --model logistic or network.")
        return Target(column, None, weights)
    by_choice = classify or not kind.is_numeric()
    counts = table.counts(column, MAX_CLASSES if by_choice else 2)
    if counts is None:
        if by_choice:
            raise ValueError(
                f"The target {column!r} has more than {MAX_CLASSES:,} distinct values, which is the limit "
                "for classes. Choose a column of numbers for a regression, or one with fewer classes."
            )
        return Target(column, None, weights)
    if len(counts) > max(FEW_CLASSES, len(table) / 2):
        raise ValueError(
            f"The target {column!r} has {len(counts):,} distinct values in {len(table):,} rows, too few rows "
            "to learn them as classes. Fit numbers by a regression, or choose a column with fewer classes."
        )
    if len(counts) < 2:
        raise ValueError(
            f"The target {column!r} has a single class, {listing(map(str, counts))}, in every row that has "
            "one. A model needs at least two values to tell apart; an empty cell is not one."
        )
    return Target(column, tuple(sorted(counts)), weights)


def has_value(table: Table, column: str) -> pl.Expr:
    cell = pl.col(column)
    return cell.is_not_null() & cell.is_not_nan() if table.schema[column].is_float() else cell.is_not_null()


def labelled_rows(table: Table, column: str, weights: str | None) -> Table:
    """The rows that have a target, and a weight above zero. A weight that makes no sense is an error."""
    known = has_value(table, column)
    if weights is not None:
        if not table.schema[weights].is_numeric():
            raise ValueError(f"The weights {weights!r} must be numbers, not {table.schema[weights]}.")
        weight = pl.col(weights).cast(pl.Float64)
        sound = (weight.is_finite() & (weight >= 0)).fill_null(False)
        _refuse(table, known & ~sound, weights, "A weight must be a number of zero or more")
        known &= weight > 0
    labelled = table.filter(known)
    if not len(labelled):
        needs = " and a weight above zero" if weights else ""
        raise ValueError(f"No row has a value of {column!r}{needs}.")
    return labelled


def _refuse(table: Table, wrong: pl.Expr, column: str, rule: str) -> None:
    start = 1
    for frame in table.frames(list(dict.fromkeys(wrong.meta.root_names()))):
        if len(found := frame.select(wrong).to_series().arg_true()):
            cell = frame[column][found[0]]
            what = "empty" if cell is None else cell
            raise ValueError(f"{rule}, but {column!r} is {what} in data row {start + found[0]:,}.")
        start += len(frame)
