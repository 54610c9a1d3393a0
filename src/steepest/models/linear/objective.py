"""The objective of a linear model: the weighted mean loss plus the penalty."""

import math

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.models.design.chunks import Array
from steepest.models.linear.curvature import Request
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.settings import Penalty


class Position(Point):
    """A point that may carry the mean loss's Hessian, or each row's weighted slopes."""

    hessian: Array | None = None
    slopes: Array | None = None


class Objective(Problem):
    """A function of the flattened coefficients about the design's centre.

    A point's value is all of it. Its gradient leaves out the L1 penalty, which has none at zero.
    """

    def __init__(self, mean_loss: MeanLoss, penalty: Penalty) -> None:
        self.mean_loss, self.penalty, self.penalised = mean_loss, penalty, penalty.l2 > 0
        self.design, self.loss = mean_loss.design, mean_loss.loss
        self.shape, self.intercept = mean_loss.shape, mean_loss.intercept
        self.scales = mean_loss.unit_scales if penalty.scales is None else np.append(penalty.scales, 0.0)
        self.ridge = penalty.l2 * (self.scales if penalty.scales is None else self.scales * self.scales)
        """The penalty's curvature for each row of the coefficients."""
        self.request: Request | None = None
        """For the next evaluation."""

    @property
    def kinked(self) -> bool:
        return self.penalty.l1 > 0 or self.penalty.positive

    def evaluate(self, w: Vector) -> Position:
        self.calls += 1
        request, self.request = self.request, None
        value, gradient, hessian = self.mean_loss.sums(w, request)
        point = self.position(w, value, gradient)
        point.hessian = hessian
        return point

    def position(self, w: Vector, value: float, gradient: Vector) -> Position:
        """The point at ``w``, given the mean loss there and its gradient, which is changed in place."""
        if self.penalised:
            shrinkage = self.each(self.ridge) * w
            value += 0.5 * float(shrinkage.dot(w))
            gradient += shrinkage
        if self.penalty.l1:
            value += self.penalty.l1 * float(np.abs(w).dot(self.each(self.scales)))
        if not self.intercept:
            gradient[-self.shape[1] :] = 0.0
        return Position(self, w, value, gradient)

    def each(self, by_row: Vector) -> Vector:
        """From a number for each row of the coefficients, one for each coefficient."""
        return by_row if self.shape[1] == 1 else by_row.repeat(self.shape[1])

    def hessian_times(self, w: Vector, v: Vector, floor: float = 0.0) -> Vector:
        # The penalty's gradient is linear, so at ``v`` it is its part of the product.
        return self.position(v, 0.0, self.mean_loss.times(w, v, floor)).gradient

    def checked(self, start: Position) -> Position:
        """The first pass doubles as the check for NaN and infinity."""
        total = start.value + start.gradient.sum() + (0.0 if start.hessian is None else start.hessian.trace())
        if not math.isfinite(total):
            self.design.refuse_not_finite()
        return start

    def with_penalty(self, curvature: Array) -> Array:
        """Make the mean loss's Hessian the objective's, in place. A fixed intercept is set apart."""
        size = len(curvature)
        repeats = size // len(self.ridge)
        curvature.flat[:: size + 1] += self.ridge.repeat(repeats)
        if not self.intercept:
            curvature[-repeats:] = curvature[:, -repeats:] = 0.0
            curvature[-repeats:, -repeats:] = np.eye(repeats)
        return curvature
