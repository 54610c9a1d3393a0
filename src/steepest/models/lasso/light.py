"""Kernels that can do without Numba, whose start takes a thousand times as long as one small fit."""

import sys
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.models.compiled.compile import F, jitable, kernel

# While a kernel's first array has no more entries than this, Python runs it in a few milliseconds.
INTERPRETED_ENTRIES = 5000

_fits = count()


class light_kernel(kernel):
    """Runs as plain Python on small arrays, until something else has brought Numba in."""

    def __call__(self, *args: Any) -> Any:
        if self.compiled is not None:
            return self.compiled(*args)
        if "numba" in sys.modules or args[0].size > INTERPRETED_ENTRIES:
            return super().__call__(*args)
        with np.errstate(all="ignore"):
            return self.function(*args)


def compiles(large: bool) -> bool:
    """Whether a fit that starts now runs compiled. A second one does, since it is seldom the last."""
    if next(_fits) or large:
        import_module("numba")
    return "numba" in sys.modules


def leaf(function: F) -> F:
    """A ``jitable`` function that makes no array. It counts no references, which halves its compile time."""
    return jitable(function, _nrt=False)


def add(total: Vector, factor: Any, v: Vector) -> None:
    """``total += factor·v``, on as much of ``v`` as ``total`` is long."""
    total += factor * v[: len(total)]


def dot(u: Vector, v: Vector) -> float:
    """``u·v``, on as much of ``v`` as ``u`` is long."""
    return u.dot(v[: len(u)])


def _add(total: Vector, factor: Any, v: Vector) -> None:
    for i in range(len(total)):
        total[i] += factor * v[i]


def _dot(u: Vector, v: Vector) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


jitable(add, _add, _nrt=False)
jitable(dot, _dot, _nrt=False)
