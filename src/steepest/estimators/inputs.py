"""X as users give it, turned into a matrix: arrays without a copy, and frames through the encoder."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from steepest.tables.encode import Encoder, Unseen, remarks_on
from steepest.tables.rows import Matrix
from steepest.tables.text import warn

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
SPARSE = ("csr", "csc")


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def matrix(X: Any) -> Matrix:
    """Floats in C or Fortran order, CSR or CSC. The pass that reads them finds NaN and infinity."""
    usual = type(X) is np.ndarray or (sparse.issparse(X) and X.format in SPARSE)
    if not (usual and X.dtype in FLOATS and X.ndim == 2 and all(X.shape)):
        if nw.dependencies.is_polars_lazyframe(X):
            raise TypeError("X is a lazy frame. Pass X.collect().")
        if np.ma.is_masked(X):
            raise ValueError("X has masked cells. Fill them, or pass a data frame, whose gaps are filled.")
        X = check_array(X, accept_sparse=SPARSE, dtype=FLOATS, ensure_all_finite=False, input_name="X")
    if not isinstance(X, np.ndarray):
        return X
    return np.asarray(X) if X.flags.forc and X.flags.aligned else np.array(X, order="C")


def canonical(X: Matrix) -> Matrix:
    """With each sparse cell stored once and in order, as the solvers need."""
    if not isinstance(X, np.ndarray) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_frame(X: Any, columns: Sequence[str] | None = None) -> Any:
    """A frame as it is, or an array's columns under these names, by default ``x0, x1, …``."""
    if is_frame(X):
        return X
    import polars as pl

    X = check_array(X, dtype=None if isinstance(X, np.ndarray) else object, input_name="X")
    names = columns or [f"x{column}" for column in range(X.shape[1])]
    cells = X.T.tolist() if X.dtype == object else X.T
    return pl.DataFrame(dict(zip(names, cells, strict=True)), strict=False)


def code_columns(frame: Any, categorical: Any) -> list[Any]:
    """The columns that ``categorical`` marks, by name, by position or by a mask."""
    if categorical is None:
        return []
    columns = nw.from_native(frame).columns
    asked = [categorical] if isinstance(categorical, str | Integral) else list(categorical)
    if asked and all(isinstance(mark, bool | np.bool_) for mark in asked):
        if len(asked) != len(columns):
            raise ValueError(f"categorical has {len(asked)} marks, but X has {len(columns)} columns.")
        return [column for column, mark in zip(columns, asked, strict=True) if mark]
    positions: dict[Any, Any] = dict(enumerate(columns))
    return [name if name in columns else positions.get(name, name) for name in asked]


def encode(X: Any, encoder: Encoder | None, width: int, owner: str) -> Matrix:
    """New rows as the matrix that a model takes. Frames are matched by name, and arrays by position."""
    if encoder is not None:
        if is_frame(X) and not _is_unnamed(X, encoder):
            return _transform(X, encoder)
        if encoder.names != encoder.columns or encoder.readings:
            X = np.asarray(X) if is_frame(X) else X
            _require_width(np.shape(X), len(encoder.columns), owner)
            return _transform(as_frame(X, encoder.columns), encoder)
    X = matrix(X)
    _require_width(X.shape, width, owner)
    return X


def _transform(frame: Any, encoder: Encoder) -> Matrix:
    unseen: Unseen = {}
    encoder.check_scales(frame)
    X = encoder.transform(frame, unseen)
    for remark in remarks_on(unseen):
        warn(remark)
    return X


def _is_unnamed(frame: Any, encoder: Encoder) -> bool:
    """Whether this is ``pandas.DataFrame(array)``, given to a model that learnt other names."""
    numbered = getattr(frame.columns, "inferred_type", None) == "integer"
    return numbered and not all(column.isdecimal() for column in encoder.columns)


def _require_width(shape: tuple[int, ...], width: int, owner: str) -> None:
    if len(shape) == 2 and shape[1] != width:
        raise ValueError(f"X has {shape[1]} features, but {owner} is expecting {width} features as input.")
