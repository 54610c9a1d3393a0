"""The report on a fitted curve: how it moved to the data, its bands, and what it leaves over."""

from contextlib import suppress
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.curves.curve_fit import CurveFit
from steepest.functions.curves.data import columns_of
from steepest.functions.curves.guesses import neighbours_agree
from steepest.functions.curves.model import CurveFormula, has_columns
from steepest.functions.curves.summary import span
from steepest.report import drawing as draw
from steepest.report.choice import Choice, Slider
from steepest.report.guard import Guard
from steepest.report.page import Report
from steepest.report.section import Chart, Section, Spec, Table
from steepest.report.verdict import summary
from steepest.report.words import Words, number

MOST_DOTS, MOST_FRAMES, CURVE_POINTS, BINS = 2000, 30, 400, 30
# An input is drawn on a logarithmic axis if half its values crowd into this share of its range.
CROWDED = 0.08


class Picture:
    """The data and the curve along one axis: the input if there is just one, and else the fitted value."""

    def __init__(self, fit: CurveFit, words: Words, target: str) -> None:
        self.fit, self.words, self.target = fit, words, draw.label(target)
        curve, columns = fit.curve, fit.curve.columns()
        self.shown = np.sort(np.random.default_rng(0).permutation(len(curve.y))[:MOST_DOTS])
        self.single = len(columns) == 1
        self.x = columns[0] if self.single else self.at_data(fit.predict())
        name = curve.f.inputs[0] if isinstance(curve.f, CurveFormula) else "x"
        crowded = self.single and np.median(self.x) - self.x.min() < CROWDED * np.ptp(self.x)
        scale = draw.log_scale(self.x) if crowded else {}
        self.axis = draw.axis(draw.label(name) if self.single else words("curve_fitted"), **scale)
        self.order = self.shown[self.x[self.shown].argsort()]
        self.grid, self.where = self.x[self.order], None
        # A function may work only on its own data, and is then drawn through those points.
        with suppress(Exception):
            grid = (np.geomspace if scale else np.linspace)(self.x.min(), self.x.max(), CURVE_POINTS)
            where = {name: grid} if has_columns(curve.x) else grid
            if self.single and len(columns_of(curve.f, fit.predict(where), CURVE_POINTS)) == 1:
                self.grid, self.where = grid, where

    def at_data(self, values: Any) -> Vector:
        curve = self.fit.curve
        values = np.broadcast_to(np.ravel(values), curve.count)
        return values if curve.kept is None else values[curve.kept]

    def along(self, values: Any) -> Vector:
        """Values at ``where``, in the order of the grid."""
        return self.at_data(values)[self.order] if self.where is None else np.asarray(values, dtype=float)

    def curve(self, w: Vector) -> Vector:
        values = self.along(self.fit.curve.f(self.fit.curve.x if self.where is None else self.where, *w))
        # A curve far off the picture is cut, so that its numbers stay short and finite.
        low, high = draw.span(self.fit.curve.y, 10.0)
        return values.clip(low, high)

    def dots(self, values: Vector, name: str = "", bars: bool = False) -> Spec:
        size, weights = 8 if len(self.shown) < 200 else 5, self.fit.curve.weights
        trace = draw.dots(self.x[self.shown], values[self.shown], draw.BLUE, name, size=size, opacity=0.75)
        if bars and weights and self.fit.problem.absolute and len(self.shown) < 200:
            trace["error_y"] = {
                "array": weights.sigma[self.shown],
                "color": draw.SKY,
                "thickness": 1,
                "width": 0,
            }
        return trace

    def layout(self, *more: Vector) -> Spec:
        return draw.layout(
            self.axis, draw.axis(self.target, range=draw.span(np.concatenate([self.fit.curve.y, *more])))
        )


def curve_report(fit: CurveFit, words: Words, target: str = "y") -> Report:
    guard, sections, f = Guard(words), [], fit.curve.f
    with np.errstate(all="ignore"):
        for name, section in ("moving", moving), ("band", bands), ("residuals", residuals):
            with guard(words(f"curve_{name}_title")):
                if np.isfinite(fit.cost) and (fit.success or section is not bands):
                    sections.append(section(Picture(fit, words, target)))
    subject = f"{target} = {f.text}" if isinstance(f, CurveFormula) else getattr(f, "__name__", "f")
    top = summary(
        fit,
        fit.path.fun.tolist(),
        words,
        title=words("curve_title"),
        subject=subject,
        kind="curve",
        measure="curve_loss" if fit.problem.loss else "curve_squares",
    )
    top.facts = {words("curve_points"): f"{len(fit.fun):,}", words("curve_steps"): f"{fit.nit:,}"}
    if fit.success:
        statistics = fit.statistics()
        top.facts |= {"R²": number(statistics["r_squared"]), words("curve_reduced"): number(fit.reduced_chi2)}
    return Report(top, [*sections, *guard.sections()], words)


