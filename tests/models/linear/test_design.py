import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from steepest.models.design import Design
from steepest.models.design.design import gram_sums
from steepest.tables.rows import Block

TASKS = ["regression", "binary", "multiclass"]


def with_wide_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


STORES = {
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 fortran": lambda X: np.asfortranarray(X, np.float32),
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "part of a wider array": lambda X: np.hstack([X, X * np.nan])[:, : X.shape[1]],
    "csr": sparse.csr_matrix,
    "csr int64": lambda X: with_wide_indices(sparse.csr_array(X)),
    "csc int64": lambda X: with_wide_indices(sparse.csc_array(X)),
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("rows", [101, 6003])
def test_storage_does_not_change_the_fit(fit, table, rows, task, store):
    X, y = table(rows, 6, task)
    X = X.astype(np.float32).astype(float) * (np.arange(X.size).reshape(X.shape) % 7 > 0)
    assert_allclose(fit(STORES[store](X), y, task).result.x, fit(X, y, task).result.x, rtol=1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [1, 3, 4, 5, 8, 31, 70, 170])
def test_sums_match_numpy_at_every_width(table, columns, order):
    X, y = table(5001, columns)
    if columns == 70:
        X *= np.random.default_rng(0).random(X.shape) < 0.05
    weights = np.arange(5001) % 3.0
    design = Design(Block(np.array(X, order=order), y, weights))
    whole = np.column_stack([X - design.centre, np.ones(5001), y])
    assert_allclose(design.sum(gram_sums, np.zeros(1)), whole.T * weights @ whole, rtol=1e-8, atol=1e-9)
    assert_allclose(
        design.moments.variance, np.cov(X.T, fweights=weights, ddof=0).reshape(columns, -1).diagonal()
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("l2", [0.0, 1e-4])
def test_blocks_give_the_fit_of_all_their_rows_in_few_passes(fit, table, task, l2):
    X, y = table(20_000, 40, task)
    result = fit(X, y, task, l2, cuts=[1, 1, 9000]).result
    assert_allclose(result.fun, fit(X, y, task, l2).result.fun, rtol=1e-8)
    assert result.success and result.nfev <= (2 if task == "regression" else 14)


@pytest.mark.parametrize("task", TASKS)
def test_the_number_of_threads_changes_no_bit(fit, table, monkeypatch, task):
    X, y = table(30_000, 40, task)
    answers = []
    for threads in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        answers.append(fit(X, y, task, 1e-4).result.x)
    assert_array_equal(*answers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("shape", [(50, 3), (9000, 40), (60, 3000)])
@pytest.mark.parametrize(("cell", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_bad_cell_is_refused_by_its_column(fit, table, task, shape, cell, word, store):
    X, y = table(*shape, task)
    X[-7, 2] = cell
    with pytest.raises(ValueError, match=f"'x2'.*{word}"):
        fit(store(X), y, task, 0.01)


def test_a_gap_in_the_target_and_weights_of_zero_are_refused(fit):
    with pytest.raises(ValueError, match="target y contains NaN"):
        fit([[1], [2], [3]], [1, np.nan, 2])
    with pytest.raises(ValueError, match="weight above zero"):
        fit([[1], [2], [3]], [1, 2, 2], weights=np.zeros(3))


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("order", "CF")
def test_a_large_table_is_not_copied(fit, table, task, order):
    X, y = table(200_000, 40, task)
    X, y = np.array(X, order=order), y.astype(float)
    fit(X, y, task, 1e-5)
    tracemalloc.start()
    fit(X, y, task, 1e-5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes


def test_a_large_sparse_table_is_not_copied():
    X = sparse.random_array((200_000, 50), density=0.2, rng=0, format="csr")
    chunks = Design(Block(X, np.zeros(200_000))).chunks
    assert len(chunks) > 2 and all(np.shares_memory(chunk.X.data, X.data) for chunk in chunks)
    assert_array_equal(np.concatenate([chunk.X.sum(axis=1) for chunk in chunks]), X.sum(axis=1))


def test_many_classes_stay_within_the_memory_budget_on_any_number_of_threads(fit, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20_000, 10)), rng.integers(100, size=20_000)
    fit(X[:6000, :2], y[:6000] % 3, "multiclass")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    tracemalloc.start()
    fit(X, y, "multiclass", memory=50_000_000, max_iter=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The budget, and as much again of the 300 MB that the program has for itself.
    assert peak < 100_000_000
