"""Where a level runs off, the other columns keep their estimates and errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
x, town = rng.standard_normal(500), rng.choice(["Ayr", "Ayr", "Ely"], 500)
score = x + (town == "Ely")
two = (score + rng.logistic(size=500) > 0) * 1
three = np.digitize(score + rng.logistic(size=500), [-1, 1])
design = sm.add_constant(np.c_[x, town == "Ely"])
NAMES = ["intercept", "x", "town=Ely"]


def frame(rare, unit=1.0):
    return pd.DataFrame({"x": x * unit, "town": np.where(rare, "Rye", town)})


def assert_matches(summary, theirs, outputs=("",)):
    terms = [summary[output, name] for output in outputs for name in NAMES]
    assert_allclose([term.coefficient for term in terms], np.ravel(theirs.params, "F"), rtol=1e-6)
    assert_allclose([term.error for term in terms], np.ravel(theirs.bse, "F"), rtol=1e-6)
    assert {term.name for term in summary.terms if term.error is None} == {"town=Rye"}
    assert any("No finite estimate: 'town=Rye'" in note for note in summary.notes)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    "rare", [np.arange(500) == 7, (np.arange(500) < 60) & (two == 1)], ids=["one", "many"]
)
def test_two_classes(rare, robust):
    model = steepest.LogisticRegression(C=np.inf).fit(frame(rare), two)
    theirs = sm.Logit(two[~rare], design[~rare]).fit(disp=False, cov_type="HC0" if robust else "nonrobust")
    assert not model.result_.success
    assert_matches(model.summary(robust=robust), theirs)


@pytest.mark.parametrize("label", [0, 1, 2])
def test_three_classes(label):
    rare = np.arange(500) == np.argmax(three == label)
    summary = steepest.LogisticRegression(C=np.inf).fit(frame(rare), three).summary()
    assert_matches(summary, sm.MNLogit(three[~rare], design[~rare]).fit(disp=False), "12")


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    plain, scaled = (
        steepest.LogisticRegression(C=np.inf).fit(frame(np.arange(500) == 7, size), two).summary()["x"]
        for size in (1, unit)
    )
    assert scaled.statistic == pytest.approx(plain.statistic)


def test_a_group_of_zero_counts():
    counts = rng.poisson(np.exp(score))
    rare = (counts == 0) & (np.arange(500) < 40)
    model = steepest.PoissonRegressor(alpha=0).fit(frame(rare), counts)
    assert (model.result_.status, model.result_.variables) == (steepest.Status.UNBOUNDED, ("town=Rye",))
    assert_matches(model.summary(), sm.Poisson(counts[~rare], design[~rare]).fit(disp=False))
    assert np.isnan(model.predict_interval(frame(rare))).any(axis=1).tolist() == rare.tolist()


def test_complete_separation_leaves_no_errors():
    summary = steepest.LogisticRegression(C=np.inf).fit(design[:, 1:], x > 0).summary()
    assert {term.error for term in summary.terms} == {None}
    assert "separated" in summary.notes[0]


@pytest.mark.parametrize(
    "asked", [{}, {"robust": "HC1"}, {"cluster": np.arange(500) // 10}], ids=["plain", "HC1", "cluster"]
)
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "binomial"])
def test_rows_that_run_off_take_no_part_in_the_dispersion(loss, asked):
    zero, rng = np.arange(500) >= 150, np.random.default_rng(1)
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.3 * x))) * ~zero
    y, trials = (np.minimum(y, 10) / 10, np.full(500, 10)) if loss == "binomial" else (y, np.ones(500))
    whole, rest = steepest.LinearModel(loss).fit(np.c_[x, zero], y, trials), steepest.LinearModel(loss)
    rest.fit(x[:150, None], y[:150], trials[:150])
    ours = whole.summary(**asked)
    expected = rest.summary(
        **{key: value[:150] if key == "cluster" else value for key, value in asked.items()}
    )
    assert_allclose(ours["x0"][2:8], expected["x0"][2:8], rtol=1e-5)
    assert ours.dispersion == pytest.approx(expected.dispersion, rel=1e-5)
    assert_allclose(whole.predict_interval([[0, 0]]), rest.predict_interval([[0]]), rtol=1e-3)
