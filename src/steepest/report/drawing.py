"""The colours, layouts and marks that all charts share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steepest.report.labels import distinct, width
from steepest.report.labels import label as label
from steepest.report.labels import labels as labels
from steepest.report.section import Spec
from steepest.report.words import number

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW = PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
)
INK, GREY, RULE = "#1c2733", "#7d8896", "#e6eaef"
# Wherever colour tells groups apart, a shape or a dash does too.
SYMBOLS = ("circle", "square", "diamond", "cross", "star", "hourglass", "bowtie")
FONT = 'system-ui, "Segoe UI", "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif'
# A chart of three dimensions has no room for titles over the first width. Its axes then get letters, and
# a key with lines of the second.
SCENE_TITLE, SCENE_KEY = 16, 42
KEY_HEIGHT = 56
# The width of a name that shares its label with a word or two.
NAME_IN_PHRASE = 34
# The marker of where a run stands.
NOW: Spec = {"size": 14, "line": {"color": INK, "width": 2}}
LOG_RATIO = 30
# A curve of no more points than this shows each of them.
MOST_MARKED = 40


def axis(title: str, **settings: Any) -> Spec:
    look = {"gridcolor": RULE, "zeroline": False, "showline": True, "linecolor": GREY, "automargin": True}
    heading = {"text": title, "standoff": 8, "font": {"size": 14}}
    return {"title": heading, "exponentformat": "power", "minexponent": 5} | look | settings


def counting_axis(title: str, count: int) -> Spec:
    """An axis of steps, with no ticks between them."""
    return axis(title, **({"dtick": 1} if count <= 8 else {}))


def log_scale(values: Any) -> Spec:
    """Settings for an axis: logarithmic if the values are positive and span many times their least."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if not (finite.size and finite.max() > LOG_RATIO * finite.min() > 0):
        return {}
    low, high = np.log10([finite.min(), finite.max()])
    if high - low > 2.5:
        return {"type": "log", "dtick": math.ceil((high - low) / 6)}
    # Plotly's own ticks between the powers of ten crowd each other.
    ticks = np.outer(10.0 ** np.arange(math.floor(low), high + 1), (1, 2, 5)).ravel()
    return {"type": "log", "tickvals": ticks, "ticktext": [number(tick) for tick in ticks]}


def layout(x: Any = None, y: Any = None, **settings: Any) -> Spec:
    axes = {"xaxis": x, "yaxis": y} if x and y else {}
    look = {
        "font": {"family": FONT, "size": 13, "color": INK},
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "closest",
        "showlegend": True,
    }
    return axes | look | settings


