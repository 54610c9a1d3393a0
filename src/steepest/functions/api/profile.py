"""Profile intervals: how far a variable can go before the best fit of the others is clearly worse."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.problem.layout import listed
from steepest.functions.problem.task import Task

# An end is found to this share of its distance from the estimate.
PRECISION = 1e-5
# A side is open if the fit is still good enough this many standard errors away.
FARTHEST = 1e9
MAX_FITS = 60
# The function has changed if its value at the optimum has moved by this share of the rise that is looked for.
CHANGED = 1e-3


def critical_value(level: float, freedom: float = math.inf) -> float:
    """How many standard errors an interval reaches to each side: Student's ``t``, or the normal's ``z``."""
    from scipy import special

    if not 0 < level < 1:
        raise ValueError(f"level is a share between 0 and 1, such as 0.95; got {level!r}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if freedom == math.inf else special.stdtrit(freedom, tail))


def profile_intervals(
    task: Task,
    w: Vector,
    errors: Vector,
    rise: float,
    rise_at: Callable[[Task], tuple[float, Vector]],
    names: Iterable[str] | str | None,
    unlimited: Any = False,
) -> dict[str, tuple[float, float]]:
    """For each named variable, the interval over which the minimum over the others is within ``rise``.

    ``rise_at`` solves a task, and gives how far its minimum lies above that at ``w``, and where.
    ``unlimited`` marks the variables that are known to reach their bounds.
    """
    chosen = [names] if isinstance(names, str) else names
    chosen = [task.names[j] for j in np.flatnonzero(task.lower < task.upper)] if chosen is None else [*chosen]
    if unknown := [name for name in chosen if name not in task.names]:
        raise ValueError(f"There is no {unknown[0]!r} to profile. The names are {listed(task.names)}.")
    if not abs(rise_at(pinned(task, w, slice(None)))[0]) <= CHANGED * rise + 1e-300:
        raise ValueError(
            "The function no longer gives the value that it had in the fit, so its data have changed. "
            "Ask for the profile before changing them."
        )
    intervals = {}
    for name in chosen:
        j = task.names.index(name)
        if np.broadcast_to(unlimited, len(w))[j]:
            intervals[name] = (float(task.lower[j]), float(task.upper[j]))
            continue
        first = errors[j] if errors[j] > 0 else 0.01 * (abs(w[j]) or 1.0)
        low, high = (interval_end(task, w, j, side * first, rise, rise_at) for side in (-1, 1))
        intervals[name] = (low, high)
    return intervals


def pinned(task: Task, w: Vector, chosen: Any) -> Task:
    lower, upper = task.lower.copy(), task.upper.copy()
    lower[chosen] = upper[chosen] = w[chosen]
    return replace(task, start=w, lower=lower, upper=upper)


def interval_end(
    task: Task, w: Vector, j: int, first: float, rise: float, rise_at: Callable[[Task], tuple[float, Vector]]
) -> float:
    """Walk out from ``w[j]`` by multiples of ``first``, each fit starting from the last that was inside.

    The root of the rise is nearly a straight line in the variable, so secants find the end in a few fits.
    """
    bound = float(task.upper[j] if first > 0 else task.lower[j])
    room, inside, (near, low), (far, high) = (bound - w[j]) / first, w, (0.0, 0.0), (math.inf, math.inf)
    if not rise > 0:
        return float(w[j])
    distance = 1.0
    for attempt in range(MAX_FITS):
        distance, start = min(distance, room), inside.copy()
        start[j] = bound if distance == room else w[j] + distance * first
        found, end = rise_at(pinned(task, start, j))
        if found < -CHANGED * rise:
            raise ValueError(
                f"The profile of {task.names[j]} found a better optimum, at "
                f"{task.layout.present(end)!r:.200}. Start again from there."
            )
        height = math.sqrt(max(found, 0.0) / rise) if found < math.inf else math.inf
        if height < 1:
            near, low, inside = distance, height, end
            if distance == room or distance > FARTHEST:
                return bound
        else:
            far, high = distance, height
        if abs(height - 1) < PRECISION or far - near < PRECISION * near:
            break
        if far == math.inf:
            distance *= min(max(1 / max(height, 0.1), 1 + 1e-3 * 4**attempt), 10.0)
        else:
            # Every third try halves the gap, in case the secant creeps up on the end from one side.
            secant = high < math.inf and attempt % 3 != 2
            distance = near + (far - near) * ((1 - low) / (high - low) if secant else 0.5)
    return float(w[j] + distance * first)
