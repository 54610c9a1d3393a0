"""Gradients of plain NumPy code, by running it on a stand-in for its array that autograd can follow."""

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.tracer import Box, getval

from steepest.descent.line import Vector
from steepest.functions.task import Task


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """Sends each NumPy function to autograd's version of it, and raises where the trail would be lost."""

    def __init__(self, box: Any) -> None:
        self.box = box

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if method != "__call__" or (out and not isinstance(out[0], Tracer)):
            return NotImplemented
        result = forward(getattr(anp, ufunc.__name__), *inputs, **options)
        if out and out[0].ndim:
            out[0].box = result.box
            return out[0]
        return result

    def __array_function__(self, function: Any, kinds: Any, args: Any, options: Any) -> Any:
        home = functools.reduce(getattr, function.__module__.split(".")[1:], anp)
        return forward(getattr(home, function.__name__), *args, **options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("A traced array cannot become a plain one.")

    def __getattr__(self, name: str) -> Any:
        found = (
            getattr(self.box, name)
            if hasattr(self.box, name)
            else functools.partial(getattr(anp, name), self.box)
        )
        return functools.partial(forward, found) if callable(found) else wrap(found)

    def __getitem__(self, index: Any) -> Any:
        return wrap(self.box[index])

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self.box)

    def __bool__(self) -> bool:
        return bool(getval(self.box))

    def copy(self) -> "Tracer":
        return Tracer(self.box)


def wrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    return Tracer(value) if isinstance(value, Box) else value


def unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value.box if isinstance(value, Tracer) else value


def forward(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return wrap(function(*map(unwrap, args), **options))


def passing(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A conversion that lets a tracer through."""
    return lambda value, *args, **options: (
        value if isinstance(value, Tracer) else convert(value, *args, **options)
    )


class LenientNumPy:
    asarray, array = staticmethod(passing(np.asarray)), staticmethod(passing(np.array))

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def lenient(fun: Any) -> Any:
    """A copy of ``fun`` whose ``float(x)`` and ``np.asarray(x)``, which ``x`` cannot intercept, keep it."""
    if not isinstance(fun, types.FunctionType):
        return fun
    names = {name: LenientNumPy() if value is np else value for name, value in fun.__globals__.items()}
    names.setdefault("float", LenientFloat)
    copy = types.FunctionType(fun.__code__, names, fun.__name__, fun.__defaults__, fun.__closure__)
    copy.__kwdefaults__ = fun.__kwdefaults__
    return copy


class LenientFloat(float):
    dtype = np.dtype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        return passing(float)(value)


def traced_gradient(task: Task, w: Vector) -> Callable[[Vector], Vector] | None:
    """The gradient of the task's function, if it can be traced at ``w``. It gives NaN where it cannot."""
    for fun in task.fun, lenient(task.fun):
        gradient = functools.partial(trace, task, fun)
        if not np.isnan(gradient(w)).all():
            return gradient
    return None


def trace(task: Task, fun: Callable[..., Any], w: Vector) -> Vector:
    def value(box: Any) -> Any:
        return fun(task.layout.restore(Tracer(box)), *task.args).box  # type: ignore[arg-type]

    try:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(grad(value)(w), dtype=float)
    except Exception:
        # The user's code may fail in any way on a stand-in; its real errors show when it gets real arrays.
        return np.full(len(w), np.nan)
