"""Least squares. One pass gives the Hessian, so the steepest step in its metric lands on the minimum."""

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.factor import Factor, least_norm
from steepest.descent.line import Line, Point, Problem, Vector
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.judge import TIGHT, USUAL, Decrement
from steepest.models.linear.least_squares.wide import solve_by_rows
from steepest.models.linear.newton.certifier import Certifier
from steepest.models.linear.newton.dual import dual_start
from steepest.models.linear.newton.hessians import ENTRY_COST, largest_order
from steepest.models.linear.newton.metric import Metric
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import Rank, reveal_rank
from steepest.models.linear.run import Run, error_statistics, report_flat, run
from steepest.models.linear.steps import ExactStep, NewtonStep
from steepest.models.settings import LinearSettings

# A Gram matrix loses this many times the rounding unit, at most, if it is to stand in for the rows.
TRUSTED_LOSS, SMALL_LOSS = 1e5, 1e3
# Where a Gram matrix costs more passes than this, steps without it are given a few passes to show their pace.
DEAR, FAIR_TRIAL = 24, 7


class Newton(Direction):
    """``v = −H⁻¹g`` with a Hessian that is constant, and the same for every target."""

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    def direction(self, gradient: Vector) -> Vector:
        return -self.factor.solve(gradient)


class Reduced(Problem):
    """The same objective, computed from the Gram matrix or its triangular factor and not from the rows."""

    def __init__(self, objective: Objective, rank: Rank) -> None:
        self.objective, self.rank = objective, rank

    def sums(self, w: Vector) -> tuple[Array, Array]:
        """Each target's mean squared residual, and the mean loss's gradient."""
        size, targets = self.objective.shape
        mix = np.concatenate([w.reshape(size, targets), -np.eye(targets)])
        mix[size - 1] -= self.objective.design.target_centre
        if (triangle := self.rank.triangle) is not None:
            residuals = triangle @ mix
            return np.square(residuals).sum(axis=0), triangle[:, :size].T @ residuals
        products = self.rank.gram @ mix
        return np.maximum((mix * products).sum(axis=0), 0.0), products[:size]

    def evaluate(self, w: Vector) -> Point:
        squares, gradient = self.sums(w)
        point = self.objective.position(w, float(squares.sum()) / 2, gradient.ravel())
        point.problem = self
        return point


class Trial(Certifier):
    """Gives up a run without a Hessian as soon as its pace shows that it would take too many passes."""

    def __init__(self, metric: Metric, tol: float | None, baseline: float, passes: float) -> None:
        super().__init__(metric, tol, baseline)
        self.passes = passes

    def check(self, line: Line) -> Verdict | None:
        objective, point = self.metric.objective, line.start
        if verdict := super().check(line):
            return verdict
        # On wide data the loss all but vanishes, and the penalty is what the gap will be measured against.
        least = float(objective.ridge @ np.square(point.w.reshape(objective.shape)).sum(axis=1)) / 2
        scale = least if objective.design.width > objective.design.count else point.value
        goal = self.tol * (scale + USUAL * self.baseline)
        on_course = self.baseline * (goal / self.baseline) ** (objective.calls / self.passes)
        if (objective.calls > FAIR_TRIAL and self.gap > on_course) or objective.calls > self.passes:
            return Verdict(Status.OUT_OF_BUDGET, "A Hessian is quicker.")
        return None


def solve_least_squares(objective: Objective, settings: LinearSettings, start: Array | None) -> Run:
    answer = _solve(objective, settings, start)
    design, result = objective.design, answer.result
    if result.status is Status.MINIMUM and not objective.penalised and design.width > design.count:
        result.status = Status.FLAT
        result.message += (
            " With more columns than rows, many coefficients fit equally well; these are the ones of least "
            "norm."
        )
    return answer


def _solve(objective: Objective, settings: LinearSettings, start: Array | None) -> Run:
    design, largest = objective.design, largest_order(settings)
    wide = design.width > design.count and design.in_memory and not design.small
    order = design.count if wide else design.width
    if order > largest:
        return _solve_without_hessian(objective, settings, start)
    entries = design.count * design.width * (design.density if design.sparse else 1.0)
    products = design.count * design.width * order * min(1.0, ENTRY_COST * design.density**2) + order**3
    price = products / (2 * ENTRY_COST * (entries + design.count))
    # Without a penalty, tall data needs its Gram matrix anyway, to find collinear columns.
    worth_trying = objective.penalised and (design.sparse or not wide) and design.in_memory
    if price > DEAR and worth_trying and settings.tol != 0:
        attempt = _solve_without_hessian(objective, settings, start, price)
        if attempt.result.success:
            return attempt
    if wide and (answer := solve_by_rows(objective, settings, price > DEAR)):
        return answer
    if design.width > largest:
        return _solve_without_hessian(objective, settings, start)
    return _solve_by_columns(objective, settings, start)


def _solve_by_columns(objective: Objective, settings: LinearSettings, start: Array | None) -> Run:
    design, size = objective.design, objective.shape[0]
    rank = reveal_rank(objective)
    gram, factor, triangle = rank
    reduced = Reduced(objective, rank)
    offsets = gram[size - 1, size:] * objective.intercept
    totals = gram.diagonal()[size:] - offsets**2
    if start is None:
        start = np.zeros(objective.shape)
        start[-1] = design.target_centre + offsets
    here = reduced.evaluate(least_norm(start, factor.flat, objective.scales).ravel())
    explained = np.square(factor.axes.T @ gram[:size, size:]).sum(axis=0)
    left = gram.diagonal()[size:] - explained
    # On a few rows, every digit that the data holds costs only microseconds more.
    trusted = (
        factor.inflation * gram.diagonal()[size:] <= (SMALL_LOSS if design.small else TRUSTED_LOSS) * left
    ).all()
    if triangle is None and not trusted:
        here.problem = objective
    tol = TIGHT if trusted or not design.small else TIGHT**2
    judge = Decrement(tol if settings.tol is None else min(settings.tol, tol), totals.sum() / 2)
    answer = run(here, Newton(factor), NewtonStep(), judge, settings)
    report_flat(answer.result, objective, factor.flat)
    if not objective.penalised:
        x = answer.result.x
        if here.problem is reduced:
            squares = reduced.sums(x)[0] * design.weight
        elif objective.shape[1] == 1:
            squares = np.array([2 * design.weight * answer.result.fun])
        else:
            squares = design.sum(_squared_residuals, x.reshape(objective.shape))
        answer.statistics = error_statistics(objective, factor, factor.flat)
        answer.statistics.update(residual_squares=squares, total_squares=totals * design.weight)
    return answer


def _solve_without_hessian(
    objective: Objective, settings: LinearSettings, start: Array | None, passes: float | None = None
) -> Run:
    metric = Metric(objective, 0)
    null = np.zeros(objective.shape)
    null[-1] = objective.design.target_centre
    metric.begin()
    here = objective.checked(objective.evaluate(null.ravel()))
    baseline = here.value
    # Without a penalty, only a start at zero leads to the answer of least norm.
    if objective.penalised and (start := dual_start(objective, null) if start is None else start) is not None:
        here = min(here, objective.evaluate(start.ravel()), key=lambda point: point.value)
    terms = metric, settings.tol, baseline
    return run(
        here, metric, ExactStep(), Certifier(*terms) if passes is None else Trial(*terms, passes), settings
    )


def _squared_residuals(chunk: Chunk, coefficients: Array) -> Array:
    return np.square(chunk.scores(coefficients) - chunk.y) @ chunk.row_weights()
