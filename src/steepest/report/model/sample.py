"""The rows behind a model's pictures: a seeded sample of bounded size."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.models.checksum import checksum
from steepest.models.fitted import Fitted
from steepest.models.losses import Loss, loss_for
from steepest.report.words import Words
from steepest.tables.rows import Block, Rows, joined

# Enough for scores to about three digits. Wide rows are fewer, so that the copy stays near 80 MB.
MOST_ROWS = 50_000
MOST_CELLS = 10_000_000
FEWEST_ROWS = 2_000
# More dots than this hide each other.
MOST_DOTS = 1_000
# A list of classes or targets stops here.
MOST_OUTPUTS = 30

Source: TypeAlias = Literal["training", "given", "held_out"]


@dataclass
class Sample:
    source: Source
    total: int
    """The number of rows that the sample was drawn from."""
    rows: Block

    @classmethod
    def of(cls, rows: Rows, source: Source) -> "Sample | None":
        """None if no row that was drawn has any weight."""
        total, columns = rows.shape
        share = min(MOST_ROWS, max(MOST_CELLS // max(columns, 1), FEWEST_ROWS)) / total
        drawn = joined(list(rows.map(_thin, share)))
        # Where all the rows were looked at, those of no weight count as absent.
        return cls(source, len(drawn.y) if share >= 1 else total, drawn) if len(drawn.y) else None

    @property
    def weights(self) -> NDArray[np.float64]:
        return np.ones(len(self.rows.y)) if self.rows.weights is None else self.rows.weights

    def thinned(self, most: int = MOST_DOTS) -> "Sample":
        """Fewer rows, and dense. By default, those to plot: the only ones whose values reach the page."""
        rows = self.rows.take(some_of(len(self.rows.y), most))
        X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.toarray()
        return replace(self, rows=replace(rows, X=np.asarray(X, float)))

    def describe(self, words: Words) -> str:
        return describe_rows(self.source, len(self.rows.y), self.total, words)


def describe_rows(source: Source, count: int, total: int, words: Words) -> str:
    key = "rows_all" if count == total else "rows_some"
    return words(key, count=f"{count:,}", total=f"{total:,}", rows=words(f"rows_{source}"))


def training_sample(fitted: Fitted) -> Sample | None:
    if fitted.rows is None:
        return None
    if not rows_intact(fitted):
        raise ValueError(
            "X, y or the weights were changed after the fit, so the model's training rows are lost. Pass the "
            "rows to score it on, as explain(model, X, y), or fit again."
        )
    return Sample.of(fitted.rows, "training")


def rows_intact(fitted: Fitted) -> bool:
    return fitted.rows is None or fitted.checksum in (None, checksum(fitted.rows))


def loss_of(fitted: Fitted) -> Loss:
    return loss_for(fitted.task, fitted.loss)


def predictions(fitted: Fitted, X: Any, offset: Any = None) -> NDArray[Any]:
    """Numbers, one column for each target, or probabilities."""
    with np.errstate(all="ignore"):
        if fitted.task != "regression":
            return fitted.probabilities(X)
        return loss_of(fitted).mean(fitted.scores(X, offset))


def output_names(fitted: Fitted) -> list[str]:
    """A name for each column of `predictions`."""
    if fitted.classes is not None:
        return [str(label) for label in fitted.classes.tolist()]
    count = len(fitted.layers[-1].bias)
    if fitted.task in ("binary", "multiclass"):
        return [str(k) for k in range(max(count, 2))]
    return [fitted.target] if count == 1 else [f"{fitted.target}[{k}]" for k in range(count)]


def _thin(block: Block, share: float) -> Block:
    """This share of a block, less the rows of no weight."""
    rows = block.shape[0]
    chosen = some_of(rows, max(round(share * rows), 1), seed=rows)
    block = replace(block, groups=None)
    return block.take(chosen if block.weights is None else chosen[block.weights[chosen] > 0])


def some_of(rows: int, most: int = MOST_DOTS, seed: int = 0) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(seed).choice(rows, min(most, rows), replace=False))
