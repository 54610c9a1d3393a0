"""Separation: a direction that raises some rows' likelihood for ever and lowers none, so there is no minimum.

Newton's steps along it stay about 1 in log-odds while all others die away. The pairs of a row and a rival
class that a step still moves are set aside, and the step is cut down to what leaves the rest exactly alone.
If that favours some pairs and harms none, it is proof; otherwise it is cut down again.
"""

from typing import Any

import numpy as np

from steepest.descent.line import Line
from steepest.descent.verdict import Status, Verdict
from steepest.models.linear.chunks import Array, Chunk, SparseChunk
from steepest.models.linear.design import Design
from steepest.models.linear.factor import factorize, least_norm
from steepest.models.linear.judge import Certifier
from steepest.models.linear.metric import Kind
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import listing
from steepest.models.linear.sums import row_margins, softmax_hessian

# A step that raises a margin by this many log-odds is still moving it.
MOVING = 0.05
# The search begins once this share of the baseline is left to gain, and the gap shrinks no faster than this.
NEARLY_DONE, CRAWL = 1e-4, 0.1
# A margin, or a column's part in one, this small beside those that move is rounding.
STILL = 1e-6
# A step is cut down at most this many times.
CUTS = 3
ALL, SOME = "the class of every row", "the class of some rows"


class SeparationJudge(Certifier):
    """Looks for separation when convergence turns slow, and before any success."""

    def check(self, line: Line) -> Verdict | None:
        last = self.gap
        verdict = super().check(line)
        slow = CRAWL * last < self.gap < NEARLY_DONE * self.baseline
        return (self.separation(line) if self.tol and (verdict or slow) else None) or verdict

    def settle(self, line: Line) -> Verdict | None:
        return self.separation(line) or super().settle(line)

    def separation(self, line: Line) -> Verdict | None:
        objective = self.metric.objective
        if line.start.value < NEARLY_DONE * self.baseline:
            coefficients = line.start.w.reshape(objective.shape)
            if objective.design.sum(_count_pairs, coefficients, 0.0)[1] == 0:
                return self.verdict(self.fewest(coefficients), ALL)
        if self.metric.kind is Kind.FULL:
            direction = _recession(objective, line.direction.reshape(objective.shape), self.metric.flat)
        else:
            direction = _one_sided_columns(objective)
        if direction is None:
            return None
        alone = self.fewest(direction)
        return self.verdict(alone, SOME if alone is direction else ALL)

    def fewest(self, coefficients: Array) -> Array:
        """The strongest column alone if that separates two classes, as a leaked target does."""
        if coefficients.shape[1] > 1 or not self.metric.objective.intercept:
            return coefficients
        alone = np.zeros_like(coefficients)
        column = np.argmax(coefficients[:-1, 0] ** 2 * self.metric.objective.moments.variance)
        alone[column] = coefficients[column]
        least = self.metric.objective.design.sum(_least_margins, alone, add=_least)
        return alone if least.sum() > 0 else coefficients

    def verdict(self, direction: Array, what: str) -> Verdict:
        return separated(
            self.metric.objective.design, direction, np.sqrt(self.metric.objective.moments.variance), what
        )


def separated(design: Design, direction: Array, spreads: Array, what: str = SOME) -> Verdict:
    """The verdict, naming the columns in the order of their part in ``direction``."""
    effects = np.abs(direction[:-1]).max(axis=1) * spreads
    order = np.argsort(-effects, kind="stable")[: np.count_nonzero(effects > STILL * effects.max(initial=0))]
    names = tuple(map(design.name, order.tolist()))
    subject = (
        f"{listing(names)} {'predict' if len(names) > 1 else 'predicts'}"
        if names
        else "the intercept predicts"
    )
    message = (
        f"There is no minimum, because the classes are separated: {subject} {what} without error, so the "
        "loss keeps falling as the coefficients grow. Add a penalty, or drop or merge those columns."
    )
    return Verdict(Status.UNBOUNDED, message, names)


def _margins(chunk: Chunk, direction: Array) -> tuple[Array, Any]:
    return row_margins(chunk, chunk.scores(direction))


def _count_pairs(chunk: Chunk, direction: Array, moving: float) -> Array:
    """The pairs that a direction moves forward, the others, and those of them that it moves back."""
    margins, counted = _margins(chunk, direction)
    kinds = margins > moving, margins <= moving, margins < -STILL * moving
    return np.array([np.count_nonzero(counted & kind) for kind in kinds])


def _hessian_of_rest(chunk: Chunk, step: Array) -> Array:
    margins, counted = _margins(chunk, step)
    kept = ~(counted & (margins > MOVING)) * (chunk.row_weights() > 0) * 1.0
    return chunk.gram(kept[0]) if len(kept) == 1 else softmax_hessian(chunk, kept, None)


def _recession(objective: Objective, direction: Array, collinear: Array | None) -> Array | None:
    design = objective.design
    forward, _, back = design.sum(_count_pairs, direction, MOVING)
    for _ in range(CUTS):
        if not forward:
            return None
        factor = factorize(objective.with_penalty(design.sum(_hessian_of_rest, direction)))
        direction = (factor.flat @ direction.ravel()[factor.axes.diagonal() == 0]).reshape(direction.shape)
        forward, _, back = design.sum(_count_pairs, direction, MOVING)
        if not back:
            break
    if back or not forward:
        return None
    if direction.shape[1] > 1:
        direction -= direction.mean(axis=1, keepdims=True)
    return direction if collinear is None else least_norm(direction, collinear, objective.scales)


def _one_sided_columns(objective: Objective) -> Array | None:
    """With no Hessian to search in: the columns that leave their centre one way, and never in some class."""
    sizes, sums = objective.design.sum(_sums_by_class, max(objective.shape[1], 2))
    total = sizes.sum(axis=1)
    found = (sizes == 0).any(axis=1) & (total > 0) & np.isclose(np.abs(sums.sum(axis=1)), total, 1e-12, 0)
    return np.append(found, False)[:, None] * 1.0 if found.any() else None


def _sums_by_class(chunk: Chunk, classes: int) -> tuple[Array, Array]:
    members = (np.arange(classes)[:, None] == chunk.y) * chunk.row_weights()
    if isinstance(chunk, SparseChunk):
        sizes = abs(chunk.X).T @ members.T
    else:
        sizes = sum(np.abs(tile[:-1]) @ members[:, span].T for span, tile in chunk.tiles())
    return sizes, chunk.combine(members)[:-1]


def _least_margins(chunk: Chunk, direction: Array) -> Array:
    margins, counted = _margins(chunk, direction)
    return np.array([margins.min(where=counted & (chunk.y == label), initial=np.inf) for label in (0, 1)])


def _least(parts: Any) -> Array:
    return np.min([part for part in parts if part is not None], axis=0)
