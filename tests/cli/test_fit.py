import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics import log_loss

from steepest.models.tabular import splits


@pytest.fixture
def homes(steepest):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.uniform(4e5, 2e6, 300), "town": rng.choice(["Ayr", "Ely", "Rye"], 300)})
    score = 2e-6 * table.area - 2.5 + (table.town == "Rye")
    table["price"] = 1e5 * (4 + score + rng.normal(0, 0.3, 300))
    table["sold"] = np.where(score + rng.logistic(size=300) > 0, "yes", "no")
    table["times"] = rng.integers(1, 4, 300)
    table.to_csv("homes.csv", index=False)
    return table


def fit(steepest, target, *options, file="homes.csv"):
    columns = ("--columns", "area,town", "--reference", "town=Ayr")
    return steepest("fit", file, "--target", target, *columns, "--json", *options).json


def design(table):
    return sm.add_constant(pd.get_dummies(table[["area", "town"]], drop_first=True).astype(float))


def field(result, name):
    return np.array([term[name] for term in result["coefficients"]], float)


@pytest.mark.parametrize(("target", "model"), [("price", "linear"), ("sold", "logistic")])
@pytest.mark.parametrize("robust", [False, True])
def test_coefficients_and_errors_match_statsmodels(steepest, homes, target, model, robust):
    result, X = fit(steepest, target, *["--robust"] * robust), design(homes)
    peer = sm.OLS(homes.price, X) if model == "linear" else sm.Logit(homes.sold == "yes", X)
    kind = ("HC1" if model == "linear" else "HC0") if robust else "nonrobust"
    expected = peer.fit(cov_type=kind)
    assert (result["model"], result["success"], result["rows"]) == (model, True, 300)
    assert field(result, "coefficient") == pytest.approx(expected.params.to_numpy(), rel=1e-6)
    assert field(result, "error") == pytest.approx(expected.bse.to_numpy(), rel=1e-6)
    assert field(result, "per_sd")[1:] == pytest.approx((expected.params * X.std(ddof=0))[1:], rel=1e-6)


def test_weights_equal_repeated_rows(steepest, homes):
    homes.loc[homes.index.repeat(homes.times)].to_csv("repeated.csv", index=False)
    weighted, repeated = (
        fit(steepest, "sold", "--weights", "times"),
        fit(steepest, "sold", file="repeated.csv"),
    )
    assert field(weighted, "coefficient") == pytest.approx(field(repeated, "coefficient"), rel=1e-6)


def test_scores_learn_filling_from_training_rows_only(steepest, homes):
    homes = homes.sort_values("area")
    homes.loc[homes.index[::7], "area"] = np.nan
    homes.loc[homes.index[:240:7], "area"] = 1e6
    homes.to_csv("homes.csv", index=False)
    scores = fit(steepest, "price", "--holdout", "last:20%")["held_out"]["scores"]
    X = design(homes.fillna({"area": homes.area[:240].median()}))
    errors = sm.OLS(homes.price[:240], X[:240]).fit().predict(X[240:]) - homes.price[240:]
    guesses = homes.price[:240].mean() - homes.price[240:]
    assert scores["rmse"]["model"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores["rmse"]["constant"] == pytest.approx(np.sqrt(np.mean(guesses**2)))


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1)])
def test_a_test_file_scores_the_model_itself(steepest, homes, labels):
    y = (homes.sold == "yes").to_numpy()
    homes["sold"] = np.array(labels)[y.astype(int)]
    homes[:200].to_csv("homes.csv", index=False)
    homes[200:].iloc[:, ::-1].to_csv("test.csv", index=False)
    X = design(homes)
    expected = log_loss(y[200:], sm.Logit(y[:200], X[:200]).fit(disp=0).predict(X[200:]))
    scores = fit(steepest, "sold", "--test", "test.csv")["held_out"]["scores"]
    assert scores["log_loss"]["model"] == pytest.approx(expected)


def test_a_small_table_is_cross_validated_by_the_seed(steepest, homes):
    first, again, other = (fit(steepest, "price", "--seed", seed)["held_out"] for seed in (1, 1, 2))
    assert first == again != other
    r2 = first["scores"]["r2"]
    assert (first["method"], first["rows"]) == ("5-fold cross-validation", 300)
    assert 0.8 < r2["low"] < r2["model"] < r2["high"]


def test_a_very_long_table_is_scored_on_a_sample_unless_asked(steepest, homes, monkeypatch):
    monkeypatch.setattr(splits, "SAMPLE_ROWS", 12_000)
    monkeypatch.setattr(splits, "ROWS_EACH", 100)
    # Every second row is unlike the others, which a sample at even steps would miss.
    long = pd.concat([homes] * 80, ignore_index=True)
    long["price"] += 1e5 * (long.index % 2)
    long["sold"] = np.where(long.index % 500 == 0, "yes", "no")
    long.to_csv("homes.csv", index=False)
    sampled, whole = (fit(steepest, "price", *more)["held_out"] for more in ([], ["--holdout", "20%"]))
    assert (sampled["rows"], whole["rows"]) == pytest.approx((2400, 4800), abs=2)
    assert sampled["scores"]["rmse"] == pytest.approx(whole["scores"]["rmse"], rel=0.04)
    assert fit(steepest, "sold")["held_out"]["rows"] == 4800, "a rare class needs all the rows"


