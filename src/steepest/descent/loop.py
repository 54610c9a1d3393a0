"""The descent loop, which every function and model goes through."""

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point
from steepest.descent.result import Result, Trace
from steepest.descent.steps import Step
from steepest.descent.verdict import INTERRUPTED, Halt, Status, Verdict
from steepest.descent.watch import Watch


class Judge:
    """Decides when a run is over. The base never finds a minimum, so it runs all ``max_iter`` steps."""

    def check(self, line: Line) -> Verdict | None:
        """A verdict on ``line.start``, or None to take the step."""
        return None

    def stuck(self, line: Line) -> Verdict | None:
        """The verdict when no step goes downhill, even after a reset; None to try once more."""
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
    watch: Watch | None = None,
    interruptible: bool = False,
) -> Result:
    """Step from ``start`` until there is a verdict. ``watch`` sees each adopted point, and may give one.

    If ``interruptible``, Ctrl-C is one more way to stop, and the result holds the last point.
    """
    here, nit, failed = start, 0, False
    rows = [(start.w, start.value, start.gradient, 0.0, start.problem.calls)] if trace else []
    try:
        rule.arrive(here)
        verdict = watch(nit, here) if watch else None
        while verdict is None:
            line = Line(here, rule.direction(here.gradient))
            if verdict := judge.check(line):
                break
            if nit >= max_iter:
                verdict = step.review(judge.unfinished(line, nit), line)
                break
            move = step.take(line)
            if isinstance(move, Verdict):
                verdict = move
            elif move is None:
                verdict = judge.stuck(line) if failed else None
                failed = True
                rule.reset()
            else:
                calls = here.problem.calls
                rule.arrive(move.point)
                gradient = move.point.gradient
                here, nit, failed = move.point, nit + 1, False
                if trace:
                    rows.append((here.w, here.value, gradient, move.step, calls))
                verdict = watch(nit, here) if watch else None
    except Halt as halt:
        verdict = halt.verdict
    except KeyboardInterrupt:
        if not interruptible:
            raise
        verdict = INTERRUPTED
    result = Result(here.w, here.value, here.gradient, nit, *verdict)
    if trace:
        x, fun, jac, steps, counts = map(np.array, zip(*rows, strict=True))
        result.trace = Trace(x, fun, jac, steps[1:], counts)
    return result
