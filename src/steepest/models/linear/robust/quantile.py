"""Quantile regression, whose minimum lies at a corner.

A fit with the corner rounded off shows which rows are near the answer. Every other row is then on a known
side of it, where its loss is a straight line. That leaves a small linear program, which is solved exactly
(Portnoy and Koenker's preprocessing). A straight line never lies above the loss, so the program's minimum
is a lower bound, and one more pass measures the duality gap.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.design.centring import scattered
from steepest.models.design.chunks import Array, Chunk
from steepest.models.design.sparse import SparseChunk
from steepest.models.linear.judge import PROMISED, reached, short_of
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import reveal_rank
from steepest.models.linear.robust.huber import ROUNDING, Smooth, robust_start
from steepest.models.linear.robust.interior import Program, solve_program
from steepest.models.linear.run import Run, error_statistics, report_flat, run_through
from steepest.models.losses import Quantile
from steepest.models.settings import LinearSettings

MAX_STAGES = 40
# The rows wanted near the answer: so many for each coefficient, and at least this many or this share.
ROWS_A_COEFFICIENT, LEAST_ROWS, LEAST_SHARE = 12, 300, 1 / 256
# Up to this many times those, choosing among the rows costs more than it saves.
ALL_ROWS = 3
# The width shrinks by at most this factor in a stage, and its fit needs only this relative gap.
SHRINK, ROUGH_GAP = 6.0, 1e-6
# How often the program is solved again with the rows that changed sides, before the width shrinks further.
ROUNDS = 4
# The most columns in a program, and the fewest that are let in at once under an L1 penalty.
MAX_COLUMNS, ADMITTED = 2500, 100


class Band(NamedTuple):
    """Which rows go into the program: those within the loss's width of ``w``, or a ``share`` of them if
    they are too many, and those that any ``others`` put on the wrong side."""

    loss: Quantile
    w: Vector
    share: float
    noise: float
    others: tuple[Vector, ...] = ()


def solve_quantile(
    objective: Objective, settings: LinearSettings, start: Array | None, smooth: Smooth
) -> Run:
    design, loss, limit = objective.design, objective.loss, settings.max_iter
    assert isinstance(loss, Quantile)
    w, baseline = robust_start(objective, start)
    points: list[Point] = [objective.checked(objective.evaluate(w))]
    bare = not (objective.kinked or objective.penalised) and design.width < MAX_COLUMNS
    factor = reveal_rank(objective).factor if bare else None
    noise = ROUNDING * (baseline + abs(design.target_centre[0]) / 100)
    width, count, gap = 4 * baseline or 1.0, design.count, math.inf
    for stage in range(MAX_STAGES if limit is None else max(limit, 1)):
        size = np.count_nonzero(w) + 1 if objective.penalty.l1 else len(w)
        wanted = max(ROWS_A_COEFFICIENT * size, LEAST_ROWS, LEAST_SHARE * design.count)
        whole = stage == 0 and design.count <= ALL_ROWS * max(
            wanted, ROWS_A_COEFFICIENT * min(len(w), ADMITTED)
        )
        band, last = Band(replace(loss, width=width), w, 1.0, noise), count
        if not whole:
            rough = count > SHRINK * wanted and stage < MAX_STAGES // 4
            inner = smooth(objective.mean_loss.under(band.loss, baseline, w), ROUGH_GAP if rough else None)
            w = inner.result.x
            count, value, slack = design.sum(_band_sums, band.loss, w) / [1, design.weight, design.weight]
            band = band._replace(w=w, share=min(ALL_ROWS * wanted / max(count, 1), 1.0))
            points.append(objective.position(w, value, inner.result.jac))
            gap = slack if inner.result.success and not rough else math.inf
        # Rows that tie with the answer stay in the band however narrow it is.
        tied = stage > 1 and count > last / 2
        if whole or tied or count <= 2 * wanted:
            found = _finish(objective, band._replace(share=math.inf) if whole else band, factor)
            if found is not None and found[1] <= PROMISED * found[0].value + noise:
                points.append(found[0])
                gap = found[1]
                break
        if gap <= PROMISED / 2 * points[-1].value + noise:
            break
        width /= 1.0 if whole else min(max(count / wanted, 2.0), SHRINK)
    value = points[-1].value
    success = gap <= PROMISED * value + noise
    verdict = reached(value, gap, "duality gap") if success else short_of(value, min(gap, value), limit)
    answer = run_through(points, verdict, settings.trace)
    answer.statistics["gap"] = np.array(gap)
    if factor is not None:
        report_flat(answer.result, objective, factor.flat)
        answer.statistics |= error_statistics(objective, factor, factor.flat)
        del answer.statistics["inverse_factor"]  # It is that of least squares.
    return answer


def _finish(objective: Objective, band: Band, factor: Any) -> tuple[Point, float] | None:
    """The program's minimum and its duality gap, once no row changes sides or the rounds run out."""
    design, found = objective.design, None
    for _ in range(ROUNDS):
        linear, parts = design.sum(_collect, band)
        if not parts or (solved := _solve(objective, band, linear / design.weight, parts, factor)) is None:
            break
        w, gradient, gap = solved
        crossed, value, slack = design.sum(_verify, band, w) / [1, design.weight, design.weight]
        point = objective.position(w, value, gradient)
        found = point, gap + slack
        if not crossed or crossed > ALL_ROWS * sum(len(part[1]) for part in parts):
            break
        band = band._replace(others=(*band.others, w))
    return found


