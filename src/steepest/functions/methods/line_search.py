"""A line search that keeps to the neighbourhood, so that it neither leaps hills nor lands on a plateau."""

from steepest.descent.line import Line, Vector
from steepest.descent.quasi_newton import LBFGS
from steepest.descent.steps import Search
from steepest.functions.derivatives.resolution import Gauge

# The first trial of a step moves no variable by more than this share of its size.
CAUTION = 0.5
# And by just this share, when nothing is known of the curvature.
BLIND = 0.25


class CautiousSearch(Search):
    """Tries the full step, unless that is both long and much longer than the last.

    With many variables the test is dear, so it is left out once ``lbfgs`` has learnt a scale.
    """

    def __init__(self, gauge: Gauge, caution: float = CAUTION, lbfgs: LBFGS | None = None) -> None:
        super().__init__(newton=True)
        self.gauge, self.caution, self.lbfgs = gauge, caution, lbfgs
        self.last: Vector | None = None

    def guess(self, line: Line) -> float:
        w = line.start.w
        last, self.last = self.last, w
        if self.lbfgs and self.lbfgs.count:
            return 1.0
        size = self.gauge.size(w)
        reach = float((abs(line.direction) / size).max())
        if self.lbfgs and not self.lbfgs.precondition and reach:
            return BLIND / reach
        if reach <= self.caution:
            return 1.0
        limit = max(self.caution, 0.0 if last is None else 2 * float((abs(w - last) / size).max()))
        return limit / max(reach, limit)
