"""Passes over the rows of a fit, at its answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.models.fitted import Fitted, Layer
from steepest.models.losses import Loss, loss_for
from steepest.models.prediction import Array, forward
from steepest.models.settings import LinearSettings
from steepest.tables.mapped import mapped
from steepest.tables.rows import Block, Matrix, Rows

# Rows at a time: few enough for their products with a factor to stay in cache, or with none, many more.
SLICE_ROWS, LONG_SLICE_ROWS = 2048, 2**15
# The share of its terms' size by which a long sum may differ when it is added in another order.
ROUNDING = 1000 * np.finfo(float).eps
# Solvers that work from a Gram matrix, or round off a corner, know their loss to this share of a
# constant's.
SOLVER_ROUNDING = 1e-9
# A sum that is this share of its terms' size has cancelled, and a row with this loss has a certain class.
CANCELLED, CERTAIN = 1e-6, 1e-8


class OtherRows(ValueError):
    """The rows are not those that the model was fitted to."""


class Scored(NamedTuple):
    """Some rows that carry weight. ``scores`` and ``y`` are laid out as a loss takes them."""

    X: Matrix
    scores: Array
    y: Array
    weights: Array
    groups: Array | None


class Answer(NamedTuple):
    """A fit's rows, and its coefficients. Under separation, those are the ones that it tends to."""

    rows: Rows
    layer: Layer
    loss: Loss
    intercept: bool

    @classmethod
    def of(cls, fitted: Fitted, rows: Rows) -> "Answer":
        if rows.shape[1] != len(fitted.layers[0].weights):
            raise OtherRows(f"These rows have {rows.shape[1]} columns, not those of the fit.")
        table = fitted.statistics.get("limit", np.vstack(fitted.layers[0]))
        return cls(
            rows, Layer(table[:-1], table[-1]), loss_for(fitted.task, fitted.loss), fitted.fit_intercept
        )

    def sum(self, task: Callable[..., Any], *args: Any, height: int = LONG_SLICE_ROWS) -> Any:
        """Of ``task(scored, *args)``, which returns an array or a list of them."""
        return _added(self.rows.map(_sum_block, self.layer, height, task, args))

    def remaining(self, statistics: dict[str, Array]) -> "Answer":
        """Without the rows that a runaway direction comes to predict exactly, which tell nothing else."""
        if "runaway" not in statistics:
            return self
        return self._replace(
            rows=mapped(self.rows, _without_exact, self.layer, self.loss, statistics["runaway"])
        )

    def mean_loss(self) -> float:
        weight, loss, _ = self.sum(_loss_sums, self.layer, self.loss)
        return float(loss / weight)

    def gram_factor(self, curvature: Callable[[Array, Array], Array] | None = None) -> dict[str, Array]:
        """``inverse_factor``, ``flat`` and ``rank`` of ``Σ w·curvature(scores, y)·xxᵀ``; none if too large.

        That is the Hessian of a weighted least squares, whose solver keeps its digits in any units.
        """
        from steepest.models.linear import fit_linear

        settings = LinearSettings("regression", fit_intercept=self.intercept)
        kept = fit_linear(mapped(self.rows, _reweighted, self.layer, curvature), settings).statistics
        return {name: kept[name] for name in ("inverse_factor", "flat", "rank") if name in kept}


def times(X: Matrix, vectors: Array) -> Array:
    """From ``(outputs, coefficients, vectors)``, intercept last, to ``(outputs, rows, vectors)``."""
    return np.array([X @ part[:-1] + part[-1] for part in vectors])


def is_moved(X: Matrix, directions: Array) -> Any:
    """For each output and row, whether any of these directions changes its score."""
    return (np.abs(times(X, directions)) > CANCELLED * times(abs(X), np.abs(directions))).any(axis=2)


def slices(block: Block, layer: Layer, height: int) -> Iterator[Scored]:
    if not isinstance(block.X, np.ndarray):
        block = replace(block, X=block.X.tocsr())
    for start in range(0, block.shape[0], height):
        part = block.take(slice(start, start + height))
        if part.weights is not None and not part.weights.all():
            part = part.take(np.flatnonzero(part.weights))
        if count := part.shape[0]:
            scores = forward(part.X, [layer], offset=part.offset).T
            weights = np.ones(count) if part.weights is None else part.weights
            yield Scored(part.X, scores, part.y.reshape(count, -1).T, weights, part.groups)


