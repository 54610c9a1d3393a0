import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from scipy.optimize import nnls
from sklearn import linear_model

from steepest.descent.verdict import Status
from steepest.models.fitted import Layer
from steepest.models.linear import fit_linear
from steepest.models.linear.proximal import model, view
from steepest.models.selection.paths import zeroing_strength
from steepest.models.settings import LinearSettings, Penalty
from steepest.tables.rows import Block

KINDS = [("regression", 1), ("regression", 3), ("binary", 1), ("multiclass", 3), ("multiclass", 4)]


@dataclass
class Blocks:
    """Rows that can only be reached a block at a time."""

    whole: Block

    @property
    def shape(self):
        return self.whole.shape

    def map(self, task, *args):
        for index in np.array_split(np.arange(self.shape[0]), 3):
            yield task(self.whole.take(index), *args)


def problem(kind, shape, share=0.05, seed=0, density=1.0, units=0, weighted=False, ridge=0.0, **options):
    """Rows, and settings whose L1 strength is this share of the one that zeroes everything."""
    (task, outputs), rng = kind, np.random.default_rng(seed)
    X = (rng.standard_normal(shape) + rng.standard_normal((shape[0], 1))) * (rng.random(shape) < density)
    scores = X[:, :8] @ rng.standard_normal((min(shape[1], 8), outputs)) + rng.gumbel(
        size=(shape[0], outputs)
    )
    y = {"regression": scores.squeeze(), "binary": scores[:, 0] > 0.5, "multiclass": scores.argmax(axis=1)}[
        task
    ]
    X *= 10 ** rng.uniform(-units, units, shape[1])
    rows = Block(X, y.astype(float), rng.integers(0, 4, shape[0]) * 1.0 if weighted else None)
    penalty = Penalty(positive=options.pop("positive", False), scales=options.pop("scales", None))
    settings = LinearSettings(task, outputs, penalty, **options)
    l1 = share * zeroing_strength(rows, settings)
    return rows, replace(settings, penalty=replace(penalty, l1=l1, l2=ridge * l1))


def violation(rows, settings, fitted):
    """How far the conditions for a minimum are from holding, in unit-free terms."""
    (weights, bias), penalty = fitted.layers[0], settings.penalty
    scores, y = rows.X @ weights + bias, rows.y.reshape(len(rows.y), -1)
    if settings.task == "multiclass":
        errors = special.softmax(scores, axis=1) - (y == np.arange(settings.outputs))
    else:
        errors = (special.expit(scores) if settings.task == "binary" else scores) - y
    errors *= 1 / len(y) if rows.weights is None else rows.weights[:, None] / rows.weights.sum()
    scales = 1.0 if penalty.scales is None else penalty.scales[:, None]
    slopes = rows.X.T @ errors + penalty.l2 * scales**2 * weights
    held = np.maximum((-slopes if penalty.positive else np.abs(slopes)) - penalty.l1 * scales, 0)
    left = np.where(weights == 0, held, np.abs(slopes + penalty.l1 * scales * np.sign(weights)))
    assert not (penalty.positive and (weights < 0).any())
    assert settings.fit_intercept or not bias.any()
    spreads = np.sqrt(np.square(rows.X).mean(axis=0)) + 1e-300
    return max((left / spreads[:, None]).max(), np.abs(errors.sum(axis=0)).max() * settings.fit_intercept)


