"""A nonlinear program: the function and its constraints, evaluated and differentiated together."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.descent.verdict import Halt, Status
from steepest.functions.constrained.matrices import MOST_DENSE, Matrix, inverse, scaled
from steepest.functions.constrained.rows import ROUNDING, Rows
from steepest.functions.derivatives.jacobian import BATCH, Differences
from steepest.functions.derivatives.noise import EPSILON
from steepest.functions.problem.calls import Budget
from steepest.functions.problem.objective import Objective
from steepest.functions.problem.task import Task

# A variable whose own size changes no function by this share says nothing of its scale by its size.
NEGLIGIBLE = 1e-4
# A probe for a variable's scale aims at this share of it, and is taken again if it is far from that.
PROBE, PROBE_SLACK, PROBE_ROUNDS = 1e-3, 100.0, 12
# A change of under this many times a value's noise cannot be told from it.
CLEAR = 30.0
# Noise is measured as a standard deviation, and a single value may be this many of them off.
NOISY = 5.0
# A row or a variable within this share of its scale from a side is on it.
NEAR = 1e-7
# The most that a scale shrinks in one step.
SHRINK = 0.25


class Iterate(Point):
    """A position with its rows. The value and the derivatives are computed when first read."""

    problem: "Program"

    def __init__(self, program: "Program", w: Vector, rows: Vector | None = None) -> None:
        self.problem, self.w, self.known = program, w, None
        self.rows = program.rows(w) if rows is None else rows
        self.violation = program.rows.violation(self.rows)

    @cached_property
    def value(self) -> float:  # type: ignore[override]
        try:
            point = self.problem.objective.evaluate(self.w)
        except Halt as halt:
            # That f is −∞ where the constraints do not hold says nothing about the problem.
            if halt.verdict.status is Status.UNBOUNDED and self.violation.any():
                return math.inf
            raise
        self.known = point.known
        return point.value

    @cached_property
    def jacobian(self) -> Matrix:
        program = self.problem
        return program.rows.jacobian(self.w, self.rows, program.size(self.w), program.central)

    @cached_property
    def reach(self) -> Vector:
        """How much each row changes when every variable moves by its scale."""
        return abs(self.jacobian) @ self.problem.size(self.w)

    @cached_property
    def fine_jacobian(self) -> Matrix:
        """From central differences, where it is not given."""
        program = self.problem
        return program.rows.jacobian(self.w, self.rows, program.size(self.w), central=True)

    @cached_property
    def tolerance(self) -> Vector:
        """The violation of each row that is only rounding or noise."""
        return self.tolerance_for(self.reach + abs(self.rows))

    @property
    def known_tolerance(self) -> Any:
        """For a run that was cut short, and may make no more calls to measure it."""
        return vars(self).get("tolerance", 0.0)

    def tolerance_for(self, terms: Vector) -> Vector:
        return ROUNDING * terms + NOISY * self.problem.noise + self.problem.least[1:]

    @property
    def rounding(self) -> float:
        """A change in ``f`` that is only rounding or noise."""
        terms = abs(self.value) + abs(self.gradient) @ self.problem.size(self.w)
        return float(NOISY * self.problem.differences.precision * terms)

    @property
    def binding(self) -> Any:
        return self.problem.rows.slack(self.rows) <= NEAR * self.reach + self.tolerance

    def inherit(self, other: "Iterate") -> None:
        """Take the derivatives of a point that is as near as differences can tell."""
        if math.isfinite(self.value) and (abs(self.w - other.w) <= NEAR * self.problem.size(self.w)).all():
            if self.known is None and not self.problem.objective.exact:
                self.known = other.known
            if "jacobian" in vars(other) and not self.problem.rows.given:
                vars(self).setdefault("jacobian", other.jacobian)

    @property
    def feasible(self) -> bool:
        return bool((self.violation <= self.tolerance).all())

    def with_new_rows(self) -> "Iterate":
        point = self.afresh()
        point.known = self.known
        return point

    def afresh(self) -> "Iterate":
        """The same point, without the derivatives that came from differences."""
        point = Iterate(self.problem, self.w, self.rows)
        if "value" in vars(self):
            point.value, point.known = self.value, self.known if self.problem.objective.exact else None
        return point


class Program(Problem):
    """It also keeps what makes the method free of units: a scale for each variable, and each row's noise."""

    bounded = True

    def __init__(self, task: Task, budget: Budget) -> None:
        self.task, self.lower, self.upper = task, task.lower, task.upper
        self.is_sparse = len(task.start) > MOST_DENSE
        self.rows = Rows(task, Budget(None, budget.max_time, budget.workers), self.is_sparse)
        self.objective = Objective(task, budget)
        self.differences = Differences(self.values, task.lower, task.upper)
        self.width = np.where(task.lower < task.upper, task.upper - task.lower, np.inf)
        self.scales = np.minimum(np.where(task.start == 0, 1.0, abs(task.start)), self.width)
        """For each variable, a move that matters."""
        self.least = np.zeros(1 + len(self.rows.first))
        """Functions whose terms have all shrunk to this count as zero, so that the scales stop following."""
        self.noise = np.zeros(len(self.rows.first))
        self.central = False

    @property
    def calls(self) -> int:  # type: ignore[override]
        return self.objective.calls

    def begin(self) -> Iterate:
        first, start = self.objective.begin(self.task.start), Iterate(self, self.task.start, self.rows.first)
        start.value, start.known = first.value if first.value == first.value else math.inf, first.known
        return start

    def size(self, w: Vector) -> Vector:
        return np.maximum(abs(w), self.scales)

    def values(self, points: Vector) -> Vector:
        return self.objective.probes(points)[:, None]

    def evaluate(self, w: Vector) -> Iterate:
        return Iterate(self, w)

    def project(self, w: Vector) -> Vector:
        return np.minimum(np.maximum(w, self.lower), self.upper)

    def gradient(self, point: Point) -> Vector:
        value = point.value
        if point.known is not None:
            return point.known
        if self.objective.exact and np.isfinite(exact := self.objective.gradient_at(point.w)).all():
            return exact
        columns = self.differences.columns(point.w, np.array([value]), self.size(point.w), self.central)
        return np.concatenate(list(columns), axis=1)[0]

    def magnitudes(self, point: Iterate) -> Vector:
        """The size of the terms in ``f`` and then in each row, as far as they show."""
        sizes = abs(point.w)
        rows = np.nan_to_num(abs(self.rows.slack(point.rows)), posinf=0) + abs(point.jacobian) @ sizes
        return np.concatenate([[abs(point.value) + abs(point.gradient) @ sizes], rows])

    def influence(self, point: Iterate, magnitudes: Vector) -> Vector:
        """For each variable, the greatest rate at which it changes a function, as a share of its size."""
        weights = inverse(magnitudes, 0.0)
        rates = scaled(abs(point.jacobian), weights[1:], np.ones(len(point.w))).max(axis=0)
        return np.maximum(
            rates.toarray().ravel() if self.is_sparse else rates, abs(point.gradient) * weights[0]
        )

    def find_scales(self, point: Iterate) -> Iterate:
        """A variable's size is its scale, unless it is zero or too small to matter."""
        w, magnitudes = point.w, self.magnitudes(point)
        rates = self.influence(point, magnitudes)
        unknown = ~(rates * abs(w) > NEGLIGIBLE) & (self.lower < self.upper)
        exact = bool(self.objective.exact) and self.rows.given
        if exact:
            told = (w == 0) & (rates > 0)
            self.scales[told], unknown = 1 / rates[told], unknown & ~told
        for first in range(0, len(chosen := unknown.nonzero()[0]), BATCH):
            self.probe_scales(point, chosen[first : first + BATCH], magnitudes)
        self.scales = np.minimum(np.maximum(self.scales, abs(w)), self.width)
        self.least = EPSILON**2 * magnitudes
        if not exact and unknown.any():
            point = point.afresh() if rates.any() else self.sharpen(point)
        for block, part in self.rows.parts:
            block.find_linear(self.scales, point.jacobian[part])
        vars(point).pop("reach", None), vars(point).pop("tolerance", None)
        return point if self.rows.given or not self.rows.gather("linear").any() else point.with_new_rows()

    def probe_scales(self, point: Iterate, chosen: Any, magnitudes: Vector) -> None:
        """The shortest move that changes a function by its own size, or its slope if it has no size."""
        parts = [(self.differences, np.array([point.value]))]
        parts += [(block.differences, point.rows[part]) for block, part in self.rows.parts]
        weights, first = inverse(magnitudes, 0.0), self.scales[chosen]
        for _ in range(PROBE_ROUNDS):
            steps = PROBE * self.scales[chosen]
            found = [differences.parabolas(point.w, at, chosen, steps) for differences, at in parts]
            slopes, halves = (abs(np.concatenate(part, axis=1)) for part in zip(*found, strict=True))
            halves[
                halves * steps[:, None] ** 2 < CLEAR * EPSILON * (magnitudes + slopes * steps[:, None])
            ] = 0
            turning = np.where(slopes > PROBE * halves * steps[:, None], halves / slopes, 0.0)
            rates = np.where(weights > 0, np.maximum(slopes * weights, np.sqrt(halves * weights)), turning)
            change = np.nan_to_num(PROBE / (rates.max(axis=1) * steps)).clip(PROBE**2, PROBE**-2)
            self.scales[chosen] = np.minimum(self.scales[chosen] * change, self.width[chosen])
            # A function that changes, but has neither size nor bend, suits any scale.
            free = ~rates.any(axis=1) & (slopes + halves).any(axis=1)
            self.scales[chosen[free]] = first[free]
            again = ~free & (abs(np.log(PROBE * self.scales[chosen] / steps)) > math.log(PROBE_SLACK))
            if not len(chosen := chosen[again]):
                return
            first = first[again]
        self.scales[chosen] = first

    def follow(self, point: Iterate) -> None:
        """Let the scales of the start give way to those of this point."""
        wanted = np.maximum(
            1 / self.influence(point, self.magnitudes(point) + self.least), SHRINK * self.scales
        )
        self.scales = np.minimum(np.maximum(np.fmin(self.scales, wanted), abs(point.w)), self.width)

    def sharpen(self, point: Iterate) -> Iterate:
        """Measure the noise, and from now on take central differences that are fitted to it."""
        self.central, size = True, self.size(point.w)
        for block, part in self.rows.parts:
            if not block.declared:
                self.noise[part] = block.differences.noise(point.w, size)
        point = point.afresh()
        shares = self.noise * inverse(point.reach + abs(point.rows), 0.0)
        for block, part in self.rows.parts:
            block.differences.precision = plausible(shares[part].max(initial=0.0))
        if not self.objective.exact and math.isfinite(point.value):
            noise = self.differences.noise(point.w, size)[0]
            self.differences.precision = plausible(noise / (abs(point.value) + abs(point.gradient) @ size))
        noisy = max(part.differences.precision for part in (self, *self.rows.blocks)) > CLEAR * EPSILON
        return point.afresh() if noisy else point


def plausible(precision: float) -> float:
    return min(precision, NEGLIGIBLE) if precision > EPSILON else EPSILON
