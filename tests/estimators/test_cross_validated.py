import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import steepest
from steepest import ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeCV

TIGHT = {"tol": 1e-13, "max_iter": 10**5}
PEER_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


@parametrize_with_checks(
    [RidgeCV(), LassoCV(alphas=10), ElasticNetCV(alphas=5, l1_ratio=[0.5, 1]), LogisticRegressionCV(Cs=3)]
)
def test_scikit_learns_checks_pass(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def sample(rows=90, columns=6, targets=1, classes=0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
    y = X[:, :3] @ rng.standard_normal((3, classes or targets)) + rng.standard_normal(
        (rows, classes or targets)
    )
    return X, np.array(list("abc"))[y.argmax(axis=1)] if classes else y.squeeze(), rng.uniform(0.2, 3, rows)


def assert_alike(name, options, data, attributes, peer_options=None, rtol=1e-6):
    model = getattr(steepest, name)(**options).fit(*data)
    with warnings.catch_warnings(action="ignore"):
        peer = getattr(linear_model, name)(**options, **(peer_options or {})).fit(*data)
    assert model.result_.success
    for attribute in ("coef_", "intercept_", *attributes.split()):
        ours, theirs = getattr(model, attribute), getattr(peer, attribute)
        if isinstance(theirs, dict):
            assert list(ours) == list(theirs)
            ours, theirs = list(ours.values()), list(theirs.values())
        assert np.shape(ours) == np.shape(theirs), attribute
        np.testing.assert_allclose(ours, theirs, rtol, rtol, err_msg=attribute)


@pytest.mark.parametrize("shape", [(90, 6, 1), (20, 50, 1), (90, 6, 3), (20, 50, 3)])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"alpha_per_target": True}, {"scoring": "neg_mean_absolute_error"}],
)
def test_ridge_leaves_one_out_as_scikit_learn_does(shape, options):
    options = {"alphas": np.logspace(-2, 3, 12), "store_cv_results": True, **options}
    assert_alike("RidgeCV", options, sample(*shape), "alpha_ best_score_ cv_results_")


def test_ridge_on_folds_matches_scikit_learn():
    assert_alike("RidgeCV", {"alphas": [0, 1, 30, 3], "cv": 4}, sample(targets=2), "alpha_ best_score_")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"alphas": [0.01, 1, 0.1], "cv": TimeSeriesSplit(), "fit_intercept": False}),
        ("LassoCV", {"alphas": 9, "positive": True}),
        ("ElasticNetCV", {"alphas": 12, "l1_ratio": [0.2, 0.9], "eps": 1e-2}),
    ],
)
@pytest.mark.parametrize("shape", [(90, 6), (30, 70)])
def test_the_elastic_net_matches_scikit_learn_solved_tightly(name, options, shape):
    if "positive" in options and PEER_VERSION < (1, 9):
        pytest.skip("this scikit-learn's grid ignores positive=True")
    attributes = "alpha_ alphas_ mse_path_" + " l1_ratio_" * (name == "ElasticNetCV")
    assert_alike(name, options, sample(*shape), attributes, TIGHT)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"scoring": "neg_log_loss", "refit": False, "fit_intercept": False},
        {"l1_ratios": [0.3, 1.0], "scoring": "neg_log_loss"},
        {"l1_ratios": [0.0, 0.8], "use_legacy_attributes": False},
    ],
)
def test_logistic_regression_matches_scikit_learn_solved_tightly(classes, options):
    if "class_weight" in options and PEER_VERSION >= (1, 10):
        pytest.skip("this scikit-learn weights the held-out scores by class too")
    peer = {"solver": "saga" if "l1_ratios" in options else "newton-cg", "tol": 1e-9, "max_iter": 10**4}
    attributes, (X, y, weights) = "C_ Cs_ scores_ coefs_paths_", sample(classes=classes)
    assert_alike(
        "LogisticRegressionCV",
        {"Cs": [0.1, 1, 0.4], "l1_ratios": [0.0], "use_legacy_attributes": True} | options,
        (X, y, weights / weights.max()),  # SAGA's step is too long for weights above 1.
        attributes,
        peer,
        1e-3,
    )


@pytest.mark.parametrize("model", [RidgeCV(), RidgeCV(cv=3), LassoCV(alphas=20)])
@pytest.mark.parametrize("shape", [(90, 6), (30, 70)])
def test_sparse_rows_give_the_dense_answer(model, shape):
    X, y, weights = sample(*shape)
    X[X < 0.5] = 0
    expected = model.fit(X, y, weights).coef_
    np.testing.assert_allclose(model.fit(sparse.csc_array(X), y, weights).coef_, expected, atol=1e-9)


def test_groups_reach_the_splitter():
    X, y, _ = sample()
    groups = np.arange(90) % 7
    splits = list(GroupKFold(3).split(X, y, groups))
    model = LassoCV(cv=GroupKFold(3), alphas=5).fit(X, y, groups=groups)
    np.testing.assert_array_equal(model.mse_path_, LassoCV(cv=splits, alphas=5).fit(X, y).mse_path_)


def test_folds_that_did_not_finish_are_reported():
    X, y, _ = sample(classes=2)
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(Cs=[1, 2], l1_ratios=[1], max_iter=1).fit(X, y)
    assert "fits to folds failed" in str(caught[0].message)


@pytest.mark.parametrize(
    "model", [RidgeCV(), ElasticNetCV(alphas=5), LogisticRegressionCV(Cs=2, refit=False)]
)
def test_a_model_of_a_frame_comes_back_whole_from_its_file(model, tmp_path):
    X, y, _ = sample(classes=3 * isinstance(model, LogisticRegressionCV))
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "high", "low")})
    steepest.save(model.fit(frame, y), tmp_path / "model.npz")
    loaded = steepest.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    for name in {"alpha_", "mse_path_", "C_", "scores_"} & set(vars(model)):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RidgeCV(alphas=[0, 1]), "above 0"),
        (RidgeCV(alphas=[]), "empty"),
        (RidgeCV(cv=3, store_cv_results=True), "leave-one-out"),
        (LassoCV(alphas=[1, -1]), "alphas"),
        (ElasticNetCV(l1_ratio=0), "list of alphas"),
        (LogisticRegressionCV(Cs=[0]), "Cs"),
        (LogisticRegressionCV(penalty="elasticnet"), "l1_ratios"),
    ],
)
def test_a_grid_that_makes_no_sense_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(10), np.arange(10) % 2)
