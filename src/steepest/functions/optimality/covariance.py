"""The inverse Hessian at an optimum, measured afresh for standard errors."""

from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.resolution import MOST_RISE, Gauge
from steepest.functions.methods.bfgs import Frame
from steepest.functions.optimality.dense import ROUNDS, Survey
from steepest.functions.problem.objective import Objective
from steepest.functions.problem.task import Task

# The matrix takes memory, and calls without a gradient, as the square of this.
MAX_VARIABLES = 2000
# A true curvature is the same at two sizes of probe; that of a kink or a quartic is far from it.
AGREEMENT = 0.1


class Curvature(NamedTuple):
    inverse: Vector
    rank: int
    """How many directions the function determines."""


def measure_curvature(task: Task, w: Vector, flat: Any) -> Curvature:
    """Variables on a bound are held, and so is one of the ``flat`` ones for each flat direction."""
    if len(w) > MAX_VARIABLES:
        raise ValueError(f"A Hessian is measured for up to {MAX_VARIABLES:,} variables, not {len(w):,}.")
    objective = Objective(task)
    held = (w <= task.lower) | (w >= task.upper)
    with np.errstate(all="ignore"):
        point = objective.begin(w)
        gauge = Gauge(objective, point)
        gauge.usual = np.maximum(gauge.usual, abs(task.start - w))
        frame = Frame.at(gauge, point, central=True)
        frame.listen(point)
        lengths, rise = frame.axes.copy(), gauge.rise if gauge.loud else MOST_RISE * gauge.noise
        while True:
            frame.axes, frame.held = lengths.copy(), held
            survey = Survey(frame, point)
            coarse, inverse = fitted_inverse(survey, 10 * rise), fitted_inverse(survey, rise)
            unsure = ~held & ~(abs(np.diag(coarse) / np.diag(inverse) - 1) < AGREEMENT)
            if not (loose := unsure & flat).any():
                break
            held[np.argmax(np.where(loose, abs(frame.axes[~held]).max(axis=0) / gauge.size(w), 0.0))] = True
    missing = held | flat | unsure
    inverse[missing] = inverse[:, missing] = np.nan
    return Curvature(inverse, int(np.count_nonzero(~held)))


def fitted_inverse(survey: Survey, rise: float) -> Vector:
    """``ZᵀZ`` once the axes fit; NaN for variables along which they do not."""
    frame = survey.frame
    for _ in range(ROUNDS):
        least, *_ = survey.fit(rise)
        if least > 0.5:
            break
    axes = frame.axes[~frame.held]
    inverse = axes.T @ axes
    for k in survey.level:
        shares = abs(frame.axes[k]) / frame.gauge.size(survey.point.w)
        inverse[shares > 1e-3 * shares.max()] = np.nan
    return inverse if least > 0 and not survey.walled else inverse * np.nan
