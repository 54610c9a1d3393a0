import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from steepest.descent.verdict import Status


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("rows", [200, 20_000])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_rare_level_of_one_class_is_named_quickly(fit, table, rows, task, store):
    X, y = table(rows, 3, task)
    flag = np.zeros(rows)
    flag[np.flatnonzero(y == 1)[:3]] = 1
    result = fit(store(np.column_stack([X, flag])), y, task, names=["a", "b", "c", "flag"]).result
    assert (result.status, result.variables) == (Status.UNBOUNDED, ("flag",))
    assert "flag" in result.message and result.nit <= 12


def test_a_reference_level_of_one_class_names_the_other_levels(fit, table):
    X, y = table(300, 2, "binary")
    levels = 1 + np.arange(300) % 2
    levels[np.flatnonzero(y)[:4]] = 0
    result = fit(np.column_stack([X, levels == 1, levels == 2]), y, "binary").result
    assert (result.status, set(result.variables)) == (Status.UNBOUNDED, {"x2", "x3"})


def test_a_column_that_gives_the_target_away_is_named_alone(fit, table):
    X, _ = table(300, 4)
    result = fit(X, X[:, 2] > np.median(X[:, 2]), "binary").result
    assert (result.status, result.variables) == (Status.UNBOUNDED, ("x2",))


@pytest.mark.parametrize("l2", [0.0, 1e-12])
@pytest.mark.parametrize("size", [1e6, 1e9, 1e14])
@pytest.mark.parametrize("rows", [200, 20_000])
def test_an_outlier_is_not_separation_and_does_not_hide_its_column(fit, table, rows, size, l2):
    X, y = table(rows, 2, "binary")
    plain = fit(X, y, "binary").result
    far = np.sign(plain.x[0]) * size * X[:, 0].std()
    result = fit(np.vstack([X, [far, 0]]), np.append(y, 1), "binary", l2).result
    assert result.status is Status.MINIMUM
    np.testing.assert_allclose(result.x, plain.x, rtol=1e-3)


def test_more_columns_than_a_hessian_can_hold(fit):
    rng = np.random.default_rng(0)
    X = sparse.csr_array((np.ones(30_000), (np.arange(30_000), rng.integers(6000, size=30_000))))
    assert fit(X, rng.integers(2, size=30_000), "binary").result.status is Status.UNBOUNDED


@given(st.integers(0, 10_000), st.integers(6, 30))
def test_the_verdict_agrees_with_a_linear_programme(fit, seed, rows):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(3, size=(rows, 2)), rng.random(rows) < 0.2]).astype(float)
    y = np.append([0, 1], X[2:, 0] + rng.logistic(size=rows - 2) > 1)
    margins = np.column_stack([X, np.ones(rows)]) * (2 * y[:, None] - 1)
    separable = linprog(-margins.sum(axis=0), -margins, np.zeros(rows), bounds=(-1, 1)).fun < -1e-7
    result = fit(X, y, "binary").result
    assert result.status is Status.UNBOUNDED if separable else result.success


@pytest.mark.parametrize("seed", range(3))
def test_rare_levels_are_found_among_rows_that_are_all_but_certain(fit, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((4000, 10)) < 0.004, rng.standard_normal((4000, 6))])
    y = (X @ rng.normal(0, 15, (16, 3)) + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    X[y == 0, 0] = 0
    assert fit(X, y, "multiclass").result.status is Status.UNBOUNDED
