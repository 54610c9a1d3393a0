"""The steps of one run, over all its descents and the leaps between them."""

from dataclasses import dataclass, field, replace

import numpy as np

from steepest.descent import loop
from steepest.descent.directions import Direction
from steepest.descent.line import Point
from steepest.descent.result import Trace
from steepest.descent.verdict import Verdict
from steepest.descent.watch import Watch
from steepest.functions.methods.descend import Termination


@dataclass
class Path:
    """A leap, to a point that an examination found or back to the start, counts as a step of length NaN."""

    here: Point
    watch: Watch | None
    traced: bool
    steps: int = 0
    legs: list[Trace] = field(default_factory=list)
    begun: bool = False

    def descend(self, start: Point, rule: Direction, judge: Termination, until: int) -> Verdict:
        """Descend from ``start``, up to the run's step ``until``."""
        leapt, watch = start is not self.here, self.watch
        after, fresh, self.begun = self.steps + leapt, leapt or not self.begun, True

        def counting_on(steps: int, point: Point) -> Verdict | None:
            return watch(after + steps, point) if watch and (steps or fresh) else None

        judge.after = after
        leg = loop.descend(
            start,
            rule,
            judge,
            judge,
            max_iter=until - after,
            trace=self.traced,
            watch=watch and counting_on,
            interruptible=True,
        )
        self.here = Point(start.problem, leg.x, leg.fun, leg.jac) if leg.nit else start
        self.steps = after + leg.nit
        if trace := leg.trace:
            if leapt:
                trace.step = np.append(np.nan, trace.step)
            elif not fresh:
                trace = Trace(*(column[1:] for column in vars(trace).values()))
                trace.step = leg.trace.step
            self.legs = [*self.legs, trace]
        return Verdict(leg.status, leg.message, leg.variables, leg.advised_rate)

    def end_at(self, point: Point) -> None:
        """Count an examination's last move as a step, so that the path ends where the run does."""
        self.here, self.steps = point, self.steps + 1
        if self.traced:
            row = point.w, point.value, point.gradient, np.nan, point.problem.calls
            self.legs = [*self.legs, Trace(*(np.array([cell]) for cell in row))]
        if self.watch:
            self.watch(self.steps, point)

    def copy(self) -> "Path":
        return replace(self)

    def trace(self) -> Trace | None:
        if len(self.legs) < 2:
            return self.legs[0] if self.legs else None
        return Trace(*map(np.concatenate, zip(*(vars(leg).values() for leg in self.legs), strict=True)))
