import math

import numpy as np
import pytest

from steepest import Status, curve_fit, curve_fit_many

T = np.linspace(0, 10, 30)
START = [4, 1.5, 0.5]


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def peak(x, a, mid, width):
    return a * np.exp(-0.5 * ((x - mid) / width) ** 2)


def decays(count, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.uniform([3, 1, 0], [7, 3, 2], (count, 3))
    return truth, decay(T, *truth.T[:, :, None]) + 0.05 * rng.standard_normal((count, len(T)))


@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": 0.05 + T / 100, "absolute_sigma": True}, {"bounds": (0, [5, 9, 9])}, {"fixed": {"c": 1}}],
)
def test_each_row_gets_what_a_single_fit_gives(options):
    _, Y = decays(40)
    fits = curve_fit_many(decay, T, Y, START, **options)
    for row, y in enumerate(Y):
        fit = curve_fit(decay, T, y, START, **options)
        assert fits.status[row] is fit.status and fits.verdict(row).variables == fit.variables
        assert fits.x[row] == pytest.approx(fit.x, rel=1e-6)
        assert fits.stderr()[row] == pytest.approx(fit.stderr(), rel=1e-4, nan_ok=True)


def test_the_model_is_called_for_many_curves_at_once_and_errors_cover():
    truth, Y = decays(4000)
    fits = curve_fit_many(decay, T, Y, START)
    assert fits.success.all() and fits.nfev < 400
    # Student's t for 27 degrees of freedom.
    assert np.mean(abs(fits.x - truth) < 2.052 * fits.stderr(), axis=0) == pytest.approx(0.95, abs=0.012)


def test_bad_curves_do_not_harm_the_rest():
    _, Y = decays(12)
    clean, spoilt = curve_fit_many(decay, T, Y, START), Y.copy()
    spoilt[0], spoilt[1, 3], spoilt[2], spoilt[3], spoilt[4] = np.nan, np.inf, 0.0, 1e200, 2 + T
    spoilt[5, 2:], spoilt[6, ::3] = np.nan, np.nan
    fits = curve_fit_many(decay, T, spoilt, START)
    assert np.array_equal(fits.x[7:], clean.x[7:]) and np.array_equal(fits.errors[7:], clean.errors[7:])
    lost, stalled = Status.NOT_FINITE, Status.STALLED
    assert fits.status[:7].tolist() == [lost, lost, Status.FLAT, lost, stalled, lost, Status.MINIMUM]
    assert "Not fitted" in fits.verdict(0).message and "tau" in fits.verdict(4).variables
    assert np.isnan(fits.stderr()[[0, 1, 3, 5]]).all()
    assert fits.stderr()[6] == pytest.approx(
        curve_fit(decay, T, spoilt[6], START, nan_policy="omit").stderr()
    )


def test_peaks_anywhere_are_found_with_no_start():
    rng, x = np.random.default_rng(0), np.linspace(0, 1000, 120)
    truth = rng.uniform([2, 100, 15], [5, 900, 40], (60, 3))
    fits = curve_fit_many(peak, x, peak(x, *truth.T[:, :, None]) + 0.05 * rng.standard_normal((60, 120)))
    assert fits.success.all() and fits.x == pytest.approx(truth, rel=0.1)


def test_an_image_keeps_its_shape_and_rows_may_have_their_own_x_sigma_and_start():
    truth, Y = decays(12)
    stretch = np.arange(1.0, 13).reshape(3, 4, 1)
    p0 = {"a": 4, "tau": 2 * stretch[..., 0], "c": 1}
    fits = curve_fit_many(decay, T * stretch, Y.reshape(3, 4, -1), p0, np.ones((3, 4, 30)) * stretch)
    assert fits.params["tau"] / stretch[..., 0] == pytest.approx(truth[:, 1].reshape(3, 4), rel=0.1)
    assert fits.verdict((2, 1)).status is Status.MINIMUM and "12  minimum" in fits.summary()


@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, tau, c: decay(t, a, math.exp(math.log(tau)), c),
        lambda t, a, tau, c: a * np.exp(-t / tau) / np.exp(-t / tau).max() * tau / np.max(tau) + c,
    ],
    ids=["fails on columns", "mixes its rows"],
)
def test_a_model_for_one_curve_at_a_time_still_gives_the_right_answer(model):
    _, Y = decays(5)
    with pytest.warns(RuntimeWarning, match="one curve at a time"):
        fits = curve_fit_many(model, T, Y, START)
    assert fits.x == pytest.approx(curve_fit_many(decay, T, Y, START).x, rel=1e-5)


def test_a_file_on_disk_is_fitted_with_a_bar(tmp_path, capsys):
    _, Y = decays(2000)
    np.save(tmp_path / "Y.npy", Y.astype("f4"))
    fits = curve_fit_many(
        "a*exp(-t/tau) + c", T, np.load(tmp_path / "Y.npy", mmap_mode="r"), START, progress=True
    )
    assert fits.success.all() and "of 2,000 curves" in capsys.readouterr().err


def test_ctrl_c_keeps_the_curves_that_are_done():
    calls = iter(range(10**6))

    def model(*point):
        if next(calls) == 60:
            raise KeyboardInterrupt
        return decay(*point)

    fits = curve_fit_many(model, T, decays(5000)[1], START)
    assert set(fits.status) == {Status.MINIMUM, Status.STOPPED}


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"Y": T}, "a row for each curve"),
        ({"Y": np.ones((30, 4))}, "transpose"),
        ({"x": T[:2], "Y": np.ones((4, 2))}, "more parameters"),
        ({"x": T * np.nan}, "x holds NaN"),
        ({"sigma": -T}, "sigma must be above 0"),
        ({"sigma": np.ones(4)}, "sigma has the shape"),
        ({"p0": np.ones((5, 3))}, "p0 has the shape"),
    ],
)
def test_bad_input_gets_its_cause(changed, message):
    with pytest.raises(ValueError, match=message):
        curve_fit_many(**{"f": decay, "x": T, "Y": np.ones((4, 30)), "p0": START} | changed)
