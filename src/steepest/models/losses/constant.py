"""The null model: the one score that suits all the rows best."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.models.losses.base import Loss

# Enough to reach the ends of the floats by growing steps, and then to halve the bracket to nothing.
MAX_TRIALS = 200


@np.errstate(all="ignore")
def first_guess(loss: Loss, mean: float, offset: float) -> float:
    """From the means of the targets and of the offsets. Zero stands in for a score out of range."""
    score = loss.link(target := np.array([[mean]]))
    # Without a link of its own, a loss may take the mean for a score whose exponential overflows.
    usable = math.isfinite(score[0, 0]) and (
        loss.fits_mean or np.isfinite(loss.terms(score, target)[0]).all()
    )
    return (float(score[0, 0]) if usable else 0.0) - offset


def best_constant(sums: Callable[[float], Any], start: float, tol: float) -> float:
    """Where the summed slope changes sign, by Newton's steps inside a bracket that halves if they fail.

    ``sums`` gives the loss's three terms, added over the rows. A step that gains less than ``tol`` of the
    loss is the last.

    >>> round(best_constant(lambda s: (abs(s - 70), math.copysign(1, s - 70), 0), 0.0, 1e-9), 9)
    70.0
    """
    low, high, score, stride, last = -math.inf, math.inf, start, max(abs(start), 1.0), math.inf
    for _ in range(MAX_TRIALS):
        value, slope, curvature = map(float, sums(score))
        if not math.isfinite(value + slope):
            if score == start:
                return start
            slope, curvature = score - start, 0.0  # Too far.
        low, high = (score, high) if slope < 0 else (low, score)
        step = -slope / curvature if curvature > 0 else -math.copysign(math.inf, slope)
        if not slope or -slope * step <= tol * abs(value) < math.inf:
            return score + (step if slope and low < score + step < high else 0.0)
        if low < score + step < high and abs(step) < min(last / 2, stride):
            following = score + step
        elif high - low < math.inf:
            following = (low + high) / 2
        else:
            following, stride = score - math.copysign(stride, slope), 4 * stride
        if abs(following - score) <= 1e-15 * abs(score):
            break
        score, last = following, abs(following - score)
    return score
