"""The rows behind a model's pictures: a seeded sample of bounded size, with the model's predictions."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from steepest.models.fitted import Fitted
from steepest.report.words import Words
from steepest.tables.rows import Block, Rows

# Enough for scores to about three digits. Wide rows are fewer, so that the copy stays near 80 MB.
MOST_ROWS = 50_000
MOST_CELLS = 10_000_000
FEWEST_ROWS = 2_000
# More dots than this hide each other.
MOST_DOTS = 1_000
# A slider through classes or targets stops here.
MOST_OUTPUTS = 30


@dataclass
class Sample:
    source: Literal["training", "given", "held_out"]
    total: int
    """The number of rows that the sample was drawn from."""
    y: NDArray[Any]
    predicted: NDArray[Any]
    """Numbers, one column for each target, or probabilities."""
    weights: NDArray[Any] | None = None
    X: Any = None

    def dots(self) -> NDArray[np.intp]:
        """The rows to plot one by one: the only rows whose values reach the page."""
        return _draw(len(self.y), MOST_DOTS, seed=0)

    def inputs(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        X = self.X[rows]
        return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), float)

    def describe(self, words: Words, count: int | None = None) -> str:
        """Which rows a picture uses, if it uses ``count`` of these."""
        count = count or len(self.y)
        key = "rows_all" if count == self.total else "rows_some"
        return words(key, count=f"{count:,}", total=f"{self.total:,}", rows=words(f"rows_{self.source}"))


def sample_rows(fitted: Fitted, rows: Rows, source: Literal["training", "given"]) -> Sample | None:
    from scipy import sparse

    total, columns = rows.shape
    share = min(MOST_ROWS, max(MOST_CELLS // max(columns, 1), FEWEST_ROWS)) / total
    blocks = list(rows.map(_thin, share))
    stack = sparse.vstack if sparse.issparse(blocks[0].X) else np.concatenate
    X, y = stack([block.X for block in blocks]), np.concatenate([block.y for block in blocks])
    if not len(y):
        return None
    weights = None if blocks[0].weights is None else np.concatenate([block.weights for block in blocks])
    with np.errstate(all="ignore"):
        predicted = predictions(fitted, X)
    return Sample(source, total, y, predicted, weights, X)


def held_out_sample(y: Any, predicted: Any) -> Sample:
    y, predicted = np.asarray(y, float), np.asarray(predicted, float)
    if len(y) != len(predicted):
        raise ValueError(f"held_out has {len(y)} targets but {len(predicted)} predictions.")
    return Sample("held_out", len(y), y, predicted.reshape(len(y), -1))


def predictions(fitted: Fitted, X: Any) -> NDArray[Any]:
    return fitted.scores(X) if fitted.task == "regression" else fitted.probabilities(X)


def output_names(fitted: Fitted) -> list[str]:
    """A name for each column of `predictions`."""
    if fitted.classes is not None:
        return [str(label) for label in fitted.classes.tolist()]
    count = len(fitted.layers[-1].bias)
    if fitted.task in ("binary", "multiclass"):
        return [str(k) for k in range(max(count, 2))]
    return [fitted.target] if count == 1 else [f"{fitted.target}[{k}]" for k in range(count)]


def encode(fitted: Fitted, X: Any, y: Any) -> Block:
    """Rows as a user holds them, in the form that the model was fitted on."""
    from narwhals.dependencies import is_into_dataframe
    from scipy import sparse

    if fitted.encoder and is_into_dataframe(X):
        X = fitted.encoder.transform(X)
    X, y = X.tocsr() if sparse.issparse(X) else np.asarray(X), np.asarray(y)
    if X.ndim != 2 or not X.shape[0] or y.shape[:1] != X.shape[:1]:
        raise ValueError(f"X must be a table with a row for each of y; got shapes {X.shape} and {y.shape}.")
    X = X if X.dtype.kind == "f" else X.astype(float)
    if fitted.task in ("binary", "multiclass") and fitted.classes is not None:
        y = _class_indices(y.ravel(), fitted.classes)
    y, outputs = y.astype(float), 1 if fitted.task == "multiclass" else len(fitted.layers[-1].bias)
    if y.size != X.shape[0] * outputs:
        raise ValueError(f"y has shape {y.shape}, but the model has {outputs} target(s) for each row.")
    if not np.isfinite(y).all():
        raise ValueError("y contains NaN or infinity. Drop or fill those rows.")
    return Block(X, y.ravel() if outputs == 1 else y)


def _class_indices(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    index = {label: k for k, label in enumerate(classes.tolist())}
    try:
        return np.array([index[label] for label in labels.tolist()])
    except KeyError as unknown:
        raise ValueError(f"y holds {unknown}, which is not one of the model's classes.") from None


def _thin(block: Block, share: float) -> Block:
    """This share of a block, less the rows of no weight, which count as absent."""
    rows = block.shape[0]
    chosen = _draw(rows, max(round(share * rows), 1), seed=rows)
    return block.take(chosen if block.weights is None else chosen[block.weights[chosen] > 0])


def _draw(rows: int, most: int, seed: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(seed).choice(rows, min(most, rows), replace=False))