def scene(names: Sequence[str], ranges: Sequence[Any]) -> Spec:
    """The layout of a chart in three dimensions."""
    lettered = max(map(width, names)) > SCENE_TITLE
    # WebGL labels know some tags but no escapes, so a tag is broken with a thin space instead.
    titles = (name.replace("<", "<\u2009") for name in ("ABC" if lettered else names))
    look = {"gridcolor": "#d0d7df", "zeroline": False, "nticks": 5, "tickfont": {"size": 11}}
    axes = {
        f"{side}axis": {"title": {"text": title, "font": {"size": 13}}, "range": reach, "showspikes": False}
        | look
        for side, title, reach in zip("xyz", titles, ranges, strict=True)
    }
    camera = {"eye": {"x": -0.8, "y": -1.45, "z": 1.4}, "center": {"x": 0, "y": 0, "z": -0.22}}
    view = {"aspectmode": "manual", "aspectratio": {"x": 1, "y": 1, "z": 0.7}, "camera": camera}
    frame = layout(scene=axes | view, showlegend=False, margin=dict.fromkeys("lrtb", 0), hovermode=False)
    if lettered:
        pairs = zip("ABC", distinct(names, SCENE_KEY), strict=True)
        key = "<br>".join(f"{letter}: {label(name, SCENE_KEY)}" for letter, name in pairs)
        place = {"x": 0, "y": 1, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
        frame["annotations"] = [place | {"text": key, "align": "left", "showarrow": False}]
        frame["margin"]["t"] = KEY_HEIGHT
    return frame


def line(x: Any, y: Any, colour: Any, name: str = "", *, width: float = 2.5, dash: str = "solid") -> Spec:
    """A line, which is in the legend if it has a name."""
    return _scatter(x, y, name) | {"mode": "lines", "line": {"color": colour, "width": width, "dash": dash}}


def dots(x: Any, y: Any, colour: Any, name: str = "", **marker: Any) -> Spec:
    look = {"color": colour, "size": 10, "line": {"color": "white", "width": 1}}
    return _scatter(x, y, name) | {"mode": "markers", "marker": look | marker}


def sizes(weights: NDArray[Any], usual: float) -> Any:
    """Diameters for dots whose areas show their weights, as far as a dot stays visible and no larger."""
    if not np.ptp(weights):
        return usual
    return (usual * np.sqrt(weights / weights.mean())).clip(usual / 2, 3 * usual).round(1)


def path(x: Any, y: Any, colour: Any = VERMILION, name: str = "") -> Spec:
    """A line with a dot at each step."""
    return line(x, y, colour, name, width=2) | {
        "mode": "lines+markers",
        "marker": {"size": 5, "color": colour},
    }


def curve(x: Any, y: Any, colour: str, name: str = "", dash: str = "solid") -> Spec:
    """A line, with dots if they are few."""
    marks = {"mode": "lines+markers", "marker": {"size": 7}} if len(x) <= MOST_MARKED else {}
    return line(x, y, colour, name, dash=dash) | marks


def in_space(trace: Spec, z: Any) -> Spec:
    return trace | {"type": "scatter3d", "z": z}


def arrow(x: Any, y: Any, colour: str, name: str) -> Spec:
    """From the first of two points to the second."""
    head = {"symbol": "arrow", "angleref": "previous", "size": 17, "color": colour}
    return line(x, y, colour, name, width=3.5) | {"mode": "lines+markers", "marker": head}


def upright(x: Any, colour: str = GREY) -> Spec:
    """A dashed line from the bottom of a chart to the top, for a layout's ``shapes``."""
    place = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    return {"type": "line", "line": {"color": colour, "width": 1.5, "dash": "dash"}} | place


def _scatter(x: Any, y: Any, name: str) -> Spec:
    return {"type": "scatter", "x": x, "y": y, "name": name, "showlegend": bool(name)}


def tint(colour: str, strength: float) -> str:
    """
    >>> tint("#0072b2", 0.5)
    'rgb(128,184,216)'
    """
    channels = (round(255 - strength * (255 - channel)) for channel in bytes.fromhex(colour[1:]))
    return f"rgb({','.join(map(str, channels))})"


def bands(colours: list[str]) -> Spec:
    """Settings that give the whole numbers from 0 one colour each in a heatmap."""
    scale = [[(k + edge) / len(colours), colour] for k, colour in enumerate(colours) for edge in (0, 1)]
    return {"colorscale": scale, "zmin": -0.5, "zmax": len(colours) - 0.5, "showscale": False}


def span(values: Any, margin: float = 0.06) -> tuple[float, float]:
    """An axis range that holds the finite values."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    room = margin * (high - low) or 0.1 * abs(low) or 1.0
    return low - room, high + room


def length(vector: NDArray[Any]) -> float:
    """Unlike NumPy's norm, it does not overflow on a run that has blown up."""
    return math.hypot(*vector)


def rounded(values: Any, digits: int = 5) -> NDArray[np.float64]:
    """Short numbers for the file, exact to this many digits of the values' own spread."""
    low, high = span(values, 0.0 if np.ptp(np.nan_to_num(values)) else 1.0)
    decimals = digits - int(np.log10(high - low)) if np.isfinite(high - low) else 0
    return np.round(np.asarray(values, float), min(decimals, 300))


def spaced(count: int, most: int) -> NDArray[np.intp]:
    """Up to ``most`` indices from first to last: each early one, where a descent moves most, then fewer.

    >>> spaced(1000, 8).tolist()
    [0, 1, 2, 3, 13, 55, 234, 999]
    """
    if count <= most:
        return np.arange(count)
    early = max(most // 2, 2)
    late = np.geomspace(early - 1, count - 1, max(most - early + 1, 2)).round().astype(np.intp)
    return np.union1d(np.arange(early), late)
