"""scikit-learn's splitters and scorers, put to work on the models' own cross-validation."""

import math
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from steepest.estimators import targets
from steepest.estimators.base import Training
from steepest.estimators.linear_base import Linear, LinearClassifier, LinearRegressor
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


class Routed(NamedTuple):
    """The arguments of ``fit`` that go to the splitter and to the scorer."""

    split: dict[str, Any]
    score: dict[str, Any]


class CrossValidated(Linear):
    """Takes part in scikit-learn's metadata routing, on behalf of its ``cv`` and its ``scoring``."""

    _distributed = False
    __metadata_request__fit: ClassVar = {"groups": UNUSED}

    def get_metadata_routing(self) -> MetadataRouter:
        """Where the arguments of ``fit`` and ``score`` go."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if (scoring := getattr(self, "scoring", None)) is not None:
            mapping = MethodMapping().add(caller="fit", callee="score")
            mapping = mapping.add(caller="score", callee="score") if is_classifier(self) else mapping
            router.add(scorer=get_scorer(scoring), method_mapping=mapping)
        return router

    def _route(self, method: str, sample_weight: Any, **params: Any) -> Routed:
        """Without routing, ``groups`` goes to the splitter and the weights to the scorer."""
        params = {name: value for name, value in params.items() if value is not None}
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not get_config()["enable_metadata_routing"]:
            if others := sorted(params.keys() - {"groups"}):
                raise TypeError(f"{method} takes {others} only if enable_metadata_routing is on.")
            return Routed(params, weighted)
        if not (params or weighted):
            return Routed({}, {})
        routed = process_routing(self, method, **params, **weighted)
        score = routed["scorer"]["score"] if "scorer" in routed else weighted
        return Routed(routed["splitter"].get("split", {}), score)


def search_grid(
    cv: Any,
    routed: Routed,
    data: Training,
    settings: LinearSettings,
    grid: Grid,
    score: Callable[..., Any],
    keep: bool = False,
) -> Search:
    """Cross-validate on the folds that ``cv`` means, and warn if any fit on the way was not a success.

    The held-out rows have the scorer's weights, and their row numbers as ``groups``.
    """
    block: Any = data.rows
    y = block.y if data.classes is None else block.y.astype(np.intp)
    if cv is None and data.classes is not None:
        cv = int(np.clip(np.bincount(y).max(), 2, FOLDS))
    splits = check_cv(cv, y, classifier=data.classes is not None).split(block.X, y, **routed.split)
    # Class weights shape the fit, but not its score.
    weights = targets.row_weights(routed.score.get("sample_weight"), len(y))
    folds = listed_folds(block, splits, replace(block, weights=weights, groups=np.arange(len(y))))
    search = cross_validate(folds, settings, grid, score, keep, data.names)
    if search.failures:
        count = f"{len(search.failures)} of the {search.scores.size} fits to folds"
        warnings.warn(
            f"{count} failed. The first: {search.failures[0].message}", ConvergenceWarning, stacklevel=3
        )
    return search


def scored_folds(scores: NDArray[Any]) -> Any:
    """The folds that can tell penalties apart. One without a rare class has no AUC, for example."""
    scored = ~np.isnan(scores).all(axis=(1, 2))
    return scored if scored.any() else ~scored


def score_path(scorer: Any, data: Training, routed: Routed, test: Block, layers: list[Layer]) -> list[float]:
    """A scorer's rating of each fit, which it sees as an estimator of the encoded columns."""
    model: Any = LinearRegressor() if data.classes is None else LinearClassifier()
    y, rows = test.y, data.rows.shape[0]
    if data.classes is not None:
        model.classes_, y = data.classes, data.classes[y.astype(np.intp)]
        scorer = _knowing(scorer, data.classes)
    params = {
        name: np.asarray(value)[test.groups] if np.shape(value)[:1] == (rows,) else value
        for name, value in routed.score.items()
    }
    params |= {} if test.weights is None else {"sample_weight": test.weights}
    scores = []
    for weights, bias in layers:
        model.coef_, model.intercept_ = weights.T, bias
        scores.append(scorer(model, test.X, y, **params))
    return scores


def _knowing(scorer: Any, classes: NDArray[Any]) -> Any:
    """The scorer told of all the classes, since a fold may lack some. scikit-learn has no public way."""
    takes = signature(scorer._score_func).parameters if hasattr(scorer, "_score_func") else {}
    if "labels" not in takes:
        return scorer
    positive = {"pos_label": classes[-1]} if "pos_label" in takes and len(classes) == 2 else {}
    scorer = copy(scorer)
    scorer._kwargs = {"labels": classes, **positive, **scorer._kwargs}
    return scorer


def score_predictions(scorer: Any, routed: Routed, predictions: NDArray[Any], y: NDArray[Any]) -> float:
    """A scorer's rating of predictions that no one model made."""
    return scorer(_Echo(), predictions, y, **routed.score)


class _Echo(RegressorMixin, BaseEstimator):
    def predict(self, X: Any) -> Any:
        return X
