"""A close look at a point where descent has come to rest: is it the bottom of a bowl?"""

import math
from itertools import combinations
from typing import NamedTuple, cast

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.steps import Search
from steepest.functions.derivatives.resolution import CLEAR
from steepest.functions.methods.bfgs import Frame
from steepest.functions.problem.objective import Objective

# A probe moves no variable by more than this share of its size.
FARTHEST_PROBE = 0.3
# Axes fit f when no mix of them curves by less than this; only then can a small curvature not hide.
WELL_FITTED = 0.1
# How far f may be from a quadratic, as a share of the least curvature.
MISFIT = 0.3
# With no more than this share of the rise left to gain, f rises clearly on both sides of every axis.
CENTRED = 0.05
ROUNDS = 8
# A quarter of a probe keeps 1/16 of a parabola's bend, 1/4 of a kink's, and 1/2 of a square root's cusp.
KINK, CUSP = 1 / 8, 0.4


class Probe(NamedTuple):
    """A move, and the change in ``f`` when it is added and when it is taken away."""

    move: Vector
    up: float
    down: float

    @property
    def bend(self) -> float:
        return self.up + self.down

    @classmethod
    def at(cls, point: Point, move: Vector) -> "Probe":
        probe = cast(Objective, point.problem).probe
        return cls(move, probe(point.w + move) - point.value, probe(point.w - move) - point.value)

    def keeps(self, share: float, point: Point, noise: float) -> bool:
        """Whether a quarter of the move keeps over this share of the bend."""
        return self.bend > 0 and Probe.at(point, self.move / 4).bend > share * self.bend + 6 * noise


