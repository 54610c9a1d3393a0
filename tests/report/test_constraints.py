"""The page of a run under constraints shows the region and the multipliers that the run had."""

import numpy as np
import pytest

import steepest

pytestmark = pytest.mark.filterwarnings("error::steepest.report.guard.DrawingWarning")


def sections(result):
    return {section.name: section for section in steepest.explain(result).sections}


def test_the_shade_covers_what_is_ruled_out_and_the_arrows_line_up():
    page = sections(steepest.maximize("x*y", {"x": 1, "y": 0.3}, constraints="x + 2*y <= 8"))
    traces = page["region"].charts[0].traces
    shade = traces[1]
    x, y = np.meshgrid(shade["x"], shade["y"])
    clear = abs(x + 2 * y - 8) > 1e-3
    assert ((shade["z"] > 0) == (x + 2 * y > 8))[clear].all()
    named = {trace.get("name"): trace for trace in traces}
    normal = np.diff([named["normal at the end"][axis] for axis in "xy"]).ravel()
    uphill = np.diff([named["uphill"][axis].options[-1] for axis in "xy"]).ravel()
    assert uphill / np.linalg.norm(uphill) == pytest.approx(normal / np.linalg.norm(normal), abs=1e-6)
    angles = page["balance"].charts[0].traces[0]["y"]
    assert angles[0] > 5 and angles[-1] < 1e-3
    assert page["multipliers"].table.rows == [["x + 2*y <= 8", "binds", "0", "2"]]


def test_a_row_that_is_missed_is_not_said_to_bind():
    page = sections(steepest.minimize("x^2 + y^2", constraints=["x + y >= 3", "x + y <= 1"]))
    assert ["x + y >= 3", "missed", "−2", "—"] in page["multipliers"].table.rows


@pytest.mark.parametrize("count", [1, 3, 30])
def test_any_number_of_variables_is_drawn(count):
    ball = {"type": "ineq", "fun": lambda w: 1 - w @ w}
    page = sections(steepest.minimize(np.sum, np.linspace(0.1, 0.9, count), constraints=ball))
    assert page["region"].charts and page["balance"].charts[0].traces[0]["y"][-1] < 1e-3
