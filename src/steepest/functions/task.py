"""What the user asked for: a function, its variables, a start and bounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.differences import Axes, first_lengths
from steepest.functions.formula import CONSTANTS, Formula
from steepest.functions.gauge import Gauge
from steepest.functions.layout import Layout
from steepest.functions.objective import Objective

SCIPY_DIFFERENCES = ("2-point", "3-point", "cs")


@dataclass
class Task:
    """A function to minimise or maximise. Its methods take flat vectors and answer in the user's sign."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | bool | None
    args: tuple[Any, ...]
    layout: Layout
    start: Vector
    lower: Vector
    upper: Vector
    maximize: bool
    traceable: bool
    """Whether ``fun`` may be called on a stand-in for an array, to trace its gradient."""

    @classmethod
    def of(
        cls,
        fun: Any,
        x0: Any = None,
        args: Any = (),
        jac: Any = None,
        bounds: Any = None,
        maximize: bool = False,
    ) -> "Task":
        """Check and gather the arguments of ``minimize``."""
        args = args if isinstance(args, tuple) else (args,)
        traceable = jac is None and not isinstance(fun, str)
        if jac is False or (isinstance(jac, str) and jac in SCIPY_DIFFERENCES):
            jac = None
        if not (jac is None or jac is True or callable(jac)):
            raise TypeError(
                f"jac must be a function, or True if fun returns its gradient too; got {jac!r:.60}."
            )
        if isinstance(fun, str):
            if args or jac:
                raise ValueError("A formula takes neither args nor jac: its gradient is worked out exactly.")
            fun = Formula(fun, formula_names(x0, bounds))
            layout = Layout(dict.fromkeys(fun.names, 0.0))
        elif not callable(fun):
            raise TypeError(f"fun must be a function or a formula; got {fun!r:.60}.")
        elif x0 is None:
            raise TypeError("A function needs a start, x0.")
        else:
            layout = Layout(x0)
        lower, upper = layout.box(bounds)
        start = middle(lower, upper) if x0 is None else layout.flatten(x0)
        if not np.isfinite(start).all():
            i = np.flatnonzero(~np.isfinite(start))[0]
            raise ValueError(f"The start must be finite, but {layout.name(i)} is {start[i]}.")
        start = start if bounds is None else start.clip(lower, upper)
        return cls(fun, jac, args, layout, start, lower, upper, maximize, traceable)

    def starting_at(self, start: Vector) -> "Task":
        return replace(self, start=np.clip(np.asarray(start, dtype=float), self.lower, self.upper))

    def __getstate__(self) -> dict[str, Any]:
        # A Python function often cannot be pickled, and its data does not belong in a stored result.
        return vars(self) | ({} if self.formula else {"fun": forgotten, "jac": None, "args": ()})

    def __deepcopy__(self, memo: Any) -> "Task":
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.layout.names()

    @property
    def formula(self) -> str | None:
        return self.fun.text if isinstance(self.fun, Formula) else None

    @property
    def sign(self) -> float:
        """What the function is multiplied by, so that less is always better."""
        return -1.0 if self.maximize else 1.0

    def problem(self, start: Vector | None = None) -> Objective:
        """The task as something to descend, with a gradient that is ready for use near ``start``."""
        objective = Objective(self)
        if not objective.exact:
            with np.errstate(all="ignore"):
                first = objective.begin(self.start if start is None else start)
                gauge = Gauge(objective, first)
                Axes(gauge, first_lengths(gauge, first), central=True)
        return objective

    def value(self, w: Vector) -> float:
        return float(self.values(np.array([w], dtype=float))[0])

    def values(self, points: Vector) -> Vector:
        """The value at each row of ``points``; NaN where it is not finite."""
        with np.errstate(all="ignore"):
            if isinstance(self.fun, Formula):
                values = self.fun(points.T)
            else:
                objective = Objective(self)
                values = self.sign * np.array([objective.call(w) for w in points])
        return np.where(np.isfinite(values), values, np.nan)

    def gradient(self, w: Vector) -> Vector:
        w = np.asarray(w, dtype=float)
        with np.errstate(all="ignore"):
            return self.sign * self.problem(w).evaluate(w).gradient


def formula_names(x0: Any, bounds: Any) -> list[str] | None:
    """The variables of a formula, as far as the start or the bounds name them."""
    if isinstance(x0, Mapping):
        return list(x0)
    if isinstance(bounds, Mapping) and set(bounds) & set(CONSTANTS):
        return list(bounds)
    return None


def middle(lower: Vector, upper: Vector) -> Vector:
    """The centre of a box, with 0 on an open side."""
    closed = np.isfinite(lower) & np.isfinite(upper)
    return np.where(closed, lower, 0.0) / 2 + np.where(closed, upper, 0.0) / 2


def forgotten(x: Any) -> float:
    raise ValueError("A pickled result does not keep its function. Run minimize again from its x.")