@pytest.mark.parametrize("kind", KINDS)
@given(
    seed=st.integers(0, 100),
    shape=st.sampled_from([(60, 4), (200, 40), (40, 300)]),
    share=st.sampled_from([1.5, 0.3, 0.02, 1e-3]),
    ridge=st.sampled_from([0, 0, 1]),
    units=st.sampled_from([0, 3]),
    weighted=st.booleans(),
    positive=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_the_conditions_for_a_minimum_hold(
    kind, seed, shape, share, ridge, units, weighted, positive, fit_intercept
):
    options = {"positive": positive and kind[0] == "regression", "fit_intercept": fit_intercept}
    rows, settings = problem(kind, shape, share, seed, 1.0, units, weighted, ridge, **options)
    fitted = fit_linear(rows, replace(settings, tol=1e-18))
    assert fitted.result.success
    assert violation(rows, settings, fitted) < 1e-7
    assert np.all(np.diff(fitted.history.training) < 1e-11 * fitted.history.training[0])


LAYOUTS = {
    "fortran": lambda rows: replace(rows, X=np.asfortranarray(rows.X)),
    "float32": lambda rows: replace(rows, X=rows.X.astype(np.float32)),
    "csr": lambda rows: replace(rows, X=sparse.csr_array(rows.X)),
    "csc, wide indices": lambda rows: replace(rows, X=wide_indices(sparse.csc_array(rows.X))),
    "blocks": Blocks,
    "sparse blocks": lambda rows: Blocks(replace(rows, X=sparse.csr_array(rows.X))),
}


def wide_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("shape", [(6000, 30), (300, 2500)])
def test_every_layout_gives_the_same_answer(kind, shape):
    rows, settings = problem(kind, shape, 0.15, density=0.2, weighted=True)
    rows = replace(rows, X=rows.X.astype(np.float32).astype(np.float64))
    expected = fit_linear(rows, settings)
    assert violation(rows, settings, expected) < 1e-4
    for name, layout in LAYOUTS.items():
        fitted = fit_linear(layout(rows), settings)
        assert fitted.result.success, name
        assert fitted.result.fun == pytest.approx(expected.result.fun, rel=1e-8), name
        np.testing.assert_array_equal(fitted.layers[0].weights == 0, expected.layers[0].weights == 0, name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ridge", [0, 10])
def test_a_working_set_too_large_for_a_matrix_gives_the_same_minimum(kind, ridge, monkeypatch):
    rows, settings = problem(kind, (150, 400), 0.03, density=0.3, ridge=ridge, weighted=True)
    expected = fit_linear(rows, settings).result
    monkeypatch.setattr(model, "MAX_MATRIX", 5)
    result = fit_linear(rows, settings).result
    assert result.success
    assert result.fun == pytest.approx(expected.fun, rel=1e-8)


def test_the_elastic_net_matches_scikit_learn_solved_tightly():
    rows, settings = problem(KINDS[0], (100, 250), ridge=1.0, weighted=True)
    peer = linear_model.ElasticNet(2 * settings.penalty.l1, tol=1e-14, max_iter=10**5)
    peer.fit(rows.X, rows.y, rows.weights)
    np.testing.assert_allclose(fit_linear(rows, settings).layers[0].weights[:, 0], peer.coef_, atol=1e-9)


def lasso(X, y, alpha, **options):
    fitted = fit_linear(Block(X, y), LinearSettings("regression", penalty=Penalty(alpha, **options)))
    assert fitted.result.success
    return fitted.layers[0].weights[:, 0]


def test_a_tiny_penalty_on_wide_data_finds_the_true_columns():
    X = np.random.default_rng(0).standard_normal((20, 40))
    weights = lasso(X, X[:, :3] @ (3, -2, 1), 1e-5)
    np.testing.assert_allclose(weights[:3], [2.99998089, -1.99998357, 0.99997711], atol=1e-8)
    assert weights[7] == pytest.approx(8.2e-7, abs=1e-8)
    assert np.flatnonzero(weights).tolist() == [0, 1, 2, 7]


def test_the_intercept_is_not_penalised():
    rows = Block(np.resize([-1.0, 1.0], (40, 1)), (np.arange(40) < 36) * 1.0)
    weights, bias = fit_linear(rows, LinearSettings("binary", penalty=Penalty(1 / (0.01 * 40)))).layers[0]
    assert weights[0, 0] == 0
    assert bias[0] == pytest.approx(np.log(9))


@pytest.mark.parametrize("shape", [(80, 12), (700, 400)])
def test_positive_coefficients_with_no_penalty_are_non_negative_least_squares(shape):
    rows, _ = problem(KINDS[0], shape, units=3)
    expected = nnls(rows.X - rows.X.mean(axis=0), rows.y - rows.y.mean())[0]
    np.testing.assert_allclose(lasso(rows.X, rows.y, 0.0, positive=True), expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_copies_of_a_column_share_its_coefficient_equally(kind):
    rows, settings = problem(kind, (200, 5), 0.02)
    single = fit_linear(rows, settings).layers[0].weights
    copies = replace(rows, X=np.column_stack([rows.X, 1 - rows.X[:, 0], rows.X[:, 0], np.full(200, 7.0)]))
    weights = fit_linear(copies, settings).layers[0].weights
    np.testing.assert_allclose(weights[[0, 5, 6, 7]], np.outer([1, -1, 1, 0], single[0]) / 3, atol=1e-8)


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]])
def test_copies_of_sparse_columns_share_equally_after_rough_steps(kind):
    rows, settings = problem(kind, (400, 1500), 0.02, density=0.02)
    twice = replace(rows, X=sparse.csr_array(np.hstack([rows.X, rows.X])))
    first, second = np.split(fit_linear(twice, settings).layers[0].weights, 2)
    np.testing.assert_allclose(first, second, atol=1e-6)
    np.testing.assert_allclose(first + second, fit_linear(rows, settings).layers[0].weights, atol=1e-2)


