import numpy as np
import pytest

from steepest import curve_fit, explain

pytestmark = pytest.mark.filterwarnings("error::steepest.report.guard.DrawingWarning")

T = np.linspace(0, 10, 50)
Y = 5 * np.exp(-T / 2) + 1 + 0.05 * np.random.default_rng(0).standard_normal(50)


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def test_the_curve_moves_from_the_start_to_the_fit():
    fit = curve_fit(decay, T, Y, [4, 1.5, 0.5])
    report = explain(fit)
    for step, point in (0, [4, 1.5, 0.5]), (-1, fit.x):
        drawn = report.figure("curve", step=step).data[1]
        assert drawn.y == pytest.approx(decay(np.array(drawn.x), *point))
    assert report.figure("residuals").data[0].y == pytest.approx(Y - fit.predict())


def test_the_bands_are_the_fits():
    fit = curve_fit(decay, T, Y)
    for drawn, kind in zip(explain(fit).figure("band").data, ("prediction", "confidence"), strict=False):
        half = len(drawn.x) // 2
        assert drawn.y[:half] == pytest.approx(fit.band(np.array(drawn.x[:half]), kind=kind).upper)


def test_a_wrong_shape_is_pointed_out():
    comments = [explain(curve_fit(curve, T, Y)).sections[-1].comment for curve in (decay, "a + b*t")]
    assert "no more than chance" in comments[0] and "misses some of the shape" in comments[1]


FITS = {
    "a function of its own data alone": lambda: curve_fit(lambda _, *p: decay(T, *p), T, Y, [4, 2, 1]),
    "several inputs": lambda: curve_fit("a*exp(-t/tau) + c*z", {"t": T, "z": 1 + T / 99}, Y),
    "flat": lambda: curve_fit("a*b*exp(-t/tau) + c", T, Y, fixed={"c": 1}, sigma=1 + T, absolute_sigma=True),
    "stalled": lambda: curve_fit(decay, T, 2 + T),
    "not finite": lambda: curve_fit(lambda t, a: t * np.nan, T, Y),
    "exact": lambda: curve_fit("a + b*t", [0, 1], [1, 3]),
    "gaps": lambda: curve_fit(decay, T, np.where(T == 0, np.nan, Y), nan_policy="omit", loss="huber"),
}


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", FITS)
def test_every_kind_of_fit_gets_a_page(name, language):
    fit = FITS[name]()
    report = explain(fit, language=language)
    assert report.summary.success is fit.success and "</html>" in report.html
    assert len(report.sections) == (3 if fit.success else 2 * np.isfinite(fit.cost))


def test_a_columns_name_stays_text():
    name = "<img src=x onerror=alert(1)>"
    assert name not in explain(curve_fit(f"a*exp(-{{{name}}}/tau) + c", {name: T}, Y)).html
