"""A user's names as chart labels: short enough for a phone, told apart, and never read as markup."""

import re
from collections import defaultdict
from collections.abc import Iterable
from html import escape
from itertools import accumulate
from os.path import commonprefix
from unicodedata import east_asian_width

# Widths are in lower-case Latin letters. A line of this width fits along either axis of the smallest chart.
LINE = 28
CAPITAL, IDEOGRAPH = 1.3, 1.9
# Where names differ only in the middle, this many characters before the difference are kept with it.
CONTEXT = 3
# Two lines hold this much less than twice one, so that they can break between words.
SLACK = 5


def width(text: str) -> float:
    return sum(map(_width, text))


def _width(letter: str) -> float:
    return IDEOGRAPH if east_asian_width(letter) in "WF" else CAPITAL if letter.isupper() else 1


def _head(text: str, room: float) -> str:
    return text[: sum(used <= room for used in accumulate(map(_width, text)))]


def shorten(text: str, room: float = LINE) -> str:
    """Cut from the middle, since names that share a start tend to differ at the end.

    >>> shorten("household_income_in_2024", 12), shorten("家庭年度可支配收入", 12)
    ('house…n_2024', '家庭…配收入')
    """
    if width(text) <= room:
        return text
    head = _head(text, (room - 1) / 2)
    return f"{head}…{_head(text[::-1], room - 1 - width(head))[::-1]}"


def distinct(names: Iterable[object], room: float = LINE) -> list[str]:
    """Each name shortened, so that names which differ still do.

    >>> distinct(["income of the first adult in 2024", "income of the second adult in 2024"], 20)
    ['incom…he first adul…', 'incom…he second adu…']
    """
    texts = list(map(str, names))
    short = {text: shorten(text, room) for text in texts}
    for alike in _clashes(short):
        start = max(len(commonprefix(alike)) - CONTEXT, 0)  # noqa: RUF071
        for text in alike:
            head = _head(text[:start], room / 4) + "…" * (start > 0)
            rest = _head(text[start:], room - width(head) - 1)
            short[text] = head + rest + "…" * (rest != text[start:])
    # What is still alike is numbered. Each round gives its labels endings that no other round has.
    count = 0
    while clashes := _clashes(short):
        for text in (text for alike in clashes for text in alike):
            count += 1
            short[text] = shorten(text, room - len(f" #{count}")) + f" #{count}"
    return [short[text] for text in texts]


def _clashes(short: dict[str, str]) -> list[list[str]]:
    texts = defaultdict(list)
    for text, shown in short.items():
        texts[shown].append(text)
    return [alike for alike in texts.values() if len(alike) > 1]


def label(text: object, line: float = LINE) -> str:
    """A user's text on one or two lines, where ``<b>``, ``%{x}`` and ``$x$`` would otherwise be markup.

    >>> label("<b>$5"), label("mean age at first marriage", 16)
    ('&lt;b&gt;&#36;5', 'mean age at <br>first marriage')
    """
    lines = (escape(part, quote=False) for part in _wrap(shorten(str(text), 2 * line - SLACK), line))
    return "<br>".join(lines).replace("%", "&#37;").replace("$", "&#36;")


def labels(names: Iterable[object], line: float = LINE) -> list[str]:
    """As `label`, for names that are seen together."""
    return [label(name, line) for name in distinct(names, 2 * line - SLACK)]


def _wrap(text: str, line: float) -> list[str]:
    """Break near the middle: between words, if both lines then fit."""
    if width(text) <= line:
        return [text]
    middle = len(_head(text, width(text) / 2))
    gaps = (gap.end() for gap in re.finditer(r"[ _=-]", text))
    fitting = [at for at in gaps if max(width(text[:at]), width(text[at:])) <= line]
    at = min(fitting, key=lambda at: abs(at - middle), default=middle)
    return [text[:at], text[at:]]
