"""The coefficients' covariance, of the kind that was asked for or that the fit calls for."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.models.fitted import Fitted
from steepest.models.inference import sandwich
from steepest.models.inference.families import size_and_rank
from steepest.models.inference.measures import family_of, is_free, is_unchanged, is_weighted
from steepest.models.inference.passes import Answer, confirm_rows
from steepest.models.prediction import Array
from steepest.tables.names import listing
from steepest.tables.rows import Rows

# Noise of this share of the targets' size is rounding, and so is this share of their spread.
ROUNDING, SOLVED = 1e-14, 1e-12
# Under a link, a fit ends before all its digits are right, and this share of the means is left by that.
NEWTON_SOLVED = 1e-9
# A coefficient takes part in a direction if this share of its standard error lies along it. A robust error
# that is this share of the classical one is rounding.
PART = 1e-6


class NoErrors(Exception):
    """Why a fit has no standard errors."""


@dataclass(frozen=True)
class Errors:
    """Which errors. ``kind`` is ``"classical"``, ``"cluster"``, or from ``"HC0"`` to ``"HC3"``."""

    kind: str
    counts: bool
    """Whether a weight is a number of repeated rows."""
    clusters: int = 0


@dataclass(frozen=True)
class Covariance:
    """Arrays have shape ``(outputs, coefficients, axes)``, with the intercept last."""

    errors: Errors
    root: Array
    """An output's covariance is ``root @ root.T``."""
    freedom: float | None
    """Of Student's t, or None for the normal distribution."""
    unknown: dict[str, Array] = field(default_factory=dict)
    """By cause, the directions along which there are no errors."""

    def lacks(self, cause: str | None = None) -> Any:
        """Which coefficients have no error, for this cause or for any."""
        parts = [directions.any(axis=2) for name, directions in self.unknown.items() if cause in (None, name)]
        return np.any([np.zeros(self.root.shape[:2], bool), *parts], axis=0)


def choose_errors(fitted: Fitted, robust: Any, counts: bool | None, clustered: bool) -> Errors:
    """None leaves a choice to the record: the errors that it was saved with, or those that hold for it."""
    kinds = list(sandwich.LEVERAGE_POWERS)[: 2 if fitted.task == "multiclass" else None]
    if robust not in (None, True, False, *kinds):
        raise ValueError(f"robust must be True, False or one of {listing(kinds)}, not {robust!r}.")
    if clustered and isinstance(robust, str):
        raise ValueError(
            f"Clustered errors are robust already, so give cluster or robust={robust!r}, not both."
        )
    if robust is None and counts is None and not clustered and "errors" in fitted.notes:
        return Errors(**fitted.notes["errors"])
    kept, family = fitted.statistics, family_of(fitted)
    weighted = "rows" in kept and is_weighted(kept)
    if clustered or robust or "class_weights" in kept or not family.is_classical(weighted and not counts):
        usual = "HC1" if family.loss.quadratic else "HC0"
        return Errors("cluster" if clustered else robust if isinstance(robust, str) else usual, bool(counts))
    if counts is None:
        # Under the other losses, whole weights are as a rule trials, exposures or numbers of claims.
        counts = (family.loss.quadratic or fitted.task != "regression") and not kept.get("fractional")
    return Errors("classical", bool(counts))


def freedom_of(fitted: Fitted, counts: bool) -> float:
    size, rank = size_and_rank(fitted.statistics, counts)
    return size - rank


