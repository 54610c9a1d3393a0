"""L-BFGS on a diagonal metric, in memory linear in the variables."""

import math

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.quasi_newton import LBFGS
from steepest.functions.derivatives.differences import Axes, first_lengths
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.derivatives.resolution import Resolution
from steepest.functions.methods.bounds import boxed
from steepest.functions.methods.line_search import CappedSearch

# Steps remembered. Once they outgrow the processor's cache, half as many save more time than they cost steps.
MEMORY, CACHED = 10, 100_000
# Units are looked into at this step if the steps so far hint at a need, and after that ever more seldom.
FIRST_BALANCE = 12
# L-BFGS underrates what is left, and a few more steps cost less than a second examination.
MARGIN = 8
# Random probes to each estimate of the curvatures. With fewer, some of a million would be far out by chance.
PROBES = 4
BALANCE_ROUNDS = 12


class ScaledLBFGS(Axes):
    """``axes`` holds each variable's own length, once those have been measured."""

    def __init__(
        self, resolution: Resolution, start: Point, steering: bool = True, lengths: Vector | None = None
    ) -> None:
        exact = resolution.objective.exact
        self.balanced = lengths is not None or not exact
        if lengths is None:
            lengths = np.ones(len(start.w)) if exact else first_lengths(resolution, start)
        super().__init__(resolution, lengths)
        self.steering, self.central = steering, not steering
        """Whether this chooses the directions, or only follows a method that the user named."""
        self.lbfgs = LBFGS(MEMORY if len(start.w) < CACHED else MEMORY // 2)
        self.rule, self.step = boxed(self.lbfgs, self.objective), CappedSearch(resolution)
        self.steps_taken, self.next_balance = 0, FIRST_BALANCE
        self.metric: Vector | float = 1.0
        if self.balanced:
            self.adopt_lengths()
        elif not steering:
            self.balance(start)

    def gain(self, line: Line) -> float:
        """How much lower than the line's start the minimum seems to be."""
        point, lbfgs = line.start, self.lbfgs
        if not self.steering:
            slopes = self.free(point) * point.gradient * self.axes
            return float(slopes @ slopes) / 2
        self.steps_taken += 1
        self.step.capped = not lbfgs.count
        self.step.blind = not (lbfgs.count or lbfgs.precondition)
        if self.steps_taken == self.next_balance:
            self.next_balance *= 4
            if self.steps_taken > FIRST_BALANCE or not self.objective.exact or self.seems_uneven():
                self.balance(point)
        return math.inf if self.step.blind and line.slope else -line.slope / 2 * MARGIN

    def seems_uneven(self) -> bool:
        """Whether the steps that L-BFGS remembers moved some slopes far more than others."""
        if not self.lbfgs.count:
            return False
        steps, changes = (
            np.einsum("ij,ij->j", rows, rows) for rows in (self.lbfgs.steps, self.lbfgs.changes)
        )
        return uneven(np.sqrt(np.sqrt(steps / changes) / self.metric))

    def lengths(self) -> Vector:
        return self.axes if self.balanced else math.sqrt(self.lbfgs.scale) * self.axes

    def metric_so_far(self) -> Vector | None:
        return self.axes if self.balanced else None

    def free(self, point: Point) -> Vector | float:
        return ~self.objective.blocked(point.w, point.gradient) if self.objective.bounded else 1.0

    def recover(self, point: Point) -> None:
        """After a failed search, measure the units, the noise, and any differences again."""
        self.balance(point)
        self.measure_noise(point)
        if not self.objective.exact:
            self.central = True
            point.gradient = self.differences(point)

    def forget_step(self) -> None:
        """A leap is not a step along the model's direction, and says nothing of the curvature."""
        self.rule.last = None  # type: ignore[attr-defined]

    def balance(self, point: Point) -> None:
        """Measure each variable's own length, and if they differ much, let L-BFGS work in those units.

        Each round divides the Hessian's rows and columns by the roots of their norms (Ruiz, 2001).
        """
        self.resolution.settle(point)
        self.axes, self.balanced = self.lengths(), True
        for _ in range(BALANCE_ROUNDS if self.objective.exact else 0):
            before, self.axes = self.axes, self.better_lengths(point)
            if not uneven(self.axes / before):
                break
        self.adopt_lengths()

    def adopt_lengths(self) -> None:
        metric = self.axes**2
        if uneven(np.sqrt(metric / self.metric)):
            self.metric = metric
            self.lbfgs.precondition = metric.__mul__
            self.lbfgs.reset()

    def better_lengths(self, point: Point) -> Vector:
        """From how strongly each slope answers random moves along the present lengths."""
        resolution, objective, lengths = self.resolution, self.objective, self.axes
        sizes, slopes = resolution.size(point.w), abs(point.gradient * self.free(point))
        moves = lengths * ((1e-3 if resolution.loud else 1e-6) / typical(lengths / sizes))
        moves = np.minimum(np.maximum(moves, 1e4 * EPSILON * abs(point.w)), 1e-2 * sizes) * ~self.fixed
        squares = sum(
            objective.response(point, np.copysign(moves, mixture(len(moves), k))) ** 2 for k in range(PROBES)
        )
        responses = np.sqrt(squares / PROBES)
        # Where f is straight or level, a step should change the variable by about its size.
        least = np.maximum(slopes * sizes, resolution.tolerance) / sizes**2
        curvatures = np.maximum(responses / moves, least)
        # A slope that no move within the variable's size affects shows that its size is greater.
        straight = (
            (curvatures == least) & (responses < 1e-4 * slopes) & (slopes * sizes < 1e-3 * abs(point.value))
        )
        resolution.usual[straight] = np.minimum(1e4 * sizes, objective.upper - objective.lower)[straight]
        better = np.where(straight, 1e2, 1.0) / np.sqrt(curvatures)
        return np.where((better > 0) & (better < math.inf), better, lengths)


def typical(values: Vector) -> float:
    """The median of about a hundred of the values."""
    sample = np.sort(values[:: len(values) // 101 | 1])
    return sample[len(sample) // 2]


def uneven(ratios: Vector) -> bool:
    """Whether ratios of lengths differ by more than the chance of random probes explains."""
    middle = typical(ratios)
    if ratios.max() > 30 * middle or ratios.min() < middle / 10:
        return True
    return bool(np.count_nonzero((ratios > 2.5 * middle) | (ratios < middle / 2.5)) > len(ratios) / 20)
