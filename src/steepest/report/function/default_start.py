"""A start for a formula that has none. Zeros and ones are too often the answer, with no path to draw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.verdict import Status
from steepest.functions.api.solve import solve
from steepest.functions.problem.task import Task

# Starts to try in turn. Each repeats over the variables.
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
MOST_STEPS = 200
# With more variables, several runs would take longer than the pictures.
MOST_VARIABLES = 5


def default_start(formula: str, bounds: Any, maximize: bool) -> dict[str, float]:
    """The first from which the default method arrives; failing that, the first where f is defined."""
    task = Task.of(formula, None, bounds=bounds, maximize=maximize)
    starts = list(_starts(task))
    defined = [start for start in starts if np.isfinite(task.value(start))] or starts[:1]
    ranks = []
    for start in defined if len(task.start) <= MOST_VARIABLES else ():
        run = solve(task, start, max_iter=MOST_STEPS)
        # A flat minimum may be the best there is, or only a level stretch far from a real one.
        ranks.append((not run.success, run.status is Status.FLAT))
        if not any(ranks[-1]):
            break
    return dict(zip(task.names, defined[ranks.index(min(ranks)) if ranks else 0].tolist(), strict=True))


def _starts(task: Task) -> Iterator[Vector]:
    lower, upper = task.lower, task.upper
    for pattern in PATTERNS:
        offsets = np.resize(pattern, len(lower))
        inward = np.where(np.isfinite(lower), lower + abs(offsets), upper - abs(offsets))
        start = np.where((lower < offsets) & (offsets < upper), offsets, inward)
        boxed = np.isfinite(lower) & np.isfinite(upper)
        start[boxed] = lower[boxed] + (0.5 + offsets[boxed] / 6) * (upper[boxed] - lower[boxed])
        yield start
