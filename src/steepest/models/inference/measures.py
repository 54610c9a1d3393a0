"""The sums over a fit's rows that its summary needs. They are found on first use, so that fits stay quick."""

from dataclasses import replace

import numpy as np

from steepest.descent.verdict import Status
from steepest.models import losses
from steepest.models.fitted import Fitted, count_weights
from steepest.models.inference import families, resistant, tweedie
from steepest.models.inference.families import Family, Statistics
from steepest.models.inference.passes import Answer, Scored, confirm_rows
from steepest.models.inference.separation import limit_of
from steepest.models.losses import Loss, loss_for
from steepest.models.prediction import Array
from steepest.models.scoring import constant_score
from steepest.tables.rows import Block, Rows

FAMILIES: dict[type[Loss], type[Family]] = {
    losses.Squared: families.Normal,
    losses.Binomial: families.Binomial,
    losses.Poisson: families.Poisson,
    losses.Gamma: tweedie.Tweedie,
    losses.Tweedie: tweedie.Tweedie,
    losses.IdentityTweedie: tweedie.Tweedie,
    losses.Huber: resistant.Huber,
    losses.Quantile: resistant.Quantile,
}


def family_of(fitted: Fitted) -> Family:
    """A subclass of a loss may change its formula, and so does not inherit its family."""
    loss = loss_for(fitted.task, fitted.loss)
    return (FAMILIES.get(type(loss), Family) if fitted.task == "regression" else families.Classes)(loss)


def is_free(fitted: Fitted) -> bool:
    """Whether nothing but the loss has shaped the coefficients."""
    return not (fitted.penalty.l1 or fitted.penalty.l2 or fitted.penalty.positive)


def is_unchanged(fitted: Fitted) -> bool:
    """Users may assign to ``coef_``, and what was measured holds only at the answer."""
    present = np.vstack(fitted.layers[0])
    return np.array_equal(fitted.statistics.get("answer", present), present)


def measured(fitted: Fitted, rows: Rows | None) -> Fitted:
    """The record with those sums among its statistics, where it has them or there are rows to find them.

    Raises `OtherRows` if the rows are not those of the fit.
    """
    kept, family = dict(fitted.statistics), family_of(fitted)
    if "deviance" in kept or "weight" not in kept or not is_unchanged(fitted):
        return fitted
    if family.loss.quadratic and "residual_squares" in kept:
        # Least squares has found them already. A file of version 1 lacks the logarithms of the weights.
        kept |= {"deviance": kept["residual_squares"], "null_deviance": kept["total_squares"]}
        kept.setdefault("log_weights", np.array(np.nan if is_weighted(kept) else 0.0))
        return replace(fitted, statistics=kept | family.measure(None, kept))  # type: ignore[arg-type]
    if rows is None or not (fitted.result.success or fitted.result.status is Status.UNBOUNDED):
        return fitted
    confirm_rows(fitted, rows)
    kept = count_weights(rows) | kept | {"answer": np.vstack(fitted.layers[0])}
    if is_free(fitted) and not fitted.result.success and "limit" not in kept:
        kept |= limit_of(fitted, rows)
    answer = Answer.of(replace(fitted, statistics=kept), rows)
    if is_free(fitted) and family.expects and fitted.result.success:
        information = answer.gram_factor(family.information)
        kept = information | kept | ({"information": information["inverse_factor"]} if information else {})
    kept |= {"deviance": _deviance(fitted, answer, kept), "null_deviance": _null_deviance(fitted, answer)}
    return replace(fitted, statistics=kept | family.measure(answer.remaining(kept), kept))


def is_weighted(kept: Statistics) -> bool:
    return bool(kept["fractional"] or kept["weight"] != kept["rows"])


def _deviance(fitted: Fitted, answer: Answer, kept: Statistics) -> Array:
    if fitted.task != "regression" and is_free(fitted) and "limit" not in kept:
        return np.array([2 * kept["weight"] * fitted.result.fun])
    return answer.sum(_row_deviances, answer.loss)


def _row_deviances(rows: Scored, loss: Loss) -> Array:
    return np.atleast_2d(loss.deviance(rows.scores, rows.y)) @ rows.weights


def _null_deviance(fitted: Fitted, answer: Answer) -> Array:
    """That of the model with no columns: with the offset, and an intercept if the fit has one."""
    loss, scores = answer.loss, np.zeros(len(answer.layer.bias))
    if fitted.task != "regression":
        totals = np.sum([*answer.rows.map(_target_sums, max(len(scores), 2))], axis=0)
        shares = totals / totals.sum() if fitted.fit_intercept else np.full(len(totals), 1 / len(totals))
        return np.array([-2 * totals[totals > 0] @ np.log(shares[totals > 0])])
    if fitted.fit_intercept and len(scores) == 1:
        scores[0] = constant_score(answer.rows, loss)
    elif fitted.fit_intercept:
        scores = np.sum([*answer.rows.map(_target_sums, 0)], axis=0) / fitted.statistics["weight"]
    return np.sum([*answer.rows.map(_constant_deviance, loss, scores)], axis=0)


def _target_sums(block: Block, classes: int) -> Array:
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    return np.bincount(block.y.astype(np.intp), weights, classes) if classes else weights @ block.y


@np.errstate(all="ignore")
def _constant_deviance(block: Block, loss: Loss, constant: Array) -> Array:
    count = len(block.y)
    scores = constant[:, None] + (np.zeros(count) if block.offset is None else block.offset)
    deviances = np.atleast_2d(loss.deviance(scores, np.atleast_2d(block.y.T)))
    return deviances @ (np.ones(count) if block.weights is None else block.weights)
