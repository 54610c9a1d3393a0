"""The objective with its kinks. A point's value is all of it; its gradient is that of the smooth part."""

import math

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.models.lasso.light import light_kernel
from steepest.models.lasso.loss import Loss
from steepest.models.lasso.quadratic import Proposal, excess_pull
from steepest.models.linear.factor import DEPENDENT
from steepest.models.settings import Penalty

# A gradient is trusted to this share of its column's spread times the targets'.
GRADIENT_NOISE = 1e-13
# A Gram matrix stands in for the rows while it loses no more than this many times the rounding unit.
TRUSTED_LOSS = 1e6


class Penalised(Problem):
    """A loss plus ``Σ above·|w| + ½·Σ ridge·w²``, with ``kinks`` as ``minimize_quadratic`` takes them."""

    def __init__(self, loss: Loss, penalty: Penalty) -> None:
        self.loss, self.penalty = loss, penalty
        self.inflation = 1.0
        """The factor by which collinearity magnifies rounding in the gradient."""
        self.late_ties = 0
        """Moves between tied answers since nothing was left to gain."""
        terms = np.zeros((6, *loss.shape))
        terms[0, :-1] = 1.0 if penalty.scales is None else penalty.scales[:, None]
        terms[1] = loss.spreads[:, None]
        self.scales, self.spreads, self.ridge = terms[:3].reshape(3, -1)
        self.kinks = terms[3:].reshape(3, -1)
        noise = GRADIENT_NOISE * math.sqrt(2 * loss.null.value)
        _fill(
            terms, float(penalty.l1), float(penalty.l2), bool(penalty.positive), bool(loss.intercept), noise
        )

    def allowed(self, w: Vector) -> Vector:
        """``w``, with zero for each coefficient that must stay there or may not be negative."""
        _forbid(w := w.copy(), self.kinks)
        return w

    def may_tie(self, move: Proposal) -> bool:
        """Note a move's rounding, and say whether other answers may be as good as its target.

        The fits along a path are only scored, so neither their last digits nor their ties matter.
        """
        if self.loss.many:
            return False
        self.inflation = max(self.inflation, move.inflation)
        return (move.verge or move.inflation * DEPENDENT > 1) and not self.penalty.l2

    def evaluate(self, w: Vector) -> Point:
        self.calls += 1
        if self.loss.summarised:
            value, gradient, cancelled = self.loss.recall(w)
            point = self.position(w, value, gradient)
            if cancelled * self.inflation <= TRUSTED_LOSS * point.value:
                return point
        return self.position(w, *self.loss.sweep(w))

    def position(self, w: Vector, loss: float, gradient: Vector) -> Point:
        """The point at ``w``, given the loss and its gradient, which is changed in place."""
        return Point(self, w, loss + _penalise(w, gradient, self.kinks, self.ridge), gradient)

    def least_slopes(self, w: Vector, gradient: Vector) -> Vector:
        """The objective's gradient; at a kink, the slope nearest to zero. At the minimum all are zero."""
        _least_slopes(w, gradient, self.kinks, slopes := np.empty(len(w)))
        return slopes

    def duality_gap(self, point: Point) -> float:
        """A bound on what is left to gain that needs no Hessian; infinite where there is none.

        The dual point is the rows' slopes, shrunk by ``s`` until the penalty can balance them. A loss is
        never negative, so the shrinking costs at most ``1 − s`` of it.
        """
        penalised = self.scales > 0
        (above, below, noise), ridge = self.kinks[:, penalised], self.ridge[penalised]
        w = point.w[penalised]
        slopes = point.gradient[penalised] - ridge * w
        penalty = above @ np.abs(w) + ridge @ w**2 / 2
        excess = np.maximum(excess_pull(slopes, above, below) - noise, 0.0)
        gap = math.inf
        if self.penalty.l2:
            gap = penalty + w @ slopes + excess @ (excess / ridge) / 2
        if self.penalty.l1:
            shrink = 1 / (1 + (excess / above).max(initial=0))
            gap = min(gap, (1 - shrink) * (point.value - penalty) + penalty + shrink * (w @ slopes))
        return float(gap)


@light_kernel
def _fill(terms: Vector, l1: float, l2: float, positive: bool, intercept: bool, noise: float) -> None:
    scales, spreads, ridge, above, below = terms[0], terms[1], terms[2], terms[3], terms[4]
    for j in range(len(scales)):
        last = j == len(scales) - 1
        for k in range(scales.shape[1]):
            ridge[j, k], above[j, k] = l2 * scales[j, k] ** 2, l1 * scales[j, k]
            below[j, k] = np.inf if positive and not last else above[j, k]
            # No pull beats an infinite noise, so a constant column and an absent intercept stay at zero.
            free = spreads[j, k] > 0 and (intercept or not last)
            terms[5, j, k] = noise * spreads[j, k] if free else np.inf


@light_kernel
def _forbid(w: Vector, kinks: Vector) -> None:
    for j in range(len(w)):
        if kinks[2, j] == np.inf or (w[j] < 0 and kinks[1, j] == np.inf):
            w[j] = 0.0


@light_kernel
def _least_slopes(w: Vector, gradient: Vector, kinks: Vector, slopes: Vector) -> None:
    for j in range(len(w)):
        right, left = gradient[j] + kinks[0, j], gradient[j] - kinks[1, j]
        at_kink = (min(right, 0.0) + max(left, 0.0)) * (kinks[2, j] < np.inf)
        slopes[j] = right if w[j] > 0 else left if w[j] < 0 else at_kink


@light_kernel
def _penalise(w: Vector, gradient: Vector, kinks: Vector, ridge: Vector) -> float:
    total = 0.0
    for j in range(len(w)):
        total += kinks[0, j] * abs(w[j]) + ridge[j] * w[j] * w[j] / 2
        gradient[j] += ridge[j] * w[j]
    return total
