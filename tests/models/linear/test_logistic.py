import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from steepest.descent.verdict import Status
from steepest.models.fitted import Layer


def objective(X, y, weights, bias, l2):
    scores = X @ weights + bias
    scores = scores if scores.shape[1] > 1 else np.column_stack([0 * scores, scores])
    return np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]) + l2 / 2 * np.sum(weights**2)


def assert_optimal(fitted, X, y, l2, solver="newton-cholesky"):
    peer = LogisticRegression(C=1 / (l2 * len(y)) if l2 else np.inf, solver=solver, tol=1e-11).fit(X, y)
    ours = objective(X, y, *fitted.layers[0], l2)
    assert fitted.result.status is Status.MINIMUM
    assert_allclose(fitted.result.fun, ours, rtol=1e-10)
    assert ours <= objective(X, y, peer.coef_.T, peer.intercept_, l2) * (1 + 1e-8)


def test_timestamps(fit):
    X = np.repeat([[1.7e9], [1.7e9 + 86_400]], 10, axis=0)
    fitted = fit(X, [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2, "binary", l2=1 / 20)
    assert_allclose(fitted.probabilities(X[[0, -1]])[:, 1], [0.2, 0.8], rtol=1e-7)


def test_weights(fit):
    fitted = fit([[0], [0], [1], [1]], [0, 1, 0, 1], "binary", 1 / 1080, np.array([900.0, 100, 20, 60]))
    assert_allclose(fitted.result.x, [3.067069, -2.163601], atol=1e-6)


def test_six_rows(fit):
    fitted = fit(np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1], "binary", l2=1 / 6)
    assert_allclose(fitted.result.x, [0.767054, -1.917634], atol=1e-6)


def test_the_intercept_is_not_penalised(fit):
    fitted = fit([[-1], [1]] * 20, [1] * 36 + [0] * 4, "binary", l2=100 / 40)
    assert_allclose(fitted.result.x, [0, np.log(9)], atol=1e-9)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("l2", [0.0, 1e-4])
@pytest.mark.parametrize("shape", [(300, 5), (6000, 3), (12_000, 40), (140_000, 4)])
def test_raw_columns_reach_the_optimum(fit, table, shape, l2, task):
    X, y = table(*shape, task)
    assert_optimal(fit(X, y, task, l2), X, y, l2)


def test_rare_levels_in_sorted_rows_take_few_passes(fit):
    rng = np.random.default_rng(0)
    levels = np.sort(np.minimum(rng.geometric(0.15, 30_000), 50)) - 1
    X = np.eye(50)[levels][:, 1:] * 100
    y = (rng.logistic(size=30_000) + rng.normal(-1, 2, 50)[levels] > 0).astype(int)
    fitted = fit(X, y, "binary", 1 / 30_000)
    assert_optimal(fitted, X, y, 1 / 30_000)
    assert fitted.result.nfev < 30


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csr_array.toarray])
def test_wide_rows_of_unit_length(fit, task, store):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 6000), density=0.01, rng=rng, format="csr") / 4
    y = (X @ rng.standard_normal((6000, 2 if task == "binary" else 3))).argmax(axis=1)
    assert_optimal(fit(store(X), y, task, 1 / 600), X, y, 1 / 600, "newton-cg")


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_collinear_columns_share_their_effect(fit, table, task):
    X, y = table(300, 3, task)
    plain, doubled = fit(X, y, task), fit(np.column_stack([X, 2 * X[:, 0]]), y, task)
    assert (doubled.result.status, doubled.result.variables) == (Status.FLAT, ("x0", "x3"))
    assert_allclose(doubled.layers[0].weights[[0, 3]], np.outer([0.2, 0.4], plain.layers[0].weights[0]), 1e-7)


@pytest.mark.parametrize("l2", [0.0, 1e-18])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_high_powers_fit_as_well_as_orthogonal_polynomials(fit, task, l2):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 500)
    y = np.digitize(np.sin(4 * x) + rng.logistic(size=500), [0] if task == "binary" else [-1, 1])
    powers = fit((50 * x[:, None] + 150) ** np.arange(1, 9), y, task, l2).result
    assert powers.status is Status.MINIMUM
    assert_allclose(powers.fun, fit(np.polynomial.legendre.legvander(x, 8)[:, 1:], y, task).result.fun, 1e-5)


def test_a_start_at_the_answer_takes_no_step_and_a_wild_one_does_no_harm(fit, table):
    X, y = table(300, 4, "binary")
    cold = fit(X, y, "binary", 0.01)
    assert fit(X, y, "binary", 0.01, start=cold.layers[0]).result.nit <= 1
    wild = fit(X, y, "binary", 0.01, start=Layer(np.full((4, 1), 1e6), np.zeros(1)))
    assert_allclose(wild.result.x, cold.result.x, rtol=1e-7)


def test_too_few_steps_are_no_success(fit, table):
    result = fit(*table(300, 4, "binary"), "binary", max_iter=1).result
    assert (result.status, result.nit) == (Status.OUT_OF_BUDGET, 1)


@given(
    st.integers(0, 1000), st.sampled_from(["regression", "binary", "multiclass"]), st.sampled_from([3, 30])
)
def test_weights_equal_repeated_rows(fit, table, seed, task, columns):
    X, y = table(20, columns, task, seed)
    y[:3] = y[:3] if task == "regression" else [0, 1, 1 + (task == "multiclass")]
    counts = np.append([1, 2, 3], np.random.default_rng(seed).integers(4, size=17))
    weighted = fit(X, y, task, 0.05, counts * 1.0)
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts), task, 0.05)
    assert_allclose(weighted.scores(X), repeated.scores(X), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_rows_in_raw_units_take_few_passes(fit, table, task, intercept):
    X, y = table(150, 3000, task)
    weights = np.arange(150) % 4.0
    fitted = fit(np.asfortranarray(X), y, task, 1 / weights.sum(), weights, fit_intercept=intercept)
    # The objective is strongly convex, so a vanishing gradient proves the minimum.
    errors = (fitted.probabilities(X) - np.eye(y.max() + 1)[y])[:, -len(fitted.layers[0].bias) :] * weights[
        :, None
    ]
    gradient = (X - X.mean(axis=0) * intercept).T @ errors + fitted.layers[0].weights
    assert np.sum(gradient**2) / 2 < 2e-8 * fitted.result.fun * weights.sum()
    assert not intercept or np.abs(errors.sum(axis=0)).max() < 1e-4 * np.abs(errors).sum()
    assert fitted.result.success and fitted.result.nfev < 100


def test_a_trifling_penalty_shares_an_effect_between_collinear_columns(fit, table):
    X, y = table(6000, 3, "binary")
    doubled = fit(np.column_stack([X, 2 * X[:, 0]]), y, "binary", 1e-16)
    assert_allclose(doubled.result.x[[0, 3]], np.multiply([0.2, 0.4], fit(X, y, "binary").result.x[0]), 1e-3)
