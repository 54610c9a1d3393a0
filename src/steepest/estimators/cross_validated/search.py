"""scikit-learn's splitters and scorers, put to work on the models' own cross-validation."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv

from steepest.estimators.base import Training
from steepest.estimators.linear_base import LinearClassifier, LinearRegressor
from steepest.estimators.parameters import number
from steepest.models.fitted import Layer
from steepest.models.selection.folds import listed_folds
from steepest.models.selection.paths import Grid, Search, cross_validate
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Block

# As in scikit-learn; but a classifier takes fewer if no class has a row for each.
FOLDS = 5


def numbers(name: str, values: Any, high: float = math.inf) -> NDArray[np.float64]:
    """One or more finite numbers from 0 to ``high``."""
    if not np.size(values):
        raise ValueError(f"{name} is empty. Give at least one value to try.")
    return np.array([number(name, value, 0, high) for value in np.ravel(values).tolist()])


def search_grid(
    cv: Any,
    groups: Any,
    data: Training,
    settings: LinearSettings,
    grid: Grid,
    score: Callable[..., Any],
    scored: Block | None = None,
    keep: bool = False,
) -> Search:
    """Cross-validate on the folds that ``cv`` means, and warn if any fit on the way was not a success."""
    block: Any = data.rows
    y = block.y if data.classes is None else block.y.astype(np.intp)
    if cv is None and data.classes is not None:
        cv = int(np.clip(np.bincount(y).max(), 2, FOLDS))
    splits = check_cv(cv, y, classifier=data.classes is not None).split(block.X, y, groups)
    search = cross_validate(listed_folds(block, splits, scored), settings, grid, score, keep, data.names)
    if search.failures:
        count = f"{len(search.failures)} of the {search.scores.size} fits to folds"
        warnings.warn(
            f"{count} failed. The first: {search.failures[0].message}", ConvergenceWarning, stacklevel=3
        )
    return search


def score_path(scorer: Any, classes: Any, test: Block, layers: list[Layer]) -> list[float]:
    """A scorer's rating of each fit, which it sees as an estimator of the encoded columns."""
    model: Any = LinearRegressor() if classes is None else LinearClassifier()
    y = test.y
    if classes is not None:
        model.classes_, y = classes, classes[y.astype(np.intp)]
    scores = []
    for weights, bias in layers:
        model.coef_, model.intercept_ = weights.T, bias
        scores.append(scorer(model, test.X, y, **_weighted(test.weights)))
    return scores


def score_predictions(scorer: Any, weights: Any, predictions: NDArray[Any], y: NDArray[Any]) -> float:
    """A scorer's rating of predictions that no one model made."""
    return scorer(_Echo(), predictions, y, **_weighted(weights))


def _weighted(weights: Any) -> dict[str, Any]:
    return {} if weights is None else {"sample_weight": weights}


class _Echo(RegressorMixin, BaseEstimator):
    def predict(self, X: Any) -> Any:
        return X