def covariance_of(fitted: Fitted, errors: Errors, rows: Rows | None) -> Covariance:
    """``fitted`` has been `measured`, if there are rows. Raises `NoErrors` where none hold."""
    _require_errors(fitted, errors, rows)
    kept, family = fitted.statistics, family_of(fitted)
    freedom = freedom_of(fitted, errors.counts)
    if errors.kind == "classical":
        factor = by_output(fitted, kept.get("information", kept["inverse_factor"]))
        root = factor * np.sqrt(np.reshape(family.dispersion(kept, freedom), (-1, 1, 1)))
        found = Covariance(errors, root, freedom if family.uses_t else None)
    elif "sandwich" in kept and fitted.notes.get("errors") == vars(errors):
        found = _robust(errors, kept["sandwich"], kept["unmeasured"])
    elif rows is None:
        raise ValueError(
            "Robust standard errors need the training rows, which are not saved or pickled with a model. "
            "Pass them: summary(X, y, robust=True)."
        )
    else:
        found = _sandwich(fitted, errors, rows)
    unknown = {"collinear": kept["flat"][None]}
    if (exact := _exact(fitted, errors)).any():
        unknown["exact"] = _each(np.broadcast_to(exact[:, 0], found.root.shape[:2]))
    if "runaway" in kept:
        unknown["separated"] = by_output(fitted, kept["runaway"])
    unknown = {
        name: np.broadcast_to(part, (*found.root.shape[:2], part.shape[2])) for name, part in unknown.items()
    }
    return replace(
        found, unknown=found.unknown | {name: part for name, part in unknown.items() if part.any()}
    )


def with_errors(fitted: Fitted, covariance: Covariance) -> Fitted:
    """The record with these as its own errors, so that they are saved and outlive the rows."""
    kept = fitted.statistics
    if covariance.errors.kind != "classical":
        kept = kept | {"sandwich": covariance.root, "unmeasured": covariance.unknown["unmeasured"]}
    return replace(fitted, statistics=kept, notes=fitted.notes | {"errors": dict(vars(covariance.errors))})


def by_output(fitted: Fitted, vectors: Array) -> Array:
    """Shape ``(outputs, coefficients, vectors)``. Several classes each count from the first."""
    weights = fitted.layers[0].weights
    if fitted.task != "multiclass":
        return vectors[None]
    classes = vectors.reshape(len(weights) + 1, weights.shape[1], vectors.shape[1]).transpose(1, 0, 2)
    return classes[1:] - classes[0]


def _require_errors(fitted: Fitted, errors: Errors, rows: Rows | None) -> None:
    kept, result, family = fitted.statistics, fitted.result, family_of(fitted)
    separated = result.status is Status.UNBOUNDED and "limit" in kept
    if "no_errors" in fitted.notes:
        raise NoErrors(fitted.notes["no_errors"])
    if not (result.success or separated):
        raise NoErrors(f"the fit did not reach a minimum. {result.message}")
    if fitted.penalty.l1 or fitted.penalty.l2:
        raise NoErrors(
            "the penalty pulls the coefficients towards zero, so the usual tests and intervals do not hold. "
            "Fit with no penalty to get them."
        )
    if not is_free(fitted):
        raise NoErrors(
            "the coefficients are held at zero or above, so the usual tests and intervals do not hold."
        )
    if not is_unchanged(fitted):
        raise NoErrors("the coefficients were changed after the fit.")
    if "deviance" not in kept and (family.expects or (rows is None and "rows" not in kept)):
        raise NoErrors(
            "they need the training rows, which are gone or were changed. Pass them: summary(X, y)."
        )
    if "inverse_factor" not in kept:
        size = fitted.layers[0].weights.size
        raise NoErrors(f"they need the whole Hessian, which is too large for {size:,} coefficients.")
    if _estimates_noise(fitted, errors) and freedom_of(fitted, errors.counts) <= 0:
        count = kept["weight" if errors.counts else "rows"]
        raise NoErrors(f"{count:g} rows leave none to measure the noise by.")
    if _exact(fitted, errors).all():
        raise NoErrors(
            "the fit is exact, or is so for most rows, which leaves no noise to measure. Check that no "
            "column is the target in another form."
        )


def _estimates_noise(fitted: Fitted, errors: Errors) -> bool:
    return errors.kind != "classical" or family_of(fitted).loss.dispersion is None


