"""What the user asked for: a function, its variables, a start and bounds."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.bounds import middle, read_bounds
from steepest.functions.problem.calls import Call, Undefined
from steepest.functions.problem.constraints import Constraint, as_list, read_constraints, typed_names
from steepest.functions.problem.formula import CONSTANTS, Formula
from steepest.functions.problem.layout import Layout, as_array
from steepest.functions.problem.trees import read_start

SCIPY_DIFFERENCES = ("2-point", "3-point", "cs")
# An imaginary part above this share of the real one means that the function has no real value.
IMAGINARY_ROUNDING = 1e-10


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
    constraints: tuple[Constraint, ...] = ()
    adapted: bool = False
    """Whether any functions of PyTorch's or JAX's have been turned into NumPy's."""
    precision: float = sys.float_info.epsilon
    """The rounding of the function's arithmetic, as far as it is known."""
    hessian_product: Callable[[Vector, Vector], Vector] | None = None
    """Of a flat point and a flat move, where a difference of two gradients would be too coarse."""
    first: list[tuple[Vector, Any]] = field(default_factory=list)
    """As in ``Call``."""

    @classmethod
    def of(
        cls,
        fun: Any,
        x0: Any = None,
        args: Any = (),
        jac: Any = None,
        bounds: Any = None,
        maximize: bool = False,
        constraints: Any = None,
    ) -> "Task":
        """Check and gather the arguments of ``minimize``."""
        args = args if isinstance(args, tuple) else (args,)
        constraints = as_list(constraints)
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
            fun = read_formula(fun, x0, bounds, typed_names(constraints))
            layout = Layout(dict.fromkeys(fun.names, 0.0))
        elif not callable(fun):
            raise TypeError(f"fun must be a function or a formula; got {fun!r:.60}.")
        elif x0 is None:
            raise TypeError("A function needs a start, x0.")
        else:
            layout, x0 = read_start(x0)
        lower, upper = read_bounds(layout, bounds)
        if isinstance(fun, Formula) and isinstance(x0, Mapping):
            x0 = dict(zip(fun.names, middle(lower, upper), strict=True)) | dict(x0)
        start = middle(lower, upper) if x0 is None else layout.flatten(x0)
        if not np.isfinite(start).all():
            i = np.flatnonzero(~np.isfinite(start))[0]
            raise ValueError(f"The start must be finite, but {layout.name(i)} is {start[i]}.")
        start = start if bounds is None else start.clip(lower, upper)
        return cls(
            fun,
            jac,
            args,
            layout,
            start,
            lower,
            upper,
            maximize,
            traceable,
            read_constraints(layout, constraints),
        )

    def starting_at(self, start: Vector) -> "Task":
        return replace(self, start=np.clip(np.asarray(start, dtype=float), self.lower, self.upper))

    def __getstate__(self) -> dict[str, Any]:
        # A Python function often cannot be pickled, and its data does not belong in a stored result.
        state: dict[str, Any] = vars(self) | {"hessian_product": None, "first": []}
        state |= {"constraints": tuple(map(without_code, self.constraints))}
        return state | ({} if self.formula else {"fun": forgotten, "jac": None, "args": ()})

    def __deepcopy__(self, memo: Any) -> "Task":
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.layout.names()

    @property
    def bounded(self) -> bool:
        return bool(np.count_nonzero(self.lower > -math.inf) or np.count_nonzero(self.upper < math.inf))

    @property
    def formula(self) -> str | None:
        return self.fun.text if isinstance(self.fun, Formula) else None

    @property
    def sign(self) -> float:
        """What the function is multiplied by, so that less is always better."""
        return -1.0 if self.maximize else 1.0

    @property
    def call(self) -> Call:
        return Call(self.fun, np.asarray if self.formula else self.layout.restore, self.args, self.first)

    def number(self, answer: Any) -> float:
        """The value in what ``fun`` returned; NaN if there is none."""
        if self.jac is True and answer is not Undefined:
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise TypeError(f"With jac=True, fun must return (value, gradient); got {answer!r:.60}.")
            answer = answer[0]
        if isinstance(answer, float):
            return float(answer)
        if answer is Undefined:
            return math.nan
        if isinstance(answer, tuple) or (array := as_array(answer)) is None or array.size != 1:
            raise TypeError(
                f"fun must return one real number; got {answer!r:.60}. "
                "Sum an array of squared errors first; for (value, gradient), pass jac=True."
            )
        value = array.item()
        # A Hermitian form such as vdot(z, A @ z) is real but for its rounding.
        return value.real if abs(value.imag) <= IMAGINARY_ROUNDING * abs(value.real) else math.nan

    def value(self, w: Vector) -> float:
        return float(self.values(np.array([w], dtype=float))[0])

    def values(self, points: Vector) -> Vector:
        """The value at each row of ``points``; NaN where it is not finite."""
        with np.errstate(all="ignore"):
            if isinstance(self.fun, Formula):
                values = self.fun(points.T)
            else:
                values = np.array([self.number(answer) for answer in map(self.call, points)])
        return np.where(np.isfinite(values), values, np.nan)


def read_formula(text: str, x0: Any, bounds: Any, shared: set[str]) -> Formula:
    """A start or a bound for ``e`` or ``pi`` makes it a variable."""
    claimed = [name for name in CONSTANTS if isinstance(bounds, Mapping) and name in bounds]
    if isinstance(x0, Mapping):
        return Formula(text, [*x0, *(name for name in claimed if name not in x0)], shared=shared)
    formula = Formula(text, claimed=claimed, shared=shared)
    if x0 is not None and "e" in formula.constants and np.size(x0) == len(formula.names) + 1:
        return Formula(text, claimed=[*claimed, "e"], shared=shared)
    return formula


def without_code(constraint: Constraint) -> Constraint:
    if constraint.typed or constraint.matrix is not None:
        return constraint
    return replace(constraint, call=Call(forgotten, np.asarray), jac=None)


def forgotten(x: Any) -> float:
    raise ValueError("A pickled result does not keep its function. Run minimize again from its x.")
