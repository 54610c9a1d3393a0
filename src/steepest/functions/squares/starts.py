"""Finds a start where the given one leads nowhere, by trying values of the kinds that parameters take.

Linear parameters need no guess, as they are solved for. The others are drawn at random, the best draws are
varied one parameter at a time, and a few of those are fitted.
"""

from collections.abc import Callable
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.squares.batch import Batch, Mask, Residuals, length
from steepest.functions.squares.compiled.state import End
from steepest.functions.squares.examination import solve

# Draws for each nonlinear parameter in a round, up to this many parameters, and the rounds.
DRAWS, MOST_PARAMETERS, ROUNDS = 40, 6, 3
# The draws that are varied, and in the end fitted, and the steps that each fit gets.
PARENTS, STEPS = 8, 25
# A fit that has not ended within this many steps may be running off, and another start is tried first.
PATIENCE = 100
# Linear parameters are looked for with differences that would serve a model that rounds to this.
FLOAT32 = 1e-7
# The numbers in the Jacobians of the draws that are scored at once, so that they stay in the cache.
AT_ONCE = 2**17


class Guide(NamedTuple):
    """What is known about a start, and about the data, that bears on looking for another."""

    lazy: bool
    """Whether the start was no guess at all, such as all ones."""
    guesses: Callable[[Any, tuple[int, ...], Any], Vector] | None = None
    """Values to try, given the problems' rows, a shape (problems, draws, parameters) and a generator."""
    leftover: Callable[[Batch], Mask] | None = None
    """Whether a fit's residuals may hold a pattern that a better fit would explain."""

    sample: Callable[[Any], "tuple[Residuals, Guide] | None"] | None = None
    """From the function for very many points, the residuals of a few and their guide, if it has such."""

    def doubts(self, batch: Batch, slow: Mask) -> Mask:
        """The problems that are worth another start."""
        lost = slow | (batch.end == End.PLATEAU) | (batch.end == End.CONSTANT)
        inert = (batch.end == End.FLAT) & (batch.p["named"] & (batch.p["slope"] == 0)).any(axis=1)
        if not self.leftover:
            return lost | (inert & ~batch.exact) | (self.lazy & (batch.end == End.BAD_START))
        doubted = lost | inert | (self.lazy & (batch.end != End.WRONG_JACOBIAN) & ~batch.linear)
        return (batch.end == End.BAD_START) | (
            doubted & ~(batch.exact & batch.succeeded) & self.leftover(batch)
        )


def is_lazy(start: Vector, free: Mask) -> bool:
    """Whether every free parameter starts at the same value, or at 0 or 1."""
    values = start[free].tolist()
    return set(values) <= {0.0, 1.0} or (len(set(values)) == 1 < len(values))


def fresh(batch: Batch, owners: Any, w: Vector, max_steps: int = STEPS) -> Batch:
    """New problems that start at the rows of ``w``, each with the data and bounds of its owner."""
    lower, upper, rows = batch.p["lower"][owners], batch.p["upper"][owners], batch.rows[owners]
    w = w.clip(lower, upper)
    return Batch.at_start(batch.residuals, rows, w, batch.residuals(rows, w), lower, upper, max_steps)


def solve_guided(batch: Batch, guide: Guide, descend: Callable[[Batch], None] = Batch.descend) -> None:
    """Solve each problem, and again from a start that is found for it where its own leaves a doubt."""
    limit = batch.s["max_steps"].item(0)
    if impatient := limit > PATIENCE and (guide.lazy or guide.leftover is not None):
        batch.s["max_steps"] = PATIENCE
    solve(batch, descend)
    if guide.lazy or max(batch.end.tolist()) != End.MINIMUM:
        slow, batch.s["max_steps"] = (batch.end == End.OUT_OF_STEPS) & impatient, limit
        batch.where(guide.doubts(batch, slow), lambda doubted: start_again(doubted, guide, descend))
        batch.where(slow & (batch.end == End.OUT_OF_STEPS), lambda slow: go_on(slow, descend))
    if min((batch.w * batch.p["start"]).ravel().tolist()) < 0:
        restore_signs(batch)


def go_on(batch: Batch, descend: Callable[[Batch], None]) -> None:
    batch.resume()
    solve(batch, descend)