def _exact(fitted: Fitted, errors: Errors) -> Array:
    """For each target, whether what is left of it is only rounding. Shape ``(targets, 1, 1)``."""
    kept, family = fitted.statistics, family_of(fitted)
    if "deviance" not in kept or not _estimates_noise(fitted, errors) or fitted.task != "regression":
        return np.zeros((1, 1, 1), bool)
    size = kept.get("target_squares", np.zeros(1))
    if family.loss.of_residual:
        size = size + kept["weight"] * fitted.layers[0].bias ** 2
        noise = kept["dispersion"] * kept["weight"] if "dispersion" in kept else kept["deviance"]
        floor = ROUNDING**2 * size + SOLVED**2 * (kept["null_deviance"] if family.loss.quadratic else size)
    else:
        noise, floor = kept.get("pearson", np.array(np.inf)), NEWTON_SOLVED**2 * size
    return np.reshape(noise <= floor, (-1, 1, 1))


def _sandwich(fitted: Fitted, errors: Errors, rows: Rows) -> Covariance:
    confirm_rows(fitted, rows)
    kept, family, answer = fitted.statistics, family_of(fitted), Answer.of(fitted, rows)
    answer, factor, rank = answer.remaining(kept), kept["inverse_factor"], size_and_rank(kept, False)[1]
    if curvature := family.curvature(answer, kept, freedom_of(fitted, errors.counts) + rank):
        found = answer.gram_factor(curvature)
        if found["rank"] < rank:
            raise NoErrors("too few rows lie near the fit to tell how the noise changes with the columns.")
        factor = found["inverse_factor"]
    gradients = sandwich.Gradients(answer.loss, factor, curvature, errors.counts, kept.get("class_weights"))
    if errors.kind == "cluster":
        sums, size, exact, clusters, lone = sandwich.cluster_scatter(answer, gradients)
        sums *= clusters / (clusters - 1) * (size - 1) / (size - rank)
        errors = replace(errors, clusters=clusters)
    else:
        sums, size, exact, clusters, lone = sandwich.scatter(answer, gradients, errors.kind)
        sums *= size / (size - rank) if errors.kind == "HC1" else 1
    axes = by_output(fitted, factor)
    root, lengths = axes @ _root(sums), np.linalg.norm(axes, axis=2, keepdims=True)

    # One row or cluster that is fitted exactly shows none of its noise, and neither do rows that all agree.
    usual = np.sqrt(np.trace(sums, axis1=1, axis2=2) / len(exact))[:, None, None]
    silent = np.linalg.norm(root, axis=2, keepdims=True) < PART * usual * lengths
    if clusters:
        silent[:, :-1, 0] |= lone
        silent[:, -1] |= fitted.fit_intercept and lone.sum() >= clusters - 1
    decided = np.broadcast_to(
        axes @ _root(exact, PART), (*root.shape[:2], np.linalg.matrix_rank(exact, PART))
    )
    return _robust(
        errors, root, np.dstack([decided * (np.abs(decided) > PART * lengths), _each(silent[..., 0])])
    )


def _each(marked: Array) -> Array:
    """A direction for each coefficient that is marked, in the outputs where it is."""
    places = np.arange(marked.shape[1])
    return 1.0 * marked[..., None] * (places[:, None] == places[marked.any(axis=0)])


def _robust(errors: Errors, root: Array, unmeasured: Array) -> Covariance:
    return Covariance(
        errors, root, errors.clusters - 1 if errors.clusters else None, {"unmeasured": unmeasured}
    )


def _root(matrices: Array, least: float | None = None) -> Array:
    """``R`` with ``RRᵀ`` the matrix; for one matrix, only the axes with an eigenvalue above ``least``."""
    values, axes = np.linalg.eigh(matrices)
    root = axes * np.sqrt(np.maximum(values, 0))[..., None, :]
    return root if least is None else root[:, values > least]
