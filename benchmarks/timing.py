"""Timing, the same way for us and for the peers."""

import time
from collections.abc import Callable


def best_time(job: Callable[[], object], seconds: float = 0.5, at_least: int = 2) -> float:
    """The shortest of repeated runs, in seconds. The first run, which may compile, is thereby left out."""
    times: list[float] = []
    while len(times) < at_least or sum(times[1:]) < seconds:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)
