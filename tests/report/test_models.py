"""Reports on fitted models, checked through their figures against peers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import steepest


def table(rows, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) * 10.0 ** np.arange(columns)
    return X, X @ 10.0 ** -np.arange(columns) + rng.standard_normal(rows)


def notes(report):
    return " ".join(note for section in report.sections for note in section.notes)


def test_intervals_are_those_of_least_squares_per_standard_deviation():
    X, y = table(200)
    figure = steepest.explain(steepest.LinearRegression().fit(X, y)).figure("coefficients")
    order = [int(name[1:]) for name in figure.layout.yaxis.ticktext]
    low, high = (sm.OLS(y, sm.add_constant(X)).fit().conf_int()[1:].T * X.std(axis=0))[:, order]
    assert figure.data[1].x == pytest.approx((low + high) / 2)
    assert figure.data[1].error_x.array == pytest.approx((high - low) / 2)


def test_rows_given_are_scored_as_scikit_learn_scores_them():
    X, y = table(600)
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=np.resize(["Ayr", "Ely"], 600))
    labels = np.where(y > 0, "yes", "no")
    model = steepest.LogisticRegression().fit(frame[:400], labels[:400])
    report = steepest.explain(model, frame[400:], labels[400:])
    auc = metrics.roc_auc_score(labels[400:], model.predict_proba(frame[400:])[:, 1])
    curve = report.figure("roc").data[0]
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(auc, abs=2e-3)
    assert float(report.summary.facts["AUC"]) == pytest.approx(auc, abs=1e-4)
    counts = np.array(report.figure("confusion").data[0].text, int)
    assert (counts == metrics.confusion_matrix(labels[400:], model.predict(frame[400:]))).all()
    assert "all 200 rows given" in notes(report) and "penalty" in notes(report)


def test_held_out_predictions_are_used_in_place_of_the_training_rows():
    X, y = table(100)
    report = steepest.explain(steepest.Ridge().fit(X, y).model_, held_out=([1.0, 2, 4], [1.5, 2, 3]))
    assert report.figure("residuals").data[0].y == pytest.approx([-0.5, 0, 1])
    assert "all 3 held-out rows" in notes(report)


def test_the_page_does_not_grow_with_the_rows_and_holds_only_those_it_plots():
    sizes = []
    for rows in (2_000, 200_000):
        X, y = table(rows)
        report = steepest.explain(steepest.LinearRegression().fit(X, y))
        sizes.append(len(report.html))
        assert len(report.figure("residuals").data[0].x) == 1000
    assert abs(sizes[1] - sizes[0]) < 2000
    assert not any(f"{cell:.6f}"[:-1] in report.html for cell in X[:200, 2])


def test_the_boundary_ends_where_the_model_is_undecided():
    X, y = table(300, 2)
    model = steepest.LogisticRegression().fit(X, y > 0)
    report = steepest.explain(model)
    first, last = (report.figure("fit", epoch=position).data[0] for position in (0, -1))
    grid = np.column_stack([part.ravel() for part in np.meshgrid(last.x, last.y)])
    assert last.z.ravel() == pytest.approx(model.predict_proba(grid)[:, 1], abs=1e-3)
    assert np.ptp(first.z) < np.ptp(last.z)


def test_a_textbook_fit_is_drawn_on_its_own_loss():
    x = np.arange(40.0, 236)[:, None]
    with pytest.warns(ConvergenceWarning):
        model = steepest.LinearRegression(method="gradient", learning_rate=0.01).fit(x, 50 + 3 * x[:, 0])
    report = steepest.explain(model)
    design = np.column_stack([x, np.ones(len(x))])
    limit = 2 / np.linalg.eigvalsh(design.T @ design / len(x))[-1]
    assert "diverged" in report.summary.headline
    assert report.figure("rate_sweep").layout.shapes[0].x0 == pytest.approx(limit, rel=1e-3)
    assert report.figure("rate_values").data[0].y[0] == pytest.approx(model.model_.history.training[0])


def test_a_network_shows_both_losses_and_ends_on_the_model_kept():
    x = np.linspace(0, 6, 1500)[:, None]
    y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.3, 1500)
    model = steepest.MLPRegressor(hidden_layer_sizes=(16,), random_state=0).fit(x, y)
    report, history = steepest.explain(model), model.model_.history
    training, held_out = report.figure("loss").data
    assert (list(training.y), list(held_out.y)) == (history.training, history.held_out)
    line = report.figure("fit").data[1]
    assert line.y == pytest.approx(model.predict(line.x[:, None]), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "columns", "target"),
    [
        (steepest.LinearRegression(), 2, lambda y: y),
        (steepest.LinearRegression(fit_intercept=False), 1, lambda y: y),
        (steepest.Ridge(), 2, lambda y: np.column_stack([y, -y])),
        (steepest.Lasso(0.1), 3, lambda y: y),
        (steepest.LogisticRegression(), 1, lambda y: np.digitize(y, [-1, 1])),
        (steepest.LogisticRegression(C=np.inf), 2, lambda y: np.digitize(y, [-1, 1])),
        (steepest.MLPClassifier((8,), random_state=0), 2, lambda y: np.column_stack([y > 0, y > 1])),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_kind_of_model_gets_a_page(model, columns, target, form):
    X, y = table(120, columns)
    report = steepest.explain(model.fit(form(X), target(y)), language="zh")
    assert {"loss", "residuals" if model.model_.task == "regression" else "roc"} <= set(report.figures)
    assert all(report.figure(name).data for name in report.figures) and report.html


def test_a_model_without_its_rows_shows_what_it_can(tmp_path):
    X, y = table(100)
    model = steepest.LinearRegression().fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    steepest.save(model, tmp_path / "model.npz")
    for bare in (copy, steepest.load(tmp_path / "model.npz")):
        report = steepest.explain(bare)
        assert sorted(report.figure("coefficients").data[1].x) == pytest.approx(sorted(model.coef_))
        assert "explain(model, X, y)" in report.html and "residuals" not in report.figures
        assert "residuals" in steepest.explain(bare, X, y).figures


def test_bad_rows_are_named():
    X, y = table(50)
    model = steepest.LogisticRegression()
    with pytest.raises(NotFittedError):
        steepest.explain(model)
    model.fit(X, y > 0)
    for arguments, message in (
        ((X,), "both X and y"),
        ((X, y[:9] > 0), "a row for each"),
        ((X[:, :2], y > 0), "2 columns"),
        ((X, np.full(50, "maybe")), "maybe"),
    ):
        with pytest.raises(ValueError, match=message):
            steepest.explain(model, *arguments)
