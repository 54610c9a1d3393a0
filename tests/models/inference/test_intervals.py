"""Intervals for new rows: statsmodels' where it has them, and otherwise the share that they cover."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import steepest
from steepest import LinearModel, LinearRegression, LogisticRegression

rng = np.random.default_rng(0)
X, new = rng.standard_normal((200, 2)), 2 * rng.standard_normal((7, 2))
y = X @ [1, -1] + rng.standard_normal(200)
design, weights, firm = sm.add_constant(X), rng.uniform(0.5, 2, 200), rng.integers(20, size=200)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["prediction", "confidence"])
def test_least_squares(kind, form):
    ours = (
        LinearRegression()
        .fit(X, y, weights)
        .predict_interval(form(new), kind=kind, level=0.9, sample_weight=weights[:7])
    )
    theirs = sm.WLS(y, design, weights).fit().get_prediction(sm.add_constant(new), weights=weights[:7])
    assert_allclose(ours, theirs.conf_int(kind == "prediction", 0.1), rtol=1e-8)


def test_a_summary_lends_its_errors():
    model = LinearRegression().fit(X, y)
    theirs = sm.OLS(y, design).fit(cov_type="cluster", cov_kwds={"groups": firm}, use_t=True)
    ours = model.predict_interval(new, kind="confidence", summary=model.summary(cluster=firm))
    assert_allclose(ours, theirs.t_test(sm.add_constant(new)).conf_int(), rtol=1e-8)


def test_timestamps_keep_their_digits():
    expected = LinearRegression().fit(X, y).predict_interval(new)
    assert_allclose(
        LinearRegression().fit(1.7e9 + 100 * X, y).predict_interval(1.7e9 + 100 * new), expected, atol=1e-6
    )


def test_several_targets():
    both = LinearRegression().fit(X, np.c_[y**2, y]).predict_interval(new)
    assert_allclose(both[:, 1], LinearRegression().fit(X, y).predict_interval(new))


def test_a_probability():
    model = LogisticRegression(C=np.inf).fit(X, y > 0)
    theirs = sm.GLM(y > 0, design, sm.families.Binomial()).fit(tol=1e-12).get_prediction(sm.add_constant(new))
    assert_allclose(model.predict_interval(new), theirs.conf_int(), rtol=1e-6)
    with pytest.raises(ValueError, match="confidence"):
        model.predict_interval(new, kind="prediction")


def test_the_share_of_each_class_in_a_group():
    group, labels = X[:, :1] > 0, np.digitize(y, [-1, 1])
    found = LogisticRegression(C=np.inf).fit(group, labels).predict_interval([[1]])[0]
    sizes = np.bincount(labels[group[:, 0]])
    odds, error = np.log(sizes / (sizes.sum() - sizes)), np.sqrt(1 / sizes + 1 / (sizes.sum() - sizes))
    assert_allclose(
        np.log(found / (1 - found)), odds[:, None] + np.outer(error, [-1.959964, 1.959964]), atol=1e-5
    )


def test_a_mean_count_with_an_offset():
    counts, offset = rng.poisson(weights * np.exp(X[:, 0])), np.log(weights)
    ours = (
        LinearModel("poisson")
        .fit(X, counts, offset=offset)
        .predict_interval(new, kind="confidence", offset=offset[:7])
    )
    theirs = sm.GLM(counts, design, sm.families.Poisson(), offset).fit(tol=1e-12)
    assert_allclose(
        ours, theirs.get_prediction(sm.add_constant(new), offset=offset[:7]).conf_int(), rtol=1e-6
    )


DRAWS = {
    "poisson": lambda rng, mean: rng.poisson(30 * mean),
    "poisson overdispersed": lambda rng, mean: rng.negative_binomial(10 * mean, 0.25),
    "gamma": lambda rng, mean: rng.gamma(2, mean / 2),
    "tweedie": lambda rng, mean: rng.gamma(rng.poisson(5 * mean**0.5), mean**0.5),
    "binomial": lambda rng, mean: rng.binomial(200, mean / (1 + mean)) / 200,
    "huber": lambda rng, mean: np.log(mean) + rng.standard_t(2, len(mean)),
    "quantile": lambda rng, mean: np.log(mean) + rng.exponential(size=len(mean)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_nine_in_ten_new_targets_fall_inside(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 1))
    y = DRAWS[name](rng, np.exp(0.3 * X[:, 0]))
    model = LinearModel(name.split()[0]).fit(X[:3000], y[:3000], 200 if name == "binomial" else None)
    low, high = model.predict_interval(X[3000:], level=0.9).T
    assert_allclose([np.mean(y[3000:] < low), np.mean(y[3000:] > high)], 0.05, atol=0.016)


def test_rows_that_the_data_cannot_speak_for_get_none():
    model = LinearRegression().fit(np.c_[X, 2 * X[:, 0]], y)
    alike, unlike = model.predict_interval([[1, 1, 2], [1, 1, 3]])
    assert_allclose(alike, LinearRegression().fit(X, y).predict_interval([[1, 1]])[0])
    assert np.isnan(unlike).all()


def test_dask_rows_get_a_lazy_answer():
    da = pytest.importorskip("dask.array")
    model = LinearRegression().fit(X, y)
    assert_allclose(model.predict_interval(da.from_array(X, (70, 2))).compute(), model.predict_interval(X))


def test_a_penalised_fit_has_none_and_says_why():
    with pytest.raises(ValueError, match="penalty"):
        steepest.Ridge().fit(X, y).predict_interval(new)
