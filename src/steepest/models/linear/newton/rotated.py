"""A fit on orthonormal mixtures of columns that are too nearly dependent for a Hessian to be formed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.design import Design
from steepest.models.design.chunks import Array
from steepest.models.design.passes import Layout, split
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.newton.separation import separated
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import Rank
from steepest.models.linear.run import Run, error_statistics, report_flat
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Block, Rows


@dataclass(frozen=True)
class Rotated:
    """Rows whose centred columns are mixed by ``turn``, a block at a time."""

    rows: Rows
    centre: Array
    turn: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.turn.shape[1]

    def map(self, task: Callable[..., Any], *args: Any) -> Iterator[Any]:
        return self.rows.map(_on_rotated, self.centre, self.turn, task, args)


def _on_rotated(block: Block, centre: Array, turn: Array, task: Callable[..., Any], args: Any) -> Any:
    parts = [chunk.scores(turn).T for chunk in split(block, Layout(centre))]
    return task(replace(block, X=np.vstack([np.empty((0, turn.shape[1])), *parts])), *args)


def solve_rotated(objective: Objective, settings: LinearSettings, rank: Rank, solve: Any) -> Run:
    design, whole, (size, outputs) = objective.design, objective.mean_loss, objective.shape
    axes = rank.factor.axes
    if not objective.intercept:
        # The fixed intercept was set apart with an axis of its own.
        axes = axes @ np.linalg.svd(axes[-1:])[2][1:].T
        axes[-1] = 0.0
    _, roots, spin = np.linalg.svd(np.sqrt(objective.ridge)[:, None] * axes, full_matrices=False)
    turn = axes @ spin.T
    penalty = Penalty(l2=1.0, scales=roots) if objective.penalised else Penalty()
    rotated = Design(Rotated(design.rows, design.centre, turn), centred=False, outputs=outputs)
    # The intercept is now a mixture too, and the fit starts where that gives the null model.
    null = np.linalg.lstsq(turn, whole.null.reshape(size, outputs))[0]
    start = None if whole.classes else np.vstack([null, np.zeros(outputs)])
    inner = MeanLoss(rotated, objective.loss, False, whole.classes)
    if not whole.classes:
        inner.at_null = whole.at_null._replace(value=np.inf)
    answer = solve(Objective(inner, penalty), settings, start)
    result = answer.result

    def back(w: Array) -> Array:
        return (turn @ w.reshape(*w.shape[:-1], -1, outputs)[..., :-1, :]).reshape(*w.shape[:-1], -1)

    result.x, answer.snapshots = back(result.x), {step: back(w) for step, w in answer.snapshots.items()}
    objective.request = None
    result.jac = objective.evaluate(result.x).gradient
    if result.trace is not None:
        result.trace.x = back(result.trace.x)
        result.trace.jac = np.array([objective.evaluate(w).gradient for w in result.trace.x])
    if result.status is Status.UNBOUNDED:
        verdict = separated(objective, result.x.reshape(size, -1), exact=False)
        result.message, result.variables = verdict.message, verdict.variables
    report_flat(result, objective, rank.factor.flat)
    if answer.statistics:
        inverse = back(answer.statistics["inverse_factor"].T).T * np.sqrt(design.weight)
        answer.statistics = error_statistics(objective, rank.factor._replace(axes=inverse), rank.factor.flat)
    return answer
