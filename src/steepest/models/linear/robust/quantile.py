"""Quantile regression, whose minimum lies at a corner.

Fits with the corner rounded off over a shrinking width show which rows are near the answer. Those leave a
small linear program, which is solved exactly.
"""

import math
from dataclasses import replace

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.models.design.chunks import Array, Chunk
from steepest.models.linear.judge import PROMISED, reached, short_of
from steepest.models.linear.objective import Objective
from steepest.models.linear.rank import reveal_rank
from steepest.models.linear.robust.band import ADMITTED, MAX_COLUMNS, Band, finish, pinball_sum
from steepest.models.linear.robust.residuals import ROUNDING, Inner, robust_start
from steepest.models.linear.run import Run, error_statistics, report_flat, run_through
from steepest.models.losses import Quantile
from steepest.models.settings import LinearSettings

MAX_STAGES = 40
# The rows wanted near the answer: so many for each coefficient, and at least this many or n to the power ⅔.
ROWS_A_COEFFICIENT, LEAST_ROWS = 16, 500
# Up to this many times those, choosing among the rows costs more than it saves.
ALL_ROWS = 3
# The width shrinks by at most this factor from fit to fit, and by this between two counts of the rows in it.
SHRINK, UNCOUNTED = 10.0, 1000.0
# At first a fit need only be sure to a small part of its width: a gap of this times the width squared.
ROUGH_GAP = 1e-3
# The random directions along which leverage is measured.
PROBES = 3


def solve_quantile(objective: Objective, settings: LinearSettings, start: Array | None, inner: Inner) -> Run:
    design, loss, limit = objective.design, objective.loss, settings.max_iter
    assert isinstance(loss, Quantile)
    w, width, baseline = robust_start(objective, start)
    points: list[Point] = [objective.checked(objective.evaluate(w))]
    bare = not (objective.kinked or objective.penalised) and design.width < MAX_COLUMNS
    factor = reveal_rank(objective).factor if bare else None
    axes, noise = factor and factor.axes, ROUNDING * (baseline + abs(design.target_centre[0]) / 100)
    band = Band(replace(loss, width=width or 1.0), w, math.inf, noise, _probes(objective, axes))
    count, gap, squared_slope, rough = design.count, math.inf, math.inf, True
    for stage in range(MAX_STAGES if limit is None else max(limit, 1)):
        size = max(int(np.count_nonzero(w)) + 1, min(len(w), ADMITTED)) if objective.penalty.l1 else len(w)
        wanted, tied = max(ROWS_A_COEFFICIENT * size, LEAST_ROWS, design.count ** (2 / 3)), False
        if stage or design.count > ALL_ROWS * wanted:
            shrink, last, width = (
                min(max(count / wanted, 2.0), UNCOUNTED) if stage else 1.0,
                count,
                band.loss.width,
            )
            for _ in range(fits := math.ceil(math.log(shrink, SHRINK)) or 1):
                rounded = replace(loss, width=(width := width / shrink ** (1 / fits)))
                tol = max(ROUGH_GAP * min(width / (points[-1].value or width), 1.0) ** 2, 2 * PROMISED)
                mean_loss = objective.mean_loss.under(rounded, baseline, w)
                smooth = inner(mean_loss, objective.penalty, tol if rough else None).result
                w = smooth.x
            count, value, slack = design.sum(_band_sums, rounded, w) / [1, design.weight, design.weight]
            band = band._replace(loss=rounded, w=w, share=min(ALL_ROWS * wanted / max(count, 1), 1.0))
            points.append(objective.position(w, value, smooth.jac))
            gap = slack if smooth.success and not rough else math.inf
            # Rows that tie with the answer stay in the band however narrow it is.
            tied = stage > 0 and count > last / math.sqrt(shrink)
        if band.share >= 1 or tied:
            found, rough = finish(objective, band, axes), False
            if found is not None and found.gap <= PROMISED * found.point.value + noise:
                points.append(found.point)
                gap, squared_slope = found.gap, found.squared_slope
                break
        if gap <= PROMISED / 2 * points[-1].value + noise:
            break
    value = points[-1].value
    success = gap <= PROMISED * value + noise
    verdict = reached(value, gap, "duality gap") if success else short_of(value, min(gap, value), limit)
    answer = run_through(points, verdict, settings.trace)
    answer.statistics["gap"], answer.squared_slope = np.array(gap), squared_slope
    if factor is not None:
        report_flat(answer.result, objective, factor.flat)
        answer.statistics |= error_statistics(objective, factor, factor.flat)
        del answer.statistics["inverse_factor"]  # It is that of least squares.
    return answer


def _probes(objective: Objective, axes: Array | None) -> Array:
    """With no factor of the design, each column is measured by its own spread."""
    size = objective.shape[0] if axes is None else axes.shape[1]
    # Sines of squares are as good as random here, and a generator takes longer to start than a small pass.
    draws = np.sin(np.arange(1, size * PROBES + 1.0) ** 2).reshape(size, PROBES) * math.sqrt(
        2 / size / PROBES
    )
    if axes is not None:
        return axes @ draws
    spreads = np.sqrt(np.append(objective.design.moments.variance, 1.0))
    return draws / np.where(spreads > 0, spreads, np.inf)[:, None]


def _band_sums(chunk: Chunk, loss: Quantile, w: Vector) -> Array:
    """The rows within the width, the unrounded loss, and the duality gap of the rounded loss's slopes."""
    errors = chunk.scores(w[:, None])[0] - chunk.y[0]
    inside = np.flatnonzero(np.abs(errors) <= loss.width / 2)
    near, weights = np.abs(errors[inside]), chunk.row_weights()[inside]
    slack = weights.dot(near * (0.5 - near / loss.width))
    return np.array([np.count_nonzero(weights), pinball_sum(chunk, loss, errors), slack])
