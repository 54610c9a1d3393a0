"""The null model, which has no columns, and a check of a user's formulas there."""

import math
from typing import Any, NamedTuple

import numpy as np

from steepest.models.design import Design
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.dense import SmallChunk
from steepest.models.losses import Loss
from steepest.models.losses.constant import best_constant, first_guess

# Curvature is measured with this floor, so that a loss with none at most rows still has some.
FLOOR = 0.25
# The null model is only a start, so a step that gains this share of the loss is its last.
CLOSE_ENOUGH = 1e-3
# Derivatives are checked over this share of a typical Newton step, and may be off by this share.
NUDGE, MISMATCH = 1e-4, 1e-3


class Constant(NamedTuple):
    """The means, over the rows, when they all have the same scores but for their offsets."""

    value: float
    slope: float
    curvature: float
    size: float
    """The loss's mean size, which is its value unless it can be negative."""


def target_means(design: Design, loss: Loss) -> Array:
    """Each target's mean, or each class's share; and then the offset's mean."""
    if loss.quadratic and (gram := design.known("gram")) is not None:
        return np.append(design.target_centre + gram[design.width, design.width + 1 :], 0.0)
    # About their centre, so that timestamps keep their digits.
    centre = design.target_centre if loss.of_residual else None
    means = design.sum(_target_sums, design.outputs * loss.coupled, centre) / design.weight
    if not math.isfinite(sum(means.tolist())):
        design.refuse_not_finite()
    if centre is not None:
        means[:-1] += centre
    return means


def null_intercept(design: Design, loss: Loss, means: Array, tol: float = CLOSE_ENOUGH) -> Any:
    if loss.coupled or loss.quadratic:
        return loss.link(means[:-1])
    guess = design.target_centre[0] if loss.of_residual else first_guess(loss, means[0], means[1])
    if loss.fits_mean and not design.offset:
        return guess
    return best_constant(lambda score: constant_means(design, loss, np.array([score]))[:3], guess, tol)


def constant_means(design: Design, loss: Loss, scores: Array, shares: Array | None = None) -> Constant:
    """``shares`` are those of the classes, if each row belongs to one. They then stand in for the rows."""
    if shares is None:
        return Constant(*(design.sum(_constant_sums, loss, scores) / design.weight).tolist())
    classes = np.arange(len(shares), dtype=float)[None]
    return Constant(
        *_constant_sums(SmallChunk(classes.T, np.zeros(1), classes, shares), loss, scores).tolist()
    )


def only_side(design: Design, loss: Loss, mean: float) -> int:
    """−1 or 1 if every row's loss falls for ever as the intercept goes that way, and otherwise 0."""
    side = int(loss.sides(np.array([[mean]]))[0, 0])
    return side if side and not design.sum(_count_others, loss, side) else 0


def check_derivatives(design: Design, loss: Loss, score: float) -> None:
    """A verdict rests on the slope and the curvature, so a user's are compared with differences."""
    at = design.sum(_constant_sums, loss, np.array([score]), True)
    step = NUDGE * at[1] / at[2] if at[2] > 0 else 0.0
    wrong = design.sum(_mismatches, loss, score, step) / design.weight if 0 < step < math.inf else (0, 0)
    for share, name, of in zip(wrong, ("slope", "curvature"), ("value", "slope"), strict=True):
        # A few rows may lie at a kink.
        if share > 0.1:
            raise ValueError(
                f"The {name} that {type(loss).__name__}.terms gives is not the derivative of its {of} by the "
                f"score: they disagree on {share:.0%} of the rows at a score of {score:.4g}."
            )


def _target_sums(chunk: Chunk, classes: int, centre: Array | None) -> Array:
    sums, weights = np.zeros((classes or len(chunk.y)) + 1), chunk.weights
    if classes:
        sums[:-1] = np.bincount(chunk.y[0].astype(np.intp), weights, classes)
    else:
        y = chunk.y if centre is None else chunk.y - centre[:, None]
        sums[:-1] = y.sum(axis=1) if weights is None else y @ weights
    if chunk.offset is not None:
        sums[-1] = chunk.weigh(chunk.offset).sum()
    return sums


def _constant_sums(chunk: Chunk, loss: Loss, scores: Array, sizes: bool = False) -> Array:
    slopes = scores[:, None].repeat(chunk.y.shape[1], axis=1)
    size = None if loss.nonnegative else np.abs(_terms(chunk, loss, scores[0])[0]) @ chunk.row_weights()
    value, curvatures = chunk.terms(loss, slopes, 0.0 if loss.drift < math.inf else FLOOR)
    slope, curvature = (
        (np.abs(slopes) if sizes else slopes).sum(),
        chunk.weigh(loss.diagonal(curvatures)).sum(),
    )
    return np.array([value, slope, curvature / len(scores), value if size is None else size])


def _terms(chunk: Chunk, loss: Loss, score: float) -> list[Array]:
    scores = np.full(chunk.y.shape, score) + (0.0 if chunk.offset is None else chunk.offset)
    return [np.broadcast_to(term, scores.shape)[0] for term in loss.terms(scores, chunk.y)]


def _count_others(chunk: Chunk, loss: Loss, side: int) -> int:
    return int(np.count_nonzero(chunk.weigh(loss.sides(chunk.y) != side)))


def _mismatches(chunk: Chunk, loss: Loss, score: float, step: float) -> Array:
    """The weight of the rows whose slope, and whose curvature, lies outside what differences allow."""
    below, here, above = (_terms(chunk, loss, score + way * step) for way in (-1, 0, 1))
    wrong = []
    for k in 0, 1:
        left, right = (here[k] - below[k]) / step, (above[k] - here[k]) / step
        room = np.abs(right - left) + MISMATCH * np.abs(right + left) + 1e-12 * np.abs(here[k]) / step
        wrong.append(chunk.weigh(np.abs(here[k + 1] - (left + right) / 2) > room).sum())
    return np.array(wrong, float)