def test_the_least_norm_answer_keeps_to_positive_coefficients():
    X = np.random.default_rng(0).standard_normal((30, 2))
    weights = lasso(np.column_stack([X, X[:, 0] - X[:, 1], 2 * X[:, 1]]), 3 * X[:, 0], 0.0, positive=True)
    np.testing.assert_allclose(weights, np.array([18, 3, 15, 6]) / 11)


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("shape", [(300, 6), (6000, 6), (100, 300)])
def test_huge_column_means_change_only_the_intercept(kind, shape):
    rows, settings = problem(kind, shape, 0.1)
    shifted = rows.X + 2.0**31
    expected = fit_linear(replace(rows, X=shifted - 2.0**31), settings).layers[0].weights
    fitted = fit_linear(replace(rows, X=shifted), settings)
    assert fitted.result.success
    np.testing.assert_allclose(fitted.layers[0].weights, expected, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_scales_make_the_penalty_independent_of_units(kind):
    units = 10.0 ** np.arange(-8, 10, 2)
    rows, settings = problem(kind, (200, 9), ridge=1.0)
    scaled = replace(settings, penalty=replace(settings.penalty, scales=units))
    weights = fit_linear(replace(rows, X=rows.X * units), scaled).layers[0].weights
    np.testing.assert_allclose(
        weights * units[:, None], fit_linear(rows, settings).layers[0].weights, atol=1e-8
    )


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_start_changes_only_the_number_of_steps(kind):
    rows, settings = problem(kind, (100, 250), 0.1)
    cold = fit_linear(rows, settings)
    assert fit_linear(rows, settings, start=cold.layers[0]).result.nit <= 1
    far = fit_linear(rows, settings, start=Layer(*(np.full_like(part, 50.0) for part in cold.layers[0])))
    assert far.result.fun == pytest.approx(cold.result.fun, rel=1e-12)


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]])
def test_a_run_cut_short_is_no_success(kind):
    rows, settings = problem(kind, (300, 1000), 0.01)
    result = fit_linear(rows, replace(settings, max_iter=1)).result
    assert result.status is Status.OUT_OF_BUDGET
    assert result.fun > 1.001 * fit_linear(rows, settings).result.fun


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]])
@pytest.mark.parametrize("shape", [(50, 3), (50, 300)])
def test_a_gap_in_the_data_is_named(kind, shape):
    rows, settings = problem(kind, shape)
    rows.X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"x2.*NaN"):
        fit_linear(rows, settings)


