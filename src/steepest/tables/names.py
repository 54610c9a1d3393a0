"""Matching a name as a user typed it to the name in the data."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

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
