"""The summary under each loss, against statsmodels."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest
from steepest import (
    GammaRegressor,
    HuberRegressor,
    LinearModel,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")

rng = np.random.default_rng(0)
unit = rng.standard_normal((400, 3))
X = np.add(unit, [0, 5, 0]) * [1, 100, 0.01]
design, offset, firm = sm.add_constant(X), rng.normal(0, 0.5, 400), rng.integers(40, size=400)
mean = np.exp(0.5 + unit @ [0.5, -0.3, 0.1] + offset)
counts, amounts = rng.poisson(mean), rng.gamma(3, mean / 3)
claims, noisy = rng.gamma(2 * counts, 0.5), unit @ [1, 2, 0.5] + rng.standard_t(3, 400)
weights = rng.integers(1, 5, 400)
LOG = sm.families.links.Log()
CASES = {
    "poisson": (PoissonRegressor(alpha=0), counts, sm.families.Poisson()),
    "gamma": (GammaRegressor(alpha=0), amounts, sm.families.Gamma(LOG)),
    "tweedie": (TweedieRegressor(power=1.5, alpha=0), claims, sm.families.Tweedie(LOG, 1.5)),
    "inverse gaussian": (TweedieRegressor(power=3, alpha=0), amounts, sm.families.InverseGaussian(LOG)),
}


def assert_matches(summary, theirs, rtol=1e-6):
    assert_allclose([term.coefficient for term in summary.terms], theirs.params, rtol=rtol)
    assert_allclose([term.error for term in summary.terms], theirs.bse, rtol=rtol)


@pytest.mark.parametrize("meaning", [None, "var_weights", "freq_weights"])
@pytest.mark.parametrize("name", CASES)
def test_classical_errors_and_measures(name, meaning):
    model, y, family = CASES[name]
    model.fit(X, y, weights if meaning else None, offset=offset)
    summary = model.summary(counts=meaning == "freq_weights" or None)
    theirs = sm.GLM(y, design, family, offset, **{meaning: weights} if meaning else {}).fit(
        tol=1e-13, atol=0, rtol=1e-13, tol_criterion="params"
    )
    assert_matches(summary, theirs)
    assert_allclose([term.rate_ratio for term in summary.terms], np.exp(theirs.params), rtol=1e-4)
    assert_allclose(
        [summary.deviance, summary.null_deviance], [theirs.deviance, theirs.null_deviance], rtol=1e-6
    )
    assert summary.dispersion == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)
    # Here a weight on counts is an exposure, while statsmodels raises the likelihood to its power.
    if (name, meaning) != ("poisson", "var_weights"):
        assert_allclose([summary.log_likelihood, summary.aic], [theirs.llf, theirs.aic], rtol=1e-6)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_robust_and_clustered_errors(name, clustered):
    model, y, family = CASES[name]
    summary = model.fit(X, y, weights, offset=offset).summary(
        robust=True, cluster=firm if clustered else None
    )
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": firm}} if clustered else {"cov_type": "HC0"}
    assert_matches(summary, sm.GLM(y, design, family, offset, var_weights=weights).fit(tol=1e-13, **kind))


def test_a_rate_with_its_exposure_as_the_weight_is_a_count_with_an_offset():
    by_offset = PoissonRegressor(alpha=0).fit(X, counts, offset=np.log(weights)).summary()
    by_weight = PoissonRegressor(alpha=0).fit(X, counts / weights, weights).summary()
    assert by_weight.measures == pytest.approx(by_offset.measures)
    assert_allclose(by_weight.covariance, by_offset.covariance, rtol=1e-6)


def test_proportions():
    hits = rng.binomial(5 * weights, mean / (1 + mean))
    summary = LinearModel("binomial").fit(X, hits / (5 * weights), 5 * weights).summary()
    theirs = sm.GLM(np.c_[hits, 5 * weights - hits], design, sm.families.Binomial()).fit(tol=1e-13)
    assert_matches(summary, theirs)
    assert_allclose([summary.deviance, summary.aic], [theirs.deviance, theirs.aic], rtol=1e-6)
    assert summary["x0"].odds_ratio == pytest.approx(np.exp(theirs.params[1]))


def test_overdispersion_is_remarked_on():
    assert not PoissonRegressor(alpha=0).fit(X, counts, offset=offset).summary().notes
    model = PoissonRegressor(alpha=0).fit(X, 3 * counts, offset=offset)
    assert model.summary().dispersion == pytest.approx(3, rel=0.2)
    assert "too small by a factor of about 1." in model.summary().notes[0]
    assert "allow for that" in model.summary(robust=True).notes[0]
    assert "rate ratio" in str(model.summary())


def test_ties_on_a_quantile_are_remarked_on():
    assert not QuantileRegressor(alpha=0).fit(X, noisy).summary().notes
    assert "exactly on the fit" in QuantileRegressor(alpha=0).fit(unit[:, 2:] > 0, counts).summary().notes[0]


@pytest.mark.parametrize("model", [HuberRegressor(alpha=0), QuantileRegressor(alpha=0)], ids=repr)
def test_one_far_outlier_changes_no_error_and_a_fit_to_most_rows_has_none(model):
    near, far = (model.fit(X, np.r_[size, noisy[1:]]).summary() for size in (1e3, 1e8))
    assert (far.notes, far["x0"].error) == ([], pytest.approx(near["x0"].error, rel=1e-3))
    assert "exact" in model.fit(X, noisy * (np.arange(400) >= 320)).summary().notes[0]


def test_huber():
    model = HuberRegressor(alpha=0).fit(X, noisy)
    peer = sm.RLM(noisy, design, sm.robust.norms.HuberT(1.35))
    assert_matches(
        model.summary(), peer.fit(scale_est=lambda *_: model.scale_, conv="coefs", tol=1e-13, maxiter=500)
    )


@pytest.mark.parametrize("share", [0.1, 0.5, 0.75])
def test_quantile(share):
    summary = QuantileRegressor(quantile=share, alpha=0).fit(X, noisy).summary()
    theirs = sm.QuantReg(noisy, design).fit(share, vcov="iid", p_tol=1e-12, max_iter=50_000)
    assert_matches(summary, theirs, rtol=1e-5)  # Its iterations end that far from the exact answer.


@pytest.mark.parametrize(
    "model", [HuberRegressor(alpha=0), QuantileRegressor(quantile=0.7, alpha=0)], ids=repr
)
def test_robust_errors_are_the_spread_over_samples_with_unequal_noise(model):
    rng, slopes, errors = np.random.default_rng(1), [], []
    for _ in range(100):
        x = rng.standard_normal((500, 1))
        term = model.fit(x, x[:, 0] + (0.5 + abs(x[:, 0])) * rng.standard_normal(500)).summary(robust=True)[
            "x0"
        ]
        slopes.append(term.coefficient)
        errors.append(term.error)
    assert np.mean(errors) == pytest.approx(np.std(slopes), rel=0.25)


@pytest.mark.parametrize(
    "model", [HuberRegressor(alpha=0), QuantileRegressor(alpha=0), GammaRegressor(alpha=0)], ids=repr
)
def test_an_exact_fit_has_no_p_values(model):
    line = 1 + 0.3 * unit[:, 0]
    summary = model.fit(X, np.exp(line) if isinstance(model, GammaRegressor) else line).summary()
    assert {term.p_value for term in summary.terms} == {None}
    assert "exact" in summary.notes[0]


@pytest.mark.parametrize("weight", [None, weights], ids=["plain", "weighted"])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", "quantile"])
def test_the_summary_outlives_the_rows(loss, weight, tmp_path):
    def fit():
        return LinearModel(loss).fit(X, amounts, weight, offset=offset)

    steepest.save(fit(), tmp_path / "model.npz")
    for copy in steepest.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fit())):
        assert copy.summary() == fit().summary()
        assert copy.summary().errors
        assert copy.summary(X, amounts, weight, offset=offset, cluster=firm) == fit().summary(cluster=firm)
        with pytest.raises(ValueError, match="not the rows of the fit"):
            copy.summary(X, amounts, weight, cluster=firm)
