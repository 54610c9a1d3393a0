"""The verdicts on a fit, in the words of one."""

from typing import Any

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.functions.problem.layout import listed
from steepest.functions.problem.messages import Messages
from steepest.functions.problem.task import Task
from steepest.functions.squares.compiled.state import End


class FitMessages(Messages):
    def __init__(self, task: Task, w: Vector, value: float, robust: bool = False) -> None:
        super().__init__(task, Point(Problem(), w, value))
        self.subject = "the robust loss" if robust else "the sum of squares"

    def f(self, point: Point | None = None) -> str:
        return f"{self.subject} = {(point or self.end).value:.9g}"

    def verdict(self, end: int, named: Any, tolerance: float, noise: float, steps: int) -> Verdict:
        """``named`` marks the parameters that the end concerns."""
        indices, everything = named.nonzero()[0], range(len(named))
        if end in (End.MINIMUM, End.FLAT):
            return self.reached(tolerance, indices if end == End.FLAT else ())
        if end == End.OUT_OF_STEPS:
            return self.out_of_steps(steps)
        if end == End.EDGE:
            return self.edge(indices)
        status, names = Status.STALLED, self.names(indices)
        if end == End.PLATEAU:
            message = (
                f"Stalled on a plateau, with {self.f()}: the fit levels off at "
                f"{self.at(self.end.w, indices)}, and does not turn back. The data may prefer a simpler "
                "model; or try another start, or bounds."
            )
        elif end == End.CONSTANT:
            message = (
                f"Stalled on a plateau: {self.f()} at every point tried. Start where the residuals change, "
                "and check that the function uses its parameters and does not round them."
            )
        elif end == End.ROUGH:
            message = (
                f"Stalled at {self.f()}, which could not be confirmed as a minimum: the residuals have "
                f"kinks, jumps or noise (about {noise:.0e}) here. Smooth them, tighten any solver inside the "
                "function, or try another start."
            )
        elif end == End.UNDERFLOW:
            status = Status.NOT_FINITE
            message = "The residuals are under 1e-150, so their squares are lost. Put them in smaller units."
        elif end == End.BAD_START:
            status = Status.NOT_FINITE
            message = (
                f"Not finite at the start: {self.f()} at {self.at(self.end.w, everything)}. "
                "Start where every residual is defined, and under 1e150."
            )
        else:
            status = Status.WRONG_GRADIENT
            message = (
                f"Wrong Jacobian for {listed(names)}: at {self.at(self.end.w, everything)}, jac does not "
                "agree with how the values change. Correct jac, or leave it out."
            )
        return Verdict(status, message, names)


# The status of each end, but for a minimum on a bound.
STATUSES = np.full(len(End), Status.STALLED, dtype=object)
STATUSES[[End.MINIMUM, End.FLAT, End.OUT_OF_STEPS]] = Status.MINIMUM, Status.FLAT, Status.OUT_OF_BUDGET
STATUSES[[End.BAD_START, End.EDGE, End.UNDERFLOW]] = Status.NOT_FINITE
