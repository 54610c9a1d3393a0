"""Whether the rows show a calendar cycle more than once. Seen only once, it cannot be told from the trend."""

import numpy as np
from numpy.typing import NDArray

from steepest.tables.encoding.features import CALENDAR, CALENDAR_UNITS


def is_shown(part: str, hours: NDArray[np.int64]) -> bool:
    """Whether at least half of its levels come round again. ``hours`` are sorted, and count from 1970.

    >>> days = np.arange(400) * 24
    >>> [is_shown(part, days) for part in CALENDAR]
    [False, True, False]
    """
    unit, first = CALENDAR_UNITS[part]
    steps = _in_units(hours, unit)
    if part == "weekday" and len(steps) == len(_in_units(hours, "M")):
        return False  # One date a month stands for its month, whichever weekday it falls on.
    seen = np.bincount((steps + first) % len(CALENDAR[part]))
    return bool(1 < np.count_nonzero(seen) <= 2 * np.count_nonzero(seen > 1))


def _in_units(hours: NDArray[np.int64], unit: str) -> NDArray[np.int64]:
    steps = hours.astype("datetime64[h]").astype(f"datetime64[{unit}]").view(np.int64)
    return steps[np.diff(steps, prepend=steps[:1] - 1) > 0]
