"""The descent loop, which every function and model goes through."""

from collections.abc import Callable

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point
from steepest.descent.result import Result, Trace
from steepest.descent.steps import Step
from steepest.descent.verdict import Status, Verdict


class Judge:
    """Decides when a run is over. The base never finds a minimum, so it runs all ``max_iter`` steps."""

    def check(self, line: Line) -> Verdict | None:
        """A verdict on ``line.start``, or None to take the step."""
        return None

    def stuck(self, line: Line) -> Verdict:
        """The verdict when no step goes downhill, even after a reset."""
        return Verdict(Status.STALLED, f"Stalled at f = {line.start.value:.6g}: no step lowers it.")

    def unfinished(self, line: Line, steps: int) -> Verdict:
        """The verdict when the steps run out."""
        message = f"Unfinished after {steps} steps, at f = {line.start.value:.6g}. Raise max_iter."
        return Verdict(Status.OUT_OF_BUDGET, message)


def descend(
    start: Point,
    rule: Direction,
    step: Step,
    judge: Judge,
    *,
    max_iter: int,
    trace: bool = False,
    watch: Callable[[int, Point], Verdict | None] | None = None,
) -> Result:
    """Step from ``start`` until there is a verdict. ``watch`` sees each adopted point, and may give one."""
    here, nit, failed = start, 0, False
    points, steps = [start], []
    rule.arrive(here)
    verdict = watch(nit, here) if watch else None
    while verdict is None:
        line = Line(here, rule.direction(here.gradient))
        if verdict := judge.check(line):
            break
        if nit >= max_iter:
            verdict = judge.unfinished(line, nit)
            break
        move = step.take(line)
        if isinstance(move, Verdict):
            verdict = move
        elif move is None:
            verdict = judge.stuck(line) if failed else None
            failed = True
            rule.reset()
        else:
            here, nit, failed = move.point, nit + 1, False
            rule.arrive(here)
            if trace:
                points.append(here)
                steps.append(move.step)
            verdict = watch(nit, here) if watch else None
    result = Result(here.w, here.value, here.gradient, nit, *verdict)
    if trace:
        columns = zip(*((point.w, point.value, point.gradient) for point in points), strict=True)
        x, fun, jac = map(np.array, columns)
        result.trace = Trace(x, fun, jac, np.array(steps))
    return result
