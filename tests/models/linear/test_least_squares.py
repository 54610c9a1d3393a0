import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from steepest.descent.verdict import Status
from steepest.models.linear.newton import hessians

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in range(1, 6))]


def by_svd(X, y, l2=0.0):
    """The least-norm or ridge coefficients, intercept last."""
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    kept = values > 1e-12 * values[0]
    gains = values[kept] / (values[kept] ** 2 + l2 * len(y))
    weights = right[kept].T @ (gains * (left[:, kept].T @ (y - y.mean())))
    return np.append(weights, y.mean() - X.mean(axis=0) @ weights)


@pytest.mark.parametrize("name", NIST)
def test_nist_sets_get_as_many_digits_as_householder_less_one(fit, data, name):
    lines = (data / "nist" / "linear" / f"{name}.dat").read_text().splitlines()
    certified = np.array([float(line.split()[1]) for line in lines if re.match(r"\s+B\d+\s", line)])
    y, *columns = np.loadtxt(lines[60:]).T
    intercept = not name.startswith("NoInt")
    X = np.transpose(columns)
    X = X if name == "Longley" else X ** np.arange(1, len(certified) + 1 - intercept)
    q, r = np.linalg.qr(np.column_stack([np.ones(len(y))] * intercept + [X]))

    def digits(found):
        return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))

    result = fit(X, y, fit_intercept=intercept).result
    ours = digits(np.roll(result.x, 1) if intercept else result.x[:-1])
    assert result.status is Status.MINIMUM
    # Only luck gets an intercept closer than the last place of the largest target.
    attainable = -np.log10(np.spacing(y.max()) / abs(certified[0])) if intercept else np.inf
    assert ours >= max(
        min(digits(linalg.solve_triangular(r, q.T @ y)) - 1, attainable), 7 * (name == "Filip")
    )


def test_units_far_apart(fit):
    i = np.arange(40)
    X = np.column_stack([1e6 * (1 + 7 * i % 40), i % 2])
    result = fit(X, 3 + X @ [1e-7, 10]).result
    assert result.status is Status.MINIMUM
    assert_allclose(result.x, [1e-7, 10, 3], rtol=1e-9)


def test_collinear_columns_share_their_effect_and_are_named(fit):
    celsius = np.arange(-10.0, 30)
    X = np.column_stack([celsius, celsius + 273.15, np.sin(celsius)])
    result = fit(X, 5 + 2 * celsius, names=["celsius", "kelvin", "other"]).result
    assert (result.status, result.variables) == (Status.FLAT, ("celsius", "kelvin"))
    assert_allclose(result.x, [1, 1, 0, -268.15], atol=1e-9)


def test_collinearity_is_judged_at_the_precision_of_the_data(fit, table):
    X, y = table(200, 3)
    X = np.column_stack([X, X[:, 0] / 3])
    single = fit(X.astype(np.float32), y).result
    assert single.variables == ("x0", "x3")
    assert_allclose(single.x, by_svd(X, y), rtol=1e-4)


def test_a_constant_column_gets_no_weight(fit, table):
    X, y = table(50, 2)
    result = fit(np.column_stack([X, np.full(50, 0.1)]), y).result
    assert (result.status, result.variables, result.x[2]) == (Status.FLAT, ("x2",), 0.0)


@pytest.mark.parametrize("rows", [100, 20_000])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_huge_mean_costs_no_digits(fit, rows, store):
    seconds = np.arange(rows) % 60.0
    fitted = fit(store(1.7e9 + seconds[:, None]), 2 * seconds + np.sin(np.arange(rows)))
    assert_allclose(
        fitted.result.x[0], by_svd(seconds[:, None], 2 * seconds + np.sin(np.arange(rows)))[0], 1e-12
    )


@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize("shape", [(10, 30), (6000, 5), (6000, 170), (150, 1500), (100, 3000)])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_every_shape_gives_the_least_norm_answer(fit, table, shape, l2, store):
    X, y = table(*shape)
    result, expected = fit(store(X), y, l2=l2).result, by_svd(X, y, l2)
    assert result.status is (Status.FLAT if shape[1] > shape[0] and not l2 else Status.MINIMUM)
    assert_allclose(result.x, expected, atol=1e-6 * np.abs(expected).max())


def test_wide_rows_that_repeat_with_other_targets_are_averaged(fit, table):
    X, y = table(100, 1500)
    X[1] = X[0]
    result = fit(X, y).result
    assert result.success
    assert_allclose(result.fun, (y[0] - y[1]) ** 2 / 400, rtol=1e-7)


@pytest.mark.parametrize("l2", [0.0, 0.01])
def test_past_the_largest_hessian_the_gap_is_still_closed(fit, table, monkeypatch, l2):
    X, y = table(400, 40)
    exact = fit(X, y, l2=l2).result.fun
    monkeypatch.setattr(hessians, "MAX_HESSIAN", 10)
    result = fit(X, y, l2=l2).result
    assert result.success and result.nit > 3
    assert_allclose(result.fun, exact, rtol=1e-8)


def test_one_hot_columns_with_every_level(fit):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(90)[rng.integers(90, size=6000)], rng.normal(500, 100, 6000)])
    y = X @ rng.standard_normal(91) + rng.standard_normal(6000)
    result = fit(X, y).result
    assert len(result.variables) == 90
    assert_allclose(result.x, by_svd(X, y), atol=1e-7)


@pytest.mark.parametrize("rows", [60, 6000])
def test_several_targets_are_fitted_as_if_apart(fit, table, rows):
    X, y = table(rows, 4)
    Y = np.column_stack([y, 1e6 * X[:, 0] + np.sin(y)])
    assert_allclose(
        fit(X, Y).result.x.reshape(5, 2).T, [by_svd(X, column) for column in Y.T], rtol=1e-6, atol=1e-7
    )


def test_the_inverse_factor_inverts_the_gram_matrix(fit, table):
    X, y = table(80, 3)
    statistics, design = fit(X, y).statistics, np.column_stack([X, np.ones(80)])
    factor = statistics["inverse_factor"]
    assert_allclose(factor @ factor.T, np.linalg.inv(design.T @ design), rtol=1e-8)
    assert_allclose(statistics["residual_squares"], np.linalg.lstsq(design, y)[1])


@given(st.integers(0, 1000), st.lists(st.integers(-12, 12), min_size=4, max_size=4))
def test_changing_units_does_not_change_predictions(fit, table, seed, powers):
    X, y = table(30, 4, seed=seed)
    scaled = X * 10.0 ** np.array(powers)
    assert_allclose(fit(scaled, y).predict(scaled), fit(X, y).predict(X), atol=1e-9)
