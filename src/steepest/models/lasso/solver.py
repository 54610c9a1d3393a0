"""The way in: the descent loop with a proximal Newton direction, and the judge of its gap."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.result import Result
from steepest.descent.steps import Backtracking, Move
from steepest.descent.verdict import Verdict
from steepest.models.lasso.cholesky import Indices
from steepest.models.lasso.direct import newton_steps, suits
from steepest.models.lasso.light import compiles
from steepest.models.lasso.loss import STEADY, Loss, column_spreads
from steepest.models.lasso.narrowing import NARROW, narrowed, useful_columns
from steepest.models.lasso.newton import ProximalNewton
from steepest.models.lasso.packed import PackedLoss, packs
from steepest.models.lasso.problem import Penalised
from steepest.models.linear.chunks import Array
from steepest.models.linear.judge import PROMISED, TIGHT, USUAL, Decrement, stopping_gap
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import SNAPSHOT_COEFFICIENTS, Run, run
from steepest.models.linear.steps import VALUE_NOISE
from steepest.models.losses import LOGISTIC, SOFTMAX, SQUARED
from steepest.models.settings import LinearSettings, Penalty

MAX_STEPS = 1000
# Up to this many columns, their Gram matrix costs little more than the pass that would screen them.
SCREENED_WIDTH = 32


def solve_lasso(objective: Objective, settings: LinearSettings, start: Array | None) -> Run:
    """Minimise an objective with an L1 penalty, or with coefficients held at or above zero."""
    if not isinstance(settings.method, str) or settings.method != "auto":
        raise ValueError(
            f"method={settings.method!r} follows a gradient, which an L1 penalty or positive=True does not "
            'have at zero. Use method="auto".'
        )
    design, penalty = objective.design, settings.penalty
    if design.width <= SCREENED_WIDTH or design.chunks is None or not penalty.l1:
        return solve_with(loss_of(objective), penalty, settings, start)
    spreads = column_spreads(design)
    useful = useful_columns(objective, penalty.l1, spreads)
    if not 0 < len(useful) <= NARROW * design.width:
        return solve_with(loss_of(objective, spreads=spreads), penalty, settings, start)
    kept = np.append(useful, design.width)
    settings = replace(settings, penalty=replace(penalty, scales=objective.scales[useful]))
    loss = loss_of(Objective(narrowed(design, useful), settings), spreads=spreads[kept])
    return _spread_out(
        solve_with(loss, settings.penalty, settings, None if start is None else start[kept]),
        kept,
        objective.shape,
    )


def _spread_out(answer: Run, kept: Indices, shape: tuple[int, int]) -> Run:
    """A run on some rows of the coefficients, as one on all of them."""

    def whole(flat: Array) -> Array:
        points = np.zeros((*flat.shape[:-1], *shape))
        points[..., kept, :] = flat.reshape(*flat.shape[:-1], len(kept), -1)
        return points.reshape(*flat.shape[:-1], -1)

    records: tuple[Any, ...] = answer.result, answer.result.trace
    for record in filter(None, records):
        record.x, record.jac = whole(record.x), whole(record.jac)
    small = math.prod(shape) <= SNAPSHOT_COEFFICIENTS
    answer.snapshots = {step: whole(w) for step, w in answer.snapshots.items() if small}
    return answer


def loss_of(objective: Objective, many: bool = False, spreads: Vector | None = None) -> Loss:
    """The quickest way to this objective's sums."""
    design = objective.design
    packed = compiles(many or not design.small) and objective.loss == LOGISTIC and packs(design)
    return (PackedLoss if packed else Loss)(objective, many, spreads)


def solve_with(loss: Loss, penalty: Penalty, settings: LinearSettings, start: Array | None) -> Run:
    """Minimise a loss, which may have served other penalties, plus this one."""
    if loss.kind != SQUARED and not (penalty.l1 or penalty.l2):
        raise ValueError(
            "A classifier with positive coefficients needs a penalty, or it may have no minimum."
        )
    problem, tol = Penalised(loss, penalty), _tolerance(loss, settings.tol)
    first, limit = _first_point(problem, start), MAX_STEPS if settings.max_iter is None else settings.max_iter
    if suits(loss) and tol and not settings.trace and (found := newton_steps(problem, first, tol, limit)):
        points, gap = found
        answer = _as_run(points, Decrement(tol, loss.null.value).minimum(points[-1], gap, _evidence(loss)))
    else:
        judge = Gap(problem, tol)
        answer, gap = run(first, judge.rule, ProximalStep(), judge, settings, limit), judge.gap
    answer.result.jac = problem.least_slopes(answer.result.x, answer.result.jac)
    if loss.kind == SOFTMAX and loss.intercept:
        # Only differences between intercepts matter, so they are made to add up to zero.
        coefficients = answer.result.x.reshape(loss.shape).copy()
        coefficients[-1] -= loss.design.layer(coefficients).bias.mean()
        answer.result.x = coefficients.ravel()
    answer.statistics["gap"] = np.array(gap)
    return answer


