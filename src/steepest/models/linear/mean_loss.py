"""The weighted mean loss as a function of the coefficients. Every solver reaches its loss through here."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steepest.descent.line import Vector
from steepest.models.design import Design
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.design import Moments
from steepest.models.linear.curvature import Request, hessian_of
from steepest.models.linear.null import Constant, constant_means, null_intercept, target_means
from steepest.models.losses import Loss, loss_for
from steepest.models.losses.base import TINY
from steepest.models.losses.softmax import ABSENT
from steepest.models.settings import LinearSettings
from steepest.tables.mapped import mapped
from steepest.tables.rows import Block, Rows

# A fall in the logarithm of a row's curvature that leaves a quadratic model believable.
STEADY = 0.5
# A row with less than this share of the usual curvature has none to lose.
SATURATED = 1e-34


class MeanLoss:
    """Its arguments are flattened coefficients about the design's centre.

    It does not depend on the penalty, so one serves a whole path.
    """

    def __init__(self, design: Design, loss: Loss, intercept: bool = True, classes: bool = False) -> None:
        """``classes`` says that each target is the index of a class."""
        self.design, self.loss, self.intercept, self.classes = design, loss, intercept, classes
        self.shape = design.width + 1, design.outputs
        self.unit_scales = np.zeros(design.width + 1)
        """A penalty's usual ``scales``: 1 for each column, and 0 for the intercept."""
        self.unit_scales[:-1] = 1.0
        self.kept: tuple[Vector | None, Any] = None, None
        """A point, and each chunk's curvatures there."""

    @classmethod
    def of(cls, rows: Rows, settings: LinearSettings, names: Sequence[str] = ()) -> Self:
        loss = loss_for(settings.task, settings.loss)
        if settings.outputs > 1 and not (loss.quadratic or loss.coupled):
            raise ValueError(f"The {loss.title} loss takes one target. Fit one model for each.")
        if loss.of_residual:
            rows = mapped(rows, _without_offset)
        design = Design(rows, settings.fit_intercept, names, settings.outputs)
        design.memory = settings.memory
        if loss.of_residual:
            design.centre_targets()
        if design.offset and loss.coupled:
            raise ValueError("An offset adds to one score, so it does not suit more than two classes.")
        return cls(design, loss, settings.fit_intercept, settings.task != "regression")

    def on(self, design: Design) -> Self:
        """The same loss on a copy of some of the columns."""
        other = type(self)(design, self.loss, self.intercept, self.classes)
        vars(other).update({name: vars(self)[name] for name in ("means", "at_null") if name in vars(self)})
        return other

    def under(self, loss: Loss, size: float, start: Vector) -> Self:
        """Another loss of about this size, for a fit that has a good start and so needs no null model."""
        other = type(self)(self.design, loss, self.intercept)
        other.null = start
        other.at_null = Constant(math.inf, 0.0, float(loss.terms(0.0, 0.0)[2]) / 2, size)
        return other

    @cached_property
    def means(self) -> Array:
        return target_means(self.design, self.loss)

    @cached_property
    def null(self) -> Vector:
        """The best model with no columns; with an offset or an unusual loss, one close to it."""
        null = np.zeros(self.shape)
        if self.intercept and self.classes and not (self.loss.coupled or self.design.offset):
            share = float(self.means[0])
            null[-1] = math.log(max(share, ABSENT) / max(1 - share, ABSENT))
        elif self.intercept:
            null[-1] = null_intercept(self.design, self.loss, self.means)
        return null.ravel()

    @cached_property
    def at_null(self) -> Constant:
        shares = None
        if self.classes and not self.design.offset:
            shares = self.means[:-1] if self.loss.coupled else np.array([1 - self.means[0], self.means[0]])
        return constant_means(self.design, self.loss, self.null[-self.shape[1] :], shares)

    @property
    def usual_curvature(self) -> float:
        """About that of each score, for a metric that knows nothing else."""
        if self.loss.quadratic or self.classes:
            return 1.0 if self.loss.quadratic else 0.25 / self.shape[1]
        return self.at_null.curvature or 1.0

    def sums(self, w: Vector, request: Request | None = None) -> tuple[float, Vector, Array | None]:
        """One pass: the value, the gradient and, on request, the Hessian."""
        value, gradient, hessian = self.design.sum(
            _sums, self.loss, w.reshape(self.shape), request, order=self._order(request)
        )
        if hessian is not None:
            hessian /= self.design.weight
        return float(value) / self.design.weight, gradient.ravel() / self.design.weight, hessian

    def _order(self, request: Request | None) -> int:
        if request is None or request.working is not None:
            return 0 if request is None else len(request.working)  # type: ignore[arg-type]
        return self.shape[0] * (1 if request.shared else self.shape[1])

    def sums_keeping(self, w: Vector, floor: float = 0.0) -> tuple[float, Vector]:
        """As ``sums``. Rows in memory keep their curvatures, for what is asked of this point next."""
        if self.loss.quadratic or not self.design.in_memory:
            return self.sums(w)[:2]
        value, gradient, kept = self.design.sum(_sums_keeping, self.loss, w.reshape(self.shape), floor)
        self.kept = w, dict(kept)
        return float(value) / self.design.weight, gradient.ravel() / self.design.weight

    def at(self, w: Vector, task: Any, *args: Any, floor: float = 0.0, order: int = 0) -> Any:
        """The sum of ``task(chunk, loss, curvatures, *args)``, with the curvatures at ``w``."""
        kept = self.kept[1] if self.kept[0] is w else None
        return self.design.sum(
            _with_curvatures, self.loss, w.reshape(self.shape), floor, kept, task, args, order=order
        )

    def hessian(self, w: Vector, request: Request) -> Array:
        return (
            self.at(w, _hessian, request, floor=request.floor, order=self._order(request))
            / self.design.weight
        )

    def times(self, w: Vector, v: Vector, floor: float = 0.0) -> Vector:
        """The Hessian at ``w`` times ``v``."""
        if self.loss.quadratic:
            return self.design.sum(_gram_times, v.reshape(self.shape)).ravel() / self.design.weight
        return self.at(w, _times, v.reshape(self.shape), floor=floor).ravel() / self.design.weight

    def diagonal(self, w: Vector, floor: float = 0.0) -> Vector:
        return self.at(w, _diagonal, floor=floor).ravel() / self.design.weight

    def row_curvatures(self, w: Vector, floor: float = 0.0) -> Vector:
        """For one output: each row's part in the mean curvature."""
        return np.hstack(self.at(w, _row_curvatures, floor=floor)) / self.design.weight

    def curved_moments(self, w: Vector, floor: float = 0.0) -> tuple[float, Moments]:
        """The mean curvature, and the columns' moments with each row weighted by its own."""
        total, sums, squares = self.at(w, _curved_sums, floor=floor)
        return total / self.design.weight + TINY, self.design.moments_from(total + TINY, sums, squares)

    def steady(
        self, anchor: Vector, w: Vector, step: Vector, room: float = STEADY, signed: bool = True
    ) -> bool:
        """Whether the curvature that was measured at ``anchor`` holds at ``w`` and through Newton's step.

        An outlier's curvature can hide all that the other rows say of its column, and then vanish. ``room``
        is how far its logarithm may have fallen at ``w``. Unless ``signed``, it may nowhere be negative.
        """
        moves = [step] if anchor is w else [step, w - anchor]
        columns = np.hstack([move.reshape(self.shape) for move in moves])
        limits = room, SATURATED * self.usual_curvature, signed
        return not self.design.sum(_count_unsteady, self.loss, anchor.reshape(self.shape), columns, *limits)