def test_a_level_of_held_out_rows_alone_is_not_learnt(steepest, homes):
    homes.loc[240:, "town"] = "Wick"
    homes.to_csv("homes.csv", index=False)
    scores = fit(steepest, "price", "--holdout", "last:20%")["held_out"]["scores"]
    X = design(homes).drop(columns="town_Wick")
    errors = sm.OLS(homes.price[:240], X[:240]).fit().predict(X[240:]) - homes.price[240:]
    assert scores["rmse"]["model"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_a_reference_may_be_rare_or_part_of_a_date(steepest, homes):
    homes.loc[0, "town"] = "Wick"
    homes.assign(day=pd.date_range("2024-01-01", periods=300)).to_csv("homes.csv", index=False)
    references = "--reference", "town=wick", "--reference", "day month=Feb"
    result = steepest("fit", "homes.csv", "--target", "price", *references, "--json").json
    columns = {column["column"]: column for column in result["columns"]}
    assert (columns["town"]["reference"], columns["day"]["parts"]["month"]) == ("Wick", "Feb")
    assert result["held_out"]["rows"] == 300


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--missing", "aera=0"], "Did you mean 'area'"),
        (["--save", "results.xlsx"], "not a table"),
        (["--model", "logistic"], "300 distinct values in 300 rows"),
    ],
)
def test_likely_slips_are_refused(steepest, homes, options, cause):
    run = steepest("fit", "homes.csv", "--target", "price", *options)
    assert (run.code, cause in run.err) == (2, True)


def test_a_separated_level_is_named_and_the_other_columns_keep_their_errors(steepest, homes):
    homes.loc[homes.town == "Rye", "sold"] = "yes"
    homes.to_csv("homes.csv", index=False)
    homes.assign(area=homes.area / 1e9).to_csv("rescaled.csv", index=False)
    result, rescaled = fit(steepest, "sold", "--save", "m.npz"), fit(steepest, "sold", file="rescaled.csv")
    assert (result["separation"], result["success"], result["penalty"]["l2"]) == (["town=Rye"], True, 0)
    assert field(result, "per_sd")[1:] == pytest.approx(field(rescaled, "per_sd")[1:], rel=1e-6)
    rest = homes[homes.town != "Rye"]
    peer = sm.Logit(rest.sold == "yes", design(rest)).fit(disp=False)
    assert field(result, "coefficient")[:3] == pytest.approx(peer.params.to_numpy(), rel=1e-6)
    assert field(result, "error") == pytest.approx([*peer.bse, np.nan], rel=1e-6, nan_ok=True)
    assert steepest("show", "m.npz", "--json").json["coefficients"] == result["coefficients"]
    predicted = pd.read_csv(io.StringIO(steepest("predict", "m.npz", "homes.csv").out)).probability_yes
    assert predicted[rest.index].to_numpy() == pytest.approx(peer.predict(), rel=1e-6)
    assert predicted.drop(rest.index).between(0.9, 0.9999).all()


def test_classes_that_are_wholly_separated_get_a_penalty_with_no_units(steepest, homes):
    homes.assign(sold=homes.area > 1e6).to_csv("homes.csv", index=False)
    result, X = fit(steepest, "sold"), design(homes).iloc[:, 1:]
    assert (result["separation"], result["success"]) == (["area"], True)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X / X.std(ddof=0), homes.area > 1e6)
    assert field(result, "per_sd")[1:] == pytest.approx(peer.coef_[0], rel=1e-5)


def test_a_penalty_acts_per_standard_deviation(steepest, homes):
    X = design(homes).iloc[:, 1:]
    peer = Lasso(9000, tol=1e-14).fit(X / X.std(ddof=0), homes.price)
    result = fit(steepest, "price", "--penalty", "l1:9000")
    assert field(result, "per_sd")[1:] == pytest.approx(peer.coef_, rel=1e-6)


@pytest.mark.parametrize("model", ["ridge", "lasso", "elastic-net"])
def test_cross_validation_chooses_a_strength_that_fits(steepest, homes, model):
    result = fit(steepest, "price", "--model", model, "--cv", 3)
    assert result["penalty"]["cross_validated"]
    assert result["held_out"]["scores"]["r2"]["model"] > 0.9


def test_a_network_learns_a_raw_table(steepest, homes):
    result = fit(steepest, "price", "--model", "network", "--layers", "16,16", "--holdout", "20%")
    assert result["layers"] == [16, 16]
    assert result["held_out"]["scores"]["r2"]["model"] > 0.85


