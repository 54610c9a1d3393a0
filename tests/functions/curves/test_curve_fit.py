import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from steepest import Status, curve_fit, maximize, minimize

T = np.linspace(0, 10, 50)
TRUTH, START = np.array([5, 2, 1.0]), [4, 1.5, 0.5]
SIGMA = np.linspace(0.02, 0.1, 50)
COVARIANCE = np.outer(SIGMA, SIGMA) * 0.5 ** abs(np.arange(50) - np.arange(50)[:, None])


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def line(t, a, b):
    return a + b * t


Y = decay(T, *TRUTH) + 0.05 * np.random.default_rng(0).standard_normal(50)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("sigma", [None, 0.05, SIGMA, COVARIANCE], ids=["none", "number", "vector", "matrix"])
@pytest.mark.parametrize("p0", [None, START])
def test_popt_and_pcov_are_scipys(p0, sigma, absolute):
    popt, pcov = curve_fit(decay, T, Y, p0, sigma, absolute)
    expected = optimize.curve_fit(decay, T, Y, START, sigma, absolute, ftol=1e-14, xtol=1e-14)
    assert popt == pytest.approx(expected[0], rel=1e-5) and pcov == pytest.approx(expected[1], rel=1e-3)


def test_scipys_other_forms_work():
    popt = curve_fit(decay, T, Y, START)[0]
    assert curve_fit(decay, list(T), list(Y), bounds=(0, [9, 9, 9]), maxfev=5000)[0] == pytest.approx(
        popt, rel=1e-5
    )
    assert curve_fit(lambda t, *p: decay(t, *p), pd.Series(T), pd.Series(Y), START)[0] == pytest.approx(popt)
    assert curve_fit(decay, T, Y, START, full_output=True)[2]["fvec"] == pytest.approx(decay(T, *popt) - Y)
    grid = np.meshgrid(T[:5], T[:4])
    plane = curve_fit(lambda xy, a, b: a * xy[0] + b * xy[1], grid, 2 * grid[0] + 3 * grid[1])
    assert plane.x == pytest.approx([2, 3])


def test_unpacking_does_not_hide_a_verdict():
    with pytest.raises(RuntimeError, match="Unfinished"):
        _, _ = curve_fit(decay, T, Y, START, maxfev=5)
    with pytest.warns(RuntimeWarning, match="does not determine a and b"):
        _, _ = curve_fit(lambda t, a, b: (a + b) * t, T, Y)


def test_parameters_are_named_and_can_be_fixed():
    fit = curve_fit(decay, T, Y, {"tau": 3}, fixed={"c": 1})
    popt, pcov = optimize.curve_fit(lambda t, a, tau: decay(t, a, tau, 1), T, Y, [4, 2])
    assert fit.params == pytest.approx({"a": popt[0], "tau": popt[1], "c": 1}, rel=1e-5)
    assert fit.cov == pytest.approx(np.pad(pcov, (0, 1)), rel=1e-3) and fit.dof == 48
    assert curve_fit(decay, T, Y, [4, 2, 1], fixed="c").x == pytest.approx(fit.x, rel=1e-5)
    assert "(fixed)" in fit.summary()


def test_a_formula_takes_named_columns():
    fit = curve_fit("top * exp(-{time (s)} / tau) + c", {"time (s)": T, "unused": "text"}, Y)
    assert list(fit.params) == ["top", "tau", "c"]
    assert fit.x == pytest.approx(curve_fit("a*exp(-t/tau) + c", T, Y).x, rel=1e-5)
    assert (
        pickle.loads(pickle.dumps(fit)).band({"time (s)": [1.0]}).stderr
        == fit.band({"time (s)": [1.0]}).stderr
    )


def test_a_lines_statistics_and_bands_are_those_of_weighted_regression():
    fit, new = curve_fit(line, T, Y, sigma=SIGMA), np.array([-1.0, 5, 20])
    peer = sm.WLS(Y, sm.add_constant(T), SIGMA**-2).fit()
    bands = peer.get_prediction(sm.add_constant(new), weights=0.07**-2)
    assert np.array([*fit.intervals().values()]) == pytest.approx(peer.conf_int())
    assert np.array([*fit.profile().values()]) == pytest.approx(peer.conf_int(), rel=1e-4)
    assert np.transpose(fit.band(new)[2:]) == pytest.approx(bands.conf_int())
    assert np.transpose(fit.band(new, kind="prediction", sigma=0.07)[2:]) == pytest.approx(
        bands.conf_int(obs=True)
    )
    assert fit.statistics()["r_squared"] == pytest.approx(peer.rsquared)
    assert fit.reduced_chi2 == pytest.approx(peer.scale)
    with pytest.raises(ValueError, match="needs sigma"):
        fit.band(new, kind="prediction")


