"""A table of coefficients, as plain fields, as text and as HTML."""

import html
import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from steepest.tables.text import aligned, printable

NOTE_WIDTH = 100


class Term(NamedTuple):
    """One coefficient. What does not apply to it is None."""

    output: str
    """The class or target that it belongs to; empty where there is only one."""
    name: str
    coefficient: float
    error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    low: float | None = None
    high: float | None = None
    odds_ratio: float | None = None
    odds_low: float | None = None
    odds_high: float | None = None
    per_sd: float | None = None
    """The coefficient times its column's standard deviation, where the record has those."""


@dataclass(frozen=True, repr=False)
class Summary:
    """``summary["age"]`` is a column's `Term`, and ``summary["setosa", "age"]`` one class's or target's."""

    title: str
    terms: list[Term]
    notes: list[str]
    errors: str | None = None
    """``"classical"``, the robust kind such as ``"HC1"``, or None if there are no standard errors."""
    statistic: str | None = None
    """``"t"`` or ``"z"``."""
    level: float = 0.95

    def __getitem__(self, key: str | tuple[Any, str]) -> Term:
        output, name = key if isinstance(key, tuple) else ("", key)
        for term in self.terms:
            if (term.output, term.name) == (str(output), name):
                return term
        raise KeyError(key)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON, in which a number that is not finite is None."""
        terms = [{field: _finite(value) for field, value in term._asdict().items()} for term in self.terms]
        return {**vars(self), "terms": terms}

    def __repr__(self) -> str:
        notes = [textwrap.fill(printable(note), NOTE_WIDTH) for note in self.notes]
        return "\n".join([printable(self.title), "", *aligned(*self._table()), "", *notes]).rstrip()

    def _repr_html_(self) -> str:
        (header, *body), texts = self._table()

        def line(tag: str, row: list[str]) -> str:
            sides = ["left"] * texts + ["right"] * (len(row) - texts)
            cells = zip(sides, map(html.escape, row), strict=True)
            return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in cells)

        rows = "".join(f"<tr>{line('td', row)}</tr>" for row in body)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading a name such as "$ in, $ out" as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><caption>{html.escape(self.title)}</caption>'
            f"<thead><tr>{line('th', header)}</tr></thead><tbody>{rows}</tbody></table>{notes}</div>"
        )

    def _table(self) -> tuple[list[list[str]], int]:
        """The cells, header first, and how many of the leading columns are text."""
        share = f"{100 * self.level:g}%"
        headings = {
            "output": "for",
            "name": "column",
            "coefficient": "coefficient",
            "per_sd": "per SD",
            "error": "std. error",
            "statistic": str(self.statistic),
            "p_value": "p-value",
            "low": f"{share} from",
            "high": "to",
            "odds_ratio": "odds ratio",
        }
        fields = [
            name for name in headings if any(getattr(term, name) not in (None, "") for term in self.terms)
        ]
        cells = [[_cell(field, getattr(term, field)) for field in fields] for term in self.terms]
        return [[headings[field] for field in fields], *cells], fields.index("coefficient")


def _cell(field: str, value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if field == "p_value":
        return f"{value:.3g}" if value > 1e-300 else "<1e-300"
    return f"{value:.4g}" if field == "statistic" else f"{value:.6g}"


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