def _solve(objective: Objective, band: Band, linear: Vector, parts: list[Any], factor: Any) -> Any:
    """The coefficients, the mean loss's subgradient and the gap. Columns enter as their kinks give way."""
    chunks, *per_row = zip(*parts, strict=True)
    residuals, weights, slopes = (np.concatenate(each) for each in per_row)
    weights, size, quantile = weights / objective.design.weight, len(band.w), band.loss.quantile
    ends = np.cumsum([chunk.X.shape[0] for chunk in chunks])[:-1]

    def gradient_of(duals: Vector) -> Vector:
        pieces = zip(chunks, np.split(duals, ends), strict=True)
        return linear + sum(chunk.combine(piece[None])[:, 0] for chunk, piece in pieces)

    above = objective.penalty.l1 * objective.scales
    # No gradient can reach this, so as a kink's slope it is as good as a bound.
    wall = (
        4 * (np.sqrt(np.append(objective.design.moments.variance, 0.0)) + above)
        if objective.kinked
        else above
    )
    below = np.where(objective.penalty.positive, wall, above)
    free = np.append(np.ones(size - 1, bool), objective.intercept)
    chosen = free & ((band.w != 0) | (below == 0) | (size <= ADMITTED))
    while np.count_nonzero(chosen) <= MAX_COLUMNS:
        index = np.flatnonzero(chosen)
        columns, w = np.hstack([_columns(chunk, index) for chunk in chunks]), band.w[index]
        kinked = np.flatnonzero(below[index])
        ridge, turn = objective.ridge[index], None if factor is None else factor.axes[index]
        columns, slope = np.hstack([columns, np.eye(len(index))[:, kinked]]), linear[index] + ridge * w
        if turn is not None:
            turn = turn[:, turn.any(axis=0)]
            columns, slope, ridge = turn.T @ columns, slope @ turn, np.zeros(turn.shape[1])
        low = np.append(-quantile * weights, -below[index[kinked]])
        high = np.append((1 - quantile) * weights, above[index[kinked]])
        guess = np.append(slopes * weights, np.sign(w[kinked]) * above[index[kinked]])
        # A coefficient is a row too, in units that make its range of slopes a typical row's.
        units = np.append(np.ones(len(weights)), (high - low)[len(weights) :] / weights.mean())
        program = Program(
            columns * units, np.append(residuals, w[kinked]) * units, low / units, high / units, slope, ridge
        )
        if (solution := solve_program(program, guess / units, band.noise * weights.sum() / 1000)) is None:
            return None
        gradient = gradient_of(solution.slopes[: len(weights)])
        excess = np.maximum(-gradient - above, gradient - below) * (free & ~chosen)
        if not (entering := np.flatnonzero(excess > ROUNDING * wall)).size:
            whole = np.zeros(size)
            whole[index] = w + (solution.x if turn is None else turn @ solution.x)
            whole[index[kinked[solution.at_kink[len(weights) :]]]] = 0.0
            return whole, gradient, solution.gap
        ranked = entering[np.argsort(-excess[entering] / wall[entering])]
        chosen[ranked[: max(ADMITTED, len(index))]] = True
    return None


