"""Inside scikit-learn's wrappers, the estimators do what its own do."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steepest

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 3))
y = X @ [1, 2, 0] + rng.standard_normal(60)
two = (y > 0) * 1
rare = np.isin(np.arange(60), [3, 40]) * 1
groups, weights = np.arange(60) // 6, rng.uniform(0.5, 2, 60)


def assert_same(answer, atol=2e-3):
    assert_allclose(answer(steepest), answer(linear_model), atol=atol)


@pytest.mark.parametrize(
    ("scoring", "labels"),
    [
        ("neg_log_loss", np.where(rare, 2, two)),
        ("neg_log_loss", rare),
        ("neg_log_loss", np.where(np.arange(60) == 3, 2, two)),
        ("neg_brier_score", np.where(rare, 2, two)),
        ("neg_brier_score", np.array(["no", "yes"])[two]),
        ("f1", np.array(["no", "yes"])[two]),
    ],
)
def test_a_scorer_knows_the_classes_that_a_fold_lacks(scoring, labels):
    assert_same(lambda library: library.LogisticRegressionCV(scoring=scoring).fit(X, labels).predict_proba(X))


@pytest.mark.parametrize("refit", [True, False])
def test_folds_that_have_no_auc_are_passed_over(refit):
    model = steepest.LogisticRegressionCV(scoring="roc_auc", refit=refit).fit(X, rare)
    scored = model.scores_[1][~np.isnan(model.scores_[1][:, 0])]
    assert len(scored) == 2
    best = model.Cs_[scored.mean(axis=0).argmax() if refit else scored.argmax(axis=1)]
    assert model.C_[0] == pytest.approx(np.mean(best))


def test_bagging_survives_a_draw_with_one_class():
    assert_same(
        lambda library: (
            BaggingClassifier(library.LogisticRegression(), 30, random_state=0).fit(X, rare).predict_proba(X)
        )
    )
    bagged = BaggingClassifier(steepest.MLPClassifier(random_state=0), 8, random_state=0).fit(X, rare)
    assert bagged.predict_proba(X)[:, 1].mean() < 0.1


@pytest.mark.parametrize("parameters", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("labels", [two, 1 - two, two + 2 * rare], ids=["first", "last", "of four"])
def test_one_class_with_all_the_weight_is_predicted_and_is_no_minimum(parameters, labels):
    with pytest.warns(ConvergenceWarning, match="carries weight"):
        model = steepest.LogisticRegression(**parameters).fit(X, labels, labels == labels[0])
    assert model.result_.status is steepest.Status.UNBOUNDED
    assert_allclose(model.predict_proba(X)[:, labels[0]], 1)


def test_ransac_knows_how_many_rows_a_line_needs():
    assert_same(
        lambda library: (
            linear_model.RANSACRegressor(library.LinearRegression(), random_state=0).fit(X, y).predict(X)
        ),
        atol=1e-9,
    )


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV", "LogisticRegressionCV"])
@pytest.mark.parametrize("inner", [GroupKFold(3), 3], ids=["by group", "plain"])
def test_groups_are_routed(routing, name, inner):
    def scores(library):
        model = make_pipeline(StandardScaler(), getattr(library, name)(cv=inner))
        target = two if name == "LogisticRegressionCV" else y
        return cross_validate(model, X, target, cv=GroupKFold(3), params={"groups": groups})["test_score"]

    assert_same(scores)


@pytest.mark.parametrize(
    ("request_", "name"), [(False, "sample_weight"), (True, "sample_weight"), ("w", "w")]
)
def test_a_scorers_request_for_weights_is_honoured(routing, request_, name):
    def scorer(scoring):
        return get_scorer(scoring).set_score_request(sample_weight=request_)

    def scores(library):
        search = library.LogisticRegressionCV(Cs=3, scoring=scorer("neg_log_loss"), tol=1e-8)
        search.fit(X, two, **{name: weights})
        ridges = [
            library.RidgeCV(cv=cv, scoring=scorer("r2")).fit(X, y, **{name: weights}) for cv in (None, 3)
        ]
        return [*search.scores_[1].ravel(), *(ridge.best_score_ for ridge in ridges)]

    assert_same(scores, atol=1e-4)


def test_without_routing_an_unknown_argument_is_refused():
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        steepest.LassoCV().fit(X, y, w=weights)
