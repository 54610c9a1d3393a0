"""Minima, maxima and fitted models by following the gradient."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `minimize` never pays for Numba or scikit-learn.
_HOMES = {
    "descent.result": ("Result",),
    "descent.verdict": ("Status",),
    "descent.directions": ("Direction",),
    "functions.optimize": ("minimize", "maximize"),
    "functions.minima": ("find_minima", "find_maxima"),
    "functions.scipy_method": ("scipy_method",),
    "tables.read": ("read_table",),
    "estimators.linear": ("LinearRegression", "Ridge", "Lasso", "ElasticNet"),
    "estimators.logistic": ("LogisticRegression",),
    "estimators.cross_validated": ("RidgeCV", "LassoCV", "ElasticNetCV", "LogisticRegressionCV"),
    "estimators.network": ("MLPRegressor", "MLPClassifier"),
    "estimators.files": ("save", "load"),
    "report.explain": ("explain",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'steepest' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"steepest.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
