"""A user's function with many values, such as residuals or constraints."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.calls import Budget, Call, Undefined, in_parallel
from steepest.functions.problem.layout import as_array


class VectorFunction:
    """Counted calls that give a flat array, which is all NaN where the function has no value.

    Making one calls it at ``start``, where any error is raised, and which fixes the number of values.
    """

    def __init__(
        self,
        call: Call,
        start: Vector,
        budget: Budget,
        jac: Callable[..., Any] | None = None,
        name: str = "fun",
    ) -> None:
        self.call, self.budget, self.name = call, budget, name
        self.jac = Call(jac, call.restore, call.args) if jac else None
        budget.nfev += 1
        self.first = self.numbers(call.strictly(start))
        """The values at the start."""

    def __call__(self, w: Vector) -> Vector:
        self.budget.spend()
        return self.read(self.call(w))

    def values(self, points: Vector) -> Vector:
        """A row of values for each row of ``points``, on the workers if there are any."""
        if self.budget.workers is None:
            return np.array([self(w) for w in points])
        self.budget.spend(len(points))
        return np.array(
            [self.read(answer) for answer in in_parallel(self.budget.workers, self.call, [*points])]
        )

    def given_jacobian(self, w: Vector) -> Any:
        """What ``jac`` returns, with a row for each value. A sparse matrix stays one."""
        assert self.jac
        self.budget.njev += 1
        shape, answer = (len(self.first), len(w)), self.jac(w)
        if answer is Undefined:
            return np.full(shape, np.nan)
        matrix = answer.tocsr() if hasattr(answer, "tocsr") else np.array(answer, dtype=float)
        if matrix.ndim < 2 and 1 in shape and matrix.size == max(shape):
            return matrix.reshape(shape)
        if matrix.shape != shape:
            raise ValueError(
                f"The Jacobian of {self.name} has the shape {matrix.shape}, and should have {shape}."
            )
        return matrix

    def read(self, answer: Any) -> Vector:
        if type(answer) is np.ndarray and answer.dtype == float and answer.shape == self.first.shape:
            return answer.copy()
        values = np.full(len(self.first), np.nan) if answer is Undefined else self.numbers(answer)
        if len(values) != len(self.first):
            raise ValueError(
                f"{self.name} gave {len(self.first)} values at the start, and later {len(values)}."
            )
        return values

    def numbers(self, answer: Any) -> Vector:
        if (array := as_array(answer)) is None or array.dtype.kind == "c":
            raise TypeError(f"{self.name} must return real numbers; got {answer!r:.60}.")
        # A copy, since the function may fill the same array each time.
        return array.flatten()
