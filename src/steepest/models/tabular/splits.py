"""Which rows are held out. That depends on row numbers and the seed, never on how the table is chunked."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.models.tabular.target import Target
from steepest.tables.chunks import Table
from steepest.tables.names import counted

# Up to this many rows, the luck of one split shows in the scores, and several fits are cheap.
MAX_SMALL_ROWS = 10_000
DEFAULT_FOLDS = 5
DEFAULT_SHARE = 0.2
# Two rows to learn from and two to score.
MIN_ROWS = 4
# The longest run of rows that one shuffled pattern of folds covers before it repeats.
PATTERN_ROWS = 1_000_003
# A linear model of n rows and p coefficients loses about p / n to noise. So a sample with this many rows for
# each coefficient, and in each class, scores as all rows would, to well within the luck of the split.
SAMPLE_ROWS, ROWS_EACH = 500_000, 5000


class Split(NamedTuple):
    train: Table
    test: Table


class Plan(NamedTuple):
    description: str
    splits: list[Callable[[], Split]]
    """Each is made only when its turn comes, as it may copy the rows."""


@dataclass(frozen=True)
class Holdout:
    share: float = DEFAULT_SHARE
    last: bool = False

    @classmethod
    def parse(cls, text: str) -> "Holdout":
        """
        >>> Holdout.parse("last:25%"), Holdout.parse("none").share
        (Holdout(share=0.25, last=True), 0.0)
        """
        if text == "none":
            return cls(0.0)
        if found := re.fullmatch(r"(last:)?(\d*\.?\d+)(%?)", text):
            share = float(found[2]) / (100 if found[3] else 1)
            if 0 < share < 1:
                return cls(share, bool(found[1]))
        raise ValueError(f"--holdout takes a share such as 20% or last:20%, or none; not {text!r}.")


def check_folds(table: Table, target: Target, folds: int | None) -> None:
    most, units = (len(table), "rows") if target.clusters is None else (len(target.clusters), "clusters")
    if folds is not None and not 2 <= folds <= most:
        raise ValueError(f"--cv takes from 2 to {most:,} folds for these {units}, not {folds}.")


def plan(
    table: Table, target: Target, holdout: Holdout | None, folds: int | None, seed: int, fitted: Fitted
) -> Plan:
    """What the user chose; or cross-validation for a small table, and one random split for a large one."""
    rows = "the rows"
    if holdout is None and folds is None and (enough := _enough(table, target, fitted)) < len(table):
        table, rows = table.sample(enough), f"a sample of {enough:,} rows"
    size = len(table)
    if size < MIN_ROWS or (holdout and not holdout.share):
        return Plan("none", [])

    def split(held_out: Callable[[NDArray[Any]], NDArray[Any]]) -> Callable[[], Split]:
        return lambda: Split(table.select(lambda numbers: ~held_out(numbers)), table.select(held_out))

    if holdout and holdout.last:
        count = min(max(round(holdout.share * size), 1), size - 2)
        return Plan(f"the last {counted(count, 'row')}", [split(lambda numbers: numbers >= size - count)])
    if target.clusters is not None:
        return _plan_by_cluster(table, target, holdout, folds, seed)
    order = _shuffled(table, target, seed)
    if holdout or (folds is None and size > MAX_SMALL_ROWS):
        share = min(max((holdout or Holdout()).share, 1 / size), 1 - 2 / size)
        chosen = np.floor((order + 1) * share + 0.5) > np.floor(order * share + 0.5)
        return Plan(f"a random {share:.0%} of {rows}", [split(lambda numbers: chosen[numbers % len(order)])])

    folds = folds or min(DEFAULT_FOLDS, size // 2)
    dealt = order % folds

    def fold(number: int) -> Callable[[], Split]:
        return split(lambda numbers: dealt[numbers % len(dealt)] == number)

    return Plan(f"{folds}-fold cross-validation", [fold(number) for number in range(folds)])


def _plan_by_cluster(
    table: Table, target: Target, holdout: Holdout | None, folds: int | None, seed: int
) -> Plan:
    """A cluster's rows stay together, so the scores are those of clusters that the model has not seen."""
    assert target.clusters is not None
    name, count = target.clusters.name, len(target.clusters)
    sizes = np.zeros(count, np.intp)
    for frame in table.frames([name]):
        sizes += np.bincount(target.cluster_of(frame), minlength=count)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))

    def split(chosen: NDArray[np.intp]) -> Callable[[], Split]:
        marked = np.isin(np.arange(count), chosen)
        held = pl.col(name).map_batches(
            lambda c: pl.Series(marked[target.cluster_of(c.to_frame())]), pl.Boolean
        )
        return lambda: Split(table.filter(~held), table.filter(held))

    if holdout or (folds is None and len(table) > MAX_SMALL_ROWS):
        share = (holdout or Holdout()).share
        chosen = order[: min(np.abs(sizes[order].cumsum() - share * len(table)).argmin() + 1, len(order) - 1)]
        return Plan(f"a random {len(chosen):,} of the {len(order):,} clusters of {name}", [split(chosen)])
    folds = min(folds or DEFAULT_FOLDS, len(order))
    # Dealt from the largest down, and back and forth, the folds get about as many rows each.
    order, turn = order[np.argsort(-sizes[order], kind="stable")], np.arange(len(order)) % (2 * folds)
    dealt = np.minimum(turn, 2 * folds - 1 - turn)
    description = f"{folds}-fold cross-validation by the clusters of {name}"
    return Plan(description, [split(order[dealt == fold]) for fold in range(folds)])


def _enough(table: Table, target: Target, fitted: Fitted) -> int:
    """The rows that scoring needs. A network gains from any number, and a few rows may hold the weight."""
    if len(table) <= SAMPLE_ROWS or len(fitted.layers) > 1 or target.weights or target.loss:
        return len(table)
    classes = table.counts(target.column, len(target.classes)) if target.classes else None
    rarest = min(classes.values()) if classes else len(table)
    return max(SAMPLE_ROWS, ROWS_EACH * max(fitted.layers[0].weights.size, len(table) // rarest))


def _shuffled(table: Table, target: Target, seed: int) -> NDArray[np.intp]:
    """Each row's place in a random order. A small table's is class by class, so each part gets its share."""
    order = np.random.default_rng(seed).permutation(min(len(table), PATTERN_ROWS))
    if target.classes is not None and len(table) <= MAX_SMALL_ROWS:
        classes = np.concatenate([target(frame)[0] for frame in table.frames(target.columns)])
        return np.argsort(np.lexsort((order, classes)))
    return order
