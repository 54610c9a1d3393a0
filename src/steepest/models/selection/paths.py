"""Fits along a path of penalties, each starting from the last, and their scores on each fold."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.result import Result
from steepest.models.design.chunks import Array
from steepest.models.fitted import Fitted, Layer
from steepest.models.linear import fit_linear
from steepest.models.linear.fit import checked_mean_loss
from steepest.models.linear.judge import FINE
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.null import null_intercept
from steepest.models.linear.objective import Objective
from steepest.models.linear.proximal.screening import spreads_of
from steepest.models.linear.robust.residuals import robust_start
from steepest.models.linear.solve import Solver
from steepest.models.losses import Loss
from steepest.models.selection.folds import Fold, total_weight
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Rows


@dataclass(frozen=True)
class Grid:
    """The penalties to try: row ``i`` of ``strengths`` is the path on which the L1 share is ``shares[i]``."""

    shares: Sequence[float]
    strengths: Array
    summed: bool = False
    """Whether a strength is set against the sum of the losses, like ``1 / C``, and not against their mean."""

    def penalty(self, path: int, place: int, like: Penalty, weight: float) -> Penalty:
        """One penalty for rows of this total weight, with the scales and the sign rule of ``like``."""
        strength, share = (
            float(self.strengths[path, place]) / (weight if self.summed else 1),
            self.shares[path],
        )
        return Penalty(strength * share, strength * (1 - share), like.scales, like.positive)


class Search(NamedTuple):
    """What cross-validation found. Each array is indexed by fold, path and place on the path."""

    scores: Array
    """Higher is better."""
    steps: Array
    layers: Any
    """The fits, if they were kept."""
    failures: list[Result]
    """The verdicts that were not a success."""


def best_of(scores: Array) -> tuple[Any, Any]:
    """Where on the grid the mean score over the folds is best; the first of equals."""
    means = scores.mean(axis=0)
    if np.isnan(means).all():
        raise ValueError("No penalty could be scored on every fold. Use fewer folds, or another score.")
    return divmod(int(np.nanargmax(means)), means.shape[1])


def cross_validate(
    folds: Iterable[Fold],
    settings: LinearSettings,
    grid: Grid,
    score: Callable[[Rows, list[Layer]], Any],
    keep: bool = False,
    names: Sequence[str] = (),
) -> Search:
    """Fit each path on each fold. ``score`` is given the held-out rows and a path's fits, and rates each."""
    scores, steps, failures = [], [], []
    kept: list[Layer] = []
    for train, test in folds:
        solver = Solver(checked_mean_loss(train, settings, names), settings, many=True)
        weight = solver.mean_loss.design.weight
        for path, strengths in enumerate(grid.strengths):
            # The strongest penalty has the simplest answer, so each path is walked from there.
            order = np.argsort(-strengths, kind="stable")
            walked = [
                *_walk(solver, (grid.penalty(path, place, settings.penalty, weight) for place in order))
            ]
            layers, results = zip(*(walked[place] for place in order.argsort()), strict=True)
            scores.append(score(test, list(layers)))
            steps.append([result.nit for result in results])
            failures += [result for result in results if not result.success]
            kept += layers if keep else ()
    if not scores:
        raise ValueError("The cross-validation has no folds.")
    shape = -1, *grid.strengths.shape
    stacked = (
        Layer(*(np.reshape(part, shape + part[0].shape) for part in zip(*kept, strict=True)))
        if keep
        else None
    )
    return Search(np.reshape(scores, shape), np.reshape(steps, shape), stacked, failures)


def _walk(solver: Solver, penalties: Iterable[Penalty]) -> Iterator[tuple[Layer, Result]]:
    last, design = None, solver.mean_loss.design
    with design.threads():
        for penalty in penalties:
            result = solver.solve(penalty, last).result
            last = result.x.reshape(solver.mean_loss.shape)
            yield design.layer(last), result


def refit(
    rows: Rows, settings: LinearSettings, grid: Grid, best: tuple[int, int], names: Sequence[str] = ()
) -> Fitted:
    """The fit to all the rows, under the chosen penalty."""
    penalty = grid.penalty(*best, settings.penalty, total_weight(rows) if grid.summed else 1.0)
    return fit_linear(rows, replace(settings, penalty=penalty), names=names)


def zeroing_strength(rows: Rows, settings: LinearSettings, names: Sequence[str] = ()) -> float:
    """The least L1 strength under which every coefficient is zero."""
    mean_loss = checked_mean_loss(rows, settings, names)
    scales = Objective(mean_loss, settings.penalty).scales
    if not np.isfinite(gradient := _gradient_with_no_columns(mean_loss, settings)).all():
        mean_loss.design.refuse_not_finite()
    slopes = gradient.reshape(mean_loss.shape)[scales > 0] / scales[scales > 0, None]
    return float((-slopes if settings.penalty.positive else np.abs(slopes)).max(initial=0.0))


def _gradient_with_no_columns(mean_loss: MeanLoss, settings: LinearSettings) -> Array:
    design, loss, null = mean_loss.design, mean_loss.loss, np.zeros(mean_loss.shape)
    if not _finds_its_width(loss):
        null[-1] = null_intercept(design, loss, mean_loss.means, tol=FINE) if mean_loss.intercept else 0.0
        return mean_loss.sums(null.ravel())[1]
    # The slopes are bounded, so a strength is known that is sure to be enough.
    enough = 2 * math.sqrt(loss.slope_bound(1.0)) * np.maximum(spreads_of(mean_loss)[:-1], 1e-100)
    answer = Solver(mean_loss, settings, many=True).solve(Penalty(1.0, scales=enough), None)
    return MeanLoss(design, answer.loss).sums(answer.result.x)[1] if answer.loss else answer.result.jac


def typical_curvature(mean_loss: MeanLoss) -> float:
    """Beside which an L2 strength is felt."""
    if _finds_its_width(mean_loss.loss):
        return 1 / (
            mean_loss.design.target_spread or robust_start(Objective(mean_loss, Penalty()), None)[1] or 1.0
        )
    return 1.0 if mean_loss.classes else mean_loss.usual_curvature


def _finds_its_width(loss: Loss) -> bool:
    return loss.scale_free and not loss.quadratic
