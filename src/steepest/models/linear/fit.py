"""The way in: from rows and settings to a fitted linear model."""

from collections.abc import Sequence

import numpy as np

from steepest.models.fitted import Fitted, History, Layer
from steepest.models.linear.chunks import Array
from steepest.models.linear.design import Design
from steepest.models.linear.least_squares import solve_least_squares
from steepest.models.linear.logistic import solve_logistic
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run
from steepest.models.linear.textbook import (
    reference_settings,
    shift_intercept,
    solve_by_method,
    uncentre_gradient,
)
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Rows


def fit_linear(
    rows: Rows, settings: LinearSettings, *, start: Layer | None = None, names: Sequence[str] = ()
) -> Fitted:
    """Minimise the weighted mean loss plus the penalty.

    ``result.x``, ``result.jac`` and the trace hold ``vstack([weights, bias])``, flattened.

    >>> from steepest.tables.rows import Block
    >>> rows = Block(np.array([[0.0], [1.0], [2.0]]), np.array([1.0, 3.0, 5.0]))
    >>> fit_linear(rows, LinearSettings("regression")).result.x.round(9)
    array([2., 1.])
    """
    if settings.task == "multilabel":
        raise ValueError("A linear model takes one column of labels. Fit one model for each.")
    automatic = isinstance(settings.method, str) and settings.method == "auto"
    if automatic and settings.learning_rate is not None:
        raise ValueError('method="auto" chooses its own steps. Give learning_rate with method="gradient".')
    design = Design(rows, settings.fit_intercept, names)
    objective = Objective(design, settings)
    solve = solve_least_squares if settings.task == "regression" else solve_logistic
    if kinked := settings.penalty.l1 > 0 or settings.penalty.positive:
        from steepest.models.lasso.solver import solve_lasso

        solve = solve_lasso
    with design.threads():
        if automatic or kinked:
            answer = solve(objective, settings, None if start is None else design.coefficients(start))
            _uncentre(answer, design.centre, objective.shape)
        else:
            best = solve(objective, reference_settings(settings), None)
            answer = solve_by_method(objective, settings, None if start is None else np.vstack(start), best)
    answer.result.nfev = answer.result.njev = design.passes

    def layers(w: Array) -> list[Layer]:
        coefficients = w.reshape(objective.shape)
        return [Layer(coefficients[:-1], coefficients[-1])]

    snapshots = {step: layers(w) for step, w in answer.snapshots.items()}
    return Fitted(
        settings.task,
        layers(answer.result.x.copy()),
        answer.result,
        penalty=settings.penalty,
        fit_intercept=settings.fit_intercept,
        history=History(answer.values, snapshots=snapshots),
        statistics={**answer.statistics, "weight": np.array(design.weight)},
        names=tuple(names),
        rows=rows,
    )


def _uncentre(answer: Run, centre: Array, shape: tuple[int, int]) -> None:
    result = answer.result
    result.x, *snapshots = shift_intercept(np.array([result.x, *answer.snapshots.values()]), -centre, shape)
    result.jac = uncentre_gradient(result.jac, centre, shape)
    answer.snapshots = dict(zip(answer.snapshots, snapshots, strict=True))
    if result.trace is not None:
        result.trace.x = shift_intercept(result.trace.x, -centre, shape)
        result.trace.jac = uncentre_gradient(result.trace.jac, centre, shape)
