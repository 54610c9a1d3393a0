"""Weights, clusters, and errors that would mean nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import steepest
from steepest import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)
firm = rng.integers(40, size=400)
X = rng.standard_normal((400, 3)) + rng.standard_normal((40, 3))[firm]
score = X @ [1, -0.5, 0] + rng.standard_normal(40)[firm]
y = score + rng.standard_normal(400)
two = (score + rng.logistic(size=400) > 0) * 1
three = np.digitize(score + rng.logistic(size=400), [-1, 1])
design, weights = sm.add_constant(X), rng.integers(1, 5, 400)


def errors(summary):
    return [term.error for term in summary.terms]


def test_robust_errors_count_a_row_once_unless_told():
    x = np.arange(12.0)
    target, sampling = np.sin(7 * x**2), 1000 * (1 + x % 4)
    model = LinearRegression().fit(x[:, None], target, sampling)
    theirs = sm.WLS(target, sm.add_constant(x), sampling).fit(cov_type="HC1")
    assert model.summary(robust=True)["x0"].error == pytest.approx(0.0607, abs=5e-5)
    assert_allclose(errors(model.summary(robust=True)), theirs.bse, rtol=1e-9)
    assert model.summary(robust=True, counts=True)["x0"].error == pytest.approx(0.0010, abs=5e-5)


@pytest.mark.parametrize("class_weight", [{0: 1, 1: 10}, "balanced"])
@pytest.mark.parametrize("asked", [{}, {"robust": True}, {"robust": False}, {"counts": True}], ids=str)
def test_a_class_weight_is_never_a_count(class_weight, asked):
    model = LogisticRegression(C=np.inf, class_weight=class_weight).fit(X, two)
    factors = np.array([1, 10]) if class_weight != "balanced" else 200 / np.bincount(two)
    theirs = sm.GLM(two, design, sm.families.Binomial(), var_weights=factors[two]).fit(
        cov_type="HC0", tol=1e-13
    )
    assert_allclose(errors(model.summary(**asked)), theirs.bse, rtol=1e-6)
    assert_allclose(errors(pickle.loads(pickle.dumps(model)).summary()), theirs.bse, rtol=1e-6)


def test_counts_beside_class_weights_are_repeated_rows():
    model = LogisticRegression(C=np.inf, class_weight={1: 3})
    repeated = errors(model.fit(X.repeat(weights, axis=0), two.repeat(weights)).summary())
    assert_allclose(errors(model.fit(X, two, weights).summary(counts=True)), repeated, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True, "HC3"])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-20), (5, 0)])
def test_an_exact_fit_has_no_p_values(robust, origin, unit):
    summary = LinearRegression().fit(X, origin + unit * (1 + 2 * X[:, 0])).summary(robust=robust)
    assert {term.p_value for term in summary.terms} == {None}
    assert "exact" in summary.notes[0]


def test_faint_noise_is_still_noise():
    summary = LinearRegression().fit(X, 1.7e9 + X[:, 0] + 1e-3 * y).summary()
    assert_allclose(errors(summary), 1e-3 * sm.OLS(y, design).fit().bse, rtol=1e-3)


def test_one_exact_target_spares_the_other():
    summary = LinearRegression().fit(X, np.c_[X[:, 0], y]).summary()
    assert summary["y0", "x1"].error is None
    assert summary["y1", "x1"].error == pytest.approx(sm.OLS(y, design).fit().bse[2])


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("counted", [False, True])
def test_a_level_with_one_row_has_no_robust_error(kind, counted):
    frame = pd.DataFrame({"x": X[:, 0], "town": ["Rye", *np.array(["Ayr", "Ely"])[two[1:]]]})
    model = LinearRegression().fit(frame, y, weights + 1 if counted else None)
    summary = model.summary(robust=kind, counts=counted)
    assert [term.name for term in summary.terms if term.p_value is None] == ["town=Rye"]
    assert "'town=Rye'" in summary.notes[0]
    assert model.summary()["town=Rye"].error > 0
    if kind != "HC1":
        rest = model.fit(frame[1:], y[1:], weights[1:] + 1 if counted else None)
        assert summary["x"].error == pytest.approx(rest.summary(robust=kind, counts=counted)["x"].error)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("labels", [firm, pd.Series(firm).astype(str), firm.astype(str).tolist(), firm / 7])
def test_clustered_least_squares(form, labels):
    summary = LinearRegression().fit(form(X), y, weights).summary(cluster=labels)
    theirs = sm.WLS(y, design, weights).fit(cov_type="cluster", cov_kwds={"groups": firm}, use_t=True)
    assert_allclose(summary.covariance, theirs.cov_params(), rtol=1e-8)
    assert_allclose([term.p_value for term in summary.terms], theirs.pvalues, rtol=1e-6)
    assert "40 clusters" in summary.title


@pytest.mark.parametrize(("peer", "labels"), [(sm.Logit, two), (sm.MNLogit, three)], ids=["two", "three"])
def test_clustered_logistic(peer, labels):
    summary = LogisticRegression(C=np.inf).fit(X, labels).summary(cluster=firm)
    theirs = peer(labels, design).fit(tol=1e-12, disp=False, cov_type="cluster", cov_kwds={"groups": firm})
    assert_allclose(errors(summary), np.ravel(theirs.bse, "F"), rtol=1e-6)


def test_clusters_may_span_partitions():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, firm=firm.astype(str), d=firm == 3)
    lazy = dd.from_pandas(frame, npartitions=3)
    model = LinearRegression().fit(lazy[list("abcd")], lazy.y)
    expected = LinearRegression().fit(frame[list("abcd")], y).summary(cluster=firm)
    found = model.summary(lazy[list("abcd")], lazy.y, cluster=lazy.firm)
    assert errors(found) == pytest.approx(errors(expected))
    assert errors(found)[-1] is None
    with pytest.raises(ValueError, match=r"summary\(X, y, cluster"):
        model.summary(cluster=firm)


def test_a_clusters_own_level_has_no_clustered_error():
    frame = pd.DataFrame({"x": X[:, 0], "firm": firm.astype(str)})
    summary = LinearRegression().fit(frame, y).summary(cluster=firm)
    assert [term.name for term in summary.terms if term.error] == ["x"]
    for treated in firm == 3, firm != 3:
        assert LinearRegression().fit(np.c_[X, treated], y).summary(cluster=firm)["x3"].error is None


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.zeros(400), "at least two"),
        (firm[1:], "400 rows"),
        (np.c_[firm, firm], "400 rows"),
        (np.where(firm, firm, np.nan), "missing"),
        (pd.Series(firm, dtype="string").mask(firm == 0), "missing"),
        ([None, *firm[1:]], "missing"),
    ],
)
def test_bad_clusters_are_refused(labels, words):
    with pytest.raises(ValueError, match=words):
        LinearRegression().fit(X, y).summary(cluster=labels)


@pytest.mark.parametrize(
    ("model", "target", "weight", "theirs"),
    [
        (LinearRegression(), y, None, sm.OLS(y, design)),
        (LinearRegression(), y, weights / 3, sm.WLS(y, design, weights / 3)),
        (LinearRegression(), y, weights, sm.OLS(y.repeat(weights), design.repeat(weights, axis=0))),
        (LinearRegression(fit_intercept=False), y, None, sm.OLS(y, X)),
        (LogisticRegression(C=np.inf), two, None, sm.Logit(two, design)),
        (LogisticRegression(C=np.inf), three, None, sm.MNLogit(three, design)),
    ],
)
def test_the_measures_of_fit_and_the_covariance_are_saved(model, target, weight, theirs, tmp_path):
    steepest.save(model.fit(X, target, weight), tmp_path / "model.npz")
    summary, theirs = steepest.load(tmp_path / "model.npz").summary(), theirs.fit(disp=False)
    share = (summary.r_squared, theirs.rsquared) if target is y else (summary.d_squared, theirs.prsquared)
    assert_allclose(
        [share[0], summary.log_likelihood, summary.aic], [share[1], theirs.llf, theirs.aic], rtol=1e-6
    )
    assert_allclose(summary.covariance, theirs.cov_params(), rtol=1e-6)
    assert "AIC" in str(summary) and "AIC" in summary._repr_html_()


@pytest.mark.parametrize("model", [steepest.Ridge(30), steepest.Lasso(0.1)], ids=repr)
def test_a_penalised_fit_has_an_r_squared_but_no_aic(model):
    summary = model.fit(X, y).summary()
    assert (summary.r_squared, summary.aic) == (pytest.approx(model.score(X, y)), None)
