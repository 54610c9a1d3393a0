"""The command's other losses, exposures, clusters, intervals and ids."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest as library


@pytest.fixture
def policies(steepest):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"policy": [f"{n:05}" for n in range(600)], "age": rng.uniform(20, 80, 600)})
    table["broker"] = [f"broker-{n}" for n in rng.integers(30, size=600)]
    table["years"], table["trials"] = rng.uniform(0.2, 3, 600), rng.integers(5, 30, 600)
    rate = np.exp(1 - 0.02 * table.age)
    table["claims"], table["cost"] = rng.poisson(rate * table.years), rng.gamma(3, 100 * rate)
    table["share"] = rng.binomial(table.trials, rate / (1 + rate)) / table.trials
    table.to_csv("policies.csv", index=False)
    return table


def fit(steepest, target, *options, columns="age"):
    return steepest("fit", "policies.csv", "--target", target, "--columns", columns, "--json", *options)


def predict(steepest, *options, file="policies.csv"):
    run = steepest("predict", "m.npz", file, *options)
    assert run.code == 0, run.err
    return pd.read_csv(io.StringIO(run.out), dtype={"policy": str})


def field(result, name):
    return np.array([term[name] for term in result["coefficients"]], float)


def poisson(table, **errors):
    peer = sm.GLM(table.claims, sm.add_constant(table.age), sm.families.Poisson(), exposure=table.years)
    return peer.fit(tol=1e-13, **errors)


@pytest.mark.parametrize("memory", [(), ("--memory", "1MB")], ids=["memory", "streamed"])
def test_counts_with_an_exposure_and_clusters(steepest, policies, memory):
    options = "--exposure", "years", "--cluster", "broker", "--save", "m.npz", *memory
    result = fit(steepest, "claims", "--model", "poisson", *options).json
    peer = poisson(policies, cov_type="cluster", cov_kwds={"groups": policies.broker.factorize()[0]})
    assert (result["model"], result["errors"], result["exposure"]) == ("poisson", "cluster", "years")
    assert_allclose(
        [field(result, "rate_ratio"), field(result, "error")], [np.exp(peer.params), peer.bse], rtol=1e-6
    )
    assert result["measures"]["aic"] == pytest.approx(peer.aic)
    scores = result["held_out"]["scores"]["deviance"]
    assert [scores["model"], scores["constant"]] == pytest.approx(
        [peer.deviance / 600, peer.null_deviance / 600], rel=0.03
    )
    assert steepest("show", "m.npz", "--json").json["coefficients"] == result["coefficients"]
    assert b"broker-" not in zipfile.ZipFile("m.npz").read("model.json")
    assert_allclose(predict(steepest).prediction, peer.mu, rtol=1e-6)
    assert_allclose(predict(steepest, "--exposure", 2).prediction, 2 * peer.mu / policies.years, rtol=1e-6)
    assert_allclose(library.load("m.npz").predict(policies), predict(steepest).rate)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        (("--model", "gamma"), library.GammaRegressor(alpha=0)),
        (("--model", "tweedie", "--power", 1.2), library.TweedieRegressor(power=1.2, alpha=0)),
        (("--model", "huber", "--epsilon", 2), library.HuberRegressor(epsilon=2, alpha=0)),
        (("--quantile", 0.9), library.QuantileRegressor(quantile=0.9, alpha=0)),
    ],
)
def test_each_model_is_its_estimator(steepest, policies, options, model):
    result = fit(steepest, "cost", *options, "--save", "m.npz", "--report", "m.html").json
    model.fit(policies[["age"]], policies.cost)
    assert_allclose(field(result, "error"), [term.error for term in model.summary().terms], rtol=1e-5)
    predicted = predict(steepest, "--interval", "prediction", "--level", 0.8)
    assert_allclose(predicted.prediction, model.predict(policies), rtol=1e-6)
    assert_allclose(predicted[["low", "high"]], model.predict_interval(policies, level=0.8), rtol=1e-5)
    assert "Held out" in steepest("show", "m.npz").out
    assert fit(steepest, "cost", *options, "--penalty", "l1", "--holdout", "none").json["penalty"]["l1"] > 0


def test_proportions_take_their_trials_from_the_weights(steepest, policies):
    fit(steepest, "share", "--model", "binomial", "--weights", "trials", "--save", "m.npz")
    model = library.LinearModel("binomial").fit(policies[["age"]], policies.share, policies.trials)
    expected = model.predict_interval(policies, sample_weight=policies.trials)
    assert_allclose(predict(steepest, "--interval", "prediction")[["low", "high"]], expected)


def test_a_network_takes_the_loss_and_the_exposure(steepest, policies):
    result = fit(steepest, "claims", "--exposure", "years", "--layers", 8, "--save", "m.npz").json
    assert (result["model"], result["loss"]["name"]) == ("network", "poisson")
    assert predict(steepest).prediction.sum() == pytest.approx(policies.claims.sum(), rel=0.1)


def test_a_group_of_zero_counts_is_named_and_is_no_success(steepest, policies):
    policies["kind"] = np.where((policies.claims == 0) & (policies.index < 50), "boat", "car")
    policies.to_csv("policies.csv", index=False)
    run = fit(steepest, "claims", "--exposure", "years", columns="age,kind")
    result = run._replace(code=0).json
    assert (run.code, result["status"], result["separation"]) == (1, "unbounded", ["kind=boat"])
    assert_allclose(
        field(result, "error"), [*poisson(policies[policies.kind == "car"]).bse, np.nan], rtol=1e-6
    )


def test_rows_with_no_exposure_are_counted_and_left_out(steepest, policies):
    policies.loc[policies.index[policies.claims == 0][:3], "years"] = 0
    policies.to_csv("policies.csv", index=False)
    result = fit(steepest, "claims", "--exposure", "years", "--save", "m.npz").json
    assert (result["rows"], result["rows_without_exposure"]) == (597, 3)
    predicted = predict(steepest, "--interval", "prediction")
    assert not predicted.loc[policies.years == 0, ["prediction", "low", "high"]].any(axis=None)


@pytest.mark.parametrize(
    ("column", "cell", "options", "words"),
    [
        ("claims", -1, ("--model", "poisson"), "0 or more, but 'claims' is -1 in data row 5"),
        ("years", -1, ("--exposure", "years"), "'years' is -1.0 in data row 5"),
        ("years", np.nan, ("--exposure", "years"), "'years' is empty in data row 5"),
        ("broker", None, ("--cluster", "broker"), "'broker' is empty in data row 5"),
        ("claims", 0, ("--model", "gamma"), "above 0"),
        ("claims", 0, ("--model", "huber", "--exposure", "years"), "--exposure is for"),
        ("claims", 0, ("--model", "poisson", "--power", 2), "--power is for"),
        ("claims", 0, ("--quantile", 90), "between 0 and 1"),
        ("claims", 0, ("--counts",), "--weights"),
        ("claims", 0, ("--cluster", "broker", "--cv", 31), "30 folds"),
    ],
)
def test_bad_input_is_named(steepest, policies, column, cell, options, words):
    policies.loc[4, column] = cell
    policies.to_csv("policies.csv", index=False)
    run = fit(steepest, "claims", *options)
    assert run.code == 2
    assert words in " ".join(run.err.split())


@pytest.mark.parametrize("scoring", [(), ("--holdout", "30%")])
def test_clusters_stay_together_in_the_folds(steepest, policies, scoring):
    policies["own"] = policies.broker.factorize()[0] % 7
    policies.to_csv("policies.csv", index=False)
    plain, grouped = (
        fit(steepest, "own", *scoring, *more, columns="age,broker").json["held_out"]["scores"]["r2"]["model"]
        for more in ((), ("--cluster", "broker"))
    )
    assert plain > 0.99 > 0.1 > grouped


def test_robust_errors_count_a_row_once_unless_told(steepest, policies):
    once, repeated = (
        fit(steepest, "cost", "--weights", "trials", "--robust", *more).json for more in ((), ("--counts",))
    )
    design, many = sm.add_constant(policies.age), policies.index.repeat(policies.trials)
    assert_allclose(
        field(once, "error"), sm.WLS(policies.cost, design, policies.trials).fit(cov_type="HC1").bse
    )
    assert_allclose(
        field(repeated, "error"), sm.OLS(policies.cost[many], design.loc[many]).fit(cov_type="HC1").bse
    )


def test_a_line_through_counts_suggests_poisson(steepest, policies):
    assert "--model poisson" in fit(steepest, "claims").json["advice"][0]
    assert not fit(steepest, "cost").json["advice"]


def test_ids_are_carried_as_written(steepest, policies):
    fit(steepest, "cost", "--save", "m.npz")
    with open("new.csv", "w") as file:
        file.write("Policy,note,age\n007,NA,30\n1e5,=1+1,40\n-999,,50\n007,x,60\n")
    lines = steepest("predict", "m.npz", "new.csv", "--id", "policy,note", "--id", "age").out.splitlines()
    carried = [line.rpartition(",")[0] for line in lines]
    assert carried == ["policy,note,age", "007,NA,30", "1e5,'=1+1,40", "-999,,50", "007,x,60"]


def test_a_classifier_has_intervals_for_its_probabilities(steepest):
    steepest("fit", "example:tips", "--target", "smoker", "--save", "m.npz")
    predicted = predict(steepest, "--interval", "confidence", file="example:tips")
    assert predicted.probability_Yes.between(predicted.low_Yes, predicted.high_Yes, "neither").all()
    assert steepest("predict", "m.npz", "example:tips", "--interval", "prediction").code == 2


def test_a_test_files_weights_count_if_it_has_them(steepest, policies):
    policies.drop(columns="trials").to_csv("plain.csv", index=False)
    weighted, plain = (
        fit(steepest, "cost", "--weights", "trials", "--test", file).json["held_out"]["scores"]["rmse"][
            "model"
        ]
        for file in ("policies.csv", "plain.csv")
    )
    misses = sm.WLS(policies.cost, sm.add_constant(policies.age), policies.trials).fit().resid
    assert_allclose(
        [weighted**2, plain**2], [np.average(misses**2, weights=policies.trials), np.mean(misses**2)]
    )
