"""What dates need whether they come from a file or a frame: a time zone, a century, and digits for a date."""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
from numpy.typing import NDArray

# A zone with one offset in both of these months has no summer time.
SEASONS = (datetime(2024, 1, 15), datetime(2024, 7, 15))
# The years that a number such as 20240131 may start with.
FIRST_YEAR, END_YEAR = 1900, 2100
# For each length of such a number, the digits that complete it to YYYYMMDDhhmmss.
COMPLETIONS = {6: "01000000", 8: "000000", 12: "00", 14: ""}
# One number of six digits in eight could be YYYYMM, so it takes several to show it.
MIN_MONTHS = 6
# A spreadsheet's numbers for the days of 1970 to 2060. Below them lie today's in R, SAS and Stata.
FIRST_DAY, END_DAY, DAY_ZERO = 25_569, 58_806, np.datetime64("1899-12-30", "s")
# Any amount may lie in that range, so it takes a name like this to show that they are days.
DATE_NAME = re.compile(
    r"(?<![A-Za-z])(?i:dates?|datetime|timestamp|fecha)(?![a-z])|[a-z]Date(?![a-z])|(?i:datum$|^time$|^day$)|日期"
)


def is_zone(name: str) -> bool:
    try:
        return bool(ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False


def zone_of(moments: Sequence[datetime]) -> str:
    """The name of a time zone that gives each of these moments its offset, or UTC if there is none.

    >>> zone_of([datetime.fromisoformat("2024-01-31T12:00+09:00")])
    'Etc/GMT-9'
    """
    if len(names := {str(moment.tzinfo) for moment in moments}) == 1 and is_zone(name := names.pop()):
        return name

    def fits(zone: ZoneInfo) -> bool:
        return all(moment.astimezone(zone).utcoffset() == moment.utcoffset() for moment in moments)

    def rank(zone: ZoneInfo) -> tuple[bool, bool, str]:
        return len(set(map(zone.utcoffset, SEASONS))) > 1, not zone.key.startswith("Etc/"), zone.key

    # Names with no slash are aliases, one of them for the machine's own zone.
    zones = (ZoneInfo(name) for name in available_timezones() if "/" in name)
    return min(filter(fits, zones), key=rank, default=ZoneInfo("UTC")).key


def century_of(years: Collection[int]) -> int:
    """The first of the hundred years that these two-digit years stand for.

    They are taken to lie close together and, with less weight, near today and not wholly after it.

    >>> [(year - century_of([55, 63, 99])) % 100 + century_of([55, 63, 99]) for year in (55, 63, 99)]
    [1955, 1963, 1999]
    """
    today = date.today().year

    def start(end: int) -> int:
        return min(end - (end - year) % 100 for year in years)

    def cost(end: int) -> float:
        return end - start(end) + abs(end - today) / 4 + max(start(end) - today, 0)

    end = min((century + year for century in (1900, 2000) for year in sorted(years)), key=cost)
    return (start(end) + end + 1) // 2 - 50


def from_digits(numbers: NDArray[Any]) -> NDArray[np.datetime64]:
    """The moment that each number such as 20240131, or a spreadsheet's 45322, stands for, or NaT.

    >>> from_digits(np.array([20240131, 202402, 20240230])).astype("datetime64[D]").astype(str).tolist()
    ['2024-01-31', '2024-02-01', 'NaT']
    """
    numbers = _without_point(numbers)
    full = np.zeros(len(numbers), np.int64)
    for length, rest in COMPLETIONS.items():
        scale = 10 ** (length - 4)
        rows = (numbers >= FIRST_YEAR * scale) & (numbers < END_YEAR * scale) & (numbers == np.floor(numbers))
        full[rows] = numbers[rows].astype(np.int64) * 10 ** len(rest) + int(rest or 0)
    month, day, hour, minute, second = (full // 100**place % 100 for place in range(4, -1, -1))
    months = ((full // 100**5 - 1970) * 12 + month - 1).astype("datetime64[M]")
    moments = months + ((((day - 1) * 24 + hour) * 60 + minute) * 60 + second).astype("timedelta64[s]")
    valid = (month >= 1) & (month <= 12) & (hour < 24) & (minute < 60) & (second < 60)
    valid &= moments.astype("datetime64[M]") == months
    moments[~valid] = np.datetime64("NaT", "s")
    days = (numbers >= FIRST_DAY) & (numbers < END_DAY)
    moments[days] = DAY_ZERO + np.round(numbers[days] * 86_400).astype("timedelta64[s]")
    return moments.astype("datetime64[us]")


def _without_point(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """The months 01.2024 and 2024.01 as 202401, and other numbers as they are."""
    with np.errstate(all="ignore"):
        fraction, whole = np.modf(numbers)
        year, month = np.where(whole <= 12, [fraction * 1e4, whole], [whole, fraction * 100])
        exact = (abs(year - np.round(year)) < 1e-6) & (abs(month - np.round(month)) < 1e-6)
        fits = exact & (year > FIRST_YEAR) & (year < END_YEAR) & (month > 0.5) & (month < 12.5)
        return np.where(fits, np.round(year * 100 + month), numbers)


def may_be_date(numbers: Any) -> Any:
    """A first glance, at any value of a column, before `are_dates` looks at them all."""
    scales = 10.0 ** (np.array(list(COMPLETIONS)) - 4)
    edges = [FIRST_DAY, END_DAY, *np.outer(scales, [FIRST_YEAR, END_YEAR]).ravel()]
    return np.searchsorted(edges, _without_point(np.asarray(numbers, float)), "right") % 2 == 1


def are_dates(column: str, distinct: NDArray[Any], glance: bool = False) -> bool:
    """Whether a column of just these numbers holds dates; at a ``glance``, whether one with more may."""
    if not len(distinct) or np.isnat(from_digits(distinct)).any():
        return False
    if _without_point(distinct).min() < END_DAY:
        return DATE_NAME.search(column) is not None
    return glance or distinct.max() >= END_YEAR * 100 or len(distinct) >= MIN_MONTHS
