import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steepest as library


@pytest.fixture
def plants(steepest):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"height": rng.normal(9, 2, 200), "soil": rng.choice(["clay", "sand"], 200)})
    table["kind"] = np.array(["=1+1", "fern", "橡树"])[
        np.digitize(table.height + rng.normal(0, 2, 200), [8, 10])
    ]
    table.to_csv("plants.csv", index=False)
    assert steepest("fit", "plants.csv", "--target", "kind", "--save", "model.npz").code == 0
    return table


def test_rows_come_back_in_order_with_columns_matched_by_name(steepest, plants):
    plants.assign(extra=1).iloc[:, ::-1].rename(columns={"soil": " Soil"}).to_csv("new.csv", index=False)
    assert (
        steepest("predict", "model.npz", "new.csv", "--output", "out.parquet", "--memory", "20kB").code == 0
    )
    written, model = pd.read_parquet("out.parquet"), library.load("model.npz")
    inputs = plants[["height", "soil"]]
    assert list(written) == ["prediction", "probability_=1+1", "probability_fern", "probability_橡树"]
    assert list(written.prediction) == list(model.predict(inputs))
    assert written.iloc[:, 1:].to_numpy() == pytest.approx(model.predict_proba(inputs), rel=1e-12)


def test_a_label_cannot_become_a_spreadsheet_formula(steepest, plants):
    run = steepest("predict", "model.npz", "plants.csv")
    assert set(pd.read_csv(io.StringIO(run.out)).prediction) == {"'=1+1", "fern", "橡树"}
    steepest("predict", "model.npz", "plants.csv", "--output", "out.csv")
    assert Path("out.csv").read_text(encoding="utf-8") == run.out


def test_unseen_levels_are_counted_and_gaps_keep_their_row(steepest, plants):
    Path("new.csv").write_text("height,soil\n9,peat\n,clay\n8,peat\n")
    run = steepest("predict", "model.npz", "new.csv")
    assert (run.code, len(run.out.splitlines())) == (0, 4)
    assert "'soil' has 2 rows" in run.err
    assert "'peat'" in run.err


def test_a_missing_column_is_an_error_and_leaves_the_old_output(steepest, plants):
    Path("new.csv").write_text("height,other\n9,1\n")
    Path("out.csv").write_text("old")
    run = steepest("predict", "model.npz", "new.csv", "--output", "out.csv")
    assert (run.code, Path("out.csv").read_text()) == (2, "old")
    assert "'soil'" in run.err


@pytest.mark.parametrize("named", [True, False])
def test_a_model_fitted_in_python_predicts_from_a_file(steepest, named):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    y = 1 + 2 * X.a - X.b
    library.save(library.LinearRegression().fit(X if named else X.to_numpy(), y), "model.npz")
    X.to_csv("new.csv", index=False)
    run = steepest("predict", "model.npz", "new.csv")
    assert pd.read_csv(io.StringIO(run.out)).prediction.to_numpy() == pytest.approx(y.to_numpy())
    assert "Linear regression" in steepest("show", "model.npz").out


def test_show_prints_what_fit_printed_and_the_text_that_the_file_holds(steepest, plants):
    fit = ("fit", "plants.csv", "--target", "kind", "--save", "model.npz")
    printed = steepest(*fit).out
    assert steepest("show", "model.npz").out.startswith(
        f"{printed}\nText in this file:\n  columns: 'kind', 'height', 'soil'\n"
    )
    facts = steepest("show", "model.npz", "--json").json
    text = facts.pop("text")
    assert facts == steepest(*fit, "--json").json
    assert (text["levels of soil"], text["classes"]) == (["clay", "sand"], ["=1+1", "fern", "橡树"])


def test_a_foreign_file_is_no_model(steepest, plants):
    run = steepest("show", "plants.csv")
    assert run.code == 2
    assert "plants.csv" in run.err
