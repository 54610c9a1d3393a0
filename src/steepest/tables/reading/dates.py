"""Dates and times of day as people write them. An offset from UTC is dropped, leaving the local clock."""

import re

import polars as pl

from steepest.tables.reading.cells import plain

ORDERS = ("ymd", "dmy", "mdy")
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {
    spelling: str(number)
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
CLOCK = (
    r"(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)
DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?<mark>[-/.年년 ]) ?(?<b>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
    rf"(?:[-/.,月월 ] ?(?<c>\d{{1,4}})[日일.]?(?:(?:t|,? +){CLOCK})?|月)?$"
)
# What every date and time has, and a label such as "shop 12" lacks.
MOMENT = rf"(?i)\d ?[-/.:年년] ?\d|(?:^|[^a-z])(?:{'|'.join(MONTHS)})(?:$|[^a-z])"
# As Stata and SAS write them: 31jan2024, 31JAN2024:18:30:00.
JOINED = r"^(\d\d)([a-z]{3})(\d{4}):?"
# Forms that Polars parses by itself, several times as fast.
SIMPLE = re.compile(r"(?:(\d{4})([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})(?:([ T])\d\d?:\d\d(:\d\d)?)?")
# As in POSIX, 69 is 1969 and 68 is 2068.
CENTURY_PIVOT = 69


def to_dates(cells: pl.Series, order: str, short_years_first: bool = False) -> pl.Series:
    """Each cell's moment, or null. The order matters only to cells that could be read in several.

    >>> to_dates(pl.Series(["01/02/2024", "2024-02-01T18:30", "Feb 1, 2024", "31/02/2024"]), "dmy").to_list()
    ... # doctest: +NORMALIZE_WHITESPACE
    [datetime.datetime(2024, 2, 1, 0, 0), datetime.datetime(2024, 2, 1, 18, 30),
     datetime.datetime(2024, 2, 1, 0, 0), None]
    """
    if (moments := _simple_dates(cells, order)) is not None:
        return moments
    distinct = cells.unique()
    text = plain(distinct).str.to_lowercase().str.replace(JOINED, "${1} ${2} ${3} ").str.strip_chars()
    parts = text.str.extract_groups(DATE).struct.unnest()
    moments = parts.select(_moment(_day(order, short_years_first))).to_series()
    return cells.replace_strict(distinct, moments, return_dtype=moments.dtype).cast(moments.dtype)


def _simple_dates(cells: pl.Series, order: str) -> pl.Series | None:
    """The moments, if all cells have the same simple form."""
    first = cells.drop_nulls().first()
    if not (found := SIMPLE.fullmatch(str(first))):
        return None
    year, iso_mark, mark, joint, seconds = found.groups()
    shape = re.sub(r"\d{4}|\d\d?", lambda digits: r"[12]\d{3}" if len(digits[0]) == 4 else r"\d\d?", found[0])
    if not cells.str.contains(f"^{shape.replace('.', '[.]')}$").all():
        return None
    fields = {"y": "%Y", "m": "%m", "d": "%d"}
    form = (iso_mark or mark).join(fields[letter] for letter in ("ymd" if year else order))
    form += (f"{joint}%H:%M" if joint else "") + (":%S" if seconds else "")
    return cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)


def to_times(cells: pl.Series) -> pl.Series:
    """Each cell's time of day, or null. With points for colons it needs its seconds, as in 18.30.00."""
    distinct = cells.unique()
    text = plain(distinct).str.to_lowercase()
    parts = text.str.extract_groups(f"^{CLOCK}$").struct.unnest()
    clear = text.str.contains(r":|^\d\d\.\d\d\.\d\d$|m$")
    clear &= parts["hour"].is_not_null()
    times = parts.select(pl.when(clear).then(_moment(pl.lit("2000-1-1")).dt.time())).to_series()
    return cells.replace_strict(distinct, times, return_dtype=pl.Time)


def _day(order: str, short_years_first: bool) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    named_a, named_b = a.is_in(list(MONTHS)), b.is_in(list(MONTHS))
    long_a, long_b, long_c = (part.str.contains(r"^[12]\d{3}$") for part in (a, b, c))
    # 1.2.10 is a version, and 1-2-10 a score.
    padded = (pl.col("mark") == "/") | (a.str.len_bytes() + b.str.len_bytes() == 4)
    dated = long_c | (c.str.len_bytes() == 2) & (padded | named_a | named_b)
    month_only = c.is_null() & pl.col("mark").is_in(["-", "/", "年"])
    one = pl.lit("1")
    by_order = {"dmy": _join(c, b, a), "mdy": _join(c, a, b), "ymd": _join(a, b, c)}
    return (
        pl.when(month_only & long_a & ((b.str.len_bytes() == 2) | (pl.col("mark") == "年")))
        .then(_join(a, b, one))
        .when(c.is_null() & named_a & long_b)
        .then(_join(b, a, one))
        .when(long_a & (pl.col("mark") != " "))
        .then(by_order["ymd"])
        .when(dated & named_a)
        .then(by_order["mdy"])
        .when(dated & named_b)
        .then(by_order["dmy"])
        .when(dated & (pl.col("mark") != " ") & (order != "ymd" or short_years_first))
        .then(by_order[order])
    )


def _join(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    number = year.cast(pl.Int32, strict=False)
    century = pl.when(number >= 100).then(0).when(number >= CENTURY_PIVOT).then(1900).otherwise(2000)
    return pl.concat_str(number + century, month.replace(MONTHS), day, separator="-")


def _moment(day: pl.Expr) -> pl.Expr:
    hour, half = pl.col("hour").cast(pl.Int32, strict=False).fill_null(0), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int32))
    text = pl.format(
        "{} {}:{}:{}", day, hour, pl.col("minute").fill_null("0"), pl.col("second").fill_null("0")
    )
    return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
