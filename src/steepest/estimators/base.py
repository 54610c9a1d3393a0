"""What every estimator shares: reading its input, keeping its record, and predicting."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from steepest.estimators import inputs, targets
from steepest.models.fitted import Fitted, Layer
from steepest.models.settings import Task
from steepest.tables.rows import Block, Matrix, Rows

if TYPE_CHECKING:
    from steepest.tables.encode import Encoder


@dataclass
class Training:
    """The arguments of ``fit``, checked and turned into numbers."""

    rows: Rows
    task: Task
    outputs: int
    weight: float
    """The sum of the rows' weights, class weights included."""
    classes: NDArray[Any] | None = None
    encoder: "Encoder | None" = None
    target: str = "y"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.encoder.names) if self.encoder else ()


class Estimator(BaseEstimator):
    """A subclass's ``fit`` calls ``_read``, fits the rows, and returns ``_adopt`` of the record.

    It shows the record's layers as scikit-learn's attributes in ``_publish``, and reads them back in
    ``_layers``, so that predictions follow a user who assigns to them.
    """

    _fitted: Fitted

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
        vars(self).pop("feature_names_in_", None)
        if fitted.encoder is None:
            self.n_features_in_ = len(fitted.layers[0].weights)
        else:
            self.feature_names_in_ = np.array(fitted.encoder.inputs, dtype=object)
            self.n_features_in_ = len(self.feature_names_in_)

    def _target(self, y: Any, weights: NDArray[np.float64] | None) -> targets.Target:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any = None, *, reference: bool = False) -> Training:
        """With ``reference``, each category column leaves out one level, as an unpenalised fit needs."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        categorical, encoder = getattr(self, "categorical", None), None
        if inputs.is_frame(X) or categorical is not None:
            encoder = inputs.learn_encoder(X, categorical, reference)
            X = encoder.transform(X)
        X = inputs.matrix(X)
        rows, labels = X.shape[0], len(y) if isinstance(y, list) else np.shape(y)[:1]
        if labels not in (rows, (rows,)):
            raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {labels}.")
        weights = targets.row_weights(sample_weight, rows)
        if weights is not None and not weights.any():
            raise ValueError("Every sample_weight is zero. At least one row must carry weight.")
        target = self._target(y, weights)
        weight = rows if target.weights is None else target.weights.sum()
        name = getattr(y, "name", None)
        return Training(
            Block(X, target.y, target.weights),
            target.task,
            target.outputs,
            float(weight),
            target.classes,
            encoder,
            name if isinstance(name, str) and name else "y",
        )

    def _adopt(self, fitted: Fitted, data: Training) -> Self:
        """Complete and keep the record, and warn with the cause if its verdict is not a success."""
        fitted.names, fitted.target, fitted.classes = data.names, data.target, data.classes
        fitted.encoder, fitted.rows = data.encoder, data.rows
        self._publish(fitted)
        if not fitted.result.success:
            warnings.warn(fitted.result.message, ConvergenceWarning, stacklevel=3)
        return self

    def _encode(self, X: Any) -> Matrix:
        """New rows as the matrix that the record takes."""
        encoder = self._fitted.encoder
        X = inputs.matrix(encoder.transform(X) if encoder and inputs.is_frame(X) else X)
        if X.shape[1] != (expected := len(self._fitted.layers[0].weights)):
            name = type(self).__name__
            raise ValueError(
                f"X has {X.shape[1]} features, but {name} is expecting {expected} features as input."
            )
        return X

    def _apply(self, method: Any, X: Any) -> Any:
        """A method of the record, on new rows."""
        return method(self.model_, self._encode(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    """An estimator of one or several numbers."""

    def _target(self, y: Any, weights: NDArray[np.float64] | None) -> targets.Target:
        return targets.numbers(y, weights)

    def predict(self, X: Any) -> Any:
        """The predicted number for each row, or one column for each target."""
        return self._apply(Fitted.predict, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """An estimator of classes. It honours a ``class_weight`` parameter, if it has one."""

    _multilabel: ClassVar[bool] = False

    def _target(self, y: Any, weights: NDArray[np.float64] | None) -> targets.Target:
        return targets.labels(y, weights, getattr(self, "class_weight", None), self._multilabel)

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._multilabel
        return tags
