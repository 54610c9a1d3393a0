"""A fit on orthonormal mixtures of columns that are too nearly dependent for a Hessian to be formed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.design import Design
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.passes import Layout, split
from steepest.models.linear.mean_loss import MeanLoss
from steepest.models.linear.newton.separation import separated, separated_at
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import Rank, stacked_triangle
from steepest.models.linear.run import Run, error_statistics, report_flat
from steepest.models.losses import Loss
from steepest.models.losses.base import TINY
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Block, Rows

# No row is given less than this share of the largest curvature, so that the factor has an inverse.
FAINT = 1e-18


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


def _whitened(objective: Objective, axes: Array, w: Array) -> Array:
    """Mixtures of the axes along which the Hessian is the identity, by QR, which keeps its digits."""
    triangle = objective.design.sum(_curved_triangle, objective.loss, w[:, None], axes, add=stacked_triangle)
    return axes @ np.linalg.inv(triangle / np.sqrt(objective.design.weight))


def _curved_triangle(chunk: Chunk, loss: Loss, coefficients: Array, axes: Array) -> Array:
    curvatures = np.abs(chunk.terms(loss, chunk.scores(coefficients))[1][0])
    roots = np.sqrt(chunk.weigh(curvatures + FAINT * curvatures.max()))
    return stacked_triangle((axes.T @ tile * roots[span]).T for span, tile in chunk.tiles(4 * len(axes)))


def solve_rotated(
    objective: Objective, settings: LinearSettings, rank: Rank, solve: Any, reached: Array | None = None
) -> Run:
    """If the curvature at a point that was ``reached`` is what hides a direction, that sets the mixtures."""
    design, whole, (size, outputs) = objective.design, objective.mean_loss, objective.shape
    axes = rank.factor.axes
    if not objective.intercept:
        # The fixed intercept was set apart with an axis of its own.
        axes = axes @ np.linalg.svd(axes[-1:])[2][1:].T
        axes[-1] = 0.0
    if reached is not None and outputs == 1:
        axes = _whitened(objective, axes[:, axes.any(axis=0)], reached)
    _, roots, spin = np.linalg.svd(np.sqrt(objective.ridge)[:, None] * axes, full_matrices=False)
    turn = axes @ spin.T
    penalty = Penalty(l2=1.0, scales=roots) if objective.penalised else Penalty()
    rotated = Design(Rotated(design.rows, design.centre, turn), centred=False, outputs=outputs)
    rotated.mixed = True
    # The intercept is now a mixture too, so the start is the null model, or the last point, in mixtures.
    first = (whole.null if reached is None or outputs > 1 else reached).reshape(size, outputs)
    lengths = np.linalg.norm(turn, axis=0).clip(TINY)
    start = np.vstack([np.linalg.lstsq(turn / lengths, first)[0] / lengths[:, None], np.zeros(outputs)])
    inner = MeanLoss(rotated, objective.loss, False, whole.classes)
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
    if not (objective.penalised or objective.loss.of_residual):
        verdict = separated_at(objective, end := result.x.reshape(size, -1), rank.factor.flat)
        if verdict or result.status is Status.UNBOUNDED:
            result.status, result.message, result.variables, _ = verdict or separated(
                objective, end, exact=False
            )
            answer.statistics = {}
    report_flat(result, objective, rank.factor.flat)
    if answer.statistics:
        inverse = back(answer.statistics["inverse_factor"].T).T * np.sqrt(design.weight)
        answer.statistics = error_statistics(objective, rank.factor._replace(axes=inverse), rank.factor.flat)
    return answer
