"""The lasso and the elastic net, choosing their own penalty."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steepest.estimators.base import Training
from steepest.estimators.cross_validated.search import CrossValidated, numbers, search_grid
from steepest.estimators.linear_base import LinearRegressor
from steepest.estimators.parameters import choice, flag, number
from steepest.models.fitted import Fitted
from steepest.models.selection.paths import Grid, best_of, refit, zeroing_strength
from steepest.models.selection.scores import mean_losses
from steepest.models.settings import LinearSettings, Penalty

# scikit-learn's grid where every coefficient is zero without any penalty.
TINY_ALPHA = 1e-15


class ElasticNetCV(CrossValidated, LinearRegressor):
    """`ElasticNet` with the ``alpha`` and ``l1_ratio`` whose held-out squared error is least.

    ``alphas`` is a list, or how many to try from the one that zeroes every coefficient down to ``eps`` times
    that. The parameters and attributes are scikit-learn's, with ``categorical`` and ``result_`` added.
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Choose ``alpha_`` and ``l1_ratio_``, then fit all the rows. ``groups`` goes to the splitter."""
        choice("selection", self.selection, ("cyclic", "random"))
        shares = numbers("l1_ratio", self.l1_ratio, 1).tolist()
        routed = self._route("fit", sample_weight, groups=groups, **params)
        data = self._read(X, y, sample_weight)
        settings = self._settings(data, Penalty(positive=flag("positive", self.positive)))
        grid = Grid(shares, self._alphas(data, settings, shares))
        search = search_grid(
            self.cv, routed, data, settings, grid, lambda *path: -mean_losses(data.task, *path)
        )
        path, place = best_of(search.scores)
        self.alpha_, self.l1_ratio_ = float(grid.strengths[path, place]), shares[path]
        automatic = isinstance(self.alphas, Integral)
        self.alphas_ = grid.strengths if automatic and len(shares) > 1 else grid.strengths[0]
        self.mse_path_ = np.squeeze(np.moveaxis(search.scores, 0, 2)) * (-2 / data.outputs)
        return self._adopt(refit(data.rows, settings, grid, (path, place), data.names), data)

    def _alphas(self, data: Training, settings: LinearSettings, shares: list[float]) -> NDArray[Any]:
        """A row for each L1 ratio, strongest first."""
        if not isinstance(self.alphas, Integral):
            return np.tile(np.sort(numbers("alphas", self.alphas))[::-1], (len(shares), 1))
        count, eps = number("alphas", self.alphas, 1, whole=True), number("eps", self.eps)
        if not (all(shares) and eps):
            raise ValueError("An automatic grid needs l1_ratio and eps above 0. Or give a list of alphas.")
        strongest = zeroing_strength(data.rows, settings, data.names)
        steps = np.geomspace(1, eps, count) * strongest if strongest else np.full(count, TINY_ALPHA)
        return steps / np.array(shares)[:, None]

    def _publish(self, fitted: Fitted) -> None:
        super()._publish(fitted)
        self.dual_gap_ = np.asarray(fitted.statistics.get("gap", np.nan))[()]


class LassoCV(ElasticNetCV):
    """`Lasso` with the ``alpha`` whose held-out squared error is least. See `ElasticNetCV`.

    >>> X = np.random.default_rng(0).standard_normal((100, 3))
    >>> LassoCV().fit(X, 2 * X[:, 1]).coef_.round(2)
    array([0., 2., 0.])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        categorical: Any = None,
    ) -> None:
        self._keep(locals())
