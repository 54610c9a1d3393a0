"""The metric in which a step is steepest: L-BFGS on top of the best Hessian that is worth its price."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.quasi_newton import LBFGS
from steepest.models.linear.chunks import Array
from steepest.models.linear.design import split
from steepest.models.linear.factor import Factor, factorize, least_norm
from steepest.models.linear.objective import Objective, Request
from steepest.models.linear.sums import Moments, column_moments
from steepest.models.losses import SOFTMAX, SQUARED

# The order of the largest Hessian that is ever formed, 200 MB, and of one that takes only milliseconds.
MAX_HESSIAN, SMALL_HESSIAN = 5000, 256
# Rows drawn for each coefficient, so that a step leaves about one part in this of the gap. With several
# classes a row tells of several directions, so fewer do.
ROWS_PER_COEFFICIENT, ROWS_PER_CLASS_COEFFICIENT = 20, 6
# Random directions along which leverage is measured, and the rows that give the first metric for them.
PROBES, FIRST_ROWS = 4, 1024
# Up to this many coefficients, or past this share of the rows, all rows cost less than choosing among them.
ALWAYS_EXACT, MOST_DRAWN = 32, 0.25
# Multiplications that a matrix product does in the time a pass spends on one entry, and on one score.
ENTRY_COST, SCORE_COST = 20, 250
# A Hessian that costs no more passes than this is used from the first step.
CHEAP = 16
# What renewing the Hessian may cost, in passes, for each step that it has served.
UPKEEP = {"FULL": 4, "SHARED": 0.5}
# A Hessian is out of date after a step that gains this share of the objective, or leaves this of the gap.
BIG_STEP, SLOW = 1e-3, 0.1
# Far from the minimum, a row's own class is given at least this probability, so that no step moves log-odds
# by much more than its inverse. That fades with the root of the gap, and ends where the gap is small.
DOUBT, NEAR = 0.25, 1e-7
# What is added to a Hessian, as a share of its diagonal, if its curvature has all but vanished somewhere.
DAMPING = 1e-10


class Kind(IntEnum):
    DIAGONAL = 0
    SHARED = 1
    FULL = 2


class Metric(LBFGS):
    """Starts with what is cheap, and buys a better Hessian once the passes spent would have paid for it."""

    def __init__(self, objective: Objective, flat: Array | None = None) -> None:
        size, outputs = objective.shape
        # On long vectors, a long memory costs more than the pass.
        super().__init__(memory=20 if size * outputs < 50_000 else 6)
        self.objective, self.flat = objective, flat
        design = objective.design
        self.exact = (
            not objective.penalised or design.sparse or design.small or size * outputs <= ALWAYS_EXACT
        )
        self.kind = self.wanted = Kind.DIAGONAL
        self.factor: Factor | None = None
        self.asked: Request | None = None
        self.first: Array | None = None
        self.age, self.gap, self.progress = 0, math.inf, 0.0

    def begin(self) -> None:
        """Ask for the Hessian to start with. Where passes are slow or a penalty proves nothing, the best."""
        design = self.objective.design
        thrifty = self.objective.penalised and design.chunks is not None
        thrifty = thrifty and not (design.small and self.order(Kind.FULL) <= SMALL_HESSIAN)
        self.ask(self.best_within(CHEAP if thrifty else math.inf))

    @cached_property
    def moments(self) -> Moments:
        return column_moments(self.objective.design)

    def order(self, kind: Kind) -> int:
        size, outputs = self.objective.shape
        return size * outputs if kind is Kind.FULL else size

    def share(self, kind: Kind) -> float:
        """Of the rows, to draw. On tall data that is more than needed, while it is cheap beside a pass."""
        if self.exact:
            return 1.0
        order, several = self.order(kind), self.objective.shape[1] > 1
        each = ROWS_PER_CLASS_COEFFICIENT if several else ROWS_PER_COEFFICIENT
        share = max((each * order + 500) / self.objective.design.count, min(1 / 16, 6 / order))
        return share if share < (1.0 if several else MOST_DRAWN) else 1.0

    def price(self, kind: Kind) -> float:
        """What a Hessian and its factor cost, in passes."""
        design, outputs, order = self.objective.design, self.objective.shape[1], self.order(kind)
        if kind is Kind.DIAGONAL:
            return 0.0
        coupled = outputs == 1 or self.objective.loss == SOFTMAX
        if order > MAX_HESSIAN or self.objective.loss == SQUARED or (outputs == 1, not coupled)[kind - 1]:
            return math.inf
        entries = design.width * (design.density if design.sparse else 1.0)
        one_pass = design.count * (ENTRY_COST * entries * (1 + outputs / 4) + SCORE_COST * outputs)
        pairs = (
            min(1.0, ENTRY_COST * design.density**2) if design.sparse or order == design.width + 1 else 1.0
        )
        return (self.share(kind) * design.count * order**2 * pairs + 2 * order**3) / one_pass

    def best_within(self, passes: float) -> Kind:
        return max(kind for kind in Kind if self.price(kind) <= passes and self.price(kind) < math.inf)

    def ask(self, kind: Kind) -> None:
        """Have the next pass bring a Hessian of this kind."""
        self.wanted = kind
        if kind is Kind.DIAGONAL:
            self.precondition = diagonal_metric(self.objective, self.moments)
        else:
            share = self.share(kind)
            probes = self.probes() if share < 1 else None
            doubt = min(DOUBT, 3 * math.sqrt(self.gap)) if self.gap > NEAR else 0.0
            self.asked = Request(kind is Kind.SHARED, share, probes, doubt, self.objective.calls)
            self.objective.request = self.asked

    def probes(self) -> Array | None:
        """Random directions of equal length in the latest metric, or at first in that of a few rows."""
        objective, design, (size, outputs) = self.objective, self.objective.design, self.objective.shape
        if self.factor is not None:
            axes = self.factor.axes
        elif design.chunks is None:
            return None
        else:
            sample = design.sample(FIRST_ROWS + 2 * size)
            (chunk, *_) = split(sample, design.centre, design.density, design.small, pieces=1)
            gram = chunk.gram(None) * (0.25 / outputs / sample.shape[0])
            axes = factorize(
                objective.with_penalty(np.nan_to_num(gram, posinf=0.0, neginf=0.0)), design.small
            ).axes
        draws = np.random.default_rng(objective.calls).standard_normal((size * outputs, PROBES))
        draws *= math.sqrt(design.count / design.weight / draws.size)
        return (axes @ draws.reshape(len(axes), -1)).reshape(size, -1)

    def arrive(self, point: Any) -> None:
        self.age += 1
        if self.asked is not None and point.hessian is None:
            # It came with a trial point that the search then gave up.
            self.objective.request = self.asked
            point = self.objective.evaluate(point.w)
        self.asked = None
        if point.hessian is not None:
            self.kind, self.age = self.wanted, 0
            if self.kind is Kind.FULL and self.objective.calls == 1:
                self.first = point.hessian.copy()
            self.adopt(self.factorize(point.hessian))
            self.rescale, self.last, point.hessian = self.kind is not Kind.FULL, None, None
        super().arrive(point)

    def first_curvature(self, direction: Vector) -> float:
        """Along a direction, at the start, when every row still had some; infinite if that is not known."""
        return math.inf if self.first is None else float(direction @ self.first @ direction)

    def adopt(self, factor: Factor) -> None:
        self.factor = factor
        self.precondition = lambda gradient: factor.solve(gradient.reshape(len(factor.axes), -1)).ravel()
        if self.count:
            self.reset()

    def plan(self, value: float, gap: float, goal: float) -> None:
        """Decide whether the next pass should bring a Hessian, given the gap that this metric estimates."""
        self.progress, self.gap = gap / self.gap if self.gap else 1.0, gap
        if self.kind is not Kind.FULL and (better := self.best_within(2 * self.objective.calls)) > self.kind:
            self.ask(better)
        elif self.kind is not Kind.DIAGONAL:
            stale = gap > BIG_STEP * value or (self.progress > SLOW and gap > goal)
            due = self.age + 1 >= self.price(self.kind) / UPKEEP[self.kind.name]
            if (stale and due) or not self.objective.penalised:
                self.ask(self.kind)

    @property
    def reliable(self) -> bool:
        """Whether the estimated gap is a Newton decrement: the Hessian is new, or still predicts well."""
        return self.kind is Kind.FULL and (self.age == 0 or self.progress <= SLOW)

    def factorize(self, hessian: Array) -> Factor:
        """Directions that change no probability are given some curvature, then kept out of the axes."""
        objective, size = self.objective, self.objective.shape[0]
        hessian = objective.with_penalty(hessian)
        repeats = len(hessian) // size
        if repeats > 1 or self.flat is not None:
            typical = hessian.diagonal().reshape(size, repeats).mean(axis=1)
            typical[typical == 0] = 1.0
        if repeats > 1:
            columns = np.arange(size)
            hessian.reshape(size, repeats, size, repeats)[columns, :, columns] += (
                typical[:, None, None] / repeats
            )
        if self.flat is not None:
            pushed = typical[:, None] * self.flat / np.sqrt(typical @ self.flat**2)
            hessian += np.kron(pushed @ pushed.T, np.eye(repeats))
        factor = factorize(hessian, objective.design.small)
        if factor.flat.size:
            damped = factorize(hessian + np.diag(DAMPING * hessian.diagonal()), objective.design.small)
            factor = damped._replace(inflation=math.inf)
        if self.flat is None:
            return factor
        axes = least_norm(factor.axes.reshape(size, -1), self.flat, objective.scales)
        return factor._replace(axes=axes.reshape(len(hessian), -1))


def diagonal_metric(objective: Objective, moments: Moments) -> Callable[[Vector], Vector]:
    """The inverse Hessian if the columns, less their means, were uncorrelated."""
    design, (mean, variance) = objective.design, moments
    outputs = objective.shape[1]
    curvature = 1.0 if objective.loss == SQUARED else 0.25 / (outputs if objective.loss == SOFTMAX else 1)
    offset = mean - design.centre
    if not objective.intercept:
        variance, offset = variance + offset**2, np.zeros_like(offset)
    if design.width > design.count:
        # Most directions have only the penalty's curvature, and a uniform metric never strays into them.
        squares = objective.scales[:-1] ** 2
        variance = squares * (variance.sum() / squares.sum())
    diagonal = curvature * variance + objective.ridge[:-1]
    inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)[:, None]

    def precondition(gradient: Vector) -> Vector:
        slopes = gradient.reshape(objective.shape)
        step = np.empty(objective.shape)
        weights = np.multiply(offset[:, None], -slopes[-1], out=step[:-1])
        weights += slopes[:-1]
        weights *= inverse
        step[-1] = slopes[-1] / curvature - offset @ weights
        return step.ravel()

    return precondition
