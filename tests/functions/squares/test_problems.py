"""Whole sets of problems, whose answers come from elsewhere."""

import numpy as np
import pytest
from scipy import integrate, optimize

import steepest
from benchmarks.datasets import DATA
from benchmarks.problems import curves, generated, nist


@pytest.mark.skipif(not (DATA / "nist").exists(), reason="needs NIST's files")
def test_nist_parameters_and_deviations_have_four_digits():
    regressions = list(nist.regressions(DATA))
    assert len(regressions) == 54
    for case in regressions:
        result = steepest.least_squares(case.residuals, case.start)
        assert result.status is steepest.Status.MINIMUM, case.name
        assert result.x == pytest.approx(case.values, rel=1e-4, abs=0), case.name
        # Residuals of 1e-13 in values near 1 have three digits, and so have the deviations.
        digits = 1e-2 if case.squares < 1e-20 else 1e-4
        assert result.stderr() == pytest.approx(case.deviations, rel=digits, abs=0), case.name


@pytest.mark.parametrize("family", [generated.linear, generated.nonlinear])
def test_fits_in_wild_units_are_solved_from_lazy_starts(family):
    for fit in generated.fits(family, 200):
        result = steepest.least_squares(fit.residuals, fit.start)
        assert result.success and fit.solved(result.x), fit.name


@pytest.mark.parametrize("decades", [0, 9])
def test_curves_are_fitted_with_no_start(decades):
    for seed in range(2 * len(curves.CURVES)):
        curve = curves.curve(seed, decades)
        fit = steepest.curve_fit(curve.model, curve.x, curve.y)
        assert fit.success and fit.chi2 <= curve.least * (1 + 1e-6), curve.name


def test_a_rough_guess_takes_fewer_calls_than_scipy_makes():
    ratios = []
    for seed in range(3 * len(curves.CURVES)):
        curve = curves.curve(seed)
        theirs = optimize.least_squares(curve.residuals, curve.guess)
        ours = steepest.least_squares(curve.residuals, curve.guess)
        assert ours.success and ours.cost <= theirs.cost * (1 + 1e-6), curve.name
        ratios.append(ours.nfev / (theirs.nfev + theirs.njev * len(curve.guess)))
    assert np.exp(np.mean(np.log(ratios))) < 0.8


def test_a_broken_stick_ends_at_a_minimum_even_on_a_kink():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        t = np.sort(rng.uniform(0, 10, (15, 40, 400)[seed % 3]))
        y = 3 + 0.8 * np.maximum(t - 6, 0) + (0.1, 0.5)[seed % 2] * rng.standard_normal(len(t))
        fit = steepest.curve_fit(lambda t, a, b, knot: a + b * np.maximum(t - knot, 0), t, y, [2, 1, 5])
        knots = fit.x[2] + np.array([0, 1e-5, -1e-5, 1e-4, -1e-4])
        beside = [np.linalg.lstsq(np.c_[t * 0 + 1, np.maximum(t - knot, 0)], y)[1].sum() for knot in knots]
        assert fit.success and fit.chi2 <= min(beside) * (1 + 1e-6), seed


def test_rates_are_fitted_through_a_solver_at_its_default_tolerances():
    t, rates = np.linspace(0, 15, 40), np.array([1.1, 0.4, 0.1, 0.4])

    def populations(p, **tolerances):
        def change(_, z):
            return [p[0] * z[0] - p[1] * z[0] * z[1], p[2] * z[0] * z[1] - p[3] * z[1]]

        return integrate.solve_ivp(change, (0, 15), [10, 5], t_eval=t, **tolerances).y.ravel()

    seen = populations(rates, rtol=1e-10) + 0.3 * np.random.default_rng(0).standard_normal(80)
    result = steepest.least_squares(lambda p: populations(p) - seen, [1, 0.5, 0.12, 0.35])
    assert result.success and result.nfev < 150
    assert result.x == pytest.approx(rates, rel=0.05)
