"""Where to look: round the path, and wide enough to take in the minima nearby."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.verdict import Status
from steepest.functions.api.result import Optimum
from steepest.functions.problem.task import Task
from steepest.report.function.basins import Basins
from steepest.report.function.plane import Plane
from steepest.report.function.terrain import Terrain, path_of

# Of a run that is on its way to infinity, this many steps are shown.
RUNAWAY_STEPS = 4
# A failed run is followed this many times as far as the default method goes.
STRAY = 2.5
# An axis is widened by these factors until f changes along it by this share of its change along the other.
WIDENINGS, VISIBLE = 2.0 ** np.arange(12), 0.05
# Other minima are sought in windows this many times as wide, from this many starts each way.
SCOUTED, SCOUTS = (2.5, 6), {1: 8, 2: 4}
MOST_NEIGHBOURS = 5
# Starts to try in turn until the formula is defined at one. Each repeats over the variables.
PATTERNS = (
    (-1.8, 1.2),
    (1.8, 1.2),
    (0.3, 0.4),
    (1.2, 1.8),
    (-0.3, 0.1),
    (-1.8, -1.2),
    (2.9, 2.5),
    (0.02, 0.01),
)


def landmarks(run: Optimum, reference: Optimum) -> Vector:
    """The points that the picture must hold, the start first."""
    path = path_of(run).x
    if run.success:
        return path
    if not reference.success:
        return path[: RUNAWAY_STEPS + 1] if ran_away(run) else path
    reach = STRAY * np.abs(reference.w - path[0]).max()
    return np.concatenate([path[np.abs(path - path[0]).max(axis=1) <= reach], reference.w[None]])


def ran_away(run: Optimum) -> bool:
    return run.status in (Status.DIVERGED, Status.UNBOUNDED, Status.NOT_FINITE)


def balanced(plane: Plane, terrain: Terrain, points: Vector) -> Plane:
    """The window widened along a variable that the path hardly moves, until f is seen to depend on it."""
    if len(plane.variables) < 2 or np.isclose(plane.widths[0], plane.widths[1], atol=0):
        return plane
    end, reach = plane.coordinates(points[-1]), np.diag(plane.widths / 2)

    def rise(offset: Vector) -> float:
        heights = terrain.heights(plane.points(end + np.outer((-1, 0, 1), offset)))
        return float(np.fmax.reduce(abs(heights - heights[1])))

    rises = [rise(offset) for offset in reach]
    thin = int(np.argmin(rises))
    for factor in WIDENINGS:
        if 0 < VISIBLE * rises[1 - thin] <= rise(factor * reach[thin]):
            seen = plane.points(end + np.outer((-1, 1), factor * reach[thin]))
            return (
                plane
                if factor == 1
                else plane.framing(np.array([*points, *seen]), terrain.lower, terrain.upper)
            )
    return plane


def with_neighbours(plane: Plane, terrain: Terrain, points: Vector) -> Plane:
    """The window grown to hold the nearest other minima, which show why the start matters."""
    if not plane.variables:
        return plane
    axes, bounds = len(plane.window), np.column_stack([terrain.lower, terrain.upper])[list(plane.variables)]
    horizon = plane.widened(SCOUTED[-1])
    for factor in SCOUTED:
        wide = replace(plane, window=np.clip(plane.widened(factor).window, bounds[:, :1], bounds[:, 1:]))
        minima = Basins(terrain, wide, SCOUTS[axes], fewest=1).minima
        found = [
            run.w
            for run in minima
            if run.status is not Status.FLAT and horizon.shows(plane.coordinates(run.w))
        ]
        if len(found) > 1 or terrain.hurried:
            break
    found.sort(key=lambda w: np.linalg.norm(plane.coordinates(w) - plane.window.mean(axis=1)))
    shown = np.array([*points, *found[:MOST_NEIGHBOURS]])
    return balanced(plane.framing(shown, terrain.lower, terrain.upper), terrain, shown)


def chosen_window(plane: Plane, variables: Sequence[str], window: Any) -> Plane:
    """The plane with a user's own window: a (low, high) pair for each free variable, in order or by name."""
    if not plane.variables:
        raise ValueError(
            "window needs a function of one or two free variables; this one is drawn on a plane."
        )
    names = [variables[k] for k in plane.variables]
    if isinstance(window, dict):
        if unknown := [name for name in window if name not in names]:
            raise ValueError(f"window names {unknown[0]!r}, but the variables drawn are {', '.join(names)}.")
        window = [window.get(name, side) for name, side in zip(names, plane.window, strict=True)]
    sides = np.atleast_2d(np.array(window, float))
    if sides.shape != plane.window.shape or not (np.isfinite(sides).all() and (np.diff(sides) > 0).all()):
        raise ValueError(f"window needs a finite low and a greater high for each of {', '.join(names)}.")
    return replace(plane, window=sides)


def telling_start(formula: str, bounds: Any) -> dict[str, float]:
    """A start for a formula that has none. Zeros and ones are too often the answer, with no path to draw."""
    task = Task.of(formula, None, bounds=bounds)
    lower, upper = task.lower, task.upper
    for pattern in PATTERNS:
        offsets = np.resize(pattern, len(lower))
        inward = np.where(np.isfinite(lower), lower + abs(offsets), upper - abs(offsets))
        start = np.where((lower < offsets) & (offsets < upper), offsets, inward)
        boxed = np.isfinite(lower) & np.isfinite(upper)
        start[boxed] = lower[boxed] + (0.5 + offsets[boxed] / 6) * (upper[boxed] - lower[boxed])
        if np.isfinite(task.values(start[None])[0]):
            break
    return dict(zip(task.names, start.tolist(), strict=True))
