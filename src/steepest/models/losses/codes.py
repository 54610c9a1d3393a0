"""The losses. Each sees only targets and raw scores, so linear models and networks share them.

A block of scores has shape ``(outputs, rows)``. Targets have the same shape, or ``(1, rows)`` holding class
indices for the softmax. The slope is the loss's derivative by the score: the prediction less the target.
"""

from typing import Any

import numpy as np

from steepest.models.compiled.compile import inlined, jitable
from steepest.models.compiled.elementary import exp, log1p

SQUARED, LOGISTIC, SOFTMAX = range(3)
LOSSES = {"regression": SQUARED, "binary": LOGISTIC, "multilabel": LOGISTIC, "multiclass": SOFTMAX}


@inlined
def squared(score: Any, target: Any) -> tuple[Any, Any]:
    """Half the squared error, and its slope.

    >>> squared(5.0, 2.0)
    (4.5, 3.0)
    """
    error = score - target
    return 0.5 * error * error, error


@inlined
def logistic(score: Any, target: Any) -> tuple[Any, Any]:
    """The log-loss ``ln(1 + eˢ) − ys``, and its slope ``σ(s) − y``; both keep their digits in the tails."""
    odds = exp(-np.abs(score))
    hinge, slope = _given_odds(score, target, odds)
    return hinge + log1p(odds), slope


@inlined
def _given_odds(score: Any, target: Any, odds: Any) -> tuple[Any, Any]:
    """The loss less ``ln(1 + odds)``, and the slope, from the odds of the less likely class."""
    hard_slope = 0.5 + np.copysign(0.5, score) - target
    return hard_slope * score, hard_slope - np.copysign(odds / (1 + odds), score)


def softmax(scores: Any, target: Any) -> tuple[Any, Any]:
    """The log-loss ``ln Σeˢ − s[y]`` of each row, and its slopes ``p − [k = y]``."""
    scores = scores - scores.max(axis=0)
    chosen = np.arange(len(scores))[:, None] == target
    own, others = (scores * chosen).sum(axis=0), exp(scores) * ~chosen
    # Summing the other classes apart keeps the digits of a row that is all but certain.
    rest, power = others.sum(axis=0), exp(own)
    return log1p(rest + (power - 1)) - own, (others - chosen * rest) / (rest + power)


def loss_and_slopes(loss: int, scores: Any, targets: Any, weights: Any) -> float:
    """The weighted sum of a block's losses. Each score is overwritten by its slope times the row's weight.

    This runs on NumPy when called from Python, and as vectorised loops when called from a kernel.
    """
    values, slopes = (squared, logistic, softmax)[loss](scores, targets)
    np.multiply(slopes, weights, out=scores)
    return float(values.dot(weights).sum())


def _loss_and_slopes(loss: int, scores: Any, targets: Any, weights: Any) -> float:
    if loss == SOFTMAX:
        return _softmax_loops(scores, targets, weights)
    total, rows = 0.0, scores.shape[1]
    odds = np.empty(rows)
    for k in range(len(scores)):
        if loss == SQUARED:
            for i in range(rows):
                value, slope = squared(scores[k, i], targets[k, i])
                total += weights[i] * value
                scores[k, i] = weights[i] * slope
            continue
        # Three short loops, which the processor overlaps far better than one long one.
        for i in range(rows):
            odds[i] = exp(-np.abs(scores[k, i]))
        for i in range(rows):
            total += weights[i] * log1p(odds[i])
        for i in range(rows):
            value, slope = _given_odds(scores[k, i], targets[k, i], odds[i])
            total += weights[i] * value
            scores[k, i] = weights[i] * slope
    return total


@jitable
def _softmax_loops(scores: Any, targets: Any, weights: Any) -> float:
    classes, rows = scores.shape
    top, rest, own = np.empty(rows), np.empty(rows), np.empty(rows)
    for i in range(rows):
        top[i], rest[i], own[i] = scores[0, i], 0.0, 0.0
    for k in range(1, classes):
        for i in range(rows):
            top[i] = max(top[i], scores[k, i])
    for k in range(classes):
        for i in range(rows):
            score, chosen = scores[k, i] - top[i], targets[0, i] == k
            scores[k, i] = power = exp(score)
            own[i] += score * chosen
            rest[i] += power * (not chosen)
    total, shares = 0.0, top
    for i in range(rows):
        # The `min` keeps the compiler from reordering the sum, which would lose a tiny `rest`.
        excess = min(exp(own[i]) - 1, 0.0)
        total += weights[i] * (log1p(rest[i] + excess) - own[i])
        shares[i] = weights[i] / (1 + rest[i] + excess)
    for k in range(classes):
        for i in range(rows):
            scores[k, i] = shares[i] * (-rest[i] if targets[0, i] == k else scores[k, i])
    return total


jitable(loss_and_slopes, _loss_and_slopes)
