"""The columns of a pandas, Polars or Arrow frame as NumPy arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from steepest.tables.names import listing

Kind: TypeAlias = Literal["number", "text", "category", "boolean", "date", "time", "empty"]

# What pandas finds in a column of Python objects. Anything else is taken as text.
OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("date", "datetime", "datetime64"), "date"),
    "boolean": "boolean",
    "time": "time",
    "empty": "empty",
}
DTYPE_KINDS: dict[Any, Kind] = {
    nw.String: "text",
    nw.Categorical: "category",
    nw.Enum: "category",
    nw.Boolean: "boolean",
    nw.Date: "date",
    nw.Datetime: "date",
    nw.Time: "time",
    nw.Duration: "number",
}


def label(value: Any) -> str:
    """A level's name, the same whichever type a library stores it in.

    >>> label(3), label(3.0), label("3"), label(True)
    ('3', '3', '3', 'true')
    """
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


class Frame:
    """A data frame whose columns are asked for by name, as text."""

    def __init__(self, native: Any) -> None:
        self.data = nw.from_native(native, eager_only=True)
        self.native = self.data.to_native()
        self.is_pandas = self.data.implementation.is_pandas_like()
        self.is_polars = self.data.implementation.is_polars()
        self.keys = {str(key): key for key in self.data.columns}

    def __len__(self) -> int:
        return len(self.native)

    def take(self, rows: NDArray[np.intp]) -> "Frame":
        return self if len(rows) == len(self) else Frame((self.native if self.is_polars else self.data)[rows])

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if name not in self.keys]:
            raise ValueError(f"The model needs columns that the data lacks: {listing(absent)}.")

    @cached_property
    def floats(self) -> dict[str, type[np.floating]]:
        """The columns that are stored as plain numbers, each with the float type to hold it."""
        if self.is_pandas:  # Narwhals takes ten times as long, which shows on wide frames and single rows.
            dtypes = zip(self.keys, self.native.dtypes.tolist(), strict=True)
            single = {name: dtype == np.float32 for name, dtype in dtypes if dtype.kind in "iuf"}
        elif self.is_polars:
            types: list[Any] = list(map(type, self.native.dtypes))
            numeric = {each: each.__name__ == "Float32" for each in set(types) if each.is_numeric()}
            single = {
                name: numeric[each] for name, each in zip(self.keys, types, strict=True) if each in numeric
            }
        else:
            schema = self.data.schema.items()
            single = {name: dtype == nw.Float32 for name, dtype in schema if dtype.is_numeric()}
        return {name: np.float32 if is_single else np.float64 for name, is_single in single.items()}

    def kind(self, name: str) -> Kind:
        if name in self.floats:
            return "number"
        series = self._series(name)
        if self.is_pandas and series.to_native().dtype == object:
            pandas = nw.get_native_namespace(series)
            return OBJECT_KINDS.get(pandas.api.types.infer_dtype(series.to_native().dropna()), "text")
        if kind := DTYPE_KINDS.get(series.dtype.base_type()):
            return kind
        if series.null_count() == len(series):
            return "empty"
        raise TypeError(
            f"Column {name!r} holds {series.to_native().dtype}, which is not a number, text or a date. "
            "Convert it or leave it out."
        )

    def matrix(self, names: Sequence[str]) -> NDArray[Any]:
        """Number columns side by side, with NaN for gaps. It may be a view of the frame."""
        if not names or not all(name in self.floats for name in names):
            return np.array([self.numbers(name) for name in names]).reshape(len(names), len(self)).T
        dtype = np.result_type(*{self.floats[name] for name in names})
        keys = [self.keys[name] for name in names]
        if self.is_pandas:
            # By place, as looking names up takes pandas longer than copying a small frame.
            places = {name: place for place, name in enumerate(self.keys)}
            whole = list(names) == list(places)
            chosen = self.native if whole else self.native.take([places[name] for name in names], axis=1)
            return chosen.to_numpy(dtype)
        if self.is_polars:
            polars = nw.get_native_namespace(self.data)
            chosen, wanted = self.native[keys], polars.Float32 if dtype == np.float32 else polars.Float64
            # A cast of the whole frame would plan a query, which is slow for many columns.
            if set(map(type, chosen.dtypes)) != {wanted}:
                chosen = polars.DataFrame([series.cast(wanted) for series in chosen])
            return chosen.to_numpy()
        return np.array([self.native[key].to_numpy() for key in keys], dtype).T

    def suspects(self, names: Sequence[str]) -> list[str]:
        """Those of these number columns that may hold a gap or an infinity."""
        if self.is_polars and names and all(name in self.floats for name in names):
            columns = map(self.native.get_column, names)  # Summed in place, as `matrix` would copy.
            clean = np.isfinite([np.nan if cells.has_nulls() else float(cells.sum()) for cells in columns])
        else:
            clean = finite_columns(self.matrix(names))
        return [names[j] for j in np.flatnonzero(~clean).tolist()]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """One column as numbers, with NaN for gaps. A duration is in seconds."""
        if self.is_polars and name in self.floats:
            return np.asarray(self.native.get_column(name).cast(float).to_numpy())
        series = self._series(name)
        if name not in self.floats:
            if series.null_count() == len(series):
                return np.full(len(self), np.nan)
            self._expect(name, "numbers", "number", "boolean")
            if series.dtype == nw.Duration:
                return series.to_numpy() / np.timedelta64(1, "s")
        if self.is_pandas:
            return series.to_native().to_numpy(np.float64, na_value=np.nan)
        return np.asarray(series.cast(nw.Float64).to_numpy() if self.is_polars else series.to_numpy(), float)

    def moments(self, name: str) -> NDArray[np.datetime64]:
        """Dates, or times of day on 1 January 1970, as the local clock showed them; NaT for gaps."""
        series = self._series(name)
        if series.null_count() == len(series):
            return np.full(len(self), "NaT", "datetime64[us]")
        if series.dtype == nw.Datetime:
            series = series.dt.replace_time_zone(None) if series.dtype.time_zone else series  # type: ignore[attr-defined]
            return series.to_numpy().astype("datetime64[us]")
        day = "1970-01-01T" if self._expect(name, "dates", "date", "time") == "time" else ""
        codes, labels = self.levels(name)
        return np.array([*(day + text.split("+")[0] for text in labels), "NaT"], "datetime64[us]")[codes]

    def levels(self, name: str) -> tuple[NDArray[np.integer], list[str]]:
        """Each row's index into the column's distinct labels, or -1 for a gap; and those labels."""
        series = self._series(name)
        # Narwhals has no one-pass way to do this, and each library has its own.
        factorize = _pandas_levels if self.is_pandas else _polars_levels if self.is_polars else _arrow_levels
        codes, values = factorize((series.fill_nan(None) if series.dtype.is_float() else series).to_native())
        return codes, [value if type(value) is str else label(value) for value in values]

    def _series(self, name: str) -> nw.Series[Any]:
        return self.data.get_column(self.keys[name])

    def _expect(self, name: str, learnt: str, *kinds: Kind) -> Kind:
        if (kind := self.kind(name)) not in kinds:
            example = self._series(name).drop_nulls()[0]
            raise ValueError(f"Column {name!r} held {learnt} in training, but here it has {example!r}.")
        return kind


def finite_columns(matrix: NDArray[Any]) -> NDArray[np.bool_]:
    """False for each column with a NaN or an infinity, or whose sum overflows."""
    with np.errstate(all="ignore"):
        return np.isfinite(np.einsum("ij->j", matrix))


def _pandas_levels(series: Any) -> tuple[Any, list[Any]]:
    codes, values = series.factorize()
    return codes, values.tolist()


def _polars_levels(series: Any) -> tuple[Any, list[Any]]:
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


def _arrow_levels(series: Any) -> tuple[Any, list[Any]]:
    if series.null_count == len(series):
        return np.full(len(series), -1), []
    encoded = series.dictionary_encode().combine_chunks()
    return encoded.indices.cast("int32").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
