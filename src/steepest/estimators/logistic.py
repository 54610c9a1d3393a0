"""Logistic regression, for two classes or more."""

import math
import warnings
from typing import Any, Self

import numpy as np

from steepest.descent.result import Result
from steepest.descent.verdict import Status
from steepest.estimators.linear_base import LinearClassifier
from steepest.estimators.parameters import choice, number
from steepest.estimators.training import Training
from steepest.models.fitted import Fitted, Layer
from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings, Penalty

SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
# "deprecated" is scikit-learn's default, which leaves the choice to l1_ratio; "none" is the older None.
PENALTIES = ("deprecated", "l2", "l1", "elasticnet", "none", None)
# Log-odds at which the other classes' probability is lost to rounding.
CERTAIN = 40.0


def certain(data: Training, settings: LinearSettings) -> Fitted | None:
    """Where one class has all the weight, as in a draw for bagging, the model that always predicts it."""
    if data.class_weights is None or np.count_nonzero(data.class_weights) > 1 or not settings.fit_intercept:
        return None
    bias = CERTAIN * (data.class_weights > 0)
    layer = Layer(np.zeros((data.rows.shape[1], data.outputs)), bias if data.outputs > 1 else np.diff(bias))
    message = (
        f"There is no minimum, because only the class {np.asarray(data.classes).tolist()[bias.argmax()]!r} "
        "carries weight. The model always predicts it."
    )
    result = Result(np.vstack(layer).ravel(), 0.0, None, 0, Status.UNBOUNDED, message)
    return Fitted(data.task, [layer], result, penalty=settings.penalty)


class LogisticRegression(LinearClassifier):
    """Minimises ``C·Σ log-loss + l1_ratio·Σ|w| + ½(1 − l1_ratio)·Σw²``, with the intercept free.

    ``C=inf`` fits with no penalty, and ``alpha`` is another way to give ``1 / C``. More than two classes get
    the multinomial loss. The parameters and attributes are scikit-learn's, with the additions that
    `LinearRegression` describes.

    >>> model = LogisticRegression().fit([[0], [1], [2], [3], [4], [5]], list("nnynyy"))
    >>> model.predict([[0.5], [4.5]]).tolist(), model.coef_.round(4)
    (['n', 'y'], array([[0.7671]]))
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float | str = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        method: Any = "auto",
        learning_rate: Any = None,
        trace: bool = False,
        categorical: Any = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fit to an array, a sparse matrix or a data frame, in its own units."""
        strength, share = self._penalty()
        if choice("solver", self.solver, SOLVERS) == "liblinear" and self.fit_intercept and strength:
            warnings.warn(
                "LIBLINEAR penalises the intercept, as far as intercept_scaling says. This fit leaves it "
                "free, like every other solver. For LIBLINEAR's answer, add a constant column and set "
                "fit_intercept=False.",
                stacklevel=2,
            )
        data = self._read(X, y, sample_weight, reference=self.fit_intercept and not strength)
        penalty = Penalty(strength * share / data.weight, strength * (1 - share) / data.weight)
        settings = self._settings(data, penalty, caps_steps=self.solver == "lbfgs")
        start = self._start(data, coef_init, intercept_init)
        fitted = certain(data, settings) or fit_linear(data.rows, settings, start=start, names=data.names)
        return self._adopt(fitted, data)

    def _penalty(self) -> tuple[float, float]:
        """``1 / C``, and the share of it that is L1. Where ``penalty`` is given, it decides."""
        strength = self._strength()
        share = 0.0 if self.l1_ratio is None else number("l1_ratio", self.l1_ratio, 0, 1)
        penalty = choice("penalty", self.penalty, PENALTIES)
        if penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given with penalty='elasticnet'.")
        chosen = {"l2": (strength, 0.0), "l1": (strength, 1.0), "none": (0.0, 0.0), None: (0.0, 0.0)}.get(
            penalty, (strength, share)
        )
        if share not in (0, chosen[1]) or strength not in (1, chosen[0]):
            message = f"penalty={penalty!r} overrides the C, alpha or l1_ratio that was given. Leave it out."
            warnings.warn(message, stacklevel=3)
        return chosen

    def _strength(self) -> float:
        if self.C in (1, "deprecated"):
            return 1.0 if self.alpha is None else number("alpha", self.alpha)
        if self.alpha not in (None, 1):
            raise ValueError(f"Give C={self.C} or alpha={self.alpha}, not both: alpha is 1 / C.")
        if self.C == 0:
            raise ValueError("C must be above 0. A smaller C is a stronger penalty, and C=inf is none.")
        return 0.0 if math.inf == self.C else 1 / number("C", self.C)
