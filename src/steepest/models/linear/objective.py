"""The objective of a linear model: the weighted mean loss plus the L2 penalty."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steepest.descent.line import Point, Problem, Vector
from steepest.models.linear.chunks import Array, Chunk, DenseChunk
from steepest.models.linear.design import Design
from steepest.models.linear.sums import (
    Moments,
    class_probabilities,
    column_moments,
    hessian,
    loss_sums,
    product_sums,
    slope_sizes,
)
from steepest.models.losses import LOSSES
from steepest.models.settings import LinearSettings


class Request(NamedTuple):
    """Asks a pass for the Hessian too."""

    shared: bool = False
    """One matrix for all outputs, from their mean curvature."""
    share: float = 1.0
    """About this share of the rows is drawn; 1 takes them all."""
    probes: Array | None = None
    """Random directions, scaled so that a row's leverage along them is 1 on average."""
    doubt: float = 0.0
    """The least probability at which a row's own class is counted."""
    seed: int = 0


class Position(Point):
    """A point that may carry the mean loss's Hessian, or each row's weighted slopes."""

    hessian: Array | None = None
    slopes: Array | None = None


class Objective(Problem):
    """A function of the flattened coefficients about the design's centre."""

    def __init__(self, design: Design, settings: LinearSettings) -> None:
        self.design, self.loss = design, LOSSES[settings.task]
        self.shape = (design.width + 1, settings.outputs)
        self.intercept, self.penalised = settings.fit_intercept, settings.penalty.l2 > 0
        self.scales = np.zeros(design.width + 1)
        self.scales[:-1] = 1.0 if settings.penalty.scales is None else settings.penalty.scales
        self.ridge = settings.penalty.l2 * self.scales**2
        """The penalty's curvature for each row of the coefficients."""
        self.request: Request | None = None

    @cached_property
    def moments(self) -> Moments:
        return column_moments(self.design)

    def evaluate(self, w: Vector) -> Position:
        self.calls += 1
        request, self.request = self.request, None
        value, gradient, curvature = self.design.sum(_sums, self.loss, w.reshape(self.shape), request)
        point = self.position(w, value, gradient)
        if curvature is not None:
            point.hessian = curvature / self.design.weight
        return point

    def position(self, w: Vector, loss: float, gradient: Array) -> Position:
        """The point at ``w``, given the sums of the loss and of its gradient there."""
        value, gradient = float(loss) / self.design.weight, gradient / self.design.weight
        if self.penalised:
            pull = self.ridge[:, None] * w.reshape(self.shape)
            value += 0.5 * float(pull.ravel() @ w)
            gradient += pull
        if not self.intercept:
            gradient[-1] = 0.0
        return Position(self, w, value, gradient.ravel())

    def hessian_times(self, w: Vector, v: Vector) -> Vector:
        sums = self.design.sum(product_sums, self.loss, w.reshape(self.shape), v.reshape(self.shape))
        # The penalty's gradient is linear, so at ``v`` it is its part of the product.
        return self.position(v, 0.0, sums).gradient

    def checked(self, start: Position) -> Position:
        """The first pass doubles as the check for NaN and infinity."""
        total = start.value + start.gradient.sum() + (0.0 if start.hessian is None else start.hessian.trace())
        if not math.isfinite(total):
            self.design.refuse_not_finite()
        return start

    def with_penalty(self, curvature: Array) -> Array:
        """Make the mean loss's Hessian the objective's, in place. A fixed intercept is set apart."""
        size = len(curvature)
        repeats = size // len(self.ridge)
        curvature.flat[:: size + 1] += self.ridge.repeat(repeats)
        if not self.intercept:
            curvature[-repeats:] = curvature[:, -repeats:] = 0.0
            curvature[-repeats:, -repeats:] = np.eye(repeats)
        return curvature


def _sums(chunk: Chunk, loss: int, coefficients: Array, request: Request | None) -> tuple:
    if request is None:
        return *loss_sums(chunk, loss, coefficients), None
    value, gradient, scores = chunk.sweep(loss, coefficients, request.probes)
    outputs = coefficients.shape[1]
    sizes, weights = slope_sizes(chunk, scores[:outputs]), chunk.weights if chunk.weighted else None
    if request.doubt:
        # A row that is confidently wrong has a slope but no curvature, and would send the step far too far.
        np.minimum(sizes, 1 - request.doubt, out=sizes)
    if request.probes is not None and isinstance(chunk, DenseChunk):
        index, weights = draw(chunk, row_leverages(chunk, sizes, scores[outputs:]), request)
        chunk, sizes = chunk.take(index), sizes[:, index]
    if not request.shared:
        return value, gradient, hessian(chunk, loss, sizes, weights)
    curvature = (sizes * (1 - sizes)).mean(axis=0)
    return value, gradient, chunk.gram(curvature if weights is None else curvature * weights)


def row_leverages(chunk: Chunk, sizes: Array, probed: Array) -> Array:
    """Each row's curvature along the probes: an estimate of its part in the Hessian, in that one's metric."""
    if len(sizes) == 1:
        return np.einsum("ri,ri->i", probed, probed) * sizes[0] * (1 - sizes[0])
    probabilities, probed = class_probabilities(chunk, sizes), probed.reshape(len(sizes), -1, sizes.shape[1])
    probed -= np.einsum("ki,kri->ri", probabilities, probed) / probabilities.sum(axis=0)
    return np.einsum("ki,kri,kri->i", probabilities, probed, probed)


def draw(chunk: Chunk, leverages: Array, request: Request) -> tuple[Array, Array]:
    """Rows, and weights that make their Hessian an unbiased estimate of all the rows'.

    A row's chance is in proportion to its leverage. So the few rows of a rare level, which a uniform sample
    would miss, are nearly always drawn, and so is any row that the last sample wrongly left out.
    """
    chances = leverages * chunk.weights if chunk.weighted else leverages
    # Curvature falls as a fit sharpens, and the older metric of the probes would then draw too few.
    chances *= request.share / min(chances.mean(), 1.0)
    index = np.flatnonzero(np.random.default_rng(request.seed).random(len(chances)) < chances)
    weights = 1 / np.minimum(chances[index], 1.0)
    return index, weights * chunk.weights[index] if chunk.weighted else weights
