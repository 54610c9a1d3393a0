"""Counts, amounts, outliers and quantiles: scikit-learn's checks and objectives, and known answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import steepest
from steepest import HuberRegressor, LinearModel, LinearModelCV, PoissonRegressor, TweedieRegressor
from steepest.models.inference import summarize
from steepest.models.tabular.recipe import Recipe
from steepest.models.tabular.target import Target
from steepest.tables.chunks import open_table

NAMES = ["PoissonRegressor", "GammaRegressor", "TweedieRegressor", "HuberRegressor", "QuantileRegressor"]

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 4))
offset, weights = rng.normal(0, 0.5, 300), rng.uniform(0.2, 3, 300)
y = rng.gamma(3, np.exp(1 + X @ [0.5, -0.3, 0, 0] + offset) / 3)


@parametrize_with_checks(
    [*(getattr(steepest, name)() for name in NAMES), LinearModel(), LinearModelCV(alphas=3)]
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in NAMES),
        ("PoissonRegressor", {"alpha": 0.01, "solver": "newton-cholesky"}),
        ("TweedieRegressor", {"power": 1.5, "alpha": 0.1}),
        ("TweedieRegressor", {"power": 0, "link": "log"}),
        ("TweedieRegressor", {"power": 3}),
        ("HuberRegressor", {"epsilon": 2, "alpha": 20}),
        ("QuantileRegressor", {"quantile": 0.8, "alpha": 0.02}),
    ],
    ids=str,
)
def test_scikit_learns_parameters_attributes_and_answers(name, parameters, fit_intercept):
    tight = {} if name == "QuantileRegressor" else {"tol": 1e-10, "max_iter": 1000}
    theirs = getattr(linear_model, name)(fit_intercept=fit_intercept, **parameters, **tight).fit(
        X, y, weights
    )
    ours = getattr(steepest, name)(**theirs.get_params()).fit(X, y, weights)
    assert ours.result_.success
    for key in (key for key in vars(theirs) if key.endswith("_") and key != "n_iter_"):
        assert_allclose(getattr(ours, key), getattr(theirs, key), atol=2e-4, err_msg=key)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-4)


def test_counts_far_apart():
    model = PoissonRegressor(alpha=0).fit(
        np.repeat([[0], [4000]], 4, axis=0), [8, 12, 9, 11, 290, 310, 305, 295]
    )
    assert model.coef_[0] == pytest.approx(np.log(30) / 4000, rel=1e-7)


def test_rates_with_exposures():
    model = PoissonRegressor(alpha=0).fit(
        [[0], [0], [1], [1]], [1, 5, 2, 10], offset=np.log([1, 2, 0.5, 1.5])
    )
    assert_allclose(model.predict([[0], [1]]), [2, 6], rtol=1e-7)
    assert_allclose(model.predict([[0], [1]], offset=np.log([10, 0.5])), [20, 3], rtol=1e-7)


def test_amounts_with_zeros():
    model = TweedieRegressor(power=1.5, alpha=0).fit(
        np.repeat([[0], [1]], 5, axis=0), [0, 0, 0, 100, 400, 0, 0, 0, 500, 1500]
    )
    assert model.coef_[0] == pytest.approx(np.log(4), rel=1e-7)


def test_huber_on_timestamps():
    k = np.arange(50.0)
    model = HuberRegressor(alpha=0).fit(1.6e12 + 1000 * k[:, None], 7 + 3 * k)
    assert model.result_.success
    assert model.coef_[0] == pytest.approx(0.003, rel=1e-7)


def test_a_target_out_of_range_names_its_row():
    with pytest.raises(ValueError, match="-2 in row 3"):
        PoissonRegressor().fit(X[:5], [1, 0, 4, -2, 1])


@pytest.mark.parametrize(
    ("given", "words"),
    [(offset[1:], "300 rows"), (np.r_[0, -np.inf, offset[2:]], "row 1"), ("years", "offset")],
)
def test_a_bad_offset_is_refused(given, words):
    with pytest.raises(ValueError, match=words):
        PoissonRegressor().fit(X, y, offset=given)
    with pytest.raises(ValueError, match=words):
        PoissonRegressor().fit(X, y).predict(X, offset=given)


def test_a_search_routes_the_offset_and_a_score_does_not_forget_it():
    with pytest.raises(ValueError, match="offset"):
        PoissonRegressor().fit(X, y, offset=offset).score(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = PoissonRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        assert GridSearchCV(model, {"alpha": [0, 100]}).fit(X, y, offset=offset).best_params_ == {"alpha": 0}


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", "quantile"])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.1, 0), (0.1, 1)])
def test_every_form_of_the_rows_gives_one_model(loss, alpha, l1_ratio):
    da = pytest.importorskip("dask.array")
    model = LinearModel(loss, alpha=alpha, l1_ratio=l1_ratio)
    expected = model.fit(X, y, weights, offset=offset).predict(X, offset)
    score, errors = model.score(X, y, offset=offset), model.summary().covariance
    for form in sparse.csr_array(X), pd.DataFrame(X), da.from_array(X, (170, 4)):
        assert model.fit(form, y, weights, offset=offset).result_.success
        assert_allclose(model.predict(form, offset), expected, atol=1e-4)
        assert model.score(form, y, offset=offset) == pytest.approx(score, abs=1e-5)
        if not alpha:
            assert_allclose(model.summary().covariance, errors, atol=1e-6)


def test_cross_validation_is_a_search_by_the_held_out_loss():
    alphas, groups = [1, 0.1, 0.001], np.arange(300) % 7
    search = LinearModelCV("gamma", alphas=alphas, l1_ratio=[0, 1], cv=GroupKFold(3))
    search.fit(X, y, weights, offset=offset, groups=groups)
    train, test = next(GroupKFold(3).split(X, y, groups))
    fold = LinearModel("gamma", alpha=0.1, l1_ratio=1).fit(
        X[train], y[train], weights[train], offset=offset[train]
    )
    deviance = sklearn.metrics.mean_gamma_deviance(
        y[test], fold.predict(X[test], offset[test]), sample_weight=weights[test]
    )
    assert search.loss_path_[1, 1, 0] == pytest.approx(deviance / 2, rel=1e-4)
    best = LinearModel("gamma", alpha=search.alpha_, l1_ratio=search.l1_ratio_)
    assert_allclose(search.coef_, best.fit(X, y, weights, offset=offset).coef_)


@pytest.mark.parametrize("loss", ["poisson", "huber", "quantile"])
def test_the_strongest_penalty_tried_leaves_no_effect(loss):
    alpha = LinearModelCV(loss, l1_ratio=1, alphas=2).fit(X, y).alphas_[0, 0]
    assert not LinearModel(loss, alpha=1.001 * alpha, l1_ratio=1).fit(X, y).coef_.any()


def test_a_loss_that_is_defined_here_goes_everywhere(tmp_path):
    class Geometric(steepest.Loss):
        """The negative binomial of size 1."""

        def terms(self, score, target):
            share = 1 / (1 + np.exp(-score))
            value = (target + 1) * np.logaddexp(0, score) - target * score
            return value, (target + 1) * share - target, (target + 1) * share * (1 - share)

        def mean(self, score):
            return np.exp(score)

        def link(self, mean):
            return np.log(mean)

    rng = np.random.default_rng(1)
    X = rng.standard_normal((6000, 4))
    mean = np.exp(1 + X @ [0.5, -0.3, 0, 0])
    y = rng.geometric(1 / (1 + mean)) - 1.0

    def slopes(model):
        return X.T @ Geometric().terms(np.log(model.predict(X)), y)[1] / len(y)

    ridge = LinearModel(Geometric, alpha=0.3).fit(X, y)
    assert_allclose(slopes(ridge), -0.3 * ridge.coef_, atol=1e-6)
    lasso = LinearModel(Geometric, alpha=0.1, l1_ratio=1).fit(X, y)
    assert lasso.coef_[2:].tolist() == [0, 0]
    assert_allclose(slopes(lasso)[:2], [-0.1, 0.1], atol=1e-5)
    assert_allclose(
        LinearModelCV(Geometric, l1_ratio=1, alphas=8).fit(X, y).coef_, [0.5, -0.3, 0, 0], atol=0.05
    )

    theirs = sm.GLM(y, sm.add_constant(X), sm.families.NegativeBinomial(alpha=1)).fit(
        cov_type="HC0", tol=1e-13
    )
    steepest.save(LinearModel(Geometric).fit(X, y), tmp_path / "model.npz")
    pl.DataFrame(X).with_columns(y=y).write_parquet(tmp_path / "rows.parquet")
    with open_table([tmp_path / "rows.parquet"], memory=100_000) as table:
        streamed = Recipe(Target("y", loss=Geometric()), tuple(table.schema)[:4]).fit(table)
        assert len(streamed.rows) > 1
        summaries = steepest.load(tmp_path / "model.npz").summary(), summarize(streamed)
    for summary in summaries:
        assert_allclose([term[2:4] for term in summary.terms], np.c_[theirs.params, theirs.bse], rtol=1e-6)

    network = steepest.MLPRegressor(loss=Geometric, random_state=0).fit(X, y)
    assert network.result_.success
    assert np.median(np.abs(np.log(network.predict(X) / mean))) < 0.1
