"""The verdict that there is no minimum: on separated classes, or on a group of counts that are all zero."""

from typing import Any

import numpy as np

from steepest.descent.line import Line
from steepest.descent.verdict import Status, Verdict
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.passes import greatest
from steepest.models.linear.newton.certifier import Certifier
from steepest.models.linear.newton.metric import Kind
from steepest.models.linear.newton.recession import (
    MOVING,
    STILL,
    count_pairs,
    cut_by_gram,
    cut_by_qr,
    one_sided_columns,
    recession,
    row_margins,
)
from steepest.models.linear.null import only_side
from steepest.models.linear.objective import Objective
from steepest.models.linear.run import Run, listing, run_through
from steepest.models.losses import Loss
from steepest.models.losses.base import FAR

# The search begins once this share of the baseline is left to gain, and the gap shrinks no faster than this.
NEARLY_DONE, CRAWL = 1e-4, 0.1
# A margin at which a row's loss has all but vanished.
GIVEN_UP = 8.0


class SeparationJudge(Certifier):
    """Looks for separation when convergence turns slow, and before any success."""

    def check(self, line: Line) -> Verdict | None:
        last = self.gap
        verdict = super().check(line)
        slow = CRAWL * last < self.gap < NEARLY_DONE * self.baseline
        if not (self.tol and (verdict or slow)):
            return None
        return (
            self.separation(line)
            or (self.lost() if verdict or self.metric.objective.shape[1] == 1 else None)
            or verdict
        )

    def settle(self, line: Line) -> Verdict | None:
        return self.separation(line) or ((verdict := super().settle(line)) and self.lost()) or verdict

    def lost(self) -> Verdict | None:
        """A Hessian that had to be damped hides how much is left."""
        if self.metric.factor is None or self.metric.factor.inflation < np.inf:
            return None
        message = (
            "Stalled with no proof of a minimum: the loss is all but flat in some direction, along which it "
            "may keep falling. Add a penalty."
        )
        return Verdict(Status.STALLED, message)

    def separation(self, line: Line) -> Verdict | None:
        objective = self.metric.objective
        if objective.mean_loss.classes and line.start.value < NEARLY_DONE * self.baseline:
            coefficients = line.start.w.reshape(objective.shape)
            if objective.design.sum(count_pairs, objective.loss, coefficients, 0.0)[1] == 0:
                return separated(objective, self.fewest(coefficients), every=True)
        if self.metric.kind is Kind.FULL:
            direction = recession(objective, line.direction.reshape(objective.shape), self.metric.flat)
        else:
            direction = one_sided_columns(objective)
        if direction is None:
            return None
        alone = self.fewest(direction)
        return separated(objective, alone, alone is not direction, self.metric.kind is Kind.FULL)

    def fewest(self, coefficients: Array) -> Array:
        """The strongest column alone if that separates two classes, as a leaked target does."""
        objective = self.metric.objective
        if coefficients.shape[1] > 1 or not (objective.intercept and objective.mean_loss.classes):
            return coefficients
        alone = np.zeros_like(coefficients)
        column = np.argmax(coefficients[:-1, 0] ** 2 * objective.design.moments.variance)
        alone[column] = coefficients[column]
        worst = objective.design.sum(_worst_margins, objective.loss, alone, add=greatest)
        return alone if worst.sum() < 0 else coefficients


def separated_at(objective: Objective, w: Array, collinear: Array) -> Verdict | None:
    """For a run that rounding may have brought to rest far out: the rows that it has all but given up."""
    cut = cut_by_qr if w.shape[1] == 1 else cut_by_gram
    direction = recession(objective, w * (MOVING / GIVEN_UP), collinear if collinear.size else None, cut)
    return None if direction is None else separated(objective, direction)


def no_intercept_will_do(objective: Objective) -> Run | None:
    """The run's end if every target is at the same edge of the loss's range, which no penalty mends."""
    mean_loss = objective.mean_loss
    if mean_loss.classes or objective.loss.of_residual or not objective.intercept:
        return None
    if not (side := only_side(objective.design, objective.loss, mean := mean_loss.means[0])):
        return None
    w = np.zeros(objective.shape[0])
    w[-1] = side * FAR - mean_loss.means[1]
    message = (
        f"There is no minimum, because every target is {mean:g}, which no finite score predicts: the loss "
        "keeps falling as the intercept runs off. Check the target."
    )
    return run_through([objective.checked(objective.evaluate(w))], Verdict(Status.UNBOUNDED, message))


def separated(objective: Objective, direction: Array, every: bool = False, exact: bool = True) -> Verdict:
    """The verdict, naming the columns in the order of their part in ``direction``.

    ``every`` says that it tells all rows' classes apart, and ``exact`` that it moves only the rows at fault.
    """
    design = objective.design
    effects = np.abs(direction[:-1]).max(axis=1) * np.sqrt(design.moments.variance)
    order = np.argsort(-effects, kind="stable")[: np.count_nonzero(effects > STILL * effects.max(initial=0))]
    names = tuple(map(design.name, order.tolist()))
    subject, s = listing(names) if names else "the intercept", "s" * (len(names) < 2)
    if objective.mean_loss.classes:
        rows = "every row" if every else "some rows"
        cause = f"the classes are separated: {subject} predict{s} the class of {rows} without error"
    else:
        count, low, high = (
            design.sum(_moved_targets, objective.loss, direction, add=_merge) if exact else (0, 0, 1)
        )
        rows = f"{count:,} row{'s' * (count != 1)}" if count else "some rows"
        group = f"{rows} that {subject} pick{s} out"
        # The reference level has no column of its own: it is where those of all the other levels are zero.
        weights, bias = design.layer(direction)
        if names and np.allclose(weights[order], -bias, 10 * STILL, 0):
            group = f"{rows} where {subject} {'is' if s else 'are all'} 0"
        edge = f"{low:g}" if low == high else "at an edge of the loss's range"
        cause = f"the target is {edge} in {'the ' * bool(count)}{group}"
    message = (
        f"There is no minimum, because {cause}, so the loss keeps falling as the coefficients grow. Add a "
        "penalty, or drop or merge those columns."
    )
    return Verdict(Status.UNBOUNDED, message, names)


def _moved_targets(chunk: Chunk, loss: Loss, direction: Array) -> tuple[int, float, float]:
    """How many rows a direction moves forward, and the least and the greatest of their targets."""
    margins, counted = row_margins(chunk, loss, direction)
    targets = chunk.y[counted & (margins > STILL * MOVING)]
    return len(targets), targets.min(initial=np.inf), targets.max(initial=-np.inf)


def _merge(parts: Any) -> tuple[int, float, float]:
    counts, lows, highs = zip(*parts, strict=True)
    return sum(counts), min(lows), max(highs)


def _worst_margins(chunk: Chunk, loss: Loss, direction: Array) -> Array:
    """Minus the least margin in each of two classes."""
    margins, counted = row_margins(chunk, loss, direction)
    return -np.array([margins.min(where=counted & (chunk.y == label), initial=np.inf) for label in (0, 1)])
