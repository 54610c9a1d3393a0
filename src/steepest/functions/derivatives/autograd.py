"""Gradients of plain NumPy code, by running it on a tracer.

Some code never hands control to its argument: ``float(x)``, ``np.asarray(x)``, ``A.dot(x)``, or filling an
array. That is run as a copy which sees stand-ins for the names that it uses. The original is left untouched.
"""

import functools
import math
from collections.abc import Callable
from importlib import import_module
from types import CellType, FunctionType, ModuleType
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad
from autograd.tracer import isbox

from steepest.descent.line import Vector
from steepest.functions.derivatives.tracer import Sparse, Tracer, forward, wrap
from steepest.functions.problem.task import Task

CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray")
BLANKS = ("zeros", "ones", "empty", "full")


def traced_gradient(task: Task, w: Vector, value: float) -> Callable[[Vector], Vector] | None:
    """The gradient, if tracing gives the function's ``value`` at ``w``. It is NaN where tracing fails."""
    for convert in (lambda same: same), lenient:
        run = functools.partial(trace, task, convert)
        found, gradient = run(w)
        if math.isclose(found, value, rel_tol=1e-6) and not np.isnan(gradient).all():
            return lambda w: run(w)[1]
    return None


def trace(task: Task, convert: Callable[[Any], Any], w: Vector) -> tuple[float, Vector]:
    def value(box: Any) -> Any:
        x = task.layout.restore(Tracer(box))  # type: ignore[arg-type]
        if not isbox(answer := convert(task.fun)(x, *map(convert, task.args)).box):
            raise TypeError("The trace lost its input.")
        return answer

    try:
        found, gradient = value_and_grad(value)(w)
        return np.asarray(found).item(), np.asarray(gradient, dtype=float)
    except Exception:
        # The user's code may fail in any way on a stand-in; its real errors show when it gets real arrays.
        return math.nan, np.full(len(w), np.nan)


def lenient(value: Any) -> Any:
    """A stand-in for a value that traced code names, which lets a tracer through."""
    if isinstance(value, ModuleType):
        return Module(value)
    if hasattr(type(value), "tocsr"):
        return Sparse(value)
    if value is np.r_:
        return Row()
    if isinstance(value, functools.partial):
        return functools.partial(lenient(value.func), *map(lenient, value.args), **value.keywords)
    if not callable(value):
        return wrap(value) if isinstance(value, np.ndarray) else value
    home, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
    if home == "numpy":
        if name in CONVERSIONS:
            return functools.partial(converted, value)
        return functools.partial(forward, value) if name in BLANKS else value
    if home.startswith("scipy.special") and name == "logsumexp":
        return functools.partial(forward, import_module("autograd.scipy.special").logsumexp)
    return copied(value) if isinstance(value, FunctionType) else value


def copied(fun: FunctionType) -> FunctionType:
    """The same code, with stand-ins for its global names and for the data in its closure."""
    cells = tuple(map(enclosed, fun.__closure__ or ()))
    copy = FunctionType(fun.__code__, Globals(fun.__globals__), fun.__name__, fun.__defaults__, cells)
    copy.__kwdefaults__ = fun.__kwdefaults__
    return copy


def enclosed(cell: CellType) -> CellType:
    value = cell.cell_contents
    if isinstance(value, FunctionType):
        # Copied only when called, since a function may enclose itself.
        return CellType(lambda *args, **options: lenient(value)(*args, **options))
    return cell if (stand_in := lenient(value)) is value else CellType(stand_in)


def converted(convert: Callable[..., Any], value: Any, *args: Any, **options: Any) -> Any:
    if isinstance(value, Tracer):
        return value.copy()
    try:
        return convert(value, *args, **options)
    except (TypeError, ValueError):
        return forward(anp.array, value)


class Module:
    def __init__(self, module: ModuleType) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return lenient(getattr(self.module, name))


class Row:
    def __getitem__(self, parts: Any) -> Any:
        traced = isinstance(parts, tuple) and any(isinstance(part, Tracer) for part in parts)
        return forward(anp.hstack, parts) if traced else np.r_[parts]


class Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(float=Float)
        self.real = real

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, lenient(self.real[name]))


class Float(float):
    dtype = np.dtype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        return value if isinstance(value, Tracer) else float(value)