def start_again(batch: Batch, guide: Guide, descend: Callable[[Batch], None]) -> None:
    again = fresh(batch, np.arange(len(batch)), find_start(batch, guide), batch.s["max_steps"][0])
    again.s["given"], again.s["steps"] = batch.s["given"], 1
    solve(again, descend)
    again.p["start"] = batch.p["start"]
    gain, clear = batch.value - again.value, 10 * again.tolerance
    better = np.isfinite(again.value) & ~(gain <= np.where(again.succeeded & ~batch.succeeded, -clear, clear))
    batch[better] = again[better]


def restore_signs(batch: Batch) -> None:
    """Where signs make no difference, as that of a width that is squared, give back those of the start."""
    p = batch.p
    turned = (batch.w * p["start"] < 0) & (batch.inside(-batch.w) == -batch.w) & batch.succeeded[:, None]
    for columns in chain(*(combinations(np.flatnonzero(turned.any(axis=0))[:4], size) for size in (1, 2, 3))):
        chosen = np.flatnonzero(turned[:, columns].all(axis=1) & ~p["linear"][:, columns].all(axis=1))
        if len(chosen):
            signs = np.where(np.isin(np.arange(p.shape[1]), columns), -1.0, 1.0)
            r = batch.residuals(batch.rows[chosen], batch.w[chosen] * signs)
            chosen = chosen[length(r - batch.r[chosen]) <= 10 * batch.s["noise"][chosen]]
            turned[chosen] &= signs > 0
            batch.w[chosen] *= signs
            batch.jacobian[chosen] *= signs[:, None]
            batch.matrices[chosen, :2] *= signs


def find_start(batch: Batch, guide: Guide) -> Vector:
    """For each problem, the start that led to the lowest point."""
    rng, (count, size) = np.random.default_rng(0), batch.w.shape
    owners = np.arange(count)[:, None]

    def draw(draws: int) -> Vector:
        return draw_points(batch, guide, draws, rng)

    # On a plateau no parameter shows as linear, and all its points are twins.
    points, values = score(batch, np.zeros((count, size), dtype=bool), draw(2 * DRAWS))
    linear = linear_parameters(batch, points[owners, distinct(values)])
    varied = ~linear & batch.free
    draws = DRAWS * int(np.clip(varied.sum(axis=1).max(), 1, MOST_PARAMETERS))
    points, values = score(
        batch, linear, np.concatenate([batch.p["start"][:, None], draw(2 * draws)], axis=1)
    )
    if not np.isfinite(values).any():
        return points[:, 0]
    count = varied.sum(axis=1).max()
    starts, ends = np.empty((len(batch), 0, size)), np.empty((2, len(batch), 0))
    # With several peaks or decays, a fit that has found some of them is the best parent for the rest.
    for _ in range(1 if count < 3 else 3):
        for _ in range(ROUNDS if count > 1 else 0):
            best = distinct(values)
            points, values = points[owners, best], values[owners, best]
            children, scores = score(batch, linear, vary(points, varied, draw(draws), rng))
            points, values = np.hstack([points, children]), np.hstack([values, scores])
        starts = np.hstack([starts, chosen := points[owners, distinct(values)]])
        points, values, magnitudes = fit_briefly(batch, chosen)
        ends = np.dstack([ends, [values, magnitudes]])
    # Of fits that are as good, such as a frequency and its aliases, the one with the smallest terms is meant.
    tied = (
        ends[0]
        <= (1 + 1e-6) * ends[0].min(axis=1, keepdims=True) + (1e-12 * ends[1].min(axis=1)[:, None]) ** 2
    )
    return starts[owners[:, 0], np.where(tied, ends[1], np.inf).argmin(axis=1)]


def vary(parents: Vector, varied: Mask, drawn: Vector, rng: Any) -> Vector:
    """Copies of the parents with a parameter nudged or drawn anew, and often its neighbour too."""
    draws, size = drawn.shape[1:]
    children = parents[:, rng.integers(parents.shape[1], size=draws)]
    one = (rng.random((draws, size)) * varied[:, None]).argmax(axis=2)[..., None] == np.arange(size)
    nudged, kind = children * 2 ** rng.normal(size=(draws, size)), rng.random((draws, 1))
    changed = one | (np.roll(one, 1, axis=2) & (kind > 0.6))
    return np.where(changed, np.where(kind < 0.15, nudged, drawn), children)