def _columns(chunk: Chunk, index: Array) -> Array:
    """These columns of the design, as the rows of a dense array."""
    own = index[index < len(chunk.centre)]
    cells = (
        chunk.X[:, own].toarray() if isinstance(chunk, SparseChunk) else chunk.X[:, own] - chunk.centre[own]
    )
    return np.vstack([cells.T, np.ones((len(index) - len(own), len(cells)))])


def _band_sums(chunk: Chunk, loss: Quantile, w: Vector) -> Array:
    """The rows within the width, the unrounded loss, and the duality gap of the rounded loss's slopes."""
    errors = chunk.scores(w[:, None])[0] - chunk.y[0]
    sizes, weights = np.abs(errors), chunk.row_weights()
    inside = np.flatnonzero(sizes <= loss.width / 2)
    near, shares = sizes[inside], weights[inside]
    value = sizes.dot(weights) / 2 + (0.5 - loss.quantile) * errors.dot(weights)
    return np.array([np.count_nonzero(shares), value, shares.dot(near * (0.5 - near / loss.width))])


def _partition(chunk: Chunk, band: Band, errors: Array) -> tuple[Array, Array]:
    """Which rows are in the program, and each row's slope less its middle, from the errors at each point."""
    turns = np.clip(errors[0] / band.loss.width, -0.5, 0.5)
    kept = np.abs(turns) < (0.5 if band.share <= 1 else 1)
    if band.share < 1:
        kept &= scattered(len(kept)) < band.share
    for other in errors[1 : 1 + len(band.others)]:
        kept |= _slack(turns, other) > band.noise
    return kept if chunk.weights is None else kept & (chunk.weights > 0), turns


def _slack(turns: Array, errors: Array) -> Array:
    """How far the loss lies above each row's straight line."""
    return np.abs(errors) / 2 - turns * errors


def _collect(chunk: Chunk, band: Band) -> tuple[Vector, list[Any]]:
    """The gradient of the straight lines; and the other rows with their errors, weights and slopes."""
    _, gradient, _, errors = chunk.sweep(
        band.loss, band.w[:, None], probes=np.transpose([band.w, *band.others])
    )
    errors -= chunk.y
    kept, turns = _partition(chunk, band, errors)
    if not len(index := np.flatnonzero(kept)):
        return gradient[:, 0], []
    part, slopes = chunk.take(index), turns[index] + (0.5 - band.loss.quantile)
    weights = np.ones(len(index)) if chunk.weights is None else chunk.weights[index]
    return (gradient - part.combine((weights * slopes)[None]))[:, 0], [
        (part, errors[0, index], weights, slopes)
    ]


def _verify(chunk: Chunk, band: Band, w: Vector) -> Array:
    """At ``w``: the rows that left their lines, the loss, and how far it is above those lines."""
    errors = chunk.scores(np.transpose([band.w, *band.others, w])) - chunk.y
    (kept, turns), weights, last = _partition(chunk, band, errors), chunk.row_weights(), errors[-1]
    slack = _slack(turns, last) * ~kept
    value = np.abs(last).dot(weights) / 2 + (0.5 - band.loss.quantile) * last.dot(weights)
    return np.array([np.count_nonzero(chunk.weigh(slack > band.noise)), value, slack.dot(weights)])
