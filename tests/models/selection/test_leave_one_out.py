import numpy as np
import pytest
from scipy import sparse

from steepest.models.selection.leave_one_out import left_out_errors
from steepest.tables.rows import Block


def refitted_errors(X, y, weights, alpha, fit_intercept):
    """One least-squares fit for each row left out."""
    A = np.column_stack([X - X.mean(axis=0), np.ones(len(X))]) if fit_intercept else X
    penalty = np.sqrt(alpha) * np.eye(X.shape[1], A.shape[1])
    errors = []
    for row in range(len(X)):
        roots = np.sqrt(weights) * (np.arange(len(X)) != row)
        q, r = np.linalg.qr(np.vstack([roots[:, None] * A, penalty]))
        errors.append(y[row] - A[row] @ np.linalg.solve(r, (roots * y) @ q[: len(X)]))
    return errors


@pytest.mark.parametrize("shape", [(40, 7), (15, 30), (12, 12), (13, 12)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_errors_are_those_of_refitting_without_each_row(shape, layout, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = (
        rng.standard_normal(shape),
        rng.standard_normal(shape[0]),
        rng.integers(0, 4, shape[0]) * 1.0,
    )
    alphas = np.array([1e-3, 1, 1e4])
    expected = [refitted_errors(X, y, weights, alpha, fit_intercept) for alpha in alphas]
    errors = left_out_errors(Block(layout(X), y, weights), alphas, fit_intercept)
    np.testing.assert_allclose(errors[:, 0], np.where(weights > 0, expected, np.nan), rtol=1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (20, 40)])
def test_columns_in_very_different_units_keep_their_digits(shape):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    X[:, :2] = X[:, :2] * 1e8 + 1e12
    X[:, 2] = X[:, 3]
    alphas = np.array([1e-4, 1, 1e3])
    expected = [refitted_errors(X, y, np.ones(len(y)), alpha, True) for alpha in alphas]
    np.testing.assert_allclose(left_out_errors(Block(X, y), alphas, True)[:, 0], expected, rtol=1e-5)
