"""The report on a run: each section in turn, within its share of the time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.descent.verdict import Status
from steepest.functions.api.result import Optimum
from steepest.report import verdict
from steepest.report.function import angle, framing, hill, race, rates, starts, tangent
from steepest.report.function.neighbours import neighbours
from steepest.report.function.plane import Plane, plane_through
from steepest.report.function.relief import Relief
from steepest.report.function.terrain import Allowance, OutOfTime, Terrain
from steepest.report.function.view import View
from steepest.report.guard import Guard
from steepest.report.page import Report
from steepest.report.section import Section, Summary
from steepest.report.words import Words, number

# A formula is cheap, so its report should be quick. Any other function may be slow to call.
FORMULA_SECONDS, FUNCTION_SECONDS = Allowance(1.5, 10), Allowance(15, 30)
REFERENCE_STEPS = 1000
# Grid points each way, on a line and on a plane.
MOST_SIDE, FEWEST_SIDE = {1: 401, 2: 101}, {1: 15, 2: 11}
MOST_POSITIONS = 60
# What takes up less than this share of the picture each way gets a close-up.
SMALL = 0.12
# On a plateau, f changes by less than the first share of the picture's heights over the second of its width.
LEVEL, AROUND = 1e-6, 0.01
PAGE_ORDER = ("hill", "starts", "rates", "tangent", "angle", "race")
# In the order of making, each with its share of the time then left. The starts can use any amount,
# and need a little more to be grouped.
MAKERS: dict[str, tuple[Callable[[View], Section | None], float]] = {
    "hill": (hill.hill, 0.1),
    "tangent": (tangent.tangent, 0.3),
    "angle": (angle.angle, 0.3),
    "rates": (rates.rates, 0.45),
    "race": (race.race, 0.6),
    "starts": (starts.starts, 0.9),
}


def function_report(
    result: Optimum, language: str, window: Any, max_time: float | None, spent: float
) -> Report:
    """``spent`` is the time that the run took, which the pictures make up for by up to half their own."""
    words = Words(language, ascent=result.task.maximize)
    usual = FORMULA_SECONDS if result.task.formula else FUNCTION_SECONDS
    usual = usual._replace(aim=max(usual.aim - spent, usual.aim / 2))
    seconds = Allowance(max_time / 2, max_time) if max_time else usual
    guard = Guard(words)
    if result.task.constraints:
        from steepest.report.function.constraints import constrained_sections

        view, sections = None, constrained_sections(result, words, seconds, guard, window)  # type: ignore[arg-type]
    else:
        view, sections = draw_run(result, words, seconds, guard, window=window)
    return Report(_summary(result, view, words), sections + guard.sections(), words)


def draw_run(
    result: Optimum,
    words: Words,
    seconds: Allowance,
    guard: Guard,
    *,
    window: Any = None,
    wanted: Sequence[str] = PAGE_ORDER,
    numbers: Any = None,
) -> tuple[View | None, list[Section]]:
    """The sections that fit in the time, and one that names the rest. ``numbers`` is as in `View`."""
    if (result.task.lower == result.task.upper).all():
        return None, []
    terrain, view, made = Terrain(result, seconds), None, {}
    window = None if window is None else framing.read_window(terrain, window)
    failed = {*wanted}
    with guard(words("hill_title")):
        with suppress(OutOfTime):
            view = _view(result, terrain, window, words, scout="starts" in wanted)
            view.numbers = numbers
        failed.clear()
    for name, (make, share) in MAKERS.items():
        if view and name in wanted:
            with guard(words(f"{name}_title")), suppress(OutOfTime), terrain.share(share):
                made[name] = make(view)
    failed |= {name for name in wanted if words(f"{name}_title") in guard.failures}
    sections = [section for name in wanted if (section := made.get(name))]
    if omitted := [words(f"{name}_title") for name in wanted if name not in {*made, *failed}]:
        cost = number(terrain.call_seconds, 2)
        text = words(
            "omitted_text", seconds=cost, allowed=f"{seconds.limit:g}", names=words("semicolon").join(omitted)
        )
        sections.append(Section("omitted", words("omitted_title"), text))
    return view, sections


def _view(result: Optimum, terrain: Terrain, window: Any, words: Words, scout: bool) -> View:
    start = terrain.task.start
    with terrain.share(0.5):
        options = {"method": result.method, "learning_rate": result.learning_rate}
        run = reference = result if result.path else terrain.run(start, result.nit, **options)
        if result.method != "auto" or not result.success:
            with suppress(OutOfTime), terrain.share(0.25):
                reference = terrain.run(start, REFERENCE_STEPS)
        points = framing.landmarks(run, reference)
        plane = own = among = framing.framed(
            plane_through(points, terrain.lower, terrain.upper), terrain, points
        )
    others: list[Optimum] = []
    if window is not None:
        plane = own = among = replace(plane, window=np.where(np.isnan(window), plane.window, window))
    elif scout:
        with suppress(OutOfTime), terrain.share(0.2):
            if others := neighbours(terrain, plane, reference):
                ends = [run.w for run in others]
                among = framing.framed(
                    plane, terrain, np.array([*ends, reference.w if reference.success else start])
                )
                plane = framing.framed(plane, terrain, np.array([*ends, *points]))

    def relief_of(plane: Plane, share: float) -> Relief:
        with terrain.share(share):
            axes, marks = len(plane.window), [run.fun for run in others if plane.holds(run.w)]
            cells = terrain.affordable(FEWEST_SIDE[axes] ** axes, MOST_SIDE[axes] ** axes, calls=1)
            # An odd number, so that every other point still reaches both edges.
            return Relief(terrain, plane, (int(cells ** (1 / axes)) - 1) | 1, words, marks)

    relief = near_path = near_minima = relief_of(plane, 0.4)
    with suppress(OutOfTime):
        if run.nit and (own.widths < SMALL * plane.widths).all():
            near_path = relief_of(own, 0.2)
        elif (among.widths < SMALL * plane.widths).all():
            near_minima = relief_of(among, 0.2)
    positions = 2
    with suppress(OutOfTime), terrain.share(0.25):
        positions = terrain.affordable(positions, MOST_POSITIONS, calls=tangent.CALLS_A_STEP)
    minima, repeated = [reference] * reference.success + others, not np.array_equal(run.w, result.w)
    return View(terrain, run, reference, relief, near_path, near_minima, minima, positions, words, repeated)


def _summary(result: Optimum, view: View | None, words: Words) -> Summary:
    task, path = result.task, view.trace if view else result.path
    subject = words("subject", name=task.formula or f"f({words.listed(task.names)})")
    values = [path.fun[0], result.fun] if path and result.nit else []
    summary = verdict.summary(result, values, words, title=words("function_title"), subject=subject)
    findings = [summary.finding]
    if view and result.status is Status.STALLED and _on_plateau(view):
        findings.append(words("finding_plateau"))
        summary.advice = words("advice_plateau")
    # Other failures are mended by their own advice, from the same start.
    if view and (better := view.better) and (result.success or result.status is Status.STALLED):
        summary.advice = words("advice_better", value=number(better.fun, 6), place=view.place(better.w))
    if task.constraints and result.success:
        findings.append(words("finding_constrained"))
    if "e" in getattr(task.fun, "constants", ()) and task.formula:
        findings.append(words("constant_e"))
    summary.finding = words("space").join(findings)
    summary.facts = {
        words("start"): words.point(task.names, task.start),
        words("end"): view.place(result.w) if view else words.point(task.names, result.w),
        "f": number(result.fun, 6),
        words("steps"): f"{result.nit:,}",
        words("calls"): f"{result.nfev + (0 if task.jac is True else result.njev):,}",
        words("method"): result.method if isinstance(result.method, str) else type(result.method).__name__,
    }
    if isinstance(result.learning_rate, int | float):
        summary.facts[words("rate")] = number(result.learning_rate)
    return summary


def _on_plateau(view: View) -> bool:
    """Whether f is all but level round the end of the run, beside its changes in the picture."""
    plane, end = view.near_path.plane, view.run.w
    steps = AROUND * plane.widths[:, None] * plane.basis
    with suppress(OutOfTime), view.terrain.share(1):
        changes = view.terrain.heights([*(end + steps), *(end - steps)]) - view.run.fun
        return bool(
            np.abs(changes).max() <= LEVEL * max(np.ptp(r.reach) for r in (view.relief, view.near_minima))
        )
    return False
