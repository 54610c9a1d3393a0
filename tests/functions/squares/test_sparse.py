import numpy as np
import pytest
from scipy import optimize, sparse

from steepest import Status, least_squares


def band(count, offsets=(-1, 0, 1), rows=None):
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(rows or count, count))


def broyden(x):
    return (3 - x) * x + 1 - np.r_[0, x[:-1]] - 2 * np.r_[x[1:], 0]


def broyden_slopes(x):
    return sparse.diags_array([-np.ones(len(x) - 1), 3 - 2 * x, -2 * np.ones(len(x) - 1)], offsets=[-1, 0, 1])


def smoothing(count):
    """Residuals that do not vanish, and their pattern."""
    seen = np.sin(np.arange(count) / 20) + 2 + 0.1 * np.random.default_rng(0).standard_normal(count)
    pattern = sparse.vstack([sparse.eye_array(count), band(count, (0, 1), count - 1)])
    return lambda x: np.r_[np.exp(x) - seen, 3 * np.diff(x)], pattern


@pytest.mark.parametrize("given", [{"jac": broyden_slopes}, {"jac_sparsity": band(20_000)}])
def test_many_equations_take_few_calls(given):
    result = least_squares(broyden, -np.ones(20_000), **given)
    assert result.status is Status.MINIMUM and result.cost < 1e-20 and result.nfev < 30
    assert sparse.issparse(result.jac)


@pytest.mark.parametrize("options", [{}, {"bounds": (0.3, 1)}, {"loss": "soft_l1", "f_scale": 0.1}])
def test_a_sparse_fit_is_the_dense_one(options):
    fun, pattern = smoothing(60)
    ours = least_squares(fun, np.full(60, 0.5), jac_sparsity=pattern, **options)
    dense = least_squares(fun, np.full(60, 0.5), **options)
    theirs = optimize.least_squares(fun, np.full(60, 0.5), ftol=1e-14, xtol=1e-14, gtol=1e-14, **options)
    assert ours.success and ours.cost == pytest.approx(theirs.cost, rel=1e-8)
    assert ours.stderr() == pytest.approx(dense.stderr(), rel=1e-3, nan_ok=True)


def test_units_do_not_matter():
    (fun, pattern), units = smoothing(500), 10.0 ** np.random.default_rng(1).integers(-6, 7, 500)
    plain = least_squares(fun, np.ones(500), jac_sparsity=pattern)
    scaled = least_squares(lambda x: 1e5 * fun(x / units), units, jac_sparsity=pattern)
    assert scaled.success and scaled.x / units == pytest.approx(plain.x, abs=1e-4)


def test_an_ill_conditioned_boundary_problem_is_solved():
    def fun(x):
        return np.diff(np.r_[0, x, 0], 2) + np.exp(x) / 3001**2

    result = least_squares(fun, np.zeros(3000), jac_sparsity=band(3000))
    # Bratu's problem with λ = 1.
    assert result.status is Status.MINIMUM and result.x.max() == pytest.approx(0.140539, abs=1e-5)


def test_a_level_that_nothing_fixes_is_flat():
    pattern = sparse.vstack([band(1000, (0, 1), 999)] * 2)
    result = least_squares(lambda x: np.r_[np.diff(x) - 1, np.diff(x)], np.zeros(1000), jac_sparsity=pattern)
    assert result.status is Status.FLAT and np.diff(result.x) == pytest.approx(0.5)


@pytest.mark.parametrize("count", [20, 1000])
def test_a_saddle_is_no_success(count):
    def fun(x):
        return np.r_[x, 1 - x[0] ** 2]

    pattern = sparse.vstack([sparse.eye_array(count), sparse.eye_array(1, count)])
    result = least_squares(fun, np.r_[0, np.ones(count - 1)], jac_sparsity=pattern)
    assert result.success and 2 * result.cost == pytest.approx(0.75)


def test_a_pattern_that_lacks_entries_is_no_success():
    fun, _ = smoothing(1000)
    pattern = sparse.vstack([sparse.eye_array(1000), band(1000, (0,), 999)])
    assert not least_squares(fun, np.zeros(1000), jac_sparsity=pattern).success


def test_a_pattern_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"jac_sparsity has the shape \(4, 4\), and should have \(5, 5\)"):
        least_squares(broyden, -np.ones(5), jac_sparsity=band(4))
