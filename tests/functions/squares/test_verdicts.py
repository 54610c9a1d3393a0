"""Each kind of end gets its own verdict."""

import numpy as np
import pytest
from numpy import exp

from steepest import Status, curve_fit, least_squares

T = np.linspace(0, 10, 50)
NOISE = np.random.default_rng(0).standard_normal(50)
Y = 5 * exp(-T / 2) + 1 + 0.05 * NOISE


def decay(t, a, tau, c):
    return a * exp(-t / tau) + c


def slopes(t, a, tau, c):
    return np.c_[exp(-t / tau), a * t / tau**2 * exp(-t / tau), np.ones(len(t))]


def peak(x, a, mid, width):
    return a * exp(-0.5 * ((x - mid) / width) ** 2)


MINIMA = {
    "a start on a maximum": (lambda p: [p[0], 1 - p[0] ** 2], [0], 0.75),
    "a slope of zero at the minimum": (lambda p: p**2 + 1, [1], 1),
    "a double root at zero": (lambda p: p**2, [1], 0),
    "a double root": (lambda p: (p - 1) ** 2, [3], 0),
    "a kink": (lambda p: [abs(p[0] - 2) + 1, p[1] - p[0]], [1, 5], 1),
    "a tiny start": (lambda p: [np.sinh(p[0]) - 1, p[1] - 2], [1e-25, 1], 0),
    "a false plateau": (lambda p: p[0] * exp(p[1] * 5 * T) - 30 * exp(-0.5 * T), [1, 0.6], 0),
    "a singular root": (
        lambda p: [p[0] + 10 * p[1], p[2] - p[3], (p[1] - 2 * p[2]) ** 2, (p[0] - p[3]) ** 2],
        [3, -1, 0, 1],
        0,
    ),
    "Freudenstein and Roth's singular Jacobian": (
        lambda p: [p[0] - 13 + ((5 - p[1]) * p[1] - 2) * p[1], p[0] - 29 + ((p[1] + 1) * p[1] - 14) * p[1]],
        [0.5, -2],
        48.98425368,
    ),
}


@pytest.mark.parametrize("name", MINIMA)
def test_a_hard_minimum_is_reached_and_confirmed(name):
    fun, start, least = MINIMA[name]
    result = least_squares(fun, start)
    assert result.status is Status.MINIMUM
    assert 2 * result.cost == pytest.approx(least, rel=1e-8, abs=1e-24)


NO_MINIMUM = {
    "residuals that only underflow": (lambda p: exp(-p), [0], Status.STALLED),
    "a tail": (lambda p: 1 + exp(-p), [0], Status.STALLED),
    "a slow tail": (lambda p: 1 + 1 / p**2, [1], Status.STALLED),
    "a constant": (lambda p: [1, 2], [1, 2], Status.STALLED),
    "never finite": (lambda p: p * np.nan, [1, 2], Status.NOT_FINITE),
    "the edge of the domain": (lambda p: np.sqrt(p) + 1, [1], Status.NOT_FINITE),
}


@pytest.mark.parametrize("name", NO_MINIMUM)
def test_what_is_no_minimum_is_no_success(name):
    fun, start, status = NO_MINIMUM[name]
    assert least_squares(fun, start).status is status


@pytest.mark.parametrize("y", [2 + T + 0.01 * T**2, 2 + T])
def test_a_decay_that_runs_off_towards_a_line_is_no_success(y):
    fit = curve_fit(decay, T, y, [-2, 3, 1.5], bounds={"tau": (0, None)})
    assert fit.status is Status.STALLED and "tau" in fit.variables


def test_a_decay_that_shrinks_to_a_spike_is_no_success():
    fit = curve_fit(decay, T, np.r_[5, -0.01, np.zeros(48)], [2, 3, 1.5])
    assert fit.status is Status.STALLED and fit.variables == ("tau",)


FLAT = {
    "a product": (lambda t, a, b, tau, c: decay(t, a * b, tau, c), [2, 3, 1.5, 0.5], ("a", "b")),
    "a product from zeros": (lambda t, a, b, tau, c: decay(t, a * b, tau, c), [0, 0, 1.5, 0.5], ("a", "b")),
    "a sum": (lambda t, a, b, tau, c: decay(t, a + b, tau, c), [2, 3, 1.5, 0.5], ("a", "b")),
    "an exponent": (lambda t, a, b, tau, c: decay(t, a * exp(b), tau, c), [2, 0.3, 1.5, 0.5], ("a", "b")),
    "a circle": (lambda t, a, b, tau, c: decay(t, np.hypot(a, b), tau, c), [3, 2, 1.5, 0.5], ("a", "b")),
    "unused": (lambda t, a, b, tau, c: decay(t, a, tau, c), [2, 3, 1.5, 0.5], ("b",)),
}


@pytest.mark.parametrize("name", FLAT)
def test_parameters_that_are_not_determined_are_named_and_the_others_keep_their_errors(name):
    model, start, named = FLAT[name]
    fit, plain = curve_fit(model, T, Y, start), curve_fit(decay, T, Y, [4, 1.5, 0.5])
    assert fit.status is Status.FLAT and fit.variables == named
    assert np.isnan(fit.stderr()).tolist() == [name in named for name in fit.params]
    assert fit.stderr()[2:] == pytest.approx(plain.stderr()[1:], rel=1e-4)
    assert fit.band().stderr == pytest.approx(plain.band().stderr, rel=1e-4)
    assert np.isnan(fit.derived("b").stderr) and "not determined" in fit.summary()


def test_a_peak_that_starts_between_two_leaves_the_saddle():
    x = np.linspace(-5, 5, 51)
    fit = curve_fit(lambda x, a, mid: peak(x, a, mid, 1), x, peak(x, 1, 2, 1) + peak(x, 1, -2, 1), [0.7, 0])
    assert fit.success and abs(fit.x[1]) == pytest.approx(1.915, abs=1e-3)


