"""The arguments that `least_squares` and `curve_fit` share, in SciPy's forms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.bounds import read_bounds
from steepest.functions.problem.layout import Layout, listed
from steepest.functions.problem.task import SCIPY_DIFFERENCES


def read_jac(jac: Any) -> Any:
    """A function, or None for differences."""
    if callable(jac):
        return jac
    if jac is None or jac is False or (isinstance(jac, str) and jac in SCIPY_DIFFERENCES):
        return None
    raise TypeError(f"jac must be a function that returns the Jacobian, or be left out; got {jac!r:.60}.")


def read_box(layout: Layout, bounds: Any) -> tuple[Vector, Vector]:
    """Flat bounds from SciPy's ``(lowers, uppers)`` or ``Bounds``, or from a dict of pairs."""
    if bounds is None or isinstance(bounds, Mapping) or hasattr(bounds, "lb"):
        return read_bounds(layout, bounds)
    expected = (
        f"bounds must be (lowers, uppers), each a number or one for each of {listed(layout.names())}; "
        "or a dict of (lower, upper) pairs"
    )
    try:
        sides = [np.broadcast_to(np.array(side, dtype=object).ravel(), layout.size) for side in bounds]
    except (TypeError, ValueError):
        raise ValueError(f"{expected}. Got {bounds!r:.80}.") from None
    if len(sides) != 2:
        raise ValueError(f"{expected}. Got {len(sides)} items; for a list of pairs, pass zip(*pairs).")
    return read_bounds(layout, np.column_stack(sides))


def check_start(layout: Layout, start: Vector) -> None:
    if not np.isfinite(start).all():
        i = np.flatnonzero(~np.isfinite(start))[0]
        raise ValueError(f"The start must be finite, but {layout.name(i)} is {start[i]}.")
