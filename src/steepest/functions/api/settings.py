"""The options of a run on a function, checked, with SciPy's spellings translated."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from steepest.descent import watch
from steepest.descent.directions import Direction
from steepest.descent.line import Point
from steepest.descent.rates import Rate
from steepest.functions.problem.calls import Budget
from steepest.functions.problem.task import Task

SCIPY_METHODS = {"bfgs": "bfgs", "l-bfgs-b": "lbfgs", "cg": "cg"}
SCIPY_OPTIONS = {"maxiter": "max_iter", "maxfun": "max_evals", "maxfev": "max_evals", "disp": "progress"}


class Progress(dict[str, Any]):
    """What ``callback(intermediate_result)`` gets: as in SciPy, a dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass
class Settings:
    """See ``minimize``."""

    method: str | Direction = "auto"
    learning_rate: Rate | None = None
    tol: float | None = None
    max_iter: int | None = None
    max_evals: int | None = None
    max_time: float | None = None
    callback: Callable[..., Any] | None = None
    trace: bool = False
    progress: bool = False
    workers: Any = None

    @classmethod
    def of(
        cls,
        method: Any = None,
        options: Mapping[str, Any] | None = None,
        **given: Any,
    ) -> "Settings":
        for name, value in (options or {}).items():
            given[SCIPY_OPTIONS.get(name, name)] = value
            if name not in SCIPY_OPTIONS and name not in cls.__annotations__:
                del given[name]
                warnings.warn(f"The option {name!r} is not needed here, and has no effect.", stacklevel=4)
        if unknown := set(given) - set(cls.__annotations__):
            raise TypeError(f"Unknown option {min(unknown)!r}. Choose from {', '.join(cls.__annotations__)}.")
        method = given.pop("method", method)
        if method is None or method == "auto":
            # A rate only has a meaning in a named method, and the textbook's is the one that people mean.
            method = "auto" if given.get("learning_rate") is None else "gradient"
        return cls(SCIPY_METHODS.get(method.lower(), method) if isinstance(method, str) else method, **given)

    def __post_init__(self) -> None:
        for name, least in ("tol", 0), ("max_iter", 0), ("max_evals", 1), ("max_time", 0):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and least <= float(value) <= math.inf):
                raise ValueError(f"{name} must be a number, {least} or more; got {value!r}.")
        if self.tol is not None and self.tol >= 1:
            raise ValueError(f"tol is the share of the way that may be left, so below 1; got {self.tol!r}.")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function; got {self.callback!r}.")
        count = isinstance(self.workers, Integral) and (int(self.workers) > 0 or self.workers == -1)
        if not (self.workers is None or count or hasattr(self.workers, "submit")):
            raise ValueError(
                "workers must be a number of processes, -1 for one on each core, or an executor; "
                f"got {self.workers!r:.60}."
            )

    def budget(self) -> Budget:
        """A fresh one, whose clock starts now."""
        return Budget(self.max_evals, self.max_time, None if self.workers == 1 else self.workers)

    def watcher(self, task: Task, after: int = 0) -> watch.Watch | None:
        """The callback and the progress lines, for a descent that follows ``after`` earlier steps."""
        callback = self.callback
        progress = watch.progress(task.sign) if self.progress else None
        if callback is None:
            return progress
        parameters = []
        with suppress(ValueError):  # Some built-in functions have no signature.
            parameters = list(inspect.signature(callback).parameters)

        def call(steps: int, point: Point) -> object:
            x = task.layout.present(point.w)
            if parameters != ["intermediate_result"]:
                return callback(x)
            state = Progress(x=x, fun=task.sign * point.value, nit=after + steps)
            return callback(intermediate_result=state)

        return watch.together(progress, watch.caller(call))
