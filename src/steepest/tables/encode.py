"""The encoder, which turns a data frame into a matrix in the same way at training and at prediction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steepest.tables.encoding.features import MISSING, Category, Number
from steepest.tables.encoding.frames import Frame, finite_columns
from steepest.tables.encoding.plan import column_kinds, learn_features
from steepest.tables.encoding.survey import Piece, Pieces
from steepest.tables.limits import check_encoded_columns
from steepest.tables.rows import Matrix

# A sparse matrix pays once the rows are wide and at most a fifth of their cells are used.
MIN_SPARSE_WIDTH = 256
MAX_SPARSE_DENSITY = 0.2
# Up to here, a call for each column costs more than an extra copy of them all.
MAX_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Description:
    """What the encoder does with one column."""

    column: str
    kind: str
    """number, category or date"""
    names: tuple[str, ...]
    """The columns that it becomes."""
    filled: int
    median: float | None = None
    levels: tuple[str, ...] = ()
    reference: str | None = None
    parts: dict[str, str | None] = field(default_factory=dict)
    """The parts of a date that are used, each with its reference level."""


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are, categories as 0/1 columns, and dates as trend, month, weekday and hour.

    >>> import polars as pl
    >>> frame = pl.DataFrame({"size": [1.0, None, 5.0], "town": ["Ely", "Ayr", "Ely"]})
    >>> encoder = Encoder.learn(frame)
    >>> encoder.names
    ('size', 'size (missing)', 'town=Ayr')
    >>> encoder.transform(frame).tolist()
    [[1.0, 0.0, 0.0], [3.0, 1.0, 1.0], [5.0, 0.0, 0.0]]
    """

    features: tuple[Number | Category, ...]

    @classmethod
    def learn(
        cls,
        frame: Any,
        *,
        categorical: Iterable[Any] = (),
        reference: Mapping[Any, Any] | None = None,
        all_levels: bool = False,
        weights: ArrayLike | None = None,
    ) -> "Encoder":
        """Learn from a pandas, Polars or Arrow frame.

        ``categorical`` names number columns that are codes. ``reference`` maps a column to the level that
        gets no column, by default its commonest; with ``all_levels`` every level gets one. A row counts as
        often as its weight.
        """
        piece = Piece(frame, None if weights is None else np.asarray(weights, float))
        return cls.learn_pieces(
            piece, frame, categorical=categorical, reference=reference, all_levels=all_levels
        )

    @classmethod
    def learn_pieces(
        cls,
        pieces: Pieces,
        example: Any,
        *,
        categorical: Iterable[Any] = (),
        reference: Mapping[Any, Any] | None = None,
        all_levels: bool = False,
        strict: bool = True,
    ) -> "Encoder":
        """Learn from rows that come in several frames, with the columns and types of ``example``.

        Unless ``strict``, a reference level that these rows lack gives way to the commonest.
        """
        kinds = column_kinds(Frame(example), categorical)
        encoder = cls(tuple(learn_features(pieces, kinds, reference or {}, all_levels, strict)))
        check_encoded_columns(len(encoder.names))
        return encoder

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        return tuple(name for feature in self.features for name in feature.names)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that a frame must have."""
        return tuple(dict.fromkeys(feature.column for feature in self.features))

    @cached_property
    def sparse(self) -> bool:
        """Whether ``transform`` gives a CSR matrix."""
        width = len(self.names)
        return width >= MIN_SPARSE_WIDTH and len(self.features) <= MAX_SPARSE_DENSITY * width

    def transform(self, frame: Any) -> Matrix:
        """The rows as numbers. Columns are found by name, and others are ignored."""
        source = self._open(frame)
        if self._only_numbers:
            matrix = source.matrix(self.columns)
            if finite_columns(matrix).all():
                return matrix if matrix.flags.forc else np.asfortranarray(matrix)
        if self.sparse:
            return self._sparse(source)
        return self._dense(source, np.zeros((len(source), len(self.names)), order="F"))

    def write(self, frame: Any, zeros: NDArray[np.float64]) -> NDArray[np.float64]:
        """As ``transform``, but into an array of zeros, such as some rows of a larger matrix."""
        return self._dense(self._open(frame), zeros)

    def unseen(self, frame: Any) -> dict[str, Counter[str]]:
        """For each category with levels that training did not have, how many rows have each."""
        source, found = self._open(frame), {}
        for feature in self.features:
            if isinstance(feature, Category):
                codes, labels = feature.read(source)
                counts = np.roll(np.bincount(codes + 1, minlength=len(labels) + 1), -1)
                new = np.flatnonzero((feature.places(labels) == Category.UNSEEN) & (counts > 0))
                labels = [*labels, MISSING]
                if len(new):
                    found[feature.name] = Counter({labels[code]: int(counts[code]) for code in new})
        return found

    def describe(self) -> list[Description]:
        groups: dict[str, list[Number | Category]] = {column: [] for column in self.columns}
        for feature in self.features:
            groups[feature.column].append(feature)
        return [_describe(features) for features in groups.values()]

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        features = [asdict(feature) for feature in self.features]
        return {"features": [f | {"levels": list(f["levels"])} if "levels" in f else f for f in features]}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Encoder":
        return cls(
            tuple(
                Category(**f | {"levels": tuple(f["levels"])}) if "levels" in f else Number(**f)
                for f in record["features"]
            )
        )

    @cached_property
    def _only_numbers(self) -> bool:
        return all(isinstance(f, Number) and not f.part and not f.filled for f in self.features)

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(len(feature.names) for feature in self.features)])[:-1].tolist()

    def _open(self, frame: Any) -> Frame:
        source = Frame(frame)
        source.require(self.columns)
        return source

    def _dense(self, frame: Frame, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        done = self._write_plain(frame, matrix) if len(matrix) <= MAX_BATCH_ROWS else set()
        for feature, start in zip(self.features, self._starts, strict=True):
            if start in done and isinstance(feature, Number):
                continue
            if isinstance(feature, Number):
                for offset, values in enumerate(_filled(feature, frame)):
                    matrix[:, start + offset] = values
            else:
                places = _places(feature, frame)
                rows = np.flatnonzero(places >= 0)
                matrix[rows, start + places[rows]] = 1
        return matrix

    def _write_plain(self, frame: Frame, matrix: NDArray[np.float64]) -> set[int]:
        """Write all plain number columns in one call, and return the places of those that have no gaps."""
        pairs = zip(self.features, self._starts, strict=True)
        plain = {f.column: at for f, at in pairs if isinstance(f, Number) and not f.part}
        values, places = frame.matrix(list(plain)), np.array(list(plain.values()), np.intp)
        matrix[:, places] = values
        return set(places[finite_columns(values)].tolist())

    def _sparse(self, frame: Frame) -> Matrix:
        from scipy.sparse import csr_array

        slots: list[tuple[Any, Any]] = []  # A row has at most one cell in a slot: its column and its value.
        for feature, start in zip(self.features, self._starts, strict=True):
            if isinstance(feature, Number):
                slots += enumerate(_filled(feature, frame), start)
            else:
                places = _places(feature, frame)
                slots.append((start + places, places >= 0))
        shape = len(frame), len(slots)
        index = np.int32 if shape[0] * shape[1] <= np.iinfo(np.int32).max else np.int64
        columns, values = np.empty(shape, index), np.empty(shape)
        for slot, (column, value) in enumerate(slots):
            columns[:, slot], values[:, slot] = column, value
        used = values != 0
        ends = np.append(0, used.sum(axis=1)).cumsum(dtype=index)
        return csr_array((values[used], columns[used], ends), shape=(len(frame), len(self.names)))


def _filled(feature: Number, frame: Frame) -> list[NDArray[Any]]:
    values = feature.read(frame)
    gaps = np.isnan(values)
    if gaps.any():
        values = np.where(gaps, feature.median, values)
    return [values, gaps] if feature.filled else [values]


def _places(feature: Category, frame: Frame) -> NDArray[np.int32]:
    codes, labels = feature.read(frame)
    return feature.places(labels)[codes]


def _describe(features: Sequence[Number | Category]) -> Description:
    first, names = features[0], tuple(name for feature in features for name in feature.names)
    if first.part:
        parts = {f.part: f.reference if isinstance(f, Category) else None for f in features}
        return Description(first.column, "date", names, first.filled, parts=parts)
    if isinstance(first, Number):
        return Description(first.column, "number", names, first.filled, first.median)
    return Description(first.column, "category", names, first.filled, None, first.levels, first.reference)
