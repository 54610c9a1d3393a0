"""A model on the points of one curve: its residuals, and what guides the search for its start."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.data import Weights, check_finite, columns_of, read_x, read_y
from steepest.functions.curves.guesses import Clues
from steepest.functions.curves.model import CurveFormula, has_columns
from steepest.functions.problem.calls import Call
from steepest.functions.problem.layout import as_array
from steepest.functions.problem.task import forgotten
from steepest.functions.problem.vector import VectorFunction
from steepest.functions.squares.run import Single
from steepest.functions.squares.starts import Guide

OMIT = "Pass nan_policy='omit' to leave such points out."
# From this many points on, a fit first approaches them on a sample of the second number.
MANY, SAMPLE = 20_000, 1500


class Curve:
    """A model on its data. Calling it gives the residuals, ``(f(x, *w) − y) / sigma``."""

    def __init__(self, f: Any, x: Any, y: Any, sigma: Any, omit: bool) -> None:
        self.f, self.x, y = f, read_x(x), read_y(y, "ydata")
        self.y, self.count = y.flatten(), y.size
        self.kept: Any = None
        """Which points are fitted, if not all."""
        columns = columns_of(f, self.x, y.size)
        # A sum is finite only if its terms are, and is quicker to check.
        if not all(math.isfinite(column.sum()) for column in (self.y, *columns)):
            if omit:
                self.kept = ~np.isnan([self.y, *columns]).any(axis=0)
            for name, column in ("ydata", self.y), *(("xdata", column) for column in columns):
                check_finite(np.where(self.kept, column, 0.0) if omit else column, name, "" if omit else OMIT)
            self.y = self.y if self.kept is None else self.y[self.kept]
        self.weights = None if sigma is None else Weights(sigma, y.shape, self.kept)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({} if isinstance(self.f, CurveFormula) else {"f": forgotten})

    def __call__(self, w: Vector) -> Vector:
        values = self.f(self.x, *w)
        if type(values) is not np.ndarray or values.shape != (self.count,):
            values = self.read(values)
        differences = (values if self.kept is None else values[self.kept]) - self.y
        return differences if self.weights is None else self.weights(differences)

    def read(self, answer: Any) -> Vector:
        if (values := as_array(answer)) is None:
            raise TypeError(f"f must return the curve's value at each point; got {answer!r:.60}.")
        if values.size != self.count and values.ndim:
            raise ValueError(
                f"f gave values of the shape {values.shape} for xdata of the shape {np.shape(self.x)}, "
                f"but ydata has {self.count} points."
            )
        return np.broadcast_to(values.ravel(), self.count)

    def jacobian(self, jac: Callable[..., Any], w: Vector) -> Any:
        matrix = jac(self.x, *w)
        matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix, dtype=float)
        if matrix.shape[:1] != (self.count,):
            raise ValueError(f"jac gave the shape {matrix.shape}, and should give {(self.count, len(w))}.")
        matrix = matrix if self.kept is None else matrix[self.kept]
        return matrix if self.weights is None else self.weights(matrix)

    def columns(self) -> list[Vector]:
        return [
            column if self.kept is None else column[self.kept]
            for column in columns_of(self.f, self.x, self.count)
        ]

    def guide(self, lazy: bool, start: Vector) -> Guide:
        clues = Clues(self.columns, self.y[None], self.weights.sigma if self.weights else 1.0)
        sample = partial(self.sample, lazy, start) if len(self.y) >= MANY else None
        return Guide(lazy, clues.guesses, clues.leftover, sample)

    def sample(self, lazy: bool, start: Vector, whole: VectorFunction) -> tuple[Single, Guide] | None:
        """None unless each residual at the start is the same without the others, unlike a convolution's."""
        if self.weights and self.weights.covariance is not None:
            return None
        # One from each stretch of the points, but in step with no cycle in them.
        chosen = ((np.arange(SAMPLE) + np.arange(SAMPLE) ** 2 * 0.618034 % 1) * len(self.y) / SAMPLE).astype(
            int
        )
        places = chosen if self.kept is None else np.flatnonzero(self.kept)[chosen]
        try:
            named = isinstance(self.f, CurveFormula) and has_columns(self.x)
            x = (
                {name: np.asarray(self.x[name])[places] for name in self.f.inputs}
                if named
                else self.x[..., places]
            )
            few = Curve(self.f, x, self.y[chosen], self.weights and self.weights.sigma[chosen], omit=False)
            function = VectorFunction(Call(few, np.asarray), start, whole.budget)
        except Exception:
            # Whatever the model raises, it has just worked for all the points.
            return None
        if not np.allclose(function.first, whole.first[chosen], rtol=1e-9, atol=0, equal_nan=True):
            return None
        return Single(function, lambda: True), few.guide(lazy, start)
