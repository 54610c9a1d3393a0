"""Sliders, and the values that depend on them.

Everything a slider can show is computed beforehand. Any part of a figure or a caption may be a `Choice`,
and the page's script does to it what `select` does here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Slider:
    """One position for each label. Sliders of the same name move together."""

    name: str
    title: str
    labels: Sequence[str]
    start: int = 0
    plays: bool = False
    mark: tuple[int, str] | None = None
    """A position to point out on the track, and what to call it."""
    menu: bool = False
    """Whether the positions have no order, like classes, and are shown as a list to pick from."""
    tied: str = ""
    """The name of another slider, with the same positions, that moves with this one."""


@dataclass(frozen=True)
class Choice:
    """One option for each position of a slider. An option may hold further choices."""

    slider: str
    options: Sequence[Any]


def both(slider: str, points: Sequence[Any]) -> tuple[Choice, Choice]:
    """The x and the y of a trace, from an (x, y) pair for each position."""
    return Choice(slider, [x for x, _ in points]), Choice(slider, [y for _, y in points])


def options_of(slider: str, options: Sequence[Any]) -> Any:
    """A choice, or the option itself if there is only one, for which no slider is made."""
    return Choice(slider, options) if len(options) > 1 else options[0]


def select(value: Any, positions: Mapping[str, int]) -> Any:
    """``value`` with each choice in it made.

    >>> select({"x": Choice("step", [[0], [0, 1]])}, {"step": 1})
    {'x': [0, 1]}
    """
    if isinstance(value, Choice):
        return select(value.options[positions[value.slider]], positions)
    if isinstance(value, dict):
        return {key: select(part, positions) for key, part in value.items()}
    if isinstance(value, list):
        return [select(part, positions) for part in value]
    return value
