"""Reads bounds on the variables, in each form that users give them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.layout import Layout, Leaf, listed, rebuild

AS_PAIRS = "For a list of lower bounds and a list of upper ones, pass zip(lower, upper)."


def read_bounds(layout: Layout, bounds: Any) -> tuple[Vector, Vector]:
    """Flat lower and upper bounds, from pairs, SciPy's ``Bounds``, or dicts and lists of those.

    >>> read_bounds(Layout({"a": 0, "b": [0, 0]}), {"b": (0, None)})
    (array([-inf,   0.,   0.]), array([inf, inf, inf]))
    """
    if bounds is None:
        return np.full(layout.size, -np.inf), np.full(layout.size, np.inf)
    lower, upper = np.array(pairs_for(layout.tree, bounds).T, order="C")
    if len(empty := np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))):
        i = empty[0]
        raise ValueError(f"The bounds of {layout.name(i)} allow no value: {lower[i]:g} to {upper[i]:g}.")
    if (lower == upper).all():
        raise ValueError(
            f"The bounds fix every variable ({listed(layout.names())}), so there is nothing to change. "
            f"Each pair is one variable's (lower, upper). {AS_PAIRS}"
        )
    return lower, upper


def pairs_for(tree: Any, bounds: Any) -> Vector:
    """A row of two sides for each variable in this part of a layout."""
    if isinstance(bounds, Iterator):
        bounds = list(bounds)
    if isinstance(bounds, Mapping):
        branches = tree if isinstance(tree, dict) else {"x": tree}
        if unknown := [key for key in bounds if key not in branches]:
            raise ValueError(f"bounds names {unknown[0]!r}, but the variables are {listed(branches)}.")
        return np.vstack([pairs_for(branch, bounds.get(key)) for key, branch in branches.items()])
    if type(tree) in (list, tuple) and is_nested(bounds) and len(bounds) == len(tree):
        return np.vstack([pairs_for(branch, part) for branch, part in zip(tree, bounds, strict=True)])
    leaves: list[Leaf] = []
    rebuild(tree, leaves.append)
    count = sum(leaf.place.stop - leaf.place.start for leaf in leaves)
    return np.broadcast_to(sides((None, None) if bounds is None else bounds, count), (count, 2))


def is_nested(bounds: Any) -> bool:
    return isinstance(bounds, list | tuple) and any(
        isinstance(part, list | tuple | Mapping) for part in bounds
    )


def sides(bounds: Any, count: int) -> Vector:
    """One pair or ``count`` pairs as rows, in which None has left a side open."""
    if hasattr(bounds, "lb"):
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), axis=-1)
    expected = f"bounds must be a (lower, upper) pair for each of the {count} variables, or one pair for all"
    try:
        pairs = np.array(bounds, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{expected}.") from None
    if pairs.shape[-1:] != (2,) or pairs.size not in (2, 2 * count):
        raise ValueError(f"{expected}; got the shape {pairs.shape}. {AS_PAIRS}")
    gaps = np.isnan(pairs)
    if gaps.any() and any(side is not None for side in np.array(bounds, dtype=object)[gaps]):
        raise ValueError("bounds holds NaN. Use None or infinity for an open side.")
    return np.where(gaps, (-np.inf, np.inf), pairs).reshape(-1, 2)


def middle(lower: Vector, upper: Vector) -> Vector:
    """The centre of a box, with 0 on an open side."""
    closed = np.isfinite(lower) & np.isfinite(upper)
    return np.where(closed, lower, 0.0) / 2 + np.where(closed, upper, 0.0) / 2