def test_a_corner_where_nothing_has_a_slope_is_left():
    result = least_squares(lambda p: [p.prod() - 1], [0, 0, 0], bounds=(0, np.inf))
    assert result.status is Status.FLAT and result.x.prod() == pytest.approx(1)
    assert "more variables (3) than residuals (1)" in result.message


@pytest.mark.parametrize("start", [None, [2, 1.7e9 + 45, 12]])
def test_a_peak_in_epoch_seconds_has_the_errors_of_the_centred_fit(start):
    y = peak(10 * T, 3, 50, 9) + 0.05 * NOISE
    far, near = curve_fit(peak, 1.7e9 + 10 * T, y, start), curve_fit(peak, 10 * T, y, [2, 45, 12])
    assert far.x - [0, 1.7e9, 0] == pytest.approx(near.x, rel=1e-4)
    assert far.stderr() == pytest.approx(near.stderr(), rel=1e-3)


def test_growth_in_years_has_the_errors_of_the_centred_fit():
    years = np.arange(1970.0, 2020)
    y = 3 * exp(0.03 * (years - 1970)) * (1 + 0.02 * NOISE)
    far, near = (curve_fit(lambda t, a, b: a * exp(b * t), t, y) for t in (years, years - 1970))
    assert far.stderr()[1] == pytest.approx(near.stderr()[1], rel=1e-4)
    assert far.derived("a * exp(1970 * b)").stderr == pytest.approx(near.stderr()[0], rel=1e-3)


@pytest.mark.parametrize("kind", ["float32", "random"])
def test_noise_in_the_model_costs_no_more_than_its_size(kind):
    rng = np.random.default_rng(1)

    def model(t, *p):
        if kind == "float32":
            return decay(t.astype("f4"), *np.float32(p))
        return decay(t, *p) + 1e-5 * rng.standard_normal(len(t))

    fit, clean = curve_fit(model, T, Y, [4, 1.5, 0.5]), curve_fit(decay, T, Y, [4, 1.5, 0.5])
    assert fit.success and (abs(fit.x - clean.x) < 0.1 * clean.stderr()).all()
    assert fit.stderr() == pytest.approx(clean.stderr(), rel=1e-2)


@pytest.mark.parametrize("factor", [1.2, -1, 0])
def test_a_wrong_jacobian_is_named(factor):
    fit = curve_fit(decay, T, Y, [4, 1.5, 0.5], jac=lambda *point: slopes(*point) * [1, factor, 1])
    assert fit.status is Status.WRONG_GRADIENT and fit.variables == ("tau",)


def test_a_right_jacobian_saves_calls():
    given, measured = curve_fit(decay, T, Y, [4, 1.5, 0.5], jac=slopes), curve_fit(decay, T, Y, [4, 1.5, 0.5])
    assert given.x == pytest.approx(measured.x, rel=1e-5) and given.nfev < measured.nfev / 2


def test_a_width_keeps_the_sign_of_its_start():
    for seed in range(20):
        x = 10.0 ** (seed % 7 - 3) * T
        fit = curve_fit(peak, x, peak(T, 3, 2 + seed / 4, 0.7) + 0.05 * NOISE)
        assert fit.success and fit.params["width"] > 0
        assert fit.predict() == pytest.approx(peak(x, *fit.x)) and abs(fit.grad * fit.x).max() < 1e-2


@pytest.mark.parametrize("height", [1e-9, 1e-3, 1e3, 1e9])
@pytest.mark.parametrize("name", ["a product", "a sum", "an exponent", "unused"])
def test_a_level_valley_is_flat_from_a_lazy_start_too(name, height):
    model, _, named = FLAT[name]
    fit = curve_fit(model, T / 3000, height * Y)
    assert fit.status is Status.FLAT and fit.variables == named
    assert fit.chi2 == pytest.approx(height**2 * curve_fit(decay, T, Y).chi2, rel=1e-6, abs=0)


def test_a_model_that_rounds_to_float32_gets_the_true_minimum_or_no_success():
    successes = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        t, height = T * 10 ** rng.uniform(-9, 9), 10 ** rng.uniform(-9, 9)
        truth = [height, t[-1] * rng.uniform(0.1, 0.4), height * rng.uniform(-1, 1)]
        y = decay(t, *truth) + 0.02 * height * rng.standard_normal(50)
        fit = curve_fit(lambda t, a, tau, c: decay(t, a, tau, c).astype("f4"), t, y)
        if fit.success:
            best, successes = curve_fit(decay, t, y, truth), successes + 1
            assert fit.chi2 < best.chi2 * (1 + 1e-4) and fit.stderr() / best.stderr() == pytest.approx(
                1, abs=0.02
            )
    assert successes >= 38


@pytest.mark.parametrize("start", [None, [0, 1, 3.25]])
def test_a_jump_is_not_taken_for_a_slope(start):
    t = np.linspace(0, 5, 40)
    fit = curve_fit(lambda t, a, b, at: np.where(t < at, a, b), t, (t > 3.3) + 0.05 * np.sin(99 * t), start)
    assert fit.variables == ("at",) and np.isnan(fit.stderr()).tolist() == [False, False, True]


def test_squares_that_underflow_are_no_exact_fit():
    assert curve_fit(decay, T, 1e-170 * Y).status is Status.NOT_FINITE


def test_dates_that_outrun_a_float_are_pointed_out():
    years = np.arange(2000.0, 2021)
    fit = curve_fit("a*exp(k*x)", years, np.exp(0.2 * (years - 2000)) * (1 + 0.01 * np.sin(99 * years)))
    assert not fit.success and "subtract their middle" in fit.message
