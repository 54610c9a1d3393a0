"""Arrays, frames and labels as users give them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import cross_val_score

from steepest import LinearRegression, LogisticRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.standard_normal((90, 3))
frame = pd.DataFrame(
    {
        "area": np.where(np.arange(90) % 10, 50 + 10 * X[:, 0], np.nan),
        "town": rng.choice(["Ayr", "Ely", "Rye", None], 90),
        "garden": X[:, 1] > 0,
        "zone": rng.choice([10, 20, 30], 90),
    }
)
y = X[:, 0] + 2 * (frame["town"] == "Ely").to_numpy() + (frame["zone"] == 20).to_numpy() + 0.1 * X[:, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_floats_are_neither_copied_nor_changed(dtype, order):
    given = np.array(X, dtype, order=order)
    given.flags.writeable = False
    assert LinearRegression().fit(given, y).model_.rows.X is given


def test_repeated_sparse_entries_add_up_and_are_left_as_they_were():
    given = sparse.csr_array(([1.0, 2, 5, 7], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    assert_allclose(LinearRegression().fit(given, [6, 10, 14]).coef_, [2])
    assert given.nnz == 4


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas])
def test_each_kind_of_frame_gives_the_same_model(library):
    expected = Ridge(categorical=["zone"]).fit(frame, y)
    model = Ridge(categorical=["zone"]).fit(library(frame), y)
    assert model.feature_names_in_.tolist() == list(frame)
    assert model.model_.names == expected.model_.names
    assert_allclose(model.predict(library(frame)), expected.predict(frame))


def test_a_penalised_fit_keeps_every_level_so_that_none_is_favoured():
    one_hot = pd.get_dummies(frame["zone"])
    expected = linear_model.Ridge(20).fit(one_hot, y)
    assert_allclose(Ridge(20, categorical="zone").fit(frame[["zone"]], y).coef_, expected.coef_)


@pytest.mark.parametrize(("fit_intercept", "columns"), [(True, 2), (False, 3)])
def test_an_intercept_takes_the_place_of_one_level(fit_intercept, columns):
    model = LinearRegression(fit_intercept=fit_intercept, categorical=["zone"]).fit(frame[["zone"]], y)
    assert len(model.coef_) == columns
    assert_allclose(model.predict(frame), pd.Series(y).groupby(frame["zone"]).transform("mean"))


@pytest.mark.parametrize("categorical", [[1], 1, [False, True], ["x1"]], ids=str)
def test_codes_in_an_array(categorical):
    cells = np.c_[X[:, 0], frame["zone"]]
    expected = LinearRegression().fit(np.c_[X[:, 0], pd.get_dummies(frame["zone"])], y)
    model = LinearRegression(categorical=categorical).fit(cells, y)
    assert model.score(cells, y) == pytest.approx(expected.score(expected.model_.rows.X, y))


def test_thousands_of_levels_stay_sparse():
    many = pl.DataFrame({"shop": [f"s{row % 3000}" for row in range(9000)]})
    model = Ridge(1e-6).fit(many, target := np.arange(9000) % 3000 % 7)
    assert sparse.issparse(model.model_.rows.X)
    assert_allclose(model.predict(many), target, atol=1e-3)


def test_frames_are_matched_by_name_and_arrays_by_position():
    complete = frame.dropna()
    model = Ridge().fit(frame, y)
    expected = model.predict(complete)
    assert_array_equal(model.predict(complete[complete.columns[::-1]].assign(spare=1)), expected)
    assert_allclose(model.predict(complete.to_numpy()), expected)
    assert_allclose(model.predict(complete.to_numpy().tolist()), expected)
    with pytest.raises(ValueError, match="'town'"):
        model.predict(frame.drop(columns="town"))
    with pytest.raises(ValueError, match="X has 3 features, but Ridge is expecting 4"):
        model.predict(X)


def test_a_gap_or_a_level_that_training_lacked_does_not_stop_a_cross_validation():
    rare = frame.assign(area=[np.nan, *X[1:, 0]], town=["Wem", *frame["town"][1:]])
    with pytest.warns(UserWarning, match="training did not have") as caught:
        assert cross_val_score(Ridge(categorical=["zone"]), rare, y, error_score="raise").min() > 0.7
    assert [str(each.message)[:36] for each in caught] == [
        "Column 'area' has 1 row with a gap, ",
        "Column 'town' has 1 row with a level",
    ]


def test_a_refit_on_an_array_forgets_the_names():
    assert not hasattr(Ridge().fit(frame, y).fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("cell", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_cell_that_is_not_finite_is_refused_even_under_a_zero_weight(form, cell, word):
    spoilt = X.copy()
    spoilt[70, 1] = cell
    with pytest.raises(ValueError, match=word):
        Ridge().fit(form(spoilt), y)
    model = Ridge().fit(X, y)
    model.coef_[1] = 0
    with pytest.raises(ValueError, match=word):
        model.predict(form(spoilt))


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([0, 1], "3 rows"),
        (["a", "a", "a"], "one class, 'a'"),
        ([0, 1, np.nan], "NaN, first in row 2"),
        (["a", "b", None], "missing"),
        (["a", "b", np.nan], "missing"),
        (pd.Series(["a", "b", None]), "missing"),
        (pl.Series(["a", "b", None]), "missing"),
        (pd.Series([True, False, None], dtype="boolean"), "missing"),
        ([0, 1, 0.5], "continuous"),
        (np.eye(3), "1d array"),
    ],
)
def test_bad_labels_get_a_clear_error(labels, words):
    with pytest.raises(ValueError, match=words):
        LogisticRegression().fit(X[:3], labels)


def test_input_that_cannot_be_fitted_is_named():
    with pytest.raises(TypeError, match="collect"):
        Ridge().fit(pl.LazyFrame(X), y)
    with pytest.raises(ValueError, match="never varies"):
        LinearRegression().fit(frame[["town"]].assign(town="Ayr"), y)
    with pytest.raises(ValueError, match="numbers in y"):
        Ridge().fit(X, ["high"] * 90)


def test_masked_cells_are_not_read_as_numbers():
    with pytest.raises(ValueError, match="masked"):
        Ridge().fit(np.ma.masked_greater(X, 2), y)
    with pytest.raises(ValueError, match="masked"):
        Ridge().fit(X, np.ma.masked_greater(y, 2))


def test_labels_too_large_for_numpy_stay_objects():
    model = LogisticRegression().fit([[0], [1], [2]], np.array([0, 10**30, 10**30], dtype=object))
    assert model.classes_.tolist() == [0, 10**30]
