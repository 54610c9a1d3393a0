"""Reports on functions, checked through their figures against closed forms."""

import math
import pickle
import re
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steepest

BOWL, START = "x^2 + 10*y^2", {"x": 3, "y": 1}
SECTIONS = ["hill", "starts", "rates", "tangent", "angle", "race"]


def explain(*args, **options):
    """With time enough for every picture on any machine."""
    return steepest.explain(*args, **{"max_time": 600} | options)


def section(report, name):
    return next(each for each in report.sections if each.name == name)


def named(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


@pytest.fixture(scope="module")
def bowl():
    return explain(BOWL, START)


@pytest.fixture(scope="module")
def peak():
    return explain(f"5 - ({BOWL})", START, maximize=True)


def test_a_formula_gets_every_section_in_under_8_megabytes(bowl, tmp_path):
    assert [each.name for each in bowl.sections] == SECTIONS
    bowl.save(tmp_path / "run.html")
    assert (tmp_path / "run.html").stat().st_size < 8e6


def test_each_figure_stands_alone_with_its_slider(bowl):
    for name in bowl.figures:
        assert bowl.figure(name).data
    hill = bowl.figures["hill"]
    assert len(hill.frames) == len(hill.layout.sliders[0].steps) == int(bowl.summary.facts["Steps"]) + 1
    assert named(hill.frames[-1], "This step").x[0] == pytest.approx(0, abs=1e-6)
    with pytest.raises(KeyError, match="hill"):
        bowl.figures["hills"]
    with pytest.raises(ValueError, match="last position"):
        bowl.figure("hill", step=999)


def test_the_stability_limit_is_two_over_the_greatest_curvature(bowl):
    rates = section(bowl, "rates")
    (slider,), comments = rates.sliders, rates.comment.options
    limit, label = slider.mark
    assert label == "2/L = 0.1" and slider.labels[limit] == "0.1"
    assert comments[0].startswith("Too small") and comments[slider.start].startswith("Good")
    assert [comment.startswith("Diverging") for comment in comments] == [
        k > limit for k in range(len(comments))
    ]
    path = bowl.figure("rate_path", rate=slider.labels.index("0.05")).data[1]
    assert (path.x[1], path.y[1]) == pytest.approx((2.7, 0))


@settings(max_examples=3)
@given(st.floats(0.1, 50), st.floats(-0.9, 0.9), st.floats(0.5, 4))
def test_measured_slopes_lie_on_the_cosine(a, lean, x):
    b = 2 * lean * math.sqrt(a)
    report = steepest.explain(f"{a}*x^2 + {b}*x*y + y^2", {"x": x, "y": -1})
    measured = named(report.figure("cosine"), "Measured")
    steepness = math.hypot(2 * a * x - b, b * x - 2)
    assert measured.y == pytest.approx(steepness * np.cos(np.radians(measured.x)), abs=1e-6 * steepness)


def test_the_surface_has_the_functions_heights(bowl):
    surface = bowl.figure("surface").data[0]
    assert surface.z == pytest.approx(surface.x**2 + 10 * surface.y[:, None] ** 2, abs=0.01)


def test_the_race_counts_each_methods_own_calls(bowl):
    trace = steepest.minimize(BOWL, START, method="gradient", trace=True).trace
    line = named(bowl.figure("race"), "gradient")
    assert line.x[:5] == pytest.approx(trace.calls[:5]) and line.y[:5] == pytest.approx(trace.fun[:5] / 19)


def test_ascent_reads_as_ascent(peak):
    text = re.search("<main>.*</main>", peak.html, re.DOTALL)[0]
    text += " ".join(comment for each in peak.sections for comment in getattr(each.comment, "options", ()))
    assert not re.findall(r"minim|descen|downhill|\bdrop|lowest|against the gradient|w − η", text)
    measured = named(peak.figure("cosine"), "Measured")
    assert measured.x[np.argmax(measured.y)] == 0
    assert named(peak.figure("tangent"), "Actual").y[0] > 0
    assert section(peak, "rates").sliders[0].mark[1] == "2/L = 0.1"


def test_basins_find_both_minima_and_the_verdict_names_the_better():
    report = explain("x^4 - 3*x^2 + x", {"x": 2})
    assert [row[2] for row in section(report, "starts").table.rows] == ["x = −1.3008", "x = 1.1309"]
    assert "x = −1.3008" in report.summary.advice


def test_many_variables_are_drawn_on_a_plane_through_the_start_and_the_end():
    report = explain(lambda w: np.arange(1, 5) @ (w - 1) ** 2, np.zeros(4))
    assert "one plane" in section(report, "hill").notes[0]
    path = named(report.figure("hill"), "Path")
    assert [path.x[0], path.y[0], path.x[-1], path.y[-1]] == pytest.approx([-2, 0, 0, 0], abs=1e-4)


def test_a_diverged_run_says_so_in_chinese_with_a_rate_that_works():
    result = steepest.minimize(BOWL, START, method="gradient", learning_rate=0.11)
    report = explain(result, language="zh")
    assert "发散" in report.summary.headline and f"{result.advised_rate:g}" in report.summary.advice
    rates = section(report, "rates")
    assert rates.comment.options[rates.sliders[0].start].startswith("发散")


def test_the_function_is_never_called_outside_its_bounds():
    seen = []

    def f(w):
        seen.append(w.copy())
        return (w[0] - 3) ** 2 + w[1] ** 2

    report = explain(steepest.minimize(f, [0.2, 0.8], bounds=[(0, 1), (-0.5, 1)]))
    assert [each.name for each in report.sections] == SECTIONS
    points = np.array([point for point in seen if point.dtype == float])
    assert (points >= [0, -0.5]).all() and (points <= 1).all()


def test_a_function_may_refuse_points_that_its_run_never_visited():
    def f(w):
        if w[0] < -0.2:
            raise ValueError("too far left")
        return (w[0] - 1) ** 2

    curve = explain(f, [2.0], window=(-1, 3)).figure("hill").data[0]
    assert (np.isnan(curve.y) == (curve.x < -0.2)).all()


def test_a_slow_function_gets_the_pictures_that_its_time_allows(monkeypatch):
    calls = []
    result = steepest.minimize(lambda w: calls.append(w) or w @ w, [3.0, 1.0])
    calls.clear()
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))  # Each call takes a second.
    report = steepest.explain(result, max_time=500)
    assert len(calls) <= 501  # The call that is under way when the time runs out is not cut short.
    assert report.sections[0].name == "hill" and "max_time" in section(report, "omitted").text


