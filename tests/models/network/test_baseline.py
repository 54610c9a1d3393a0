"""A network is held to beating a constant."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from steepest.descent.verdict import Status
from steepest.models.network import NetworkSettings, fit_network
from steepest.tables.rows import Block


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_signal_among_many_columns_is_found(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((26_000, 100), np.float32)
    y = 1.0 * (rng.logistic(size=len(X)) < 0.8 * X[:, 0] - 3.2)
    fitted = fit_network(Block(X[:6000], y[:6000]), NetworkSettings("binary", seed=seed))
    assert fitted.result.success
    assert roc_auc_score(y[6000:], fitted.scores(X[6000:])) > 0.64  # A logistic fit gets about 0.67.


def test_a_faint_regression_comes_near_least_squares():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((23_000, 50))
    y = 0.25 * X[:, 0] + rng.standard_normal(len(X))
    fitted = fit_network(Block(X[:3000], y[:3000]), NetworkSettings("regression"))
    line = np.linalg.lstsq(X[:3000], y[:3000])[0]
    assert r2_score(y[3000:], fitted.predict(X[3000:])) > 0.9 * r2_score(y[3000:], X[3000:] @ line)


@pytest.mark.parametrize(("task", "outputs"), [("regression", 1), ("binary", 1), ("multiclass", 3)])
@pytest.mark.parametrize("rows", [200, 3000])
def test_pure_noise_is_no_success(task, outputs, rows):
    rng = np.random.default_rng(0)
    block = Block(rng.standard_normal((rows, 20)), 1.0 * rng.integers(max(outputs, 2), size=rows))
    result = fit_network(block, NetworkSettings(task, outputs)).result
    assert result.status is Status.STALLED
    assert "constant" in result.message


def test_a_constant_target_has_nothing_to_learn():
    rows = Block(np.random.default_rng(0).standard_normal((100, 3)), np.full(100, 7.0))
    assert fit_network(rows, NetworkSettings("regression")).result.success
