"""The estimators as drop-ins: scikit-learn's own checks, its tools, and its answers."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import steepest
from steepest import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge

NAMES = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression"]
TIGHT = {"tol": 1e-12, "max_iter": 100_000}

rng = np.random.default_rng(0)
X = rng.standard_normal((120, 5)) + 1
score = (X - 1) @ [1.5, -2, 0, 0, 0.5]
y = score + rng.standard_normal(120)
two = np.where(score + rng.logistic(size=120) > 1, "yes", "no")
three = np.digitize(score + rng.logistic(size=120), [-1, 2])
weights = rng.uniform(0.2, 3, 120)


@parametrize_with_checks([getattr(steepest, name)() for name in NAMES])
def test_estimator_checks(estimator, check, monkeypatch):
    # Without this, scikit-learn skips its array API check.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_and_attribute_of_scikit_learn_is_there(name):
    target = two if name == "LogisticRegression" else y
    theirs = getattr(linear_model, name)().fit(X, target)
    ours = getattr(steepest, name)(**theirs.get_params()).fit(X, target)
    assert {key for key in vars(theirs) if key.endswith("_")} - {"solver_"} <= set(dir(ours))


@pytest.mark.parametrize("target", [y, y[:, None], np.c_[y, score - 3]], ids=["flat", "column", "two"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"positive": True}),
        ("Ridge", {"alpha": 30}),
        ("Lasso", {"alpha": 0.2, **TIGHT}),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3, "positive": True, **TIGHT}),
    ],
)
def test_regressions_match_in_value_and_shape(name, parameters, fit_intercept, target):
    ours, theirs = (
        getattr(library, name)(fit_intercept=fit_intercept, **parameters).fit(X, target, weights)
        for library in (steepest, linear_model)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6, strict=True)


def test_ridge_takes_one_alpha_for_each_target():
    ours, theirs = (
        library.Ridge(np.array([1, 300])).fit(X, np.c_[y, score]) for library in (steepest, linear_model)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


@pytest.mark.parametrize(
    "columns", [X, np.c_[X, X[:, 0] - 2 * X[:, 1] + 4]], ids=["independent", "collinear"]
)
def test_rank_and_singular_values(columns):
    ours, theirs = (library.LinearRegression().fit(columns, y) for library in (steepest, linear_model))
    assert ours.rank_ == theirs.rank_ == 5
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-8)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("target", [two, three], ids=["two", "three"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": np.inf},
        {"C": 0.05, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"C": 0.1, "l1_ratio": 0.4, "solver": "saga"},
        {"penalty": None},
        {"penalty": "l2", "C": 0.1},
        {"penalty": "elasticnet", "l1_ratio": 0.7, "C": 0.1, "solver": "saga"},
    ],
    ids=str,
)
def test_logistic_regressions_match(parameters, target):
    if parameters.keys() - linear_model.LogisticRegression().get_params().keys():
        pytest.skip("this scikit-learn no longer has that parameter")
    ours = LogisticRegression(**parameters).fit(X, target, weights)
    theirs = linear_model.LogisticRegression(**parameters, **TIGHT, random_state=0).fit(X, target, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert ours.decision_function(X).shape == theirs.decision_function(X).shape


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C):
    assert_array_equal(
        LogisticRegression(alpha=alpha).fit(X, two).coef_, LogisticRegression(C=C).fit(X, two).coef_
    )
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=alpha, C=C).fit(X, two)


def test_alphas_are_the_inverses_of_Cs():
    new = steepest.LogisticRegressionCV(alphas=[1e4, 4, 0]).fit(X, two)
    old = steepest.LogisticRegressionCV(Cs=[1e-4, 0.25, np.inf]).fit(X, two)
    assert_array_equal(new.coef_, old.coef_)
    assert new.alpha_ == 1 / old.C_[0] and new.alphas_.tolist() == [1e4, 4, 0]


def test_penalty_l1_means_l1_whatever_the_solver():
    old, new = (
        LogisticRegression("l1", C=0.05).fit(X, two),
        LogisticRegression(l1_ratio=1, C=0.05).fit(X, two),
    )
    assert_array_equal(old.coef_, new.coef_)
    assert (old.coef_ == 0).any()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"solver": "liblinear"}, "intercept"),
        ({"penalty": "l2", "l1_ratio": 0.5}, "overrides"),
        ({"penalty": None, "C": 0.1}, "overrides"),
    ],
)
def test_a_parameter_that_has_no_effect_here_says_so(parameters, words):
    with pytest.warns(UserWarning, match=words):
        LogisticRegression(**parameters).fit(X, two)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (LogisticRegression(), {"tol": 0.1}),
        (LogisticRegression(), {"solver": "newton-cholesky", "max_iter": 2}),
        (Ridge(), {"max_iter": 1, "tol": 1}),
        (Lasso(0.01), {"tol": 0.1, "selection": "random", "random_state": 1}),
    ],
)
def test_settings_for_another_solver_cost_no_accuracy(model, settings):
    target = two if isinstance(model, LogisticRegression) else y
    assert_array_equal(clone(model).set_params(**settings).fit(X, target).coef_, model.fit(X, target).coef_)


def test_running_out_of_steps_warns_at_the_callers_line():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = LogisticRegression(max_iter=1).fit(X, two)
    assert caught[0].filename == __file__
    assert not model.result_.success


@pytest.mark.parametrize(
    "model",
    [
        Ridge(-1),
        Ridge("big"),
        Ridge([1, 2]),
        Ridge(solver="fast"),
        Lasso(np.nan),
        ElasticNet(l1_ratio=2),
        LinearRegression(fit_intercept="no"),
        LinearRegression(max_iter=1.5),
        LinearRegression(tol=-1),
        LinearRegression(method="fastest"),
        LogisticRegression(C=0),
        LogisticRegression(C=-1),
        LogisticRegression("l3"),
        LogisticRegression(class_weight="even"),
        LogisticRegression(class_weight={"0": 2}),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    name = next(key for key, value in model.get_params().items() if f"{key}=" in repr(model))
    with pytest.raises(ValueError, match=name):
        model.fit(X, three)


def test_a_search_over_a_pipeline_in_two_processes_agrees():
    scores = [
        GridSearchCV(
            make_pipeline(StandardScaler(), model),
            {"logisticregression__C": [0.01, 1]},
            scoring="neg_log_loss",
            n_jobs=jobs,
        )
        .fit(X, three)
        .cv_results_["mean_test_score"]
        for model, jobs in [(LogisticRegression(), 2), (linear_model.LogisticRegression(**TIGHT), 1)]
    ]
    assert_allclose(*scores, rtol=1e-5)


def test_a_pickle_holds_no_rows_and_predicts_the_same():
    many = np.tile(X, (30, 1))
    model = LogisticRegression().fit(many, np.tile(three, 30))
    saved = pickle.dumps(model)
    assert len(saved) < many.nbytes / 10
    assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


def test_predictions_follow_assigned_coefficients():
    model = Ridge().fit(X, y)
    model.coef_[1:] = 0
    model.intercept_ = 7
    assert_allclose(model.predict(X), 7 + X[:, 0] * model.coef_[0])
    model.coef_ = [0, 1, 0, 0, 0]
    assert_allclose(model.predict(X), 7 + X[:, 1])


def test_a_model_can_be_assembled_without_a_fit():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = (
        np.array([[1.0, 0]]),
        np.array([-1.0]),
        np.array(["a", "b"]),
    )
    assert model.predict([[0, 5], [2, 5]]).tolist() == ["a", "b"]
    assert_allclose(model.predict_proba([[1, 5]]), 0.5)


@pytest.mark.parametrize(
    "model", [LogisticRegression(warm_start=True), Lasso(0.01, warm_start=True)], ids=repr
)
def test_a_warm_start_begins_at_the_last_answer(model):
    first = model.fit(X, three).result_
    assert model.fit(X, three).model_.history.training[0] == pytest.approx(first.fun)
    with warnings.catch_warnings(action="error"):
        assert model.fit(X[:, :3], three).coef_.shape[-1] == 3
