"""Giving every column one type, in all chunks alike, or saying which cell prevents it."""

from collections.abc import Sequence

import polars as pl

from steepest.tables.ahead import ahead
from steepest.tables.encoding.frames import label
from steepest.tables.names import counted, listing
from steepest.tables.reading import markers
from steepest.tables.reading.cells import absent, shown
from steepest.tables.reading.chunk import Chunk, locate
from steepest.tables.reading.dates import to_dates, to_times
from steepest.tables.reading.kinds import Sample
from steepest.tables.reading.levels import learn_levels, to_levels
from steepest.tables.reading.numbers import to_numbers
from steepest.tables.reading.options import Layout, Options, Reading, cells_for

NOUNS = {"number": "a number", "date": "a date", "time": "a time of day"}


class Typist:
    """Converts the chunks in place. With a layout, each column's kind is that of the training file."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        names: Sequence[str],
        options: Options,
        layout: Layout | None,
        notes: list[str],
    ) -> None:
        self.chunks, self.names, self.options, self.layout, self.notes = chunks, names, options, layout, notes
        self.trained = layout.readings if layout else {}
        self.samples: dict[str, Sample] = {}
        self.spellings: dict[str, tuple[pl.Enum, pl.Series]] = {}
        """For a column with few distinct cells: those cells, and the level that each stands for."""

    def convert(
        self, kinds: dict[str, str | None], decimal: str | None, delimiter: str | None
    ) -> dict[str, Reading]:
        """``kinds`` has each column's kind if that is known; ``decimal`` is what plain columns showed."""
        for name in kinds:
            if self.chunks[0].dtypes[name] in (pl.Categorical, pl.Enum):
                kinds[name] = kinds[name] or "category"
            self._to_text(name, always=kinds[name] == "category")
        texts = [name for name in kinds if any(chunk.dtypes[name] == pl.String for chunk in self.chunks)]
        samples = ahead(
            lambda name: Sample(self.chunks, name, self._missing(name), kinds[name] == "number"), texts
        )
        self.samples = dict(zip(texts, samples, strict=True))
        found = {name: kind or self._kind(name) for name, kind in kinds.items()}
        readings = {name: Reading(kind) for name, kind in found.items()}  # type: ignore[arg-type]
        readings |= self._numbers(
            [name for name in self.samples if found[name] == "number"], decimal, delimiter
        )
        readings |= self._dates([name for name in self.samples if found[name] == "date"])
        for name in self.samples:
            if found[name] in ("category", "boolean"):
                readings[name] = self.trained.get(name) or self._levels(name)
                if self.samples[name].complete:
                    self.spellings[name] = self._spellings(name, readings[name])
        list(ahead(lambda chunk: self._convert_all(chunk, readings), self.chunks))
        self._check_numbers([name for name in found if found[name] == "number"])
        return readings

    def _missing(self, name: str) -> list[str]:
        return cells_for(name, self.options.missing, self.names)

    def _keep(self, name: str) -> list[str]:
        return cells_for(name, self.options.keep, self.names)

    def _to_text(self, name: str, always: bool) -> None:
        """Parquet has types of its own, which a column of codes or of labels gives up."""
        for chunk in self.chunks:
            dtype = chunk.dtypes[name]
            if dtype != pl.String and (always or dtype in (pl.Categorical, pl.Enum)):
                values = chunk.get(name)
                if dtype.is_float():
                    distinct = values.unique().drop_nulls().drop_nans()
                    labels = pl.Series([label(value) for value in distinct], dtype=pl.String)
                    values = values.replace_strict(distinct, labels, default=None)
                chunk.put(values.cast(pl.String))

    def _kind(self, name: str) -> str:
        dtypes = [chunk.dtypes[name] for chunk in self.chunks]
        if any(dtype.is_numeric() for dtype in dtypes):
            return "number"
        if name in self.samples:
            return self.samples[name].kind()
        kinds = {pl.Date: "date", pl.Datetime: "date", pl.Time: "time", pl.Boolean: "boolean"}
        return kinds.get(dtypes[0].base_type(), "other")

    def _levels(self, name: str) -> Reading:
        sample = self.samples[name]
        if name not in self.options.categorical and (cell := sample.doubt()):
            self.notes.append(f"Column {name!r} is read as text, since cells such as {cell} are not numbers.")
        if not sample.complete:
            return Reading("category")
        return learn_levels(
            name, dict(sample.counts.rows()), self._missing(name), self._keep(name), self.notes
        )

    def _spellings(self, name: str, reading: Reading) -> tuple[pl.Enum, pl.Series]:
        cells = self.samples[name].counts["cell"]
        levels = self._to_levels(name, cells, reading)
        if levels.dtype == pl.String:  # As codes, the cells need never be hashed again.
            levels = levels.cast(pl.Enum(sorted(set(levels) - {None})))
        return pl.Enum(cells), levels

    def _to_levels(self, name: str, cells: pl.Series, reading: Reading) -> pl.Series:
        levels = to_levels(cells, reading, self._missing(name), self._keep(name))
        boolean = reading.kind == "boolean" and levels.is_in(["false", "true"]).all()
        return (levels == "true" if boolean else levels).alias(name)

    def _numbers(self, names: list[str], decimal: str | None, delimiter: str | None) -> dict[str, Reading]:
        """A column's cells settle its decimal mark; or else the other columns, or the training file."""
        shown_marks = ({self.samples[name].decimal for name in names} | {decimal}) - {None}
        usual = next(iter(shown_marks)) if len(shown_marks) == 1 else self.layout and self.layout.decimal
        readings = {}
        for name in names:
            sample, trained = self.samples[name], self.trained.get(name)
            fractions = any(self._has_fractions(chunk, name) for chunk in self.chunks)
            mark = self.options.decimal or (decimal or "." if fractions else sample.decimal) or usual
            mark = mark or self._only_mark(name, delimiter)
            unit = trained.unit if trained else "" if sample.numeric else sample.unit
            readings[name] = Reading("number", mark, unit)
            if not trained and sample.numbers["cell"].str.contains(r"^\s*0\d\d+\s*$").any():
                self.notes.append(
                    f"Column {name!r} has leading zeros. If it holds codes, give --categorical."
                )
        for unit in dict.fromkeys(
            reading.unit for reading in readings.values() if reading.unit and not self.layout
        ):
            columns = listing(name for name in names if readings[name].unit == unit)
            self.notes.append(f"Read {columns} as numbers in {unit}.")
        return readings

    @staticmethod
    def _has_fractions(chunk: Chunk, name: str) -> bool:
        return chunk.dtypes[name].is_float() and bool((chunk.get(name) % 1 > 0).any())

    def _only_mark(self, name: str, delimiter: str | None) -> str | None:
        sample = self.samples[name]
        unclear = sample.two_faced
        if unclear.is_empty():
            return None
        # Points are usual, but not among semicolons, nor where only the larger numbers have one.
        wholes = sample.numeric or len(unclear) < (sample.numbers["."] != 0).sum()
        padded = wholes and unclear["cell"].str.contains(r"\.\d\d0").any()
        if not unclear["cell"].str.contains(",").any() and (
            not padded if delimiter in (",", None) else delimiter != ";" and not wholes
        ):
            return "."
        cell = unclear["cell"][0]
        raise ValueError(
            f"{locate(self.chunks, name, cell)}: {shown(cell)} depends on the decimal mark, and the file "
            "does not show which it uses. Give --decimal . or --decimal ,"
        )

    def _dates(self, names: list[str]) -> dict[str, Reading]:
        """As for the decimal mark. A sample may end before the 13th of a month, so all rows count."""
        if self.options.dates:
            return dict.fromkeys(names, Reading("date", order=self.options.dates))
        fitting = {name: self._orders(name) for name in names}
        shown_orders = {orders[0] for orders in fitting.values() if len(orders) == 1} - {"ymd"}
        readings = {}
        for name, orders in fitting.items():
            trained = self.trained.get(name)
            if len(orders) > 1 and trained and trained.order in orders:
                orders = [trained.order]
            if len(orders) > 1 and len(shown_orders) == 1:
                orders = list(shown_orders)
            if len(orders) > 1:
                self._refuse_unclear_dates(name)
            readings[name] = Reading("date", order=orders[0])
        return readings

    def _orders(self, name: str) -> list[str]:
        sample, trained = self.samples[name], self.trained.get(name)
        counts = sample.orders
        if counts["ymd"] == max(counts.values()):  # Nothing here hangs on the order.
            return [(trained and trained.order) or "ymd"]
        if not sample.complete and counts["dmy"] == counts["mdy"]:
            texts = [chunk for chunk in self.chunks if chunk.dtypes[name] == pl.String]
            counts = {
                order: sum(to_dates(c.get(name), order).count() for c in texts) for order in ("dmy", "mdy")
            }
        orders = [order for order in counts if counts[order] == max(counts.values())]
        # No country writes the month first with points.
        return orders[:1] if sample.present["cell"].str.contains(r"^\s*\d+\.").all() else orders

    def _refuse_unclear_dates(self, name: str) -> None:
        cells = self.samples[name].present["cell"]
        unclear = cells.filter(to_dates(cells, "dmy").ne_missing(to_dates(cells, "mdy")))
        if len(unclear):
            raise ValueError(
                f"{locate(self.chunks, name, unclear[0])}: {shown(unclear[0])} may have the day or the month "
                "first. Give --dates dmy or --dates mdy."
            )

    def _convert_all(self, chunk: Chunk, readings: dict[str, Reading]) -> None:
        for name in self.samples:
            if chunk.dtypes[name] == pl.String:
                self._convert(chunk, name, readings[name])

    def _convert(self, chunk: Chunk, name: str, reading: Reading) -> None:
        cells, missing = chunk.get(name), self._missing(name)
        if name in self.spellings:
            written, levels = self.spellings[name]
            return chunk.put(levels[cells.cast(written).to_physical().cast(pl.get_index_type())])
        if reading.kind not in NOUNS:
            return chunk.put(self._to_levels(name, cells, reading))
        if missing:
            cells = cells.set(cells.str.strip_chars().is_in(missing).fill_null(False), None)
        if reading.kind == "number":
            values = to_numbers(cells, reading.decimal or ".", reading.unit, unit_needed=not self.layout)
        elif reading.kind == "date":
            values = to_dates(cells, reading.order or "ymd", short_years_first=self.options.dates == "ymd")
            values = values.dt.date() if (values.dt.truncate("1d") == values).all() else values
        else:
            values = to_times(cells)
        failed = (values.is_null() & cells.is_not_null()).arg_true()
        failed = failed.filter(~absent(cells[failed], missing))
        if len(failed):
            raise self._misfit(chunk, name, reading, failed)
        return chunk.put(values)

    def _misfit(self, chunk: Chunk, name: str, reading: Reading, rows: pl.Series) -> ValueError:
        cell = chunk.get(name)[rows[0]]
        form = f" in {reading.unit}" if reading.unit else ""
        if reading.decimal and any(mark in cell for mark in ".,"):
            form += f" with the decimal mark {reading.decimal!r}"
        if reading.order in ("dmy", "mdy"):
            form += f" in the order {reading.order}"
        more = f", like {counted(len(rows) - 1, 'later cell')}" if len(rows) > 1 else ""
        otherwise = "" if self.layout else "; for the whole column, --categorical or --drop"
        return ValueError(
            f"{chunk.where(rows[0])}, column {name!r}: {shown(cell)} is not {NOUNS[reading.kind]}{form}"
            f"{more}. Mend it, or give --missing={shown(cell)} if it means missing{otherwise}."
        )

    def _check_numbers(self, names: list[str]) -> None:
        given = {name: markers.as_numbers(self._missing(name)) for name in names}

        def check(chunk: Chunk) -> dict[str, tuple[float, float]]:
            numeric = (name for name in names if chunk.dtypes[name].is_numeric())
            return {name: markers.blank_markers(chunk, name, given[name]) for name in numeric}

        ranges: dict[str, tuple[float, float]] = {}
        for ends in ahead(check, self.chunks):
            for name, (low, high) in ends.items():
                least, most = ranges.get(name, (low, high))
                ranges[name] = min(least, low), max(most, high)
        if not self.layout:
            markers.question_extremes(self.chunks, ranges, self._keep, self.notes)
            markers.question_dates(ranges, self.notes)
