"""From rows to scores, and from scores to probabilities."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.tables.rows import Matrix

if TYPE_CHECKING:
    from steepest.models.fitted import Layer

Array: TypeAlias = NDArray[Any]

# Rows pass through the layers a slice at a time, so that what is made on the way stays in cache.
SLICE_CELLS = 2**17
MIN_SLICE_ROWS = 256


def logistic(scores: Array) -> Array:
    """``1 / (1 + e⁻ˢ)``, in place.

    >>> logistic(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    with np.errstate(over="ignore"):
        np.exp(np.negative(scores, out=scores), out=scores)
    scores += 1
    return np.reciprocal(scores, out=scores)


def two_classes(scores: Array) -> Array:
    """Both columns come from the score, since ``1 − p`` would lose a small probability's digits."""
    both = np.empty((len(scores), 2))
    np.negative(scores[:, 0], out=both[:, 0])
    both[:, 1] = scores[:, 0]
    return logistic(both)


def softmax(scores: Array) -> Array:
    """``eˢ / Σeˢ`` along each row, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


PROBABILITIES = {"binary": two_classes, "multiclass": softmax, "multilabel": logistic}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda scores: scores,
    "relu": lambda scores: np.maximum(scores, 0, out=scores),
    "tanh": lambda scores: np.tanh(scores, out=scores),
    "logistic": logistic,
}


def forward(X: Matrix, layers: Sequence["Layer"], activation: str) -> Array:
    """The last layer's scores, in float64 whatever the type of ``X``."""
    rows, columns = X.shape
    if columns != len(layers[0].weights):
        raise ValueError(f"X has {columns} columns where the model has {len(layers[0].weights)}.")
    dense = isinstance(X, np.ndarray)
    widest = max(columns if dense else 1, *(len(layer.bias) for layer in layers))
    step = max(SLICE_CELLS // widest, MIN_SLICE_ROWS)
    if rows <= step or (len(layers) == 1 and (not dense or X.dtype == np.float64)):
        return _through(X, layers, activation)
    X = X if dense else X.tocsr()
    scores = np.empty((rows, len(layers[-1].bias)))
    for start in range(0, rows, step):
        scores[start : start + step] = _through(X[start : start + step], layers, activation)
    return scores


def _through(X: Matrix, layers: Sequence["Layer"], activation: str) -> Array:
    with np.errstate(invalid="ignore"):
        scores = X @ layers[0].weights
    # A cell that is not finite spoils its row's scores, so X itself needs no scan.
    if not np.isfinite(scores).all():
        _refuse_gaps(X if isinstance(X, np.ndarray) else X.data)
    scores += layers[0].bias
    for weights, bias in layers[1:]:
        scores = ACTIVATIONS[activation](scores) @ weights
        scores += bias
    return scores


def _refuse_gaps(cells: Array) -> None:
    if np.isnan(cells).any():
        raise ValueError(
            "X contains NaN. Fill the gaps, or fit and predict on data frames, which fills them."
        )
    if np.isinf(cells).any():
        raise ValueError("X contains infinity.")
