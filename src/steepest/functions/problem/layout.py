"""The user's form of ``x`` (numbers and arrays, in any nest of dicts and lists), and the flat vector."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector

# A message lists this many variables, and counts the rest.
NAMES_SHOWN = 6


class Leaf(NamedTuple):
    """One number or array. A complex number takes two places: its real part, then its imaginary part."""

    name: str
    place: slice
    shape: tuple[int, ...]
    complex: bool

    def read(self, w: Vector) -> Any:
        part = w[self.place]
        return (part[::2] + 1j * part[1::2] if self.complex else part).reshape(self.shape)[()]


class Layout:
    """Converts between the form of ``example`` and a flat vector.

    >>> layout = Layout({"mean": 0, "layers": [[1, 2], 3j]})
    >>> layout.names()
    ('mean', 'layers[0][0]', 'layers[0][1]', 'layers[1].real', 'layers[1].imag')
    >>> layout.flatten({"mean": 5, "layers": [[6, 7], 8 + 9j]})
    array([5., 6., 7., 8., 9.])
    """

    def __init__(self, example: Any) -> None:
        self.leaves: list[Leaf] = []
        self.size = 0
        self.tree = self.describe(example, "" if isinstance(example, Mapping) else "x")
        """The example, with a ``Leaf`` in place of each number or array."""
        if not self.size:
            raise ValueError("x0 is empty: there is no variable to change.")
        self.flat = isinstance(self.tree, Leaf) and self.tree.shape == (self.size,)

    def describe(self, part: Any, name: str) -> Any:
        if isinstance(part, Mapping):
            return {key: self.describe(part[key], f"{name}.{key}" if name else str(key)) for key in part}
        if isinstance(part, list | tuple) and as_array(part) is None:
            parts = [self.describe(item, f"{name}[{k}]") for k, item in enumerate(part)]
            return parts if isinstance(part, list) else tuple(parts)
        array = numbers(part, "x0")
        is_complex, first = array.dtype.kind == "c", self.size
        self.size += array.size * (1 + is_complex)
        self.leaves.append(Leaf(name, slice(first, self.size), array.shape, is_complex))
        return self.leaves[-1]

    def restore(self, w: Vector) -> Any:
        """``w`` in the user's form, as a copy that their code may change."""
        w = w.copy()
        return w if self.flat else rebuild(self.tree, lambda leaf: leaf.read(w))

    def present(self, w: Vector) -> Any:
        """As ``restore``, with Python's own types for single numbers."""
        w = w.copy()
        return rebuild(self.tree, lambda leaf: leaf.read(w) if leaf.shape else leaf.read(w).item())

    def flatten(self, x: Any, what: str = "x0") -> Vector:
        """A flat copy of ``x``, which has the user's form or is flat already."""
        if type(x) is np.ndarray and x.shape == (self.size,) and x.dtype.char == "d":
            return x.copy()
        w = gather(self.tree, x, what)
        if len(w) != self.size:
            raise ValueError(f"{what} has {len(w)} numbers, but there are {self.size} variables.")
        return w

    def name(self, index: int) -> str:
        leaf = next(leaf for leaf in self.leaves if index < leaf.place.stop)
        entry, side = divmod(index - leaf.place.start, 1 + leaf.complex)
        position = f"[{', '.join(map(str, np.unravel_index(entry, leaf.shape)))}]" if leaf.shape else ""
        return leaf.name + position + (".real", ".imag")[side] * leaf.complex

    def names(self, indices: Iterable[int] | None = None) -> tuple[str, ...]:
        return tuple(map(self.name, range(self.size) if indices is None else indices))


def rebuild(tree: Any, read: Callable[[Leaf], Any]) -> Any:
    if isinstance(tree, Leaf):
        return read(tree)
    if isinstance(tree, dict):
        return {key: rebuild(branch, read) for key, branch in tree.items()}
    return type(tree)(rebuild(branch, read) for branch in tree)


def gather(tree: Any, x: Any, what: str) -> Vector:
    """The numbers of ``x``, in the order of the tree's leaves."""
    if isinstance(tree, dict) and isinstance(x, Mapping):
        if set(x) != set(tree):
            raise ValueError(f"{what} has the names {list(x)}, but x0 has {list(tree)}.")
        return np.concatenate([np.empty(0), *(gather(tree[key], x[key], what) for key in tree)])
    if type(tree) in (list, tuple) and isinstance(x, list | tuple) and len(x) == len(tree):
        return np.concatenate([gather(branch, part, what) for branch, part in zip(tree, x, strict=True)])
    array = numbers(x, what).flatten()
    if isinstance(tree, Leaf) and tree.complex and array.size == math.prod(tree.shape):
        return array.astype(complex).view(float)
    if array.dtype.kind == "c":
        raise TypeError(f"{what} is complex where x0 is real; got {x!r:.60}.")
    return array


def as_array(x: Any) -> Any:
    """``x`` as an array of floats or of complex numbers; None if it is not one."""
    with suppress(TypeError, ValueError):
        array = np.asarray(x)
        if x is not None and array.dtype.kind in "biufcO":
            return array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    return None


def numbers(x: Any, what: str) -> Any:
    if (array := as_array(x)) is None:
        raise TypeError(
            f"{what} must be a complex or real number, an array, or dicts and lists of those; got {x!r:.60}."
        )
    return array


def listed(names: Iterable[Any]) -> str:
    """Names for a message.

    >>> listed(["a"]), listed("abc"), listed("abcdefgh")
    ('a', 'a, b and c', 'a, b, c, d, e, f and 2 more')
    """
    words: Sequence[str] = [str(name) for name in names]
    if len(words) > NAMES_SHOWN:
        words = [*words[:NAMES_SHOWN], f"{len(words) - NAMES_SHOWN} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
