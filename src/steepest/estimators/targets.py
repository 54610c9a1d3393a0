"""Targets and row weights as users give them, checked and turned into numbers."""

import warnings
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from steepest.estimators.inputs import is_dask
from steepest.models.settings import Task

# Whole-number labels that span less than this are counted in a table, which is far quicker than sorting.
MAX_COUNTED_SPAN = 2**16


class Target(NamedTuple):
    y: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    task: Task
    outputs: int
    classes: NDArray[Any] | None = None
    class_weights: NDArray[np.float64] | None = None
    """The factors in ``weights`` that are due to each class."""


def shaped(y: Any) -> Any:
    """``y`` as something with a known shape, in which a gap is still a gap."""
    if np.ma.is_masked(y):
        raise ValueError("y has masked cells. Drop those rows.")
    if hasattr(y, "shape") and not is_dask(y):
        return y
    if is_dask(y):
        from steepest.tables.partitions import require_one_order

        require_one_order({"X": None, "y": y})
    array = np.asarray(y)
    # Among text, NumPy writes NaN as "nan".
    return np.asarray(y, dtype=object) if array.dtype.kind == "U" and "nan" in array else array


def row_weights(sample_weight: Any, rows: int) -> NDArray[np.float64] | None:
    """One weight for each row, none of them negative."""
    if sample_weight is None:
        return None
    weights = _per_row("sample_weight", sample_weight, rows)
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if weights.min(initial=0) < 0:
        row = weights.argmin()
        raise ValueError(f"Negative values in sample_weight: row {row} has {weights[row]:g}. Use 0 or more.")
    return weights


def row_offsets(offset: Any, rows: int) -> NDArray[np.float64] | None:
    """One finite number for each row, to be added to its score."""
    if offset is None:
        return None
    offsets = _per_row("offset", offset, rows)
    if not (finite := np.isfinite(offsets)).all():
        row = finite.argmin()
        cause = " That is the logarithm of no exposure." if offsets[row] == -np.inf else ""
        raise ValueError(f"offset is {offsets[row]} in row {row}.{cause} Drop those rows.")
    return offsets


def row_labels(cluster: Any, rows: int) -> NDArray[Any] | None:
    """One label, of any type, for each row."""
    if cluster is None:
        return None
    labels = np.asarray(shaped(cluster))
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"cluster must have one label for each of the {rows} rows, not shape {labels.shape}."
        )
    return labels.ravel()


def _per_row(name: str, given: Any, rows: int) -> NDArray[np.float64]:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a number for each row: {error}") from error
    values = np.full(rows, values) if values.ndim == 0 else np.ascontiguousarray(values)
    if values.shape != (rows,):
        raise ValueError(f"{name} has shape {values.shape}, but X has {rows} rows.")
    return values


def numbers(y: Any, weights: NDArray[np.float64] | None) -> Target:
    """The target of a regression: shape ``(n,)`` for one, ``(n, targets)`` for several."""
    if type(y) is not np.ndarray or y.dtype.kind not in "fiub" or y.ndim not in (1, 2) or not y.size:
        try:
            y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y")
        except ValueError as error:
            raise ValueError(f"A regression needs numbers in y: {error}") from error
    y = np.ascontiguousarray(y[:, 0] if y.shape[1:] == (1,) else y, dtype=np.float64)
    _require_finite(y)
    return Target(y, weights, "regression", 1 if y.ndim == 1 else y.shape[1])


def labels(y: Any, weights: NDArray[np.float64] | None, class_weight: Any, multilabel: bool) -> Target:
    """The target of a classifier, with the class weights folded into the rows' weights."""
    if multilabel and len(y.shape) == 2 and y.shape[1] > 1:
        return _indicators(y.toarray() if hasattr(y, "toarray") else np.asarray(y), weights)
    classes, index = classes_of(flat_labels(y))
    if weights is None and class_weight is None:
        return Target(index.astype(np.float64), None, *task_for(classes), classes)
    factors, kept = weigh_classes(classes, np.bincount(index, weights), class_weight)
    return Target(
        *weigh_rows(index, weights, factors, kept), *task_for(classes[kept]), classes[kept], factors[kept]
    )


def flat_labels(y: Any) -> Any:
    if len(y.shape) == 1:
        return y
    if y.shape[1:] != (1,):
        raise ValueError(f"y should be a 1d array, but has shape {y.shape}.")
    message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
    warnings.warn(message, DataConversionWarning, stacklevel=6)
    return np.asarray(y)[:, 0]


def names_of(y: Any) -> tuple[str, tuple[str, ...]]:
    """The target's name, and those of its columns if it has several."""
    columns = tuple(map(str, getattr(y, "columns", ()))) if len(getattr(y, "shape", ())) == 2 else ()
    if columns:
        return ", ".join(columns), columns if len(columns) > 1 else ()
    name = None if hasattr(y, "chunks") else getattr(y, "name", None)  # A Dask array's name is its hash.
    return name if isinstance(name, str) and name else "y", ()