def confirm_rows(fitted: Fitted, rows: Rows) -> None:
    """The fit recorded its loss to full precision, so that loss is a checksum of the rows."""
    if rows is fitted.rows and fitted.checksum is None:
        return  # Only a user's own arrays can have changed.
    answer, penalty = Answer.of(fitted, rows)._replace(layer=fitted.layers[0]), fitted.penalty
    weight, loss, rounding = answer.sum(_loss_sums, answer.layer, answer.loss)
    scaled = answer.layer.weights.T * (1.0 if penalty.scales is None else penalty.scales)
    recorded = (
        fitted.result.fun - penalty.l1 * np.abs(scaled).sum() - penalty.l2 * np.square(scaled).sum() / 2
    )
    then = float(fitted.statistics["weight"])
    if abs(weight - then) > ROUNDING * then:
        fault = f"their weights add up to {weight:.12g}, not {then:.12g}"
    elif not abs(loss - recorded * weight) <= rounding:
        fault = f"their mean loss is {loss / weight:.12g}, not {recorded:.12g}"
    else:
        return
    raise OtherRows(
        f"These are not the rows of the fit: {fault}. If X, y, the weights or the offset were changed after "
        "the fit, pass the original ones to summary(X, y, sample_weight, offset=offset), or fit again."
    )


def _loss_sums(rows: Scored, layer: Layer, loss: Loss) -> Array:
    """The weight, the loss, and that loss's rounding error."""
    values, slopes, _ = loss.terms(rows.scores, rows.y)
    noise = ROUNDING * (abs(rows.X) @ np.abs(layer.weights) + np.abs(layer.bias)).T
    constant = loss.terms(0 * rows.scores + rows.scores.mean(axis=1, keepdims=True), rows.y)[0]
    rounding = np.sum(noise * (np.abs(slopes) + noise) @ rows.weights)
    rounding += SOLVER_ROUNDING * np.sum(np.abs(constant) @ rows.weights)
    return np.array([rows.weights.sum(), np.sum(values @ rows.weights), rounding])


@np.errstate(all="ignore")
def _sum_block(block: Block, layer: Layer, height: int, task: Callable[..., Any], args: Any) -> Any:
    return _added(task(rows, *args) for rows in slices(block, layer, height))


def _added(parts: Iterable[Any]) -> Any:
    total = None
    for part in parts:
        if total is None or part is None:
            total = part if total is None else total
        else:
            total = [*map(_added, zip(total, part, strict=True))] if isinstance(part, list) else total + part
    return total


@np.errstate(all="ignore")
def _reweighted(block: Block, layer: Layer, curvature: Callable[[Array, Array], Array] | None) -> Block:
    weights = block.weights
    if curvature is not None and block.shape[0]:
        factors = curvature(forward(block.X, [layer], offset=block.offset)[:, 0], block.y)
        weights = factors if weights is None else np.where(weights > 0, factors * weights, 0.0)
    return replace(block, y=np.zeros(block.shape[0]), weights=weights, offset=None)


def _without_exact(block: Block, layer: Layer, loss: Loss, runaway: Array) -> Block:
    directions = runaway.reshape(block.shape[1] + 1, len(layer.bias), -1).swapaxes(0, 1)
    X = block.X if isinstance(block.X, np.ndarray) else block.X.tocsr()
    exact = np.zeros(block.shape[0], bool)
    for top in range(0, len(exact), SLICE_ROWS):
        span = slice(top, top + SLICE_ROWS)
        exact[span] = is_moved(X[span], directions).any(axis=0)
        if loss.coupled:  # A row that has lost one class still tells the others apart.
            exact[span] &= loss.terms(forward(X[span], [layer]).T, block.y[None, span])[0] < CERTAIN
    return replace(block, weights=~exact * (1.0 if block.weights is None else block.weights))
