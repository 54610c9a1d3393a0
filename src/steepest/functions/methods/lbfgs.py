"""The default method for many variables: L-BFGS, and probes of the Hessian in place of the whole of it."""

import math

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.quasi_newton import LBFGS
from steepest.descent.verdict import Status, Verdict
from steepest.functions.derivatives.check import check_gradient
from steepest.functions.derivatives.differences import Axes, first_lengths
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.derivatives.resolution import Gauge
from steepest.functions.methods.bounds import boxed
from steepest.functions.methods.line_search import CautiousSearch
from steepest.functions.optimality.matrix_free import Inspection

# Steps remembered. Once they outgrow the processor's cache, half as many save more time than they cost steps.
MEMORY, CACHED = 10, 100_000
# Units are looked into at this step if the steps so far hint at a need, and after that ever more seldom.
FIRST_BALANCE = 12
# L-BFGS underrates what is left, and a few more steps cost less than a second inspection.
MARGIN = 8
# Random probes to each estimate of the curvatures. With fewer, some of a million would be far out by chance.
PROBES = 4
BALANCE_ROUNDS = 8


class Many:
    """The terrain, in memory linear in the variables."""

    def __init__(self, gauge: Gauge, start: Point, steering: bool, strict: bool = False) -> None:
        self.gauge, self.objective, self.start = gauge, gauge.objective, start
        self.steering = steering
        """Whether L-BFGS chooses the directions, or this only follows a method that the user named."""
        self.strict = strict
        """Whether a full Hessian is at hand for any point that the probes leave in doubt."""
        exact = self.objective.exact
        lengths = np.ones(len(start.w)) if exact else first_lengths(gauge, start)
        self.axes = Axes(gauge, lengths, central=not steering)
        self.lbfgs = LBFGS(MEMORY if len(start.w) < CACHED else MEMORY // 2)
        self.rule, self.step = boxed(self.lbfgs, self.objective), CautiousSearch(gauge, lbfgs=self.lbfgs)
        self.steps, self.next_balance = 0, FIRST_BALANCE
        self.metric: Vector | float = 1.0
        self.landmark = start.w
        """The last point from which the gain was far above the tolerance."""
        if strict or not (exact and steering):
            self.balance(start)

    def gain(self, line: Line) -> float:
        point = line.start
        self.steps += 1
        if self.steps == self.next_balance:
            self.next_balance *= 4
            if self.steps > FIRST_BALANCE or not self.objective.exact or self.seems_uneven():
                self.gauge.settle(point)
                self.balance(point)
        gain = -line.slope / 2 * MARGIN
        if not self.steering:
            slopes = self.free(point) * point.gradient * self.axes.axes
            gain = float(slopes @ slopes) / 2
        # Following costs several passes over the variables, and changes nothing until the end is near.
        if gain > self.gauge.coarsest(point):
            self.landmark = point.w
            if self.objective.exact:
                return gain
        self.gauge.follow(point, self.spans)
        if self.gauge.stale(point):
            self.axes.listen(point)
        return gain

    def seems_uneven(self) -> bool:
        """Whether the steps that L-BFGS remembers moved some slopes far more than others."""
        if not self.lbfgs.count:
            return False
        steps, changes = (
            np.einsum("ij,ij->j", rows, rows) for rows in (self.lbfgs.steps, self.lbfgs.changes)
        )
        return uneven(np.sqrt(np.sqrt(steps / changes) / self.metric))

    def spans(self, sizes: Vector) -> Vector:
        """As the axes', or as those of L-BFGS's first guess if the axes have not been measured."""
        return (
            math.sqrt(self.lbfgs.scale) * np.sqrt(self.metric) / sizes
            if self.steering
            else self.axes.spans(sizes)
        )

    def free(self, point: Point) -> Vector | float:
        return ~self.objective.blocked(point.w, point.gradient) if self.objective.bounded else 1.0

    def sharpen(self, point: Point) -> None:
        self.gauge.follow(point, self.spans)
        self.balance(point)
        self.axes.listen(point)
        if not self.objective.exact:
            self.axes.central = True
            point.gradient = self.axes.differences(point)

    def response(self, point: Point, move: Vector) -> Vector:
        """How the gradient changes over a short move: the Hessian times the move."""
        objective = self.objective
        w = point.w + move
        if objective.bounded and not objective.inside(w):
            # The part of the move that would leave the box is taken backward, and its response reversed.
            out = move * (w != objective.project(w))
            return self.change(point, point.w + (move - out)) - self.change(point, point.w - out)
        return self.change(point, w)

    def change(self, point: Point, w: Vector) -> Vector:
        return self.objective.gradient_at(self.objective.project(w)) - point.gradient

    def balance(self, point: Point) -> None:
        """Measure each variable's own scale, and if they differ much, let L-BFGS work in those units."""
        for _ in range(BALANCE_ROUNDS if self.objective.exact else 0):
            before, self.axes.axes = self.axes.axes, self.lengths(point)
            if not uneven(self.axes.axes / before):
                break
        metric = self.axes.axes**2
        if uneven(np.sqrt(metric / self.metric)):
            self.metric = metric
            self.lbfgs.precondition = metric.__mul__
            self.lbfgs.reset()

    def moves(self, point: Point) -> Vector:
        """How far each variable moves in a probe for curvature."""
        sizes, lengths = self.gauge.size(point.w), self.axes.axes
        moves = lengths * ((1e-3 if self.gauge.loud else 1e-6) / typical(lengths / sizes))
        return np.minimum(np.maximum(moves, 1e4 * EPSILON * abs(point.w)), 1e-2 * sizes)

    def lengths(self, point: Point) -> Vector:
        """Better lengths, from how strongly each slope answers random moves along the present ones."""
        sizes, lengths, moves = self.gauge.size(point.w), self.axes.axes, self.moves(point)
        squares = sum(
            self.response(point, np.copysign(moves, mixture(len(moves), k))) ** 2 for k in range(PROBES)
        )
        curvatures = np.sqrt(squares / PROBES) / moves
        # Where f is straight or level, a step should change the variable by about its size.
        least = np.maximum(abs(point.gradient * self.free(point)) * sizes, self.gauge.tolerance) / sizes**2
        better = 1 / np.sqrt(np.maximum(curvatures, least))
        return np.where((better > 0) & (better < math.inf), better, lengths)

    def examine(self, point: Point) -> Verdict | None:
        self.gauge.follow(point, self.spans)
        self.axes.central = True
        if not self.objective.exact:
            point.gradient = self.axes.differences(point)
            self.axes.listen(point)
        self.balance(point)
        verdict = check_gradient(self.gauge, point) or Inspection(self, point).verdict()
        if verdict and verdict.status is Status.STALLED:
            return check_gradient(self.gauge, point, doubt=True) or verdict
        return verdict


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
