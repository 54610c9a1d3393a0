"""Calls of the user's code: what counts as having no value, the limits on them, and their workers."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.descent.verdict import Halt, Status, Verdict

# How the math module words a ValueError for an argument outside a function's domain.
DOMAIN_ERRORS = ("math domain error", "expected a positive", "expected a nonnegative", "expected a number in")


class Undefined:
    """The class itself stands for the answer of a function that has no value at a point."""


@dataclass
class Call:
    """``fun(x, *args)`` as a function of the flat vector. It can be sent to another process."""

    fun: Callable[..., Any]
    restore: Callable[[Vector], Any]
    args: tuple[Any, ...] = ()
    first: list[tuple[Vector, Any]] = field(default_factory=list)
    """The start and its answer, if that call was made early to see which library the function uses."""

    def strictly(self, w: Vector) -> Any:
        """For the start, where any error is the user's to see."""
        if self.first and self.first[0][0] is w:
            return self.first.pop()[1]
        return self.fun(self.restore(w), *self.args)

    def __call__(self, w: Vector) -> Any:
        """``Undefined`` in place of an error that only says that there is no value here."""
        try:
            return self.fun(self.restore(w), *self.args)
        except (ArithmeticError, ValueError) as error:
            if undefined(error):
                return Undefined
            raise


def undefined(error: Exception) -> bool:
    return isinstance(error, ArithmeticError | np.linalg.LinAlgError) or str(error).startswith(DOMAIN_ERRORS)


class Budget:
    """Counts the calls of one run, and halts it at a limit. Several functions may share one."""

    def __init__(
        self, max_evals: int | None = None, max_time: float | None = None, workers: Any = None
    ) -> None:
        self.max_evals = math.inf if max_evals is None else max_evals
        self.max_time = max_time
        self.deadline = None if max_time is None else time.monotonic() + max_time
        self.workers = workers
        self.nfev = self.njev = 0

    def spend(self, count: int = 1) -> None:
        """Count calls that are about to be made, or raise ``Halt``. With 0, only the time is checked."""
        if self.nfev + count > self.max_evals:
            raise Halt(out_of("max_evals", f"{self.nfev} calls"))
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise Halt(out_of("max_time", f"{self.max_time:g} s"))
        self.nfev += count


def out_of(limit: str, spent: str) -> Verdict:
    return Verdict(Status.OUT_OF_BUDGET, f"Unfinished after {spent}. Raise {limit}.")


def in_parallel(workers: Any, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """``job`` on each item: in this many processes, or on an executor. The answers keep their order."""
    if not hasattr(workers, "submit"):
        # Unlike multiprocessing, joblib can send a lambda or a closure, and keeps its processes for reuse.
        from joblib import Parallel, delayed

        return Parallel(workers)(delayed(quietly)(job, item) for item in items)
    futures = [workers.submit(quietly, job, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def quietly(job: Callable[[Any], Any], item: Any) -> Any:
    # NumPy's error state belongs to a thread, so a worker does not inherit the run's.
    with np.errstate(all="ignore"):
        return job(item)
