"""What Narwhals does not do for a column, in the words of pandas, Polars and Arrow."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray


def with_known_type(series: nw.Series[Any]) -> nw.Series[Any]:
    """Sparse columns, periods, dateutil's zones, and Arrow's rarer dates and decimals as the usual types."""
    if series.dtype != nw.Unknown or series.implementation.is_polars():
        return series
    native = series.to_native()
    if not series.implementation.is_pandas_like():
        usual = {"date64": "date32", "decima": "float64"}.get(str(native.type)[:6])
        native = native.cast(usual) if usual else native
    elif hasattr(native, "sparse"):
        native = native.sparse.to_dense()
    elif str(native.dtype).startswith("period"):
        native = native.dt.to_timestamp()
    elif str(native.dtype).startswith(("date64", "decimal", "datetime64")):
        native = native.astype(object)
    return nw.from_native(native, series_only=True)


def factorize(series: nw.Series[Any]) -> tuple[NDArray[np.integer], list[Any]]:
    """Each row's index into the distinct cells, or -1 for a gap; and those cells. It takes one pass."""
    native = (series.fill_nan(None) if series.dtype.is_float() else series).to_native()
    if series.implementation.is_pandas_like():
        codes, values = native.factorize()
        return codes, values.tolist()
    return _in_polars(native) if series.implementation.is_polars() else _in_arrow(native)


def _in_polars(series: Any) -> tuple[Any, list[Any]]:
    import polars as pl

    if series.dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    if isinstance(dtype := series.dtype, pl.Enum):
        codes = series.to_physical().cast(pl.Int32)
        return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy(), dtype.categories.to_list()
    if (values := series.unique().drop_nulls()).is_empty():
        return np.full(len(series), -1), []
    codes = series.replace_strict(values, np.arange(len(values)), default=-1, return_dtype=pl.Int32)
    return codes.to_numpy(), values.to_list()


def _in_arrow(series: Any) -> tuple[Any, list[Any]]:
    if series.null_count == len(series):
        return np.full(len(series), -1), []
    encoded = series.dictionary_encode().combine_chunks()
    return encoded.indices.cast("int32").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
