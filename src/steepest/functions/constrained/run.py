"""One run under constraints, from the start to the result in the user's terms."""

import math
from dataclasses import replace

import numpy as np

from steepest.descent.loop import descend
from steepest.descent.result import Result
from steepest.descent.verdict import INTERRUPTED, Halt, Status
from steepest.functions.api.run import MAX_ITER, PATH_KEPT, traced
from steepest.functions.api.settings import Settings
from steepest.functions.constrained.examination import Confirmed
from steepest.functions.constrained.messages import ConstrainedMessages
from steepest.functions.constrained.program import Iterate, Program
from steepest.functions.constrained.restoration import lower_violation, restore
from steepest.functions.constrained.result import ConstrainedOptimum, Row, Surface
from steepest.functions.constrained.scales import find_scales
from steepest.functions.constrained.sqp import SQP
from steepest.functions.constrained.termination import Termination, why_not
from steepest.functions.optimality.covariance import MAX_VARIABLES
from steepest.functions.problem.task import Task

# SciPy's names for methods with constraints stand for the only one here.
METHODS = "auto", "slsqp", "trust-constr"
# The shares of their scales by which the variables are moved in search of a value.
INWARD = 1e-3, 1e-1, 1.0


def solve_constrained(task: Task, settings: Settings) -> ConstrainedOptimum:
    if str(settings.method).lower() not in METHODS:
        raise ValueError("Constraints need the default method. Leave out method and learning_rate.")
    with np.errstate(all="ignore"):
        program = Program(task, settings.budget())
        here = program.begin()
        try:
            if not math.isfinite(here.value):
                here = with_value(here)
                if not (here.feasible and math.isfinite(here.value)):
                    raise Halt(why_not(here))
            program.objective.exact = program.objective.exact or traced(task, here)
            method = SQP(find_scales(here), settings.tol)
        except (Halt, KeyboardInterrupt) as stop:
            verdict = stop.verdict if isinstance(stop, Halt) else INTERRUPTED
            return present(here, Result(here.w, here.value, here.w * np.nan, 0, *verdict), settings)
        steering = Termination(method)
        result = descend(
            method.here,
            method,
            steering,
            steering,
            max_iter=MAX_ITER if settings.max_iter is None else settings.max_iter,
            trace=settings.trace or len(here.w) <= PATH_KEPT,
            watch=settings.watcher(task),
            interruptible=True,
        )
        if result.success and steering.finding and isinstance(steering.finding.verdict, Confirmed):
            return present(method.here, result, settings, method, steering.finding.verdict)
        end, best = method.here, steering.best
        if (
            best
            and result.status in (Status.OUT_OF_BUDGET, Status.STOPPED)
            and not (end.feasible and end.value <= best.value)
        ):
            end = best
        return present(end, replace(result, x=end.w, fun=end.value, jac=end.gradient), settings)


def with_value(start: Iterate) -> Iterate:
    """A feasible point at which ``f`` is finite, which it often is just inside the bounds and not on them."""
    program, point = start.problem, restore(start)
    for share in INWARD:
        if point.feasible and not math.isfinite(point.value):
            move = program.differences.inward(point.w, share * program.size(point.w))
            other = lower_violation(program.evaluate(point.w + move))
            point = other if other.feasible and math.isfinite(other.value) else point
    return point


def present(
    end: Iterate,
    result: Result,
    settings: Settings,
    method: SQP | None = None,
    found: Confirmed | None = None,
) -> ConstrainedOptimum:
    """There are multipliers only at a minimum."""
    program, task, rows = end.problem, end.problem.task, end.problem.rows
    slack = rows.slack(end.rows)
    multipliers, reduced_costs, binding, resolution = (
        slack * np.nan,
        end.w * np.nan,
        abs(slack) <= end.known_tolerance,
        0.0,
    )
    if method:
        binding, on_bound = end.binding, (end.w <= task.lower) | (end.w >= task.upper)
        multipliers, resolution = np.where(binding, -method.multipliers, 0.0), method.resolution(end)
        reduced_costs = np.where(on_bound, end.gradient - multipliers @ end.jacobian, 0.0)
    elif result.status is not Status.INFEASIBLE and (missed := ConstrainedMessages(end).missed()):
        result.message += f" This point misses {missed}."
    columns = end.rows, rows.lower, rows.upper, slack, task.sign * multipliers + 0.0, binding
    return ConstrainedOptimum.of(
        task,
        settings,
        program.objective.budget,
        result,
        max(resolution, found.run.resolution if found and found.run else 0.0),
        constraints=[
            Row(*row) for row in zip(rows.names(), *(part.tolist() for part in columns), strict=True)
        ],
        bound_multipliers=task.layout.present(task.sign * reduced_costs + 0.0),
        usual=program.size(end.w),
        ncev=rows.budget.nfev,
        surface=surface_at(end, found) if found else None,
    )


def surface_at(end: Iterate, found: Confirmed) -> Surface | None:
    chart = found.chart
    if chart is None or chart.redundant or len(end.w) > MAX_VARIABLES:
        return None
    if found.reduced:
        found.reduced.release()
    tangents = chart.tangents(end.jacobian, np.arange(len(chart.start)))
    return Surface(found.run, tangents / chart.size[:, None], chart.size)
