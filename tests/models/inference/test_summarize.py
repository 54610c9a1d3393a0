"""The summary, against statsmodels."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

import steepest
from steepest import Lasso, LinearRegression, LogisticRegression, Ridge
from steepest.models.inference import student

rng = np.random.default_rng(0)
unit = rng.standard_normal((300, 3)) + 0.5 * rng.standard_normal((300, 1))
X = np.add(unit, [0, 5, -2]) * [1, 1e3, 1e-2]
score = unit @ [1, -0.5, 0]
y = score + rng.standard_normal(300) * (1 + np.abs(unit[:, 0]))
two = (score + rng.logistic(size=300) > 0).astype(int)
three = np.digitize(score + rng.logistic(size=300), [-1, 1])
counts, precisions = rng.integers(0, 4, 300), rng.uniform(0.2, 3, 300)


def assert_matches(summary, theirs):
    low, high = np.reshape(theirs.conf_int(1 - summary.level), (-1, 2)).T
    expected = {"coefficient": theirs.params, "error": theirs.bse, "statistic": theirs.tvalues}
    for field, values in (expected | {"p_value": theirs.pvalues, "low": low, "high": high}).items():
        # Far in the tail, a p-value magnifies its statistic's last digits by that statistic's square.
        rtol = 1e-5 if field == "p_value" else 1e-6
        assert_allclose(
            [getattr(term, field) for term in summary.terms], np.ravel(values, "F"), rtol, err_msg=field
        )


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, counts, precisions], ids=["plain", "counts", "precisions"])
def test_least_squares(kind, intercept, weights):
    design = sm.add_constant(X) if intercept else X
    if weights is counts:
        theirs = sm.OLS(y.repeat(counts), design.repeat(counts, axis=0))
    elif weights is None:
        theirs = sm.OLS(y, design)
    else:
        theirs = sm.OLS(y * np.sqrt(weights), design * np.sqrt(weights)[:, None])
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert_matches(
        model.summary(robust=kind != "nonrobust" and kind, level=0.9, counts=weights is counts),
        theirs.fit(cov_type=kind),
    )


def test_whole_weights_can_be_precisions():
    summary = LinearRegression().fit(X, y, counts + 1).summary(counts=False)
    assert_matches(summary, sm.WLS(y, sm.add_constant(X), counts + 1).fit())


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, counts], ids=["plain", "counts"])
@pytest.mark.parametrize(("peer", "labels"), [(sm.Logit, two), (sm.MNLogit, three)], ids=["two", "three"])
def test_logistic(peer, labels, weights, intercept, robust):
    times = 1 if weights is None else weights
    theirs = peer(labels.repeat(times), (sm.add_constant(X) if intercept else X).repeat(times, axis=0))
    theirs = theirs.fit(tol=1e-12, disp=False, cov_type="HC0" if robust else "nonrobust")
    summary = (
        LogisticRegression(C=np.inf, fit_intercept=intercept)
        .fit(X, labels, weights)
        .summary(robust=robust, counts=True)
    )
    assert_matches(summary, theirs)
    assert_allclose(
        [term.odds_ratio for term in summary.terms], np.exp(np.ravel(theirs.params, "F")), rtol=1e-4
    )


@pytest.mark.parametrize("robust", [False, "HC3"])
def test_several_targets_of_sparse_rows(robust):
    both = (
        LinearRegression()
        .fit(sparse.csc_array(X), pd.DataFrame({"cost": score + two, "time": y}))
        .summary(robust=robust)
    )
    alone = LinearRegression().fit(X, y).summary(robust=robust)
    assert both["time", "x2"].error == pytest.approx(alone["x2"].error, rel=1e-8)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("model", "target"), [(LinearRegression(), y), (LogisticRegression(C=np.inf), three)]
)
def test_collinear_columns_are_named_and_the_others_keep_their_errors(model, target, robust):
    frame = pd.DataFrame(X, columns=["age", "metres", "dose"])
    expected = model.fit(frame, target).summary(robust=robust)
    summary = model.fit(frame.assign(feet=frame["metres"] / 0.3048), target).summary(robust=robust)
    assert "Collinear: 'metres', 'feet'." in str(summary)
    for term in summary.terms:
        tied = term.name in ("metres", "feet")
        assert term.error == (
            None if tied else pytest.approx(expected[term.output, term.name].error, rel=1e-6)
        )


@pytest.mark.parametrize("name", ["Longley", "Filip", "Pontius", "Wampler4"])
def test_certified_standard_errors(data, name):
    lines = [line.split() for line in (data / "nist" / "linear" / f"{name}.dat").read_text().splitlines()]
    certified = [float(line[2]) for line in lines[:60] if len(line) == 3 and line[0][0] == "B"]
    table = np.array([line for line in lines[60:] if line], dtype=float)
    columns = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified))
    model = LinearRegression().fit(columns, table[:, 0])
    assert_allclose([term.error for term in model.summary().terms], certified, rtol=1e-6)
    assert model.summary(robust=True).errors == "HC1"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Ridge(), "penalty"),
        (Lasso(0.1), "penalty"),
        (LogisticRegression(), "penalty"),
        (LinearRegression(positive=True), "zero or above"),
    ],
)
def test_a_penalised_fit_has_no_p_values_and_says_why(model, words):
    summary = model.fit(X, two).summary()
    assert words in summary.notes[0]
    assert [term.p_value for term in summary.terms] == [None] * 4
    assert summary["x0"].coefficient == np.ravel(model.coef_)[0]


def test_as_many_coefficients_as_rows_leave_no_errors():
    summary = LinearRegression().fit(X[:4], y[:4]).summary()
    assert summary.errors is None
    assert "4 rows" in summary.notes[0]


def test_classical_errors_outlive_the_rows_and_robust_ones_ask_for_them(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array(list("abcd"))[counts]})
    model = LogisticRegression(C=np.inf).fit(frame, two)
    steepest.save(model, tmp_path / "model.npz")
    for copy in pickle.loads(pickle.dumps(model)), steepest.load(tmp_path / "model.npz"):
        assert copy.summary() == model.summary()
        with pytest.raises(ValueError, match=r"summary\(X, y"):
            copy.summary(robust=True)
        assert copy.summary(frame, two, robust=True) == model.summary(robust=True)


@pytest.mark.parametrize("changed", [0, 1, 2], ids=["X", "y", "weights"])
def test_robust_errors_notice_a_changed_cell(changed):
    given = [X.copy(), y.copy(), precisions.copy()]
    model = LinearRegression().fit(*given)
    classical = model.summary()
    given[changed].flat[9] *= 1.001
    with pytest.raises(ValueError, match="not the rows of the fit"):
        model.summary(robust=True)
    assert model.summary() == classical


def test_assigned_coefficients_get_no_errors():
    model = LinearRegression().fit(X, y)
    model.coef_[0] = 0
    assert model.summary().errors is None


def test_names_stay_text():
    summary = LinearRegression().fit(pd.DataFrame(X, columns=["<script>", "a\x1b[2J\n", "面积"]), y).summary()
    assert "<script>" not in summary._repr_html_()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "\x1b" not in str(summary)
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["terms"][3]["name"] == "面积"


@pytest.mark.parametrize("freedom", [0.5, 1, 2, 7.5, 300, 1e5, 1e10])
def test_the_t_distribution_is_scipys(freedom):
    t = np.array([0, 1e-9, 0.3, -1, 2, 5, 12, 30, 1e4, np.inf, np.nan])
    assert_allclose(student.p_value(t, freedom), 2 * stats.t.sf(np.abs(t), freedom), rtol=1e-9, atol=1e-300)
    for chance in 0.5, 0.05, 1e-6:
        assert student.critical(chance, freedom) == pytest.approx(stats.t.isf(chance / 2, freedom), rel=1e-9)