def unsteady(room: float, in_step: Any, before: Any = 0.0) -> Any:
    """Given how far the curvature's logarithm falls. Less curvature would make the true step longer."""
    return (before > room) | (in_step > STEADY * np.exp(-before))


def _without_offset(block: Block) -> Block:
    return block if block.offset is None else replace(block, y=(block.y.T - block.offset).T, offset=None)


def _sums(chunk: Chunk, loss: Loss, coefficients: Array, request: Request | None) -> tuple[Any, ...]:
    if request is None:
        return *chunk.sweep(loss, coefficients)[:2], None
    if request.probes is None and not loss.coupled:
        return chunk.newton_sums(loss, coefficients, request.floor)
    value, gradient, curvatures, probed = chunk.sweep(
        loss, coefficients, "curvatures", request.floor, request.probes
    )
    return value, gradient, hessian_of(chunk, loss, curvatures, probed, request)


def _sums_keeping(chunk: Chunk, loss: Loss, coefficients: Array, floor: float) -> tuple[Any, ...]:
    value, gradient, curvatures, _ = chunk.sweep(loss, coefficients, "curvatures", floor)
    return value, gradient, [(chunk, curvatures)]


def _with_curvatures(
    chunk: Chunk, loss: Loss, coefficients: Array, floor: float, kept: Any, task: Any, args: Any
) -> Any:
    if kept is not None or loss.quadratic:
        return task(chunk, loss, np.ones(chunk.y.shape) if kept is None else kept[chunk], *args)
    return task(chunk, loss, chunk.terms(loss, chunk.scores(coefficients), floor)[1], *args)


def _hessian(chunk: Chunk, loss: Loss, curvatures: Array, request: Request) -> Array:
    probed = None if request.probes is None else chunk.scores(request.probes)
    return hessian_of(chunk, loss, curvatures, probed, request)


def _gram_times(chunk: Chunk, v: Array) -> Array:
    return chunk.combine(chunk.weigh(chunk.scores(v)))


def _times(chunk: Chunk, loss: Loss, curvatures: Array, v: Array) -> Array:
    return chunk.combine(chunk.weigh(loss.hessian_times(curvatures, chunk.scores(v))))


def _diagonal(chunk: Chunk, loss: Loss, curvatures: Array) -> Array:
    rows = chunk.weigh(np.maximum(loss.diagonal(curvatures), 0.0))
    return np.transpose([np.append(chunk.squares(row), row.sum()) for row in rows])


def _row_curvatures(chunk: Chunk, loss: Loss, curvatures: Array) -> list[Array]:
    return [chunk.weigh(np.maximum(curvatures[0], 0.0))]


def _curved_sums(chunk: Chunk, loss: Loss, curvatures: Array) -> tuple[Any, ...]:
    weights = chunk.weigh(np.maximum(loss.diagonal(curvatures), 0.0).mean(axis=0))
    return weights.sum(), *chunk.moments(weights)


def _count_unsteady(
    chunk: Chunk, loss: Loss, anchor: Array, moves: Array, room: float, least: float, signed: bool
) -> int:
    shifts = np.split(chunk.scores(moves), moves.shape[1] // anchor.shape[1])
    if loss.drift < math.inf and not unsteady(room, *(loss.drift * max(s.max(), -s.min()) for s in shifts)):
        return 0
    start = chunk.scores(anchor)
    here = start + shifts[1] if len(shifts) > 1 else start
    first, now, last = (chunk.terms(loss, at.copy())[1] for at in (start, here, here + shifts[0]))
    falls = (np.log(a / np.maximum(b, 0.0)) for a, b in ((now, last), (first, now)))
    faults = (first > least) & unsteady(room, *falls) | ((now < 0) & (not signed))
    return int(np.count_nonzero(chunk.weigh(faults)))
