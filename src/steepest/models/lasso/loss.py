"""The sums over the rows that the solver needs, each by the cheapest route that is exact enough."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.lasso import curvature
from steepest.models.lasso.cholesky import Cholesky, Indices
from steepest.models.lasso.columns import Columns
from steepest.models.lasso.conjugate import Products
from steepest.models.lasso.light import add, dot, light_kernel
from steepest.models.lasso.narrowing import NARROW, narrowed
from steepest.models.linear.chunks import Array, Chunk
from steepest.models.linear.design import Design
from steepest.models.linear.hessians import ALWAYS_EXACT, ENTRY_COST, PROBES, ROWS_PER_COEFFICIENT
from steepest.models.linear.logistic import null_model
from steepest.models.linear.objective import Objective, Request
from steepest.models.linear.sums import column_moments, gram_sums, loss_sums
from steepest.models.losses import LOGISTIC, SQUARED, logistic
from steepest.models.prediction import PROBABILITIES
from steepest.tables.rows import Block

# A Gram matrix up to this many columns costs no more than the passes that a working set would take.
CHEAP_GRAM = 200
# For the log-loss it serves only the first step, in place of three passes.
FIRST_GRAM = 64
# For a whole path, or rows that are slow to read, one up to this many does.
REUSED_GRAM = 2000
# A path repays it even with this many times as many columns as rows.
PATH_ASPECT = 16
# Up to this many rows times coefficients, an exact Hessian at every step costs less than any shortcut.
TINY = 2**15
# While no log-odds move by more than this, curvature changes little and a quadratic model can be believed.
STEADY = 0.5
# The share of the rows that a sampled Hessian draws at least, since fewer would save little.
LEAST_SHARE = 1 / 16
# A Hessian costs as much as one sweep for each fifteen columns, unless the rows are many enough to sample.
MANY_COLUMNS, ROWS_A_COLUMN = 300, 8


class Loss:
    """The weighted mean loss, as a function of the flattened coefficients about the design's centre.

    It does not depend on the penalty, so one serves a whole path; ``many`` says that it will.
    """

    def __init__(self, objective: Objective, many: bool = False, spreads: Vector | None = None) -> None:
        self.design = self.view = design = objective.design
        self.many = many
        self.kind, self.shape, self.intercept = objective.loss, objective.shape, objective.intercept
        self.columns: Indices | None = None
        """The design's columns that ``view`` holds, and then the intercept's; None for all of them."""
        self.errors: curvature.Errors = None if design.chunks is None else {}
        self.swept: Vector | None = None
        self.gram: Array | None = None
        """Of the design and then the centred targets, as weighted means."""
        self.known: tuple[Indices, Array] = np.empty(0, np.intp), np.empty((0, 0))
        self.spreads = self.measure(spreads)
        self.summarised = self.gram is not None and self.kind == SQUARED
        """Whether the Gram matrix can stand in for the rows."""
        self.tiny = design.count * self.shape[0] * self.shape[1] <= TINY
        self.null = self._null(objective)
        """The best model with no columns."""

    def measure(self, spreads: Vector | None) -> Vector:
        """Take the sums that every step will use, and return the columns' spreads, which may be known."""
        design = self.design
        if not _gram_is_worthwhile(design, self.kind, self.many):
            return column_spreads(design) if spreads is None else spreads
        self.gram = gram = np.ascontiguousarray(design.sum(gram_sums, design.target_centre))
        gram /= design.weight
        if not math.isfinite(gram.trace()):
            design.refuse_not_finite()
        return np.sqrt(gram.diagonal()[: self.shape[0]])

    @cached_property
    def factored_gram(self) -> tuple[Array, Cholesky]:
        """The squared loss's Hessian, with a factor that each fit along a path leaves to the next."""
        size = self.shape[0]
        return self.gram[:size, :size].copy(), Cholesky.empty(size)  # type: ignore[index]

    def null_coefficients(self, objective: Objective) -> Array:
        if self.kind != SQUARED:
            return null_model(objective)[0]
        design, size, null = self.design, self.shape[0], np.zeros(self.shape)
        if self.intercept and self.gram is not None:
            null[-1] = design.target_centre + self.gram[size - 1, size:]
        elif self.intercept:
            null[-1] = design.target_centre + design.sum(_target_sums, design.target_centre) / design.weight
        return null

    def _null(self, objective: Objective) -> Point:
        design, gram = self.design, self.gram
        if self.kind == LOGISTIC and gram is not None:
            null, value = null_model(objective)
            w = null.ravel()
            gradient = logistic(w[-1], design.target_centre[0])[1] * gram[-2, :-1] - gram[-1, :-1]
        else:
            w = self.null_coefficients(objective).ravel()
            value, gradient = self.recall(w)[:2] if self.summarised else self.sweep(w)
        if not math.isfinite(value):
            design.refuse_not_finite()
        return Point(objective, w, value, gradient)

    def recall(self, w: Vector) -> tuple[float, Vector, float]:
        return _recall(self.gram, self.design.target_centre, w)

    def sweep(self, w: Vector) -> tuple[float, Vector]:
        """The value and gradient from the rows. The gradient is zero outside the view."""
        value, sums = self.view.sum(curvature.sweep_sums, self.kind, self._seen(w), self.errors)
        self.swept = w
        return value / self.design.weight, self._whole(sums)

    def _seen(self, w: Vector) -> Array:
        w = w.reshape(self.shape[0], -1)
        return w if self.columns is None else w[self.columns]

    def _whole(self, sums: Array) -> Vector:
        if self.columns is None:
            return sums.ravel() / self.design.weight
        whole = np.zeros(self.shape)
        whole[self.columns] = sums / self.design.weight
        return whole.ravel()

    def full_gradient(self, w: Vector) -> Vector:
        """The gradient by every column, whatever the view."""
        return self.design.sum(loss_sums, self.kind, w.reshape(self.shape))[1].ravel() / self.design.weight

    def focus(self, columns: Indices) -> None:
        """Have later passes read only these columns, the intercept's last, if a copy is worth making."""
        # The sparse columns that matter are mostly the fullest, so leaving out the rest saves little.
        cheap = self.design.sparse and self.shape[1] == 1
        if self.design.chunks is not None and not cheap and 1 < len(columns) <= NARROW * self.view.width:
            self.view = narrowed(self.design, columns[:-1])
            self.columns, self.errors, self.swept = columns, {}, None

    def include(self, columns: Indices) -> None:
        """Make sure that the view holds these columns."""
        if self.columns is not None and not np.isin(columns, self.columns, kind="table").all():
            self.widen()
            self.focus(columns)

    def widen(self) -> None:
        if self.columns is not None:
            self.view, self.columns, self.errors, self.swept = self.design, None, {}, None

    def largest_change(self, w: Vector, step: Vector) -> float:
        """At least the most that a step moves the log-odds of a row whose class is still in any doubt."""
        if isinstance(rows := self.design.rows, Block) and rows.weights is None:
            bound = (self.spreads @ np.abs(step).reshape(self.shape)).max() * math.sqrt(self.design.count)
            if bound < STEADY / 2:
                return 2 * bound
        return self.view.sum(curvature.largest_change, *self._at(w), self._seen(step), add=_largest)

    def _at(self, w: Vector) -> tuple[Any, ...]:
        if self.errors is not None and self.swept is not w and self.kind != SQUARED:
            self.sweep(w)
        return self.kind, self._seen(w), self.errors

    def gram_of(self, columns: Indices) -> Array:
        """The squared loss's Hessian for any one target, on these columns, the intercept's last."""
        if self.gram is not None:
            if self.summarised and len(columns) == self.shape[0]:
                return self.gram[: len(columns), : len(columns)].copy()
            return self.gram.take(columns, 0).take(columns, 1)
        known, gram = self.known
        if not np.isin(columns, known).all():
            gram = self.design.sum(gram_sums, self.design.target_centre, columns[:-1]) / self.design.weight
            self.known = known, gram = columns, gram
        places = known.searchsorted(columns)
        return gram.take(places, 0).take(places, 1)

    def share(self, size: int) -> float:
        """Of the rows, to draw for a Hessian with this many coefficients."""
        if self.design.small or self.design.sparse or size <= ALWAYS_EXACT:
            return 1.0
        # A row tells about several classes at once.
        share = max(
            (ROWS_PER_COEFFICIENT * size / min(self.shape[1], 3) + 500) / self.design.count, LEAST_SHARE
        )
        return share if share < 0.5 else 1.0

    def hessian(self, w: Vector, working: Indices) -> Array:
        """The log-loss's Hessian on a working set, from a sample of the rows if they are many."""
        request, outputs, places = Request(), self.shape[1], working
        if w is self.null.w and self.gram is not None:
            # With no columns, every row has the same probabilities.
            columns, classes = np.divmod(working, outputs)
            probabilities = PROBABILITIES["binary" if outputs == 1 else "multiclass"]
            chances = probabilities(w[None, -outputs:].copy())[0, -outputs:]
            spread = np.diag(chances) - np.outer(chances, chances)
            return self.gram_of(columns) * spread[classes[:, None], classes]
        if (share := self.share(len(working))) < 1:
            draws = np.random.default_rng(self.view.passes).standard_normal((len(working), PROBES))
            draws *= np.sqrt(
                self.design.count / self.design.weight / draws.size / self.diagonal[working, None]
            )
            probes = np.zeros((len(w), PROBES))
            probes[working] = draws
            request = Request(False, share, self._seen(probes), self.view.passes)
        if self.columns is not None:
            places = self.columns.searchsorted(working // outputs) * outputs + working % outputs
        hessian = self.view.sum(curvature.matrix_sums, *self._at(w), places, request) / self.design.weight
        if not self.design.small:
            self.diagonal[working] = np.maximum(hessian.diagonal(), 1e-3 * self.diagonal[working])
        return hessian

    @cached_property
    def diagonal(self) -> Vector:
        """The latest curvature seen for each coefficient, which steers the next sample."""
        return np.maximum(self.spreads**2, 1e-200).repeat(self.shape[1]) / (4 * self.shape[1])

    def products(self, w: Vector, working: Indices) -> Products:
        """The Hessian on a working set, as products."""
        at = self._at(w)

        def times(v: Vector) -> Vector:
            whole = np.zeros(len(w))
            whole[working] = v
            return self._whole(self.view.sum(curvature.product_sums, *at, self._seen(whole)))[working]

        return Products(times, self._whole(self.view.sum(curvature.diagonal_sums, *at))[working])

    def curvature_at(self, w: Vector) -> Vector:
        """Each row's, weighted, for a loss of one output."""
        return np.hstack(self.view.sum(curvature.row_curvatures, *self._at(w)))[0] / self.design.weight

    def by_columns(self, size: int) -> bool:
        """Whether sweeps over this many columns cost much less than their Hessian and its factor."""
        design = self.design
        tall = design.count * (design.density if design.sparse else 1.0) > ROWS_A_COLUMN * size
        return (
            size > MANY_COLUMNS
            and not tall
            and design.chunks is not None
            and self.shape[1] == 1
            and not self.summarised
        )

    @cached_property
    def store(self) -> Columns:
        return Columns(self.design, self.spreads)


def column_spreads(design: Design) -> Vector:
    """The root mean square of each column of the design."""
    mean, variance = column_moments(design)
    return np.sqrt(np.append(variance + (mean - design.centre) ** 2, 1.0))


def _gram_is_worthwhile(design: Design, kind: int, many: bool) -> bool:
    width, density = design.width, design.density
    if width > min(REUSED_GRAM, max((PATH_ASPECT if many else 2) * design.count, FIRST_GRAM)):
        return False
    if kind == SQUARED and (many or design.chunks is None):
        return True
    # Few entries off the centre make a Gram matrix cheaper, and a sparse pass too.
    price = width * min(1.0, ENTRY_COST * density * (1.0 if design.sparse else density))
    return price <= (CHEAP_GRAM if kind == SQUARED else FIRST_GRAM)


def _target_sums(chunk: Chunk, centre: Array) -> Array:
    return (chunk.y - centre[:, None]) @ chunk.row_weights()


def _largest(parts: Any) -> float:
    return max(part or 0.0 for part in parts)


@light_kernel
def _recall(gram: Array, centre: Array, w: Vector) -> tuple[float, Vector, float]:
    """The value and gradient from a Gram matrix, and the size of the terms that cancelled in it."""
    targets = len(centre)
    size = len(gram) - targets
    gradient, value, scale = np.zeros(len(w)), 0.0, 0.0
    for k in range(targets):
        # The residual is a mix of the design's columns and the target, whose weight in it is −1.
        mix, products, reach = np.zeros(len(gram)), np.zeros(len(gram)), 0.0
        for j in range(size):
            mix[j] = w[j * targets + k]
        mix[size - 1] -= centre[k]
        mix[size + k] = -1.0
        for j in range(len(gram)):
            if mix[j] != 0:
                reach += abs(mix[j]) * np.sqrt(gram[j, j])
                add(products, mix[j], gram[j])
        for j in range(size):
            gradient[j * targets + k] = products[j]
        value += dot(mix, products) / 2
        scale += reach * reach
    return max(value, 0.0), gradient, scale
