"""A batch of least-squares problems, and the calls of their residuals that the compiled stages ask for."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON
from steepest.functions.squares.compiled.advance import advance
from steepest.functions.squares.compiled.algebra import WORK
from steepest.functions.squares.compiled.state import (
    EXACT,
    FIRST_RADIUS,
    PARAMETER,
    PROBLEM,
    TOLERANCE,
    End,
    Stage,
)

Mask: TypeAlias = NDArray[np.bool_]

# Residuals that have shrunk to this share are a root, though a singular Jacobian may keep them from rounding.
ROOT = 1e-10


class Residuals(Protocol):
    """Residuals for a batch. ``rows`` says whose data goes with each row of parameters ``w``."""

    def __call__(self, rows: Any, w: Vector) -> Vector:
        """A new array in C order, since another layout would be compiled for afresh."""

    def jacobian(self, w: Vector) -> Vector:
        """The given Jacobian of a single problem, with a row for each parameter."""


class Batch:
    """``k`` problems. ``s`` has a record for each, and ``p`` a row of records for its parameters."""

    def __init__(self, residuals: Residuals, rows: Any, n: int, points: int) -> None:
        k = len(rows)
        self.residuals, self.rows = residuals, rows
        self.s, parameters = np.zeros(k, PROBLEM), np.zeros((2, k, n), PARAMETER)
        # One piece, which the system can give in large pages. On long data, small ones take half the time.
        memory = np.empty(((3 + 2 * n) * k + n, points))
        vectors, jacobians = (
            memory[: 3 * k].reshape(3, k, points),
            memory[3 * k : -n].reshape(2, k, n, points),
        )
        self.p, self.r, self.jacobian = parameters[0], vectors[0], jacobians[0]
        self.w, self.value, self.end = self.p["w"], self.s["value"], self.s["end"]
        self.matrices, work = np.zeros((k, 4, n, n)), (np.empty((WORK, n, n)), memory[-n:])
        self.active, self.asked = np.arange(k), np.empty((k, n))
        self.arrays = (self.s, parameters, vectors, jacobians, self.matrices, *work, self.active, self.asked)

    @classmethod
    def at_start(
        cls,
        residuals: Residuals,
        rows: Any,
        w: Vector,
        r: Vector,
        lower: Vector,
        upper: Vector,
        max_steps: int,
    ) -> "Batch":
        batch = cls(residuals, rows, w.shape[1], r.shape[1])
        batch.w[:], batch.p["lower"], batch.p["upper"] = w, lower, upper
        batch.s["max_steps"], batch.s["stage"] = max_steps, Stage.READ_START.value
        advance(*batch.arrays, r)
        return batch

    def __len__(self) -> int:
        return len(self.s)

    def __getitem__(self, chosen: Any) -> "Batch":
        """A copy of the problems that a mask or an array of indices picks."""
        part = Batch(self.residuals, self.rows[chosen], *self.jacobian.shape[1:])
        part.s[:], part.p[:] = self.s[chosen], self.p[chosen]
        part.r[:], part.jacobian[:], part.matrices[:] = (
            self.r[chosen],
            self.jacobian[chosen],
            self.matrices[chosen],
        )
        return part

    def __setitem__(self, chosen: Any, part: "Batch") -> None:
        self.s[chosen], self.p[chosen], self.r[chosen] = part.s, part.p, part.r
        self.jacobian[chosen], self.matrices[chosen] = part.jacobian, part.matrices

    def copy(self) -> "Batch":
        return self[np.arange(len(self))]

    def where(self, chosen: Mask, action: Callable[..., object], *arrays: Any) -> None:
        """An ``if`` for batches: ``action(batch, *arrays)`` on the chosen rows of each."""
        count = np.count_nonzero(chosen)
        if count == len(chosen):
            action(self, *arrays)
        elif count:
            part = self[chosen]
            action(part, *(array[chosen] for array in arrays))
            self[chosen] = part

    def begin(self, stage: Stage, chosen: Any = True) -> int:
        """Start the chosen problems on a stage, and count those that then wait for residuals."""
        self.s["stage"] = chosen * stage.value
        self.active[:] = np.arange(len(self))
        return advance(*self.arrays, self.r)

    def serve(self, count: int) -> int:
        """Answer the problems that wait, and count those that wait again."""
        if len(self.s) == 1 and self.s["stage"][0] == Stage.READ_JACOBIAN:
            self.jacobian[0], reached = self.residuals.jacobian(self.p["w"][0].copy()), self.r
        else:
            reached = self.residuals(self.rows[self.active[:count]], self.asked[:count])
        return advance(*self.arrays, reached)

    def run(self, stage: Stage, chosen: Any = True) -> None:
        count = self.begin(stage, chosen)
        while count:
            count = self.serve(count)

    def descend(self) -> None:
        self.run(Stage.PLAN_STEP, self.end == End.RUNNING)

    def measure(self) -> None:
        """Measure and factor the Jacobian, as far as it is due."""
        self.s["after_jacobian"] = Stage.FACTOR_JACOBIAN
        self.run(Stage.MEASURE_JACOBIAN)

    def project(self) -> None:
        """Give the linear parameters their best values."""
        self.p["due"] = self.p["linear"]
        self.s["after_jacobian"], self.s["after_linear"] = Stage.SOLVE_LINEAR, Stage.DONE
        self.run(Stage.MEASURE_JACOBIAN, (self.end == End.RUNNING) & self.p["linear"].any(axis=1))
        self.p["due"] = True

    def find_linear(self) -> None:
        self.s["after_linear"] = Stage.DONE
        self.run(Stage.FIND_LINEAR)

    def resume(self) -> None:
        """Make ready to descend again, from a point that may be new."""
        s, p = self.s, self.p
        s["end"], s["radius"], s["failures"], s["learning"] = End.RUNNING, FIRST_RADIUS, 0, False
        s["disappointed"] = False
        p["due"], p["named"], p["size"] = True, False, np.maximum(p["size"], abs(self.w))

    def retreat(self) -> None:
        """After a halt, take back any step that was being tried and had not gone down."""
        back, (_, parameters, vectors, *_) = self.s["trying"] & ~(self.value < self.s["before"]), self.arrays
        self.move(back, parameters[1]["w"][back], vectors[1][back])

    def at(self, w: Vector) -> Vector:
        """The residuals of each problem at a row of ``w``."""
        return self.residuals(self.rows, w)

    def inside(self, w: Vector) -> Vector:
        return w.clip(self.p["lower"], self.p["upper"])

    def move(self, chosen: Any, w: Vector, r: Vector) -> None:
        """Put the chosen problems at new points, which are given for them alone."""
        self.w[chosen], self.r[chosen], self.value[chosen] = w, r, np.vecdot(r, r)

    @property
    def root(self) -> Vector:
        return self.matrices[:, 0]

    @property
    def null(self) -> Vector:
        return self.matrices[:, 1]

    @property
    def second(self) -> Vector:
        return self.matrices[:, 3]

    @property
    def free(self) -> Mask:
        return self.p["lower"] < self.p["upper"]

    @property
    def linear(self) -> Mask:
        """Whether the residuals are linear in all the free parameters."""
        return (self.p["linear"] | ~self.free).all(axis=1)

    @property
    def tolerance(self) -> Vector:
        """A gain too small to go on for."""
        return TOLERANCE * self.value + self.s["rounding"]

    @property
    def exact(self) -> Mask:
        """Whether the residuals are only rounding, or nothing beside their terms and their start."""
        size = np.minimum(self.s["magnitude"], np.sqrt(self.s["first"]))
        return np.sqrt(self.value) <= np.maximum(EXACT * EPSILON * self.s["magnitude"], ROOT * size)

    @property
    def succeeded(self) -> Mask:
        return (self.end == End.MINIMUM) | (self.end == End.FLAT)


def length(vectors: Vector, axis: int = -1) -> Vector:
    vectors = np.moveaxis(vectors, axis, -1)
    return np.sqrt(np.vecdot(vectors, vectors))
