"""The maps that a function's page is drawn on: the path with the minima near it, and a close-up if needed."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.api.result import Optimum
from steepest.report.function.framing import framed, landmarks
from steepest.report.function.neighbours import neighbours
from steepest.report.function.plane import Plane, plane_through
from steepest.report.function.relief import Relief
from steepest.report.function.tangent import CALLS_A_STEP
from steepest.report.function.terrain import OutOfTime, Terrain
from steepest.report.function.view import View
from steepest.report.words import Words

REFERENCE_STEPS = 1000
# Grid points each way, on a line and on a plane.
MOST_SIDE, FEWEST_SIDE = {1: 401, 2: 101}, {1: 15, 2: 11}
MOST_POSITIONS = 60
# What takes up less than this share of the picture each way gets a close-up.
SMALL = 0.12


def view_of(result: Optimum, terrain: Terrain, window: Vector | None, words: Words, scout: bool) -> View:
    """``scout`` asks for a window that also holds the other minima nearby."""
    with terrain.share(0.5):
        run, reference = _runs(result, terrain)
        points = landmarks(run, reference)
        whole = path = among = framed(plane_through(points, terrain.lower, terrain.upper), terrain, points)
    others: list[Optimum] = []
    if window is not None:
        whole = path = among = replace(path, window=np.where(np.isnan(window), path.window, window))
    elif scout:
        with suppress(OutOfTime), terrain.share(0.2):
            if others := neighbours(terrain, path, reference):
                ends, home = [other.w for other in others], reference.w if reference.success else points[0]
                among = framed(path, terrain, np.array([*ends, home]))
                whole = framed(path, terrain, np.array([*ends, *points]))

    def relief_of(plane: Plane, share: float) -> Relief:
        with terrain.share(share):
            side = terrain.grid_side(len(plane.window), FEWEST_SIDE, MOST_SIDE, calls=1)
            return Relief(
                terrain, plane, side, words, [other.fun for other in others if plane.holds(other.w)]
            )

    relief = near_path = near_minima = relief_of(whole, 0.4)
    with suppress(OutOfTime):
        if run.nit and (path.widths < SMALL * whole.widths).all():
            near_path = relief_of(path, 0.2)
        elif (among.widths < SMALL * whole.widths).all():
            near_minima = relief_of(among, 0.2)
    positions = 2
    with suppress(OutOfTime), terrain.share(0.25):
        positions = terrain.affordable(positions, MOST_POSITIONS, calls=CALLS_A_STEP)
    minima, repeated = [reference] * reference.success + others, not np.array_equal(run.w, result.w)
    return View(terrain, run, reference, relief, near_path, near_minima, minima, positions, words, repeated)


def _runs(result: Optimum, terrain: Terrain) -> tuple[Optimum, Optimum]:
    """The run with its path, repeated if it kept none, and the default method's from the same start."""
    start, options = terrain.task.start, {"method": result.method, "learning_rate": result.learning_rate}
    run = reference = result if result.path else terrain.run(start, result.nit, **options)
    if result.method != "auto" or not result.success:
        with suppress(OutOfTime), terrain.share(0.25):
            reference = terrain.run(start, REFERENCE_STEPS)
    return run, reference
