"""A linear model's loss as a function of its coefficients, and plain gradient descent on it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.rates import round_down
from steepest.models.fitted import Fitted, Layer
from steepest.models.losses import Loss, Quantile
from steepest.report.model.sample import Sample, loss_of
from steepest.tables.rows import Block, Rows

# The pictures evaluate the loss thousands of times, so it is taken on this many rows.
MOST_ROWS = 4_000
# A step of this share of 1/L covers that share of the way in the steepest direction, slowly enough to watch.
STRIDE = 0.4
MOST_STEPS = 300
# Two fits look alike once their scores differ by this share of the scores' spread.
ALIKE = 0.005


def is_smooth(fitted: Fitted) -> bool:
    """Whether it is a linear model of one output, whose objective is known and has a gradient everywhere."""
    kinked = fitted.penalty.l1 or fitted.penalty.positive or isinstance(loss_of(fitted), Quantile)
    single = len(fitted.layers) == 1 and len(fitted.layers[0].bias) == 1
    return single and not (kinked or held_finite(fitted))


def held_finite(fitted: Fitted) -> bool:
    """Whether separated coefficients were drawn back after the run, by a penalty that is not recorded."""
    return "separation" in fitted.notes and "runaway" in fitted.statistics and not fitted.penalty.l2


def mean_loss(rows: Rows, loss: Loss, layer: Layer) -> tuple[float, Vector]:
    """The weighted mean loss, and its gradient by the weights and then the intercept."""
    weight, value, gradient = map(sum, zip(*rows.map(_sums, loss, layer), strict=True))
    return value / weight, np.ravel(gradient) / weight


def _sums(block: Block, loss: Loss, layer: Layer) -> tuple[Any, Any, Any]:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    with np.errstate(all="ignore"):
        scores = (block.X @ layer.weights + layer.bias).T + (0 if block.offset is None else block.offset)
        values, slopes, _ = loss.terms(scores, np.atleast_2d(block.y.T))
        slopes = (slopes * weights).T
        return (
            weights.sum(),
            float(np.sum(values @ weights)),
            np.vstack([block.X.T @ slopes, slopes.sum(axis=0)]),
        )


class Objective:
    """The value and gradient at a flat vector of the weights and, if it is fitted, the intercept.

    On a sample of the rows, a linear term makes both exact at the model, so its minimum stays a minimum.
    """

    def __init__(self, fitted: Fitted, training: Sample) -> None:
        self.loss, self.sample = loss_of(fitted), training.thinned(MOST_ROWS)
        rows, penalty, inputs = self.sample.rows, fitted.penalty, len(fitted.column_names)
        self.size = inputs + fitted.fit_intercept
        self.X = np.column_stack([rows.X, np.ones(len(rows.y))])[:, : self.size]
        self.offset = 0.0 if rows.offset is None else rows.offset
        self.weights = self.sample.weights / self.sample.weights.sum()
        self.ridge = np.zeros(self.size)
        self.ridge[:inputs] = penalty.l2 * (1 if penalty.scales is None else penalty.scales**2)
        self.inputs, self.end = inputs, self.flatten(fitted.layers[0])
        self.lift, self.tilt = 0.0, np.zeros(self.size)
        self.sampled = len(rows.y) < training.total
        if self.sampled and fitted.rows is not None:
            value, gradient = mean_loss(fitted.rows, self.loss, fitted.layers[0])
            ours = mean_loss(rows, self.loss, fitted.layers[0])
            # A run that blew up has no minimum to keep.
            if fitted.result.success:
                self.lift, self.tilt = value - ours[0], (gradient - ours[1])[: self.size]

    def flatten(self, layer: Layer) -> Vector:
        return np.vstack(layer).ravel()[: self.size]

    def layer(self, w: Vector) -> Layer:
        return Layer(w[: self.inputs, None], np.append(w, 0.0)[[self.inputs]])

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        with np.errstate(all="ignore"):
            values, slopes, _ = self.loss.terms(self.X @ w + self.offset, self.sample.rows.y)
            value = self.weights @ values + self.ridge @ w**2 / 2 + self.lift + self.tilt @ (w - self.end)
            return float(value), (self.weights * slopes) @ self.X + self.ridge * w + self.tilt

    def hessian(self, w: Vector) -> Vector:
        curvatures = self.loss.terms(self.X @ w + self.offset, self.sample.rows.y)[2]
        return self.X.T * (self.weights * curvatures) @ self.X + np.diag(self.ridge)


@dataclass
class PlainDescent:
    """``w ← w − η∇f`` from a level fit, to set beside a method that needs only a step or a few."""

    rate: float
    standardised: bool
    """Whether the steps were taken on columns of mean 0 and standard deviation 1."""
    arrived: bool
    stages: list[Fitted]
    losses: list[float]


def plain_descent(fitted: Fitted, objective: Objective) -> PlainDescent | None:
    """In the data's own units if that arrives in time, else on standardised columns."""
    X, weights, inputs = objective.X, objective.weights, objective.inputs
    centres = weights @ X * fitted.fit_intercept
    centres[inputs:] = 0
    spreads = np.sqrt(weights @ (X - centres) ** 2)
    # Its columns are the coefficients' moves for a unit move of the standardised ones.
    standard = np.eye(objective.size)
    standard[inputs:] -= centres
    standard /= np.where(spreads > 0, spreads, 1)
    own = _descend(fitted, objective, np.eye(objective.size))
    if own and own.arrived:
        return own
    scaled = _descend(fitted, objective, standard)
    return scaled and replace(scaled, standardised=True)


def _descend(fitted: Fitted, objective: Objective, basis: Vector) -> PlainDescent | None:
    goal, weights = objective.X @ objective.end, objective.weights
    w = np.zeros(objective.size)
    w[objective.inputs :] = weights @ goal
    curvature = max(np.linalg.norm(basis.T @ objective.hessian(at) @ basis, 2) for at in (w, objective.end))

    def distance(w: Vector) -> float:
        return float(np.sqrt(weights @ (objective.X @ w - goal) ** 2))

    if not (0 < curvature < np.inf and (near := ALIKE * distance(w)) > 0):
        return None
    rate, stages, losses = round_down(STRIDE / curvature), [], []
    for _ in range(MOST_STEPS + 1):
        value, gradient = objective(w)
        stages.append(replace(fitted, layers=[objective.layer(w)], rows=None))
        losses.append(value)
        if arrived := distance(w) <= near:
            break
        w = w - rate * basis @ (basis.T @ gradient)
    return PlainDescent(rate, False, arrived, stages, losses) if np.isfinite(losses).all() else None
