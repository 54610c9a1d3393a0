import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from steepest.models.scoring import calibration, confusion, measure


def classified(seed, classes):
    rng = np.random.default_rng(seed)
    # Few distinct probabilities, so that scores tie.
    predicted = rng.integers(1, 5, (60, classes)).astype(float)
    return np.arange(60) % classes, predicted / predicted.sum(axis=1, keepdims=True), rng.uniform(0.1, 3, 60)


@given(st.integers(0, 10**6), st.sampled_from([2, 4]))
def test_class_scores_match_scikit_learn(seed, classes):
    y, predicted, weights = classified(seed, classes)
    ranked = predicted[:, 1] if classes == 2 else predicted
    expected = {
        "auc": metrics.roc_auc_score(y, ranked, sample_weight=weights, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, predicted, sample_weight=weights),
        "accuracy": metrics.accuracy_score(y, predicted.argmax(axis=1), sample_weight=weights),
    }
    assert measure("binary" if classes == 2 else "multiclass", y, predicted, weights) == pytest.approx(
        expected
    )
    table = metrics.confusion_matrix(y, predicted.argmax(axis=1), sample_weight=weights)
    assert confusion(y, predicted, weights) == pytest.approx(table)


@given(st.integers(0, 10**6))
def test_regression_scores_match_scikit_learn(seed):
    y, predicted, weights = np.random.default_rng(seed).uniform(0.1, 3, (3, 40))
    expected = {
        "rmse": metrics.root_mean_squared_error(y, predicted, sample_weight=weights),
        "r2": metrics.r2_score(y, predicted, sample_weight=weights),
    }
    assert measure("regression", y, predicted, weights) == pytest.approx(expected)


def test_auc_of_one_class_is_undefined():
    assert np.isnan(measure("binary", np.ones(3), np.full((3, 2), 0.5))["auc"])


def test_calibration_groups_rows_by_probability():
    curve = calibration(np.array([0, 0, 0, 1, 1, 1, 1, 0]), np.repeat([0.2, 0.9], 4))
    assert np.array(curve) == pytest.approx(np.array([[0.2, 0.9], [0.25, 0.75], [4, 4]]))
