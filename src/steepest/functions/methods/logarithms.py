"""A descent on the logarithms of variables that creep through orders of magnitude.

In a fit such as ``a·exp(b·t)`` the valley is an exponential in ``a``, and so bends at every scale. In
``log a`` it is straight.
"""

from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.functions.methods.descend import descend, local_model
from steepest.functions.problem.objective import Objective
from steepest.functions.problem.task import Task

# A variable creeps if a long run of steps has changed it by this factor, and not its sign.
CREEP = 5.0


def descend_in_logarithms(objective: Objective, before: Point, here: Point, max_iter: int) -> Point:
    """A lower point, or ``here`` if no variable has crept since ``before``."""
    ratios = here.w / before.w
    logged = np.isfinite(ratios) & (ratios > 0) & (abs(np.log(ratios)) > np.log(CREEP))
    if not logged.any():
        return here

    def place(u: Vector) -> Vector:
        return objective.project(np.where(logged, here.w * np.exp(u), u))

    def fun(u: Vector) -> Any:
        point = objective.evaluate(w := place(u))
        if not objective.exact:
            return point.value
        return point.value, point.gradient * np.where(logged, w, 1.0) if point.value < np.inf else u

    sides = np.column_stack([objective.lower, objective.upper])
    sides[logged] = np.sort(np.log(np.maximum(sides[logged] / here.w[logged, None], 0.0)))
    inner = Objective(Task.of(fun, np.where(logged, 0.0, here.w), jac=bool(objective.exact), bounds=sides))
    start = inner.begin(inner.task.start)
    end = descend(local_model(inner, start), start, max_iter)
    return Point(objective, place(end.w), end.value) if end.value < here.value else here
