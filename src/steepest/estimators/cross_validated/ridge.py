"""Ridge regression that chooses its own penalty."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer

from steepest.estimators.base import Training
from steepest.estimators.cross_validated.search import (
    CrossValidated,
    Routed,
    numbers,
    score_path,
    score_predictions,
    search_grid,
)
from steepest.estimators.linear import Ridge
from steepest.estimators.linear_base import LinearRegressor
from steepest.estimators.parameters import choice, flag
from steepest.models.selection.leave_one_out import left_out_errors
from steepest.models.selection.paths import Grid
from steepest.models.settings import Penalty


class RidgeCV(CrossValidated, LinearRegressor):
    """`Ridge` with the best of ``alphas``, by exact leave-one-out unless ``cv`` says otherwise.

    The parameters and attributes are scikit-learn's, with ``categorical`` and ``result_`` added.

    >>> RidgeCV(alphas=[0.01, 100]).fit([[0], [1], [2], [3]], [0.1, 0.9, 2.1, 2.9]).alpha_
    0.01
    """

    tol = max_iter = None

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Choose ``alpha_``, then fit all the rows. ``groups`` goes to the splitter."""
        choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        alphas = numbers("alphas", self.alphas)
        for name in ("store_cv_results", "alpha_per_target"):
            if flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible: it needs leave-one-out.")
        if self.cv is None and (groups is not None or not alphas.all()):
            raise ValueError("Leave-one-out takes no groups, and needs every alpha above 0. Or give a cv.")
        routed = self._route("fit", sample_weight, groups=groups, **params)
        data = self._read(X, y, sample_weight)
        if self.cv is None:
            scores = self._left_out_scores(data, alphas, routed)
        else:
            score = partial(score_path, get_scorer(self.scoring or "r2"), data, routed)
            grid, settings = Grid([0.0], alphas[None], summed=True), self._settings(data, Penalty())
            scores = search_grid(self.cv, routed, data, settings, grid, score).scores.mean(axis=0)[0]
        if np.isnan(scores).all(axis=0).any():
            raise ValueError("No alpha could be scored. Use fewer folds, or another score.")
        scores = np.where(np.isnan(scores), -np.inf, scores)
        self.alpha_, self.best_score_ = alphas[scores.argmax(axis=0)], scores.max(axis=0)
        fitted = Ridge(fit_intercept=self.fit_intercept)._record(data, np.ravel(self.alpha_).tolist())
        if scores.ndim == 1:
            self.alpha_ = float(self.alpha_)
        return self._adopt(fitted, data)

    def _left_out_scores(self, data: Training, alphas: NDArray[Any], routed: Routed) -> NDArray[Any]:
        """A score for each alpha, or for each alpha and target."""
        block: Any = data.rows
        errors = left_out_errors(block, alphas, flag("fit_intercept", self.fit_intercept))
        weightless = np.isnan(errors[0, 0])
        errors[..., weightless] = 0.0
        separate = self.alpha_per_target and data.outputs > 1
        if self.scoring is None:
            results = np.square(errors, out=errors)
            if block.weights is not None:
                results *= block.weights
            scores = -results.mean(axis=2 if separate else (1, 2))
        else:
            results = np.subtract(block.y.T, errors, out=errors)
            rate = partial(score_predictions, get_scorer(self.scoring), routed)
            scores = np.array(
                [
                    list(map(rate, guesses, block.y.T))
                    if separate
                    else rate(guesses.T.reshape(block.y.shape), block.y)
                    for guesses in results
                ]
            )
        if self.store_cv_results:
            results[..., weightless] = 0.0 if self.scoring is None else np.nan
            self.cv_results_ = results.T if data.outputs > 1 or data.column else results[:, 0].T
        return scores