@pytest.mark.parametrize(
    ("function", "start", "options"),
    [
        ("x + y^2", {"x": 0, "y": 1}, {}),
        ("x^2 + y^2", {"x": 0, "y": 0}, {}),
        ("x^2 + y^2", {"x": 1, "y": 1}, {"bounds": {"x": (1, 1)}}),
        ("x*log(x)", None, {}),
        ("exp(x^2)", {"x": 2}, {"method": "gradient", "learning_rate": 1.0}),
        (lambda w: math.nan, [1.0, 2.0], {}),
        (lambda w: 7.0, [1.0], {}),
        (lambda w: w @ w, [1.0, 2.0], {"jac": lambda w: 2 * w + [0, 3]}),
    ],
)
def test_any_verdict_gets_a_page(function, start, options):
    report = steepest.explain(function, start, **options)
    assert report.summary.headline in report.html
    assert all(report.figure(name).data for name in report.figures)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((3,), {}, TypeError, "not int"),
        ((BOWL,), {"language": "fr"}, ValueError, "en, zh"),
        ((BOWL,), {"max_time": 0}, ValueError, "max_time"),
        ((BOWL,), {"window": {"z": (0, 1)}}, ValueError, "'z'"),
        ((BOWL,), {"window": {"x": (1, 0)}}, ValueError, "finite low"),
        ((steepest.minimize(BOWL),), {"method": "cg"}, TypeError, "method cannot"),
    ],
)
def test_bad_arguments_are_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        steepest.explain(*arguments, **options)


def test_methods_that_end_on_different_hills_are_each_judged_by_their_own():
    # Small steps climb the lower, gentler peak, whose curvature is about 4. A long step reaches the other.
    formula = "3*exp(-(x - 1)^2 - y^2) + 2*exp(-(x + 1)^2 - (y - 1)^2)"
    report = steepest.explain(formula, {"x": -1.8, "y": -0.2}, maximize=True, max_time=600)
    rates = section(report, "rates")
    assert report.figure("rate_sweep").layout.shapes[0].x0 == pytest.approx(2 / 4, rel=0.02)
    assert rates.comment.options[rates.sliders[0].start].startswith("Good")
    assert all(row[1] != "—" for row in section(report, "race").table.rows if "maximum" in row[3])


def test_the_window_shows_the_bowl_across_a_path_that_runs_along_one_axis():
    surface = explain("(x - 3.01)^2 + y^2", {"x": 3, "y": 1}).figure("surface").data[0]
    assert np.ptp(surface.x) > 0.2 * np.ptp(surface.y)


def test_optima_in_the_picture_get_the_colours_and_a_runaway_does_not_set_the_pace():
    # The hills rise without end to the right, and a long step can land on any of them.
    report = explain("sin(x)*cos(y) + 0.05*x", maximize=True)
    figure = report.figure("basins")
    (left, right), letters = figure.layout.xaxis.range, figure.data[-1]
    assert left < letters.x[0] < right
    assert next(row for row in section(report, "race").table.rows if row[0] == "auto")[1] != "—"


def test_an_unpickled_result_says_that_its_function_is_gone():
    result = pickle.loads(pickle.dumps(steepest.minimize(lambda w: w @ w, [1.0, 2.0])))
    with pytest.raises(ValueError, match="pickl"):
        steepest.explain(result)
