"""The compiled descent of a single problem, as a rule, a step and a judge for the one descent loop."""

from typing import Any

import numpy as np

from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point, Problem, Vector
from steepest.descent.loop import Judge, descend
from steepest.descent.steps import Move, Step
from steepest.descent.verdict import Halt, Status, Verdict
from steepest.descent.watch import Watch
from steepest.functions.problem.calls import Budget
from steepest.functions.squares.batch import Batch
from steepest.functions.squares.compiled.advance import advance
from steepest.functions.squares.compiled.state import Stage

# The loop's verdict only says that the descent is over. The examination gives the true one.
OVER = Verdict(Status.STALLED, "")
# At these stages the gradient is known at the point, and a way on from it has been chosen.
PLANNED = Stage.READ_STEP.value, Stage.READ_LONG_STEP.value
DIFFERENTIATING = Stage.READ_JACOBIAN.value


class GaussNewton(Problem, Direction, Step, Judge):
    """Descends a batch of one when called. ``path`` gathers the points, each with the calls so far."""

    batch: Any = None

    def __init__(self, budget: Budget, watch: Watch | None) -> None:
        self.budget, self.watch = budget, watch
        self.forget()

    def forget(self) -> None:
        self.path: list[tuple[Point, int]] = []
        self.attempts: list[list[tuple[Point, int]]] = []
        self.answers: dict[bytes, Vector] = {}
        self.waiting = 0

    def exploring(self) -> bool:
        """Whether the point that is asked for is off the way down from the user's start."""
        return not self.waiting or bool(self.attempts) or self.stage.item() == Stage.READ_LONG_STEP

    def path_to(self, value: float) -> list[tuple[Point, int]]:
        """The path of the attempt that ended nearest this value, from the user's start."""
        return (
            min([self.path, *self.attempts], key=lambda path: abs(path[-1][0].value - value))
            if self.attempts
            else self.path
        )

    def __call__(self, batch: Batch) -> None:
        if self.path and self.batch and batch is not self.batch:
            # Another attempt, from another start; or the first again, if that one was no better.
            self.attempts.append(self.path)
            self.path = self.attempts[0][: 1 if len(self.attempts) == 1 else None]
        self.batch, self.stage, self.steps = batch, batch.s["stage"], batch.s["steps"]
        self.w, self.slope, self.step = batch.w[0], batch.p["gradient"][0], batch.p["step"][0]
        self.waiting, self.seen = batch.begin(Stage.PLAN_STEP, not batch.end.item()), -1
        result = descend(self.next_point(), self, self, self, max_iter=np.iinfo(int).max, watch=self.record)
        if result.message:
            raise Halt(Verdict(result.status, result.message))

    def next_point(self) -> Point:
        """Answer the compiled stages until they have planned a step from a new point, or are done."""
        batch, stage, steps = self.batch, self.stage, self.steps
        arrays, rows, asked, residuals = batch.arrays, batch.rows, batch.asked, batch.residuals
        if self.budget.workers:
            residuals = self.ahead
        while self.waiting and ((now := stage.item()) not in PLANNED or steps.item() == self.seen):
            self.waiting = (
                batch.serve(1) if now == DIFFERENTIATING else advance(*arrays, residuals(rows, asked))
            )
        self.seen = steps.item()
        return Point(self, self.w.copy(), batch.value.item(), self.slope.copy())

    def ahead(self, rows: Any, asked: Vector) -> Vector:
        """The residuals, with the rest of a Jacobian's differences taken at the same time by the workers."""
        batch, p = self.batch, self.batch.p[0]
        if asked.tobytes() not in self.answers and self.stage.item() == Stage.READ_DIFFERENCE:
            points = (self.w + np.diag(p["difference"]))[p["due"] & (np.arange(len(p)) >= batch.s["column"])]
            self.answers = dict(
                zip(map(np.ndarray.tobytes, points), batch.residuals(rows, points), strict=True)
            )
        found = self.answers.pop(asked.tobytes(), None)
        return batch.residuals(rows, asked) if found is None else found[None]

    def direction(self, gradient: Vector) -> Vector:
        """``−(JᵀJ + λD²)⁻¹Jᵀr``."""
        return self.step

    def check(self, line: Line) -> Verdict | None:
        return None if self.waiting else OVER

    def take(self, line: Line) -> Move:
        return Move(1.0, self.next_point())

    def record(self, _: int, point: Point) -> Verdict | None:
        if self.path and point.value == self.path[-1][0].value:
            return None
        self.path.append((point, self.budget.nfev + self.budget.njev))
        return self.watch(len(self.path) - 1, point) if self.watch else None