def test_a_method_that_needs_a_gradient_is_refused():
    with pytest.raises(ValueError, match="L1 penalty"):
        fit_linear(*problem(KINDS[0], (20, 2), method="adam"))


@pytest.mark.parametrize("count", [200, 6000])
def test_a_huge_outlier_does_not_pass_for_a_minimum(count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, 1))
    y, settings = (X[:, 0] + rng.logistic(size=count) > 0) * 1.0, LinearSettings("binary", 1, Penalty(1e-3))
    X[0], y[0] = 1e3, 1
    expected = fit_linear(Block(X, y), settings).result.fun
    X[0] = 1e11
    result = fit_linear(Block(X, y), settings).result
    assert result.success
    assert result.fun == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_columns_that_add_up_to_a_constant_do_not_revive_an_absent_intercept(kind):
    rows, settings = problem(kind, (90, 5), 1e-3, fit_intercept=False)
    levels = np.eye(3)[np.arange(90) % 3]
    X = np.column_stack([rows.X, rows.X[:, 0], levels, np.full(90, 7.0)])
    rows = replace(rows, X=X, y=rows.y + 5 * (kind[0] == "regression"))
    fitted = fit_linear(rows, settings)
    assert fitted.result.success
    assert violation(rows, settings, fitted) < 1e-7


@pytest.mark.parametrize("seed", range(4))
def test_four_classes_under_a_tiny_penalty_reach_their_minimum(seed):
    """Each column whose four coefficients are all non-zero adds a flat direction."""
    rows, settings = problem(KINDS[4], (300, 40), 1e-7, seed, density=0.3)
    fitted = fit_linear(rows, settings)
    assert fitted.result.success
    assert violation(rows, settings, fitted) < 1e-4


def test_sparse_rows_keep_the_curvature_of_the_ridge():
    rows, settings = problem(KINDS[3], (400, 30), 1e-3, density=0.3, ridge=1e3)
    dense, scattered = (fit_linear(layout, settings).result for layout in (rows, LAYOUTS["csr"](rows)))
    assert scattered.nit <= dense.nit + 1
    assert scattered.fun == pytest.approx(dense.fun, rel=1e-12)


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]])
@pytest.mark.parametrize("layout", ["fortran", "float32", "csr"])
def test_rough_steps_on_many_columns_lead_to_the_same_minimum(kind, layout, monkeypatch):
    rows, settings = problem(kind, (150, 2500), 0.01, density=0.3, units=1, weighted=True)
    rows = replace(rows, X=rows.X.astype(np.float32).astype(np.float64))
    monkeypatch.setattr(view, "MANY_COLUMNS", 30)
    fitted = fit_linear(LAYOUTS[layout](rows), replace(settings, tol=1e-18))
    assert fitted.result.success
    assert violation(rows, settings, fitted) < 1e-7


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]])
@given(seed=st.integers(0, 100), share=st.sampled_from([0.5, 1e-2, 1e-5]), ridge=st.sampled_from([0, 1]))
def test_a_traced_run_ends_where_a_direct_one_does(kind, seed, share, ridge):
    rows, settings = problem(kind, (200, 8), share, seed, units=3, weighted=True, ridge=ridge)
    direct, traced = (fit_linear(rows, replace(settings, trace=trace)).result for trace in (False, True))
    np.testing.assert_allclose(direct.x, traced.x, rtol=1e-6, atol=1e-8)


def test_a_fit_does_not_depend_on_what_the_process_did_before():
    script = """
import numpy as np, steepest
X = np.random.default_rng(0).standard_normal((200, 8))
y = np.sin(X).sum(axis=1)
models = steepest.LinearRegression(), steepest.Lasso(0.01), steepest.LogisticRegression(l1_ratio=1)
fit = lambda: [model.fit(X, y > 0).coef_.ravel() for model in models]
np.testing.assert_array_equal(fit(), fit())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
