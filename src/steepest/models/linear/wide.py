"""Least squares with more columns than rows, through the rows' inner products.

The minimum is a combination of the rows, so a factor of size rows × rows gives the Newton step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Problem, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.linear.chunks import Array, Chunk
from steepest.models.linear.design import centred_csr
from steepest.models.linear.factor import factorize
from steepest.models.linear.geometry import FLAT_IN_ROWS, ILL_CONDITIONED
from steepest.models.linear.judge import FINE, Decrement, NewtonStep
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, run
from steepest.models.losses import SQUARED
from steepest.models.settings import LinearSettings
from steepest.models.threads import thread_map

# Columns centred at a time, and the groups of such slices that threads add up separately.
SLICE = 1024
GROUPS = 2
# In raw units most columns hardly matter to the metric. Those that make up this share of it are left out.
NEGLECT = 0.05


class WithSlopes(Problem):
    """The objective, at points that carry each row's weighted slopes."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def evaluate(self, w: Vector) -> Any:
        objective = self.objective
        value, gradient, slopes = objective.design.sum(_sums_and_slopes, w.reshape(objective.shape))
        point: Any = objective.position(w, value, gradient)
        point.problem, point.slopes = self, np.hstack(slopes)
        return point


def _sums_and_slopes(chunk: Chunk, coefficients: Array) -> tuple[float, Array, list[Array]]:
    value, gradient, slopes = chunk.sweep(SQUARED, coefficients)
    return value, gradient, [slopes]


class RowNewton(Direction):
    """Heads for ``w = Aᵀα``, where ``(AAᵀ + λ)α = y`` and ``A`` is the weighted rows less their mean.

    Each call refines ``α`` by the residuals of the rows themselves.
    """

    def __init__(self, objective: Objective, strength: float, rough: bool) -> None:
        """A ``rough`` factor is in float32 and leaves out the smallest columns."""
        design = objective.design
        self.objective, self.strength = objective, strength
        self.block: Any = design.rows
        weights = np.ones(design.count) if self.block.weights is None else self.block.weights
        self.roots = np.sqrt(weights / design.weight)
        mean, variance = objective.moments
        self.offset = (mean - design.centre) * objective.intercept
        sizes = (variance + (mean - design.centre - self.offset) ** 2) / objective.scales[:-1] ** 2
        columns, rest = _leading_columns(sizes, design.count, NEGLECT * rough)
        self.duals = np.zeros((design.count, objective.shape[1]))
        self.level = self.roots**2 @ self.block.y.reshape(design.count, -1) * objective.intercept
        # In this unit the products are near 1, and so within the range of float32.
        self.unit = float(sizes.sum()) or 1.0
        scales = objective.scales[:-1] * np.sqrt(self.unit)
        products = _inner_products(self.block.X, design.centre, scales, columns, "f" if rough else "d")
        products.flat[:: design.count + 1] += rest / self.unit
        roots = self.roots.astype(products.dtype)
        products *= roots[:, None]
        products *= roots
        if objective.intercept:
            # Take off the mean, and give the direction that this flattens a curvature like the others'.
            pull = products @ roots
            pull -= (roots @ pull + products.trace() / len(pull)) / 2 * roots
            products -= np.column_stack([pull, roots]) @ np.vstack([roots, pull])
        products.flat[:: design.count + 1] += strength / self.unit
        self.gap, self.repeats = np.inf, np.empty((design.count, 0))
        """Combinations of rows that come to nothing, so that no fit can lower their errors."""
        if rough:
            self.solve, self.trusted = _rough_solver(products)
            return
        factor = factorize(products)
        self.solve, self.trusted = factor.solve, factor.inflation < ILL_CONDITIONED
        if factor.flat.size:
            self.repeats = np.linalg.qr(factor.flat)[0]
            rounding = FLAT_IN_ROWS * np.sqrt(sizes) / objective.scales[:-1]
            self.trusted &= bool((rounding >= np.abs(self.combine(self.repeats)).T).all())

    def combine(self, duals: Array) -> Array:
        """The weights ``Aᵀα``."""
        chunks = self.objective.design.chunks or []
        ends = np.cumsum([chunk.X.shape[0] for chunk in chunks])
        factors = np.split((self.roots[:, None] * duals).T, ends[:-1], axis=1)
        sums: Any = sum(thread_map(lambda pair: pair[0].combine(pair[1]), zip(chunks, factors, strict=True)))
        return (sums[:-1] - np.outer(self.offset, sums[-1])) / self.objective.scales[:-1, None] ** 2

    def arrive(self, point: Any) -> None:
        inverses = np.divide(1, self.roots, out=np.zeros_like(self.roots), where=self.roots > 0)
        errors = -(point.slopes * inverses).T / self.objective.design.weight - self.strength * self.duals
        errors -= self.repeats @ (self.repeats.T @ errors)
        self.gap = float(np.square(errors).sum()) / 2
        length = np.sqrt(self.gap) or 1.0
        self.duals += self.solve(errors / length).astype(float) * (length / self.unit)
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
    return _solve(objective, settings, rough=True) or _solve(objective, settings, rough=False)


def _solve(objective: Objective, settings: LinearSettings, rough: bool) -> Run | None:
    rule = RowNewton(objective, settings.penalty.l2, rough)
    start = np.zeros(objective.shape)
    start[-1] = rule.level
    here = objective.checked(WithSlopes(objective).evaluate(start.ravel()))
    if not rule.trusted:
        return None
    judge = DualityGap(rule, FINE if settings.tol is None else min(settings.tol, FINE), here.value)
    answer = run(here, rule, NewtonStep(), judge, settings)
    return None if answer.result.status is Status.STALLED else answer


def _rough_solver(products: Array) -> tuple[Callable[[Array], Array], bool]:
    """A solver by the Cholesky factor, which overwrites ``products``, and whether there is one."""
    from scipy.linalg import blas, lapack

    lower, failed = lapack.spotrf(products.T, lower=True, overwrite_a=True, clean=False)

    def solve(errors: Array) -> Array:
        halfway = [blas.strsv(lower, column, lower=True) for column in errors.T]
        return np.transpose([blas.strsv(lower, column, lower=True, trans=True) for column in halfway])

    return solve, not failed


def _inner_products(X: Any, centre: Array, scales: Array, columns: Array, dtype: str) -> Array:
    if not isinstance(X, np.ndarray):
        rows = centred_csr(X, centre).multiply(1 / scales).tocsc()[:, columns]
        return (rows @ rows.T).astype(dtype).toarray()

    def add_slices(group: Array) -> Array:
        total = np.zeros((len(X), len(X)), dtype)
        for index in np.array_split(group, len(group) // SLICE + 1):
            tile = X.take(index, axis=1) if X.flags.c_contiguous else X[:, index]
            tile = np.multiply(tile - centre[index], 1 / scales[index], out=np.empty_like(tile, dtype))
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
