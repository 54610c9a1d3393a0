import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from steepest.descent.verdict import Status
from steepest.models.fitted import Layer

RAW = np.arange(40.0, 236)[:, None]


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("method", ["gradient", "normalized"])
def test_steps_are_the_textbooks_number_for_number(fit, task, method):
    X, y = np.array([[1.0, 20], [2, 10], [3, 50], [4, 30]]), np.array([0.0, 1, 1, 0])
    design, path = np.column_stack([X, np.ones(4)]), [np.array([0.1, 0.0, -0.2])]
    for _ in range(20):
        scores = design @ path[-1]
        gradient = design.T @ ((scores if task == "regression" else expit(scores)) - y) / 4
        path.append(path[-1] - 1e-3 * gradient / (np.linalg.norm(gradient) if method == "normalized" else 1))
    start = Layer(path[0][:2, None], path[0][2:])
    fitted = fit(X, y, task, start=start, method=method, learning_rate=1e-3, tol=0, max_iter=20, trace=True)
    assert_allclose(fitted.result.trace.x, path, rtol=1e-11, atol=1e-15)
    assert_allclose(fitted.history.training, fitted.result.trace.fun)
    assert fitted.result.status is Status.OUT_OF_BUDGET


def test_raw_units_diverge_with_advice_where_the_default_does_not(fit):
    result = fit(RAW, 50 + 3 * RAW[:, 0], method="gradient", learning_rate=0.01).result
    assert result.status is Status.DIVERGED and "learning_rate=" in result.message
    assert_allclose(fit(RAW, 50 + 3 * RAW[:, 0]).result.x, [3, 50])


def test_tiny_steps_are_not_mistaken_for_a_minimum(fit):
    result = fit(RAW, 50 + 3 * RAW[:, 0], method="gradient", learning_rate=1e-5).result
    assert result.status is Status.OUT_OF_BUDGET


@pytest.mark.parametrize("method", ["gradient", "cg", "lbfgs"])
def test_a_line_search_reaches_the_minimum(fit, table, method):
    X, y = table(100, 3, "binary")
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    result = fit(X, y, "binary", method=method).result
    assert result.status is Status.MINIMUM
    assert_allclose(result.x, fit(X, y, "binary").result.x, atol=1e-5)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_the_default_keeps_its_history_in_the_datas_units(fit, table, task):
    X, y = table(200, 3, task)
    fitted = fit(X, y, task, trace=True)
    history, result = fitted.history, fitted.result
    assert len(history.training) == result.nit + 1 == len(result.trace.x)
    assert_allclose([np.vstack(layers[0]).ravel() for layers in history.snapshots.values()], result.trace.x)
    first = fit(X, y, task, start=history.snapshots[0][0], method="gradient", max_iter=0).result
    assert_allclose([first.fun, *first.jac], [history.training[0], *result.trace.jac[0]], atol=1e-10)


def test_tol_zero_takes_every_step_under_auto_too(fit, table):
    assert fit(*table(100, 3, "binary"), "binary", tol=0, max_iter=3).result.nit == 3
