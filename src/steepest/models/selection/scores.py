"""Held-out scores of all the fits on a path, from one pass over the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.models.design.chunks import Array
from steepest.models.fitted import Layer
from steepest.models.losses import Loss, loss_for
from steepest.models.prediction import forward
from steepest.models.settings import Task
from steepest.tables.rows import Block, Rows

# Scores held at once, few enough to stay in cache.
SCORES = 2**16


def mean_losses(task: Task, rows: Rows, layers: list[Layer], loss: Loss | None = None) -> Array:
    """The weighted mean loss of each fit, summed over its targets."""
    return _means(rows, layers, _losses, loss_for(task, loss))


def accuracies(rows: Rows, layers: list[Layer]) -> Array:
    """The weighted share of rows whose class each fit gets right."""
    return _means(rows, layers, _hits)


def _losses(scores: Array, y: Array, loss: Loss) -> Array:
    with np.errstate(all="ignore"):
        values = loss.terms(scores, y)[0]
    return values if values.ndim == 1 else values.sum(axis=0)


def _hits(scores: Array, y: Array) -> Any:
    return (scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0)) == y[0]


def _means(rows: Rows, layers: list[Layer], measure: Callable[..., Any], *args: Any) -> Array:
    weights, bias = (np.stack(part, axis=-1) for part in zip(*layers, strict=True))
    used = np.flatnonzero(weights.any(axis=(1, 2)))
    together = Layer(weights[used].reshape(len(used), bias.size), bias.ravel())
    sums = np.sum(list(rows.map(_sums, used, together, len(layers), measure, args)), axis=0)
    if not sums[-1] > 0:
        raise ValueError("A fold holds out no row that carries weight. Use fewer folds.")
    return sums[:-1] / sums[-1]


def _sums(block: Block, used: Any, together: Layer, fits: int, measure: Any, args: Any) -> Array:
    """The weighted sum of the measure for each fit, and then the sum of the weights."""
    if not isinstance(block.X, np.ndarray):
        block = replace(block, X=block.X.tocsr())
    carrying = np.arange(block.shape[0]) if block.weights is None else np.flatnonzero(block.weights)
    height = max(SCORES // len(together.bias), 64)
    sums = np.zeros(fits + 1)
    for top in range(0, len(carrying), height):
        part = block.take(slice(top, top + height) if block.weights is None else carrying[top : top + height])
        count = part.shape[0]
        scores = forward(part.X[:, used], [together], "identity").T.reshape(-1, fits * count)
        if part.offset is not None:
            scores = scores + np.tile(part.offset, fits)
        weights = np.ones(count) if part.weights is None else part.weights
        sums[:-1] += (
            measure(scores, np.tile(part.y.reshape(count, -1).T, fits), *args).reshape(fits, -1) @ weights
        )
        sums[-1] += weights.sum()
    return sums
