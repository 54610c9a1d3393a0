"""Linear models of counts, amounts, outliers and quantiles, and of any loss."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steepest.estimators.base import LossRegressor
from steepest.estimators.linear_base import LinearRegressor
from steepest.estimators.parameters import choice, flag, number
from steepest.estimators.training import Training
from steepest.models.fitted import Fitted
from steepest.models.linear import fit_linear
from steepest.models.losses import Gamma, Huber, Loss, Poisson, Quantile, loss_for, tweedie_loss
from steepest.models.settings import Penalty
from steepest.tables.rows import Block

SOLVERS = ("lbfgs", "newton-cholesky", "newton-cg")
QUANTILE_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


class Generalized(LossRegressor, LinearRegressor):
    """A subclass gives ``_loss``, and the parameters ``alpha`` and ``l1_ratio``."""

    _one_target = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to an array, a sparse matrix or a data frame, in its own units.

        ``offset`` is added to each row's score. For a rate, it is the logarithm of the row's exposure.
        """
        loss, alpha = self._loss(), number("alpha", self.alpha)
        share = number("l1_ratio", self.l1_ratio, 0, 1)
        data = self._read(X, y, sample_weight, offset, reference=self.fit_intercept and not alpha)
        penalty = self._penalty(alpha * share, alpha * (1 - share), data)
        settings = self._settings(data, penalty, caps_steps=self._caps_steps(), loss=loss)
        start = self._start(data, coef_init, intercept_init)
        self._adopt(fit_linear(data.rows, settings, start=start, names=data.names), data)
        if not (alpha or isinstance(data.rows, Block)):
            self._complete()  # A cluster may be gone by the time that the model is summarised or saved.
        return self

    def _penalty(self, l1: float, l2: float, data: Training) -> Penalty:
        return Penalty(l1, l2)

    def _caps_steps(self) -> bool:
        return choice("solver", getattr(self, "solver", "lbfgs"), SOLVERS) == "lbfgs"

    def _match_column(self) -> None:
        """One target has one intercept, whatever the shape of ``y``."""


class LinearModel(Generalized):
    """Minimises ``mean(loss) + alpha·(l1_ratio·Σ|w| + ½(1 − l1_ratio)·Σw²)`` for any loss.

    ``loss`` is a subclass of `steepest.Loss`, an instance of one, or a name: ``"squared"``, ``"binomial"``,
    ``"poisson"``, ``"gamma"``, ``"tweedie"``, ``"huber"`` or ``"quantile"``. Under ``"binomial"``, ``y`` is a
    proportion and ``sample_weight`` its number of trials. The other parameters are those of `ElasticNet`.

    >>> model = LinearModel("binomial").fit([[0], [1]], [0.2, 0.6], sample_weight=[50, 10])
    >>> model.predict([[0], [1]]).round(6)
    array([0.2, 0.6])
    """

    def __init__(
        self,
        loss: Any = "squared",
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        positive: bool = False,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        method: Any = "auto",
        learning_rate: Any = None,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Loss:
        return loss_for("regression", self.loss)

    def _penalty(self, l1: float, l2: float, data: Training) -> Penalty:
        return Penalty(l1, l2, positive=flag("positive", self.positive))


class _OfDeviance(Generalized):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        method: Any = "auto",
        learning_rate: Any = None,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())


class PoissonRegressor(_OfDeviance):
    """Counts, with a mean of ``exp(Xw + b + offset)``.

    Minimises ``½·mean(deviance) + alpha·(l1_ratio·Σ|w| + ½(1 − l1_ratio)·Σw²)``. The parameters are
    scikit-learn's, with ``l1_ratio`` and the additions that `LinearRegression` describes.

    >>> model = PoissonRegressor(alpha=0).fit([[0], [0], [1]], [1, 5, 3], offset=np.log([1, 2, 0.5]))
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    def _loss(self) -> Loss:
        return Poisson()


class GammaRegressor(_OfDeviance):
    """Positive amounts whose spread is in proportion to their mean. See `PoissonRegressor`."""

    def _loss(self) -> Loss:
        return Gamma()


class TweedieRegressor(Generalized):
    """Amounts whose variance is their mean to the ``power``. From 1 to 2, that allows exact zeros.

    ``link="auto"`` is the logarithm for a power above 0, and otherwise the identity. See `PoissonRegressor`.
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        method: Any = "auto",
        learning_rate: Any = None,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Loss:
        link = choice("link", self.link, ("auto", "identity", "log"))
        return tweedie_loss(number("power", self.power, -np.inf), link)


class HuberRegressor(Generalized):
    """Least squares for errors up to ``epsilon`` times ``scale_``, and absolute errors beyond.

    Minimises ``Σ(σ + σ·H((y − Xw − b) / σ)) + alpha·(l1_ratio·Σ|w| + (1 − l1_ratio)·Σw²)`` over the scale σ
    too. The parameters are scikit-learn's, with ``l1_ratio`` and the additions of `LinearRegression`.
    """

    _scores_by_deviance = False

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.0,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float | None = None,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Loss:
        return Huber(number("epsilon", self.epsilon, 1))

    def _penalty(self, l1: float, l2: float, data: Training) -> Penalty:
        return Penalty(l1 / (2 * data.weight), l2 / data.weight)

    def _publish(self, fitted: Fitted) -> None:
        super()._publish(fitted)
        loss: Any = fitted.loss or self._loss()
        self.scale_, self._outliers = loss.scale, None
        if isinstance(rows := fitted.rows, Block):
            self._outliers = abs(rows.y - fitted.predict(rows.X, rows.offset)) > loss.epsilon * loss.scale

    @property
    def outliers_(self) -> NDArray[np.bool_]:
        """Which training rows have an error of more than ``epsilon`` times ``scale_``."""
        if getattr(self, "_outliers", None) is None:
            raise AttributeError("outliers_ exists after a fit to rows in memory, and is not saved.")
        return np.asarray(self._outliers)


class QuantileRegressor(Generalized):
    """A quantile of the target, by default its median.

    Minimises ``mean(pinball loss) + alpha·(l1_ratio·Σ|w| + ½(1 − l1_ratio)·Σw²)``. The parameters are
    scikit-learn's, with ``l1_ratio`` and the additions that `LinearRegression` describes.
    """

    _scores_by_deviance = False

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, Any] | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Loss:
        choice("solver", self.solver, QUANTILE_SOLVERS)
        return Quantile(number("quantile", self.quantile, 0, 1))

    def _caps_steps(self) -> bool:
        return True
