"""The column to predict: what kind of task it sets, and its rows as numbers."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steepest.models.losses import Loss
from steepest.models.settings import Task
from steepest.tables.chunks import Table
from steepest.tables.names import listing

# A column with more distinct values than this is free text or a measurement, not a set of classes.
MAX_CLASSES = 1000
# So is one with more than this many, if they are not even repeated.
FEW_CLASSES = 20


class Response(NamedTuple):
    """What a fit needs of each row besides its inputs."""

    y: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    offset: NDArray[np.float64] | None
    groups: NDArray[np.intp] | None


@dataclass(frozen=True)
class Target:
    """Called on a frame, it gives the rows' `Response`."""

    column: str
    classes: tuple[Any, ...] | None = None
    """Sorted; None for a regression."""
    weights: str | None = None
    loss: Loss | None = None
    """None for the task's usual one."""
    exposure: str | None = None
    clusters: pl.Series | None = None
    """The sorted labels of the column of that name."""

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes and len(self.classes) > 2 else 1

    @property
    def columns(self) -> list[str]:
        return [self.column, *filter(None, [self.weights, self.exposure])]

    def widened(self, table: Table) -> "Target":
        """With any further classes that another table has."""
        theirs = table.counts(self.column, MAX_CLASSES)
        if theirs is None:
            raise ValueError(f"The test rows have more than {MAX_CLASSES:,} classes of {self.column!r}.")
        return replace(self, classes=tuple(sorted({*(self.classes or ()), *theirs})))

    def __call__(self, frame: pl.DataFrame) -> Response:
        y = frame[self.column]
        if self.classes is not None:
            y = y.cast(pl.String) if y.dtype == pl.Enum else y
            places = range(len(self.classes))
            y = y == self.classes[1] if len(places) == 2 else y.replace_strict(self.classes, places)
        # A file of test rows need not have weights.
        weighted = self.weights is not None and self.weights in frame
        weights = frame[str(self.weights)].cast(pl.Float64).to_numpy() if weighted else None
        offset = np.log(frame[self.exposure].cast(pl.Float64).to_numpy()) if self.exposure else None
        grouped = self.clusters is not None and self.clusters.name in frame
        groups = self.cluster_of(frame) if grouped else None
        return Response(y.cast(pl.Float64).to_numpy(), weights, offset, groups)

    def cluster_of(self, frame: pl.DataFrame) -> NDArray[np.intp]:
        """Each row's index among the ``clusters``."""
        assert self.clusters is not None
        return self.clusters.search_sorted(_labels(frame[self.clusters.name])).to_numpy().astype(np.intp)


def find_clusters(table: Table, column: str) -> pl.Series:
    """The column's distinct labels, sorted. Every row must have one."""
    _refuse(table, ~has_value(table, column), column, "Every row needs a cluster")
    labels = pl.concat(_labels(frame[column]).unique() for frame in table.frames([column])).unique().sort()
    if len(labels) < 2:
        raise ValueError(f"--cluster needs at least two clusters, but {column!r} has a single value.")
    return labels


def _labels(column: pl.Series) -> pl.Series:
    return column if column.dtype.is_numeric() else column.cast(pl.String)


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


def labelled_rows(
    table: Table, column: str, weights: str | None, exposure: str | None = None, loss: Loss | None = None
) -> Table:
    """The rows that have a target, and a weight and an exposure above zero. Nonsense is an error."""
    known, y = has_value(table, column), pl.col(column).cast(pl.Float64, strict=False)
    if loss is not None and table.schema[column].is_numeric():
        allowed = y.map_batches(lambda y: pl.Series(loss.allows(y.to_numpy())), pl.Boolean)
        _refuse(table, known & ~allowed, column, f"The {loss.title} loss needs {loss.needs}")
    for name, what in (weights, "A weight"), (exposure, "An exposure"):
        if name is not None:
            require_amounts(table, name, what, known)
            if name == exposure:
                _refuse(
                    table, known & (pl.col(name) == 0) & (y != 0), column, "No exposure means a target of 0"
                )
            known &= pl.col(name) > 0
    labelled = table.filter(known)
    if not len(labelled):
        needs = "".join(f" and {name!r} above zero" for name in (weights, exposure) if name)
        raise ValueError(f"No row has a value of {column!r}{needs}.")
    return labelled


def require_amounts(table: Table, column: str, what: str, where: pl.Expr) -> None:
    if not table.schema[column].is_numeric():
        raise ValueError(f"{what} must be a number, but {column!r} holds {table.schema[column]} values.")
    amount = pl.col(column).cast(pl.Float64)
    sound = (amount.is_finite() & (amount >= 0)).fill_null(False)
    _refuse(table, where & ~sound, column, f"{what} must be a number of zero or more")


def _refuse(table: Table, wrong: pl.Expr, column: str, rule: str) -> None:
    start = 1
    for frame in table.frames(list(dict.fromkeys(wrong.meta.root_names()))):
        if len(found := frame.select(wrong).to_series().arg_true()):
            cell = frame[column][found[0]]
            what = "empty" if cell is None else cell
            raise ValueError(f"{rule}, but {column!r} is {what} in data row {start + found[0]:,}.")
        start += len(frame)
