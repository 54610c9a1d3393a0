"""One least-squares problem, from the user's function to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.verdict import INTERRUPTED, Halt, Verdict
from steepest.descent.watch import Watch
from steepest.functions.problem.task import Task
from steepest.functions.problem.vector import VectorFunction
from steepest.functions.squares.batch import Batch, Residuals
from steepest.functions.squares.compiled.state import TOLERANCE, End
from steepest.functions.squares.descent import GaussNewton
from steepest.functions.squares.examination import solve
from steepest.functions.squares.losses import Loss, Robust
from steepest.functions.squares.starts import Guide, solve_guided
from steepest.functions.squares.verdicts import FitMessages

MAX_STEPS = 2000
# A robust loss says little of residuals that are all outliers. From a start where the median is this many
# times ``f_scale``, plain squares go first.
ALL_OUTLIERS = 3.0
ONLY = np.zeros(1, dtype=int)


class Single:
    """The residuals of one function, at any number of points."""

    def __init__(self, function: VectorFunction, exploring: Callable[[], bool]) -> None:
        self.function, self.exploring, self.last = function, exploring, (b"", None)

    def __call__(self, rows: Any, w: Vector) -> Vector:
        try:
            return self.function(w[0])[None] if len(w) == 1 else self.function.values(w)
        except Exception as error:
            # Points far from the descent are our own idea, so a function that fails there is only undefined.
            if isinstance(error, Halt) or not self.exploring():
                raise
            if len(w) > 1:
                return np.vstack([self(rows, point[None]) for point in w])
            return np.full((1, len(self.function.first)), np.nan)

    def given(self, w: Vector) -> Any:
        """The Jacobian as the user gives it. The last one is kept."""
        if w.tobytes() != self.last[0]:
            self.last = w.tobytes(), self.function.given_jacobian(w)
        return self.last[1]

    def jacobian(self, w: Vector) -> Vector:
        matrix = self.given(w)
        return (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).T


@dataclass
class Solution:
    """Where a run ended. With a robust loss, the residuals and the Jacobian are those of its roots."""

    verdict: Verdict
    w: Vector
    r: Vector
    value: float
    jacobian: Any
    path: list[tuple[Point, int]]
    batch: Batch | None = None
    """The state at the end, unless the Jacobian is sparse."""


class Run:
    def __init__(
        self,
        task: Task,
        function: VectorFunction,
        loss: Loss | None = None,
        guide: Guide | None = None,
        max_steps: int = MAX_STEPS,
        watch: Watch | None = None,
    ) -> None:
        self.task, self.function, self.loss, self.guide, self.max_steps = (
            task,
            function,
            loss,
            guide,
            max_steps,
        )
        self.descend = GaussNewton(function.budget, watch)
        self.single = Single(function, self.descend.exploring)

    def begin(self, residuals: Residuals, w: Vector, r: Vector) -> Batch:
        batch = Batch.at_start(
            residuals, ONLY, w[None], r[None], self.task.lower, self.task.upper, self.max_steps
        )
        batch.s["given"] = self.function.jac is not None
        return batch

    def solution(self) -> Solution:
        stop, self.batch = None, self.begin(self.single, self.task.start, self.function.first)
        try:
            self.solve_robustly(self.loss) if self.loss else self.solve()
        except Halt as halt:
            stop = halt.verdict
        except KeyboardInterrupt:
            stop = INTERRUPTED
        batch = self.batch
        if stop:
            batch.retreat()
            if self.loss and not isinstance(batch.residuals, Robust):
                batch.move(slice(None), batch.w, self.loss.roots(batch.r))
        w, value, s = batch.w[0].copy(), batch.value.item(), batch.s
        say = FitMessages(self.task, w, value, self.loss is not None)
        tolerance = TOLERANCE * value + s["rounding"].item()
        verdict = stop or say.verdict(
            batch.end.item(), batch.p["named"][0], tolerance, s["noise"].item(), s["steps"].item()
        )
        verdict = verdict._replace(message=verdict.message + say.remarks(verdict.status))
        return Solution(
            verdict, w, batch.r[0], value, batch.jacobian[0].T, self.descend.path_to(value), batch
        )

    def solve(self) -> None:
        if (
            self.guide
            and self.guide.sample
            and self.batch.residuals is self.single
            and (sample := self.guide.sample(self.function))
        ):
            self.approach(*sample)
        if self.guide:
            solve_guided(self.batch, self.guide, self.descend)
        else:
            solve(self.batch, self.descend)

    def approach(self, residuals: Residuals, guide: Guide) -> None:
        """Go on from the fit to a sample, so that few steps need all the points."""
        start = self.batch.w
        few = self.begin(residuals, start[0], residuals(ONLY, start)[0])
        few.s["given"] = False
        solve_guided(few, guide)
        if few.end.item() != End.MINIMUM:
            return
        near = self.begin(self.single, few.w[0], self.single(ONLY, few.w)[0])
        if np.isfinite(near.value) and not near.value > self.batch.value:
            first, self.batch = self.batch, near
            self.batch.p["start"] = first.w
            self.descend.record(
                0, Point(self.descend, self.task.start, first.value.item(), start[0] * np.nan)
            )
            self.guide = self.guide and self.guide._replace(lazy=False)

    def solve_robustly(self, loss: Loss) -> None:
        plain, w, r = self.batch.residuals, self.task.start, self.function.first
        if not np.median(abs(r)) < ALL_OUTLIERS * loss.scale:
            self.solve()
            if not np.sum(loss.roots(r) ** 2) < np.sum(loss.roots(self.batch.r) ** 2):
                w, r = self.batch.w[0], self.batch.r[0]
            self.descend.forget()
        self.batch = self.begin(Robust(plain, loss), w, loss.roots(r))
        self.guide = self.guide and self.guide._replace(lazy=False)
        self.solve()
