"""A fit with no minimum: the coefficients that still have a limit, and their errors.

Where a level's rows all have one class, or all count zero, its coefficient runs off and those rows come to
be predicted exactly. They then say nothing of the other coefficients, which tend to the fit of the rest.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from steepest.models.fitted import Fitted, History, Layer
from steepest.models.inference.passes import SLICE_ROWS, Answer, Scored
from steepest.models.losses import Loss
from steepest.models.prediction import Array
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Rows

# Beside the loss's usual curvature: a penalty too faint to move a finite coefficient, the gap to which that
# fit is taken, and the curvature below which a direction is one that runs off.
FAINT, GAP, RUNAWAY = 1e-16, 1e-18, 1e-8
# Each step takes a factor of e off a runaway row's loss. Any after these only chase rounding.
MAX_STEPS = 100
# A coefficient takes part in a direction if this share of its standard error lies along it.
PART = 1e-5
# The Hessian is decomposed whole.
MAX_COEFFICIENTS = 3000


def limit_of(fitted: Fitted, rows: Rows) -> dict[str, Array]:
    """A fit's usual statistics, with the coefficients' ``limit`` and the directions that are ``runaway``.

    ``remaining`` has the number and the weight of the rows that are not predicted exactly, and the number of
    finite coefficients. There are none if no coefficient has a limit.
    """
    from steepest.models.linear import fit_linear

    answer, outputs = Answer.of(fitted, rows), len(fitted.layers[0].bias)
    if answer.layer.weights.size > MAX_COEFFICIENTS or not (kept := answer.gram_factor()):
        return {}
    # In these axes the Hessian's eigenvalues are mean curvatures, whatever the columns' units.
    axes, weight = kept["inverse_factor"], float(fitted.statistics["weight"])
    axes = axes[:, axes.any(axis=0)]
    lengths = np.linalg.norm(axes, axis=1)
    usual = 1.0 if fitted.task != "regression" else _usual_curvature(answer, weight)
    spreads = 1 / (np.where(lengths > 0, lengths, 1.0)[:-1] * np.sqrt(weight))
    penalty = Penalty(l2=FAINT * usual, scales=spreads)
    settings = LinearSettings(
        fitted.task, outputs, penalty, fitted.fit_intercept, tol=GAP, max_iter=MAX_STEPS, loss=fitted.loss
    )
    answer = answer._replace(layer=fit_linear(rows, settings, start=answer.layer).layers[0])
    curvatures, turn = np.linalg.eigh(answer.sum(_hessian, answer.loss, axes, height=SLICE_ROWS))
    # Several classes each count from the first, whose own scores are held at zero.
    directions = np.zeros((len(axes), outputs, len(turn)))
    directions[:, outputs > 1 :] = np.tensordot(axes, turn.reshape(-1, axes.shape[1], len(turn)), (1, 1))
    finite = curvatures > RUNAWAY * usual
    runaway = directions[..., ~finite]
    runaway[np.linalg.norm(runaway, axis=2) < PART * lengths[:, None]] = 0.0
    if finite.all() or runaway[lengths > 0].any(axis=(1, 2)).all():
        return {}
    size = len(axes) * outputs
    factor = (directions[..., finite] / np.sqrt(curvatures[finite])).reshape(size, -1)
    kept |= {"limit": np.vstack(answer.layer), "runaway": runaway.reshape(size, -1), "inverse_factor": factor}
    if answer.loss.dispersion is None:
        expected = answer.sum(_hessian, answer.loss, factor, True, height=SLICE_ROWS)
        kept["information"] = factor @ np.linalg.inv(np.linalg.cholesky(expected, upper=True))
    rest = answer.remaining(kept).sum(_count)
    return kept | {"remaining": np.array([*rest, finite.sum()], float)}


def _count(rows: Scored) -> Array:
    return np.array([len(rows.weights), rows.weights.sum()])


def _usual_curvature(answer: Answer, weight: float) -> float:
    """The mean over the rows, or 1 if every one of them could run off."""
    total, exact = answer.sum(_curvature_sums, answer.loss) / weight
    return 1.0 if exact > 1 - RUNAWAY else float(total)


def _curvature_sums(rows: Scored, loss: Loss) -> Array:
    return np.array([loss.terms(rows.scores, rows.y)[2][0], loss.sides(rows.y)[0] != 0]) @ rows.weights


def _hessian(rows: Scored, loss: Loss, axes: Array, expected: bool = False) -> Array:
    placed = rows.X @ axes[:-1] + axes[-1]
    # The expected curvature, as in classical errors, is that at a target which is predicted exactly.
    curvatures = loss.terms(rows.scores, loss.mean(rows.scores) if expected else rows.y)[2]
    if not loss.coupled:
        return placed.T * (curvatures[0] * rows.weights) @ placed
    # For classes those are the probabilities, and a row's Hessian is diag(p) − ppᵀ.
    parts = [placed * (chance * np.sqrt(rows.weights))[:, None] for chance in curvatures[1:]]
    together = np.hstack(parts)
    hessian, size = -together.T @ together, axes.shape[1]
    for k, part in enumerate(parts):
        hessian[k * size : (k + 1) * size, k * size : (k + 1) * size] += (
            part.T * np.sqrt(rows.weights) @ placed
        )
    return hessian


def held_finite(unbounded: Fitted, shrunk: Fitted, spreads: Array) -> Fitted:
    """A model to predict with: at the limit, but as near to a penalised fit as its runaway directions allow.

    So the rest of the rows are fitted exactly as in the limit, and the others are not predicted with
    certainty. Where no coefficient has a limit, it is the penalised fit.
    """
    assert unbounded.rows is not None
    kept = limit_of(unbounded, unbounded.rows)
    if not kept:
        return shrunk if unbounded.task != "regression" else unbounded
    limit, outputs = kept["limit"], len(shrunk.layers[0].bias)
    gap = np.vstack(shrunk.layers[0]) - limit
    gap -= gap[:, :1] if outputs > 1 else 0.0
    # Nearness is that of the columns' effects per standard deviation.
    scales = np.repeat(np.append(spreads, 0.0), outputs)
    steps = np.linalg.lstsq(kept["runaway"] * scales[:, None], gap.ravel() * scales)[0]
    table = limit + (kept["runaway"] @ steps).reshape(limit.shape)
    layer, history = Layer(table[:-1], table[-1]), unbounded.history
    value = Answer.of(unbounded, unbounded.rows)._replace(layer=layer).mean_loss()
    moved = np.count_nonzero(kept["runaway"].reshape(len(table), -1)[:-1], axis=1)
    names = tuple(compress(unbounded.column_names, moved))
    result = replace(unbounded.result, x=table.ravel(), jac=None, fun=value, variables=names)
    if unbounded.task != "regression":
        result.status = shrunk.result.status
        result.message = (
            "The coefficients that have a finite estimate are at the minimum for the remaining rows."
        )
    history = History(
        [*history.training, value], snapshots=history.snapshots | {len(history.training): [layer]}
    )
    statistics, notes = unbounded.statistics | kept, {"separation": list(names)}
    return replace(
        unbounded, layers=[layer], result=result, history=history, statistics=statistics, notes=notes
    )
