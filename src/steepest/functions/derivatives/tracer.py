"""A stand-in for an array, which sends what is done to it through autograd."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval, isbox

# Functions that autograd lacks, or takes with other arguments.
REWRITTEN: dict[Any, Callable[..., Any]] = {
    np.result_type: lambda *arrays: np.dtype(float),
    np.pad: lambda array, width, mode="constant", **options: anp.pad(array, width, mode, **options),
    np.vdot: lambda a, b: anp.sum(a * b),
}


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """Holds autograd's box, or a plain array that may come to meet one. Raises where the trail would end."""

    def __init__(self, box: Any) -> None:
        self.box = box

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if method != "__call__" or (out and not isinstance(out[0], Tracer)):
            return NotImplemented
        home = anp if hasattr(np, ufunc.__name__) else import_module("autograd.scipy.special")
        result = forward(getattr(home, ufunc.__name__), *inputs, **options)
        if out and out[0].ndim:
            out[0].box = unwrap(result)
            return out[0]
        return result

    def __array_function__(self, function: Any, kinds: Any, args: Any, options: Any) -> Any:
        if function in REWRITTEN:
            return forward(REWRITTEN[function], *args, **options)
        home = functools.reduce(getattr, function.__module__.split(".")[1:], anp)
        return forward(getattr(home, function.__name__), *args, **options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        if isbox(self.box):
            raise TypeError("A traced array cannot become a plain one.")
        return np.asarray(self.box, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "dot" or not hasattr(self.box, name):
            return functools.partial(forward, getattr(anp, name), self.box)
        found = getattr(self.box, name)
        return functools.partial(forward, found) if callable(found) else wrap(found)

    def __getitem__(self, index: Any) -> Any:
        return wrap(self.box[index])

    def __setitem__(self, index: Any, part: Any) -> None:
        self.box = assigned(self.box, unwrap(part), index)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self.box)

    def __bool__(self) -> bool:
        return bool(getval(self.box))

    def copy(self) -> "Tracer":
        return Tracer(self.box)

    def item(self) -> Any:
        return self.reshape(())


def wrap(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(wrap, value))
    return Tracer(value) if isbox(value) or (type(value) is np.ndarray and value.dtype == float) else value


def unwrap(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(unwrap, value))
    return value.box if isinstance(value, Tracer) else value


def forward(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return wrap(function(*map(unwrap, args), **{name: unwrap(value) for name, value in options.items()}))


@primitive
def assigned(array: Any, part: Any, index: Any) -> Any:
    """``array[index] = part``, on a copy."""
    array = array.copy()
    array[index] = part
    return array


defvjp(
    assigned,
    lambda result, array, part, index: lambda slopes: assigned(slopes, 0.0, index),
    lambda result, array, part, index: unbroadcast_f(part, lambda slopes: slopes[index]),
)


@primitive
def sparse_product(matrix: Any, array: Any) -> Any:
    return matrix @ array


defvjp(sparse_product, None, lambda result, matrix, array: lambda slopes: matrix.T @ slopes)


class Sparse:
    """A sparse matrix that can multiply a tracer."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def dot(self, array: Any) -> Any:
        return forward(sparse_product, self.matrix, array)

    __matmul__ = dot

    @property
    def T(self) -> "Sparse":
        return Sparse(self.matrix.T)
