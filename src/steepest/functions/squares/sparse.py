"""Least squares with a sparse Jacobian: the same damped step, solved without a dense matrix."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from steepest.descent.conjugate import conjugate_gradients
from steepest.descent.directions import Direction
from steepest.descent.line import Line, Point, Problem, Vector
from steepest.descent.loop import Judge, descend
from steepest.descent.steps import Move, Step
from steepest.descent.verdict import Halt, Status, Verdict
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.squares.compiled.probe import PROBE
from steepest.functions.squares.compiled.review import GOOD, POOR
from steepest.functions.squares.compiled.state import EXACT, TOLERANCE, End
from steepest.functions.squares.pattern import Pattern
from steepest.functions.squares.run import Run, Solution
from steepest.functions.squares.verdicts import FitMessages

# Conjugate gradients get this many products. If those do not do, J is factored.
PRODUCTS = 400
# The squared residual that they may leave in a step, and in what a verdict rests on.
ROUGHLY, SOLVED = 1e-7, 1e-16
# Damping, in units of the slopes: the least, the one that hides the errors of differences, and the most.
LEAST_DAMPING, HIDING, MOST_DAMPING = 1e-24, 1e-13, 1e12
# The weight of the residuals in the augmented system, which is best near J's least singular value.
BALANCE = 1e-6
# A Jacobian is wrong if it misses a short step by this share.
WRONG = 1e-2
# The power method's rounds, and the share of JᵀJ up to which a second-order term rules out a saddle.
POWERS, MILD = 8, 0.7
# A doubt is left to the dense examination, for up to this many parameters and numbers in the Jacobian.
DENSE_PARAMETERS, DENSE_NUMBERS = 300, 10**7


class Reached(Point):
    r: Vector
    plain: Vector
    """The residuals before any robust loss."""
    jacobian: Any


class SparseRun(Problem, Direction, Step, Judge):
    """Takes the place of a ``Run``, whose problem it shares."""

    def __init__(self, run: Run, sparsity: Any) -> None:
        self.run, self.task, self.function, self.loss = run, run.task, run.function, run.loss
        self.pattern = None if self.function.jac else Pattern(sparsity, self.task, self.function)
        self.damping, self.direct, self.bounded = LEAST_DAMPING, False, True
        self.escape: Point | None = None
        """A lower point beside a saddle."""
        self.largest, self.retried = np.zeros(len(self.task.start)), np.inf

    def project(self, w: Vector) -> Vector:
        return w.clip(self.task.lower, self.task.upper)

    def evaluate(self, w: Vector, plain: Vector | None = None) -> Reached:
        plain = self.function(w) if plain is None else plain
        r = self.loss.roots(plain) if self.loss else plain
        point = Reached(self, w, float(r @ r))
        point.r, point.plain = r, plain
        return point

    def gradient(self, point: Any) -> Vector:
        matrix = self.pattern(point.w, point.plain) if self.pattern else self.run.single.given(point.w)
        matrix = sparse.csc_array(matrix, dtype=float, copy=True)
        matrix.data[~np.isfinite(matrix.data)] = 0.0
        if self.loss:
            matrix.data *= self.loss.slopes(point.plain)[matrix.indices]
        point.jacobian = matrix
        return matrix.T @ point.r

    def arrive(self, point: Any) -> None:
        gradient, self.here, w = point.gradient, point, point.w
        self.slopes = np.sqrt(point.jacobian.power(2).sum(axis=0))
        self.largest = np.maximum(self.largest / 2, self.slopes)
        self.held = ((w <= self.task.lower) & (gradient >= 0)) | ((w >= self.task.upper) & (gradient <= 0))
        noise = EPSILON * float(np.linalg.norm(abs(point.jacobian) @ abs(w) + abs(point.r)))
        self.noise, self.exact = noise, point.value <= (EXACT * noise) ** 2
        self.tolerance = TOLERANCE * point.value + 4 * noise * (noise + np.sqrt(point.value / len(point.r)))

    def solver(self, damping: float, held: Any, left: float = SOLVED) -> Callable[[Vector], Vector]:
        """Multiplication by ``(JᵀJ + damping·D²)⁻¹`` on the parameters that are not held."""
        units = np.where(held | (self.slopes == 0), 0.0, 1 / self.slopes)
        matrix = self.here.jacobian @ sparse.diags_array(units)
        transposed, diagonal = matrix.T, np.where(units > 0, damping * (self.largest * units) ** 2, 1.0)
        factors: list[Any] = []

        def solve(slope: Vector) -> Vector:
            right, count = units * slope, matrix.shape[0]
            if not self.direct and right.any():
                steps = conjugate_gradients(lambda v: transposed @ (matrix @ v) + diagonal * v, right)
                enough = left * (right @ right)
                for state in islice(steps, PRODUCTS):
                    if state.size <= enough:
                        return units * state.solution
                self.direct = True
            if not factors:
                # Unlike JᵀJ, this keeps J's condition, and stays sparse if one residual has every parameter.
                blocks = [
                    [BALANCE * sparse.eye_array(count), matrix],
                    [transposed, sparse.diags_array(-diagonal / BALANCE)],
                ]
                factors.append(splu(sparse.block_array(blocks, format="csc")))
            return -units * factors[0].solve(np.append(np.zeros(count), right))[count:] / BALANCE

        return solve

    def direction(self, gradient: Vector) -> Vector:
        """``−(JᵀJ + λD²)⁻¹Jᵀr``, solved again without parameters that it would push through their bound."""
        w, held = self.here.w, self.held
        for _ in range(1 if self.exact else 4):
            step = np.zeros(len(w)) if self.exact else -self.solver(self.damping, held, ROUGHLY)(gradient)
            if not (
                pushed := ((w <= self.task.lower) & (step < 0)) | ((w >= self.task.upper) & (step > 0))
            ).any():
                break
            held = held | pushed
        return step

    def gain(self, damping: float) -> float:
        return float(self.here.gradient @ self.solver(damping, self.held)(self.here.gradient))

    def check(self, line: Line) -> Verdict | None:
        if -line.slope > self.tolerance and self.damping < MOST_DAMPING:
            return None
        if self.exact or self.gain(LEAST_DAMPING) <= self.tolerance:
            return self.examine(converged=True)
        if self.damping > HIDING and self.here.value < self.retried - self.tolerance:
            self.retried, self.damping = self.here.value, LEAST_DAMPING
            line.direction = self.direction(self.here.gradient)
            return None
        return self.examine(converged=self.gain(HIDING) <= 100 * self.tolerance)

    def take(self, line: Line) -> Move | None:
        if escape := self.escape:
            self.escape, self.damping = None, LEAST_DAMPING
            return Move(np.nan, escape)
        point = line.at(1.0)
        change = self.here.jacobian @ (point.w - self.here.w)
        promise, gained = -(2 * self.here.r + change) @ change, self.here.value - point.value
        if gained > GOOD * promise > 0:
            self.damping = max(self.damping / (10 if self.damping > 1e-8 else 1e3), LEAST_DAMPING)
        elif not gained > POOR * promise > 0:
            # Enough to matter along this step, however ill-conditioned J is.
            scaled = self.largest * line.direction
            self.damping = max(4 * self.damping, float(-line.slope / (scaled @ scaled)))
        return Move(1.0, point) if gained > 0 else None

    def stuck(self, line: Line) -> None:
        return None

    def examine(self, converged: bool) -> Verdict | None:
        here, free = self.here, self.task.lower < self.task.upper
        solve, weights = self.solver(HIDING, self.held, ROUGHLY), mixture(len(here.w))
        # What JᵀJ does not give back of a mix of all parameters lies in directions that it does not show.
        mix = np.where(self.held | (self.slopes == 0), 0.0, weights / self.slopes)
        lost = (
            abs(
                mix
                - self.solver(LEAST_DAMPING if self.exact else HIDING, self.held)(
                    here.jacobian.T @ (here.jacobian @ mix)
                )
            )
            * self.slopes
        )
        inert = free & (self.slopes == 0)
        named, end = inert | (lost > 1e-3), End.ROUGH
        distance = max(PROBE * np.sqrt(here.value), 1e6 * self.noise)
        probe = self.evaluate(
            self.project(here.w + mix * distance / (np.linalg.norm(here.jacobian @ mix) or 1.0))
        )
        change = here.jacobian @ (probe.w - here.w)
        miss = probe.r - here.r - change
        if np.linalg.norm(miss) > WRONG * np.linalg.norm(change):
            blame = abs(here.jacobian.T @ miss) / np.where(inert, np.inf, self.slopes)
            named, end = blame >= np.nanmax(blame) / 2, End.WRONG_JACOBIAN
        elif (
            inert.any()
            and not self.exact
            and (self.pattern is None or self.pattern.pattern.sum(axis=0)[inert].any())
        ):
            named, end = inert, End.PLATEAU
        elif converged and (self.exact or self.is_convex(solve, distance)):
            end = End.FLAT if named.any() else End.MINIMUM
        if self.escape:
            return None
        self.end = end
        return FitMessages(self.task, here.w, here.value, bool(self.loss)).verdict(
            end, named, self.tolerance, self.noise, 0
        )

    def is_convex(self, solve: Callable[[Vector], Vector], distance: float) -> bool:
        """Whether ``JᵀJ`` outweighs the rest of the Hessian, ``S``, by the power method on ``(JᵀJ)⁻¹S``."""
        here, shrunk = self.here, np.sqrt(len(self.here.w))
        way = solve(here.jacobian.T @ mixture(len(here.r)))
        for _ in range(POWERS):
            if not (size := np.linalg.norm(here.jacobian @ way)):
                return True
            step = way * (100 * distance / size)
            beside = self.evaluate(self.project(here.w + step))
            beside.gradient  # noqa: B018
            way = solve(beside.jacobian.T @ here.r - here.gradient)
            growth = np.linalg.norm(here.jacobian @ way) / (100 * distance)
            # The first mix holds about 1/√n of any one direction.
            if (shrunk := shrunk * growth) < 0.1:
                return True
        # What grows is harmless if it curves upwards.
        if growth < MILD or (here.jacobian @ way) @ (here.jacobian @ step) > 0:
            return True
        points = (self.evaluate(self.project(here.w + times * step)) for times in (100, -100, 10, -10, 1, -1))
        self.escape = next((point for point in points if point.value < here.value - self.tolerance), None)
        return growth < 1 and not self.escape

    def solution(self) -> Solution:
        run, task = self.run, self.task
        self.here, self.end = self.evaluate(task.start, self.function.first), End.BAD_START
        if not np.isfinite(self.here.value):
            verdict = FitMessages(task, task.start, self.here.value).verdict(
                End.BAD_START, np.zeros(len(task.start)), 0, 0, 0
            )
        else:
            try:
                self.arrive(self.here)
                result = descend(
                    self.here,
                    self,
                    self,
                    self,
                    max_iter=run.max_steps,
                    watch=run.descend.record,
                    interruptible=True,
                )
                verdict = Verdict(result.status, result.message, result.variables)
            except Halt as halt:
                verdict = halt.verdict
        here = self.here
        jacobian = getattr(here, "jacobian", sparse.csc_array((len(here.r), len(here.w))))
        small = len(here.w) <= DENSE_PARAMETERS and len(here.w) * len(here.r) <= DENSE_NUMBERS
        if small and self.end != End.MINIMUM and verdict.status not in (Status.OUT_OF_BUDGET, Status.STOPPED):
            run.task, run.function.first = replace(task, start=here.w), here.plain
            dense = run.solution()
            return replace(dense, jacobian=sparse.csr_array(dense.jacobian))
        return Solution(verdict, here.w, here.r, here.value, jacobian.tocsr(), run.descend.path)
