"""The levels of a text column: which cells are missing, and which spellings are the same level."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import polars as pl

from steepest.tables.names import fold
from steepest.tables.reading.cells import MISSING_ANYWHERE, shown
from steepest.tables.reading.options import Reading

# Case can be all that tells short codes apart (AA, Aa, aa), so those are merged only if one spelling is rare.
MAX_CODE_LENGTH = 2
RARE_SPELLING = 0.1
ANSWERS = ("yes", "no", "true", "false")
SUBTOTAL = re.compile(r"sub.?total.*|小计", re.IGNORECASE)
TOTAL = re.compile(r"(?:(.*) )?total", re.IGNORECASE)
PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(PADDING))


def key(level: str) -> str:
    """What two spellings of one level share.

    >>> key("Yes.") == key("yes"), key("3.0") == key("3"), key("007") == key("7")
    (True, True, False)
    """
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", fold(level))


def learn_levels(
    name: str, cells: Mapping[str, int], missing: Collection[str], keep: Collection[str], notes: list[str]
) -> Reading:
    """The reading of a column with these cells, each with its number of rows."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in cells.items():
        level = tidy(cell)
        if level in keep or not _is_missing(level, missing):
            groups[key(level)][level] += count
    # Among other codes in capitals, NA is North America or Namibia.
    codes = [level for group in groups.values() for level in group if re.fullmatch("[A-Z]{2,5}", level)]
    if "NA" in codes and "NA" not in keep and all(key(code) in ("na", *ANSWERS) for code in codes):
        del groups["na"]["NA"]
        notes.append(f"Column {name!r}: took NA as missing; --keep NA makes it a level.")
    levels = [level for group in groups.values() if group for level in _spellings(name, group, keep, notes)]
    _question_sums(name, levels, keep, notes)
    if levels and {key(level) for level in levels} <= {"true", "false"}:
        return Reading("boolean", levels=("false", "true"))
    return Reading("category", levels=sorted(levels))


def _question_sums(name: str, levels: list[str], keep: Collection[str], notes: list[str]) -> None:
    """A spreadsheet labels its sums Subtotal, or East Total below the rows of East. Total may be a level."""
    totals, known = [found for found in map(TOTAL.fullmatch, levels) if found], set(levels)
    sums = [*filter(SUBTOTAL.fullmatch, levels), *(found[0] for found in totals if found[1] in known)]
    if sums and not set(sums) & set(keep):
        raise ValueError(
            f"Column {name!r} has rows labelled {shown(sums[0])}, which look like sums of other rows. "
            f"Remove them, or give --keep {shown(sums[0])} if they are data."
        )
    if totals and not sums:
        notes.append(
            f"Column {name!r} has the level {shown(totals[0][0])}. If its rows are sums, remove them."
        )


def _spellings(name: str, group: Counter[str], keep: Collection[str], notes: list[str]) -> list[str]:
    usual, *others = sorted(group, key=lambda level: (-group[level], len(level), level))
    if not others:
        return [usual]
    short = len(key(usual)) <= MAX_CODE_LENGTH and key(usual).isalpha() and key(usual) not in ANSWERS
    apart = [o for o in others if o in keep or (short and group[o] > RARE_SPELLING * group.total())]
    for other in others:
        pair = f"{shown(other)} and {shown(usual)}"
        done = f"kept {pair} apart" if other in apart else f"took {pair} as one level (see --keep)"
        notes.append(f"Column {name!r}: {done}.")
    return [usual, *apart]


def _is_missing(level: str, missing: Collection[str]) -> bool:
    # In this case alone, Nan and Null are names.
    return level in missing or (level.lower() in MISSING_ANYWHERE and level not in ("Nan", "Null"))


def to_levels(
    cells: pl.Series, reading: Reading, missing: Collection[str], keep: Collection[str]
) -> pl.Series:
    """Each cell as its level is spelt, or null."""
    if not reading.levels:  # Too many to list, so this must not go through them one by one.
        cells = cells.str.strip_chars(PADDING).str.normalize("NFC")
        gone = cells.is_in(list(missing)) | cells.str.to_lowercase().is_in(list(MISSING_ANYWHERE))
        return cells.set((gone & ~cells.is_in(list(keep))).fill_null(False), None)
    known, usual = set(reading.levels), {key(level): level for level in reading.levels}

    def spelt(level: str) -> str | None:
        if level in known:
            return level
        return None if level == "NA" or _is_missing(level, missing) else usual.get(key(level), level)

    distinct = cells.unique().drop_nulls().to_list()
    changes = {cell: level for cell in distinct if (level := spelt(tidy(cell))) != cell}
    return cells.replace(changes) if changes else cells
