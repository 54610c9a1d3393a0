"""Ways of presenting the same data that must not change the fitted values."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from steepest import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Block

pytestmark = pytest.mark.filterwarnings("error")

FREE = [(LinearRegression(), 0), (LogisticRegression(C=np.inf), 2), (LogisticRegression(C=np.inf), 3)]
PENALISED = [
    (Ridge(5.0), 0),
    (Lasso(0.05), 0),
    (ElasticNet(0.05, positive=True), 0),
    (LogisticRegression(), 2),
    (LogisticRegression(), 4),
    (LogisticRegression(C=0.2, l1_ratio=1), 2),
    (LogisticRegression(C=0.2, l1_ratio=0.5), 3),
]
every_model = pytest.mark.parametrize(("model", "classes"), FREE + PENALISED, ids=str)


def seeded(test):
    return settings(max_examples=6)(given(seed=st.integers(0, 2**32))(test))


def problem(seed, classes, rows=None):
    """Correlated columns, half of whose cells are zero, and a target too noisy to be separated."""
    rng = np.random.default_rng(seed)
    shape = rows or rng.integers(150, 400), rng.integers(1, 9)
    X = (rng.standard_normal(shape) + rng.standard_normal((shape[0], 1))) * (rng.random(shape) < 0.5)
    y = X @ rng.standard_normal(shape[1]) / shape[1] + rng.logistic(size=shape[0])
    return rng, X, np.argsort(np.argsort(y)) * classes // len(y) if classes else y


def values(model, X, y, weights=None, at=None):
    model = clone(model).fit(X, y, weights)
    return (model.predict_proba if is_classifier(model) else model.predict)(X if at is None else at)


def assert_same(first, second):
    assert_allclose(first, second, atol=2e-5)


@pytest.mark.parametrize(("model", "classes"), FREE, ids=str)
@seeded
def test_units(model, classes, seed):
    rng, X, y = problem(seed, classes)
    other = (X + rng.choice([0, 1, 1e6], X.shape[1])) * 10 ** rng.uniform(-9, 9, X.shape[1])
    assert_same(values(model, other, y), values(model, X, y))


@every_model
@seeded
def test_order_of_rows_and_columns(model, classes, seed):
    rng, X, y = problem(seed, classes)
    rows, columns = np.argsort(y), rng.permutation(X.shape[1])
    assert_same(values(model, X[rows][:, columns], y[rows]), values(model, X, y)[rows])


@every_model
@seeded
def test_weights_for_repeats(model, classes, seed):
    rng, X, y = problem(seed, classes)
    counts = rng.integers(0, 4, len(y))
    assert_same(values(model, X, y, counts), values(model, X.repeat(counts, axis=0), y.repeat(counts), at=X))


@every_model
@seeded
def test_storage(model, classes, seed):
    _, X, y = problem(seed, classes)
    X = X.astype(np.float32).astype(np.float64)
    expected = values(model, X, y)
    for form in sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32:
        assert_same(values(model, form(X), y), expected)


@dataclass
class Blocks:
    blocks: list
    shape: tuple

    def map(self, task, *args):
        return (task(block, *args) for block in self.blocks)


@every_model
@seeded
def test_chunks_for_memory(model, classes, seed):
    rng, X, y = problem(seed, classes)
    order = np.argsort(y)
    whole = clone(model).fit(X[order], y[order]).model_
    edges = [0, *np.sort(rng.choice(np.arange(1, len(y)), 4, replace=False)), len(y)]
    blocks = [Block(whole.rows.X[a:b], whole.rows.y[a:b], None, a) for a, b in pairwise(edges)]
    chunked = fit_linear(
        Blocks(blocks, X.shape), LinearSettings(whole.task, len(whole.layers[0].bias), whole.penalty)
    )
    assert chunked.result.success
    assert chunked.result.fun == pytest.approx(whole.result.fun, rel=1e-8)


@every_model
def test_number_of_threads(model, classes, monkeypatch):
    _, X, y = problem(1, classes, rows=60_000)
    fits = []
    for threads in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(values(model, X, y))
    assert_array_equal(*fits)


@seeded
def test_class_weights_for_repeats(seed):
    _, X, y = problem(seed, 4)
    counts = np.array([1, 3, 0, 2])
    weighted = LogisticRegression(class_weight=dict(enumerate(counts)))
    repeated = values(LogisticRegression(), X.repeat(counts[y], axis=0), y.repeat(counts[y]), at=X)
    assert_same(values(weighted, X, y), repeated)