def _tolerance(loss: Loss, tol: float | None) -> float:
    """The last digits are taken where they cost little. A path's fits are only scored, and need none."""
    default = TIGHT if (loss.kind == SQUARED or loss.tiny) and not loss.many else USUAL
    return stopping_gap(tol, default)


def _as_run(points: list[Point], verdict: Verdict) -> Run:
    end = points[-1]
    result = Result(end.w, end.value, end.gradient, len(points) - 1, *verdict)
    return Run(result, [point.value for point in points], dict(enumerate(point.w for point in points)))


def _evidence(loss: Loss) -> str:
    return "duality gap" if loss.kind == SQUARED else "proximal Newton decrement"


def _first_point(problem: Penalised, start: Array | None) -> Point:
    loss, null = problem.loss, problem.loss.null
    loss.widen()
    if start is not None:
        here = problem.evaluate(problem.allowed(start.ravel()))
        # A start that is worse than knowing nothing may be where the curvature has vanished.
        if here.value <= null.value:
            return here
    return Point(problem, null.w, null.value, null.gradient)


class ProximalStep(Backtracking):
    """Also takes a step whose gain is too small for the value to show."""

    def take(self, line: Line) -> Move | None:
        return self.shorten(line, 1.0) if line.direction.any() else None

    def accepts(self, line: Line, move: Move) -> bool:
        noise = VALUE_NOISE * line.start.value
        return max(-line.slope, move.point.value - line.start.value) < noise or super().accepts(line, move)


class Gap(Decrement):
    """Takes the model's gain as the gap left, once the model can be believed.

    The rows' slopes, moved as the model says its step would move them, are a feasible dual point. For least
    squares the gain is exactly their duality gap. For the log-loss it is at least half of it, provided the
    step moves no log-odds so far that a probability would leave [0, 1].
    """

    def __init__(self, problem: Penalised, tol: float) -> None:
        super().__init__(tol, problem.loss.null.value)
        self.problem, self.rule, self.waited = problem, ProximalNewton(problem, self.enough), False

    def enough(self, point: Point) -> float:
        """The largest gap that may end the run."""
        return self.goal(point, max(self.tol, USUAL))

    def check(self, line: Line) -> Verdict | None:
        proposal, point = self.rule.proposal, line.start
        # The smooth part's gradient alone does not say how fast the value falls along the line.
        line.slope = proposal.slope
        last, self.gap = self.gap, min(abs(proposal.gain), point.value)
        # Newton's steps shrink a small gap many times over, unless only rounding is left.
        done = self.gap <= self.goal(point, self.tol) or self.gap >= last / 2 or not self.rule.explicit
        if not (self.tol and done and (verdict := self.settle(line))):
            return None
        # One more full step makes the last zeros exact.
        waited, self.waited = self.waited, True
        return verdict if proposal.settled or waited else None

    def settle(self, line: Line) -> Verdict | None:
        point, loss, enough = line.start, self.problem.loss, self.enough(line.start)
        if point.value <= enough:
            return self.minimum(point, point.value, "loss, which cannot be negative,")
        if self.gap > enough or not self.rule.working.complete:
            return None
        # Conjugate gradients may have missed a direction, so a bound that needs no Hessian must back them.
        if not self.rule.explicit and (bound := self.problem.duality_gap(point)) < math.inf:
            self.gap = max(bound, 0.0)
            return (
                self.minimum(point, self.gap, "duality gap") if bound <= enough * PROMISED / USUAL else None
            )
        if loss.kind != SQUARED and loss.largest_change(point.w, line.direction) > STEADY:
            return None
        exact = loss.kind == SQUARED and self.rule.explicit
        return self.minimum(point, self.gap, "duality gap" if exact else "proximal Newton decrement")
