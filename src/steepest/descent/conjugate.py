"""Conjugate gradients: the minimum of a quadratic whose Hessian is known only through products."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from steepest.descent.line import Vector


class Iterate(NamedTuple):
    """The state after one more product."""

    solution: Vector
    residual: Vector
    size: float
    """The residual's squared length in the preconditioner's metric."""
    gain: float
    """How far the quadratic has fallen."""
    heading: Vector
    """The direction of this step."""
    curvature: float
    """Along the heading. Unless it is positive, the step was not taken and this state is the last."""


def conjugate_gradients(
    times: Callable[[Vector], Vector], right: Vector, precondition: Callable[[Vector], Vector] = np.copy
) -> Iterator[Iterate]:
    """Steps towards ``Hx = right`` from zero. The caller decides when to stop.

    >>> steps = conjugate_gradients(lambda v: np.array([2.0, 8.0]) * v, np.array([2.0, 16.0]))
    >>> next(state for state in steps if state.size < 1e-20).solution.round(9)
    array([1., 2.])
    """
    solution, residual, heading, gain = np.zeros(len(right)), right, precondition(right), 0.0
    size = float(residual @ heading)
    while size > 0:
        product = times(heading)
        if not (curvature := float(heading @ product)) > 0:
            yield Iterate(solution, residual, size, gain, heading, curvature)
            return
        step = size / curvature
        solution, residual, gain = (
            solution + step * heading,
            residual - step * product,
            gain + step * size / 2,
        )
        turned = precondition(residual)
        last, size = size, float(residual @ turned)
        yield Iterate(solution, residual, size, gain, heading, curvature)
        heading = turned + size / last * heading