def fit_briefly(batch: Batch, starts: Vector) -> tuple[Vector, Vector, Vector]:
    """Where a few steps lead from each start, the sum of squares there, and the size of its terms."""
    points, values, magnitudes = starts.copy(), np.empty(starts.shape[:2]), np.empty(starts.shape[:2])
    for chosen in pieces(batch, starts.shape[1]):
        fits = fresh(batch, chosen[0], starts[chosen])
        fits.descend()
        points[chosen], magnitudes[chosen] = fits.w, np.nan_to_num(fits.s["magnitude"], nan=np.inf)
        values[chosen] = np.nan_to_num(fits.value + fits.tolerance, nan=np.inf)
    return points, values, magnitudes


def distinct(values: Vector) -> Any:
    """The places of each row's lowest values. One that is close to a lower one is likely its twin."""
    order = np.argsort(values, axis=1)
    ranked = np.take_along_axis(values, order, axis=1)
    twin = np.diff(ranked, axis=1, prepend=-np.inf) <= 0.01 * ranked
    return np.take_along_axis(order, np.argsort(twin, axis=1, kind="stable")[:, :PARENTS], axis=1)


def draw_points(batch: Batch, guide: Guide, draws: int, rng: Any) -> Vector:
    """Multiples of the start, guesses from the data, and points spread between the bounds."""
    shape = (draws, batch.w.shape[1])
    # A parameter that had no effect may be off by any factor.
    decades = np.where(batch.p["named"] | (batch.p["slope"] == 0), 3.0 if guide.guesses else 12.0, 1.0)[
        :, None
    ]
    signs = np.where(rng.random(shape) < 0.25, -1, 1)
    powers = decades ** rng.integers(2, size=shape) * rng.uniform(-1, 1, shape)
    points = signs * np.where(batch.p["start"] == 0, 1.0, batch.p["start"])[:, None] * 10**powers
    if guide.guesses:
        points = np.where(rng.random(shape) < 0.15, points, guide.guesses(batch.rows, points.shape, rng))
    lower, upper = batch.p["lower"][:, None], batch.p["upper"][:, None]
    between = lower + (upper - lower) * rng.random(shape)
    mirrored = np.where(
        points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points)
    )
    outside = (mirrored < lower) | (mirrored > upper) | (rng.random(shape) < 0.3)
    return np.where(outside & np.isfinite(between), between, mirrored).clip(lower, upper)


def linear_parameters(batch: Batch, points: Vector) -> Mask:
    """The largest set that is jointly linear at any of these points."""
    found = np.zeros(points.shape, dtype=bool)
    for chosen in pieces(batch, points.shape[1]):
        look = fresh(batch, chosen[0], points[chosen])
        look.s["measured_noise"], look.s["noise_share"] = np.inf, FLOAT32
        look.where(look.end == End.RUNNING, Batch.measure)
        look.where(look.end == End.RUNNING, Batch.find_linear)
        found[chosen] = look.p["linear"]
    return found[np.arange(len(found)), found.sum(axis=2).argmax(axis=1)]


def pieces(batch: Batch, draws: int) -> list[tuple[Any, Any]]:
    """Each problem's draws, as pairs of indices, in pieces of bounded memory."""
    every, size = np.arange(len(batch) * draws), max(AT_ONCE // batch.jacobian[0].size, 1)
    return [np.divmod(every[first : first + size], draws) for first in range(0, len(every), size)]


def score(batch: Batch, linear: Mask, points: Vector) -> tuple[Vector, Vector]:
    """The points with their linear parameters solved for, and the sum of squares at each."""
    values = np.empty(points.shape[:2])
    for chosen in pieces(batch, points.shape[1]):
        solved = linear[chosen[0]]
        trial = fresh(batch, chosen[0], np.where(solved, 0.0, points[chosen]))
        trial.p["linear"] = solved
        trial.project()
        points[chosen], values[chosen] = trial.w, np.nan_to_num(trial.value, nan=np.inf, posinf=np.inf)
    return points, values
