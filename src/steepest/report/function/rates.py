"""The learning rate: plain gradient steps at rates from too small to diverging."""

from typing import NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.api.minima import group
from steepest.functions.api.result import Optimum
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider, both
from steepest.report.function.framing import ran_away
from steepest.report.function.terrain import path_of
from steepest.report.function.view import View
from steepest.report.section import Chart, Section
from steepest.report.words import number

# Rates as multiples of the limit 2/L. The last ones are tried only until a run diverges.
CRAWLING = (0.002, 0.005, 0.01, 0.02, 0.05)
MULTIPLES = (*CRAWLING, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2)
FURTHER = (3, 5, 10, 30, 100, 1000)
MOST_STEPS, FEWEST_STEPS = 50, 10
FINISHING_STEPS = 200
# Curvature is measured over this share of the window.
CURVATURE_REACH = 1e-5
# A rate is good if it gains at least this share of the digits that the best one gains.
GOOD_SHARE = 0.5
# Where even the best rate leaves this share of the drop, none is called good.
SLOW = 0.01
# Less than this share of the drop is lost in rounding.
FLOOR = 1e-15
HEIGHT = 380


class Trial(NamedTuple):
    rate: float
    path: Vector
    values: Vector
    blew_up: bool


def rates(view: View) -> Section | None:
    """None where the function has no curvature to set a limit by."""
    words, run = view.words, view.run
    steps = view.terrain.affordable(FEWEST_STEPS, MOST_STEPS, steps=len(MULTIPLES) // 2)
    curvature, goal = _destination(view, steps)
    if not 0 < curvature < np.inf:
        return None
    # Four digits are all that the measurement has, and keep the rates round where L is.
    limit = float(f"{2 / curvature:.4g}")
    own = run.learning_rate if run.method == "gradient" and not callable(run.learning_rate) else None
    chosen = {float(f"{multiple * limit:.4g}") for multiple in MULTIPLES} | ({own} if own else set())
    trials = [_trial(view, rate, steps) for rate in sorted(chosen)]
    for multiple in FURTHER:
        if not trials[-1].blew_up and multiple * limit > trials[-1].rate:
            trials.append(_trial(view, multiple * limit, steps))
    left = _shares_left(view, trials, goal)
    every = [trial.rate for trial in trials]
    stable = left[: every.index(limit)]
    best = int(np.median(np.flatnonzero(stable == stable.min())))
    labels = [words("yours", rate=rate) if rate == own else number(rate) for rate in every]
    mark = every.index(limit), f"2/L = {number(limit)}"
    kinds = [
        _kind(trial, limit, share, every[best], left[best]) for trial, share in zip(trials, left, strict=True)
    ]
    return Section(
        "rates",
        words("rates_title"),
        words("rates_text", curvature=curvature, limit=limit),
        [_path(view, trials), _values(view, trials, steps), _sweep(view, every, left, limit, steps)],
        [Slider("rate", f"{words('rate')} η", labels, every.index(own) if own else best, mark=mark)],
        {
            words("of_limit"): Choice("rate", [number(rate / limit, 3) for rate in every]),
            words("last_value"): Choice("rate", [number(trial.values[-1], 6) for trial in trials]),
        },
        Choice("rate", [words(f"rate_{kind}") for kind in kinds]),
        notes=[words("rates_note", steps=steps)],
    )


def _destination(view: View, steps: int) -> tuple[float, Optimum]:
    """L, and the minimum that small steps head for, which need not be where the default method ends."""
    terrain, start, goal = view.terrain, view.trace.x[0], view.reference
    reach = CURVATURE_REACH * view.plane.widths.min()
    at_start = terrain.curvature(start, reach)

    def greatest(goal: Optimum) -> float:
        return max(at_start, terrain.curvature(goal.w, reach) if goal.success else 0)

    if 0 < (curvature := greatest(goal)) < np.inf:
        cautious = terrain.run(start, steps, method="gradient", learning_rate=1 / curvature, tol=0)
        other = terrain.run(cautious.w, FINISHING_STEPS)
        if len(group([goal, other])) > int(goal.success):
            return greatest(other), other
    return curvature, goal


def _trial(view: View, rate: float, steps: int) -> Trial:
    run = view.terrain.run(view.trace.x[0], steps, method="gradient", learning_rate=rate, tol=0)
    points, values = path_of(run).x, path_of(run).fun
    worse = view.terrain.sign * (values[-1] - values[0]) > 1e-6 * max(abs(values[0]), np.ptp(values))
    blew_up, seen = bool(worse or ran_away(run)), view.plane.holds(points)
    # Once it has left for good, a path would only streak across the map.
    drawn = np.flatnonzero(seen).max(initial=0) + 2 if blew_up else len(values)
    return Trial(rate, view.relief.place(points[:drawn], values[:drawn]), values, blew_up)


def _shares_left(view: View, trials: list[Trial], goal: Optimum) -> Vector:
    """How much of the way to the best value is left after each trial; 1 is none of it gone."""
    sign = view.terrain.sign
    start, ends = sign * view.trace.fun[0], sign * np.array([trial.values[-1] for trial in trials])
    best = sign * goal.fun if goal.success else ends.min()
    shares = np.maximum(np.abs(ends - best) / (abs(start - best) or 1), FLOOR)
    return np.where([trial.blew_up for trial in trials], np.maximum(shares, 1), shares)


def _kind(trial: Trial, limit: float, left: float, best_rate: float, best_left: float) -> str:
    if trial.blew_up:
        return "diverging"
    if trial.rate >= limit:
        tail = np.diff(trial.values[len(trial.values) // 2 :]) * np.sign(trial.values[0] - trial.values[-1])
        steady = (tail <= 1e-12 * np.ptp(trial.values)).all() and left <= best_left
        return "lucky" if steady else "restless"
    # A millionth is as good as done, however much further the best rate gets.
    if left <= max(best_left**GOOD_SHARE if best_left < SLOW else 1.1 * best_left, 1e-6):
        return "good" if best_left < SLOW else "slow"
    return "small" if trial.rate < best_rate else "large"


def _path(view: View, trials: list[Trial]) -> Chart:
    x, y = trials[0].path[:, :1]
    start = draw.dots(x, y, draw.YELLOW, **draw.NOW)
    traces = [view.relief.ground(), draw.path(*both("rate", [trial.path for trial in trials])), start]
    return Chart("rate_path", view.words("chart_rate_path"), traces, view.relief.layout(), HEIGHT)


def _values(view: View, trials: list[Trial], steps: int) -> Chart:
    """One scale for all rates, with room on the wrong side of the start for a run that turns back."""
    start, sign = view.trace.fun[0], view.terrain.sign
    best = sign * min(
        (sign * trial.values).min() for trial in trials if trial is trials[0] or not trial.blew_up
    )
    reach = draw.span([best, start + 0.6 * (start - best)], 0.04)
    values = Choice("rate", [np.clip(trial.values, *draw.span(reach, 100)) for trial in trials])
    frame = draw.layout(draw.axis(view.words("step"), range=[-1, steps + 1]), draw.axis("f", range=reach))
    return Chart(
        "rate_values",
        view.words("chart_rate_values"),
        [draw.path(np.arange(steps + 1), values)],
        frame,
        HEIGHT,
    )


def _sweep(view: View, every: list[float], left: Vector, limit: float, steps: int) -> Chart:
    words, shown = view.words, np.minimum(left, max(1 / left.min(), 10) ** 0.3)
    here = Choice("rate", [[rate] for rate in every]), Choice("rate", [[share] for share in shown])
    traces = [
        draw.curve(every, shown, draw.BLUE) | {"meta": "rate", "customdata": list(range(len(every)))},
        draw.dots(*here, draw.YELLOW, **draw.NOW) | {"hoverinfo": "skip"},
    ]
    tag = {
        "x": np.log10(limit),
        "y": 1,
        "yref": "paper",
        "text": "2/L",
        "xanchor": "right",
        "showarrow": False,
    }
    frame = draw.layout(
        draw.axis(f"{words('rate')} η", type="log", dtick=1),
        draw.axis(words("share_left"), **draw.log_scale(shown)),
        shapes=[draw.upright(limit, draw.VERMILION)],
        annotations=[tag | {"font": {"color": draw.VERMILION}}],
    )
    return Chart("rate_sweep", words("chart_rate_sweep", steps=steps), traces, frame, HEIGHT)
