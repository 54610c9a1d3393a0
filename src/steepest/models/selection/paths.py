"""Fits along a path of penalties, each starting from the last, and their scores on each fold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.result import Result
from steepest.models.fitted import Fitted, Layer
from steepest.models.lasso.direct import suits
from steepest.models.lasso.loss import Loss
from steepest.models.lasso.packed import packs
from steepest.models.lasso.solver import loss_of, solve_with
from steepest.models.linear import fit_linear
from steepest.models.linear.chunks import Array
from steepest.models.linear.design import Design
from steepest.models.linear.least_squares import solve_least_squares
from steepest.models.linear.logistic import solve_logistic
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run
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
        fitter = _Fitter(Design(train, settings.fit_intercept, names), settings)
        for path, strengths in enumerate(grid.strengths):
            # The strongest penalty has the simplest answer, so each path is walked from there.
            order = np.argsort(-strengths, kind="stable")
            walked = list(
                fitter.walk(
                    grid.penalty(path, place, settings.penalty, fitter.design.weight) for place in order
                )
            )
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


class _Fitter:
    """Fits one set of rows under many penalties, keeping the sums that do not depend on the penalty."""

    def __init__(self, design: Design, settings: LinearSettings) -> None:
        self.design, self.settings = design, settings

    @cached_property
    def loss(self) -> Loss:
        return loss_of(Objective(self.design, self.settings), many=True)

    def walk(self, penalties: Iterable[Penalty]) -> Iterator[tuple[Layer, Result]]:
        last = None
        with self.design.threads():
            for penalty in penalties:
                result = self.fit(penalty, last).result
                last = result.x.reshape(-1, self.settings.outputs)
                yield self.design.layer(last), result

    def fit(self, penalty: Penalty, start: Array | None) -> Run:
        squared = self.settings.task == "regression"
        if penalty.l1 or penalty.positive or (penalty.l2 and self.smooth_by_loss):
            return solve_with(self.loss, penalty, self.settings, start)
        settings = replace(self.settings, penalty=penalty)
        solve = solve_least_squares if squared else solve_logistic
        return solve(Objective(self.design, settings), settings, start)

    @cached_property
    def smooth_by_loss(self) -> bool:
        """Whether the kept sums are the quicker way even with no L1 penalty."""
        if self.settings.task == "regression":
            return self.loss.summarised
        return self.settings.task == "binary" and packs(self.design) and suits(self.loss)


def refit(
    rows: Rows, settings: LinearSettings, grid: Grid, best: tuple[int, int], names: Sequence[str] = ()
) -> Fitted:
    """The fit to all the rows, under the chosen penalty."""
    penalty = grid.penalty(*best, settings.penalty, total_weight(rows) if grid.summed else 1.0)
    return fit_linear(rows, replace(settings, penalty=penalty), names=names)


def zeroing_strength(rows: Rows, settings: LinearSettings, names: Sequence[str] = ()) -> float:
    """The least L1 strength under which every coefficient is zero."""
    objective = Objective(Design(rows, settings.fit_intercept, names), settings)
    penalised = objective.scales > 0
    slopes = Loss(objective).null.gradient.reshape(objective.shape)[penalised]
    pulls = -slopes if settings.penalty.positive else np.abs(slopes)
    return float((pulls / objective.scales[penalised, None]).max(initial=0.0))
