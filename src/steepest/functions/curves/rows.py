"""The data of many curves, read a block at a time, and their residuals from one call of the model."""

import math
import warnings
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.data import check_finite, check_sigma, columns_of, read_x, read_y
from steepest.functions.curves.guesses import Clues
from steepest.functions.curves.model import Model
from steepest.functions.problem.calls import Call, Undefined
from steepest.functions.squares.starts import Guide

# The curves on which a call for many is compared with a call for each.
COMPARED = 3


class Curves:
    """A model, and the rows of ``Y`` with their ``x``, ``sigma`` and start."""

    def __init__(self, model: Model, x: Any, Y: Any, sigma: Any) -> None:
        self.model, self.x, self.calls = model, read_x(x), 0
        self.Y = Y if isinstance(Y, np.ndarray) else read_y(Y, "Y")
        if self.Y.ndim < 2 or not self.Y.size:
            raise ValueError(
                f"Y must have a row for each curve; got the shape {self.Y.shape}. For one, use curve_fit."
            )
        self.shape, self.points = self.Y.shape[:-1], self.Y.shape[-1]
        self.count = math.prod(self.shape)
        self.own_x = isinstance(self.x, np.ndarray) and self.x.shape == self.Y.shape
        self.columns = [] if self.own_x else columns_of(model.f, self.x, self.points)
        if np.ndim(self.x) == 1 and len(self.x) != self.points:
            raise ValueError(
                f"x has {len(self.x)} points, but Y has the shape {self.Y.shape}. Its last axis must run "
                "over a curve's points; transpose it if each curve is a column."
            )
        for column in self.columns:
            check_finite(column, "x", "Leave that point out of x and Y.")
        self.sigma = None if sigma is None else self.for_each(read_y(sigma, "sigma"), "sigma", self.points)
        if self.sigma is not None and np.ndim(sigma) < 2:
            check_sigma(np.asarray(sigma))
        self.starts = self.for_each(model.start, "p0", model.layout.size)
        self.together: bool | None = None
        """Whether the model gives many curves at once."""

    def for_each(self, values: Vector, name: str, width: int) -> Vector:
        try:
            return np.broadcast_to(values, (*self.shape, width))
        except ValueError:
            raise ValueError(
                f"{name} has the shape {values.shape}, and must have ({width},) or {(*self.shape, width)}."
            ) from None

    def rows(self, first: int, last: int) -> "Rows":
        places = np.unravel_index(np.arange(first, min(last, self.count)), self.shape)
        x, sigma = self.x[places] if self.own_x else None, None if self.sigma is None else self.sigma[places]
        return Rows(self, read_y(self.Y[places], "Y"), x, sigma, self.starts[places])

    def values(self, x: Any, w: Vector) -> Any:
        """The curves for the rows of ``w``. ``x`` is None if they share it."""
        if self.together is None:
            self.together = self.gives_many(x, w)
        if self.together:
            self.calls += 1
            return self.model.f(self.x if x is None else x, *np.array(w.T)[:, :, None])
        self.calls += len(w)
        calls = (Call(self.one, np.asarray, (self.x if x is None else x[i],))(w[i]) for i in range(len(w)))
        return np.array([np.full(self.points, np.nan) if answer is Undefined else answer for answer in calls])

    def one(self, w: Vector, x: Any) -> Vector:
        values = np.asarray(self.model.f(x, *w), dtype=float)
        if values.shape not in ((), (self.points,)):
            raise ValueError(
                f"f gave values of the shape {values.shape}, but each row of Y has {self.points} points."
            )
        return np.broadcast_to(values, self.points)

    def gives_many(self, x: Any, w: Vector) -> bool:
        """A model that sums, normalises or branches on a parameter can mix up its rows without any error."""
        model, some = self.model, np.arange(COMPARED) % len(w)
        w = (w[some] + (1e-3 + abs(w[some])) * np.linspace(0, 0.1, COMPARED)[:, None]).clip(
            model.lower, model.upper
        )
        self.together = False
        singly = self.values(None if x is None else x[some], w)
        self.together = True
        try:
            at_once = np.broadcast_to(self.values(None if x is None else x[some], w), singly.shape)
            size = np.max(abs(singly), where=np.isfinite(singly), initial=0.0)
            if np.allclose(at_once, singly, rtol=1e-6, atol=1e-9 * size, equal_nan=True):
                return True
        except Exception:
            # Whatever the model raises for columns, it has just worked for numbers.
            pass
        warnings.warn(
            "f does not give a row for each curve when its parameters are columns, so it is called for one "
            "curve at a time, which is far slower. Use NumPy's functions, where() for if, and axis=-1.",
            RuntimeWarning,
            stacklevel=7,
        )
        return False


class Rows:
    """The residuals of a block of curves. A missing point has a residual of 0."""

    def __init__(
        self, curves: Curves, y: Vector, x: Vector | None, sigma: Vector | None, starts: Vector
    ) -> None:
        self.curves, self.y, self.x, self.sigma, self.starts = curves, y, x, sigma, starts
        missing = np.isnan(y) if x is None else np.isnan(y) | np.isnan(x)
        self.missing = missing if missing.any() else None
        self.points = y.shape[1] - np.count_nonzero(missing, axis=1)
        sound = np.isfinite(y) if sigma is None else np.isfinite(y) & (sigma > 0) & (sigma < np.inf)
        enough = self.points >= np.count_nonzero(curves.model.lower < curves.model.upper)
        self.usable = (sound | missing).all(axis=1) & enough

    def __call__(self, rows: Any, w: Vector) -> Vector:
        r = self.y.take(rows, axis=0)
        np.subtract(self.curves.values(None if self.x is None else self.x[rows], w), r, out=r)
        if self.sigma is not None:
            r /= self.sigma[rows]
        if self.missing is not None:
            r[self.missing[rows]] = 0.0
        return r

    def jacobian(self, w: Vector) -> Vector:
        raise NotImplementedError("Many curves are fitted by differences.")

    def guide(self, lazy: bool) -> Guide:
        def columns() -> list[Vector]:
            return self.curves.columns if self.x is None else [np.nan_to_num(np.nanmedian(self.x, axis=0))]

        clues = Clues(columns, self.y, 1.0 if self.sigma is None else self.sigma)
        return Guide(lazy, clues.guesses, clues.leftover)
