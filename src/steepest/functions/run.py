"""One run on a function: chooses the rules, descends, and puts the result in the user's terms."""

import inspect
import math
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from steepest.descent import watch
from steepest.descent.line import Point, Vector
from steepest.descent.loop import descend
from steepest.descent.methods import choose
from steepest.descent.result import Result, Trace
from steepest.descent.verdict import Halt, Status
from steepest.functions.boxed import boxed
from steepest.functions.checks import check_gradient
from steepest.functions.few import Few
from steepest.functions.gauge import DEFAULT_TOL, Gauge
from steepest.functions.many import Many
from steepest.functions.objective import Objective
from steepest.functions.optimum import Optimum
from steepest.functions.pilot import Pilot
from steepest.functions.settings import Settings
from steepest.functions.task import Task

# The most variables for which a full Hessian is worth its cost. Beside differences, that cost is smaller.
FEW_WITH_GRADIENT, FEW_WITHOUT = 100, 200
# A traced gradient costs as much as a few dozen calls of a cheap function.
FEWEST_TRACED = 60
# The path of a run on up to this many variables is small enough to keep unasked, for the report.
PATH_KEPT = 20
# Methods that gain a fixed share a step would spend most of their time on the default's last digits.
LINEAR_TOL = 1e-8
MAX_ITER = 20_000


class Run:
    def __init__(self, task: Task, settings: Settings) -> None:
        self.task, self.settings = task, settings
        self.objective = Objective(task, settings.max_evals, settings.max_time)
        self.auto = settings.method == "auto"
        self.resolution = 0.0

    def optimum(self) -> Optimum:
        objective = self.objective
        with np.errstate(all="ignore"):
            start = objective.begin(self.task.start)
            if self.task.traceable and len(start.w) >= FEWEST_TRACED and math.isfinite(start.value):
                from steepest.functions.tracing import traced_gradient

                objective.exact = traced_gradient(self.task, start.w)
                objective.traced = objective.exact is not None
            result = self.descend(start)
            if objective.traced and result.status is Status.WRONG_GRADIENT:
                objective.exact, objective.traced = None, False
                result = self.descend(Point(objective, start.w, start.value))
            if self.auto and self.few() and result.status in (Status.STALLED, Status.FLAT) and result.nit:
                result = self.try_again(result, Point(objective, start.w, start.value))
            return self.present(result)

    def few(self) -> bool:
        return len(self.task.start) <= (FEW_WITH_GRADIENT if self.objective.exact else FEW_WITHOUT)

    def try_again(self, first: Result, start: Point) -> Result:
        """A bold early step may have led onto a plateau. Take another route, and keep the lower end."""
        objective, resolution = self.objective, self.resolution
        lowest, objective.lowest = objective.lowest, start
        second = self.descend(start, after=first.nit + 1)
        margin = resolution if first.success and not second.success else 0.0
        if lowest.value - margin <= objective.lowest.value:
            objective.lowest, self.resolution = lowest, resolution
            return second if second.status is Status.STOPPED else first
        trace = first.trace and second.trace and joined(first.trace, second.trace)
        return replace(second, nit=first.nit + 1 + second.nit, trace=trace)

    def descend(self, start: Point, after: int = 0) -> Result:
        """``after`` counts the steps of an earlier attempt."""
        settings, objective = self.settings, self.objective
        named = None if self.auto else choose(settings.method, settings.learning_rate, settings.tol)
        try:
            terrain = self.terrain(start)
        except Halt as halt:
            return Result(start.w, start.value, known_gradient(start), 0, *halt.verdict)
        if after and isinstance(terrain, Few):
            terrain.tread_lightly()
        rule, step = (boxed(named[0], objective), named[1]) if named else (terrain.rule, terrain.step)
        pilot = Pilot(terrain, step, patient=not self.auto)
        max_iter = (MAX_ITER if settings.max_iter is None else settings.max_iter) - after
        trace = settings.trace or len(start.w) <= PATH_KEPT
        result = descend(start, rule, pilot, pilot, max_iter=max_iter, trace=trace, watch=self.watch())
        self.resolution = terrain.gauge.depth
        return result

    def terrain(self, start: Point) -> Few | Many:
        objective, tol = self.objective, self.settings.tol
        if not math.isfinite(start.value):
            raise Halt(objective.say.bad_start())
        few = self.few()
        if tol is None:
            tol = DEFAULT_TOL if few and self.auto else LINEAR_TOL
        gauge = Gauge(objective, start, tol)
        terrain = (Few if few else Many)(gauge, start, self.auto)
        if not np.isfinite(start.gradient).all():
            raise Halt(objective.say.edge(np.flatnonzero(~np.isfinite(start.gradient))))
        if verdict := check_gradient(gauge, start):
            raise Halt(verdict)
        return terrain

    def watch(self) -> watch.Watch | None:
        task, callback = self.task, self.settings.callback
        progress = watch.progress(task.sign) if self.settings.progress else None
        if callback is None:
            return progress
        parameters = []
        with suppress(ValueError):  # Some built-in functions have no signature.
            parameters = list(inspect.signature(callback).parameters)

        def call(steps: int, point: Point) -> object:
            x = task.layout.present(point.w)
            if parameters != ["intermediate_result"]:
                return callback(x)
            return callback(intermediate_result=SimpleNamespace(x=x, fun=task.sign * point.value, nit=steps))

        return watch.together(progress, watch.caller(call))

    def present(self, result: Result) -> Optimum:
        task, settings, objective, sign = self.task, self.settings, self.objective, self.task.sign
        end = Point(objective, result.x, result.fun, result.jac)
        if settings.learning_rate is None and objective.lowest.value <= end.value:
            end = self.best(end)
        path = result.trace and in_sign(result.trace, sign)
        outcome = replace(
            result,
            x=task.layout.present(end.w),
            fun=sign * end.value + 0.0,
            jac=task.layout.present(objective.signed(end.gradient)),
            nfev=objective.nfev,
            njev=objective.njev,
            trace=path if settings.trace else None,
        )
        return Optimum(
            **vars(outcome),
            task=task,
            w=end.w,
            method=settings.method,
            learning_rate=settings.learning_rate,
            path=path,
            resolution=self.resolution,
        )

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


def in_sign(trace: Trace, sign: float) -> Trace:
    return trace if sign > 0 else replace(trace, fun=-trace.fun, jac=-trace.jac)


def joined(first: Trace, second: Trace) -> Trace:
    """One trace of two attempts, with a leap between them."""
    first = replace(first, step=np.append(first.step, np.nan))
    return Trace(*map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True)))