def test_robust_errors_are_hubers():
    y = line(T, 1, 2) + np.random.default_rng(2).standard_t(2, 50)
    peer = sm.RLM(y, sm.add_constant(T)).fit()
    fit = curve_fit(line, T, y, loss="huber", f_scale=1.345 * peer.scale)
    assert fit.x == pytest.approx(peer.params, rel=1e-4) and fit.stderr() == pytest.approx(peer.bse, rel=1e-3)


def test_a_derived_quantity_has_the_error_of_the_fit_in_that_parameter():
    fit, other = (
        curve_fit(decay, T, Y),
        curve_fit(lambda t, a, area, c: decay(t, a, area / a, c), T, Y, [5, 10, 1]),
    )
    for quantity in "a * tau", lambda tau, a: a * tau, lambda p: p[0] * p[1]:
        assert fit.derived(quantity)[:2] == pytest.approx((other.x[1], other.stderr()[1]), rel=1e-4)
    with pytest.raises(ValueError, match="uses k"):
        fit.derived("1 / k")


def test_a_profile_interval_is_the_same_in_any_parameters():
    y = decay(T, *TRUTH) + np.random.default_rng(3).standard_normal(50)
    low, high = curve_fit(decay, T, y, START).profile("tau")["tau"]
    rate = curve_fit(lambda t, a, k, c: decay(t, a, 1 / k, c), T, y, [4, 0.5, 1]).profile("k")["k"]
    assert (1 / high, 1 / low) == pytest.approx(rate, rel=1e-4)


def test_a_profile_is_open_or_stops_at_a_bound_where_the_data_allow_that():
    t = np.linspace(0, 1, 12)
    y = t / (4 + t) + 0.02 * np.cos(9 * np.arange(12))
    low, high = curve_fit(lambda t, top, half: top * t / (half + t), t, y, [1, 4]).profile("half")["half"]
    assert 0 < low < 4 and high == np.inf
    assert curve_fit(line, t, y, bounds={"a": (0, None)}).profile("a")["a"][0] == 0


def test_a_likelihoods_profile_is_the_likelihood_ratio_interval():
    def rise(rate):
        return 3 * np.log(3 / rate) - 3 + rate - stats.chi2.ppf(0.9, 1) / 2

    expected = optimize.brentq(rise, 0.01, 3), optimize.brentq(rise, 3, 30)
    result = maximize("3*ln(rate) - rate - (other - rate)^2", {"rate": 1, "other": 1})
    assert result.profile("likelihood", names="rate", level=0.9)["rate"] == pytest.approx(expected, rel=1e-4)
    squares = minimize(lambda p: np.sum((decay(T, *p) - Y) ** 2), START).profile("squares", 50)
    assert np.array([*squares.values()]) == pytest.approx(
        np.array([*curve_fit(decay, T, Y).profile().values()]), rel=1e-5
    )


def test_intervals_and_bands_cover_the_truth_95_times_in_100():
    rng, t, covered = np.random.default_rng(0), np.linspace(0, 10, 12), []
    for _ in range(1000):
        fit = curve_fit(decay, t, decay(t, *TRUTH) + 0.1 * rng.standard_normal(12), START)
        at_3 = decay(3, *TRUTH)
        checks = [*zip(TRUTH, fit.intervals().values(), strict=True), (10, fit.derived("a*tau")[2:])]
        checks += [
            (at_3, fit.band(3.0)[2:]),
            (at_3 + 0.1 * rng.standard_normal(), fit.band(3.0, kind="prediction")[2:]),
        ]
        covered.append([low <= truth <= high for truth, (low, high) in checks])
    # Three standard errors of the simulation.
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.021)


