"""What every estimator shares: reading its input, keeping its record, and predicting."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from steepest.estimators import inputs, targets
from steepest.estimators.training import Reading, Training, read
from steepest.models.checksum import checksum
from steepest.models.fitted import Fitted, Layer
from steepest.tables.encode import Encoder
from steepest.tables.rows import Matrix


class Estimator(BaseEstimator):
    """A subclass's ``fit`` calls ``_read``, fits the rows, and returns ``_adopt`` of the record.

    It shows the record's layers as scikit-learn's attributes in ``_publish``, and reads them back in
    ``_layers``, so that predictions follow a user who assigns to them.
    """

    _fitted: Fitted
    _multilabel: ClassVar[bool] = False
    _distributed: ClassVar[bool] = False

    @property
    def model_(self) -> Fitted:
        """The plain record of the fitted model."""
        if "_fitted" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        self._fitted.layers = self._layers()
        return self._fitted

    def _layers(self) -> list[Layer]:
        return self._fitted.layers

    def _publish(self, fitted: Fitted) -> None:
        """Set the public attributes from a record, after a fit or a load."""
        self._fitted = fitted
        self.result_ = fitted.result
        self.__dict__.pop("feature_names_in_", None)
        if fitted.encoder is None:
            self.n_features_in_ = len(fitted.layers[0].weights)
        else:
            self.feature_names_in_ = np.array(fitted.encoder.columns, dtype=object)
            self.n_features_in_ = len(self.feature_names_in_)

    def _match_column(self) -> None:
        """Give the attributes the shapes that scikit-learn gives them for a ``y`` of shape ``(n, 1)``."""

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        reference: bool = False,
        encoder: Encoder | None = None,
    ) -> Training:
        """With ``reference``, each category column leaves out one level, as a fit with no penalty needs."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        class_weight, categorical = getattr(self, "class_weight", None), getattr(self, "categorical", None)
        how = Reading(
            isinstance(self, Classifier), self._multilabel, class_weight, categorical, reference, encoder
        )
        if not inputs.is_dask(X):
            return read(X, y, sample_weight, how)
        if not self._distributed:
            raise TypeError(f"{type(self).__name__} does not fit Dask collections. Pass X.compute().")
        from steepest.estimators import partitioned

        return partitioned.read(X, y, sample_weight, how)

    def _adopt(self, fitted: Fitted, data: Training) -> Self:
        """Complete and keep the record, and warn with the cause if its verdict is not a success."""
        fitted.names, fitted.target, fitted.classes = data.names, data.target, data.classes
        fitted.encoder, fitted.rows, fitted.output_names = data.encoder, data.rows, data.output_names
        fitted.checksum = checksum(data.rows)
        fitted.statistics.setdefault("weight", np.array(data.weight))
        self._publish(fitted)
        if data.column:
            self._match_column()
        if not fitted.result.success:
            warnings.warn(fitted.result.message, ConvergenceWarning, stacklevel=3)
        return self

    def _encode(self, X: Any) -> Matrix:
        """New rows as the matrix that the record takes."""
        fitted = self._fitted
        return inputs.encode(X, fitted.encoder, len(fitted.layers[0].weights), type(self).__name__)

    def _apply(self, method: Callable[[Fitted, Matrix], Any], X: Any) -> Any:
        """A method of the record on new rows, lazily if they are Dask's."""
        fitted = self.model_
        if not inputs.is_dask(X):
            return method(fitted, self._encode(X))
        from steepest.estimators import partitioned

        return partitioned.apply(method, fitted, X, type(self).__name__)

    def _to_score(self: Any, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """The predictions, ``y`` and the weights, in memory."""
        if not inputs.is_dask(X):
            return [self.predict(X), targets.shaped(y), _local(sample_weight)]
        from steepest.estimators import partitioned

        return partitioned.to_score(self.model_, X, y, sample_weight, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    """An estimator of one or several numbers."""

    def predict(self, X: Any) -> Any:
        """The predicted number for each row, or one column for each target."""
        return self._apply(Fitted.predict, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that the predictions explain."""
        from sklearn.metrics import r2_score

        predicted, y, weights = self._to_score(X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """An estimator of classes. It honours a ``class_weight`` parameter, if it has one."""

    def _publish(self, fitted: Fitted) -> None:
        super()._publish(fitted)
        self.classes_ = fitted.classes

    def predict(self, X: Any) -> Any:
        """The likeliest class for each row."""
        return self._apply(Fitted.predict, X)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probabilities, in the order of ``classes_``."""
        return self._apply(Fitted.probabilities, X)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        from sklearn.metrics import accuracy_score

        predicted, y, weights = self._to_score(X, y, sample_weight)
        if np.ndim(y) == 1:
            # scikit-learn's scores refuse some labels that a fit takes, such as numbers held as objects.
            classes, index = targets.classes_of(y)
            y = classes[index]
        return accuracy_score(y, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._multilabel
        return tags


def _local(weights: Any) -> Any:
    return None if weights is None else np.asarray(weights)