def moving(picture: Picture) -> Section:
    fit, words, path = picture.fit, picture.words, picture.fit.path
    steps = draw.spaced(len(path.x), MOST_FRAMES).tolist()
    points = [*path.x[steps[:-1]], fit.w]
    curves = Choice("step", [picture.curve(w) for w in points])
    now = draw.line(picture.grid, curves, draw.VERMILION, words("curve_now"))
    if not picture.single:
        now = draw.dots(picture.grid, curves, draw.VERMILION, words("curve_now"), size=5, symbol="diamond")
    data = picture.dots(fit.curve.y, words("curve_data"), bars=True)
    loss = words("curve_loss" if fit.problem.loss else "curve_squares")
    axes = draw.counting_axis(words("step"), len(path.fun)), draw.axis(loss, **draw.log_scale(path.fun))
    descent = draw.layout(
        *axes, showlegend=False, shapes=Choice("step", [[draw.upright(step)] for step in steps])
    )
    charts = [
        Chart("curve", words("curve_chart"), [data, now], picture.layout()),
        Chart("squares", loss, [draw.curve(np.arange(len(path.fun)), path.fun, draw.BLUE)], descent),
    ]
    readings = {loss: Choice("step", [number(path.fun[step], 6) for step in steps])}
    readings[words("curve_parameters")] = Choice("step", [words.point(fit.task.names, w) for w in points])
    notes = [words("curve_several")] * (not picture.single)
    notes += [words("curve_thinned", count=f"{MOST_DOTS:,}")] * (len(fit.fun) > MOST_DOTS)
    slider = Slider("step", words("step"), [*map(str, steps)], len(steps) - 1, plays=True)
    return Section(
        "moving",
        words("curve_moving_title"),
        words("curve_moving_text"),
        charts,
        [slider],
        readings,
        notes=notes,
    )


def bands(picture: Picture) -> Section:
    fit, words, weights = picture.fit, picture.words, picture.fit.curve.weights
    sigma = float(np.median(weights.sigma)) if weights else 1.0
    traces, outline, ends = [], np.concatenate([picture.grid, picture.grid[::-1]]), []
    for kind, strength in ("prediction", 0.15), ("confidence", 0.45):
        lower, upper = map(picture.along, fit.band(picture.where, kind=kind, sigma=sigma)[2:])
        colour, name = draw.tint(draw.VERMILION, strength), words(f"curve_{kind}")
        edge = draw.line(outline, np.concatenate([upper, lower[::-1]]), colour, name, width=0)
        traces.append(edge | {"fill": "toself", "fillcolor": colour, "hoverinfo": "skip"})
        ends += [lower.clip(*draw.span(fit.curve.y, 0.5)), upper.clip(*draw.span(fit.curve.y, 0.5))]
    traces.append(picture.dots(fit.curve.y, words("curve_data"), bars=True))
    traces.append(draw.line(picture.grid, picture.curve(fit.w), draw.VERMILION, words("curve_fitted")))
    rows = []
    for name, value, error, interval, cause in zip(
        fit.task.names, fit.w, fit.stderr(), fit.intervals().values(), fit.causes, strict=True
    ):
        known = not cause and np.isfinite(error)
        why = words(f"curve_{(cause or 'not determined').replace(' ', '_')}")
        shown = span(*interval).replace("-", "−").replace(" to ", " … ") if known else why
        rows.append([name, number(value, 8), number(error, 3) if known else "—", shown])
    header = [words(f"curve_{key}") for key in ("parameter", "estimate", "error", "interval")]
    return Section(
        "band",
        words("curve_band_title"),
        words("curve_band_text"),
        [Chart("band", words("curve_chart_band"), traces, picture.layout(*ends))],
        table=Table(header, rows),
        notes=[words("curve_median_sigma")] * bool(weights and np.ptp(weights.sigma)),
    )


def residuals(picture: Picture) -> Section:
    fit, words = picture.fit, picture.words
    r, name = -fit.fun, words("curve_scaled_residual" if fit.curve.weights else "curve_residual")
    along = draw.layout(
        picture.axis, draw.axis(name, zeroline=True, zerolinecolor=draw.INK), showlegend=False
    )
    counts, edges = np.histogram(r, min(BINS, max(len(r) // 4, 3)))
    bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "marker": {"color": draw.SKY}}
    spread = draw.layout(draw.axis(name), draw.axis(words("curve_points")), showlegend=False, bargap=0.05)
    charts = [
        Chart("residuals", words("curve_chart_residuals"), [picture.dots(r)], along),
        Chart("spread", words("curve_chart_spread"), [bars], spread),
    ]
    patterned = r.any() and neighbours_agree(r[None, picture.x.argsort()]).item()
    comment = words("curve_pattern" if patterned else "curve_no_pattern")
    return Section(
        "residuals", words("curve_residuals_title"), words("curve_residuals_text"), charts, comment=comment
    )
