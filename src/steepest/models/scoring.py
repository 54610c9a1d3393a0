"""How good predictions are, and the curves that show it.

``y`` holds numbers or class indices. ``predicted`` holds numbers, or a probability for each class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest.models.losses import Loss, Quantile
from steepest.models.losses.base import LIMIT
from steepest.models.losses.constant import best_constant, first_guess
from steepest.models.settings import Task
from steepest.tables.rows import Block, Rows

Array = NDArray[Any]

# The share of its loss that the best constant may leave to gain.
CONSTANT_TOL = 1e-12


class Roc(NamedTuple):
    false_positive_rate: Array
    true_positive_rate: Array

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))


class Calibration(NamedTuple):
    predicted: Array
    observed: Array
    weight: Array


def roc(positive: Array, score: Array, weights: Array | None = None) -> Roc:
    """One point for each distinct score, from (0, 0) to (1, 1). NaN unless both classes are present.

    >>> roc(np.array([0, 0, 1, 1]), np.array([0.1, 0.4, 0.35, 0.8])).auc
    0.75
    """
    order = np.argsort(-score)
    weights = np.ones(len(score)) if weights is None else weights[order]
    ranked = score[order]
    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    is_positive = positive[order].astype(bool)
    false, true = (
        np.append(0, np.cumsum(weights * side)[last_of_tie]) for side in (~is_positive, is_positive)
    )
    with np.errstate(invalid="ignore"):
        return Roc(false / false[-1], true / true[-1])


def calibration(
    positive: Array, probability: Array, weights: Array | None = None, bins: int = 10
) -> Calibration:
    """The mean predicted and observed rate in groups of rows of about equal size."""
    weights = np.ones(len(probability)) if weights is None else weights
    edges = np.quantile(probability, np.linspace(0, 1, bins + 1)[1:-1])
    group = np.searchsorted(edges, probability)
    weight, predicted, observed = (np.bincount(group, weights * part) for part in (1, probability, positive))
    used = weight > 0
    return Calibration(predicted[used] / weight[used], observed[used] / weight[used], weight[used])


def confusion(y: Array, predicted: Array, weights: Array | None = None) -> Array:
    """Rows are true classes; columns are the likeliest ones."""
    classes = predicted.shape[1]
    cell = y.astype(np.intp) * classes + predicted.argmax(axis=1)
    return np.bincount(cell, weights, minlength=classes**2).reshape(classes, classes)


def measure(
    task: Task,
    y: Array,
    predicted: Array,
    weights: Array | None = None,
    loss: Loss | None = None,
    offset: Array | None = None,
) -> dict[str, float]:
    """RMSE and R², or AUC, log-loss and accuracy. A score that these rows cannot define is NaN.

    A regression with another ``loss`` than the squared error gets the scores that suit it. Its D² takes
    no credit for the ``offset``.
    With more than two classes, AUC is the mean over the classes present of each against the rest.
    """
    if task == "regression" and loss and not loss.quadratic:
        return _measure_by(loss, y, predicted, weights, offset)
    if task == "regression":
        error = np.average((y - predicted) ** 2, weights=weights)
        spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return {"rmse": float(np.sqrt(error)), "r2": float(1 - error / spread) if spread else np.nan}
    y = y.astype(np.intp)
    classes = [1] if task == "binary" else np.unique(y)
    # The floor keeps one confident miss from making the mean infinite.
    likelihood = np.maximum(predicted[np.arange(len(y)), y], np.finfo(float).eps)
    return {
        "auc": float(np.mean([roc(y == k, predicted[:, k], weights).auc for k in classes])),
        "log_loss": float(-np.average(np.log(likelihood), weights=weights)),
        "accuracy": float(np.average(predicted.argmax(axis=1) == y, weights=weights)),
    }


def _measure_by(
    loss: Loss, y: Array, predicted: Array, weights: Array | None, offset: Array | None
) -> dict[str, float]:
    def mean(values: Array) -> float:
        return float(np.average(values, weights=weights))

    if isinstance(loss, Quantile):
        own = {"pinball": mean(loss.terms(predicted, y)[0]), "below": mean(y <= predicted)}
    elif loss.of_residual:
        return {"mae": mean(np.abs(y - predicted)), **measure("regression", y, predicted, weights)}
    else:
        own = {"deviance": mean(_deviance(loss, y, predicted))}
    return own | {
        "d2": explained_deviance(loss, y, predicted, weights, offset),
        "mae": mean(np.abs(y - predicted)),
    }


def explained_deviance(
    loss: Loss, y: Array, predicted: Array, weights: Array | None = None, offset: Array | None = None
) -> float:
    """D², which for the squared error is R². NaN if a constant leaves nothing to explain.

    >>> round(explained_deviance(Quantile(), np.array([1.0, 2, 9]), np.array([1.0, 2, 7])), 9)
    0.75
    """
    if not np.ptp(y if weights is None else y[weights > 0]):
        return np.nan
    constant = np.full(len(y), constant_score(Block(y[:, None], y, weights, offset=offset), loss))
    constant += 0.0 if offset is None else offset
    null = np.average(loss.deviance(constant, y), weights=weights)
    return float(1 - np.average(_deviance(loss, y, predicted), weights=weights) / null)


@np.errstate(all="ignore")
def _deviance(loss: Loss, y: Array, predicted: Array) -> Array:
    # A mean that has underflowed to the edge of its range has an infinite score.
    return loss.deviance(np.nan_to_num(loss.link(predicted), posinf=LIMIT, neginf=-LIMIT), y)


def constant_score(rows: Rows, loss: Loss) -> float:
    """The one score that, with the rows' offsets, has the least loss. ``X`` is not read."""
    weight, target, offset, moved, sides = np.sum([*rows.map(_totals, loss)], axis=0)
    start = first_guess(loss, target / weight, offset / weight)
    # Counts that are all zero have a best score that is infinitely low.
    if (loss.fits_mean and not moved) or abs(sides) == rows.shape[0]:
        return start
    return best_constant(lambda score: sum(rows.map(_constant_terms, loss, score)), start, CONSTANT_TOL)


def _totals(block: Block, loss: Loss) -> Array:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    offset = 0.0 if block.offset is None else block.offset @ weights
    return np.array(
        [weights.sum(), block.y @ weights, offset, block.offset is not None, loss.sides(block.y).sum()]
    )


@np.errstate(all="ignore")
def _constant_terms(block: Block, loss: Loss, score: float) -> Array:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    scores = np.full(len(block.y), score) + (0.0 if block.offset is None else block.offset)
    return np.array([(term * weights).sum() for term in loss.terms(scores, block.y)])
