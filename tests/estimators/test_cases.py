"""Small problems on which other tools have gone wrong, and the textbook's runs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from steepest import Lasso, LinearRegression, LogisticRegression, Ridge, Status

pytestmark = pytest.mark.filterwarnings("error")


def column(values):
    return np.array(values, dtype=float)[:, None]


def test_columns_in_very_different_units():
    i = np.arange(40)
    a, b = 1e6 * (1 + 7 * i % 40), i % 2
    model = LinearRegression().fit(np.c_[a, b], 3 + 1e-7 * a + 10 * b)
    assert_allclose([*model.coef_, model.intercept_], [1e-7, 10, 3], rtol=1e-9)


def test_collinear_columns_share_their_effect_and_are_named():
    celsius = np.arange(-10.0, 30)
    model = LinearRegression().fit(
        pd.DataFrame({"celsius": celsius, "kelvin": celsius + 273.15}), 5 + 2 * celsius
    )
    assert_allclose([*model.coef_, model.intercept_], [1, 1, -268.15], rtol=1e-9)
    assert "'celsius', 'kelvin'" in model.summary().notes[0]


def test_a_tiny_l1_penalty_still_gives_exact_zeros():
    X = np.random.default_rng(0).standard_normal((20, 40))
    coef = Lasso(1e-5).fit(X, X[:, :3] @ (3, -2, 1)).coef_
    assert_allclose(coef[:3], [2.99998089, -1.99998357, 0.99997711], atol=1e-8)
    assert np.flatnonzero(coef).tolist() == [0, 1, 2, 7]
    assert coef[7] == pytest.approx(8.2e-7, abs=1e-8)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Lasso(0.01), LogisticRegression()], ids=repr)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_wide_indices_give_the_dense_result(model, form):
    rng = np.random.default_rng(1)
    dense, y = rng.random((60, 6)) * (rng.random((60, 6)) < 0.4), rng.integers(0, 2, 60)
    X = form(dense)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_allclose(model.fit(X, y).coef_, model.fit(dense, y).coef_, atol=1e-7)
    assert_allclose(model.predict(X), model.predict(dense))


def test_the_textbook_rate_diverges_on_raw_units_where_the_default_does_not():
    x = np.arange(40, 236, 5)
    with pytest.warns(ConvergenceWarning, match="learning rate"):
        model = LinearRegression(method="gradient", learning_rate=0.01).fit(column(x), 50 + 3 * x)
    assert model.result_.status is Status.DIVERGED
    model = LinearRegression().fit(column(x), 50 + 3 * x)
    assert_allclose([*model.coef_, model.intercept_], [3, 50])


@pytest.mark.parametrize("start", [None, [0.5, -1.0]])
@pytest.mark.parametrize("logistic", [False, True])
def test_a_textbook_run_is_reproduced_number_for_number(logistic, start):
    X, y = np.array([[1, 2], [2, 0.5], [3, 1], [0, 1], [2, 2]]), np.array([0, 1, 0, 1, 1])
    w, b = np.array(start or [0.0, 0.0]), 0.0
    for _ in range(25):
        errors = (1 / (1 + np.exp(-X @ w - b)) if logistic else X @ w + b) - y
        w, b = w - 0.1 * X.T @ errors / 5, b - 0.1 * errors.mean()
    model = LogisticRegression(C=np.inf) if logistic else LinearRegression()
    model.set_params(method="gradient", learning_rate=0.1, tol=0, max_iter=25, trace=True)
    with pytest.warns(ConvergenceWarning, match="25 steps"):
        model.fit(X, y, coef_init=start)
    assert_allclose(np.append(model.coef_, model.intercept_), [*w, b], rtol=1e-12)
    assert len(model.result_.trace.fun) == 26


def test_timestamps():
    X, y = column([1.7e9] * 10 + [1.7e9 + 86_400] * 10), [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2
    assert_allclose(LogisticRegression().fit(X, y).predict_proba(X[[0, -1]])[:, 1], [0.2, 0.8], atol=1e-6)


def test_weights():
    model = LogisticRegression().fit(column([0, 0, 1, 1]), [0, 1, 0, 1], [900, 100, 20, 60])
    assert_allclose([*model.intercept_, *model.coef_[0]], [-2.163601, 3.067069], atol=1e-6)
    with pytest.raises(ValueError, match="row 2 has -1"):
        model.fit(column([0, 0, 1, 1]), [0, 1, 0, 1], [900, 100, -1, 60])


@pytest.mark.parametrize(
    "labels",
    [
        lambda y: np.array(y, dtype=object),
        lambda y: [str(label) for label in y],
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pd.Series(y).astype("string"),
        lambda y: pd.Series(y).astype(pd.CategoricalDtype([1, 0, 2])),
        lambda y: pl.Series(y).cast(pl.String),
        lambda y: pl.Series(y).cast(pl.String).cast(pl.Enum(["2", "1", "0"])),
        lambda y: np.array(y) * 10**12 - 5,
        lambda y: np.array(y, dtype=np.int8) * 100 - 90,
    ],
)
def test_labels_of_any_type(labels):
    X, y = column(range(6)), labels([0, 0, 1, 0, 1, 1])
    model = LogisticRegression().fit(X, y)
    assert_allclose([*model.intercept_, *model.coef_[0]], [-1.917634, 0.767054], atol=1e-6)
    assert_array_equal(model.predict(X[[0, 5]]), [y[0], y[5]])
    assert model.score(X, y) == pytest.approx(4 / 6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_intercept_is_not_penalised(l1_ratio):
    model = LogisticRegression(C=0.01, l1_ratio=l1_ratio).fit(column([-1, 1] * 20), np.arange(40) < 36)
    assert_allclose([*model.intercept_, *model.coef_[0]], [np.log(9), 0], atol=1e-6)


def test_separation_is_no_success_and_names_the_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(40, 10, 60), "member": np.arange(60) % 4 == 0}).astype(float)
    y = (frame["member"] == 1) | (rng.random(60) < 0.5)
    with pytest.warns(ConvergenceWarning, match="member"):
        model = LogisticRegression(C=np.inf).fit(frame, y)
    assert not model.result_.success
    assert "member" in model.summary().notes[0]
    assert model.summary()["member"].p_value is None
