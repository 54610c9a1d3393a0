"""Which features each column gives, and what the training rows make of them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from steepest.tables.encoding.features import CALENDAR, MISSING, Category, Feature, Number
from steepest.tables.encoding.frames import Frame, Kind, label
from steepest.tables.encoding.survey import Pieces, survey
from steepest.tables.limits import check_columns
from steepest.tables.names import find, match

DECIMAL = re.compile(r"\s*[-+]?\d*\.\d+\s*")
# Fewer distinct decimals than this may well be grades or versions.
MANY_DECIMALS = 20


def column_kinds(frame: Frame, categorical: Iterable[Any]) -> dict[str, Kind]:
    check_columns(len(frame.keys))
    asked = [categorical] if isinstance(categorical, str) else categorical
    codes = {match(str(name), frame.keys) for name in asked}
    return {name: "category" if name in codes else frame.kind(name) for name in frame.keys}


def learn_features(
    pieces: Pieces, kinds: Mapping[str, Kind], reference: Mapping[Any, Any], all_levels: bool, strict: bool
) -> list[Number | Category]:
    if not len(pieces):
        raise ValueError("The table has no rows to learn from.")
    blanks = [feature for name, kind in kinds.items() for feature in _features(name, kind)]
    found, medians = survey(pieces, blanks)
    categories = [feature.name for feature in found.levels]
    asked = {match(str(name), categories, "category column"): level for name, level in reference.items()}
    features: list[Number | Category] = []
    for blank in blanks:
        if isinstance(blank, Number):
            median = 0.0 if math.isnan(medians[blank]) else medians[blank]
            features.append(Number(blank.column, blank.part, found.gaps[blank], median))
        elif isinstance(blank, Category):
            weights, kind = found.levels[blank], kinds[blank.column]
            if kind == "text":
                _refuse_numbers_as_text(blank.column, weights)
            levels = _ordered(blank, weights)
            if blank.part and len(levels) < 2 and kind == "date":
                continue
            level = asked.get(blank.name)
            if not (strict or level is None or find(label(level), levels)):
                level = None
            base = _reference(blank, levels, weights, level, kind)
            if all_levels and blank.name not in asked and kind != "boolean":
                base = None
            features.append(replace(blank, filled=found.gaps[blank], levels=levels, reference=base))
    return features


def _features(name: str, kind: Kind) -> list[Feature]:
    if kind == "date":
        return [Number(name, "trend"), *(Category(name, part) for part in CALENDAR)]
    if kind == "time":
        return [Category(name, "hour")]
    return [Number(name) if kind in ("number", "empty") else Category(name)]


def _ordered(feature: Category, weights: Counter[str]) -> tuple[str, ...]:
    if feature.part:
        return tuple(level for level in CALENDAR[feature.part] if level in weights)
    return tuple(sorted(weights, key=_level_order))


def _level_order(level: str) -> tuple[bool, float, str]:
    """Whole numbers by value, then text, then the missing level."""
    return level == MISSING, float(level) if level.removeprefix("-").isdecimal() else math.inf, level


def _reference(
    feature: Category, levels: tuple[str, ...], weights: Counter[str], asked: Any, kind: Kind
) -> str | None:
    """The commonest level, against which the others are measured most precisely."""
    if asked is not None:
        return match(label(asked), levels, "level", f" in column {feature.name!r}")
    if kind == "boolean" and "false" in levels:
        return "false"
    return max(levels, key=lambda level: (level != MISSING, weights[level]), default=None)


def _refuse_numbers_as_text(column: str, levels: Counter[str]) -> None:
    decimals = [level for level in levels if DECIMAL.fullmatch(level)]
    if len(decimals) >= max(MANY_DECIMALS, len(levels) / 2):
        raise ValueError(
            f"Column {column!r} is stored as text but holds numbers, such as {min(decimals)!r}. Convert it "
            "to numbers (steepest.read_table does), or name it as categorical if they are codes."
        )
