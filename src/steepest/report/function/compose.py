"""The report on a run: each section in turn, within its share of the time."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from steepest.functions.optimum import Optimum
from steepest.report import verdict
from steepest.report.function import angle, framing, hill, race, rates, starts, tangent
from steepest.report.function.plane import plane_through
from steepest.report.function.relief import Relief
from steepest.report.function.terrain import OutOfTime, Terrain
from steepest.report.function.view import View
from steepest.report.page import Report
from steepest.report.section import Section, Summary
from steepest.report.words import Words, number

# A formula is cheap, so its report should be quick. Any other function may be slow to call.
FORMULA_SECONDS, FUNCTION_SECONDS = 1.8, 20.0
REFERENCE_STEPS = 1000
# Grid points each way, on a line and on a plane.
MOST_SIDE, FEWEST_SIDE = {1: 401, 2: 101}, {1: 15, 2: 11}
MOST_STEPS = 60
PAGE_ORDER = ("hill", "starts", "rates", "tangent", "angle", "race")
# In the order of making, each with its share of the time then left. The starts can use any amount.
MAKERS: dict[str, tuple[Callable[[View], Section | None], float]] = {
    "hill": (hill.hill, 0.1),
    "tangent": (tangent.tangent, 0.3),
    "angle": (angle.angle, 0.3),
    "rates": (rates.rates, 0.45),
    "race": (race.race, 0.6),
    "starts": (starts.starts, 1.0),
}


def function_report(result: Optimum, language: str, window: Any, max_time: float | None) -> Report:
    task, words = result.task, Words(language, ascent=result.task.maximize)
    seconds = max_time or (FORMULA_SECONDS if task.formula else FUNCTION_SECONDS)
    terrain, sections, omitted, view = Terrain(task, seconds), {}, list(PAGE_ORDER), None
    with suppress(OutOfTime):
        view = _view(result, terrain, window, words)
        omitted.clear()
    for name, (make, share) in MAKERS.items() if view else ():
        try:
            with terrain.share(share):
                sections[name] = make(view)
        except OutOfTime:
            omitted.append(name)
    page = [section for name in PAGE_ORDER if (section := sections.get(name))]
    if omitted:
        names = words.listed(words(f"{name}_title") for name in PAGE_ORDER if name in omitted)
        text = words(
            "omitted_text", seconds=number(terrain.call_seconds, 2), allowed=f"{seconds:g}", names=names
        )
        page.append(Section("omitted", words("omitted_title"), text))
    return Report(_summary(result, terrain, view, words), page, words)


def _view(result: Optimum, terrain: Terrain, window: Any, words: Words) -> View | None:
    """None where there is nothing to draw: every variable is fixed."""
    start = terrain.task.start
    if not (terrain.lower < terrain.upper).any():
        return None
    with terrain.share(0.5):
        options = {"method": result.method, "learning_rate": result.learning_rate}
        run = result if result.path else terrain.run(start, result.nit, **options)
        reference = run
        if result.method != "auto":
            reference = terrain.run(start, REFERENCE_STEPS)
        points = framing.landmarks(run, reference)
        plane = plane_through(points, terrain.lower, terrain.upper)
    if window is None:
        with suppress(OutOfTime), terrain.share(0.15):
            plane = framing.with_neighbours(plane, terrain, points)
    else:
        plane = framing.chosen_window(terrain, points, window)
    with terrain.share(0.4):
        axes = len(plane.window)
        cells = terrain.affordable(FEWEST_SIDE[axes] ** axes, MOST_SIDE[axes] ** axes, calls=1)
        # An odd number, so that every other point still reaches both edges.
        relief = Relief(terrain, plane, (int(cells ** (1 / axes)) - 1) | 1, words)
    positions = 2
    with suppress(OutOfTime), terrain.share(0.25):
        positions = terrain.affordable(positions, MOST_STEPS, calls=tangent.CALLS_A_STEP)
    return View(
        terrain, run, reference, relief, positions, words, repeated=not np.array_equal(run.w, result.w)
    )


def _summary(result: Optimum, terrain: Terrain, view: View | None, words: Words) -> Summary:
    task = terrain.task
    first = result.path.fun[:1] if result.path else view.trace.fun[:1] if view else []
    subject = words("subject", name=task.formula or f"f({words.listed(task.names)})")
    values = [*first, result.fun] if result.nit else []
    summary = verdict.summary(result, values, words, title=words("function_title"), subject=subject)
    if view and view.better and result.success:
        summary.advice = words(
            "advice_better", value=view.better.fun, place=terrain.describe(view.better.w, words)
        )
    method = result.method if isinstance(result.method, str) else type(result.method).__name__
    summary.facts = {
        words("start"): terrain.describe(task.start, words),
        words("end"): terrain.describe(result.w, words),
        "f": number(result.fun, 6),
        words("steps"): f"{result.nit:,}",
        words("calls"): f"{result.nfev + result.njev:,}",
        words("method"): method,
    }
    if isinstance(result.learning_rate, int | float):
        summary.facts[words("rate")] = number(result.learning_rate)
    return summary