class Survey:
    """Measures the Hessian along the frame's axes, and turns the axes to fit it."""

    def __init__(self, frame: Frame, point: Point) -> None:
        self.frame, self.origin = frame, point
        self.point = point
        """The centre of the probes, which moves to a lower point that they find."""
        self.objective, self.gauge = frame.objective, frame.gauge
        self.level: list[int] = []
        """The axes along which ``f`` does not clearly bend."""
        self.probes: list[Probe] = []
        """The latest probes along the other axes."""
        self.jumped = False
        """Whether ``f`` leapt past the rise that a probe was to give, however short the probe."""
        self.walled = False
        """Whether values that are not finite got in the way."""

    def beaten(self) -> bool:
        return self.gauge.beaten(self.origin)

    def bowl(self) -> bool:
        """Whether the point is the lowest of a quadratic that fits ``f`` in every direction."""
        rise = self.gauge.depth
        for i in np.flatnonzero(self.frame.held & ~self.frame.frozen).tolist():
            self.inward(i, rise)
        for _ in range(ROUNDS):
            if self.objective.lowest.value < self.point.value - 10 * self.gauge.noise and not self.beaten():
                self.point = self.objective.lowest
            least, misfit, gain = self.fit(rise)
            if self.beaten() or self.walled:
                return False
            if least > WELL_FITTED:
                if misfit < MISFIT * least and gain <= min(2 * self.gauge.tolerance, CENTRED * rise):
                    return not (self.level or self.jumped or self.kinked())
                if rise <= 3 * CLEAR * self.gauge.noise:
                    break
                rise = max(rise / 100, 3 * CLEAR * self.gauge.noise)
        return False

    def kinked(self) -> bool:
        return any(probe.keeps(KINK, self.point, self.gauge.noise) for probe in self.probes)

    def inward(self, i: int, rise: float) -> None:
        """Step a variable off its bound until ``f`` clearly changes, as the bound may be a crest."""
        w, objective = self.point.w, self.objective
        size = self.gauge.size(w)[i]
        step = min(math.sqrt(2 * rise) * abs(self.frame.axes[i, i]), 1e-3 * size)
        while step < 10 * size:
            trial = w.copy()
            trial[i] += step if w[i] <= objective.lower[i] else -step
            if abs(objective.value(objective.project(trial)) - self.point.value) > self.gauge.tolerance:
                return
            step = max(8 * step, 1e-12 * size)

    def fit(self, rise: float) -> tuple[float, float, float]:
        """Fit the axes once. Gives the least curvature, the misfit, and the gain that is left."""
        frame = self.frame
        probes = {k: self.stretch(k, rise) for k in np.flatnonzero(~frame.held).tolist()}
        self.walled = any(probe.bend == math.inf for probe in probes.values())
        self.jumped = any(probe.bend > 1e3 * rise for probe in probes.values())
        curved = [k for k, probe in probes.items() if CLEAR * self.gauge.noise < abs(probe.bend) < math.inf]
        self.level = [k for k in probes if k not in curved]
        if not curved:
            return 1.0, 0.0, 0.0
        bends = np.array([probes[k].bend for k in curved])
        moves = np.array([probes[k].move for k in curved])
        slopes = np.array([probes[k].up - probes[k].down for k in curved]) / 2
        hessian, misfits = self.cross_terms(moves, bends, slopes)
        np.fill_diagonal(misfits, slopes)
        self.probes = [probes[k] for k in curved]
        scales = 1 / np.sqrt(abs(bends))
        hessian *= scales * scales[:, None]
        if not np.isfinite(hessian).all():
            self.walled = True
            return 1.0, 0.0, 0.0
        curvatures, turn = np.linalg.eigh(hessian)
        turn = turn.T * scales / np.sqrt(np.maximum(abs(curvatures), 1e-8))[:, None]
        frame.axes[curved] = axes = turn @ moves
        slopes = turn @ slopes
        self.newton(axes, axes @ self.point.gradient if self.objective.exact else slopes)
        return curvatures[0], (abs(misfits) * scales * scales[:, None]).max(), slopes @ slopes / 2

    def stretch(self, k: int, rise: float, within: float = 10.0) -> Probe:
        """A probe along axis ``k`` that raises ``f`` by about ``rise``, or the longest allowed."""
        axis, point = self.frame.axes[k], self.point
        farthest = FARTHEST_PROBE / (abs(axis) / self.gauge.size(point.w)).max()
        step, short, long = min(math.sqrt(2 * rise), farthest), 0.0, math.inf
        for _ in range(20):
            probe = Probe.at(point, step * axis)
            ratio = abs(probe.bend) / (2 * rise)
            if 1 / within < ratio < within or (ratio < 1 and step >= farthest):
                break
            short, long = (step, long) if ratio < 1 else (short, step)
            if long < 1.1 * short:
                break
            step = min(step * min(max((ratio or 1e-9) ** -0.5, 1e-3), 1e3), farthest)
            if not short < step < long or (short and long < 100 * short):
                step = math.sqrt(short * long)
        if probe.bend < math.inf:
            axis[:] = probe.move / math.sqrt(max(abs(probe.bend), self.gauge.noise))
        return probe

    def cross_terms(self, moves: Vector, bends: Vector, slopes: Vector) -> tuple[Vector, Vector]:
        """The Hessian along the moves, and beside each entry the part of ``f`` that no quadratic explains."""
        objective, point = self.objective, self.point
        if objective.exact and len(moves) > 3 and objective.inside(point.w + np.vstack([moves, -moves])):
            ahead, behind = (
                np.array([objective.gradient_at(point.w + move) for move in side]) - point.gradient
                for side in (moves, -moves)
            )
            hessian = (ahead - behind) @ moves.T / 2
            misfits = abs((ahead + behind) @ moves.T) / 4 + abs(hessian - hessian.T) / 2
            np.fill_diagonal(hessian, bends)
            return (hessian + hessian.T) / 2, misfits
        hessian, misfits = np.diag(bends), np.zeros((len(moves), len(moves)))
        for j, k in combinations(range(len(moves)), 2):
            _, up, down = Probe.at(point, moves[j] + moves[k])
            hessian[j, k] = hessian[k, j] = (up + down - bends[j] - bends[k]) / 2
            misfits[j, k] = (up - down) / 2 - slopes[j] - slopes[k]
        return hessian, misfits

    def newton(self, axes: Vector, slopes: Vector) -> None:
        """Try Newton's step. The objective remembers it if it is the best so far."""
        objective, point = self.objective, self.point
        direction = -slopes @ axes
        if slopes @ slopes > 2 * self.gauge.tolerance:
            line = Line(point, direction / max(1.0, (abs(direction) / self.gauge.size(point.w)).max()))
            Search(newton=True).take(line)
        elif (polished := Line(point, direction).at(1.0)).value <= objective.lowest.value:
            objective.lowest = polished
