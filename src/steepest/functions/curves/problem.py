"""A least-squares problem as the user states it, with SciPy's forms of bounds and options."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.api.settings import Settings
from steepest.functions.problem.calls import Budget, Call
from steepest.functions.problem.task import Task, forgotten
from steepest.functions.problem.vector import VectorFunction
from steepest.functions.squares.losses import Loss
from steepest.functions.squares.run import MAX_STEPS, Run, Solution
from steepest.functions.squares.starts import Guide

# SciPy's ways to tune its methods. Nothing here needs them.
TUNING = {
    "ftol",
    "xtol",
    "gtol",
    "x_scale",
    "diff_step",
    "tr_solver",
    "tr_options",
    "epsfcn",
    "factor",
    "diag",
}
METHODS = (None, "auto", "trf", "dogbox", "lm")
OWN = ("max_iter", "max_evals", "max_time", "callback", "trace", "progress", "workers")


@dataclass
class Squares:
    """The task's function gives residuals. ``restore`` makes its argument of a flat vector."""

    task: Task
    restore: Callable[[Vector], Any]
    settings: Settings
    loss: Loss | None = None
    guide: Guide | None = None
    sparsity: Any = None
    absolute: bool = False
    """Whether the residuals are known to have a variance of 1."""

    def __getstate__(self) -> dict[str, Any]:
        loss = self.loss and Loss(
            self.loss.rho if self.loss.rho.__module__ == Loss.__module__ else forgotten, self.loss.scale
        )
        return vars(self) | {"settings": Settings(), "guide": None, "loss": loss}

    def solve(self) -> tuple[Solution, Vector, Budget]:
        """The solution, its plain residuals, and the count of calls."""
        task, settings, budget = self.task, self.settings, self.settings.budget()
        jac = task.jac if callable(task.jac) else None
        steps = MAX_STEPS if settings.max_iter is None else settings.max_iter
        with np.errstate(all="ignore"):
            call = Call(task.fun, self.restore, task.args, task.first)
            function = VectorFunction(call, task.start, budget, jac)
            if not len(function.first):
                raise ValueError("fun returned no residuals.")
            run: Any = Run(task, function, self.loss, self.guide, steps, settings.watcher(task))
            if hasattr(run.single.given(task.start), "tocsr") if jac else self.sparsity is not None:
                from steepest.functions.squares.sparse import SparseRun

                run = SparseRun(run, self.sparsity)
            solution = run.solution()
            budget.nfev += self.loss is not None
            return solution, function.read(function.call(solution.w)) if self.loss else solution.r, budget

    def again(self, task: Task) -> Solution:
        """Solve from another start or within other bounds, with no limits and no search for a start."""
        return replace(self, task=task, settings=Settings(), guide=None).solve()[0]


def read_settings(count: int, method: Any, options: dict[str, Any]) -> Settings:
    """The settings of a fit of ``count`` parameters."""
    if method not in METHODS:
        raise ValueError(f"method may be trf, dogbox or lm, which all mean the same here; got {method!r}.")
    if not options:
        return Settings()
    given = {name: value for name, value in options.items() if name not in TUNING}
    if calls := given.pop("maxfev", None):
        given["max_evals"] = calls
    if (steps := given.pop("max_nfev", None)) is not None:
        # SciPy does not count the calls that go into differences.
        given["max_evals"] = steps * (count + 1)
    if given.pop("verbose", 0):
        given["progress"] = True
    if unknown := sorted(set(given) - set(OWN)):
        raise TypeError(f"Unknown option {unknown[0]!r}. Choose from SciPy's, and {', '.join(OWN)}.")
    return Settings(**given)
