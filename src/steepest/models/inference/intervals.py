"""Intervals for new rows: of their mean, and of their target itself."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.models.fitted import Fitted
from steepest.models.inference import student
from steepest.models.inference.covariance import Covariance, freedom_of
from steepest.models.inference.families import NewRows
from steepest.models.inference.measures import family_of, is_weighted
from steepest.models.inference.passes import SLICE_ROWS, is_moved, times
from steepest.models.inference.remarks import overdispersion
from steepest.models.prediction import Array, logistic, softmax
from steepest.tables.rows import Matrix

KINDS = ("prediction", "confidence")


@dataclass(frozen=True)
class Intervals:
    """Called on a `measured` record and encoded rows, it gives each row's two ends along a last axis.

    They are NaN for a row that depends on a coefficient with no error.
    """

    covariance: Covariance
    kind: str = "prediction"
    level: float = 0.95

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {self.kind!r}.")
        student.check_level(self.level)

    @np.errstate(all="ignore")
    def __call__(self, fitted: Fitted, X: Matrix, offset: Any = None, weights: Any = None) -> Array:
        scores, X = fitted.scores(X, offset), X if isinstance(X, np.ndarray) else X.tocsr()
        spans = [slice(top, top + SLICE_ROWS) for top in range(0, len(scores) or 1, SLICE_ROWS)]
        errors = np.concatenate([self._errors(fitted, X[span], scores[span]) for span in spans])
        if self.covariance.errors.kind == "classical":
            errors *= math.sqrt(overdispersion(fitted, self.covariance.errors.counts) or 1)
        reach = student.critical(1 - self.level, self.covariance.freedom) * errors
        if self.kind == "prediction":
            ends = self._of_targets(fitted, scores, errors, weights)
        elif fitted.task == "multiclass":
            chances = softmax(scores)
            ends = [logistic(np.log(chances) - np.log1p(-chances) + side * reach) for side in (-1, 1)]
        else:
            ends = [family_of(fitted).loss.mean(scores + side * reach) for side in (-1, 1)]
        found = np.where(np.isnan(errors)[..., None], np.nan, np.sort(np.stack(ends, axis=-1)))
        return found[:, 0] if found.shape[1] == 1 else found

    def _errors(self, fitted: Fitted, X: Matrix, scores: Array) -> Array:
        """Of each score; among several classes, of each one's log-odds against all the others."""
        moves = times(X, self.covariance.root)
        unknown: Any = np.zeros(moves.shape[:2], bool)
        for directions in self.covariance.unknown.values():
            unknown |= is_moved(X, directions)
        if fitted.task == "multiclass":
            chances, moves = softmax(scores.copy()).T[..., None], np.concatenate([0 * moves[:1], moves])
            moves, unknown = (moves - (chances * moves).sum(axis=0)) / (1 - chances), unknown.any(axis=0)
        return np.where(unknown, np.nan, np.linalg.norm(moves, axis=2)).T

    def _of_targets(self, fitted: Fitted, scores: Array, errors: Array, weights: Any) -> list[Array]:
        kept, family, counts = fitted.statistics, family_of(fitted), self.covariance.errors.counts
        if weights is None:
            weights = np.full(
                len(scores), 1.0 if counts or not is_weighted(kept) else kept["weight"] / kept["rows"]
            )
        freedom, mean = freedom_of(fitted, counts), family.loss.mean
        dispersion = overdispersion(fitted, counts) or family.dispersion(kept, freedom)
        doubt = np.square((mean(scores + errors) - mean(scores - errors)) / 2)
        new = NewRows(mean(scores), doubt, weights[:, None], dispersion, freedom, kept)
        return [family.quantile((1 + side * self.level) / 2, new) for side in (-1, 1)]