def test_points_with_nan_can_be_left_out():
    y, t = np.where(np.arange(50) == 4, np.nan, Y), np.where(np.arange(50) == 9, np.nan, T)
    kept = np.isfinite(t + y)
    fit = curve_fit(decay, t, y, START, COVARIANCE, nan_policy="omit")
    assert fit.cov == pytest.approx(
        curve_fit(decay, T[kept], Y[kept], START, COVARIANCE[np.ix_(kept, kept)]).cov
    )


def test_as_many_points_as_parameters_leave_no_errors():
    fit = curve_fit(line, [0, 1], [1, 3])
    assert (
        fit.status is Status.MINIMUM and np.isnan(fit.stderr()).all() and "noise is unknown" in fit.summary()
    )


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"ydata": np.where(T[7] == T, np.nan, Y)}, "ydata holds NaN at index 7. Pass nan_policy"),
        ({"xdata": np.where(T[2] == T, np.inf, T)}, "xdata holds infinity at index 2"),
        ({"ydata": Y[:40]}, r"shape \(50,\), but ydata has 40 points"),
        ({"ydata": []}, "empty"),
        ({"ydata": Y + 1j}, "real numbers"),
        ({"xdata": T[:2], "ydata": Y[:2]}, r"more parameters to fit \(3\) than points \(2\)"),
        ({"sigma": SIGMA * (T[3] != T)}, "sigma must be above 0, but it is 0.0 at index 3"),
        ({"sigma": SIGMA * np.nan}, "sigma must be above 0"),
        ({"sigma": SIGMA[:9]}, r"sigma has the shape \(9,\)"),
        ({"sigma": np.ones((50, 50))}, "not positive definite"),
        ({"sigma": np.triu(COVARIANCE)}, "not symmetric"),
        ({"p0": [1, 2]}, "p0 has 2 values, but f has 3 parameters after x: a, tau and c"),
        ({"p0": [1, np.nan, 2]}, "tau is nan"),
        ({"p0": {"k": 1}}, "no parameter 'k'"),
        ({"fixed": "c"}, "needs one value"),
        ({"f": lambda t, *p: t}, "Give p0"),
    ],
)
def test_bad_input_gets_its_cause(changed, message):
    with pytest.raises((ValueError, TypeError), match=message):
        curve_fit(**{"f": decay, "xdata": T, "ydata": Y} | changed)


@pytest.mark.parametrize("loss", ["huber", "soft_l1"])
@pytest.mark.parametrize("f_scale", [0.1, 0.01])
def test_robust_intervals_cover_even_if_most_points_count_as_outliers(loss, f_scale):
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        fit = curve_fit(
            decay, T, decay(T, 100, 2, 20) + rng.standard_normal(50), [100, 2, 20], loss=loss, f_scale=f_scale
        )
        covered.append(fit.success and fit.intervals()["tau"][0] < 2 < fit.intervals()["tau"][1])
    assert np.mean(covered) >= 0.88 and "f_scale" in fit.message


def test_a_loss_that_has_given_up_on_most_points_gives_no_errors():
    fit = curve_fit(decay, T, Y, START, loss="cauchy", f_scale=1e-3)
    assert np.isnan(fit.stderr()).all() and "there are no errors" in fit.message


def test_the_profile_along_a_level_valley_ends_only_at_bounds():
    fit = curve_fit("a*exp(-(t - t0)/tau) + c", T, Y, bounds={"a": (0, None)})
    assert fit.profile(["a", "t0"]) == {"a": (0, np.inf), "t0": (-np.inf, np.inf)}


@pytest.mark.parametrize("smoothed", [False, True])
def test_many_points_are_approached_on_a_sample_only_if_the_model_allows(smoothed):
    t, sizes = np.linspace(0, 3e-3, 30_000), []

    def model(t, a, tau, c):
        sizes.append(len(t))
        return np.convolve(decay(t, a, tau, c), np.ones(9) / 9, "same") if smoothed else decay(t, a, tau, c)

    y = model(t, 5, 1e-3, 1) + 0.1 * np.random.default_rng(0).standard_normal(len(t))
    fit = curve_fit(model, t, y, [4, 2e-3, 0.5] if smoothed else None)
    assert fit.nfev == len(sizes) - 1 and sizes.count(len(t)) < (40 if smoothed else 16)
    assert sum(size < len(t) for size in sizes) == 1 or not smoothed
    assert fit.x == pytest.approx(optimize.curve_fit(model, t, y, [5, 1e-3, 1])[0], rel=1e-6)
