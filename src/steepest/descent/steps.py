"""Step rules: each chooses how far to go along a line."""

import math
from collections.abc import Callable
from typing import NamedTuple

from steepest.descent.line import Line, Point
from steepest.descent.verdict import Verdict

# The share of the drop predicted by the slope that a step must deliver (Armijo's condition).
SUFFICIENT_DROP = 1e-4
MAX_TRIALS = 60


class Move(NamedTuple):
    step: float
    point: Point


class Step:
    """The base of every step rule."""

    def take(self, line: Line) -> Move | Verdict | None:
        """A move to adopt, a verdict that ends the run, or None if no step went downhill."""
        raise NotImplementedError


class FixedRate(Step):
    """The textbook step: ``η`` is given, as a number or a function of the step count."""

    def __init__(self, rate: float | Callable[[int], float]) -> None:
        self.rate = rate
        self.taken = 0

    def take(self, line: Line) -> Move | Verdict:
        step = self.rate(self.taken) if callable(self.rate) else self.rate
        self.taken += 1
        return Move(step, line.at(step))


class Backtracking(Step):
    """Try the full step, and shorten it until the value falls as the slope predicts."""

    def take(self, line: Line) -> Move | None:
        if not line.slope < 0:
            return None
        step = 1.0
        for _ in range(MAX_TRIALS):
            point = line.at(step)
            change, predicted = point.value - line.start.value, step * line.slope
            if change <= SUFFICIENT_DROP * predicted:
                return Move(step, point)
            # The parabola through what is known has its lowest point at this share of the step.
            share = 0.5 * predicted / (predicted - change) if math.isfinite(change) else 0.0
            step *= min(max(share, 0.1), 0.5)
        return None
