"""Saving an estimator, and loading a model file as the estimator that it holds."""

import os
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

import steepest
from steepest.estimators.base import Estimator
from steepest.estimators.linear_base import Linear
from steepest.models import storage
from steepest.models.fitted import Fitted
from steepest.models.losses import Loss, describe, loss_for, restore
from steepest.tables.rows import Block

# A file names its estimator, and only these are ever built from that name.
KINDS = (
    *("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression"),
    *("RidgeCV", "LassoCV", "ElasticNetCV", "LogisticRegressionCV", "MLPRegressor", "MLPClassifier"),
    *("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "HuberRegressor", "QuantileRegressor"),
    *("LinearModel", "LinearModelCV", "NetworkRegressor", "NetworkClassifier"),
)


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, with its column encoding and without its training rows.

    The file holds no pickle. If writing fails, an older file at ``path`` stays whole.
    """
    homes = {kind.__name__: kind for kind in type(model).__mro__ if kind.__module__.startswith("steepest.")}
    if (name := next((name for name in homes if name in KINDS), None)) is None:
        raise TypeError(
            f"save takes a steepest estimator and then a path, not a {type(model).__name__}. "
            "For a search, save its best_estimator_; for a pipeline, use pickle."
        )
    fitted, blank = model.model_, homes[name]()
    if isinstance(model, Linear) and isinstance(fitted.rows, Block):
        model._complete()
    parameters = {key: getattr(model, key, default) for key, default in blank.get_params().items()}
    # Whatever the record does not give back, such as the scores of a cross-validation.
    vars(blank).update(parameters)
    blank._publish(fitted)
    attributes = {
        key: value
        for key, value in vars(model).items()
        if _is_learnt(key) and not _same(value, vars(blank).get(key, blank))
    }
    arrays: list[NDArray[Any]] = []
    description = {"class": name, "parameters": _pack_all(parameters, arrays)}
    description["attributes"] = _pack_all(attributes, arrays)
    storage.save(fitted, path, storage.Wrapper(description, arrays))


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a file from `save` or ``steepest fit --save``. It predicts bit for bit as before."""
    fitted, wrapper = storage.read(path)
    try:
        model = _described(wrapper) if wrapper.description else _equivalent(fitted)
        model._publish(fitted)
        for key, value in wrapper.description.get("attributes", {}).items():
            if _is_learnt(key):
                model.__dict__[key] = _unpack(value, wrapper.arrays)
        if _shapes(fitted.layers) != _shapes(model._layers()):
            raise ValueError("its estimator does not match its layers")
        if (fitted.task == "regression") == hasattr(model, "classes_"):
            raise ValueError("its estimator does not match its task")
    except storage.DAMAGE as error:
        raise storage.ModelFileError(f"{path} is damaged ({error}). Copy or save it again.") from error
    return model


def _described(wrapper: storage.Wrapper) -> Estimator:
    name, parameters = wrapper.description["class"], wrapper.description["parameters"]
    if name not in KINDS:
        raise ValueError(f"it names the unknown estimator {name!r}")
    return getattr(steepest, name)(
        **{key: _unpack(value, wrapper.arrays) for key, value in parameters.items()}
    )


def _equivalent(fitted: Fitted) -> Estimator:
    """The estimator for a record that was fitted without one, as by the command line."""
    loss: dict[str, Any] = {"loss": fitted.loss} if fitted.loss else {}
    if fitted.pieces:
        return (
            steepest.NetworkRegressor(**loss) if fitted.task == "regression" else steepest.NetworkClassifier()
        )
    if len(fitted.layers) > 1:
        network = steepest.MLPRegressor if fitted.task == "regression" else steepest.MLPClassifier
        hidden = tuple(len(layer.bias) for layer in fitted.layers[:-1])
        return network(hidden_layer_sizes=hidden, activation=fitted.activation, **loss)
    l1, l2, intercept = fitted.penalty.l1, fitted.penalty.l2, fitted.fit_intercept
    weight = float(fitted.statistics.get("weight", 1))
    share = l1 / (l1 + l2) if l1 else 0.0
    if fitted.task != "regression":
        strength = (l1 + l2) * weight
        return steepest.LogisticRegression(
            C=1 / strength if strength else np.inf, l1_ratio=share, fit_intercept=intercept
        )
    shared: dict[str, Any] = {"fit_intercept": intercept, "positive": fitted.penalty.positive}
    if not loss_for(fitted.task, fitted.loss).quadratic:
        return steepest.LinearModel(fitted.loss, alpha=l1 + l2, l1_ratio=share, **shared)
    if l1:
        return steepest.ElasticNet(l1 + l2, l1_ratio=share, **shared) if l2 else steepest.Lasso(l1, **shared)
    return steepest.Ridge(l2 * weight, **shared) if l2 else steepest.LinearRegression(**shared)


def _is_learnt(key: str) -> bool:
    return key.endswith("_") and not key.startswith("_") and key != "result_"


def _shapes(layers: list[Any]) -> list[Any]:
    return [(weights.shape, bias.shape) for weights, bias in layers]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_same, first, second))
    # A sparse coef_ is in the record, and comes back dense.
    return hasattr(first, "nnz") or (type(first) is type(second) and np.array_equal(first, second))


def _pack_all(values: dict[str, Any], arrays: list[NDArray[Any]]) -> dict[str, Any]:
    packed = {}
    for key, value in values.items():
        try:
            packed[key] = _pack(value, arrays)
        except TypeError as error:
            warnings.warn(f"{key} is not saved, as {error}. Predictions do not depend on it.", stacklevel=3)
    return packed


def _pack(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """A value as JSON, where an object with one key says what JSON's own types cannot.

    >>> _pack({0: (1, 2)}, [])
    {'dict': [[0, {'tuple': [1, 2]}]]}
    """
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | range):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _pack(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_pack(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, Loss) or (isinstance(value, type) and issubclass(value, Loss)):
        return {"loss": describe(loss_for("regression", value))}
    if not hasattr(value, "__array__"):
        raise TypeError(f"a {type(value).__name__} is not plain data")
    if (array := np.asarray(value)).dtype.hasobject:
        return {"objects": _pack(array.tolist(), arrays)}
    arrays.append(array)
    return {"array": len(arrays) - 1}


def _unpack(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "loss":
        return restore(content)
    build: dict[str, Any] = {
        "tuple": tuple,
        "dict": dict,
        "objects": lambda items: np.array(items, dtype=object),
        "array": arrays.__getitem__,
    }
    return build[kind](_unpack(content, arrays))
