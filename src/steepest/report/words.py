"""The page's words in each language, from the files in ``assets/words``, and its numbers."""

import math
import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

LANGUAGES = ("en", "zh")
FILES = [
    tomllib.loads(file.read_text(encoding="utf-8"))
    for file in (files("steepest.report") / "assets" / "words").iterdir()
    if file.name.endswith(".toml")
]
TABLE = {
    part: {key: entry for file in FILES for key, entry in file.get(part, {}).items()}
    for part in ("terms", "strings")
}
# A list in a sentence stops here, so that a thousand variables do not bury the verdict.
MOST_LISTED = 8


class Words:
    """Looks a string up and fills it in. Terms such as ``{minimum}`` turn round for an ascent.

    >>> Words("en", ascent=True)("verdict_minimum")
    'Found a maximum.'
    """

    def __init__(self, language: str, ascent: bool = False) -> None:
        if language not in LANGUAGES:
            raise ValueError(f"Unknown language {language!r}. Choose from {', '.join(LANGUAGES)}.")
        self.language = language
        self.terms = {term: pairs[language][ascent] for term, pairs in TABLE["terms"].items()}

    def __call__(self, key: str, /, **values: object) -> str:
        shown = {name: number(value) if isinstance(value, float) else value for name, value in values.items()}
        return TABLE["strings"][key][self.language].format(**self.terms, **shown)

    def listed(self, items: Iterable[str], total: int = 0) -> str:
        """``total`` is the length of the whole list, if ``items`` is only its beginning.

        >>> Words("en").listed("abcdefghij")
        'a, b, c, d, e, f, g, h and 2 more'
        """
        items = list(items)
        shown = self("comma").join(items[:MOST_LISTED])
        more = max(len(items), total) - MOST_LISTED
        return self("and_more", items=shown, count=more) if more > 0 else shown

    def point(self, names: Sequence[str], values: Any) -> str:
        shown = [
            f"{name} = {number(value, 5)}" for name, value in zip(names[:MOST_LISTED], values, strict=False)
        ]
        return self.listed(shown, len(names))


def digits_for(level: float, spread: float, least: int = 6) -> int:
    """Enough digits to show changes of about a thousandth of ``spread`` in numbers near ``level``.

    >>> digits_for(3.0, 10.0), digits_for(1e6, 10.0)
    (6, 9)
    """
    ratio = abs(level / spread) if spread and math.isfinite(level - spread) else 0
    return int(np.clip(np.ceil(np.log10(ratio or 1)) + 4, least, 15))


def number(value: float, digits: int = 4) -> str:
    """
    >>> number(-0.000012345), number(12345.6), number(float("nan"))
    ('−1.234e−5', '12346', '—')
    """
    if math.isnan(value):
        return "—"
    text = f"{value + 0.0:.{digits}g}"
    if abs(value) >= 1e6:
        text = np.format_float_scientific(float(text), trim="-") if len(text.rstrip("0")) < 5 else text
    elif "e+" in text:
        text = f"{value:.0f}"
    return (
        text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−").replace("inf", "∞")
    )
