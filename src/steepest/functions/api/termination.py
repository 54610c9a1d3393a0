"""Steers a run on a function: when to look closely, when to leap to a lower point, and when it is over."""

import math
from typing import Protocol

import numpy as np

from steepest.descent.line import Line, Point
from steepest.descent.loop import Judge
from steepest.descent.rates import FixedRate
from steepest.descent.steps import Move, Step
from steepest.descent.verdict import Verdict
from steepest.functions.derivatives.resolution import Gauge
from steepest.functions.problem.objective import Objective

# A variable that has grown by this factor, with f falling all the way, is not coming back.
RUNAWAY = 1e40
# And one that has grown by this factor when the steps run out may not be.
GROWN = 1e4
# Steps in a row that gain less than the tolerance, before a close look.
IDLE_STEPS = 5
# Close looks that each find a lower point, before the run is given up.
MAX_LOOKS = 100


class Terrain(Protocol):
    """What a run knows of its function's shape."""

    objective: Objective
    gauge: Gauge

    def gain(self, line: Line) -> float:
        """How much lower than the line's start the minimum seems to be."""

    def sharpen(self, point: Point) -> None:
        """Measure the noise and the gradient again, after a search has failed."""

    def examine(self, point: Point) -> Verdict | None:
        """The verdict on a point, or None if the objective has now seen a clearly lower one."""


class Pilot(Judge, Step):
    """Wraps a step rule. No success is declared but by ``terrain.examine``."""

    def __init__(self, terrain: Terrain, step: Step, patient: bool = False, after: int = 0) -> None:
        self.terrain, self.step = terrain, step
        self.objective, self.gauge = terrain.objective, terrain.gauge
        self.patient = patient
        """Whether steps that gain next to nothing are the method's nature, and no cause for a look."""
        self.after = after
        """The steps that the run took before this descent."""
        self.textbook = isinstance(step, FixedRate)
        self.horizon = math.inf if self.textbook else (RUNAWAY * self.gauge.usual.min()) ** 2
        self.idle = self.looks = self.failures = 0
        self.leap: Point | None = None

    def check(self, line: Line) -> Verdict | None:
        here = line.start
        if self.textbook:
            self.objective.iterate = here
        if here.w.dot(here.w) > self.horizon and (far := abs(here.w) > RUNAWAY * self.gauge.usual).any():
            return self.objective.say.runaway(np.flatnonzero(far))
        resting = not self.terrain.gain(line) > self.gauge.tolerance
        if not self.gauge.tol or not (resting or self.failures > 1 or self.idle >= IDLE_STEPS):
            return None
        if self.textbook:
            self.objective.lowest = here
        self.looks += 1
        if verdict := self.terrain.examine(here):
            return verdict
        if self.looks > MAX_LOOKS and not self.textbook:
            return self.objective.say.rough(self.gauge.noise)
        if self.patient and resting and self.terrain.gain(line) > self.gauge.tolerance:
            return None
        if self.textbook:
            return self.objective.say.saddle(self.objective.lowest)
        self.leap = self.objective.lowest
        return None

    def take(self, line: Line) -> Move | Verdict | None:
        if self.leap:
            landing, self.leap, self.idle, self.failures = self.leap, None, 0, 0
            return Move(math.nan, landing)
        move = self.step.take(line)
        if move is None:
            self.failures += 1
            if self.failures == 1:
                self.terrain.sharpen(line.start)
        elif isinstance(move, Move):
            idle = not self.patient and line.start.value - move.point.value < self.gauge.tolerance
            self.idle, self.failures = self.idle + 1 if idle else 0, 0
        return move

    def stuck(self, line: Line) -> Verdict | None:
        return None if self.gauge.tol else super().stuck(line)

    def unfinished(self, line: Line, steps: int) -> Verdict:
        grown = np.flatnonzero(abs(line.start.w) > GROWN * self.gauge.usual) if not self.textbook else ()
        return self.objective.say.out_of_steps(self.after + steps, grown)

    def review(self, verdict: Verdict, line: Line) -> Verdict:
        return self.step.review(verdict, line)
