"""How good predictions are, and the curves that show it.

``y`` holds numbers or class indices. ``predicted`` holds numbers, or a probability for each class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest.models.settings import Task

Array = NDArray[Any]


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


def measure(task: Task, y: Array, predicted: Array, weights: Array | None = None) -> dict[str, float]:
    """RMSE and R², or AUC, log-loss and accuracy. A score that these rows cannot define is NaN.

    With more than two classes, AUC is the mean over the classes present of each against the rest.
    """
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
