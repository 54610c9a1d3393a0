"""Matching a name as a user typed it to the name in the data."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import chain

# More names than this would bury the message.
MAX_LISTED = 12


def fold(name: str) -> str:
    """A name without what people do not see as a difference: case, stray spaces, Unicode form.

    >>> fold(" Unit  PRICE ")
    'unit price'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find(name: str, names: Iterable[str]) -> str | None:
    """The one of ``names`` that is meant, if there is just one."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def match(name: str, names: Iterable[str], what: str = "column", where: str = "") -> str:
    """As ``find``, but an unknown name is an error that suggests the nearest."""
    names = list(names)
    if (found := find(name, names)) is not None:
        return found
    near = nearest(name, names)
    advice = f"Did you mean {near!r}?" if near else f"Choose from {listing(names)}."
    raise ValueError(f"There is no {what} {name!r}{where}. {advice}")


def column_named(typed: str, names: Sequence[str], where: str = "") -> str:
    """The column that a user means. In a file with no header, 3 is column_3."""
    found = find(typed, names) or find(f"column_{typed}", names)
    if not found and len(names) == 1:
        raise ValueError(
            f"There is no column {typed!r}{where}: the file was read as the one column {shown(names[0])}. "
            "Say what separates its cells with --delimiter, such as --delimiter space."
        )
    return found or match(typed, names, where=where)


def columns_named(typed: Sequence[str], names: Sequence[str], where: str = "") -> list[str]:
    """The columns meant by items that are each one name, which may hold a comma, or else a list of them.

    >>> columns_named(["A,b", "c, d"], ["a", "b", "c, d"])
    ['a', 'b', 'c, d']
    """
    known = set(names)
    items = (
        [item] if item in known or find(item, names) else filter(str.strip, item.split(",")) for item in typed
    )
    return [name if name in known else column_named(name.strip(), names, where) for name in chain(*items)]


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The one of ``names`` that this may be a misspelling of."""
    folded = {fold(other): other for other in names}
    return next((folded[near] for near in get_close_matches(fold(name), folded, n=1)), None)


def listing(names: Iterable[str]) -> str:
    names = list(names)
    rest = len(names) - MAX_LISTED
    return ", ".join(map(repr, names[:MAX_LISTED])) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(cell: object, limit: int = 40) -> str:
    """A cell, quoted for a message."""
    text = str(cell).strip()
    return repr(text if len(text) <= limit else text[: limit - 1] + "…")
