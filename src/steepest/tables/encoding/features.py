"""The two ways in which a column, or one part of a date, enters a model: as a number or as a category."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.tables.encoding.frames import Frame

MISSING = "(missing)"
TREND_START = np.datetime64("2000-01-01", "us")
YEAR = np.timedelta64(31_556_952, "s")  # 365.2425 days
CALENDAR = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [str(hour) for hour in range(24)],
}
# For each part, the unit that counts it and its value at the start of 1970, which was a Thursday.
CALENDAR_UNITS = {"month": ("M", 0), "weekday": ("D", 3), "hour": ("h", 0)}


@dataclass(frozen=True)
class Feature:
    column: str
    part: str = ""
    """For a date: trend, month, weekday or hour. For a time of day: hour or minute."""
    filled: int = 0
    """How many training cells were missing."""

    @property
    def name(self) -> str:
        return f"{self.column} {self.part}" if self.part else self.column


@dataclass(frozen=True)
class Number(Feature):
    """The value, or the median where it is missing; and, if training had gaps, a column that marks them."""

    median: float = 0.0
    """For a long column that had no gaps, its mean."""

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name} {MISSING}"] if self.filled else [self.name]

    def read(self, frame: Frame) -> NDArray[np.float64]:
        """The values, with NaN for gaps. A date's trend is in years since 2000."""
        if self.part == "minute":
            moments = frame.moments(self.column)
            return (moments - moments.astype("datetime64[h]")) / np.timedelta64(1, "m")
        if self.part:
            return (frame.moments(self.column) - TREND_START) / YEAR
        values = frame.numbers(self.column)
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"Column {self.column!r} is infinite in row {infinite.argmax()} (counted from 0). "
                "Give that cell a number, or mark it as missing."
            )
        return values


@dataclass(frozen=True)
class Category(Feature):
    """A 0/1 column for each level but the reference. An unseen level is 0 in all of them."""

    levels: tuple[str, ...] = ()
    reference: str | None = None

    UNSEEN = -2

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels if level != self.reference]

    def read(self, frame: Frame) -> tuple[NDArray[Any], list[str]]:
        """Each row's index into some labels, or -1 for a gap; and those labels."""
        if not self.part:
            return frame.levels(self.column)
        moments, labels = frame.moments(self.column), CALENDAR[self.part]
        unit, first = CALENDAR_UNITS[self.part]
        codes = (moments.astype(f"datetime64[{unit}]").view(np.int64) + first) % len(labels)
        return np.where(np.isnat(moments), -1, codes), labels

    def places(self, labels: list[str]) -> NDArray[np.int32]:
        """Each label's place among ``names``, and last that of a gap: -1 for the reference, or UNSEEN."""
        return np.fromiter(map(self._places.get, [*labels, MISSING], repeat(self.UNSEEN)), np.int32)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        others = (level for level in self.levels if level != self.reference)
        # A missing date is marked once, beside its trend.
        unmarked = [self.reference, MISSING] if self.part else [self.reference]
        return dict.fromkeys(unmarked, -1) | {level: place for place, level in enumerate(others)}
