"""The user's form of ``x`` (a number, an array of any shape or a dict of names), and the flat vector."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from steepest.descent.line import Vector

# A message lists this many variables, and counts the rest.
NAMES_SHOWN = 6


class Layout:
    """Converts between the form of ``example`` and a flat vector.

    >>> layout = Layout({"mean": 0, "weights": [1, 2]})
    >>> layout.names(), layout.flatten({"mean": 5, "weights": [6, 7]})
    (('mean', 'weights[0]', 'weights[1]'), array([5., 6., 7.]))
    """

    def __init__(self, example: Any) -> None:
        self.named = isinstance(example, Mapping)
        parts = example if self.named else {"x": example}
        self.shapes = {key: numbers(part, "x0").shape for key, part in parts.items()}
        self.places: dict[Any, slice] = {}
        self.size = 0
        for key, shape in self.shapes.items():
            self.places[key] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)
        if not self.size:
            raise ValueError("x0 is empty: there is no variable to change.")
        self.flat = not self.named and len(self.shapes["x"]) == 1

    def restore(self, w: Vector) -> Any:
        """``w`` in the user's form, as a copy that their code may change."""
        w = w.copy()
        if self.flat:
            return w
        parts = {key: w[self.places[key]].reshape(shape)[()] for key, shape in self.shapes.items()}
        return parts if self.named else parts["x"]

    def present(self, w: Vector) -> Any:
        """As ``restore``, with Python's own floats for single numbers."""
        x = self.restore(w)
        if self.named:
            return {key: part if part.ndim else float(part) for key, part in x.items()}
        return x if x.ndim else float(x)

    def flatten(self, x: Any, what: str = "x0") -> Vector:
        """A flat copy of ``x``."""
        if type(x) is np.ndarray and x.shape == (self.size,) and x.dtype.char == "d":
            return x.copy()
        if self.named and isinstance(x, Mapping):
            if set(x) != set(self.shapes):
                raise ValueError(f"{what} has the names {list(x)}, but x0 has {list(self.shapes)}.")
            w = np.concatenate([numbers(x[key], what).ravel() for key in self.shapes])
        else:
            w = numbers(x, what).flatten()
        if len(w) != self.size:
            raise ValueError(f"{what} has {len(w)} numbers, but there are {self.size} variables.")
        return w

    def name(self, index: int) -> str:
        key = next(key for key, place in self.places.items() if index < place.stop)
        if not self.shapes[key]:
            return str(key)
        position = np.unravel_index(index - self.places[key].start, self.shapes[key])
        return f"{key}[{', '.join(map(str, position))}]"

    def names(self, indices: Iterable[int] | None = None) -> tuple[str, ...]:
        return tuple(map(self.name, range(self.size) if indices is None else indices))

    def box(self, bounds: Any) -> tuple[Vector, Vector]:
        """Flat lower and upper bounds, from pairs, a dict of pairs or SciPy's ``Bounds``."""
        lower, upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        if isinstance(bounds, Mapping):
            for key, pairs in bounds.items():
                if key not in self.places:
                    raise ValueError(f"bounds names {key!r}, but the variables are {listed(self.shapes)}.")
                place = self.places[key]
                lower[place], upper[place] = sides(pairs, place.stop - place.start)
        elif bounds is not None:
            lower[:], upper[:] = sides(bounds, self.size)
        if bounds is not None and len(
            empty := np.flatnonzero((lower > upper) | np.isposinf(lower) | np.isneginf(upper))
        ):
            i = empty[0]
            raise ValueError(f"The bounds of {self.name(i)} allow no value: {lower[i]:g} to {upper[i]:g}.")
        return lower, upper


def sides(bounds: Any, count: int) -> tuple[Vector, Vector]:
    """The lower and upper sides of one pair or of ``count`` pairs, in which None leaves a side open."""
    if hasattr(bounds, "lb"):
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), axis=-1)
    expected = f"bounds must be a (lower, upper) pair for each of the {count} variables, or one pair for all"
    try:
        pairs = np.array(bounds, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{expected}.") from None
    if pairs.shape[-1:] != (2,) or pairs.size not in (2, 2 * count):
        raise ValueError(f"{expected}; got the shape {pairs.shape}.")
    gaps = np.isnan(pairs)
    if gaps.any() and any(side is not None for side in np.array(bounds, dtype=object)[gaps]):
        raise ValueError("bounds holds NaN. Use None or infinity for an open side.")
    lower, upper = np.where(gaps, (-np.inf, np.inf), pairs).reshape(-1, 2).T
    return lower, upper


def numbers(x: Any, what: str) -> Vector:
    try:
        array = np.asarray(x)
        if x is not None and array.dtype.kind in "biufO":
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{what} must be a real number, an array of them or a dict of those; got {x!r:.60}.")


def listed(names: Iterable[Any]) -> str:
    """Names for a message.

    >>> listed(["a"]), listed("abc"), listed("abcdefgh")
    ('a', 'a, b and c', 'a, b, c, d, e, f and 2 more')
    """
    words: Sequence[str] = [str(name) for name in names]
    if len(words) > NAMES_SHOWN:
        words = [*words[:NAMES_SHOWN], f"{len(words) - NAMES_SHOWN} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
