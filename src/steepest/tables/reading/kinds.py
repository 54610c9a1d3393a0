"""Deciding from its cells whether a column of text holds numbers, dates, times or categories."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from steepest.tables.reading.cells import absent, shown
from steepest.tables.reading.chunk import Chunk
from steepest.tables.reading.dates import MOMENT, ORDERS, to_dates, to_times
from steepest.tables.reading.numbers import CURRENCY, OTHER_MARK, is_currency, split

# A column's first distinct cells decide its kind. Every cell is then checked against that.
SAMPLE_CELLS = 5000
# From this many distinct values on, numbers are measurements and not the names of a few groups.
MANY = 10
# With more units than this, the cells are rather addresses or seats.
MAX_UNITS = 4
# If this share of the cells are of one kind, the others are faults.
NEARLY_ALL = 0.9
# A number with a decimal mark or groups of thousands, but not a version or an address such as 1.2.3.
MARKED = r"-?\d+(?:(?:[,']\d{3})*\.\d+|(?:\.\d{3})*,\d+|(?:[.,']\d{3})+)(?:[eEdD][-+]\d+)?"


class Sample:
    """The distinct cells of a column, in order of appearance, from the chunks that hold it as text.

    If the column is known to be ``numeric``, only its decimal mark is in question, and whole numbers,
    which say nothing of that, are passed over.
    """

    def __init__(self, chunks: Sequence[Chunk], name: str, missing: list[str], numeric: bool) -> None:
        self.missing, self.numeric = missing, numeric
        self.counts = pl.DataFrame(schema={"cell": pl.String, "rows": pl.Int64})
        for chunk in chunks:
            if chunk.dtypes[name] == pl.String and self.complete:
                cells = chunk.get(name).drop_nulls()
                self._add(cells[: 2 * SAMPLE_CELLS])  # A column of measurements needs no more.
                self._add(cells[2 * SAMPLE_CELLS :])

    def _add(self, cells: pl.Series) -> None:
        if self.complete and self.numeric:
            cells = cells.filter(cells.cast(pl.Int64, strict=False).is_null())
        if self.complete and len(cells):
            found = cells.to_frame("cell").group_by("cell", maintain_order=True).agg(rows=pl.len().cast(int))
            if len(self.counts):
                found = pl.concat([self.counts, found]).group_by("cell", maintain_order=True).sum()
            self.counts = found.head(SAMPLE_CELLS)

    @property
    def complete(self) -> bool:
        return len(self.counts) < SAMPLE_CELLS

    @cached_property
    def present(self) -> pl.DataFrame:
        """Those that do not mean "missing". Of an incomplete sample, each counts once."""
        present = self.counts.filter(~absent(self.counts["cell"], self.missing))
        return present if self.complete else present.with_columns(rows=1)

    @cached_property
    def parts(self) -> pl.DataFrame:
        return self.present.hstack(split(self.present["cell"]))

    @cached_property
    def numbers(self) -> pl.DataFrame:
        return self.parts.filter(self.parts["."].is_not_null() | self.parts[","].is_not_null())

    @cached_property
    def unit(self) -> str:
        """The currency if there is one, or else the commonest unit, which may be none."""
        units = self.numbers.group_by(pl.col("unit").str.strip_chars()).agg(pl.col("rows").sum())
        ranked = units.sort(is_currency(pl.col("unit")), "rows", "unit", descending=[True, True, False])
        return ranked["unit"][0] if len(ranked) else ""

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that fits more of the cells."""
        point, comma = (self.numbers[mark].count() for mark in OTHER_MARK)
        return None if point == comma else "." if point > comma else ","

    @property
    def two_faced(self) -> pl.DataFrame:
        """The cells, such as 1.234, whose value depends on the decimal mark."""
        return self.numbers.filter(self.numbers["."].ne_missing(self.numbers[","]))

    @cached_property
    def orders(self) -> dict[str, int]:
        """For each order of day, month and year, the number of rows that are dates in it."""
        return {order: self._rows(to_dates(self.present["cell"], order)) for order in ORDERS}

    def kind(self) -> str:
        cells, total = self.present["cell"], int(self.present["rows"].sum())
        if cells.is_empty():  # None may be the one level of a column that is otherwise empty.
            return "category" if self.counts["cell"].str.contains("None").any() else "number"
        if not cells.str.contains(r"\d").any():
            return "category"
        if cells.str.contains(r"^\s*\d{4}-\d\d-\d\d").all() and self.orders["ymd"] == total:
            return "date"
        # The tests for a number or a date are costly, and most text fails at its first letters.
        if cells.str.contains(rf"^\W*(?:{CURRENCY}\W*)?\d").any() and self._holds_numbers():
            return "number"
        if self._hides_decimals():
            return "number"
        if not cells.str.contains(MOMENT).any():
            return "category"
        fits = {"date": max(self.orders.values()), "time": self._rows(to_times(cells))}
        best = max(fits, key=fits.__getitem__)
        one_fault = fits[best] == total - 1 > 1
        return best if fits[best] >= NEARLY_ALL * total or one_fault else "category"

    def doubt(self) -> str | None:
        """For a column taken as text though much of it looks like numbers, a cell that is not one."""
        numeric = self.present["cell"].str.contains(r"^\P{L}*\d\P{L}*$")
        if numeric.sum() < MANY or 2 * numeric.sum() < len(numeric):
            return None
        others = self.parts.filter(self.parts["."].is_null() & self.parts[","].is_null())["cell"]
        return shown(others[0]) if len(others) else None

    def _rows(self, parsed: pl.Series) -> int:
        return int(self.present["rows"].filter(parsed.is_not_null()).sum())

    def _hides_decimals(self) -> bool:
        """Whether many cells are a decimal with the same few things round it, as in <0.5 or $1.2M."""
        cells = self.present["cell"]
        decimals = cells.filter(
            cells.str.contains(rf"^(?:\D*[^\w.]|\D+\d+\()?{MARKED}(?:$|[^\d.,']|[.,']\D)")
        )
        if len(decimals) < max(MANY, len(cells) / 3):
            return False
        return decimals.str.replace(MARKED + r"(?:[.,]\d+)*", "").n_unique() <= MAX_UNITS

    def _holds_numbers(self) -> bool:
        numbers, units = self.numbers, self.numbers["unit"]
        lettered = units.str.contains(r"^ ?\p{L}") & ~numbers.select(is_currency(pl.col("unit"))).to_series()
        kinds = units.filter(lettered).n_unique()
        spaced = kinds == 1 and units.filter(lettered).str.starts_with(" ").all()
        if kinds > MAX_UNITS or (len(numbers) < MANY and not spaced):  # 1st, 2nd, 3rd; 2WD, 4WD
            numbers = numbers.filter(~lettered)
        share = int(numbers["rows"].sum()) / int(self.present["rows"].sum())
        others = len(self.present) - len(numbers)
        if share >= NEARLY_ALL or (len(numbers) >= MANY and others < MANY):
            return True
        # Ticket numbers and the like have a great many cells that begin with a letter.
        return share >= 0.5 and self.present["cell"].str.contains(r"^\s*\p{L}").sum() < MANY
