"""Least squares with more columns than rows, through the rows' inner products.

The minimum is a combination of the rows, so a factor of size rows × rows gives the Newton step.
"""

from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.linear.chunks import Array
from steepest.models.linear.design import centred_csr
from steepest.models.linear.factor import factorize
from steepest.models.linear.geometry import FLAT_IN_ROWS, ILL_CONDITIONED
from steepest.models.linear.judge import Decrement, NewtonStep
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, run
from steepest.models.linear.sums import column_moments
from steepest.models.settings import LinearSettings
from steepest.models.threads import thread_map

# Columns centred at a time, and the groups of such slices that threads add up separately.
SLICE = 1024
GROUPS = 2
# In raw units most columns hardly matter to the metric. Without them a step leaves this share of the error.
NEGLECT = 0.01
# The relative gap at which to stop, which leaves the coefficients seven digits.
TOL = 1e-14


class RowNewton(Direction):
    """Heads for ``w = Aᵀα``, where ``(AAᵀ + λ)α = y`` and ``A`` is the weighted rows less their mean.

    Each call refines ``α`` by the residuals of the rows themselves.
    """

    def __init__(self, objective: Objective, strength: float, neglect: float) -> None:
        design = objective.design
        self.objective, self.strength = objective, strength
        self.block: Any = design.rows
        weights = np.ones(design.count) if self.block.weights is None else self.block.weights
        self.roots = np.sqrt(weights / design.weight)
        mean, variance = column_moments(design)
        self.offset = (mean - design.centre) * objective.intercept
        sizes = (variance + (mean - design.centre - self.offset) ** 2) / objective.scales[:-1] ** 2
        columns, rest = _leading_columns(sizes, design.count, neglect)
        self.duals = np.zeros((design.count, objective.shape[1]))
        self.targets = self.block.y.reshape(design.count, -1)
        self.level = self.roots**2 @ self.targets * objective.intercept
        products = _inner_products(self.block.X, design.centre, objective.scales[:-1], columns)
        products.flat[:: design.count + 1] += rest
        products *= self.roots[:, None]
        products *= self.roots
        if objective.intercept:
            # Take off the mean, and give the direction that this flattens a curvature like the others'.
            pull = products @ self.roots
            pull -= (self.roots @ pull + products.trace() / len(pull)) / 2 * self.roots
            products -= np.column_stack([pull, self.roots]) @ np.vstack([self.roots, pull])
        products.flat[:: design.count + 1] += strength
        self.factor = factorize(products, small=False)
        self.gap = np.inf
        self.repeats = np.linalg.qr(self.factor.flat)[0]
        """Combinations of rows that come to nothing, so that no fit can lower their errors."""
        self.trusted = self.factor.inflation < ILL_CONDITIONED
        if self.repeats.size:
            self.trusted &= bool(
                (
                    np.abs(self.combine(self.repeats)).T
                    <= FLAT_IN_ROWS * np.sqrt(sizes) / objective.scales[:-1]
                ).all()
            )

    def combine(self, duals: Array) -> Array:
        """The weights ``Aᵀα``."""
        chunks = self.objective.design.chunks or []
        ends = np.cumsum([chunk.X.shape[0] for chunk in chunks])
        factors = np.split((self.roots[:, None] * duals).T, ends[:-1], axis=1)
        sums: Any = sum(thread_map(lambda pair: pair[0].combine(pair[1]), zip(chunks, factors, strict=True)))
        return (sums[:-1] - np.outer(self.offset, sums[-1])) / self.objective.scales[:-1, None] ** 2

    def arrive(self, point: Point) -> None:
        coefficients, chunks = point.w.reshape(self.objective.shape), self.objective.design.chunks or []
        scores = np.hstack(thread_map(lambda chunk: chunk.scores(coefficients), chunks)).T
        errors = self.roots[:, None] * (self.targets - scores) - self.strength * self.duals
        errors -= self.repeats @ (self.repeats.T @ errors)
        self.gap = float(np.square(errors).sum()) / 2
        self.duals += self.factor.solve(errors)
        weights = self.combine(self.duals)
        self.heading = np.vstack([weights, self.level - self.offset @ weights]).ravel() - point.w

    def direction(self, gradient: Vector) -> Vector:
        return self.heading


class DualityGap(Decrement):
    def __init__(self, rule: RowNewton, tol: float, baseline: float) -> None:
        super().__init__(tol, baseline)
        self.rule = rule

    def check(self, line: Line) -> Verdict | None:
        last, self.gap = self.gap, self.rule.gap
        if self.tol and self.gap <= self.goal(line.start, self.tol):
            return self.minimum(line.start, self.gap, "duality gap")
        return self.stuck(line) if self.tol and self.gap >= last / 2 else None


def solve_by_rows(objective: Objective, settings: LinearSettings) -> Run | None:
    """None where the rows are too nearly dependent for their inner products to be trusted."""
    if not objective.scales[:-1].all():
        return None
    return _solve(objective, settings, NEGLECT) or _solve(objective, settings, 0.0)


def _solve(objective: Objective, settings: LinearSettings, neglect: float) -> Run | None:
    rule = RowNewton(objective, settings.penalty.l2, neglect)
    start = np.zeros(objective.shape)
    start[-1] = rule.level
    here = objective.checked(objective.evaluate(start.ravel()))
    if not rule.trusted:
        return None
    judge = DualityGap(rule, TOL if settings.tol is None else min(settings.tol, TOL), here.value)
    answer = run(here, rule, NewtonStep(), judge, settings)
    return None if answer.result.status is Status.STALLED else answer


def _inner_products(X: Any, centre: Array, scales: Array, columns: Array) -> Array:
    if not isinstance(X, np.ndarray):
        rows = centred_csr(X, centre).multiply(1 / scales).tocsc()[:, columns]
        return (rows @ rows.T).toarray()

    def add_slices(group: Array) -> Array:
        total = np.zeros((len(X), len(X)))
        for index in np.array_split(group, len(group) // SLICE + 1):
            tile = X.take(index, axis=1) if X.flags.c_contiguous else X[:, index]
            tile = (tile - centre[index]) / scales[index]
            total += tile @ tile.T
        return total

    return sum(thread_map(add_slices, np.array_split(columns, GROUPS)))  # type: ignore[return-value]


def _leading_columns(sizes: Array, rows: int, neglect: float) -> tuple[Array, float]:
    """The columns that matter to the inner products, and the sum of the other columns' sizes.

    The largest columns, as many as there are rows, may each hold up a single direction. The rest hold up the
    weakest directions, so it is a share of their sum that can be left out.
    """
    order = np.argsort(sizes)
    below = np.cumsum(sizes[order])
    left_out = int(np.searchsorted(below, neglect * below[-rows - 1]))
    return np.sort(order[left_out:]), float(below[left_out - 1]) if left_out else 0.0
