"""What a function's page says, checked against direct computation."""

import re
import time

import numpy as np
import pytest
from numpy.polynomial import Polynomial

import steepest

WELL, ROSENBROCK = "x^4 - 3*x^2 + x", "(1 - x)^2 + 100*(y - x^2)^2"
HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"


def explain(*args, **options):
    """With time enough for every picture on any machine."""
    report = steepest.explain(*args, max_time=600, **options)
    return report, {section.name: section for section in report.sections}


def numbers(text):
    return [float(each.replace("−", "-")) for each in re.findall(r"−?\d[\d.]*(?:e−?\d+)?(?<!\.)", text)]


def minima(sections):
    return np.array(sorted(numbers(row[2]) for row in sections["starts"].table.rows))


def window(report):
    frame = report.figure("hill").layout
    return np.array([frame.xaxis.range, frame.yaxis.range])


class Problem:
    """A polynomial of one well or two along each of one or two axes, which are turned by an angle."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.names = "xy"[: 1 + seed % 2]
        self.parts = [self._polynomial(rng) for _ in self.names]
        cos, sin = np.cos(angle := rng.choice([0, rng.uniform(0, 3)])), np.sin(angle)
        self.turn = np.array([[cos, sin], [-sin, cos]]) if seed % 2 else np.eye(1)
        along = [
            " + ".join(f"({c})*{name}" for c, name in zip(row, self.names, strict=True)) for row in self.turn
        ]
        self.formula = " + ".join(
            f"({c})*({u})^{power}"
            for part, u in zip(self.parts, along, strict=True)
            for power, c in enumerate(part.coef)
            if c
        )
        bottoms = [
            [root.real for root in part.deriv().roots() if not root.imag and part.deriv(2)(root.real) > 0]
            for part in self.parts
        ]
        self.minima = np.stack(np.meshgrid(*bottoms), axis=-1).reshape(-1, len(self.names)) @ self.turn
        # Anywhere, beside a minimum, or in line with one.
        offset = rng.uniform(-3, 3, len(self.names)) * rng.choice([1, 0.02])
        self.start = self.minima[0] + offset * [1, rng.integers(2)][: len(self.names)]

    @staticmethod
    def _polynomial(rng):
        if rng.random() < 0.3:
            return Polynomial([0, rng.uniform(-2, 2), 10 ** rng.uniform(-0.5, 1.3)])
        return Polynomial([0, rng.uniform(-1.5, 1.5), -rng.uniform(1, 4), 0, rng.uniform(0.5, 2)])

    def derivatives(self, w, order):
        return np.array([part.deriv(order)(u) for part, u in zip(self.parts, self.turn @ w, strict=True)])

    def descend(self, rate, steps):
        path = [self.start]
        with np.errstate(all="ignore"):
            while len(path) <= steps and np.isfinite(path[-1]).all():
                path.append(path[-1] - rate * self.derivatives(path[-1], 1) @ self.turn)
        return np.array(path)


@pytest.mark.parametrize("seed", range(16))
def test_each_claim_holds_for_a_generated_formula(seed):
    problem = Problem(seed)
    report, sections = explain(problem.formula, dict(zip(problem.names, problem.start, strict=True)))
    size, rates = len(problem.names), sections["rates"]

    listed = minima(sections)
    assert len(listed) == len(problem.minima)
    assert all(np.abs(listed - each).max(axis=1).min() < 1e-3 for each in problem.minima)
    assert ("the same one" in sections["starts"].comment) == (len(listed) == 1)

    sides = window(report)[:size]
    assert ((sides[:, 0] < listed) & (listed < sides[:, 1])).all()
    assert np.ptp(sides).max() < 100 and np.diff(sides).max() < 20 * np.diff(sides).min()

    curvature, limit = numbers(rates.text.split("Here")[1])[::2]
    goal = problem.descend(limit / 4, 5000)[-1]
    expected = max(problem.derivatives(w, 2).max() for w in (problem.start, goal))
    assert curvature == pytest.approx(expected, rel=1e-3 if "L =" in rates.text else 0.4)

    for label, comment in zip(rates.sliders[0].labels, rates.comment.options, strict=True):
        path = problem.descend(numbers(label)[0], 500)
        gone = not np.abs(path[-1]).max() < 1e6
        still = not gone and np.abs(path[-1] - path[-2]).max() < 1e-4
        assert comment.startswith("Diverging") == gone, (label, comment)
        if "settles at" in comment:
            assert still and path[-1] == pytest.approx(numbers(comment)[:size], abs=1e-2)
            assert path[-1] != pytest.approx(goal, abs=1e-2)
        elif "settles on the same" in comment:
            assert still and path[-1] == pytest.approx(goal, abs=1e-2)
        elif "bounces" in comment:
            assert not still, (label, comment)
        elif "Good" in comment or "Too small" in comment:
            assert (
                np.linalg.norm(problem.minima - path[-1], axis=1).min()
                <= np.linalg.norm(goal - path[-1]) + 1e-6
            )


def test_a_formula_with_no_start_gets_one_that_arrives():
    report, _ = explain("x*exp(-x^2-y^2)", maximize=True)
    assert report.summary.success and numbers(report.summary.facts["f"]) == [0.428882]


def test_a_run_that_stalls_on_a_plateau_is_told_so_and_where_the_top_is():
    report, _ = explain("x*exp(-x^2-y^2)", {"x": -30, "y": 20}, maximize=True)
    assert not report.summary.success and "plateau" in report.summary.finding
    assert "0.428882" in report.summary.advice and "kinks" not in report.summary.advice


@pytest.mark.parametrize("start", [-1.8, -1.3, 0.2, 1.13, 2, 100])
def test_a_double_well_is_drawn_as_two_from_any_start(start):
    _, sections = explain(WELL, {"x": start})
    assert minima(sections).ravel().tolist() == [-1.3008, 1.1309] and not sections["starts"].comment


def test_a_short_path_gets_a_close_up_beside_all_four_minima():
    report, sections = explain(HIMMELBLAU, {"x": -3, "y": 3})
    assert len(minima(sections)) == 4 and np.diff(window(report)).min() > 7
    assert np.ptp(report.figure("hill_close").layout.xaxis.range) < 1


def test_a_rate_past_the_limit_may_settle_in_either_well():
    _, sections = explain(WELL, {"x": -1.8})
    said = dict(zip(sections["rates"].sliders[0].labels, sections["rates"].comment.options, strict=True))
    assert "settles on the same minimum" in said["0.1217"] and "settles at x = 1.1309" in said["0.1825"]


@pytest.mark.parametrize(
    ("formula", "start", "ratio"),
    [
        ("x^2 + 10*y^2", (3, 0), 1),
        ("x^2 + 10*y^2", (3, 1e-30), 1),
        ("x^2 + y^2 + 1", (1e-20, 0), 1),
        ("x^2 + 1e-12*y^2", (3, 0), 1e6),
    ],
)
def test_a_path_along_one_axis_still_shows_the_bowl(formula, start, ratio):
    across, up = np.diff(window(explain(formula, dict(zip("xy", start, strict=True)))[0])).ravel()
    assert across > 1 and 0.1 < up / across / ratio < 10


def test_a_run_that_blows_up_leaves_the_picture_along_its_own_first_step():
    report, sections = explain(ROSENBROCK, {"x": -1.2, "y": 1}, method="gradient", learning_rate=0.11)
    path = report.figure("hill").data[1]
    drawn = np.column_stack([path.x, path.y])
    assert drawn[~np.isnan(path.x)] == pytest.approx(
        np.array([[-1.2, 1], [-1.2 + 0.11 * 215.6, 1 + 0.11 * 88]])
    )
    readings = sections["angle"].readings
    for step, steepness in enumerate(readings["Steepness ‖∇f‖"].options):
        assert numbers(readings["Measured slope"].options[step].options[0]) == pytest.approx(
            numbers(steepness), rel=2e-3
        )


@pytest.mark.parametrize("formula", ["abs(x) + abs(y)", "abs(x - 1)^1.5 + y^2", "x^2 + abs(y - x)"])
def test_a_kink_has_no_greatest_curvature(formula):
    rates = explain(formula)[1]["rates"]
    assert "L =" not in rates.text and "L ≈" not in rates.text and rates.sliders[0].mark is None


def test_a_bowl_has_its_exact_curvature_however_short_the_time(monkeypatch):
    calls = []
    result = steepest.minimize(lambda w: calls.append(w) or w**2 @ [9, 10], [3.0, 1.0])
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))  # Each call takes a second.
    reports = (steepest.explain(result, max_time=seconds) for seconds in (2_000, 5_000, 20_000))
    texts = [each.text for report in reports for each in report.sections if each.name == "rates"]
    assert texts and all("L = 20," in text for text in texts)


def test_a_curvature_from_too_few_directions_is_marked_as_an_estimate(monkeypatch):
    monkeypatch.setattr("steepest.report.function.curvature.MOST_DIRECTIONS", 4)
    curvatures = np.linspace(2, 20, 12)
    report = steepest.explain(lambda w: (curvatures @ w**2 / 2, curvatures * w), np.ones(12), jac=True)
    assert "L ≈" in next(each.text for each in report.sections if each.name == "rates")


def test_a_smooth_function_has_its_curvature_however_narrow_its_bend():
    assert "L = 1e6," in explain("sqrt(1 + (1000*x)^2)", {"x": 1})[1]["rates"].text


def test_steps_too_short_to_move_a_variable_are_not_said_to_settle():
    rates = explain("(a/2e6 - 1)^2 + (b*1e4 - 0.5)^2", {"a": 1e6, "b": 1e-3})[1]["rates"]
    assert rates.comment.options[0].startswith("Too small")
    assert not any("settles" in comment for comment in rates.comment.options)


def test_a_constant_added_to_f_hides_no_difference_between_its_values():
    report, sections = explain("1e6 + (x^2 - 1)^2 + 0.3*x", {"x": 2})
    heights = [numbers(row[1])[0] - 1e6 for row in sections["starts"].table.rows]
    assert heights == pytest.approx([-0.305, 0.294], abs=0.01) and "1e6" not in report.summary.finding
    assert "valley" not in explain("1e9 + (x^2 - 1)^2 + 0.3*x", {"x": 2})[1]["starts"].comment


def test_every_method_that_crosses_the_line_has_its_calls_counted():
    assert all(row[1] != "—" for row in explain("x^4", {"x": 1})[1]["race"].table.rows)


def test_a_valley_of_minima_is_not_called_one_point():
    report, sections = explain("(x + y)^2")
    assert "valley of minima" in sections["starts"].comment
    ends = report.figure("basins").data[-2]
    assert np.ptp(ends.x) > 0.1 and ends.x + ends.y == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (ROSENBROCK, {}),
        (ROSENBROCK, {"max_iter": 5}),
        ("abs(x) + abs(y)", {}),
        ("x^4 + y^2", {"method": "adam", "max_iter": 30}),
    ],
)
def test_the_last_step_has_one_set_of_numbers(formula, options):
    report, sections = explain(formula, {"x": -1.2, "y": 1}, **options)
    hill, angle = (
        {k: v.options[-1] for k, v in sections[name].readings.items()} for name in ("hill", "angle")
    )
    assert (hill["Position"], hill["f"]) == (report.summary.facts["End"], report.summary.facts["f"])
    assert angle["Steepness ‖∇f‖"] == hill["Steepness ‖∇f‖"] and angle["Angle of the step taken"] == "—"
    assert all(row[1] == "—" for row in sections["race"].table.rows if row[3] == "unfinished")


def test_no_method_finishes_a_race_that_has_no_minimum():
    assert all(
        row[1] == "—" for row in explain("exp(x)", {"x": 1})[1]["race"].table.rows if row[3] != "minimum"
    )


def test_the_page_says_when_e_is_the_constant():
    assert "e is read as the constant" in explain("(a-1)^2 + (e-2)^2")[0].summary.finding
    summary = explain("(a-1)^2 + (e-2)^2", bounds={"e": (0, 5)})[0].summary
    assert "constant" not in summary.finding and summary.facts["End"] == "a = 1, e = 2"


def test_a_function_that_fails_in_a_picture_keeps_its_run():
    def fragile(w):
        if w[0] < 0.5:
            raise RuntimeError("the solver inside gave up")
        return (w[0] - 1) ** 2

    result = steepest.minimize(fragile, [1.2])
    with pytest.warns(UserWarning, match="gave up"):
        report = steepest.explain(result, window=(0, 2))
    assert report.summary.success and "gave up" in report.html and "max_time" not in report.html
