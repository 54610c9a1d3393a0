"""Logistic regression, for two classes or more."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.linear.chunks import Array, Chunk
from steepest.models.linear.design import Design, split
from steepest.models.linear.dual import dual_start
from steepest.models.linear.factor import least_norm
from steepest.models.linear.geometry import ILL_CONDITIONED, Geometry, measure_geometry
from steepest.models.linear.hessians import MAX_HESSIAN
from steepest.models.linear.judge import Certifier
from steepest.models.linear.metric import Kind, Metric
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, error_statistics, report_flat, run
from steepest.models.linear.separation import SeparationJudge, separated
from steepest.models.linear.steps import DiscriminantStep, NewtonStep
from steepest.models.linear.sums import column_moments
from steepest.models.losses import SOFTMAX
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Block, Rows

# Tall data starts from a fit to one row in this many, if that leaves enough rows for each coefficient.
THINNING = 32
ROWS_TO_START = 20
START_TOL = 1e-4


def solve_logistic(
    objective: Objective, settings: LinearSettings, start: Array | None, geometry: Geometry | None = None
) -> Run:
    design = objective.design
    if not objective.penalised and design.width < MAX_HESSIAN:
        geometry = measure_geometry(objective)
    if geometry is not None and geometry.triangle is not None:
        return _solve_rotated(objective, settings, geometry)
    metric = Metric(objective, geometry.factor.flat if geometry and geometry.factor.flat.size else None)
    here, baseline = _first_point(objective, settings, metric, start)
    judge = (Certifier if objective.penalised else SeparationJudge)(metric, settings.tol, baseline)
    step = DiscriminantStep() if objective.shape[1] == 1 and not here.w[:-1].any() else NewtonStep()
    answer = run(here, metric, step, judge, settings)
    if metric.factor is None:
        return answer
    if (
        geometry is None
        and metric.factor.inflation > ILL_CONDITIONED
        and not isinstance(design.rows, Rotated)
    ):
        # The penalty is too weak to make up for collinear columns, if those are the cause.
        geometry = measure_geometry(objective)
        if geometry.triangle is not None or geometry.factor.flat.size:
            return solve_logistic(objective, settings, answer.result.x.reshape(objective.shape), geometry)
    elif geometry is not None and not objective.penalised:
        report_flat(answer.result, objective, geometry.factor.flat)
        if metric.kind is Kind.FULL and answer.result.status is not Status.UNBOUNDED:
            axes = metric.factor.axes.reshape(*objective.shape, -1)
            if objective.loss == SOFTMAX:
                axes = axes - axes.mean(axis=1, keepdims=True)
            factor = metric.factor._replace(axes=axes.reshape(len(metric.factor.axes), -1))
            answer.statistics = error_statistics(objective, factor, geometry.factor.flat)
    return answer


def _first_point(
    objective: Objective, settings: LinearSettings, metric: Metric, start: Array | None
) -> tuple[Any, float]:
    """Where to begin, and the objective of the best model with no columns."""
    null, baseline = null_model(objective)
    if start is None:
        start = _fit_to_sample(objective, settings)
    metric.begin(from_nothing=start is None)
    if start is None and metric.wanted is Kind.DIAGONAL:
        start = dual_start(objective, null)
    if start is not None:
        if objective.loss == SOFTMAX:
            start = start - start.mean(axis=1, keepdims=True)
        if metric.flat is not None:
            start = least_norm(start, metric.flat, objective.scales)
        # A start that is worse than knowing nothing may be where the curvature has vanished.
        if (here := objective.evaluate(start.ravel())).value <= baseline:
            return objective.checked(here), baseline
        metric.begin()
    return objective.checked(objective.evaluate(null.ravel())), baseline


def null_model(objective: Objective) -> tuple[Array, float]:
    null, outputs = np.zeros(objective.shape), objective.shape[1]
    shares = objective.design.sum(_class_weights, max(outputs, 2)) / objective.design.weight
    if not objective.intercept:
        return null, float(np.log(len(shares)))
    logs = np.log(np.maximum(shares, 1e-16))
    null[-1] = logs - logs.mean() if outputs > 1 else logs[1] - logs[0]
    return null, float(-shares @ logs)


def _class_weights(chunk: Chunk, classes: int) -> Array:
    if classes == 2:
        positive = chunk.y[0] @ chunk.weights if chunk.weighted else chunk.y.sum()
        return np.array([(chunk.weights.sum() if chunk.weighted else chunk.y.size) - positive, positive])
    return np.bincount(chunk.y[0].astype(np.intp), chunk.weights, classes)


def _fit_to_sample(objective: Objective, settings: LinearSettings) -> Array | None:
    design, count = objective.design, objective.design.count // THINNING
    if not isinstance(design.rows, Block) or count < max(ROWS_TO_START * math.prod(objective.shape), 4000):
        return None
    block = design.sample(count)
    try:
        sample = Design(block, objective.intercept)
        variance = column_moments(sample).variance
    except ValueError:
        return None  # The pass over all the rows will name the fault, if the fault is not just the sample's.
    # Few rows need a stronger penalty, or a rare level's coefficient would run away.
    scales = np.sqrt(objective.ridge[:-1] + np.where(variance > 0, variance, 1.0) / count)
    rough = replace(settings, penalty=Penalty(l2=1.0, scales=scales), tol=START_TOL, max_iter=30, trace=False)
    answer = solve_logistic(Objective(sample, rough), rough, None)
    return design.coefficients(sample.layer(answer.result.x.reshape(objective.shape)))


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
    parts = [chunk.scores(turn).T for chunk in split(block, centre, 1.0, False)]
    return task(Block(np.vstack([np.empty((0, turn.shape[1])), *parts]), block.y, block.weights), *args)


def _solve_rotated(objective: Objective, settings: LinearSettings, geometry: Geometry) -> Run:
    """Fit on orthonormal mixtures of columns that are too nearly dependent for a Hessian to be formed."""
    design, (size, outputs) = objective.design, objective.shape
    axes = geometry.factor.axes
    if not objective.intercept:
        # The fixed intercept was set apart with an axis of its own.
        axes = axes @ np.linalg.svd(axes[-1:])[2][1:].T
        axes[-1] = 0.0
    _, roots, spin = np.linalg.svd(np.sqrt(objective.ridge)[:, None] * axes, full_matrices=False)
    turn = axes @ spin.T
    penalty = Penalty(l2=1.0, scales=roots) if objective.penalised else Penalty()
    inner = replace(settings, penalty=penalty, fit_intercept=False)
    rotated = Design(Rotated(design.rows, design.centre, turn), centred=False)
    answer = solve_logistic(Objective(rotated, inner), inner, None)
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
        spreads = np.sqrt(geometry.gram.diagonal()[: size - 1])
        verdict = separated(design, result.x.reshape(size, -1), spreads)
        result.message, result.variables = verdict.message, verdict.variables
    report_flat(result, objective, geometry.factor.flat)
    if answer.statistics:
        inverse = back(answer.statistics["inverse_factor"].T).T * np.sqrt(design.weight)
        answer.statistics = error_statistics(
            objective, geometry.factor._replace(axes=inverse), geometry.factor.flat
        )
    return answer
