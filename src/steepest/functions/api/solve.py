"""One run on a function: chooses the rules, descends, and puts the result in the user's terms."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.loop import descend
from steepest.descent.methods import choose
from steepest.descent.result import Result, Trace
from steepest.descent.verdict import Halt, Status
from steepest.functions.api.result import Optimum
from steepest.functions.api.settings import Settings
from steepest.functions.api.termination import Pilot
from steepest.functions.derivatives.check import check_gradient
from steepest.functions.derivatives.resolution import DEFAULT_TOL, Gauge
from steepest.functions.methods.bounds import boxed
from steepest.functions.methods.dense import Few
from steepest.functions.methods.lbfgs import Many
from steepest.functions.problem.calls import Budget
from steepest.functions.problem.objective import Objective
from steepest.functions.problem.task import Task

# The most variables for which a full Hessian is worth its cost.
FEW = 200
# With a gradient and this many variables, L-BFGS goes first: an easy problem then needs no Hessian.
FEWEST_FOR_LBFGS = 10
# BFGS seldom needs this many steps for each variable, so if L-BFGS does, it hands over.
LBFGS_STEPS = 12
# A traced gradient costs as much as a few dozen calls of a cheap function.
FEWEST_TRACED = 60
# The path of a run on up to this many variables is small enough to keep unasked, for the report.
PATH_KEPT = 20
# Methods that gain a fixed share a step would spend most of their time on the default's last digits.
LINEAR_TOL = 1e-8
MAX_ITER = 20_000
# The verdicts of L-BFGS that a full Hessian may overturn.
DOUBTFUL = (Status.FLAT, Status.STALLED, Status.OUT_OF_BUDGET)


def solve(task: Task, start: Vector | None = None, **options: Any) -> Optimum:
    """Run a task, from its own start or from another flat one."""
    return Run(task if start is None else task.starting_at(start), Settings.of(**options)).optimum()


class Run:
    def __init__(self, task: Task, settings: Settings, budget: Budget | None = None) -> None:
        self.task, self.settings = task, settings
        self.objective = Objective(task, budget or settings.budget())
        self.auto = settings.method == "auto"
        self.few = len(task.start) <= FEW
        self.max_iter = MAX_ITER if settings.max_iter is None else settings.max_iter
        self.resolution = 0.0

    def optimum(self) -> Optimum:
        objective = self.objective
        with np.errstate(all="ignore"):
            start = objective.begin(self.task.start)
            if self.task.traceable and len(start.w) >= FEWEST_TRACED and math.isfinite(start.value):
                from steepest.functions.derivatives.autograd import traced_gradient

                objective.exact = traced_gradient(self.task, start.w, self.task.sign * start.value)
                objective.traced = objective.exact is not None
            result = self.descend(start)
            if objective.traced and result.status is Status.WRONG_GRADIENT:
                objective.exact, objective.traced = None, False
                result = self.descend(Point(objective, start.w, start.value))
            if self.auto and self.few and result.status in (Status.STALLED, Status.FLAT) and result.nit:
                result = self.try_again(result, Point(objective, start.w, start.value))
            return self.present(result)

    def try_again(self, first: Result, start: Point) -> Result:
        """A bold early step may have led onto a plateau. Take another route, and keep the lower end."""
        objective, resolution = self.objective, self.resolution
        lowest, objective.lowest = objective.lowest, start
        second = self.descend(start, after=first.nit + 1)
        margin = resolution if first.success and not second.success else 0.0
        if lowest.value - margin <= objective.lowest.value:
            objective.lowest, self.resolution = lowest, resolution
            return second if second.status is Status.STOPPED else first
        return joined(first, second)

    def descend(self, start: Point, after: int = 0) -> Result:
        """``after`` counts the steps of an earlier attempt."""
        objective, count, tol = self.objective, len(start.w), self.settings.tol
        if tol is None:
            tol = DEFAULT_TOL if self.few and self.auto else LINEAR_TOL
        gauge = Gauge(objective, start, tol)
        if not self.few:
            return self.cross(partial(Many, gauge, steering=self.auto), start, after, self.max_iter)
        few = partial(Few, gauge, steering=self.auto, lightly=after > 0)
        if after or count < FEWEST_FOR_LBFGS or not (self.auto and objective.exact and tol):
            return self.cross(few, start, after, self.max_iter)
        many = partial(Many, gauge, steering=True, strict=True)
        first = self.cross(many, start, 0, min(LBFGS_STEPS * count, self.max_iter))
        if first.status not in DOUBTFUL or first.nit >= self.max_iter:
            return first
        return joined(first, self.cross(few, objective.lowest, first.nit + 1, self.max_iter))

    def cross(self, survey: Callable[[Point], Few | Many], start: Point, after: int, until: int) -> Result:
        """Descend on one kind of terrain, from step ``after`` to step ``until`` at the most."""
        settings, objective = self.settings, self.objective
        named = None if self.auto else choose(settings.method, settings.learning_rate, settings.tol)
        try:
            if not math.isfinite(start.value):
                raise Halt(objective.say.bad_start())
            terrain = survey(start)
            if not np.isfinite(start.gradient).all():
                raise Halt(objective.say.edge(np.flatnonzero(~np.isfinite(start.gradient))))
            if verdict := check_gradient(terrain.gauge, start):
                raise Halt(verdict)
        except Halt as halt:
            return Result(start.w, start.value, known_gradient(start), 0, *halt.verdict)
        rule, step = (boxed(named[0], objective), named[1]) if named else (terrain.rule, terrain.step)
        pilot = Pilot(terrain, step, patient=not self.auto, after=after)
        trace = settings.trace or len(start.w) <= PATH_KEPT
        result = descend(
            start,
            rule,
            pilot,
            pilot,
            max_iter=until - after,
            trace=trace,
            interruptible=True,
            watch=settings.watcher(self.task, after),
        )
        self.resolution = terrain.gauge.depth
        return result

    def present(self, result: Result) -> Optimum:
        task, settings, objective = self.task, self.settings, self.objective
        end = Point(objective, result.x, result.fun, result.jac)
        if settings.learning_rate is None and objective.lowest.value <= end.value:
            end = self.best(end)
        result = replace(result, x=end.w, fun=end.value, jac=end.gradient)
        return Optimum.of(task, settings, objective.budget, result, self.resolution)

    def best(self, last: Point) -> Point:
        """The lowest point seen, which may be a probe beside the last one, with its gradient."""
        best = self.objective.lowest
        if best.w is last.w:
            return last
        try:
            return Point(self.objective, best.w, best.value, best.gradient)
        except Halt:
            return Point(self.objective, best.w, best.value, known_gradient(best))


def known_gradient(point: Point) -> Vector:
    """The gradient if it has been computed, or else NaN."""
    return np.full(len(point.w), np.nan) if point.known is None else point.known


def joined(first: Result, second: Result) -> Result:
    """One result of two descents, with a leap between them."""
    if not (first.trace and second.trace):
        return replace(second, nit=first.nit + second.nit + bool(second.nit), trace=first.trace)
    before = replace(first.trace, step=np.append(first.trace.step, np.nan))
    columns = zip(vars(before).values(), vars(second.trace).values(), strict=True)
    return replace(second, nit=first.nit + 1 + second.nit, trace=Trace(*map(np.concatenate, columns)))
