"""A table of predictions for a table of new rows."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from steepest.models.fitted import Fitted
from steepest.tables.chunks import Table
from steepest.tables.encode import Encoder, Unseen, remarks_on
from steepest.tables.names import counted
from steepest.tables.read import layout_of
from steepest.tables.reading.load import Progress


class Predictor:
    """Predicts chunk by chunk, and counts the levels that training did not have."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.unseen: Unseen = {}

    def reading(self) -> dict[str, Any]:
        """The reader's options, so that new rows mean what the training rows did."""
        if (encoder := self.fitted.encoder) is None:
            return {}
        return {"columns": encoder.columns, "layout": layout_of(encoder, self.fitted.notes.get("layout"))}

    def frames(self, table: Table, progress: Progress | None = None) -> Iterator[pl.DataFrame]:
        encoder, done = self.fitted.encoder or self._by_position(table), 0
        for frame, X in table.matrices(encoder, self.unseen):
            yield pl.DataFrame(self._columns(X))
            done += len(frame)
            if progress:
                progress(done, len(table))

    def remarks(self) -> Iterator[str]:
        return remarks_on(self.unseen)

    def _columns(self, X: Any) -> dict[str, Any]:
        fitted = self.fitted
        predicted = fitted.predict(X)
        if predicted.ndim == 1:
            columns = {"prediction": predicted.tolist() if predicted.dtype == object else predicted}
        else:
            columns = {f"prediction_{index}": column for index, column in enumerate(predicted.T)}
        if fitted.task != "regression":
            probabilities = fitted.probabilities(X).T
            labels = range(len(probabilities)) if fitted.classes is None else fitted.classes
            columns |= {f"probability_{label}": p for label, p in zip(labels, probabilities, strict=True)}
        return columns

    def _by_position(self, table: Table) -> Encoder:
        """A model that was fitted to a bare array has no names to match, and no way to fill gaps."""
        columns, needed = list(table.schema), len(self.fitted.column_names)
        gaps = len(table.filter(pl.any_horizontal(pl.col(name).is_null() for name in columns)))
        if gaps or len(columns) != needed or not all(kind.is_numeric() for kind in table.schema.values()):
            raise ValueError(
                f"This model was fitted to an array with no names, so the file must have exactly its "
                f"{counted(needed, 'column')}, in order, with a number in every cell."
            )
        return table.learn_encoder(columns)