def require_weight(total: float) -> None:
    if not total:
        raise ValueError("Every sample_weight is zero. At least one row must carry weight.")


def task_for(classes: NDArray[Any]) -> tuple[Task, int]:
    """The task, and its number of scores for each row."""
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise ValueError(f"y has {found}. A classifier needs at least two.")
    return ("binary", 1) if len(classes) == 2 else ("multiclass", len(classes))


def weigh_classes(
    classes: NDArray[Any], totals: NDArray[Any], class_weight: Any
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each class's factor, given the total weight of its rows, and whether the model has the class."""
    if class_weight is None:
        factors = np.ones(len(classes))
    elif isinstance(class_weight, dict):
        known = classes.tolist()
        unknown = [label for label in class_weight if label not in known]
        # A fold of a cross-validation may lack a class, so a spare key is wrong only beside an unused class.
        if unknown and any(label not in class_weight for label in known):
            raise ValueError(f"class_weight names {unknown}, but the classes are {known}.")
        factors = np.array([class_weight.get(label, 1.0) for label in known], dtype=np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative, but is {class_weight}.")
    elif class_weight == "balanced":
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    kept = factors * totals > 0
    # Bagging weighs rows by a random draw, which may miss all classes but one and still wants a model.
    return (factors * kept, np.ones_like(kept)) if kept.sum() == 1 else (factors, kept)


def weigh_rows(
    index: NDArray[Any], weights: Any, factors: NDArray[np.float64], kept: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], Any]:
    """Each row's index among the kept classes, and its weight times its class's factor.

    Rows of no weight count as absent, and so does a class that is not kept.
    """
    if (factors != 1).any():
        weights = factors[index] if weights is None else weights * factors[index]
    return np.maximum(np.cumsum(kept) - 1.0, 0)[index], weights


def classes_of(y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sorted classes, and each row's index among them.

    >>> classes_of(["b", "a", "b"])
    (array(['a', 'b'], dtype='<U1'), array([1, 0, 1]))
    """
    if coded := _coded(y):
        classes, order = classes_of(np.asarray(coded[1]))
        return classes, order[np.asarray(coded[0])]
    y = np.asarray(y)
    if y.dtype.kind == "O":
        return _classes_of_objects(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if y.dtype.kind in "fiub":
        _require_finite(y)
        low, high = y.min(), y.max()
        if y.dtype.kind == "f" and (y != np.floor(y)).any():
            raise ValueError(
                "Unknown label type: continuous. y has fractions; a regression model fits those."
            )
        if low >= -MAX_COUNTED_SPAN and high < MAX_COUNTED_SPAN:
            offsets = y.astype(np.intp, copy=False)
            offsets = offsets - int(low) if low else offsets
            present = np.bincount(offsets) > 0
            classes = (np.flatnonzero(present) + int(low)).astype(y.dtype)
            return classes, offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def _coded(y: Any) -> tuple[Any, Any] | None:
    """Codes and their labels, from a frame library that finds them without an object for each cell."""
    if type(y) is np.ndarray:
        return None
    if nw.dependencies.is_pandas_series(y) and y.dtype.kind == "O":
        return y.factorize(use_na_sentinel=False)
    if nw.dependencies.is_polars_series(y) and y.dtype.to_python() is str:
        distinct = y.unique()
        return y.replace_strict(distinct, np.arange(len(distinct))), distinct
    return None


def _classes_of_objects(y: NDArray[np.object_]) -> tuple[NDArray[Any], NDArray[Any]]:
    cells = y.tolist()
    distinct = set(cells)
    if all(isinstance(label, str) for label in distinct):
        classes = np.array(sorted(distinct), dtype=object)
    elif all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        # Whole numbers too large for NumPy stay objects.
        plain = np.array(sorted(distinct))
        classes = plain if plain.dtype == object else classes_of(plain)[0]
    else:
        kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Labels must be all text or all numbers, and none missing."
        )
    position = {label: index for index, label in enumerate(classes.tolist())}
    return classes, np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))


def _indicators(y: NDArray[Any], weights: NDArray[np.float64] | None) -> Target:
    if not np.isin(y, (0, 1)).all():
        raise ValueError("Unknown label type: with several columns, y must hold only 0 and 1.")
    count = y.shape[1]
    return Target(np.ascontiguousarray(y, dtype=np.float64), weights, "multilabel", count, np.arange(count))


def _require_finite(y: NDArray[Any]) -> None:
    if y.dtype.kind == "f" and not (finite := np.isfinite(y)).all():
        place = tuple(np.argwhere(~finite)[0])
        kind = "NaN" if np.isnan(y[place]) else "infinity"
        raise ValueError(f"Input y contains {kind}, first in row {place[0]}. Drop or fill those rows.")
