"""A user's function as the pictures probe it: inside its bounds, without raising, and against the clock."""

import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.rates import greatest_curvature
from steepest.functions.optimize import solve
from steepest.functions.optimum import Optimum
from steepest.functions.task import Task
from steepest.report.words import MOST_LISTED, Words, number

# Points are made this many numbers at a time, and a run keeps no more numbers than a hundred times that.
BATCH_CELLS = 200_000
TRACE_CELLS = 100 * BATCH_CELLS
# The clock is read about this often.
BATCH_SECONDS = 0.05
POWER_STEPS = 40
# Until a run has been timed, a step is taken to cost a call for each variable, up to this many.
MOST_CALLS_A_STEP = 25


class OutOfTime(Exception):
    """The time allowed for a picture has passed."""


class Terrain:
    def __init__(self, task: Task, seconds: float) -> None:
        self.task, self.lower, self.upper, self.names = task, task.lower, task.upper, task.names
        self.sign = -1 if task.maximize else 1
        self.end = self.deadline = time.monotonic() + seconds
        self.call_seconds = self.step_seconds = 0.0
        self.heights([task.start])
        self.step_seconds = self.call_seconds * min(len(task.start) + 2, MOST_CALLS_A_STEP)

    @contextmanager
    def share(self, part: float) -> Iterator[None]:
        """Allow what runs inside this part of the time that is left."""
        now = time.monotonic()
        self.deadline = now + part * (self.end - now)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # Nobody asked for f at most of these points, so nobody wants its warnings about them.
            warnings.simplefilter("ignore", RuntimeWarning)
            yield

    @property
    def left(self) -> float:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return seconds

    def affordable(self, fewest: int, most: int, *, calls: int = 0, steps: int = 0) -> int:
        """How many jobs of this size fit in the time allowed, with a third to spare."""
        each = 1.5 * (calls * self.call_seconds + steps * self.step_seconds)
        if (count := min(self.left / max(each, 1e-12), most)) < fewest:
            raise OutOfTime
        return int(count)

    def heights(self, points: Iterable[Vector]) -> Vector:
        """f at each point, or NaN where it is undefined or out of bounds."""
        points, parts = iter(points), []
        while batch := list(islice(points, self._batch_size())):
            block, began = np.array(batch), time.monotonic()
            allowed = ((self.lower <= block) & (block <= self.upper)).all(axis=1)
            parts.append(np.full(len(block), np.nan))
            if allowed.any():
                parts[-1][allowed] = self.task.values(block[allowed])
                self.call_seconds = (time.monotonic() - began) / allowed.sum()
        values = np.concatenate(parts)
        return np.where(np.isfinite(values), values, np.nan)

    def _batch_size(self) -> int:
        by_time = min(self.left, BATCH_SECONDS) / self.call_seconds if self.call_seconds else 1
        return max(int(min(by_time, BATCH_CELLS / len(self.lower))), 1)

    def run(self, start: Vector, max_iter: int, **options: Any) -> Optimum:
        """A traced run. One that the clock cuts short would mislead, so it raises instead."""
        began, steps = time.monotonic(), min(max_iter, TRACE_CELLS // len(start))
        run = solve(self.task, start, max_iter=steps, max_time=self.left, trace=True, **options)
        if time.monotonic() >= self.deadline and not run.success:
            raise OutOfTime
        self.step_seconds = (time.monotonic() - began) / (run.nit + 1)
        return run

    def curvature(self, w: Vector, reach: float) -> float:
        """The greatest curvature at ``w``, from gradients this far apart."""
        steps = self.affordable(2, POWER_STEPS, steps=4)
        return greatest_curvature(self.task.problem().evaluate(w), reach, steps)

    def describe(self, w: Vector, words: Words) -> str:
        shown = [
            f"{name} = {number(value, 5)}" for name, value in zip(self.names[:MOST_LISTED], w, strict=False)
        ]
        return words.listed(shown, len(w))