@pytest.mark.parametrize("target", ["price", "sold", "town"])
def test_streaming_gives_the_same_model_and_scores(steepest, homes, target):
    whole, streamed = (
        steepest("fit", "homes.csv", "--target", target, "--json", *memory).json
        for memory in ((), ("--memory", "40kB"))
    )
    assert streamed["objective"] == pytest.approx(whole["objective"], rel=1e-8)
    for name, score in whole["held_out"]["scores"].items():
        assert streamed["held_out"]["scores"][name] == pytest.approx(score, rel=1e-4)


def test_it_tells_what_it_did_with_each_column(steepest, homes):
    homes = homes.assign(id=range(1, 301), kind="house")
    homes.loc[:2, "price"] = homes.loc[10:14, "area"] = np.nan
    homes.to_csv("homes.csv", index=False)
    text = steepest("fit", "homes.csv", "--target", "price").out
    for told in ("3 rows with no target", "5 missing cells", "a row number", "a constant", "codes: 'times'"):
        assert told in text


def test_a_class_with_one_row_is_scored(steepest, homes):
    homes.loc[0, "sold"] = "maybe"
    homes.to_csv("homes.csv", index=False)
    result = fit(steepest, "sold")
    assert result["classes"] == ["maybe", "no", "yes"]
    assert result["held_out"]["scores"]["accuracy"]["model"] > 0.6


def test_a_verdict_that_is_no_success_exits_with_1(steepest, homes):
    run = steepest("fit", "homes.csv", "--target", "price", "--method", "gradient", "--learning-rate", 0.01)
    assert run.code == 1
    assert "Verdict: diverged" in run.out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target prise", "Did you mean 'price'"),
        ("--target one", "single class"),
        ("--target sold --model linear", "holds text"),
        ("--target price --weights minus", "'minus' is -1 in data row 1"),
        ("--target price --columns area --reference town=Ayr", "town"),
        ("--target price --columns town --reference town=Paris", "Paris"),
        ("--target price --penalty l3", "no penalty 'l3'"),
        ("--target price --penalty l1:-1", "above zero"),
        ("--target price --model network --penalty l2", "not networks"),
        ("--target price --layers 8,x", "widths"),
        ("--target price --holdout 120%", "share"),
        ("--target price --columns area --cv 301", "folds"),
        ("--target price --report homes.csv", "already an input"),
        ("--target price --save nowhere/model.npz", "does not exist"),
        ("--target price --test absent.csv", "no file"),
    ],
)
def test_bad_input_gets_a_message_and_exits_with_2(steepest, homes, options, cause):
    homes.assign(one="a", minus=-1).to_csv("homes.csv", index=False)
    before = Path("homes.csv").read_bytes()
    run = steepest("fit", "homes.csv", *options.split())
    assert (run.code, run.out) == (2, "")
    assert cause in run.err
    assert Path("homes.csv").read_bytes() == before


@pytest.mark.parametrize("column", ["area", "price"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_infinite_cell_is_named(steepest, homes, column, kind):
    homes.loc[3, column] = np.inf
    getattr(homes, f"to_{kind}")(f"homes.{kind}", index=False)
    run = steepest("fit", f"homes.{kind}", "--target", "price")
    assert run.code == 2
    assert f"column '{column}': the number is infinite" in run.err


def test_a_small_fit_from_standard_input_loads_no_heavy_library(steepest, homes):
    command = [sys.executable, "-X", "importtime", "-m", "steepest", "fit", "-", "--target", "sold"]
    run = subprocess.run(command, input=Path("homes.csv").read_bytes(), capture_output=True, check=True)
    loaded = {line.split()[-1].split(".")[0] for line in run.stderr.decode().splitlines()}
    assert b"on 300 rows" in run.stdout
    assert not loaded & {"sklearn", "numba", "pandas", "plotly"}


@pytest.mark.parametrize(
    ("name", "target"), [("adult", "income"), ("california_housing", "median_house_value")]
)
def test_real_tables_reach_a_tightly_solved_peers_objective(steepest, data, name, target):
    path = data / "tables" / f"{name}.parquet"
    result = steepest("fit", path, "--target", target, "--json", "--holdout", "none").json
    X = pd.read_parquet(path)
    y = X.pop(target)
    for column in result["columns"]:
        cells = X.pop(column["column"])
        if column["kind"] == "category":
            levels = pd.get_dummies(cells.astype(object).fillna("gap"), prefix=cells.name)
            X = X.join(levels.drop(columns=f"{cells.name}_{column['reference']}"))
        else:
            X = X.join(cells.fillna(cells.median()))
            X = X.join(cells.isna().rename("gap")) if cells.isna().any() else X
    X = X.astype(float)
    X = (X - X.mean()) / X.std(ddof=0)
    if result["model"] == "linear":
        best = sm.OLS(y, sm.add_constant(X)).fit().ssr / (2 * len(y))
    else:
        peer = LogisticRegression(C=1e8, solver="newton-cholesky", tol=1e-13).fit(X, y)
        # The objective is that of a model whose separated levels are held finite. The deviance is the limit.
        best, result["objective"] = (
            log_loss(y, peer.predict_proba(X)),
            result["measures"]["deviance"] / (2 * len(y)),
        )
    assert result["objective"] == pytest.approx(best, rel=1e-8)
