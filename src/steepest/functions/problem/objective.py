"""A user's function as a problem to descend: counted, kept in its box, and watched for its best point."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.descent.verdict import Halt
from steepest.functions.problem.calls import Budget, Call, Undefined
from steepest.functions.problem.formula import Formula
from steepest.functions.problem.messages import Messages
from steepest.functions.problem.task import Task


class Objective(Problem):
    """Less is always better, and a value that is not finite is infinitely bad."""

    def __init__(self, task: Task, budget: Budget | None = None) -> None:
        self.task, self.budget, self.fun = task, budget or Budget(), task.call
        self.sign, self.lower, self.upper, self.bounded = task.sign, task.lower, task.upper, task.bounded
        self.lowest = Point(self, task.start, math.inf)
        self.iterate: Point | None = None
        """With a given rate, the latest iterate: the result holds that, and not the lowest point."""
        self.returned: Any = None
        """The gradient that came with the last value, under ``jac=True``."""
        self.exact: Callable[[Vector], Vector] | None = self.given if task.jac else None
        """The gradient in the user's sign, if there is a way to it other than differences."""
        self.traced = False
        self.differences: Callable[[Point], Vector] | None = None
        if isinstance(task.fun, Formula):
            self.exact = task.fun.gradient

    @property
    def calls(self) -> int:  # type: ignore[override]
        return self.budget.nfev if self.task.jac is True else self.budget.nfev + self.budget.njev

    @property
    def say(self) -> Messages:
        return Messages(self.task, self.iterate or self.lowest)

    def begin(self, w: Vector) -> Point:
        """The first point. An error here is the user's to see, not a region to back out of."""
        self.budget.nfev += 1
        value = self.number(self.fun.strictly(w))
        self.lowest = self.complete(Point(self, w, value))
        return self.lowest

    def number(self, answer: Any) -> float:
        value = self.sign * self.task.number(answer)
        if self.task.jac is True:
            self.returned = None if answer is Undefined else answer[1]
        return value

    def value(self, w: Vector) -> float:
        """The value at ``w``, which must be inside the bounds."""
        self.budget.spend()
        value = self.number(self.fun(w))
        if value < self.lowest.value:
            if value == -math.inf:
                raise Halt(self.say.infinite(w))
            self.lowest = Point(self, w, value)
        return value if value == value else math.inf

    def evaluate(self, w: Vector) -> Point:
        value = self.value(w)
        return self.complete(self.lowest if self.lowest.w is w else Point(self, w, value))

    def complete(self, point: Point) -> Point:
        """Give a point the gradient that came with its value, if one did."""
        if self.returned is not None and math.isfinite(point.value):
            self.budget.njev += 1
            gradient = self.signed(self.task.layout.flatten(self.returned, "The gradient"))
            point.known = gradient if self.finite(gradient) else None
        return point

    def probe(self, w: Vector) -> float:
        """The value at ``w``; just outside the bounds, that of a parabola through three points inside."""
        if not self.bounded or self.inside(w):
            return self.value(w)
        beyond = w - (edge := self.project(w))
        out = beyond != 0
        share = min(1.0, float(((self.upper - self.lower)[out] / abs(beyond[out])).min()) / 2)
        if not share > 0:
            return self.value(edge)
        f0, f1, f2 = (self.value(self.project(edge - k * share * beyond)) for k in range(3))
        t = 1 / share
        value = f0 + t * (f0 - f1) + t * (t + 1) / 2 * ((f0 - f1) - (f1 - f2))
        return value if math.isfinite(value) else math.inf

    def project(self, w: Vector) -> Vector:
        return np.minimum(np.maximum(w, self.lower), self.upper) if self.bounded else w

    def inside(self, w: Vector) -> bool:
        return not np.count_nonzero((w < self.lower) | (w > self.upper))

    def blocked(self, w: Vector, gradient: Vector) -> Any:
        """Which variables lie on a bound that stops them going downhill."""
        return ((w <= self.lower) & (gradient >= 0)) | ((w >= self.upper) & (gradient <= 0))

    def gradient(self, point: Point) -> Vector:
        if self.exact:
            self.budget.njev += 1
            gradient = self.signed(self.exact(point.w))
            # A formula for the gradient can be 0/0 where the function itself is fine.
            if self.finite(gradient) or not self.differences:
                return gradient
        assert self.differences
        return self.differences(point)

    def gradient_at(self, w: Vector) -> Vector:
        """The gradient alone, without the value if that can be spared."""
        if not self.exact or self.task.jac is True:
            return self.evaluate(w).gradient
        self.budget.njev += 1
        return self.signed(self.exact(w))

    def finite(self, gradient: Vector) -> bool:
        return gradient.dot(gradient) < math.inf or bool(np.isfinite(gradient).all())

    def signed(self, gradient: Vector) -> Vector:
        return -gradient if self.task.maximize else gradient

    def given(self, w: Vector) -> Vector:
        if callable(self.task.jac):
            answer = Call(self.task.jac, self.fun.restore, self.fun.args)(w)
        else:
            self.value(w)
            answer = Undefined if self.returned is None else self.returned
        return (
            np.full(len(w), np.nan)
            if answer is Undefined
            else self.task.layout.flatten(answer, "The gradient")
        )
