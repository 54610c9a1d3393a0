"""A user's function as a problem to descend: counted, kept in its box, and watched for its best point."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.descent.verdict import Halt
from steepest.functions.formula import Formula
from steepest.functions.messages import Messages

if TYPE_CHECKING:
    from steepest.functions.task import Task

# How the math module words a ValueError for an argument outside a function's domain.
DOMAIN_ERRORS = ("math domain error", "expected a positive", "expected a nonnegative", "expected a number in")


def undefined(error: Exception) -> bool:
    """Whether an error only says that a function has no value at this point."""
    return isinstance(error, ArithmeticError | np.linalg.LinAlgError) or str(error).startswith(DOMAIN_ERRORS)


class Objective(Problem):
    """Less is always better, and a value that is not finite is infinitely bad."""

    def __init__(self, task: "Task", max_evals: int | None = None, max_time: float | None = None) -> None:
        self.task = task
        self.say = Messages(self)
        self.sign, self.lower, self.upper = task.sign, task.lower, task.upper
        self.bounded = bool(task.lower.max() > -math.inf or task.upper.min() < math.inf)
        self.max_evals = math.inf if max_evals is None else max_evals
        self.max_time = max_time
        self.deadline = None if max_time is None else time.monotonic() + max_time
        self.nfev = self.njev = 0
        self.lowest = Point(self, task.start, math.inf)
        self.iterate: Point | None = None
        """With a given rate, the latest iterate: the result holds that, and not the lowest point."""
        self.restore: Callable[[Vector], Any] = task.layout.restore
        self.returned: Any = None
        """The gradient that came with the last value, under ``jac=True``."""
        self.exact: Callable[[Vector], Vector] | None = self.given if task.jac else None
        """The gradient in the user's sign, if there is a way to it other than differences."""
        self.traced = False
        self.differences: Callable[[Point], Vector] | None = None
        if isinstance(task.fun, Formula):
            self.restore, self.exact = np.asarray, task.fun.gradient

    @property
    def calls(self) -> int:  # type: ignore[override]
        return self.nfev if self.task.jac is True else self.nfev + self.njev

    def begin(self, w: Vector) -> Point:
        """The first point. An error here is the user's to see, not a region to back out of."""
        self.nfev += 1
        value = self.number(self.task.fun(self.restore(w), *self.task.args))
        self.lowest = self.complete(Point(self, w, value))
        return self.lowest

    def call(self, w: Vector) -> float:
        try:
            answer = self.task.fun(self.restore(w), *self.task.args)
        except (ArithmeticError, ValueError) as error:
            if not undefined(error):
                raise
            self.returned = None
            return math.nan
        return self.sign * float(answer) if isinstance(answer, float) else self.number(answer)

    def number(self, answer: Any) -> float:
        if self.task.jac is True:
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise TypeError(f"With jac=True, fun must return (value, gradient); got {answer!r:.60}.")
            answer, self.returned = answer
        if isinstance(answer, float):
            return self.sign * float(answer)
        array = np.asarray(answer) if not isinstance(answer, tuple) else np.empty(0)
        if array.size != 1 or array.dtype.kind not in "biufcO" or answer is None:
            raise TypeError(
                f"fun must return one real number; got {answer!r:.60}. "
                "Sum an array of squared errors first; for (value, gradient), pass jac=True."
            )
        value = complex(array.item())
        return math.nan if value.imag else self.sign * value.real

    def value(self, w: Vector) -> float:
        """The value at ``w``, which must be inside the bounds."""
        if self.nfev >= self.max_evals:
            raise Halt(self.say.out_of("max_evals", f"{self.nfev} calls"))
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise Halt(self.say.out_of("max_time", f"{self.max_time:g} s"))
        self.nfev += 1
        value = self.call(w)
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
            self.njev += 1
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
            self.njev += 1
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
        self.njev += 1
        return self.signed(self.exact(w))

    def finite(self, gradient: Vector) -> bool:
        return gradient.dot(gradient) < math.inf or bool(np.isfinite(gradient).all())

    def signed(self, gradient: Vector) -> Vector:
        return -gradient if self.task.maximize else gradient

    def given(self, w: Vector) -> Vector:
        if callable(self.task.jac):
            try:
                answer = self.task.jac(self.restore(w), *self.task.args)
            except (ArithmeticError, ValueError) as error:
                if not undefined(error):
                    raise
                answer = np.full(len(w), np.nan)
        else:
            self.value(w)
            answer = np.full(len(w), np.nan) if self.returned is None else self.returned
        return self.task.layout.flatten(answer, "The gradient")
