"""What a page is made of: a summary, then sections of charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from steepest.report.choice import Choice, Slider

# A trace or a layout in Plotly's own schema, in which any value may be a Choice.
Spec: TypeAlias = dict[str, Any]


@dataclass
class Chart:
    name: str
    title: str
    traces: list[Spec]
    layout: Spec
    height: int = 420
    tall: bool = False
    """Whether it keeps its height on a narrow screen, where other charts are made about square."""


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass
class Section:
    name: str
    title: str
    text: str
    charts: list[Chart] = field(default_factory=list)
    sliders: list[Slider] = field(default_factory=list)
    readings: Mapping[str, Choice | str] = field(default_factory=dict)
    """Labelled numbers that follow the sliders."""
    comment: Choice | str = ""
    table: Table | Choice | None = None
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """The library's own notes, which are always in English."""


@dataclass
class Summary:
    """The top of the page: what was run, the verdict, and what to do next."""

    title: str
    subject: str
    success: bool
    headline: str
    finding: str
    advice: str
    facts: dict[str, str]
    message: str
    """The result's own message, which is always in English."""
