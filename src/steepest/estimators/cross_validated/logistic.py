"""Logistic regression that chooses its own penalty."""

import math
import warnings
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer

from steepest.descent.result import Result
from steepest.descent.verdict import Status
from steepest.estimators.cross_validated.search import (
    CrossValidated,
    numbers,
    score_path,
    scored_folds,
    search_grid,
)
from steepest.estimators.linear_base import LinearClassifier
from steepest.estimators.logistic import SOLVERS, certain
from steepest.estimators.parameters import choice, flag, number
from steepest.models.fitted import Fitted, Layer
from steepest.models.selection.paths import Grid, Search, best_of, refit
from steepest.models.selection.scores import accuracies
from steepest.models.settings import LinearSettings, Penalty

# The powers of ten between which scikit-learn spreads a count of Cs.
C_EXPONENTS = (-4, 4)


class LogisticRegressionCV(CrossValidated, LinearClassifier):
    """`LogisticRegression` with the ``C`` and ``l1_ratio`` whose held-out score is best.

    ``Cs`` is a list, or how many to try from 1e-4 to 1e4; ``alphas`` gives their inverses instead. The score
    is accuracy unless ``scoring`` names another. The parameters and attributes are scikit-learn's, with
    ``categorical`` and ``result_`` added.
    """

    C_: Any
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float | None = None,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Choose ``C_`` and ``l1_ratio_``, then fit all the rows. ``groups`` goes to the splitter."""
        if choice("solver", self.solver, SOLVERS) == "liblinear" and self.fit_intercept:
            warnings.warn("LIBLINEAR penalises the intercept; this fit leaves it free.", stacklevel=2)
        Cs, shares = self._Cs(), self._shares()
        routed = self._route("fit", sample_weight, groups=groups, **params)
        data = self._read(X, y, sample_weight)
        settings = self._settings(data, Penalty(), caps_steps=self.solver == "lbfgs")
        grid = Grid(shares, np.tile(1 / Cs, (len(shares), 1)), summed=True)
        score: Any = accuracies
        if self.scoring not in (None, "accuracy"):
            score = partial(score_path, get_scorer(self.scoring), data, routed)
        search = search_grid(self.cv, routed, data, settings, grid, score, keep=True)
        folds = np.flatnonzero(scored_folds(search.scores))
        # Of equal scores the earliest C wins, and then the earliest ratio.
        by_C = search.scores[folds].swapaxes(1, 2)
        if flag("refit", self.refit):
            place, path = best_of(by_C)
            fitted = certain(data, settings) or refit(data.rows, settings, grid, (path, place), data.names)
        else:
            place, path = np.transpose([best_of(fold[None]) for fold in by_C])
            fitted = _averaged(search, settings, folds, path, place)
        self.Cs_, self.C_, self.l1_ratio_ = (
            Cs,
            float(np.mean(Cs[place])),
            float(np.mean(np.take(shares, path))),
        )
        self.alphas_, self.alpha_, share = 1 / Cs, 1 / self.C_, self.l1_ratio_
        fitted.penalty = Penalty(share / self.C_ / data.weight, (1 - share) / self.C_ / data.weight)
        self._adopt(fitted, data)
        self._publish_search(search, shares)
        return self

    def _Cs(self) -> NDArray[Any]:
        name, given = ("Cs", self.Cs) if self.alphas is None else ("alphas", self.alphas)
        if self.alphas is not None and not np.array_equal(self.Cs, 10):
            raise ValueError("Give Cs or alphas, not both: each alpha is 1 / C.")
        if isinstance(given, Integral):
            return np.logspace(*C_EXPONENTS, number(name, given, 1, whole=True))
        if name == "alphas":
            with np.errstate(divide="ignore"):
                return 1 / numbers(name, given)
        Cs = np.array(self.Cs, dtype=np.float64, ndmin=1)
        if Cs.ndim > 1 or not Cs.size or not (Cs > 0).all():
            raise ValueError(f"Cs must be a count, or a list of numbers above 0, not {self.Cs!r}.")
        return Cs

    def _shares(self) -> list[float]:
        """The L1 ratios to try. Where ``penalty`` is given, it decides."""
        penalty = choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet"))
        if self.l1_ratios is None and penalty == "elasticnet":
            raise ValueError("l1_ratios must be given with penalty='elasticnet'.")
        given = None if self.l1_ratios is None else numbers("l1_ratios", self.l1_ratios, 1).tolist()
        shares = {"l2": [0.0], "l1": [1.0]}.get(penalty, given or [0.0])
        if given not in (None, shares):
            warnings.warn(f"penalty={penalty!r} overrides l1_ratios={given}. Leave it out.", stacklevel=3)
        return shares

    def _publish_search(self, search: Search, shares: list[float]) -> None:
        """The scores and fits of the folds, in either of scikit-learn's two layouts."""
        weights, bias = search.layers
        paths = np.concatenate([weights, bias[..., None, :]], axis=3) if self.fit_intercept else weights
        self.l1_ratios_ = np.array([None] if self.l1_ratios is None else shares)
        self.scores_, self.n_iter_, self.coefs_paths_ = search.scores, search.steps, paths.swapaxes(3, 4)
        if not flag("use_legacy_attributes", self.use_legacy_attributes):
            return
        scores, steps, paths = (
            part[:, 0] if self.l1_ratios is None else part.swapaxes(1, 2)
            for part in (search.scores, search.steps, paths)
        )
        classes = np.asarray(self.classes_)[-paths.shape[-1] :].tolist()
        self.scores_, self.n_iter_ = dict.fromkeys(classes, scores), steps[None]
        self.coefs_paths_ = dict(zip(classes, np.moveaxis(paths, -1, 0), strict=True))
        self.C_, self.l1_ratio_ = np.full(len(classes), self.C_), np.full(len(classes), self.l1_ratio_)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The score by which the penalty was chosen."""
        routed = self._route("score", sample_weight, **params)
        return get_scorer(self.scoring or "accuracy")(self, X, y, **routed.score)


def _averaged(search: Search, settings: LinearSettings, folds: Any, paths: Any, places: Any) -> Fitted:
    """The mean of each fold's best fit."""
    layer = Layer(*(part[folds, paths, places].mean(axis=0) for part in search.layers))
    message = (
        f"The mean of the best fits to {len(paths)} folds, each at its own minimum; not a fit to all rows."
    )
    result = Result(np.vstack(layer).ravel(), math.nan, None, 0, Status.MINIMUM, message)
    if search.failures:
        result.status, result.message = search.failures[0].status, search.failures[0].message
    return Fitted(settings.task, [layer], result, fit_intercept=settings.fit_intercept)
