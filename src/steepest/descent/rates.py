"""The textbook step, whose length is given, and what to tell someone whose rate does not work."""

import math
from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point
from steepest.descent.loop import Judge, descend
from steepest.descent.quasi_newton import LBFGS
from steepest.descent.steps import Move, Search, Step
from steepest.descent.verdict import Status, Verdict

Rate: TypeAlias = float | Callable[[int], float]

# Enough to find roughly where the minimum is, and the greatest curvature to within a few percent.
SCOUT_STEPS = 20
POWER_STEPS = 8
# The run to plan for, when the failed one was cut short.
USUAL_STEPS = 1000


class FixedRate(Step):
    """``η`` is given, as a number or a function of the step count, which starts at 0.

    A run that is blowing up ends early, unless ``persist`` asks for every step that is finite.
    """

    def __init__(self, rate: Rate, rule: Direction, persist: bool = False) -> None:
        self.rate = rate if callable(rate) else checked(rate)
        self.rule = rule
        self.persist = persist
        self.taken = 0
        self.rises = 0
        self.rise = 0.0

    def take(self, line: Line) -> Move | Verdict:
        here = line.start
        if not self.taken:
            self.start = here
        if self.rises >= self.rule.patience and not self.persist:
            return self.diverged(self.taken, f"f rose from {self.start.value:.6g} to {here.value:.3g}")
        self.step = checked(self.rate(self.taken), zero=True) if callable(self.rate) else self.rate
        with np.errstate(all="ignore"):
            point = line.at(self.step)
            finite = math.isfinite(point.value) and np.isfinite(point.gradient).all()
        if not finite:
            what = "its gradient" if math.isfinite(point.value) else "f"
            return self.diverged(self.taken + 1, f"{what} is no longer finite, after f = {here.value:.6g}")
        rise = point.value - here.value
        self.rises = self.rises + 1 if point.value > self.start.value and rise > max(self.rise, 0) else 0
        self.rise = rise
        self.taken += 1
        return Move(self.step, point)

    def diverged(self, step: int, what: str) -> Verdict:
        advice = "use a smaller one"
        if (good := self.good_rate(max(self.taken, USUAL_STEPS))) and self.step:
            good = min(good, round_down(self.step / 2))
            advice = f"use learning_rate={good:g}"
        cause = f"A learning rate of {self.step:g} overshoots here; {advice}, or leave it out."
        return Verdict(Status.DIVERGED, f"Diverged at step {step}: {what}. {cause}", advised_rate=good)

    def review(self, verdict: Verdict, line: Line) -> Verdict:
        if not self.taken or verdict.status is not Status.OUT_OF_BUDGET:
            return verdict
        first, last = self.start.value, line.start.value
        if last > first and self.taken >= self.rule.patience:
            return self.diverged(self.taken, f"f rose from {first:.6g} to {last:.3g}")
        if self.persist or not (good := self.good_rate(self.taken)):
            return verdict
        if good >= 2 * self.step:
            advice = f"is too small here; use learning_rate={good:g}, or leave it out"
        elif good <= self.step / 2:
            advice = f"is too large to settle here; use learning_rate={good:g}, or leave it out"
        else:
            good = None
            advice = 'is about the best fixed one here; method="auto" needs far fewer steps'
        message = f"{verdict.message} A learning rate of {self.step:g} {advice}."
        return verdict._replace(message=message, advised_rate=good)

    def good_rate(self, steps: int) -> float | None:
        """A rate that works, from a short scouting run that finds how far and how curved the way is."""
        start = self.start
        with np.errstate(all="ignore"):
            scout = descend(start, LBFGS(), Search(newton=True), Judge(), max_iter=SCOUT_STEPS)
            distance = float(np.linalg.norm(scout.x - start.w))
            ends = start, Point(start.problem, scout.x, scout.fun, scout.jac)
            curvature = max(greatest_curvature(point, 1e-4 * distance) for point in ends)
        if not (0 < curvature < math.inf and 0 < distance < math.inf):
            return None
        return round_down(self.rule.good_rate(curvature, distance, steps))


def checked(rate: float, zero: bool = False) -> float:
    if not isinstance(rate, Real) or not 0 <= rate < math.inf or not (rate or zero):
        raise ValueError(f"learning_rate must be a positive number, or a function giving one; got {rate!r}.")
    return float(rate)


def greatest_curvature(point: Point, reach: float, steps: int = POWER_STEPS) -> float:
    """The Hessian's largest eigenvalue, by power iteration on differences of the gradient."""
    heading = np.random.default_rng(0).standard_normal(len(point.w))
    greatest = 0.0
    for _ in range(steps):
        near = Line(point, heading).at(reach / np.linalg.norm(heading))
        if np.array_equal(near.w, point.w) or not math.isfinite(near.value):
            heading = -heading
            continue
        heading = near.gradient - point.gradient
        if not 0 < (change := np.linalg.norm(heading)) < math.inf:
            break
        greatest = max(greatest, float(change / np.linalg.norm(near.w - point.w)))
    return greatest


def round_down(rate: float) -> float:
    """To one digit, forgiving the error of measurement.

    >>> round_down(0.0372), round_down(0.049999)
    (0.03, 0.05)
    """
    digits, exponent = f"{rate * 1.001:e}".split("e")
    return float(f"{digits[0]}e{exponent}")
