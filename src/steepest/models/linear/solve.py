"""Which solver a fit goes to. That depends on its rows and its settings alone."""

from dataclasses import replace
from functools import cached_property

from steepest.models.design.chunks import Array
from steepest.models.linear.least_squares.solver import solve_least_squares
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.narrow import solve_narrow
from steepest.models.linear.newton.separation import no_intercept_will_do
from steepest.models.linear.newton.solver import solve_newton
from steepest.models.linear.objective import Objective
from steepest.models.linear.proximal.screening import screened
from steepest.models.linear.proximal.solver import solve_proximal
from steepest.models.linear.proximal.view import View
from steepest.models.linear.robust.clipping import solve_clipped
from steepest.models.linear.robust.huber import solve_huber
from steepest.models.linear.robust.quantile import solve_quantile
from steepest.models.linear.run import Run
from steepest.models.losses import Huber, Quantile
from steepest.models.settings import LinearSettings, Penalty


class Solver:
    """Fits one set of rows, and keeps the sums that do not depend on the penalty.

    ``many`` says that it will serve a path of penalties, whose fits are only scored.
    """

    def __init__(self, mean_loss: MeanLoss, settings: LinearSettings, many: bool = False) -> None:
        self.mean_loss, self.settings, self.many = mean_loss, settings, many

    @cached_property
    def view(self) -> View:
        return View(self.mean_loss, self.many)

    def solve(self, penalty: Penalty, start: Array | None) -> Run:
        settings, loss = self.settings, self.mean_loss.loss
        if self.many and loss.quadratic and (penalty.l1 or (penalty.l2 and self.view.summarised)):
            return solve_proximal(self.view, penalty, settings, start)
        objective = Objective(self.mean_loss, penalty)

        def inner(mean_loss: MeanLoss, penalty: Penalty, tol: float | None) -> Run:
            plain = replace(settings, tol=tol, max_iter=None, trace=False)
            return Solver(mean_loss, plain, self.many).solve(penalty, mean_loss.null[:, None])

        if isinstance(loss, Quantile) and not loss.width:
            return solve_clipped(objective, lambda near: solve_quantile(near, settings, start, inner))
        if isinstance(loss, Huber) and not loss.scale:
            return solve_clipped(objective, lambda near: solve_huber(near, settings, start, inner, self.many))
        if penalty.positive and not (penalty.l1 or penalty.l2 or loss.of_residual):
            raise ValueError(
                "With positive coefficients this loss needs a penalty, or it may have no minimum."
            )
        if answer := no_intercept_will_do(objective):
            return answer
        if penalty.l1 and not self.many and (found := screened(objective)):
            fewer = Solver(found.mean_loss, settings, many=False)
            return found.widen(fewer.solve(found.penalty, None if start is None else start[found.kept]))
        if answer := solve_narrow(objective, settings, start, self.many):
            return answer
        if objective.kinked:
            return solve_proximal(self.view, penalty, settings, start)
        return (solve_least_squares if loss.quadratic else solve_newton)(objective, settings, start)
