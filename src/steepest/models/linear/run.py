"""One run of the descent loop on a linear model, and what is kept of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.factor import Factor
from steepest.descent.line import Point
from steepest.descent.loop import Judge, descend
from steepest.descent.result import Result, Trace
from steepest.descent.steps import Step
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array
from steepest.models.linear.objective import Objective
from steepest.models.losses import Loss
from steepest.models.settings import LinearSettings

AUTO_STEPS = 10_000
# Snapshots are kept of models up to this size, and thinned to between this many and twice as many.
SNAPSHOT_COEFFICIENTS = 5000
SNAPSHOTS = 32
# How many columns a message lists by name.
LISTED = 8
# A sum that is this small beside its terms is zero but for rounding.
ROUNDING = 1e-11


@dataclass
class Run:
    """A result whose points are flattened coefficients about the design's centre."""

    result: Result
    values: list[float]
    snapshots: dict[int, Array]
    statistics: dict[str, Any] = field(default_factory=dict)
    squared_slope: float = math.inf
    """Of a quantile fit: the mean over the rows, at the dual point."""
    loss: Loss | None = None
    """With the parameters that the fit found, if it has any."""


def run(
    start: Point, rule: Direction, step: Step, judge: Judge, settings: LinearSettings, steps: int = AUTO_STEPS
) -> Run:
    values: list[float] = []
    snapshots: dict[int, Array] = {}
    stride = 1

    def record(index: int, point: Point) -> None:
        nonlocal stride
        values.append(point.value)
        if index % stride == 0 and len(point.w) <= SNAPSHOT_COEFFICIENTS:
            snapshots[index] = point.w
            if len(snapshots) > 2 * SNAPSHOTS:
                # The first steps are the long ones, so they all stay.
                stride *= 2
                for old in [old for old in snapshots if old % stride and old > SNAPSHOTS // 4]:
                    del snapshots[old]

    steps = steps if settings.max_iter is None else settings.max_iter
    result = descend(start, rule, step, judge, max_iter=steps, trace=settings.trace, watch=record)
    if snapshots:
        snapshots[result.nit] = result.x
    return Run(result, values, snapshots)


def run_through(points: Sequence[Point], verdict: Verdict, trace: bool = False) -> Run:
    """For a solver that took its own steps."""
    end, values = points[-1], [point.value for point in points]
    result = Result(end.w, end.value, end.gradient, len(points) - 1, *verdict)
    if trace:
        x, jac = np.array([point.w for point in points]), np.array([point.gradient for point in points])
        result.trace = Trace(x, np.array(values), jac, np.ones(result.nit))
    kept = points if len(end.w) <= SNAPSHOT_COEFFICIENTS else ()
    return Run(result, values, dict(enumerate(point.w for point in kept)))


def listing(names: tuple[str, ...]) -> str:
    """
    >>> listing(("a", "b", "c"))
    'a, b and c'
    """
    if len(names) > LISTED:
        names = (*names[: LISTED - 1], f"{len(names) - LISTED + 1} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def report_flat(result: Result, objective: Objective, flat: Array) -> None:
    """Say which columns share one effect, if the minimum is not a single point."""
    if result.status is not Status.MINIMUM or objective.penalised or not flat.size:
        return
    result.variables = tuple(map(objective.design.name, np.flatnonzero(flat[:-1].any(axis=1)).tolist()))
    if len(result.variables) == 1:
        cause = f"Column {result.variables[0]} is constant, so its coefficient is set to zero."
    else:
        cause = (
            f"Columns {listing(result.variables)} are collinear or constant, so many coefficients fit "
            "equally well; these are the ones of least norm."
        )
    result.status, result.message = Status.FLAT, f"{result.message} {cause}"


def error_statistics(objective: Objective, factor: Factor, flat: Array) -> dict[str, Any]:
    """What standard errors need, for the coefficients in the data's own terms, intercept last."""
    design, size = objective.design, objective.shape[0]
    axes, flat = factor.axes.reshape(size, -1) / np.sqrt(design.weight), flat.copy()
    rounding = ROUNDING * (np.abs(design.centre) @ np.abs(flat[:-1]) + np.abs(flat[-1]))
    for directions in axes, flat:
        directions[-1] = (directions[-1] - design.centre @ directions[:-1]) * objective.intercept
    flat[-1, np.abs(flat[-1]) <= rounding] = 0.0
    return {
        "inverse_factor": axes.reshape(len(factor.axes), -1),
        "flat": flat,
        "rank": np.array(design.width + objective.intercept - flat.shape[1], dtype=float),
    }
