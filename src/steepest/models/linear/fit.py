"""The way in: from rows and settings to a fitted linear model."""

from collections.abc import Sequence

import numpy as np

from steepest.models.design import Design
from steepest.models.fitted import Fitted, History, Layer
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.null import check_derivatives
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run
from steepest.models.linear.solve import Solver
from steepest.models.linear.textbook import reference_settings, solve_by_method
from steepest.models.losses import check_targets
from steepest.models.losses.names import is_built_in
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
    penalty, automatic = settings.penalty, isinstance(settings.method, str) and settings.method == "auto"
    if automatic and settings.learning_rate is not None:
        raise ValueError('method="auto" chooses its own steps. Give learning_rate with method="gradient".')
    if not automatic and (penalty.l1 or penalty.positive):
        raise ValueError(
            f"method={settings.method!r} follows a gradient, which an L1 penalty or positive=True does not "
            'have at zero. Use method="auto".'
        )
    mean_loss = checked_mean_loss(rows, settings, names)
    design, shape = mean_loss.design, mean_loss.shape
    with design.threads():
        if automatic:
            first = None if start is None else design.coefficients(start)
            answer = Solver(mean_loss, settings).solve(penalty, first)
            _uncentre(answer, design)
        else:
            best = Solver(mean_loss, reference_settings(settings)).solve(penalty, None)
            objective = Objective(MeanLoss(design, best.loss or mean_loss.loss, mean_loss.intercept), penalty)
            answer = solve_by_method(objective, settings, None if start is None else np.vstack(start), best)
    answer.result.nfev = answer.result.njev = design.passes

    points = np.array([answer.result.x, *answer.snapshots.values()]).reshape(-1, *shape)
    last, *earlier = ([Layer(*parts)] for parts in zip(points[:, :-1], points[:, -1], strict=True))
    snapshots = dict(zip(answer.snapshots, earlier, strict=True))
    return Fitted(
        settings.task,
        last,
        answer.result,
        penalty=penalty,
        fit_intercept=settings.fit_intercept,
        history=History(answer.values, snapshots=snapshots),
        statistics={**answer.statistics, "weight": np.array(design.weight)},
        names=tuple(names),
        rows=rows,
        loss=answer.loss or settings.loss,
    )


def checked_mean_loss(rows: Rows, settings: LinearSettings, names: Sequence[str] = ()) -> MeanLoss:
    """The mean loss, once its targets are known to be in range and a user's formulas to agree."""
    if settings.task == "multilabel":
        raise ValueError("A linear model takes one column of labels. Fit one model for each.")
    if settings.loss is not None:
        check_targets(rows, settings.loss)
    mean_loss = MeanLoss.of(rows, settings, names)
    if settings.loss is not None and not is_built_in(settings.loss):
        check_derivatives(mean_loss.design, mean_loss.loss, float(mean_loss.null[-1]))
    return mean_loss


def _uncentre(answer: Run, design: Design) -> None:
    result = answer.result
    result.x, *snapshots = design.uncentred(np.array([result.x, *answer.snapshots.values()]))
    result.jac = design.uncentred_gradient(result.jac)
    answer.snapshots = dict(zip(answer.snapshots, snapshots, strict=True))
    if result.trace is not None:
        result.trace.x = design.uncentred(result.trace.x)
        result.trace.jac = design.uncentred_gradient(result.trace.jac)
