"""The networks for tables, which leave nothing to choose."""

from typing import Any, Self

from steepest.estimators.base import Classifier, Estimator, LossRegressor
from steepest.estimators.parameters import number, seed_of
from steepest.estimators.training import Training
from steepest.models.fitted import Fitted
from steepest.models.losses import Loss, loss_for


class Ensemble(Estimator):
    """max_iter
        The most epochs to run. By default the fit ends when its held-out loss stops falling.
    random_state
        Seeds the start, the batches and the held-out rows.
    verbose
        By default a long fit shows a bar, if there is a terminal or a notebook to show it in.
    categorical
        Columns of numbers that are codes, to be treated as categories.
    """

    def _train(self, data: Training, loss: Loss | None = None) -> Fitted:
        from steepest.models.network import NetworkSettings, fit_ensemble

        settings = NetworkSettings(
            data.task,
            data.outputs,
            max_iter=None if self.max_iter is None else number("max_iter", self.max_iter, whole=True),
            seed=seed_of(self.random_state),
            progress=None if self.verbose is None else bool(self.verbose),
            loss=loss,
        )
        return fit_ensemble(data.rows, settings)

    def _publish(self, fitted: Fitted) -> None:
        super()._publish(fitted)
        self.loss_curve_, self.validation_losses_ = fitted.history.training[1:], fitted.history.held_out[1:]
        self.n_iter_ = fitted.result.nit


class NetworkRegressor(LossRegressor, Ensemble):
    """The best network that steepest can fit to a raw table, for one or several numbers.

    ``loss`` takes ``"squared_error"`` and all that `LinearModel` does.

    >>> import numpy as np
    >>> x = np.geomspace(1, 1e9, 500)[:, None]
    >>> NetworkRegressor(random_state=0).fit(x, np.log10(x[:, 0])).predict([[1000]]).round()
    array([3.])
    """

    __doc__ = f"{__doc__}\n    {Ensemble.__doc__}"

    _scores_by_deviance = False

    def __init__(
        self,
        *,
        loss: Any = "squared_error",
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Train until the held-out loss stops improving. ``offset`` is added to each row's score."""
        data, loss = self._read(X, y, sample_weight, offset), self._loss()
        return self._adopt(self._train(data, None if loss.quadratic else loss), data)

    def _loss(self) -> Loss:
        return loss_for("regression", None if self.loss == "squared_error" else self.loss)


class NetworkClassifier(Classifier, Ensemble):
    """The best network that steepest can fit to a raw table, for two or more classes.

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> NetworkClassifier(random_state=0).fit(X, list("nyyn")).predict([[1, 0]])
    array(['y'], dtype='<U1')
    """

    __doc__ = f"{__doc__}\n    {Ensemble.__doc__}"

    def __init__(
        self,
        *,
        class_weight: Any = None,
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the held-out loss stops improving. Ctrl-C keeps the best weights so far."""
        data = self._read(X, y, sample_weight)
        return self._adopt(self._train(data), data)
