"""When a linear fit is over: once a Newton decrement or a duality gap shows that little is left."""

import math

from steepest.descent.line import Line, Point
from steepest.descent.loop import Judge
from steepest.descent.verdict import Status, Verdict
from steepest.models.losses import Loss

# Relative gaps. The last digits are taken where they cost little, or where standard errors need them.
TIGHT = 1e-18
# Enough for seven digits of the coefficients.
FINE = 1e-14
# Under half of the 1e-8 that is promised, which leaves room for the error of a sampled Hessian.
USUAL = 4e-9
PROMISED = 1e-8


def stopping_gap(tol: float | None, default: float) -> float:
    """The relative gap to aim for. A ``tol`` that is tighter than the usual one never loosens the default."""
    return default if tol is None else min(tol, default) if tol < USUAL else tol


def reached(value: float, gap: float, evidence: str) -> Verdict:
    message = f"Reached the minimum, {value:.10g}; the {evidence} leaves about {gap:.1g} to gain."
    return Verdict(Status.MINIMUM, message)


def short_of(value: float, gap: float, steps: int | None = None) -> Verdict:
    """The verdict on a run that used up its ``steps``, or could go no further."""
    if steps is not None:
        message = f"Unfinished after {steps} steps, at {value:.10g}, with about {gap:.1g} still to gain."
        return Verdict(Status.OUT_OF_BUDGET, f"{message} Raise max_iter.")
    message = (
        f"Stalled at {value:.10g}, about {gap:.1g} above the minimum: rounding hides the way down. Some "
        "columns are nearly sums of others; drop some, or add a penalty."
    )
    return Verdict(Status.STALLED, message)


class Decrement(Judge):
    """For a direction ``v = −H⁻¹g`` with the true Hessian: the gap left is about ``½·gᵀH⁻¹g``."""

    def __init__(self, tol: float, baseline: float, nonnegative: bool = True) -> None:
        """``baseline`` is the loss's size with no columns, the yardstick where the minimum is zero."""
        self.tol, self.baseline, self.nonnegative = tol, baseline, nonnegative
        self.padding = 0.0 if nonnegative else baseline
        """Added to a value's size, since a loss that can be negative may be near zero by chance."""
        self.gap = math.inf

    def goal(self, point: Point, tol: float) -> float:
        return tol * (abs(point.value) + self.padding + min(tol, USUAL) * self.baseline)

    def at_most(self, point: Point) -> float:
        """The gap, if all that is known is the value."""
        return point.value if self.nonnegative else math.inf

    def needs_steadiness(self, loss: Loss, point: Point) -> bool:
        """A fit that is only a start needs no proof, and rounding alone can take a row across a kink."""
        at_kink = loss.drift == math.inf and self.gap <= self.goal(point, TIGHT) / 100
        return not (loss.quadratic or self.tol > PROMISED or (at_kink and loss.convex))

    def check(self, line: Line) -> Verdict | None:
        last, self.gap = self.gap, abs(line.slope) / 2
        # Newton's steps shrink a gap this small many times over, unless only rounding is left.
        at_floor = last / 2 <= self.gap <= self.goal(line.start, USUAL)
        if self.tol and (self.gap <= self.goal(line.start, self.tol) or at_floor):
            return reached(line.start.value, self.gap, "Newton decrement")
        return None

    def settle(self, line: Line) -> Verdict | None:
        """Success, if a run that can go no further is within what is promised."""
        if self.gap <= self.goal(line.start, max(self.tol, USUAL)):
            return reached(line.start.value, self.gap, "Newton decrement")
        return None

    def stuck(self, line: Line) -> Verdict:
        return self.settle(line) or short_of(line.start.value, self.gap)

    def unfinished(self, line: Line, steps: int) -> Verdict:
        return self.settle(line) or short_of(line.start.value, self.gap, steps)
