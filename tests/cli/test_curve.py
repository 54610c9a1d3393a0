import io
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from scipy import optimize

from steepest import curve_fit

T = np.linspace(0, 3e-3, 40)
SIGMA = np.linspace(2, 6, 40)
Y = 900 * np.exp(-T / 1e-3) + 40 + SIGMA * np.random.default_rng(0).standard_normal(40)
CURVE = "a*exp(-t/tau) + c"
FIT = ("fit", "decay.csv", "--target", "y", "--curve", CURVE)


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


@pytest.fixture(autouse=True)
def table(steepest):
    frame = pl.DataFrame({"t": T, "y": Y, "error": SIGMA, "weight": 7 / SIGMA**2})
    # A column that the curve does not use may hold anything.
    frame = frame.with_columns(
        pl.Series("who", ["12..5" if i == 3 else f"{i}.5" for i in range(39)] + ["ann@x.org"])
    )
    frame.write_csv("decay.csv")
    return frame


def column(content, key):
    return [row[key] for row in content["parameters"].values()]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ((), {}),
        (("--sigma", "error"), {"sigma": SIGMA, "absolute_sigma": True}),
        (("--weights", "weight"), {"sigma": SIGMA}),
    ],
)
def test_a_curve_is_fitted_with_no_start(steepest, options, arguments):
    content = steepest(*FIT, *options, "--json").json
    popt, pcov = optimize.curve_fit(decay, T, Y, [900, 1e-3, 40], **arguments)
    assert content["success"] and list(content["parameters"]) == ["a", "tau", "c"]
    assert column(content, "value") == pytest.approx(popt, rel=1e-5)
    assert column(content, "stderr") == pytest.approx(np.sqrt(pcov.diagonal()), rel=1e-3)


def test_the_options_reach_the_fit(steepest):
    options = "--start", "tau=0.002", "--bounds", "a=:880", "--fixed", "c=40", "--loss", "huber:5"
    content = steepest(*FIT, *options, "--derive", "half=tau*ln(2)", "--profile", "--json").json
    fit = curve_fit(
        decay, T, Y, {"tau": 0.002}, bounds={"a": (None, 880)}, fixed={"c": 40}, loss="huber", f_scale=5
    )
    assert content["status"] == "minimum on a bound" and column(content, "value") == pytest.approx(fit.x)
    assert content["derived"]["half"]["stderr"] == pytest.approx(fit.stderr()[1] * np.log(2), rel=1e-4)
    assert content["profile"]["tau"] == pytest.approx(fit.profile()["tau"], rel=1e-4)


def test_a_saved_curve_shows_and_predicts_with_its_bands(steepest):
    printed = steepest(*FIT, "--sigma", "error", "--save", "curve.steepest").out
    shown = steepest("show", "curve.steepest").out
    assert shown.startswith(printed) and "ann@" not in shown
    assert b"ann@" not in zipfile.ZipFile("curve.steepest").read("model.json")
    pl.DataFrame({"id": ["007", "008"], "error": [3.0, 3.0], "T": [5e-3, None]}).write_csv("new.csv")
    fit = curve_fit(decay, T, Y, sigma=SIGMA, absolute_sigma=True)
    for kind in "confidence", "prediction":
        run = steepest("predict", "curve.steepest", "new.csv", "--id", "id", "--interval", kind)
        first, second = pl.read_csv(io.StringIO(run.out), schema_overrides={"id": pl.String}).rows()
        band = fit.band(5e-3, kind=kind, sigma=3)
        assert first[1:] == pytest.approx((band.value, band.lower, band.upper), rel=1e-5)
        assert second == ("008", None, None, None) and "empty in 1 row" in run.err


def test_a_file_as_people_save_it_gives_the_same_curve(steepest, table):
    clean = steepest(*FIT, "--json").json
    odd = pl.concat([table, table.head(1).with_columns(y=None)], how="vertical_relaxed").rename(
        {"t": "time (s)"}
    )
    odd.write_csv("odd.csv", separator=";", decimal_comma=True)
    run = steepest("fit", "odd.csv", "--target", "Y", "--curve", "a*exp(-{time (s)}/tau) + c", "--json")
    assert column(run.json, "value") == pytest.approx(column(clean, "value")) and "Left out 1 row" in run.err


def test_a_large_table_with_two_inputs_is_fitted(steepest):
    x, z, noise = np.random.default_rng(0).uniform(0, 1, (3, 20_000))
    pl.DataFrame(
        {"x": 1e3 * x, "z": z, "y": 4 * np.exp(-(((x - 0.6) / 0.1) ** 2)) + z + 0.1 * noise}
    ).write_csv("big.csv")
    curve = "a*exp(-((x - mid)/width)^2) + b*z + c"
    content = steepest(
        "fit", "big.csv", "--target", "y", "--curve", curve, "--json", "--report", "page.html"
    ).json
    assert column(content, "value") == pytest.approx([4, 600, 100, 1, 0.05], rel=0.02)


def test_no_success_exits_with_1_and_is_said_again_in_predicting(steepest):
    pl.DataFrame({"t": T, "y": 2 + T}).write_csv("decay.csv")
    run = steepest(*FIT, "--save", "curve.steepest", "--report", "page.html")
    assert run.code == 1 and "plateau" in run.out and "not determined" in run.out
    assert "no success" in steepest("predict", "curve.steepest", "decay.csv").err
    assert steepest("predict", "curve.steepest", "decay.csv", "--interval", "confidence").code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--curve", "a*x + b"), "uses no data"),
        (("--curve", "2*t"), "no parameter"),
        (("--curve", "a*y*t"), "uses the target"),
        (("--curve", "a*{nothing}"), "no column 'nothing'"),
        (("--curve", "a*t +"), "Cannot read"),
        (("--start", "k=1"), "no parameter 'k'"),
        (("--sigma", "t"), "'t' is 0 in data row 1"),
        (("--loss", "huber"), "such as huber:0.5"),
        (("--penalty", "l1"), "--penalty is for linear models"),
    ],
)
def test_bad_input_gets_its_cause(steepest, options, message):
    run = steepest(*FIT, *options)
    assert run.code == 2 and message in run.err


def test_an_option_for_curves_needs_one(steepest):
    assert "--curve" in steepest("fit", "decay.csv", "--target", "y", "--start", "a=1").err


@pytest.mark.parametrize("damage", [{"curve": "__import__('os')"}, {"parameters": ["a"]}, {"statistics": 3}])
def test_a_damaged_file_is_refused(steepest, damage):
    steepest(*FIT, "--save", "curve.steepest")
    with zipfile.ZipFile("curve.steepest") as whole, zipfile.ZipFile("damaged.steepest", "w") as damaged:
        for name in whole.namelist():
            content = whole.read(name)
            damaged.writestr(
                name, json.dumps(json.loads(content) | damage) if name == "model.json" else content
            )
    run = steepest("predict", "damaged.steepest", "decay.csv")
    assert run.code == 2 and "damaged" in run.err


def test_open_intervals_are_printed_and_saved(steepest):
    options = "--curve", "a*b*exp(-t/tau) + c", "--derive", "ab=a*b", "--derive", "a", "--profile"
    run = steepest(*FIT, *options, "--save", "curve.steepest")
    assert run.code == 0 and "-inf to inf" in run.out and steepest("show", "curve.steepest").code == 0
